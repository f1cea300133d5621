"""The paired difference between two models whose labels are partly estimated."""

from typing import TYPE_CHECKING

import numpy as np

from fourfold.cached import cached_property
from fourfold.data.sample import SCORE, Floats, Mask
from fourfold.errors import say
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import Estimate, significant
from fourfold.inference.intervals import Bounds, two_sided_p
from fourfold.inference.notes import Note

if TYPE_CHECKING:
    from fourfold.inference.unlabelled.soft import SoftEstimate


class SoftDifference(Estimate):
    """Of two models on the same rows, each completed by its own curves."""

    def __init__(self, one: "SoftEstimate", other: "SoftEstimate") -> None:
        self.parts, self.range = (one, other), (-np.inf, np.inf)
        self.moments, self.has_influence, self.spread = one.moments, one.has_influence, one.spread

    def _value(self) -> Floats:
        return np.asarray(self.parts[0].value - self.parts[1].value)

    def influence(self) -> Floats:
        return np.asarray(self.parts[0].influence() - self.parts[1].influence())

    @cached_property
    def error(self) -> Floats:
        one, other = self.parts
        inflation = (one.error**2 + other.error**2) / (one.seen_variance + other.seen_variance)
        return significant(np.sqrt((one.parts - other.parts).variance(one.completion) * inflation), one.value)

    @cached_property
    def interval_error(self) -> Floats:
        return np.asarray(self.error * self.parts[0].interval_error / self.parts[0].error)

    @cached_property
    def freedom(self) -> Floats:
        return np.minimum(*(each.freedom for each in self.parts)) if self.has_influence else self.error

    @cached_property
    def is_trivial(self) -> Mask:
        one, other = (each.sample.rows.select(SCORE, flagged=each.sample.scoring.flagged(SCORE)) for each in self.parts)
        return np.asarray((self.value == 0) & one.equals(other))

    def _bounds(self, z: Floats) -> Bounds:
        lower, upper = np.where(self.is_trivial, 0, super()._bounds(z))
        return lower, upper

    def p_value(self, _z: Floats, /) -> Floats:
        p = two_sided_p(self.value / np.where(self.error > 0, self.interval_error, np.nan), self.freedom)
        return np.where(self.value == 0, 1, p)

    def doubts(self) -> list[Doubt]:
        return [doubt for each in self.parts for doubt in each.doubts()]

    def biases(self) -> list[Doubt]:
        return [bias for each in self.parts for bias in each.biases()]

    @property
    def is_borrowed(self) -> Mask:
        return np.asarray(self.parts[0].is_borrowed | self.parts[1].is_borrowed)

    def notes(self) -> list[Note]:
        one, other = self.parts
        is_theirs = np.isnan(other.value) & ~np.isnan(one.value)
        theirs = [(where & is_theirs, say("Reference: {cause}", cause=text)) for where, text in other.notes()]
        return [*((where & ~is_theirs, text) for where, text in one.notes()), *theirs]
