"""Two ways to one number agree."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.labels.rows import labelled, predictions
from tests.support import auc, close, expanded

S, U, Y = pl.col("s"), pl.col("u"), pl.col("y")
QUEUE = pl.when(S >= 0.5).then(0.9).otherwise(0.1) > U
ROLES = {"label": "y", "score": "s", "missing": "estimate"}
# The model misses half of the north's positives.
TRUTH = predictions(20_000).with_columns(s=pl.when(pl.col("area") == "north").then(S**2).otherwise(S))
ROWS = labelled(TRUTH, QUEUE)


def test_every_table_of_a_review_queue_uses_the_unlabelled_rows():
    ev = ff.evaluate(ROWS, **ROLES)
    recall, brier = ev.metrics(["recall", "brier"])["estimate"]
    assert recall == pytest.approx(sk.recall_score(TRUTH["y"], TRUTH["s"] >= 0.5), abs=0.03)
    hits, misses, _, _ = ev.confusion_matrix()["count"]
    assert (hits / (hits + misses), ev.decomposition()["estimate"][0]) == close((recall, brier))


def test_gaps_and_fairness_of_a_review_queue_are_those_of_its_metrics():
    ev, known = ff.evaluate(ROWS, **ROLES, slices="area"), ff.evaluate(TRUTH, **ROLES, slices="area")
    recalls, gaps = ev.metrics("recall")["estimate"][1:], ev.gaps("recall")
    assert gaps["estimate"].to_list() == close(recalls.to_list())
    assert known.gaps("recall")["difference"].is_between(gaps["lower"], gaps["upper"]).all()
    assert ev.fairness()["difference"][1] == close(recalls.max() - recalls.min())


def test_what_needs_a_fair_sample_of_labels_is_refused_on_a_review_queue():
    ev = ff.evaluate(ROWS, **ROLES)
    with pytest.raises(ff.InputError, match="depends on the score"):
        ev.weak_slices("area", metric="recall")
    found = ev.metrics(["ece", "ici"])
    assert found["estimate"].to_list() == [None, None]
    assert found["note"].str.contains("needs a fair sample of labels").all()


def test_a_weak_slice_shows_the_value_that_metrics_gives():
    found = ff.evaluate(ROWS, **ROLES).weak_slices("area").row(0, named=True)
    known = ff.evaluate(ROWS, **ROLES, slices="area").metrics(found["metric"]).filter(segment="north")
    assert (found["segment"], found["estimate"]) == ("north", close(known["estimate"].item()))


@pytest.mark.parametrize("digits", [None, 3])
def test_a_tally_of_two_models_cannot_say_whose_queue_it_was(digits):
    rows, roles = ROWS.with_columns(pl.col("s", "t").round(2)), ROLES | {"score": ["s", "t"]}
    verdicts = ff.evaluate(rows, **roles).check("precision >= 0.1")["verdict"].to_list()
    assert verdicts == ["pass", "undecided"]
    tally = ff.tally(rows, **roles, digits=digits)
    with pytest.raises(ff.InputError, match="a tally of several models"):
        ff.from_tally(tally).check("precision >= 0.1")
    assert ff.from_tally(tally.filter(model="s")).check("precision >= 0.1")["verdict"].item() == "pass"


def test_a_tally_keeps_the_scores_of_rows_that_lack_only_a_label():
    is_new = (pl.col("week") == 1) & (U < 0.4)
    rows = labelled(predictions(4000, 2), ~is_new).with_columns(s=pl.when(is_new).then(S / 100).otherwise(S))
    roles = ROLES | {"by": "week", "missing": "drop"}
    found = ff.from_tally(ff.tally(rows, **roles)).drift()
    assert_frame_equal(found, ff.evaluate(rows, score="s", by="week").drift())
    assert found["psi"].item() > 0.5


@pytest.mark.parametrize("lazily", [False, True])
def test_quantile_bands_count_a_row_as_often_as_its_frequency(lazily):
    rows = labelled(predictions(1500, 2), QUEUE | (U < 0.5)).with_columns(n=1 + 5 * (pl.col("w") > 1))
    roles = ROLES | {"by": "week", "slices": ["area", ff.bands("w", 3)], "weight": "w"}
    counted = ff.evaluate(rows.lazy() if lazily else rows, **roles, frequency="n").metrics("recall").lazy().collect()
    assert_frame_equal(counted, ff.evaluate(expanded(rows, "n"), **roles).metrics("recall"), rel_tol=1e-6)


@pytest.mark.parametrize(
    "evaluation",
    [
        lambda y, p: ff.evaluate(label=y, score=p),
        lambda y, p: ff.evaluate({"y": y, "p": p}, label="y", score="p"),
        lambda y, p: ff.evaluate(pl.DataFrame({"y": y, "p": p}), label="y", score="p"),
        lambda y, p: ff.evaluate(pd.DataFrame({"y": y, "p": p}, copy=False), label="y", score="p"),
    ],
    ids=["arrays", "dict", "polars", "pandas"],
)
def test_an_array_that_changes_later_changes_no_result(evaluation):
    y, p = np.array([1, 0, 1, 0]), np.array([0.9, 0.2, 0.4, 0.6])
    first = evaluation(y, p)
    p[:] = [0.9, 0.2, 0.8, 0.1]
    second = evaluation(y, p)
    assert (auc(first), auc(second)) == (0.75, 1)
    p *= 100
    assert second.metrics("brier")["estimate"].item() == close(0.025)
