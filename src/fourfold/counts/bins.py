"""Bins of predicted probability: [lower, upper), the last one closed."""

import math

import polars as pl

from fourfold.counts.reduction import Reduction
from fourfold.counts.steps import FP, THRESHOLD, TP, previous, running_counts
from fourfold.data.sample import GROUP, SCORE, Sample
from fourfold.errors import refusal
from fourfold.inputs.options import count_or_edges
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.unstable import edges_reached


def probability_edges(bins: object) -> list[float]:
    asked = count_or_edges(bins, 0, 1)
    if isinstance(asked, int):
        return [edge / asked for edge in range(asked + 1)]
    if len(asked) < 2:
        raise refusal("{`bins`} needs at least two edges, such as [0, 0.5, 1].")
    return asked


def _bin_number(scoring: Scoring, edges: list[float]) -> pl.Expr:
    """From 1; a probability outside the edges gets 0, or one more than the last bin."""
    values, cuts = scoring.probability(SCORE), edges
    if scoring.scale == "probability":
        values, cuts = SCORE, scoring.rounded([scoring.score_of(edge) for edge in edges]).to_list()
    return edges_reached(values, [*cuts[:-1], math.nextafter(cuts[-1], math.inf)])


def bin_of(sample: Sample, edges: list[float]) -> pl.Expr:
    """The number of each row's bin. A probability outside the edges is an error, as its row would be lost."""
    number = _bin_number(sample.scoring, edges)
    if edges[0] > 0 or edges[-1] < 1:
        outside = sample.rows.filter(~number.is_between(1, len(edges) - 1))
        if outside.height:
            raise refusal(
                "The edges in {`bins`} run from {}, but a probability is {!r}. Start them at 0 and end them at 1.",
                f"{edges[0]:g} to {edges[-1]:g}",
                outside.select(sample.scoring.probability(SCORE).max()).item(),
            )
    return number - 1


def in_bins(blank: Sample, edges: list[float]) -> Reduction:
    """Keeps each bin's rows, positives and mean probability."""
    scoring = blank.scoring
    keys = {f"bin of {scoring.scale} {scoring.dtype}": _bin_number(scoring, edges)}
    return Reduction(keys=keys, sums={f"expected on {scoring.scale}": expected(blank)})


def expected(sample: Sample) -> pl.Expr:
    """The positives that each row's probability predicts."""
    return sample.carried(f"expected on {sample.scoring.scale}", sample.weighted(sample.probability))


def quantile_starts(sample: Sample, bins: int) -> pl.DataFrame:
    """`group, threshold`: the lowest score of each bin of about equal weight, falling. Ties share a bin."""
    counts = running_counts(sample)
    total = sample.within_group((TP + FP).last())
    # The nudge keeps a share that is a bin edge but for rounding from landing in the bin below.
    quantile = ((total - previous(sample, TP + FP)) / total * bins - 1e-9).ceil()
    binned = counts.select("group", THRESHOLD, bin=quantile)
    ends = pl.col("bin").ne_missing(pl.col("bin").shift(-1)) | GROUP.ne_missing(GROUP.shift(-1))
    return binned.filter(ends).select("group", "threshold")
