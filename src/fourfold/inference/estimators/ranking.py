"""The estimators of the ranking metrics."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.counts.steps import FP, ROWS_IN_A_PART, THRESHOLD, TP, Steps, step_of_each_row, steps, steps_in_parts
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, floats, sum_by_index
from fourfold.errors import say
from fourfold.inference.core.estimate import Influence
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.notes import Note, undefined
from fourfold.metrics.declaration import Metric, value_column
from fourfold.metrics.families import ranking_value, ranking_values, steps_for
from fourfold.metrics.ranking import depth, in_top


class RankingEstimator(Estimator):
    correction, pooling = "included", "steps"

    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        # Those of one sample are computed together, when the first is asked for.
        self._values_by_metric: dict[Metric[...], Floats | None] = moments.memo.recall("ranking", dict)
        if not value_column(metric):
            self._values_by_metric.setdefault(metric, None)

    @property
    def steps(self) -> Steps:
        carry = {"square": self.sample.square} if self.moments.order > 1 and self.sample.is_weighted else {}
        return self.sample.memo.recall(("steps", *carry), lambda: steps(self.sample, carry))

    @property
    def step_of_row(self) -> Indices:
        name = "step of row", self.steps.rows.height
        return self.sample.memo.recall(name, lambda: step_of_each_row(self.sample, self.steps.rows))

    def value_of(self, merged: pl.DataFrame) -> Floats:
        return ranking_value(self.metric, Steps(merged, self.sample.groups))

    def _value(self) -> Floats:
        known, sample = self._values_by_metric, self.sample
        if self.metric not in known:
            return ranking_value(self.metric, self.steps)
        if waiting := [metric for metric, value in known.items() if value is None]:
            # Without intervals, nothing else needs the steps, so they need never all be in memory.
            is_brief = self.moments.order == 1 and sample.groups > 1 and sample.rows.height > ROWS_IN_A_PART
            parts = [ranking_values(waiting, part) for part in (steps_in_parts(sample) if is_brief else [self.steps])]
            known.update(zip(waiting, map(np.concatenate, zip(*parts, strict=True)), strict=True))
        return np.asarray(known[self.metric])

    def without_skill(self) -> Floats:
        return self.value_of(self._one_tie())

    def _one_tie(self) -> pl.DataFrame:
        positives, negatives = (pl.Series(mass) for mass in self.moments.by_class("mass"))
        one_tie = dict.fromkeys(("pos", "tp", "positives"), positives) | dict.fromkeys(
            ("neg", "fp", "negatives"), negatives
        )
        return self.sample.each_group().with_columns(**one_tie)

    def _step_influence(self, is_corrected: bool, **more: pl.Expr) -> pl.LazyFrame:
        assert self.definition.influence is not None
        pair = self.definition.influence(self.steps, self.sample.per_row(self.value), **self.options, **more)
        # DeLong's variance divides by one less than the size of each class.
        factors = (self.sample.per_row(np.sqrt(size / (size - 1))) for size in self.moments.effective_classes)
        of_positive, of_negative = (
            pl.when(amount > 0).then(value * factor if is_corrected else value).otherwise(0.0)
            for amount, value, factor in zip((Steps.pos, Steps.neg), pair, factors, strict=True)
        )
        return self.steps.rows.lazy().with_columns(of_positive=of_positive, of_negative=of_negative)

    def influence(self) -> Influence:
        return replace(super().influence(), variance=self.variance)

    def influence_of_rows(self, is_corrected: bool, /, **more: pl.Expr) -> Floats:
        by_step = (
            self._step_influence(is_corrected, **more)
            .select("of_negative", "of_positive")
            .collect()
            .to_numpy(order="c")
        )
        return np.asarray(by_step.take(2 * self.step_of_row + self.sample.rows["label"].to_numpy()), np.float64)

    def variance(self, is_corrected: bool = True) -> Floats:
        """DeLong's."""
        suffix = " square" if self.sample.is_weighted else ""
        of_positives, of_negatives = (
            pl.col(amount + suffix) * pl.col(influence).pow(2)
            for amount, influence in (("pos", "of_positive"), ("neg", "of_negative"))
        )
        return self.sample.per_group((of_positives + of_negatives).sum(), self._step_influence(is_corrected))

    def row_freedom(self, _: Floats, /) -> Floats:
        return np.asarray(np.minimum(*self.moments.effective_classes) - 1)

    def effect_of_false_alarm(self, weight: Floats) -> Floats:
        """How far it would move with a negative of that weight above all other rows."""
        return (
            self.value_of(self.steps.rows.with_columns(pl.col("fp", "negatives") + self.sample.per_row(weight)))
            - self.value
        )

    @cached_property
    def tie_chance(self) -> Floats:
        """The chance that two positives have the same score."""
        return np.asarray(np.maximum(self._squared_shares() - 1 / self.moments.effective_classes[0], 0))

    def _squared_shares(self) -> Floats:
        """Σ (a step's share of the positives)²."""
        rows = self.steps.rows
        shares = floats(rows["pos"]) / floats(rows["positives"])
        return sum_by_index(rows["group"].to_numpy(), shares * shares, self.sample.groups)

    def caveats(self) -> list[Note]:
        if not self.sample.is_pooled:
            return []
        bound = self.pooling_error()
        unit = 10 ** (np.floor(np.log10(bound)) - 1)
        template = "Approximate: nearby scores were pooled, so it is off by at most {bound:.2g}."
        return [Note(bound > 0, say(template, bound=np.ceil(bound / unit) * unit))]

    def pooling_error(self) -> Floats:
        return self._pooling_error if self.sample.is_pooled else super().pooling_error()

    @cached_property
    def _pooling_error(self) -> Floats:
        """How far the estimate moves when, within each pool, the positives all come first, or all last."""
        errors = []
        for nudge in (1, -1):
            order = 3 * SCORE.rank("dense").cast(pl.Float64) + nudge * (LABEL & pl.col("pooled spread")).cast(pl.Int64)
            sample = self.sample.with_rows(self.sample.rows.with_columns(score=order))
            merged = steps(sample).rows
            errors.append(np.abs(self.value_of(merged) - self.value))
        # The positives of one pool need not be tied, and the first of them sees none of the others above it.
        first = pl.when((THRESHOLD % 3 != 0) & (FP > 0)).then(TP - Steps.pos).otherwise(TP)
        errors.append(np.abs(self.value_of(merged.with_columns(tp=first)) - self.value))
        bound = np.max(errors, axis=0)
        return np.where(bound > 1e-14, bound, 0)

    def resampled_columns(self) -> dict[str, pl.Expr]:
        # A run of negatives can be cut where a block ends, and the draws must not depend on that.
        starts = (Steps.pos > 0) | (Steps.pos.shift() > 0) | (pl.col("group").shift() != pl.col("group"))
        lowest = self.steps.rows.select(THRESHOLD.min().over(starts.fill_null(True).cum_sum())).to_series()
        return {"score": pl.lit(lowest.gather(self.step_of_row))}


class ValuedTopEstimator(RankingEstimator):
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
        return [
            *super().why_undefined()[:1],
            undefined(True, "Undefined: the rows that it is a share of have no value."),
        ]

    @cached_property
    def shared_rows(self) -> tuple[Floats, Floats]:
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

    def row_freedom(self, usual: Floats, /) -> Floats:
        return np.fmin(super().row_freedom(usual), np.maximum(self.shared_rows[1], 2))

    def resampled_columns(self) -> dict[str, pl.Expr]:
        if not self._of_positives:
            return {"score": SCORE, self._column: pl.col(self._column)}
        return super().resampled_columns() | {self._column: pl.col(self._column) * LABEL}
