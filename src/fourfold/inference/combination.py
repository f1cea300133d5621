"""Differences, ratios and means of estimates, on the same rows or on different ones."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import numpy as np
import polars as pl
import scipy

from fourfold.cached import cached_property
from fourfold.data.sample import SCORE, Floats, Indices, Mask
from fourfold.errors import say
from fourfold.inference.clusters import Informants, scarcest
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import Estimate, MetricEstimate, significant
from fourfold.inference.intervals import Bounds, critical, two_sided_p, within_bounds
from fourfold.inference.notes import Note, first_that_applies
from fourfold.inference.paired import SIDES, Discordance
from fourfold.inference.testing import pooled_p
from fourfold.inference.unseen import unseen_inflation

SAME_MODELS = "The two models are the same on these rows."
_LARGE_CLASS = 50
# An allowance under this share of the variance is left out.
_NEGLIGIBLE = 0.1
# Like the other allowances, these are the least that hold in tests/simulation.
_SKEW, _MORE_ROWS = 3, 4
_DEVIATES = np.array([0.5, 1, 1.5, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 16, 24, 36])


def mean(parts: Sequence[Estimate]) -> "Combination":
    return combined(parts, [1 / len(parts)] * len(parts))


def combined(parts: Sequence[Estimate], weights: Sequence[float], of_logs: bool = False) -> "Combination":
    is_paired = not any(isinstance(part, Elsewhere) for part in parts)
    return (Combination if is_paired else _Unpaired)(parts, weights, of_logs)


class Combination(Estimate):
    """A weighted sum of estimates, or of their logarithms. On the same rows, their influences add up likewise."""

    def __init__(self, parts: Sequence[Estimate], weights: Sequence[float], of_logs: bool) -> None:
        self.parts, self.weights, self.of_logs = parts, weights, of_logs
        self.moments, self.has_influence = parts[0].moments, all(part.has_influence for part in parts)
        self.range = (0, math.inf) if of_logs else parts[0].range if min(weights) > 0 else (-math.inf, math.inf)
        # The value that says the parts do not differ.
        self.null = float(of_logs)

    def _applied(self, values: Sequence[Floats]) -> Floats:
        pairs = zip(values, self.weights, strict=True)
        return np.asarray(math.prod(v**w for v, w in pairs) if self.of_logs else sum(v * w for v, w in pairs))

    def _value(self) -> Floats:
        value = self._applied([part.value for part in self.parts])
        return np.where(np.abs(value - self.null) < 1e-14 * self.size, self.null, value)

    @property
    def size(self) -> Floats:
        return np.asarray(sum(np.abs(part.value) for part in self.parts)) if not self.of_logs else np.ones(1)

    def _slopes(self) -> list[Floats]:
        pairs = zip(self.parts, self.weights, strict=True)
        return [
            weight * (self.value / part.value if self.of_logs else np.ones_like(self.value)) for part, weight in pairs
        ]

    def influence(self) -> Floats:
        group = self.sample.rows["group"].to_numpy() if self.of_logs else 0
        return np.asarray(
            sum(slope[group] * part.influence() for part, slope in zip(self.parts, self._slopes(), strict=True))
        )

    @property
    def leaves(self) -> Sequence[MetricEstimate]:
        return [leaf for part in self.parts for leaf in part.leaves]

    def from_leaves(self, values: Sequence[Floats]) -> Floats:
        left = iter(values)
        return self._applied([part.from_leaves([next(left) for _ in part.leaves]) for part in self.parts])

    def small_sample_factor(self) -> Floats:
        return self.parts[0].small_sample_factor()

    def row_freedom(self) -> Floats:
        freedom = self.parts[0].row_freedom()
        if self.leaves[0].definition.counts_pairs and not self.sample.is_weighted:
            # DeLong's test is a z-test. In small classes it rejects too often, so Student's t fades in.
            return freedom / np.maximum(1 - (freedom + 1) / _LARGE_CLASS, 0)
        return freedom

    @cached_property
    def is_trivial(self) -> Mask:
        """Where a model is set against one that scores and flags every row alike. Decisions can agree by chance."""
        if sum(self.weights) or self.sample.scoring.is_decision or not (self.value == self.null).any():
            return np.zeros(self.sample.groups, dtype=bool)
        samples = [part.sample for part in self.parts]
        one, other = (each.rows.select(SCORE, flagged=each.scoring.flagged(SCORE)).to_struct() for each in samples)
        equal = self.sample.rows.select("group", equal=one == other)
        return np.asarray((self.sample.per_group(pl.col("equal").all(), equal) == 1) & (self.value == self.null))

    @cached_property
    def informants(self) -> Informants:
        return scarcest([part.informants for part in self.parts])

    def doubts(self) -> list[Doubt]:
        return [(where & ~self.is_trivial, why) for part in self.parts for where, why in part.doubts()]

    def biases(self) -> list[Doubt]:
        return [bias for part in self.parts for bias in part.biases()]

    @property
    def is_borrowed(self) -> Mask:
        return np.asarray(np.any([part.is_borrowed for part in self.parts], axis=0))

    @property
    def cluster_freedom(self) -> Floats:
        return reduce(np.minimum, (part.cluster_freedom for part in self.parts))

    @property
    def _difference(self) -> Floats:
        """The value if it is a difference. Nothing in a mean or a ratio says which way the rows disagree."""
        return np.zeros_like(self.value) if self.of_logs or math.fsum(self.weights) else self.value

    def _widened_error(self, error: Floats, difference: Floats) -> Floats:
        """With the variance of rows that the sample may lack. Where many rows make up the error, it is unchanged."""
        allowance = self._slopes()[0] ** 2 * sum(leaf.paired_allowance() for leaf in self.leaves)
        # Near an end of the range, variance grows with the distance from it, and on a log scale with its square.
        # So a true difference beyond this one has more than it shows.
        low, high = self.parts[0].range
        room = reduce(np.maximum, (np.minimum(leaf.value - low, high - leaf.value) for leaf in self.leaves))
        beyond = np.maximum(2 * difference + error / 2 if math.isinf(high) else difference, 0)
        skew = _SKEW * error**3 * beyond / room**2
        excess = np.fmax(allowance + np.nan_to_num(skew, posinf=0) - _NEGLIGIBLE * error**2, 0)
        return np.asarray(np.sqrt(error**2 * unseen_inflation(self.moments) + excess))

    @cached_property
    def _discordance(self) -> Discordance:
        flips, (low, high) = reduce(np.fmax, (leaf.flips() for leaf in self.leaves)), self.parts[0].range
        largest, error = np.fmax(*flips), self.interval_error
        step = significant(np.abs(self._slopes()[0]) * largest, self.size)
        # Another sample could have a few more rows of the class that matters, unless the range leaves no room.
        rows = np.nansum(np.multiply(self.moments.effective_classes, (flips / largest) ** 2), axis=0)
        rows = np.where(step > 0, np.minimum(rows + _MORE_ROWS, (high - low) / step), np.inf)
        # DeLong's test and the paired t-test hold their level as they are. With weights or a chosen cut, neither does.
        if self.sample.is_weighted or not self.has_influence:
            error = self._widened_error(error, np.abs(self._difference))
        return Discordance(self._difference, error, np.where(np.isfinite(step), step, np.nan), rows)

    def bounds(self, z: Floats) -> Bounds:
        discordance, factor = self._discordance, critical(z, self.freedom)
        widened = self._widened_error(self.interval_error, SIDES * self._difference)
        allowance = factor * np.sqrt(np.maximum(widened**2 - discordance.error**2, 0))
        # A bound that excludes the null is the test's own, so that the two agree.
        reach, gap = discordance.reaches(factor), SIDES * (self.null - self.value)
        down, up = np.where(self.is_trivial, 0, np.where(reach < gap, reach, np.hypot(reach, allowance)))
        return within_bounds(self.value, down, *self.range)[0], within_bounds(self.value, up, *self.range)[1]

    def p_value(self, _z: Floats, /) -> Floats:
        """Two-sided, that the parts do not differ."""
        ratio = self._discordance.ratio(-(self.value * np.log(self.value) if self.of_logs else self.value))
        p = two_sided_p(np.where(np.isfinite(ratio), ratio, np.nan), self.freedom)
        return np.where(self.value == self.null, 1, p)

    def notes(self) -> list[Note]:
        first, *others = self.leaves
        causes = [(where & np.isnan(first.value), text) for where, text in first.notes()]
        causes += [
            (where & np.isnan(other.value), say("Reference: {cause}", cause=text))
            for other in others
            for where, text in other.why_undefined()
        ]
        same = (self.is_trivial, SAME_MODELS)
        return [*first_that_applies(np.isnan(self.value), causes), same]

    def _why_no_interval(self) -> Sequence[Note]:
        return [(True, "No interval: too few rows, or no variation to estimate one from.")]


class Elsewhere(Estimate):
    """An estimate from other rows: for each group, that of the group which `partner` names, or none for -1."""

    def __init__(self, estimate: Estimate, partner: Indices) -> None:
        self.estimate, self.partner = estimate, partner
        self.moments, self.has_influence, self.range = estimate.moments, estimate.has_influence, estimate.range

    def _aligned(self, values: Floats) -> Floats:
        return np.where(self.partner >= 0, values[..., self.partner], np.nan)

    def _value(self) -> Floats:
        return self._aligned(self.estimate.value)

    def influence(self) -> Floats:
        return self.estimate.influence()

    def notes(self) -> list[Note]:
        return [(np.isnan(self.value), "The reference is undefined, or has no rows.")]

    def _where(self, holds: Mask) -> Mask:
        return np.asarray(np.broadcast_to(holds, self.estimate.sample.groups)[self.partner] & (self.partner >= 0))

    def doubts(self) -> list[Doubt]:
        return [(self._where(where), why) for where, why in self.estimate.doubts()]

    def biases(self) -> list[Doubt]:
        return [(self._where(where), why) for where, why in self.estimate.biases()]

    @property
    def is_borrowed(self) -> Mask:
        return self._where(self.estimate.is_borrowed)

    def bounds(self, z: Floats) -> Bounds:
        lower, upper = self.estimate.bounds(z)
        return self._aligned(lower), self._aligned(upper)

    @cached_property
    def cluster_totals(self) -> pl.DataFrame:
        partners = pl.DataFrame({"partner": self.partner}).with_row_index("group")
        totals = self.estimate.cluster_totals.rename({"group": "partner"}).cast({"partner": pl.Int64})
        return partners.join(totals, on="partner").drop("partner")

    @property
    def cluster_squares(self) -> Floats:
        return self._aligned(self.estimate.cluster_squares)

    def power_sums(self) -> Floats | None:
        sums = self.estimate.power_sums()
        return None if sums is None else self._aligned(sums)


class _Unpaired(Combination):
    """On different rows, the interval is put together from each part's own (Newcombe; Zou and Donner)."""

    def bounds(self, z: Floats) -> Bounds:
        if self.of_logs:
            return self._of_ratio(z)
        # How far each part can pull the whole down, and up.
        pulls = []
        for part, weight in zip(self.parts, self.weights, strict=True):
            ends = [weight * (bound - part.value) for bound in part.bounds(z)]
            pulls.append(ends if weight > 0 else ends[::-1])

        def reach(side: int) -> Floats:
            shared = sum(2 * r * pulls[i][side] * pulls[j][side] for (i, j), r in self._correlations.items())
            return np.asarray(np.sqrt(np.maximum(sum(pull[side] ** 2 for pull in pulls) + shared, 0)))

        return self.value - reach(0), self.value + reach(1)

    def _of_ratio(self, z: Floats) -> Bounds:
        """The ratios r at which the interval of a - r b reaches zero, as in Fieller's. It also serves where a is 0."""
        (a, b), (of_a, of_b) = (part.value for part in self.parts), (part.bounds(z) for part in self.parts)
        correlation, ends = -self._correlations.get((0, 1), np.zeros(1)), []
        for side in (0, 1):
            up, down = np.abs(of_a[side] - a), np.abs(of_b[1 - side] - b)
            half = a * b - np.where(correlation == 0, 0, correlation * up * down)
            square, constant = b * b - down * down, a * a - up * up
            root = half + np.sqrt(np.maximum(half * half - square * constant, 0))
            end = np.where(square > 0, root / square, np.inf) if side else np.where(constant > 0, constant / root, 0)
            ends.append(np.where(np.isnan(self.value + up + down), np.nan, end))
        return ends[0], ends[1]

    @cached_property
    def _correlations(self) -> dict[tuple[int, int], Floats]:
        """A cluster with rows in two parts ties their contributions together."""
        if not self.sample.has("cluster") or not self.has_influence:
            return {}
        total, totals, found = pl.col("total"), [part.cluster_totals for part in self.parts], {}
        squares = [part.cluster_squares for part in self.parts]
        for i, j in combinations(range(len(totals)), 2):
            both = totals[i].join(totals[j], on=["group", "cluster"])
            r = self.sample.per_group((total * pl.col("total_right")).sum(), both) / np.sqrt(squares[i] * squares[j])
            r = np.nan_to_num(r, posinf=0, neginf=0) * np.sign(self.weights[i] * self.weights[j])
            # Any two points lie on a line, so two clusters are no reason to narrow an interval.
            found[i, j] = np.where(self.moments.clusters > 2, r, np.maximum(r, 0))
        return found

    def p_value(self, z: Floats, /) -> Floats:
        mine, theirs = (part.power_sums() for part in self.parts)
        if mine is None or theirs is None:
            return inverted_p(self, z)
        return pooled_p(mine, theirs) + 0 * self.value

    def notes(self) -> list[Note]:
        first, *others = self.parts
        theirs = [note for other in others for note in other.notes()]
        by_zero = (np.isnan(self.value), "Undefined: the reference is zero.")
        return first.notes() + first_that_applies(~np.isnan(first.value), [*theirs, by_zero])

    def doubts(self) -> list[Doubt]:
        return [doubt for part in self.parts for doubt in part.doubts()]

    def _why_no_interval(self) -> Sequence[Note]:
        return [(True, "No interval: one side has too few rows, or no variation.")]

    def interval_notes(self, lower: Floats) -> list[Note]:
        absent = first_that_applies(np.isnan(lower) & ~np.isnan(self.value), self._why_no_interval())
        return absent + self._doubt_notes(lower)


def inverted_p(contrast: Combination, shown: Floats) -> Floats:
    """The level at which the interval just reaches the value of no difference. It agrees with that at `shown`."""
    margin, last = np.abs(contrast.value - contrast.null), 0.0
    crossing = np.where(margin == 0, 0, np.nan)
    reached = np.full_like(margin, np.nan)
    for z in np.unique(np.append(_DEVIATES, shown)):
        lower, upper = contrast.bounds(np.asarray(z))
        left = np.where(contrast.value > contrast.null, lower - contrast.null, contrast.null - upper)
        is_crossing = np.isnan(crossing) & (left <= 0)
        crossing = np.where(is_crossing, last + (z - last) * margin / (margin - left), crossing)
        reached = np.where(left > 0, z, reached)
        if not (np.isnan(crossing) & (left > 0)).any():
            break
        margin, last = left, z
    return np.asarray(2 * scipy.special.ndtr(-np.where(np.isnan(crossing), reached, crossing)) + 0 * contrast.value)
