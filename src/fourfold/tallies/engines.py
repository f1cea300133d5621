"""Reach a table where it lives: in Polars, DuckDB or Spark."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals as nw
import polars as pl

from fourfold.errors import refusal
from fourfold.inputs.columns import Field
from fourfold.inputs.source import Source

Remote: TypeAlias = nw.LazyFrame[Any]


@dataclass(frozen=True)
class Engine:
    schema: pl.Schema
    # The given fields, under the given names, still inside the engine.
    select: Callable[[Mapping[str, Field]], Remote]
    is_polars: bool

    def require_usable(self, arguments: Mapping[str, object]) -> None:
        for argument, value in arguments.items():
            if not self.is_polars and _has_expression(value):
                raise refusal(
                    "Outside Polars, {argument:option} takes names, not expressions. Add the column in your query.",
                    argument=argument,
                )


def engine_of(data: Any, columns: object) -> Engine:
    if nw.dependencies.is_pyspark_dataframe(data) or nw.dependencies.is_pyspark_connect_dataframe(data):
        # Spark reads a dot in a name as a path and ignores letter case, so its columns go by position.
        return _foreign(data.columns, nw.from_native(data.toDF(*(f"c{n}" for n in range(len(data.columns))))))
    if nw.dependencies.is_duckdb_relation(data):
        # DuckDB trusts Parquet statistics, which omit NaN. It cannot see that nextafter(x, x) is x, so it has to look.
        looked_at = (
            f"nextafter(#{n}, #{n}) AS c{n - 1}" if str(dtype) in ("FLOAT", "DOUBLE") else f"#{n} AS c{n - 1}"
            for n, dtype in enumerate(data.dtypes, 1)
        )
        return _foreign(data.columns, nw.from_native(data.project(", ".join(looked_at))))
    frame = Source.of(data, columns).frame.lazy()
    return Engine(
        frame.collect_schema(),
        lambda fields: nw.from_native(frame.select(field.expr.alias(name) for name, field in fields.items())),
        is_polars=True,
    )


def _foreign(names: list[str], frame: Remote) -> Engine:
    types = frame.collect_schema().dtypes()
    schema = pl.Schema({name: _polars_type(dtype) for name, dtype in zip(names, types, strict=True)})

    def select(fields: Mapping[str, Field]) -> Remote:
        return frame.select(nw.col(f"c{names.index(field.name)}").alias(name) for name, field in fields.items())

    return Engine(schema, select, is_polars=False)


def _polars_type(dtype: nw.dtypes.DType) -> pl.DataType:
    """A type that Polars lacks becomes Object, which is an error only if the column is used."""
    if dtype.is_nested() or dtype in (nw.Unknown, nw.Object):
        return pl.Object()
    return pl.Schema(nw.Schema({"column": dtype}).to_polars())["column"]


def _has_expression(value: object) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_has_expression, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, pl.Expr)


def collected(frame: Remote) -> pl.DataFrame:
    if frame.implementation.is_polars():
        return pl.DataFrame(frame.to_native().collect(engine="streaming"))
    return pl.DataFrame(frame.collect(backend="polars").to_native())
