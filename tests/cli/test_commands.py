"""Each command and flag, against published figures, scikit-learn and counts made by hand."""

import math
import re
from unittest.mock import Mock

import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as sk

from tests.cli.command import INCOME, SPAM, refusal, rows, run
from tests.oracles import rate_interval

# Udell and Grossman, Stanford MS&E 125, lecture 12, where a row is flagged above the threshold.
PUBLISHED_AUC = 0.8230103841140938
PUBLISHED_PRECISION_AND_RECALL = {0.75: (0.932941, 0.437397), 0.5: (0.901213, 0.573635), 0.25: (0.453291, 0.942085)}

STDIN = "- --label y --score p"
SMALL = b"y,p,n,id\n1,0.9,2,a\n0,0.8,1,a\n1,0.5,3,b\n0,0.3,4,b\n"
LONG = b"y,p,m,id\n1,0.9,old,1\n0,0.8,old,2\n1,0.4,old,3\n1,0.7,new,3\n0,0.1,new,2\n1,0.6,new,1\n"


@pytest.fixture(scope="module")
def income():
    return pl.read_csv(INCOME[0])


def estimates(*parts, **options) -> list[float]:
    return [row["estimate"] for row in rows("metrics", *parts, **options)]


def test_metrics_keep_the_order_asked_for():
    table = rows("metrics", *SPAM, "--metric recall --metric roc_auc --metric 'fbeta(beta=2)'")
    precision, recall = PUBLISHED_PRECISION_AND_RECALL[0.5]
    assert [row["metric"] for row in table] == ["recall", "roc_auc", "fbeta(beta=2)"]
    expected = [recall, PUBLISHED_AUC, 5 * precision * recall / (4 * precision + recall)]
    assert [row["estimate"] for row in table] == pytest.approx(expected, abs=1e-6)


def test_weighted_segments_crossed_and_banded(income):
    flags = "--score p_hgb --weight fnlwgt --slice sex --slice sex,age --bands age=30,50 --metric roc_auc"
    found = {row["segment"]: row["estimate"] for row in rows("metrics", *INCOME, flags)}
    female = pl.col("sex") == "Female"
    parts = {"all": pl.lit(True), "Female": female, "Female × [30, 50)": female & pl.col("age").is_between(30, 49)}
    assert len(found) == 1 + 2 + 6
    for segment, chosen in parts.items():
        part = income.filter(chosen)
        auc = sk.roc_auc_score(part["income_over_50k"], part["p_hgb"], sample_weight=part["fnlwgt"])
        assert found[segment] == pytest.approx(auc)


def test_bands_are_a_slice_unless_named_elsewhere():
    sliced = rows("metrics", STDIN, "--bands n=2 --metric recall", stdin=SMALL)
    assert [(row["slice"], row["rows"]) for row in sliced] == [("overall", 4), ("n", 2), ("n", 2)]
    grouped = rows("metrics", STDIN, "--bands n=4, --by n --metric recall", stdin=SMALL)
    assert [(row["n"], row["rows"]) for row in grouped] == [("< 4", 3), ("≥ 4", 1)]


def test_a_slice_whose_name_holds_a_comma():
    table = rows("metrics", STDIN, """--slice '"a,b"' --metric recall""", stdin=b'y,p,"a,b"\n1,0.5,x\n')
    assert table[1]["slice"] == "a,b"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--metric recall", [1]),
        ("--metric recall --no-inclusive", [1 / 2]),
        ("--metric precision --threshold 0.85", [1]),
        ("--metric precision --scale logit --threshold -0.5", [1 / 2]),
        ("--metric precision --frequency n", [5 / 6]),
        ("--metric precision --weight n", [5 / 6]),
        ("--metric recall --positive 0", [1 / 2]),
        ("--metric recall --score n --scale raw --threshold p=0.6 --threshold n=2", [1 / 2, 1]),
        ("--metric log_loss --scale logit", [sum(math.log1p(math.exp(z)) for z in (-0.9, 0.8, -0.5, 0.3)) / 4]),
    ],
)
def test_flags_that_change_the_estimate(flags, expected):
    assert estimates(STDIN, flags, stdin=SMALL) == pytest.approx(expected)


def test_level():
    (row,) = rows("metrics", STDIN, "--metric accuracy --level 0.8", stdin=SMALL)
    assert (row["lower"], row["upper"]) == pytest.approx(rate_interval(3, 4, 0.8))


def test_rows_copied_within_a_cluster_add_no_certainty():
    text = ("y,p,id\n" + "".join(f"{n % 2},{n / 100},{n}\n" for n in range(100)) * 9).encode()
    (plain,), (clustered,) = (
        rows("metrics", STDIN, "--metric brier", flag, stdin=text) for flag in ("", "--cluster id")
    )
    assert clustered["std_error"] == pytest.approx(3 * plain["std_error"], rel=0.01)


def test_intervals():
    def interval(flags):
        (row,) = rows("metrics", *SPAM, "--metric recall", flags)
        return row["lower"], row["upper"]

    seeded = interval("--interval bootstrap --resamples 400 --seed 1")
    assert seeded == pytest.approx(stats.binomtest(1040, 1813).proportion_ci(method="wilson"), abs=0.005)
    assert seeded == interval("--interval bootstrap --resamples 400 --seed 1")
    assert seeded != interval("--interval bootstrap --resamples 400 --seed 2")
    assert interval("--interval none") == (None, None)


def test_sweep():
    table = rows("sweep", *SPAM, "--no-inclusive --thresholds 0.25,0.5,0.75 --metric precision --metric recall")
    assert [row["threshold"] for row in table] == list(PUBLISHED_PRECISION_AND_RECALL)
    for row in table:
        published = PUBLISHED_PRECISION_AND_RECALL[row["threshold"]]
        assert (row["precision"], row["recall"]) == pytest.approx(published, abs=1e-6)


def test_thresholds_may_start_below_zero():
    table = rows("sweep", STDIN, "--scale logit --thresholds -1,0,1", stdin=b"y,p\n1,2\n1,0.5\n1,-0.5\n0,-2\n")
    assert [(row["threshold"], row["tp"]) for row in table] == [(1, 1), (0, 2), (-1, 3)]


def test_compare(income):
    old, new = (sk.roc_auc_score(income["income_over_50k"], income[name]) for name in ("p_logistic", "p_hgb"))
    flags = "--score p_logistic --score p_hgb --metric roc_auc"
    assert [row["difference"] for row in rows("compare", *INCOME, flags)] == pytest.approx([new - old])
    assert [row["difference"] for row in rows("compare", *INCOME, flags, "--reference p_hgb")] == pytest.approx(
        [old - new]
    )


@pytest.mark.parametrize("interval", ["", "--interval bootstrap --resamples 200 --seed 1"])
def test_compare_long_data(interval):
    (row,) = rows("compare", STDIN, "--model m --row-id id --reference old --metric accuracy", interval, stdin=LONG)
    assert (row["model"], row["difference"]) == ("new", pytest.approx(2 / 3))


def test_models_named_by_numbers():
    text = LONG.replace(b"old", b"1").replace(b"new", b"2")
    flags = "--model m --row-id id --reference 2 --threshold 1=0.3 --threshold 2=0.5 --metric accuracy"
    assert [row["difference"] for row in rows("compare", STDIN, flags, stdin=text)] == pytest.approx([-1 / 3])


@pytest.mark.parametrize(
    ("goal", "threshold"),
    [
        ("--maximize recall --require 'precision >= 0.75'", 0.6),
        ("--minimize 'cost(fp=20, fn=1)'", 0.9),
        ("--maximize recall --require 'precision >= 0.75' --confident", None),
    ],
)
def test_threshold(goal, threshold):
    (row,) = rows("threshold", STDIN, goal, stdin=b"y,p\n1,.9\n0,.8\n1,.7\n1,.6\n0,.5\n0,.4\n")
    assert (row["feasible"], row["threshold"]) == (threshold is not None, threshold)


def planted_weakness() -> bytes:
    """One row in twenty is wrong, but in the north half of those aged 60 and over are."""
    lines = ["y,p,region,age"]
    for region in ("north", "south"):
        for age in (20, 60):
            wrong = 200 if (region, age) == ("north", 60) else 20
            lines += [f"{n % 2},{0.9 if (n % 2 == 1) != (n < wrong) else 0.1},{region},{age}" for n in range(400)]
    return "\n".join(lines).encode()


def test_weak_slices():
    flags = "--slice region --bands age=40, --metric accuracy"
    worst = rows("weak-slices", STDIN, flags, stdin=planted_weakness())[0]
    assert (worst["segment"], worst["rows"], worst["estimate"]) == ("north × ≥ 40", 400, 0.5)
    shallow = rows("weak-slices", STDIN, flags, "--depth 1", stdin=planted_weakness())
    # Either one explains the other, so only one of the two is reported.
    assert [(row["segment"], row["estimate"]) for row in shallow] in ([("north", 580 / 800)], [("≥ 40", 580 / 800)])


def test_no_weak_slices():
    outcome = run("weak-slices", STDIN, "--slice region --min-rows 900", stdin=planted_weakness())
    assert (outcome.code, outcome.out.count("\n")) == (0, 1)
    assert "No segment stands out" in outcome.err


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        # Recall is 1,040 of 1,813: 0.574, from 0.551 to 0.596.
        ("--require 'recall >= 0.57'", 0),
        ("--require 'recall >= 0.58'", 1),
        ("--require 'recall >= 0.55' --confident", 0),
        ("--require 'recall >= 0.57' --confident", 3),
        ("--require 'recall >= 0.6' --confident", 1),
        ("--require 'recall >= 0.57' --require 'roc_auc >= 0.9' --confident", 1),
        ("--require 'precision >= 0.5' --threshold 1 --no-inclusive", 3),
        ("--require 'recal >= 0.5'", 2),
        ("--require 'recall is good'", 2),
        ("", 2),
    ],
)
def test_check_exit_codes(flags, code):
    outcome = run("check", *SPAM, flags)
    assert outcome.code == code
    assert "Traceback" not in outcome.err


@pytest.mark.parametrize(("reference", "code"), [("p_logistic", 0), ("p_hgb", 1)])
def test_check_against_a_reference(reference, code):
    flags = f"--score p_logistic --score p_hgb --reference {reference} --require 'roc_auc > 0' --confident"
    assert run("check", *INCOME, flags).code == code


def test_one_failing_segment_fails_the_check():
    assert run("check", STDIN, "--require 'accuracy >= 0.7'", stdin=SMALL).code == 0
    assert run("check", STDIN, "--require 'accuracy >= 0.7' --slice id", stdin=SMALL).code == 1


@pytest.mark.parametrize("fault", [ZeroDivisionError, MemoryError, BrokenPipeError, pl.exceptions.PanicException])
def test_a_fault_of_our_own_is_not_a_failed_check(monkeypatch, fault):
    monkeypatch.setattr("fourfold.cli.loading.load", Mock(side_effect=fault("two\nlines")))
    monkeypatch.delenv("FOURFOLD_TRACEBACK", raising=False)
    message = refusal("check", *SPAM, "--require 'recall >= 0.5'")
    assert fault.__name__ in message
    monkeypatch.setenv(*re.search(r"set (\w+)=(\w+)", message).groups())
    outcome = run("check", *SPAM, "--require 'recall >= 0.5'")
    assert outcome.code == 2
    assert "Traceback (most recent call last)" in outcome.err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("metric", 'Did you mean "metrics"?'),
        ("metrics --slise id", "Did you mean --slice?"),
        ("metrics --label n", "--label specified multiple times"),
        ("metrics --format xml", '"table", "csv", "json"'),
        ("metrics --threshold 0,5", "--threshold takes a number"),
        ("metrics --threshold 0.3 --threshold 0.4", "Give --threshold once"),
        ("metrics --threshold 0.3 --flagged 1", "--threshold does not apply"),
        ("metrics --score p", "names a column twice"),
        ("metrics --bands n=3,2", "The edges in --bands must rise"),
        ("metrics --metric fbeta", "fbeta(beta="),
        ("metrics --bands n", "such as age=4"),
        ("metrics --bands n=low", "--bands takes numbers"),
        ("metrics --bands n=2 --bands n=3", "names 'n' twice"),
        ("metrics --seed 1", "--seed applies only with --interval bootstrap"),
        ("metrics --score n", "pass --scale raw."),
        ("metrics --level 95", "--level"),
        ("metrics --metric recal", "Did you mean 'recall'?"),
        ("sweep --threshold 0.3", "--thresholds"),
        ("threshold --maximize f1 --threshold 0.3", "Leave out --threshold"),
        ("threshold", "--maximize"),
        ("compare", "two"),
        ("tally -o unwritten.parquet --digits 2.6", "'2.6' is not a whole number"),
        ("metrics --interval bootstrap --resamples 200.5", "'200.5' is not a whole number"),
        ("metrics --interval bootstrap --seed 0.5", "'0.5' is not a whole number"),
        ("weak-slices --slice id --depth 1.5", "'1.5' is not a whole number"),
        ("weak-slices --slice id --min-rows few", "'few' is not a whole number"),
        ("weak-slices", "--slice or --bands"),
    ],
)
def test_mistakes(command, cause):
    assert cause in refusal(command, STDIN, stdin=SMALL)
