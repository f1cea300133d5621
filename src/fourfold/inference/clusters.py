"""How many clusters inform an estimate. Of a hundred patients, only the five who are ill say anything of recall."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.data.sample import Floats, Sample, floats


@dataclass(frozen=True)
class Informants:
    """The clusters that hold some rows. With h for a cluster's share of their weight, `count` is 1 / Σh².

    Both are NaN for a group without such rows.
    """

    count: Floats
    # The h of the clusters that dominate a variance. Being part of the mean, each hides that much of its own.
    leverage: Floats


def informants(sample: Sample, chosen: pl.Expr) -> Informants:
    if not sample.has("cluster"):
        return Informants(np.full(sample.groups, np.inf), np.zeros(sample.groups))

    def derive() -> Informants:
        masses = sample.rows.lazy().filter(chosen).group_by("group", "cluster").agg(mass=sample.mass.sum())
        powers = {str(power): pl.col("mass").cast(pl.Float64).pow(power).sum() for power in (1, 2, 3)}
        first, second, third = map(floats, sample.reduce(masses, powers))
        return Informants(first * first / second, third / second / first)

    return sample.memo.recall(("informants", chosen.meta.serialize()), derive)
