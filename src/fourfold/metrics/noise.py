"""How far sampling noise lifts a mean absolute gap, such as the expected calibration error."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from fourfold.data.sample import Floats, Indices, sum_by_index


@dataclass(frozen=True)
class Noise:
    """Each array has a value for each part of a group, such as a bin."""

    groups: int
    group: Indices
    mass: Floats
    # Between the observed rate and the predicted one, and its standard error if the predictions were right.
    gap: Floats
    error: Floats

    @property
    def floor(self) -> Floats:
        """What a perfectly calibrated model scores by chance."""
        return self._mean(math.sqrt(2 / math.pi) * self.error)

    def lift(self, z: Floats) -> Floats:
        """The bias of the mean if each true gap is as small as `z` standard errors allow. A clear gap has none."""
        deviate = np.broadcast_to(z, self.groups)[self.group]
        least = np.sqrt(np.maximum(np.nan_to_num(self.gap / self.error, posinf=40, neginf=40) ** 2 - deviate**2, 0))
        # The mean of a folded normal distribution, less its centre.
        bias = math.sqrt(2 / math.pi) * np.exp(-(least**2) / 2) - 2 * least * scipy.special.ndtr(-least)
        return self._mean(bias * self.error)

    def _mean(self, values: Floats) -> Floats:
        return sum_by_index(self.group, self.mass * values, self.groups) / sum_by_index(
            self.group, self.mass, self.groups
        )
