"""The pandera schema of a table of predictions, for users' own pipelines."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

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

    Its error is both an `InputError` and pandera's `SchemaError`.

    >>> ff.input_schema(label="y", score="p").validate(pl.LazyFrame({"y": [0, 1], "p": [0.2, 3.0]}))
    Traceback (most recent call last):
    fourfold...: Score 'p' must be a probability in [0, 1], but holds 3. For a ranking score pass scale="raw".
    """
    from fourfold.inputs.schema import schema_of  # pandera takes as long to import as Polars.

    drop = choice("missing", missing, ("raise", "drop")) == "drop"
    Scoring.of(scale, pl.Float64())
    roles: list[tuple[str, object, Callable[..., rules.Role]]] = [
        ("label", label, partial(rules.label_role, positive=positive)),
        *(("score", name, partial(rules.score_role, scale=scale)) for name in entries(score) or [score]),
        ("weight", weight, rules.weight_role),
        ("frequency", frequency, rules.frequency_role),
    ]
    columns: dict[str, tuple[str, Callable[[pl.DataType], rules.Role]]] = {}
    for argument, name, role in roles:
        if isinstance(name, str):
            columns[name] = (argument, partial(role, name, may_be_missing=drop))
        elif name is not None or argument in ("label", "score"):
            raise InputError(f"A schema describes columns, so `{argument}` takes a name, not {type(name).__name__}.")
    return schema_of(columns)
