"""Parquet and Arrow files that Polars cannot read faithfully. pyarrow chooses the columns before any is converted."""

from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from fourfold.cli.readers.columns import Wanted
from fourfold.cli.readers.nested import is_in_use
from fourfold.cli.readers.source import Source
from fourfold.cli.terminal import panics_unprinted
from fourfold.errors import InputError


def optional(module: str, extra: str, reason: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f'{reason}. To read it, run: pip install "fourfold[{extra}]"') from None


def read_with_pyarrow(source: Source, wanted: Wanted) -> pl.LazyFrame:
    """The wanted columns. The others stay as empty ones, for a message to suggest their names."""
    arrow = optional("pyarrow", "pandas", f"{source.name} holds a column of a type that Polars lacks")
    data = source.unpacked()
    try:
        with arrow.OSFile(str(data)) if isinstance(data, Path) else arrow.BufferReader(data) as stream:
            if source.format == "parquet":
                file = import_module("pyarrow.parquet").ParquetFile(stream)
                names = file.schema_arrow.names
                table = file.read([name for name in names if is_in_use(name, wanted)])
            else:
                table = (arrow.ipc.open_file if source.format == "arrow" else arrow.ipc.open_stream)(stream).read_all()
                names = table.column_names
    except arrow.ArrowException as error:
        raise OSError(str(error)) from None
    used = [_converted(arrow, table, name, source.name) for name in names if is_in_use(name, wanted)]
    unused = [
        pl.Series(name, dtype=pl.Null).extend_constant(None, len(table))
        for name in names
        if not is_in_use(name, wanted)
    ]
    return pl.DataFrame([*used, *unused]).lazy()


def _converted(arrow: Any, table: Any, name: str, origin: str) -> pl.Series:
    column, stored = table[name], table[name].type
    if arrow.types.is_timestamp(stored) and stored.tz:
        return pl.Series(name, import_module("pyarrow.compute").local_timestamp(column))
    if arrow.types.is_list_view(stored) or arrow.types.is_large_list_view(stored):
        return pl.Series(name, arrow.array(column.to_pylist()))
    if arrow.types.is_dictionary(stored) and stored.ordered:
        orders = {tuple(chunk.dictionary.to_pylist()) for chunk in column.chunks}
        if len(orders) == 1 and all(isinstance(level, str) for order in orders for level in order):
            return pl.Series(name, column.cast(stored.value_type)).cast(pl.Enum(orders.pop()))
    try:
        with panics_unprinted():
            return pl.DataFrame(table.select([name])).to_series()
    except (pl.exceptions.PanicException, pl.exceptions.PolarsError):
        raise InputError(f"{origin}: {name!r} holds {stored}. Store it as numbers, text or dates.") from None
