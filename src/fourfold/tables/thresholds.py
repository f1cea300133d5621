"""The best threshold that keeps to the rules."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.dropped import CAUSES
from fourfold.data.sample import Mask, Sample
from fourfold.errors import InputError, listing, refusal, say
from fourfold.inference.forms.envelope import weight_amounts
from fourfold.inference.studies.certify import candidates, certified
from fourfold.inputs.design import Feature
from fourfold.inputs.options import flag
from fourfold.metrics.catalog import BUILT_IN, COUNTS, Rule, parse_rules, resolve
from fourfold.metrics.declaration import Metric, column_options, definition_of, identity, value_column
from fourfold.tables.biased import undercounts
from fourfold.tables.columns import COUNT, FOUR_COUNTS, NUMBER, ColumnKind
from fourfold.tables.completed import group_names, is_unearned
from fourfold.tables.curves import ranked_samples, require_sweepable, swept
from fourfold.tables.requests import require_free_names
from fourfold.tables.table import Frame, Results, Table, run

# The table marks every infeasible group, and a warning gives the reason for the first few.
_MOST_TOLD = 5
_UNEARNED = (
    "No threshold of {!r} can be shown to keep the rules in {}, where the labels are borrowed from other groups or "
    'dropped rows bias a rule. `check` says which. If labels are missing, try {missing="estimate"}.'
)


def choose_threshold_table(
    data: Dataset, maximize: object, minimize: object, require: object, confident: bool
) -> Frame:
    data.design.require(Feature.CHOSEN_THRESHOLD)
    rules = parse_rules(require)
    for rule in rules:
        if rule.kind != "value":
            raise refusal("A threshold cannot be chosen for the rule {!r}. Test it with `check`.", str(rule))
        rule.require_attainable()
    goals = [resolve(goal, BUILT_IN | COUNTS) for goal in (maximize, minimize) if goal is not None]
    if len(goals) > 1 or not (goals or rules):
        raise refusal(
            'Give one of {`maximize`} and {`minimize`}, or rules to {`require`}; for example {maximize="recall"}.'
        )
    metrics = _distinct(goals + [rule.metric for rule in rules])
    require_sweepable(data, metrics, "choose_threshold")
    require_free_names(data, metrics, ["feasible", "threshold", "the goal"])
    if flag("confident", confident) and any(column_options(rule.metric) for rule in rules):
        raise refusal(
            "A confident rule cannot have a column as its price or value. Choose the threshold without it, then test "
            "it on other data with `check` and {confident=True}."
        )
    if confident:
        data.design.require(Feature.CONFIDENT_THRESHOLD, say("{confident=True}"))
    named = {each.name: COUNT if each.name == "flagged" else NUMBER for each in metrics if each.name not in FOUR_COUNTS}
    goal = pl.col(goals[0].name).cast(pl.Float64) * (1 if minimize is None else -1) if goals else None

    def compute(data: Dataset) -> Results:
        for sample in ranked_samples(data):
            allowed = _allowed(sample, metrics, rules, 1 - data.spec.level if confident and rules else None)
            if (cannot_pass := _cannot_pass(sample, rules)).any():
                data.spec.wording.warn(say(_UNEARNED, sample.model, group_names(data, sample, cannot_pass)))
                allowed = allowed.remove(sample.per_row(pl.Series(cannot_pass)))
            best = _best(sample, allowed, _implied_goal(sample, metrics, rules) if goal is None else goal)
            for group in np.flatnonzero(~best["feasible"].to_numpy() & ~cannot_pass)[: _MOST_TOLD * bool(rules)]:
                where = group_names(data, sample, np.arange(sample.groups) == group)
                why = _why_infeasible(sample.of_groups(np.arange(sample.groups) == group), metrics, rules)
                data.spec.wording.warn(say("No threshold of {!r} keeps the rules in {}: {}.", sample.model, where, why))
            yield sample, best

    table = Table(
        columns={"feasible": ColumnKind(pl.Boolean(), if_absent=False), **FOUR_COUNTS, **named},
        labels="filled",
        folds="pooled",
        classes="each",
        needs=None,
        compute=compute,
        metrics=metrics,
        is_separable=True,
    )
    return run(table, data)


def _why_infeasible(sample: Sample, metrics: Sequence[Metric[...]], rules: Sequence[Rule]) -> str:
    """For a sample of one group: the first rule that cannot be kept with those before it, and how near it comes."""
    table = sample.collect(swept(sample, [*metrics, COUNTS["flagged"]]))
    for place, rule in enumerate(rules):
        values = table[rule.metric.name]
        if (table := table.filter(rule.holds(pl.col(rule.metric.name)))).is_empty():
            nearest, others = (
                values.max() if rule.is_floor else values.min(),
                f" while {listing(map(str, rules[:place]))} holds",
            )
            reached = "is never defined" if nearest is None else f"reaches {cast(float, nearest):.4g}"
            return f"for {str(rule)!r}, {rule.metric.name} {reached}{others * bool(place)}"
    flagged = cast(float, table["flagged"].max())
    return (
        f"those that keep {listing(map(str, rules))} in these rows flag at most {flagged:,.0f}. That is too few to be "
        "confident of, or the goal is undefined there"
    )


def _cannot_pass(sample: Sample, rules: Sequence[Rule]) -> Mask:
    """The groups in which `check` would pass no rule, at any threshold."""
    found = np.zeros(sample.groups, dtype=bool)
    if rules and sample.dropped:
        found |= np.any([sample.dropped.depends_on(cause, sample.keys) for cause in CAUSES], axis=0)
        found |= undercounts(sample, sample.keys, [rule.metric for rule in rules])
    if any(definition_of(rule.metric).reads_label for rule in rules):
        found |= is_unearned(sample)
    return found


def _distinct(metrics: Sequence[Metric[...]]) -> list[Metric[...]]:
    by_name: dict[str, Metric[...]] = {}
    for metric in metrics:
        known = by_name.setdefault(metric.name, COUNTS.get(metric.name, metric))
        if (identity(known), value_column(known)) != (identity(metric), value_column(metric)):
            raise InputError(f"The name {metric.name!r} would stand for two columns. Rename a metric with .alias().")
    return list(by_name.values())


def _allowed(sample: Sample, metrics: Sequence[Metric[...]], rules: Sequence[Rule], risk: float | None) -> pl.DataFrame:
    """The rows of the sweep that keep to the rules: in the sample, or with that `risk` in the population."""
    table = swept(sample, metrics, carry=weight_amounts(sample) if risk else None)
    if risk:
        tested = candidates(sample, sample.collect(table))
        table = tested.filter(*(certified(sample, tested, rule, risk / len(rules)) for rule in rules)).lazy()
    return sample.collect(table.filter(pl.lit(True), *(rule.holds(pl.col(rule.metric.name)) for rule in rules)))


def _implied_goal(sample: Sample, metrics: Sequence[Metric[...]], rules: Sequence[Rule]) -> pl.Expr:
    """Where a rule forces flags, the highest threshold that keeps it. Elsewhere that would flag nothing, so recall."""
    unflagged = sample.collect(swept(sample, metrics, [math.inf]))
    is_broken = pl.any_horizontal(~rule.holds(pl.col(rule.metric.name)).fill_null(True) for rule in rules)
    return pl.when(sample.per_row(unflagged.select(is_broken).to_series())).then(0.0).otherwise("tp")


def _best(sample: Sample, allowed: pl.DataFrame, goal: pl.Expr) -> pl.DataFrame:
    scored = allowed.with_columns(goal.alias("the goal")).drop_nulls("the goal")
    best = sample.within_group(pl.col("the goal").max())
    # Thresholds fall, so the first of the equals is the highest. Equal values can differ by rounding.
    equals = scored.filter(pl.col("the goal") >= best - 1e-13 * best.abs())
    chosen = equals.unique("group", keep="first", maintain_order=True)
    table = sample.each_group().join(chosen, on="group", how="left", maintain_order="left")
    return table.with_columns(feasible=pl.col("threshold").is_not_null())
