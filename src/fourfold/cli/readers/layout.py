"""How a file of delimited text is laid out: its separator, its header and the width of its rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from fourfold.cli.readers.columns import Wanted
from fourfold.cli.readers.header import (
    HEADER_SEARCH_ROWS,
    find_header,
    folded,
    likeness_to_header,
    names_found,
    numbered,
    positions_below,
)
from fourfold.cli.readers.source import Source

SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Layout:
    separator: str
    header_lines: int
    header_width: int
    row_width: int
    positions: dict[str, int]


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(trimmed(lines, separator), delimiter=separator, skipinitialspace=True)


def trimmed(lines: Iterable[str], separator: str) -> Iterable[str]:
    """A run of spaces is one separator, and those that end a line are none."""
    return (re.sub(r"(?<! ) +(?=[\r\n]*$)", "", line) for line in lines) if separator == " " else lines


def is_blank(fields: list[str]) -> bool:
    return not "".join(fields).strip()


def find_layout(source: Source, wanted: Wanted, has_header: bool) -> Layout:
    with source.text() as text:
        lines = list(islice(text, 2 * HEADER_SEARCH_ROWS))
    return _with_header(lines, wanted, source.name) if has_header else _without_header(lines, wanted, source.name)


def _without_header(lines: list[str], wanted: Wanted, origin: str) -> Layout:
    def first_row(separator: str) -> list[str]:
        return next((row for row in split(lines, separator) if not is_blank(row)), [])

    def splits_evenly(separator: str) -> bool:
        widths = {len(row) for row in islice(split(lines, separator), HEADER_SEARCH_ROWS) if not is_blank(row)}
        return len(widths) == 1 and widths != {1}

    # A comma may be a decimal mark, and a space may follow a comma.
    likeliest = "\t;|, "
    separator = max(likeliest, key=lambda each: (splits_evenly(each), len(first_row(each)) > 1))
    width = len(first_row(separator))
    return Layout(separator, 0, width, width, positions_below(numbered(width), [], -1, wanted, origin, "line"))


def _with_header(lines: list[str], wanted: Wanted, origin: str) -> Layout:
    # Each line is tried as the start of a row, so that a quote in a title cannot hide the header.
    def rows_from_each_line(separator: str) -> list[list[str]]:
        starts = range(min(len(lines), HEADER_SEARCH_ROWS + 1))
        return [next(split(lines[start:], separator)) for start in starts]

    splits = {separator: rows_from_each_line(separator) for separator in SEPARATORS}
    separator = max(splits, key=lambda each: max(likeness_to_header(row, wanted) for row in splits[each]))
    rows = splits[separator]
    if not _has_all_names(rows, wanted):
        rows = [_uncommented(row, wanted, separator) for row in rows]
    # Titles and names hold spaces too, so spaces separate cells only where nothing else does.
    if not _has_all_names(rows, wanted):
        spaced = [_uncommented(row, wanted, " ") for row in rows_from_each_line(" ")]
        if all(len(row) < 2 for row in rows) or _has_rows_below_header(spaced, wanted):
            separator, rows = " ", spaced
    index = find_header(rows, wanted)
    header = rows[index]

    reader = csv.reader(trimmed(lines[index:], separator), delimiter=separator, skipinitialspace=True)
    next(reader)
    header_lines = index + reader.line_num
    below = [row for row in islice(reader, HEADER_SEARCH_ROWS) if not is_blank(row)] or [header]
    if _has_row_names(header, below, lines[header_lines:], separator):
        header = rows[index] = ["", *header]
    found = positions_below(header, rows, index, wanted, origin, "line")
    # Some writers end every row with a separator but not the header, or the reverse.
    first = below[0]
    trailing_separator = is_blank(first[len(header) :] + header[len(first) :])
    return Layout(separator, header_lines, len(header), len(first if trailing_separator else header), found)


def _has_all_names(rows: list[list[str]], wanted: Wanted) -> bool:
    return any(names_found(row, wanted) == len(wanted.names) for row in rows)


def _has_rows_below_header(rows: list[list[str]], wanted: Wanted) -> bool:
    index = find_header(rows, wanted)
    below = next((row for row in rows[index + 1 :] if not is_blank(row)), [])
    return names_found(rows[index], wanted) > 1 and len(below) - len(rows[index]) in (0, 1)


def _uncommented(row: list[str], wanted: Wanted, separator: str) -> list[str]:
    """NumPy puts `# ` before the header."""
    if not row or not row[0].startswith("#") or folded(row[0]) in map(folded, wanted.names):
        return row
    return row[1:] if separator == " " and row[0] == "#" else [row[0][1:].strip() or "#", *row[1:]]


def _has_row_names(header: list[str], rows: list[list[str]], lines: list[str], separator: str) -> bool:
    """R's `write.table` starts each row with its name, in quotes or a whole number, and has no header cell for it."""
    if any(len(row) != len(header) + 1 for row in rows) or is_blank([row[-1] for row in rows]):
        return False
    names = [row[0] for row in rows]
    look_right = len(set(names)) == len(names) and (lines[0].startswith('"') or all(map(str.isdecimal, names)))
    # Between commas, a decimal comma also makes one cell too many.
    return look_right and (separator != "," or any(re.fullmatch(r"-?\d*\.\d+", cell) for cell in rows[0]))
