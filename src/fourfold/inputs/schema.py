"""The input rules as a pandera schema."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError

from fourfold.errors import InputError
from fourfold.inputs.columns import as_expr, reads_as_pattern, require_column
from fourfold.inputs.rules import LabelRole, Role, Rule


def validate(rows: pl.DataFrame, roles: Mapping[str, Role]) -> None:
    """Check the columns of `rows` against their roles: one pass finds witnesses, and pandera judges those."""
    found = rows.lazy().select(
        witness.alias(f"{column} {key}")
        for column, role in roles.items()
        for key, witness in role.witnesses(pl.col(column)).items()
    )
    evidence = found.collect(engine="in-memory")
    for column, role in roles.items():
        if not role.may_be_missing and evidence[f"{column} missing"].item():
            raise InputError(role.missing_complaint(rows.select(role.is_missing(pl.col(column)).sum()).item()))
    judged = {column: role for column, role in roles.items() if role.has_rules}
    witnesses = pl.DataFrame(
        {
            column: pl.concat(
                evidence.get_column(f"{column} {key}", default=evidence[f"{column} low"])
                for key in ("low", "high", "inner")
            )
            for column in judged
        }
    )
    schema = pa.DataFrameSchema({column: _column(role) for column, role in judged.items()})
    try:
        # Neither pandera's default for lazy frames nor its environment switches may turn the checks off.
        with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
            schema.validate(witnesses)
    except SchemaError as error:
        column = error.schema.name
        raise InputError(_complaint(judged[column], error.check.name, witnesses[column], rows[column])) from None


_TWO_CLASSES = "hold at most two classes"


def _column(role: Role) -> pa.Column:
    checks = [_check(rule) for rule in role.rules]
    if isinstance(role, LabelRole):
        checks.insert(0, pa.Check(_one_other_class, name=_TWO_CLASSES))
    return pa.Column(checks=checks, nullable=True)


def _check(rule: Rule) -> pa.Check:
    def passes(data: pa.PolarsData) -> pl.LazyFrame:
        return data.lazyframe.select(~_offends(rule, pl.col(data.key)))

    return pa.Check(passes, name=rule.demand)


def _offends(rule: Rule, values: pl.Expr) -> pl.Expr:
    offends: pl.Expr = rule.offends(values.cast(pl.Float64).fill_nan(None))
    return offends.fill_null(False)


def _one_other_class(data: pa.PolarsData) -> pl.LazyFrame:
    others = pl.col(data.key)
    return data.lazyframe.select(others.eq_missing(others.first()))


def _complaint(role: Role, demand: str, witnesses: pl.Series, values: pl.Series) -> str:
    if isinstance(role, LabelRole) and demand == _TWO_CLASSES:
        return role.third_complaint(witnesses[0], witnesses[1])
    rule = next(rule for rule in role.rules if rule.demand == demand)
    example = witnesses.filter(pl.select(_offends(rule, pl.lit(witnesses))).to_series())[0]
    return role.complaint(rule, example, pl.select(_offends(rule, pl.lit(values)).sum()).item())


class InvalidPredictionsError(SchemaError, InputError):
    """Raised by an input schema, so that both a pandera pipeline and a fourfold program catch it."""


class InputSchema(pa.DataFrameSchema):
    """A schema that checks values for lazy frames too, where pandera alone checks only names and types."""

    @classmethod
    def get_backend(cls, *args: Any, **kwargs: Any) -> Any:
        # pandera registers its backends for one class, and not for subclasses.
        return pa.DataFrameSchema.get_backend(*args, **kwargs)

    def validate(self, check_obj: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(check_obj, pl.DataFrame | pl.LazyFrame):
            raise InputError(f"This schema validates Polars frames, not {type(check_obj)}. Convert it first.")
        try:
            self._validate_roles(check_obj.lazy())
        except InputError as error:
            raise InvalidPredictionsError(self, check_obj, str(error)) from None  # type: ignore[no-untyped-call]
        with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
            return pa.DataFrameSchema.validate(self._without_patterns(), cast(Any, check_obj), *args, **kwargs)

    def _without_patterns(self) -> pa.DataFrameSchema:
        """pandera cannot select a column whose name reads as a pattern. Its role has been checked already."""
        patterns = [name for name, column in self.columns.items() if _has_role(column) and reads_as_pattern(name)]
        return self.remove_columns(patterns) if patterns else self

    def _validate_roles(self, frame: pl.LazyFrame) -> None:
        schema = frame.collect_schema()
        roles: dict[str, Role] = {}
        selected = []
        for index, (name, column) in enumerate(self.columns.items()):
            if _has_role(column):
                require_column(name, column.metadata["argument"], schema.names())
                roles[f"column {index}"] = column.metadata["role"](schema[name])
                selected.append(as_expr(name, name).alias(f"column {index}"))
        if roles:
            validate(frame.select(selected).collect(), roles)


def _has_role(column: pa.Column) -> bool:
    return "role" in (column.metadata or {})


def schema_of(columns: Mapping[str, tuple[str, Callable[[pl.DataType], Role]]]) -> pa.DataFrameSchema:
    """Build the schema from each column's argument and the function that gives its role for a dtype."""
    return InputSchema(
        {
            name: pa.Column(nullable=True, description=argument, metadata={"argument": argument, "role": role})
            for name, (argument, role) in columns.items()
        },
        name="predictions",
    )
