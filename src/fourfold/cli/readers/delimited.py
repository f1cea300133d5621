"""CSV, TSV and their kin.

Polars scans quickly, but once only some columns are selected it passes over a row of the wrong length and lets a stray
quote swallow rows. So it gets only files whose every line is first seen to be one regular row. The `csv` module parses
the rest, and can name the line at fault.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Columns
from fourfold.cli.readers.header import (
    HEADER_SEARCH_ROWS,
    find_header,
    likeness_to_header,
    positions,
    refuse_data_above,
)
from fourfold.cli.readers.source import Source
from fourfold.errors import InputError

SEPARATORS = ",;\t|"
_BATCH_ROWS = 100_000


@dataclass(frozen=True)
class _Layout:
    separator: str
    header_lines: int
    header_width: int
    row_width: int
    positions: list[int]


def read_delimited(source: Source, columns: Columns) -> Cells:
    # A cell may hold a whole document.
    csv.field_size_limit(2**31 - 1)
    layout = _find_layout(source, columns)
    empty_lines = _empty_lines_if_regular(source, layout)
    frame = _parse(source, layout, columns) if empty_lines is None else _scan(source, layout, columns, empty_lines)
    return Cells(frame, source.name, "line", layout.separator)


def _find_layout(source: Source, columns: Columns) -> _Layout:
    with source.text() as text:
        lines = list(islice(text, 2 * HEADER_SEARCH_ROWS))

    # Each line is tried as the start of a row, so that a quote in a title cannot hide the header.
    def rows_from_each_line(separator: str) -> list[list[str]]:
        starts = range(min(len(lines), HEADER_SEARCH_ROWS + 1))
        return [next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)) for start in starts]

    splits = {separator: rows_from_each_line(separator) for separator in SEPARATORS}
    separator = max(splits, key=lambda each: max(likeness_to_header(row, columns) for row in splits[each]))
    rows = splits[separator]
    index = find_header(rows, columns)
    header = rows[index]
    wanted = positions(header, columns, source.name)
    refuse_data_above(rows, index, wanted[0], f"{source.name}, line {index + 1}")

    below = csv.reader(lines[index:], delimiter=separator, skipinitialspace=True)
    next(below)
    header_lines = index + below.line_num
    first = next((row for row in below if not _is_blank(row)), header)
    # Some writers end every row with a separator but not the header, or the reverse.
    trailing_separator = _is_blank(first[len(header) :] + header[len(first) :])
    return _Layout(separator, header_lines, len(header), len(first if trailing_separator else header), wanted)


def _is_blank(fields: list[str]) -> bool:
    return not "".join(fields).strip()


def _empty_lines_if_regular(source: Source, layout: _Layout) -> pl.Series | None:
    """The numbers of the empty lines, or None unless every other line is one plainly quoted row of the right length."""
    separator = rf"\x{ord(layout.separator):02x}"
    field = rf'(?:[^"\r{separator}]*|"(?:[^"\r]|"")*")'
    named = min(layout.header_width, layout.row_width)
    regular = rf"^{field}(?:{separator}{field}){{{named - 1}}}{separator}{{{layout.row_width - named}}}$"
    if named > 1000:
        return None  # The pattern would outgrow the regex engine.

    text = pl.col("text")
    empty = text.str.contains(rf'^(?:[^\S\r]*|"[^\S\r]*")(?:{separator}(?:[^\S\r]*|"[^\S\r]*"))*$')
    in_body = pl.col(LINE) > layout.header_lines
    lines = pl.scan_lines(source.data, name="text", row_index_name=LINE, row_index_offset=1, glob=False)
    exceptions = lines.filter(
        pl.when(in_body).then(empty | ~text.str.contains(regular)).otherwise(text.str.contains("\r"))
    ).select(LINE, harmless=in_body & empty)
    try:
        found = exceptions.head(_BATCH_ROWS).collect()
    except (pl.exceptions.ComputeError, OSError):
        # The parser names damage in plainer words, and does not take a file that starts with `x^` for zlib.
        return None
    return found[LINE] if found["harmless"].all() and found.height < _BATCH_ROWS else None


def _scan(source: Source, layout: _Layout, columns: Columns, empty_lines: pl.Series) -> pl.LazyFrame:
    rows = pl.scan_csv(
        source.data,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.header_lines,
        schema={str(position): pl.String for position in range(layout.row_width)},
        # An empty line may have any number of separators.
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        row_index_name=LINE,
        row_index_offset=layout.header_lines + 1,
        glob=False,
    )
    if not empty_lines.is_empty():
        rows = rows.filter(~pl.col(LINE).is_in(empty_lines.implode()))
    return rows.select(LINE, **dict(zip(columns.slots, map(str, layout.positions), strict=True)))


def _parse(source: Source, layout: _Layout, columns: Columns) -> pl.LazyFrame:
    schema = pl.Schema({LINE: pl.Int64(), **dict.fromkeys(columns.slots, pl.String())})
    batches = [schema.to_frame()]
    with source.text() as text:
        rows = _checked_rows(islice(text, layout.header_lines, None), layout, source.name)
        wanted = ((line, *[row[position] for position in layout.positions]) for line, row in rows)
        while batch := list(islice(wanted, _BATCH_ROWS)):
            batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(batches).lazy()


def _checked_rows(lines: Iterable[str], layout: _Layout, origin: str) -> Iterator[tuple[int, list[str]]]:
    quoted_cell = re.compile(rf'((?:^|{re.escape(layout.separator)}) *"(?:[^"]|"")*+"?) *')
    line = layout.header_lines + 1

    # Strict parsing catches a quote that is never closed, but would also refuse the space in `"a" , "b"`.
    def unpadded() -> Iterator[str]:
        for number, text in enumerate(lines, start=layout.header_lines + 1):
            starts_row = number == line
            yield quoted_cell.sub(r"\1", text) if starts_row and '" ' in text else text

    reader = csv.reader(unpadded(), delimiter=layout.separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if not _is_blank(row):
                if len(row) != layout.row_width or not _is_blank(row[layout.header_width :]):
                    raise InputError(f"{origin}, line {line}: {_wrong_length(row, layout)}")
                yield line, row
            line = layout.header_lines + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{origin}, line {line}: a quoted cell is not closed where it should end. The file may be cut short, "
            "or a quote inside the cell is not doubled."
        ) from None


def _wrong_length(row: list[str], layout: _Layout) -> str:
    model, width = "the header", layout.header_width
    if len(row) == width:
        model, width = "the first row", layout.row_width
    advice = (
        f"A cell that holds {layout.separator!r} needs double quotes around it."
        if len(row) > width
        else f"The file may be cut short, or this is no row of data: {layout.separator.join(row)[:60]!r}."
    )
    return f"the row has {len(row)} field{'s' * (len(row) != 1)}, but {model} has {width}. {advice}"
