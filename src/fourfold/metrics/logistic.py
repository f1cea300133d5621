"""Logistic recalibration, fitted for all groups at once."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.data.sample import LABEL, SCORE, Floats, Indices, Mask, Sample, floats, summed
from fourfold.metrics.spline import position

_MOST_STEPS, _MANY_ROWS, _STRIDE = 100, 200_000, 23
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
    # One group's values are broadcast over the rows, which is quicker than looking them up for each.
    group = rows["group"].to_numpy().astype(np.intp) if sample.groups > 1 else np.zeros(1, np.intp)
    y, x = floats(rows["label"]), floats(rows["x"])
    used = np.isfinite(x) & solvable[group]
    mass, x = np.where(used, floats(rows["mass"]), 0.0), np.where(used, x, 0.0)

    with np.errstate(all="ignore"):
        fit = partial(_newton, group, solvable=solvable, with_slope=with_slope)
        found = np.zeros(1, bool)
        if sample.groups == 1 and len(x) > _MANY_ROWS:
            # A fit to some of the rows saves most of the steps over all, unless it leads astray.
            *rough, is_usable, _ = fit(y[::_STRIDE], x[::_STRIDE], mass[::_STRIDE])
            if is_usable.all():
                intercept, slope, found, influence = fit(y, x, mass, start=rough)
        if not found.all():
            intercept, slope, found, influence = fit(y, x, mass)
    return Fit(np.where(found, slope if with_slope else intercept, np.nan), np.where(used, influence, 0.0))


def _newton(
    group: Indices,
    y: Floats,
    x: Floats,
    mass: Floats,
    solvable: Mask,
    with_slope: bool,
    start: Sequence[Floats] | None = None,
) -> tuple[Floats, Floats, Mask, Floats]:
    """The intercept, the slope, whether they were found, and each row's influence."""
    groups = len(solvable)

    def total(values: Floats) -> Floats:
        if groups == 1:
            return np.array([np.einsum("r,r", mass, values)])
        return summed(group, mass * values, groups)

    rate, reach = total(y) / total(np.ones_like(y)), np.ones(groups)
    # From the constant model, Newton's method is stable however wrong the scores are.
    intercept, slope = np.log(rate / (1 - rate)), np.zeros(groups)
    if not with_slope:
        intercept, slope = intercept - total(x) / total(np.ones_like(y)), slope + 1
    intercept, slope = start or (intercept, slope)
    for _ in range(_MOST_STEPS):
        fitted = 1 / (1 + np.exp(-intercept[group] - slope[group] * x))
        residual, variance = y - fitted, fitted * (1 - fitted)
        information = total(variance)
        centre = total(variance * x) / information
        centred = x - centre[group]
        spread = total(variance * centred * centred)
        slope_step = total(residual * centred) / spread if with_slope else np.zeros(groups)
        step = total(residual) / information
        converged = np.abs(step) + np.abs(slope_step) / np.maximum(1, np.abs(slope)) < 1e-10
        if not (solvable & ~converged & ~np.isnan(step + slope_step)).any():
            break
        # A flat likelihood asks for a huge step. Allow longer ones only while they keep their direction.
        reach = np.where(step * reach > 0, reach * np.where(np.abs(step) > np.abs(reach), 1.5, 1), -reach / 2)
        reach = np.copysign(np.maximum(np.abs(reach), 1), reach)
        intercept = intercept + np.clip(step, -np.abs(reach), np.abs(reach)) - centre * slope_step
        slope = slope + slope_step
    influence = residual * (centred / spread[group] if with_slope else 1 / information[group])
    return intercept, slope, solvable & converged, influence


def _has_solution(sample: Sample, rows: pl.DataFrame, with_slope: bool) -> Mask:
    """The likelihood has a maximum when both classes occur and they overlap."""
    x = pl.col("x")
    solvable = LABEL.any() & ~LABEL.all()
    if with_slope:
        for of_class in (LABEL, ~LABEL):
            solvable &= x.filter(~of_class).max() - x.filter(of_class).min() > _LEAST_OVERLAP
    return np.asarray(sample.reduce(rows, {"solvable": solvable})["solvable"].fill_null(False).to_numpy(), dtype=bool)
