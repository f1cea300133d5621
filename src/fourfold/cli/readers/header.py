"""Finding the header, and the wanted columns in it, by the names that the user gave."""

import re
import unicodedata
from collections.abc import Sequence

from fourfold.cli.readers.columns import Columns
from fourfold.errors import InputError, listing, suggestion

HEADER_SEARCH_ROWS = 100

Row = Sequence[str]


def folded(name: str) -> str:
    """A name without the differences that a reader would not count: case, spacing and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split()).casefold()


def names_found(row: Row, columns: Columns) -> int:
    cells = {folded(cell) for cell in row}
    return sum(folded(name) in cells for name in columns.names)


def _holds_a_number(row: Row) -> bool:
    return any(re.fullmatch(r"[+-]?[\d.,]*\d%?", cell.strip()) for cell in row)


def likeness_to_header(row: Row, columns: Columns) -> tuple[int, bool, int]:
    """Ranks rows. Where names are wrong, the fullest row of words is the one whose cells are worth suggesting."""
    found = names_found(row, columns)
    if found == len(columns.names):
        return found, True, 0
    words_only = len(row) > 1 and not _holds_a_number(row)
    return found - (not words_only and found > 0), words_only, sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Row], columns: Columns) -> int:
    return max(range(len(rows)), key=lambda index: likeness_to_header(rows[index], columns))


def positions(header: Row, columns: Columns, origin: str) -> list[int]:
    """Where each wanted column is. An exact name wins over one in another letter case."""
    found = []
    for name in columns.names:
        matches = [index for index, cell in enumerate(header) if cell.strip() == name]
        matches = matches or [index for index, cell in enumerate(header) if folded(cell) == folded(name)]
        if not matches:
            raise InputError(f"{origin} has no column {name!r}. {_advice(name, header)}")
        if len(matches) > 1:
            raise InputError(
                f"{origin} has {len(matches)} columns named {name!r}: "
                f"numbers {listing(index + 1 for index in matches)} in the header. Rename all but one."
            )
        found.append(matches[0])
    return found


def _advice(name: str, header: Row) -> str:
    known = [cell.strip()[:80] for cell in header if cell.strip()]
    if any("\0" in cell for cell in known):
        return "It holds NUL bytes, so it is not text, or needs --encoding."
    if not known or any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in known):
        return "It seems to have no header: put the column names in a row above the data."
    return suggestion(name, known)


def refuse_data_above(rows: Sequence[Row], header: int, label: int, place: str) -> None:
    """Whatever lies above the header is skipped as a title, which must not happen to data."""

    def labels(part: Sequence[Row]) -> set[str]:
        return {folded(row[label]) for row in part if len(row) == len(rows[header])} - {""}

    if labels(rows[:header]) & labels(rows[header + 1 :]) - {folded(rows[header][label])}:
        raise InputError(f"{place}: the header has rows of data above it. Move it to the top.")
