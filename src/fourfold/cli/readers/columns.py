"""The columns to read from a file, and their cells before they are given a meaning."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import polars as pl

from fourfold.errors import InputError
from fourfold.inputs.scores import rising_numbers

LINE = "fourfold:line"
# In a folder, the absolute path of each row's file.
FILE = "fourfold:file"
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", r"\n", "?")


def slot(name: str) -> str:
    """A column's name while it is read. Polars would take a user's `*` or `^a$` for a pattern."""
    return f"column:{name}"


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Column names as the user gave them, by how they are read. A column in two roles is read as the earlier one."""

    label: str | None
    scores: tuple[str, ...]
    # With --classes: the label as a column of 0 and 1 for each class; the columns that each hold all of a model's
    # predictions; and the classes, if the flags name them.
    indicators: tuple[str, ...] = ()
    predictions: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    banded: tuple[str, ...] = ()
    dated: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    # Numbers if all their cells are, and otherwise categories.
    features: tuple[str, ...] = ()
    positive: str | None = None
    flagged: str | None = None
    allow_missing: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        return self.indicators if self.label is None else (self.label,)

    @property
    def has_classes(self) -> bool:
        return bool(self.classes or self.predictions)

    @property
    def names(self) -> list[str]:
        others = *self.scores, *self.weights, *self.banded, *self.dated, *self.keys, *self.features
        return list(dict.fromkeys([*self.labels, *self.predictions, *others]))

    @property
    def others(self) -> list[str]:
        """Those that name no class."""
        taken = {*self.labels, *self.predictions}
        return [name for name in self.names if name not in taken]

    @property
    def decisions(self) -> list[str]:
        return [name for name in self.others if name in self.scores and self.flagged is not None]

    @property
    def numbers(self) -> list[str]:
        numeric = {*self.scores, *self.weights, *self.banded} - {*self.decisions}
        return [name for name in self.others if name in numeric]

    @property
    def groups(self) -> list[str]:
        taken = {*self.decisions, *self.numbers, *self.dated}
        return [name for name in self.others if name not in taken]


@dataclass(frozen=True)
class Wanted:
    """What a reader is asked for. The label comes first, unless it is derived or joined."""

    names: tuple[str, ...]
    # Those that are computed with, and so need every digit and the order of their categories.
    numbers: tuple[str, ...] = ()
    # The values given to --positive and --flagged, which tell a first row of data from a header.
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cells:
    """The wanted columns of one file, each in its slot, beside `LINE`. Empty rows are already left out."""

    frame: pl.LazyFrame
    origin: str
    unit: Literal["line", "row"]
    separator: str | None = None
    joined: str | None = None
    # The first line or row below the header that was left out as empty.
    first_empty: int | None = None

    def place(self, line: int) -> str:
        return f"{self.origin}, {self.unit} {line}" + (f", with its match in {self.joined}" if self.joined else "")

    def dtype(self, name: str) -> pl.DataType:
        return self.frame.collect_schema()[slot(name)]

    def first(self, condition: pl.Expr) -> dict[str, Any] | None:
        return next(self.frame.filter(condition).head(1).collect().iter_rows(named=True), None)

    def first_text(self, name: str) -> str:
        """The first cell that is not missing, if the column is stored as text."""
        row = self.first(~is_missing(as_text(name))) if is_text(self.dtype(name)) else None
        return row[slot(name)].strip() if row else ""

    def with_column(self, name: str, values: pl.Expr) -> Self:
        return replace(self, frame=self.frame.with_columns(values.alias(slot(name))))

    def missing_value(self, line: int, name: str, may_estimate: bool = False) -> InputError:
        fix = "Pass --missing drop to leave such rows out" + ", or --missing estimate" * may_estimate
        return InputError(f"{self.place(line)}: {name!r} is missing. {fix}.")


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def is_rating(dtype: pl.DataType) -> bool:
    """Levels in an order, other than numbers in their own."""
    return isinstance(dtype, pl.Enum) and rising_numbers(dtype) is None


def as_text(name: str) -> pl.Expr:
    return pl.col(slot(name)).cast(pl.String).str.strip_chars()


def is_missing(text: pl.Expr) -> pl.Expr:
    return text.fill_null("").str.to_lowercase().is_in(MISSING_WORDS)
