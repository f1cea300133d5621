"""A metric of two plain arrays, without the queries that would take most of the time on a small table."""

import math
from collections.abc import Mapping
from typing import Any, cast

import polars as pl

from fourfold.inputs.rules import LabelRole, Role, role_of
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
    if not all(map(_keeps_rules, roles, columns)):
        return None
    label, score = (cast(Any, role).value(column) for role, column in zip(roles, columns, strict=True))
    return label, scoring.turned(score), scoring


def _keeps_rules(role: Role, values: pl.Series) -> bool:
    low, high, total = cast(tuple[float, float, float], (values.min(), values.max(), values.sum()))
    if values.has_nulls() or math.isnan(total) or any(rule.offends(low) or rule.offends(high) for rule in role.rules):
        return False
    if not isinstance(role, LabelRole):
        return role.scale != "probability" or 0 <= low <= high <= 1
    has_two = ((values == low) | (values == high)).all()
    return low == high or (role.positive in (low, high) and has_two)
