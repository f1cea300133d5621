"""The kinds of column that a table can have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from fourfold.counts.cells import CELLS
from fourfold.inference.notes import NOTES


@dataclass(frozen=True, eq=False)
class ColumnKind:
    dtype: pl.DataType
    # Its value in a group that lost all its rows.
    if_absent: object = None
    # Whether it says what a row is about, as `metric` does. A group that lost all its rows keeps each of its subjects.
    is_subject: bool = False
    # Whether it adds up the rows' weights, and so changes when all of them are scaled.
    adds_weights: bool = False


Columns: TypeAlias = Mapping[str, ColumnKind]

NUMBER = ColumnKind(pl.Float64())
TEXT = ColumnKind(pl.String())
SUBJECT = ColumnKind(pl.String(), is_subject=True)
# A number of the user's rows, or of groups.
SIZE = ColumnKind(pl.Int64(), if_absent=0)
# A sum of weights. It is whole unless rows are weighted or count in parts, and `run` then makes it Float64.
COUNT = ColumnKind(pl.Int64(), adds_weights=True)
# It must be named `note`. `run` puts it into words.
NOTE = ColumnKind(NOTES)


def numbers(*names: str) -> dict[str, ColumnKind]:
    return dict.fromkeys(names, NUMBER)


def types_of(columns: Columns) -> dict[str, pl.DataType]:
    return {name: kind.dtype for name, kind in columns.items()}


FOUR_COUNTS = {"threshold": NUMBER, **dict.fromkeys(CELLS, COUNT)}
