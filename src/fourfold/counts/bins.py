"""Bins of predicted probability: [lower, upper), the last one closed."""

import polars as pl

from fourfold.counts.sweep import FP, THRESHOLD, TP, previous, running_counts
from fourfold.data.sample import GROUP, SCORE, Sample
from fourfold.errors import InputError


def uniform_edges(bins: int | list[float]) -> list[float]:
    if isinstance(bins, int):
        return [edge / bins for edge in range(bins + 1)]
    if len(bins) < 2:
        raise InputError("`bins` needs at least two edges, such as [0, 0.5, 1].")
    return bins


def bin_of(sample: Sample, edges: list[float]) -> pl.Expr:
    """The number of each row's bin. A probability outside the edges is an error, as its row would be lost."""
    scoring = sample.scoring
    cuts = scoring.rounded(edges) if scoring.scale == "probability" else pl.Series(edges)
    probability = scoring.probability(SCORE)
    if edges[0] > 0 or edges[-1] < 1:
        outside = sample.rows.select(probability.filter(~probability.is_between(cuts[0], cuts[-1]))).to_series()
        if len(outside):
            raise InputError(
                f"The edges in `bins` run from {edges[0]:g} to {edges[-1]:g}, but a probability is {outside.max()!r}. "
                "Start them at 0 and end them at 1."
            )
    return pl.lit(cuts[1:-1]).search_sorted(probability, side="right")


def quantile_starts(sample: Sample, bins: int) -> pl.DataFrame:
    """`group, threshold`: the lowest score of each bin of about equal weight, falling. Ties share a bin."""
    counts = running_counts(sample)
    total = sample.within_group((TP + FP).last())
    # The nudge keeps a share that is a bin edge but for rounding from landing in the bin below.
    quantile = ((total - previous(sample, TP + FP)) / total * bins - 1e-9).ceil()
    binned = counts.select("group", THRESHOLD, bin=quantile)
    ends = pl.col("bin").ne_missing(pl.col("bin").shift(-1)) | GROUP.ne_missing(GROUP.shift(-1))
    return binned.filter(ends).select("group", "threshold")
