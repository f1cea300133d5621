"""An estimate: a value with its influence, its degrees of freedom and the scale of its interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, SCORE, Floats, Mask, Sample, floats
from fourfold.errors import Message
from fourfold.inference.clusters import Clusters, Informants, freedom_among, informants, scarcest
from fourfold.inference.doubts import Doubt, any_of, one_cluster, thin_classes, untrusted
from fourfold.inference.intervals import Bounds, critical, within_bounds
from fourfold.inference.notes import Note, first_that_applies
from fourfold.inference.unseen import Unseen
from fourfold.metrics.declaration import Metric, attainable, definition_of, own_options

if TYPE_CHECKING:
    from fourfold.inference.combination import Combination

# What is cached, and must be worked out again when resamples replace the standard error.
_FROM_THE_ERROR = ("error", "interval_error", "freedom", "unseen", "_discordance")


@dataclass(frozen=True)
class Spread:
    """A standard error that does not come from the influence, but from resamples."""

    error: Floats
    notes: Sequence[Note] = ()
    resamples: Floats | float = math.inf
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
    _latest: tuple[Floats, Bounds] | None = None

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

    @cached_property
    def no_skill(self) -> Floats:
        """What a model without skill would get, if that is known."""
        return np.full(self.sample.groups, np.nan)

    def __sub__(self, other: "Estimate") -> "Combination":
        from fourfold.inference.combination import combined

        return combined([self, other], [1, -1])

    def __truediv__(self, other: "Estimate") -> "Combination":
        from fourfold.inference.combination import combined

        return combined([self, other], [1, -1], of_logs=True)

    def with_spread(self, spread: Spread) -> Self:
        other = copy(self)
        other.spread, other._latest = spread, None
        for name in _FROM_THE_ERROR:
            vars(other).pop(name, None)
        return other

    @cached_property
    def error(self) -> Floats:
        """The standard error: zero if the rows show no variation."""
        if self.spread:
            error = self.spread.error
        elif self.sample.has("cluster"):
            clusters, between = self.moments.clusters, self.cluster_squares
            error = np.sqrt(np.where(clusters > 1, between * clusters / (clusters - 1), np.nan))
        elif self.sample.has_fixed_classes:
            error = np.sqrt(self.variance_within_classes())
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
        clusters = Clusters.of(self.sample)
        return clusters.keys.with_columns(total=clusters.totals(self._centred(self.influence())))

    @property
    def cluster_squares(self) -> Floats:
        return self.sample.per_group(_TOTAL.pow(2).sum(), self.cluster_totals)

    def independent_variance(self) -> Floats:
        """The variance that the rows' influences imply: the one mechanism behind every analytic interval."""
        rows = self.sample.rows.with_columns(influence=self.influence())
        return self.sample.per_group(self.sample.squared(_INFLUENCE.pow(2)).sum(), rows) * self.small_sample_factor()

    def _centred(self, influence: Floats) -> Floats:
        """Where the classes have a fixed weight, a row's weight comes from the other rows of its class."""
        sample = self.sample
        if not sample.has_fixed_classes:
            return influence
        mean = (sample.weighted(_INFLUENCE).sum() / sample.mass.sum()).over("group", "label")
        return floats(sample.rows.with_columns(influence=influence).select(_INFLUENCE - mean).to_series())

    def variance_within_classes(self) -> Floats:
        sample, sizes = self.sample, np.array(self.moments.effective_classes)
        rows = sample.rows.with_columns(influence=self._centred(self.influence()))
        sums = [sample.per_group(sample.squared(_INFLUENCE.pow(2) * own).sum(), rows) for own in (LABEL, ~LABEL)]
        # A rate has no such factor, and the influence on a ranking metric includes it.
        has_factor = self.leaves[0].definition.family in ("loss", "calibration")
        return np.asarray((sums * (sizes / (sizes - 1)) ** has_factor).sum(axis=0))

    def small_sample_factor(self) -> Floats:
        return self.moments.effective_rows / (self.moments.effective_rows - 1)

    def row_freedom(self) -> Floats:
        """The degrees of freedom if the rows were independent."""
        sizes = self.moments.effective_classes if self.sample.has_fixed_classes else [self.moments.effective_rows]
        return freedom_of(np.min(sizes, axis=0), self.moments)

    def informing_rows(self) -> list[pl.Expr]:
        """The sets of rows that it needs enough of, each on its own."""
        return [LABEL, ~LABEL]

    @cached_property
    def informants(self) -> Informants:
        sets = self.informing_rows() if self.sample.has("cluster") else [LABEL]
        return scarcest([self.informants_among(rows) for rows in sets])

    def informants_among(self, rows: pl.Expr) -> Informants:
        return informants(self.sample, rows)

    @cached_property
    def interval_error(self) -> Floats:
        """`error` allows for the leverage of equal clusters. This allows for theirs (after Bell and McCaffrey)."""
        leverage = np.fmin(self.informants.leverage, 0.5)
        return np.asarray(self.error * np.sqrt((1 - 1 / self.moments.clusters) / (1 - leverage)))

    @cached_property
    def freedom(self) -> Floats:
        """An error from few resamples is itself uncertain, which costs some more."""
        resamples = self.spread.resamples if self.spread else math.inf
        return 1 / (
            1 / np.minimum(self.row_freedom(), self.cluster_freedom) + 1 / (np.asarray(resamples, np.float64) - 1)
        )

    @property
    def cluster_freedom(self) -> Floats:
        return np.minimum(freedom_among(self.informants.count), self.moments.clusters - 1)

    def bounds(self, z: Floats) -> Bounds:
        """The interval that leaves, on each side, what a normal distribution leaves beyond `z`."""
        # A gap asks twice in a row, for the segment and for its reference.
        if self._latest is None or not np.array_equal(self._latest[0], z):
            self._latest = z, self._bounds(z)
        lower, upper = self._latest[1]
        has_method = not (self.spread and self.spread.excuse)
        is_honest = has_method & self._has_place & ~np.isnan(lower) & ~np.isnan(upper) & (self.moments.clusters > 1)
        return np.where(is_honest, lower, np.nan), np.where(is_honest, upper, np.nan)

    @property
    def _has_place(self) -> Mask:
        return ~np.isnan(self.value)

    def _bounds(self, z: Floats) -> Bounds:
        ends, error, factor = self._ends(), self.interval_error, critical(z, self.freedom)
        bounds = within_bounds(self.value, self.reach(z), *ends)
        for row in self.unseen:
            bounds = row.widened(bounds, self.value, error, factor, ends)
        return bounds

    def _ends(self) -> tuple[float | Floats, float]:
        return self.range

    @cached_property
    def unseen(self) -> list[Unseen]:
        """The rows that the sample may lack, and that would move it most."""
        return []

    def reach(self, z: Floats) -> Floats:
        return np.where(self.error > 0, critical(z, self.freedom) * self.interval_error, np.nan)

    def doubts(self) -> list[Doubt]:
        """Why its interval cannot be trusted, where it cannot."""
        return [one_cluster(self.informants.count), *self._few_rows()]

    def biases(self) -> list[Doubt]:
        """Why the way that its rows came by their labels makes the value itself wrong, where it does."""
        return []

    def _few_rows(self) -> list[Doubt]:
        return thin_classes(self.moments.by_class("count"), self.moments.effective_classes)

    @property
    def is_doubtful(self) -> Mask:
        """Where no confident rule may rest on its interval."""
        return any_of(self.doubts())

    @property
    def is_estimated(self) -> Mask:
        """Where it leans on rows whose label was estimated."""
        return np.zeros(self.sample.groups, dtype=bool)

    @property
    def is_borrowed(self) -> Mask:
        """Where it rests on the labels of other groups, and so is not independent of theirs."""
        return np.zeros(self.sample.groups, dtype=bool)

    def pooling_error(self) -> Floats:
        """How far the pooling of nearby scores in a tally is known to be able to move it."""
        return np.zeros(self.sample.groups)

    def interval_notes(self, lower: Floats) -> list[Note]:
        spread = self.spread or Spread(self.error)
        causes = [(True, spread.excuse)] if spread.excuse else self._why_no_interval()
        absent = first_that_applies(np.isnan(lower) & ~np.isnan(self.value), causes)
        return [*absent, *self._doubt_notes(lower), *spread.notes]

    def _doubt_notes(self, lower: Floats) -> list[Note]:
        return first_that_applies(~np.isnan(lower), ((where, untrusted(why)) for where, why in self.doubts()))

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

    # Whether everything but what clusters do follows from the moments.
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

    @cached_property
    def no_skill(self) -> Floats:
        declared = self.definition.no_skill
        return np.asarray(declared(self.moments.prevalence, **self.options)) if declared else self._without_skill()

    def _without_skill(self) -> Floats:
        return np.full(self.sample.groups, np.nan)

    @property
    def is_forfeited(self) -> Mask:
        """Where it is undefined through the model's own decisions, as precision is when nothing is flagged."""
        return np.zeros(self.sample.groups, dtype=bool)

    def class_sizes(self) -> Floats:
        """How many independent rows each class is worth at the least."""
        clusters = [self.informants_among(rows).count for rows in (LABEL, ~LABEL)]
        return np.asarray(np.fmin(self.moments.effective_classes, clusters))

    def paired_allowance(self) -> Floats | float:
        """A variance for unseen rows, on which another model may do much better or worse."""
        return 0.0

    def flips(self) -> Floats:
        """How far the value moves when the decision on one positive changes, and on one negative."""
        return np.zeros((2, self.sample.groups))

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
