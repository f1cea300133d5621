"""The rules' verdicts, the worst first."""

import polars as pl

from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.metrics.catalog import Rules, parse_rules
from fourfold.tables.checks import check_table
from fourfold.tables.requirement import worst_first

VERDICTS = ("fail", "undecided", "pass", "skipped")


def judged(data: Dataset, rules: Rules, reference: str | None, baseline: str | None, min_rows: int) -> pl.DataFrame:
    """The checks, with each one's `place`, the `measure` that it bounds, and its `rank` from the worst."""
    checks = frames.collected(check_table, data, rules, False, reference, baseline, min_rows)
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
    placed = checks.with_columns(place=frames.place_of(data, checks, frames.keys_of(data)))
    joined = placed.join(terms.unique("rule", maintain_order=True), on="rule", maintain_order="left")
    return worst_first(joined, rules).with_row_index("rank")
