"""JSON Lines: one object on each line."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import polars as pl

from fourfold.errors import InputError
from fourfold.inputs.files.columns import LINE, Cells, Columns
from fourfold.inputs.files.header import positions
from fourfold.inputs.files.source import Source

KEY_SEARCH_LINES = 1000


def read_json_lines(source: Source, columns: Columns) -> Cells:
    # Writers leave out keys whose value is null, so the first object need not name them all.
    keys: Counter[str] = Counter()
    for keys_on_line in islice(_keys_by_line(source), KEY_SEARCH_LINES):
        keys |= Counter(keys_on_line)
    header = list(keys.elements())
    wanted = [header[position] for position in positions(header, columns, source.name)]

    text = pl.col("text").str.strip_chars("\ufeff \t\r")
    # Python writes NaN and Infinity bare, which JSON does not allow.
    as_json = text.str.replace_all(r'([^\\:\s]"\s*:\s*)(NaN|-?Infinity)(\s*[,}])', '${1}"${2}"${3}')
    # Values are decoded as text: a type guessed from the first lines would turn later ones into null.
    unique = list(dict.fromkeys(wanted))
    record = as_json.str.json_decode(pl.Struct(dict.fromkeys(unique, pl.String)))
    frame = (
        pl.scan_lines(source.data, name="text", row_index_name=LINE, row_index_offset=1, glob=False)
        .filter(text != "")
        .select(LINE, record=record.struct.rename_fields([str(index) for index in range(len(unique))]))
        .select(
            LINE,
            *(
                pl.col("record").struct.field(str(unique.index(key))).alias(slot)
                for key, slot in zip(wanted, columns.slots, strict=True)
            ),
        )
    )
    try:
        frame.select(pl.all().null_count()).collect()
    except pl.exceptions.PolarsError:
        # Polars does not say which line is at fault; this raises at it.
        for _ in _keys_by_line(source):
            pass
        raise
    return Cells(frame, source.name, "line")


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
