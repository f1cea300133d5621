"""Pass, fail or undecided, for each rule."""

import polars as pl

from fourfold.data.dataset import Data, Results, Study
from fourfold.errors import InputError
from fourfold.inference.measure import ANALYTIC, ANALYTIC_OR_BOOTSTRAP
from fourfold.inputs.options import flag
from fourfold.metrics.catalog import Rule, parse_rules
from fourfold.tables import outputs
from fourfold.tables.comparison import compared, paired_parts, require_pairs
from fourfold.tables.estimates import estimates
from fourfold.tables.requests import Frame, interleaved, option_inputs, require_usable

# `check` has no `interval`; it resamples when a verdict depends on the interval.
_NOTE = pl.col("note").str.replace('interval="bootstrap"', "confident=True", literal=True)


def check_table(study: Study, listed: object, confident: bool, reference: str | None) -> Frame:
    rules = parse_rules(listed)
    if not rules:
        raise InputError('There is no rule to check. Give one such as "recall >= 0.8".')
    for rule in rules:
        rule.require_attainable(of_difference=reference is not None)
    metrics = [rule.metric for rule in rules]
    require_usable(study, metrics)
    if reference is not None:
        require_pairs(study, reference)
    method = ANALYTIC_OR_BOOTSTRAP if flag("confident", confident) else ANALYTIC
    columns = outputs.columns_of(outputs.Verdicts)

    def judged(tables: list[pl.DataFrame]) -> pl.DataFrame:
        stated = (
            interleaved([table.rename({"difference": "estimate"}, strict=False)], columns).with_columns(
                rule=pl.lit(str(rule)), verdict=_verdict(rule, confident), note=_NOTE
            )
            for rule, table in zip(rules, tables, strict=True)
        )
        return interleaved(list(stated), columns)

    def compute(data: Data) -> Results:
        if reference is None:
            tail = (1 - study.level) / 2
            return ((part, judged(estimates(part.sample, metrics, method, tail))) for part in data.parts())
        pairs = paired_parts(data, reference)
        return ((part, judged(compared(part, base, metrics, method, study.level))) for part, base in pairs)

    return study.table(columns, compute, option_inputs(study, metrics))


def _verdict(rule: Rule, confident: bool) -> pl.Expr:
    lower, upper = (pl.col("lower"), pl.col("upper")) if confident else (pl.col("estimate"), pl.col("estimate"))
    passes, fails = rule.holds(lower) & rule.holds(upper), ~rule.holds(lower) & ~rule.holds(upper)
    return pl.when(passes).then(pl.lit("pass")).when(fails).then(pl.lit("fail")).otherwise(pl.lit("undecided"))
