"""The AUC of every segment's rest, with DeLong's variance, from one sort.

A segment has rows in only some of its family's steps. Between two of those, what it takes from the running counts is
constant, so a sum over that stretch follows from running sums over the family.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.counts.order import placed
from fourfold.counts.steps import step_of_each_row, steps
from fourfold.counts.walk import running_within
from fourfold.data.sample import Floats, Indices, Sample, floats
from fourfold.inference.ordered import RankingEstimate
from fourfold.inference.unseen import excess_of_negatives
from fourfold.metrics.declaration import Metric


@dataclass(frozen=True)
class _Amount:
    """In each step of the families, and at each touch."""

    whole: Floats
    own: Floats


class _Touches:
    """A touch is a step in which a segment has rows. They come by segment, and then by falling score."""

    def __init__(self, sample: Sample, family: Indices) -> None:
        self._sample, self._family = sample, family
        whole = sample.regrouped(sample.per_row(pl.Series(family, dtype=pl.UInt32)), int(family.max()) + 1)
        merged, rows = steps(whole).rows, placed(sample)
        self._positions, self._label = rows.positions, rows.label
        step = step_of_each_row(whole, merged)[rows.positions]
        group = np.arange(sample.groups).repeat(np.diff(rows.borders))
        is_first = np.append(True, (step[1:] != step[:-1]) | (group[1:] != group[:-1]))
        self._touch, self.step, self.group = is_first.cumsum() - 1, step[is_first], group[is_first]
        self._steps = merged["group"].to_numpy().searchsorted(np.arange(whole.groups + 1))
        self._starts = self.group.searchsorted(np.arange(sample.groups + 1))

    def amounts(self, of_rows: Floats) -> tuple[_Amount, _Amount]:
        """Those of the positives, and of the negatives."""
        sums = _as_floats(np.bincount(2 * self._touch + self._label, of_rows[self._positions], 2 * len(self.step)))
        positives, negatives = (
            _Amount(_as_floats(np.bincount(self.step, own, self._steps[-1])), own) for own in (sums[1::2], sums[::2])
        )
        return positives, negatives

    def per_segment(self, of_touches: Floats) -> Floats:
        return _as_floats(np.bincount(self.group, of_touches, self._sample.groups))

    def per_family(self, of_steps: Floats) -> Floats:
        return _as_floats(np.add.reduceat(of_steps, self._steps[:-1])[self._family])

    def misplaced(self, weight: _Amount, other: _Amount, above: bool, centre: Floats, power: int) -> Floats:
        """For each rest, Σ weight × (the `other` class above it, or else below it, less `centre`) ** power."""
        whole, own = running_within(other.whole, self._steps), running_within(other.own, self._starts)
        last, shift = self._starts[1:] - 1, centre[self.group]
        # A stretch of untouched steps comes before each touch, and after a segment's last.
        at_step, at_touch = whole - other.whole / 2, own - other.own / 2
        before_touch, after_all = own - other.own, own[last]
        if not above:
            at_step = whole[self._steps[1:] - 1].repeat(np.diff(self._steps)) - at_step
            at_touch, before_touch = after_all[self.group] - at_touch, after_all[self.group] - before_touch
            after_all = 0 * after_all
        left = weight.whole[self.step] - weight.own
        found = self.per_segment(left * (at_step[self.step] - at_touch - shift) ** power)
        for order, times in enumerate({1: (1, 1), 2: (1, 2, 1)}[power]):
            terms = weight.whole * at_step**order
            running = running_within(terms, self._steps)
            reached, total = running[self.step], running[self._steps[1:] - 1][self._family]
            earlier = np.append(0, reached[:-1])
            earlier[self._starts[:-1]] = 0
            between = (reached - terms[self.step] - earlier) * (-before_touch - shift) ** (power - order)
            beyond = (total - reached[last]) * (-after_all - centre) ** (power - order)
            found += times * (self.per_segment(between) + beyond)
        # Less than this is what rounding leaves of nothing.
        return np.where(found < 1e-13 * total, 0, found)


def _as_floats(values: object) -> Floats:
    return np.asarray(values, np.float64)


class RestOfPairs(RankingEstimate):
    """It counts the pairs in the wrong order. Those are few for a good model, so that few digits are lost."""

    def __init__(self, metric: Metric[...], moments: Moments, family: Indices) -> None:
        super().__init__(metric, moments)
        self._touches = moments.memo.recall("touches", lambda: _Touches(moments.sample, family))
        self._span = self.range[1] - self.range[0]

    @cached_property
    def _masses(self) -> tuple[_Amount, _Amount]:
        return self._touches.amounts(floats(self.sample.rows.select(self.sample.mass).to_series()))

    @cached_property
    def _wrong_share(self) -> Floats:
        positives, negatives = self.moments.by_class("mass")
        wrong = self._touches.misplaced(*self._masses, True, np.zeros(self.sample.groups), 1)
        return np.where((positives > 0) & (negatives > 0), wrong / positives / negatives, np.nan).clip(0, 1)

    def _value(self) -> Floats:
        return self.range[1] - self._span * self._wrong_share

    def independent_variance(self) -> Floats:
        sample, masses, variance = self.sample, self.moments.by_class("mass"), 0.0 * self.value
        squares = self._touches.amounts(floats(sample.rows.select(sample.square).to_series()))
        for own, size in enumerate(self.moments.effective_classes):
            centre = self._wrong_share * masses[1 - own]
            spread = self._touches.misplaced(squares[own], self._masses[1 - own], own == 0, centre, 2)
            variance += spread * size / (size - 1)
        return variance * (self._span / masses[0] / masses[1]) ** 2

    @cached_property
    def _heavy_false_alarm(self) -> Floats:
        excess = excess_of_negatives(self.moments)
        return (self.range[0] - self.value) * excess / (self.moments.by_class("mass")[1] + excess)

    def _squared_shares(self) -> Floats:
        touches, mass = self._touches, self._masses[0]
        taken = touches.per_segment(mass.own * (2 * mass.whole[touches.step] - mass.own))
        return (touches.per_family(mass.whole**2) - taken) / self.moments.by_class("mass")[0] ** 2
