"""Calibration curves of the labelled rows, and whether a group's labels contradict one."""

import numpy as np
import scipy

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.data.sample import Floats, Indices, Mask, sum_by_index
from fourfold.inference.labels.bins import ScoreBins
from fourfold.metrics.regression import products
from fourfold.metrics.spline import Points, fitted, usual_knots

# A chance of exactly 0 or 1 would leave a row of no weight, whose influence is undefined.
_LEAST_CHANCE = 1e-9


class Curves:
    """A curve for each group of `bins`. Arrays that do not say otherwise have a value for each bin."""

    def __init__(self, bins: ScoreBins, wanted: Mask, jump: float | None) -> None:
        self.bins, group = bins, bins.group
        self.positives, self.negatives = map(bins.total, bins.count[:2])
        labels = np.where(wanted, self.positives + self.negatives, 0)
        # The bias of a stiff curve must shrink with the standard error, so more labels get more knots.
        finer = np.minimum(1.25 * np.minimum(self.positives, self.negatives) ** 0.25, tuning.MOST_KNOTS).astype(np.intp)
        knots = np.maximum(usual_knots(labels), finer * wanted)
        # Each class places half the knots, as a curve cannot bend where the rarer one does not occur.
        density = sum(np.nan_to_num(mass / bins.total(mass)[group]) for mass in bins.mass[:2])
        used = (bins.labels > 0) & wanted[group]
        points = Points(group[used], bins.x[used], *bins.mass[:2, used])
        self.spline = fitted(points, labels, wanted=knots, density=np.asarray(density)[used], jump=jump)
        self.basis = np.nan_to_num(self.spline.basis(bins.x, group))
        logit = np.einsum("tn,nt->n", self.basis, np.nan_to_num(self.spline.coefficients)[group])
        self.chance: Floats = scipy.special.expit(logit).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)

    def loadings(self, slopes: Floats) -> Floats:
        """From how values move with the coefficients, how they move with a labelled row's residual times its basis."""
        return np.asarray((self._inverse @ slopes[..., None])[..., 0])

    @cached_property
    def _inverse(self) -> Floats:
        return np.nan_to_num(self.spline.inverse)

    def shortfall(self, loadings: Floats) -> Floats:
        """The variance that the curve expects of the residuals, beyond what they show. A lucky sample shows little."""
        return np.asarray(np.maximum(quadratic(loadings, self._expected_less_seen), 0))

    @cached_property
    def _expected_less_seen(self) -> Floats:
        bins, chance = self.bins, self.chance
        mass, square = (each[:2].sum(axis=0) * chance * (1 - chance) for each in (bins.mass, bins.square))
        seen = bins.square[0] * (1 - chance) ** 2 + bins.square[1] * chance**2
        # The information also holds that of the prior, where there is one, and that part counts with the usual weight.
        unit = np.nan_to_num(bins.total(square) / bins.total(mass))
        rest = products(self.basis, square - seen - unit[bins.group] * mass, bins.group, bins.groups)
        return np.asarray(rest + unit[:, None, None] * np.nan_to_num(self.spline.information))


def quadratic(vectors: Floats, matrices: Floats) -> Floats:
    return np.asarray((vectors[..., None, :] @ matrices @ vectors[..., None])[..., 0, 0])


def halves(bins: ScoreBins, chance: Floats) -> Indices:
    """Two for each group: the bins less likely to be positive than the average label, and the others."""
    return np.asarray(2 * bins.group + (chance > bins.mass[0].sum() / bins.mass[:2].sum()))


def deviance(bins: ScoreBins, chance: Floats) -> Floats:
    """Of each group's labels from these chances, on two degrees of freedom. A broken model misses in both halves."""
    half, mass, variance = halves(bins, chance), bins.mass[:2].sum(axis=0), chance * (1 - chance)

    def total(values: Floats) -> Floats:
        return sum_by_index(half, values, 2 * bins.groups)

    found = sum(
        scipy.special.kl_div(total(seen), total(mass * share))
        for seen, share in ((bins.mass[0], chance), (bins.mass[1], 1 - chance))
    )
    unit = total(bins.square[:2].sum(axis=0) * variance) / total(mass * variance)
    return np.asarray(np.nan_to_num(2 * found / unit, posinf=0).reshape(-1, 2).sum(axis=1))
