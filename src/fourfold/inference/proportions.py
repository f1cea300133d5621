"""Intervals from 2×2 tables, whether of groups at one threshold or of one group at many."""

from dataclasses import dataclass

import numpy as np

from fourfold.counts.cells import IS_FLAGGED, IS_POSITIVE, Cells
from fourfold.data.sample import Floats, Mask
from fourfold.inference.formulas import Share, as_share, evaluated, gradient
from fourfold.inference.intervals import Bounds, wilson, within_bounds
from fourfold.metrics.declaration import Metric, attainable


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
        lower, upper = mapped(cells, metric, share, counted, wilson(counted.hits, counted.misses, critical))
    else:
        padded = _padded(cells)
        reach = critical * np.sqrt(variance(padded, metric) * inflation)
        centre = evaluated(metric, padded.mass, cells.threshold)
        lower, upper = within_bounds(centre, np.where(reach > 0, reach, np.nan), *attainable(metric))
    return np.minimum(lower, estimate), np.maximum(upper, estimate)


def one_flip(cells: Cells, metric: Metric[...]) -> Floats:
    """How far the metric moves when one row's decision changes, for the class where that matters most."""
    slopes = gradient(metric, _padded(cells).mass, cells.threshold)
    moves = np.abs(slopes[IS_FLAGGED] - slopes[~IS_FLAGGED]) * _class_weights(cells)[IS_FLAGGED]
    return np.asarray(np.fmax.reduce(moves, axis=0))


def mapped(cells: Cells, metric: Metric[...], share: Share, trials: Trials, bounds: Bounds) -> Bounds:
    """Take bounds on the share of trials to bounds on the metric."""

    def at(bound: Floats, limit: float) -> Floats:
        value = evaluated(metric, share.cells_at(trials.weighted(bound)), cells.threshold)
        return np.where(np.isnan(value) & ~np.isnan(bound), limit, value)

    return at(bounds[0], metric.bounds[0]), at(bounds[1], metric.bounds[1])


def trials(cells: Cells, share: Share, inflation: Floats) -> Trials:
    """Hits and misses each lose their own mean weight, so that down-sampling one class costs no precision.

    What spread the weights have left shrinks the number of trials, by the larger of
    Kish's design effect and the linearised one.
    """
    sides = (share.hits, share.misses)
    rows, mass, square = (
        [each[side].sum(axis=0) for side in sides] for each in (cells.count, cells.mass, cells.square)
    )
    unit = [np.where(n > 0, m / n, _unseen_weight(cells, side)) for n, m, side in zip(rows, mass, sides, strict=True)]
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


def _unseen_weight(cells: Cells, chosen: Mask) -> Floats:
    return np.asarray(np.fmax.reduce(_class_weights(cells)[chosen], axis=0))


def _padded(cells: Cells) -> Cells:
    """Half a row more in each cell, as an empty cell would pass for a certain one."""
    weight = np.where(cells.count > 0, cells.mass / cells.count, _class_weights(cells))
    weight = np.where(np.isnan(weight), cells.mass.sum(axis=0) / cells.count.sum(axis=0), weight)
    return Cells(cells.count + 0.5, cells.mass + weight / 2, cells.square + weight * weight / 2, cells.threshold)
