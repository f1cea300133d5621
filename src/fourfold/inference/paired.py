"""A score interval and test for two models that disagree on few rows: Tango's, for any metric that moves in steps."""

from dataclasses import dataclass

import numpy as np

from fourfold.data.sample import Floats

_HALVINGS = 36
_LEAST_SHARE = 0.2


@dataclass(frozen=True)
class Discordance:
    """A `difference` with its `error`, to which a row that the models disagree on adds or takes `step`."""

    difference: Floats
    error: Floats
    step: Floats
    # How many such rows there are to disagree on.
    rows: Floats

    def ratio(self, offset: Floats) -> Floats:
        """How many standard errors lie between the difference and a true one that is `offset` above it."""
        crowding = 1 / self.rows
        total = self.error**2 + crowding * self.difference**2
        # From -1 to 1: how far the disagreements all favour one model.
        balance = np.where(total > 0, self.step * self.difference / total, 0).clip(-1, 1)
        moved = self.step * offset
        # The likeliest number of disagreements, if that were the true difference, gives the variance.
        # Taken in full that is far too cautious once there are several, so its effect fades to a share.
        share = _LEAST_SHARE + (1 - _LEAST_SHARE) * np.fmax(
            np.exp(-total / self.step**2), np.minimum(2 * balance**2, 1)
        )
        variance = total / 2 + np.sqrt(np.maximum(total**2 / 4 + share * moved * (moved + balance * total), 0))
        variance -= crowding * (self.difference + offset) ** 2
        # Five rows against none are not significant by the sign test, and would be without this continuity correction.
        correction = self.step * np.maximum(-np.sign(offset) * balance, 0) ** 2
        distance = np.maximum(np.abs(offset) - np.minimum(correction, np.abs(self.difference)), 0)
        return np.asarray(distance / np.sqrt(np.maximum(variance, 0)))

    def reach(self, critical: Floats, direction: int) -> Floats:
        """The distance at which `ratio` comes to `critical`."""
        if not (self.step > 0).any():
            return np.where(self.error > 0, critical * self.error + self.step, np.nan)
        near, far = np.zeros_like(self.error), 2 * critical * self.error + (critical**2 + 2) * 2 * self.step
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            is_inside = ~(self.ratio(direction * middle) > critical)
            near, far = np.where(is_inside, middle, near), np.where(is_inside, far, middle)
        return np.where(far > 0, far, np.nan)
