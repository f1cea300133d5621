"""Estimates combine. The expected errors come from the jackknife of plain NumPy formulas."""

import numpy as np
import pytest
from scipy import stats

import fourfold as ff
from fourfold.inference.combination import Elsewhere, mean
from fourfold.inference.measure import ANALYTIC, Method, measure, with_errors
from tests.tables.predictions import ROWS, evaluation

Z = np.asarray(stats.norm.isf(0.025))
FORMS = {
    "difference": (lambda a, b: a - b, lambda a, b: a - b),
    "ratio": (lambda a, b: a / b, lambda a, b: a / b),
    "mean": (lambda a, b: mean([a, b]), lambda a, b: (a + b) / 2),
    "nested": (lambda a, b: mean([a, b]) / b, lambda a, b: (a + b) / 2 / b),
}


def losses(column, rows=ROWS):
    return (rows["y"].to_numpy() - rows[column].to_numpy()) ** 2


def left_out(values):
    return (values.sum() - values) / (len(values) - 1)


@pytest.mark.parametrize("name", FORMS)
@np.errstate(all="ignore")
def test_on_the_same_rows(name):
    combine, formula = FORMS[name]
    data = evaluation(score=["s", "t"])._data
    combined = combine(*(measure(data.sample(model), [ff.brier], ANALYTIC)[0] for model in "st"))
    expected = formula(losses("s").mean(), losses("t").mean())
    error = np.sqrt(ROWS.height - 1) * formula(left_out(losses("s")), left_out(losses("t"))).std()
    assert combined.value == pytest.approx([expected])
    assert combined.error == pytest.approx([error], rel=0.01)
    lower, upper = combined.bounds(Z)
    assert lower < expected < upper
    assert upper - lower == pytest.approx([2 * Z * error], rel=0.02)
    (resampled,) = with_errors([combined], Method(2000, prefers_analytic=False))
    assert resampled.error == pytest.approx([error], rel=0.06)


@pytest.mark.parametrize("name", ["difference", "ratio", "mean"])
@np.errstate(all="ignore")
def test_on_different_rows(name):
    combine, formula = FORMS[name]
    (by_fold,) = measure(evaluation(by="fold")._data.sample("s"), [ff.brier], ANALYTIC)
    combined = combine(by_fold, Elsewhere(by_fold, np.array([1, -1])))
    one, other = (losses("s", ROWS.filter(fold=fold)) for fold in (0, 1))
    variance = (len(one) - 1) * formula(left_out(one), other.mean()).var()
    variance += (len(other) - 1) * formula(one.mean(), left_out(other)).var()
    assert combined.value == pytest.approx([formula(one.mean(), other.mean()), np.nan], nan_ok=True)
    lower, upper = combined.bounds(Z)
    assert (upper - lower)[0] == pytest.approx(2 * Z * np.sqrt(variance), rel=0.05)
