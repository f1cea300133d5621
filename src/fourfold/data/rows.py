"""Check the rows that were read, and leave out those that count for nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

import polars as pl

from fourfold.cached import cached_property
from fourfold.data.groups import as_text
from fourfold.data.weights import LIGHT
from fourfold.errors import InputError, say
from fourfold.inputs.columns import Field
from fourfold.inputs.models import PROBABILITIES, direction_of
from fourfold.inputs.rules import Role
from fourfold.inputs.scoring import Scale, Scoring
from fourfold.inputs.spec import Spec

NO_ROWS = say("The table has no rows. Check the filter or the file that made it.")
NONE_LEFT = say("No rows are left: each has a missing value, or a weight or frequency of zero.")


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked rows under fixed names. Models lie side by side, or below one another if there is a column `model`.

    A label that is to be estimated is null. With classes, the copies of one of the user's rows share their `unit`.
    """

    table: pl.DataFrame
    # Which rows of the source these are, if not all.
    kept: pl.Series | None = None
    # The rows that lack a value, with null in its place.
    dropped: pl.DataFrame = field(default_factory=pl.DataFrame)
    # Of a tally, which cannot be read again: the same, but with the rows that lack only a label.
    with_unlabelled: "Rows | None" = None

    @cached_property
    def has_light_weights(self) -> bool:
        return "mass" in self.table.columns and bool((self.table["mass"] < LIGHT).any())

    def where(self, holds: pl.Expr) -> "Rows":
        chosen = self.table.select(holds).to_series()
        kept = chosen if self.kept is None else self.kept.clone().scatter(self.kept.arg_true(), chosen)
        others = self.with_unlabelled and self.with_unlabelled.where(holds)
        return Rows(
            self.table.filter(chosen), kept, self.dropped.filter(holds) if self.dropped.width else self.dropped, others
        )

    def __post_init__(self) -> None:
        if self.table.is_empty() and not self.with_unlabelled:
            raise InputError(NONE_LEFT)


def checked(selected: pl.DataFrame, spec: Spec, inputs: Mapping[str, Field]) -> Rows:
    """Validate the selected columns, and leave out the rows that count for nothing."""
    if selected.is_empty():
        raise InputError(NO_ROWS)
    rows, dropped = validated(selected, spec, inputs), pl.DataFrame()
    if spec.design.copies > 1:
        rows = rows.with_columns(unit=pl.int_range(pl.len(), dtype=pl.UInt32) // spec.design.copies)
    kept = [rows[name].ne_missing(0) for name in ("weight", "count") if name in inputs and rows[name].min() == 0]
    if spec.design.missing != "raise" and (is_missing := selected.select(incomplete(spec)).to_series()).any():
        dropped = rows.filter(is_missing, *kept).drop("weight", strict=False).fill_nan(None)
        dropped = dropped.with_columns(pl.col("count").fill_null(1).cast(pl.Int64)) if "count" in inputs else dropped
        kept.append(~is_missing)
    mask = pl.select(pl.all_horizontal(kept)).to_series() if kept else None
    rows = rows if mask is None else rows.filter(mask)
    if "count" in inputs:
        rows = rows.with_columns(pl.col("count").cast(pl.Int64))
    if "weight" in inputs:
        rows = rows.with_columns(mass=pl.col("weight") * pl.col("count") if "count" in inputs else "weight")
    return Rows(rows.drop("weight", strict=False), mask, dropped)


def incomplete(spec: Spec) -> pl.Expr:
    """The rows that are dropped: those that lack a value, and their partners in other models."""
    needed = spec.needed(spec.inputs).items()
    lacks = pl.any_horizontal(pl.repeat(False, pl.len()), *(role.is_missing(pl.col(name)) for name, role in needed))
    return (
        lacks.any().over(*spec.row_keys, *["class"] * bool(spec.design.classes))
        if "row id" in spec.inputs and spec.design.is_long
        else lacks
    )


def validate_types(selected: pl.LazyFrame, spec: Spec, inputs: Mapping[str, Field]) -> None:
    """For a scan, whose values are checked inside its plan."""
    _validate(selected.collect_schema().to_frame(), _roles(inputs), spec.positive)


def _roles(inputs: Mapping[str, Field]) -> dict[str, Role]:
    return {name: each.role for name, each in inputs.items() if each.role}


def validated(selected: pl.DataFrame, spec: Spec, inputs: Mapping[str, Field]) -> pl.DataFrame:
    roles = _roles(inputs)
    if spec.design.copies > 1:
        # Errors count the user's rows, so those come first. What differs between their copies is checked after.
        _validate(selected.gather_every(spec.design.copies), roles, spec.positive)
    varying = {name: role for name, role in roles.items() if role.argument in ("label", "score")}
    _validate(selected, varying if spec.design.copies > 1 else roles, spec.positive)
    values = {name: role.value(pl.col(name)) for name, role in roles.items()}
    if spec.design.missing != "raise" and "label" in roles and roles["label"].dtype.is_float():
        values["label"] = pl.when(pl.col("label").is_not_nan()).then(values["label"])
    rows = _with_changed(selected, values)
    return _with_changed(rows, {name: _inside(rows, name, role, spec) for name, role in roles.items()})


def _with_changed(rows: pl.DataFrame, values: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """Most columns stay as they are, and then need no query."""
    changed = {name: value for name, value in values.items() if not value.meta.is_column()}
    return rows.with_columns(**changed) if changed else rows


def _validate(rows: pl.DataFrame, roles: Mapping[str, Role], positive: object) -> None:
    # Loading pandera takes as long as loading Polars, and `compute` and the expressions do without it.
    from fourfold.inputs.schema import validate

    validate(rows, roles, positive)


def _inside(rows: pl.DataFrame, name: str, role: Role, spec: Spec) -> pl.Expr:
    """Scores and thresholds in the units inside. Clipping would copy a column, so it waits for a reason."""
    column = pl.col(name)
    if role.argument != "score" or name == PROBABILITIES:
        return spec.oriented(column) if role.argument == "threshold" else column
    # In long data, one column holds the scores of models that may differ in direction.
    model = None if spec.design.is_long else next(model for model, each in spec.scores.items() if each == name)
    scoring = Scoring.of(cast(Scale, role.scale), role.dtype, True, direction_of(spec.direction, model))
    if PROBABILITIES in rows.columns:
        column = pl.when(column == pl.col(PROBABILITIES)).then(column.clip(0, 1)).otherwise(column)
    is_outside = role.scale == "probability" and not _is_within_unit(rows[name])
    column = scoring.inside(column) if is_outside else scoring.turned(column)
    if spec.design.is_long and isinstance(spec.direction, Mapping) and not scoring.is_decision:
        is_reversed = as_text("model", rows.schema["model"]).is_in(list(spec.direction))
        return pl.when(is_reversed).then(0.0 - column).otherwise(column)
    return column


def _is_within_unit(values: pl.Series) -> bool:
    """In one pass: read as whole numbers, the bits of a negative float exceed those of 1.0 too."""
    return cast(int, values.reinterpret(dtype=pl.UInt64).max() or 0) <= 0x3FF0000000000000
