"""Binormal populations, and their true metrics by numerical integration."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special, stats


@dataclass(frozen=True)
class Population:
    auc: float
    prevalence: float
    threshold: float = 0.5

    @property
    def separation(self):
        return np.sqrt(2) * special.ndtri(self.auc)

    def probability(self, x):
        return special.expit(self.separation * (x - self.separation / 2) + special.logit(self.prevalence))

    def draw(self, rng, samples, rows, cluster_size=1, weight_sigma=0.0):
        """Many samples in one table. `a` and `b` are equally good, correlated models. A cluster shares its noise."""
        size = samples * rows

        def noise():
            shared = np.repeat(rng.normal(size=size // cluster_size), cluster_size)
            return (shared + rng.normal(size=size)) / np.sqrt(2)

        y = special.ndtr(noise()) < self.prevalence
        common = noise()
        a, b = (self.probability(self.separation * y + 0.8 * common + 0.6 * noise()) for _ in range(2))
        position = np.arange(size)
        weight = rng.lognormal(0, weight_sigma, size)
        return pl.DataFrame(
            {"sample": position // rows, "cluster": position // cluster_size, "y": y, "a": a, "b": b, "w": weight}
        )

    def curve(self):
        """The population's four cells, as shares, at a fine grid of falling thresholds."""
        x = np.linspace(12, -9, 400_001)
        tp, fp = self.prevalence * stats.norm.sf(x - self.separation), (1 - self.prevalence) * stats.norm.sf(x)
        return self.probability(x), tp, fp

    def truth(self):
        p, tps, fps = self.curve()
        tp, fp = (np.interp(-self.threshold, -p, cell) for cell in (tps, fps))
        fn, tn = self.prevalence - tp, 1 - self.prevalence - fp
        positives, negatives = np.gradient(tps), np.gradient(fps)
        return {
            "prevalence": self.prevalence,
            "roc_auc": self.auc,
            "average_precision": (positives * tps / (tps + fps)).sum() / self.prevalence,
            "log_loss": -(special.xlogy(positives, p) + negatives * np.log(np.maximum(1 - p, 1e-300))).sum(),
            "brier": (positives * (1 - p) ** 2 + negatives * p**2).sum(),
            "accuracy": tp + tn,
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "npv": tn / (tn + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }

    def further_truth(self):
        _, tps, fps = self.curve()
        recall, fpr = tps / self.prevalence, fps / (1 - self.prevalence)
        return {
            "partial_auc(max_fpr=0.2)": np.trapezoid(recall[fpr <= 0.2], fpr[fpr <= 0.2]),
            "recall_at_fpr(max_fpr=0.1)": np.interp(0.1, fpr, recall),
            "ks": (recall - fpr).max(),
            "observed_expected": 1,
            "calibration_slope": 1,
            "calibration_intercept": 0,
            "ece": 0,
        }

    def truth_at_depth(self, k, rows):
        """The top `k` of a sample of `rows` stand for that share of the population."""
        _, tps, fps = self.curve()
        tp = np.interp(k / rows, tps + fps, tps)
        return {f"precision_at_k(k={k})": tp * rows / k, f"recall_at_k(k={k})": tp / self.prevalence}
