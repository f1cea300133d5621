"""The columns to read from a file, and their cells before they are given a meaning."""

from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from fourfold.errors import InputError

LINE = "line"
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", r"\n")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Column names as the user gave them, by how they are read. A column in two roles is read as the earlier one."""

    label: str
    scores: tuple[str, ...]
    weights: tuple[str, ...] = ()
    banded: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    positive: str | None = None
    flagged: str | None = None
    allow_missing: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.label, *self.scores, *self.weights, *self.banded, *self.keys]))

    @property
    def decisions(self) -> list[str]:
        return [name for name in self.names[1:] if name in self.scores and self.flagged is not None]

    @property
    def numbers(self) -> list[str]:
        numeric = {*self.scores, *self.weights, *self.banded} - {*self.decisions}
        return [name for name in self.names[1:] if name in numeric]

    @property
    def groups(self) -> list[str]:
        return [name for name in self.names[1:] if name not in (*self.decisions, *self.numbers)]

    def slot(self, name: str) -> str:
        """The column's name while it is read. Polars would take a user's `*` or `^a$` for a pattern."""
        return f"column_{self.names.index(name)}"

    @property
    def slots(self) -> list[str]:
        return [self.slot(name) for name in self.names]


@dataclass(frozen=True)
class Cells:
    """The wanted columns of one file, each in its slot, beside `LINE`. Empty rows are already left out."""

    frame: pl.LazyFrame
    origin: str
    unit: Literal["line", "row"]
    separator: str | None = None

    def place(self, line: int) -> str:
        return f"{self.origin}, {self.unit} {line}"

    def first(self, condition: pl.Expr) -> dict[str, Any] | None:
        return next(self.frame.filter(condition).head(1).collect().iter_rows(named=True), None)

    def missing_value(self, line: int, name: str) -> InputError:
        return InputError(f"{self.place(line)}: {name!r} is missing. Pass --missing drop to leave such rows out.")


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)
