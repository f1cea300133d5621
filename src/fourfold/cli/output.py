"""Result tables on standard output: aligned or in Markdown for people, CSV or JSON for programs."""

import io
import json
import math
import sys
from collections.abc import Iterator, Sequence

import polars as pl
from rich.text import Text

from fourfold.cli.flags import TableFormat
from fourfold.cli.terminal import PipeConsole, printable, standard_output
from fourfold.display.results import laid_out, plain
from fourfold.display.shown import Shown
from fourfold.display.text import exposed

_ROWS_AT_A_TIME = 20_000
_VERDICT_STYLES = {"pass": "green", "fail": "bold red", "undecided": "yellow"}


def print_table(table: pl.DataFrame, table_format: TableFormat, *, keys: Sequence[str]) -> None:
    """`keys` are the columns that hold the user's own values, which are never rounded."""
    table = table.with_columns(plain(table[name]) for name in keys if name in table.columns)
    with standard_output():
        if table_format == "table":
            _print_aligned(table, keys)
            return
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        if table_format == "markdown":
            grid, notes = laid_out(table, keys)
            print(Shown(table, [grid], notes).markdown)
        else:
            sys.stdout.writelines(_csv(table) if table_format == "csv" else _json(table))


def print_text(text: str) -> None:
    with standard_output():
        sys.stdout.write(text)


def _as_spreadsheet_text(texts: pl.Series) -> pl.Series:
    """Put an apostrophe before what a spreadsheet would run as a formula. A signed number is not one."""
    text = pl.first().cast(pl.String)
    formula = text.str.contains(r"^(?:\s*[=+\-@]|[\t\r])") & ~text.str.contains(r"^[+-][0-9]*\.?[0-9]+$")
    guarded = texts.to_frame().select(pl.when(formula).then("'" + text).otherwise(text)).to_series()
    if sys.stdout.isatty():
        return pl.Series([None if cell is None else printable(cell) for cell in guarded], dtype=pl.String)
    return guarded


def _csv(table: pl.DataFrame) -> Iterator[str]:
    names = _as_spreadsheet_text(pl.Series(table.columns))
    yield pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False)
    for part in table.iter_slices(_ROWS_AT_A_TIME):
        columns = [
            _as_spreadsheet_text(column).alias(column.name)
            if column.dtype in (pl.String, pl.Categorical, pl.Enum)
            else column
            for column in part
        ]
        yield pl.DataFrame(columns).write_csv(include_header=False)


def _json(table: pl.DataFrame) -> Iterator[str]:
    def cell(value: object) -> object:
        # JSON has no infinity, and null already means undefined.
        return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value

    yield "["
    for index, row in enumerate(table.iter_rows(named=True)):
        yield (",\n" if index else "\n") + json.dumps({name: cell(value) for name, value in row.items()}, default=str)
    yield "\n]\n"


def _print_aligned(table: pl.DataFrame, keys: Sequence[str]) -> None:
    grid, notes = laid_out(table, keys)
    header, *lines = grid.text()
    if sys.stdout.isatty():
        console = PipeConsole(soft_wrap=True)
        console.print(Text(header, "bold underline"))
        if "verdict" in table.columns and "verdict" not in keys:
            for line, verdict in zip(lines, table["verdict"], strict=True):
                console.print(Text(line, _VERDICT_STYLES.get(verdict, "dim")))
            lines = []
    else:
        print(header)
    sys.stdout.writelines(f"{line}\n" for line in [*lines, *[""] * bool(notes), *map(exposed, notes)])
