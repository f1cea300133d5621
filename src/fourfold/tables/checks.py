"""Pass, fail, undecided or skipped, for each rule."""

from dataclasses import replace

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.errors import InputError, refusal
from fourfold.inference.notes import WORDED, joined, remark
from fourfold.inputs.models import key_text, require_model
from fourfold.inputs.options import flag, whole
from fourfold.metrics.catalog import FACTS, Rule, parse_rules
from fourfold.tables.drift import drift_table
from fourfold.tables.gate import VERDICT_COLUMNS, Gate, verdict_of
from fourfold.tables.requests import require_usable
from fourfold.tables.table import Frame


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
    if baseline is not None and not data.design.is_long:
        require_model(baseline, "baseline", list(data.spec.scores))
    if data.design.is_long and reference is None and baseline is None and any(rule.kind == "change" for rule in rules):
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
    rules = [rule for rule in gate.rules if rule.kind == "psi"]
    drifts = drift_table(replace(data, words_notes=False), (), None, 10)
    names = drifts.collect_schema().names()
    keys, found, small = names[: names.index("column")], drifts.lazy(), pl.lit(False)
    if gate.min_rows or gate.has_baseline:
        counting = replace(gate, rules=[Rule(FACTS["rows"], ">=", 0, "rows")], baseline=None, bounds_changes=False)
        sizes = counting.table(data).lazy().select(*keys, size="estimate")
        found = found.join(sizes, on=keys, how="left", nulls_equal=True, maintain_order="left")
        small = pl.col("size").fill_null(0) < gate.min_rows
    if gate.has_baseline:
        found = found.remove(model=pl.first("model") if gate.baseline is None else key_text(gate.baseline))
    floor, nothing = pl.col("noise_floor").round_sig_figs(2), pl.lit(None, pl.Float64)
    skipped = remark(small, pl.lit(f"Skipped: under {gate.min_rows:,} rows."))
    notes = joined(skipped, remark(floor.is_not_null(), pl.format("Noise floor {}.", floor)), pl.col("note"))
    found = found.with_row_index("place of group").with_columns(
        pl.lit(0.0).alias("pooling error"), estimate="psi", lower=nothing, upper=nothing, note=notes
    )
    is_noise = gate.confident & (pl.col("p_value") > 1 - data.spec.level)

    def judged(rule: Rule) -> pl.LazyFrame:
        verdict = (
            pl.when(small)
            .then(pl.lit("skipped"))
            .when(is_noise & (pl.col("psi") > rule.bound))
            .then(pl.lit("undecided"))
            .otherwise(verdict_of(rule, confident=False))
        )
        return found.with_columns(rule=pl.lit(str(rule)), verdict=verdict)

    checks = pl.concat(map(judged, rules)).sort("place of group", maintain_order=True).select(*keys, *VERDICT_COLUMNS)
    return _like(drifts, checks.with_columns(WORDED) if data.words_notes else checks)
