"""Labels and hard decisions: columns of two classes, each of which may have several spellings."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import polars as pl

from fourfold.cli.readers.columns import LINE, MISSING_WORDS, Cells, Columns, is_text
from fourfold.cli.readers.header import folded
from fourfold.cli.readers.source import reading
from fourfold.errors import InputError, listing

# Enough to hold a third class, without gathering every value of a column named by mistake.
_MOST_SPELLINGS = 1000
_USUAL_LABELS = {"1": 1, "0": 0, "-1": -1}


def class_name(value: object) -> str:
    """One name for all the spellings of a class. Other words keep their letter case.

    >>> [class_name(value) for value in ["TRUE", " true", "1.0", "1,0", 1, False, "Fraud"]]
    ['1', '1', '1', '1', '1', '0', 'Fraud']
    """
    text = unicodedata.normalize("NFC", str(value)).strip()
    if text.lower() in ("true", "false"):
        return "1" if text.lower() == "true" else "0"
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 and "_" not in text else text


def parse_labels(files: Sequence[Cells], columns: Columns) -> list[pl.Expr]:
    """For each file, the label as 1, 0 or -1, or as class names if the positive one is named."""
    spellings, places = _two_classes(files, columns, columns.label, columns.positive, "--positive")
    if columns.positive is not None:
        names = {name: name for name in places}
        return [_recode(cells, columns.slot(columns.label), found, names, pl.String()) for cells, found in spellings]
    if unusual := [name for name in places if name not in _USUAL_LABELS]:
        raise InputError(
            f"{places[unusual[0]]}: {columns.label!r} holds {unusual[0][:60]!r}, which is none of 1, 0, -1, true "
            "and false. Name the positive class with --positive."
        )
    return [_recode(cells, columns.slot(columns.label), found, _USUAL_LABELS, pl.Int8()) for cells, found in spellings]


def parse_decisions(files: Sequence[Cells], columns: Columns, name: str) -> list[pl.Expr]:
    """For each file, whether the decision in column `name` flags the row."""
    spellings, places = _two_classes(files, columns, name, columns.flagged, "--flagged")
    flags = {decision: decision == class_name(columns.flagged) for decision in places}
    return [_recode(cells, columns.slot(name), found, flags, pl.Boolean()) for cells, found in spellings]


def _two_classes(
    files: Sequence[Cells], columns: Columns, name: str, named_class: str | None, flag: str
) -> tuple[list[tuple[Cells, dict[Any, str]]], dict[str, str]]:
    """Each file's spellings with their classes, and the place where each class first occurs."""
    chosen = None if named_class is None else class_name(named_class)
    # Among words, "none" and "null" are likelier to be a class than a gap.
    missing_words = set(MISSING_WORDS) - (set() if chosen is None else {"none", "null", chosen.lower() or "none"})
    spellings, places = [], dict[str, str]()
    for cells in files:
        classes = {}
        for line, value in _distinct(cells, columns.slot(name)):
            found = "" if value is None else class_name(value)
            if found.lower() in missing_words:
                if not columns.allow_missing:
                    raise cells.missing_value(line, name)
                continue
            if folded(found) == folded(name) and _repeats_header(cells, columns, line):
                raise InputError(f"{cells.place(line)}: the header is repeated. Pass joined files one by one.")
            classes[value] = found
            places.setdefault(found, cells.place(line))
        spellings.append((cells, classes))

    if len(places) > 2:
        raise _third_class(name, places, {chosen} if chosen is not None else set(_USUAL_LABELS))
    if chosen is not None and chosen not in places and (len(places) == 2 or folded(chosen) in map(folded, places)):
        raise InputError(f"{name!r} never holds {named_class!r}, only {listing(places)}. Correct {flag}.")
    return spellings, places


def _third_class(name: str, places: dict[str, str], expected: set[str]) -> InputError:
    first, second, third, *_ = sorted(places, key=lambda found: found not in expected)
    return InputError(
        f"{places[third]}: {name!r} holds {third[:60]!r}, a third value beside {first[:60]!r} and {second[:60]!r}. "
        "It must hold two classes, each spelled one way."
    )


def _distinct(cells: Cells, slot: str) -> list[tuple[int, Any]]:
    with reading(cells.origin):
        firsts = cells.frame.select(LINE, slot).unique(slot, keep="first", maintain_order=True)
        return firsts.head(_MOST_SPELLINGS).collect().rows()


def _repeats_header(cells: Cells, columns: Columns, line: int) -> bool:
    row = cells.first(pl.col(LINE) == line) or {}
    return all(folded(str(row[columns.slot(name)])) == folded(name) for name in columns.names)


def _recode(cells: Cells, slot: str, classes: dict[Any, str], codes: dict[str, Any], dtype: pl.DataType) -> pl.Expr:
    stored = cells.frame.collect_schema()[slot]
    column = pl.col(slot).cast(pl.String) if is_text(stored) else pl.col(slot)
    if not classes:
        return pl.lit(None, dtype).alias(slot)
    spellings = pl.Series(list(classes), dtype=pl.String if is_text(stored) else stored)
    return column.replace_strict(
        spellings, [codes[name] for name in classes.values()], default=None, return_dtype=dtype
    )
