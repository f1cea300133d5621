"""A score interval and test for two models that disagree on few rows: Tango's, for any metric that moves in steps."""

from dataclasses import dataclass

import numpy as np

from fourfold.cached import cached_property
from fourfold.data.sample import Floats

# Down and up, along a first axis.
SIDES = np.array([[-1.0], [1.0]])
_HALVINGS = 14
_LEAST_SHARE = 0.25


@dataclass(frozen=True)
class Discordance:
    """A `difference` with its `error`, to which a row that the models disagree on adds or takes `step`."""

    difference: Floats
    error: Floats
    step: Floats
    # How many such rows there are to disagree on.
    rows: Floats

    @cached_property
    def _disagreements(self) -> tuple[Floats, Floats, Floats]:
        total = self.error**2 + self.difference**2 / self.rows
        # From -1 to 1: how far the disagreements all favour one model.
        balance = np.where(total > 0, self.step * self.difference / total, 0).clip(-1, 1)
        # The likeliest number of disagreements, given a true difference, sets the variance that tests it.
        # Taken in full that is far too cautious once there are several, so its effect fades to a share.
        fading = np.fmax(np.exp(-total / self.step**2), np.minimum(2 * balance**2, 1))
        return total, balance, _LEAST_SHARE + (1 - _LEAST_SHARE) * fading

    def ratio(self, offset: Floats) -> Floats:
        """How many standard errors lie between the difference and a true one that is `offset` above it."""
        (total, balance, share), moved = self._disagreements, self.step * offset
        variance = total / 2 + np.sqrt(np.maximum(total**2 / 4 + share * moved * (moved + balance * total), 0))
        variance -= (self.difference + offset) ** 2 / self.rows
        # Five rows against none are not significant by the sign test, and would be without this continuity correction.
        correction = self.step * np.maximum(-np.sign(offset) * balance, 0) ** 2
        distance = np.maximum(np.abs(offset) - np.minimum(correction, np.abs(self.difference)), 0)
        return np.asarray(distance / np.sqrt(np.maximum(variance, 0)))

    def reaches(self, critical: Floats) -> Floats:
        """The distances, down and up, at which `ratio` comes to `critical`."""
        if not (self.step > 0).any():
            return np.tile(np.where(self.error > 0, critical * self.error + self.step, np.nan), (2, 1))
        near, far = np.zeros_like(self.error), 2 * critical * self.error + (critical**2 + 2) * 2 * self.step
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            is_inside = ~(self.ratio(SIDES * middle) > critical)
            near, far = np.where(is_inside, middle, near), np.where(is_inside, far, middle)
        # Over what is left, the ratio is as good as straight.
        inside, outside = self.ratio(SIDES * near), self.ratio(SIDES * far)
        part = np.nan_to_num((critical - inside) / (outside - inside), nan=1).clip(0, 1)
        return np.where(far > 0, near + part * (far - near), np.nan)
