"""An estimate is a value for each group, with all that is needed to give it an interval under any design."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.data.sample import Floats, Indices, Mask, Sample
from fourfold.inference.notes import Kind, Note, any_applies, of_kind

if TYPE_CHECKING:
    from fourfold.inference.core.clusters import ClusterTotals
    from fourfold.inference.core.interval import IntervalForm
    from fourfold.inference.estimators.base import Estimator


@dataclass(frozen=True, eq=False)
class Influence:
    """How a value moves per unit of weight added to each row of `sample`. The rows name their group and unit."""

    sample: Sample
    # With True, the rows are taken as independent, and DeLong's factor for the size of each class may be included.
    of_rows: Callable[[bool], Floats]
    # Where a sum of squares gets its factor n / (n - 1): it is "included", or it is for the rows "overall", or also
    # "per class" if the classes were sampled apart.
    correction: Literal["included", "overall", "per class"] = "overall"
    # In closed form, for independent rows. With this a scan never needs the rows themselves.
    variance: Callable[[], Floats] | None = None
    # As Σ factor × term: the terms of each row, and the factors of each group. It spares a gap its pass over the rows.
    terms: Callable[[], tuple[list[Floats], Floats]] | None = None
    # Its sums within clusters, if it has no rows of its own to add up.
    cluster_totals: "ClusterTotals | None" = None
    # Where a fitted curve adds to the variance: all of it, under the sample's own design.
    total_variance: Callable[[], Floats] | None = None


@dataclass(frozen=True, eq=False)
class Support:
    """The rows that an estimate rests on. They set its degrees of freedom."""

    # The sets of rows that it needs enough clusters of, each on its own.
    subsets: Callable[[], Sequence[tuple[Moments, pl.Expr]]]
    # For independent rows, from the degrees of freedom that a mean would have.
    freedom: Callable[[Floats], Floats] = lambda usual: usual
    # Whether its hits are all of one class, as in precision. Then a rare class costs degrees of freedom too.
    follows_the_label: bool = False
    # Those of a fit that it depends on.
    fit_freedom: Callable[[], Floats | float] = lambda: math.inf


@dataclass(frozen=True, eq=False)
class Resampling:
    """How to compute an estimate again: as a formula of these estimators' values."""

    estimators: Sequence["Estimator"]
    formula: Callable[[Sequence[Floats]], Floats]
    # Whether the copies of a row, one for each class, must be drawn together.
    draws_units: bool = False


@dataclass(frozen=True, eq=False)
class Estimate:
    """Arrays hold a value for each group of the sample, NaN where it is undefined. What is costly is a function."""

    moments: Moments
    value: Floats
    # The least and greatest possible value. They set the link: the logit between two ends, the log beyond one.
    range: tuple[float, float]
    form: "IntervalForm"
    notes: Callable[[], list[Note]]
    # What a model without skill would get, if that is known.
    no_skill: Callable[[], Floats] | None = None
    influence: Influence | None = None
    support: Support | None = None
    resampling: Resampling | None = None
    # If it is one metric of one sample.
    estimator: "Estimator | None" = None
    # If other estimates supply its groups: each of them, with the group that it supplies to each of these, or -1.
    pieces: Sequence[tuple["Estimate", Indices]] = ()
    # How large the numbers are that it was computed from, if not as large as the value. It tells rounding from error.
    magnitude: Floats | None = None
    # Where it is the difference between two models that score every row alike, and so is known exactly.
    is_trivial: Callable[[], Mask] | None = None
    # If it is a mean over folds: `group, unit, total`, where a unit is a fold and its total that fold's deviation.
    deviations: Callable[[], pl.DataFrame] | None = None
    # How far the pooling of nearby scores in a tally is known to be able to move it.
    pooling_error: Callable[[], Floats] | None = None

    @property
    def sample(self) -> Sample:
        return self.moments.sample

    @property
    def size(self) -> Floats:
        return self.value if self.magnitude is None else self.magnitude

    def noted(self, *kinds: Kind) -> Mask:
        return any_applies(of_kind(self.notes(), *kinds), len(self.value))

    def where_trivial(self) -> Mask:
        return self.is_trivial() if self.is_trivial else np.zeros(len(self.value), dtype=bool)


def finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
