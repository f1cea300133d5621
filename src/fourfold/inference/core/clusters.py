"""Sums within clusters, and how many clusters inform an estimate.

Of a hundred patients, only the five who are ill say anything of recall.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.counts.moments import Moments
from fourfold.data.groups import number_groups
from fourfold.data.sample import LABEL, Floats, Indices, Memo, Sample, floats, sum_by_index
from fourfold.inference.core.estimate import Influence


@dataclass(frozen=True)
class EffectiveClusters:
    """The clusters that hold some set of rows. NaN for a group without such rows."""

    # Between their number and Kish's effective one, 1 / Σh², where h is a cluster's share of those rows' weight.
    count: Floats
    # Σh². Being part of the mean, a cluster hides that share of its own variance.
    leverage: Floats

    @classmethod
    def of(cls, number: Floats, total: Floats, squares: Floats) -> "EffectiveClusters":
        """From how many clusters hold such rows, and the sum of their weights there and of the squares of those."""
        return cls(total * np.sqrt(number / squares), squares / total**2)


@dataclass(frozen=True)
class ClusterTotals:
    """The influence of each cluster as `group, cluster, total`, and each group's sum of their squares."""

    table: pl.DataFrame
    squares: Floats


class Clusters:
    """The clusters of each group, numbered once so that every later sum is a single pass."""

    def __init__(self, sample: Sample) -> None:
        numbers, self.keys = number_groups(sample.rows, ["group", "cluster"])
        self.of_row: Indices = sample.rows.select(numbers).to_series().to_numpy().astype(np.intp)
        self._group, self._groups = self.keys["group"].to_numpy().astype(np.intp), sample.groups
        self._rows, self._mass = sample.rows, floats(sample.rows.select(sample.mass).to_series())
        self._known = Memo()

    @classmethod
    def of(cls, sample: Sample) -> "Clusters":
        return sample.memo.recall("clusters", lambda: cls(sample))

    def sums(self, of_rows: Floats) -> Floats:
        """The weighted sum in each cluster."""
        return sum_by_index(self.of_row, of_rows * self._mass, self.keys.height)

    def per_group(self, of_clusters: Floats) -> Floats:
        return sum_by_index(self._group, of_clusters, self._groups)

    def totals(self, of_rows: Floats) -> ClusterTotals:
        sums = self.sums(of_rows)
        return ClusterTotals(self.keys.with_columns(total=sums), self.per_group(sums**2))

    def holding(self, chosen: pl.Expr) -> EffectiveClusters:
        def derive() -> EffectiveClusters:
            masses = self.sums(floats(self._rows.with_columns(chosen=chosen)["chosen"]))
            return EffectiveClusters.of(*map(self.per_group, (np.sign(masses), masses, masses**2)))

        return self._known.recall(chosen.meta.serialize(), derive)


class Complements(Protocol):
    """The clusters of groups that are not sets of rows of their own, such as the rest of each segment."""

    def holding(self, chosen: pl.Expr) -> EffectiveClusters: ...

    def totals(self, influence: Influence) -> ClusterTotals: ...


def complements_of(moments: Moments) -> Complements | None:
    return cast(Complements | None, moments.memo.get(Complements))


def effective_clusters(moments: Moments, chosen: pl.Expr) -> EffectiveClusters:
    """Independent rows count as infinitely many."""
    sample = moments.sample
    if not sample.has("cluster"):
        return EffectiveClusters(np.full(sample.groups, np.inf), np.zeros(sample.groups))
    return (complements_of(moments) or Clusters.of(sample)).holding(chosen)


def class_sizes(moments: Moments) -> Floats:
    """How many independent rows each class is worth at the least."""
    clusters = [effective_clusters(moments, rows).count for rows in (LABEL, ~LABEL)]
    return np.asarray(np.fmin(moments.effective_classes, clusters))


def scarcest(sets: Sequence[EffectiveClusters]) -> EffectiveClusters:
    counts, leverages = zip(*((each.count, each.leverage) for each in sets), strict=True)
    return EffectiveClusters(np.fmin.reduce(counts), np.fmax.reduce(leverages))


def freedom_among(clusters: Floats) -> Floats:
    """One less than their number where they are few, and more where other rows come to share in the variance."""
    return np.asarray(np.fmax((clusters - 1) * (1 + (clusters - 1) / tuning.CLUSTER_FREEDOM_SCALE), 1))
