"""Labels and hard decisions: columns of two classes, each of which may have several spellings."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from fourfold.cli.advice import define, flag, sql_name, sql_text
from fourfold.cli.readers.columns import LINE, MISSING_WORDS, Cells, Columns, is_text, slot
from fourfold.cli.readers.header import folded
from fourfold.cli.readers.source import reading
from fourfold.errors import InputError, listing

# Enough to hold a third class, without gathering every value of a column named by mistake.
_MOST_SPELLINGS = 1000
_MOST_CLASSES_ADVISED_ON = 200
_BOOLEANS = ("true", "false")
_USUAL_LABELS = {"1": 1, "0": 0, "-1": -1}


def class_name(value: object) -> str:
    """One name for all the spellings of a class. Other words keep their letter case.

    >>> [class_name(value) for value in ["TRUE", " true", "1.0", "1,0", 1, False, "Fraud"]]
    ['1', '1', '1', '1', '1', '0', 'Fraud']
    """
    text = unicodedata.normalize("NFC", str(value)).strip()
    if text.lower() in _BOOLEANS:
        return "1" if text.lower() == "true" else "0"
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 and "_" not in text else text


def missing_words(named_class: str | None) -> set[str]:
    """Among words, "none" and "null" are likelier to be a class than a gap."""
    classes = set() if named_class is None else {"none", "null", class_name(named_class).lower() or "none"}
    return set(MISSING_WORDS) - classes


def with_labels(files: Sequence[Cells], columns: Columns, name: str) -> tuple[list[Cells], set[str]]:
    """The label as 1, 0 or -1, or as class names if the positive one is named; and the classes that occur."""
    spellings, places = _two_classes(files, columns, name, columns.positive, "--positive")
    if columns.positive is not None:
        names = {found: found for found in places}
        return [_recoded(cells, name, found, names, pl.String()) for cells, found in spellings], set(places)
    if unusual := [found for found in places if found not in _USUAL_LABELS]:
        raise InputError(
            f"{places[unusual[0]]}: {name!r} holds {unusual[0][:60]!r}, which is none of 1, 0, -1, true "
            "and false. Name the positive class with --positive."
        )
    return [_recoded(cells, name, found, _USUAL_LABELS, pl.Int8()) for cells, found in spellings], set(places)


def holds_booleans(files: Sequence[Cells], name: str) -> bool:
    """Whether a column says true or false, and holds nothing else but 1 and 0."""
    if not any(cells.dtype(name) == pl.Boolean or cells.first_text(name).lower() in _BOOLEANS for cells in files):
        return False
    values = [value for cells in files for _, value, _ in _distinct(cells, name) if value is not None]
    return all(class_name(value).lower() in ("0", "1", *MISSING_WORDS) for value in values)


def with_decisions(files: Sequence[Cells], columns: Columns, name: str) -> list[Cells]:
    """Whether the decision in column `name` flags the row. Without --flagged, true does."""
    spellings, places = _two_classes(files, columns, name, columns.flagged, "--flagged")
    flagged = "1" if columns.flagged is None else class_name(columns.flagged)
    flags = {decision: decision == flagged for decision in places}
    return [_recoded(cells, name, found, flags, pl.Boolean()) for cells, found in spellings]


def _two_classes(
    files: Sequence[Cells], columns: Columns, name: str, named_class: str | None, option: str
) -> tuple[list[tuple[Cells, dict[Any, str]]], dict[str, str]]:
    """Each file's spellings with their classes, and the place where each class first occurs."""
    chosen = None if named_class is None else class_name(named_class)
    gaps = missing_words(named_class)
    spellings, places, sizes = [], dict[str, str](), Counter[str]()
    for cells in files:
        classes = {}
        for line, value, size in _distinct(cells, name):
            found = "" if value is None else class_name(value)
            if found.lower() in gaps:
                if not columns.allow_missing:
                    raise cells.missing_value(line, name, may_estimate=name == columns.label)
                continue
            if folded(found) == folded(name) and _repeats_header(cells, columns, line):
                raise InputError(f"{cells.place(line)}: the header is repeated. Pass joined files one by one.")
            classes[value] = found
            places.setdefault(found, cells.place(line))
            sizes[found] += size
        spellings.append((cells, classes))

    if len(places) > 2:
        expected = {chosen, "0"} if chosen is not None else {"1", "0"} if "0" in places else set(_USUAL_LABELS)
        first, second, third, *_ = sorted(places, key=lambda found: (found not in expected, -sizes[found]))
        written = {sql_text(value): found for _, classes in spellings for value, found in classes.items()}
        raise InputError(
            f"{places[third]}: {name!r} holds {third[:60]!r}, a third value beside {first[:60]!r} and {second[:60]!r}. "
            f"It must hold two classes, each spelled one way.{_advice(name, written, (first, second), chosen, option)}"
        )
    if chosen is not None and chosen not in places and (len(places) == 2 or folded(chosen) in map(folded, places)):
        raise InputError(f"{name!r} never holds {named_class!r}, only {listing(places)}. Correct {option}.")
    return spellings, places


def _advice(name: str, written: dict[str, str], kept: tuple[str, str], chosen: str | None, option: str) -> str:
    """How to be rid of a third class. `written` gives the class of each spelling, as SQL."""
    if len(written) > _MOST_CLASSES_ADVISED_ON or max(map(len, written)) > 60:
        return ""
    column = sql_name(name)
    others = [text for text, found in written.items() if found not in kept]
    test = (
        f"<> {others[0]}" if len(others) == 1 else f"IN ({', '.join(text for text in written if text not in others)})"
    )
    leave_out = f" To leave the other rows out, pass {flag('--where', f'{column} {test}')}."
    # Which class the score is for cannot be guessed: the wrong one gives a plausible number.
    if not (own := ", ".join(text for text, found in written.items() if found == chosen)):
        return f"{leave_out} To set one class against the rest, name the one that the score is for with {option}."
    rest = f"CASE WHEN {column} IN ({own}) THEN {sql_text(chosen)} WHEN {column} IS NOT NULL THEN '(rest)' END"
    return f"{leave_out} To set {chosen!r} against the rest, pass {define(name, rest)}."


def _distinct(cells: Cells, name: str) -> list[tuple[Any, ...]]:
    """The first line, the value and the number of rows of each spelling."""
    with reading(cells.origin):
        spellings = cells.frame.group_by(slot(name)).agg(pl.col(LINE).min(), pl.len())
        return spellings.select(LINE, slot(name), "len").sort(LINE).head(_MOST_SPELLINGS).collect().rows()


def _repeats_header(cells: Cells, columns: Columns, line: int) -> bool:
    row = cells.first(pl.col(LINE) == line) or {}
    return all(folded(str(row[slot(name)])) == folded(name) for name in columns.names)


def _recoded(cells: Cells, name: str, classes: dict[Any, str], codes: dict[str, Any], dtype: pl.DataType) -> Cells:
    if not classes:
        return cells.with_column(name, pl.lit(None, dtype))
    stored = pl.String() if is_text(cells.dtype(name)) else cells.dtype(name)
    spellings, values = pl.Series(list(classes), dtype=stored), [codes[found] for found in classes.values()]
    column = pl.col(slot(name)).cast(stored)
    return cells.with_column(name, column.replace_strict(spellings, values, default=None, return_dtype=dtype))
