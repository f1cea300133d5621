"""Pass, fail, undecided or skipped, for each rule."""

from dataclasses import replace

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.errors import InputError, refusal
from fourfold.inputs.models import key_text, require_model
from fourfold.inputs.options import flag, whole
from fourfold.metrics.catalog import FACTS, Rule, parse_rules
from fourfold.tables.drift import drift_table
from fourfold.tables.gate import VERDICT_COLUMNS, Gate
from fourfold.tables.plan import Frame
from fourfold.tables.requests import require_usable


def check_table(
    data: Dataset,
    listed: object,
    confident: bool,
    reference: str | None,
    baseline: str | None = None,
    min_rows: int = 0,
) -> Frame:
    rules = parse_rules(listed)
    if not rules:
        raise InputError('There is no rule to check. Give one such as "recall >= 0.8".')
    for rule in rules:
        rule.require_attainable(of_difference=reference is not None)
    require_usable(data, [rule.metric for rule in rules])
    if None not in (reference, baseline) and key_text(reference) != key_text(baseline):
        raise refusal("{`reference`} and {`baseline`} name different models. Give only one of them.")
    if baseline is not None and not data.spec.is_long:
        require_model(baseline, "baseline", list(data.spec.scores))
    if data.spec.is_long and reference is None and baseline is None and any(rule.kind == "change" for rule in rules):
        raise refusal("In long data no model comes first. Name the one that change() starts from with {`baseline=`}.")
    gate = Gate(
        rules,
        flag("confident", confident),
        whole("min_rows", min_rows, 0),
        baseline if reference is None else reference,
        bounds_changes=reference is not None,
    )
    parts = [replace(gate, rules=own).table(data)] if (own := [each for each in rules if each.kind != "psi"]) else []
    parts += [_drift_checks(data, gate)] if len(own) < len(rules) else []
    return parts[0] if len(parts) == 1 else _like(parts[0], pl.concat(each.lazy() for each in parts))


def _like(given: Frame, result: pl.LazyFrame) -> Frame:
    return result.collect() if isinstance(given, pl.DataFrame) else result


def _drift_checks(data: Dataset, gate: Gate) -> Frame:
    """The score's drift from the first period. It has no interval, but noise alone must not fail a confident rule."""
    drifts, rules = drift_table(data, (), None, 10), [rule for rule in gate.rules if rule.kind == "psi"]
    keys, found = drifts.collect_schema().names()[: drifts.collect_schema().names().index("column")], drifts.lazy()
    small, psi = pl.lit(False), pl.col("psi")
    if gate.min_rows or gate.has_baseline:
        counting = replace(gate, rules=[Rule(FACTS["rows"], ">=", 0, "rows")], baseline=None, bounds_changes=False)
        sizes = counting.table(data).lazy().select(*keys, size="estimate")
        found = found.join(sizes, on=keys, how="left", nulls_equal=True, maintain_order="left")
        small = pl.col("size").fill_null(0) < gate.min_rows
    if gate.has_baseline:
        found = found.remove(model=pl.first("model") if gate.baseline is None else key_text(gate.baseline))
    is_noise = pl.col("p_value") > 1 - data.spec.level
    notes = [
        pl.when(small).then(pl.lit(f"Skipped: under {gate.min_rows:,} rows.")),
        pl.format("Noise floor {}.", pl.col("noise_floor").round_sig_figs(2)),
        pl.col("note"),
    ]
    judged = (
        found.with_row_index("place of group").with_columns(
            rule=pl.lit(str(rule)),
            estimate=psi,
            lower=pl.lit(None, pl.Float64),
            upper=pl.lit(None, pl.Float64),
            verdict=pl.when(small)
            .then(pl.lit("skipped"))
            .when(psi.is_null() | (gate.confident & is_noise & (psi > rule.bound)))
            .then(pl.lit("undecided"))
            .otherwise(pl.when(rule.holds(psi)).then(pl.lit("pass")).otherwise(pl.lit("fail"))),
            note=pl.concat_str(notes, separator=" ", ignore_nulls=True),
        )
        for rule in rules
    )
    return _like(drifts, pl.concat(judged).sort("place of group", maintain_order=True).select(*keys, *VERDICT_COLUMNS))
