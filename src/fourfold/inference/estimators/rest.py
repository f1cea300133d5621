"""For each segment, the estimate on the other segments of its family, without going over their rows for each."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.groups import number_groups
from fourfold.data.sample import Floats, Indices, Mask, Memo, Sample, floats, sum_by_index
from fourfold.inference.core.clusters import Clusters, ClusterTotals, Complements, EffectiveClusters
from fourfold.inference.core.estimate import Influence
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.estimators.rest_of_pairs import RestOfPairs
from fourfold.inference.estimators.rest_of_steps import RestOfSteps
from fourfold.metrics.declaration import definition_of
from fourfold.metrics.ranking import average_precision

# Taking a segment from its family's total loses the digits by which it outweighs the others.
_DWARFS = 1000
# Smaller families are quicker to stack and measure together than to go through one by one.
_ROWS_OF_A_FAMILY = 3_000


class RestMoments(Moments):
    """Group `g` stands for the rows of its `family` that are not its own."""

    def __init__(self, own: Moments, family: Indices) -> None:
        super().__init__(own.sample, own.order)
        self.own, self.family = own, family
        if own.sample.has("cluster"):
            self.memo[Complements] = _RestClusters(own.sample, family)

    @property
    def sums(self) -> dict[str, Floats]:
        return self._of_others

    @cached_property
    def _of_others(self) -> dict[str, Floats]:
        # Adding those before to those after keeps an exact zero exact, which subtracting from a total would not.
        before, after = (
            pl.exclude("family").shift(-1 if back else 1, fill_value=0).cum_sum(reverse=back).over("family")
            for back in (False, True)
        )
        table = pl.DataFrame([*map(pl.Series, map(str, range(len(self.own.sums))), self.own.sums.values())])
        table = table.with_columns(family=self.family)
        return dict(zip(self.own.sums, map(floats, table.select(before) + table.select(after)), strict=True))

    @property
    def is_dwarfed(self) -> Mask:
        """Where the rest is so slight that it must be measured on its own rows. Few of a family can be."""
        pairs = [(self.own.sums[name], others) for name, others in self.sums.items()]
        pairs += zip(self.own.by_class("count"), self.by_class("count"), strict=True)
        return np.asarray(np.any([np.abs(own) > _DWARFS * np.abs(others) for own, others in pairs], axis=0))

    @cached_property
    def clusters(self) -> Floats:
        if not self.sample.has("cluster"):
            return np.full(self.sample.groups, np.inf)
        return cast(_RestClusters, self.memo[Complements]).number(np.ones(self.sample.rows.height))


class _RestClusters:
    """A segment changes only the clusters that it has rows in. A sum over the others is its family's, less those."""

    def __init__(self, sample: Sample, family: Indices) -> None:
        own, self._sample, self._known = Clusters.of(sample), sample, Memo()
        self.own, self._family, self._group = own, family, own.keys["group"].to_numpy()
        pairs = own.keys.with_columns(family=family[self._group])
        numbers, wholes = number_groups(pairs, ["family", "cluster"])
        self._whole = pairs.select(numbers).to_series().to_numpy()
        self._family_of_whole = wholes["family"].to_numpy()

    def _in_family(self, of_wholes: Floats) -> Floats:
        return sum_by_index(self._family_of_whole, of_wholes, self._family.max() + 1)[self._family]

    def number(self, of_rows: Floats) -> Floats:
        """How many clusters of each rest have a row where this is not zero."""
        is_held = self.own.sums(of_rows) != 0
        holders = np.bincount(self._whole, is_held)
        return self._in_family(np.sign(holders)) - self.own.per_group(is_held & (holders[self._whole] == 1))

    def _summed(self, terms: Sequence[Floats], factors: Floats) -> tuple[Floats, Floats, Floats]:
        """Of each rest's totals of Σ factor × term: those in its segment's clusters, and Σ and Σ² over all."""
        own = np.array([self.own.sums(term) for term in terms])
        whole = np.array([np.bincount(self._whole, each) for each in own])
        with_own, without = (
            (factors[:, self._group] * each).sum(axis=0)
            for each in (whole[:, self._whole], whole[:, self._whole] - own)
        )
        firsts = factors * [self._in_family(each) for each in whole]
        products = factors * factors[:, None] * [[self._in_family(one * other) for one in whole] for other in whole]
        untouched = products.sum(axis=(0, 1)) - self.own.per_group(with_own**2)
        # Less than this is what rounding leaves of nothing.
        untouched = np.where(untouched < 1e-13 * np.abs(products).sum(axis=(0, 1)), 0, untouched)
        first = firsts.sum(axis=0) - self.own.per_group(with_own - without)
        return without, first, untouched + self.own.per_group(without**2)

    def totals(self, influence: Influence) -> ClusterTotals:
        """The table has only the segment's own clusters, which are all that tie it to its rest."""
        assert influence.terms
        in_own, _, squares = self._summed(*influence.terms())
        return ClusterTotals(self.own.keys.with_columns(total=in_own), squares)

    def holding(self, chosen: pl.Expr) -> EffectiveClusters:
        def derive() -> EffectiveClusters:
            of_rows = floats(self._sample.rows.with_columns(chosen=chosen)["chosen"])
            _, first, second = self._summed([of_rows], np.ones((1, self._sample.groups)))
            number = self.number(of_rows)
            return EffectiveClusters.of(number, np.where(number > 0, first, np.nan), second)

        return self._known.recall(chosen.meta.serialize(), derive)


def rest_of(own: Estimator, moments: RestMoments) -> Estimator | None:
    """None if each rest must be measured on its own rows."""
    if own.is_additive:
        return type(own)(own.metric, moments)
    sample, definition = own.sample, own.definition
    if sample.is_pooled or not (definition.counts_pairs or definition is definition_of(average_precision)):
        return None
    if definition.counts_pairs and not sample.has("cluster"):
        return RestOfPairs(own.metric, moments, moments.family)
    is_worth_it = sample.rows.height >= _ROWS_OF_A_FAMILY * (moments.family.max() + 1)
    return RestOfSteps(own.metric, moments, moments.family) if is_worth_it else None
