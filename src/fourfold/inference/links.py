"""Estimates on a scale without ends, where those of several groups can be weighed against each other."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from fourfold.data.sample import Floats
from fourfold.inference.estimate import Estimate

# Any level would do; this is that of a 95% interval.
_Z = np.asarray(1.959963984540054)


@dataclass(frozen=True)
class Link:
    """The logit between two ends, the log above one, and else the value itself."""

    low: float
    high: float

    @property
    def is_logit(self) -> bool:
        return math.isfinite(self.high - self.low)

    def snapped(self, value: Floats) -> Floats:
        """At the end of the range where it is but for rounding, as a perfect correlation can be."""
        return np.where(np.abs(value - self.high) < 1e-14, self.high, value)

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

    A value at an end of its range has no place on the link, so it gets half a trial of each kind.
    """
    link = Link(*estimate.range)
    value = link.snapped(estimate.value)
    place, variance = link.of(value), (link.slope(value) * estimate.error) ** 2
    if (at_an_end := np.isinf(place)).any():
        others = as_trials(estimate)[1] + 0.5 * link.is_logit
        place = np.where(at_an_end, np.sign(place) * np.log(others / 0.5), place)
        variance = np.where(at_an_end, 2 + link.is_logit / others, variance)
    is_usable = np.isfinite(place) & np.isfinite(variance) & (variance > 0)
    return np.where(is_usable, place, np.nan), np.where(is_usable, variance, np.nan)


def as_trials(estimate: Estimate) -> tuple[Floats, Floats]:
    """The hits and the trials of a share that is as precise; on a log link, the events and their exposure."""
    link = Link(*estimate.range)
    span = link.high - link.low if link.is_logit else 1
    share, (lower, upper) = (link.snapped(estimate.value) - link.low) / span, estimate.bounds(_Z)
    variance = share * (1 - share * link.is_logit)
    # Wilson's interval for no hits in n trials reaches z² / (n + z²), and so tells how many trials there were.
    at_an_end = _Z**2 * (span / (upper - lower) - link.is_logit)
    trials = np.where(variance > 0, variance * (span / estimate.error) ** 2, at_an_end)
    return share * trials, trials
