"""A metric of the completed rows, with an error that allows for the fit of their chances."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.counts.nearby import in_halves
from fourfold.data.sample import LABEL, SCORE, Floats, Mask, Sample
from fourfold.errors import say
from fourfold.inference.core.clusters import freedom_among
from fourfold.inference.core.distributions import Bounds, two_sided_p
from fourfold.inference.core.estimate import Estimate, Influence, Support
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.links import Link
from fourfold.inference.core.spread import spread_of
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.forms.paired import sides_of
from fourfold.inference.forms.unseen import Unseen
from fourfold.inference.labels.completion import Completion, CurveAssignment
from fourfold.inference.labels.influence import CurveInfluence
from fourfold.inference.notes import Note, any_applies, doubt, first_that_applies, only, undefined
from fourfold.metrics.declaration import Metric, definition_of

_OWN = "Estimated from the group's own calibration curve, assuming that rows of equal score are alike, labelled or not."
_COMMON = (
    "Estimated from the calibration curve of all the model's labelled rows, assuming that a score means the same here."
)
_BOTH = (
    "Estimated from the group's own calibration curve, and beyond its labels from that of all the model's labelled "
    "rows, assuming that a score means the same in rows without a label."
)
_BEYOND_LABELS = "Cannot be estimated: it leans on rows that score where no labelled row does. Label some of those."
_ONE_CLASS = "Cannot be estimated: all the labels are of one class."
_CIRCULAR = "Cannot be estimated: calibration needs labels of the group's own, over all its scores."
_NO_INFLUENCE = say("No interval: it takes resampling, which cannot allow for estimated labels.")


def depends_on_labels(metric: Metric[...], sample: Sample) -> bool:
    """Where an abstention counts as wrong, even the decision does."""
    return definition_of(metric).reads_label or sample.has("answered")


def with_estimated_labels(naive: Estimate, completion: Completion, biases: Callable[[], list[Note]]) -> Estimate:
    """`naive` takes the completed rows for known ones. It is right about the value, and not about the error."""
    assert naive.support
    fit = _LabelFit(naive, completion)
    is_refused = any_applies(fit.obstacles, len(naive.value))
    value = np.where(is_refused, np.nan, fit.value())

    def notes() -> list[Note]:
        if not completion.bins.labels.any():
            return [undefined(True, "Cannot be estimated: no row has a label.")]
        own, common = fit.depends_on(completion.own.applies), fit.is_borrowed
        sources = [
            Note(own & common, _BOTH, "borrowed"),
            Note(own, _OWN, "estimated"),
            Note(common, _COMMON, "borrowed"),
        ]
        return [
            *first_that_applies(True, fit.obstacles),
            *first_that_applies(~np.isnan(value), sources),
            *only(naive.notes(), ~is_refused),
            *only(biases(), own | common),
        ]

    def no_skill() -> Floats:
        assert naive.no_skill
        return np.where(completion.is_beyond_labels(completion.bins.mass[2]), np.nan, naive.no_skill())

    return replace(
        naive,
        value=value,
        form=_EstimatedForm(fit),
        notes=cache(notes),
        no_skill=no_skill,
        influence=naive.influence
        and Influence(completion.whole, lambda _: fit.influence.rows, total_variance=lambda: fit.variance),
        support=replace(naive.support, fit_freedom=fit.freedom),
        resampling=None,
        estimator=None,
    )


class _LabelFit:
    """How one estimate depends on the curves that filled in its labels."""

    def __init__(self, naive: Estimate, completion: Completion) -> None:
        assert naive.estimator
        self.naive, self.estimator, self.completion = naive, naive.estimator, completion

    def value(self) -> Floats:
        sample = self.naive.sample
        if not (sample.has("least") and self.estimator.definition.family == "ranking"):
            return self.naive.value
        # Merged rows tie, which biases average precision in proportion to the bins' size (Richardson extrapolation).
        halved = sample.memo.recall("in halves", lambda: in_halves(sample))
        return (2 * self._value_on(halved) - self.naive.value).clip(*self.naive.range)

    def _value_on(self, sample: Sample) -> Floats:
        return type(self.estimator)(self.estimator.metric, Moments(sample, 1)).value

    @cached_property
    def _split(self) -> tuple[Floats, Floats]:
        """See `Completion.split`."""
        if influence := self.naive.influence:
            of_rows = influence.of_rows(not influence.sample.has("cluster"))
            rows, bins = self.completion.split(np.nan_to_num(of_rows, posinf=0, neginf=0))
            # Otherwise rounding would pass for a sensitivity.
            return rows, bins * depends_on_labels(self.estimator.metric, self.completion.whole)
        return np.zeros(self.completion.whole.rows.height), self.completion.bins.mass[2]

    @property
    def label_sensitivity(self) -> Floats:
        return self._split[1]

    def _sensitivity_to(self, bins: Mask | bool) -> Floats:
        return self.completion.total(np.abs(self.label_sensitivity) * bins)

    def depends_on(self, bins: Mask | bool) -> Mask:
        """The groups whose value the unlabelled rows in these bins can move."""
        return np.asarray(self._sensitivity_to(bins) > 0)

    @property
    def is_borrowed(self) -> Mask:
        return self.depends_on(self.completion.common.applies)

    @cached_property
    def obstacles(self) -> list[Note]:
        is_circular = self.is_borrowed & (self.estimator.definition.family == "calibration")
        causes = {_BEYOND_LABELS: self._is_beyond_labels(), _ONE_CLASS: self._lacks_a_class(), _CIRCULAR: is_circular}
        return [undefined(where, text) for text, where in causes.items()]

    def _is_beyond_labels(self) -> Mask | bool:
        if not self.completion.bins.labels.any():
            return True
        found = self.completion.is_beyond_labels(self.label_sensitivity)
        return found & ~self._is_harmless(np.logical_or(*self.completion.remote)) if found.any() else found

    def _lacks_a_class(self) -> Mask | bool:
        """Where it needs a class that no label has, and that only the curve's prior supplies."""
        completion = self.completion
        has_positives, has_negatives = completion.has_labels_of
        if not (is_lopsided := has_positives != has_negatives).any():
            return False
        chance = np.where(completion.per_bin(is_lopsided), completion.per_bin(has_positives), completion.chance)
        return np.asarray(is_lopsided & np.isnan(self._value_on(completion.completed(chance))))

    def _is_harmless(self, bins: Mask) -> Mask:
        """Whatever the labels of those rows, they could not move it by a standard error."""
        completion = self.completion
        if self.naive.influence:
            # The fit's part of the error is left out, as it grows with those very rows.
            variance = CurveInfluence.of_rows(self._split[0], completion).variance(completion)
            return np.asarray(self._sensitivity_to(bins) <= np.sqrt(variance))
        # Without an influence, try them all as positives and all as negatives.
        one, other = (
            self._value_on(completion.completed(np.where(bins, end, completion.chance))) for end in (1e-9, 1 - 1e-9)
        )
        return np.isclose(one, other, rtol=1e-3, atol=0)

    def _loadings(self, assignment: CurveAssignment) -> Floats:
        chance, bins = self.completion.chance, self.completion.bins
        slope = self.label_sensitivity * chance * (1 - chance) * assignment.applies
        if assignment is self.completion.own:
            return assignment.curves.loadings(np.column_stack([bins.total(term * slope) for term in assignment.basis]))
        slopes = [[self.completion.total(term * slope) for term in basis] for basis in self.completion.common_basis]
        return assignment.curves.loadings(np.moveaxis(np.array(slopes), -1, 0))

    @cached_property
    def influence(self) -> CurveInfluence:
        completion, own = self.completion, self.completion.own
        through_own = np.einsum("tn,nt->n", own.basis, self._loadings(own)[completion.bins.group])
        rows = self._split[0] + through_own[completion.bin_index] * completion.residuals(own.chance)
        if not completion.borrows.any():
            return CurveInfluence.of_rows(rows, completion)
        loadings = self._loadings(completion.common).reshape(completion.whole.groups, -1)
        return CurveInfluence(rows, loadings, completion.common_scores)

    @cached_property
    def seen_variance(self) -> Floats:
        return self.influence.variance(self.completion)

    @cached_property
    def variance(self) -> Floats:
        """With what the curves expect of the residuals beyond what those show."""
        own, common = (
            each.curves.shortfall(self._loadings(each)) for each in (self.completion.own, self.completion.common)
        )
        return np.asarray(self.seen_variance + self.completion.of_strata(own) + common.sum(axis=1))

    @cached_property
    def fit_share(self) -> Floats:
        """The share of the variance that comes with the labels."""
        completion = self.completion
        without = CurveInfluence.of_rows(np.where(completion.lacks_label, self.influence.rows, 0), completion)
        share = np.nan_to_num(1 - without.variance(completion) / self.variance).clip(0, 1)
        return np.asarray(share * self.depends_on(True))

    @cached_property
    def rarer_labels(self) -> Floats:
        """How many independent labels of its rarer class the curve rests on."""
        return np.where(self.depends_on(self.completion.own.applies), *self.completion.rarer_labels)

    def freedom(self) -> Floats:
        return freedom_among(self.rarer_labels + 1) / self.fit_share**2


class _EstimatedForm(IntervalForm):
    """The family's own form of interval, with the larger error."""

    excuse = _NO_INFLUENCE

    def __init__(self, fit: _LabelFit) -> None:
        self.fit = fit

    def _naive(self, of: Inference) -> Inference:
        return of.memo.recall("naive", lambda: Inference(self.fit.naive, of.spread))

    def limits(self, of: Inference, z: Floats) -> Bounds:
        fit, naive = self.fit, self._naive(of)
        if not of.estimate.influence:
            return of.spread.error, of.spread.error
        ends = fit.naive.form.ends(fit.naive)
        lower, upper = (np.clip(each + of.value - naive.value, *of.estimate.range) for each in naive.bounds(z))
        if not isinstance(fit.estimator, CountEstimator):
            # The others cap their interval by what so many rows could vary, had they labels.
            least, most = Link(*ends).interval(of.value, of.reach(z))
            lower, upper = np.fmin(lower, least), np.fmax(upper, most)
        return self._unseen_label.widened((lower, upper), of.value, of.spread.adjusted_error, of.critical(z), ends)

    @cached_property
    def _unseen_label(self) -> Unseen:
        """Where labels are sparse, one speaks for many rows. A sample without a surprising one there flatters."""
        fit = self.fit
        return Unseen.part(fit.influence.dominant_step(fit.completion) * fit.fit_share, tuning.UNSEEN_LABEL)

    def doubts(self, of: Inference) -> list[Note]:
        fit, completion = self.fit, self.fit.completion
        if not of.estimate.influence:
            return []
        labels = np.fmin(completion.bearing_labels(fit.label_sensitivity), fit.rarer_labels)
        return [
            doubt(
                fit.is_borrowed & completion.groups_disagree,
                "the same score means different risks in different groups",
            ),
            doubt(
                fit.depends_on(completion.common.applies & completion.is_suspect),
                "the group's few labels speak against that curve",
            ),
            doubt((labels < tuning.FEWEST_BEARING_LABELS) & (fit.fit_share > 0.5), "too few labelled rows bear on it"),
            *self._naive(of).doubts(),
        ]

    def paired(self, usual: Estimate, model: Estimate, reference: Estimate, /) -> Estimate:
        """Each model is completed by its own curves."""
        assert isinstance(reference.form, _EstimatedForm)
        one, other = self.fit, reference.form.fit

        def variance() -> Floats:
            inflation = (one.variance + other.variance) / (one.seen_variance + other.seen_variance)
            return np.asarray((one.influence - other.influence).variance(one.completion) * inflation)

        def freedom(usual: Floats) -> Floats:
            return np.minimum(spread_of(model).freedom, spread_of(reference).freedom) if model.influence else usual

        def is_trivial() -> Mask:
            mine, theirs = (
                each.rows.select(SCORE, each.scoring.flagged(SCORE).alias("flagged"))
                for each in (model.sample, reference.sample)
            )
            return np.asarray((usual.value == 0) & mine.equals(theirs))

        both_classes = [(model.moments, LABEL), (model.moments, ~LABEL)]
        return replace(
            usual,
            form=_DifferenceForm(model, reference),
            influence=usual.influence and replace(usual.influence, total_variance=variance),
            support=Support(lambda: both_classes, freedom),
            is_trivial=is_trivial,
        )


class _DifferenceForm(IntervalForm):
    excuse = _NO_INFLUENCE

    def __init__(self, model: Estimate, reference: Estimate) -> None:
        self._sides = model, reference

    def p_value(self, of: Inference, _: Floats, /) -> Floats:
        ratio = of.value / np.where(of.spread.error > 0, of.spread.adjusted_error, np.nan)
        return np.where(of.value == 0, 1, two_sided_p(ratio, of.spread.freedom))

    def doubts(self, of: Inference) -> list[Note]:
        return [doubt for side in sides_of(of, self._sides) for doubt in side.doubts()]
