"""From paths to one typed table."""

from collections.abc import Sequence

import polars as pl

from fourfold.cli.readers.classes import parse_decisions, parse_labels
from fourfold.cli.readers.columnar import read_columnar
from fourfold.cli.readers.columns import LINE, Cells, Columns
from fourfold.cli.readers.delimited import read_delimited
from fourfold.cli.readers.json_lines import read_json_lines
from fourfold.cli.readers.numbers import parse_numbers
from fourfold.cli.readers.source import display_name, open_source, reading
from fourfold.cli.readers.workbook import read_workbook
from fourfold.errors import InputError


def scan_table(
    paths: Sequence[str], columns: Columns, *, encoding: str = "utf-8", sheet: str | None = None
) -> pl.LazyFrame:
    """The wanted columns of all the files, under the names that the user gave. A path of `-` is standard input.

    Every file is checked now, in passes that stream, so that a fault can be named with its line. The result is a lazy
    scan wherever the format allows one.
    """
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"--encoding {encoding!r} is not known. Try utf-8, cp1252, latin-1 or utf-16.") from None

    files = [_read_cells(path, columns, encoding, sheet) for path in paths]
    # Labels come first: a repeated header shows there, and would otherwise be reported as text among the numbers.
    classes = [parse_labels(files, columns), *(parse_decisions(files, columns, name) for name in columns.decisions)]
    frames = []
    for cells, *class_columns in zip(files, *classes, strict=True):
        with reading(cells.origin):
            frames.append(cells.frame.with_columns(*class_columns, *parse_numbers(cells, columns)).drop(LINE))

    table = pl.concat(_with_common_types(frames, columns), how="vertical_relaxed")
    with reading(", ".join(cells.origin for cells in files)):
        table = table.with_columns(_group_keys(table, columns))
    return table.select(pl.col(columns.slot(name)).alias(name) for name in columns.names)


def _read_cells(path: str, columns: Columns, encoding: str, sheet: str | None) -> Cells:
    with reading(display_name(path), encoding):
        source, file_format = open_source(path, encoding)
        if file_format == "workbook":
            cells = read_workbook(source, columns, sheet)
        elif sheet is not None:
            raise InputError(f"{source.name} is not an Excel workbook, so it has no sheets. Leave out --sheet.")
        elif file_format == "delimited":
            cells = read_delimited(source, columns)
        elif file_format == "json lines":
            cells = read_json_lines(source, columns)
        else:
            cells = read_columnar(source, file_format, columns)
        if cells.frame.head(1).collect().is_empty():
            raise InputError(f"{cells.origin} has column names but no rows.")
    return cells


def _with_common_types(frames: list[pl.LazyFrame], columns: Columns) -> list[pl.LazyFrame]:
    """Where files store a column in different types, go through its text, which keeps a Float32 0.7 at 0.7."""
    schemas = [frame.collect_schema() for frame in frames]
    differing = [slot for slot in columns.slots if len({schema[slot] for schema in schemas}) > 1]
    numeric = [columns.slot(name) for name in columns.numbers]
    casts = [pl.col(slot).cast(pl.String).cast(pl.Float64 if slot in numeric else pl.String) for slot in differing]
    return [frame.with_columns(casts) for frame in frames]


def _group_keys(table: pl.LazyFrame, columns: Columns) -> list[pl.Expr]:
    """Keys stay as typed, so `007` and `NA` are groups. Plain whole numbers become integers, to sort 2 before 10."""
    schema = table.collect_schema()
    keys = []
    for slot in map(columns.slot, columns.groups):
        if schema[slot] == pl.String:
            text = pl.col(slot).str.strip_chars().str.normalize("NFC").replace("", None)
            number = text.cast(pl.Int64, strict=False)
            whole = table.select(slot).filter(number.cast(pl.String).ne_missing(text)).head(1).collect().is_empty()
            keys.append(number if whole else text)
    return keys
