"""Intervals from 2×2 tables, whether of groups at one threshold or of one group at many."""

from dataclasses import dataclass

import numpy as np

from fourfold.data.sample import Floats, Mask
from fourfold.inference.formulas import IS_FLAGGED, IS_POSITIVE, Share, as_share, evaluated, gradient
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


@dataclass(frozen=True)
class Tables:
    """For each cell of each table: its rows, their weight, and their squared weight."""

    count: Floats
    mass: Floats
    square: Floats
    # As a probability.
    threshold: Floats

    def influence(self, metric: Metric[...]) -> Floats:
        slopes = gradient(metric, self.mass, self.threshold)
        # A count grows with the table, whose size is not left to chance.
        centred: Floats = slopes - (slopes * self.mass).sum(axis=0) / self.mass.sum(axis=0)
        return np.where(self.mass > 0, centred, 0)

    def variance(self, metric: Metric[...]) -> Floats:
        return np.asarray((self.square * self.influence(metric) ** 2).sum(axis=0))

    def interval(self, metric: Metric[...], critical: Floats, inflation: Floats) -> Bounds:
        """`inflation` is the true variance over that of independent rows."""
        estimate = evaluated(metric, self.mass, self.threshold)
        if share := as_share(metric):
            trials = self.trials(share, inflation)
            lower, upper = self.mapped(metric, share, trials, wilson(trials.hits, trials.misses, critical))
        else:
            padded = self._padded()
            reach = critical * np.sqrt(padded.variance(metric) * inflation)
            centre = evaluated(metric, padded.mass, self.threshold)
            lower, upper = within_bounds(centre, np.where(reach > 0, reach, np.nan), *attainable(metric))
        return np.minimum(lower, estimate), np.maximum(upper, estimate)

    def one_flip(self, metric: Metric[...]) -> Floats:
        """How far the metric moves when one row's decision changes, for the class where that matters most."""
        slopes = gradient(metric, self._padded().mass, self.threshold)
        moves = np.abs(slopes[IS_FLAGGED] - slopes[~IS_FLAGGED]) * self._class_weights()[IS_FLAGGED]
        return np.asarray(np.fmax.reduce(moves, axis=0))

    def mapped(self, metric: Metric[...], share: Share, trials: Trials, bounds: Bounds) -> Bounds:
        """Take bounds on the share of trials to bounds on the metric."""

        def at(bound: Floats, limit: float) -> Floats:
            value = evaluated(metric, share.cells_at(trials.weighted(bound)), self.threshold)
            return np.where(np.isnan(value) & ~np.isnan(bound), limit, value)

        return at(bounds[0], metric.bounds[0]), at(bounds[1], metric.bounds[1])

    def trials(self, share: Share, inflation: Floats) -> Trials:
        """Hits and misses each lose their own mean weight, so that down-sampling one class costs no precision.

        What spread the weights have left shrinks the number of trials, by the larger of
        Kish's design effect and the linearised one.
        """
        sides = (share.hits, share.misses)
        rows, mass, square = (
            [each[side].sum(axis=0) for side in sides] for each in (self.count, self.mass, self.square)
        )
        unit = [np.where(n > 0, m / n, self._unseen_weight(side)) for n, m, side in zip(rows, mass, sides, strict=True)]
        unit = [np.where(np.isnan(own), other, own) for own, other in zip(unit, unit[::-1], strict=True)]
        spread = [q / (u * u) for q, u in zip(square, unit, strict=True)]
        kish = (spread[0] + spread[1]) / (rows[0] + rows[1])
        linearised = (spread[0] * rows[1] / rows[0] + spread[1] * rows[0] / rows[1]) / (rows[0] + rows[1])
        effect = np.maximum(kish, np.where(np.isnan(linearised), kish, linearised) * inflation)
        return Trials(rows[0] / effect, rows[1] / effect, unit[0] / unit[1])

    def _class_weights(self) -> Floats:
        """For each cell, the mean weight of its class."""
        positive, negative = (self.mass[c].sum(axis=0) / self.count[c].sum(axis=0) for c in (IS_POSITIVE, ~IS_POSITIVE))
        return np.asarray(np.where(IS_POSITIVE[:, None], positive, negative))

    def _unseen_weight(self, cells: Mask) -> Floats:
        return np.asarray(np.fmax.reduce(self._class_weights()[cells], axis=0))

    def _padded(self) -> "Tables":
        """Half a row more in each cell, as an empty cell would pass for a certain one."""
        weight = np.where(self.count > 0, self.mass / self.count, self._class_weights())
        weight = np.where(np.isnan(weight), self.mass.sum(axis=0) / self.count.sum(axis=0), weight)
        return Tables(self.count + 0.5, self.mass + weight / 2, self.square + weight * weight / 2, self.threshold)
