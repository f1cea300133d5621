"""What each column may hold. The pandera schema, lazy plans, tallies and the expressions all check these rules."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, cast

import polars as pl

from fourfold.errors import InputError, Message, refusal, say
from fourfold.inputs.options import is_number

Positive: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class Rule:
    """The numbers that are allowed, and what to do about others."""

    demand: str
    fix: str | Message
    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False
    allows_infinity: bool = False

    def offends(self, value: Any) -> Any:
        """Written with operators alone, so that it judges a number and any engine's expression alike."""
        outside = (value < self.low) | (value > self.high)
        if self.is_whole:
            outside |= value % 1 != 0
        return outside & (value != math.inf) & (value != -math.inf) if self.allows_infinity else outside


_IS_A_WEIGHT = say("For a sampling weight use {`weight`}.")
FINITE = Rule("be finite", "Clip or remove such rows.", -sys.float_info.max, sys.float_info.max)
# Sums in Float32 overshoot by a step or two. Such a probability is clipped.
_ROUNDING = 2.0**-22
PROBABILITY = Rule(
    "be a probability in [0, 1]", say('For a ranking score pass {scale="raw"}.'), -_ROUNDING, 1 + _ROUNDING
)
PROBABILITY_CUT = Rule(
    PROBABILITY.demand, "It is in the units of the score; inf flags nothing.", 0, 1, allows_infinity=True
)
EXACT_AS_FLOAT = Rule("be smaller than 2**53", "Rank the scores first.", 1 - 2.0**53, 2.0**53 - 1)
NOT_NEGATIVE = Rule("not be negative", "Correct or remove such rows.", low=0)
SQUARABLE = Rule("be at most 1e100", "Divide all weights by a constant.", high=1e100)
COUNTABLE = Rule("be at most 1e12", _IS_A_WEIGHT, high=1e12)
WHOLE = Rule("be a whole number", _IS_A_WEIGHT, is_whole=True)
USUAL_LABEL = Rule(
    "be 1 for the positive class and 0 or -1 for the other",
    say("Name the positive class, the one that the score is for, with {`positive=`}."),
    low=-1,
    high=1,
    is_whole=True,
)


class ArrayName(str):
    """The name of a column that was given as an array."""

    # The argument, if the array came in a mapping.
    within: str | None = None


def part_of(column: str, field: str) -> str:
    """The name of one field of a struct. Arrays that came in a mapping are such a struct."""
    if not isinstance(column, ArrayName):
        return field
    name = ArrayName(field)
    name.within = column
    return name


def spelled(name: str) -> str:
    """The column as advice must write it."""
    if not isinstance(name, ArrayName):
        return f"pl.col({name!r})"
    return f"pl.Series({name.within}[{name!r}])" if name.within else f"pl.Series({name})"


@dataclass(frozen=True)
class Role:
    """A column and the rules for its values."""

    argument: str
    name: str
    dtype: pl.DataType
    rules: tuple[Rule, ...]
    may_be_missing: bool
    scale: str = field(default="raw", kw_only=True)

    def __str__(self) -> str:
        return f"{self.argument.replace('_', ' ').capitalize()} {self.name!r}"

    @property
    def is_identity(self) -> bool:
        """The column only has to be there, whatever its type."""
        return self.argument in ("cluster", "model", "row_id", "fold")

    def value(self, column: pl.Expr) -> pl.Expr:
        return column if self.dtype == pl.Float64 or self.is_identity else column.cast(pl.Float64)

    def is_missing(self, column: pl.Expr) -> pl.Expr:
        return column.is_nan().fill_null(True) if self.dtype.is_float() else column.is_null()

    def breaks(self, rule: Rule, column: pl.Expr) -> pl.Expr:
        if self.dtype.is_integer():
            return cast(pl.Expr, replace(rule, is_whole=False).offends(column))
        # To Polars, NaN is the largest number.
        number = column.cast(pl.Float64)
        return cast(pl.Expr, rule.offends(number) & number.is_not_nan())

    def is_broken(self, rule: Rule, column: pl.Expr) -> pl.Expr:
        """Whether any row breaks the rule. For a range, it is quicker to test only the least and greatest value."""
        if rule.is_whole or rule.allows_infinity:
            return self.breaks(rule, column).any()
        ends = [column.min()] * (rule.low > -math.inf) + [column.max()] * (rule.high < math.inf)
        return pl.any_horizontal(self.breaks(rule, end) for end in ends)

    def is_plainly_sound(self, values: pl.Series) -> bool:
        """Whether the least, the greatest and the sum show that the values keep every rule."""
        if not values.count() or (values.has_nulls() and not self.may_be_missing):
            return False
        if self.dtype == pl.Boolean or (self.is_identity and not self.dtype.is_float()):
            return True
        if not (self.dtype.is_integer() or self.dtype.is_float()):
            return False
        # The ends pass over NaN. They say nothing of fractions between them, and if infinite, nothing at all.
        if self.dtype.is_float() and not math.isfinite(values.sum()):
            return False
        if self.dtype.is_float() and any(rule.is_whole for rule in self.rules) and (values % 1 != 0).any():
            return False
        return not any(rule.offends(end) for end in (values.min(), values.max()) for rule in self.rules)

    def witnesses(self, column: pl.Expr) -> dict[str, pl.Expr]:
        """A few aggregates for `judge`: if they pass, every row does."""
        value = self.value(column)
        found = {"low": value.min(), "high": value.max()} if self.rules else {}
        for rule in self.rules:
            if rule.is_whole or rule.allows_infinity:
                found["inner"] = pl.when(self.breaks(rule, column)).then(value).max()
        return found if self.may_be_missing else found | {"missing": self.is_missing(column).any()}

    def judge(self, witnesses: Mapping[str, Any]) -> None:
        if witnesses.get("missing"):
            raise self.complaint(None, pl.Series())
        values = [value for key in ("low", "high", "inner") if (value := witnesses.get(key)) is not None]
        for rule in self.rules:
            for value in values:
                if value == value and rule.offends(value):
                    raise self.complaint(rule, pl.Series([value]))

    def complaint(self, rule: Rule | None, offenders: pl.Series, rows: int | None = None) -> InputError:
        """About a rule that these values break, or without a rule about missing values."""
        if rule is None:
            where = "some rows" if rows is None else "1 row" if rows == 1 else f"{rows:,} rows"
            fix = (
                ""
                if self.argument in ("threshold", "price", "value")
                else say(', or leave them out with {missing="drop"}')
            )
            return refusal("{} is missing (null or NaN) in {}. Fill them{}.", self, where, fix)
        values = offenders.cast(pl.Float64)
        value = values.min() if (values < rule.low).any() else values.max()
        rule = FINITE if value in (math.inf, -math.inf) else rule
        held = _shown(value) + (f" ({rows:,} rows break this rule)" if rows and rows > 1 else "")
        return refusal("{role} must {demand}, but holds {held}. {fix}", role=self, held=held, **vars(rule))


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

    def is_plainly_sound(self, values: pl.Series) -> bool:
        if self.dtype == pl.Boolean:
            return super().is_plainly_sound(values)
        if self.dtype == pl.String:
            distinct = {*values.unique().head(4)}
            return (self.may_be_missing or None not in distinct) and len(distinct - {self.positive, None}) < 2
        if not super().is_plainly_sound(values):
            return False
        low, high = cast(tuple[float, float], (values.min(), values.max()))
        has_two = (self.dtype.is_integer() and high - low == 1) or ((values == low) | (values == high)).all()
        return low == high or (self.positive in (low, high) and has_two)

    def others(self, column: pl.Expr) -> pl.Expr:
        return pl.when(~self.value(column)).then(self.comparable(column))

    def witnesses(self, column: pl.Expr) -> dict[str, pl.Expr]:
        others = self.others(column)
        found = {} if self.dtype == pl.Boolean else {"low": others.min(), "high": others.max()}
        return found if self.may_be_missing else found | {"missing": self.is_missing(column).any()}

    def judge(self, witnesses: Mapping[str, Any]) -> None:
        low, high = witnesses.get("low"), witnesses.get("high")
        if low is not None and low < high and not witnesses.get("missing"):
            raise self.third_complaint(low, high)
        super().judge(witnesses)

    def third_complaint(self, low: object, high: object) -> InputError:
        values = {"positive": _shown(self.positive), "low": _shown(low), "high": _shown(high)}
        rest = say("label={column} == {positive} and no {`positive=`}", column=spelled(self.name), **values)
        return refusal(
            "{role} may hold one value besides the positive class {positive}, but holds {low} and {high}. If one of "
            "those is the positive class, name it with {`positive=`}. If the score is for {positive} against the "
            "rest, pass {rest}. For scores of several classes, see {`ff.classes`}.",
            role=self,
            rest=rest.otherwise(command="a --label column of two classes"),
            **values,
        )


def role_of(
    argument: str, name: str, dtype: pl.DataType, drop: bool = False, positive: object = None, scale: str = "raw"
) -> Role:
    """The role of a column that is given as `argument`. A type that cannot play it is refused."""
    if argument == "label":
        return _label_role(name, dtype, positive, drop)
    is_probability = scale == "probability"
    rules = {
        "score": (PROBABILITY if is_probability else EXACT_AS_FLOAT if dtype.is_integer() else FINITE,),
        "weight": (NOT_NEGATIVE, SQUARABLE),
        "frequency": (NOT_NEGATIVE, COUNTABLE, WHOLE),
        "threshold": (PROBABILITY_CUT,) if is_probability else (),
        "price": (FINITE,),
        "value": (NOT_NEGATIVE, SQUARABLE),
    }.get(argument, ())
    role = Role(argument, name, dtype, rules, drop and argument not in ("threshold", "price", "value"), scale=scale)
    if not (role.is_identity or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise InputError(f"{role} must be numeric, but its type is {dtype}. {_to_numbers(role, positive)}")
    return role


def _to_numbers(role: Role, positive: object) -> str:
    column = spelled(role.name)
    if role.dtype in (pl.List, pl.Array):
        return f"Pick an entry, as in {column}.{'arr' if role.dtype == pl.Array else 'list'}.last()."
    cast = f"Cast it: {column}{'.cast(pl.String)' * (role.dtype in (pl.Categorical, pl.Enum))}.cast(pl.Float64)."
    if role.argument != "score" or role.dtype not in (pl.String, pl.Categorical):
        return cast
    flagging = positive if isinstance(positive, str) else "yes"
    return (
        f"{cast} For predicted classes, name the one that flags: {column} == {flagging!r}. "
        f"For ratings, give their order: {column}.cast(pl.Enum(['low', 'mid', 'high']))."
    )


def _label_role(name: str, dtype: pl.DataType, positive: object, may_be_missing: bool) -> LabelRole:
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        fix = (
            _to_numbers(Role("label", name, dtype, (), False), None)
            if dtype in (pl.List, pl.Array)
            else "Cast it first."
        )
        raise InputError(f"Label {name!r} must be Boolean, numeric or text, but its type is {dtype}. {fix}")
    if positive is None:
        if is_text:
            raise refusal("Label {!r} holds text, so name the positive class with {`positive=`}.", name)
        return LabelRole("label", name, dtype, () if dtype == pl.Boolean else (USUAL_LABEL,), may_be_missing, 1)
    value = plain(positive)
    if is_text:
        fits, example = isinstance(value, str), "text"
    elif dtype == pl.Boolean:
        fits, example = value in (0, 1), "True or False"
    else:
        value = int(value) if isinstance(value, bool) else value
        fits, example = is_number(value) and math.isfinite(value), "a number"
    if not fits:
        template = "Label {name!r} has type {dtype}, so {`positive=`} must be {example}, not {value!r}."
        raise refusal(template, name=name, dtype=dtype, example=example, value=value)
    return LabelRole("label", name, dtype, (), may_be_missing, value)


def plain(value: object) -> Any:
    """A NumPy scalar becomes the Python value that it stands for."""
    return getattr(value, "item", lambda: value)()


def _shown(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return repr(value).removesuffix(".0") if whole else repr(value)
