"""What every family of metric provides for a sample, and the work that the metrics of one sample share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from fourfold.counts.sweep import step_of_each_row, steps
from fourfold.data.sample import LABEL, SCORE, Floats, Sample, floats
from fourfold.inference.intervals import Bounds, critical, within_bounds
from fourfold.inference.notes import Note, everywhere
from fourfold.inputs.columns import Column
from fourfold.inputs.options import flag
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.declaration import Metric, attainable, column_options, definition_of, own_options, shared_options


def option_column(option: str, column: Column) -> str:
    """The internal name of a column that was given as a metric's option."""
    return f"{option} column {column}" if isinstance(column, str) else f"{option} expression {id(column)}"


def price_columns(metric: Metric[...]) -> dict[str, pl.Expr]:
    columns = column_options(metric).items()
    return {option: pl.col(option_column(option, column)) for option, column in columns if option != "threshold"}


def scoring_for(metric: Metric[...], scoring: Scoring) -> Scoring:
    """The sample's scoring, with the metric's own threshold if it has one."""
    options = shared_options(metric)
    threshold = options.get("threshold")
    if isinstance(threshold, str | pl.Expr):
        threshold = pl.col(option_column("threshold", threshold))
    return replace(scoring.at(threshold), inclusive=flag("inclusive", options.get("inclusive", scoring.inclusive)))


class Workspace:
    """One pass for the sums of all metrics, and one sort for all ranking metrics.

    `moments` is 1 for estimates alone, 2 for their standard errors as well, and 3 for skewness too.
    """

    def __init__(self, sample: Sample, moments: int) -> None:
        self.sample, self.moments = sample, moments
        self._shared: list[pl.Expr] = []
        self._terms = {"rows": pl.len() if not sample.has("count") else sample.count.sum()}
        self._terms["positives"] = sample.counted(LABEL).sum()
        if sample.is_weighted:
            for name, of_class in (("positive", LABEL), ("negative", ~LABEL)):
                self._terms[f"{name} mass"] = sample.weighted(of_class).sum()
                self._terms[f"{name} square"] = sample.squared(of_class).sum()

    def request(self, terms: Mapping[str, pl.Expr]) -> None:
        self._terms |= terms

    def shared(self, value: pl.Expr) -> pl.Expr:
        """A column that several requested terms can use, computed once."""
        self._shared.append(value.alias(name := f"shared {len(self._shared)}"))
        return pl.col(name)

    @cached_property
    def sums(self) -> dict[str, Floats]:
        reduced = self.sample.reduce(self.sample.rows.lazy().with_columns(self._shared), self._terms)
        return {name: floats(column.fill_null(0)) for name, column in reduced.to_dict().items()}

    def combined(self, combine: Callable[[Floats], Floats]) -> Self:
        """A workspace for unions of this one's groups. It serves only metrics that need nothing but sums."""
        other = type(self)(self.sample, self.moments)
        other.sums = {name: combine(values) for name, values in self.sums.items()}
        return other

    def by_class(self, amount: str) -> tuple[Floats, Floats]:
        """The `count`, `mass` or `square` of the positives and of the negatives."""
        sums = self.sums
        if amount == "count" or not self.sample.is_weighted:
            return sums["positives"], sums["rows"] - sums["positives"]
        return sums[f"positive {amount}"], sums[f"negative {amount}"]

    def total(self, amount: str) -> Floats:
        positives, negatives = self.by_class(amount)
        return positives + negatives

    @property
    def prevalence(self) -> Floats:
        return self.by_class("mass")[0] / self.total("mass")

    @property
    def effective_rows(self) -> Floats:
        """Kish's size: how many equally weighted rows would be as informative."""
        return self.total("mass") ** 2 / self.total("square")

    @property
    def effective_classes(self) -> tuple[Floats, Floats]:
        mass, square = self.by_class("mass"), self.by_class("square")
        return np.nan_to_num(mass[0] ** 2 / square[0]), np.nan_to_num(mass[1] ** 2 / square[1])

    @property
    def weight_effect(self) -> Floats:
        """Kish's design effect of the weights' spread within each class."""
        return self.total("count") / np.add(*self.effective_classes)

    def freedom(self, size: Floats) -> Floats:
        """Unequal weights let a few rows dominate the variance, more than they dominate the estimate."""
        return np.maximum((size - 1) / self.weight_effect, np.minimum(size - 1, 1))

    @cached_property
    def clusters(self) -> Floats:
        if not self.sample.has("cluster"):
            return np.full(self.sample.groups, np.inf)
        return floats(self.sample.reduce(self.sample.rows, {"clusters": pl.col("cluster").n_unique()}).to_series())

    @cached_property
    def steps(self) -> pl.DataFrame:
        carry = {"square": self.sample.square} if self.moments > 1 and self.sample.is_weighted else {}
        return steps(self.sample, carry)

    @cached_property
    def step_of_row(self) -> pl.Series:
        return step_of_each_row(self.sample, self.steps)

    def cluster_totals(self, influence: Floats) -> pl.DataFrame:
        """`group, cluster, total`: each cluster's influence."""
        rows = self.sample.rows.with_columns(influence=influence).lazy()
        return rows.group_by("group", "cluster").agg(total=self.sample.weighted(pl.col("influence")).sum()).collect()

    def variance(self, influence: Floats, clustered: bool) -> Floats:
        """The variance that the rows' influences imply: the one mechanism behind every analytic interval."""
        sample = self.sample
        if not clustered:
            squares = {"variance": sample.squared(pl.col("influence").pow(2)).sum()}
            return floats(sample.reduce(sample.rows.with_columns(influence=influence), squares).to_series())
        squares = {"variance": pl.col("total").pow(2).sum()}
        between = floats(sample.reduce(self.cluster_totals(influence), squares).to_series())
        return np.where(self.clusters > 1, between * self.clusters / (self.clusters - 1), np.nan)

    def class_causes(self) -> list[Note]:
        positives, negatives = self.by_class("count")
        return [(positives == 0, "Undefined: no positives."), (negatives == 0, "Undefined: no negatives.")]


class Estimator(ABC):
    """One metric on one sample. Arrays hold a value for each group, NaN where it is undefined."""

    # Whether everything but clustering follows from the workspace's sums.
    is_additive = False
    # Estimators that give this the same value can share the rows of a bootstrap.
    pooling = "scores"

    def __init__(self, metric: Metric[...], work: Workspace) -> None:
        self.metric, self.work, self.sample = metric, work, work.sample
        self.definition, self.options = definition_of(metric), own_options(metric)

    @cached_property
    def estimate(self) -> Floats:
        values = self._estimate()
        return np.where(np.isfinite(values), values, np.nan)

    @abstractmethod
    def _estimate(self) -> Floats: ...

    @abstractmethod
    def influence(self) -> Floats:
        """How the estimate moves per unit of weight added to each row."""

    @abstractmethod
    def why_undefined(self) -> list[Note]:
        """Possible causes, the likeliest first."""

    def no_skill(self) -> Floats:
        declared = self.definition.no_skill
        return np.asarray(declared(self.work.prevalence, **self.options)) if declared else self._without_skill()

    def _without_skill(self) -> Floats:
        return np.full(self.sample.groups, np.nan)

    @property
    def has_influence(self) -> bool:
        return self.definition.influence is not None

    def independent_variance(self) -> Floats:
        return self.work.variance(self.influence(), clustered=False) * self.small_sample_factor()

    def small_sample_factor(self) -> Floats:
        return self.work.effective_rows / (self.work.effective_rows - 1)

    def freedom(self) -> Floats:
        return self.work.freedom(self.work.effective_rows)

    def bounds(self, error: Floats, _bias: Floats | float, z: Floats, freedom: Floats, /) -> Bounds:
        return self.interval(error, critical(z, freedom))

    def interval(self, error: Floats, critical: Floats) -> Bounds:
        return within_bounds(self.estimate, np.where(error > 0, critical * error, np.nan), *attainable(self.metric))

    def caveats(self) -> list[Note]:
        if not self.sample.is_pooled:
            return []
        return [(everywhere(self.sample.groups), "Approximate: nearby scores were pooled.")]

    def resampled_columns(self) -> dict[str, pl.Expr]:
        """All that the metric needs to know of a row besides its label, as coarse as leaves the metric unchanged."""
        pooled = [name for name in self.sample.rows.columns if name.startswith("pooled ")]
        return {"score": SCORE} | {name: pl.col(name) for name in pooled}
