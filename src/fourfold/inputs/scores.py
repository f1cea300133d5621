"""Scores that are not yet plain numbers: ordered ratings, and a vector in each row."""

from collections.abc import Collection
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
    names = [each.name for each in dtype.fields] if isinstance(dtype, pl.Struct) else []
    return names == ["type", "size", "indices", "values"]


def holds_vectors(dtype: pl.DataType) -> bool:
    return is_spark_vector(dtype) or (isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric())


def rising_numbers(dtype: pl.Enum) -> pl.Series | None:
    """The levels as numbers, if they are numbers in their own order."""
    numbers = dtype.categories.cast(pl.Float64, strict=False)
    return numbers if not numbers.has_nulls() and (numbers.diff() > 0).all() else None


def rating_values(dtype: pl.Enum) -> pl.Series:
    """Those numbers, or else each level's place from 0."""
    numbers = rising_numbers(dtype)
    return pl.int_range(len(dtype.categories), eager=True).cast(pl.Float64) if numbers is None else numbers


def as_numbers(score: Field, label: Field | None = None, positive: object = None) -> Field:
    """The number that a rating or a vector stands for. Without a `label`, any pair can be read."""
    if isinstance(score.dtype, pl.Enum):
        return replace(
            score,
            expr=score.expr.replace_strict(score.dtype.categories, rating_values(score.dtype)),
            dtype=pl.Float64(),
        )
    if not holds_vectors(score.dtype):
        return score
    inner = getattr(score.dtype, "inner", None)
    dtype = inner if inner is not None and inner.is_float() else pl.Float64()
    entries, picked = entries_of(score), partial(_picked, score, dtype, positive)
    rows = pl.struct(entries=entries, label=pl.lit(True) if label is None else label.expr)
    return replace(score, expr=may_fail(rows.map_batches(picked, dtype, is_elementwise=True)), dtype=dtype)


def entries_of(score: Field) -> pl.Expr:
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
    fits = indexes(pl.col("label"), rows.schema["label"])
    for values in rows.filter(is_unreadable(entries.len(), total, fits))["entries"].head(1):
        raise unreadable(score, values.to_list(), rows["label"].drop_nulls().unique().to_list(), positive)
    return rows.select(entries.first() if positive == 0 else entries.last()).to_series().cast(dtype)


def likely_entry(length: int, classes: Collection[Any], positive: Any) -> int | None:
    """Where the positive class stands in a vector: in sorted order, as in scikit-learn, or at its own number."""
    if len(classes) == length and positive in classes:
        return sorted(classes).index(positive)
    return int(positive) if {positive, *classes} <= set(range(length)) else None


def unreadable(score: Field, values: list[float], classes: Collection[Any], positive: object) -> InputError:
    if is_spark_vector(score.dtype) and not values:
        return refusal("Score {!r} holds sparse vectors. In Spark, apply vector_to_array first.", score.name)
    entry = likely_entry(len(values), classes, 1 if positive is None else positive)
    entries = ".struct['values']" * is_spark_vector(score.dtype) + (".arr" if score.dtype == pl.Array else ".list")
    shown = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in values[:4]]
    return refusal(
        "Score {!r} holds [{}], which is neither one number nor two probabilities for labels 0 and 1. "
        "For several classes, wrap it in {`ff.classes`}. "
        "For one, pass the positive class's entry, counted from 0{}: score={}.get({}).",
        score.name,
        ", ".join(shown + ["..."] * (len(values) > 4)),
        "" if entry is None else ". If the classes are in sorted order",
        spelled(score.name) + entries,
        "ENTRY" if entry is None else entry,
    )
