"""Groups that differ only in some keys, such as the folds of one cross-validation or the centres of one study."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.data.groups import families, segment_names
from fourfold.data.sample import GROUP, Floats, Mask, Sample, sum_by_index
from fourfold.errors import listing


class Families:
    def __init__(self, sample: Sample, over: Sequence[str]) -> None:
        self.sample, self.over, self.of_group = sample, over, families(sample, over)
        _, self.firsts, self.sizes = np.unique(self.of_group, return_index=True, return_counts=True)
        self.count, self.keys = len(self.firsts), sample.keys[self.firsts].drop(over)

    def sums(self, of_groups: Floats | Mask) -> Floats:
        """Along the last axis, which has the groups."""
        rows = np.reshape(of_groups, (-1, len(self.of_group)))
        places = self.of_group + self.count * np.arange(len(rows))[:, None]
        found = sum_by_index(places.ravel(), rows.ravel(), len(rows) * self.count)
        return found.reshape(*np.shape(of_groups)[:-1], self.count)

    def named(self, chosen: Mask) -> tuple[Mask, NDArray[np.object_]]:
        """Which families hold any of these groups, and for each of those a list of their names."""
        keys, lists = self.sample.keys, np.full(self.count, "", object)
        if chosen.any():
            names = keys.select(name=segment_names(keys, self.over), family=self.of_group).filter(chosen)
            for family, own in names.group_by("family").agg("name").iter_rows():
                lists[family] = listing(own)
        return self.sums(chosen) > 0, lists

    def share_a_cluster(self, within: Sequence[str] = ()) -> Mask:
        """Where one cluster has rows in two groups that also agree in the keys `within`."""
        sample = self.sample
        if not sample.has("cluster"):
            return np.zeros(self.count, dtype=bool)
        wider = families(sample, [key for key in self.over if key not in within])
        pairs = sample.rows.select("group", "cluster").unique()
        shared = pairs.filter(pl.struct(pl.lit(pl.Series(wider)).gather(GROUP), "cluster").is_duplicated())
        return np.bincount(self.of_group[shared["group"].to_numpy()], minlength=self.count) > 0
