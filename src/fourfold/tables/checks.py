"""Pass, fail or undecided, for each rule."""

from dataclasses import replace
from functools import partial

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.errors import InputError, say
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import ANALYTIC, ANALYTIC_OR_BOOTSTRAP
from fourfold.inputs.options import flag
from fourfold.metrics.catalog import Rule, parse_rules
from fourfold.tables.comparison import difference_of, paired_samples, require_pairs
from fourfold.tables.estimates import described
from fourfold.tables.measured import measured
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import is_resampled, per_group, require_usable, summed, with_options

_COLUMNS = typed("rule", "estimate", "lower", "upper", "verdict", "note")
# `check` has no `interval`; it resamples when a verdict depends on the interval.
_ON_ESTIMATES = replace(ANALYTIC, remedy=say("{confident=True}"))


def check_table(data: Dataset, listed: object, confident: bool, reference: str | None) -> Frame:
    rules = parse_rules(listed)
    if not rules:
        raise InputError('There is no rule to check. Give one such as "recall >= 0.8".')
    for rule in rules:
        rule.require_attainable(of_difference=reference is not None)
    metrics = [rule.metric for rule in rules]
    require_usable(data, metrics)
    if reference is not None:
        require_pairs(data, reference)
    method = ANALYTIC_OR_BOOTSTRAP if flag("confident", confident) else _ON_ESTIMATES
    verdict = pl.coalesce(pl.when(place=place).then(_verdict(rule, confident)) for place, rule in enumerate(rules))

    def compute(data: Dataset) -> Results:
        describe = partial(described if reference is None else difference_of, deviate((1 - data.spec.level) / 2))
        pairs = ((each, None) for each in data.samples()) if reference is None else paired_samples(data, reference)
        for each in (found for sample, base in pairs for found in measured(data, sample, metrics, method, base)):
            stated = [
                {
                    "estimate": row.get("difference"),
                    "lower": None,
                    "upper": None,
                    "pooling error": 0.0,
                    "is doubtful": False,
                    **row,
                    "rule": str(rules[entry.place]),
                    "place": entry.place,
                }
                for entry, row in zip(each.entries, each.rows(describe), strict=True)
            ]
            yield each.sample, per_group(data, each.sample.groups, stated).with_columns(verdict=verdict)

    needs = summed(metrics, method, 2) if reference is None else None
    couples = is_resampled(metrics, method) or (reference is not None and data.spec.is_long)
    return table(with_options(data.in_folds(), metrics), _COLUMNS, compute, needs, separable=not couples)


def _verdict(rule: Rule, confident: bool) -> pl.Expr:
    lower, upper = (pl.col("lower"), pl.col("upper")) if confident else (pl.col("estimate"), pl.col("estimate"))
    lower, upper = lower - pl.col("pooling error"), upper + pl.col("pooling error")
    # One bound can decide alone, as where the other is infinite.
    worst, best = (lower, upper) if rule.is_floor else (upper, lower)
    return (
        pl.when(pl.col("is doubtful") & confident)
        .then(pl.lit("undecided"))
        .when(rule.holds(worst))
        .then(pl.lit("pass"))
        .when(~rule.holds(best))
        .then(pl.lit("fail"))
        .otherwise(pl.lit("undecided"))
    )
