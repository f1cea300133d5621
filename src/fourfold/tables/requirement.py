"""Rules as an assertion, for a test suite."""

from dataclasses import replace

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.sample import OVERALL
from fourfold.inference.notes import IS_UNTRUSTED, WORDED
from fourfold.metrics.catalog import parse_rules
from fourfold.tables.checks import check_table

_MOST_LISTED = 20


def require_rules(
    data: Dataset, rules: object, confident: bool, reference: str | None, baseline: str | None, min_rows: int
) -> pl.DataFrame:
    __tracebackhide__ = True
    checks = (
        check_table(replace(data, words_notes=False), rules, confident, reference, baseline, min_rows).lazy().collect()
    )
    verdict = pl.col("verdict")
    # A rule that was skipped everywhere has not been met anywhere.
    broken = checks.filter(verdict.is_in(["fail", "undecided"]) | (verdict == "skipped").all().over("model", "rule"))
    if broken.is_empty():
        return checks.with_columns(WORDED)
    keys = checks.columns[: checks.columns.index("rule")]
    worst = worst_first(broken, rules).head(_MOST_LISTED).with_columns(WORDED)
    lines = [_line(row, keys) for row in worst.iter_rows(named=True)]
    lines += [f"... and {broken.height - _MOST_LISTED:,} more."] * (broken.height > _MOST_LISTED)
    raise AssertionError("\n  ".join([f"{broken.height:,} of {checks.height:,} checks did not pass:", *lines]))


def worst_first(checks: pl.DataFrame, rules: object) -> pl.DataFrame:
    """Failures first, and among them those that a trusted interval shares. Then by how far the bound is missed."""
    parsed = {str(rule): rule for rule in parse_rules(rules)}
    bound = pl.col("rule").replace_strict({text: rule.bound for text, rule in parsed.items()})
    side = pl.col("rule").replace_strict({text: 1 if rule.is_floor else -1 for text, rule in parsed.items()})

    def short(column: str) -> pl.Expr:
        return (side * (bound - pl.col(column)) / pl.max_horizontal(bound.abs(), pl.col(column).abs())).fill_nan(0)

    is_sure = (pl.min_horizontal(short("lower"), short("upper"), short("estimate")) > 0) & ~IS_UNTRUSTED
    verdict = pl.col("verdict").cast(pl.Enum(["fail", "undecided", "pass", "skipped"]))
    return checks.sort(verdict, ~is_sure, -short("estimate"), nulls_last=True, maintain_order=True)


def _line(row: dict[str, object], keys: list[str]) -> str:
    where = [f"{key}={row[key]}" for key in keys if key not in ("slice", "segment") or "segment" not in keys]
    where += [f"{row['slice']}={row['segment']}"] if row.get("slice", OVERALL) != OVERALL and "segment" in keys else []
    value = "undefined" if row["estimate"] is None else f"{row['estimate']:.4g}"
    interval = "" if None in (row["lower"], row["upper"]) else f" ({row['lower']:.4g} to {row['upper']:.4g})"
    stated = f"{row['verdict']}: {row['rule']} for {', '.join(where)}: {value}{interval}."
    return f"{stated} {row['note']}" if row["note"] else stated
