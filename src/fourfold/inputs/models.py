"""The models of an evaluation: their names, their scales and their columns of scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import polars as pl

from fourfold.errors import InputError, refusal, suggestion
from fourfold.inputs import rules
from fourfold.inputs.columns import Column, Field, expanded, find
from fourfold.inputs.limits import MODELS
from fourfold.inputs.options import choice
from fourfold.inputs.scores import as_numbers
from fourfold.inputs.scoring import Direction, Scale, Scoring

Scores: TypeAlias = Column | Sequence[Column] | Mapping[str, Column]
Scales: TypeAlias = Scale | Mapping[str, Scale]
Directions: TypeAlias = Direction | Mapping[str, Direction]
# In long data with a scale for each model, the scores of those models that give probabilities.
PROBABILITIES = "probabilities"
CROSS = " × "
MISSING_KEY = "(missing)"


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


def named_scores(schema: pl.Schema, score: Scores) -> dict[str, Field]:
    if isinstance(score, Mapping):
        named = [(key_text(name), find(schema, column, "score")) for name, column in score.items()]
    else:
        fields = [find(schema, column, "score") for column in expanded(schema, score, "score")]
        named = [(str(field.name), field) for field in fields]
    if not named:
        raise refusal("{`score`} is empty. Name at least one column.")
    MODELS.enforce(len(named))
    names = [name for name, _ in named]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f'Two scores are named {repeated!r}. Name them in a mapping: score={{"a": ..., "b": ...}}.')
    return dict(named)


def resolved_scales(scale: Any, scores: Mapping[str, Field], is_long: bool) -> Scales:
    """One scale if the models share it. A rating is raw whatever is given, and a decision needs none."""
    if isinstance(scale, Mapping):
        scale = {
            key_text(name) if is_long else require_model(name, "scale", list(scores)): scale[name] for name in scale
        }
    for each in scale.values() if isinstance(scale, Mapping) else [scale]:
        Scoring.of(each, pl.Float64())
    if is_long:
        return "raw" if any(field.dtype == pl.Enum for field in scores.values()) else scale
    own = {name: Scoring.of(scale_of(scale, name), field.dtype) for name, field in scores.items()}
    first, *others = {each.scale: None for each in own.values() if not each.is_decision} or [scale_of(scale, "")]
    return {name: each.scale for name, each in own.items()} if others else first


def scale_of(scale: Scales, model: str | None) -> Scale:
    """Without a `model`, what can be said of all."""
    if not isinstance(scale, Mapping):
        return scale
    return "raw" if model is None else scale.get(model, "probability")


def resolved_directions(direction: Any, models: Sequence[str], is_long: bool) -> Directions:
    """One direction if the models share it."""
    if not isinstance(direction, Mapping):
        return cast(Direction, choice("direction", direction, ("higher", "lower")))
    named = {
        key_text(name) if is_long else require_model(name, "direction", models): choice(
            "direction", each, ("higher", "lower")
        )
        for name, each in direction.items()
    }
    lower: dict[str, Direction] = {name: "lower" for name, each in named.items() if each == "lower"}
    return "lower" if not is_long and len(lower) == len(models) else lower or "higher"


def direction_of(direction: Directions, model: str | None) -> Direction:
    return direction.get(model or "", "higher") if isinstance(direction, Mapping) else direction


def score_inputs(
    named: Mapping[str, Field], inputs: Mapping[str, Field], scale: Scales, positive: object, may_be_missing: bool
) -> Iterator[tuple[str, Field]]:
    label = inputs["label"]

    def checked(field: Field, scale: Scale) -> Field:
        return replace(field, role=rules.role_of("score", field.name, field.dtype, may_be_missing, positive, scale))

    for index, (name, field) in enumerate(named.items()):
        numbers = as_numbers(field, label, positive)
        score = checked(numbers, scale_of(scale, None if "model" in inputs else name))
        yield f"score {index}", replace(score, dtype=field.dtype) if field.dtype == pl.Enum else score
        if "model" in inputs and isinstance(scale, Mapping):
            others = [model for model, each in scale.items() if each != "probability"]
            own = pl.when(inputs["model"].expr.cast(pl.String).is_in(others)).then(0.5).otherwise(numbers.expr)
            yield PROBABILITIES, checked(Field(field.name, own.cast(pl.Float64), pl.Float64()), "probability")
