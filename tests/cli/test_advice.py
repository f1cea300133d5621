"""The fix that an error suggests runs, and gives the right number."""

import re

import polars as pl
import pytest

from tests.cli.command import refusal, rows
from tests.cli.readers.sample import SIX, P, Y, as_csv

FLAGS = "--label y --score p"
SQL = r"""--(?:define|where) (?:"[^"]*"|(?:'[^']*'|"'")+)(?: --scale raw)?"""
SPELLED_OUT = rf"{SQL}|--missing drop|--scale raw|(?:(?<=as in )|(?<=or ))--flagged \w+"

ANIMALS = ["cat", "dog", "cat", "bird", "cat", "dog"]
# Two of the three positive rows are flagged, and one of the three negative ones.
PREDICTED = ["spam", "ham", "ham", "spam", "spam", "ham"]
SPAM = ["spam" if y else "ham" for y in Y]


def estimates(content: bytes, flags: str, metric: str = "roc_auc") -> list[float]:
    return [row["estimate"] for row in rows("metrics -", flags, "--interval none --metric", metric, stdin=content)]


# The file, the flags that fail, which of the message's fixes to add to them, and the AUC.
FIXES = {
    "a missing score": (as_csv() + b"1,NA\n", "", 0, 8 / 9),
    "a missing label": (as_csv() + b",0.5\n", "", 0, 8 / 9),
    "no probability": (as_csv(p=[10 * p for p in P]), "", 0, 8 / 9),
    "a third label": (as_csv() + b"pending,0.5\n", "", 0, 8 / 9),
    "a third label with a quote": (as_csv() + b"don't know,0.5\n", "", 0, 8 / 9),
    "a third number": (as_csv() + b"-1,0.5\n" * 9, "", 0, 8 / 9),
    "a third word, met first": (as_csv(y=SPAM).replace(b"p\n", b"p\nunsure,0.5\n", 1), "--positive spam", 0, 8 / 9),
    "a third and a fourth": (as_csv() + b"pending,0.5\n9,0.5\n1.0,1\n", "", 0, 11 / 12),
    "one class against the rest": (as_csv(y=ANIMALS) + b"NA,1\n", "--positive cat --missing drop", 1, 8 / 9),
    "one number against the rest": (as_csv(y=[2, 0, 2, 1, 2, 0]), "--positive 2", 1, 8 / 9),
    "ratings": (as_csv(p=["high", "low", "mid", "mid", "high", "low"]), "", -1, 17 / 18),
    "three probabilities": (as_csv(p=[f"[{(1 - p) / 2} {p} {(1 - p) / 2}]" for p in P]), "", 0, 8 / 9),
    "a pair for labels in words": (as_csv(y=SPAM, p=[f"[{1 - p} {p}]" for p in P]), "--positive spam", 0, 8 / 9),
    "a pair whose first class is positive": (
        as_csv(y=[2 - y for y in Y], p=[f"[{p} {1 - p}]" for p in P]),
        "--positive 1",
        0,
        8 / 9,
    ),
    "one-hot labels": (as_csv(y=[f"[{1 - y} {y}]" for y in Y]), "", 0, 8 / 9),
}
DECISIONS = {
    "predicted classes": (as_csv(y=SPAM, p=PREDICTED), "--positive spam", 0),
    "predicted classes beside a score": (as_csv(y=SPAM, d=PREDICTED), "--positive spam --score d", 0),
    "three predicted classes": (as_csv(y=SPAM, p=[*PREDICTED[:5], "eggs"]), "--positive spam", 0),
    "a third decision": (as_csv(p=PREDICTED) + b"1,review\n", "--flagged spam", 0),
    "a third decision that does not flag": (as_csv(p=[*PREDICTED[:5], "review"]), "--flagged spam", 1),
    "words unlike the labels": (as_csv(p=PREDICTED), "", 0),
}


@pytest.mark.parametrize(("content", "flags", "which", "expected"), FIXES.values(), ids=FIXES)
def test_a_fix_that_is_spelled_out(content, flags, which, expected):
    fix = re.findall(SPELLED_OUT, refusal("metrics -", FLAGS, flags, stdin=content))[which]
    assert estimates(content, f"{FLAGS} {flags} {fix}") == pytest.approx([expected])


@pytest.mark.parametrize(("content", "flags", "which"), DECISIONS.values(), ids=DECISIONS)
def test_a_fix_for_decisions(content, flags, which):
    fix = re.findall(SPELLED_OUT, refusal("metrics -", FLAGS, flags, stdin=content))[which]
    assert estimates(content, f"{FLAGS} {flags} {fix}", "precision")[-1] == pytest.approx(2 / 3)


@pytest.mark.parametrize("name", ["true label", "default", "group", "$y", "1"])
def test_a_fix_quotes_an_awkward_name(name):
    content, flags = as_csv(SIX.rename({"y": name})) + b"pending,0.5\n", f"--label '{name}' --score p"
    (fix,) = re.findall(SPELLED_OUT, refusal("metrics -", flags, stdin=content))
    assert estimates(content, f"{flags} {fix}") == pytest.approx([8 / 9])


def test_several_classes_ask_which_one_the_score_is_for():
    content = as_csv(y=[2, 0, 2, 1, 2, 0])
    message = refusal("metrics -", FLAGS, stdin=content)
    assert "name the one that the score is for with --positive" in message
    assert "--define" not in message


def test_the_fix_for_a_missing_header():
    content = SIX.write_csv(include_header=False).encode()
    message = refusal("metrics - --label 1 --score 0.9", stdin=content)
    fix = " ".join(re.findall(r"--no-header|--label \d|--score \d", message))
    assert estimates(content, fix) == pytest.approx([8 / 9])


@pytest.mark.parametrize(
    ("content", "flags", "named", "fixed"),
    [
        (as_csv(y=SPAM), FLAGS, "--positive", f"{FLAGS} --positive spam"),
        (as_csv(y=SPAM), f"{FLAGS} --positive Spam", "only 'spam', 'ham'", f"{FLAGS} --positive spam"),
        (as_csv(g=["é"] * 6).decode().encode("cp1252"), FLAGS, "--encoding", f"{FLAGS} --encoding cp1252"),
        (as_csv().decode().encode("utf-16"), FLAGS, "utf-16", f"{FLAGS} --encoding utf-16"),
        (as_csv(SIX.rename({"p": "p1"})), FLAGS, "Did you mean 'p1'?", "--label y --score p1"),
        (as_csv(), f"{FLAGS} --sheet data", "Leave out --sheet", FLAGS),
        (
            as_csv(pl.concat([SIX, SIX[:1]]), age=[*"123456", "unknown"]),
            f"{FLAGS} --where 'age > 0'",
            "TRY_CAST(age AS DOUBLE)",
            f"{FLAGS} --where 'TRY_CAST(age AS DOUBLE) > 0'",
        ),
    ],
    ids=["positive", "letter case", "cp1252", "utf-16", "name", "sheet", "text in SQL"],
)
def test_a_fix_that_is_named(content, flags, named, fixed):
    assert named in refusal("metrics -", flags, stdin=content)
    assert estimates(content, fixed) == pytest.approx([8 / 9])
