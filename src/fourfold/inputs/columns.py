"""Resolve the names and expressions that the user passed against their table."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from fourfold.errors import refusal, suggestion

Column: TypeAlias = str | pl.Expr


@dataclass(frozen=True, eq=False)
class Field:
    """A column of the user's table: the name they know it by, how to compute it, and its type."""

    name: str
    expr: pl.Expr
    dtype: pl.DataType


def as_expr(column: object, argument: str) -> pl.Expr:
    if isinstance(column, pl.Expr):
        return column
    if not isinstance(column, str):
        raise refusal(
            "{argument:option} takes a column name or a Polars expression, not {kind}. Put the values in a "
            "table and pass the name of their column.",
            argument=argument,
            kind=type(column).__name__,
        )
    return pl.selectors.by_name(column).as_expr() if reads_as_pattern(column) else pl.col(column)


def reads_as_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def name_of(column: Column) -> str:
    return column if isinstance(column, str) else column.meta.output_name(raise_if_undetermined=False) or str(column)


def require_column(name: str, argument: str, known: list[str]) -> None:
    if name not in known:
        raise refusal(
            "{argument:option} names the column {name!r}, which the table lacks. {hint}",
            argument=argument,
            name=name,
            hint=suggestion(name, known),
        )


def find(schema: pl.Schema, column: object, argument: str) -> Field:
    """Resolve a name or an expression against the table, without reading a row."""
    expr = as_expr(column, argument)
    for name in [column] if isinstance(column, str) else expr.meta.root_names():
        require_column(name, argument, schema.names())
    if isinstance(column, str):
        return Field(column, expr, schema[column])
    try:
        result = pl.LazyFrame(schema=schema).select(expr).collect_schema()
    except pl.exceptions.PolarsError as error:
        raise refusal(
            "The expression given as {argument:option} does not fit the table: {error}", argument=argument, error=error
        ) from error
    if len(result) != 1:
        raise refusal(
            "{argument:option} must give one column, but its expression gives {count}.",
            argument=argument,
            count=len(result),
        )
    return Field(result.names()[0], expr, result.dtypes()[0])


def find_key(schema: pl.Schema, column: object, argument: str) -> Field:
    """Resolve a column whose values name groups."""
    key = find(schema, column, argument)
    if key.dtype.is_nested() or key.dtype in (pl.Object, pl.Binary):
        raise refusal(
            "Column {key!r} in {argument:option} must hold plain values such as text, numbers or dates, but "
            "its type is {dtype}. Cast it first.",
            key=key.name,
            argument=argument,
            dtype=key.dtype,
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
