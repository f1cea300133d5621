"""Each segment against the highest of its family, which the same rows chose: Hsu's comparisons with the best."""

import numpy as np
import scipy

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.data.sample import Floats, Indices, Mask
from fourfold.inference.combining.contrast import contrast
from fourfold.inference.core.distributions import Bounds, deviate
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.gathered import at_groups
from fourfold.inference.core.interval import Inference
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.estimators.formulas import as_share

# Besides the highest, so many of the segments whose intervals reach furthest up may truly be the highest.
_CONTENDERS = 5


class Highest:
    """Only `eligible` groups can be the highest of their `family`, and none that borrows its labels.

    A small group is often the highest by chance, so it is the reference only where all are small. With a `sign` of -1
    the lowest takes that place, and a contrast is turned round, so that it is still at most 0, or at most 1.
    """

    def __init__(self, own: Inference, family: Indices, eligible: Mask, sign: int = 1) -> None:
        eligible = eligible & ~np.isnan(own.value) & ~own.estimate.noted("borrowed")
        is_large = eligible & _is_large(own.estimate)
        self.own, self.family, self.sign = own, family, sign
        self.eligible = np.where(np.bincount(family, is_large)[family] > 0, is_large, eligible)

    def _ranked(self, values: Floats, place: int) -> Indices:
        """For each group, the one at this place in its family from the top, or -1."""
        members = np.flatnonzero(self.eligible)
        # Rounding must not choose among equals.
        order = members[np.lexsort((-np.nan_to_num(values[members], nan=-np.inf).round(12), self.family[members]))]
        first, end = (self.family[order].searchsorted(self.family, side) for side in ("left", "right"))
        return np.append(order, -1)[np.where(first + place < end, first + place, -1)]

    @cached_property
    def partner(self) -> Indices:
        return self._ranked(self.sign * self.own.value, 0)

    @property
    def is_highest(self) -> Mask:
        return np.asarray(self.partner == np.arange(len(self.family)))

    @property
    def candidates(self) -> Floats:
        return np.asarray(np.maximum(np.bincount(self.family, self.eligible)[self.family], 1), np.float64)

    def against(self, partner: Indices, as_ratio: bool) -> Inference:
        first, second = (self.own, at_groups(self.own, partner, self.own))[:: self.sign]
        return contrast(first, second, as_ratio)

    def bounds(self, z: Floats, as_ratio: bool) -> Bounds:
        """On the contrast with whichever segment is truly the highest.

        The lower bound is the least over the segments that may be. The upper one shares its risk among all of them,
        since chance lifts the one that was chosen.
        """
        groups, null, reach = (
            np.arange(len(self.family)),
            float(as_ratio),
            self.sign * self.own.bounds(z)[self.sign > 0],
        )
        chosen = self.against(self.partner, as_ratio)
        lower = np.where(self.is_highest, null, chosen.bounds(z)[0])
        for place in range(min(_CONTENDERS, int(self.candidates.max()))):
            rival = self._ranked(reach, place)
            found = self.against(np.where(rival == groups, -1, rival), as_ratio).bounds(z)[0]
            lower = np.where(found < lower, found, lower)
        upper = chosen.bounds(deviate(scipy.special.ndtr(-z) / self.candidates))[1]
        upper = np.where(self.is_highest, null, np.where(self.eligible, np.minimum(upper, null), upper))
        is_absent = np.isnan(reach + chosen.value)
        return np.where(is_absent, np.nan, lower), np.where(is_absent, np.nan, upper)


def _is_large(estimate: Estimate) -> Mask:
    """By its rows; and for a rate, by the rows that it is a share of."""
    estimator, is_large = estimate.estimator, estimate.moments.sums["rows"] >= tuning.REFERENCE_ROWS
    if isinstance(estimator, CountEstimator) and (share := as_share(estimator.metric)):
        is_large &= estimator.cells.count[share.hits | share.misses].sum(axis=0) >= tuning.REFERENCE_TRIALS
    return is_large
