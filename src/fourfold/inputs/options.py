"""Checks of plain arguments: choices, numbers and lists."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypeVar

from fourfold.errors import InputError, listing
from fourfold.inputs.limits import BINS

Missing: TypeAlias = Literal["raise", "drop"]
Bins: TypeAlias = int | Iterable[float]
T = TypeVar("T")


def choice(name: str, value: T, allowed: Sequence[object]) -> T:
    if not any(isinstance(value, type(option)) and value == option for option in allowed):
        raise InputError(f"`{name}` must be one of {listing(allowed)}, not {value!r}.")
    return value


def flag(name: str, value: object) -> bool:
    return bool(choice(name, value, (True, False)))


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "()") -> float:
    """Return a number between `low` and `high`; `ends` says which are allowed, in interval notation."""
    if is_number(value) and (
        low < value < high or (value == low and ends[0] == "[") or (value == high and ends[1] == "]")
    ):
        return float(value)
    span = "" if (low, high) == (-math.inf, math.inf) else f" in {ends[0]}{low:g}, {high:g}{ends[1]}"
    raise InputError(f"`{name}` must be a number{span}, not {value!r}.")


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def several(name: str, values: Any) -> list[Any]:
    """Return one number, or many, as a list that is not empty."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not listed:
        raise InputError(f"`{name}` is empty. Give at least one value.")
    return listed


def count_or_edges(bins: object, low: float = -math.inf, high: float = math.inf) -> int | list[float]:
    if not isinstance(bins, Iterable) or isinstance(bins, str):
        count = whole("bins", bins, 1)
        BINS.enforce(count)
        return count
    given = several("bins", bins)
    BINS.enforce(len(given) - 1)
    edges = [number("bins", edge, low, high, "[]") for edge in given]
    if any(left >= right for left, right in pairwise(edges)):
        raise InputError(f"The edges in `bins` must rise, but are {listing(edges)}.")
    return edges
