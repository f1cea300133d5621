"""The designs of the grid: how to draw from each, and what is true in it."""

import zlib
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from scipy import special

import fourfold as ff
from tests.support import METRICS

_NOISE = np.linspace(-8, 12, 8_001)


@dataclass(frozen=True)
class Design:
    """Binormal scores. `a` and `b` are equally good, correlated models, and `worse` has 80% of their separation."""

    kind: str
    auc: float
    # Expected in a sample, as is the share of its rows that they are.
    positives: int
    prevalence: float = 0.1
    # How many values the score takes; 0 for any.
    steps: int = 0
    weight_sigma: float = 0
    # One in so many is kept: of the negatives, or of the rows below the threshold.
    negatives_thinned: int = 1
    low_scores_thinned: int = 1
    clusters: int = 0
    size_sigma: float = 0
    # The rows of a cluster share their label, as the visits of a patient do.
    label_by_cluster: bool = True
    price_sigma: float = 0
    # Above 1, the probabilities are too extreme.
    sharpness: float = 1

    def __str__(self):
        plain = Design(self.kind, self.auc, self.positives)
        others = [f"{name}={value}" for name, value in vars(self).items() if value != getattr(plain, name)]
        return " ".join([f"auc={self.auc}", f"positives={self.positives}", *others])

    @property
    def rows(self):
        return round(self.positives / self.prevalence)

    def must_cover(self, table):
        """Here a note is no excuse. A gap rests on its smaller segment, which has a third of the rows."""
        positives = self.positives / (3 if table == "gaps" else 1)
        return positives >= 25 and self.weight_sigma < 2 and self.price_sigma < 2

    @property
    def has_bands(self):
        return not self.price_sigma

    @property
    def can_lack_clusters(self):
        """A sample can have one cluster of positives, from which no method could get a variance."""
        return self.label_by_cluster and 0 < self.clusters * self.prevalence <= 5

    @property
    def metrics(self):
        if self.price_sigma:
            top = {"share": self.prevalence, "value": "price"}
            priced = {
                "cost": ff.cost.with_options(fp=0.1, fn="price"),
                "cost with gains": ff.cost.with_options(fp=0.1, fn=0, tp=-pl.col("price")),
                **{name: getattr(ff, name).with_options(value="price") for name in ("recall", "precision", "mcc")},
                **{name: getattr(ff, name).with_options(**top) for name in ("recall_at_k", "precision_at_k")},
            }
            return {name: metric.alias(name) for name, metric in priced.items()}
        # Aliases would repeat their metric.
        own = {name: metric for name, metric in METRICS.items() if metric.__name__ == name}
        options = {"recall_at_fpr": {"max_fpr": 0.1}, "partial_auc": {"max_fpr": 0.2}}
        # k counts weight, of which a sample's total can be too uncertain for k to name a share of the population.
        depth = {"share": self.prevalence} if self.weight_sigma else {"k": self.positives}
        options |= dict.fromkeys(("precision_at_k", "recall_at_k"), depth)
        return own | {name: getattr(ff, name).with_options(**given).alias(name) for name, given in options.items()}

    @property
    def settings(self):
        is_weighted = self.weight_sigma or self.negatives_thinned * self.low_scores_thinned > 1
        roles = {"weight": "w" if is_weighted else None, "cluster": "cluster" if self.clusters else None}
        return {"label": "y", "threshold": self.prevalence, **roles}

    @property
    def _separation(self):
        # Without any, all the probabilities would be equal.
        return max(np.sqrt(2) * special.ndtri(self.auc), 1e-3)

    def _score(self, x, separation):
        """The chance of a positive, given `x` or the step that it falls in. Ten steps are the deciles of all rows."""
        if self.steps:
            share = self.prevalence * special.ndtr(_NOISE - separation) + (1 - self.prevalence) * special.ndtr(_NOISE)
            cuts = np.interp(np.arange(1, self.steps) / self.steps, share, _NOISE)
            edges = np.array([-np.inf, *(cuts if self.steps > 2 else [separation / 2]), np.inf])
            evidence = np.log(np.diff(special.ndtr(edges - separation)) / np.diff(special.ndtr(edges)))
            evidence = evidence[edges.searchsorted(x) - 1]
        else:
            evidence = separation * (x - separation / 2)
        return special.expit(self.sharpness * evidence + special.logit(self.prevalence))

    def draw(self, samples, seed=0, batch=0):
        """Many samples in one table. Nothing differs between the rows that are `small` and the rest."""
        rng = np.random.default_rng([zlib.crc32(str(self).encode()), seed, batch])
        size, count = samples * self.rows, self.clusters or self.rows
        shares = rng.lognormal(0, self.size_sigma, (samples, count)).cumsum(axis=1)
        ends = np.round(shares / shares[:, -1:] * (self.rows - count)).astype(int)
        cluster = np.repeat(np.arange(samples * count), np.diff(ends, prepend=0).ravel() + 1)

        def noise(correlation=0.7):
            shared = rng.normal(size=samples * count)[cluster]
            return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=size)

        y = special.ndtr(noise(1 if self.label_by_cluster else 0.5)) < self.prevalence
        common = noise()
        scores = {
            name: self._score(separation * y + 0.8 * common + 0.6 * noise(), separation)
            for name, separation in self._models.items()
        }
        thinning = np.where(y, 1, self.negatives_thinned)
        thinning *= np.where(scores["a"] < self.prevalence, self.low_scores_thinned, 1)
        columns = {
            "sample": np.arange(size) // self.rows,
            "cluster": cluster,
            "small": cluster % 3 == 0,
            "y": y,
            "w": thinning * rng.lognormal(0, self.weight_sigma, size),
            "price": rng.lognormal(-(self.price_sigma**2) / 2, self.price_sigma, size),
        }
        return pl.DataFrame(columns | scores).filter(rng.random(size) * thinning < 1)

    @property
    def _models(self):
        return {"a": self._separation, "b": self._separation, "worse": 0.8 * self._separation}

    @cache  # noqa: B019, the designs live as long as the run
    def population(self, model):
        """A table that holds the whole population, as weights on a fine grid of scores."""
        separation = self._models[model]
        score = self._score((_NOISE[1:] + _NOISE[:-1]) / 2, separation)
        classes = ((True, self.prevalence, separation), (False, 1 - self.prevalence, 0))
        table = pl.concat(
            pl.DataFrame({"y": y, "a": score, "w": self.rows * share * np.diff(special.ndtr(_NOISE - mean))})
            for y, share, mean in classes
        )
        return ff.evaluate(table.with_columns(price=1), label="y", score="a", weight="w", threshold=self.prevalence)

    @cache  # noqa: B019
    def truth(self, model):
        table = self.population(model).metrics(list(self.metrics.values()), interval=None)
        return dict(table.select("metric", "estimate").rows())

    def chance(self, predicted):
        """The true chance of a positive at that probability."""
        centre = special.logit(self.prevalence)
        return special.expit(centre + (special.logit(predicted) - centre) / self.sharpness)


def _each(base, **options):
    """The base with every combination of these options."""
    designs = [base]
    for name, values in options.items():
        designs = [replace(design, **{name: value}) for design in designs for value in values]
    return designs


DESIGNS = [
    *_each(Design("10 positives", 0, 10), auc=[0.5, 0.75, 0.9, 0.99]),
    Design("10 positives", 0.75, 2, 0.02),
    *_each(Design("25 positives", 0, 25), auc=[0.5, 0.75, 0.9, 0.95, 0.98, 0.99]),
    Design("25 positives", 0.9, 25, 0.5),
    Design("25 positives", 0.9, 25, sharpness=1.5),
    *_each(Design("100 to 1,000 positives", 0, 100, 0.2), auc=[0.5, 0.75, 0.95, 0.99]),
    *_each(Design("100 to 1,000 positives", 0, 1000, 0.5), auc=[0.75, 0.99]),
    *_each(Design("tied scores", 0, 25), steps=[10, 2], auc=[0.75, 0.95, 0.99]),
    *_each(Design("tied scores", 0.9, 10), steps=[10, 2]),
    *_each(Design("tied scores", 0, 100, 0.2), steps=[10, 2], auc=[0.6, 0.965]),
    *_each(Design("weights, σ = 1", 0, 25, weight_sigma=1), auc=[0.75, 0.95]),
    *_each(Design("weights, σ = 1", 0, 100, 0.2, weight_sigma=1), auc=[0.75, 0.98]),
    Design("weights, σ = 2", 0.75, 25, weight_sigma=2),
    *_each(Design("weights, σ = 2", 0, 200, 0.5, weight_sigma=2), auc=[0.75, 0.95]),
    Design("weights by stratum", 0.9, 50, 0.05, negatives_thinned=10),
    *_each(Design("weights by stratum", 0, 100, low_scores_thinned=10), auc=[0.75, 0.9, 0.98]),
    *_each(Design("10 to 30 clusters", 0.8, 60, 0.3), clusters=[10, 30], size_sigma=[0, 1]),
    Design("10 to 30 clusters", 0.95, 60, 0.3, clusters=30, label_by_cluster=False),
    *_each(Design("100 to 300 clusters", 0, 40, 0.05, clusters=100), auc=[0.75, 0.95]),
    *_each(Design("100 to 300 clusters", 0.8, 50, clusters=100), size_sigma=[0, 1]),
    Design("100 to 300 clusters", 0.9, 90, clusters=300, size_sigma=1),
    Design("100 to 300 clusters", 0.8, 120, 0.3, steps=10, clusters=100, weight_sigma=0.5),
    *_each(Design("prices", 0.75, 0, 0.2), price_sigma=[1, 2], positives=[25, 100, 400]),
]
# For the quick run: of most kinds, the design that is hardest to get right.
HARDEST = [
    Design("10 positives", 0.99, 10),
    Design("25 positives", 0.98, 25),
    Design("tied scores", 0.95, 25, steps=10),
    Design("weights, σ = 2", 0.95, 200, 0.5, weight_sigma=2),
    Design("weights by stratum", 0.75, 100, low_scores_thinned=10),
    Design("100 to 300 clusters", 0.75, 40, 0.05, clusters=100),
    Design("prices", 0.75, 25, 0.2, price_sigma=2),
]
