"""Whether the labelled rows can stand for all: not if having a label goes with the score, as in a review queue."""

import polars as pl
import scipy

from fourfold.data.sample import LABEL, SCORE, Sample

BY_SCORE = "it rests on the labelled rows alone, and which rows have a label depends on the score"
_PEEKED_ROWS, _PEEKED_IN_A_GROUP, _BY_CHANCE = 400_000, 20_000, 0.001


def peeked(whole: Sample) -> Sample:
    """Rows enough to see how they came by their labels, with `flagged`, and the score's `rank` from 0 to 1."""
    rows = whole.rows.gather_every(whole.rows.height // max(_PEEKED_ROWS, _PEEKED_IN_A_GROUP * whole.groups) + 1)
    return whole.with_rows(rows.with_columns(flagged=whole.scoring.flagged(SCORE), rank=SCORE.rank() / pl.len()))


def follows_the_score(whole: Sample) -> bool:
    """By the correlation of having a label with the decision and with the rank: in all groups together, or in one."""
    peek, tails = peeked(whole), []

    def centred(values: pl.Expr) -> pl.Expr:
        return values - (peek.counted(values).sum() / peek.count.sum()).over("group")

    for column in ("flagged", "rank"):
        one, other = centred(LABEL.is_null().cast(pl.Float64)), centred(pl.col(column).cast(pl.Float64))
        terms = peek.rows.select("group", both=one * other, one=one**2, other=other**2, size=peek.count)
        sums = terms.group_by("group").agg((pl.exclude("size") * pl.col("size")).sum(), pl.sum("size"))
        both, variance = sums.select("both", pl.col("one") * pl.col("other") / pl.col("size")).to_numpy().T
        if (is_known := variance > 1e-9).any():
            tails.append(scipy.special.chdtrc(1, both.sum() ** 2 / variance.sum()))
            tails.append(scipy.special.chdtrc(is_known.sum(), (both[is_known] ** 2 / variance[is_known]).sum()))
    return bool(min(tails, default=1) < _BY_CHANCE)
