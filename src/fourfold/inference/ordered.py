"""Estimates that need more than sums: ranking metrics, and calibration metrics."""

from functools import cached_property

import numpy as np
import polars as pl
import scipy

from fourfold.counts.steps import FP, THRESHOLD, TP, Steps, step_of_each_row, steps
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, floats
from fourfold.errors import say
from fourfold.inference.estimate import MetricEstimate, freedom_of
from fourfold.inference.intervals import Bounds, simultaneous
from fourfold.inference.notes import Note
from fourfold.metrics.families import ranking_value


class RankingEstimate(MetricEstimate):
    pooling = "steps"

    @property
    def steps(self) -> Steps:
        carry = {"square": self.sample.square} if self.moments.order > 1 and self.sample.is_weighted else {}
        return self.sample.memo.recall(("steps", *carry), lambda: steps(self.sample, carry))

    @property
    def step_of_row(self) -> Indices:
        name = "step of row", self.steps.rows.height
        return self.sample.memo.recall(name, lambda: step_of_each_row(self.sample, self.steps.rows))

    def _values(self, merged: pl.DataFrame) -> Floats:
        return ranking_value(self.metric, Steps(merged, self.sample.groups))

    def _value(self) -> Floats:
        return ranking_value(self.metric, self.steps)

    def _without_skill(self) -> Floats:
        positives, negatives = (pl.Series(mass) for mass in self.moments.by_class("mass"))
        one_tie = dict.fromkeys(("pos", "tp", "positives"), positives) | dict.fromkeys(
            ("neg", "fp", "negatives"), negatives
        )
        return self._values(self.sample.each_group().with_columns(**one_tie))

    def _step_influence(self) -> pl.LazyFrame:
        assert self.definition.influence is not None
        pair = self.definition.influence(self.steps, self.sample.per_row(self.value), **self.options)
        # DeLong's variance divides by one less than the size of each class.
        factors = (self.sample.per_row(np.sqrt(size / (size - 1))) for size in self.moments.effective_classes)
        of_positive, of_negative = (
            pl.when(amount > 0).then(value if self.sample.has("cluster") else value * factor).otherwise(0.0)
            for amount, value, factor in zip((Steps.pos, Steps.neg), pair, factors, strict=True)
        )
        return self.steps.rows.lazy().with_columns(of_positive=of_positive, of_negative=of_negative)

    def influence(self) -> Floats:
        by_step = self._step_influence().select("of_positive", "of_negative").collect()[self.step_of_row]
        return np.where(self.sample.rows["label"].to_numpy(), floats(by_step[:, 0]), floats(by_step[:, 1]))

    def independent_variance(self) -> Floats:
        suffix = " square" if self.sample.is_weighted else ""
        squares = pl.col("pos" + suffix) * pl.col("of_positive").pow(2) + pl.col("neg" + suffix) * pl.col(
            "of_negative"
        ).pow(2)
        return self.sample.per_group(squares.sum(), self._step_influence())

    @cached_property
    def _smaller_class(self) -> Floats:
        return np.minimum(*self.moments.effective_classes)

    def small_sample_factor(self) -> Floats:
        return np.ones(self.sample.groups)

    def row_freedom(self) -> Floats:
        return freedom_of(self._smaller_class, self.moments)

    def _bounds(self, z: Floats) -> Bounds:
        low, high = self.metric.bounds
        is_lowest, is_highest = (np.abs(self.value - end) < 1e-12 for end in (low, high))
        lower, upper = super()._bounds(z)
        if self.definition.is_maximum:
            lower = np.minimum(lower, self.value - self.reach(simultaneous(z)))
        if self.spread and not self.has_influence:
            # Choosing the best threshold on the same rows flatters the estimate, as it does the resamples.
            lower = np.maximum(lower - np.maximum(self.spread.bias, 0), low)
        # At an end of the range there is no variance to go by, but independent trials bound the share.
        trials = self._independent_trials()
        reach = (high - low) * (1 - scipy.special.ndtr(-z) ** (1 / np.where(trials > 2 - 1e-9, trials, np.nan)))
        return (
            np.select([is_highest, is_lowest], [high - reach, low], lower),
            np.select([is_highest, is_lowest], [high, low + reach], upper),
        )

    def _independent_trials(self) -> Floats:
        if self.definition.counts_pairs:
            return np.minimum(self._smaller_class, self.moments.clusters)
        # The top rows may all come from a few clusters, however many there are.
        if self.definition.trials is None or self.sample.has("cluster"):
            return np.full(self.sample.groups, np.nan)
        # The heavier class sets the weight of a row, since the class that is absent might have come up.
        row_weight = np.fmax(*np.divide(self.moments.by_class("square"), self.moments.by_class("mass")))
        return self.definition.trials(*self.moments.effective_classes, row_weight, **self.options)

    def caveats(self) -> list[Note]:
        if not self.sample.is_pooled:
            return []
        bound = self.pooling_error()
        unit = 10 ** (np.floor(np.log10(bound)) - 1)
        template = "Approximate: nearby scores were pooled, so it is off by at most {bound:.2g}."
        return [(bound > 0, say(template, bound=np.ceil(bound / unit) * unit))]

    def pooling_error(self) -> Floats:
        """How far the estimate moves when, within each pool, the positives all come first, or all last."""
        errors = []
        for nudge in (1, -1):
            order = 3 * SCORE.rank("dense").cast(pl.Float64) + nudge * (LABEL & pl.col("pooled spread")).cast(pl.Int64)
            sample = self.sample.with_rows(self.sample.rows.with_columns(score=order))
            merged = steps(sample).rows
            errors.append(np.abs(self._values(merged) - self.value))
        # The positives of one pool need not be tied, and the first of them sees none of the others above it.
        first = pl.when((THRESHOLD % 3 != 0) & (FP > 0)).then(TP - Steps.pos).otherwise(TP)
        errors.append(np.abs(self._values(merged.with_columns(tp=first)) - self.value))
        bound = np.max(errors, axis=0)
        return np.where(bound > 1e-14, bound, 0)

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return {"score": pl.lit(self.steps.rows["threshold"].gather(self.step_of_row))}


class CalibrationEstimate(MetricEstimate):
    def _value(self) -> Floats:
        return np.asarray(self.definition.formula(self.sample, **self.options))

    def influence(self) -> Floats:
        assert self.definition.influence is not None
        return np.asarray(self.definition.influence(self.sample, **self.options))

    def why_undefined(self) -> list[Note]:
        if self.metric.bounds[0] == 0:
            return [(True, "Undefined: every probability is 0.")]
        no_fit = (
            "Undefined: the logistic fit does not converge, as when the scores separate the classes, "
            "are all equal, or hold a certain miss."
        )
        return [*super().why_undefined(), (True, no_fit)]

    @cached_property
    def _noise_floor(self) -> Floats | None:
        declared = self.definition.noise_floor
        return declared(self.sample, **self.options) if declared else None

    def _bounds(self, z: Floats) -> Bounds:
        if self._noise_floor is None:
            return super()._bounds(z)
        # Noise lifts the estimate, by at most about the floor.
        reach = self.reach(z)
        return np.maximum(self.value - self._noise_floor - reach, 0), np.minimum(self.value + reach, 1)

    def caveats(self) -> list[Note]:
        if self._noise_floor is None:
            return super().caveats()
        floor = say("Noise floor {floor:.2g}: a perfectly calibrated model scores about that.", floor=self._noise_floor)
        return [(True, floor), *super().caveats()]
