"""The frames that charts are drawn from, for `Evaluation.plot` and the report alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, TypeVarTuple

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.data.periods import periods
from fourfold.inference.core.methods import ANALYTIC, Method
from fourfold.metrics.catalog import FACTS
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.tables.curves import PERCENTS, decision_table
from fourfold.tables.estimates import metrics_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.smooth import calibration_curve_table
from fourfold.tables.table import Frame

FEWEST_ROWS, FEWEST_OF_A_CLASS = 30, 10
# Where an axis of probabilities may end. Rare events would crowd into a corner of the unit square.
ROUND_TOPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_NARROW_BINS = 50
Arguments = TypeVarTuple("Arguments")


def collected(table: Callable[[Dataset, *Arguments], Frame], data: Dataset, *arguments: *Arguments) -> pl.DataFrame:
    """In memory, with the `by` columns under their internal names, which collide with nothing that charts add.

    The notes are still data: see `inference.notes`.
    """
    return table(replace(data, names_keys=False, words_notes=False), *arguments).lazy().collect()


def keys_of(data: Dataset) -> list[str]:
    return [*data.by, *(("slice", "segment") if data.sliced else ())]


def place_of(data: Dataset, table: pl.DataFrame, keys: Sequence[str]) -> pl.Expr:
    """Each row's group and segment in words; empty for the whole population."""
    words = [pl.lit(f"{data.spec.name(key)}: ") + segment_names(table, [key]) for key in data.by if key in keys]
    if "segment" in keys:
        words.append(pl.when(pl.col("slice") != "overall").then(pl.col("slice") + ": " + pl.col("segment")))
    return pl.concat_str(words, separator=", ", ignore_nulls=True) if words else pl.lit("")


def estimates(
    data: Dataset,
    metrics: Sequence[Metric[...]],
    method: Method | None = ANALYTIC,
    folds: Literal["mean", "pooled"] = "mean",
) -> pl.DataFrame:
    """The table of metrics, with `is_small` where a group has few rows or few of one class, and `is_estimated`.

    `labelled` is always there, and `positives` is null without labels.
    """
    table = collected(metrics_table, data, list(metrics), method, folds)
    if not data.design.has_labels:
        table = table.with_columns(positives=pl.lit(None, pl.Int64), labelled=0)
    elif "labelled" not in table.columns:
        table = table.with_columns(labelled="rows")
    rows, labelled, positives = pl.col("rows"), pl.col("labelled"), pl.col("positives")
    rarer = pl.min_horizontal(positives, labelled - positives)
    reads_label = pl.col("metric").is_in([each.name for each in metrics if definition_of(each).reads_label])
    has_few_labels = (labelled < FEWEST_ROWS) | ((rarer < FEWEST_OF_A_CLASS) & (rarer.max() > 0))
    return table.with_columns(
        is_small=(rows < FEWEST_ROWS) | (has_few_labels & reads_label).fill_null(False),
        is_estimated=reads_label & (labelled < rows) & pl.col("estimate").is_not_null(),
    )


def sizes(data: Dataset) -> pl.DataFrame:
    """The same for a table that is wanted only for its groups and their `rows`."""
    return estimates(data, [FACTS["rows"]], None)


def decision(
    data: Dataset, thresholds: object, chances: Sequence[float] = PERCENTS, interval: bool = False
) -> pl.DataFrame:
    """With each threshold as the probability that it stands for."""
    table = collected(decision_table, data, thresholds, chances, interval)
    chance = pl.coalesce(
        pl.when(pl.col("model") == model).then(scoring.probability(scoring.oriented(pl.col("threshold"))))
        for model, scoring in data.scorings.items()
    )
    return table.with_columns(threshold=chance).filter(pl.col("threshold").is_between(0, 1))


def smooth(data: Dataset, least: int = 1) -> pl.DataFrame:
    """The smooth calibration curve, and below it rows that give the scores' distribution as `share` in narrow bins.

    If each point must rest on at `least` so many rows, that leaves out the rates at exactly 0 and 1, and thin bins.
    """
    curve = collected(calibration_curve_table, data).drop_nulls("observed")
    curve = curve.filter(pl.col("predicted").is_between(0, 1, "none")) if least > 1 else curve
    top = next(top for top in (*ROUND_TOPS, 1) if all(curve["predicted"] <= top))
    edges = sorted({*(top * step / _NARROW_BINS for step in range(_NARROW_BINS + 1)), 1})
    keys = ["model", *keys_of(data)]
    bins = collected(calibration_table, data, edges, "uniform").filter(
        pl.col("bin_lower") < top, pl.col("rows") >= least
    )
    shares = bins.select(*keys, "bin_lower", "bin_upper", share=pl.col("rows") / pl.col("rows").sum().over(keys))
    return pl.concat(
        [curve, shares.join(curve, on=keys, how="semi", nulls_equal=True, maintain_order="left")], how="diagonal"
    )


def is_placed(values: pl.Series) -> pl.Series:
    """A missing number or date has no place on an axis; a missing category has."""
    if values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Datetime):
        return values.is_finite().fill_null(False) if values.dtype.is_float() else values.is_not_null()
    return pl.repeat(True, len(values), eager=True)


def along(table: pl.DataFrame, column: str, most: int) -> tuple[pl.DataFrame, str]:
    """Estimates at the last `most` values of a `by` column, as `position` and `at`, and a caption for the rest.

    The position is the date or number itself; or else the value as text. Either way the rows are in time's order.
    """
    placed = table.filter(is_placed(table[column]))
    remarks = ["Rows without a value are left out."] * (placed.height < table.height)
    order = periods(placed[column], "")
    values = pl.concat([order.values, placed[column].filter(placed[column].is_null()).head(1)]).to_frame(column)
    if values.height > most:
        remarks.append(f"The last {most:,} of {values.height:,} values.")
    position = pl.col(column) if _is_measured(order.values) else segment_names(values, [column])
    placed_values = values.with_columns(position=position, at=segment_names(values, [column])).tail(most)
    kept = placed_values.join(placed, on=column, nulls_equal=True, maintain_order="left_right")
    return kept.with_columns(is_ordered=order.is_ordered).drop(column), " ".join(remarks)


def _is_measured(values: pl.Series) -> bool:
    """Whether distances between the values mean something. Those from 202552 to 202601 do not."""
    is_code = values.dtype.is_integer() and all(1900 <= int(str(value)[:4]) < 2200 and value > 9999 for value in values)
    return (values.dtype.is_numeric() and not is_code) or values.dtype in (pl.Date, pl.Datetime)
