"""Which column plays which part, and the options, resolved against the table before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, cast

import polars as pl

from fourfold.errors import PYTHON, InputError, Message, Wording, refusal, suggestion
from fourfold.inputs import rules
from fourfold.inputs.columns import Column, Field, entries, find, find_key
from fourfold.inputs.limits import MODELS
from fourfold.inputs.options import Missing, choice, number
from fourfold.inputs.scoring import Scale, Scoring

Scores: TypeAlias = Column | Sequence[Column] | Mapping[str, Column]
Slices: TypeAlias = Column | Sequence[Column | tuple[Column, ...]]
Thresholds: TypeAlias = float | Column | Mapping[str, float] | pl.DataFrame | pl.LazyFrame

_INTERNAL_NAMES = {"weight": "weight", "frequency": "count", "cluster": "cluster", "model": "model", "row_id": "row id"}
COLUMN_ARGUMENTS = ("label", "score", "by", "slices", "threshold", *_INTERNAL_NAMES)
CROSS = " × "
MISSING_KEY = "(missing)"


@dataclass(frozen=True, eq=False)
class Spec:
    # By internal name: label, weight, count, cluster, model, row id, threshold, score <n>, by <n>, slices <n>.
    inputs: Mapping[str, Field]
    # For each score column, its internal name; for long data, the one column that serves every model.
    scores: Mapping[str, str]
    by: Sequence[str]
    slices: Mapping[str, Sequence[str]]
    scale: Scale
    inclusive: bool
    threshold: Any
    missing: Missing
    positive: rules.Positive | None
    level: float
    # The rows come from tallies, which pooled their scores to `digits` if at all.
    is_tally: bool = False
    digits: int | None = None
    # Who reads the notes in the tables.
    wording: Wording = PYTHON

    @classmethod
    def resolve(cls, schema: pl.Schema, given: Mapping[str, Any]) -> Self:
        """`given` holds the arguments of `evaluate`."""
        drop = choice("missing", given["missing"], ("raise", "drop")) == "drop"
        scale, threshold, positive = given["scale"], given["threshold"], rules.plain(given["positive"])
        scoring = Scoring.of(scale, pl.Float64(), given["inclusive"])
        named = _named_scores(schema, given["score"])
        scores = {name: f"score {index}" for index, name in enumerate(named)}
        found = {"label": ("label", find(schema, given["label"], "label"))}
        found |= {scores[name]: ("score", field) for name, field in named.items()}
        for argument, internal in _INTERNAL_NAMES.items():
            if given[argument] is not None:
                finder = find if argument in ("weight", "frequency") else find_key
                found[internal] = argument, finder(schema, given[argument], argument)
        inputs = {
            internal: replace(field, role=rules.role_of(argument, field.name, field.dtype, drop, positive, scale))
            for internal, (argument, field) in found.items()
        }
        if "model" in inputs and len(scores) > 1:
            raise refusal("With {`model`}, give one {`score`} column: the rows of each model lie below one another.")
        if "model" not in inputs and "row id" in inputs:
            raise refusal("{`row_id`} pairs the rows of long data, so it needs {`model`}. Leave it out for wide data.")
        if isinstance(threshold, Mapping):
            threshold = {key_text(name): value for name, value in threshold.items()}
        if isinstance(threshold, str | pl.Expr):
            inputs["threshold"] = option_input(schema, "threshold", threshold, scale)
        else:
            _check_threshold(threshold, scoring, None if "model" in inputs else list(scores))
        by = by_inputs(schema, given["by"])
        keys, slices = slice_inputs(schema, given["slices"], "slices")
        level = number("level", given.get("level", 0.95), 0, 1)
        options = scale, scoring.inclusive, threshold, given["missing"], positive, level
        return cls(inputs | by | keys, scores, list(by), slices, *options)

    @property
    def label(self) -> rules.LabelRole:
        return cast(rules.LabelRole, self.inputs["label"].role)

    @property
    def is_long(self) -> bool:
        return "model" in self.inputs

    def name(self, internal: str) -> str | None:
        """What the user calls a column, if they gave it."""
        return self.inputs[internal].name if internal in self.inputs else None

    @property
    def is_weighted(self) -> bool:
        return "weight" in self.inputs

    @property
    def scorings(self) -> list[Scoring]:
        """Each way of scoring that occurs, as far as is known before reading rows."""
        return [self.scoring(None if self.is_long else model) for model in self.scores]

    def require_rows(self, purpose: str | Message) -> None:
        if self.is_tally:
            raise refusal("{} needs the rows, which a tally does not keep. Evaluate the rows.", purpose)

    def scoring(self, model: str | None) -> Scoring:
        """How to read one model's scores; with no `model`, what can be said of every model of long data."""
        dtype = self.inputs["score 0" if self.is_long else self.scores[str(model)]].dtype
        scoring = Scoring.of(self.scale, dtype, self.inclusive)
        if isinstance(self.threshold, str | pl.Expr | pl.DataFrame | pl.LazyFrame):
            return scoring.at(pl.col("threshold"))
        if not isinstance(self.threshold, Mapping):
            return scoring.at(self.threshold)
        if model is not None and model not in self.threshold and not scoring.is_decision:
            raise refusal("{`threshold`} has no entry for the model {!r}. Give one for every model.", model)
        return scoring.at(pl.col("threshold") if model is None else self.threshold.get(model))


def option_input(schema: pl.Schema, option: str, column: Column, scale: Scale = "raw") -> Field:
    found, argument = find(schema, column, option), "threshold" if option == "threshold" else "price"
    return replace(found, role=rules.role_of(argument, found.name, found.dtype, scale=scale))


def slice_inputs(schema: pl.Schema, slices: object, argument: str) -> tuple[dict[str, Field], dict[str, list[str]]]:
    """Return the columns to read, and for each slice's name the internal columns that it crosses."""
    inputs: dict[str, Field] = {}
    crossings: dict[str, list[str]] = {}
    for entry in entries(slices):
        fields = [find_key(schema, column, argument) for column in entries(entry)]
        name = CROSS.join(field.name for field in fields)
        if not fields or len({field.name for field in fields}) < len(fields):
            raise refusal(
                "Each entry of {:option} is a column or a tuple of different columns, not {!r}.", argument, entry
            )
        if name in crossings or name == "overall":
            raise refusal(
                "{:option} would have two slices named {!r}. Drop one, or rename it with .alias().", argument, name
            )
        crossings[name] = []
        for field in fields:
            same = (internal for internal, known in inputs.items() if known.expr.meta.eq(field.expr))
            internal = next(same, f"{argument} {len(inputs)}")
            inputs[internal] = field
            crossings[name].append(internal)
    return inputs, crossings


def key_text(value: object) -> str:
    """The text that stands in a table for a model or a segment with this value. A tuple is a crossing."""
    if isinstance(value, tuple):
        return CROSS.join(map(key_text, value))
    return MISSING_KEY if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def require_model(name: object, argument: str, models: Sequence[str]) -> str:
    text = key_text(name)
    if text not in models:
        raise refusal("{:option} names {!r}, which is not a model. {}", argument, name, suggestion(text, models))
    return text


def _named_scores(schema: pl.Schema, score: Scores) -> dict[str, Field]:
    if isinstance(score, Mapping):
        named = [(key_text(name), find(schema, column, "score")) for name, column in score.items()]
    else:
        named = [(field.name, field) for field in (find(schema, column, "score") for column in entries(score))]
    if not named:
        raise refusal("{`score`} is empty. Name at least one column.")
    for _, field in named:
        if field.dtype in (pl.Array, pl.List):
            pick = f"pl.col({field.name!r}).{'arr' if field.dtype == pl.Array else 'list'}.last()"
            raise InputError(
                f"Score {field.name!r} holds a list in each row. Pick the positive class's entry, as in score={pick}."
            )
    MODELS.enforce(len(named))
    names = [name for name, _ in named]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f'Two scores are named {repeated!r}. Name them in a mapping: score={{"a": ..., "b": ...}}.')
    return dict(named)


def by_inputs(schema: pl.Schema, by: object) -> dict[str, Field]:
    fields = [find_key(schema, column, "by") for column in entries(by)]
    names = [field.name for field in fields]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise refusal("{`by`} has two columns named {!r}. Drop one, or rename it with .alias().", repeated)
    return {f"by {index}": field for index, field in enumerate(fields)}


def _check_threshold(threshold: object, scoring: Scoring, models: Sequence[str] | None) -> None:
    if isinstance(threshold, pl.DataFrame | pl.LazyFrame):
        given = threshold.collect_schema()
        if not {"model", "threshold"} <= set(given):
            raise refusal(
                "A frame given as {`threshold`} needs the columns 'model' and 'threshold', as from choose_threshold."
            )
        rules.role_of("threshold", "threshold", given["threshold"])
        if given.get("feasible", pl.Boolean) != pl.Boolean:
            raise refusal("In a frame given as {`threshold`}, 'feasible' must be Boolean, not {}.", given["feasible"])
    elif isinstance(threshold, Mapping):
        for name, value in threshold.items():
            scoring.checked(value)
            if models is not None:
                require_model(name, "threshold", models)
    else:
        scoring.at(threshold)
