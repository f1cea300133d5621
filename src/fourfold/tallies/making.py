"""`tally`: evaluate more rows than fit in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.errors import say
from fourfold.inputs.columns import Classes, Column
from fourfold.inputs.design import Design, Feature
from fourfold.inputs.limits import DIGITS
from fourfold.inputs.models import Directions, Scales, Scores
from fourfold.inputs.options import MissingOrEstimate, whole
from fourfold.inputs.rules import Positive
from fourfold.inputs.spec import Slices
from fourfold.progress import progress


def tally(
    data: Any,
    *,
    label: Column | Mapping[Any, Column] | None = None,
    score: Scores | Classes | Mapping[str, Classes],
    by: Column | Sequence[Column] = (),
    slices: Slices = (),
    positive: Positive | None = None,
    scale: Scales = "probability",
    threshold: float | Mapping[str, float] | None = None,
    inclusive: bool = True,
    weight: Column | None = None,
    frequency: Column | None = None,
    cluster: Column | None = None,
    model: Column | None = None,
    row_id: None = None,
    missing: MissingOrEstimate = "raise",
    digits: int | None = None,
    direction: Directions = "higher",
    fold: Column | Sequence[Column] = (),
    prevalence: float | None = None,
) -> pl.DataFrame:
    """Reduce more rows than fit in memory to a small frame, inside the engine that holds them.

    The roles are those of `evaluate`, and bad input is refused in the same way. All models are tallied in one query.

    Args:
        data: What `evaluate` takes; a DuckDB relation, with the extra `duckdb`; or a Spark DataFrame, with the extra
            `spark`. In those two, columns are names or selectors, and not other expressions.
        label: The true class.
        score: One column or several. Only Polars can tally `ff.classes`, which then gives no confusion matrix, and
            averages without intervals.
        by: Columns that split every result.
        slices: Columns whose segments are shown beside the whole. A tally grows with the combinations that occur, so
            tally unrelated slices apart. Give `ff.bands` fixed edges, or the tallies will not merge.
        positive: The positive label, unless it is True or 1.
        scale: What the scores are.
        threshold: A number, or a mapping by model.
        inclusive: Whether a score equal to the threshold is flagged.
        weight: A sampling or importance weight.
        frequency: How many identical rows each row stands for.
        cluster: Marks rows that are not independent. The tally is only small if the clusters are large.
        model: In long data, the column that names the model.
        row_id: Refused, since a tally keeps no single rows.
        missing: Whether a missing value raises an error or drops its row; or "estimate" for missing labels.
        digits: Without it the tally is exact. From 1 to 6, it pools the scores that agree to so many significant
            digits, and the tally stops growing with the rows.
        direction: Whether a "higher" or a "lower" score means positive.
        fold: The fold of a cross-validation. With repeats, tables that pool the folds need the rows.
        prevalence: The share of positives in the population, if the classes were sampled apart.

    Returns:
        A Polars frame, to keep as Parquet and to pass to `ff.from_tally`.

    Examples:
        >>> monday = ff.tally({"y": [0, 1], "p": [0.1, 0.35]}, label="y", score="p")
        >>> tuesday = ff.tally({"y": [0, 1], "p": [0.4, 0.8]}, label="y", score="p")
        >>> ff.from_tally([monday, tuesday]).metrics("roc_auc")["estimate"].item()
        0.75
    """
    given = dict(locals()) | {"proxy": None}
    from fourfold.tallies.cells import tally_of
    from fourfold.tallies.engines import selected

    for argument in ("row_id", "threshold"):
        if isinstance(given[argument], str | list | tuple | pl.Expr | pl.DataFrame | pl.LazyFrame):
            Design(is_tally=True).require(Feature.OTHER_COLUMNS, say("A column as {:option}", argument))
    if digits is not None:
        DIGITS.enforce(digits := whole("digits", digits, 1))
    spec, rows = selected(data, given)
    if isinstance(spec.threshold, pl.DataFrame):
        Design(is_tally=True).require(Feature.OTHER_COLUMNS, say("A {`threshold`} for each class"))
    with progress("Tallying"):
        return tally_of(rows, spec, digits)
