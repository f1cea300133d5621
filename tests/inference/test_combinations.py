"""Estimates combine. The expected errors come from the jackknife of plain NumPy formulas."""

import numpy as np
import pytest
from scipy import stats

import fourfold as ff
from fourfold.inference.combining.contrast import contrast
from fourfold.inference.combining.difference import difference
from fourfold.inference.core.gathered import at_groups
from fourfold.inference.core.methods import ANALYTIC, Method, infer
from fourfold.inference.measure import measure
from tests.tables.predictions import ROWS, evaluation

Z = np.asarray(stats.norm.isf(0.025))


def losses(column, rows=ROWS):
    return (rows["y"].to_numpy() - rows[column].to_numpy()) ** 2


def left_out(values):
    return (values.sum() - values) / (len(values) - 1)


@np.errstate(all="ignore")
def test_on_the_same_rows():
    data = evaluation(score=["s", "t"])._data
    paired = difference(*(measure(data.sample(model), [ff.brier], ANALYTIC)[0].estimate for model in "st"))
    (combined,), expected = infer([paired]), losses("s").mean() - losses("t").mean()
    error = np.sqrt(ROWS.height - 1) * (left_out(losses("s")) - left_out(losses("t"))).std()
    assert combined.value == pytest.approx([expected])
    assert combined.spread.error == pytest.approx([error], rel=0.01)
    lower, upper = combined.bounds(Z)
    assert lower < expected < upper
    assert upper - lower == pytest.approx([2 * Z * error], rel=0.02)
    (resampled,) = infer([paired], Method(2000, prefers_analytic=False))
    assert resampled.spread.error == pytest.approx([error], rel=0.06)


@pytest.mark.parametrize("formula", [np.subtract, np.divide])
@np.errstate(all="ignore")
def test_on_different_rows(formula):
    (by_fold,) = measure(evaluation(by="fold")._data.sample("s"), [ff.brier], ANALYTIC)
    combined = contrast(by_fold, at_groups(by_fold, np.array([1, -1]), by_fold), as_ratio=formula is np.divide)
    one, other = (losses("s", ROWS.filter(fold=fold)) for fold in (0, 1))
    variance = (len(one) - 1) * formula(left_out(one), other.mean()).var()
    variance += (len(other) - 1) * formula(one.mean(), left_out(other)).var()
    assert combined.value == pytest.approx([formula(one.mean(), other.mean()), np.nan], nan_ok=True)
    lower, upper = combined.bounds(Z)
    assert (upper - lower)[0] == pytest.approx(2 * Z * np.sqrt(variance), rel=0.05)
