"""Estimates where the classes were sampled apart, and weighted to a prevalence."""

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.cells import IS_POSITIVE
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, SCORE, Floats
from fourfold.inference import proportions
from fourfold.inference.calibrated import CalibrationEstimate, SkillEstimate
from fourfold.inference.counted import CountEstimate
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.formulas import as_share, evaluated
from fourfold.inference.intervals import Bounds, critical
from fourfold.inference.means import LossEstimate
from fourfold.inference.notes import Note
from fourfold.inference.unseen import Unseen

_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]
# How much of a misplaced row the sample may lack: the least that holds in tests/simulation.
_UNSEEN_ROW, _UNSEEN_IF_PAIRED = 0.25, 0.3


class FixedCountEstimate(CountEstimate):
    """Only recall and specificity are uncertain."""

    @cached_property
    def _variance(self) -> Floats:
        return self.variance_within_classes()

    def influence(self) -> Floats:
        # Of the prevalence itself, only rounding would be left.
        return super().influence() * (self.definition.needs != "label")

    @property
    def _is_of_one_class(self) -> bool:
        share = as_share(self.metric)
        return share is not None and len(set(IS_POSITIVE[share.hits | share.misses])) == 1

    def _bounds(self, z: Floats) -> Bounds:
        """The extremes of the formula over the pairs of rates that a score test accepts, which lie within a circle."""
        if self._is_of_one_class:
            return super()._bounds(z)
        cells, deviate = self.cells, critical(z, self.freedom)
        recall, fpr = (
            proportions.moved(proportions.trials(cells, share, self.inflation()), deviate)(way(_ANGLES))
            for share, way in zip(proportions.FACTORS[:2], (np.cos, np.sin), strict=True)
        )
        positives, negatives = self.moments.by_class("mass")
        mass = np.array([positives * recall, negatives * fpr, positives * (1 - recall), negatives * (1 - fpr)])
        found = evaluated(self.metric, mass.reshape(4, -1), np.tile(cells.threshold, len(_ANGLES)))
        lower, upper = (extreme.reduce(found.reshape(recall.shape)) for extreme in (np.fmin, np.fmax))
        lower, upper = np.fmin(lower, self.value + 0 * lower), np.fmax(upper, self.value + 0 * upper)
        return np.where(self._infinity < 0, -np.inf, lower), np.where(self._infinity > 0, np.inf, upper)

    def informing_rows(self) -> list[pl.Expr]:
        return super().informing_rows() if self._is_of_one_class else [LABEL, ~LABEL]

    def _few_rows(self) -> list[Doubt]:
        return super()._few_rows() if self._is_of_one_class else proportions.doubts(self.cells, None)

    def caveats(self) -> list[Note]:
        return [*super().caveats(), (self.definition.needs == "label", "As given, and not measured.")]


class _WithMisplacedRow(MetricEstimate):
    """A hundred controls stand for thousands, and may lack the few that score like a case."""

    def _step(self, deviations: float) -> Floats:
        """How far the value moves by a row of the heavier class that scores so far beyond the mean of the other."""
        sample, (positive, negative) = self.sample, np.divide(self.moments.by_class("mass"), self.class_sizes())
        rows = sample.rows.select("group", "label", "score", "mass", count=sample.count)
        others = rows.filter(sample.per_row(pl.Series(positive <= negative)) == LABEL)
        mean, square = (sample.per_group(sample.weighted(SCORE**n).sum() / sample.mass.sum(), others) for n in (1, 2))
        score = mean + deviations * np.sign(negative - positive) * np.sqrt(np.maximum(square - mean**2, 0))
        score = score.clip(*(sample.per_group(end, others) for end in (SCORE.min(), SCORE.max())))
        added = {"label": positive > negative, "score": score, "mass": np.abs(positive - negative), "count": 1}
        more = pl.concat([rows, sample.each_group().with_columns(**added)], how="vertical_relaxed")
        return np.nan_to_num(type(self)(self.metric, Moments(sample.with_rows(more), 1)).value - self.value)

    @cached_property
    def _misplaced(self) -> Unseen:
        return Unseen.part(self._step(1), _UNSEEN_ROW)

    def _bounds(self, z: Floats) -> Bounds:
        factor = critical(z, self.freedom)
        return self._misplaced.widened(super()._bounds(z), self.value, self.interval_error, factor, self._ends())

    @cached_property
    def _disputed(self) -> Floats:
        """Two models differ most on the rows that one of them is surest of."""
        return _UNSEEN_IF_PAIRED * self._step(3) ** 2

    def paired_allowance(self) -> Floats:
        return np.asarray(super().paired_allowance() + self._disputed)


class FixedLossEstimate(_WithMisplacedRow, LossEstimate):
    pass


class FixedCalibrationEstimate(_WithMisplacedRow, CalibrationEstimate):
    def _bounds(self, z: Floats) -> Bounds:
        lower, upper = super()._bounds(z)
        # A sample without such rows also shows too little of the noise.
        return lower if self._noise_floor is None else np.maximum(lower - self._noise_floor / 2, 0), upper


class FixedSkillEstimate(_WithMisplacedRow, SkillEstimate):
    pass


# What takes the place of each kind of estimate. The others need only their influence centred in each class.
FIXED: dict[type[MetricEstimate], type[MetricEstimate]] = {
    CountEstimate: FixedCountEstimate,
    LossEstimate: FixedLossEstimate,
    CalibrationEstimate: FixedCalibrationEstimate,
    SkillEstimate: FixedSkillEstimate,
}
