"""Excel workbooks."""

import fastexcel
import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Columns
from fourfold.cli.readers.header import (
    HEADER_SEARCH_ROWS,
    find_header,
    folded,
    likeness_to_header,
    names_found,
    positions,
    refuse_data_above,
)
from fourfold.cli.readers.source import Source
from fourfold.errors import InputError, listing, suggestion


def read_workbook(source: Source, columns: Columns, sheet: str | None) -> Cells:
    try:
        with source.open() as stream:
            workbook = fastexcel.read_excel(stream.read())
        return _read_sheet(workbook, source, columns, sheet)
    except fastexcel.FastExcelError:
        raise InputError(
            f"{source.name} is not a whole Excel workbook. It may be cut short, or be a zip archive to unpack first."
        ) from None


def _read_sheet(workbook: fastexcel.ExcelReader, source: Source, columns: Columns, sheet: str | None) -> Cells:
    # Cells are read as text: a type guessed from the first rows would turn later ones into null.
    grids = {
        name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars().fill_null("")
        for name in _candidate_sheets(workbook.sheet_names, sheet, source)
    }
    tops = {name: grid.head(HEADER_SEARCH_ROWS + 1).rows() for name, grid in grids.items() if grid.height}
    if not tops:
        raise InputError(f"{source.name} is empty." if sheet is None else f"{source.name}, sheet {sheet!r} is empty.")
    headers = {name: rows[find_header(rows, columns)] for name, rows in tops.items()}
    complete = [name for name, header in headers.items() if names_found(header, columns) == len(columns.names)]
    if len(complete) > 1:
        raise InputError(f"{source.name} has these columns in sheets {listing(complete)}. Choose one with --sheet.")

    sheet = max(headers, key=lambda name: likeness_to_header(headers[name], columns))
    origin = f"{source.name}, sheet {sheet!r}"
    grid, index = grids[sheet], find_header(tops[sheet], columns)
    wanted = positions(headers[sheet], columns, origin)
    refuse_data_above(tops[sheet], index, wanted[0], f"{origin}, row {index + 1}")

    # As text, a number is rounded to nine decimals.
    exact = workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()

    def cells(name: str, position: int) -> pl.Expr:
        text = pl.nth(position).str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
        if name not in columns.numbers:
            return text
        number = pl.lit(exact.to_series(position))
        is_number = number.is_finite() & text.cast(pl.Float64, strict=False).is_not_null()
        return pl.when(is_number).then(number.cast(pl.String).str.strip_suffix(".0")).otherwise(text)

    frame = grid.select(
        pl.int_range(1, pl.len() + 1).alias(LINE),
        *(
            cells(name, position).alias(columns.slot(name))
            for name, position in zip(columns.names, wanted, strict=True)
        ),
        filled=pl.any_horizontal(pl.all().str.strip_chars() != ""),
    )
    return Cells(frame.slice(index + 1).filter("filled").drop("filled").lazy(), origin, "row")


def _candidate_sheets(names: list[str], sheet: str | None, source: Source) -> list[str]:
    if sheet is None:
        return names
    if matches := [name for name in names if folded(name) == folded(sheet)]:
        return [sheet] if sheet in matches else matches
    raise InputError(f"{source.name} has no sheet {sheet!r}. {suggestion(sheet, names)}")
