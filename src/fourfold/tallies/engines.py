"""Reach a table where it lives: in Polars, DuckDB or Spark."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import narwhals as nw
import polars as pl

from fourfold.errors import InputError
from fourfold.inputs.columns import Field, flattened
from fourfold.inputs.source import Source

Remote: TypeAlias = nw.LazyFrame[Any]


# The given fields, under the given names, still inside the engine.
Select: TypeAlias = Callable[[Mapping[str, Field]], Remote]


def engine_of(data: Any, columns: Mapping[str, object]) -> tuple[pl.Schema, Select]:
    if nw.dependencies.is_pyspark_dataframe(data) or nw.dependencies.is_pyspark_connect_dataframe(data):
        # Spark reads a dot in a name as a path and ignores letter case, so its columns go by position.
        frame = nw.from_native(data.toDF(*(f"c{n}" for n in range(len(data.columns)))))
    elif nw.dependencies.is_duckdb_relation(data):
        # DuckDB trusts Parquet statistics, which omit NaN. It cannot see that nextafter(x, x) is x, so it has to look.
        looked_at = (
            f"nextafter(#{n}, #{n}) AS c{n - 1}" if str(dtype) in ("FLOAT", "DOUBLE") else f"#{n} AS c{n - 1}"
            for n, dtype in enumerate(data.dtypes, 1)
        )
        frame = nw.from_native(data.project(", ".join(looked_at)))
    else:
        rows = Source.of(data, columns).frame.lazy()
        return rows.collect_schema(), lambda fields: nw.from_native(
            rows.select(**{n: f.expr for n, f in fields.items()})
        )
    for argument, value in columns.items():
        if any(isinstance(each, pl.Expr) for each in flattened(value)):
            raise InputError(
                f"Outside Polars, `{argument}` takes names, not expressions. Add the column in your query."
            )
    names, types = data.columns, map(_polars_type, frame.collect_schema().dtypes())
    return pl.Schema(dict(zip(names, types, strict=True))), lambda fields: frame.select(
        nw.col(f"c{names.index(field.name)}").alias(name) for name, field in fields.items()
    )


def _polars_type(dtype: nw.dtypes.DType) -> pl.DataType:
    """A type that Polars lacks becomes Object, which is an error only if the column is used."""
    if dtype.is_nested() or dtype in (nw.Unknown, nw.Object):
        return pl.Object()
    return pl.Schema(nw.Schema({"column": dtype}).to_polars())["column"]
