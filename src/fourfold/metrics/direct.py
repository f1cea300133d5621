"""A metric of two plain arrays, without the queries that would take most of the time on a small table."""

from collections.abc import Mapping
from typing import Any, cast

import polars as pl

from fourfold.inputs.rules import role_of
from fourfold.inputs.scoring import Scoring


def plain_columns(table: pl.DataFrame, options: Mapping[str, Any]) -> tuple[Any, Any, Scoring] | None:
    """The label and the score as Series in the units inside, if a glance shows that they keep every rule."""
    columns = table.get_columns()
    is_plain = all(each.dtype.is_integer() or each.dtype.is_float() or each.dtype == pl.Boolean for each in columns)
    if len(columns) > 2 or not is_plain or table.is_empty() or options.get("missing", "raise") != "raise":
        return None
    (label, score), sides = columns, (options.get("inclusive", True), options.get("direction", "higher"))
    scoring = Scoring.of(options.get("scale", "probability"), score.dtype, *sides).at(options.get("threshold"))
    roles = [
        role_of(each.name, each.name, each.dtype, False, options.get("positive"), scoring.scale) for each in columns
    ]
    if not all(role.is_plainly_sound(column) for role, column in zip(roles, columns, strict=True)):
        return None
    if scoring.scale == "probability" and not 0 <= cast(float, score.min()) <= cast(float, score.max()) <= 1:
        return None
    label, score = (cast(Any, role).value(column) for role, column in zip(roles, columns, strict=True))
    return label, scoring.turned(score), scoring
