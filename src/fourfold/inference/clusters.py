"""How many clusters inform an estimate. Of a hundred patients, only the five who are ill say anything of recall."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.data.sample import Floats, Sample, floats


@dataclass(frozen=True)
class Informants:
    """The clusters that hold some rows. NaN for a group without such rows."""

    # Between their number and Kish's effective one, 1 / Σh², where h is a cluster's share of those rows' weight.
    count: Floats
    # Σh². Being part of the mean, a cluster hides that share of its own variance.
    leverage: Floats


def informants(sample: Sample, chosen: pl.Expr) -> Informants:
    if not sample.has("cluster"):
        return Informants(np.full(sample.groups, np.inf), np.zeros(sample.groups))

    def derive() -> Informants:
        masses = sample.rows.lazy().filter(chosen).group_by("group", "cluster").agg(mass=sample.mass.sum())
        powers = {str(power): pl.col("mass").cast(pl.Float64).pow(power).sum() for power in (0, 1, 2)}
        number, first, second = map(floats, sample.reduce(masses, powers))
        return Informants(first * np.sqrt(number / second), second / first**2)

    return sample.memo.recall(("informants", chosen.meta.serialize()), derive)


def freedom_among(clusters: Floats) -> Floats:
    """One less than their number where they are few, and more where other rows come to share in the variance."""
    return np.asarray(np.fmax((clusters - 1) * (1 + (clusters - 1) / 20), 1))
