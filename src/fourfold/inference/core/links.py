"""Scales without ends, on which an interval can be symmetric and the estimates of several groups can be averaged."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from fourfold.data.sample import Floats


@dataclass(frozen=True)
class Link:
    """The logit between two ends, the log above one, and else the value itself. `low` may differ between groups."""

    low: float | Floats
    high: float

    @property
    def is_logit(self) -> bool:
        return bool(np.isfinite(self.high - self.low).all())

    def snapped(self, value: Floats) -> Floats:
        """At the end of the range where it is but for rounding, as a perfect correlation can be."""
        return np.where(np.abs(value - self.high) < 1e-14, self.high, value)

    def of(self, value: Floats) -> Floats:
        room_above = 1 if math.isinf(self.high) else self.high - value
        return np.where(np.isinf(self.low), value, np.log((value - self.low) / room_above))

    def back(self, linked: Floats) -> Floats:
        above = np.exp(linked) if math.isinf(self.high) else (self.high - self.low) * scipy.special.expit(linked)
        return np.where(np.isinf(self.low), np.minimum(linked, self.high), self.low + above)

    def slope(self, value: Floats) -> Floats:
        return np.where(np.isinf(self.low), 1, 1 / (value - self.low) + 1 / (self.high - value))

    def interval(self, value: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Go `reach` either way, by the delta method."""
        linked, step = self.of(value), reach * self.slope(value)
        return self.back(linked - step), self.back(linked + step)
