"""The estimators of the calibration metrics."""

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, Floats, floats
from fourfold.errors import say
from fourfold.inference.core.spread import freedom_of
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.estimators.means import LossEstimator
from fourfold.inference.notes import Note, undefined
from fourfold.metrics.declaration import Metric
from fourfold.metrics.noise import Noise
from fourfold.metrics.spline import is_certain


class CalibrationEstimator(Estimator):
    def _value(self) -> Floats:
        return np.asarray(self.definition.formula(self.sample, **self.options))

    def influence_of_rows(self, _: bool, /) -> Floats:
        assert self.definition.influence is not None
        return np.asarray(self.definition.influence(self.sample, **self.options))

    def why_undefined(self) -> list[Note]:
        if self.definition.divisor:
            return [undefined(True, "Undefined: every probability is 0.")]
        fitted = [self.sample.per_group((own & ~is_certain(self.sample.scoring)).sum()) for own in (LABEL, ~LABEL)]
        too_certain = "Undefined: probabilities of exactly 0 or 1 stay out of the fit, and a class has no others."
        no_fit = "Undefined: the logistic fit does not converge, as when scores separate the classes or are equal."
        return [*super().why_undefined(), undefined(np.minimum(*fitted) == 0, too_certain), undefined(True, no_fit)]

    @cached_property
    def noise(self) -> Noise | None:
        declared = self.definition.noise
        return declared(self.sample, **self.options) if declared else None

    def row_freedom(self, usual: Floats, /) -> Floats:
        is_a_fit = self.definition.has_influence and not (self.definition.divisor or self.definition.noise)
        return np.minimum(usual, self._freedom_of_fit) if is_a_fit else usual

    @cached_property
    def _freedom_of_fit(self) -> Floats:
        """Satterthwaite's. Where the classes barely overlap, a few rows make up the whole sandwich."""
        sample, squared = self.sample, pl.col("influence").pow(2)
        rows = sample.rows.with_columns(influence=self.influence_of_rows(True))
        variance = sample.square * squared
        found = sample.per_group(
            variance.sum() ** 2 / (variance * pl.col("usual") ** 2 * squared).sum(),
            rows.with_columns(usual=sample.usual_weight),
        )
        return np.asarray(np.fmax(tuning.FIT_FREEDOM_FACTOR * found, 1))

    def caveats(self) -> list[Note]:
        own = [Note(*each) for each in self.definition.remarks(self.sample)] if self.definition.remarks else []
        if self.noise:
            template = "Noise floor {floor:.2g}: a perfectly calibrated model scores about that."
            own.insert(0, Note(True, say(template, floor=self.noise.floor)))
        return own + super().caveats()


class SkillEstimator(Estimator):
    """1 less the ratio of the Brier score to its value without skill."""

    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        assert self.definition.skill_in
        self.loss = LossEstimator(self.definition.skill_in, moments)

    @property
    def uncertainty(self) -> Floats:
        return np.asarray(np.prod(np.divide(self.moments.by_class("mass"), self.moments.total("mass")), axis=0))

    def _value(self) -> Floats:
        return 1 - self.loss.value / self.uncertainty

    def influence_of_rows(self, is_corrected: bool, /) -> Floats:
        group, rate = self.sample.rows["group"].to_numpy(), self.moments.prevalence
        slope = (1 - self.value) * (1 - 2 * rate) / self.moments.total("mass")
        of_rate = slope[group] * (floats(self.sample.rows["label"]) - rate[group])
        return np.asarray((of_rate - self.loss.influence_of_rows(is_corrected)) / self.uncertainty[group])

    def row_freedom(self, _: Floats, /) -> Floats:
        return freedom_of(np.minimum(*self.moments.effective_classes), self.moments)

    def caveats(self) -> list[Note]:
        return self.loss.caveats()
