"""The estimators of metrics that are the mean of a value for each row: losses, and costs whose prices are columns."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.cells import at_threshold, flagged
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, SCORE, Floats, floats
from fourfold.inference.core.estimate import Influence
from fourfold.inference.core.spread import bessel_factor
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.estimators.counts import decision_columns
from fourfold.inference.notes import Note, undefined
from fourfold.inputs.scoring import Scale
from fourfold.metrics.declaration import Metric, identity, price_columns, scoring_for
from fourfold.metrics.families import Prediction, row_loss, row_price

# From a row's value, what it adds to a sum.
Term = Callable[[pl.Expr], pl.Expr]


class MeanEstimator(Estimator):
    is_additive = True

    @abstractmethod
    def _term(self, name: str, term: Term) -> pl.Expr: ...

    def _request_powers(self, key: str) -> None:
        sample, order, self._key = self.sample, self.moments.order, key
        terms: dict[str, Term] = {"sum": sample.weighted}
        if order > 1:
            terms["second"] = lambda value: sample.squared(value * value)
            terms["third"] = lambda value: sample.squared(value * value * value)
            if sample.is_weighted:
                terms["first"] = sample.squared
                terms["weighted second"] = lambda value: sample.weighted(value * value)
            if math.isinf(self.range[0]):
                terms["negative"] = lambda value: value < 0
        for name, term in terms.items():
            self._request(name, self._term(name, term))

    def _request(self, name: str, term: pl.Expr) -> None:
        self.moments.request({f"{self._key} {name}": term.sum()})

    def sum(self, name: str) -> Floats:
        return self.moments.sums[f"{self._key} {name}"]

    def _value(self) -> Floats:
        return self.sum("sum") / self.moments.total("mass")

    def why_undefined(self) -> list[Note]:
        return [undefined(True, "Undefined: the formula is not finite for some row.")]

    def influence(self) -> Influence:
        return replace(super().influence(), variance=self.variance, terms=self._influence_terms)

    def influence_of_rows(self, _: bool, /) -> Floats:
        mean, mass = self.sample.per_row(self.value), self.sample.per_row(self.moments.total("mass"))
        return self._of_rows((self._value_of_row - mean) / mass)

    def _influence_terms(self) -> tuple[list[Floats], Floats]:
        values = self._of_rows(self._value_of_row)
        # Values that are large and nearly equal would cancel in a sum of squares.
        middle = np.nan_to_num(values, posinf=0, neginf=0).mean()
        factors = np.array([self.value**0, middle - self.value]) / self.moments.total("mass")
        return [values - middle, np.ones_like(values)], factors

    @property
    def _value_of_row(self) -> pl.Expr:
        return self._term("sum", self.sample.weighted) / self.sample.mass

    def _of_rows(self, value: pl.Expr) -> Floats:
        rows = self.sample.rows.lazy().with_columns(**self.moments.reduction.shared)
        return floats(self.sample.collect(rows.select(value)).to_series())

    def variance(self) -> Floats:
        mean, first = self.value, self.sum("first" if self.sample.is_weighted else "sum")
        squares = self.sum("second") - 2 * mean * first + mean * mean * self.moments.total("square")
        # Less than this is what rounding leaves of a constant.
        squares = np.where(squares > 1e-11 * self.sum("second"), squares, 0)
        return squares / self.moments.total("mass") ** 2 * bessel_factor(self.moments)

    def dominant_step(self) -> Floats:
        """How far one of the rows that dominate the variance moves the mean: the third moment over the second."""
        mean, square, second = self.value, self.moments.total("square"), self.sum("second")
        first = self.sum("first" if self.sample.is_weighted else "sum")
        cubes = self.sum("third") - 3 * mean * second + 3 * mean**2 * first - mean**3 * square
        # Tallies keep no cubed weights, so the typical weight of those rows stands in for the third.
        weight = second / self.sum("weighted second") if self.sample.is_weighted else 1
        return np.asarray(cubes * weight / self.moments.total("mass") ** 3 / self.variance())


class LossEstimator(MeanEstimator):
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

    @cached_property
    def probed(self) -> Floats:
        """The loss of a positive and of a negative: scored at the prevalence, at even odds, and well."""

        def probes() -> pl.DataFrame:
            rates = np.empty((3, 2, self.sample.groups))
            rates[0], rates[1], rates[2] = self.moments.prevalence, 0.5, [[0.9], [0.1]]
            return pl.DataFrame({"rate": rates.ravel(), "label": np.indices(rates.shape)[1].ravel() == 0})

        losses = self.moments.memo.recall("probes", probes).with_columns(
            _loss_at_rate(self.metric, self.sample.scoring.scale)
        )
        return floats(losses.get_column("loss")).reshape(3, 2, -1)

    def without_skill(self) -> Floats:
        shares = np.array([self.moments.prevalence, 1 - self.moments.prevalence])
        return np.asarray(np.where(shares > 0, shares * self.probed[0], 0).sum(axis=0))

    def caveats(self) -> list[Note]:
        own = [Note(self.sum("caveat") > 0, self._caveat)] if self.definition.caveat else []
        return own if self._is_stored else own + super().caveats()


@lru_cache(maxsize=256)
def _loss_at_rate(metric: Metric[...], scale: Scale) -> pl.Expr:
    rate = pl.col("rate")
    return row_loss(metric, LABEL, rate.log() - (-rate).log1p() if scale == "logit" else rate, scale).alias("loss")


def price_terms(metric: Metric[...], moments: Moments, name: str, term: Term) -> dict[bool, pl.Expr]:
    """What each row adds if it is flagged, and if it is not. Neither depends on the threshold."""
    prices = {each: row_price(metric, LABEL, pl.lit(each), price_columns(metric)) for each in (True, False)}
    return {
        each: moments.carried(f"{identity(metric)} {name} if {each}", term(price)) for each, price in prices.items()
    }


class PriceEstimator(MeanEstimator):
    correction = "overall"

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
        for power in (0.5, 1, 2, 3) if moments.order > 1 else ():
            powers = price_terms(metric, moments, f"power {power}", partial(self._weighted_power, power))
            for decision, term in powers.items():
                for label in (True, False):
                    self._request(f"power {power} of {label} if {decision}", term * (label == LABEL))

    def _weighted_power(self, power: float, value: pl.Expr) -> pl.Expr:
        return self.sample.weighted((value.abs() if power <= 1 else value).pow(power))

    def prices(self, power: float) -> Floats:
        """For each decision, the mean of that power of its price over all positives and over all negatives."""
        both = (True, False)
        sums = [[self.sum(f"power {power} of {label} if {decision}") for label in both] for decision in both]
        return np.asarray(np.divide(sums, self.moments.by_class("mass")))

    def _term(self, name: str, term: Term) -> pl.Expr:
        terms = price_terms(self.metric, self.moments, name, term)
        return pl.when(self._flagged).then(terms[True]).otherwise(terms[False])

    def without_skill(self) -> Floats:
        mass = self.moments.total("mass")
        rate = self.sum("flagged") / mass
        return (rate * self.sum("if True") + (1 - rate) * self.sum("if False")) / mass

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return decision_columns(self.sample, self.scoring, price_columns(self.metric))
