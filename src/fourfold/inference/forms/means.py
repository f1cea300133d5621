"""Intervals for means: of losses, and of costs whose prices are columns."""

import math
from abc import abstractmethod

import numpy as np

from fourfold import tuning
from fourfold.data.sample import Floats
from fourfold.inference.core.clusters import class_sizes
from fourfold.inference.core.distributions import Bounds, binomial, critical
from fourfold.inference.core.doubts import heavy_weights, one_cluster
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.spread import bessel_factor
from fourfold.inference.estimators.means import LossEstimator, MeanEstimator, PriceEstimator
from fourfold.inference.forms.unseen import Unseen, WidenedForm, unseen_share, unseen_weights
from fourfold.inference.notes import Note, doubt


class MeanForm(WidenedForm):
    def __init__(self, estimator: MeanEstimator) -> None:
        self.estimator, self.moments = estimator, estimator.moments

    def ends(self, estimate: Estimate) -> tuple[float | Floats, float]:
        low, high = estimate.range
        # Values that are never negative are skewed, which the log scale allows for.
        return np.where(self.estimator.sum("negative") > 0, low, 0) if math.isinf(low) and math.isinf(
            high
        ) else low, high

    @abstractmethod
    def _unseen_values(self) -> Floats:
        """For each class, the value of a row that the sample may lack. A first axis can hold several kinds."""

    def _unseen_dominant(self) -> Floats | float:
        return tuning.UNSEEN_DOMINANT

    def _least_unseen(self) -> float:
        """The least fraction of a wrongly predicted row that each class is taken to lack."""
        return 0

    def _unseen_steps(self) -> Floats:
        shares = [self.moments.prevalence, 1 - self.moments.prevalence]
        return np.asarray((self._unseen_values() - self.estimator.value) * shares / class_sizes(self.moments))

    def unseen(self, of: Inference, /) -> list[Unseen]:
        heavier, error = unseen_weights(self.moments), of.spread.adjusted_error
        steps = self._unseen_steps() * heavier
        dominant = self.estimator.dominant_step() * error**2 / self.estimator.variance()
        # The more such a row counts beside the standard error, the fewer like it were seen.
        usual = np.fmin(np.fmax(self._least_unseen(), 2 * np.abs(steps) / error), 1)
        rows = zip(*(each.reshape(-1, len(dominant)) for each in (steps, unseen_share(heavier, usual))), strict=True)
        return [Unseen.part(dominant, self._unseen_dominant()), *(Unseen.part(*row) for row in rows)]

    def power_sums(self) -> Floats | None:
        if self.moments.sample.is_weighted or self.moments.sample.has("cluster"):
            return None
        return np.stack([self.moments.sums["rows"], *map(self.estimator.sum, ("sum", "second", "third"))])


class LossForm(MeanForm):
    estimator: LossEstimator

    def _least_unseen(self) -> float:
        return tuning.UNSEEN_LOSS

    def _unseen_values(self) -> Floats:
        estimator = self.estimator
        # Where the long tail is the upper one, no row that lowers the mean will be missed.
        is_harmless = (estimator.probed < estimator.value) & (estimator.dominant_step() > 0)
        # And a row of middling loss matters only if it can be a heavy one.
        is_harmless[1:] |= self.moments.effective_rows > self.moments.total("count") * (1 - 1e-9)
        return np.where(is_harmless, estimator.value, estimator.probed)

    def limits(self, of: Inference, z: Floats) -> Bounds:
        bounds, (low, high) = super().limits(of, z), of.estimate.range
        if math.isinf(high - low) or not (is_flat := of.spread.error == 0).any():
            return bounds
        # Without variation to go by, a bounded loss still varies no more than a share of independent trials does.
        trials, share = np.minimum(self.moments.effective_rows, self.moments.clusters), (of.value - low) / (high - low)
        as_trials = low + (high - low) * np.array(binomial(trials * share, trials * (1 - share), z))
        lower, upper = np.where(is_flat, as_trials, bounds)
        return lower, upper

    def paired_allowance(self) -> Floats:
        """Models differ on a hard row by more, the further both are from scoring every row at the prevalence."""
        skill = np.nan_to_num(1 - self.estimator.value / self.estimator.without_skill()).clip(0, 1)
        return np.asarray(tuning.UNSEEN_LOSS * np.nansum((skill * self._unseen_steps()[0]) ** 2, axis=0))


class PriceForm(MeanForm):
    estimator: PriceEstimator

    def _unseen_dominant(self) -> Floats:
        """With gains among the costs, no log scale allows for a long tail."""
        return np.where(self.estimator.sum("negative") > 0, tuning.UNSEEN_GAIN, tuning.UNSEEN_DOMINANT)

    def _unseen_values(self) -> Floats:
        """The rows that were classified correctly also show how high a price can be."""
        return self.estimator.prices(3) / self.estimator.prices(2)

    def doubts(self, of: Inference) -> list[Note]:
        # Square roots show a long tail even in a sample that lacks its far end.
        unevenness = self.estimator.prices(1) / self.estimator.prices(0.5) ** 2
        steps = np.abs(self._unseen_steps()) / of.spread.error
        is_dominated = np.asarray(((unevenness > tuning.UNEVEN_PRICES) & (steps > tuning.HIGH_PRICE)).any(axis=(0, 1)))
        return [*super().doubts(of), doubt(is_dominated, "a few rows with high prices dominate it")]


class ShareForm(IntervalForm):
    """For a mean of shares: the binomial interval for as many trials as would give its error."""

    def __init__(self, estimator: LossEstimator) -> None:
        self.moments = estimator.moments

    def limits(self, of: Inference, z: Floats) -> Bounds:
        share, moments, error = of.value.clip(0, 1), self.moments, of.spread.adjusted_error
        implied = share * (1 - share) / error**2 * bessel_factor(moments)
        trials = np.where(error > 0, implied, np.minimum(moments.effective_rows, moments.clusters))
        return binomial(trials * share, trials * (1 - share), critical(z, of.spread.cluster_freedom))

    def flips(self) -> Floats:
        return np.array([1 / self.moments.effective_rows, np.full(self.moments.sample.groups, np.nan)])

    def doubts(self, of: Inference) -> list[Note]:
        return [
            one_cluster(of.spread.clusters.count),
            heavy_weights(self.moments.total("count"), self.moments.effective_rows),
        ]
