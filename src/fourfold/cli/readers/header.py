"""Finding the header, and the wanted columns in it, by the names that the user gave."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from fourfold.cli.readers.columns import Wanted, slot
from fourfold.cli.terminal import tell
from fourfold.errors import InputError, suggestion

HEADER_SEARCH_ROWS = 100

Row = Sequence[str]

_NO_HEADER = "pass --no-header, and name the columns by position, as in --label 1 --score 2."


class AbsentColumnsError(InputError):
    names: Sequence[str] = ()


def folded(name: str) -> str:
    """A name without the differences that a reader would not count: case, spacing and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split()).casefold()


def names_found(row: Row, wanted: Wanted) -> int:
    cells = {folded(cell) for cell in row}
    return sum(folded(name) in cells for name in wanted.names)


def _holds_a_number(row: Row) -> bool:
    return any(re.fullmatch(r"[+-]?[\d.,]*\d%?", cell.strip()) for cell in row)


def likeness_to_header(row: Row, wanted: Wanted) -> tuple[int, bool, int]:
    """Ranks rows. Where names are wrong, the fullest row of words is the one whose cells are worth suggesting."""
    found = names_found(row, wanted)
    if found == len(wanted.names):
        return found, True, 0
    words_only = len(row) > 1 and not _holds_a_number(row)
    return found - (not words_only and found > 0), words_only, sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Row], wanted: Wanted) -> int:
    return max(range(len(rows)), key=lambda index: likeness_to_header(rows[index], wanted))


def numbered(width: int) -> list[str]:
    """The names of columns that have none."""
    return [str(number) for number in range(1, width + 1)]


def positions(header: Row, wanted: Wanted, origin: str) -> dict[str, int]:
    """Where each slot's column is, and any of its `copies`. An exact name wins over one in another letter case."""
    found, absent = {}, []
    for name in wanted.names:
        matches = [index for index, cell in enumerate(header) if cell.strip() == name]
        matches = matches or [index for index, cell in enumerate(header) if folded(cell) == folded(name)]
        if not matches:
            absent.append(name)
            continue
        found[slot(name)] = matches[0]
        if len(matches) > 1:
            found |= {f"{index + 1}:{name}": index for index in matches}
    if absent:
        error = AbsentColumnsError(f"{origin} has no column {absent[0]!r}. {_advice(absent[0], header)}")
        error.names = absent
        raise error
    return found


def copies(name: str, slots: Iterable[str]) -> dict[str, int]:
    """If several columns have this name: the slot of each, and its number in the header."""
    return {each: int(match[1]) for each in slots if (match := re.fullmatch(rf"(\d+):{re.escape(name)}", each))}


def _advice(name: str, header: Row) -> str:
    known = [cell.strip()[:80] for cell in header if cell.strip()]
    if any("\0" in cell for cell in known):
        return "It holds NUL bytes, so it is not text, or needs --encoding."
    if not known or any(re.fullmatch(r"-?\d+[.,]\d+(?:[eE][+-]?\d+)?", cell) for cell in known):
        return f"It seems to have no header: {_NO_HEADER}"
    if name.isdecimal() and name not in known and known != numbered(len(known)):
        return f"{suggestion(name, known)} If it has no header, pass --no-header."
    return suggestion(name, known)


def positions_below(
    header: Row, rows: Sequence[Row], index: int, wanted: Wanted, origin: str, unit: str
) -> dict[str, int]:
    """`positions`, once it is clear that no data is lost by starting below row `index`, which is -1 for no header."""
    found = positions(header, wanted, origin)
    if index < 0:
        return found
    place = f"{origin}, {unit} {index + 1}"

    def cells(part: Sequence[Row], name: str) -> set[str]:
        return {folded(row[found[slot(name)]]) for row in part if len(row) == len(header)} - {""}

    label, *others = wanted.names
    below = rows[index + 1 :]

    def is_value(name: str) -> bool:
        data = [row for row in below if list(map(folded, row)) != list(map(folded, header))]
        return folded(name) in {*cells(data, name), *map(folded, wanted.classes), "true", "false"}

    if (is_value(label) or _number(label) in (0, 1, -1)) and all(
        is_value(name) or _number(name) is not None for name in others[:1]
    ):
        # pandas numbers the columns of an array from 0, and a first row of data may read the same.
        names = [cell.strip() for cell in header if cell.strip()]
        if index or names != ["0", *numbered(len(names) - 1)]:
            raise InputError(f"{place}: the column names look like data. If the file has no header, {_NO_HEADER}")
        tell("Note:", f"{place} is taken for the header. If it is data, {_NO_HEADER}")
    # Whatever lies above the header is skipped as a title.
    if cells(rows[:index], label) & cells(below, label) - {folded(label)}:
        raise InputError(f"{place}: the header has rows of data above it. Move it to the top.")
    return found


def _number(cell: str) -> float | None:
    try:
        return float(cell.strip().replace(",", ".").removesuffix("%"))
    except ValueError:
        return None
