"""The interval and test of a paired difference.

It is Tango's score test for any metric that moves in steps, and becomes Student's t where the steps are small.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.data.sample import Floats
from fourfold.inference.core.distributions import Bounds, two_sided_p
from fourfold.inference.core.estimate import Estimate, finite
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.methods import infer
from fourfold.inference.core.spread import significant
from fourfold.inference.forms.unseen import unseen_inflation, unseen_share, unseen_weights
from fourfold.inference.notes import Note, only

# Down and up, along a first axis.
SIDES = np.array([[-1.0], [1.0]])
_HALVINGS = 14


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
        return total, balance, tuning.LEAST_TANGO_SHARE + (1 - tuning.LEAST_TANGO_SHARE) * fading

    def ratio(self, offset: Floats) -> Floats:
        """How many standard errors lie between the difference and a true one that is `offset` above it."""
        (total, balance, share), moved = self._disagreements, self.step * offset
        variance = total / 2 + np.sqrt(np.maximum(total**2 / 4 + share * moved * (moved + balance * total), 0))
        variance -= (self.difference + offset) ** 2 / self.rows
        # Five rows against none are not significant by the sign test, and would be without a continuity correction.
        one_row = np.fmin(self.step, total / np.abs(self.difference))
        correction = one_row * np.maximum(-np.sign(offset) * balance, 0) ** 2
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


class PairedForm(IntervalForm):
    def __init__(self, model: Estimate, reference: Estimate) -> None:
        self.sides = model, reference

    def _unseen_variance(self, of: Inference, beyond: Floats | float) -> Floats:
        """That of rows which the sample may lack. Models that are alike on the rows seen are alike on those too."""
        allowance = of.memo.recall("allowance", lambda: sum(side.form.paired_allowance() for side in self.sides))
        if not np.any(allowance):
            return np.asarray(allowance)
        apart = sum(np.nan_to_num(side.spread.adjusted_error**2) for side in sides_of(of, self.sides))
        # Where the allowance outweighs what the rows show of each model, they cannot show how alike the two are.
        unknown = allowance**2 / (apart + allowance)
        seen = (of.spread.adjusted_error**2 + beyond**2 + unknown) / (apart + unknown)
        share = np.fmin(tuning.UNSEEN_DISAGREEMENT * seen, 1)
        # Nor can they for a stratum that they lack altogether.
        return np.asarray(allowance * unseen_share(unseen_weights(of.estimate.moments).max(axis=0), share))

    def _widened_error(self, of: Inference, beyond: Floats | float = 0.0) -> Floats:
        """Where many rows make up the error, it is unchanged. A bound on the far side of zero gives `beyond`."""
        error, (low, high) = of.spread.adjusted_error, self.sides[0].range
        # Near an end of the range, variance grows with the distance from it, and on a log scale with its square.
        # So a true difference beyond this one has more than it shows.
        room = np.maximum(*(np.minimum(side.value - low, high - side.value) for side in self.sides))
        skew = tuning.SKEW_FACTOR * error**3 * (2 * beyond + error / 2 if math.isinf(high) else beyond) / room**2
        allowance = self._unseen_variance(of, beyond) + np.nan_to_num(skew, posinf=0)
        excess = np.fmax(allowance - tuning.NEGLIGIBLE_ALLOWANCE * error**2, 0)
        return np.asarray(np.sqrt(error**2 * unseen_inflation(of.estimate.moments) + excess))

    def _discordance(self, of: Inference) -> Discordance:
        estimate, error, (low, high) = of.estimate, self._widened_error(of), self.sides[0].range
        mine, theirs = (side.form.flips() for side in self.sides)
        flips = np.zeros((2, len(error))) if mine is None or theirs is None else np.fmax(mine, theirs)
        largest = np.fmax(*flips)
        step = significant(largest, estimate.size)
        # Another sample could have a few more rows of the class that matters, unless the range leaves no room.
        rows = np.nansum(np.multiply(estimate.moments.effective_classes, (flips / largest) ** 2), axis=0)
        rows = np.where(step > 0, np.minimum(rows + tuning.FURTHER_ROWS, (high - low) / step), np.inf)
        return Discordance(of.value, error, finite(step), rows)

    def limits(self, of: Inference, z: Floats) -> Bounds:
        discordance, factor = of.memo.recall(Discordance, lambda: self._discordance(of)), of.critical(z)
        widened = self._widened_error(of, np.maximum(SIDES * of.value, 0))
        allowance = factor * np.sqrt(np.maximum(widened**2 - discordance.error**2, 0))
        # The bound on the side of zero gets no allowance here, so it is the test's own, and the two agree.
        down, up = np.hypot(discordance.reaches(factor), allowance)
        return of.value - down, of.value + up

    def p_value(self, of: Inference, _: Floats, /) -> Floats:
        ratio = of.memo.recall(Discordance, lambda: self._discordance(of)).ratio(-of.value)
        return np.where(of.value == 0, 1, two_sided_p(finite(ratio), of.spread.freedom))

    def doubts(self, of: Inference) -> list[Note]:
        return only(
            (doubt for side in sides_of(of, self.sides) for doubt in side.doubts()), ~of.estimate.where_trivial()
        )

    def why_none(self, _: Inference, /) -> list[Note]:
        return [Note(True, "No interval: too few rows, or no variation to estimate one from.")]


def sides_of(difference: Inference, sides: Sequence[Estimate]) -> list[Inference]:
    """Each model's own inference. Nothing is resampled for it."""
    return difference.memo.recall("sides", lambda: infer(sides))
