"""The difference between one metric in two sets of rows that do not overlap."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from fourfold.data.sample import Floats, floats
from fourfold.inference.additive import CountEstimator, MeanEstimator
from fourfold.inference.estimator import Estimator
from fourfold.inference.formulas import as_share
from fourfold.inference.intervals import Bounds, difference_bounds
from fourfold.inference.measure import Measurement
from fourfold.inference.testing import upper_tail

_DEVIATES = np.concatenate([np.arange(0.25, 4, 0.25), np.arange(4, 8, 0.5), [8, 10, 12, 16, 24, 36]])


@dataclass(frozen=True)
class Contrast:
    """Each group of `own` against the group of `other` that `partner` names; -1 for none."""

    own: Measurement
    other: Measurement
    partner: NDArray[np.intp]

    def _aligned(self, values: Floats) -> Floats:
        return np.where(self.partner >= 0, values[self.partner], np.nan)

    @cached_property
    def reference(self) -> Floats:
        return self._aligned(self.other.estimate)

    @property
    def difference(self) -> Floats:
        return self.own.estimate - self.reference

    def bounds(self, z: Floats) -> Bounds:
        lower, upper = (self._aligned(bound) for bound in self.other.bounds(z))
        return difference_bounds(
            self.own.estimate, self.own.bounds(z), self.reference, (lower, upper), self._correlation
        )

    @cached_property
    def _correlation(self) -> Floats:
        """A cluster with rows on both sides ties the two estimates together."""
        own, other = self.own.estimator, self.other.estimator
        if not own.sample.has("cluster") or not own.has_influence:
            return np.zeros(own.sample.groups)
        mine, theirs = (each.work.cluster_totals(each.influence()) for each in (own, other))
        paired = mine.with_columns(partner=own.sample.per_row(pl.Series(self.partner))).join(
            theirs.select("cluster", partner=pl.col("group").cast(pl.Int64), theirs="total"), on=["partner", "cluster"]
        )
        shared = floats(own.sample.reduce(paired, {"sum": (pl.col("total") * pl.col("theirs")).sum()}).to_series())
        squares = [
            floats(each.sample.reduce(totals, {"sum": pl.col("total").pow(2).sum()}).to_series())
            for each, totals in ((own, mine), (other, theirs))
        ]
        return np.nan_to_num(shared / np.sqrt(squares[0] * self._aligned(squares[1])), posinf=0, neginf=0)

    def p_value(self, z: Floats) -> Floats:
        """Two-sided. `z` is that of the interval shown, with which an inverted p-value then agrees exactly."""
        mine, theirs = _power_sums(self.own.estimator), _power_sums(self.other.estimator)
        if mine is None or theirs is None:
            return self._inverted(np.unique(np.append(_DEVIATES, z))) + 0 * self.difference
        return _pooled_p(mine, np.stack([self._aligned(values) for values in theirs])) + 0 * self.difference

    def _inverted(self, deviates: Floats) -> Floats:
        """The level at which the interval just reaches zero."""
        margin, last = np.abs(self.difference), 0.0
        crossing = np.where(margin == 0, 0, np.nan)
        reached = np.full_like(margin, np.nan)
        for z in deviates:
            lower, upper = self.bounds(np.asarray(z))
            left = np.where(self.difference > 0, lower, -upper)
            crossing = np.where(
                np.isnan(crossing) & (left <= 0), last + (z - last) * margin / (margin - left), crossing
            )
            reached = np.where(left > 0, z, reached)
            if not (np.isnan(crossing) & (left > 0)).any():
                break
            margin, last = left, z
        return np.asarray(2 * scipy.special.ndtr(-np.where(np.isnan(crossing), reached, crossing)))


def _power_sums(estimator: Estimator) -> Floats | None:
    """The count and the first three power sums, if the metric is a mean of independent, equally weighted values."""
    if estimator.sample.is_weighted or estimator.sample.has("cluster"):
        return None
    if isinstance(estimator, MeanEstimator):
        return np.stack([estimator.work.sums["rows"], *(estimator.sum(name) for name in ("sum", "second", "third"))])
    if isinstance(estimator, CountEstimator) and (share := as_share(estimator.metric)):
        hits, misses = (estimator.tables.count[cells].sum(axis=0) for cells in (share.hits, share.misses))
        return np.stack([hits + misses, hits, hits, hits])
    return None


def _pooled_p(mine: Floats, theirs: Floats) -> Floats:
    """A small segment's own variance misleads when values are skewed, so take the moments from both sides together."""
    mean, second, third = (mine[1:] + theirs[1:]) / (mine[0] + theirs[0])
    spread = second - mean * mean
    variance = spread * (1 / mine[0] + 1 / theirs[0])
    skewness = (third - 3 * mean * second + 2 * mean**3) * (1 / mine[0] ** 2 - 1 / theirs[0] ** 2) / variance**1.5
    z = (mine[1] / mine[0] - theirs[1] / theirs[0]) / np.sqrt(variance)
    return np.where(spread > 1e-11 * second, np.minimum(2 * upper_tail(np.abs(z), np.sign(z) * skewness), 1), 1.0)
