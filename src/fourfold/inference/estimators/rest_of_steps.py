"""The average precision of every segment's rest, and with clusters its AUC too, from one sort.

Each rest's steps are its family's less its own. That costs steps × segments, but in plain arithmetic on a few segments
at a time, and not in a sort and a query of the rows for each.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy

from fourfold.cached import cached_property
from fourfold.counts.blocks import BLOCK, blocks, in_parallel
from fourfold.data.groups import number_groups
from fourfold.data.sample import Floats, Indices, floats
from fourfold.inference.core.clusters import Clusters, ClusterTotals
from fourfold.inference.core.estimate import Influence
from fourfold.inference.estimators.rest_of_pairs import Amount, RestOfPairs


@dataclass(frozen=True)
class _Block:
    """Some segments of one family, with the family's steps and the segments' touches."""

    family: int
    groups: Indices
    steps: slice
    touches: Indices
    # For each touch, its place in a table with a row for each of these segments and a column for each step.
    places: tuple[Indices, Indices]

    def rests(self, amount: Amount) -> Floats:
        table = np.tile(amount.whole[self.steps], (len(self.groups), 1))
        table[self.places] -= amount.own[self.touches]
        return table


def _from_here_down(values: Floats) -> Floats:
    return np.asarray(values[:, ::-1].cumsum(axis=1)[:, ::-1])


def _dot(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.einsum("gs,gs->g", one, other))


def _average_precision(pos: Floats, neg: Floats) -> tuple[Floats, Floats, Floats]:
    """The value, and the influence of each step's negatives and positives. `metrics/ranking.py` derives them."""
    tp = pos.cumsum(axis=1)
    inverse = 1 / np.maximum(tp + neg.cumsum(axis=1), np.finfo(float).tiny)
    precision, share, positives = tp * inverse, pos * inverse, tp[:, -1:]
    value, lost = _dot(pos, precision) / positives[:, 0], _from_here_down(share * precision)
    precision += _from_here_down(share) - lost - value[:, None]
    return value, lost / -positives, precision / positives


def _auc(pos: Floats, neg: Floats) -> tuple[Floats, Floats, Floats]:
    tp, fp = pos.cumsum(axis=1), neg.cumsum(axis=1)
    positives, negatives = tp[:, -1:], fp[:, -1:]
    above, below = (tp - pos / 2) / positives, 1 - (fp - neg / 2) / negatives
    value = _dot(pos, below) / positives[:, 0]
    return value, (above - value[:, None]) / negatives, (below - value[:, None]) / positives


class RestOfSteps(RestOfPairs):
    def _blocks(self) -> Iterator[_Block]:
        touches = self.touches
        order = touches.family.argsort(kind="stable")
        for family, ends in enumerate(pairwise(touches.family[order].searchsorted(np.arange(len(touches.steps))))):
            steps, members = slice(*touches.steps[family : family + 2]), order[slice(*ends)]
            for groups in (members[each] for each in blocks(len(members), -(-BLOCK // (steps.stop - steps.start)))):
                own = np.concatenate([np.arange(*touches.starts[group : group + 2]) for group in groups])
                places = groups.searchsorted(touches.group[own]), touches.step[own] - steps.start
                yield _Block(family, groups, steps, own, places)

    def _per_rest(self, measure: Callable[[_Block], Floats]) -> Floats:
        """Each block gives a column for each of its groups."""
        every = list(self._blocks())
        found = np.concatenate(list(in_parallel(np.errstate(all="ignore")(measure), every)), axis=-1)
        return found[..., np.concatenate([each.groups for each in every]).argsort()]

    @cached_property
    def _measured(self) -> tuple[Floats, ClusterTotals | None]:
        """The value and the sums of squared influence, for the negatives and the positives or else for the clusters."""
        sample, masses, formula = self.sample, self.masses, _auc if self.definition.counts_pairs else _average_precision
        squares = self.touches.amounts(sample.square) if sample.is_weighted else None
        clusters = _ClusterSums(self) if sample.has("cluster") else None

        def measure(block: _Block) -> Floats:
            pos, neg = map(block.rests, masses)
            value, of_negatives, of_positives = formula(pos, neg)
            if clusters:
                return np.array([value, clusters.squares(block, self.span * np.hstack([of_negatives, of_positives]))])
            pos, neg = map(block.rests, squares) if squares else (pos, neg)
            return np.array([value, _dot(pos * of_positives, of_positives), _dot(neg * of_negatives, of_negatives)])

        found = self._per_rest(measure)
        if not clusters:
            return found, None
        return found, ClusterTotals(clusters.own.keys.with_columns(total=clusters.in_own), found[1])

    def _value(self) -> Floats:
        positives, negatives = self.moments.by_class("count")
        is_defined = (positives > 0) & ((negatives > 0) | (not self.definition.counts_pairs))
        return np.where(is_defined, self.range[0] + self.span * self._measured[0][0].clip(0, 1), np.nan)

    def influence(self) -> Influence:
        return replace(super().influence(), cluster_totals=self._measured[1])

    def variance(self, is_corrected: bool = True) -> Floats:
        sizes = np.array(self.moments.effective_classes)
        return np.asarray(
            np.where(sizes > 0, self._measured[0][1:] * (sizes / (sizes - 1)) ** is_corrected, 0).sum(axis=0)
        )

    def effect_of_false_alarm(self, weight: Floats) -> Floats:
        if self.definition.counts_pairs:
            return super().effect_of_false_alarm(weight)

        def measure(block: _Block) -> Floats:
            pos, neg = map(block.rests, self.masses)
            neg[:, 0] += weight[block.groups]
            return _average_precision(pos, neg)[0]

        return np.asarray(self._per_rest(measure) - self.value)


class _ClusterSums:
    """Adds up a rest's influence within clusters: over all its family's rows, and then less the segment's own."""

    def __init__(self, rest: RestOfSteps) -> None:
        sample, touches = rest.sample, rest.touches
        self.own, group = Clusters.of(sample), sample.rows["group"].to_numpy()
        family, sizes = touches.family[group], np.diff(touches.steps)
        self._cell = touches.step_of_row - touches.steps[family] + sizes[family] * sample.rows["label"].to_numpy()
        self._mass = floats(sample.rows.select(sample.mass).to_series())
        pairs = self.own.keys.with_columns(family=touches.family[self.own.keys["group"].to_numpy()])
        numbers, wholes = number_groups(pairs, ["family", "cluster"])
        whole, firsts = (
            pairs.select(numbers).to_series().to_numpy(),
            wholes["family"].to_numpy().searchsorted(np.arange(len(sizes) + 1)),
        )
        every = scipy.sparse.csr_array(
            (self._mass, (whole[self.own.of_row], self._cell)), (wholes.height, 2 * sizes.max())
        )
        self._of_family = [every[slice(*ends), : 2 * size] for ends, size in zip(pairwise(firsts), sizes, strict=True)]
        self._whole = whole - firsts[pairs["family"].to_numpy()]
        self._rows = group.argsort(kind="stable")
        groups = np.arange(sample.groups + 1)
        self._row_starts = group[self._rows].searchsorted(groups)
        self._pair_starts = pairs["group"].to_numpy().searchsorted(groups)
        # The rest's totals in the clusters that its segment has rows in. `squares` fills them in.
        self.in_own = np.zeros(pairs.height)

    def squares(self, block: _Block, influence: Floats) -> Floats:
        found = []
        for group, of_cells in zip(block.groups, influence, strict=True):
            totals = self._of_family[block.family] @ of_cells
            rows, pairs = (
                self._rows[slice(*self._row_starts[group : group + 2])],
                slice(*self._pair_starts[group : group + 2]),
            )
            own = np.bincount(self.own.of_row[rows] - pairs.start, self._mass[rows] * of_cells[self._cell[rows]])
            totals[self._whole[pairs]] -= own
            self.in_own[pairs] = totals[self._whole[pairs]]
            found.append(np.einsum("c,c->", totals, totals))
        return np.array(found)
