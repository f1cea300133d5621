"""Calibration tables and the decomposition of a loss."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import fourfold as ff
from tests.oracles import logistic, rate_interval
from tests.support import close, evaluate
from tests.tables.predictions import ROWS, arrays, evaluation, folds


def isotonic(y, s, w):
    return IsotonicRegression().fit(s, y.astype(float), sample_weight=w).predict(s)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("bins", "strategy"), [(10, "uniform"), ([0, 0.3, 0.35, 1], "uniform"), (6, "quantile"), (10, "isotonic")]
)
def test_each_bin_describes_the_rows_between_its_edges(weight, bins, strategy):
    for table, rows in folds(evaluation(by="fold", weight=weight).calibration(bins, strategy=strategy)):
        y, s, w = arrays(rows, weight)
        assert table["rows"].sum() == rows.height
        for index, row in enumerate(table.rows(named=True), 1):
            inside = (s >= row["bin_lower"]) & (s <= row["bin_upper"] if index == len(table) else s < row["bin_upper"])
            means = [np.average(values[inside], weights=w[inside]) for values in (s, y)]
            assert [row["rows"], row["predicted"], row["observed"]] == close([inside.sum(), *means])
            if weight is None:
                assert (row["lower"], row["upper"]) == close(rate_interval(y[inside].sum(), inside.sum()))
        if strategy == "isotonic":
            assert table["observed"].to_list() == close(np.unique(isotonic(y, s, w).round(12)))


def test_quantile_bins_hold_equal_weight_and_keep_ties_together():
    def sizes(scores, bins, **settings):
        ev = evaluate([1] * len(scores), scores, **settings)
        return ev.calibration(bins, strategy="quantile")["rows"].to_list()

    assert sizes(np.arange(12) / 12, 4) == [3, 3, 3, 3]
    assert sizes([0.1, 0.2, 0.3, 0.4], 2, columns={"w": [3, 1, 1, 1]}, weight="w") == [1, 3]
    assert sizes([0.1] * 9 + [0.9] * 3, 4) == [9, 3]
    assert sizes([0.1] * 3 + [0.9] * 9, 4) == [3, 9]
    assert sizes([0.1, 0.2], 10) == [1, 1]


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_decomposition_matches_an_isotonic_fit(weight):
    for table, rows in folds(evaluation(by="fold", weight=weight).decomposition()):
        y, s, w = arrays(rows, weight)
        for loss, found in zip((sk.brier_score_loss, sk.log_loss), table[:, 3:7].rows(), strict=True):
            forecasts = (s, isotonic(y, s, w), np.full(len(y), np.average(y, weights=w)))
            own, best, constant = (loss(y, forecast, sample_weight=w) for forecast in forecasts)
            assert found == close((own, own - best, constant - best, constant))


@pytest.mark.parametrize("labels", [[0, 1, 0], [1, 0, 1]])
@pytest.mark.parametrize("middle", [0.3, 0.1 + 0.2])
def test_classes_that_overlap_only_by_rounding_have_no_slope(labels, middle):
    row = evaluate(labels, [0.3, middle, 0.8]).metrics("calibration_slope").row(0, named=True)
    assert row["estimate"] is None
    assert "does not converge" in row["note"]


@pytest.mark.parametrize(
    ("bins", "strategy", "message"),
    [([0.2, 0.6], "uniform", "Start them at 0"), ([0, 1], "quantile", "one or the other"), ([0.5], "uniform", "two")],
)
def test_edges_that_cannot_be_used_are_refused(bins, strategy, message):
    with pytest.raises(ff.InputError, match=message):
        evaluation().calibration(bins, strategy=strategy)


def test_a_certain_miss_stays_out_of_the_fit_with_a_note():
    rows = pl.concat([ROWS.select("y", "s", fold=0), ROWS.select("y", "s", fold=1), pl.select(y=True, s=0.0, fold=1)])
    table = evaluation(rows, by="fold").metrics(["calibration_slope", "calibration_intercept"])
    y, s = (rows.filter(fold=1)[name].to_list() for name in "ys")
    assert table["estimate"][2:].to_list() == close([logistic(y, s, True), logistic(y, s, False)], 1e-6)
    assert ["1 of them wrong" in (note or "") for note in table["note"]] == [False, False, True, True]
