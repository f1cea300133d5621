"""Estimates of the ranking metrics that keep one rate within a limit, or count what the top of the ranking is worth."""

from dataclasses import replace
from itertools import chain
from typing import Self

import numpy as np
import polars as pl
import scipy

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.counts.steps import Steps
from fourfold.data.sample import LABEL, SCORE, Floats
from fourfold.inference.doubts import Doubt, heavy_weights
from fourfold.inference.estimate import Spread
from fourfold.inference.intervals import Bounds, binomial, critical, deviate
from fourfold.inference.notes import Note
from fourfold.inference.ordered import RankingEstimate
from fourfold.inference.swept import Envelope
from fourfold.metrics.declaration import Metric, value_column
from fourfold.metrics.families import steps_for
from fourfold.metrics.ranking import depth, in_top

# The chance that two positives have the same score.
_LARGE_TIES = 0.02


class ConstrainedEstimate(RankingEstimate):
    """Its value can jump between samples, which resamples understate. So its interval comes from the curve's band."""

    def with_spread(self, spread: Spread) -> Self:
        return super().with_spread(replace(spread, excuse=None))

    def _bounds(self, z: Floats) -> Bounds:
        envelope, bounds = Envelope.of(self.sample), [self.value, self.value]
        with_prevalence = self.definition.constrained_by == "prevalence" and not self.sample.has_fixed_classes
        # A large tie at the limit may fall on either side of it, which is a second way to err on the low side too.
        tail, tries = scipy.special.ndtr(-z), (self.definition.tries, 1 + (self._ties > _LARGE_TIES))
        curves = (envelope.curves(deviate(tail / tries[side]), side, with_prevalence) for side in (0, 1))
        for side, recall, fpr, prevalence in chain(*curves):
            curve = {"tp": recall * prevalence, "fp": fpr * (1 - prevalence), "positives": prevalence}
            found = self._values(pl.DataFrame({"group": envelope.group, **curve, "negatives": 1 - prevalence}))
            is_unknown = np.bincount(envelope.group, np.isnan(recall + fpr + prevalence), self.sample.groups) > 0
            bounds[side] = (np.minimum, np.maximum)[side](bounds[side], np.where(is_unknown, np.nan, found))
        return self._with_width(*bounds)

    def _with_width(self, lower: Floats, upper: Floats) -> Bounds:
        """Every curve can give the same end of the range, and yet a row that the sample lacks might not."""
        unseen = 1 / (self.class_sizes().min(axis=0) + 1)
        is_flat = lower == upper
        return np.maximum(lower - unseen * is_flat, 0), np.minimum(upper + unseen * is_flat, 1)


class ValuedTopEstimate(RankingEstimate):
    """A share of the value of some rows: of the positives, or of the top of the ranking."""

    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        self._column = str(value_column(metric))
        self._of_positives = self.definition.top_of == "positives"
        self.pooling = f"{self.definition.top_of} of {self._column}"

    @property
    def steps(self) -> Steps:
        return self.sample.memo.recall(("steps", self.pooling), lambda: steps_for(self.metric, self.sample))

    def _one_tie(self) -> pl.DataFrame:
        worth = self.steps.reduce(self.steps.rows, {name: pl.col(name).sum() for name in ("pos value", "neg value")})
        return super()._one_tie().hstack(worth)

    def why_undefined(self) -> list[Note]:
        return [*super().why_undefined()[:1], (True, "Undefined: the rows that it is a share of have no value.")]

    @cached_property
    def _shared_rows(self) -> tuple[Floats, Floats]:
        """How many rows it is a share of, and how many of equal worth would say as much."""
        sample, value, counted = self.sample, pl.col(self._column), LABEL
        if not self._of_positives:
            part = in_top(self.steps, pl.lit(1.0), depth(self.steps, **self.options))
            counted = pl.lit(self.steps.rows.select(part).to_series().gather(self.step_of_row))
        rows = sample.rows.with_columns(counted=counted.cast(pl.Float64))
        count, mass, square = (
            sample.per_group((term * pl.col("counted")).sum(), rows)
            for term in (sample.counted(value > 0), sample.weighted(value), sample.squared(value * value))
        )
        return count, mass**2 / square

    def row_freedom(self) -> Floats:
        return np.fmin(super().row_freedom(), np.maximum(self._shared_rows[1], 2))

    def _bounds(self, z: Floats) -> Bounds:
        """The binomial interval for as many trials as would give its error, or for the effective rows if fewer."""
        share = self.value.clip(0, 1)
        implied = np.where(self.error > 0, share * (1 - share) / self.interval_error**2, self.informants.count)
        trials = np.fmin(implied, self._shared_rows[1])
        lower, upper = binomial(trials * share, trials * (1 - share), critical(z, self.freedom))
        return np.minimum(lower, self.value), np.maximum(upper, self.value)

    def paired_allowance(self) -> Floats:
        return np.asarray(super().paired_allowance() + 1 / self._shared_rows[1] ** 2)

    def _few_rows(self) -> list[Doubt]:
        return [*super()._few_rows(), heavy_weights(*self._shared_rows, "high values")]

    def resampled_columns(self) -> dict[str, pl.Expr]:
        if not self._of_positives:
            return {"score": SCORE, self._column: pl.col(self._column)}
        return super().resampled_columns() | {self._column: pl.col(self._column) * LABEL}
