"""Turn what the user passed into a Polars frame and its columns."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from fourfold.errors import InputError, suggestion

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
        raise InputError(
            f"`{argument}` takes a column name or a Polars expression, not {type(column).__name__}. "
            "Put the values in a table and pass the name of their column."
        )
    reads_as_pattern = column == "*" or (column.startswith("^") and column.endswith("$"))
    return pl.selectors.by_name(column).as_expr() if reads_as_pattern else pl.col(column)


def name_of(column: Column) -> str:
    return column if isinstance(column, str) else column.meta.output_name(raise_if_undetermined=False) or str(column)


def require_column(name: str, argument: str, known: list[str]) -> None:
    if name not in known:
        raise InputError(f"`{argument}` names the column {name!r}, which the table lacks. {suggestion(name, known)}")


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
        raise InputError(f"The expression given as `{argument}` does not fit the table: {error}") from error
    if len(result) != 1:
        raise InputError(f"`{argument}` must give one column, but its expression gives {len(result)}.")
    return Field(result.names()[0], expr, result.dtypes()[0])


def find_key(schema: pl.Schema, column: object, argument: str) -> Field:
    """Resolve a column whose values name groups."""
    key = find(schema, column, argument)
    if key.dtype.is_nested() or key.dtype in (pl.Object, pl.Binary):
        raise InputError(
            f"Column {key.name!r} in `{argument}` must hold plain values such as text, numbers or dates, "
            f"but its type is {key.dtype}. Cast it first."
        )
    if key.dtype == pl.Null:
        return Field(key.name, key.expr.cast(pl.String), pl.String())
    # NaN is a missing key, and adding zero turns -0.0 into 0.0.
    return Field(key.name, key.expr.fill_nan(None) + 0.0, key.dtype) if key.dtype.is_float() else key


def entries(columns: object) -> list[Any]:
    """Return one entry, or a list or tuple of them, as a list."""
    if columns is None:
        return []
    return list(columns) if isinstance(columns, list | tuple) else [columns]


def as_polars(data: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.clone()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        columns = [_from_pandas(str(name), values) for name, values in data.items()]
        return _framed(columns)
    if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
        return _framed(data)
    raise InputError(
        "The data must be a Polars or pandas DataFrame, a LazyFrame, an Arrow table or a dict of arrays, "
        f'not {type(data).__name__}. For two arrays pass {{"y": labels, "p": scores}}; for a file, pl.scan_csv(path).'
    )


def _framed(data: Any) -> pl.DataFrame:
    try:
        if isinstance(data, Mapping):
            data = {name: _widened(values) for name, values in data.items()}
        return pl.DataFrame(data)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(
            f"The data does not form a table of equally long, distinctly named columns: {error}"
        ) from error


def _widened(values: Any) -> Any:
    """Let a list such as [0, 0.5] be floats, although it starts with an integer."""
    mixed = isinstance(values, list | tuple) and {int, float} <= set(map(type, values))
    return [float(value) if type(value) is int else value for value in values] if mixed else values


def _from_pandas(name: str, values: Any) -> pl.Series:
    try:
        return pl.Series(name, values, nan_to_null=True)
    except (TypeError, ValueError):
        # A column of mixed objects is an error only if it is used.
        return pl.Series(name, values.tolist(), dtype=pl.Object)
