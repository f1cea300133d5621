"""Excel workbooks."""

import io
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import fastexcel
import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Wanted, slot
from fourfold.cli.readers.header import (
    HEADER_SEARCH_ROWS,
    find_header,
    folded,
    likeness_to_header,
    names_found,
    numbered,
    positions_below,
)
from fourfold.cli.readers.sheet_xml import markup, with_older_errors
from fourfold.cli.readers.source import Source
from fourfold.cli.terminal import tell
from fourfold.errors import InputError, listing, suggestion


def read_workbook(source: Source, wanted: Wanted, sheet: str | None, has_header: bool) -> Cells:
    with source.open() as stream:
        content = stream.read()
    try:
        _refuse_other_archives(content, source)
        try:
            return _read_sheet(content, source, wanted, sheet, has_header)
        except fastexcel.CalamineError:
            return _read_sheet(with_older_errors(content), source, wanted, sheet, has_header)
    except (fastexcel.FastExcelError, BadZipFile, ParseError):
        raise InputError(
            f"{source.name} is not a whole Excel workbook. It may be cut short, or be a zip archive to unpack first."
        ) from None


def _refuse_other_archives(content: bytes, source: Source) -> None:
    """fastexcel opens these, but only in xlsx are merged cells and totals rows looked for."""
    with ZipFile(io.BytesIO(content)) as archive:
        parts = archive.namelist()
    for part, kind in {"content.xml": "an OpenDocument file", "xl/workbook.bin": "a binary Excel workbook"}.items():
        if part in parts:
            raise InputError(f"{source.name} is {kind}. Save its table as .xlsx or CSV.")
    if "xl/workbook.xml" not in parts:
        raise BadZipFile


def _read_sheet(content: bytes, source: Source, wanted: Wanted, sheet: str | None, has_header: bool) -> Cells:
    workbook = fastexcel.read_excel(content)
    # Cells are read as text: a type guessed from the first rows would turn later ones into null.
    sheets = {
        name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in _candidate_sheets(workbook.sheet_names, sheet, source)
    }
    grids = {name: each.to_polars().fill_null("") for name, each in sheets.items()}
    tops = {name: grid.head(HEADER_SEARCH_ROWS + 1).rows() for name, grid in grids.items() if grid.height}
    if not tops:
        raise InputError(f"{source.name} is empty." if sheet is None else f"{source.name}, sheet {sheet!r} is empty.")
    headers = {
        name: rows[find_header(rows, wanted)] if has_header else numbered(len(rows[0])) for name, rows in tops.items()
    }
    complete = [name for name, header in headers.items() if names_found(header, wanted) == len(wanted.names)]
    if len(complete) > 1:
        raise InputError(f"{source.name} has these columns in sheets {listing(complete)}. Choose one with --sheet.")

    sheet = max(headers, key=lambda name: likeness_to_header(headers[name], wanted))
    origin = f"{source.name}, sheet {sheet!r}"
    grid, index = grids[sheet], find_header(tops[sheet], wanted) if has_header else -1
    found = positions_below(headers[sheet], tops[sheet], index, wanted, origin, "row")
    # fastexcel leaves out the empty columns on the left.
    margin = sheets[sheet].available_columns()[0].absolute_index
    marks = markup(content, sheet)
    in_use = {found[slot(name)] + margin: name for name in wanted.names}
    totals = sorted({row for row, across in marks.totals if row > index and any(each in across for each in in_use)})
    _refuse_uncalculated([cell for cell in marks.uncalculated if cell[0] not in totals], index, in_use, origin)
    for row in totals:
        tell("Note:", f"{origin}, row {row + 1} is the totals row of a table, and is left out.")

    # As text, a number is rounded to nine decimals.
    exact = workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()

    def cells(position: int, is_number: bool) -> pl.Series:
        text = pl.nth(position).str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
        if is_number:
            number = pl.lit(exact.to_series(position))
            is_exact = number.is_finite() & text.cast(pl.Float64, strict=False).is_not_null()
            text = pl.when(is_exact).then(number.cast(pl.String).str.strip_suffix(".0")).otherwise(text)
        return grid.select(text).to_series()

    def unmerged(position: int, is_number: bool) -> pl.Series:
        """A merged cell's value is stored in its first corner only."""
        spans = [(rows, across) for rows, across in marks.merged if position + margin in across and rows[0] > index]
        corners = {at: cells(at, is_number) for at in {position, *(max(across[0] - margin, 0) for _, across in spans)}}
        values = {
            row: corners[across[0] - margin][rows[0]]
            for rows, across in spans
            if across[0] >= margin
            for row in range(rows.start, min(rows.stop, grid.height))
        }
        return corners[position].scatter(list(values), list(values.values())) if values else corners[position]

    numbers = {found[slot(name)] for name in wanted.names if name in wanted.numbers}
    frame = grid.select(
        pl.int_range(1, pl.len() + 1).alias(LINE),
        *(unmerged(position, position in numbers).alias(key) for key, position in found.items()),
        filled=pl.any_horizontal(pl.all().str.strip_chars() != ""),
    )
    frame = frame.slice(index + 1).filter(~pl.col(LINE).is_in([row + 1 for row in totals]))
    first_empty = next(iter(frame.filter(~pl.col("filled"))[LINE]), None)
    return Cells(frame.filter("filled").drop("filled").lazy(), origin, "row", first_empty=first_empty)


def _refuse_uncalculated(uncalculated: list[tuple[int, int]], header: int, names: dict[int, str], origin: str) -> None:
    for row, column in uncalculated:
        if row > header and column in names:
            raise InputError(
                f"{origin}, row {row + 1}: {names[column]!r} holds a formula that was never calculated. "
                "Open the workbook in a spreadsheet program, recalculate it and save it."
            )


def _candidate_sheets(names: list[str], sheet: str | None, source: Source) -> list[str]:
    if sheet is None:
        return names
    if matches := [name for name in names if folded(name) == folded(sheet)]:
        return [sheet] if sheet in matches else matches
    raise InputError(f"{source.name} has no sheet {sheet!r}. {suggestion(sheet, names)}")
