"""Resolve the names and expressions that the user passed against their table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from fourfold.errors import listing, refusal, suggestion
from fourfold.inputs.rules import Role
from fourfold.inputs.unstable import pandas_periods

Column: TypeAlias = str | pl.Expr


@dataclass(frozen=True, eq=False)
class Field:
    """A column of the user's table: the name they know it by, how to compute it, its type and its rules."""

    name: str
    expr: pl.Expr
    dtype: pl.DataType
    role: Role | None = None


@dataclass(frozen=True, eq=False)
class Classes:
    """One model's predictions for several classes, as they were given to `classes`."""

    columns: Any


def as_expr(column: object, argument: str) -> pl.Expr:
    if isinstance(column, pl.Expr):
        return column
    if isinstance(column, Classes):
        raise refusal(
            "{`ff.classes`} serves as the {`score`} of `evaluate`: alone, or in a mapping by model. "
            "Expressions and tallies take one class at a time."
        )
    if not isinstance(column, str):
        raise refusal(
            "{:option} takes a column name or a Polars expression, not {}. Put the values in a "
            "table and pass the name of their column, or leave out the table and pass only arrays.",
            argument,
            type(column).__name__,
        )
    return pl.selectors.by_name(column).as_expr() if reads_as_pattern(column) else pl.col(column)


def reads_as_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def name_of(column: Column) -> str:
    return column if isinstance(column, str) else column.meta.output_name(raise_if_undetermined=False) or str(column)


def require_column(name: str, argument: str, known: list[str]) -> None:
    if name not in known:
        raise refusal(
            "{:option} names the column {!r}, which the table lacks. {}", argument, name, suggestion(name, known)
        )


def find(schema: pl.Schema, column: object, argument: str) -> Field:
    """Resolve a name or an expression against the table, without reading a row."""
    if isinstance(column, Field):
        return column
    expr = as_expr(column, argument)
    for name in [column] if isinstance(column, str) else expr.meta.root_names():
        require_column(name, argument, schema.names())
    if isinstance(column, str):
        return unwrapped(Field(column, expr, schema[column]))
    try:
        result = pl.LazyFrame(schema=schema).select(expr).collect_schema()
    except pl.exceptions.PolarsError as error:
        raise refusal("The expression given as {:option} does not fit the table: {}", argument, error) from error
    if len(result) != 1:
        raise refusal("{:option} must give one column, but its expression gives {}.", argument, len(result))
    return unwrapped(Field(result.names()[0], expr, result.dtypes()[0]))


def unwrapped(field: Field) -> Field:
    """An array of shape (n, 1) is its one column."""
    if isinstance(field.dtype, pl.Array) and field.dtype.shape == (1,):
        return Field(field.name, field.expr.arr.first(), pl.Schema({"inner": field.dtype.inner})["inner"])
    return field


def expanded(schema: pl.Schema, columns: object, argument: str) -> list[Any]:
    """The entries, with each selector replaced by the names that it selects."""
    found = []
    for entry in entries(columns):
        if not (isinstance(entry, pl.Expr) and entry.meta.has_multiple_outputs() and entry.meta.is_column_selection()):
            found.append(entry)
            continue
        try:
            names = pl.LazyFrame(schema=schema).select(entry).collect_schema().names()
        except pl.exceptions.PolarsError as error:
            raise refusal("The selector given as {:option} does not fit the table: {}", argument, error) from error
        if not names:
            raise refusal("The selector given as {:option} matches none of {}.", argument, listing(schema))
        found += names
    return found


def find_key(schema: pl.Schema, column: object, argument: str) -> Field:
    """Resolve a column whose values name groups."""
    key = find(schema, column, argument)
    if (periods := pandas_periods(key.expr, key.dtype)) is not None:
        return Field(key.name, periods, pl.String())
    if key.dtype.is_nested() or key.dtype in (pl.Object, pl.Binary):
        raise refusal(
            "Column {!r} in {:option} must hold plain values such as text, numbers or dates, but "
            "its type is {}. Cast it first.",
            key.name,
            argument,
            key.dtype,
        )
    if key.dtype == pl.Null:
        return Field(key.name, key.expr.cast(pl.String), pl.String())
    if not key.dtype.is_float():
        return key
    # NaN is a missing key. -0.0 groups with 0.0, and must not be the one to name the group.
    return Field(key.name, pl.when(key.expr == 0).then(key.expr.abs()).otherwise(key.expr.fill_nan(None)), key.dtype)


def entries(columns: object) -> list[Any]:
    """Return one entry, or a list or tuple of them, as a list."""
    if columns is None:
        return []
    return list(columns) if isinstance(columns, list | tuple) else [columns]


def flattened(columns: object) -> list[Any]:
    """The names and expressions in any nesting of lists and mappings."""
    if isinstance(columns, Classes):
        return flattened(columns.columns)
    if not isinstance(columns, Mapping | list | tuple):
        return [columns]
    return [
        leaf for each in (columns.values() if isinstance(columns, Mapping) else columns) for leaf in flattened(each)
    ]
