"""Estimates that need more than sums: ranking metrics, and calibration metrics."""

from functools import cached_property

import numpy as np
import polars as pl
import scipy

from fourfold.counts.steps import FP, THRESHOLD, TP, Steps, step_of_each_row, steps
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, floats
from fourfold.errors import say
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.intervals import Bounds, binomial, clopper_pearson, critical, poisson, simultaneous
from fourfold.inference.notes import Note
from fourfold.inference.unseen import Unseen, unseen_weights
from fourfold.metrics.families import ranking_value

K = {"row": 0.1, "tie": 0.5, "cut": 0.4, "fit": 1.5}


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
        return self._smaller_class - 1

    def unseen(self) -> list[Unseen]:
        """A tenth of a randomly ranked row in each class; more where ties or strata make the errors come in lumps."""
        heavier = unseen_weights(self.moments)
        sizes = self.class_sizes() / heavier
        share = np.where(heavier > 1, 1, (K["row"] if self.has_influence else K["cut"]) + K["tie"] * self._ties)
        distance, span = self._skill, self.range[1] - self.range[0]
        return [
            Unseen(
                -distance / sizes.min(axis=0),
                -distance * (share / (sizes + share)).sum(axis=0),
                (distance**2 + span**2 / 12) * (share / sizes**2).sum(axis=0),
            ),
            *([Unseen.part(self._heavy_false_alarm, 0.5)] if self.sample.is_weighted else []),
        ]

    @cached_property
    def _heavy_false_alarm(self) -> Floats:
        """What a negative above all other rows would do, by the weight that negatives have over positives."""
        positive, negative = np.divide(self.moments.by_class("mass"), self.moments.by_class("count"))
        excess = self.sample.per_row(np.fmax(negative - positive, 0))
        return self._values(self.steps.rows.with_columns(pl.col("fp", "negatives") + excess)) - self.value

    def paired_allowance(self) -> Floats:
        return np.asarray(sum(np.nan_to_num(row.variance) for row in self.unseen()))

    @cached_property
    def _skill(self) -> Floats:
        return self.value - self.no_skill()

    @cached_property
    def _ties(self) -> Floats:
        """The chance that two positives have the same score."""
        same = self.steps.per_group((Steps.pos / Steps.positives).pow(2).sum())
        return np.asarray(np.maximum(same - 1 / self.moments.effective_classes[0], 0))

    def _bounds(self, z: Floats) -> Bounds:
        low, high = self.range
        lower, upper = super()._bounds(z)
        if self.definition.is_maximum:
            lower = np.minimum(lower, self.value - self.reach(simultaneous(z)))
        if self.spread and not self.has_influence:
            # Choosing the best threshold on the same rows biases the estimate, as it does the resamples.
            lower = np.maximum(lower - np.maximum(self.spread.bias, 0), low)
            upper = np.minimum(upper - np.minimum(self.spread.bias, 0), high)
        # Without variation to go by, as at an end of the range, independent trials still bound a share.
        share, trials = ((self.value - low) / (high - low)).clip(0, 1), self._independent_trials()
        is_end = np.minimum(share, 1 - share) < 1e-12
        exact = clopper_pearson(
            *(trials * np.where(is_end, each.round(), each) for each in (share, 1 - share)), scipy.special.ndtr(-z)
        )
        least, most = (low + (high - low) * bound + 0 * trials for bound in exact)
        is_flat = is_end | (self.error == 0)
        lower, upper = np.where(is_flat, least, lower), np.where(is_flat, most, upper)
        if self.definition.counts_pairs:
            # No share of pairs varies more than a share of that many trials (Birnbaum and Klose).
            lower = np.where(lower < least, least, lower)
            upper = np.where(upper > most, most, upper)
        return self._across_ties((lower, upper), z)

    def _independent_trials(self) -> Floats:
        sizes = self.class_sizes() / unseen_weights(self.moments)
        trials = sizes.min(axis=0)
        if self.definition.trials:
            # The heavier class sets the weight of a row, since the class that is absent might have come up.
            row_weight = np.fmax(*np.divide(self.moments.by_class("mass"), sizes))
            trials = self.definition.trials(*sizes, row_weight, **self.options)
        return np.where(trials > 2 - 1e-9, trials, np.nan)

    def _across_ties(self, bounds: Bounds, z: Floats) -> Bounds:
        """A recall at a chosen threshold has the interval of every step that the threshold may truly fall on."""
        if not self.definition.jumps:
            return bounds
        positives, negatives = self.class_sizes()
        given = (self.sample.per_row(np.broadcast_to(each, len(positives)).copy()) for each in (z, negatives))
        fall, rise = map(self.steps.per_group, self.definition.jumps(self.steps, *given, **self.options))
        worst, best = (self.value - fall).clip(0, 1), (self.value + rise).clip(0, 1)
        lower, upper = (
            binomial(positives * each, positives * (1 - each), z)[side] for side, each in enumerate((worst, best))
        )
        return np.minimum(bounds[0], lower), np.maximum(bounds[1], upper)

    def caveats(self) -> list[Note]:
        if not self.sample.is_pooled:
            return []
        bound = self.pooling_error()
        unit = 10 ** (np.floor(np.log10(bound)) - 1)
        template = "Approximate: nearby scores were pooled, so it is off by at most {bound:.2g}."
        return [(bound > 0, say(template, bound=np.ceil(bound / unit) * unit))]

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

    def row_freedom(self) -> Floats:
        if not self.has_influence or self.definition.divisor:
            return super().row_freedom()
        return np.minimum(super().row_freedom(), self._freedom_of_fit)

    def unseen(self) -> list[Unseen]:
        """A row of a stratum that its class lacks, with the largest influence in that class, either way."""
        heavier = unseen_weights(self.moments)
        if not (heavier > 1).any():
            return []
        rows = self.sample.rows.with_columns(size=np.abs(self.influence()))
        sizes = [self.sample.per_group(pl.col("size").filter(of_class).max(), rows) for of_class in (LABEL, ~LABEL)]
        weights = np.divide(self.moments.by_class("square"), self.moments.by_class("mass")) * heavier
        step = np.where(heavier > 1, weights * sizes, 0).max(axis=0)
        return [Unseen.part(sign * step, 1) for sign in (-1, 1)]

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
        return np.asarray(np.fmax(K["fit"] * found, 1))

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
        if self._noise_floor is None:
            return super().caveats()
        floor = say("Noise floor {floor:.2g}: a perfectly calibrated model scores about that.", floor=self._noise_floor)
        return [(True, floor), *super().caveats()]
