"""Sums within clusters, and how many clusters inform an estimate.

Of a hundred patients, only the five who are ill say anything of recall.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.data.groups import number_groups
from fourfold.data.sample import Floats, Indices, Sample, floats, summed


class Clusters:
    """The clusters of each group, numbered once so that every later sum is a single pass."""

    def __init__(self, sample: Sample) -> None:
        numbers, self.keys = number_groups(sample.rows, ["group", "cluster"])
        self._of_row: Indices = sample.rows.select(numbers).to_series().to_numpy().astype(np.intp)
        self._group, self._groups = self.keys["group"].to_numpy().astype(np.intp), sample.groups
        self._mass = floats(sample.rows.select(sample.mass).to_series())

    @classmethod
    def of(cls, sample: Sample) -> "Clusters":
        return sample.memo.recall("clusters", lambda: cls(sample))

    def totals(self, of_rows: Floats) -> Floats:
        """The weighted sum in each cluster."""
        return summed(self._of_row, of_rows * self._mass, self.keys.height)

    def per_group(self, of_clusters: Floats) -> Floats:
        return summed(self._group, of_clusters, self._groups)


@dataclass(frozen=True)
class Informants:
    """The clusters that hold some rows. NaN for a group without such rows."""

    # Between their number and Kish's effective one, 1 / Σh², where h is a cluster's share of those rows' weight.
    count: Floats
    # Σh². Being part of the mean, a cluster hides that share of its own variance.
    leverage: Floats

    @classmethod
    def of(cls, number: Floats, total: Floats, squares: Floats) -> "Informants":
        """From how many clusters hold such rows, and the sum of their weights there and of the squares of those."""
        return cls(total * np.sqrt(number / squares), squares / total**2)


def informants(sample: Sample, chosen: pl.Expr) -> Informants:
    if not sample.has("cluster"):
        return Informants(np.full(sample.groups, np.inf), np.zeros(sample.groups))

    def derive() -> Informants:
        clusters = Clusters.of(sample)
        masses = clusters.totals(floats(sample.rows.with_columns(chosen=chosen)["chosen"]))
        return Informants.of(*map(clusters.per_group, (np.sign(masses), masses, masses**2)))

    return sample.memo.recall(("informants", chosen.meta.serialize()), derive)


def scarcest(sets: Sequence[Informants]) -> Informants:
    return Informants(np.fmin.reduce([each.count for each in sets]), np.fmax.reduce([each.leverage for each in sets]))


def freedom_among(clusters: Floats) -> Floats:
    """One less than their number where they are few, and more where other rows come to share in the variance."""
    return np.asarray(np.fmax((clusters - 1) * (1 + (clusters - 1) / 20), 1))
