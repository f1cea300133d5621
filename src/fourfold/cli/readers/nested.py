"""Values inside a cell, named as `out.p` for a field and `ll[2][1]` for entries, which count from 1."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import polars as pl

from fourfold.cli.readers.columns import Wanted
from fourfold.cli.readers.header import folded

# A column, then the fields and the entries that lead into it.
Route: TypeAlias = tuple[str | int, ...]
Children: TypeAlias = Iterable[tuple[str | int, Any]]


def name_of(route: Route) -> str:
    """
    >>> name_of(("choices", 1, "p"))
    'choices[1].p'
    """
    return str(route[0]) + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in route[1:])


def _remainders(name: str, wanted: Wanted) -> list[str]:
    """What follows `name` in each wanted name that leads into it."""
    start = folded(name)
    return [each[len(start) :] for each in map(folded, wanted.names) if each.startswith((f"{start}.", f"{start}["))]


def leads_into(column: str, wanted: Wanted) -> bool:
    return bool(_remainders(column, wanted))


def is_in_use(column: str, wanted: Wanted) -> bool:
    return folded(column) in map(folded, wanted.names) or leads_into(column, wanted)


def members(
    columns: Children, wanted: Wanted, children: Callable[[Any, Sequence[int]], Children], above: Route = ()
) -> Iterator[Route]:
    """Every column, and what lies inside those that a wanted name leads into.

    `children` gives the fields of a value or, of a list, the entries at the given places.
    """
    for step, value in columns:
        yield (route := (*above, step))
        if remainders := _remainders(name_of(route), wanted):
            places = {int(entry[1]) for each in remainders if (entry := re.match(r"\[(-?[1-9]\d{0,8})\]", each))}
            yield from members(children(value, sorted(places)), wanted, children, route)


def unshadowed(routes: Iterable[Route]) -> list[Route]:
    """The columns in their order, then the rest. A column that is itself named `out.p` wins over the field."""
    ordered = sorted(routes, key=len)
    columns = {route[0] for route in ordered}
    return [route for route in ordered if len(route) == 1 or name_of(route) not in columns]


def stored_children(dtype: pl.DataType, places: Sequence[int]) -> Children:
    if isinstance(dtype, pl.Struct):
        return dtype.to_schema().items()
    return [(place, dtype.inner) for place in places] if isinstance(dtype, pl.List | pl.Array) else []


def member(value: pl.Expr, dtype: Any, steps: Route) -> pl.Expr:
    """Fields are taken by position, since Polars would take a name such as `*` for a pattern."""
    for step in steps:
        if isinstance(step, int):
            entries = value.arr if isinstance(dtype, pl.Array) else value.list
            value, dtype = entries.get(step - 1 if step > 0 else step, null_on_oob=True), dtype.inner
        else:
            fields = dtype.to_schema()
            places = {name: str(place) for place, name in enumerate(fields)}
            value, dtype = value.struct.rename_fields(list(places.values())).struct.field(places[step]), fields[step]
    return value
