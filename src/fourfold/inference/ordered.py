"""Estimates of the ranking metrics."""

import numpy as np
import polars as pl
import scipy

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.counts.steps import FP, ROWS_IN_A_PART, THRESHOLD, TP, Steps, step_of_each_row, steps, steps_in_parts
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, floats, summed
from fourfold.errors import say
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.intervals import Bounds, binomial, clopper_pearson, critical, simultaneous
from fourfold.inference.notes import Note
from fourfold.inference.unseen import Unseen, excess_of_negatives, unseen_share, unseen_weights
from fourfold.metrics.declaration import Metric, value_column
from fourfold.metrics.families import ranking_value, ranking_values

# How much of a randomly ranked row each class may lack: for a smooth metric, for one that picks a threshold, and
# in addition if all positives tie. Like the other allowances, these are the least that hold in tests/simulation.
_UNSEEN_ROW, _UNSEEN_AT_A_CUT, _UNSEEN_IF_TIED = 0.1, 0.4, 0.5
# Beyond the first design effect, the upper bound of a top share reaches so much further.
_UNEVEN, _SHORT_OF_HEAVY_ROWS = 1.5, 1.2


class RankingEstimate(MetricEstimate):
    pooling = "steps"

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

    def _values(self, merged: pl.DataFrame) -> Floats:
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

    def _without_skill(self) -> Floats:
        return self._values(self._one_tie())

    def _one_tie(self) -> pl.DataFrame:
        positives, negatives = (pl.Series(mass) for mass in self.moments.by_class("mass"))
        one_tie = dict.fromkeys(("pos", "tp", "positives"), positives) | dict.fromkeys(
            ("neg", "fp", "negatives"), negatives
        )
        return self.sample.each_group().with_columns(**one_tie)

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
        by_step = self._step_influence().select("of_negative", "of_positive").collect().to_numpy(order="c")
        return np.asarray(by_step.take(2 * self.step_of_row + self.sample.rows["label"].to_numpy()), np.float64)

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

    @cached_property
    def unseen(self) -> list[Unseen]:
        """A tenth of a randomly ranked row in each class; more where ties or strata make the errors come in lumps."""
        heavier = unseen_weights(self.moments)
        sizes = self.class_sizes() / heavier
        usual = (_UNSEEN_ROW if self.has_influence else _UNSEEN_AT_A_CUT) + _UNSEEN_IF_TIED * self._ties
        share = unseen_share(heavier, usual)
        distance, span = self.value - self.no_skill, self.range[1] - self.range[0]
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
        excess = self.sample.per_row(excess_of_negatives(self.moments))
        return self._values(self.steps.rows.with_columns(pl.col("fp", "negatives") + excess)) - self.value

    def paired_allowance(self) -> Floats:
        return np.asarray(sum(np.nan_to_num(row.variance) for row in self.unseen))

    @cached_property
    def _ties(self) -> Floats:
        """The chance that two positives have the same score."""
        return np.asarray(np.maximum(self._squared_shares() - 1 / self.moments.effective_classes[0], 0))

    def _squared_shares(self) -> Floats:
        """Σ (a step's share of the positives)²."""
        rows = self.steps.rows
        shares = floats(rows["pos"]) / floats(rows["positives"])
        return summed(rows["group"].to_numpy(), shares * shares, self.sample.groups)

    def _bounds(self, z: Floats) -> Bounds:
        low, high = self.range
        lower, upper = super()._bounds(z)
        if self.definition.is_maximum:
            row, factor = self.unseen[0], critical(simultaneous(z), self.freedom)
            lower = np.minimum(lower, self.value + row.shift - factor * np.sqrt(self.interval_error**2 + row.variance))
        if self.spread and not self.has_influence:
            # Choosing the best threshold on the same rows biases the estimate, as it does the resamples.
            lower = np.maximum(lower - np.maximum(self.spread.bias, 0), low)
            # A cut near the edge of a large tie is not a share that slows down towards 1, as the logit supposes.
            upper += self._ties * np.maximum(self.value + self.reach(z) - upper, 0)
            if self.options.get("share") is not None:
                # A sample that is short of heavy positives cannot fill its top, and shows too small an error as well.
                further = self.value + _SHORT_OF_HEAVY_ROWS * self.reach(z)
                upper = np.where((self.moments.weight_effect > _UNEVEN) & (further > upper), further, upper)
            upper = np.minimum(upper - np.minimum(self.spread.bias, 0), high)
        # Without variation to go by, as at an end of the range, independent trials still bound a share.
        share, trials = ((self.value - low) / (high - low)).clip(0, 1), self._independent_trials()
        is_end = np.minimum(share, 1 - share) < 1e-12
        share = np.where(is_end, share.round(), share)
        is_flat = is_end | (self.error == 0)
        trials = np.where(is_flat | self.definition.counts_pairs, trials, np.nan)
        exact = clopper_pearson(trials * share, trials * (1 - share), scipy.special.ndtr(-z))
        least, most = (low + (high - low) * bound + 0 * trials for bound in exact)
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
