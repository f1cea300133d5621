"""One estimate from those of all the classes. A row's influence on it is the sum of the influences of its copies."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.sample import GROUP, Floats, Indices, Mask, Sample
from fourfold.errors import listing, say
from fourfold.inference.bias import bias_of, bias_of_weighting
from fourfold.inference.combination import SAME_MODELS, Combination, inverted_p
from fourfold.inference.counted import CountEstimate
from fourfold.inference.doubts import Doubt, one_cluster
from fourfold.inference.estimate import Estimate, MetricEstimate
from fourfold.inference.intervals import Bounds, critical, deviate
from fourfold.inference.measure import Method, estimates_of, with_errors
from fourfold.inference.notes import Note, first_that_applies, varies
from fourfold.metrics.declaration import higher_is_better

# From each part's values, with the classes along the last axis but one: the whole, and its slope in each of them.
Formula: TypeAlias = Callable[..., tuple[Floats, Sequence[Floats]]]
_KEPT_INFLUENCES = 3


class Copies:
    """The user's rows behind a sample that has a copy of each for every class in which it has a label."""

    def __init__(self, sample: Sample, names: Sequence[str]) -> None:
        self.names, self.groups, self._sample = names, sample.groups // len(names), sample
        unit = pl.col("unit")
        once = sample.rows.filter(unit.ne_missing(unit.shift())).with_columns(GROUP % self.groups, label=True)
        self.moments = Moments(replace(sample.with_rows(once, self.groups), keys=sample.keys.head(self.groups)), 2)
        self._influences: dict[Estimate, Floats] = {}
        self._drawn: dict[int, Moments] = {}

    @cached_property
    def _places(self) -> Indices | slice:
        """Where each copy lies in a table with a row for each of the user's, and a column for each class."""
        rows = self._sample.rows
        if rows.height == self.moments.sample.rows.height * len(self.names):
            return slice(None)
        place = pl.col("unit").rle_id().cast(pl.Int64) * len(self.names) + GROUP // self.groups
        return np.asarray(rows.select(place).to_series().to_numpy(), np.intp)

    def influence(self, part: Estimate, slopes: Floats) -> Floats:
        """`slopes` has a row for each class, or one for all."""
        own = self._influences.pop(part, None)
        if own is None:
            own = np.zeros((self.moments.sample.rows.height, len(self.names)))
            own.ravel()[self._places] = part.influence()
            # An undefined class has no say.
            own = own if np.isfinite(own.sum()) else np.nan_to_num(own, posinf=0, neginf=0)
        # Several averages ask in a row, and each influence is as large as the scores.
        self._influences = dict([*self._influences.items(), (part, own)][-_KEPT_INFLUENCES:])
        slopes = np.broadcast_to(np.nan_to_num(slopes, posinf=0, neginf=0), (len(self.names), self.groups))
        if self.groups == 1:
            return np.asarray(np.einsum("rc,c->r", own, slopes[:, 0]))
        return np.asarray(np.einsum("rc,rc->r", own, slopes.T[self.moments.sample.rows["group"].to_numpy()]))

    def drawn_together(self, part: MetricEstimate) -> MetricEstimate:
        """For resampling, in which all the copies of a row must come up equally often."""
        if id(sample := part.sample) not in self._drawn:
            self._drawn[id(sample)] = Moments(sample.with_rows(sample.rows.with_columns(origin="unit")), 1)
        return estimates_of(self._drawn[id(sample)], [part.metric])[0]


class Average(Estimate):
    """The first part is what the classes are judged by. Any others, such as their sizes, only weigh it."""

    def __init__(
        self,
        copies: Copies,
        formula: Formula,
        parts: Sequence[MetricEstimate],
        ends: tuple[float, float] | None = None,
        leaves_out: bool = True,
        forfeits: bool = False,
    ) -> None:
        """With `forfeits`, a model cannot raise the average by leaving a class undefined."""
        self._forfeits = forfeits and higher_is_better(parts[0].metric) is not None
        self.copies, self.formula, self.parts, self.leaves_out = copies, formula, parts, leaves_out
        self.moments, self.has_influence, self.range = copies.moments, parts[0].has_influence, ends or parts[0].range

    def by_class(self, values: Floats | Mask | bool) -> NDArray[Any]:
        return np.broadcast_to(values, self.parts[0].sample.groups).reshape(-1, self.copies.groups)

    def in_any_class(self, where: Mask | bool) -> Mask:
        return np.asarray(self.by_class(where).any(axis=0))

    @cached_property
    def is_forfeited(self) -> Mask:
        return self.by_class(self._forfeits and self.parts[0].is_forfeited)

    @property
    def _forfeit(self) -> float:
        """What such a class counts as."""
        return 0.0 if higher_is_better(self.parts[0].metric) else self.parts[0].range[1]

    def _of_classes(self, judged: Floats, *others: Floats) -> tuple[Floats, Sequence[Floats]]:
        value, slopes = self.formula(np.where(self.is_forfeited, self._forfeit, judged), *others)
        return np.where(self.is_forfeited.any(axis=0) & np.isinf(self._forfeit), np.nan, value), slopes

    @cached_property
    def _applied(self) -> tuple[Floats, Sequence[Floats]]:
        return self._of_classes(*(self.by_class(part.value) for part in self.parts))

    @property
    def forfeited_room(self) -> Floats:
        """How far down and up it could lie, since the true value of a forfeited class may be any."""
        room = np.abs(np.subtract(self.parts[0].range, self._forfeit))
        return np.asarray(np.nan_to_num(np.outer(room, (self.weights * self.is_forfeited).sum(axis=0)), posinf=0))

    @property
    def weights(self) -> Floats:
        return np.nan_to_num(self._applied[1][0], posinf=0, neginf=0)

    def _value(self) -> Floats:
        return np.clip(self._applied[0], *self.range)

    @cached_property
    def no_skill(self) -> Floats:
        is_used = ~np.isnan(self.parts[0].value)
        first, *others = (part.no_skill for part in self.parts)
        value = self.formula(*map(self.by_class, (np.where(is_used, first, np.nan), *others)))[0]
        return np.where(np.abs(value) < 1e-14, 0, value)

    def influence(self) -> Floats:
        return np.asarray(sum(map(self.copies.influence, self.parts, self._applied[1])))

    @cached_property
    def leaves(self) -> Sequence[MetricEstimate]:
        return [self.copies.drawn_together(part) for part in self.parts]

    def from_leaves(self, values: Sequence[Floats]) -> Floats:
        return self._of_classes(*(each.reshape(-1, *self.weights.shape) for each in values))[0].ravel()

    def informing_rows(self) -> list[pl.Expr]:
        return [pl.lit(True)]

    def __sub__(self, other: Estimate) -> Combination:
        return _Difference(self, other) if isinstance(other, Average) else super().__sub__(other)

    @cached_property
    def bias(self) -> Floats:
        """It is as large as a class's, while the error shrinks with every further class."""
        if not self.has_influence:
            return np.asarray((self.spread.bias if self.spread else np.nan) + 0 * self.value)
        biases = self.weights * self.by_class(bias_of(self.parts[0]))
        if len(self.parts) > 1:
            biases += self.by_class(bias_of_weighting(self.parts[0]))
        return np.asarray(np.nansum(biases, axis=0))

    def _bounds(self, z: Floats) -> Bounds:
        lower, upper = _interval(self, self.parts[0], self.weights, self.bias, self.forfeited_room, z)
        if self.has_influence or not self.spread or self.spread.excuse:
            return lower, upper
        # Noise lifts a maximum or a distance by more than resamples show. Each class's own interval allows for that.
        down = _reaches(self._resampled_classes, _for_each_class(z, self.weights))[0].reshape(self.weights.shape)
        return np.minimum(lower, self.value - (self.weights * down).sum(axis=0)), upper

    @cached_property
    def _resampled_classes(self) -> Estimate:
        assert self.spread
        return with_errors(self.parts[:1], Method(int(self.spread.resamples)))[0]

    def doubts(self) -> list[Doubt]:
        """Those of the classes that make up most of its width."""
        found, part = [one_cluster(self.informants.count)], self.parts[0]
        if self.has_influence:
            widths = (self.weights * _reaches(part, deviate(0.025)).sum(axis=0).reshape(self.weights.shape)) ** 2
            for where, why in part.doubts():
                found.append(((widths * self.by_class(where)).sum(axis=0) > widths.sum(axis=0) / 2, why))
        return found

    def notes(self) -> list[Note]:
        part, is_defined = self.parts[0], ~np.isnan(self.value)
        is_absent = self.by_class(np.isnan(part.value)) & ~self.is_forfeited & self.leaves_out
        causes: list[Note] = [(~self.in_any_class(np.logical_not(where)), text) for where, text in part.why_undefined()]
        causes.insert(
            0, self._naming(self.is_forfeited, "Undefined, as the model's decisions leave {classes} without a value.")
        )
        notes = first_that_applies(~is_defined, [*causes, (True, "Undefined for these counts.")])
        notes.append(self._naming(is_absent & is_defined, "Left out, undefined: {classes}."))
        forfeited = f"Counted as {self._forfeit:g}, since the model's decisions leave it undefined: {{classes}}."
        notes.append(self._naming(self.is_forfeited & is_defined, forfeited))
        caveats = ((where, text) for where, text in part.caveats() if not varies(text))
        return [*notes, *((is_defined & self.in_any_class(where), text) for where, text in caveats)]

    def _naming(self, chosen: Mask, template: str) -> Note:
        concerned, lists = np.asarray(chosen.any(axis=0)), np.full(self.copies.groups, "", object)
        lists[concerned] = [listing(compress(self.copies.names, each)) for each in chosen.T[concerned]]
        return concerned, say(template, classes=lists)


class _Difference(Combination):
    """Between the averages of two models on the same rows."""

    def __init__(self, model: Average, reference: Average) -> None:
        super().__init__([model, reference], [1, -1], of_logs=False)
        self.model, self.reference, self.of_classes = model, reference, model.parts[0] - reference.parts[0]

    def row_freedom(self) -> Floats:
        return self.model.row_freedom()

    @cached_property
    def is_trivial(self) -> Mask:
        is_same = self.of_classes.is_trivial | np.all([np.isnan(each.value) for each in self.of_classes.parts], axis=0)
        return np.asarray(self.model.by_class(is_same).all(axis=0) & (self.value == 0))

    def bounds(self, z: Floats) -> Bounds:
        weights = (self.model.weights + self.reference.weights) / 2
        if self.has_influence:
            bias = self.model.bias - self.reference.bias
        else:
            bias = np.asarray(self.spread.bias if self.spread else np.nan)
        room = self.model.forfeited_room + self.reference.forfeited_room[::-1]
        bounds = np.where(self.moments.clusters > 1, _interval(self, self.of_classes, weights, bias, room, z), np.nan)
        lower, upper = np.where(self.is_trivial, 0, bounds)
        return lower, upper

    def p_value(self, z: Floats, /) -> Floats:
        return inverted_p(self, z)

    def notes(self) -> list[Note]:
        own, theirs = self.model.notes(), self.reference.notes()
        differs = self.model.in_any_class(np.not_equal(*(np.isnan(each.value) for each in self.of_classes.parts)))
        theirs = [(where & differs, say("Reference: {cause}", cause=text)) for where, text in theirs]
        return [*own, *theirs, (self.is_trivial, SAME_MODELS)]


def _for_each_class(z: Floats, weights: Floats) -> Floats:
    return np.tile(z, len(weights)) if np.size(z) > 1 else z


def _reaches(of_classes: Estimate, z: Floats) -> Floats:
    """How far each class's own interval goes down and up. One that has none could lie anywhere in its range."""
    low, high = of_classes.range
    lower, upper = of_classes.bounds(z)
    reaches = [of_classes.value - np.where(np.isnan(lower), low, lower)]
    reaches += [np.where(np.isnan(upper), high, upper) - of_classes.value]
    return np.nan_to_num(reaches, posinf=0, neginf=0)


def _interval(whole: Estimate, of_classes: Estimate, weights: Floats, bias: Floats, room: Floats, z: Floats) -> Bounds:
    """Student's interval, widened on each side for the bias and for what the classes' own intervals know.

    A small class can lack its misses altogether, and then shows no variance. Its own interval allows for that. Over
    many classes such luck evens out, so those allowances add up only as the root of their squares.
    """
    factor = critical(z, whole.freedom)
    squares = np.tile((factor * whole.interval_error) ** 2, (2, 1))
    if whole.has_influence:
        error = np.nan_to_num(of_classes.error, posinf=0).reshape(weights.shape) * weights * factor
        unbiased = error**2 * _small_class_factor(of_classes).reshape(weights.shape)
        of_each = _for_each_class(z, weights)
        excess = np.maximum((_reaches(of_classes, of_each).reshape(2, *weights.shape) * weights) ** 2 - unbiased, 0)
        squares += (unbiased - error**2).sum(axis=0) + np.linalg.norm(excess, axis=1)
    squares += room**2
    down, up = np.sqrt(np.where(squares.sum(axis=0) > 0, squares, np.nan)) + np.maximum([bias, -bias], 0)
    return np.maximum(whole.value - down, whole.range[0]), np.minimum(whole.value + up, whole.range[1])


def _small_class_factor(of_classes: Estimate) -> Floats:
    """By this much a class's own rows understate its variance. Ranking metrics and losses allow for that already."""
    of_clusters = np.nan_to_num((of_classes.interval_error / of_classes.error) ** 2, nan=1, posinf=1)
    if not isinstance(of_classes.leaves[0], CountEstimate) or of_classes.sample.has("cluster"):
        return np.asarray(of_clusters)
    size = np.maximum(of_classes.moments.effective_classes[0], 2)
    return np.asarray(size / (size - 1))
