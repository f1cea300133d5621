"""JSON Lines: one object on each line."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Columns
from fourfold.cli.readers.header import positions
from fourfold.cli.readers.source import Source
from fourfold.errors import InputError

KEY_SEARCH_LINES = 1000


def read_json_lines(source: Source, columns: Columns) -> Cells:
    # Writers leave out keys whose value is null, so the first object need not name them all.
    keys: Counter[str] = Counter()
    for keys_on_line in islice(_keys_by_line(source), KEY_SEARCH_LINES):
        keys |= Counter(keys_on_line)
    header = list(keys.elements())
    wanted = [header[position] for position in positions(header, columns, source.name)]

    lines = pl.scan_lines(source.data, name="text", row_index_name=LINE, row_index_offset=1, glob=False)
    lines = lines.with_columns(pl.col("text").str.strip_chars("\ufeff \t\r")).filter(pl.col("text") != "")
    for text in (pl.col("text"), _without_python_constants(pl.col("text"))):
        frame = _decoded(lines, text, dict(zip(columns.slots, wanted, strict=True)))
        try:
            frame.select(pl.all().null_count()).collect()
        except pl.exceptions.PolarsError:
            continue
        return Cells(frame, source.name, "line")

    # Polars does not say which line is at fault; this raises at it.
    for _ in _keys_by_line(source):
        pass
    raise InputError(f"{source.name} is not JSON Lines: one object on each line, and a line feed after it.")


def _decoded(lines: pl.LazyFrame, text: pl.Expr, keys: dict[str, str]) -> pl.LazyFrame:
    # Values are decoded as text: a type guessed from the first lines would turn later ones into null.
    fields = {key: str(index) for index, key in enumerate(dict.fromkeys(keys.values()))}
    record = text.str.json_decode(pl.Struct(dict.fromkeys(fields, pl.String)))
    records = lines.select(LINE, record.struct.rename_fields(list(fields.values()))).unnest("text")
    return records.select(LINE, **{slot: fields[key] for slot, key in keys.items()})


def _without_python_constants(text: pl.Expr) -> pl.Expr:
    """Python writes NaN and Infinity bare, which JSON does not allow.

    Each match runs on from the one before, over whole strings, so none starts inside a string. A constant is put at
    the end of the line for the last match to reach.
    """
    for constant, pattern, replacement in (("NaN", "NaN", "null"), ("Infinity", "-?Infinity", '"Infinity"')):
        up_to_constant = rf'((?:"(?:[^"\\]|\\.)*"|[^"])*?){pattern}'
        text = (text + constant).str.replace_all(up_to_constant, "${1}" + replacement).str.strip_suffix(replacement)
    return text


def _keys_by_line(source: Source) -> Iterator[list[str]]:
    with source.text() as text:
        for number, line in enumerate(text, start=1):
            if not (line := line.strip("\ufeff \t\r\n")):
                continue
            problem = f"{source.name}, line {number}: this is not one whole JSON object"
            if not line.startswith("{"):
                raise InputError(f"{problem}: {line[:60]!r}.")
            try:
                yield json.loads(line, object_pairs_hook=lambda pairs: [key for key, _ in pairs], parse_int=str)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{problem} ({error.msg}: column {error.colno}). The file may be cut short, or not be JSON Lines."
                ) from None
