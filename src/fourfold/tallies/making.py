"""`tally`: evaluate more rows than fit in memory."""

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
    """Reduce rows to a small frame, inside the engine that holds them: Polars, DuckDB or Spark.

    The roles are those of `evaluate`. Without `digits` the tally is exact. With them, scores that agree
    to that many significant digits are pooled, and its size stops growing with the rows.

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
    return tally_of(rows, spec, digits)
