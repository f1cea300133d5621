"""A metric of the completed rows, with an error that allows for the fit of their chances."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.counts.nearby import in_halves
from fourfold.data.sample import Floats, Mask, Sample
from fourfold.errors import say
from fourfold.inference.clusters import Clusters, freedom_among
from fourfold.inference.counted import CountEstimate
from fourfold.inference.doubts import Doubt, any_of
from fourfold.inference.estimate import Estimate, MetricEstimate, Spread, significant
from fourfold.inference.intervals import Bounds, critical, within_bounds
from fourfold.inference.notes import Note, first_that_applies
from fourfold.inference.unlabelled.completion import Completion, Lender
from fourfold.inference.unlabelled.difference import SoftDifference
from fourfold.inference.unlabelled.influence import Influence
from fourfold.inference.unseen import Unseen

_FEWEST_LABELS = 5
# How much of a surprising label the sample may lack.
_UNSEEN_LABEL = 0.75

_OWN = "Estimated from the group's own calibration curve, assuming that rows of equal score are alike, labelled or not."
_COMMON = (
    "Estimated from the calibration curve of all the model's labelled rows, assuming that a score means the same here."
)
_BOTH = (
    "Estimated from the group's own calibration curve, and beyond its labels from that of all the model's labelled "
    "rows, assuming that a score means the same in rows without a label."
)
_BLIND = "Cannot be estimated: it leans on rows that score where no labelled row does. Label some of those."
_ONE_CLASS = "Cannot be estimated: all the labels are of one class."
_CIRCULAR = "Cannot be estimated: calibration needs labels of the group's own, over all its scores."
_NO_INFLUENCE = say("No interval: it takes resampling, which cannot allow for estimated labels.")


class SoftEstimate(Estimate):
    """`inner` takes the completed rows for known ones. It is right about the value, and not about the error."""

    def __init__(self, inner: MetricEstimate, completion: Completion, selection: Callable[[], list[Doubt]]) -> None:
        self.inner, self.completion, self._selection = inner, completion, selection
        self.moments, self.range, self.has_influence = inner.moments, inner.range, inner.has_influence
        if not self.has_influence:
            self.spread = Spread(np.full(self.sample.groups, np.nan), excuse=_NO_INFLUENCE)

    def _value(self) -> Floats:
        value = self.inner.value
        if self.sample.has("least") and self.inner.definition.family == "ranking":
            # Merged rows tie, which biases average precision in proportion to the bins' size (Richardson).
            halved = self.sample.memo.recall("in halves", lambda: in_halves(self.sample))
            value = (2 * self._of(halved) - value).clip(*self.range)
        return np.where(self._is_refused, np.nan, value)

    @property
    def _obstacles(self) -> list[Doubt]:
        is_circular = self.is_borrowed & (self.inner.definition.family == "calibration")
        return [(self._is_blind, _BLIND), (self._lacks_a_class, _ONE_CLASS), (is_circular, _CIRCULAR)]

    @cached_property
    def _is_refused(self) -> Mask:
        return any_of(self._obstacles)

    def _of(self, sample: Sample) -> Floats:
        return type(self.inner)(self.inner.metric, Moments(sample, 1)).value

    @cached_property
    def no_skill(self) -> Floats:
        return np.where(self.completion.is_blind(self.completion.places.mass[2]), np.nan, self.inner.no_skill)

    def pooling_error(self) -> Floats:
        return self.inner.pooling_error()

    @property
    def leaves(self) -> Sequence[MetricEstimate]:
        return [self.inner]

    def __sub__(self, other: Estimate) -> Any:
        assert isinstance(other, SoftEstimate)
        return SoftDifference(self, other)

    @cached_property
    def _split(self) -> tuple[Floats, Floats]:
        if self.has_influence:
            return self.completion.split(np.nan_to_num(self.inner.influence(), posinf=0, neginf=0))
        return np.zeros(self.completion.whole.rows.height), self.completion.places.mass[2]

    def _leaning(self, where: Mask | bool = True) -> Floats:
        return self.completion.total(np.abs(self._split[1]) * where)

    @cached_property
    def _is_blind(self) -> Mask:
        if not self.completion.places.labels.any():
            return np.ones(self.sample.groups, bool)
        found = self.completion.is_blind(self._split[1])
        return found & ~self._is_harmless(np.logical_or(*self.completion.remote)) if found.any() else found

    @cached_property
    def _lacks_a_class(self) -> Mask:
        """Where it needs a class that no label has, and that only the curve's prior supplies."""
        curve, chance = self.completion.common.curves, self.completion.chance
        if bool(curve.positives[0]) == bool(curve.negatives[0]):
            return np.zeros(self.sample.groups, bool)
        return np.isnan(self._of(self.completion.completed(np.full_like(chance, curve.positives[0] > 0))))

    def _is_harmless(self, where: Mask) -> Mask:
        """Whatever the labels of those rows, they could not move it by a standard error."""
        if self.has_influence:
            # The fit's part of the error is left out, as it grows with those very rows.
            variance = Influence.of_rows(self._split[0], self.completion).variance(self.completion)
            return np.asarray(self._leaning(where) <= np.sqrt(variance))
        # Without an influence, try them all as positives and all as negatives.
        samples = (self.completion.completed(np.where(where, end, self.completion.chance)) for end in (1e-9, 1 - 1e-9))
        one, other = map(self._of, samples)
        return np.isclose(one, other, rtol=1e-3, atol=0)

    def _loadings(self, lender: Lender) -> Floats:
        chance, places = self.completion.chance, self.completion.places
        slope = self._split[1] * chance * (1 - chance) * lender.lends
        total = places.total if lender is self.completion.own else self.completion.total
        return lender.curves.loadings(np.column_stack([total(term * slope) for term in lender.basis]))

    @cached_property
    def parts(self) -> Influence:
        completion, own = self.completion, self.completion.own
        through_own = np.einsum("tn,nt->n", own.basis, self._loadings(own)[completion.places.group])
        rows = self._split[0] + through_own[completion.place] * completion.residuals(own.chance)
        if not completion.is_lent_to.any():
            return Influence.of_rows(rows, completion)
        return Influence(rows, self._loadings(completion.common), completion.common_scores)

    def influence(self) -> Floats:
        return self.parts.rows

    @cached_property
    def cluster_totals(self) -> pl.DataFrame:
        clusters = Clusters.of(self.completion.whole)
        return clusters.keys.with_columns(total=clusters.totals(self.influence()))

    @cached_property
    def seen_variance(self) -> Floats:
        return self.parts.variance(self.completion)

    @cached_property
    def _variance(self) -> Floats:
        lenders = self.completion.own, self.completion.common
        own, common = (each.curves.shortfall(self._loadings(each)) for each in lenders)
        return np.asarray(self.seen_variance + self.completion.of_strata(own) + common)

    @cached_property
    def error(self) -> Floats:
        return self.spread.error if self.spread else significant(np.sqrt(self._variance), self.value)

    @cached_property
    def _fit_share(self) -> Floats:
        """The share of the variance that comes with the labels."""
        completion = self.completion
        rows = np.where(completion.lacks_label, self.parts.rows, 0)
        without = Influence.of_rows(rows, completion).variance(completion)
        return np.asarray(np.nan_to_num(1 - without / self._variance).clip(0, 1) * self.is_estimated)

    @cached_property
    def _rarer_labels(self) -> Floats:
        """How many independent labels of its rarer class the curve rests on."""
        return np.where(self._leaning(self.completion.own.lends) > 0, *self.completion.rarer_labels)

    @cached_property
    def _with_error(self) -> MetricEstimate:
        """The family's own form of interval. To it, a fit from few labels is as an error from few resamples."""
        freedom = freedom_among(self._rarer_labels + 1) / self._fit_share**2
        return self.inner.with_spread(Spread(np.sqrt(self._variance), resamples=freedom + 1))

    @cached_property
    def freedom(self) -> Floats:
        return self._with_error.freedom

    def _bounds(self, z: Floats) -> Bounds:
        if not self.has_influence:
            return self.error, self.error
        lower, upper = (
            np.clip(each + self.value - self.inner.value, *self.range) for each in self._with_error.bounds(z)
        )
        ends, error = self.inner._ends(), self._with_error.interval_error
        if not isinstance(self.inner, CountEstimate):
            # The others cap their interval by what so many rows could vary, had they labels.
            least, most = within_bounds(self.value, self._with_error.reach(z), *ends)
            lower, upper = np.fmin(lower, least), np.fmax(upper, most)
        return self._unseen_label.widened((lower, upper), self.value, error, critical(z, self.freedom), ends)

    @cached_property
    def _unseen_label(self) -> Unseen:
        """Where labels are sparse, one speaks for many rows. A sample without a surprising one there flatters."""
        return Unseen.part(self.parts.dominant_step(self.completion) * self._fit_share, _UNSEEN_LABEL)

    @property
    def is_estimated(self) -> Mask:
        return np.asarray(self._leaning() > 0)

    @property
    def is_borrowed(self) -> Mask:
        return np.asarray(self._leaning(self.completion.common.lends) > 0)

    def biases(self) -> list[Doubt]:
        return [(where & self.is_estimated, why) for where, why in self._selection()]

    def doubts(self) -> list[Doubt]:
        return self._doubts

    @cached_property
    def _doubts(self) -> list[Doubt]:
        if not self.has_influence:
            return self.inner.doubts()
        completion = self.completion
        is_few = np.fmin(completion.bearing_labels(self._split[1]), self._rarer_labels) < _FEWEST_LABELS
        is_contested = self._leaning(completion.common.lends & completion.is_suspect) > 0
        is_disputed = self.is_borrowed & completion.groups_disagree
        return [
            (is_disputed, "the groups that have labels disagree on what a score means"),
            (is_contested, "the group's few labels speak against that curve"),
            (is_few & (self._fit_share > 0.5), "too few labelled rows bear on it"),
            *self.inner.doubts(),
        ]

    def notes(self) -> list[Note]:
        if not self.completion.places.labels.any():
            return [(True, "Cannot be estimated: no row has a label.")]
        own, common = self._leaning(self.completion.own.lends) > 0, self.is_borrowed
        sources = [(own & common, _BOTH), (own, _OWN), (common, _COMMON)]
        inner = [(where & ~self._is_refused, text) for where, text in self.inner.notes()]
        obstacles = first_that_applies(self._is_refused, self._obstacles)
        return [*obstacles, *first_that_applies(~np.isnan(self.value), sources), *inner]
