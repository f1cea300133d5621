"""What each column may hold. The pandera schema, the expressions' guards and the tally all check these rules.

A column is judged on a few witnesses, such as its least and greatest value: if they pass, every row does.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from fourfold.errors import InputError
from fourfold.inputs.options import is_number

Positive: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class Rule:
    demand: str
    # Written with operators alone, so that it judges an expression and a single value alike.
    offends: Callable[[Any], Any]
    fix: str
    # False when a value between the least and the greatest can offend while those two pass.
    shows_at_extremes: bool = True


FINITE = Rule("be finite", lambda v: abs(v) == math.inf, "Clip or remove such rows.")
PROBABILITY = Rule("be a probability in [0, 1]", lambda v: (v < 0) | (v > 1), 'For a ranking score pass scale="raw".')
PROBABILITY_CUT = Rule(
    "be a probability in [0, 1]",
    lambda v: ((v < 0) | (v > 1)) & (abs(v) != math.inf),
    "It is in the units of the score; inf flags nothing.",
    shows_at_extremes=False,
)
EXACT_AS_FLOAT = Rule("be smaller than 2**53", lambda v: abs(v) >= 2**53, "Rank the scores first.")
NOT_NEGATIVE = Rule("not be negative", lambda v: v < 0, "Correct or remove such rows.")
SQUARABLE = Rule("be at most 1e100", lambda v: v > 1e100, "Divide all weights by a constant.")
COUNTABLE = Rule("be at most 1e12", lambda v: v > 1e12, "For a sampling weight use `weight`.")
WHOLE = Rule("be a whole number", lambda v: v % 1 > 0, "For a sampling weight use `weight`.", shows_at_extremes=False)
USUAL_LABEL = Rule(
    "be 1 for the positive class and 0 or -1 for the other",
    lambda v: (v != 1) & (v != 0) & (v != -1),
    "Name the positive class with `positive=`.",
)


@dataclass(frozen=True)
class Role:
    """A numeric column and its rules."""

    kind: str
    name: str
    dtype: pl.DataType
    rules: tuple[Rule, ...]
    may_be_missing: bool

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    def value(self, column: pl.Expr) -> pl.Expr:
        return column if self.dtype == pl.Float64 else column.cast(pl.Float64)

    def is_missing(self, column: pl.Expr) -> pl.Expr:
        return column.is_nan().fill_null(True) if self.dtype.is_float() else column.is_null()

    def suspects(self, column: pl.Expr) -> pl.Expr:
        """The values that the rules apply to."""
        return self.value(column)

    def witnesses(self, column: pl.Expr) -> dict[str, pl.Expr]:
        suspects = self.suspects(column)
        found = {"low": suspects.min(), "high": suspects.max()} if self.has_rules else {}
        for rule in self.rules:
            if not rule.shows_at_extremes:
                found["inner"] = pl.when(rule.offends(suspects)).then(suspects).max()
        if not self.may_be_missing:
            found["missing"] = self.is_missing(column).any()
        return found

    @property
    def has_rules(self) -> bool:
        return bool(self.rules)

    def judge(self, witnesses: Mapping[str, Any]) -> None:
        if witnesses.get("missing"):
            raise InputError(self.missing_complaint())
        values = [value for key in ("low", "high", "inner") if (value := witnesses.get(key)) is not None]
        for rule in self.rules:
            for value in values:
                if value == value and rule.offends(value):
                    raise InputError(self.complaint(rule, value))

    def complaint(self, rule: Rule, value: object, rows: int | None = None) -> str:
        count = f" ({rows:,} rows break this rule)" if rows and rows > 1 else ""
        return f"{self} must {rule.demand}, but holds {_shown(value)}{count}. {rule.fix}"

    def missing_complaint(self, rows: int | None = None) -> str:
        where = "some rows" if rows is None else "1 row" if rows == 1 else f"{rows:,} rows"
        droppable = "" if self.kind in ("Threshold", "Price") else ', or leave them out with missing="drop"'
        return f"{self} is missing (null or NaN) in {where}. Fill them{droppable}."


@dataclass(frozen=True)
class LabelRole(Role):
    """The label: the positive value and at most one other."""

    positive: Positive

    def comparable(self, column: pl.Expr) -> pl.Expr:
        if self.dtype in (pl.Categorical, pl.Enum):
            return column.cast(pl.String)
        return column.cast(pl.Float64) if self.dtype in (pl.Decimal, pl.Null) else column

    def value(self, column: pl.Expr) -> pl.Expr:
        if self.dtype == pl.Boolean:
            return column if self.positive else ~column
        return self.comparable(column) == self.positive

    def suspects(self, column: pl.Expr) -> pl.Expr:
        return self.comparable(column).filter(~self.value(column))

    @property
    def has_rules(self) -> bool:
        return self.dtype != pl.Boolean

    def judge(self, witnesses: Mapping[str, Any]) -> None:
        low, high = witnesses.get("low"), witnesses.get("high")
        if low is not None and low < high and not witnesses.get("missing"):
            raise InputError(self.third_complaint(low, high))
        super().judge(witnesses)

    def third_complaint(self, low: object, high: object) -> str:
        return (
            f"{self} may hold one value besides the positive class {_shown(self.positive)}, but holds "
            f"{_shown(low)} and {_shown(high)}. If one of those is the positive class, name it with `positive=`. "
            f"To set one class against the rest, pass label=pl.col({self.name!r}) == {_shown(self.positive)}."
        )


def label_role(name: str, dtype: pl.DataType, positive: object, may_be_missing: bool) -> LabelRole:
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise InputError(f"Label {name!r} must be Boolean, numeric or text, but its type is {dtype}. Cast it first.")
    if positive is None:
        if is_text:
            raise InputError(f"Label {name!r} holds text, so name the positive class with `positive=`.")
        return LabelRole("Label", name, dtype, () if dtype == pl.Boolean else (USUAL_LABEL,), may_be_missing, 1)
    # A NumPy scalar becomes the Python value it stands for.
    value: Any = getattr(positive, "item", lambda: positive)()
    if is_text:
        fits, example = isinstance(value, str), "text"
    elif dtype == pl.Boolean:
        fits, example = value in (0, 1), "True or False"
    else:
        value = int(value) if isinstance(value, bool) else value
        fits, example = is_number(value) and math.isfinite(value), "a number"
    if not fits:
        raise InputError(f"Label {name!r} has type {dtype}, so `positive=` must be {example}, not {value!r}.")
    return LabelRole("Label", name, dtype, (), may_be_missing, value)


def numeric_role(kind: str, name: str, dtype: pl.DataType, may_be_missing: bool, *rules: Rule) -> Role:
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise InputError(
            f"{kind} {name!r} must be numeric, but its type is {dtype}. Cast it: pl.col({name!r}).cast(pl.Float64)."
        )
    return Role(kind, name, dtype, rules, may_be_missing)


def score_role(name: str, dtype: pl.DataType, scale: str, may_be_missing: bool) -> Role:
    if scale == "probability":
        return numeric_role("Score", name, dtype, may_be_missing, FINITE, PROBABILITY)
    return numeric_role("Score", name, dtype, may_be_missing, EXACT_AS_FLOAT if dtype.is_integer() else FINITE)


def weight_role(name: str, dtype: pl.DataType, may_be_missing: bool) -> Role:
    return numeric_role("Weight", name, dtype, may_be_missing, FINITE, NOT_NEGATIVE, SQUARABLE)


def require_squarable_weights(name: str, weights: pl.Series) -> None:
    """Intervals square the weights. A tiny one beside others is harmless, but not a column of them."""
    if not (weights >= 1e-100).any():
        raise InputError(
            f"Weight {name!r} must reach 1e-100, but its largest value is {_shown(weights.max())}. "
            "Multiply all weights by a constant."
        )


def frequency_role(name: str, dtype: pl.DataType, may_be_missing: bool) -> Role:
    return numeric_role("Frequency", name, dtype, may_be_missing, NOT_NEGATIVE, COUNTABLE, WHOLE)


def option_role(option: str, name: str, dtype: pl.DataType, scale: str = "raw") -> Role:
    """A column that stands for a number: a threshold or a price for each row."""
    if option == "threshold":
        return numeric_role("Threshold", name, dtype, False, *([PROBABILITY_CUT] if scale == "probability" else []))
    return numeric_role("Price", name, dtype, False, FINITE)


def identity_role(kind: str, name: str, dtype: pl.DataType, may_be_missing: bool) -> Role:
    """A column that only has to be there: a cluster, a model's name or a row's id."""
    return Role(kind, name, dtype, (), may_be_missing)


def _shown(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return repr(value).removesuffix(".0") if whole else repr(value)
