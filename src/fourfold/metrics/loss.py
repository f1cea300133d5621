"""Metrics that are the mean of a loss for each row.

A tally runs these same formulas in DuckDB and Spark, so they keep to the methods that narwhals shares with Polars.
"""

import math
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from fourfold.inputs.options import number
from fourfold.inputs.scoring import expit
from fourfold.metrics.declaration import LossOptions, Options
from fourfold.metrics.families import Prediction, declare_loss

EPS = 2**-52
check_base = partial(number, low=1)


def _margin(row: Prediction) -> pl.Expr:
    return (2 * row.y - 1) * row.score


def _of_true_class(row: Prediction) -> pl.Expr:
    return (1 - row.y - row.p).abs()


def _log1p(x: pl.Expr) -> pl.Expr:
    """narwhals lacks it. Two terms of its series bound it from below and three from above, which keeps a tiny one."""
    return x.log1p() if isinstance(x, pl.Expr) else (1 + x).log().clip(x - x**2 / 2, x - x**2 / 2 + x**3 / 3)


def _clipped(row: Prediction, *, eps: float, **_: object) -> tuple[pl.Expr, str]:
    is_clipped = (_of_true_class(row) < eps) & (row.scale != "logit")
    return is_clipped, f"A certain miss was clipped at eps={eps:.3g}, so the value depends on eps."


@declare_loss(
    bounds=(0, math.inf), caveat=_clipped, checks={"base": check_base, "eps": partial(number, low=0, high=0.5)}
)
def log_loss(row: Prediction, *, base: float = math.e, eps: float = EPS, **_: Unpack[LossOptions]) -> pl.Expr:
    """Mean of -log of the probability given to the true class.

    Probabilities are clipped at `eps`; logits are not.

    >>> pl.DataFrame({"y": [1, 0], "p": [0.5, 0.75]}).select(ff.log_loss("y", "p", base=2)).item()
    1.5
    """
    if row.scale == "logit":
        loss = (-_margin(row)).clip(0.0) + _log1p((-row.score.abs()).exp())
    else:
        loss = -_of_true_class(row).clip(eps, 1 - eps).log()
    return loss if base == math.e else loss / math.log(base)


@declare_loss(bounds=(0, 1))
def brier(row: Prediction, **_: Unpack[LossOptions]) -> pl.Expr:
    """Mean squared difference between the probability and the label.

    >>> ff.brier.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.194...
    """
    return (expit(-_margin(row)) if row.scale == "logit" else row.y - row.p) ** 2


@declare_loss(
    bounds=(0, math.inf), needs="score", no_skill=lambda prevalence: 2 * np.minimum(prevalence, 1 - prevalence)
)
def hinge_loss(row: Prediction, **_: Unpack[Options]) -> pl.Expr:
    """Mean of max(0, 1 - margin), where the margin is the score of a positive and minus that of a negative.

    >>> ff.hinge_loss.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.942...
    """
    return (1 - _margin(row)).clip(0.0)
