"""Designs that are not binormal: a latent risk gives the label, and each model sees that risk with noise."""

import zlib
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from scipy import special

import fourfold as ff
from tests.simulation.designs import Design
from tests.support import ROOT

_POPULATION = 1_500_000
# Each has a mean of 0 and a standard deviation of about 1.
_RISKS = {
    "skewed": lambda rng, size: (rng.gamma(6, size=size) - 6) / 6**0.5,
    "very skewed": lambda rng, size: rng.exponential(size=size) - 1,
    "heavy-tailed": lambda rng, size: rng.standard_t(4, size) / 2**0.5,
    "two humps": lambda rng, size: 0.6 * rng.normal(size=size) + 2 * (rng.random(size) < 0.2) - 0.4,
}


@dataclass(frozen=True)
class Risk(Design):
    """`auc` is not used. `a` and `b` see the risk with equal `noise`, and `worse` with `more_noise` added."""

    risk: str = "skewed"
    strength: float = 1.6
    noise: float = 0.5
    more_noise: float = 0.5
    # Above 0, the probabilities are too high.
    shift: float = 0
    # The share of the noise in the risk and in the label that the rows of a cluster have in common.
    alike: float = 0.5

    def __str__(self):
        plain = Risk(self.kind, 0, self.positives)
        others = [f"{name}={value}" for name, value in vars(self).items() if value != getattr(plain, name)]
        return " ".join([self.kind, f"positives={self.positives}", *others])

    @property
    def has_bands(self):
        return False

    @property
    @cache  # noqa: B019, the designs live as long as the run
    def _intercept(self):
        logits, tried = self.strength * _RISKS[self.risk](np.random.default_rng(0), 50_000), np.linspace(-9, 3, 61)
        return np.interp(self.prevalence, [special.expit(logits + each).mean() for each in tried], tried)

    def _cases(self, rng, cluster):
        size, draw = len(cluster), _RISKS[self.risk]
        # A row takes its cluster's value or has its own, which keeps the distribution as it is.
        risk, luck = (
            np.where(rng.random(size) < self.alike, each[0][cluster], each[1])
            for each in ((draw(rng, size), draw(rng, size)), rng.random((2, size)))
        )
        seen = {name: risk + self.noise * rng.normal(size=size) for name in "ab"}
        seen["worse"] = seen["b"] + self.more_noise * rng.normal(size=size)
        slope = self.sharpness * self.strength / (1 + self.noise**2)
        scores = {name: special.expit(slope * each + self._intercept + self.shift) for name, each in seen.items()}
        return {"y": luck < special.expit(self.strength * risk + self._intercept), **scores}

    def draw(self, samples, seed=0, batch=0):
        rng = np.random.default_rng([zlib.crc32(str(self).encode()), seed, batch, 1])
        place = np.arange(samples * self.rows)
        cluster = place // (self.rows // self.clusters) if self.clusters else place
        cases = self._cases(rng, cluster)
        thinning = np.where(cases["y"], 1, self.negatives_thinned)
        weight = thinning * rng.lognormal(0, self.weight_sigma, len(place))
        keys = {"sample": place // self.rows, "cluster": cluster, "small": cluster % 3 == 0, "w": weight}
        return pl.DataFrame(keys | cases).filter(rng.random(len(place)) * thinning < 1)

    @cache  # noqa: B019
    def population(self, model):
        cases = self._cases(np.random.default_rng(1), np.arange(_POPULATION))
        # Nearby scores are merged for speed.
        score = special.expit(special.logit(cases[model].clip(1e-15, 1 - 1e-15)).round(3))
        table = pl.DataFrame({"y": cases["y"], "a": score}).group_by("y", "a").len()
        return ff.evaluate(
            table, label="y", score="a", weight=pl.col("len") * self.rows / _POPULATION, threshold=self.prevalence
        )


@dataclass(frozen=True)
class Income(Risk):
    """Real predictions. `a` and `b` each take one of the two models' scores at random, so they are equally good."""

    def _cases(self, rng, cluster):
        table = pl.read_csv(ROOT / "reports/income/income.csv")
        rows, swapped = table[rng.integers(0, table.height, len(cluster))], rng.random(len(cluster)) < 0.5
        scores = rows["p_hgb"].to_numpy(), rows["p_logistic"].to_numpy()
        mixed = {"a": np.where(swapped, *scores), "b": np.where(~swapped, *scores)}
        return {"y": rows["income_over_50k"].to_numpy() == 1, **mixed, "worse": scores[1]}


# No constant was fitted to these. If one ever is, replace them with others.
_VERY_SKEWED, _HEAVY = Risk("very skewed", 0, 60, risk="very skewed"), Risk("heavy-tailed", 0, 60, risk="heavy-tailed")
_MISCALIBRATED = Risk("miscalibrated", 0, 100, 0.2, risk="two humps")
HELD_OUT = [
    replace(_VERY_SKEWED, positives=30),
    replace(_VERY_SKEWED, positives=200, prevalence=0.25, strength=2.5),
    replace(_VERY_SKEWED, weight_sigma=0.8, prevalence=0.15),
    replace(_VERY_SKEWED, positives=100, prevalence=0.2, clusters=50),
    replace(_HEAVY, positives=40, prevalence=0.2, strength=3),
    replace(_HEAVY, positives=150, prevalence=0.15, noise=0.2),
    replace(_HEAVY, positives=80, prevalence=0.04, negatives_thinned=8),
    replace(_HEAVY, positives=120, prevalence=0.3, clusters=20),
    replace(_MISCALIBRATED, sharpness=1.8),
    replace(_MISCALIBRATED, sharpness=0.6, shift=0.7),
    Income("income", 0, 48, 0.24),
    Income("income", 0, 240, 0.24),
]
