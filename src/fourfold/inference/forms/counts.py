"""Intervals for formulas of the four counts: Wilson's for a rate, and a score interval for any other."""

import numpy as np

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.data.sample import Floats, Mask
from fourfold.inference.core.distributions import Bounds
from fourfold.inference.core.doubts import heavy_weights, one_cluster
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.estimators.formulas import as_share, undefined_when_empty
from fourfold.inference.forms import proportions
from fourfold.inference.notes import Note
from fourfold.metrics.threshold import flag_rate


class CountForm(IntervalForm):
    def __init__(self, estimator: CountEstimator) -> None:
        self.estimator, self.metric, self.share = estimator, estimator.metric, as_share(estimator.metric)

    def limits(self, of: Inference, z: Floats) -> Bounds:
        return self._unbounded(
            *proportions.interval(self.estimator.cells, self.metric, of.critical(z), self.inflation(of))
        )

    def _unbounded(self, lower: Floats, upper: Floats) -> Bounds:
        return np.where(self._infinity < 0, -np.inf, lower), np.where(self._infinity > 0, np.inf, upper)

    @cached_property
    def _infinity(self) -> Floats:
        """The sign of the value where it is infinite, as `lr_positive` is without false positives."""
        is_undefined = np.isnan(self.estimator.value)
        sign = np.zeros(len(is_undefined))
        if is_undefined.any():
            sign[is_undefined] = proportions.endless(self.estimator.cells[is_undefined], self.metric)
        return sign

    def has_place(self, of: Inference) -> Mask:
        return np.asarray(super().has_place(of) | (self._infinity != 0))

    @cached_property
    def independent_variance(self) -> Floats:
        return self.estimator.variance

    def inflation(self, of: Inference) -> Floats:
        """The design effect: how many times the variance exceeds that of independent rows."""
        variance, share, count = self.independent_variance, self.share, self.estimator.cells.count
        ratio = of.spread.adjusted_error**2 / variance
        if not of.sample.has("cluster"):
            return np.where((variance > 0) & (of.spread.error > 0), ratio, 1)
        # A few misses cannot show how misses bunch. With none to go by, assume that a cluster's rows are all alike.
        if share:
            hits, misses = count[share.hits].sum(axis=0), count[share.misses].sum(axis=0)
            rows, seen = hits + misses, np.minimum(hits, misses)
        else:
            rows, seen = np.minimum(*self.estimator.moments.by_class("count")), count.min(axis=0)
        alike = rows / of.spread.clusters.count
        found = np.where(variance > 0, ratio, alike)
        return np.asarray(np.fmax(found + np.maximum(alike - found, 0) / (1 + seen / alike) ** 2, 1))

    def doubts(self, of: Inference) -> list[Note]:
        cells, weights = self.estimator.cells, "high values" if self.estimator.valued_by else "heavy weights"
        at_poles = (heavy_weights(cells.count[cell][0], cells.effective_rows(cell), weights) for cell in self._poles)
        # The number of flags rests on all rows, whatever their class.
        share = self.share if self.share or self.estimator.definition.reads_label else as_share(flag_rate)
        return [one_cluster(of.spread.clusters.count), *proportions.doubts(cells, share, weights), *at_poles]

    @property
    def _poles(self) -> list[Mask]:
        """An odds ratio rests on two single cells, and is infinite if either is empty."""
        poles = [cells for cells in undefined_when_empty(self.metric).values() if cells.sum() == 1]
        return poles if len(poles) > 1 else []

    def paired_allowance(self) -> Floats:
        fewest = np.min([self.estimator.cells.count[cell][0] for cell in self._poles], axis=0, initial=np.inf)
        return np.where(fewest < tuning.NEAR_A_POLE, np.nan_to_num((2 * self.estimator.value) ** 2), 0)

    def flips(self) -> Floats:
        return proportions.flips(self.estimator.cells, self.metric)

    def power_sums(self) -> Floats | None:
        if self.estimator.is_uneven or self.estimator.sample.has("cluster") or not self.share:
            return None
        hits, misses = (self.estimator.cells.count[cells].sum(axis=0) for cells in (self.share.hits, self.share.misses))
        return np.stack([hits + misses, hits, hits, hits])
