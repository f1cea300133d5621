"""Parquet and Arrow, whose columns carry their own names and types."""

from pathlib import Path

import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Columns
from fourfold.cli.readers.header import positions
from fourfold.cli.readers.source import Format, Source, parquet_files
from fourfold.errors import InputError


def read_columnar(source: Source, file_format: Format, columns: Columns) -> Cells:
    table = scan_columnar(source, file_format)
    schema = table.collect_schema()
    wanted = positions(schema.names(), columns, source.name)
    for name, position in zip(columns.names, wanted, strict=True):
        dtype = schema.dtypes()[position]
        if dtype.is_nested() or dtype == pl.Binary:
            raise InputError(f"{source.name}: {name!r} holds {dtype}, but each cell must be one number or word.")
    frame = table.select(pl.nth(position).alias(slot) for position, slot in zip(wanted, columns.slots, strict=True))
    return Cells(frame.with_row_index(LINE, offset=1), source.name, "row")


def scan_columnar(source: Source, file_format: Format) -> pl.LazyFrame:
    """Every column, as it is stored."""
    if isinstance(source.data, Path) and source.data.is_dir():
        return _scan_folder(source.data, source.name)
    data = source.unpacked()
    if file_format == "parquet":
        return pl.scan_parquet(data, glob=False)
    if file_format == "arrow":
        return pl.scan_ipc(data, glob=False)
    with source.open() as stream:
        return pl.read_ipc_stream(stream.read()).lazy()


def _scan_folder(folder: Path, name: str) -> pl.LazyFrame:
    files = parquet_files(folder)
    if not files:
        raise InputError(f"The folder {name} holds no Parquet file. Name files of other formats one by one.")
    # Partition values are read as text, or `zip=007` would become 7.
    stored = pl.scan_parquet(files[0], glob=False).collect_schema()
    keys = [part.partition("=")[0] for part in files[0].parent.parts if "=" in part]
    partitions = {key: stored.get(key, pl.String()) for key in keys}
    return pl.scan_parquet(
        files, glob=False, hive_partitioning=bool(partitions), hive_schema=partitions or None, extra_columns="ignore"
    )
