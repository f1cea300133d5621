"""Frames arranged into the rows and cells that the templates print."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

Row = dict[str, Any]
_MOST_NOTES = 12


def indexed(table: pl.DataFrame, *keys: str) -> dict[tuple[Any, ...], Row]:
    return {tuple(row[key] for key in keys): row for row in table.iter_rows(named=True)}


def grouped(table: pl.DataFrame, *keys: str) -> list[tuple[tuple[Any, ...], pl.DataFrame]]:
    return list(table.partition_by(*keys, as_dict=True, maintain_order=True).items())


def distinct(table: pl.DataFrame, column: str) -> list[Any]:
    return table[column].unique(maintain_order=True).to_list()


@dataclass
class Notes:
    """The footnotes of one table, lettered as they are met."""

    letters: dict[str, str] = field(default_factory=dict)

    def mark(self, note: str | None) -> str:
        if note and note not in self.letters and len(self.letters) < _MOST_NOTES:
            self.letters[note] = chr(ord("a") + len(self.letters))
        return self.letters.get(note, "*") if note else ""
