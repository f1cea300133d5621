"""The sentences in the `note` column."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.data.sample import Mask

# The groups that a note is for, and its text: one for all, or one for each group.
Note: TypeAlias = tuple[Mask, str | list[str]]


def first_that_applies(where: Mask, causes: Iterable[Note]) -> list[Note]:
    notes = []
    for applies, text in causes:
        notes.append((where & applies, text))
        where = where & ~applies
    return notes


def everywhere(groups: int) -> Mask:
    return np.ones(groups, dtype=bool)


def written(notes: Iterable[Note], groups: int) -> pl.Series:
    texts = [
        pl.when(pl.Series(where)).then(pl.lit(text) if isinstance(text, str) else pl.Series(text))
        for where, text in notes
        if where.any()
    ]
    if not texts:
        return pl.repeat(None, groups, dtype=pl.String, eager=True)
    return pl.select(pl.concat_str(texts, separator=" ", ignore_nulls=True).replace("", None)).to_series()
