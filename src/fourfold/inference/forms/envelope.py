"""What the rows allow at every threshold at once: design effects, and the curves that a band is made of."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, product

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.counts.cells import CELLS, Cells
from fourfold.counts.moments import Moments
from fourfold.counts.steps import THRESHOLD, TP, running_counts, sweep
from fourfold.data.sample import GROUP, LABEL, SCORE, Floats, Sample, floats
from fourfold.inference.core.distributions import Bounds, critical, deviate
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.spread import freedom_of, spread_of
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.forms import proportions
from fourfold.inference.forms.counts import CountForm
from fourfold.inference.forms.unseen import unseen_inflation, unseen_weights
from fourfold.metrics.declaration import Metric
from fourfold.metrics.threshold import fpr, prevalence, recall

# The directions in which a ball is tried. With this many parts to a side, they reach 97% of its radius or more.
_PARTS = 5
_ROUNDING = 1e-10
# Precision has no value at a recall of zero, so its band starts just beside that.
_LEAST_RECALL = 1e-7
Groups = np.typing.NDArray[np.uint32]
_EVERY_ROW = pl.lit(True)


def weight_amounts(sample: Sample) -> dict[str, pl.Expr]:
    """What a sweep must carry for `cells_of`."""
    return {"count": sample.count, "square": sample.square} if sample.is_weighted else {}


def cells_of(sample: Sample, table: pl.DataFrame) -> Cells:
    def cells(amount: str) -> Floats:
        return np.stack([floats(table[cell + amount if sample.is_weighted else cell]) for cell in CELLS])

    threshold = floats(table.with_columns(sample.scoring.probability(THRESHOLD).alias("threshold"))["threshold"])
    return Cells(cells(" count"), cells(""), cells(" square"), threshold)


def _class_sizes(sample: Sample) -> Moments:
    return sample.memo.recall("class sizes", lambda: Moments(sample, 2))


def weight_stretch(sample: Sample, z: Floats) -> Floats:
    """Where weights vary within a class, allow for an uncertain variance and for heavy rows that the sample lacks."""
    if not sample.is_weighted:
        return np.ones(sample.groups)
    moments = _class_sizes(sample)
    freedom = np.maximum(freedom_of(np.minimum(*moments.effective_classes), moments), 2)
    # A bound on a rate has its own allowance for such rows, so half of the usual one will do.
    stretch = critical(z, freedom) / z * unseen_inflation(moments) ** 0.25
    return np.where(moments.weight_effect > 1 + 1e-9, stretch, 1)


def design_effect(sample: Sample, metric: Metric[...], z: Floats, among: pl.Expr = _EVERY_ROW) -> Floats:
    """The clusters' largest design effect at five quantiles of those rows, widened as Student's t widens the normal.

    Thresholds at which the interval cannot be trusted are left out. NaN if that is all five.
    """
    if not sample.has("cluster"):
        return np.ones(sample.groups)
    probed = sample.memo.recall(("design effects", metric, str(among)), lambda: list(_probed(sample, metric, among)))
    return np.asarray(np.fmax.reduce([effect * (critical(z, freedom) / z) ** 2 for effect, freedom in probed]))


def _probed(sample: Sample, metric: Metric[...], among: pl.Expr) -> Iterator[tuple[Floats, Floats]]:
    count, rising = sample.count * among, sample.rows.sort("score")
    for quantile in (0.1, 0.3, 0.5, 0.7, 0.9):
        cut = SCORE.filter(count.cum_sum() > quantile * (count.sum() - 1) + 0.5).min()
        rows = sample.rows.with_columns(threshold=sample.per_row(sample.per_group(cut, rising)))
        probe = Sample(rows, sample.groups, sample.scoring.at(pl.col("threshold")))
        form = CountForm(own := CountEstimator(metric, Moments(probe, 2)))
        estimate = Estimate(
            own.moments, own.value, own.range, form, own.notes, influence=own.influence(), support=own.support()
        )
        found = Inference(estimate, spread_of(estimate))
        effect = np.where(own.variance > 0, form.inflation(found), 1)
        yield np.where(found.is_doubtful, np.nan, effect), found.spread.cluster_freedom


class Envelope:
    """The worst and the best curves that the rows allow.

    At one threshold, the recalls, false positive rates and prevalences that a score test accepts lie in a ball. Moving
    every threshold's point the same way through its ball gives a curve. What is read from a curve has its bounds at
    the extremes over those curves, which allows for reading it at a threshold that the same rows chose.
    """

    def __init__(self, sample: Sample) -> None:
        table = sweep(sample, running_counts(sample, weight_amounts(sample), thin=True))
        # Within a run of negatives, no curve turns.
        table = table.filter(pl.any_horizontal(each.ne_missing(each.shift(n)) for each in (GROUP, TP) for n in (1, -1)))
        self._sample, self._cells, self._group = sample, cells_of(sample, table), table["group"].to_numpy()
        # Flagging nothing and flagging everything are points of every curve, and are added at each group's ends.
        groups = np.arange(sample.groups, dtype=np.uint32)
        self._ends = np.column_stack([self._group.searchsorted(groups, side) for side in ("left", "right")]).ravel()
        self.group = np.insert(self._group, self._ends, groups.repeat(2))

    @classmethod
    def of(cls, sample: Sample) -> "Envelope":
        return sample.memo.recall("envelope", lambda: cls(sample))

    def curves(self, z: Floats, side: int, with_prevalence: bool) -> Iterator[tuple[int, Floats, Floats, Floats]]:
        """The worst curves for `side` 0, the best for 1: the side, and each point's recall, fpr and prevalence."""
        sample, stretched = self._sample, (z * weight_stretch(self._sample, z))[self._group]
        rates = ((recall, LABEL), (fpr, ~LABEL), (prevalence, LABEL))
        effects = (design_effect(sample, rate, z, among)[self._group] for rate, among in rates)
        trials = map(partial(proportions.trials, self._cells), proportions.FACTORS, effects)
        shares = [proportions.moved(each, stretched) for each in trials]
        unseen = self._unseen_positives() * z / deviate(0.025)
        corners = np.tile([0.0, 1.0], sample.groups)
        for parts in product(range(_PARTS + 1), repeat=3):
            if sum(parts) == _PARTS and (with_prevalence or not parts[2]):
                moves = (2 * side - 1) * np.array([1, -1, 1]) * parts / np.linalg.norm(parts)
                found, false, positive = (share(move) for share, move in zip(shares, moves, strict=True))
                if not side:
                    found = np.minimum(found, shares[0](np.zeros(1)) / (1 - moves[0] * unseen[self._group]))
                found, false = (np.insert(rate, self._ends, corners) for rate in (found, false))
                yield side, found, false, np.append(positive, np.nan)[self._ends[::2]][self.group]

    def _unseen_positives(self) -> Floats:
        """Where rows were sampled by score, the share of the positives that may lie unseen in the heavy stratum."""
        if not self._sample.is_weighted:
            return np.zeros(self._sample.groups)
        moments = _class_sizes(self._sample)
        return np.asarray(tuning.UNSEEN_IN_A_STRATUM * (unseen_weights(moments)[0] - 1) / moments.effective_classes[0])

    def recall_at(self, group: Groups, rate: Floats, z: Floats) -> Bounds:
        """Bounds on the true ROC curve at these false positive rates."""
        return self._band(group, z, False, lambda side, found, false, _: self._read(group, rate, false, found, side))

    def precision_at(self, group: Groups, rate: Floats, z: Floats) -> Bounds:
        """Bounds on the true precision at these recalls."""
        rate = rate.clip(_LEAST_RECALL)

        def precision(side: int, found: Floats, false: Floats, positive: Floats) -> Floats:
            share = positive[self.group.searchsorted(group)]
            return share * rate / (share * rate + (1 - share) * self._read(group, rate, found, false, 1 - side))

        return self._band(group, z, True, precision)

    def _band(
        self, group: Groups, z: Floats, with_prevalence: bool, value: Callable[[int, Floats, Floats, Floats], Floats]
    ) -> Bounds:
        bounds, is_known = [np.ones(len(group)), np.zeros(len(group))], np.ones(self._sample.groups, dtype=bool)
        for side, found, false, positive in chain(*(self.curves(z, side, with_prevalence) for side in (0, 1))):
            is_known[self.group[np.isnan(found + false)]] = False
            bounds[side] = (np.minimum, np.maximum)[side](bounds[side], value(side, found, false, positive))
        lower, upper = np.where(is_known[group], bounds, np.nan)
        return lower, upper

    def _read(self, group: Groups, at: Floats, across: Floats, up: Floats, end: int) -> Floats:
        """One rate of a curve at given values of the other. A vertical run gives its foot for `end` 0, else its top."""
        # Each group has a stretch of one line to itself.
        along = np.maximum.accumulate(np.nan_to_num(across).clip(0, 1) + 2.0 * self.group)
        return np.asarray(np.interp((at + (2 * end - 1) * _ROUNDING).clip(0, 1) + 2.0 * group, along, up))
