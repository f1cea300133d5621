"""Estimators that need only sums over the rows: formulas of the four counts, and means."""

import math
from functools import cached_property

import numpy as np
import polars as pl

from fourfold.counts.confusion import CELLS, cell_sums
from fourfold.data.sample import LABEL, SCORE, Floats, floats
from fourfold.inference.estimator import Estimator, Workspace, price_columns, scoring_for
from fourfold.inference.formulas import IS_FLAGGED, IS_POSITIVE, as_share, evaluated, fatal_gaps
from fourfold.inference.intervals import Bounds, within_bounds
from fourfold.inference.notes import Note, everywhere
from fourfold.inference.tables import Tables
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.declaration import Metric, attainable, identity
from fourfold.metrics.families import Prediction, row_loss, row_price, threshold_value
from fourfold.metrics.loss import STORED_LOSSES


def _decision_columns(scoring: Scoring, prices: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    used = [*prices.values(), *([scoring.threshold] if isinstance(scoring.threshold, pl.Expr) else [])]
    side = pl.when(scoring.flagged(SCORE)).then(math.inf).otherwise(-math.inf)
    return {"score": side} | {column.meta.output_name(): column for column in used}


class CountEstimator(Estimator):
    has_influence = True

    def __init__(self, metric: Metric[...], work: Workspace) -> None:
        super().__init__(metric, work)
        sample = self.sample
        self.scoring = scoring_for(metric, sample.scoring)
        self.pooling = _cut(self.scoring)
        amounts = {"mass": sample.weighted}
        if sample.is_weighted and work.moments > 1:
            amounts |= {"count": sample.counted, "square": sample.squared}
        self._amounts = list(amounts)
        for name, amount in amounts.items():
            sums = cell_sums(LABEL, self.scoring.flagged(SCORE), amount)
            work.request({f"{self.pooling} {name} {cell}": total for cell, total in sums.items()})
        # Sums of unions of groups would need the threshold of each union.
        self.is_additive = not (
            isinstance(self.scoring.threshold, pl.Expr) and self.definition.needs == "priced decision"
        )

    @cached_property
    def tables(self) -> Tables:
        def cells(amount: str) -> Floats:
            name = amount if amount in self._amounts else "mass"
            return np.stack([self.work.sums[f"{self.pooling} {name} {cell}"] for cell in CELLS])

        return Tables(cells("count"), cells("mass"), cells("square"), self._thresholds())

    def _thresholds(self) -> Floats:
        value = self.scoring.probability(threshold_value(self.scoring))
        if isinstance(self.scoring.threshold, pl.Expr):
            return floats(self.sample.reduce(self.sample.rows, {"threshold": value}).to_series())
        return np.repeat(floats(pl.select(value).to_series()), self.sample.groups)

    def _estimate(self) -> Floats:
        return evaluated(self.metric, self.tables.mass, self.tables.threshold)

    def _without_skill(self) -> Floats:
        mass = self.tables.mass
        of_class = np.where(IS_POSITIVE[:, None], mass[IS_POSITIVE].sum(axis=0), mass[~IS_POSITIVE].sum(axis=0))
        of_decision = np.where(IS_FLAGGED[:, None], mass[IS_FLAGGED].sum(axis=0), mass[~IS_FLAGGED].sum(axis=0))
        return evaluated(self.metric, of_class * of_decision / mass.sum(axis=0), self.tables.threshold)

    def why_undefined(self) -> list[Note]:
        causes: list[Note] = [
            ((self.tables.mass[cells] == 0).all(axis=0), f"Undefined: {cause}.")
            for cause, cells in fatal_gaps(self.metric).items()
        ]
        if self.definition.needs == "priced decision":
            causes.append((everywhere(self.sample.groups), "Undefined: it needs one threshold, below 1, for all rows."))
        return causes

    def influence(self) -> Floats:
        cell = (~LABEL).cast(pl.Int64) + 2 * (~self.scoring.flagged(SCORE)).cast(pl.Int64)
        rows = self.sample.rows.select("group", cell=cell)
        return np.asarray(self.tables.influence(self.metric)[rows["cell"].to_numpy(), rows["group"].to_numpy()])

    def independent_variance(self) -> Floats:
        return self._variance

    @cached_property
    def _variance(self) -> Floats:
        return self.tables.variance(self.metric)

    def freedom(self) -> Floats:
        """Equal weights leave the variance known from the rate. The more they vary, the more it is an estimate."""
        share = as_share(self.metric)
        if not self.sample.is_weighted:
            return np.full(self.sample.groups, np.inf)
        if share is None:
            size, effect = np.minimum(*self.work.effective_classes), self.work.weight_effect
        else:
            trials = self.tables.trials(share, np.ones(1))
            size = np.minimum(trials.hits, trials.misses)
            effect = self.tables.count[share.hits | share.misses].sum(axis=0) / (trials.hits + trials.misses)
        return np.where(effect > 1 + 1e-9, (size + 1) / (1 - 1 / effect), np.inf)

    def interval(self, error: Floats, critical: Floats) -> Bounds:
        return self.tables.interval(self.metric, critical, self.inflation(error))

    def inflation(self, error: Floats) -> Floats:
        """How many times the variance exceeds that of independent rows."""
        if not self.sample.has("cluster"):
            return np.where((self._variance > 0) & (error > 0), error * error / self._variance, 1)
        # With no variation to go by, assume that a cluster's rows are all alike.
        share = as_share(self.metric)
        rows = self.tables.count[share.hits | share.misses if share else slice(None)].sum(axis=0)
        return np.maximum(np.where(self._variance > 0, error * error / self._variance, rows / self.work.clusters), 1)

    def caveats(self) -> list[Note]:
        return super().caveats() if self.pooling != _cut(self.sample.scoring) else []

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return _decision_columns(self.scoring, {})


def _cut(scoring: Scoring) -> str:
    return f"cut {scoring.threshold} {scoring.inclusive}"


class MeanEstimator(Estimator):
    is_additive = True
    has_influence = True

    def __init__(self, metric: Metric[...], work: Workspace, value: pl.Expr) -> None:
        super().__init__(metric, work)
        self.value, value = value, work.shared(value)
        self._request("sum", self.sample.weighted(value))
        if work.moments > 1:
            self._request("second", self.sample.squared(value * value))
            if self.sample.is_weighted:
                self._request("first", self.sample.squared(value))
            if math.isinf(attainable(metric)[0]):
                self._request("negative", value < 0)
        if work.moments > 2:
            self._request("third", self.sample.weighted(value * value * value))

    def _request(self, name: str, term: pl.Expr) -> None:
        self.work.request({f"{id(self.metric)} {name}": term.sum()})

    def sum(self, name: str) -> Floats:
        return self.work.sums[f"{id(self.metric)} {name}"]

    def _estimate(self) -> Floats:
        return self.sum("sum") / self.work.total("mass")

    def why_undefined(self) -> list[Note]:
        return [(everywhere(self.sample.groups), "Undefined: the formula is not finite for some row.")]

    def influence(self) -> Floats:
        mean, mass = self.sample.per_row(self.estimate), self.sample.per_row(self.work.total("mass"))
        return floats(self.sample.rows.select((self.value - mean) / mass).to_series())

    def independent_variance(self) -> Floats:
        mean, first = self.estimate, self.sum("first" if self.sample.is_weighted else "sum")
        squares = self.sum("second") - 2 * mean * first + mean * mean * self.work.total("square")
        # Less than this is what rounding leaves of a constant.
        squares = np.where(squares > 1e-11 * self.sum("second"), squares, 0)
        return squares / self.work.total("mass") ** 2 * self.small_sample_factor()

    def interval(self, error: Floats, critical: Floats) -> Bounds:
        low, high = attainable(self.metric)
        # Values that are never negative are skewed, which the log scale allows for.
        floor = np.where(self.sum("negative") > 0, low, 0) if math.isinf(low) and math.isinf(high) else low
        return within_bounds(self.estimate, np.where(error > 0, critical * error, np.nan), floor, high)


class LossEstimator(MeanEstimator):
    def __init__(self, metric: Metric[...], work: Workspace) -> None:
        sample, scale = work.sample, work.sample.scoring.scale
        self._is_stored = sample.has(stored := f"pooled {STORED_LOSSES.get(identity(metric))}")
        super().__init__(metric, work, pl.col(stored) if self._is_stored else row_loss(metric, LABEL, SCORE, scale))
        if self.definition.caveat:
            rows, self._caveat = self.definition.caveat(
                Prediction(LABEL.cast(pl.Float64), SCORE, scale), **self.options
            )
            self._request("caveat", rows)

    def _without_skill(self) -> Floats:
        scale, rate = self.sample.scoring.scale, pl.col("rate")
        score = rate.log() - (-rate).log1p() if scale == "logit" else rate
        mean = sum(
            pl.when(share > 0).then(share * row_loss(self.metric, pl.lit(label), score, scale)).otherwise(0)
            for label, share in ((True, rate), (False, 1 - rate))
        )
        return floats(pl.DataFrame({"rate": self.work.prevalence}).select(mean).to_series())

    def caveats(self) -> list[Note]:
        own: list[Note] = [(self.sum("caveat") > 0, self._caveat)] if self.definition.caveat else []
        return own if self._is_stored else own + super().caveats()


class PriceEstimator(MeanEstimator):
    """A threshold metric whose prices differ from row to row."""

    def __init__(self, metric: Metric[...], work: Workspace) -> None:
        self.scoring, self.prices = scoring_for(metric, work.sample.scoring), price_columns(metric)
        flagged = self.scoring.flagged(SCORE)
        super().__init__(metric, work, row_price(metric, LABEL, flagged, self.prices))
        self.pooling = f"prices {id(metric)}"
        self._request("flagged", self.sample.weighted(flagged.cast(pl.Int64)))
        for decision in (True, False):
            self._request(
                f"if {decision}", self.sample.weighted(row_price(metric, LABEL, pl.lit(decision), self.prices))
            )

    def _without_skill(self) -> Floats:
        mass = self.work.total("mass")
        rate = self.sum("flagged") / mass
        return (rate * self.sum("if True") + (1 - rate) * self.sum("if False")) / mass

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return _decision_columns(self.scoring, self.prices)
