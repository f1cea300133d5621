"""Logistic recalibration, fitted for all groups at once."""

from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

from fourfold.data.sample import LABEL, SCORE, Floats, Indices, Mask, Sample, floats, sum_by_index
from fourfold.metrics.regression import inverse_of, maximum_likelihood
from fourfold.metrics.spline import position

_MOST_STEPS, _ROUGH_STEPS, _MANY_ROWS, _STRIDE = 100, 15, 200_000, 23
# Where the classes' logits overlap by less, rounding would decide the slope and its error.
_LEAST_OVERLAP = 1e-8


class Fit(NamedTuple):
    """The coefficient of each group, NaN where the fit has no solution, and each row's influence on it."""

    coefficient: Floats
    influence: Floats


def recalibrate(sample: Sample, with_slope: bool) -> Fit:
    """Fit logit P(y) = a + b logit(score) and return b; or hold b at 1 and return a."""
    # The estimate and its interval both need the fit, which is the slow part of either.
    return sample.memo.recall(("fit", with_slope), lambda: _fitted(sample, with_slope))


def _fitted(sample: Sample, with_slope: bool) -> Fit:
    rows = sample.rows.select("group", "label", x=position(sample.scoring, SCORE), mass=sample.mass)
    # A probability of 0 or 1 has no logit. Clipped to one, a single miss would dominate the fit.
    solvable = _has_solution(sample, rows.filter(pl.col("x").is_finite()), with_slope)
    group, y, x = rows["group"].to_numpy().astype(np.intp), floats(rows["label"]), floats(rows["x"])
    used = np.isfinite(x) & solvable[group]
    influence = np.zeros(len(x))
    if not used.all():
        group, y, x = group[used], y[used], x[used]
    with np.errstate(all="ignore"):
        coefficient, influence[used] = _coefficient(group, y, x, floats(rows["mass"])[used], sample.groups, with_slope)
    return Fit(np.where(solvable, coefficient, np.nan), influence)


def _coefficient(group: Indices, y: Floats, x: Floats, mass: Floats, groups: int, with_slope: bool) -> Fit:
    total, rate, centre = (sum_by_index(group, each, groups) for each in (mass, mass * y, mass * x))
    rate, centre = np.nan_to_num(rate / total, nan=0.5), np.nan_to_num(centre / total)
    # One group's values are broadcast over the rows, which is quicker than looking them up for each.
    of_row = group if groups > 1 else slice(None)
    centred = x - centre[of_row]
    basis = np.stack([np.ones_like(x), centred] if with_slope else [np.ones_like(x)])

    positive = mass * y

    def fit(rows: slice, start: Floats, guess: Floats, steps: int) -> tuple[Floats, Floats, Mask]:
        offset = None if with_slope else centred[rows]
        return maximum_likelihood(group[rows], basis[:, rows], positive[rows], mass[rows], start, steps, offset, guess)

    # From the constant model, Newton's method is stable however wrong the scores are. Most are nearly right.
    start = np.column_stack([np.log(rate / (1 - rate)), np.zeros(groups)])[:, : len(basis)]
    guess = np.column_stack([centre, np.ones(groups)])[:, : len(basis)]
    if len(x) > _MANY_ROWS:
        # A fit to some of the rows saves most of the steps over all.
        rough, _, is_found = fit(slice(None, None, _STRIDE), start, guess, _ROUGH_STEPS)
        start, guess = (np.where(is_found[:, None], rough, each) for each in (start, guess))
    coefficients, information, is_found = fit(slice(None), start, guess, _MOST_STEPS)
    slope, loadings = coefficients[of_row, 1] if with_slope else 1, inverse_of(information)[of_row, -1]
    residual = y - scipy.special.expit(coefficients[of_row, 0] + slope * centred)
    influence = residual * (loadings[:, 0] + loadings[:, 1] * centred if with_slope else loadings[:, 0])
    return Fit(np.where(is_found, coefficients[:, 1] if with_slope else coefficients[:, 0] - centre, np.nan), influence)


def _has_solution(sample: Sample, rows: pl.DataFrame, with_slope: bool) -> Mask:
    """The likelihood has a maximum when both classes occur and they overlap."""
    x = pl.col("x")
    solvable = LABEL.any() & ~LABEL.all()
    if with_slope:
        for of_class in (LABEL, ~LABEL):
            solvable &= x.filter(~of_class).max() - x.filter(of_class).min() > _LEAST_OVERLAP
    return np.asarray(sample.reduce(rows, {"solvable": solvable})["solvable"].fill_null(False).to_numpy(), dtype=bool)
