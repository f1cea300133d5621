"""The rules' verdicts, the worst first."""

import polars as pl

from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.metrics.catalog import Rules, parse_rules
from fourfold.tables.checks import check_table

VERDICTS = ("fail", "undecided", "pass", "skipped")


def judged(data: Dataset, rules: Rules, reference: str | None, baseline: str | None, min_rows: int) -> pl.DataFrame:
    """The checks, with each one's `place`, the `measure` that it bounds, and its relative `shortfall`."""
    checks = frames.held(check_table, data, rules, False, reference, baseline, min_rows)
    terms = pl.DataFrame(
        [
            (
                str(rule),
                f"change({rule.name})" if reference is not None and rule.kind == "value" else rule.name,
                rule.bound,
                1 if rule.is_floor else -1,
            )
            for rule in parse_rules(rules)
        ],
        schema={"rule": pl.String, "measure": pl.String, "bound": pl.Float64, "side": pl.Int64},
        orient="row",
    )

    def short(column: str) -> pl.Expr:
        size = pl.max_horizontal(pl.col("bound", column).abs())
        return (pl.col("side") * (pl.col("bound") - pl.col(column)) / size).fill_nan(0)

    # A few rows can miss a bound by far through chance alone, so a failure that the whole interval shares comes first.
    vouched = pl.min_horizontal(short("lower"), short("upper"))
    return (
        checks.join(terms.unique("rule", maintain_order=True), on="rule", maintain_order="left")
        .with_columns(
            place=frames.place_of(data, checks, frames.keys_of(data)),
            shortfall=short("estimate"),
            is_sure=vouched.fill_null(0) > 0,
        )
        .sort(
            pl.col("verdict").cast(pl.Enum(VERDICTS)),
            ~pl.col("is_sure"),
            -pl.col("shortfall"),
            -vouched,
            maintain_order=True,
        )
    )
