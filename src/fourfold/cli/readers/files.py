"""From one input to its cells, by the reader of its format."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from fourfold.cli.readers.columnar import read_columnar
from fourfold.cli.readers.columns import FILE, LINE, Cells, Wanted
from fourfold.cli.readers.delimited import read_delimited
from fourfold.cli.readers.header import copies
from fourfold.cli.readers.json_files import read_json
from fourfold.cli.readers.source import Source, display_name, open_source, reading
from fourfold.cli.readers.workbook import read_workbook
from fourfold.errors import InputError, listing


@dataclass(frozen=True, kw_only=True)
class Reader:
    encoding: str = "utf-8"
    sheet: str | None = None
    has_header: bool = True
    file_column: str | None = None

    def open(self, path: str) -> Source:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            known = "Try utf-8, cp1252, latin-1 or utf-16."
            raise InputError(f"--encoding {self.encoding!r} is not known. {known}") from None
        with reading(display_name(path), self.encoding):
            return open_source(path, self.encoding)

    def read(self, source: Source, wanted: Wanted) -> Cells:
        stored = tuple(name for name in wanted.names if name != self.file_column)
        if not stored:
            raise InputError(f"The flags name no column of {source.name}. Check --label, --score and --define.")
        cells = self._read_stored(source, replace(wanted, names=stored))
        if self.file_column is not None and self.file_column in wanted.names:
            cells = cells.with_column(self.file_column, _paths(cells, source))
        return replace(cells, frame=cells.frame.drop(FILE, strict=False))

    def _read_stored(self, source: Source, wanted: Wanted) -> Cells:
        with reading(source.name, self.encoding):
            if source.format == "workbook":
                cells = read_workbook(source, wanted, self.sheet, self.has_header)
            elif source.format == "delimited":
                cells = read_delimited(source, wanted, self.has_header)
            elif not self.has_header:
                raise InputError(f"{source.name} always names its columns. Leave out --no-header.")
            elif source.format == "json":
                cells = read_json(source, wanted)
            else:
                cells = read_columnar(source, wanted)
            if cells.frame.head(1).collect().is_empty():
                raise InputError(f"{cells.origin} has column names but no rows.")
            return _without_copies(cells, wanted)


def _paths(cells: Cells, source: Source) -> pl.Expr:
    """Each row's file, beginning as the user typed it."""
    typed = source.path.encode(errors="backslashreplace").decode()
    if FILE not in cells.frame.collect_schema():
        return pl.lit(typed)
    below = pl.col(FILE).str.slice(len(str(source.data)))
    return pl.lit(Path(typed).as_posix()) + below


def _without_copies(cells: Cells, wanted: Wanted) -> Cells:
    """A name may stand over several columns, as it does after a join, provided that they agree."""
    for name in wanted.names:
        if not (others := copies(name, cells.frame.collect_schema().names())):
            continue
        text = pl.col(*others).cast(pl.String).str.strip_chars().fill_null("")
        if row := cells.first(pl.min_horizontal(text) != pl.max_horizontal(text)):
            raise InputError(
                f"{cells.origin} has {len(others)} columns named {name!r}: numbers {listing(others.values())} "
                f"in the header. They differ on {cells.unit} {row[LINE]}, so rename all but one."
            )
        cells = replace(cells, frame=cells.frame.drop(*others))
    return cells
