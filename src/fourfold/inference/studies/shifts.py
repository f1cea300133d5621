"""Lasting shifts in a series of estimates: binary segmentation, with a quasi-likelihood test of each split.

A split must stand out twice: from the sampling noise, and from how much the periods vary anyway.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import NormalDist
from typing import Self

import numpy as np
import scipy

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.counts.blocks import blocks
from fourfold.data.sample import Floats, Indices
from fourfold.inference.core.distributions import critical, recovered, two_sided_p, wilson

# The deviate of the intervals from which the periods' precision is read.
USUAL = np.asarray(NormalDist().inv_cdf(0.975))
# A range without an end gets one this far off, where the binomial variance is that of a count, or constant.
_FAR = 1e3
_SCREENED_AT_ONCE = 200
# Of Fisher's scoring, for a slide. An unfinished fit leaves more scatter, and so is cautious.
_SCORING_STEPS = 3


@dataclass(frozen=True)
class Shift:
    # The first period after it.
    start: int
    p: float


@dataclass(frozen=True)
class Series:
    """Each period as a share of some trials: the form in which one test serves every metric.

    The periods lie along the last axis. Several series of one length can lie along a first, for `least_p_values`.
    """

    share: Floats
    trials: Floats
    # A period's part in a mean. Its precision would be a biased one, since that goes with its value.
    weight: Floats
    # Whether small periods read higher or lower than large ones, so that a change of volume could pass for a shift.
    is_biased: bool
    # Between periods that have clusters in common.
    correlation: Floats | None
    low: float
    span: float

    @classmethod
    def of(
        cls, bounds: Floats, ends: tuple[float, float], weight: Floats, is_biased: bool, correlation: Floats | None
    ) -> Self:
        """`bounds` has each period's lower bound, value and upper bound, at `USUAL`."""
        far = _FAR * np.ptp(bounds)
        low, high = max(ends[0], bounds.min() - far), min(ends[1], bounds.max() + far)
        lower, share, upper = ((bounds - low) / (high - low)).clip(0, 1)
        # On the arcsine scale a binomial interval's width follows from its trials alone, even if none was a hit.
        width = np.arcsin(np.sqrt(upper)) - np.arcsin(np.sqrt(lower))
        trials = np.maximum((USUAL / width) ** 2 - 1, 0.5)
        return cls(share, trials, weight / weight.max(), is_biased, correlation, low, high - low)

    def __len__(self) -> int:
        return int(self.share.shape[-1])

    def part(self, start: int, end: int) -> Self:
        own = slice(start, end)
        correlation = None if self.correlation is None else self.correlation[own, own]
        return replace(
            self, share=self.share[own], trials=self.trials[own], weight=self.weight[own], correlation=correlation
        )

    @cached_property
    def _running(self) -> Floats:
        u, n, w = self.share, self.trials, self.weight
        # Measured from the first period, since the squares of shares near a half would lose their differences.
        d = u - u[..., :1]
        terms = np.array([w, w * u, w * w / n, w * w, w / np.sqrt(n), n, n * d, n * d * d, n * n])
        return np.concatenate([np.zeros_like(terms[..., :1]), terms.cumsum(axis=-1)], axis=-1)

    def sides(self, starts: Indices, ends: Indices) -> tuple["Side", "Side"]:
        """The periods outside each of these stretches, and those inside."""
        running = self._running
        before, until, origin = running[..., starts], running[..., ends], self.share[..., :1]
        return Side.of(before + (running[..., -1:] - until), origin), Side.of(until - before, origin)

    @property
    def whole(self) -> "Side":
        return Side.of(self._running[..., -1:], self.share[..., :1])

    def dependence(self, starts: Indices, ends: Indices) -> Floats:
        """By what factor shared clusters raise the variance between the two sides. They never lower it here."""
        if self.correlation is None:
            return np.ones(len(starts))
        error = self.weight / np.sqrt(self.trials)
        sums = np.pad((self.correlation * np.outer(error, error)).cumsum(axis=0).cumsum(axis=1), (1, 0))
        inside = sums[ends, ends] - 2 * sums[starts, ends] + sums[starts, starts]
        across = sums[ends, -1] - sums[starts, -1] - inside
        outside, (a, b) = sums[-1, -1] - 2 * across - inside, self.sides(starts, ends)
        variance = outside / a.weight**2 + inside / b.weight**2 - 2 * across / (a.weight * b.weight)
        return np.asarray(np.fmax(variance / (1 / a.trials + 1 / b.trials), 1))

    def around_a_line(self) -> Floats:
        """Pearson's statistic about a logistic curve in time. A steep slide bends as it nears an end of the range."""
        fitted, mean, time = np.broadcast_to(self.whole.share, self.share.shape), self.whole.share, np.arange(len(self))
        for _ in range(_SCORING_STEPS):
            fitted = fitted.clip(mean / 100, 1 - (1 - mean) / 100)
            variance = fitted * (1 - fitted)
            weight = self.trials * variance / (self.trials * variance).sum(axis=-1, keepdims=True)
            working = scipy.special.logit(fitted) + (self.share - fitted) / variance
            at = time - (weight * time).sum(axis=-1, keepdims=True)
            level, slope, size = (
                (weight * each).sum(axis=-1, keepdims=True) for each in (working, at * working, at**2)
            )
            fitted = scipy.special.expit(level + at * slope / size)
        spread = np.maximum(fitted * (1 - fitted), mean * (1 - mean) / 4)
        return np.asarray((self.trials * (self.share - fitted) ** 2 / spread).sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Side:
    """The mean of some periods, for many choices of them."""

    weight: Floats
    share: Floats
    trials: Floats
    # The sum of the periods' squared parts in it, and their mean standard error in units of one trial's.
    concentration: Floats
    error: Floats
    # Pearson's statistic about the mean, and how fast it grows with a variance between the periods.
    scatter: Floats
    leverage: Floats

    @classmethod
    def of(cls, sums: Floats, origin: Floats) -> Self:
        weight, total, variance, squares, errors, n, first, second, nn = sums
        share = (total / weight).clip(0, 1)
        scatter = (second - 2 * (share - origin) * first + (share - origin) ** 2 * n) / (share * (1 - share))
        scatter = np.nan_to_num(scatter, posinf=0).clip(0)
        return cls(weight, share, weight**2 / variance, squares / weight**2, errors / weight, scatter, n - nn / n)


@dataclass(frozen=True)
class Scatter:
    """How the periods vary around the levels found so far."""

    statistic: Floats | float = 0.0
    leverage: Floats | float = 0.0
    freedom: int = 0

    @classmethod
    def of(cls, sides: Sequence[Side], periods: int) -> Self:
        return cls(sum(each.scatter for each in sides), sum(each.leverage for each in sides), periods - len(sides))

    def inflation(self, a: Side, b: Side) -> Floats:
        """Of the variance between two sides.

        If periods differ by more than sampling, large ones differ too, and for their size by more than the usual one
        shows. Small periods can hide that, so a standard error of the dispersion is added for it.
        """
        if self.freedom < 1:
            return np.ones_like(a.share)
        dispersion = np.divide(self.statistic, self.freedom)
        size = (a.concentration + b.concentration) / (1 / a.trials + 1 / b.trials) * self.freedom / self.leverage
        between = np.maximum(dispersion - 1, 0) + np.sqrt(2 / self.freedom) * np.minimum(dispersion, 1)
        # Sampling noise is independent. What varies beyond it may last from one period into the next.
        lasting = (_long_run(a) + _long_run(b)) / (a.concentration + b.concentration) - 1
        return np.asarray(
            dispersion + np.fmax(size - 1, 0) * between + lasting * np.fmax(size, 1) * np.maximum(dispersion - 1, 0)
        )


def _long_run(side: Side) -> Floats:
    """The variance of a side's mean, in units of one period's, if the periods follow a first-order autoregression."""
    phi, periods = tuning.AUTOCORRELATION, 1 / side.concentration
    return np.asarray(((1 + phi) / (1 - phi) - 2 * phi * (1 - phi**periods) / (periods * (1 - phi) ** 2)) / periods)


def _deviate(a: Side, b: Side, is_biased: bool) -> Floats:
    """The root of the deviance, which unlike a difference over its error allows for skewness near the range's ends."""
    total, gap = a.trials + b.trials, b.share - a.share
    pooled = (a.trials * a.share + b.trials * b.share) / total
    # Yates's correction for whole trials, and the bias that unequal periods may have between them.
    doubt = (1 / a.trials + 1 / b.trials) / 2 + is_biased * np.abs(a.error - b.error) * np.sqrt(pooled * (1 - pooled))
    gap = np.sign(gap) * np.maximum(np.abs(gap) - doubt, 0)
    deviance = sum(
        side.trials * _divergence(share, pooled)
        for side, share in ((a, pooled - gap * b.trials / total), (b, pooled + gap * a.trials / total))
    )
    return np.asarray(np.nan_to_num(np.sqrt(2 * deviance)))


def _divergence(share: Floats, pooled: Floats) -> Floats:
    """Kullback and Leibler's, for one trial. Written with `1 - share` inside the logarithm, tiny shares would round."""
    of_misses = scipy.special.xlog1py(1 - share, (pooled - share) / (1 - pooled))
    return np.asarray(scipy.special.rel_entr(share, pooled) + of_misses)


def _tested(
    series: Series, starts: Indices, ends: Indices, others: Sequence[Side], periods: int, is_slide: bool = False
) -> Floats:
    """The least p-value among these stretches, times their number."""
    a, b = series.sides(starts, ends)
    z = _deviate(a, b, series.is_biased) / np.sqrt(series.dependence(starts, ends))
    scatter = Scatter.of([*others, a, b], periods)
    if is_slide:
        scatter = replace(scatter, statistic=series.around_a_line() + sum(each.scatter for each in others))
    return np.asarray(_p_values(z, a, b, scatter).min(axis=-1) * len(starts))


def _p_values(z: Floats, a: Side, b: Side, scatter: Scatter) -> Floats:
    student = two_sided_p(z / np.sqrt(scatter.inflation(a, b)), np.asarray(scatter.freedom, dtype=float))
    if scatter.freedom < 2:
        # So few periods cannot show how much periods vary, so they are taken to vary as much as is usual at the most.
        most = 4 * tuning.MOST_PERIOD_VARIATION**2 * (a.concentration + b.concentration) / (1 / a.trials + 1 / b.trials)
        assumed = 2 * scipy.special.ndtr(-z / np.sqrt(1 + most))
        student = np.minimum(student, assumed / tuning.SLIDE_RISK) if scatter.freedom else assumed
    return np.asarray(np.fmax(2 * scipy.special.ndtr(-z), student))


def _best_split(series: Series) -> int:
    """By maximum likelihood. In a plain mean, precise periods would lend their precision to a vague one beside them."""
    series, starts = replace(series, weight=series.trials / series.trials.max()), np.arange(1, len(series))
    return int(starts[_deviate(*series.sides(starts, np.full_like(starts, len(series))), False).argmax()])


def _spells(size: int) -> tuple[Indices, Indices]:
    """The starts and the ends of those that are tried."""
    tried = np.arange(1, size)[:: -(-size // tuning.MOST_SPELL_ENDS)]
    first, last = np.nonzero(tried - tried[:, None] >= tuning.SHORTEST_SPELL)
    return tried[first], tried[last]


def _step_and_spell(series: Series, others: Sequence[Side], periods: int) -> tuple[Floats, Floats]:
    """The p-value of a step or a slide, and that of a spell which has ended."""
    size, splits, (starts, ends) = len(series), np.arange(1, len(series)), _spells(len(series))
    p = _tested(series, splits, np.full_like(splits, size), others, periods) / tuning.STEP_RISK
    if size > 3:
        p = np.fmin(
            p, _tested(series, np.array([size // 2]), np.array([size]), others, periods, True) / tuning.SLIDE_RISK
        )
    return p, _tested(series, starts, ends, others, periods) / tuning.SPELL_RISK if len(starts) else np.full_like(
        p, np.inf
    )


def least_p_values(every: Sequence[Series]) -> Floats:
    """For many series at once, a value that the p-value of `first_shifts` is not under. Most then need no search."""
    found, sizes = np.zeros(len(every)), np.array(list(map(len, every)))
    for size in np.unique(sizes).tolist():
        for is_biased in (False, True):
            alike = np.flatnonzero((sizes == size) & [each.is_biased == is_biased for each in every])
            for part in (alike[block] for block in blocks(len(alike), _SCREENED_AT_ONCE)):
                share, trials, weight = (
                    np.array([getattr(every[n], name) for n in part]) for name in ("share", "trials", "weight")
                )
                # Shared clusters could only raise a p-value.
                series = Series(share, trials, weight, is_biased, None, 0, 1)
                is_gross = series.whole.scatter[:, 0] > tuning.GROSS_SCATTER * (size - 1)
                found[part] = np.where(is_gross, 0, np.nan_to_num(np.minimum(*_step_and_spell(series, [], size))))
    return found


def _strongest(series: Series, others: Sequence[Side], periods: int) -> tuple[list[int], float]:
    """Where to cut one stretch of a series of so many `periods`, and the p-value."""
    size, (p, spell) = len(series), map(float, _step_and_spell(series, others, periods))
    if spell < p:
        starts, ends = _spells(size)
        end = int(ends[_deviate(*series.sides(starts, ends), False).argmax()])
        start = _best_split(series.part(0, end))
        end = start + _best_split(series.part(start, size))
        if end - start >= tuning.SHORTEST_SPELL:
            return [start, end], spell
    return [_best_split(series)], p


def _several(series: Series) -> tuple[list[int], float]:
    """Two faults would each count as the other's usual variation. So the most alike neighbours are merged in turn, and
    the last few cuts are tested together, against all the ways to place that many.
    """
    size, cuts = len(series), np.arange(len(series) + 1)
    best: tuple[list[int], float] = [], 1.0
    while series.whole.scatter > tuning.GROSS_SCATTER * (size - 1) and (count := len(cuts) - 2) > 1:
        a, b = series.sides(cuts[:-2], cuts[1:-1])[1], series.sides(cuts[1:-1], cuts[2:])[1]
        z = _deviate(a, b, series.is_biased)
        if count <= tuning.MOST_SHIFTS_AT_ONCE and count + 3 < size:
            at: list[int] = cuts.tolist()
            scatter = Scatter.of([series.part(*ends).whole for ends in pairwise(at)], size)
            spans = zip(at, at[1:], at[2:], strict=False)
            tied = np.concatenate(
                [series.part(i, k).dependence(np.array([j - i]), np.array([k - i])) for i, j, k in spans]
            )
            # That every cut must pass is caution enough, so only their possible numbers share the false alarms.
            p = (
                _p_values(z / np.sqrt(tied), a, b, scatter).max()
                * math.comb(size - 1, count)
                * (tuning.MOST_SHIFTS_AT_ONCE - 1)
            )
            best = min(best, (_lasting(cuts), p), key=lambda each: each[1])
        cuts = np.delete(cuts, z.argmin() + 1)
    return best


def _lasting(cuts: Indices) -> list[int]:
    """Without those around one odd period in the past."""
    is_odd = np.append(np.diff(cuts)[:-1] < tuning.SHORTEST_SPELL, False)
    return [int(cut) for cut in cuts[1:-1][~(is_odd[:-1] | is_odd[1:])]]


def first_shifts(series: Series) -> list[Shift]:
    """The likeliest shift, the two ends of a spell, or several. The p-value is that of no shift at all."""
    (starts, p), (several, together) = _strongest(series, [], len(series)), _several(series)
    if len(several) > len(starts) and together < tuning.SURE_SHIFTS:
        starts, p = several, min(p, together)
    elif several and together < p:
        starts, p = several, together
    return [Shift(start, min(p, 1.0)) for start in starts]


def with_further(series: Series, found: list[Shift], tests: int, most: float) -> list[Shift]:
    """Cut each piece again, while the p-value, times so many `tests`, is at most this."""
    while True:
        cuts = [0, *(each.start for each in found), len(series)]
        pieces = [series.part(*ends) for ends in pairwise(cuts)]
        # No cut is surer than those that it came after.
        levels, least, new = [piece.whole for piece in pieces], max(each.p for each in found), []
        for place, piece in enumerate(pieces):
            if len(piece) > 1:
                starts, p = _strongest(piece, levels[:place] + levels[place + 1 :], len(series))
                p *= tests * (len(series) - len(pieces)) / (len(piece) - 1)
                new += [Shift(cuts[place] + start, max(p, least)) for start in starts if p <= most]
        if not new:
            return found
        found = sorted(found + new, key=lambda each: each.start)


def described(series: Series, found: Sequence[Shift], z: Floats) -> Iterator[dict[str, float]]:
    """`before, after, difference, lower, upper` for each shift, from the periods up to its neighbours."""
    cuts = [0, *(each.start for each in found), len(series)]
    levels = [series.part(*ends).whole for ends in pairwise(cuts)]
    scatter = Scatter.of(levels, len(series))
    for (a, b), first, start, end in zip(pairwise(levels), cuts, cuts[1:], cuts[2:], strict=False):
        student = critical(z, np.asarray(scatter.freedom, dtype=float)) * np.sqrt(scatter.inflation(a, b))
        dependence = series.part(first, end).dependence(np.array([start - first]), np.array([end - first]))
        reach = np.fmax(z, student) * np.sqrt(dependence) * np.array([-1, 1])
        pulls = [wilson(s.trials * s.share, s.trials * (1 - s.share), reach) - s.share for s in (a, b)]
        down, up = series.span * recovered(pulls[1], pulls[0])
        before, after = (series.low + series.span * side.share.item() for side in (a, b))
        difference = after - before
        bounds = {"lower": difference - down, "upper": difference + up}
        yield {"before": before, "after": after, "difference": difference, **bounds}
