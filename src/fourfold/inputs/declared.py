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
    """Would `evaluate` accept these columns? Gives the pandera schema that it holds them to, for your own pipeline.

    Unlike pandera's default, it checks the values of a LazyFrame too, and reads those columns to do so. Its error is
    both an `InputError` and pandera's `SchemaError`. With `lazy=True` it is a `SchemaErrors` as well, whose
    `failure_cases` name every row at fault.

    `to_json` and `to_yaml` keep the rules. They load only in a process that has called this function, and then as a
    plain pandera schema, which checks no values of a LazyFrame.

    Args:
        label: The name of the column of true classes.
        score: The name of one score column, or of several.
        positive: The positive label, unless it is True or 1.
        scale: What the scores are: "probability", "logit" or "raw".
        weight: The name of a column of weights.
        frequency: The name of a column that says how many rows each row stands for.
        missing: With "drop", missing values pass.

    Returns:
        A pandera `DataFrameSchema` with one check for each rule.

    Examples:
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
