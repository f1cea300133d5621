"""Options, names, and metrics that users declare."""

import pickle
import pydoc

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fourfold as ff
from tests.support import METRICS, binormal, close, evaluate

ROWS = binormal(np.random.default_rng(0), 200, prevalence=0.5)
Y, S = ROWS["y"].to_numpy(), ROWS["s"].to_numpy()


@ff.threshold_metric(best=0, bounds=(0, 1))
def false_discovery_rate(c):
    return c.fp / (c.tp + c.fp)


@ff.loss_metric(bounds=(0, 1))
def power_error(row, *, power=1):
    return (row.y - row.p).abs().pow(power)


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        (ff.fbeta.with_options(threshold=0.3).with_options(beta=2), "fbeta(beta=2, threshold=0.3)"),
        (ff.fbeta.with_options(beta=2).alias("f2"), "f2"),
        (ff.sensitivity.with_options(threshold=0.3), "sensitivity(threshold=0.3)"),
        (ff.cost.with_options(fp=1, fn=pl.col("s") * 2), "cost(fp=1, fn=s * 2)"),
        (ff.ece.with_options(bins=np.array([0, 0.5, 1])), "ece(bins=[0.0, 0.5, 1.0])"),
        (ff.ece.with_options(bins=iter([0, 0.5, 1])), "ece(bins=[0.0, 0.5, 1.0])"),
    ],
)
def test_a_metric_has_one_name_and_value_everywhere(metric, name):
    column = ROWS.select(metric("y", "s")).to_series()
    assert column.name == name
    assert evaluate(Y, S).metrics(metric).select("metric", "estimate").row(0) == (name, close(column.item()))


def test_metrics_survive_pickling():
    assert pickle.loads(pickle.dumps(ff.recall)) is ff.recall
    copies = pickle.loads(pickle.dumps(list(METRICS.values())))
    original, copied = (ROWS.select(metric("y", "s") for metric in each) for each in (METRICS.values(), copies))
    assert copied.row(0, named=True) == close(original.row(0, named=True))


def test_help_shows_the_call_and_the_definition():
    text = " ".join(pydoc.plain(pydoc.render_doc(ff.fbeta)).split())
    assert "fbeta( label, score, *, beta: float, positive=None" in text.replace("(label", "( label")
    assert "Harmonic mean" in text


def test_a_declared_rate_gets_a_wilson_interval_and_a_place_in_the_sweep():
    misses, flags = int((~Y & (S >= 0.5)).sum()), int((S >= 0.5).sum())
    row = evaluate(Y, S).metrics(false_discovery_rate).select("estimate", "lower", "upper", "no_skill").row(0)
    assert row == close([misses / flags, *stats.binomtest(misses, flags).proportion_ci(method="wilson"), 1 - Y.mean()])
    assert evaluate(Y, S).sweep(0.5, metrics=false_discovery_rate)["false_discovery_rate"].item() == row[0]


def test_a_declared_loss_gets_the_standard_error_of_a_mean():
    losses = np.abs(Y - S) ** 3
    row = evaluate(Y, S).metrics(power_error.with_options(power=3)).row(0, named=True)
    assert (row["estimate"], row["std_error"]) == close([losses.mean(), stats.sem(losses)])
    # The losses are skewed, so the upper bound lies a little further out than Student's.
    assert 1 < (row["upper"] - row["lower"]) / (2 * 1.972 * stats.sem(losses)) < 1.05


def test_declaring_registers_nothing():
    with pytest.raises(ff.InputError, match="no metric named 'power_error'"):
        evaluate(Y, S).metrics("power_error")


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: ff.threshold_metric(bounds=(1, 0))(lambda c: c.tp), "bounds"),
        (lambda: ff.threshold_metric(best=2, bounds=(0, 1))(lambda c: c.tp), "best"),
        (lambda: ff.threshold_metric()(lambda c, weight=1: c.tp * weight), "option named 'weight'"),
        (lambda: ff.threshold_metric()(lambda _: 1.0), "must return a Polars expression"),
    ],
)
def test_a_bad_declaration_is_refused(declare, message):
    with pytest.raises(ff.InputError, match=message):
        ROWS.select(declare()("y", "s"))
