"""Metrics of the four counts at a threshold."""

import math
from functools import partial
from typing import Literal, Unpack

import numpy as np
import polars as pl

from fourfold.counts.cells import CELLS
from fourfold.data.weights import LIGHT
from fourfold.inputs.columns import Column
from fourfold.inputs.options import choice, number
from fourfold.metrics.declaration import ThresholdOptions
from fourfold.metrics.families import UNBOUNDED, Counts, declare_arithmetic, declare_threshold


@declare_arithmetic(best=1, no_skill=lambda prevalence: np.maximum(prevalence, 1 - prevalence))
def accuracy(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of rows that are classified correctly: (tp + tn) / total.

    >>> ff.accuracy.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.571...
    """
    return (c.tp + c.tn) / c.total


@declare_arithmetic(best=0, no_skill=lambda prevalence: np.minimum(prevalence, 1 - prevalence))
def error_rate(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of rows that are classified wrongly: (fp + fn) / total.

    >>> ff.error_rate.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.428...
    """
    return (c.fp + c.fn) / c.total


@declare_arithmetic(best=1)
def balanced_accuracy(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Mean of recall and specificity. Null with one class.

    >>> ff.balanced_accuracy.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.583...
    """
    return (_recall(c) + 1 - _fpr(c)) / 2


@declare_arithmetic(best=1)
def precision(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of flagged rows that are positive: tp / (tp + fp). Null when nothing is flagged.

    >>> pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.8, 0.2]}).select(ff.precision("y", "p")).item()
    0.5
    """
    return c.tp / (c.tp + c.fp)


@declare_arithmetic(best=1)
def recall(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of positives that are flagged: tp / (tp + fn). Null without positives.

    >>> pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.8, 0.2]}).select(ff.recall("y", "p", threshold=0.2)).item()
    1.0
    """
    return _recall(c)


@declare_arithmetic(best=1)
def specificity(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of negatives that are not flagged: tn / (tn + fp). Null without negatives.

    >>> ff.specificity.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.5
    """
    return c.tn / (c.tn + c.fp)


@declare_arithmetic(best=1)
def npv(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of unflagged rows that are negative: tn / (tn + fn). Null when everything is flagged.

    >>> ff.npv.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.666...
    """
    return c.tn / (c.tn + c.fn)


@declare_arithmetic(best=0)
def fpr(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of negatives that are flagged: fp / (fp + tn). Null without negatives.

    >>> ff.fpr.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.5
    """
    return _fpr(c)


@declare_arithmetic(best=0)
def fnr(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of positives that are missed: fn / (tp + fn). Null without positives.

    >>> ff.fnr.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.333...
    """
    return c.fn / (c.tp + c.fn)


@declare_arithmetic(best=1)
def f1(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn).

    >>> ff.f1.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.571...
    """
    return _f_score(c, 1)


@declare_arithmetic(best=1, checks={"beta": partial(number, low=0, high=1e100)})
def fbeta(c: Counts, *, beta: float, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Harmonic mean of precision and recall, in which recall counts `beta` times as much.

    >>> ff.fbeta.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1], beta=2)
    0.625
    """
    return _f_score(c, beta)


def _multipliable(c: Counts) -> Counts:
    """Products of tiny weights would underflow."""
    unit = pl.when(c.total < LIGHT).then(c.total).otherwise(1.0)
    return Counts(c.tp / unit, c.fp / unit, c.fn / unit, c.tn / unit, c.threshold)


@declare_threshold(best=1, bounds=(-1, 1), no_skill=np.zeros_like)
def mcc(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Correlation between label and decision (Matthews). Null when either never varies.

    >>> ff.mcc.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.166...
    """
    c = _multipliable(c)
    spread = ((c.tp + c.fp) * (c.tn + c.fn)).sqrt() * ((c.tp + c.fn) * (c.tn + c.fp)).sqrt()
    return ((c.tp * c.tn - c.fp * c.fn) / spread).clip(-1, 1)


@declare_threshold(
    best=1,
    bounds=(-1, 1),
    no_skill=lambda prevalence, **_: np.zeros_like(prevalence),
    checks={"weights": partial(choice, allowed=("linear", "quadratic"))},
)
def kappa(
    c: Counts,
    *,
    weights: Literal["linear", "quadratic"] | None = None,  # noqa: ARG001, the average over classes reads it
    **_: Unpack[ThresholdOptions],
) -> pl.Expr:
    """Agreement between label and decision beyond chance (Cohen).

    For ordered classes, `weights` makes a miss count by its distance, or by the square of it. With two it is the same.

    >>> ff.kappa.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.16
    """
    c = _multipliable(c)
    return 2 * (c.tp * c.tn - c.fp * c.fn) / ((c.tp + c.fp) * (c.fp + c.tn) + (c.tp + c.fn) * (c.fn + c.tn))


@declare_arithmetic(best=1, bounds=(-1, 1), no_skill=np.zeros_like)
def youden_j(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Recall minus the false positive rate. Null with one class.

    >>> ff.youden_j.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.166...
    """
    return _recall(c) - _fpr(c)


@declare_arithmetic(best=math.inf, bounds=(0, math.inf))
def lift(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """How many times likelier a flagged row is to be positive than any row: precision / prevalence.

    >>> ff.lift.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    1.166...
    """
    return _recall(c) * c.total / (c.tp + c.fp)


@declare_arithmetic(best=None, reads_label=False)
def flag_rate(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of rows that are flagged: (tp + fp) / total.

    >>> ff.flag_rate.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.571...
    """
    return (c.tp + c.fp) / c.total


@declare_arithmetic(best=None, needs="label")
def prevalence(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Share of rows that are positive: (tp + fn) / total.

    >>> ff.prevalence.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.428...
    """
    return (c.tp + c.fn) / c.total


@declare_arithmetic(best=1, bounds=(1, math.inf))
def flags_per_hit(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Rows flagged for each positive found: 1 / precision. Null when none is found.

    >>> ff.flags_per_hit.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    2.0
    """
    return (c.tp + c.fp) / c.tp


@declare_arithmetic(best=math.inf, bounds=(0, math.inf))
def lr_positive(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Factor by which a flag multiplies the odds of being positive: recall / fpr.

    >>> ff.lr_positive.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    1.333...
    """
    return _recall(c) / _fpr(c)


@declare_arithmetic(best=0, bounds=(0, math.inf))
def lr_negative(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Factor by which no flag multiplies the odds of being positive: fnr / specificity.

    >>> ff.lr_negative.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.666...
    """
    return c.fn / (c.tp + c.fn) * (c.tn + c.fp) / c.tn


@declare_arithmetic(best=math.inf, bounds=(0, math.inf))
def diagnostic_odds_ratio(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Odds of a flag for a positive over those for a negative: (tp / fn) / (fp / tn). Null if fp or fn is zero.

    >>> ff.diagnostic_odds_ratio.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    2.0
    """
    return c.tp / c.fn * (c.tn / c.fp)


@declare_threshold(best=1, bounds=(-math.inf, 1), needs="priced decision")
def net_benefit(c: Counts, **_: Unpack[ThresholdOptions]) -> pl.Expr:
    """Positives found per row, less false alarms at the price t / (1 - t) that the threshold t implies.

    >>> ff.net_benefit.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.0
    """
    harm = pl.when(c.fp > 0).then(c.fp * c.threshold / (1 - c.threshold)).otherwise(0)
    return (c.tp - harm) / c.total


def _price(option: str, value: object) -> None:
    if not isinstance(value, str | pl.Expr):
        number(option, value)


def _cost_range(**prices: float | Column) -> tuple[float, float]:
    is_loss = all(not isinstance(price, str | pl.Expr) and price >= 0 for price in prices.values())
    return (0, math.inf) if is_loss else UNBOUNDED


@declare_threshold(best=0, bounds=UNBOUNDED, narrowed=_cost_range, prices=CELLS, checks=dict.fromkeys(CELLS, _price))
def cost(
    c: Counts,
    *,
    fp: float | Column,
    fn: float | Column,
    tp: float | Column = 0,
    tn: float | Column = 0,
    **_: Unpack[ThresholdOptions],
) -> pl.Expr:
    """Mean cost per row, when a false alarm costs `fp`, a miss `fn`, and right decisions `tp` and `tn`, by default
    nothing. Each is a number or a column; a gain is a negative cost.

    >>> payments = pl.DataFrame({"fraud": [1, 0, 1], "p": [0.9, 0.8, 0.2], "amount": [70, 20, 55]})
    >>> payments.select(ff.cost("fraud", "p", fp=5, fn="amount")).item()
    20.0
    """
    return (c.fp * fp + c.fn * fn + c.tp * tp + c.tn * tn) / c.total


def _recall(c: Counts) -> pl.Expr:
    return c.tp / (c.tp + c.fn)


def _fpr(c: Counts) -> pl.Expr:
    return c.fp / (c.fp + c.tn)


def _f_score(c: Counts, beta: float) -> pl.Expr:
    hits = (1 + beta**2) * c.tp
    return hits / (hits + beta**2 * c.fn + c.fp)


tpr = recall.alias("tpr")
sensitivity = recall.alias("sensitivity")
tnr = specificity.alias("tnr")
ppv = precision.alias("ppv")
