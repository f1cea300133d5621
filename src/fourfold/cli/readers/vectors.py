"""Cells that hold a vector: `[0.9]`, `[0.1 0.9]`, a list or array column, or Spark's vector."""

import polars as pl

from fourfold.cli.advice import define, sql_name
from fourfold.cli.readers.columns import LINE, Cells, as_text, is_missing, slot
from fourfold.errors import InputError
from fourfold.inputs.scores import PAIR_ROUNDING, is_spark_vector


def as_vector(cells: Cells, name: str) -> pl.Expr | None:
    """The column as lists of numbers, if it holds vectors."""
    column, dtype = pl.col(slot(name)), cells.dtype(name)
    if is_spark_vector(dtype):
        if row := cells.first(column.struct["type"] != 1):
            raise InputError(f"{cells.place(row[LINE])}: {name!r} is sparse. In Spark, apply vector_to_array first.")
        return column.struct["values"]
    if isinstance(dtype, pl.List | pl.Array) and (dtype.inner.is_numeric() or dtype.inner == pl.Boolean):
        return column.arr.to_list() if isinstance(dtype, pl.Array) else column
    first = cells.first_text(name)
    if not (first.startswith("[") and first.endswith("]")):
        return None
    text = as_text(name)
    entries = text.str.extract(r"^\[+([^\[\]]*)\]+$").str.extract_all(r"[^\s,]+")
    numbers = entries.cast(pl.List(pl.Float64), strict=False)
    is_vector = (numbers.list.drop_nulls().list.len() == entries.list.len()).fill_null(False)
    # Other text in brackets, such as the band `[30, 50)`, is for the column's own reader to judge.
    return None if cells.first(~is_vector & ~is_missing(text)) else numbers


def with_numbers_for_vectors(cells: Cells, name: str, *, is_score: bool, entry: int | None = None) -> Cells:
    """One number is that number. Of two probabilities, `entry` is the positive class's, if the labels tell."""
    if (vector := as_vector(cells, name)) is None:
        return cells
    length = vector.list.len()
    if not cells.first(length != 1):
        return cells.with_column(name, vector.list.first())
    row = cells.first(length != 1 if entry is None else (length != 2) | ((vector.list.sum() - 1).abs() > PAIR_ROUNDING))
    if row is None:
        return cells.with_column(name, vector.list.get(entry or 0))
    which = "the positive class's entry" if is_score else "the entry to use"
    raise InputError(
        f"{cells.place(row[LINE])}: {name!r} holds {str(row[slot(name)])[:60]!r}, which is "
        + ("neither one number nor two probabilities for labels 0 and 1. " if is_score else "not one number. ")
        + f"Name {which}, counted from 1, as in {define(name, sql_name(name) + '[2]')}."
    )
