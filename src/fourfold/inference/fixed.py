"""Estimates where the classes were sampled apart, and weighted to a prevalence."""

from functools import cached_property

import numpy as np
import polars as pl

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
_UNSEEN_ROW, _UNSEEN_IF_PAIRED = 0.25, 0.2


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

    @cached_property
    def _step(self) -> Floats:
        """How far such a row of the heavier class moves the value, by the weight that it has over the other's."""
        sample, (positive, negative) = (
            self.sample,
            np.divide(self.moments.by_class("mass"), self.moments.by_class("count")),
        )
        rows = sample.rows.select("group", "label", "score", "mass", count=sample.count)
        others = rows.filter(sample.per_row(pl.Series(positive <= negative)) == LABEL)
        mean, square = (sample.per_group(sample.weighted(SCORE**n).sum() / sample.mass.sum(), others) for n in (1, 2))
        # A standard deviation beyond the mean of that class.
        typical = mean + np.sign(negative - positive) * np.sqrt(np.maximum(square - mean**2, 0))
        typical = typical.clip(*(sample.per_group(end, others) for end in (SCORE.min(), SCORE.max())))
        added = {"label": positive > negative, "score": typical, "mass": np.abs(positive - negative), "count": 1}
        more = pl.concat([rows, sample.each_group().with_columns(**added)], how="vertical_relaxed")
        return np.nan_to_num(type(self)(self.metric, Moments(sample.with_rows(more), 1)).value - self.value)

    def _bounds(self, z: Floats) -> Bounds:
        bounds, factor = super()._bounds(z), critical(z, self.freedom)
        # A distance from calibration can shrink by such a row as well as grow.
        for sign in (1, -1) if self.definition.noise_floor else (1,):
            row = Unseen.part(sign * self._step, _UNSEEN_ROW)
            bounds = row.widened(bounds, self.value, self.interval_error, factor, self._ends())
        return bounds

    def paired_allowance(self) -> Floats:
        return super().paired_allowance() + _UNSEEN_IF_PAIRED * self._step**2


class FixedLossEstimate(_WithMisplacedRow, LossEstimate):
    pass


class FixedCalibrationEstimate(_WithMisplacedRow, CalibrationEstimate):
    pass


class FixedSkillEstimate(_WithMisplacedRow, SkillEstimate):
    pass


# What takes the place of each kind of estimate. The others need only their influence centred in each class.
FIXED: dict[type[MetricEstimate], type[MetricEstimate]] = {
    CountEstimate: FixedCountEstimate,
    LossEstimate: FixedLossEstimate,
    CalibrationEstimate: FixedCalibrationEstimate,
    SkillEstimate: FixedSkillEstimate,
}
