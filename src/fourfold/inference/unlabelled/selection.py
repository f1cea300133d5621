"""Whether rows were picked for labelling by another model's score, as when a challenger is judged on a review queue.

Among rows that this model scores alike, those with a label are then the likelier to be positive.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from fourfold.data.sample import LABEL, Sample
from fourfold.data.selection import peeked
from fourfold.inference.doubts import Doubt

_BANDS = 100
# In standard errors, and as a correlation.
_CLEARLY, _NOTABLY = 4, 0.05


def selection_doubts(whole: Sample, rivals: Mapping[str, pl.Series]) -> list[Doubt]:
    return [
        (np.full(whole.groups, True), f"which rows have a label depends on the score of {name!r}")
        for name, scores in rivals.items()
        if _selects(whole, scores)
    ]


def _selects(whole: Sample, rival: pl.Series) -> bool:
    """By the correlation of having a label with the rival's rank, within groups and narrow bands of the own score."""
    rows = peeked(whole.with_rows(whole.rows.with_columns(rival=rival))).rows
    rows = rows.with_columns(band=(pl.col("rank") * _BANDS).floor(), rival=pl.col("rival").rank())
    strata, has_label = ["group", "band", "flagged"], LABEL.is_not_null().cast(pl.Float64)
    one, other = (each - each.mean().over(strata) for each in (has_label, pl.col("rival")))
    products = rows.select(*["cluster"] * whole.has("cluster"), product=one * other, one=one**2, other=other**2)
    if whole.has("cluster"):
        products = products.group_by("cluster").sum()
    product, sizes = (
        products["product"].to_numpy(),
        products["one"].to_numpy().sum() * products["other"].to_numpy().sum(),
    )
    return bool(product.sum() ** 2 > max(_CLEARLY**2 * (product**2).sum(), _NOTABLY**2 * sizes))
