"""Scores that are not yet plain numbers: ordered ratings, and a vector in each row."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from fourfold.errors import InputError, refusal
from fourfold.inputs.columns import Field
from fourfold.inputs.rules import spelled
from fourfold.inputs.unstable import may_fail

# Probabilities that were rounded, or computed in 16 bits, miss a sum of 1 by this much.
PAIR_ROUNDING = 0.011


def is_spark_vector(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Struct) and [each.name for each in dtype.fields] == [
        "type",
        "size",
        "indices",
        "values",
    ]


def holds_vectors(dtype: pl.DataType) -> bool:
    return is_spark_vector(dtype) or (isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric())


def as_numbers(score: Field, label: Field | None = None, positive: object = None) -> Field:
    """A rating's place from 0, or the number that a vector stands for. Without a `label`, any pair can be read."""
    if score.dtype == pl.Enum:
        return replace(score, expr=score.expr.to_physical().cast(pl.Int64), dtype=pl.Int64())
    if not holds_vectors(score.dtype):
        return score
    inner = getattr(score.dtype, "inner", None)
    dtype = inner if inner is not None and inner.is_float() else pl.Float64()
    entries, picked = _entries(score), partial(_picked, score, dtype, positive)
    rows = pl.struct(entries=entries, fits=pl.lit(True) if label is None else indexes(label.expr, label.dtype))
    return replace(score, expr=may_fail(rows.map_batches(picked, dtype, is_elementwise=True)), dtype=dtype)


def _entries(score: Field) -> pl.Expr:
    if is_spark_vector(score.dtype):
        # A sparse vector lists only some of its entries.
        return pl.when(score.expr.struct["type"] == 0).then([]).otherwise(score.expr.struct["values"])
    return score.expr.arr.to_list() if score.dtype == pl.Array else score.expr


def indexes(label: Any, dtype: pl.DataType) -> Any:
    """Whether a label can be a place in a pair. Like `is_unreadable`, it serves every engine's expressions."""
    if dtype.is_numeric():
        return label.is_null() | (label == 0) | (label == 1) | (dtype.is_float() and label.is_nan())
    return label.is_null() | (dtype == pl.Boolean)


def is_unreadable(length: Any, total: Any, fits: Any) -> Any:
    return (length != 1) & ((length != 2) | ~fits | (((total - 1).abs() > PAIR_ROUNDING) & ~total.is_nan()))


def _picked(score: Field, dtype: pl.DataType, positive: object, batch: pl.Series) -> pl.Series:
    rows, entries = batch.struct.unnest(), pl.col("entries").list
    total = entries.first().cast(pl.Float64) + entries.last()
    for values in rows.filter(is_unreadable(entries.len(), total, pl.col("fits")))["entries"].head(1):
        raise unreadable(score, positive, values.to_list())
    return rows.select(entries.first() if positive == 0 else entries.last()).to_series().cast(dtype)


def unreadable(score: Field, positive: object, values: list[float]) -> InputError:
    column, entry = spelled(score.name), positive if positive in range(len(values)) else 1
    if is_spark_vector(score.dtype) and not values:
        return refusal("Score {!r} holds sparse vectors. In Spark, apply vector_to_array first.", score.name)
    column += ".struct['values']" * is_spark_vector(score.dtype) + (".arr" if score.dtype == pl.Array else ".list")
    return refusal(
        "Score {!r} holds [{}], which is neither one number nor two probabilities for labels 0 and 1. "
        "Pass the positive class's entry, counted from 0, as in score={}.get({:d}).",
        score.name,
        ", ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values[:4])
        + ", ..." * (len(values) > 4),
        column,
        int(entry),  # type: ignore[call-overload]
    )
