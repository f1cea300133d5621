"""P-values for skewed sums, and their adjustment for many tests."""

import numpy as np
import scipy

from fourfold.data.sample import Floats


def upper_tail(z: Floats, skewness: Floats) -> Floats:
    """The chance that a standardised sum exceeds `z`, from the gamma distribution that has its skewness.

    A gamma's short tail ends abruptly, as a real sum's need not, so on that side the normal tail is used.
    """
    shape = 4 / np.maximum(skewness, 1e-3) ** 2
    gamma = scipy.special.gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0))
    return np.where(skewness > 1e-3, gamma, scipy.special.ndtr(-z))


def benjamini_hochberg(p: Floats) -> Floats:
    """Adjust so that keeping values up to q holds the false discovery rate at q. NaN is not a test."""
    tested = np.flatnonzero(~np.isnan(p))
    order = tested[np.argsort(-p[tested], kind="stable")]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
