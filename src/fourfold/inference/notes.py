"""The sentences in the `note` column, as data until a table is written."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.data.sample import Indices, Mask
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
    return pl.Series(sentences(notes, groups, wording).tolist(), dtype=pl.String)


def sentences(notes: Iterable[Note], groups: int, wording: Wording) -> NDArray[Any]:
    """For each group, the notes that apply as one text, or None."""
    texts = np.full(groups, "", dtype=object)
    for where, text in notes:
        if not np.count_nonzero(where):
            continue
        chosen = np.flatnonzero(np.broadcast_to(where, groups))
        if varies(text):
            texts[chosen] += [" " + wording.of(for_groups(text, group)) for group in chosen.tolist()]
        else:
            texts[chosen] += " " + wording.of(text)
    return np.array([text[1:] or None for text in texts], dtype=object)


def varies(text: object) -> bool:
    """Whether it has a value for each group."""
    return isinstance(text, np.ndarray) or (isinstance(text, Message) and any(map(varies, text.arguments.values())))


def for_groups(text: Any, groups: int | Indices) -> Any:
    """With the values of that group, or of those."""
    if isinstance(text, Message):
        return replace(text, arguments={name: for_groups(value, groups) for name, value in text.arguments.items()})
    return text[groups] if isinstance(text, np.ndarray) else text
