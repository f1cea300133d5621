"""Frames arranged into the rows and cells that the templates print."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_letters
from typing import Any

import polars as pl

from fourfold.inference.notes import Listed, texts

Row = dict[str, Any]


def indexed(table: pl.DataFrame, *keys: str) -> dict[tuple[Any, ...], Row]:
    return {tuple(row[key] for key in keys): row for row in table.iter_rows(named=True)}


def grouped(table: pl.DataFrame, *keys: str) -> list[tuple[tuple[Any, ...], pl.DataFrame]]:
    return list(table.partition_by(*keys, as_dict=True, maintain_order=True).items())


def distinct(table: pl.DataFrame, column: str) -> list[Any]:
    return table[column].unique(maintain_order=True).to_list()


@dataclass(frozen=True)
class Digest:
    """A table of plain texts. Its first `words` columns hold words, and the rest numbers."""

    heading: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    notes: Sequence[str] = ()


@dataclass
class Notes:
    """The page's footnotes. Each note is lettered when first met, and printed once, below that section."""

    # By a note's text, or by its template if its figures vary: its letter, and its texts.
    letters: dict[str, tuple[str, dict[str, None]]] = field(default_factory=dict)
    printed: int = 0

    def mark(self, notes: Listed) -> str:
        marks = []
        for note in (each for each in notes or () if each["text"]):
            key = note["template"] or note["text"]
            if key not in self.letters and len(self.letters) < len(ascii_letters):
                self.letters[key] = ascii_letters[len(self.letters)], {}
            letter, said = self.letters.get(key, ("*", {}))
            marks.append(letter)
            said[note["text"]] = None
        return ",".join(dict.fromkeys(marks))

    @staticmethod
    def worded(notes: Listed) -> str:
        return " ".join(texts(notes))

    def after(self, text: object, notes: Listed) -> str:
        """For plain text, which has no superscripts."""
        return f"{text} ({self.mark(notes)})" if texts(notes) else str(text)

    def lines(self) -> list[str]:
        return [f"({letter}) {note[:400]}" for note, letter in self.unprinted()]

    def unprinted(self) -> list[tuple[str, str]]:
        fresh, self.printed = list(self.letters.values())[self.printed :], len(self.letters)
        varying = " (That is for the first value with this mark. The others have figures of their own.)"
        return [(next(iter(said)) + (varying if len(said) > 1 else ""), letter) for letter, said in fresh]
