"""Critical values and textbook intervals. Arrays have a value for each group, and NaN for what is undefined."""

import numpy as np
import scipy

from fourfold import tuning
from fourfold.data.sample import Floats

Bounds = tuple[Floats, Floats]


def deviate(tail: float | Floats) -> Floats:
    """The normal deviate that leaves `tail` above it."""
    return np.asarray(-scipy.special.ndtri(tail), dtype=np.float64)


def two_sided(level: float | Floats) -> Floats:
    """The normal deviate of a two-sided interval at this confidence level."""
    return deviate((1 - level) / 2)


def simultaneous(z: Floats) -> Floats:
    """Kolmogorov's counterpart of `z`: it holds at all thresholds at once, in units of their largest error."""
    return np.asarray(2 * scipy.special.kolmogi(scipy.special.ndtr(-z)), dtype=np.float64)


def _usable(freedom: Floats) -> Floats:
    """With well under one degree of freedom, an interval would be all but endless."""
    return np.where(freedom > 0.9, np.minimum(freedom, 1e10), np.nan)


def critical(z: Floats, freedom: Floats) -> Floats:
    """Student's counterpart of the normal deviate `z`."""
    student = -scipy.special.stdtrit(_usable(freedom), scipy.special.ndtr(-z))
    return np.where(np.isinf(freedom), z, student)


def two_sided_p(ratio: Floats, freedom: Floats) -> Floats:
    student = scipy.special.stdtr(_usable(freedom), -np.abs(ratio))
    return 2 * np.where(np.isinf(freedom), scipy.special.ndtr(-np.abs(ratio)), student)


def recovered(one: Floats, other: Floats, correlation: Floats | float = 0.0) -> Floats:
    """How far Newcombe's interval for `one` less `other` reaches down and up.

    Each argument has two rows: its own lower bound less its value, and its upper bound less its value.
    """
    mine, theirs = np.abs(one), np.abs(other[::-1])
    shared = np.where(correlation == 0, 0, 2 * correlation * mine * theirs)
    return np.asarray(np.sqrt(np.maximum(mine**2 + theirs**2 - shared, 0)))


def wilson(hits: Floats, misses: Floats, z: Floats) -> Floats:
    """The upper bound, or the lower one for a negative `z`."""
    size = hits + misses
    bound = (hits + z * z / 2 + z * np.sqrt(hits * misses / size + z * z / 4)) / (size + z * z)
    return np.where(np.where(z < 0, hits, misses) == 0, hits / size, bound)


def binomial(hits: Floats, misses: Floats, z: Floats) -> Bounds:
    """Wilson's interval. It overrates a rare outcome far too often, so there that bound gives way to an exact one.

    After Brown, Cai and DasGupta.
    """
    lower, upper = wilson(hits, misses, -z), wilson(hits, misses, z)
    # Just under half a row keeps rounding from deciding which outcome is the rare one, even for half a trial.
    few_hits, few_misses = (
        hits < np.minimum(misses, tuning.RARE_OUTCOMES) + 0.499999,
        misses < np.minimum(hits, tuning.RARE_OUTCOMES) + 0.499999,
    )
    # Exact bounds are slow, and NaN skips those that are not needed.
    least, most = clopper_pearson(np.where(few_hits | few_misses, hits, np.nan), misses, _tolerated(z))
    return np.where(few_hits, np.minimum(lower, least), lower), np.where(few_misses, np.maximum(upper, most), upper)


def poisson(events: Floats, z: Floats) -> Bounds:
    """Garwood's exact bounds for a count, with the same tolerance."""
    lower = np.where(events > 0, scipy.special.gammaincinv(events, _tolerated(z)), 0.0)
    return lower, scipy.special.gammainccinv(events + 1, _tolerated(z))


def _tolerated(z: Floats) -> Floats:
    return np.asarray(np.minimum(tuning.EXACT_TAIL_FACTOR * scipy.special.ndtr(-z), 0.5))


def clopper_pearson(hits: Floats, misses: Floats, tail: float | Floats) -> Bounds:
    lower = np.where(hits > 0, scipy.special.betaincinv(hits, misses + 1, tail), 0.0)
    return lower, np.where(misses > 0, scipy.special.betaincinv(hits + 1, misses, 1 - tail), 1.0)
