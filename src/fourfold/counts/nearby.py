"""Merge rows whose scores are nearly equal. What is estimated from millions of rows needs only a thousand scores."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from fourfold.counts.quantiles import around_ties, quantiles
from fourfold.data.chosen import CHOSE_THRESHOLD
from fourfold.data.sample import AMOUNTS, SCORE, Sample
from fourfold.inputs.unstable import edges_reached

LARGE = 200_000
_ROWS_PER_GROUP = 10_000
# A score that two of these quantiles share gets a bin of its own.
_FINE_SHARES = np.linspace(0, 1, 10_001)
# Ranking metrics need bins of few rows, most of all at the ends. Losses need narrow ones.
_SHARES = np.append(np.linspace(0, 1, 257), 1 / (1 + np.exp(np.linspace(-11, 11, 177))))
_LOGITS = np.append(np.linspace(-12, 12, 193), np.arange(-37.0, 38))


def fine_bins(sample: Sample, cuts: Iterable[float] = ()) -> pl.Expr:
    """The number of each row's bin. Rows on either side of a cut stay apart."""
    scoring = sample.scoring
    grid = 1 / (1 + np.exp(-_LOGITS)) - scoring.is_reversed if scoring.scale == "probability" else _LOGITS
    edges, fine = np.split(quantiles(sample, np.append(_SHARES, _FINE_SHARES)), [len(_SHARES)])
    return edges_reached(SCORE, {*edges, *around_ties(fine), *grid, *cuts})


def without_near_repeats(sample: Sample, cuts: Iterable[float]) -> Sample:
    """A row for each group, label and fine bin, or the sample itself if it is small.

    The rows have their bin's mean score, and its `least` and `greatest`.
    """
    if sample.size < max(LARGE, _ROWS_PER_GROUP * sample.groups) or sample.has("cluster"):
        return sample
    keys = ["group", "bin", *filter(sample.has, ("threshold", CHOSE_THRESHOLD, "stratum", "proxy", "answered"))]
    kept = {"total": sample.weighted(SCORE).sum(), "least": SCORE.min(), "greatest": SCORE.max()}
    cells = sample.with_columns(bin=fine_bins(sample, cuts)).merged(keys, **kept).rows
    # The classes of a bin must tie, and rounding must not carry their score across a cut.
    mean = pl.col("total").sum() / pl.col("mass" if sample.is_weighted else "count").sum()
    ends = pl.col("least").min().over(keys), pl.col("greatest").max().over(keys)
    rows = cells.sort(*keys, "label").with_columns(*ends, score=mean.over(keys).clip(*ends))
    return sample.with_rows(rows.drop("bin", "total"))


def in_halves(merged: Sample) -> Sample:
    """With half of each merged row at either end of its bin, which halves what the ties do to a ranking metric."""
    halves = merged.rows.with_columns(AMOUNTS / 2)
    return merged.with_rows(pl.concat(halves.with_columns(score=end) for end in ("least", "greatest")))
