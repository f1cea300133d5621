"""Intervals for the calibration metrics."""

import math

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.data.sample import LABEL, Floats
from fourfold.inference.core.clusters import class_sizes
from fourfold.inference.core.distributions import Bounds, poisson
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.links import Link
from fourfold.inference.estimators.calibration import CalibrationEstimator, SkillEstimator
from fourfold.inference.forms.means import LossForm
from fourfold.inference.forms.unseen import Unseen, WidenedForm, excess_of_negatives, unseen_share, unseen_weights


class CalibrationForm(WidenedForm):
    def __init__(self, estimator: CalibrationEstimator) -> None:
        self.estimator, self.moments, self._divisor = estimator, estimator.moments, estimator.definition.divisor

    def unseen(self, of: Inference, /) -> list[Unseen]:
        if not of.sample.is_weighted:
            return []
        if not self._divisor:
            return self._of_absent_strata()
        # A negative at even odds adds to the divisor, by the weight that negatives have over positives.
        added = excess_of_negatives(self.moments) / 2
        step = -of.value * added / (self._divisor(of.sample) + added)
        return [*self._of_absent_strata(), Unseen.part(step, tuning.UNSEEN_FALSE_ALARM)]

    def _of_absent_strata(self) -> list[Unseen]:
        """A row of a stratum that its class lacks, with the largest influence in that class, either way."""
        sample, heavier = self.moments.sample, unseen_weights(self.moments)
        if not (heavier > 1).any():
            return []
        rows = sample.rows.with_columns(size=np.abs(self.estimator.influence_of_rows(True)))
        sizes = [sample.per_group(pl.col("size").filter(of_class).max(), rows) for of_class in (LABEL, ~LABEL)]
        weights = np.divide(self.moments.by_class("square"), self.moments.by_class("mass")) * heavier
        rows_of_classes = list(zip(weights * sizes, unseen_share(heavier, 0), strict=True))
        return [Unseen.part(sign * step, share) for step, share in rows_of_classes for sign in (-1, 1)]

    def limits(self, of: Inference, z: Floats) -> Bounds:
        if self._divisor:
            return self._of_events(of, super().limits(of, z), self._divisor(of.sample), z)
        if not (noise := self.estimator.noise):
            return super().limits(of, z)
        # With weights or clusters, the error of a single gap is too uncertain to call that gap clear.
        lift = noise.floor if of.sample.is_weighted or of.sample.has("cluster") else noise.lift(of.critical(z))
        return np.maximum(of.value - lift - of.reach(z), 0), np.minimum(of.value + of.reach(z), 1)

    def _of_events(self, of: Inference, bounds: Bounds, divisor: Floats, z: Floats) -> Bounds:
        """No narrower than Poisson bounds for as many events as would give this error (Fay and Feuer)."""
        usual = self.moments.total("mass") / np.minimum(self.moments.effective_rows, self.moments.clusters) / divisor
        unit = np.where(of.value > 0, of.spread.adjusted_error**2 / of.value, usual)
        lower, upper = (unit * bound for bound in poisson(of.value / unit, of.critical(z)))
        return np.fmin(bounds[0], lower), np.fmax(bounds[1], upper)


class SkillForm(IntervalForm):
    """On the log scale of 1 less the skill."""

    def __init__(self, estimator: SkillEstimator) -> None:
        self.estimator, self.moments = estimator, estimator.moments

    def limits(self, of: Inference, z: Floats) -> Bounds:
        ratio, ends, sizes = 1 - of.value, (0, math.inf), class_sizes(self.moments) / unseen_weights(self.moments)
        bounds = Link(*ends).interval(ratio, of.reach(z))
        # A miss that the sample lacks has a loss of up to 1, and adds to the uncertainty only if its class is rare.
        rows = [Unseen.part((1 - ratio).clip(0) / sizes.min(axis=0), tuning.UNSEEN_MISS)]
        if of.sample.is_weighted:
            step = excess_of_negatives(self.moments) / 4 / self.moments.total("mass") / self.estimator.uncertainty
            rows.append(Unseen.part(step, tuning.UNSEEN_FALSE_ALARM))
        for row in rows:
            bounds = row.widened(bounds, ratio, of.spread.adjusted_error, of.critical(z), ends)
        return 1 - bounds[1], 1 - bounds[0]

    def paired_allowance(self) -> Floats:
        return LossForm(self.estimator.loss).paired_allowance() / self.estimator.uncertainty**2
