"""Allow for rows that a sample can lack.

Where a few rows hold most of a variance, a sample without them has a flattering estimate and a small error as well.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fourfold.counts.moments import Moments
from fourfold.data.sample import Floats
from fourfold.inference.core.distributions import Bounds
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.links import Link


@dataclass(frozen=True)
class Unseen:
    """A fraction of such a row adds `shift` to the estimate and `variance` to its own. A whole one adds `step`."""

    step: Floats
    shift: Floats
    variance: Floats

    @classmethod
    def part(cls, step: Floats, share: Floats | float) -> "Unseen":
        return cls(step, share * step, share * step**2)

    def widened(
        self, bounds: Bounds, value: Floats, error: Floats, critical: Floats, ends: tuple[float | Floats, float]
    ) -> Bounds:
        """Move the bound that lies in the row's direction to where it would be with that fraction added."""
        lower, upper = Link(*ends).interval(value + self.shift, critical * np.sqrt(error**2 + self.variance))
        # Near an end of the range that is far too far. A score interval takes all the variance to come in such steps.
        half = critical**2 * np.abs(self.step) / 2
        most = half + np.hypot(half, critical * error)
        lower, upper = (
            np.fmax(lower, np.maximum(value - most, ends[0])),
            np.fmin(upper, np.minimum(value + most, ends[1])),
        )
        return (
            np.where((self.step < 0) & (lower < bounds[0]), lower, bounds[0]),
            np.where((self.step > 0) & (upper > bounds[1]), upper, bounds[1]),
        )


class WidenedForm(IntervalForm, ABC):
    """Student's interval on the link, with each bound moved out for the rows that the sample may lack."""

    @abstractmethod
    def unseen(self, of: Inference, /) -> list[Unseen]:
        """Those that would move the estimate most."""

    def limits(self, of: Inference, z: Floats) -> Bounds:
        ends, factor, spread = self.ends(of.estimate), of.critical(z), of.spread
        bounds = Link(*ends).interval(of.value, np.where(spread.error > 0, factor * spread.adjusted_error, np.nan))
        for row in of.memo.recall((self, "unseen"), lambda: self.unseen(of)):
            bounds = row.widened(bounds, of.value, spread.adjusted_error, factor, ends)
        return bounds


def unseen_weights(moments: Moments) -> Floats:
    """For each class, how many times heavier than its usual rows an unseen one may be.

    Where rows were sampled by score, a rare class can lack the heavy stratum altogether. The other class shows it.
    """
    count, mass, square = (np.array(moments.by_class(amount)) for amount in ("count", "mass", "square"))
    usual = square / mass
    effect = usual * count / mass
    varies = effect > 1 + 1e-6
    # A class whose own weights vary has shown how far they go, which may be nowhere near those of a down-sampled one.
    most = np.where(varies, effect**2, np.inf)
    return np.where(varies[::-1], np.fmax(np.minimum(usual[::-1] / usual, most), 1), 1)


def unseen_share(heavier: Floats, usual: Floats | float) -> Floats:
    """The heavier the row, the fewer like it a sample holds, and the likelier it is to lack a whole one."""
    return np.asarray(usual + (1 - usual) * np.minimum((heavier - 1) / 3, 1) ** 2)


def unseen_inflation(moments: Moments) -> Floats:
    """The factor by which the variance of a paired difference would grow with two such rows, if they are heavy."""
    heavier = unseen_weights(moments)
    rows = 2 * np.minimum((heavier - 1) / 2, 1) ** 2
    return np.asarray(1 + np.nansum(rows * heavier**2 / moments.effective_classes, axis=0))


def excess_of_negatives(moments: Moments) -> Floats:
    """How much more a negative weighs than a positive, on average, as where negatives were down-sampled."""
    positive, negative = np.divide(moments.by_class("mass"), moments.by_class("count"))
    return np.asarray(np.fmax(negative - positive, 0))
