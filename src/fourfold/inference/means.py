"""Estimates that are the mean of a value for each row: losses, and costs whose prices are columns."""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import polars as pl

from fourfold.counts.cells import at_threshold, flagged
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, SCORE, Floats, floats
from fourfold.inference.counted import decision_columns
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.intervals import Bounds, within_bounds
from fourfold.inference.notes import Note
from fourfold.metrics.declaration import Metric, identity, price_columns, scoring_for
from fourfold.metrics.families import Prediction, row_loss, row_price

# From a row's value, what it adds to a sum.
Term = Callable[[pl.Expr], pl.Expr]


class MeanEstimate(MetricEstimate):
    @abstractmethod
    def _term(self, name: str, term: Term) -> pl.Expr: ...

    def _request_powers(self, key: str) -> None:
        sample, order, self._key = self.sample, self.moments.order, key
        self.is_additive = not sample.has("cluster")
        terms: dict[str, Term] = {"sum": sample.weighted}
        if order > 1:
            terms["second"] = lambda value: sample.squared(value * value)
            if sample.is_weighted:
                terms["first"] = sample.squared
            if math.isinf(self.range[0]):
                terms["negative"] = lambda value: value < 0
        if order > 2:
            terms["third"] = lambda value: sample.weighted(value * value * value)
        for name, term in terms.items():
            self._request(name, self._term(name, term))

    def _request(self, name: str, term: pl.Expr) -> None:
        self.moments.request({f"{self._key} {name}": term.sum()})

    def sum(self, name: str) -> Floats:
        return self.moments.sums[f"{self._key} {name}"]

    def _value(self) -> Floats:
        return self.sum("sum") / self.moments.total("mass")

    def why_undefined(self) -> list[Note]:
        return [(True, "Undefined: the formula is not finite for some row.")]

    def influence(self) -> Floats:
        sample, rows = self.sample, self.sample.rows.lazy().with_columns(**self.moments.reduction.shared)
        mean, mass = sample.per_row(self.value), sample.per_row(self.moments.total("mass"))
        value = self._term("sum", sample.weighted) / sample.mass
        return floats(sample.collect(rows.select((value - mean) / mass)).to_series())

    def independent_variance(self) -> Floats:
        mean, first = self.value, self.sum("first" if self.sample.is_weighted else "sum")
        squares = self.sum("second") - 2 * mean * first + mean * mean * self.moments.total("square")
        # Less than this is what rounding leaves of a constant.
        squares = np.where(squares > 1e-11 * self.sum("second"), squares, 0)
        return squares / self.moments.total("mass") ** 2 * self.small_sample_factor()

    def _bounds(self, z: Floats) -> Bounds:
        low, high = self.range
        # Values that are never negative are skewed, which the log scale allows for.
        floor = np.where(self.sum("negative") > 0, low, 0) if math.isinf(low) and math.isinf(high) else low
        return within_bounds(self.value, self.reach(z), floor, high)

    def power_sums(self) -> Floats | None:
        if self.sample.is_weighted or self.sample.has("cluster"):
            return None
        return np.stack([self.moments.sums["rows"], *(self.sum(name) for name in ("sum", "second", "third"))])


class LossEstimate(MeanEstimate):
    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        sample, scale = self.sample, self.sample.scoring.scale
        key, stored = f"{identity(metric)} on {scale}", f"pooled {identity(metric)}"
        self._is_stored, score = sample.has(stored), sample.scoring.on_scale(SCORE)
        self._loss = moments.shared(key, sample.carried(stored, row_loss(metric, LABEL, score, scale)))
        self._request_powers(key)
        if self.definition.caveat:
            row = Prediction(LABEL.cast(pl.Float64), score, scale)
            concerned, self._caveat = self.definition.caveat(row, **self.options)
            self._request("caveat", moments.carried(f"{key} caveat", concerned))

    def _term(self, name: str, term: Term) -> pl.Expr:
        return self.moments.carried(f"{self._key} {name}", term(self._loss))

    def _without_skill(self) -> Floats:
        scale, rate = self.sample.scoring.scale, pl.col("rate")
        score = rate.log() - (-rate).log1p() if scale == "logit" else rate
        mean = sum(
            pl.when(share > 0).then(share * row_loss(self.metric, pl.lit(label), score, scale)).otherwise(0)
            for label, share in ((True, rate), (False, 1 - rate))
        )
        return floats(pl.DataFrame({"rate": self.moments.prevalence}).select(mean).to_series())

    def caveats(self) -> list[Note]:
        own: list[Note] = [(self.sum("caveat") > 0, self._caveat)] if self.definition.caveat else []
        return own if self._is_stored else own + super().caveats()


def price_terms(metric: Metric[...], moments: Moments, name: str, term: Term) -> dict[bool, pl.Expr]:
    """What each row adds if it is flagged, and if it is not. Neither depends on the threshold."""
    prices = {each: row_price(metric, LABEL, pl.lit(each), price_columns(metric)) for each in (True, False)}
    return {
        each: moments.carried(f"{identity(metric)} {name} if {each}", term(price)) for each, price in prices.items()
    }


class PriceEstimate(MeanEstimate):
    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        self.scoring = scoring_for(metric, self.sample.scoring)
        self._flagged = flagged(self.sample, self.scoring)
        moments.reduction |= at_threshold(self.sample, self.scoring)
        self.pooling = f"{identity(metric)} at {self.scoring.threshold} {self.scoring.inclusive}"
        self._request_powers(self.pooling)
        self._request("flagged", self.sample.weighted(self._flagged.cast(pl.Int64)))
        for decision, term in price_terms(metric, moments, "sum", self.sample.weighted).items():
            self._request(f"if {decision}", term)

    def _term(self, name: str, term: Term) -> pl.Expr:
        terms = price_terms(self.metric, self.moments, name, term)
        return pl.when(self._flagged).then(terms[True]).otherwise(terms[False])

    def _without_skill(self) -> Floats:
        mass = self.moments.total("mass")
        rate = self.sum("flagged") / mass
        return (rate * self.sum("if True") + (1 - rate) * self.sum("if False")) / mass

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return decision_columns(self.scoring, price_columns(self.metric))
