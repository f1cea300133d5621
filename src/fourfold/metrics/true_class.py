"""The part of the log loss of several classes that one class adds. It is not public."""

import math
from typing import Unpack

import polars as pl

from fourfold.metrics.declaration import LossOptions, definition_of
from fourfold.metrics.families import Prediction, declare_loss
from fourfold.metrics.loss import log_loss


def _clipped_positives(row: Prediction, **options: float) -> tuple[pl.Expr, str]:
    caveat = definition_of(log_loss).caveat
    assert caveat
    is_clipped, text = caveat(row, **options)
    return is_clipped & (row.y > 0), text


@declare_loss(bounds=(0, math.inf), caveat=_clipped_positives)
def true_class_loss(row: Prediction, *, base: float, eps: float, **_: Unpack[LossOptions]) -> pl.Expr:
    loss: pl.Expr = definition_of(log_loss).formula(row, base=base, eps=eps)
    return row.y * loss
