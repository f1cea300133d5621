"""Checks of plain arguments: choices, numbers and lists."""

import math
import sys
from collections.abc import Iterable, Sequence, Sized
from itertools import islice, pairwise
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypeVar

from fourfold.errors import listing, refusal
from fourfold.inputs.limits import BINS, THRESHOLDS, Limit

Missing: TypeAlias = Literal["raise", "drop"]
# An expression or a schema sees too little to estimate from.
MissingOrEstimate: TypeAlias = Literal["raise", "drop", "estimate"]
Abstain: TypeAlias = Literal["exclude", "wrong"]
Bins: TypeAlias = int | Iterable[float]
T = TypeVar("T")


def choice(name: str, value: T, allowed: Sequence[object]) -> T:
    if not any(isinstance(value, type(option)) and value == option for option in allowed):
        raise refusal("{:option} must be one of {}, not {!r}.", name, listing(allowed), value)
    return value


def flag(name: str, value: object) -> bool:
    return bool(choice(name, value, (True, False)))


def is_number(value: object) -> bool:
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) <= sys.float_info.max
    return isinstance(value, Real)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "()") -> float:
    """Return a number between `low` and `high`; `ends` says which are allowed, in interval notation."""
    if is_number(value) and (
        low < value < high or (value == low and ends[0] == "[") or (value == high and ends[1] == "]")
    ):
        return float(value)
    span = "" if (low, high) == (-math.inf, math.inf) else f" in {ends[0]}{low:g}, {high:g}{ends[1]}"
    raise refusal("{:option} must be a number{}, not {!r}.", name, span, value)


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise refusal("{:option} must be a whole number of at least {}, not {!r}.", name, least, value)
    return int(value)


def is_many(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0


def several(name: str, values: Any, limit: Limit = THRESHOLDS, spare: int = 0) -> list[Any]:
    """Return one number, or many, as a list that is not empty. Too many are refused without being listed."""
    listed = list(islice(values, limit.most + spare + 1)) if is_many(values) else [values]
    limit.enforce((len(values) if is_many(values) and isinstance(values, Sized) else len(listed)) - spare)
    if not listed:
        raise refusal("{:option} is empty. Give at least one value.", name)
    return listed


def count_or_edges(bins: object, low: float = -math.inf, high: float = math.inf) -> int | list[float]:
    if not is_many(bins):
        count = whole("bins", bins, 1)
        BINS.enforce(count)
        return count
    given = several("bins", bins, BINS, spare=1)
    edges = [number("bins", edge, low, high, "[]") for edge in given]
    if any(left >= right for left, right in pairwise(edges)):
        raise refusal("The edges in {`bins`} must rise, but are {}.", listing(edges))
    return edges
