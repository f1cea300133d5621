"""P-values for skewed sums, and their adjustment for many tests."""

from typing import Any

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from fourfold.data.sample import Floats


def upper_tail(z: Floats, skewness: Floats) -> Floats:
    """The chance that a standardised sum exceeds `z`, from the gamma distribution that has its skewness.

    A gamma's short tail ends abruptly, as a real sum's need not, so on that side the normal tail is used.
    """
    shape = 4 / np.maximum(skewness, 1e-3) ** 2
    gamma = scipy.special.gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0))
    return np.where(skewness > 1e-3, gamma, scipy.special.ndtr(-z))


def benjamini_hochberg(p: Floats, family: NDArray[Any] | None = None) -> Floats:
    """Adjust so that keeping values up to q holds the false discovery rate at q, in each family. NaN is not a test."""
    tests = pl.DataFrame({"p": p.clip(0, 1), "family": np.zeros(len(p)) if family is None else family}).with_row_index()
    falling = tests.filter(pl.col("p").is_not_nan()).sort("p", descending=True)
    least = (pl.col("p") * pl.len() / pl.col("p").cum_count(reverse=True)).cum_min().over("family")
    adjusted = np.full_like(p, np.nan)
    adjusted[falling["index"].to_numpy()] = falling.select(least).to_series().to_numpy()
    return adjusted


def pooled_p(mine: Floats, theirs: Floats) -> Floats:
    """Two-sided, that two means are equal, from the count and the first three power sums of each side.

    A small segment's own variance misleads when values are skewed, so the moments are those of both sides together.
    """
    mean, second, third = (mine[1:] + theirs[1:]) / (mine[0] + theirs[0])
    spread = second - mean * mean
    variance = spread * (1 / mine[0] + 1 / theirs[0])
    skewness = (third - 3 * mean * second + 2 * mean**3) * (1 / mine[0] ** 2 - 1 / theirs[0] ** 2) / variance**1.5
    z = (mine[1] / mine[0] - theirs[1] / theirs[0]) / np.sqrt(variance)
    return np.where(spread > 1e-11 * second, np.minimum(2 * upper_tail(np.abs(z), np.sign(z) * skewness), 1), 1.0)
