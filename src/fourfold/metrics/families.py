"""The four families of metric: what a formula receives, and how it becomes a Polars expression."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Concatenate, TypeAlias, cast

import numpy as np
import polars as pl

from fourfold.counts.blocks import runs_of_groups
from fourfold.counts.cells import CELLS, cell_masks, cell_sums, threshold_value
from fourfold.counts.steps import ROWS_IN_A_PART, Steps, steps
from fourfold.data.sample import LABEL, SCORE, Floats, Sample, defined, floats, nullable
from fourfold.errors import InputError
from fourfold.inputs.columns import Column
from fourfold.inputs.rules import ArrayName
from fourfold.inputs.scoring import Scale, Scoring, expit
from fourfold.metrics.declaration import (
    Definition,
    Metric,
    P,
    column_options,
    definition_of,
    obstacle,
    own_options,
    shared_options,
    value_column,
)
from fourfold.metrics.direct import plain_columns
from fourfold.metrics.guard import Aggregation, Columns, guarded

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Counts:
    """What a threshold metric is computed from: four Float64 expressions, and the threshold as a probability."""

    tp: pl.Expr
    fp: pl.Expr
    fn: pl.Expr
    tn: pl.Expr
    threshold: pl.Expr

    @property
    def total(self) -> pl.Expr:
        return self.tp + self.fp + self.fn + self.tn


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a loss is computed from, row by row: the label `y` as 0.0 or 1.0, and the `score` on its `scale`."""

    y: pl.Expr
    score: pl.Expr
    scale: Scale

    @property
    def p(self) -> pl.Expr:
        """The probability of the positive class."""
        return expit(self.score) if self.scale == "logit" else self.score


ThresholdFormula: TypeAlias = Callable[Concatenate[Counts, P], pl.Expr]
LossFormula: TypeAlias = Callable[Concatenate[Prediction, P], pl.Expr]


def threshold_metric(
    *, best: float | None = None, bounds: tuple[float, float] = UNBOUNDED
) -> Callable[[ThresholdFormula[P]], Metric[P]]:
    """Declare a metric of your own as a formula of the four counts. It then works wherever a built-in does.

    It gets an interval too. A result that is not finite, such as 0 / 0, becomes null. Declaring registers nothing, so
    pass the metric itself, and not its name. End the formula in `**_: Unpack[ff.ThresholdOptions]` for a type checker
    to see the shared options.

    Args:
        best: The value of a perfect model, if there is one.
        bounds: The least and the greatest value. Intervals stay within them.

    Returns:
        A decorator for a function from `ff.Counts`, and any options of its own, to a Polars expression.

    Examples:
        >>> @ff.threshold_metric(best=0, bounds=(0, 1))
        ... def false_discovery_rate(c: ff.Counts) -> pl.Expr:
        ...     return c.fp / (c.tp + c.fp)
        >>> pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.8, 0.2]}).select(false_discovery_rate("y", "p")).item()
        0.5
    """
    return declare_threshold(best=best, bounds=bounds)


def loss_metric(
    *, best: float | None = 0, bounds: tuple[float, float] = UNBOUNDED, probability: bool = True
) -> Callable[[LossFormula[P]], Metric[P]]:
    """Declare a metric of your own as the mean of a loss for each row. It then works wherever a built-in does.

    End the formula in `**_: Unpack[ff.LossOptions]` for a type checker to see the shared options.

    Args:
        best: The value of a perfect model, if there is one.
        bounds: The least and the greatest value. Intervals stay within them.
        probability: Whether it needs probabilities. If not, it takes any finite score.

    Returns:
        A decorator for a function from `ff.Prediction`, and any options of its own, to a Polars expression.

    Examples:
        >>> @ff.loss_metric(bounds=(0, 1))
        ... def absolute_error(row: ff.Prediction) -> pl.Expr:
        ...     return (row.y - row.p).abs()
        >>> pl.DataFrame({"y": [1, 0], "p": [0.75, 0.5]}).select(absolute_error("y", "p")).item()
        0.375
    """
    return declare_loss(best=best, bounds=bounds, needs="probability" if probability else "score")


def declare_threshold(**traits: Any) -> Callable[[ThresholdFormula[P]], Metric[P]]:
    traits = {"needs": "decision", "bounds": (0, 1), **traits}
    return lambda formula: Metric(Definition(formula, "threshold", express=_express, compute=_computed, **traits))


def declare_arithmetic(**traits: Any) -> Callable[[ThresholdFormula[P]], Metric[P]]:
    return declare_threshold(is_arithmetic=True, **traits)


def declare_loss(**traits: Any) -> Callable[[LossFormula[P]], Metric[P]]:
    traits = {"needs": "probability", "best": 0, **traits}
    return lambda formula: Metric(Definition(formula, "loss", express=_express, compute=_computed, **traits))


def declare_ranking(**traits: Any) -> Callable[[Callable[Concatenate[Steps, P], pl.Expr]], Metric[P]]:
    traits = {"needs": "score", "best": 1, "bounds": (0, 1), **traits}
    return lambda formula: Metric(Definition(formula, "ranking", express=_express, compute=_computed, **traits))


def declare_calibration(**traits: Any) -> Callable[[Callable[Concatenate[Sample, P], Floats]], Metric[P]]:
    traits = {"needs": "probability", **traits}
    return lambda formula: Metric(Definition(formula, "calibration", express=_express, compute=_computed, **traits))


def count_value(
    metric: Metric[...], cells: Mapping[str, pl.Expr], threshold: pl.Expr, prices: Mapping[str, pl.Expr] | None = None
) -> pl.Expr:
    counts = Counts(**{cell: cells[cell].cast(pl.Float64) for cell in CELLS}, threshold=threshold)
    return defined(_applied(metric, counts, prices or {}))


def row_price(metric: Metric[...], label: pl.Expr, flagged: pl.Expr, prices: Mapping[str, pl.Expr]) -> pl.Expr:
    """What each row adds to a metric whose prices are columns."""
    return count_value(metric, cell_masks(label, flagged), pl.lit(None, pl.Float64), prices)


def row_loss(metric: Metric[...], label: pl.Expr, score: pl.Expr, scale: Scale) -> pl.Expr:
    # A sum would skip a null, and so hide a row whose loss is undefined.
    loss = _applied(metric, Prediction(label.cast(pl.Float64), score, scale), {})
    return loss.cast(pl.Float64).fill_null(math.nan)


def steps_for(metric: Metric[...], sample: Sample) -> Steps:
    if (value := value_column(metric)) is None:
        return steps(sample)
    # The negatives of a run differ in worth, so it matters where in the run a cut falls.
    return steps(sample, {"value": sample.weighted(pl.col(value))}, merge=definition_of(metric).top_of == "positives")


def ranking_value(metric: Metric[...], merged: Steps) -> Floats:
    return ranking_values([metric], merged)[0]


def ranking_values(metrics: Sequence[Metric[...]], merged: Steps) -> list[Floats]:
    formulas = {str(place): _applied(metric, merged, {}) for place, metric in enumerate(metrics)}
    return [np.where(np.isfinite(each), each, np.nan) for each in map(floats, merged.reduce(merged.rows, formulas))]


def _applied(metric: Metric[...], given: object, prices: Mapping[str, pl.Expr]) -> pl.Expr:
    value = definition_of(metric).formula(given, **{**own_options(metric), **prices})
    if not isinstance(value, pl.Expr):
        raise InputError(f"The formula of {metric.name} must return a Polars expression, not {type(value).__name__}.")
    return value


def _options_of(metric: Metric[...]) -> dict[str, Any]:
    own_options(metric)
    return shared_options(metric) | ({"scale": "raw"} if definition_of(metric).needs == "score" else {})


def _express(metric: Metric[...], label: Column, score: Column) -> pl.Expr:
    is_named = isinstance(label, str) and isinstance(score, str)
    return (_remembered if is_named else _expression)(metric, label, score)


def _expression(metric: Metric[...], label: Column, score: Column) -> pl.Expr:
    definition, options = definition_of(metric), _options_of(metric)
    prices = {name: column for name, column in column_options(metric).items() if name in definition.prices}

    def plan(columns: Columns) -> Aggregation:
        if reason := obstacle(metric, columns.scoring):
            raise InputError(reason)
        if definition.family == "loss":
            score = columns.scoring.on_scale(columns.score)
            return _mean_plan(row_loss(metric, columns.label, score, columns.scoring.scale), columns)
        return (_threshold_plan if definition.family == "threshold" else _whole_group_plan)(metric, columns)

    return guarded(label, score, options, prices, plan)


# In a loop over small tables, building the expression is a good part of the time.
_remembered = lru_cache(128, typed=True)(_expression)


def _threshold_plan(metric: Metric[...], columns: Columns) -> Aggregation:
    scoring = columns.scoring
    flagged = scoring.flagged(columns.score)
    if columns.prices:
        return _mean_plan(row_price(metric, columns.label, flagged, columns.prices), columns)
    value = count_value(metric, {cell: pl.col(cell) for cell in CELLS}, scoring.probability(pl.col("threshold")))
    aggregates = cell_sums(columns.label, flagged, columns.valued.tallied) | {"threshold": threshold_value(scoring)}
    return Aggregation(aggregates, lambda groups: groups.with_columns(value=value)["value"], pl.Float64())


def _mean_plan(value: pl.Expr, columns: Columns) -> Aggregation:
    # Either may be a single value, such as a literal; together they have an entry for each row.
    one = (columns.label.is_not_null() & columns.score.is_not_null()).cast(pl.Int64)
    aggregates = {"sum": columns.amount(value).sum(), "mass": columns.amount(one).sum()}
    mean = defined(pl.col("sum") / pl.col("mass"))
    return Aggregation(aggregates, lambda groups: groups.select(mean).to_series(), pl.Float64())


def _whole_group_plan(metric: Metric[...], columns: Columns) -> Aggregation:
    """Hand each group's rows to the code that makes the tables, many groups at a time."""
    rows = {"label": columns.label, "score": columns.score}
    if columns.weight is not None:
        rows["mass"] = columns.weight
    if columns.value is not None:
        rows[str(value_column(metric))] = columns.value
    if columns.kept is not None:
        rows["kept"] = columns.kept
    aggregates = {"rows": pl.struct(column.alias(name) for name, column in rows.items()).implode()}
    return Aggregation(aggregates, partial(_whole_group_values, metric, columns.scoring), pl.Float64())


def _whole_group_values(metric: Metric[...], scoring: Scoring, groups: pl.DataFrame) -> pl.Series:
    """In parts, since overlapping windows can hold many times the rows of their frame."""
    if groups.height <= 1:
        return _values_of_part(metric, scoring, groups)
    borders = np.append(0, groups["rows"].list.len().to_numpy().cumsum(dtype=np.int64))
    return pl.concat(_values_of_part(metric, scoring, groups[part]) for part in runs_of_groups(borders, ROWS_IN_A_PART))


def _values_of_part(metric: Metric[...], scoring: Scoring, groups: pl.DataFrame) -> pl.Series:
    if groups.height == 1:
        rows = groups["rows"].item().struct.unnest()
        if (shortcut := definition_of(metric).shortcut) and rows.columns == ["label", "score"]:
            return pl.Series([shortcut(*rows.get_columns())], dtype=pl.Float64)
        rows = rows.with_columns(group=pl.lit(0, pl.UInt32))
    else:
        rows = groups.select("rows").with_row_index("group").explode("rows").unnest("rows")
    if "kept" in rows.columns:
        rows = rows.filter("kept")
    if "mass" in rows.columns and rows["mass"].min() == 0:
        rows = rows.filter(pl.col("mass") > 0)
    if rows.is_empty():
        return pl.repeat(None, groups.height, dtype=pl.Float64, eager=True)
    return _of_sample(metric, Sample(rows, groups.height, scoring))


def _of_sample(metric: Metric[...], sample: Sample) -> pl.Series:
    if definition_of(metric).family == "ranking":
        return nullable(ranking_value(metric, steps_for(metric, sample)))
    return nullable(definition_of(metric).formula(sample, **own_options(metric)))


def _computed(metric: Metric[...], table: pl.DataFrame) -> float | None:
    if table.schema["score"] == pl.Enum and definition_of(metric).family == "threshold":
        metric = metric.with_options(scale="raw")
    definition, plain = definition_of(metric), plain_columns(table, _options_of(metric))
    if plain is None or obstacle(metric, plain[2]):
        return _number(table.select(_express(metric, ArrayName("label"), ArrayName("score"))))
    label, score, scoring = plain
    if definition.shortcut:
        return definition.shortcut(label, score)
    if definition.family == "threshold":
        flagged = pl.Series([False]) if not scoring.can_flag else scoring.flagged(score)
        cells = {cell: pl.lit(mask.sum()) for cell, mask in cell_masks(label, cast(Any, flagged)).items()}
        return _number(pl.select(count_value(metric, cells, scoring.probability(threshold_value(scoring)))))
    rows = pl.DataFrame([label, score])
    if definition.family == "loss":
        return _number(rows.select(row_loss(metric, LABEL, scoring.on_scale(SCORE), scoring.scale).mean()))
    return _number(_of_sample(metric, Sample(rows.with_columns(group=pl.lit(0, pl.UInt32)), 1, scoring)))


def _number(result: pl.DataFrame | pl.Series) -> float | None:
    value = result.item()
    return float(value) if value is not None and math.isfinite(value) else None
