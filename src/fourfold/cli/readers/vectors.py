"""Cells that hold a vector: `[0.9]`, `[0.1 0.9]`, a list or array column, or Spark's vector."""

import polars as pl

from fourfold.cli.advice import define, sql_name
from fourfold.cli.readers.columns import LINE, Cells, as_text, is_missing, slot
from fourfold.errors import InputError
from fourfold.inputs.scores import is_spark_vector, is_unreadable, likely_entry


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


def with_numbers_for_vectors(cells: Cells, name: str, classes: set[str] | None = None, positive: str = "1") -> Cells:
    """One number is that number. A score, which is given the label's `classes`, may also be a pair for 0 and 1."""
    if (vector := as_vector(cells, name)) is None:
        return cells
    length = vector.list.len()
    fits = classes is not None and {positive, *classes} <= {"0", "1"}
    # In a file, vectors of both lengths point to a damaged cell.
    is_mixed = length != length.drop_nulls().first()
    if (row := cells.first(is_unreadable(length, vector.list.sum(), pl.lit(fits)) | is_mixed)) is None:
        return cells.with_column(name, vector.list.first() if positive == "0" else vector.list.last())
    opening = f"{cells.place(row[LINE])}: {name!r} holds {str(row[slot(name)])[:60]!r}, which is"
    if classes is None:
        fix = define(name, f"{sql_name(name)}[2]")
        raise InputError(f"{opening} not one number. Name the entry to use, counted from 1, as in {fix}.")
    kind = int if all(each.lstrip("-").isdecimal() for each in (positive, *classes)) else str
    size = cells.frame.select(length.max()).collect().item()
    likely = likely_entry(size, [kind(each) for each in classes], kind(positive))
    fix = define(name, f"{sql_name(name)}[{'ENTRY' if likely is None else likely + 1}]")
    raise InputError(
        f"{opening} neither one number nor two probabilities for labels 0 and 1. Name the positive class's entry, "
        f"counted from 1{'' if likely is None else '. If the classes are in sorted order'}: {fix}."
    )
