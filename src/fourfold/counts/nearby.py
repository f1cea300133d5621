"""Merge rows whose scores are nearly equal. What is estimated from millions of rows needs only a thousand scores."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import scipy

from fourfold.data.sample import SCORE, Sample
from fourfold.inputs.unstable import edges_reached

LARGE = 200_000
_PEEKED_ROWS, _ROWS_PER_GROUP = 50_000, 10_000
# Ranking metrics need bins of few rows, most of all at the ends. Losses need narrow ones.
_SHARES = np.append(np.linspace(0, 1, 257), scipy.special.expit(np.linspace(-11, 11, 177)))
_LOGITS = np.append(np.linspace(-12, 12, 193), np.arange(-37.0, 38))


def fine_bins(sample: Sample, cuts: Iterable[float] = ()) -> pl.Expr:
    """The number of each row's bin. Rows on either side of a cut stay apart."""
    peek, scoring = sample.rows["score"].gather_every(max(sample.rows.height // _PEEKED_ROWS, 1)), sample.scoring
    grid = scipy.special.expit(_LOGITS) - scoring.is_reversed if scoring.scale == "probability" else _LOGITS
    # A quantile that many rows share gets a bin of its own.
    quantiles, repeats = np.unique(np.quantile(peek.to_numpy(), _SHARES, method="lower"), return_counts=True)
    return edges_reached(SCORE, {*quantiles, *np.nextafter(quantiles[repeats > 1], np.inf), *grid, *cuts})


def without_near_repeats(sample: Sample, cuts: Iterable[float]) -> Sample:
    """A row for each group, label and fine bin, at the bin's mean score; or the sample itself if it is small."""
    if sample.rows.height < max(LARGE, _ROWS_PER_GROUP * sample.groups) or sample.has("cluster"):
        return sample
    amounts = {"count": sample.count.sum() if sample.has("count") else pl.len().cast(pl.Int64)}
    if sample.is_weighted:
        amounts |= {"mass": sample.mass.sum(), "square": sample.square.sum()}
    keys = ["group", "bin", *["threshold"] * sample.has("threshold")]
    binned = sample.rows.lazy().with_columns(bin=fine_bins(sample, cuts))
    cells = binned.group_by(*keys, "label").agg(
        **amounts, total=sample.weighted(SCORE).sum(), low=SCORE.min(), high=SCORE.max()
    )
    # The classes of a bin must tie, and rounding must not carry their score across a cut.
    mean = pl.col("total").sum() / pl.col("mass" if sample.is_weighted else "count").sum()
    score = mean.clip(pl.col("low").min(), pl.col("high").max()).over(keys)
    rows = sample.collect(cells).sort(*keys, "label").with_columns(score=score)
    return sample.with_rows(rows.drop("bin", "total", "low", "high"))
