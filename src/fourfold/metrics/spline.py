"""The chance of a positive at each score: logistic regression on a natural spline, fitted for all groups at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy

from fourfold import tuning
from fourfold.counts.steps import THRESHOLD, steps
from fourfold.data.sample import SCORE, Floats, Indices, Mask, Sample, floats, sum_by_index
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.regression import inverse_of, maximum_likelihood

TERMS = 4
_MOST_STEPS = 40


def position(scoring: Scoring, score: pl.Expr) -> pl.Expr:
    """Where a score, in the units inside, lies on the spline's axis: at its logit if it is a probability."""
    if scoring.scale != "probability" or scoring.is_decision:
        return score
    probability = scoring.on_scale(score)
    return probability.log() - (-probability).log1p()


class Points(NamedTuple):
    """Rows merged by position, in order of group and then of rising `x`: the weight of each class there."""

    group: Indices
    x: Floats
    positive: Floats
    negative: Floats


@dataclass(frozen=True)
class Spline:
    """A curve for each group. Every array has the groups on its first axis, and is NaN for a group without rows."""

    # Rising. Ties can leave a group with fewer knots; the last then repeats, and the spare terms are zero.
    knots: Floats
    # A little beyond the least and the greatest finite position. Scores of 0 and 1 lie there, and so do any beyond.
    ends: Floats
    coefficients: Floats
    # Of the weighted likelihood. Its inverse is the coefficients' covariance only for independent rows of weight 1.
    information: Floats
    # Where the score separates the classes, or one is absent, so that only a weak prior keeps the fit finite.
    is_separated: Mask
    # The position from which one more term lifts the curve, if there is such a term.
    jump: float | None = None

    def basis(self, x: Floats, group: Indices) -> Floats:
        """A row for each term, and a column for each position."""
        pick = slice(None) if len(self.knots) == 1 else group
        terms = _terms(x.clip(*self.ends[pick].T), *(each[pick].T for each in _shape(self.knots)))
        return np.stack([np.ones_like(x), *terms, *([] if self.jump is None else [x >= self.jump])])

    def logit(self, x: Floats, group: Indices) -> Floats:
        return np.asarray(np.einsum("tn,nt->n", self.basis(x, group), self.coefficients[group]))

    def chance(self, x: Floats, group: Indices) -> Floats:
        return np.asarray(scipy.special.expit(self.logit(x, group)))

    @property
    def inverse(self) -> Floats:
        """Of the information; zero for the spare terms. A row's influence is `inverse @ basis * (label - chance)`."""
        return inverse_of(self.information)


def spline_logit(x: pl.Expr, knots: Sequence[float], coefficients: Sequence[float]) -> pl.Expr:
    """One curve, as a native expression of a position between its ends."""
    terms, (intercept, *slopes) = (
        _terms(x, *(each[0].tolist() for each in _shape(np.array([knots], np.float64)))),
        coefficients,
    )
    return sum((term * slope for term, slope in zip(terms, slopes, strict=True)), pl.lit(float(intercept)))


def spline_of(sample: Sample) -> Spline:
    """The curve of each group of the sample, on `position(sample.scoring, SCORE)`."""

    return sample.memo.recall("spline", lambda: fit_to(sample))


def is_certain(scoring: Scoring) -> pl.Expr:
    """A probability of exactly 0 or 1 has no logit, and stays out of every fit."""
    if scoring.scale != "probability" or scoring.is_decision:
        return SCORE.is_infinite()
    return (scoring.on_scale(SCORE) == 0) | (scoring.on_scale(SCORE) == 1)


def fit_to(sample: Sample, bends: bool = True) -> Spline:
    distinct = steps(sample, merge=False).rows.reverse()
    table = distinct.select("group", position(sample.scoring, THRESHOLD).alias("x"), "pos", "neg")
    table = table.filter(pl.col("x").is_finite())
    table = table.sort("group", maintain_order=True) if sample.groups > 1 else table
    points = Points(table["group"].to_numpy().astype(np.intp), *(floats(table[name]) for name in ("x", "pos", "neg")))
    return fitted(points, np.nan_to_num(sample.per_group(sample.counted(~is_certain(sample.scoring)).sum())), bends)


def usual_knots(rows: Floats) -> Indices:
    return np.where(rows < tuning.ROWS_FOR_FOUR_KNOTS, TERMS - 1, TERMS)


def fitted(
    points: Points,
    rows: Floats,
    bends: bool = True,
    wanted: Indices | None = None,
    density: Floats | None = None,
    jump: float | None = None,
) -> Spline:
    """`rows` is how many rows each group's points stand for. Without `bends`, a curve is a straight line.

    The `wanted` number of knots lie at quantiles of the points' `density`, which by default is their weight.
    """
    groups, mass = len(rows), points.positive + points.negative
    ends = _ends(points, groups)
    x = points.x.clip(*ends[points.group].T)
    knots = _knots(
        points.group, x, mass if density is None else density, usual_knots(rows) if wanted is None else wanted
    )
    knots[:, 1:] = knots[:, 1:] if bends else knots[:, -1:]
    blank = np.full_like(knots, np.nan)
    spline = Spline(knots, ends, blank, blank, np.zeros(groups, bool), jump)
    # With a mean weight of 1, the prior and the tolerances mean the same whatever the weights' unit.
    unit = np.bincount(points.group, mass, groups) / np.maximum(rows, 1)
    points = Points(points.group, x, points.positive / unit[points.group], points.negative / unit[points.group])
    coefficients, information, is_found = _maximum(spline, points)
    is_separated = ~is_found & (rows > 0)
    if is_separated.any():
        again = _maximum(spline, _with_prior(points, knots, is_separated))
        coefficients[is_separated], information[is_separated] = (each[is_separated] for each in again[:2])
    coefficients[rows == 0] = np.nan
    information *= unit[:, None, None]
    return replace(spline, coefficients=coefficients, information=information, is_separated=is_separated)


def _ends(points: Points, groups: int) -> Floats:
    finite = np.isfinite(points.x)
    group, x = points.group[finite], np.append(points.x[finite], 0.0)
    first, end = (group.searchsorted(np.arange(groups), side) for side in ("left", "right"))
    low, high = (np.where(end > first, x[at], 0) for at in (first, end - 1))
    margin = np.where(high > low, (high - low) / 10, 1)
    return np.column_stack([low - margin, high + margin])


def _knots(group: Indices, x: Floats, mass: Floats, wanted: Indices) -> Floats:
    """At Harrell's quantiles, each of them a position that occurs."""
    groups = np.arange(len(wanted))
    first, end = (group.searchsorted(groups, side) for side in ("left", "right"))
    running = np.append(0.0, np.cumsum(mass / np.bincount(group, mass, len(wanted))[group]))
    outer = np.select([wanted < 4, wanted < 7], [0.1, 0.05], 0.025)[:, None]
    shares = outer + (1 - 2 * outer) * np.minimum(np.arange(max(wanted.max(), TERMS)) / (wanted[:, None] - 1), 1)
    # The nudge keeps rounding from choosing between two neighbours.
    at = running.searchsorted(running[first, None] + shares - 1e-9) - 1
    padded = np.append(x, np.nan)
    knots = padded[np.where((end > first)[:, None], at, -1)]
    # Where nearly all rows tie, the others still deserve a slope.
    is_one = _are_tied(knots[:, 0], knots[:, -1])
    knots[is_one, 0], knots[is_one, 1:] = padded[first[is_one]], padded[end[is_one] - 1, None]
    # Knots that all but tie would leave the information singular.
    knots = np.where(_are_tied(knots[:, :1], knots[:, -1:]), knots[:, :1], knots)
    least = 1e-6 * (knots[:, -1:] - knots[:, :1])
    is_apart = (np.diff(knots) > least) & (knots[:, -1:] - knots[:, 1:] > least)
    knots[:, 1:] = np.where(is_apart, knots[:, 1:], knots[:, -1:])
    return np.sort(knots)


def _are_tied(one: Floats, other: Floats) -> Mask:
    """But for rounding."""
    return np.isclose(one, other, rtol=1e-13, atol=1e-14)


def _shape(knots: Floats) -> tuple[Floats, Floats, Floats]:
    """The origin and scale that put the outer knots at 0 and 1; the inner knots there; and which terms are used."""
    span = knots[:, -1] - knots[:, 0]
    scale = np.divide(1, span, out=np.zeros_like(span), where=span > 0)
    inner = (knots[:, 1:-1] - knots[:, :1]) * scale[:, None]
    return np.column_stack([knots[:, 0], scale]), inner, (knots[:, 1:-1] < knots[:, -1:]).astype(np.float64)


def _terms(x: Any, frame: Any, inner: Any, used: Any) -> list[Any]:
    """For arrays and expressions alike. Each bend is cubic between the outer knots, and straight beyond them."""
    origin, scale = frame
    along = (x - origin) * scale
    within, beyond = along.clip(0.0, 1.0), (along - 1.0).clip(0.0, None)
    cube, bends = within * within * within, []
    for knot, is_used in zip(inner, used, strict=True):
        past = (within - knot).clip(0.0, None)
        bends.append((cube - past * past * past / (1 - knot * is_used) + beyond * (3 * knot)) * is_used)
    return [along, *bends]


def _with_prior(points: Points, knots: Floats, chosen: Mask) -> Points:
    """The chosen groups' points, and some of a row of either class at each of their distinct knots."""
    group, at = np.nonzero(chosen[:, None] & (np.diff(knots, prepend=-np.inf) > 0))
    prior = np.full(len(group), tuning.PRIOR_ROWS)
    added, kept = (group, knots[group, at], prior, prior), chosen[points.group]
    return Points(*(np.append(own[kept], more) for own, more in zip(points, added, strict=True)))


def _maximum(spline: Spline, points: Points) -> tuple[Floats, Floats, Mask]:
    """From the constant model."""
    groups, mass = len(spline.knots), points.positive + points.negative
    hits, trials = (sum_by_index(points.group, each, groups) for each in (points.positive, mass))
    basis = spline.basis(points.x, points.group)
    start = np.zeros((groups, len(basis)))
    start[:, 0] = scipy.special.logit((hits + 0.5) / (trials + 1))
    coefficients, information, is_found = maximum_likelihood(
        points.group, basis, points.positive, mass, start, _MOST_STEPS
    )
    # On the way to a maximum at infinity, the information in some direction dies out.
    used = 1 + (np.diff(spline.knots) > 0).sum(axis=1)
    if spline.jump is not None:
        # It adds a direction only with points on both sides, and more of them than the other terms can fit.
        above, every = (sum_by_index(points.group, each, groups) for each in (basis[-1], None))
        used += (above > 0) & (above < every) & (every > used)
    return coefficients, information, is_found & ((np.linalg.eigvalsh(information) > 1e-11).sum(axis=1) >= used)
