"""The sentences in the `note` column, as data until a table is written."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.data.sample import Mask
from fourfold.errors import Message, Wording

# The groups that a note is for, or True for all, and what it says. An array as an argument has a value for each group.
Note: TypeAlias = tuple[Mask | bool, str | Message]


def first_that_applies(where: Mask, causes: Iterable[Note]) -> list[Note]:
    notes: list[Note] = []
    for applies, text in causes:
        notes.append((where & applies, text))
        where = where & np.logical_not(applies)
    return notes


def written(notes: Iterable[Note], groups: int, wording: Wording) -> pl.Series:
    texts = np.full(groups, "", dtype=object)
    for where, text in notes:
        if not len(chosen := np.flatnonzero(np.broadcast_to(where, groups))):
            continue
        if isinstance(text, Message) and any(isinstance(value, np.ndarray) for value in text.arguments.values()):
            texts[chosen] += [" " + wording.of(_for_group(text, group)) for group in chosen.tolist()]
        else:
            texts[chosen] += " " + wording.of(text)
    return pl.Series([text[1:] or None for text in texts], dtype=pl.String)


def _for_group(text: Message, group: int) -> Message:
    own = {name: value[group] if isinstance(value, np.ndarray) else value for name, value in text.arguments.items()}
    return replace(text, arguments=own)
