"""The frames that charts are drawn from, for `Evaluation.plot` and the report alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVarTuple

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.inference.measure import ANALYTIC, Method
from fourfold.metrics.declaration import Metric
from fourfold.tables.curves import PERCENTS, decision_table
from fourfold.tables.estimates import metrics_table
from fourfold.tables.plan import Frame

FEWEST_ROWS, FEWEST_OF_A_CLASS = 30, 10
Arguments = TypeVarTuple("Arguments")


def held(table: Callable[[Dataset, *Arguments], Frame], data: Dataset, *arguments: *Arguments) -> pl.DataFrame:
    """In memory, with the `by` columns under their internal names, which collide with nothing that charts add."""
    return table(replace(data, names_keys=False), *arguments).lazy().collect()


def keys_of(data: Dataset) -> list[str]:
    return [*data.by, *(("slice", "segment") if data.sliced else ())]


def place_of(data: Dataset, table: pl.DataFrame, keys: Sequence[str]) -> pl.Expr:
    """Each row's group and segment in words; empty for the whole population."""
    words = [pl.lit(f"{data.spec.name(key)}: ") + segment_names(table, [key]) for key in data.by if key in keys]
    if "segment" in keys:
        words.append(pl.when(pl.col("slice") != "overall").then(pl.col("slice") + ": " + pl.col("segment")))
    return pl.concat_str(words, separator=", ", ignore_nulls=True) if words else pl.lit("")


def estimates(data: Dataset, metrics: Sequence[Metric[...]], method: Method | None = ANALYTIC) -> pl.DataFrame:
    """The table of metrics, with `is_small` where a group has few rows, or few of one class."""
    rows, positives = pl.col("rows"), pl.col("positives")
    rarer = pl.min_horizontal(positives, rows - positives)
    is_small = (rows < FEWEST_ROWS) | ((rarer < FEWEST_OF_A_CLASS) & (rarer.max() > 0))
    return held(metrics_table, data, list(metrics), method).with_columns(is_small=is_small)


def decision(data: Dataset, thresholds: object, chances: Sequence[float] = PERCENTS) -> pl.DataFrame:
    """With each threshold as the probability that it stands for."""
    table = held(decision_table, data, thresholds, chances)
    chance = pl.coalesce(
        pl.when(pl.col("model") == model).then(scoring.probability(scoring.oriented(pl.col("threshold"))))
        for model, scoring in data.scorings.items()
    )
    return table.with_columns(threshold=chance).filter(pl.col("threshold").is_between(0, 1))


def is_placed(values: pl.Series) -> pl.Series:
    """A missing number or date has no place on an axis; a missing category has."""
    if values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Datetime):
        return values.is_finite().fill_null(False) if values.dtype.is_float() else values.is_not_null()
    return pl.repeat(True, len(values), eager=True)


def along(table: pl.DataFrame, column: str, most: int) -> tuple[pl.DataFrame, str]:
    """Estimates at the last `most` values of a `by` column, as `position` and `at`, and a caption for the rest."""
    placed = table.filter(is_placed(table[column]))
    remarks = ["Rows without a value are left out."] * (placed.height < table.height)
    values = placed.select(pl.col(column).unique().sort(nulls_last=True))
    if values.height > most:
        remarks.append(f"The last {most:,} of {values.height:,} values.")
    kept = values.tail(most).join(placed, on=column, nulls_equal=True, maintain_order="left_right")
    return kept.with_columns(position=column, at=segment_names(kept, [column])).drop(column), " ".join(remarks)
