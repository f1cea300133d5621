"""Parquet, Arrow and Delta, whose columns carry their own names and types."""

import json
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import polars as pl

from fourfold.cli.readers.arrow import optional, read_with_pyarrow
from fourfold.cli.readers.columns import FILE, LINE, Cells, Wanted, slot
from fourfold.cli.readers.folders import is_delta, parquet_files, partition_values, refuse_table_formats
from fourfold.cli.readers.header import folded, positions
from fourfold.cli.readers.nested import Route, is_in_use, member, members, name_of, stored_children, unshadowed
from fourfold.cli.readers.source import Source
from fourfold.cli.terminal import panics_unprinted
from fourfold.cli.unused import reveal
from fourfold.errors import InputError


def read_columnar(source: Source, wanted: Wanted) -> Cells:
    if not (isinstance(source.data, Path) and source.data.is_dir()):
        frame = _chosen(_scan(source, wanted), wanted, source.name)
    elif is_delta(source.data):
        frame = _chosen(_scan_delta(source.data, source.name, wanted), wanted, source.name)
    else:
        frame = stacked(list(_scan_folder(source.data, source.name, wanted)))
    return Cells(frame.with_row_index(LINE, offset=1), source.name, "row")


def stored_schema(scan: pl.LazyFrame) -> pl.Schema | None:
    """None if any column has a type that Polars cannot hold: it then panics, whether or not the column is selected."""
    try:
        with panics_unprinted():
            return scan.collect_schema()
    except pl.exceptions.PanicException:
        return None


def stacked(frames: list[pl.LazyFrame]) -> pl.LazyFrame:
    """Where files store a column in different types, go through its text, which keeps a Float32 0.7 at 0.7."""
    schemas = [frame.collect_schema() for frame in frames]
    kinds = {name: {schema[name] for schema in schemas} - {pl.Null()} for name in schemas[0]}
    casts = [
        pl.col(name).cast(pl.String).cast(pl.Float64 if all(dtype.is_numeric() for dtype in dtypes) else pl.String)
        for name, dtypes in kinds.items()
        if len(dtypes) > 1 and not all(dtype.is_nested() or dtype.is_integer() for dtype in dtypes)
    ]
    return pl.concat([frame.with_columns(casts) for frame in frames], how="vertical_relaxed")


def _scan(source: Source, wanted: Wanted) -> pl.LazyFrame:
    data = source.unpacked()
    try:
        with panics_unprinted():
            if source.format == "arrow stream":
                scan = pl.read_ipc_stream(data).lazy()
            else:
                scan = (pl.scan_parquet if source.format == "parquet" else pl.scan_ipc)(data, glob=False)
            schema = scan.collect_schema()
    except pl.exceptions.PanicException:
        return read_with_pyarrow(source, wanted)
    return read_with_pyarrow(source, wanted) if _hides_an_order(schema, wanted) else scan


def _hides_an_order(schema: pl.Schema, wanted: Wanted) -> bool:
    """Polars reads pandas' ordered categories without their order. Without pyarrow they stay plain text."""
    numbers = set(map(folded, wanted.numbers))
    categorical = any(dtype == pl.Categorical and folded(name) in numbers for name, dtype in schema.items())
    return categorical and find_spec("pyarrow") is not None


def _scan_delta(folder: Path, name: str, wanted: Wanted) -> pl.LazyFrame:
    deltalake = optional("deltalake", "delta", f"{name} is a Delta table")
    try:
        table = deltalake.DeltaTable(folder.as_uri())
        with suppress(deltalake.exceptions.DeltaProtocolError):
            scan = pl.scan_delta(table)
            scan.collect_schema()
            return scan
        # deltalake's own engine knows features that Polars refuses, such as column mapping.
        quoted = {field.name: '"' + field.name.replace('"', '""') + '"' for field in table.schema().fields}
        chosen = (sql if is_in_use(each, wanted) else f"FALSE AS {sql}" for each, sql in quoted.items())
        rows = deltalake.QueryBuilder().register("stored", table).execute(f"SELECT {', '.join(chosen)} FROM stored")
        return pl.DataFrame(rows.read_all()).lazy()
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"Cannot read the Delta table {name}: {str(error).splitlines()[0]}") from None


def _scan_folder(folder: Path, name: str, wanted: Wanted) -> Iterator[pl.LazyFrame]:
    """One scan for each run of files that are alike."""
    files = parquet_files(folder)
    if not files:
        raise InputError(f"The folder {name} holds no Parquet file. Name files of other formats one by one.")
    refuse_table_formats(files)
    in_use = set(map(folded, wanted.names))

    def likeness(file: Path) -> tuple[pl.Schema | None, dict[str, str | None]]:
        values = {key: value for key, value in partition_values(file).items() if folded(key) in in_use}
        return stored_schema(pl.scan_parquet(file, glob=False)), values

    for (schema, _), alike in groupby(files, likeness):
        run = list(alike)
        if schema is None or _hides_an_order(schema, wanted):
            scans = [
                _scan(Source(name, file, "parquet"), wanted).with_columns(pl.lit(str(file)).alias(FILE)) for file in run
            ]
        else:
            scans = [pl.scan_parquet(run, glob=False, hive_partitioning=False, include_file_paths=FILE)]
        for scan in scans:
            stored = set(map(folded, scan.collect_schema()))
            values = {key: value for key, value in partition_values(run[0]).items() if folded(key) not in stored}
            whole = scan.with_columns(pl.lit(value, pl.String).alias(key) for key, value in values.items())
            yield _chosen(whole, wanted, name if run[0] == files[0] else repr(str(run[0])))


def _chosen(table: pl.LazyFrame, wanted: Wanted, origin: str) -> pl.LazyFrame:
    stored = table.collect_schema()
    routes = unshadowed(members([each for each in stored.items() if each[0] != FILE], wanted, stored_children))

    def values(route: Route) -> pl.Expr:
        column = str(route[0])
        return member(pl.nth(stored.names().index(column)), stored[column], route[1:])

    found = positions([name_of(route) for route in routes], wanted, origin)
    chosen = (values(routes[position]).alias(key) for key, position in found.items())
    frame = table.select(*chosen, pl.selectors.by_name(FILE, require_all=False))
    schema = frame.collect_schema()
    for name in wanted.names:
        if isinstance(dtype := schema[slot(name)], pl.Extension):
            frame = frame.with_columns(pl.col(slot(name)).ext.storage())
            if dtype.ext_name() == "pandas.period":
                frame = _with_periods(frame, name, json.loads(dtype.ext_metadata() or "")["freq"], origin)
    return frame


def _with_periods(frame: pl.LazyFrame, name: str, frequency: str, origin: str) -> pl.LazyFrame:
    """A period is stored as a count of months, weeks or the like."""
    reveal("pandas")
    pandas = optional("pandas", "pandas", f"{origin} holds pandas periods in {name!r}")
    counts = frame.select(pl.col(slot(name)).drop_nulls().unique()).collect().to_series()
    texts = [str(period) for period in pandas.PeriodIndex.from_ordinals(counts.to_list(), freq=frequency)]
    return frame.with_columns(pl.col(slot(name)).replace_strict(counts, texts, default=None, return_dtype=pl.String))
