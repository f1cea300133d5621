"""The population stability index of binned values, and whether sampling alone explains it."""

from dataclasses import dataclass

import numpy as np
import scipy

from fourfold.cached import cached_property
from fourfold.data.sample import Floats, Mask
from fourfold.inference.core.testing import upper_tail


@dataclass(frozen=True)
class Histograms:
    """The weight and the squared weight in each bin: a row for each group, a column for each bin."""

    mass: Floats
    square: Floats

    @cached_property
    def total(self) -> Floats:
        return np.asarray(self.mass.sum(axis=1, keepdims=True))

    @cached_property
    def shares(self) -> Floats:
        return self.mass / self.total

    @cached_property
    def size(self) -> Floats:
        """Kish's effective number of rows."""
        return np.asarray(self.total**2 / self.square.sum(axis=1, keepdims=True))

    @property
    def heaviness(self) -> Floats:
        """How many times heavier a bin's rows are than the usual one."""
        return self.square / self.mass * self.size / self.total


@dataclass(frozen=True)
class Stability:
    """Each group's histogram against that of its reference."""

    actual: Histograms
    expected: Histograms
    # As the rows of all periods show it.
    heaviness: Floats

    @property
    def _sides(self) -> tuple[Histograms, Histograms]:
        return self.actual, self.expected

    @cached_property
    def _is_used(self) -> Mask:
        return self.actual.mass + self.expected.mass > 0

    @property
    def has_empty_bin(self) -> Mask:
        return np.asarray((self._is_used & (self.actual.mass * self.expected.mass == 0)).any(axis=1))

    @property
    def psi(self) -> Floats:
        """An empty bin counts as half a row, but never as more than the other side has."""
        a, e = (
            np.where(own.mass > 0, own.shares, np.minimum(0.5 / own.size, other.shares))
            for own, other in (self._sides, self._sides[::-1])
        )
        return self._sum((a - e) * np.log(a / e))

    def _sum(self, terms: Floats) -> Floats:
        return np.asarray(
            np.where(self._is_used, terms, 0).sum(axis=1) + 0 * (self.actual.size + self.expected.size)[:, 0]
        )

    @cached_property
    def _trials(self) -> list[Floats]:
        """For each side and bin, the independent rows that would give its share the same variance.

        A bin that happens to lack its heavy rows must not seem precise.
        """
        return [np.fmin(s.total * s.mass / s.square, s.size / self.heaviness) for s in self._sides]

    @cached_property
    def pooled(self) -> Floats:
        n, m = self._trials
        return np.where(self._is_used, (n * self.actual.shares + m * self.expected.shares) / (n + m), 0)

    @property
    def noise_floor(self) -> Floats:
        """The mean PSI where nothing has drifted: (1/n + 1/m) (bins - 1) for plain rows."""
        n, m = self._trials
        variance = self._sum(self.pooled * (1 / n + 1 / m))
        return self._sum((1 - 2 * self.pooled) * (1 / n + 1 / m)) + variance

    @property
    def p_value(self) -> Floats:
        """Pearson's test errs in rare bins, and the likelihood ratio in many thin ones. So both must agree."""
        (n, m), a, e, pooled = self._trials, self.actual.shares, self.expected.shares, self.pooled
        freedom, variance = self._is_used.sum(axis=1) - 1, pooled * (1 / n + 1 / m)
        # Shares are relative to a total, whose own noise is no drift. It matters where heavy rows fill few bins.
        common = self._sum((a - e) * pooled / variance) ** 2 / self._sum(pooled**2 / variance)
        pearson = self._sum((a - e) ** 2 / variance) - common
        deviance = 2 * self._sum(n * scipy.special.kl_div(a, pooled) + m * scipy.special.kl_div(e, pooled)) - common
        # Thin bins add to the variance of Pearson's statistic (Haldane).
        part = n * m / (n + m) ** 2
        excess = self._sum(((1 / part - 6) / (pooled * (n + m))).clip(0, 1))
        scale = 1 + excess / (2 * freedom)
        tails = scipy.special.chdtrc([freedom / scale, freedom], np.maximum([pearson / scale, deviance], 0))
        return np.where(freedom == 0, 1 + 0 * self.psi, tails.max(axis=0))

    def with_clusters(self, group: int, products: Floats) -> tuple[float, float]:
        """A group's noise floor and p-value, after Rao and Scott, from three moments of Pearson's statistic.

        `products` is the sum over clusters of the outer product of what each adds to the difference in shares.
        """
        used = self._is_used[group]
        pooled = self.pooled[group, used] / self.pooled[group].sum()
        centring = (np.eye(len(pooled)) - pooled[:, None]) / np.sqrt(pooled)[:, None]
        spread = np.linalg.eigvalsh(centring @ products[np.ix_(used, used)] @ centring.T).clip(0)
        statistic = ((self.actual.shares[group, used] - self.expected.shares[group, used]) ** 2 / pooled).sum()
        first, second, third = (np.sum(spread**power) for power in (1, 2, 3))
        p = upper_tail((statistic - first) / np.sqrt(2 * second), np.sqrt(8) * third / second**1.5)
        return float(first), float(p)
