"""A random-effects summary of several groups, as in a meta-analysis of the centres of a study."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from fourfold.data.families import Families
from fourfold.data.sample import Floats
from fourfold.inference.core.distributions import Bounds, critical

# The variances between groups that are tried first, in units of the groups' own spread.
_TRIED = np.append(0, np.geomspace(1e-6, 10, 36))
_TRIED_FOR_COUNTS = np.geomspace(1e-4, 25, 40)
_HALVINGS, _STEPS = 45, 10


@dataclass(frozen=True)
class RandomEffects:
    """On the link. Each array has a value for each family."""

    groups: Floats
    mean: Floats
    error: Floats
    between: Floats
    i_squared: Floats

    @classmethod
    def fitted(cls, values: Floats, variances: Floats, families: Families) -> Self:
        """By restricted maximum likelihood. A group whose value is NaN is left out."""
        data = _Groups(np.nan_to_num(values), np.where(np.isnan(values), np.inf, variances), families)
        count, between = families.sums(~np.isnan(values)), data.likeliest()
        weights, total, mean = data.weighed(between)
        # Hartung and Knapp's error follows the scatter that is seen. Where that is less than expected, it is luck.
        scatter = families.sums(weights * (data.values - mean[families.of_group]) ** 2) / (count - 1)
        fixed, fixed_total, _ = data.weighed(0 * between)
        typical = (count - 1) * fixed_total / (fixed_total**2 - families.sums(fixed**2))
        between = np.where(count > 1, between, np.nan)
        error = np.sqrt(np.maximum(scatter, 1) / total) + 0 * between
        return cls(count, mean, error, between, between / (between + typical))

    def of_counts(self, hits: Floats, trials: Floats, is_binomial: bool, families: Families) -> Self:
        """The same model, fitted to the counts themselves by Laplace's method. NaN trials are left out.

        In a small group the variance of a rate follows its value, which pulls `fitted` toward one half, or a ratio of
        counts upward. That does not shrink with more groups, as the error does.
        """
        hits, trials = (np.where(np.isfinite(trials), each, 0) for each in (hits, trials))
        # Half a trial of each kind, shared among the groups, keeps the mean finite where every trial was a hit.
        half = 0.5 * (trials > 0) / self.groups[families.of_group]
        counts = _Counts(hits + half, trials + 2 * half * is_binomial, is_binomial, families)
        fits = np.array([counts.fitted(between) for between in _TRIED_FOR_COUNTS])
        best = np.nan_to_num(fits[:, 0], nan=np.inf).argmin(axis=0)
        _, mean, error = fits[best, :, np.arange(families.count)].T
        return replace(self, mean=mean, error=error, between=_TRIED_FOR_COUNTS[best])

    def bounds(self, z: Floats) -> Bounds:
        """Each has two rows: for the mean, and for a new group's true value (Higgins, Thompson and Spiegelhalter)."""
        errors = np.array([self.error, np.sqrt(self.between + self.error**2)])
        reach = critical(z, np.array([self.groups - 1, self.groups - 2])) * errors
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True)
class _Groups:
    values: Floats
    variances: Floats
    families: Families

    def weighed(self, between: Floats) -> tuple[Floats, Floats, Floats]:
        weights = 1 / (self.variances + between[self.families.of_group])
        total = self.families.sums(weights)
        return weights, total, self.families.sums(weights * self.values) / total

    def _deviance(self, between: Floats) -> Floats:
        weights, total, mean = self.weighed(between)
        terms = weights * (self.values - mean[self.families.of_group]) ** 2 - np.log(np.where(weights > 0, weights, 1))
        return np.asarray(self.families.sums(terms) + np.log(total))

    def _rises(self, between: Floats) -> Floats:
        weights, total, mean = self.weighed(between)
        terms = weights**2 * ((self.values - mean[self.families.of_group]) ** 2 + 1 / total[self.families.of_group])
        return self.families.sums(terms) - total

    def likeliest(self) -> Floats:
        """The likelihood can have two peaks, so a grid finds the higher, and halving its top."""
        is_used, (_, _, mean) = np.isfinite(self.variances), self.weighed(np.zeros(self.families.count))
        spread = self.families.sums(is_used * (self.values - mean[self.families.of_group]) ** 2)
        best = np.nan_to_num([self._deviance(each * spread) for each in _TRIED], nan=np.inf).argmin(axis=0)
        low, high = (_TRIED[np.clip(best + step, 0, len(_TRIED) - 1)] * spread for step in (-1, 1))
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            rises = self._rises(middle) > 0
            low, high = np.where(rises, middle, low), np.where(rises, high, middle)
        return np.asarray(low)


@dataclass(frozen=True)
class _Counts:
    hits: Floats
    trials: Floats
    is_binomial: bool
    families: Families

    def fitted(self, between: float) -> tuple[Floats, Floats, Floats]:
        """The deviance, and the mean with its error, if the groups' true values vary by `between`."""
        sums, family = self.families.sums, self.families.of_group
        own = np.log((self.hits + 0.5) / (self.trials - self.is_binomial * self.hits + 0.5))
        for _ in range(_STEPS):
            rate = scipy.special.expit(own) if self.is_binomial else np.exp(own)
            information = self.trials * rate * (1 - self.is_binomial * rate)
            shrinkage = 1 / (1 + between * information)
            pull, total = information * own + self.hits - self.trials * rate, sums(information * shrinkage)
            skew = between * information * (1 - 2 * self.is_binomial * rate) * shrinkage**2 / 2
            mean = sums(pull * shrinkage - skew) / total
            own += ((mean[family] + between * pull) * shrinkage - own).clip(-1, 1)
        fit = self.hits * own - self.trials * (np.logaddexp(0, own) if self.is_binomial else np.exp(own))
        deviance = sums((own - mean[family]) ** 2 / between - 2 * fit - np.log(shrinkage)) + np.log(total)
        return deviance, mean, total**-0.5
