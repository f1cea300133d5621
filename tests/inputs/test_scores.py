"""Scales, hard decisions, and the ways to give a threshold."""

import io
import math
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special

import fourfold as ff
from tests.support import binormal, close, evaluate
from tests.tables.predictions import ROWS, evaluation

Y, S = [1, 0, 1, 0, 1, 0], [0.9, 0.6, 0.4, 0.2, 0.7, 0.1]
WEEKS = {"week": [date(2024, 1, 1)] * 3 + [None] * 3}


def flagged(ev):
    return ev.confusion().select(pl.col("tp") + pl.col("fp")).to_series().to_list()


@pytest.mark.parametrize(
    "table",
    [
        lambda ev: ev.metrics(),
        lambda ev: ev.metrics(["ece", "calibration_slope", "calibration_intercept", "net_benefit"]),
        lambda ev: ev.calibration(),
        lambda ev: ev.calibration(strategy="quantile"),
        lambda ev: ev.calibration(strategy="isotonic"),
        lambda ev: ev.decomposition(),
        lambda ev: ev.decision_curve().drop("threshold"),
    ],
)
def test_logits_give_what_their_probabilities_give(table):
    y, s = binormal(np.random.default_rng(1), 150)
    assert_frame_equal(table(evaluate(y, special.logit(s.to_numpy()), scale="logit")), table(evaluate(y, s)))


def test_a_logit_far_in_the_tail_is_not_clipped():
    assert evaluate([0], [800.0], scale="logit").metrics("log_loss").select("estimate", "note")[0, 0] == 800


def test_raw_scores_get_only_the_metrics_that_apply():
    raw = [100 * score for score in S]
    assert evaluate(Y, raw, scale="raw").metrics()["metric"].to_list() == ["prevalence", "roc_auc", "average_precision"]
    assert flagged(evaluate(Y, raw, scale="raw", threshold=60)) == [3]
    for refused in ("recall", "brier", "net_benefit"):
        with pytest.raises(ff.InputError, match='scale="raw"'):
            evaluate(Y, raw, scale="raw").metrics(refused)


def test_a_hard_decision_stands_beside_a_score():
    def mixed(**settings):
        return ff.evaluate({"y": Y, "s": S}, label="y", score={"s": "s", "rule": pl.col("s") > 0.8}, **settings)

    table = mixed().metrics(["roc_auc", "recall"])
    assert table["estimate"].to_list() == close([8 / 9, 2 / 3, None, 1 / 3])
    assert "hard decision" in table["note"][2]
    assert mixed().roc_curve()["model"].unique().to_list() == ["s"]
    assert flagged(mixed(threshold=mixed().choose_threshold(maximize="recall"))) == [4, 1]
    # With nothing to compare them on, the table says why instead of being empty.
    unrelated = mixed(scale="raw").compare()
    assert unrelated.height == unrelated["difference"].null_count() == unrelated["note"].count() > 0


def test_thresholds_by_row_and_by_model():
    cuts = [0.95, 0.6, 0.1, math.inf, 0.8, -math.inf]
    assert flagged(evaluate(Y, S, columns={"cut": cuts}, threshold="cut")) == [3]
    assert flagged(evaluate(Y, S, columns={"cut": cuts}, threshold="cut", inclusive=False)) == [2]
    two = {"label": "y", "score": {"a": "s", "b": "s"}}
    assert flagged(ff.evaluate({"y": Y, "s": S}, threshold={"b": 0.2, "a": 0.9}, **two)) == [1, 5]
    with pytest.raises(ff.InputError, match="no entry for the model 'b'"):
        ff.evaluate({"y": Y, "s": S}, threshold={"a": 0.9}, **two).confusion()


def test_a_threshold_in_percent_is_refused_however_it_is_given():
    rows = pl.DataFrame({"y": Y, "s": S, "cut": [0.5, 50, math.inf, -math.inf, 0.5, 0.5]})
    frame = pl.DataFrame({"model": ["s"], "threshold": [50]})
    for ask in (
        lambda: rows.select(ff.recall("y", "s", threshold="cut")),
        lambda: rows.group_by("y").agg(ff.recall("y", "s", threshold="cut")),
        lambda: ff.evaluate(rows, label="y", score="s", threshold="cut").confusion(),
        lambda: ff.evaluate(rows, label="y", score="s").metrics("recall(threshold=cut)"),
        lambda: ff.evaluate(rows, label="y", score="s", threshold=frame).confusion(),
    ):
        with pytest.raises(ff.InputError, match=r"in \[0, 1\].* 50"):
            ask()


def test_chosen_thresholds_apply_to_other_data_also_through_a_file():
    chosen = evaluate(Y, S, columns=WEEKS, by="week").choose_threshold(maximize="recall")
    assert chosen["threshold"].to_list() == [0.4, 0.7]
    for frame in (chosen, chosen.lazy(), pl.read_csv(io.StringIO(chosen.write_csv()))):
        assert flagged(evaluate(Y, S[::-1], columns=WEEKS, by="week", threshold=frame)) == [1, 1]
    sliced = evaluate(Y, S, columns=WEEKS, by="week", slices="y", threshold=chosen)
    assert flagged(sliced) == [3, 1, 2, 1, 0, 1]


def test_a_key_without_exactly_one_feasible_threshold_is_refused():
    ev = evaluate(Y, S, columns=WEEKS, by="week")
    chosen = ev.choose_threshold(maximize="recall")
    for frame, by, message in (
        (ev.choose_threshold(require="tp >= 2"), "week", "no feasible threshold for model='s', week=None"),
        (chosen.head(1), "week", "no row for model='s', week=None"),
        (chosen, (), "several rows"),
        (chosen.with_columns(threshold=pl.lit("high")), "week", "must be numeric"),
        # A key that does not convert must not pass for the null key.
        (chosen.with_columns(week=pl.Series(["2024-01-01", "later"])), "week", "no row"),
    ):
        with pytest.raises(ff.InputError, match=message):
            evaluate(Y, S, columns=WEEKS, by=by, threshold=frame).confusion()


def test_a_metric_may_have_a_threshold_of_its_own():
    table = evaluate(Y, S).metrics(["recall", "recall(threshold=0.4)", "recall(threshold=0.4, inclusive=False)"])
    assert table["estimate"].to_list() == close([2 / 3, 1, 2 / 3])


def test_a_tiny_weight_beside_others_counts_for_next_to_nothing():
    table = evaluate(Y, S, columns={"w": [1e-170, 1, 1, 1, 1, 1]}, weight="w").metrics(["recall", "roc_auc"])
    assert table["estimate"].to_list() == close([1 / 2, 5 / 6])


LIGHT = pl.when(fold=1).then(1e-170).otherwise(1.0) * pl.col("w")
UNCHANGED_BY_SCALE = {
    "metrics": lambda ev: ev.metrics(["roc_auc", "mcc", "log_loss", "calibration_slope"]),
    "counts": lambda ev: ev.metrics(["mcc", "brier"]),
    "calibration": lambda ev: ev.calibration(),
    "gaps": lambda ev: ev.gaps(["recall"]),
}


@pytest.mark.parametrize("table", UNCHANGED_BY_SCALE.values(), ids=UNCHANGED_BY_SCALE)
@pytest.mark.parametrize("weight", [LIGHT, pl.col("w") * 1e-170], ids=["one group", "all"])
def test_the_size_of_the_weights_does_not_matter(table, weight):
    settings = {"by": "fold", "slices": "g"}
    expected = table(evaluation(weight="w", **settings))
    assert_frame_equal(table(evaluation(weight=weight, **settings)), expected)
    assert_frame_equal(
        table(evaluation(ROWS.lazy(), weight=weight, **settings)).filter(fold=1).collect(), expected.filter(fold=1)
    )


def test_what_is_counted_in_weight_keeps_its_units():
    light, usual = evaluation(weight=LIGHT, by="fold"), evaluation(weight="w", by="fold")
    assert light.confusion()["tp"][1] * 1e170 == close(usual.confusion()["tp"][1])
    found, expected = light.metrics("precision_at_k(k=9e-170)"), usual.metrics("precision_at_k(k=9)")
    assert found["estimate"][1] == close(expected["estimate"][1])
    tally = ff.tally(ROWS, label="y", score="s", by="fold", weight=LIGHT)
    assert ff.from_tally(tally).metrics("mcc")["estimate"].to_list() == close(
        usual.metrics("mcc")["estimate"].to_list()
    )


@pytest.mark.parametrize("metric", ["recall", "roc_auc", "log_loss"])
def test_a_tiny_weight_can_be_resampled(metric):
    found = evaluate([*Y, 0], [*S, 0.99], columns={"w": [1.0] * 6 + [1e-170]}, weight="w")
    row = found.metrics(metric, interval="bootstrap").row(0, named=True)
    assert row["lower"] < row["estimate"] == close(evaluate(Y, S).metrics(metric)["estimate"].item())


def test_products_of_tiny_weights_do_not_underflow():
    for metric in (ff.mcc, ff.kappa):
        assert metric.compute(Y, S, weight=[1e-170] * 6) == close(metric.compute(Y, S))
