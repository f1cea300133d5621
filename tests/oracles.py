"""Every metric, slowly and plainly, on unweighted rows. None where it is undefined."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import polars as pl
from scipy import optimize, special, stats

from fourfold.data.sample import Sample
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.spline import spline_of

Oracle = Callable[[list[bool], list[float]], float]


def counts(y: list[bool], s: list[float], threshold: float = 0.5) -> list[int]:
    pairs = [(bool(label), score >= threshold) for label, score in zip(y, s, strict=True)]
    return [pairs.count(cell) for cell in [(True, True), (False, True), (True, False), (False, False)]]


def of_counts(formula: Callable[[int, int, int, int], float]) -> Oracle:
    return lambda y, s: formula(*counts(y, s))


def tables(y: list[bool], s: list[float]) -> list[list[int]]:
    return [counts(y, s, threshold) for threshold in sorted(set(s), reverse=True)]


def roc_points(y: list[bool], s: list[float]) -> list[tuple[float, float]]:
    return [(0, 0), *((fp / (fp + tn), tp / (tp + fn)) for tp, fp, fn, tn in tables(y, s))]


def split(y: list[bool], s: list[float]) -> list[list[float]]:
    return [[score for label, score in zip(y, s, strict=True) if label == side] for side in (True, False)]


def roc_auc(y: list[bool], s: list[float]) -> float:
    positives, negatives = split(y, s)
    return sum((p > n) + (p == n) / 2 for p in positives for n in negatives) / (len(positives) * len(negatives))


def average_precision(y: list[bool], s: list[float]) -> float:
    tables = [counts(y, s, score) for score in split(y, s)[0]]
    return sum(tp / (tp + fp) for tp, fp, _, _ in tables) / len(tables)


def partial_auc(y: list[bool], s: list[float], limit: float = 0.3) -> float:
    area, points = 0.0, roc_points(y, s)
    for (x0, y0), (x1, y1) in pairwise(points):
        if x0 < min(x1, limit):
            end = min(x1, limit)
            area += (end - x0) * (2 * y0 + (y1 - y0) * (end - x0) / (x1 - x0)) / 2
    return area


def top_hits(y: list[bool], s: list[float], k: int = 3) -> float:
    return sum(min(max((k - sum(o > p for o in s)) / s.count(p), 0), 1) for p in split(y, s)[0])


def ece(y: list[bool], s: list[float]) -> float:
    bins = [max(k for k in range(10) if score >= k / 10) for score in s]
    return sum(abs(sum(a - b for a, b, c in zip(y, s, bins, strict=True) if c == k)) for k in range(10)) / len(y)


def ici(y: list[bool], s: list[float]) -> float | None:
    """The curve has tests of its own, against other tools. This checks what is made of it."""
    if len(set(y)) < 2:
        return None
    rows, score = pl.DataFrame({"label": y, "score": s}), pl.col("score")
    unsure = rows.filter(score > 0, score < 1)
    # Probabilities of 0 and 1 stay out of the fit, and are set against their own share of positives.
    total = rows.filter(score.is_in([0.0, 1.0])).select((pl.col("label").mean().over(score) - score).abs().sum()).item()
    if unsure.height:
        sample = Sample(unsure.with_columns(group=pl.lit(0, pl.UInt32)), 1, Scoring.of("probability", pl.Float64()))
        curve = spline_of(sample).chance(special.logit(unsure["score"].to_numpy()), np.zeros(unsure.height, int))
        total += np.abs(curve - unsure["score"].to_numpy()).sum()
    return total / len(y)


def logistic(y: list[bool], s: list[float], with_slope: bool) -> float | None:
    unsure = [(label, score) for label, score in zip(y, s, strict=True) if 0 < score < 1]
    labels, x = np.array([row[0] for row in unsure], bool), special.logit([row[1] for row in unsure])
    if labels.all() or not labels.any():
        return None

    def intercept(slope: float) -> float:
        return optimize.brentq(
            lambda a: (labels - special.expit(a + slope * x)).sum(), -1e9, 1e9, xtol=1e-14, maxiter=500
        )

    if not with_slope:
        return intercept(1)
    if min(x[~labels].max() - x[labels].min(), x[labels].max() - x[~labels].min()) <= 1e-8:
        return None
    return optimize.brentq(lambda b: ((labels - special.expit(intercept(b) + b * x)) * x).sum(), -1e5, 1e5, xtol=1e-13)


def kappa(tp: int, fp: int, fn: int, tn: int) -> float:
    n = tp + fp + fn + tn
    chance = ((tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)) / n**2
    return ((tp + tn) / n - chance) / (1 - chance)


def ks(y: list[bool], s: list[float]) -> float:
    positives, negatives = split(y, s)
    return (
        stats.ks_2samp(positives, negatives, method="asymp").statistic
        if min(map(len, (positives, negatives))) > 1
        else max(abs(b - a) for a, b in roc_points(y, s))
    )


def mean_of(loss: Callable[[bool, float], float]) -> Oracle:
    return lambda y, s: sum(map(loss, y, s)) / len(y)


RECALL = of_counts(lambda tp, _fp, fn, _tn: tp / (tp + fn))
PRECISION = of_counts(lambda tp, fp, _fn, _tn: tp / (tp + fp))
SPECIFICITY = of_counts(lambda _tp, fp, _fn, tn: tn / (tn + fp))
FORMULAS: dict[str, Callable[[list[bool], list[float]], float | None]] = {
    **dict.fromkeys(["recall", "tpr", "sensitivity"], RECALL),
    **dict.fromkeys(["precision", "ppv"], PRECISION),
    **dict.fromkeys(["specificity", "tnr"], SPECIFICITY),
    "accuracy": mean_of(lambda y, s: y == (s >= 0.5)),
    "error_rate": mean_of(lambda y, s: y != (s >= 0.5)),
    "balanced_accuracy": lambda y, s: (RECALL(y, s) + SPECIFICITY(y, s)) / 2,
    "npv": of_counts(lambda _tp, _fp, fn, tn: tn / (tn + fn)),
    "fpr": lambda y, s: 1 - SPECIFICITY(y, s),
    "fnr": lambda y, s: 1 - RECALL(y, s),
    "f1": of_counts(lambda tp, fp, fn, _tn: tp / (tp + (fp + fn) / 2)),
    "fbeta": of_counts(lambda tp, fp, fn, _tn: tp / (tp + 0.2 * fp + 0.8 * fn)),
    "mcc": of_counts(lambda a, b, c, d: (a * d - b * c) / math.sqrt((a + b) * (a + c) * (d + b) * (d + c))),
    "kappa": of_counts(kappa),
    "youden_j": lambda y, s: RECALL(y, s) + SPECIFICITY(y, s) - 1,
    "lift": lambda y, s: PRECISION(y, s) / (sum(y) / len(y)),
    "flag_rate": mean_of(lambda _y, s: s >= 0.5),
    "prevalence": mean_of(lambda y, _s: y),
    "flags_per_hit": lambda y, s: 1 / PRECISION(y, s),
    "lr_positive": lambda y, s: RECALL(y, s) / (1 - SPECIFICITY(y, s)),
    "lr_negative": lambda y, s: (1 - RECALL(y, s)) / SPECIFICITY(y, s),
    "diagnostic_odds_ratio": of_counts(lambda tp, fp, fn, tn: tp * tn / (fp * fn)),
    "net_benefit": mean_of(lambda y, s: (s >= 0.5) * (1 if y else -1)),
    "cost": mean_of(lambda y, s: 5 * (s < 0.5) if y else s >= 0.5),
    "roc_auc": roc_auc,
    "gini": lambda y, s: 2 * roc_auc(y, s) - 1,
    "average_precision": average_precision,
    "partial_auc": partial_auc,
    "ks": ks,
    "recall_at_fpr": lambda y, s: max(tpr for fpr, tpr in roc_points(y, s) if fpr <= 0.25),
    "recall_at_precision": lambda y, s: max(t[0] / sum(y) * (t[0] / (t[0] + t[1]) >= 0.6) for t in tables(y, s)),
    "precision_at_recall": lambda y, s: max(tp / (tp + fp) for tp, fp, fn, _ in tables(y, s) if tp / (tp + fn) >= 0.8),
    "specificity_at_recall": lambda y, s: max(1 - fpr for fpr, tpr in roc_points(y, s) if tpr >= 0.8),
    "precision_at_k": lambda y, s: top_hits(y, s) / min(3, len(y)),
    "recall_at_k": lambda y, s: top_hits(y, s) / sum(y),
    "log_loss": mean_of(lambda y, s: -math.log(max(s if y else 1 - s, 2**-52))),
    "brier": mean_of(lambda y, s: (y - s) ** 2),
    "hinge_loss": mean_of(lambda y, s: max(0, 1 - (s if y else -s))),
    "ece": ece,
    "ici": ici,
    "brier_skill": lambda y, s: 1 - FORMULAS["brier"](y, s) / FORMULAS["brier"](y, [sum(y) / len(y)] * len(y)),
    "observed_expected": lambda y, s: sum(y) / sum(s),
    "calibration_slope": lambda y, s: logistic(y, s, with_slope=True),
    "calibration_intercept": lambda y, s: logistic(y, s, with_slope=False),
}


def oracle(name: str, table: pl.DataFrame) -> float | None:
    try:
        return FORMULAS[name](table["y"].to_list(), table["s"].to_list())
    except ZeroDivisionError:
        return None


def rate_interval(hits: int, trials: int, level: float = 0.95) -> tuple[float, float]:
    """Wilson's, but where the rarer outcome came up at most ten times, its low end is exact with 4% beyond it."""
    test, misses = stats.binomtest(hits, trials), trials - hits
    (lower, upper), exact = test.proportion_ci(level, "wilson"), test.proportion_ci(1 - 1.6 * (1 - level))
    return (
        min(lower, exact.low) if hits <= min(misses, 10) else lower,
        max(upper, exact.high) if misses <= min(hits, 10) else upper,
    )
