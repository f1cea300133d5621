"""The interval of an average over classes, and of the difference between two."""

from dataclasses import dataclass, replace

import numpy as np

from fourfold.cached import cached_property
from fourfold.data.sample import Floats, Mask, undefined_with
from fourfold.errors import say
from fourfold.inference.combining.bias import bias_of, bias_of_weighting
from fourfold.inference.combining.difference import difference
from fourfold.inference.core.distributions import Bounds, deviate
from fourfold.inference.core.doubts import one_cluster
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.methods import Method, infer
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.forms.paired import PairedForm
from fourfold.inference.notes import Note

_NO_UNITS = say("No interval: a tally does not keep the classes of a row together.")
_NO_INFLUENCE = say("No interval: it takes resampling, which cannot allow for estimated labels.")


@dataclass(frozen=True, eq=False)
class Weighting:
    """How an average depends on its classes."""

    of_classes: Estimate
    # Its slope in each: a row for each class, and a column for each group.
    weights: Floats
    # How far down and up it could lie on account of classes that have no value of their own.
    room: Floats
    # Whether the weights follow the classes' sizes.
    is_by_size: bool = False

    @cached_property
    def inference(self) -> Inference:
        return infer([self.of_classes])[0]

    def by_class(self, values: Floats | Mask | bool) -> Floats:
        return np.broadcast_to(values, self.weights.size).reshape(self.weights.shape)

    @cached_property
    def bias(self) -> Floats:
        """It is as large as a class's, while the error shrinks with every further class."""
        biases = self.weights * self.by_class(bias_of(self.inference))
        if self.is_by_size:
            biases += self.by_class(bias_of_weighting(self.inference))
        return np.asarray(np.nansum(biases, axis=0))

    def reaches(self, of_classes: Inference, z: Floats) -> Floats:
        """How far each class's own interval moves the average down and up. A class without one could lie anywhere."""
        low, high = of_classes.estimate.range
        lower, upper = of_classes.bounds(np.tile(z, len(self.weights)) if np.size(z) > 1 else z)
        ends = np.where(np.isnan(lower), low, lower), np.where(np.isnan(upper), high, upper)
        found = np.nan_to_num([of_classes.value - ends[0], ends[1] - of_classes.value], posinf=0, neginf=0)
        found = found.reshape(2, *self.weights.shape)
        # A class that lowers the whole does so by its upper bound.
        return np.asarray(np.where(self.weights < 0, found[::-1], found) * np.abs(self.weights))

    def interval(self, whole: Inference, bias: Floats, is_of_counts: bool, z: Floats) -> Bounds:
        """Student's interval, widened on each side for the bias and for what the classes' own intervals know.

        A small class can lack its misses altogether, and then shows no variance. Its own interval allows for that.
        Over many classes such luck evens out, so those allowances add up only as the root of their squares.
        """
        factor, (low, high) = whole.critical(z), whole.estimate.range
        squares = np.tile((factor * whole.spread.adjusted_error) ** 2, (2, 1)) + self.room**2
        if whole.estimate.influence:
            error = self.by_class(np.nan_to_num(self.inference.spread.error, posinf=0)) * self.weights * factor
            unbiased = error**2 * self.by_class(_small_class_factor(self.inference, is_of_counts))
            excess = np.maximum(self.reaches(self.inference, z) ** 2 - unbiased, 0)
            squares += (unbiased - error**2).sum(axis=0) + np.linalg.norm(excess, axis=1)
        elif whole.spread.resampled:
            bias = undefined_with(np.asarray(whole.spread.resampled.bias), whole.value)
        down, up = np.sqrt(np.where(squares.sum(axis=0) > 0, squares, np.nan)) + np.maximum([bias, -bias], 0)
        return np.maximum(whole.value - down, low), np.minimum(whole.value + up, high)


def _small_class_factor(of_classes: Inference, is_of_counts: bool) -> Floats:
    """By this much a class's own rows understate its variance. Ranking metrics and losses allow for that already."""
    if not is_of_counts or of_classes.sample.has("cluster"):
        return np.asarray(
            np.nan_to_num((of_classes.spread.adjusted_error / of_classes.spread.error) ** 2, nan=1, posinf=1)
        )
    size = np.maximum(of_classes.estimate.moments.effective_classes[0], 2)
    return np.asarray(size / (size - 1))


class AverageForm(IntervalForm):
    def __init__(self, weighting: Weighting, has_units: bool) -> None:
        self.weighting, self.excuse = weighting, _NO_INFLUENCE if has_units else _NO_UNITS
        self.is_of_counts = isinstance(weighting.of_classes.estimator, CountEstimator)

    def limits(self, of: Inference, z: Floats) -> Bounds:
        weighting, resampled = self.weighting, of.spread.resampled
        lower, upper = weighting.interval(of, weighting.bias, self.is_of_counts, z)
        if of.estimate.influence or not resampled or resampled.excuse:
            return lower, upper
        # Noise lifts a maximum or a distance by more than resamples show. Each class's own interval allows for that.
        (own,) = of.memo.recall("classes", lambda: infer([weighting.of_classes], Method(int(resampled.resamples))))
        return np.minimum(lower, of.value - weighting.reaches(own, z)[0].sum(axis=0)), upper

    def doubts(self, of: Inference) -> list[Note]:
        """Those of the classes that make up most of its width."""
        found, weighting = [one_cluster(of.spread.clusters.count)], self.weighting
        if of.estimate.influence:
            widths = weighting.reaches(weighting.inference, deviate(0.025)).sum(axis=0) ** 2
            for note in weighting.inference.doubts():
                found.append(
                    replace(note, where=(widths * weighting.by_class(note.where)).sum(axis=0) > widths.sum(axis=0) / 2)
                )
        return found

    def paired(self, usual: Estimate, model: Estimate, reference: Estimate, /) -> Estimate:
        theirs = reference.form
        assert isinstance(theirs, AverageForm)
        sides = self.weighting.of_classes, theirs.weighting.of_classes
        weights = (self.weighting.weights + theirs.weighting.weights) / 2
        weighting = Weighting(difference(*sides), weights, self.weighting.room + theirs.weighting.room[::-1])

        def is_trivial() -> Mask:
            is_same = weighting.of_classes.where_trivial() | np.all([np.isnan(each.value) for each in sides], axis=0)
            return np.asarray(weighting.by_class(is_same).all(axis=0) & (usual.value == 0))

        return replace(usual, form=_DifferenceForm(model, reference, weighting, (self, theirs)), is_trivial=is_trivial)


class _DifferenceForm(PairedForm):
    def __init__(
        self, model: Estimate, reference: Estimate, weighting: Weighting, forms: tuple[AverageForm, AverageForm]
    ) -> None:
        super().__init__(model, reference)
        self._weighting, self._forms, self.excuse = weighting, forms, forms[0].excuse

    def limits(self, of: Inference, z: Floats) -> Bounds:
        own, theirs = self._forms
        return self._weighting.interval(of, own.weighting.bias - theirs.weighting.bias, own.is_of_counts, z)

    def p_value(self, of: Inference, z: Floats, /) -> Floats:
        return IntervalForm.p_value(self, of, z)
