"""Sweeps, curves and the top of the ranking."""

import math

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from tests.support import close, evaluate
from tests.tables.predictions import ROWS, arrays, evaluation, folds

pytestmark = pytest.mark.parametrize("weight", [None, "w"])


def test_curves_match_scikit_learn(weight):
    ev = evaluation(by="fold", weight=weight)
    for curve, rows in folds(ev.roc_curve()):
        y, s, w = arrays(rows, weight)
        expected = sk.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
        found = curve.select("fpr", "tpr", "threshold").to_numpy()
        assert found == close(np.column_stack(expected))
    for curve, rows in folds(ev.pr_curve()):
        y, s, w = arrays(rows, weight)
        precision, recall, _ = sk.precision_recall_curve(y, s, sample_weight=w)
        assert curve["recall"].to_list() == close(recall[::-1])
        assert curve["precision"].to_list() == close([None, *precision[-2::-1]])


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize("thresholds", [None, [0.3, 1, -math.inf, 0.305, 0.3]])
def test_a_sweep_row_is_the_table_at_its_threshold(weight, inclusive, thresholds):
    metrics = [ff.cost.with_options(fp=2, fn="amount").alias("cost"), "flag_rate"]
    table = evaluation(by="fold", weight=weight, inclusive=inclusive).sweep(thresholds, metrics=metrics)
    for sweep, rows in folds(table):
        y, s, w = arrays(rows, weight)
        assert sweep.height == (4 if thresholds else len(set(s)) + 1)
        assert sweep["threshold"].is_sorted(descending=True)
        for threshold, *found in sweep.drop("model", "fold").rows():
            flagged = s >= threshold if inclusive else s > threshold
            cells = [w[mask].sum() for mask in (y & flagged, ~y & flagged, y & ~flagged, ~y & ~flagged)]
            paid = 2 * (~y & flagged) + rows["amount"].to_numpy() * (y & ~flagged)
            assert found == close([*cells, np.average(paid, weights=w), np.average(flagged, weights=w)])


def test_cost_with_a_price_for_each_row(weight):
    y, s, w = arrays(weight=weight)
    paid = np.where(s >= 0.5, ~y * ROWS["n"].to_numpy(), y * ROWS["amount"].to_numpy())
    expected = close(np.average(paid, weights=w))
    assert evaluation(weight=weight).metrics("cost(fp=n, fn=amount)")["estimate"].item() == expected
    assert ROWS.select(ff.cost("y", "s", fp="n", fn="amount", weight=weight)).item() == expected


def test_gain_and_decision_curves_follow_their_definitions(weight):
    y, s, w = arrays(weight=weight)
    rate, ev = np.average(y, weights=w), evaluation(weight=weight)
    for _, threshold, *found in ev.gain_curve().slice(1).rows():
        flags, hits = (np.average((s >= threshold) & among, weights=w) for among in (True, y))
        assert found == close([flags, hits / rate, hits / flags / rate])
    curve = ev.decision_curve()
    assert curve["threshold"].to_list() == [percent / 100 for percent in range(99, 0, -1)]
    for _, threshold, *found in curve.rows():
        gain = np.where(y, 1, -threshold / (1 - threshold))
        assert found == close([np.average(gain * (s >= threshold), weights=w), np.average(gain, weights=w)])


def test_top_k_shares_a_tie_in_proportion(weight):
    depths = [30, 1, 12.5, 10_000]
    for top, rows in folds(evaluation(by="fold", weight=weight).top_k(depths)):
        y, s, w = arrays(rows, weight)
        above, tied = (np.array([w[compare(s, score)].sum() for score in s]) for compare in (np.greater, np.equal))
        for k, found in zip(depths, top.drop("model", "fold").rows(), strict=True):
            taken = w * np.clip((k - above) / tied, 0, 1)
            precision = taken[y].sum() / taken.sum()
            rates = [precision, taken[y].sum() / w[y].sum(), precision / np.average(y, weights=w)]
            assert found == close((k, s[taken > 0].min(), taken[y].sum(), *rates))


def test_float32_scores_meet_the_thresholds_they_print_as(weight):
    ev = evaluate([1, 0], pl.Series([0.7, 0.1], dtype=pl.Float32), columns={"w": [1, 1]}, weight=weight)
    assert ev.sweep([0.7, 0.1]).select("threshold", "tp", "fp").rows() == [(0.7, 1, 0), (0.1, 1, 1)]
    assert ev.calibration()["bin_lower"].to_list() == [0.1, 0.7]
