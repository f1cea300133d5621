"""Result tables on standard output: aligned or in Markdown for people, CSV or JSON for programs."""

import io
import json
import math
import sys
from collections.abc import Iterator, Sequence

import polars as pl
from rich.cells import cell_len
from rich.text import Text

from fourfold.cli.flags import TableFormat
from fourfold.cli.terminal import PipeConsole, printable, standard_output

_ROWS_AT_A_TIME = 20_000
# Every row is padded to the widest cell.
_WIDEST_CELL = 120
_VERDICT_STYLES = {"pass": "green", "fail": "bold red", "undecided": "yellow"}


def print_table(table: pl.DataFrame, table_format: TableFormat, *, keys: Sequence[str], decimals: int = 4) -> None:
    """`keys` are the columns that hold the user's own values, which are never rounded."""
    table = table.with_columns(_plain(table[name]) for name in keys if name in table.columns)
    with standard_output():
        if table_format == "table":
            _print_aligned(table, keys, decimals)
            return
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        if table_format == "markdown":
            sys.stdout.writelines(_markdown(table, keys, decimals))
        else:
            sys.stdout.writelines(_csv(table) if table_format == "csv" else _json(table))


def print_text(text: str) -> None:
    with standard_output():
        sys.stdout.write(text)


def _plain(key: pl.Series) -> pl.Series:
    """A key in a type that all three formats print alike."""
    if key.dtype in (pl.Float16, pl.Float32):
        # Through its text, a Float32 0.1 stays 0.1.
        return key.cast(pl.String).cast(pl.Float64)
    if key.dtype == pl.Duration:
        spans = key.drop_nulls().unique()
        return key.replace_strict(spans, [str(span) for span in spans], default=None, return_dtype=pl.String)
    return key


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


def _markdown(table: pl.DataFrame, keys: Sequence[str], decimals: int) -> Iterator[str]:
    from fourfold.report.markdown import escaped, markdown_table

    table, footnotes = _with_footnotes(table, keys)
    yield from markdown_table(table, lambda name, value: _shown(value, _decimals(name, keys, decimals)))
    yield from (f"\n{escaped(note)}\n" for note in footnotes)


def _with_footnotes(table: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """With a mark in place of each note."""
    if "note" not in table.columns or "note" in keys:
        return table, []
    notes = table["note"].drop_nulls().unique(maintain_order=True)
    marks = {note: f"[{number}]" for number, note in enumerate(notes, start=1)}
    table = table.with_columns(pl.col("note").replace(marks).fill_null("")) if marks else table.drop("note")
    return table, [f"{mark} {printable(note)}" for note, mark in marks.items()]


def _decimals(name: str, keys: Sequence[str], usual: int) -> int | None:
    """A rounded threshold would flag other rows."""
    return None if name in (*keys, "threshold") else usual


def _shown(value: object, decimals: int | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float) or decimals is None:
        return printable(str(value))
    # A small p-value or rate must not read as zero.
    return f"{value:.1e}" if 0 < abs(value) < 10 ** (1 - decimals) else f"{value:.{decimals}f}"


def _shortened(column: pl.Series) -> pl.Series:
    """Keep both ends of a long text: paths and addresses tend to differ at the last."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text, half = pl.first().cast(pl.String), _WIDEST_CELL // 2
    ends = text.str.head(half) + "…" + text.str.tail(half - 1)
    return column.to_frame().select(pl.when(text.str.len_chars() > _WIDEST_CELL).then(ends).otherwise(text)).to_series()


def _print_aligned(table: pl.DataFrame, keys: Sequence[str], decimals: int) -> None:
    """Pad the cells here: rich's own tables cut numbers short in a narrow window, and take seconds for a long sweep."""
    table, footnotes = _with_footnotes(table, keys)
    columns = []
    for column in map(_shortened, table):
        digits = _decimals(column.name, keys, decimals)
        cells = [printable(column.name), *(_shown(value, digits) for value in column)]
        width = max(map(cell_len, cells))
        padded = ((cell, " " * (width - cell_len(cell))) for cell in cells)
        columns.append([gap + cell if column.dtype.is_numeric() else cell + gap for cell, gap in padded])
    header, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))

    if sys.stdout.isatty():
        console = PipeConsole(soft_wrap=True)
        console.print(Text(header, "bold underline"))
        if "verdict" in table.columns and "verdict" not in keys:
            for line, verdict in zip(lines, table["verdict"], strict=True):
                console.print(Text(line, _VERDICT_STYLES.get(verdict, "dim")))
            lines = []
    else:
        print(header)
    sys.stdout.writelines(f"{line}\n" for line in [*lines, *([""] if footnotes else []), *footnotes])
