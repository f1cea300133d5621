"""The input rules as a pandera schema: one check for each rule."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any, cast

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrors

from fourfold.errors import InputError, message_of
from fourfold.inputs.columns import Field, reads_as_pattern, require_column, unwrapped
from fourfold.inputs.rules import LabelRole, Role, role_of
from fourfold.inputs.scores import as_numbers, holds_vectors

_CHECK = "fourfold_rule"
_TYPED, _PRESENT, _TWO_CLASSES = "have a usable type", "be present", "hold at most two classes"


def _check(**settings: Any) -> pa.Check:
    error = f"must {settings['must']}"
    return pa.Check(partial(_keeping, **settings), name=_CHECK, error=error, statistics=settings)


# Being registered, the checks survive `to_yaml` and `to_json`. pandera's decorator for this is written for pandas.
pa.Check.REGISTERED_CUSTOM_CHECKS[_CHECK] = _check


def _keeping(data: pa.PolarsData, *, must: str, argument: str, **options: Any) -> pl.LazyFrame | bool:
    """The rows that keep one rule. Which rules apply depends on the column's type, which only now is known."""
    rows = data.lazyframe
    try:
        column, dtype = _read(rows, argument, data.key)
        role = role_of(argument, data.key, dtype, **options)
    except InputError:
        return must != _TYPED
    if must == _PRESENT:
        return _unless_none(rows, is_missing := role.is_missing(column), is_missing.any())
    if must == _TWO_CLASSES and isinstance(role, LabelRole):
        return _in_two_classes(rows, role, column)
    rule = next((rule for rule in role.rules if rule.demand == must), None)
    return rule is None or _unless_none(rows, role.breaks(rule, column), role.is_broken(rule, column))


def _unless_none(rows: pl.LazyFrame, is_broken: pl.Expr, any_is_broken: pl.Expr) -> pl.LazyFrame | bool:
    """pandera takes far longer over an answer for each row than over one for all."""
    return rows.select(~is_broken) if rows.select(any_is_broken).collect(engine="in-memory").item() else True


def _read(rows: pl.LazyFrame, argument: str, name: str) -> tuple[pl.Expr, pl.DataType]:
    """The column as an evaluation reads it."""
    stored = unwrapped(Field(name, pl.col(name), rows.collect_schema()[name]))
    read = as_numbers(stored) if argument == "score" else stored
    if holds_vectors(stored.dtype):
        rows.select(read.expr.null_count()).collect()
    return read.expr.alias(name), read.dtype


def _in_two_classes(rows: pl.LazyFrame, role: LabelRole, column: pl.Expr) -> pl.LazyFrame | bool:
    """Of several negative classes the commonest stands, and 0 or -1 before any other."""
    others = role.others(column)
    if not rows.select(others.min() < others.max()).collect(engine="in-memory").item():
        return True
    usable = pl.all_horizontal(~role.is_missing(column), *(~role.breaks(rule, column) for rule in role.rules))
    negative = role.others(column.filter(usable)).drop_nulls().mode().max()
    return rows.select(role.value(column) | role.is_missing(column) | role.comparable(column).eq_missing(negative))


def column_for(
    argument: str, name: str, drop: bool, positive: object = None, scale: str = "raw", dtype: pl.DataType | None = None
) -> pa.Column:
    """Without a `dtype`, it has the rules of every type that the column could have."""
    settings = {"argument": argument, "positive": positive, "scale": scale}
    kinds = [dtype] if dtype else [pl.Float64(), pl.Int64()] * (positive is None)
    roles = [role_of(argument, name, kind, drop, positive, scale) for kind in kinds]
    demands = {_TYPED: dtype is None, _PRESENT: not drop, _TWO_CLASSES: argument == "label" and dtype != pl.Boolean}
    demands |= {rule.demand: True for role in roles for rule in role.rules}
    checks = [_check(must=demand, **settings) for demand, applies in demands.items() if applies]
    return pa.Column(checks=checks, nullable=True, title=name if dtype else None)


def validate(rows: pl.DataFrame, roles: Mapping[str, Role], positive: object) -> None:
    """Hold an evaluation's rows, under their fixed names, to the schema."""
    columns = {
        internal: column_for(role.argument, role.name, role.may_be_missing, positive, role.scale, role.dtype)
        for internal, role in roles.items()
    }
    try:
        InputSchema(columns).validate(rows)
    except InputError as error:
        raise InputError(message_of(error)) from None


class InvalidPredictionsError(SchemaError, InputError):
    """Raised by an input schema, so that both a pandera pipeline and a fourfold program catch it."""


class InvalidPredictionsErrors(SchemaErrors, InvalidPredictionsError):  # noqa: N818
    """The same for `lazy=True`, with every failure in `failure_cases`."""


class InputSchema(pa.DataFrameSchema):
    """A schema that checks the values of lazy frames too, and whose errors name the fix."""

    @classmethod
    def get_backend(cls, *args: Any, **kwargs: Any) -> Any:
        # pandera registers its backends for one class, and not for subclasses.
        return pa.DataFrameSchema.get_backend(*args, **kwargs)

    def validate(self, check_obj: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(check_obj, pl.DataFrame | pl.LazyFrame):
            raise InputError(f"This schema validates Polars frames, not {type(check_obj)}. Convert it first.")
        if self.drop_invalid_rows:
            # A column of the wrong type is no reason to drop every row.
            keeping = deepcopy(self)
            keeping.drop_invalid_rows = False
            keeping.validate(check_obj.head(0))
        # pandera would take these names for patterns, or for a column of its own.
        types = check_obj.collect_schema()
        ours = {name: column for name, column in self.columns.items() if name in types and _role(column)}
        safe = {name: f"column {name!r}" for name in ours if reads_as_pattern(name) or name == "check_output"}
        # Our columns take many types, so to coerce one is to read text as numbers where numbers are needed.
        changes: dict[str, dict[str, Any]] = {
            name: {"dtype": pl.Float64 if types[name] == pl.String and not _role(column)["positive"] else types[name]}
            for name, column in ours.items()
            if (self.coerce or column.coerce) and column.dtype is None
        }
        schema, rows = self.update_columns(changes) if changes else self, check_obj.rename(safe) if safe else check_obj
        if safe:
            titles = {new: {"regex": False, "title": name} for name, new in safe.items()}
            schema = schema.rename_columns(safe).update_columns(titles)
        try:
            # Neither pandera's default for lazy frames nor its environment switches may turn the checks off.
            with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
                valid = pa.DataFrameSchema.validate(schema, cast(Any, rows), *args, **kwargs)
        except SchemaErrors as errors:
            every = InvalidPredictionsErrors.__new__(InvalidPredictionsErrors)
            every.args, every.__dict__ = errors.args, vars(errors.schema_errors[0]) | vars(errors)
            raise every from None
        except SchemaError as error:
            try:
                _explain(error, schema, rows.collect_schema().names())
            except InputError as complaint:
                explained = InvalidPredictionsError.__new__(InvalidPredictionsError)
                explained.args, explained.__dict__ = complaint.args, vars(error) | vars(complaint)
                raise explained from None
            raise
        return valid.rename({new: name for name, new in safe.items()}) if safe else valid


def _role(column: pa.Column) -> dict[str, Any]:
    """The settings of our checks on a column; none if the user added it."""
    return next((check.statistics for check in column.checks if check.name == _CHECK), {})


def _explain(error: SchemaError, schema: pa.DataFrameSchema, present: list[str]) -> None:
    """Raise our own complaint if the error is about one of our rules."""
    if error.check == "column_in_dataframe" and (given := _role(schema.columns[error.failure_cases])):
        require_column(error.failure_cases, given["argument"], present)
    if getattr(error.check, "name", None) != _CHECK:
        return
    given, name, rows = error.check.statistics, error.schema.name, error.data.lazy()
    column, dtype = _read(rows, given["argument"], name)
    role = role_of(given["argument"], error.schema.title or name, dtype, True, given["positive"], given["scale"])
    if given["must"] == _TWO_CLASSES:
        role.judge(rows.select(**role.witnesses(column)).collect().row(0, named=True))
    rule = next((rule for rule in role.rules if rule.demand == given["must"]), None)
    raise role.complaint(rule, error.failure_cases.select(column).to_series(), len(error.failure_cases))
