"""Metrics of a score that an evaluation derives from the model's own. `inference/views.py` does that."""

from functools import partial

import numpy as np
import polars as pl

from fourfold.inputs.options import whole
from fourfold.metrics.families import Counts, Prediction, declare_arithmetic, declare_loss

_OF_CLASSES = {"needs": "class scores", "best": 1, "bounds": (0, 1), "no_skill": lambda rate, **_: rate * np.nan}


@declare_arithmetic(best=1, needs="answers", reads_label=False, no_skill=_OF_CLASSES["no_skill"])
def coverage(c: Counts) -> pl.Expr:
    """Share of rows that the model answers. With `abstain`, a missing score is a refusal to answer.

    >>> ev = ff.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.2, None, 0.6], abstain="exclude")
    >>> ev.metrics("coverage")["estimate"].item()
    0.75
    """
    return (c.tp + c.fp) / c.total


@declare_loss(**_OF_CLASSES, checks={"k": partial(whole, least=1)})
def top_k_accuracy(row: Prediction, *, k: int) -> pl.Expr:  # noqa: ARG001, the view reads it
    """Share of rows whose true class is among the `k` with the highest scores. A tie counts in proportion.

    >>> ev = ff.evaluate(ff.example("digits"), label="digit", score=ff.classes("p_forest"))
    >>> ev.metrics("top_k_accuracy(k=2)").filter(pl.col("class") == "(overall)")["estimate"].item()
    0.981...
    """
    return row.score


@declare_loss(**_OF_CLASSES)
def mean_share(row: Prediction) -> pl.Expr:
    """Of a share that each row has, such as its own precision. It is not public."""
    return row.score


@declare_loss(bounds=(0, 1))
def share_of_positives(row: Prediction) -> pl.Expr:
    """The same, where only a row's true class counts."""
    return row.y * row.score
