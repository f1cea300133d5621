"""Quantiles of the score that do not depend on the order of the rows, or on whether equal rows were counted once."""

import numpy as np
import polars as pl

from fourfold.data.sample import SCORE, Floats, Sample, floats
from fourfold.inputs.unstable import edges_reached


def quantiles(sample: Sample, shares: Floats) -> Floats:
    """Of all groups together. Each is a score that occurs."""
    places, scores = np.floor(shares * (sample.size - 1)), floats(sample.rows["score"])
    if not sample.has("count"):
        return np.sort(scores)[places.astype(np.intp)]
    order = scores.argsort()
    reached = floats(sample.rows["count"])[order].cumsum()
    return np.asarray(scores[order[reached.searchsorted(places, side="right").clip(max=len(order) - 1)]])


def around_ties(edges: Floats) -> set[float]:
    """A score that is several of these rising quantiles gets a bin to itself."""
    ties = edges[1:][edges[1:] == edges[:-1]]
    return {*ties, *np.nextafter(ties, np.inf)}


def quantile_bands(sample: Sample, count: int) -> pl.Series:
    """The number of each row's band, of about `count` that are equally large."""

    def derive() -> pl.Series:
        edges = quantiles(sample, np.arange(count) / count)
        return sample.rows.select(band=edges_reached(SCORE, {*edges, *around_ties(edges)}).cast(pl.UInt8)).to_series()

    return sample.memo.recall(("quantile bands", count), derive)
