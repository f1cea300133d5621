"""Intervals from 2×2 tables, whether of groups at one threshold or of one group at many."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fourfold.counts.cells import IS_FLAGGED, IS_POSITIVE, Cells
from fourfold.data.sample import Floats
from fourfold.inference.core.distributions import Bounds, binomial, wilson
from fourfold.inference.core.doubts import heavy_weights, thin_classes
from fourfold.inference.estimators.formulas import Share, as_share, evaluated, gradient
from fourfold.inference.notes import Note
from fourfold.metrics.declaration import Metric, attainable

# A table is three independent shares: of the positives that are flagged, of the negatives, and of the positives.
FACTORS = (
    Share(IS_POSITIVE & IS_FLAGGED, IS_POSITIVE & ~IS_FLAGGED),
    Share(~IS_POSITIVE & IS_FLAGGED, ~IS_POSITIVE & ~IS_FLAGGED),
    Share(IS_POSITIVE, ~IS_POSITIVE),
)
_AXES = np.concatenate([np.eye(3), -np.eye(3)], axis=1)[:, :, None, None]


@dataclass(frozen=True)
class Trials:
    """A weighted share as if it came from independent trials, and the factor that takes their odds to its own."""

    hits: Floats
    misses: Floats
    odds_factor: Floats

    def weighted(self, share: Floats) -> Floats:
        return share * self.odds_factor / (share * self.odds_factor + 1 - share)


def influence(cells: Cells, metric: Metric[...]) -> Floats:
    slopes = gradient(metric, cells.mass, cells.threshold)
    # The number of rows is fixed, so a row added to one cell is a row taken from the table at large.
    centred: Floats = slopes - (slopes * cells.mass).sum(axis=0) / cells.mass.sum(axis=0)
    return np.where(cells.mass > 0, centred, 0)


def variance(cells: Cells, metric: Metric[...]) -> Floats:
    return np.asarray((cells.square * influence(cells, metric) ** 2).sum(axis=0))


def interval(cells: Cells, metric: Metric[...], critical: Floats, inflation: Floats) -> Bounds:
    """`inflation` is the true variance over that of independent rows."""
    estimate = evaluated(metric, cells.mass, cells.threshold)
    if share := as_share(metric):
        counted = trials(cells, share, inflation)
        lower, upper = mapped(cells, metric, share, counted, binomial(counted.hits, counted.misses, critical))
    else:
        lower, upper = _score_interval(cells, metric, critical * np.sqrt(_dependence(cells, metric)), inflation)
    return np.where(estimate < lower, estimate, lower), np.where(estimate > upper, estimate, upper)


def _dependence(cells: Cells, metric: Metric[...]) -> Floats | float:
    """Weights that go with the decision tie the three shares together. By this factor that can raise the variance."""
    if np.array_equal(cells.square, cells.count):
        return 1.0
    each = influence(cells, metric)
    means = [(each * cells.mass)[c].sum(axis=0) / cells.mass[c].sum(axis=0) for c in (IS_POSITIVE, ~IS_POSITIVE)]
    of_class = np.where(IS_POSITIVE[:, None], *means)
    apart = (cells.square * ((each - of_class) ** 2 + of_class**2)).sum(axis=0)
    return np.asarray(np.fmax((cells.square * each**2).sum(axis=0) / apart, 1))


def _score_interval(cells: Cells, metric: Metric[...], critical: Floats, inflation: Floats) -> Bounds:
    """The extremes of the formula over the tables that a score test accepts, as Koopman's is for a ratio.

    Those lie in a ball, along whose axes each share goes from one of its own bounds to the other.
    """
    factors = [trials(cells, share, inflation) for share in FACTORS]
    moves = [moved(each, critical) for each in factors]

    def values(points: Floats) -> Floats:
        recall, fpr, prevalence = (
            # A class without rows could have any rate.
            np.where(each.hits + each.misses > 0, move(t), (1 + t) / 2)
            for each, move, t in zip(factors, moves, points, strict=True)
        )
        shares = [prevalence * recall, (1 - prevalence) * fpr, prevalence * (1 - recall), (1 - prevalence) * (1 - fpr)]
        mass = np.reshape(shares * cells.mass.sum(axis=0), (4, -1))
        found = evaluated(metric, mass, np.broadcast_to(cells.threshold, recall.shape).ravel())
        return found.reshape(recall.shape)

    # Both bounds are sought at once: from the best axis, uphill along the surface.
    sign = np.array([-1, 1])[:, None]
    on_axes = sign * values(_AXES * np.ones(len(cells.threshold)))
    best, point = np.fmax.reduce(on_axes), _AXES[:, np.nan_to_num(on_axes, nan=-np.inf).argmax(axis=0), 0, 0]
    for inertia in (0.3, 0.5):
        around = sign * values(point[:, None] + 0.02 * _AXES)
        point = _unit(inertia * point + _unit(np.nan_to_num(around[:3] - around[3:])))
    lower, upper = sign * np.fmax(best, sign * values(point))
    is_usable = (lower < upper) & ~np.isnan(critical + inflation)
    lower, upper = np.where(is_usable, np.clip([lower, upper], *attainable(metric)), np.nan)
    return lower, upper


def _unit(vectors: Floats) -> Floats:
    return np.asarray(np.nan_to_num(vectors / np.linalg.norm(vectors, axis=0)))


def moved(counted: Trials, critical: Floats) -> Callable[[Floats], Floats]:
    """The share as a function of a place between its lower bound, at -1, and its upper one, at 1."""
    deviates = _deviates(counted, critical)
    return lambda t: counted.weighted(wilson(counted.hits, counted.misses, t * np.where(t < 0, *deviates)))


def _deviates(counted: Trials, critical: Floats) -> list[Floats]:
    """The deviates at which Wilson's formula gives the lower and the upper bound of `binomial`."""
    size = counted.hits + counted.misses
    bounds = binomial(counted.hits, counted.misses, critical)
    found = (np.abs(bound - counted.hits / size) * np.sqrt(size / (bound * (1 - bound))) for bound in bounds)
    # With a fraction of a trial, an exact bound can be so near 0 or 1 that only rounding is left of it.
    return [np.where(np.isnan(each), critical, np.minimum(each, 5 * critical)) for each in found]


def doubts(cells: Cells, share: Share | None, weights: str = "heavy weights") -> list[Note]:
    """A share's interval holds for any number of equal rows. Other formulas need some of each class."""
    sets = [share.hits | share.misses] if share else [IS_POSITIVE, ~IS_POSITIVE]
    rows = [cells.count[each].sum(axis=0) for each in sets]
    effective = [cells.effective_rows(each) for each in sets]
    return [heavy_weights(rows[0], effective[0], weights)] if share else thin_classes(rows, effective, weights)


def endless(cells: Cells, metric: Metric[...]) -> Floats:
    """1 or -1 where an empty cell sends the formula to that infinity, and 0 elsewhere."""
    nearer, near = (
        evaluated(metric, cells.mass + tiny * cells.mass.sum(axis=0), cells.threshold) for tiny in (1e-60, 1e-30)
    )
    grows = (np.abs(nearer) > 1.5 * np.abs(near)) & (np.abs(near) > 1)
    return np.where(grows, np.sign(near), 0)


def flips(cells: Cells, metric: Metric[...]) -> Floats:
    """How far the metric moves when one row's decision changes, for each class."""
    padded = _padded(cells)
    slopes = gradient(metric, padded.mass, cells.threshold)
    # Where rows were sampled by score, those on one side of the threshold are the heavier.
    weight = np.fmax(np.sqrt(padded.square / padded.count), np.where(cells.count > 0, np.nan, _unseen_weights(cells)))
    moves = np.abs(slopes[IS_FLAGGED] - slopes[~IS_FLAGGED])
    return np.asarray(moves * np.maximum(weight[IS_FLAGGED], weight[~IS_FLAGGED]))


def mapped(cells: Cells, metric: Metric[...], share: Share, trials: Trials, bounds: Bounds) -> Bounds:
    """Take bounds on the share of trials to bounds on the metric."""
    both = np.array(bounds)
    values = evaluated(metric, share.cells_at(trials.weighted(both).ravel()), np.tile(cells.threshold, 2))
    values = values.reshape(both.shape)
    lower, upper = np.where(np.isnan(values) & ~np.isnan(both), np.array(metric.bounds)[:, None], values)
    return lower, upper


def trials(cells: Cells, share: Share, inflation: Floats) -> Trials:
    """Hits and misses each lose their own mean weight, so that down-sampling one class costs no precision.

    What spread the weights have left shrinks the number of trials, by the larger of
    Kish's design effect and the linearised one.
    """
    sides = (share.hits, share.misses)
    rows, mass, square = (
        [each[side].sum(axis=0) for side in sides] for each in (cells.count, cells.mass, cells.square)
    )
    unseen = [np.fmax.reduce(_unseen_weights(cells)[side]) for side in sides]
    unit = [np.where(n > 0, m / n, other) for n, m, other in zip(rows, mass, unseen, strict=True)]
    unit = [np.where(np.isnan(own), other, own) for own, other in zip(unit, unit[::-1], strict=True)]
    spread = [q / (u * u) for q, u in zip(square, unit, strict=True)]
    kish = (spread[0] + spread[1]) / (rows[0] + rows[1])
    linearised = (spread[0] * rows[1] / rows[0] + spread[1] * rows[0] / rows[1]) / (rows[0] + rows[1])
    effect = np.maximum(kish, np.where(np.isnan(linearised), kish, linearised) * inflation)
    return Trials(rows[0] / effect, rows[1] / effect, unit[0] / unit[1])


def _class_weights(cells: Cells) -> Floats:
    """For each cell, the mean weight of its class."""
    positive, negative = (cells.mass[c].sum(axis=0) / cells.count[c].sum(axis=0) for c in (IS_POSITIVE, ~IS_POSITIVE))
    return np.asarray(np.where(IS_POSITIVE[:, None], positive, negative))


def _unseen_weights(cells: Cells) -> Floats:
    """For each cell, that of its class, times what the decision does to the other class's, as when sampled by score."""
    mean = cells.mass / cells.count
    by_decision = np.fmax(mean[[1, 0, 3, 2]] / mean[[3, 2, 1, 0]], 1)
    return np.asarray(_class_weights(cells) * by_decision)


def _padded(cells: Cells) -> Cells:
    """Half a row more in each cell, as an empty cell would pass for a certain one."""
    weight = np.where(cells.count > 0, cells.mass / cells.count, _class_weights(cells))
    weight = np.where(np.isnan(weight), cells.mass.sum(axis=0) / cells.count.sum(axis=0), weight)
    return Cells(cells.count + 0.5, cells.mass + weight / 2, cells.square + weight * weight / 2, cells.threshold)
