"""Arrays in place of a table and the names of its columns."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from fourfold.errors import InputError, refusal
from fourfold.inputs.columns import Classes
from fourfold.inputs.rules import ArrayName
from fourfold.inputs.source import column_of, is_instance
from fourfold.inputs.stacking import class_text


class HasArray(Protocol):
    def __array__(self) -> Any: ...


Array: TypeAlias = HasArray | Sequence[Any]
Arrays: TypeAlias = Array | Mapping[str, Array]


def is_array(value: object) -> bool:
    if isinstance(value, str | bytes | Mapping | pl.Expr):
        return False
    return isinstance(value, Sequence) or (hasattr(value, "__array__") and getattr(value, "ndim", 1) > 0)


def tabled(
    given: Mapping[str, Any], several: Sequence[str] = ("score", "by", "slices", "fold", "row_id")
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """A table of these arguments' arrays, and the arguments as they would be given with that table."""
    arrays = {argument: _named(argument, value, argument in several) for argument, value in given.items()}
    every = [(argument, name, values) for argument, named in arrays.items() for name, values in named.items()]
    _require_same_index((name, each) for _, name, values in every for each in _parts(values).values())
    columns: dict[str, pl.Series] = {}
    arguments: dict[str, list[str | pl.Expr]] = {argument: [] for argument in given}
    # Keys come first, so that `weak_slices` finds them under their own names.
    for argument, name, values in sorted(every, key=lambda each: each[0] not in ("by", "slices")):
        stored = name if name not in columns else f"{argument} {name}"
        columns[stored] = _series(argument, stored, values)
        known_as = ArrayName(name)
        known_as.within = argument if isinstance(given[argument], Mapping) else None
        arguments[argument].append(known_as if stored == name else pl.col(stored).alias(name))
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
        raise InputError(
            f"The arrays must have one entry for each row, but {lengths}. "
            'Several models or keys go in a mapping, as in score={"old": p, "new": q}.'
        )
    return pl.DataFrame(list(columns.values())), {
        argument: _given(arrays[argument], names, argument in several) for argument, names in arguments.items()
    }


def _given(arrays: Mapping[str, Any], columns: Sequence[str | pl.Expr], may_be_several: bool) -> Any:
    if not may_be_several:
        return columns[0]
    if not any(isinstance(values, Classes) for values in arrays.values()):
        return columns
    pairs = zip(arrays.items(), columns, strict=True)
    return {name: Classes(column) if isinstance(values, Classes) else column for (name, values), column in pairs}


def _parts(values: Any) -> dict[str, Any]:
    """The array of each class; or, under no name, a single array."""
    inner = values.columns if isinstance(values, Classes) else values
    if isinstance(inner, pl.DataFrame) or is_instance(inner, "pandas", "DataFrame"):
        inner = {name: inner[name] for name in inner.columns}
    return {class_text(name): inner[name] for name in inner} if isinstance(inner, Mapping) else {"": inner}


def _named(argument: str, value: Any, may_be_several: bool) -> dict[str, Any]:
    if isinstance(value, pl.DataFrame) or is_instance(value, "pandas", "DataFrame"):
        columns = {name: value[name] for name in value.columns}
        value = next(iter(columns.values())) if len(columns) == 1 else columns if may_be_several else value.to_numpy()
    is_several = may_be_several and isinstance(value, Mapping)
    named = {str(name): values for name, values in value.items()} if is_several else {argument: value}
    for values in (
        each for entry in named.values() for each in (_parts(entry).values() if isinstance(entry, Classes) else [entry])
    ):
        if not is_array(values):
            fix = "To name a column, pass its table first." if isinstance(values, str | pl.Expr) else ""
            kind = type(values).__name__
            raise refusal(
                "Without a table, {:option} takes an array, a list or a Series, not {}. {}", argument, kind, fix
            )
    return named


def _require_same_index(arrays: Iterable[tuple[str, Any]]) -> None:
    indexes = [(name, each.index) for name, each in arrays if is_instance(each, "pandas", "Series")]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise InputError(
                f"The pandas indexes of {indexes[0][0]!r} and {name!r} differ. To pair rows by position, pass "
                f"{name}.to_numpy(); to pair them by index, {name}.reindex({indexes[0][0]}.index)."
            )


def _series(argument: str, name: str, values: Any) -> pl.Series:
    if isinstance(values, Classes):
        parts = [_series(argument, part, each) for part, each in _parts(values).items()]
        if len({len(part) for part in parts}) != 1:
            raise refusal("The classes in {:option} need one array each, all of the same length.", argument)
        if len(parts) == 1:
            return parts[0].alias(name)
        # Polars would read a column named `*` as all of them, but a field can be given that name.
        numbered = pl.DataFrame({str(place): part for place, part in enumerate(parts)}).to_struct(name)
        return numbered.struct.rename_fields([part.name for part in parts])
    try:
        if is_instance(values, "pandas.api.extensions", "ExtensionArray") or is_instance(values, "pandas", "Index"):
            values = sys.modules["pandas"].Series(values)
        if not isinstance(values, pl.Series | Sequence | np.ndarray) and not is_instance(values, "pandas", "Series"):
            is_arrow = hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__")
            values = pl.Series(values) if is_arrow else np.asarray(values)
        return column_of(name, values)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        raise refusal(
            "{:option} does not form a column of one type: {}", argument, str(error).partition("\n")[0]
        ) from error
