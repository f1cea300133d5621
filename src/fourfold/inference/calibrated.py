"""Estimates of the calibration metrics."""

import math

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, Floats, floats
from fourfold.errors import say
from fourfold.inference.estimate import MetricEstimate, freedom_of
from fourfold.inference.intervals import Bounds, critical, poisson, within_bounds
from fourfold.inference.means import LossEstimate
from fourfold.inference.notes import Note
from fourfold.inference.unseen import Unseen, excess_of_negatives, unseen_share, unseen_weights
from fourfold.metrics.declaration import Metric
from fourfold.metrics.spline import is_certain

_UNSEEN_MISS = 0.3


class CalibrationEstimate(MetricEstimate):
    def _value(self) -> Floats:
        return np.asarray(self.definition.formula(self.sample, **self.options))

    def influence(self) -> Floats:
        assert self.definition.influence is not None
        return np.asarray(self.definition.influence(self.sample, **self.options))

    def why_undefined(self) -> list[Note]:
        if self.definition.divisor:
            return [(True, "Undefined: every probability is 0.")]
        no_fit = "Undefined: the logistic fit does not converge, as when scores separate the classes or are equal."
        fitted = [self.sample.per_group((own & ~is_certain(self.sample.scoring)).sum()) for own in (LABEL, ~LABEL)]
        too_certain = "Undefined: probabilities of exactly 0 or 1 stay out of the fit, and a class has no others."
        return [*super().why_undefined(), (np.minimum(*fitted) == 0, too_certain), (True, no_fit)]

    @cached_property
    def _noise_floor(self) -> Floats | None:
        declared = self.definition.noise_floor
        return declared(self.sample, **self.options) if declared else None

    def row_freedom(self) -> Floats:
        if not self.has_influence or self.definition.divisor or self.definition.noise_floor:
            return super().row_freedom()
        return np.minimum(super().row_freedom(), self._freedom_of_fit)

    @cached_property
    def unseen(self) -> list[Unseen]:
        if not self.sample.is_weighted:
            return []
        return self._of_absent_strata() + self._heavy_false_alarm()

    def _heavy_false_alarm(self) -> list[Unseen]:
        """A negative at even odds adds to the divisor, by the weight that negatives have over positives."""
        if not self.definition.divisor:
            return []
        added = excess_of_negatives(self.moments) / 2
        return [Unseen.part(-self.value * added / (self.definition.divisor(self.sample) + added), 0.5)]

    def _of_absent_strata(self) -> list[Unseen]:
        """A row of a stratum that its class lacks, with the largest influence in that class, either way."""
        heavier = unseen_weights(self.moments)
        if not (heavier > 1).any():
            return []
        rows = self.sample.rows.with_columns(size=np.abs(self.influence()))
        sizes = [self.sample.per_group(pl.col("size").filter(of_class).max(), rows) for of_class in (LABEL, ~LABEL)]
        weights = np.divide(self.moments.by_class("square"), self.moments.by_class("mass")) * heavier
        rows_of_classes = list(zip(weights * sizes, unseen_share(heavier, 0), strict=True))
        return [Unseen.part(sign * step, share) for step, share in rows_of_classes for sign in (-1, 1)]

    @cached_property
    def _freedom_of_fit(self) -> Floats:
        """Satterthwaite's. Where the classes barely overlap, a few rows make up the whole sandwich."""
        sample, squared = self.sample, pl.col("influence").pow(2)
        rows = sample.rows.lazy().select(
            "group", "label", "score", influence=self.influence(), mass=sample.mass, square=sample.square
        )
        if sample.is_weighted:
            # A tally keeps no fourth powers of the weights, so rows that it would merge count as equally heavy.
            rows = rows.group_by("group", "label", "score").agg(pl.col("mass", "square").sum(), pl.first("influence"))
        variance, weight = pl.col("square") * squared, pl.col("square") / pl.col("mass")
        found = sample.per_group(variance.sum() ** 2 / (variance * weight**2 * squared).sum(), rows)
        return np.asarray(np.fmax(1.5 * found, 1))

    def _bounds(self, z: Floats) -> Bounds:
        if self.definition.divisor:
            return self._of_events(super()._bounds(z), self.definition.divisor(self.sample), z)
        if self._noise_floor is None:
            return super()._bounds(z)
        # Noise lifts the estimate, by at most about the floor.
        reach = self.reach(z)
        return np.maximum(self.value - self._noise_floor - reach, 0), np.minimum(self.value + reach, 1)

    def _of_events(self, bounds: Bounds, divisor: Floats, z: Floats) -> Bounds:
        """No narrower than Poisson bounds for as many events as would give this error (Fay and Feuer)."""
        usual = self.moments.total("mass") / np.minimum(self.moments.effective_rows, self.moments.clusters) / divisor
        unit = np.where(self.value > 0, self.interval_error**2 / self.value, usual)
        lower, upper = (unit * bound for bound in poisson(self.value / unit, critical(z, self.freedom)))
        return np.fmin(bounds[0], lower), np.fmax(bounds[1], upper)

    def caveats(self) -> list[Note]:
        own: list[Note] = []
        if self._noise_floor is not None:
            template = "Noise floor {floor:.2g}: a perfectly calibrated model scores about that."
            own.append((True, say(template, floor=self._noise_floor)))
        if self.definition.remarks:
            own += self.definition.remarks(self.sample)
        return own + super().caveats()


class SkillEstimate(MetricEstimate):
    """1 less the ratio of the Brier score to its value without skill. That ratio's interval is on the log scale."""

    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        assert self.definition.skill_in
        self._loss = LossEstimate(self.definition.skill_in, moments)

    @property
    def _uncertainty(self) -> Floats:
        return np.asarray(np.prod(np.divide(self.moments.by_class("mass"), self.moments.total("mass")), axis=0))

    def _value(self) -> Floats:
        return 1 - self._loss.value / self._uncertainty

    def influence(self) -> Floats:
        group, rate = self.sample.rows["group"].to_numpy(), self.moments.prevalence
        slope = (1 - self.value) * (1 - 2 * rate) / self.moments.total("mass")
        of_rate = slope[group] * (floats(self.sample.rows["label"]) - rate[group])
        return np.asarray((of_rate - self._loss.influence()) / self._uncertainty[group])

    def row_freedom(self) -> Floats:
        return freedom_of(np.minimum(*self.moments.effective_classes), self.moments)

    def _bounds(self, z: Floats) -> Bounds:
        ratio, ends, sizes = 1 - self.value, (0, math.inf), self.class_sizes() / unseen_weights(self.moments)
        bounds = within_bounds(ratio, self.reach(z), *ends)
        # A miss that the sample lacks has a loss of up to 1, and adds to the uncertainty only if its class is rare.
        rows = [Unseen.part((1 - ratio).clip(0) / sizes.min(axis=0), _UNSEEN_MISS)]
        if self.sample.is_weighted:
            false_alarm = excess_of_negatives(self.moments) / 4 / self.moments.total("mass") / self._uncertainty
            rows.append(Unseen.part(false_alarm, 0.5))
        for row in rows:
            bounds = row.widened(bounds, ratio, self.interval_error, critical(z, self.freedom), ends)
        return 1 - bounds[1], 1 - bounds[0]

    def paired_allowance(self) -> Floats:
        return self._loss.paired_allowance() / self._uncertainty**2

    def caveats(self) -> list[Note]:
        return self._loss.caveats()
