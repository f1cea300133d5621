"""Wrap a metric's aggregation so that its input is checked, group by group, in the same pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fourfold.inputs import rules
from fourfold.inputs.columns import Column, Field, as_expr, name_of, unwrapped
from fourfold.inputs.options import choice
from fourfold.inputs.scores import as_numbers
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.unstable import Typed, may_fail, with_types


@dataclass(frozen=True, eq=False)
class Columns:
    """An expression's input, cast to the internal types."""

    label: pl.Expr
    score: pl.Expr
    weight: pl.Expr | None
    value: pl.Expr | None
    prices: Mapping[str, pl.Expr]
    # True for the rows to use; None when that is all of them.
    kept: pl.Expr | None
    scoring: Scoring

    @property
    def valued(self) -> "Columns":
        """With each row counting for what it is worth."""
        if self.value is None:
            return self
        return replace(self, weight=self.value if self.weight is None else self.weight * self.value, value=None)

    def tallied(self, mask: pl.Expr) -> pl.Expr:
        # A sum of Booleans is UInt32, and a streaming query can outgrow that.
        return self.amount(mask.cast(pl.Int64))

    def amount(self, term: pl.Expr) -> pl.Expr:
        """What a row adds to a weighted sum of `term`."""
        if self.weight is None:
            return term if self.kept is None else pl.when(self.kept).then(term)
        counts = self.weight > 0
        return pl.when(counts if self.kept is None else counts & self.kept).then(term * self.weight)


@dataclass(frozen=True, eq=False)
class Aggregation:
    """Aggregates for Polars to compute, and the step from those, one row for each group, to the result."""

    aggregates: Mapping[str, pl.Expr]
    finish: Callable[[pl.DataFrame], pl.Series]
    dtype: pl.DataType
    # The `aggregates` are in fact one value for each row.
    is_rowwise: bool = False


def guarded(
    label: Column,
    score: Column,
    options: Mapping[str, Any],
    prices: Mapping[str, Column],
    plan: Callable[[Columns], Aggregation],
) -> pl.Expr:
    drop = choice("missing", options.get("missing", "raise"), ("raise", "drop")) == "drop"
    scale, threshold = options.get("scale", "probability"), options.get("threshold")
    given = {"label": label, "score": score, **prices}
    given |= {name: options[name] for name in ("weight", "value") if options.get(name) is not None}
    if isinstance(threshold, str | pl.Expr):
        given["threshold"], threshold = threshold, None
    positive, sides = options.get("positive"), (options.get("inclusive", True), options.get("direction", "higher"))
    # Bad options are refused now, although the score's type is known only when the query is planned.
    Scoring.of(scale, pl.Float64(), *sides).at(threshold)

    def build(typed: list[Typed]) -> pl.Expr:
        fields = {name: unwrapped(Field(name_of(given[name]), *each)) for name, each in zip(given, typed, strict=True)}
        stored, fields["score"] = fields["score"].dtype, as_numbers(fields["score"], fields["label"], positive)
        scoring = Scoring.of(scale, stored if isinstance(stored, pl.Enum) else fields["score"].dtype, *sides)
        raw = {argument: field.expr for argument, field in fields.items()}
        roles = {
            name: rules.role_of(
                "price" if name in prices else name, each.name, each.dtype, drop, positive, scoring.scale
            )
            for name, each in fields.items()
        }
        values = {argument: role.value(raw[argument]) for argument, role in roles.items()}
        cut = scoring.oriented(values["threshold"]) if "threshold" in values else threshold
        kept = ~pl.any_horizontal(role.is_missing(raw[argument]) for argument, role in roles.items()) if drop else None
        columns = Columns(
            values["label"],
            scoring.inside(values["score"]),
            values.get("weight"),
            values.get("value"),
            {argument: values[argument] for argument in prices},
            kept,
            scoring.at(cut),
        )
        return _checked(plan(columns), roles, raw)

    return with_types([as_expr(column, argument) for argument, column in given.items()], build)


def _checked(plan: Aggregation, roles: Mapping[str, rules.Role], raw: Mapping[str, pl.Expr]) -> pl.Expr:
    # Beside a value for each row, an aggregate would keep the query from streaming. Then each batch finds its own.
    found = {name: role.witnesses(pl.col(name) if plan.is_rowwise else raw[name]) for name, role in roles.items()}
    witnesses = {f"{name} {key}": each for name, own in found.items() for key, each in own.items()}

    def judge_and_finish(batch: pl.Series) -> pl.Series:
        groups = batch.struct.unnest()
        evidence = groups.select(**witnesses) if plan.is_rowwise else groups
        for name, role in roles.items():
            _judge(role, {key: evidence[f"{name} {key}"] for key in found[name]})
        return plan.finish(groups)

    fields = {**plan.aggregates, **(raw if plan.is_rowwise else witnesses)}
    packed = pl.struct(each.alias(name) for name, each in fields.items())
    checked = packed.map_batches(judge_and_finish, plan.dtype, is_elementwise=True)
    return may_fail(checked) if plan.is_rowwise else checked


def _judge(role: rules.Role, witnesses: Mapping[str, pl.Series]) -> None:
    if len(next(iter(witnesses.values()), ())) == 1:
        role.judge({key: values.item() for key, values in witnesses.items()})
    elif isinstance(role, rules.LabelRole):
        # One group may use 0 for the other class and the next -1, so labels are not pooled.
        for distinct in pl.DataFrame(witnesses).unique().iter_rows(named=True):
            role.judge(distinct)
    else:
        role.judge({key: values.min() if key == "low" else values.max() for key, values in witnesses.items()})
