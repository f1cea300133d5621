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
from fourfold.data.sample import Floats, Indices, Memo, Sample, floats, sum_by_index
from fourfold.inference.estimators.ranking import RankingEstimator
from fourfold.metrics.declaration import Metric


@dataclass(frozen=True)
class Amount:
    """In each step of the families, and at each touch."""

    whole: Floats
    own: Floats


def _steps_of(whole: Sample) -> tuple[Indices, Indices]:
    """Each row's step, and the borders between the steps of the groups."""
    merged = steps(whole).rows
    return step_of_each_row(whole, merged), merged["group"].to_numpy().searchsorted(np.arange(whole.groups + 1))


class _Touches:
    """A touch is a step in which a segment has rows. They come by segment, and then by falling score."""

    def __init__(self, sample: Sample, family: Indices) -> None:
        self._sample, self.family = sample, family
        whole = sample.regrouped(sample.per_row(pl.Series(family, dtype=pl.UInt32)), int(family.max()) + 1)
        rows, shared = placed(sample), sample.shared if whole.groups == 1 else None
        # With one family, every slice has the same.
        self.step_of_row, self.steps = (Memo() if shared is None else shared).recall(
            "steps of rows", lambda: _steps_of(whole)
        )
        self._positions = rows.positions
        step = self.step_of_row.take(rows.positions)
        group = np.arange(sample.groups).repeat(np.diff(rows.borders))
        is_first = np.append(True, (step[1:] != step[:-1]) | (group[1:] != group[:-1]))
        self.step, self.group = step[is_first], group[is_first]
        self._cell = 2 * is_first.astype(np.intp).cumsum() - 2 + rows.label
        self.starts = self.group.searchsorted(np.arange(sample.groups + 1))
        self._continues = self.group[1:] == self.group[:-1]

    def amounts(self, term: pl.Expr) -> tuple[Amount, Amount]:
        """Those of the positives, and of the negatives."""
        rows = self._sample.rows
        of_rows = None if self._sample.is_plain else floats(rows.select(term).to_series()).take(self._positions)
        sums = sum_by_index(self._cell, of_rows, 2 * len(self.step)).reshape(-1, 2).T.copy()
        negatives, positives = (Amount(sum_by_index(self.step, own, self.steps[-1]), own) for own in sums)
        return positives, negatives

    def per_segment(self, of_touches: Floats) -> Floats:
        return np.asarray(np.add.reduceat(of_touches, self.starts[:-1]))

    def per_family(self, of_steps: Floats) -> Floats:
        return np.asarray(np.add.reduceat(of_steps, self.steps[:-1])[self.family])

    def misplaced(self, weight: Amount, other: Amount, above: bool) -> tuple[Floats, Floats]:
        """For each rest, Σ weight × x and Σ weight × x², x being the `other` class above a step, or else below."""
        whole, own = running_within(other.whole, self.steps), running_within(other.own, self.starts)
        ends, last = self.steps[1:] - 1, self.starts[1:] - 1
        # What the family has there, and what the segment takes of it: at a touch, in the stretch of untouched steps
        # before each touch, and in that after its last.
        at_step, before, after = whole - other.whole / 2, own - other.own, own[last]
        if not above:
            at_step = whole[ends].repeat(np.diff(self.steps)) - at_step
            before, after = after.repeat(np.diff(self.starts)) - before, 0 * after
        left = at_step.take(self.step) - before + other.own * (-0.5 if above else 0.5)
        touched = (weight.whole.take(self.step) - weight.own) * left

        def stretches(terms: Floats) -> tuple[Floats, Floats, Floats]:
            running = running_within(terms, self.steps)
            reached, total = running.take(self.step), running[ends][self.family]
            between = reached - terms.take(self.step)
            between[1:] -= reached[:-1] * self._continues
            return between, total - reached[last], total

        once = weight.whole * at_step
        (w, w_end, _), (wx, wx_end, first), (wxx, wxx_end, second) = map(
            stretches, (weight.whole, once, once * at_step)
        )
        shifted, shifted_end = wx - before * w, wx_end - after * w_end
        sums = self.per_segment(touched + shifted) + shifted_end
        squares = self.per_segment(touched * left + wxx - before * (wx + shifted))
        squares += wxx_end - after * (wx_end + shifted_end)
        return _beyond_rounding(sums, first), _beyond_rounding(squares, second)


def _beyond_rounding(difference: Floats, size: Floats) -> Floats:
    return np.where(difference < 1e-13 * size, 0, difference)


class RestOfPairs(RankingEstimator):
    """It counts the pairs in the wrong order. Those are few for a good model, so that few digits are lost."""

    def __init__(self, metric: Metric[...], moments: Moments, family: Indices) -> None:
        super().__init__(metric, moments)
        self.touches = moments.memo.recall("touches", lambda: _Touches(moments.sample, family))
        self.span = self.range[1] - self.range[0]

    @cached_property
    def masses(self) -> tuple[Amount, Amount]:
        return self.touches.amounts(self.sample.mass)

    @cached_property
    def _above_positives(self) -> tuple[Floats, Floats]:
        return self.touches.misplaced(*self.masses, above=True)

    @cached_property
    def _wrong_share(self) -> Floats:
        positives, negatives = self.moments.by_class("mass")
        share = self._above_positives[0] / positives / negatives
        return np.where((positives > 0) & (negatives > 0), share, np.nan).clip(0, 1)

    def _value(self) -> Floats:
        return self.range[1] - self.span * self._wrong_share

    def variance(self, is_corrected: bool = True) -> Floats:
        touches, masses, variance = self.touches, self.moments.by_class("mass"), 0.0 * self.value
        squares = touches.amounts(self.sample.square) if self.sample.is_weighted else self.masses
        for own, size in enumerate(self.moments.effective_classes):
            if squares[own] is self.masses[0]:
                first, second = self._above_positives
            else:
                first, second = touches.misplaced(squares[own], self.masses[1 - own], above=own == 0)
            mean = self._wrong_share * masses[1 - own]
            spread = second - 2 * mean * first + mean * mean * self.moments.by_class("square")[own]
            variance += _beyond_rounding(spread, second) * (size / (size - 1)) ** is_corrected
        return variance * (self.span / masses[0] / masses[1]) ** 2

    def effect_of_false_alarm(self, weight: Floats) -> Floats:
        return (self.range[0] - self.value) * weight / (self.moments.by_class("mass")[1] + weight)

    def _squared_shares(self) -> Floats:
        touches, mass = self.touches, self.masses[0]
        taken = touches.per_segment(mass.own * (2 * mass.whole[touches.step] - mass.own))
        return (touches.per_family(mass.whole**2) - taken) / self.moments.by_class("mass")[0] ** 2
