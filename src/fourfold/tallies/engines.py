"""Reach a table where it lives: in Polars, DuckDB or Spark."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, TypeAlias, cast

import narwhals as nw
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.rows import validate_types
from fourfold.errors import InputError, refusal
from fourfold.inputs.classes import has_classes
from fourfold.inputs.columns import Field, flattened
from fourfold.inputs.scores import indexes, is_unreadable, rating_values
from fourfold.inputs.source import Source, used_names
from fourfold.inputs.spec import COLUMN_ARGUMENTS, Spec

Remote: TypeAlias = nw.LazyFrame[Any]


def selected(data: Any, given: Mapping[str, Any]) -> tuple[Spec, Remote]:
    """The arguments of `tally`, resolved; and their columns under the internal names, still inside the engine."""
    columns = {name: given[name] for name in COLUMN_ARGUMENTS}
    is_spark = nw.dependencies.is_pyspark_dataframe(data) or nw.dependencies.is_pyspark_connect_dataframe(data)
    if not (is_spark or nw.dependencies.is_duckdb_relation(data)):
        source = Source.of(data, columns)
        spec = Spec.of(source.frame.lazy(), given)
        rows = Dataset.of(spec, Source(source.frame.lazy())).selected(spec.inputs)
        validate_types(rows, spec, spec.inputs)
        return spec, nw.from_native(rows)
    if has_classes(given["score"]):
        raise refusal(
            "Only Polars can tally {`ff.classes`}. From DuckDB pass relation.pl(lazy=True); from Spark, write the rows "
            "as Parquet and pass pl.scan_parquet(path)."
        )
    for argument, value in columns.items():
        if any(isinstance(each, pl.Expr) and not pl.selectors.is_selector(each) for each in flattened(value)):
            raise InputError(
                f"Outside Polars, `{argument}` takes names, not expressions. Add the column in your query."
            )
    frame = nw.from_native(_by_position_in_spark(data) if is_spark else _by_position_in_duckdb(data))
    names = data.columns
    used = set(used_names(columns, names))
    schema = pl.Schema({name: _type_of(frame, f"c{n}") if name in used else pl.Object for n, name in enumerate(names)})

    spec = Spec.resolve(schema, given)
    read = {
        internal: nw.col(f"c{names.index(field.name)}") if spec.name(internal) is not None else nw.lit(False)
        for internal, field in spec.inputs.items()
    }
    for internal in spec.scores.values():
        score = replace(spec.inputs[internal], dtype=schema[spec.inputs[internal].name])
        read[internal] = _as_numbers(frame, read[internal], score, indexes(read["label"], spec.label.dtype), spec)
    return spec, cast(Remote, frame.select(**read))


def _by_position_in_spark(data: Any) -> Any:
    """Spark reads a dot in a name as a path, and ignores letter case."""
    frame = data.toDF(*(f"c{n}" for n in range(len(data.columns))))
    for field in frame.schema.fields:
        if type(field.dataType).__name__ == "VectorUDT":
            frame = frame.withColumn(
                field.name, import_module("pyspark.ml.functions").vector_to_array(frame[field.name])
            )
    return frame


def _by_position_in_duckdb(data: Any) -> Any:
    # DuckDB trusts Parquet statistics, which omit NaN. It cannot see that nextafter(x, x) is x, so it has to look.
    looked_at = (
        f"nextafter(#{n}, #{n}) AS c{n - 1}" if str(dtype) in ("FLOAT", "DOUBLE") else f"#{n} AS c{n - 1}"
        for n, dtype in enumerate(data.dtypes, 1)
    )
    return data.project(", ".join(looked_at))


def _type_of(frame: Remote, column: str) -> pl.DataType:
    """A type that Polars lacks becomes Object, which no role takes."""
    (dtype,) = frame.select(column).collect_schema().dtypes()
    if isinstance(dtype, nw.List | nw.Array) and dtype.inner.is_numeric():
        return pl.List(pl.Float32 if dtype.inner == nw.Float32 else pl.Float64)
    if dtype.is_nested() or dtype in (nw.Unknown, nw.Object):
        return pl.Object()
    if isinstance(dtype, nw.Datetime) and not _is_named_zone(dtype.time_zone):
        dtype = nw.Datetime(dtype.time_unit, "UTC")
    return pl.Schema(nw.Schema({"column": dtype}).to_polars())["column"]


def _is_named_zone(zone: str | None) -> bool:
    """A Spark session may be at `+05:30` or `PST`, which Polars does not know."""
    try:
        pl.Series(dtype=pl.Datetime(time_zone=zone))
    except pl.exceptions.ComputeError:
        return False
    return True


def _as_numbers(frame: Remote, column: nw.Expr, score: Field, fits: nw.Expr, spec: Spec) -> nw.Expr:
    """As in `inputs.scores`. Vectors are checked in a query of their own."""
    if isinstance(score.dtype, pl.Enum):
        ratings = zip(rating_values(score.dtype), score.dtype.categories, strict=True)
        return nw.coalesce(nw.when(column.cast(nw.String) == rating).then(value) for value, rating in ratings)
    if score.dtype != pl.List:
        return column
    length = column.list.len()
    first, second = (nw.when(length > place).then(column.list.get(place)) for place in (0, 1))
    faults = frame.filter(~column.is_null(), is_unreadable(length, first + second, fits)).select(vector=column)
    for values in faults.head(1).collect("polars").to_native()["vector"]:
        raise InputError(
            f"Score {score.name!r} holds {values.head(4).to_list()}, which is neither one number nor two probabilities "
            "for labels 0 and 1. Select the positive class's entry in your query."
        )
    return first if spec.positive == 0 else nw.when(length == 1).then(first).otherwise(second)
