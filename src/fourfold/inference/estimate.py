"""An estimate: a value with its influence, its degrees of freedom and the scale of its interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.data.sample import SCORE, Floats, Sample
from fourfold.errors import Message
from fourfold.inference.intervals import Bounds, critical, within_bounds
from fourfold.inference.notes import Note, first_that_applies
from fourfold.metrics.declaration import Metric, attainable, definition_of, own_options

if TYPE_CHECKING:
    from fourfold.inference.combination import Combination


@dataclass(frozen=True)
class Spread:
    """A standard error that does not come from the influence, but from resamples."""

    error: Floats
    notes: Sequence[Note] = ()
    resamples: float = math.inf
    # How far the resamples lie above the estimate, on average.
    bias: Floats | float = 0.0
    # Why there is no error at all, if there is none.
    excuse: Message | None = None


class Estimate(ABC):
    """Arrays hold a value for each group of the sample, NaN where it is undefined.

    `a - b` and `a / b` are estimates too, and so is `mean` of several.
    """

    moments: Moments
    has_influence: bool
    # The least and greatest possible value. They set the link: logit between two ends, log beyond one.
    range: tuple[float, float]
    spread: Spread | None = None

    @property
    def sample(self) -> Sample:
        return self.moments.sample

    @cached_property
    def value(self) -> Floats:
        values = self._value()
        return np.where(np.isfinite(values), values, np.nan)

    @abstractmethod
    def _value(self) -> Floats: ...

    @abstractmethod
    def influence(self) -> Floats:
        """How the value moves per unit of weight added to each row."""

    @abstractmethod
    def notes(self) -> list[Note]:
        """Why the value is undefined, or else what to know about it."""

    def __sub__(self, other: "Estimate") -> "Combination":
        from fourfold.inference.combination import combined

        return combined([self, other], [1, -1])

    def __truediv__(self, other: "Estimate") -> "Combination":
        from fourfold.inference.combination import combined

        return combined([self, other], [1, -1], of_logs=True)

    def with_spread(self, spread: Spread) -> Self:
        other = copy(self)
        other.spread = spread
        vars(other).pop("error", None)
        return other

    @cached_property
    def error(self) -> Floats:
        """The standard error: zero if the rows show no variation."""
        if self.spread:
            error = self.spread.error
        elif self.sample.has("cluster"):
            clusters, between = self.moments.clusters, self.sample.per_group(_TOTAL.pow(2).sum(), self.cluster_totals)
            error = np.sqrt(np.where(clusters > 1, between * clusters / (clusters - 1), np.nan))
        else:
            error = np.sqrt(self.independent_variance())
        return significant(error, self.size)

    @property
    def size(self) -> Floats:
        """How large the numbers are that the value was computed from."""
        return self.value

    @cached_property
    def cluster_totals(self) -> pl.DataFrame:
        """`group, cluster, total`: each cluster's influence."""
        rows, total = self.sample.rows.with_columns(influence=self.influence()), self.sample.weighted(_INFLUENCE).sum()
        return rows.lazy().group_by("group", "cluster").agg(total=total).collect()

    def independent_variance(self) -> Floats:
        """The variance that the rows' influences imply: the one mechanism behind every analytic interval."""
        rows = self.sample.rows.with_columns(influence=self.influence())
        return self.sample.per_group(self.sample.squared(_INFLUENCE.pow(2)).sum(), rows) * self.small_sample_factor()

    def small_sample_factor(self) -> Floats:
        return self.moments.effective_rows / (self.moments.effective_rows - 1)

    def row_freedom(self) -> Floats:
        """The degrees of freedom if the rows were independent."""
        return freedom_of(self.moments.effective_rows, self.moments)

    @property
    def freedom(self) -> Floats:
        """An error from few resamples is itself uncertain, which costs some more."""
        resamples = self.spread.resamples if self.spread else math.inf
        return 1 / (1 / np.minimum(self.row_freedom(), self.moments.clusters - 1) + 1 / np.float64(resamples - 1))

    def bounds(self, z: Floats) -> Bounds:
        """The interval that leaves, on each side, what a normal distribution leaves beyond `z`."""
        lower, upper = self._bounds(z)
        has_method = not (self.spread and self.spread.excuse)
        is_honest = has_method & ~np.isnan(self.value + lower) & ~np.isnan(upper) & (self.moments.clusters > 1)
        return np.where(is_honest, lower, np.nan), np.where(is_honest, upper, np.nan)

    def _bounds(self, z: Floats) -> Bounds:
        return within_bounds(self.value, self.reach(z), *self.range)

    def reach(self, z: Floats) -> Floats:
        return np.where(self.error > 0, critical(z, self.freedom) * self.error, np.nan)

    def interval_notes(self, lower: Floats) -> list[Note]:
        spread = self.spread or Spread(self.error)
        causes = [(True, spread.excuse)] if spread.excuse else self._why_no_interval()
        return [*first_that_applies(np.isnan(lower) & ~np.isnan(self.value), causes), *spread.notes]

    def _why_no_interval(self) -> Sequence[Note]:
        return [
            (self.moments.clusters < 2, "No interval: there is only one cluster."),
            (self.row_freedom() < 1 - 1e-9, "No interval: too few rows, or too few of one class."),
            (True, "No interval: these rows show no variation to estimate one from."),
        ]

    @property
    def leaves(self) -> Sequence["MetricEstimate"]:
        """The metrics that it is made of."""
        assert isinstance(self, MetricEstimate)
        return [self]

    def from_leaves(self, values: Sequence[Floats]) -> Floats:
        """Its value where `leaves` have these, as in a resample."""
        return values[0]

    def power_sums(self) -> Floats | None:
        """The count and the first three power sums, if it is a mean over independent rows of equal weight."""
        return None


class MetricEstimate(Estimate):
    """One metric on one sample. Each family of metric has a subclass."""

    # Whether everything follows from the moments.
    is_additive = False
    # Estimates that give this the same value can share the rows of a bootstrap.
    pooling = "scores"

    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        self.metric, self.moments, self.range = metric, moments, attainable(metric)
        self.definition, self.options = definition_of(metric), own_options(metric)
        self.has_influence = self.definition.has_influence

    def notes(self) -> list[Note]:
        undefined = np.isnan(self.value)
        causes = [*self.why_undefined(), (True, "Undefined for these counts.")] if undefined.any() else []
        return first_that_applies(undefined, causes) + [(where & ~undefined, text) for where, text in self.caveats()]

    def why_undefined(self) -> list[Note]:
        """Possible causes, the likeliest first."""
        positives, negatives = self.moments.by_class("count")
        return [(positives == 0, "Undefined: no positives."), (negatives == 0, "Undefined: no negatives.")]

    def caveats(self) -> list[Note]:
        return [(self.sample.is_pooled, "Approximate: nearby scores were pooled.")]

    def no_skill(self) -> Floats:
        declared = self.definition.no_skill
        return np.asarray(declared(self.moments.prevalence, **self.options)) if declared else self._without_skill()

    def _without_skill(self) -> Floats:
        return np.full(self.sample.groups, np.nan)

    def least_change(self) -> Floats | float:
        """How far one row can move the value, if it moves in steps."""
        return 0.0

    def resampled_columns(self) -> dict[str, pl.Expr]:
        """All that the metric needs to know of a row besides its label, as coarse as leaves the metric unchanged."""
        pooled = [name for name in self.sample.rows.columns if name.startswith("pooled ")]
        return {"score": SCORE} | {name: pl.col(name) for name in pooled}


_INFLUENCE, _TOTAL = pl.col("influence"), pl.col("total")


def freedom_of(size: Floats, moments: Moments) -> Floats:
    """Unequal weights let a few rows dominate the variance, more than they dominate the estimate."""
    return np.maximum((size - 1) / moments.weight_effect, np.minimum(size - 1, 1))


def significant(error: Floats | float, size: Floats) -> Floats:
    """Zero for an error that is only rounding in numbers of this size; NaN where the size is."""
    return np.where(error < 1e-11 * np.abs(size), 0, error) + 0 * size
