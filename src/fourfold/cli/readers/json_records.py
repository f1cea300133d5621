"""JSON through Python's parser: whole documents, and the lines whose cells are lists."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import polars as pl

from fourfold.cli.readers.columns import LINE, Wanted
from fourfold.cli.readers.header import folded, positions
from fourfold.cli.readers.nested import Children, Route, leads_into, members, name_of, unshadowed
from fourfold.errors import InputError


class Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object that keeps a key given twice."""


def parsed(text: str) -> Any:
    """Numbers stay text, as in every other format. Python writes a bare NaN for a missing one."""
    return _DECODER.decode(text)


_DECODER = json.JSONDecoder(
    object_pairs_hook=Pairs, parse_int=str, parse_float=str, parse_constant=lambda word: None if word == "NaN" else word
)


def wanted_routes(records: Iterable[Pairs], wanted: Wanted, origin: str) -> dict[str, Route]:
    """The route to each slot. Writers leave out keys whose value is null, so one record need not name them all."""
    routes: Counter[Route] = Counter()
    opens = cache(lambda key: leads_into(key, wanted))

    def shape(record: Pairs) -> tuple[Route, ...]:
        inner = members([pair for pair in record if opens(pair[0])], wanted, _children)
        return *((key,) for key, _ in record), *(route for route in inner if len(route) > 1)

    for each in dict.fromkeys(map(shape, records)):
        routes |= Counter(each)
    header = unshadowed(routes.elements())
    found = {place: header[at] for place, at in positions(list(map(name_of, header)), wanted, origin).items()}
    if twice := [route for route in found.values() if routes[route] > 1]:
        count, name = routes[twice[0]], name_of(twice[0])
        raise InputError(f"{origin} has {count} columns named {name!r} in one object. Rename all but one.")
    return found


def _children(value: object, places: Sequence[int]) -> Children:
    if isinstance(value, Pairs):
        return value
    entries = value if isinstance(value, list) else []
    return [(place, entries[place - 1 if place > 0 else place]) for place in places if abs(place) <= len(entries)]


def _at(record: Pairs, route: Route) -> object:
    value: object = record
    for step in route:
        value = dict(_children(value, [step] if isinstance(step, int) else [])).get(step)
    return value


def frame_of(records: Iterable[tuple[int, Pairs]], routes: dict[str, Route]) -> pl.LazyFrame:
    rows = [(line, *(_text(_at(record, route)) for route in routes.values())) for line, record in records]
    return pl.LazyFrame(rows, schema={LINE: pl.Int64, **dict.fromkeys(routes, pl.String)}, orient="row")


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
        keys = [key for key, _ in document]
        routes = wanted_routes([document], Wanted(tuple(_column_of(name, keys) for name in wanted.names)), origin)
        columns = {str(route[0]): _at(document, route) for route in routes.values()}
        is_table = isinstance(next(iter(columns.values())), list | Pairs)
        return list(_transposed(columns, origin)) if is_table else [document]
    if not isinstance(document, list) or not all(isinstance(record, Pairs) for record in document):
        raise InputError(f'{origin} must hold one object for each row, as in [{{"y": 1, "p": 0.9}}].')
    if not document:
        raise InputError(f"{origin} is empty.")
    return document


def _column_of(name: str, keys: Sequence[str]) -> str:
    """The values of `out.p` lie in the cells of the column `out`, unless there is a column of that whole name."""
    outer = (key for key in keys if leads_into(key, Wanted((name,))))
    return name if folded(name) in map(folded, keys) else next(outer, name)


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
