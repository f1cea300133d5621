"""A model's top class as a binary problem: whether that class is right, and the probability that it was given."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.errors import refusal
from fourfold.inputs.columns import Field
from fourfold.inputs.design import Feature
from fourfold.inputs.models import PROBABILITIES
from fourfold.inputs.rules import role_of
from fourfold.inputs.source import Source
from fourfold.inputs.spec import Spec, no_label

_MODEL, _RIGHT, _CONFIDENCE = "fourfold:model", "fourfold:right", "fourfold:confidence"


def top_label_of(data: Dataset) -> Dataset:
    spec, design = data.spec, data.design
    design.require(Feature.TOP_LABEL, "top_label")
    if design.classes and design.classes.is_multilabel:
        raise refusal("top_label needs classes that exclude one another, but here a row can have several.")
    for scoring in spec.scorings:
        if not scoring.has_probabilities:
            raise refusal("top_label needs probabilities or logits, since its score is the top class's probability.")
    if isinstance(data.source.frame, pl.DataFrame):
        # Faults are then told in the user's own terms.
        data.suspicions()
    inputs = {
        name: each
        for name, each in spec.inputs.items()
        if not name.startswith(("score", "choice", "class", "threshold", PROBABILITIES))
    }
    tops, source = {model: _top(spec, model) for model in spec.scores}, data.source
    (name, (is_right, confidence)), *others = tops.items()
    if others:
        # Each model is right on other rows, so each needs a label of its own: they go below one another.
        rows, model = source.reading(source.names).frame.lazy(), pl.Enum(list(tops))
        parts = (
            rows.with_columns(pl.lit(each, model).alias(_MODEL), top[0].alias(_RIGHT), top[1].alias(_CONFIDENCE))
            for each, top in tops.items()
        )
        stacked = pl.concat(parts)
        source = Source(stacked.collect() if isinstance(source.frame, pl.DataFrame) else stacked)
        inputs["model"] = Field("model", pl.col(_MODEL), model, role_of("model", "model", model))
        name, is_right, confidence = "confidence", pl.col(_RIGHT), pl.col(_CONFIDENCE)
    drops, label = design.missing != "raise", spec.inputs["label"].name
    if design.has_labels:
        inputs["label"] = Field(label, is_right, pl.Boolean(), role_of("label", label, pl.Boolean(), drops))
    else:
        inputs["label"] = no_label(drops)
    role = role_of("score", name, pl.Float64(), drops or bool(design.abstain), scale="probability")
    inputs["score 0"] = Field(name, confidence, pl.Float64(), role)
    binary = replace(design, classes=None, is_long=design.is_long or bool(others), abstain=design.abstain and "exclude")
    spec = replace(
        spec,
        inputs=inputs,
        scores={name: "score 0"},
        by=spec.own_by,
        scale="probability",
        direction="higher",
        threshold=None,
        positive=None,
        design=binary,
        is_top_label=True,
    )
    return Dataset.of(spec, source)


def _top(spec: Spec, model: str) -> tuple[pl.Expr, pl.Expr]:
    """Whether the top class is right, and its probability. Of two classes, the threshold chooses the top one."""
    label, score = spec.inputs["label"], spec.inputs[spec.scores[model]]
    if spec.design.classes:
        is_right = label.expr.struct["choice"] == score.expr.struct["choice"]
        confidence = score.expr.struct["values"].arr.max().cast(pl.Float64)
    else:
        is_by_model = isinstance(spec.scale, Mapping) or isinstance(spec.direction, Mapping)
        scoring = spec.scoring(None if spec.design.is_long else model)
        if isinstance(scoring.threshold, pl.Expr) or (spec.design.is_long and is_by_model):
            raise refusal("top_label needs one {`threshold`}, {`scale`} and {`direction`} for all the rows of a score.")
        inside = scoring.oriented(score.expr.cast(pl.Float64).fill_nan(None))
        is_flagged, chance = scoring.flagged(inside), scoring.probability(inside)
        is_right = pl.when(~spec.label.is_missing(label.expr)).then(
            is_flagged.fill_null(False) == spec.label.value(label.expr)
        )
        confidence = pl.when(is_flagged).then(chance).otherwise(1 - chance)
    return is_right, confidence
