"""More than two classes, in files as people save them."""

import io
import re

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from tests.cli.command import refusal, rows, run
from tests.support import close

RNG, NAMES = np.random.default_rng(3), np.array(["bird", "cat", "sea lion"])
Y = RNG.integers(0, 3, 60)
P = softmax(RNG.normal(size=(60, 3)) + 1.5 * np.eye(3)[Y], axis=1)
F1 = sk.f1_score(Y, P.argmax(axis=1), average="macro")
TAGS = RNG.random((60, 3)) < 0.4
Q = np.clip(RNG.normal(0.35 + 0.3 * TAGS, 0.2), 0.01, 0.99)
TAGS_F1 = sk.f1_score(TAGS, Q >= 0.5, average="macro")
NAMED = "--classes 'bird,cat,sea lion'"


def table(y, scores=None, names=NAMES, **more):
    by_class = {} if scores is None else dict(zip(map(str, names), scores.T, strict=True))
    return pl.DataFrame({"y": y, **by_class, **more})


def csv(*columns, **more):
    return table(*columns, **more).write_csv().encode()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def lists(marks, names=NAMES):
    return [np.asarray(names)[row].tolist() for row in marks]


def macro_f1(flags, content, files="-"):
    found = rows("metrics", files, "--label y" * ("--label" not in flags), flags, "--metric f1", stdin=content)
    return [row["estimate"] for row in found if row["class"] == "(macro)"]


PICKED = P.argmax(axis=1)
ONE_CLASS = {
    "named columns": (csv(NAMES[Y], P), NAMED),
    "in another order": (csv(NAMES[Y], P), "--classes 'sea lion, bird, cat'"),
    "pairs": (csv(NAMES[Y], P, ["a", "b", "c"]), "--classes 'cat=b,bird=a,sea lion=c'"),
    "a class with a sign": (csv(np.array(["<=1", "2", ">2"])[Y], P, "abc"), "--classes '<=1=a,2=b,>2=c'"),
    "numbered columns": (csv(Y, P, range(3)), "--classes 0,1,2"),
    "numbers from pandas": (csv(Y + 1.0, P, range(1, 4)), "--classes 1,2,3"),
    "padded text": (csv([f" {name}  " for name in NAMES[Y]], P), NAMED),
    "a class called NA": (csv(np.array(["EU", "NA", "None"])[Y], P, ["EU", "NA", "None"]), "--classes EU,NA,None"),
    "codes": (csv(np.array(["01", "001", "1"])[Y], P, "abc"), "--classes 01=a,001=b,1=c"),
    "decimal commas": (
        table(Y * 1.0, P, range(3)).write_csv(separator=";", decimal_comma=True).encode(),
        "--classes 0,1,2",
    ),
    "predicted": (csv(NAMES[Y], p=NAMES[PICKED]), "--classes p"),
    "predicted as floats": (csv(Y, p=PICKED * 1.0), "--classes p"),
    "from np.savetxt": (csv([f"{each:.18e}" for each in Y], p=PICKED), "--classes p"),
    "a list with a gap": (
        table(Y, p=P.tolist()).write_ndjson().encode() + b'{"y": 1, "p": [null, 0, 1]}',
        "--classes p --missing drop",
    ),
    "predicted in brackets": (csv(Y, p=[f"[{each}]" for each in PICKED]), "--classes p"),
    "lists": (csv(Y, p=[str(row.tolist()) for row in P]), "--classes p"),
    "NumPy's arrays": (csv(Y, p=[str(row) for row in P]), "--classes p"),
    "one-hot labels": (csv([str(row) for row in np.eye(3)[Y]], p=[str(row) for row in P]), "--classes p"),
    "JSON Lines": (table(Y, p=P.tolist()).write_ndjson().encode(), "--classes p"),
    "JSON": (table(Y, p=P.tolist()).write_json().encode(), "--classes p"),
    "Parquet lists": (parquet(table(Y, p=P.tolist())), "--classes p"),
    "Parquet arrays": (parquet(table(Y * 1.0, p=P.astype(np.float32))), "--classes p"),
    "Parquet structs": (parquet(table(NAMES[Y], P).select("y", p=pl.struct(*NAMES))), "--classes p"),
    "Parquet categories": (parquet(table(NAMES[Y], p=NAMES[PICKED]).cast(pl.Categorical)), "--classes p"),
    "logits": (csv(NAMES[Y], np.log(P) + 3), f"{NAMED} --scale logit"),
    "gaps": (csv(NAMES[Y], P) + b",.2,.3,.5\ncat,,.5,.5\n", f"{NAMED} --missing drop"),
}
AWKWARD = ["a, b", "it's", "c"]
SEVERAL_CLASSES = {
    "Python's lists": (csv(list(map(str, lists(TAGS))), Q), NAMED),
    "NumPy's": (csv([str(NAMES[row]) for row in TAGS], Q), NAMED),
    "NumPy's in a list": (csv([str(list(NAMES[row])) for row in TAGS], Q), NAMED),
    "sets": (csv([str(set(each)) for each in lists(TAGS)], Q), NAMED),
    "JSON Lines": (table(lists(TAGS), Q).write_ndjson().encode(), NAMED),
    "awkward names": (
        table(lists(TAGS, AWKWARD), Q, "abc").write_ndjson().encode(),
        """--classes '"a, b=a",it'"'"'s=b,c'""",
    ),
    "Parquet": (parquet(table(lists(TAGS), Q)), NAMED),
    "numbers": (csv(list(map(str, lists(TAGS, range(3)))), p=[str(row) for row in Q]), "--classes p"),
    "marks": (csv([str(row * 1) for row in TAGS], p=[str(row) for row in Q]), "--classes p"),
    "predicted marks": (csv([str(row * 1) for row in TAGS], p=[str((row >= 0.5) * 1) for row in Q]), "--classes p"),
    "predicted lists": (csv(list(map(str, lists(TAGS))), p=list(map(str, lists(Q >= 0.5)))), "--classes p"),
    "columns": (
        csv(Y, Q, a=TAGS[:, 0], b=TAGS[:, 1] * 1, c=TAGS[:, 2] * 1.0),
        f"{NAMED} --label 'bird=a,cat=b,sea lion=c'",
    ),
}


@pytest.mark.parametrize(("content", "flags"), ONE_CLASS.values(), ids=ONE_CLASS)
def test_one_class_in_each_row(content, flags):
    assert macro_f1(flags, content) == close([F1])


@pytest.mark.parametrize(("content", "flags"), SEVERAL_CLASSES.values(), ids=SEVERAL_CLASSES)
def test_several_classes_in_a_row(content, flags):
    assert macro_f1(flags, content) == close([TAGS_F1])


def test_the_fix_for_classes_that_are_joined_by_a_mark():
    content = csv([";".join(each) or None for each in lists(TAGS)], Q)
    (fix,) = re.findall(r'--define ".*"', refusal("metrics - --label y", NAMED, stdin=content))
    assert macro_f1(f"{NAMED} {fix}", content) == close([TAGS_F1])


def test_several_models():
    content = csv(NAMES[Y], P, perfect=NAMES[Y])
    flags = "--classes 'old: bird,cat,sea lion' --classes perfect"
    assert macro_f1(flags, content) == close([F1, 1])
    found = rows("compare - --label y --metric f1", flags, stdin=content)
    assert [(row["model"], row["difference"]) for row in found if row["class"] == "(macro)"] == [
        ("perfect", close(1 - F1))
    ]


@pytest.mark.parametrize(
    ("truth", "scores", "flags", "expected"),
    [(table(Y), P, "", F1), (table(Y, TAGS, range(3)), Q, "--label 0,1,2", TAGS_F1)],
)
def test_labels_from_a_file_of_solutions(truth, scores, flags, expected, tmp_path):
    truth.with_row_index("id").reverse().write_csv(path := tmp_path / "solution.csv")
    content = table(Y, scores, range(3)).drop("y").with_row_index("id").write_csv().encode()
    assert macro_f1(f"--classes 0,1,2 --join '{path}' --on id {flags}", content) == close([expected])


def test_the_confusion_matrix_has_numbers_in_their_order():
    found = rows("confusion - --label y --classes p", stdin=csv(Y * 5, p=PICKED * 5))
    assert [row["predicted"] for row in found[:3]] == ["0", "5", "10"]
    assert [row["count"] for row in found] == sk.confusion_matrix(Y, PICKED).ravel().tolist()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (csv(NAMES[Y], p=NAMES[PICKED]) + b"Cat,cat\n", "'cat' and 'Cat' look alike"),
        (csv(Y, p=PICKED) + b"#REF!,1\n", "line 62: among numbers, 'y' holds '#REF!'"),
    ],
    ids=["letter case", "a word"],
)
def test_a_likely_slip_draws_a_warning(content, said):
    assert said in run("confusion - --label y --classes p", stdin=content).err


LISTED = csv(Y, p=[str(row) for row in P])


@pytest.mark.parametrize(
    ("content", "flags", "said"),
    [
        (csv(NAMES[Y], P) + b"dog,.2,.3,.5\n", NAMED, "line 62: 'y' holds 'dog', which is none of"),
        (csv(NAMES[Y], P) + b",.2,.3,.5\n", NAMED, "line 62: 'y' is missing"),
        (csv(NAMES[Y], P) + b"cat,.2,.3,.1\n", NAMED, "--scale raw"),
        (csv(NAMES[Y], P, ["p0", "p1", "p2"]), "--classes p0,p1,p2", "CLASS=COLUMN"),
        (csv(NAMES[Y], P), "--classes bird --classes cat", "Give one --classes all columns"),
        (csv(NAMES[Y], P), f"{NAMED} {NAMED}", "a model's name of its own"),
        (csv(NAMES[Y], P), "--classes a=cat,b=cat", "a column of its own"),
        (csv(NAMES[Y], P), f"{NAMED} --score cat", "not both"),
        (csv(NAMES[Y], P), f"{NAMED} --positive cat", "Leave out --positive"),
        (csv(NAMES[Y], p=PICKED), "--classes p", "Spell the classes alike"),
        (csv(NAMES[Y], p=NAMES[PICKED]) + b"y,p\n", "--classes p", "the header is repeated"),
        (csv(Y, p=PICKED) + b"1,None\n", "--classes p", "line 62: 'p' is missing"),
        (LISTED + b"1,[.5 .5]\n", "--classes p", "line 62: 'p' holds '[.5 .5]', but the first list has 3"),
        (LISTED + b"1,[.5 .5 nan]\n", "--classes p", "line 62: 'p' is missing"),
        (LISTED + b"1,[.5 ... .1]\n", "--classes p", "line 62"),
        (LISTED + b"3,[.5 .5 0]\n", "--classes p", "counted from 0"),
        (csv(NAMES[Y], p=[str(row) for row in P]), "--classes p", "p[1]"),
        (table(NAMES[Y], P).select("y", p=pl.struct(*NAMES)).write_ndjson().encode(), "--classes p", "holds objects"),
    ],
    ids=range(18),
)
def test_refusals(content, flags, said):
    assert said in refusal("metrics - --label y", flags, stdin=content)


def test_a_tally_of_classes_gives_the_recall_of_its_rows(tmp_path):
    content, flags = b"y,p\na,a\nb,a\nc,c\nb,b\n", "--label y --classes p"
    assert run("tally -", flags, "-o", tmp_path / "t.parquet", stdin=content).code == 0
    found = pl.read_csv(run("metrics", tmp_path / "t.parquet", "--metric recall --format csv").out.encode())
    assert found["estimate"].to_list() == pytest.approx([1, 0.5, 1, 2.5 / 3, 0.75])


def test_the_report_s_focus_is_a_class(tmp_path):
    line = "report - --label y --classes p -o", tmp_path / "r.md", "--focus"
    assert run(*line, "2", stdin=LISTED).code == 0
    assert "--focus" in refusal(*line, "7", stdin=LISTED)
