"""Whether rows were picked for labelling by another model's score, as when a challenger is judged on a review queue.

Among rows that this model scores alike, those with a label are then the likelier to be positive.
"""

from collections.abc import Iterable

import polars as pl

from fourfold import tuning
from fourfold.counts.quantiles import quantile_bands
from fourfold.data.sample import LABEL, SCORE, Sample
from fourfold.inference.notes import Note, bias


def selection_biases(whole: Sample, rivals: Iterable[Sample]) -> list[Note]:
    return [
        bias(True, f"which rows have a label depends on the score of {rival.model!r}")
        for rival in rivals
        if _selects(whole, rival)
    ]


def is_chosen_by_proxy(whole: Sample) -> bool:
    """Whether, among rows that the model scores alike, having a label depends on the proxy."""
    if not whole.has("proxy"):
        return False
    without = whole.with_rows(whole.rows.drop("proxy"))
    levels = (
        whole.with_columns(score=(pl.col("proxy") == each).cast(pl.Float64)) for each in whole.rows["proxy"].unique()
    )
    return any(_selects(without, level) for level in levels)


def _selects(whole: Sample, rival: Sample) -> bool:
    """By the correlation of having a label with the rival's rank, within groups and narrow bands of the own score."""
    bands = {"band": quantile_bands(whole, tuning.RIVAL_BANDS), "rival": quantile_bands(rival, tuning.RIVAL_BANDS)}
    banded = whole.with_rows(whole.rows.with_columns(flagged=whole.scoring.flagged(SCORE), **bands))
    strata, count = ["group", "band", "flagged", *filter(whole.has, ["proxy"])], pl.col("count")
    one, other = (
        each - ((each * count).sum() / count.sum()).over(strata)
        for each in (LABEL.is_not_null().cast(pl.Float64), pl.col("rival").cast(pl.Float64))
    )
    rows = banded.merged([*strata, "rival"]).rows.with_columns(product=one * other, one=one**2, other=other**2)
    product = pl.col("product")
    if whole.has("cluster"):
        variance = (rows.group_by("cluster").agg((product * count).sum())["product"] ** 2).sum()
    else:
        variance = rows.select((product**2 * count).sum()).item()
    total, ones, others = rows.select((pl.col("product", "one", "other") * count).sum()).row(0)
    return bool(total**2 > max(tuning.RIVAL_DEVIATE**2 * variance, tuning.RIVAL_CORRELATION**2 * ones * others))
