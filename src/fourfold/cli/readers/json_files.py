"""JSON Lines, with one object on each line, and JSON files that are one array or object."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice

import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Wanted
from fourfold.cli.readers.json_records import Pairs, frame_of, parsed, records_in, wanted_routes
from fourfold.cli.readers.nested import Route, member
from fourfold.cli.readers.source import Source
from fourfold.errors import InputError

KEY_SEARCH_LINES = 1000


def read_json(source: Source, wanted: Wanted) -> Cells:
    with source.text() as text:
        first, *more = islice(filter(None, map(str.strip, text)), 2)
    is_document = first.startswith("[") or (first.startswith("{") and not (more and first.endswith("}")))
    return _read_document(source, wanted) if is_document else _read_lines(source, wanted)


def _read_document(source: Source, wanted: Wanted) -> Cells:
    try:
        with source.text() as text:
            records = records_in(parsed(text.read()), wanted, source.name)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source.name}, line {error.lineno}: this is not whole JSON ({error.msg}: column {error.colno}). "
            "The file may be cut short."
        ) from None
    if not records:
        raise InputError(f"{source.name} has column names but no rows.")
    return Cells(frame_of(enumerate(records, start=1), wanted_routes(records, wanted, source.name)), source.name, "row")


def _read_lines(source: Source, wanted: Wanted) -> Cells:
    routes = wanted_routes((record for _, record in islice(_records(source), KEY_SEARCH_LINES)), wanted, source.name)
    lines = pl.scan_lines(source.data, name="text", row_index_name=LINE, row_index_offset=1, glob=False)
    lines = lines.with_columns(pl.col("text").str.strip_chars("\ufeff \t\r")).filter(pl.col("text") != "")
    dtype = _struct_of(list(routes.values()))
    if dtype is None:
        return Cells(frame_of(_records(source), routes), source.name, "line")
    for text in (pl.col("text"), _without_python_constants(pl.col("text"))):
        records = lines.select(LINE, text.str.json_decode(dtype))
        frame = records.select(LINE, **{slot: member(pl.col("text"), dtype, route) for slot, route in routes.items()})
        try:
            frame.select(pl.all().null_count()).collect()
        except pl.exceptions.PolarsError:
            continue
        return Cells(frame, source.name, "line")

    # Polars reads no list as text, and does not say which line is at fault.
    return Cells(frame_of(_records(source), routes), source.name, "line")


def _struct_of(routes: Sequence[Route]) -> pl.Struct | None:
    """None if a route passes through a list, whose entries may differ in type, or through the end of another route.

    Values are decoded as text: a type guessed from the first lines would turn later ones into null.
    """
    fields: dict[str, pl.DataType] = {}
    for key in dict.fromkeys(route[0] for route in routes):
        inner = [route[1:] for route in routes if route[0] == key]
        dtype = _struct_of(inner) if all(inner) else None if any(inner) else pl.String()
        if dtype is None or isinstance(key, int):
            return None
        fields[key] = dtype
    return pl.Struct(fields)


def _without_python_constants(text: pl.Expr) -> pl.Expr:
    """Python writes NaN and Infinity bare, which JSON does not allow.

    Each match runs on from the one before, over whole strings, so none starts inside a string. A constant is put at
    the end of the line for the last match to reach.
    """
    for constant, pattern, replacement in (("NaN", "NaN", "null"), ("Infinity", "-?Infinity", '"Infinity"')):
        up_to_constant = rf'((?:"(?:[^"\\]|\\.)*"|[^"])*?){pattern}'
        text = (text + constant).str.replace_all(up_to_constant, "${1}" + replacement).str.strip_suffix(replacement)
    return text


def _records(source: Source) -> Iterator[tuple[int, Pairs]]:
    with source.text() as text:
        for number, line in enumerate(text, start=1):
            if not (line := line.strip("\ufeff \t\r\n")):
                continue
            problem = f"{source.name}, line {number}: this is not one whole JSON object"
            if not line.startswith("{"):
                raise InputError(f"{problem}: {line[:60]!r}.")
            try:
                yield number, parsed(line)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{problem} ({error.msg}: column {error.colno}). The file may be cut short, or not be JSON Lines."
                ) from None
