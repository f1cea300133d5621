"""The pandera schema of a table of predictions, for users' own pipelines."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from fourfold.errors import InputError
from fourfold.inputs import rules
from fourfold.inputs.columns import entries
from fourfold.inputs.options import Missing, choice
from fourfold.inputs.scoring import Scale, Scoring

if TYPE_CHECKING:
    from pandera.polars import DataFrameSchema


def input_schema(
    *,
    label: str,
    score: str | Sequence[str],
    positive: rules.Positive | None = None,
    scale: Scale = "probability",
    weight: str | None = None,
    frequency: str | None = None,
    missing: Missing = "raise",
) -> "DataFrameSchema":
    """The pandera schema that `evaluate` holds these columns to. It checks the values of a LazyFrame too.

    Its error is both an `InputError` and pandera's `SchemaError`; with `lazy=True`, a `SchemaErrors` as well.

    >>> ff.input_schema(label="y", score="p").validate(pl.LazyFrame({"y": [0, 1], "p": [0.2, 3.0]}))
    Traceback (most recent call last):
    fourfold...: Score 'p' must be a probability in [0, 1], but holds 3. For a ranking score pass scale="raw".
    """
    from fourfold.inputs.schema import InputSchema, column_for  # pandera takes as long to import as Polars.

    drop = choice("missing", missing, ("raise", "drop")) == "drop"
    Scoring.of(scale, pl.Float64())
    given = [("label", label), *(("score", name) for name in entries(score) or [score])]
    columns: dict[str, Any] = {}
    for argument, name in (*given, ("weight", weight), ("frequency", frequency)):
        if isinstance(name, str):
            column = column_for(argument, name, drop, rules.plain(positive) if argument == "label" else None, scale)
            # A column that plays two roles keeps the rules of both.
            column.checks = [*(columns[name].checks if name in columns else ()), *column.checks]
            columns[name] = column
        elif name is not None or argument in ("label", "score"):
            raise InputError(f"A schema describes columns, so `{argument}` takes a name, not {type(name).__name__}.")
    return InputSchema(columns, name="predictions")
