"""`tally`: evaluate more rows than fit in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.errors import refusal
from fourfold.inputs.classes import has_classes
from fourfold.inputs.columns import Column
from fourfold.inputs.limits import DIGITS
from fourfold.inputs.models import Scales, Scores
from fourfold.inputs.options import MissingOrEstimate, whole
from fourfold.inputs.rules import Positive
from fourfold.inputs.scoring import Direction
from fourfold.inputs.spec import COLUMN_ARGUMENTS, Slices, Spec


def tally(
    data: Any,
    *,
    label: Column | None = None,
    score: Scores,
    by: Column | Sequence[Column] = (),
    slices: Slices = (),
    positive: Positive | None = None,
    scale: Scales = "probability",
    threshold: float | Mapping[str, float] | None = None,
    inclusive: bool = True,
    weight: Column | None = None,
    frequency: Column | None = None,
    cluster: None = None,
    model: Column | None = None,
    row_id: None = None,
    missing: MissingOrEstimate = "raise",
    digits: int | None = None,
    direction: Direction = "higher",
) -> pl.DataFrame:
    """Reduce rows to a small frame, inside the engine that holds them: Polars, DuckDB or Spark.

    The roles are those of `evaluate`. Without `digits` the tally is exact. With them, scores that agree
    to that many significant digits are pooled, and its size stops growing with the rows.

    >>> monday = ff.tally({"y": [0, 1], "p": [0.1, 0.35]}, label="y", score="p")
    >>> tuesday = ff.tally({"y": [0, 1], "p": [0.4, 0.8]}, label="y", score="p")
    >>> ff.from_tally([monday, tuesday]).metrics("roc_auc")["estimate"].item()
    0.75
    """
    given = dict(locals()) | {"fold": None}
    if has_classes(score):
        raise refusal("A tally cannot hold {`ff.classes`}. Tally one class against the rest, or evaluate the rows.")
    from fourfold.tallies.cells import tally_of
    from fourfold.tallies.engines import engine_of

    for argument in ("cluster", "row_id", "threshold"):
        if isinstance(given[argument], str | pl.Expr | pl.DataFrame | pl.LazyFrame):
            raise refusal("A column as {:option} needs the rows, which a tally lacks. Use ff.evaluate.", argument)
    if digits is not None:
        DIGITS.enforce(digits := whole("digits", digits, 1))
    schema, select = engine_of(data, {name: given[name] for name in COLUMN_ARGUMENTS})
    spec = Spec.resolve(schema, given)
    return tally_of(select(spec), spec, digits)
