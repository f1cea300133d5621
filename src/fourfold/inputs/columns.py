"""Turn what the user passed into a Polars frame and its columns."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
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
    return pl.selectors.by_name(column).as_expr() if reads_as_pattern(column) else pl.col(column)


def reads_as_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))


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
    if not key.dtype.is_float():
        return key
    # NaN is a missing key. -0.0 groups with 0.0, and must not be the one to name the group.
    return Field(key.name, pl.when(key.expr == 0).then(key.expr.abs()).otherwise(key.expr.fill_nan(None)), key.dtype)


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
            data = {name: _column(name, values) for name, values in data.items()}
        return pl.DataFrame(data)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(
            f"The data does not form a table of equally long, distinctly named columns: {error}"
        ) from error


def _column(name: str, values: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series):
        return _from_pandas(name, values)
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    if not isinstance(values, list | tuple):
        return values
    # A list such as [0, 0.5] is floats, although it starts with an integer.
    kinds = set(map(type, values))
    whole = {kind for kind in kinds if issubclass(kind, int | np.integer) and kind is not bool}
    if whole and any(issubclass(kind, float | np.floating) for kind in kinds):
        return [float(value) if type(value) in whole else value for value in values]
    return values


def _from_pandas(name: str, values: Any) -> pl.Series:
    pandas, dtype = sys.modules["pandas"], values.dtype
    # Arrow would turn a period into a count of months or days, and an interval into a pair.
    needs_text = pandas.PeriodDtype | pandas.IntervalDtype
    if isinstance(dtype, needs_text):
        values = values.astype(pandas.CategoricalDtype(ordered=True))
    if isinstance(values.dtype, pandas.CategoricalDtype):
        levels = values.cat.categories
        if isinstance(levels.dtype, needs_text) or (values.cat.ordered and levels.inferred_type == "string"):
            texts, codes = [str(level) for level in levels], pl.Series(values.cat.codes.to_numpy())
            return pl.Series(name, texts, pl.Enum(texts)).gather(codes.set(codes < 0, None))
    try:
        return pl.Series(name, values, nan_to_null=True)
    except (TypeError, ValueError, NotImplementedError, OverflowError):
        # Arrow refuses mixed objects, complex numbers and huge integers. Such a column is an error only if used.
        return pl.Series(name, values.tolist(), dtype=pl.Object)
