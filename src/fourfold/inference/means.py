"""Estimates that are the mean of a value for each row: losses, and costs whose prices are columns."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.cells import at_threshold, flagged
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, SCORE, Floats, floats
from fourfold.inference.counted import decision_columns
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.notes import Note
from fourfold.inference.unseen import Unseen, unseen_share, unseen_weights
from fourfold.inputs.scoring import Scale
from fourfold.metrics.declaration import Metric, identity, price_columns, scoring_for
from fourfold.metrics.families import Prediction, row_loss, row_price

# From a row's value, what it adds to a sum.
Term = Callable[[pl.Expr], pl.Expr]
# How much of a row a sample may lack: of those that dominate the variance, and of a wrong one in each class.
_UNSEEN_DOMINANT, _UNSEEN_LOSS, _UNSEEN_PRICE, _UNSEEN_GAIN = 0.75, 0.3, 1, 2
# Prices dominate where they are more uneven than the first, and one high price is worth that many standard errors.
_UNEVEN, _HIGH_PRICE = 1.5, 0.35


class MeanEstimate(MetricEstimate):
    is_additive = True
    _least_unseen: float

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
        return [(True, "Undefined: the formula is not finite for some row.")]

    def influence(self) -> Floats:
        mean, mass = self.sample.per_row(self.value), self.sample.per_row(self.moments.total("mass"))
        return self._of_rows((self._value_of_row - mean) / mass)

    def influence_terms(self) -> tuple[list[Floats], Floats]:
        """The influence as Σ factor × term: the terms of each row, and the factors of each group."""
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

    def independent_variance(self) -> Floats:
        mean, first = self.value, self.sum("first" if self.sample.is_weighted else "sum")
        squares = self.sum("second") - 2 * mean * first + mean * mean * self.moments.total("square")
        # Less than this is what rounding leaves of a constant.
        squares = np.where(squares > 1e-11 * self.sum("second"), squares, 0)
        return squares / self.moments.total("mass") ** 2 * self.small_sample_factor()

    def _ends(self) -> tuple[float | Floats, float]:
        low, high = self.range
        # Values that are never negative are skewed, which the log scale allows for.
        return np.where(self.sum("negative") > 0, low, 0) if math.isinf(low) and math.isinf(high) else low, high

    @abstractmethod
    def _unseen_values(self) -> Floats:
        """For each class, the value of a row that the sample may lack. A first axis can hold several kinds."""

    def _dominant_step(self) -> Floats:
        """How far one of the rows that dominate the variance moves the mean: the third moment over the second."""
        mean, square, second = self.value, self.moments.total("square"), self.sum("second")
        first = self.sum("first" if self.sample.is_weighted else "sum")
        cubes = self.sum("third") - 3 * mean * second + 3 * mean**2 * first - mean**3 * square
        # Tallies keep no cubed weights, so the typical weight of those rows stands in for the third.
        weight = second / self.sum("weighted second") if self.sample.is_weighted else 1
        return np.asarray(cubes * weight / self.moments.total("mass") ** 3 / self.independent_variance())

    def _unseen_dominant(self) -> Floats | float:
        return _UNSEEN_DOMINANT

    def _unseen_steps(self) -> Floats:
        prevalence = self.moments.prevalence
        return np.asarray((self._unseen_values() - self.value) * [prevalence, 1 - prevalence] / self.class_sizes())

    @cached_property
    def unseen(self) -> list[Unseen]:
        heavier = unseen_weights(self.moments)
        steps = self._unseen_steps() * heavier
        dominant = self._dominant_step() * self.interval_error**2 / self.independent_variance()
        # The more such a row counts beside the standard error, the fewer like it were seen.
        usual = np.fmin(np.fmax(self._least_unseen, 2 * np.abs(steps) / self.interval_error), 1)
        rows = zip(*(each.reshape(-1, len(dominant)) for each in (steps, unseen_share(heavier, usual))), strict=True)
        return [Unseen.part(dominant, self._unseen_dominant()), *(Unseen.part(*row) for row in rows)]

    def power_sums(self) -> Floats | None:
        if self.sample.is_weighted or self.sample.has("cluster"):
            return None
        return np.stack([self.moments.sums["rows"], *(self.sum(name) for name in ("sum", "second", "third"))])


class LossEstimate(MeanEstimate):
    _least_unseen = _UNSEEN_LOSS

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
    def _probed(self) -> Floats:
        """The loss of a positive and of a negative: scored at the prevalence, at even odds, and well."""

        def probes() -> pl.DataFrame:
            rates = np.empty((3, 2, self.sample.groups))
            rates[0], rates[1], rates[2] = self.moments.prevalence, 0.5, [[0.9], [0.1]]
            return pl.DataFrame({"rate": rates.ravel(), "label": np.indices(rates.shape)[1].ravel() == 0})

        losses = self.moments.memo.recall("probes", probes).with_columns(
            _loss_at_rate(self.metric, self.sample.scoring.scale)
        )
        return floats(losses.get_column("loss")).reshape(3, 2, -1)

    def _unseen_values(self) -> Floats:
        # Where the long tail is the upper one, no row that lowers the mean will be missed.
        is_harmless = (self._probed < self.value) & (self._dominant_step() > 0)
        # And a row of middling loss matters only if it can be a heavy one.
        is_harmless[1:] |= self.moments.effective_rows > self.moments.total("count") * (1 - 1e-9)
        return np.where(is_harmless, self.value, self._probed)

    def paired_allowance(self) -> Floats:
        """Models differ on a hard row by more, the further both are from scoring every row at the prevalence."""
        skill = np.nan_to_num(1 - self.value / self._without_skill()).clip(0, 1)
        return np.asarray(_UNSEEN_LOSS * np.nansum((skill * self._unseen_steps()[0]) ** 2, axis=0))

    def _without_skill(self) -> Floats:
        shares = np.array([self.moments.prevalence, 1 - self.moments.prevalence])
        return np.asarray(np.where(shares > 0, shares * self._probed[0], 0).sum(axis=0))

    def caveats(self) -> list[Note]:
        own: list[Note] = [(self.sum("caveat") > 0, self._caveat)] if self.definition.caveat else []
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


class PriceEstimate(MeanEstimate):
    _least_unseen = _UNSEEN_PRICE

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

    def _prices(self, power: float) -> Floats:
        """For each decision, the mean of that power of its price over all positives and over all negatives."""
        both = (True, False)
        sums = [[self.sum(f"power {power} of {label} if {decision}") for label in both] for decision in both]
        return np.asarray(np.divide(sums, self.moments.by_class("mass")))

    def _term(self, name: str, term: Term) -> pl.Expr:
        terms = price_terms(self.metric, self.moments, name, term)
        return pl.when(self._flagged).then(terms[True]).otherwise(terms[False])

    def _without_skill(self) -> Floats:
        mass = self.moments.total("mass")
        rate = self.sum("flagged") / mass
        return (rate * self.sum("if True") + (1 - rate) * self.sum("if False")) / mass

    def _unseen_dominant(self) -> Floats:
        """With gains among the costs, no log scale allows for a long tail."""
        return np.where(self.sum("negative") > 0, _UNSEEN_GAIN, _UNSEEN_DOMINANT)

    def _unseen_values(self) -> Floats:
        """The rows that were classified correctly also show how high a price can be."""
        return self._prices(3) / self._prices(2)

    def doubts(self) -> list[Doubt]:
        # Square roots show a long tail even in a sample that lacks its far end: this is exp(σ²/4) if log-normal.
        unevenness = self._prices(1) / self._prices(0.5) ** 2
        steps = np.abs(self._unseen_steps()) / self.error
        dominated = np.asarray(((unevenness > _UNEVEN) & (steps > _HIGH_PRICE)).any(axis=(0, 1)))
        return [*super().doubts(), (dominated, "a few rows with high prices dominate it")]

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return decision_columns(self.scoring, price_columns(self.metric))
