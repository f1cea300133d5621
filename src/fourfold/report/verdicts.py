"""The rules' verdicts, the worst first."""

import polars as pl

from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.metrics.catalog import Rules, parse_rules
from fourfold.report.brief import aspect_of
from fourfold.report.privacy import hidden, is_under
from fourfold.tables.checks import check_table
from fourfold.tables.requirement import worst_first

VERDICTS = ("fail", "undecided", "pass", "skipped")


def judged(
    data: Dataset, rules: Rules, reference: str | None, baseline: str | None, min_rows: int, min_cell: int
) -> pl.DataFrame:
    """The checks, with each one's `place`, the `measure` that it bounds, and its `rank` from the worst."""
    checks = frames.collected(check_table, data, rules, False, reference, baseline, min_rows)
    terms = pl.DataFrame(
        [
            (
                str(rule),
                f"change({rule.name})" if reference is not None and rule.kind == "value" else rule.name,
                rule.bound,
                1 if rule.is_floor else -1,
                "models" if rule.kind == "change" or reference is not None else aspect_of(rule.metric),
            )
            for rule in parse_rules(rules)
        ],
        schema={"rule": pl.String, "measure": pl.String, "bound": pl.Float64, "side": pl.Int64, "aspect": pl.String},
        orient="row",
    )
    keys = ["model", *frames.keys_of(data)]
    sizes = frames.sizes(data).select(
        *keys, is_hidden=is_under(pl.col("labelled"), min_cell) | is_under(pl.col("rows"), min_cell)
    )
    placed = checks.join(sizes, keys, "left", nulls_equal=True, maintain_order="left")
    placed = placed.with_columns(place=frames.place_of(data, checks, keys))
    # The verdict on a few rows would give their labels away, so it is counted without its place.
    is_hidden = pl.col("is_hidden").fill_null(False) & (pl.col("place") != "")
    placed = hidden(placed, is_hidden, min_cell).with_columns(
        pl.when(~is_hidden).then(pl.col(keys[1:])).name.keep(),
        place=pl.when(is_hidden).then(pl.lit(f"a group of under {min_cell} rows")).otherwise("place"),
    )
    joined = placed.join(terms.unique("rule", maintain_order=True), on="rule", maintain_order="left")
    return worst_first(joined, rules).with_row_index("rank")
