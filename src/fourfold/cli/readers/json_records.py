"""JSON through Python's parser: whole documents, and the lines whose cells are lists."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from fourfold.cli.readers.columns import LINE, Wanted
from fourfold.cli.readers.header import positions
from fourfold.errors import InputError


class Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object that keeps a key given twice."""


def parsed(text: str) -> Any:
    """Numbers stay text, as in every other format. Python writes a bare NaN for a missing one."""
    return _DECODER.decode(text)


_DECODER = json.JSONDecoder(
    object_pairs_hook=Pairs, parse_int=str, parse_float=str, parse_constant=lambda word: None if word == "NaN" else word
)


def wanted_keys(records: Iterable[Pairs], wanted: Wanted, origin: str) -> dict[str, str]:
    """The key for each slot. Writers leave out keys whose value is null, so one record need not name them all."""
    keys: Counter[str] = Counter()
    for shape in dict.fromkeys(tuple(key for key, _ in record) for record in records):
        keys |= Counter(shape)
    header = list(keys.elements())
    found = {place: header[position] for place, position in positions(header, wanted, origin).items()}
    if twice := [key for key in found.values() if keys[key] > 1]:
        raise InputError(f"{origin} has {keys[twice[0]]} columns named {twice[0]!r} in one object. Rename all but one.")
    return found


def frame_of(records: Iterable[tuple[int, Pairs]], keys: dict[str, str]) -> pl.LazyFrame:
    rows = [(line, *map(_text, map(dict(record).get, keys.values()))) for line, record in records]
    return pl.LazyFrame(rows, schema={LINE: pl.Int64, **dict.fromkeys(keys, pl.String)}, orient="row")


def _text(value: object) -> str | None:
    if isinstance(value, list):
        return "[" + ", ".join(map(_entry, value)) + "]"
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _entry(value: object) -> str:
    """Text is quoted only where a list could not be read back without."""
    needs_quotes = isinstance(value, str) and re.search(r"""[,'"\[\]]|^[\d\s.-]*\s""", value)
    return repr(value) if needs_quotes else _text(value) or "null"


def records_in(document: object, wanted: Wanted, origin: str) -> list[Pairs]:
    """The rows of an array of records, of an object of columns, or of a lone record."""
    if isinstance(document, Pairs):
        columns = {key: dict(document)[key] for key in wanted_keys([document], wanted, origin).values()}
        is_table = isinstance(next(iter(columns.values())), list | Pairs)
        return list(_transposed(columns, origin)) if is_table else [document]
    if not isinstance(document, list) or not all(isinstance(record, Pairs) for record in document):
        raise InputError(f'{origin} must hold one object for each row, as in [{{"y": 1, "p": 0.9}}].')
    if not document:
        raise InputError(f"{origin} is empty.")
    return document


def _transposed(columns: dict[str, Any], origin: str) -> Iterator[Pairs]:
    """pandas writes each column as an object, keyed by the row's index."""
    values = list(columns.values())
    if all(isinstance(column, list) and len(column) == len(values[0]) for column in values):
        rows = zip(*values, strict=True)
        return (Pairs(zip(columns, row, strict=True)) for row in rows)
    if all(isinstance(column, Pairs) and len(dict(column)) == len(column) for column in values):
        indexed = {key: dict(column) for key, column in columns.items()}
        indexes = dict.fromkeys(index for column in indexed.values() for index in column)
        return (Pairs((key, column.get(index)) for key, column in indexed.items()) for index in indexes)
    raise InputError(f"{origin}: the columns must be lists of one length, or objects that name each row once.")
