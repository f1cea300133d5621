"""Estimates on a scale without ends, where those of several groups can be weighed against each other."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from fourfold.data.sample import Floats
from fourfold.inference.estimate import Estimate
from fourfold.inference.intervals import deviate

_Z = deviate(0.025)


@dataclass(frozen=True)
class Link:
    """The logit between two ends, the log above one, and else the value itself."""

    low: float
    high: float

    def of(self, value: Floats) -> Floats:
        if math.isinf(self.low):
            return value
        return np.log((value - self.low) / (1 if math.isinf(self.high) else self.high - value))

    def back(self, linked: Floats) -> Floats:
        if math.isinf(self.low):
            return np.minimum(linked, self.high)
        if math.isinf(self.high):
            return self.low + np.exp(linked)
        return np.asarray(self.low + (self.high - self.low) * scipy.special.expit(linked))

    def slope(self, value: Floats) -> Floats:
        return np.ones_like(value) if math.isinf(self.low) else 1 / (value - self.low) + 1 / (self.high - value)


def linked(estimate: Estimate) -> tuple[Floats, Floats]:
    """The value on its link, and its variance there; NaN without either.

    A value at an end of its range has no place on the link, so it gets half a trial of each kind, as in a meta-analysis.
    """
    link, value = Link(*estimate.range), estimate.value
    place, variance = link.of(value), (link.slope(value) * estimate.error) ** 2
    if (at_an_end := np.isinf(place)).any():
        lower, upper = estimate.bounds(_Z)
        # Wilson's interval for no hits in n trials reaches z² / (n + z²), and so tells how many trials there were.
        span = 1 if math.isinf(link.high) else link.high - link.low
        trials = _Z**2 * (span / (upper - lower) - math.isfinite(link.high))
        others = trials + 0.5 if math.isfinite(link.high) else trials
        place = np.where(at_an_end, np.sign(place) * np.log(others / 0.5), place)
        variance = np.where(at_an_end, 2 + math.isfinite(link.high) / others, variance)
    is_usable = np.isfinite(place) & np.isfinite(variance) & (variance > 0)
    return np.where(is_usable, place, np.nan), np.where(is_usable, variance, np.nan)
