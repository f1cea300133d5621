"""For each segment, the estimate on the other segments of its family, without going over their rows for each."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.groups import number_groups
from fourfold.data.sample import Floats, Indices, Mask, floats, summed
from fourfold.inference.clusters import Clusters, Informants
from fourfold.inference.counted import CountEstimate
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.means import LossEstimate, MeanEstimate, PriceEstimate
from fourfold.inference.rest_of_pairs import RestOfPairs

# Taking a segment from its family's total loses the digits by which it outweighs the others.
_DWARFS = 1000


class RestMoments(Moments):
    """Group `g` stands for the rows of its `family` that are not its own."""

    def __init__(self, own: Moments, family: Indices) -> None:
        super().__init__(own.sample, own.order)
        self.own, self.family = own, family

    @cached_property
    def sums(self) -> dict[str, Floats]:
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
    def rest_clusters(self) -> "_RestClusters":
        return _RestClusters(Clusters.of(self.sample), self.family)

    @cached_property
    def clusters(self) -> Floats:
        if not self.sample.has("cluster"):
            return np.full(self.sample.groups, np.inf)
        return self.rest_clusters.holding(np.ones(self.sample.rows.height))


class _RestClusters:
    """A segment changes only the clusters that it has rows in. A sum over the others is its family's, less those."""

    def __init__(self, own: Clusters, family: Indices) -> None:
        self.own, self._family, self._group = own, family, own.keys["group"].to_numpy()
        pairs = own.keys.with_columns(family=family[self._group])
        numbers, wholes = number_groups(pairs, ["family", "cluster"])
        self._whole = pairs.select(numbers).to_series().to_numpy()
        self._family_of_whole = wholes["family"].to_numpy()

    def _in_family(self, of_wholes: Floats) -> Floats:
        return summed(self._family_of_whole, of_wholes, self._family.max() + 1)[self._family]

    def holding(self, of_rows: Floats) -> Floats:
        """How many clusters of each rest have a row where this is not zero."""
        is_held = self.own.totals(of_rows) != 0
        holders = np.bincount(self._whole, is_held)
        return self._in_family(np.sign(holders)) - self.own.per_group(is_held & (holders[self._whole] == 1))

    def summed(self, terms: Sequence[Floats], factors: Floats) -> tuple[Floats, Floats, Floats]:
        """Of each rest's totals of Σ factor × term: those in its segment's clusters, and Σ and Σ² over all."""
        own = np.array([self.own.totals(term) for term in terms])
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


class _OfRest(MetricEstimate):
    """With clusters. Its influence is a sum of a few terms, whose factors alone depend on the group."""

    moments: RestMoments

    @cached_property
    def _summed(self) -> tuple[Floats, Floats, Floats]:
        assert isinstance(self, CountEstimate | MeanEstimate)
        return self.moments.rest_clusters.summed(*self.influence_terms())

    @cached_property
    def cluster_totals(self) -> pl.DataFrame:
        """Only in the segment's own clusters, which are all that tie it to its rest."""
        return self.moments.rest_clusters.own.keys.with_columns(total=self._summed[0])

    @property
    def cluster_squares(self) -> Floats:
        return self._summed[2]

    def informants_among(self, rows: pl.Expr) -> Informants:
        def derive() -> Informants:
            clusters, chosen = self.moments.rest_clusters, floats(self.sample.rows.with_columns(chosen=rows)["chosen"])
            _, first, second = clusters.summed([chosen], np.ones((1, self.sample.groups)))
            number = clusters.holding(chosen)
            return Informants.of(number, np.where(number > 0, first, np.nan), second)

        return self.moments.memo.recall(("informants", rows.meta.serialize()), derive)


class _CountOfRest(_OfRest, CountEstimate):
    pass


class _LossOfRest(_OfRest, LossEstimate):
    pass


class _PriceOfRest(_OfRest, PriceEstimate):
    pass


def rest_of(own: MetricEstimate, moments: RestMoments) -> MetricEstimate | None:
    """None if each rest must be measured on its own rows."""
    sample, kind = own.sample, type(own)
    if own.is_additive:
        clustered = {CountEstimate: _CountOfRest, LossEstimate: _LossOfRest, PriceEstimate: _PriceOfRest}
        return (clustered[kind] if sample.has("cluster") else kind)(own.metric, moments)
    if own.definition.counts_pairs and not (sample.has("cluster") or sample.is_pooled):
        return RestOfPairs(own.metric, moments, moments.family)
    return None
