"""`prevalence=`, against Bayes' rule, scikit-learn, and the published variances of a case-control study."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special
from sklearn import metrics as sk

import fourfold as ff
from tests.labels.rows import predictions

ROWS, RATE = predictions(1200, 2), 0.02
TABLE = {"y": [1, 1, 0, 0], "s": [True, False, True, False], "n": [820, 180, 240, 1760]}


def evaluation(rows=ROWS, **roles):
    return ff.evaluate(rows, **{"label": "y", "score": "s", "prevalence": RATE, **roles})


def test_predictive_values_follow_bayes_with_the_logit_interval_of_mercaldo():
    se, sp = 0.82, 0.88
    odds = [se * RATE / ((1 - sp) * (1 - RATE)), sp * (1 - RATE) / ((1 - se) * RATE)]
    variances = [(1 - se) / se / 1000 + sp / (1 - sp) / 2000, se / (1 - se) / 1000 + (1 - sp) / sp / 2000]
    found = evaluation(TABLE, frequency="n").metrics(["precision", "npv"])
    for row, ratio, variance in zip(found.rows(named=True), odds, variances, strict=True):
        value, error = ratio / (1 + ratio), np.sqrt(variance)
        assert (row["estimate"], row["std_error"]) == pytest.approx((value, error * value * (1 - value)))
        logits = special.logit([row["lower"], row["upper"]]) - np.log(ratio)
        # A score interval is as wide, and leans a little to one side.
        assert logits[1] - logits[0] == pytest.approx(2 * 1.96 * error, rel=0.005)
        assert abs(logits.sum()) < 0.1 * error
    assert found.select("rows", "positives").row(0) == (3000, 1000)


def test_each_group_is_weighted_to_it_and_its_segments_keep_those_weights():
    found = evaluation(by="week", slices="area", weight="w").metrics(["average_precision", "brier"])
    for row in found.rows(named=True):
        week = ROWS.filter(week=row["week"])
        y, w = week["y"].to_numpy(), week["w"].to_numpy()
        w = w * np.where(y, RATE / w[y == 1].sum(), (1 - RATE) / w[y == 0].sum())
        own = (week["area"] == row["segment"]).to_numpy() | (row["segment"] == "all")
        oracle = sk.brier_score_loss if row["metric"] == "brier" else sk.average_precision_score
        assert row["estimate"] == pytest.approx(oracle(y[own], week["s"].filter(own), sample_weight=w[own]))
    lazy = evaluation(ROWS.lazy(), by="week", slices="area", weight="w").metrics(["average_precision", "brier"])
    assert_frame_equal(lazy.filter(week=1).collect(), found.filter(week=1))


def test_so_is_each_fold():
    each = evaluation(by="n").metrics("precision")["estimate"]
    assert evaluation(fold="n").metrics("precision")["estimate"].item() == pytest.approx(each.mean())


def test_a_mean_has_the_error_of_a_stratified_sample_also_when_resampled():
    loss = ROWS.group_by("y").agg(variance=((pl.col("y") - pl.col("s")) ** 2).var() / pl.len()).sort("y")
    expected = np.sqrt(loss["variance"].to_numpy() @ [0.7**2, 0.3**2])
    ev, metrics = evaluation(prevalence=0.3), ["brier", "average_precision", "flag_rate"]
    errors = ev.metrics(metrics)["std_error"].to_list()
    assert errors[0] == pytest.approx(expected)
    assert ev.metrics(metrics, interval="bootstrap")["std_error"].to_list() == pytest.approx(errors, rel=0.06)


def test_what_does_not_depend_on_it_stays_as_it_was():
    metrics = ["recall", "specificity", "roc_auc"]
    found, plain = evaluation().metrics(metrics), evaluation(prevalence=None).metrics(metrics)
    assert_frame_equal(found.head(2).drop("no_skill"), plain.head(2).drop("no_skill"))
    assert_frame_equal(found.select("estimate", "std_error"), plain.select("estimate", "std_error"))


def test_it_is_itself_certain_and_the_counts_add_up_to_the_rows():
    row = evaluation().metrics("prevalence").row(0, named=True)
    assert [row[name] for name in ("estimate", "lower", "upper")] == pytest.approx([RATE] * 3)
    assert (row["std_error"], row["note"]) == (None, "As given, and not measured.")
    tp, fp, fn, tn = evaluation().confusion().select("tp", "fp", "fn", "tn").row(0)
    assert (tp + fn, fp + tn) == pytest.approx((24, 1176))


@pytest.mark.parametrize(
    ("roles", "text"),
    [
        ({"prevalence": 1}, r"must be a number in \(0, 1\)"),
        ({"label": None}, "needs `label`"),
        ({"missing": "estimate"}, "estimate"),
        ({"by": pl.col("y").alias("kind")}, "both classes in each group, but '0' has only one"),
        ({"score": ff.classes({0: 1 - pl.col("s"), 1: "s"})}, "prevalence"),
    ],
)
def test_refusals(roles, text):
    with pytest.raises(ff.InputError, match=text):
        evaluation(**roles).metrics()
