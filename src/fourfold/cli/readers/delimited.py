"""CSV, TSV and their kin.

Polars scans quickly, but once only some columns are selected it passes over a row of the wrong length and lets a stray
quote swallow rows. So it gets only files whose every line is first seen to be one regular row. The `csv` module parses
the rest, and can name the line at fault.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Wanted
from fourfold.cli.readers.layout import Layout, find_layout, is_blank, trimmed
from fourfold.cli.readers.source import Source
from fourfold.cli.terminal import tell
from fourfold.errors import InputError

_BATCH_ROWS = 100_000


def read_delimited(source: Source, wanted: Wanted, has_header: bool) -> Cells:
    # A cell may hold a whole document.
    csv.field_size_limit(2**31 - 1)
    layout = find_layout(source, wanted, has_header)
    empty_lines = _empty_lines_if_regular(source, layout)
    empties = [] if empty_lines is None else empty_lines.to_list()
    frame = _parse(source, layout, empties) if empty_lines is None else _scan(source, layout, empty_lines)
    return Cells(frame, source.name, "line", layout.separator, first_empty=min(empties, default=None))


def _empty_lines_if_regular(source: Source, layout: Layout) -> pl.Series | None:
    """The numbers of the empty lines, or None unless every other line is one plainly quoted row of the right length."""
    separator = rf"\x{ord(layout.separator):02x}"
    # Between spaces no cell is empty: two in a row are one separator.
    length = "+" if layout.separator == " " else "*"
    field = rf'(?:[^"\r{separator}]{length}|"(?:[^"\r]|"")*")'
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


def _scan(source: Source, layout: Layout, empty_lines: pl.Series) -> pl.LazyFrame:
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
    return rows.select(LINE, **{key: str(position) for key, position in layout.positions.items()})


def _parse(source: Source, layout: Layout, empties: list[int]) -> pl.LazyFrame:
    """The number of the first empty line is added to `empties`."""
    schema = pl.Schema({LINE: pl.Int64(), **dict.fromkeys(layout.positions, pl.String())})
    batches = [schema.to_frame()]
    with source.text() as text:
        rows = _checked_rows(islice(text, layout.header_lines, None), layout, source.name, empties)
        wanted = ((line, *[row[position] for position in layout.positions.values()]) for line, row in rows)
        while batch := list(islice(wanted, _BATCH_ROWS)):
            batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(batches).lazy()


def _checked_rows(
    lines: Iterable[str], layout: Layout, origin: str, empties: list[int]
) -> Iterator[tuple[int, list[str]]]:
    quoted_cell = re.compile(rf'((?:^|{re.escape(layout.separator)}) *"(?:[^"]|"")*+"?) *')
    line = layout.header_lines + 1
    first_text = last_text = ""
    doubted = False

    # Strict parsing catches a quote that is never closed, but would also refuse the space in `"a" , "b"`.
    def unpadded() -> Iterator[str]:
        nonlocal first_text, last_text
        for number, text in enumerate(trimmed(lines, layout.separator), start=layout.header_lines + 1):
            starts_row = number == line
            first_text, last_text = text if starts_row else first_text, text
            yield quoted_cell.sub(r"\1", text) if starts_row and layout.separator != " " and '" ' in text else text

    reader = csv.reader(unpadded(), delimiter=layout.separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if not is_blank(row):
                if len(row) != layout.row_width or not is_blank(row[layout.header_width :]):
                    raise InputError(f"{origin}, line {line}: {_wrong_length(row, layout)}")
                yield line, row
            elif not empties:
                empties.append(line)
            last = layout.header_lines + reader.line_num
            separators = {text.count(layout.separator) for text in (first_text, last_text)} if last > line else None
            if separators == {layout.row_width - 1} and not doubted:
                doubted = True
                _doubt_quotes(f"{origin}, line {line}", last, layout.separator)
            line = last + 1
    except csv.Error:
        raise InputError(
            f"{origin}, line {line}: a quoted cell is not closed where it should end. The file may be cut short, "
            "or a quote inside the cell is not doubled."
        ) from None


def _doubt_quotes(place: str, last: int, separator: str) -> None:
    """A quoted cell runs over lines that also read as whole rows. CSV has rules for quotes, but TSV often has none."""
    problem = f"{place}: a quote opens a cell that runs to line {last}, but those lines also read as rows of their own."
    if separator not in ",;":
        raise InputError(f"{problem} Remove that quote if it is a stray one, or else save the file as CSV.")
    tell("Note:", f"{problem} They count as one row: remove that quote if it is a stray one.")


def _wrong_length(row: list[str], layout: Layout) -> str:
    model, width = "the header" if layout.header_lines else "the first row", layout.header_width
    if len(row) == width:
        model, width = "the first row", layout.row_width
    advice = (
        f"A cell that holds {layout.separator!r} needs double quotes around it."
        if len(row) > width
        else f"The file may be cut short, or this is no row of data: {layout.separator.join(row)[:60]!r}."
    )
    return f"the row has {len(row)} field{'s' * (len(row) != 1)}, but {model} has {width}. {advice}"
