"""The rising step function of the score that fits the labels best."""

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from fourfold.data.sample import GROUP, Floats


def falling_rates(rates: Floats, weights: Floats, group: NDArray[np.uint32]) -> Floats:
    """Fitted within each group. The groups come one after another."""
    ends = np.flatnonzero(np.diff(group)) + 1
    parts = zip(np.split(rates, ends), np.split(weights, ends), strict=True)
    return np.concatenate([scipy.optimize.isotonic_regression(y, weights=w, increasing=False).x for y, w in parts])


def isotonic_blocks(merged: pl.DataFrame) -> pl.DataFrame:
    """Pool the steps into `group, threshold, pos, neg, rate`, with rates that fall strictly with the threshold."""
    positive, mass = pl.col("pos"), pl.col("pos") + pl.col("neg")
    merged = merged.filter(mass > 0)
    rate, weight = (merged.select(value).to_series().to_numpy() for value in (positive / mass, mass))
    fitted = falling_rates(rate, weight, merged["group"].to_numpy())
    # Neighbours whose rates differ only by rounding are one block.
    starts = (pl.col("fitted") < pl.col("fitted").shift() * (1 - 1e-12)) | GROUP.ne_missing(GROUP.shift())
    blocks = merged.with_columns(fitted=fitted).group_by("group", starts.cum_sum().alias("block"), maintain_order=True)
    return blocks.agg(pl.col("threshold").min(), pl.col("pos", "neg").sum()).with_columns(rate=positive / mass)
