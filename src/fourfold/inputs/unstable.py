"""Every use of a Polars API that is marked unstable or experimental. A test keeps them here."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

Typed = tuple[pl.Expr, pl.DataType]
WIDE_INTEGER = pl.Int128()
ONE_EMPTY_ROW = pl.DataFrame(height=1)


def with_types(columns: Sequence[pl.Expr], build: Callable[[list[Typed]], pl.Expr]) -> pl.Expr:
    """Build an expression once the query is planned and the types of `columns` are known."""
    return pl.pipe_with_dtype(list(columns), build)


def edges_reached(values: pl.Expr, edges: Iterable[float]) -> pl.Expr:
    """How many of `edges` each Float64 value equals or exceeds. Unlike `search_sorted`, it streams."""
    distinct, repeats = np.unique([edge for edge in edges if edge < math.inf], return_counts=True)
    if not len(distinct):
        return values.is_null().cast(pl.UInt32)
    reached = values.bin_intervals(distinct.tolist(), labels=False)
    if repeats.max() == 1:
        return reached
    return reached.replace_strict(dict(enumerate([0, *repeats.cumsum().tolist()])), return_dtype=pl.UInt32)


def places(table: pl.DataFrame, value: pl.Expr) -> pl.Series:
    """Each row's `group` and value as one whole number, to search by. The bits of a float's size rise as it does."""
    size = value.abs().reinterpret(dtype=pl.Int64)
    signed = pl.when(value < 0).then(-size).otherwise(size)
    return table.select(pl.col("group").cast(pl.Int128) * 2**64 + signed).to_series()


def may_fail(value: pl.Expr) -> pl.Expr:
    """The same value, in a form that Polars knows can raise, and so never tries on rows that a filter has removed."""
    return pl.concat_list(value).list.get(0)


def batches_of(rows: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
    return iter(rows.collect_batches(chunk_size=size))


def deferred(make: Callable[[pl.Expr | None], pl.DataFrame], schema: pl.Schema) -> pl.LazyFrame:
    """A frame that is made when its query runs. `make` is given any filter that has reached it, and must apply that."""

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        yield make(predicate).select(columns or pl.all())[:rows]

    return register_io_source(source, schema=schema)


def pandas_periods(column: pl.Expr, dtype: pl.DataType) -> pl.Expr | None:
    """A column of pandas' periods as text. Parquet stores them as counts of months or days."""
    if not isinstance(dtype, pl.BaseExtension) or dtype.ext_name() != "pandas.period":
        return None
    unit = json.loads(dtype.ext_metadata() or "")["freq"]

    def named(counts: pl.Series) -> pl.Series:
        known = counts.drop_nulls().unique()
        texts = [str(import_module("pandas").Period(ordinal=count, freq=unit)) for count in known]
        return counts.replace_strict(known, texts, default=None, return_dtype=pl.String)

    return column.ext.storage().map_batches(named, pl.String, is_elementwise=True)
