"""A random-effects summary of several groups, as in a meta-analysis of the centres of a study."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.data.families import Families
from fourfold.data.sample import Floats, undefined_with
from fourfold.inference.core.distributions import Bounds, critical
from fourfold.inference.core.links import Link

# The variances between groups that are tried first, in units of the groups' own spread.
_TRIED = np.append(0, np.geomspace(1e-6, 10, 36))
# The standard deviations between groups over which a prediction is averaged, in units of the groups' own.
_AVERAGED_OVER = np.geomspace(1e-2, 1e3, 150)
_HALVINGS, _STEPS = 45, 10
# A nearly flat prior keeps the slope defined where the covariate is constant. A tighter one would cost coverage.
_SLOPE_PRECISION = 1e-8


class Fit(NamedTuple):
    """At some variances between the groups, with the families along the last axis."""

    # Minus twice the restricted log-likelihood.
    deviance: Floats
    mean: Floats
    error: Floats
    # The further variance between the groups that goes with a covariate.
    explained: Floats


@dataclass(frozen=True)
class RandomEffects:
    """On the link. Each array has a value for each family."""

    groups: Floats
    mean: Floats
    error: Floats
    between: Floats
    # The sampling variance of a typical group (Higgins and Thompson).
    within: Floats
    likelihood: Callable[[Floats], Fit]
    # Of the prior on the standard deviation between groups. It is flat for a metric that has units of its own.
    prior_scale: float
    # About as large as that standard deviation could be.
    unit: Floats
    # Whether the interval of the mean comes from the likelihood, and not from `error` alone.
    is_profiled: bool = False

    @property
    def i_squared(self) -> Floats:
        return self.between / (self.between + self.within)

    @classmethod
    def fitted(cls, values: Floats, variances: Floats, families: Families, link: Link) -> Self:
        """By restricted maximum likelihood. A group whose value is NaN is left out."""
        data = _Groups(np.nan_to_num(values), np.where(np.isnan(values), np.inf, variances), families)
        count, between = families.sums(~np.isnan(values)), data.likeliest()
        weights, total, mean = data.weighed(between)
        # Hartung and Knapp's error follows the scatter that is seen. Where that is less than expected, it is luck.
        scatter = families.sums(weights * (data.values - mean[families.of_group]) ** 2) / (count - 1)
        fixed, fixed_total, _ = data.weighed(0 * between)
        typical = (count - 1) * fixed_total / (fixed_total**2 - families.sums(fixed**2))
        between = np.where(count > 1, between, np.nan)
        error = undefined_with(np.sqrt(np.maximum(scatter, 1) / total), between)
        prior_scale, unit = (
            np.inf if np.isinf(link.low) else tuning.PRIOR_TAU,
            np.sqrt(np.nan_to_num(between) + 1 / total),
        )
        return cls(count, mean, error, between, typical, data.fitted, prior_scale, unit)

    def of_counts(self, hits: Floats, trials: Floats, is_binomial: bool, covariate: Floats, families: Families) -> Self:
        """The same model, fitted to the counts themselves by Laplace's method. NaN trials are left out.

        In a small group the variance of a rate follows its value, which pulls `fitted` toward one half, or a ratio of
        counts upward. That does not shrink with more groups, as the error does.

        The model assumes that a group's true value is unrelated to its number of trials. That fails for a ratio of
        observed to expected events, since higher predictions both lower the ratio and raise its divisor. Fitting a
        slope on the `covariate` removes that bias (after Mundlak).
        """
        is_used = np.isfinite(trials)
        hits, trials = (np.where(is_used, each, 0) for each in (hits, trials))
        typical = families.sums(np.where(is_used, covariate, 0)) / self.groups
        centred = np.where(is_used, covariate - typical[families.of_group], 0)
        # Half a trial of each kind, shared among the groups, keeps the mean finite where every trial was a hit.
        half = 0.5 * (trials > 0) / self.groups[families.of_group]
        counts = _Counts(hits + half, trials + 2 * half * is_binomial, is_binomial, centred, families)
        fit = replace(self, likelihood=counts.fitted, is_profiled=True)
        deviations, profile = fit._profile
        best = profile.deviance.argmin(axis=0), np.arange(families.count)
        return replace(
            fit,
            mean=undefined_with(profile.mean[best], self.mean),
            error=undefined_with(profile.error[best], self.error),
            between=undefined_with((deviations**2 + profile.explained)[best], self.between),
        )

    def bounds(self, z: Floats) -> Bounds:
        reach = critical(z, self.groups - 1) * self.error
        if not self.is_profiled:
            return self.mean - reach, self.mean + reach
        # On the link, the typical rate moves with the variance between groups. So the interval is no narrower than
        # Hardy and Thompson's profile likelihood, in which every likely variance has its say.
        deviance, mean, error, _ = self._profile[1]
        each = np.sqrt(z**2 - deviance) * error
        return np.minimum(self.mean - reach, np.fmin.reduce(mean - each)), np.maximum(
            self.mean + reach, np.fmax.reduce(mean + each)
        )

    def plug_in_prediction(self, z: Floats) -> Bounds:
        """For a new group's true value, with the variance between groups taken as known (Higgins and others; Riley)."""
        reach = critical(z, self.groups - 2) * np.sqrt(self.between + self.error**2)
        return self.mean - reach, self.mean + reach

    @cached_property
    def _profile(self) -> tuple[Floats, Fit]:
        """A row for each of many standard deviations between groups, and the fit there.

        The deviance includes the prior's, and is counted from the least.
        """
        deviations = np.outer(_AVERAGED_OVER, self.unit)
        fit, freedom = self.likelihood(deviations**2), tuning.PRIOR_TAU_FREEDOM
        of_prior = (freedom + 1) * np.log1p((deviations / self.prior_scale) ** 2 / freedom)
        deviance = np.nan_to_num(fit.deviance + of_prior, nan=np.inf)
        return deviations, fit._replace(deviance=deviance - deviance.min(axis=0))

    def prediction(self, z: Floats) -> Bounds:
        """The posterior predictive interval, under a half-t prior on the standard deviation between groups (Röver).

        A few groups can happen to look alike, and then their variance is estimated as zero. This allows for that.
        """
        deviations, (deviance, mean, error, explained) = self._profile
        weights = np.exp(-deviance / 2) * deviations
        # The covariate's variance is estimated too, from these groups alone.
        explained = explained * (critical(z, self.groups - 1) / z) ** 2
        weights, spread = weights / weights.sum(axis=0), np.sqrt(deviations**2 + explained + error**2)
        ends = []
        for side in (-1, 1):
            near, far = np.zeros_like(self.mean), deviations[-1] * (1 + z)
            for _ in range(_HALVINGS):
                middle = (near + far) / 2
                beyond = np.nansum(weights * scipy.special.ndtr((side * (mean - self.mean) - middle) / spread), axis=0)
                is_near = beyond > scipy.special.ndtr(-z)
                near, far = np.where(is_near, middle, near), np.where(is_near, far, middle)
            # With two groups it would be the prior's.
            ends.append(np.where(self.groups > 2, self.mean + side * far, np.nan))
        return ends[0], ends[1]


@dataclass(frozen=True)
class _Groups:
    values: Floats
    variances: Floats
    families: Families

    def weighed(self, between: Floats) -> tuple[Floats, Floats, Floats]:
        weights = 1 / (self.variances + between[..., self.families.of_group])
        total = self.families.sums(weights)
        return weights, total, self.families.sums(weights * self.values) / total

    def fitted(self, between: Floats) -> Fit:
        weights, total, mean = self.weighed(between)
        terms = weights * (self.values - mean[..., self.families.of_group]) ** 2 - np.log(
            np.where(weights > 0, weights, 1)
        )
        return Fit(self.families.sums(terms) + np.log(total), mean, total**-0.5, np.zeros_like(mean))

    def _rises(self, between: Floats) -> Floats:
        weights, total, mean = self.weighed(between)
        terms = weights**2 * ((self.values - mean[self.families.of_group]) ** 2 + 1 / total[self.families.of_group])
        return self.families.sums(terms) - total

    def likeliest(self) -> Floats:
        """The likelihood can have two peaks, so a grid finds the higher, and halving its top."""
        is_used, (_, _, mean) = np.isfinite(self.variances), self.weighed(np.zeros(self.families.count))
        spread = self.families.sums(is_used * (self.values - mean[self.families.of_group]) ** 2)
        best = np.nan_to_num(self.fitted(np.outer(_TRIED, spread))[0], nan=np.inf).argmin(axis=0)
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
    # Centred within each family.
    covariate: Floats
    families: Families

    def fitted(self, of_families: Floats) -> Fit:
        sums, family, x = self.families.sums, self.families.of_group, self.covariate
        between = of_families[..., family]
        own = np.log((self.hits + 0.5) / (self.trials - self.is_binomial * self.hits + 0.5))
        for _ in range(_STEPS):
            rate = scipy.special.expit(own) if self.is_binomial else np.exp(own)
            information = self.trials * rate * (1 - self.is_binomial * rate)
            shrinkage = 1 / (1 + between * information)
            pull, weight = information * own + self.hits - self.trials * rate, information * shrinkage
            score = pull * shrinkage - between * weight * (1 - 2 * self.is_binomial * rate) * shrinkage / 2
            # Weighted least squares for the mean and the slope.
            of_mean, mixed, of_slope = sums(weight), sums(weight * x), sums(weight * x * x) + _SLOPE_PRECISION
            determinant, level, trend = of_mean * of_slope - mixed**2, sums(score), sums(score * x)
            mean = (of_slope * level - mixed * trend) / determinant
            slope = (of_mean * trend - mixed * level) / determinant
            line = mean[..., family] + slope[..., family] * x
            own = own + ((line + between * pull) * shrinkage - own).clip(-1, 1)
        fit = self.hits * own - self.trials * (np.logaddexp(0, own) if self.is_binomial else np.exp(own))
        deviance = sums((own - line) ** 2 / between - 2 * fit - np.log(shrinkage)) + np.log(determinant)
        deviance += _SLOPE_PRECISION * slope**2
        groups = sums(self.trials > 0)
        explained = slope**2 * sums(x * x) / np.maximum(groups - 1, 1)
        return Fit(deviance, mean, np.sqrt(of_slope / determinant + explained / groups), explained)
