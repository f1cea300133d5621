"""Reduce rows to a tally's cells, in one query for all models."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import narwhals as nw
import polars as pl

from fourfold.counts.reduction import Screen, per_model
from fourfold.inputs.models import PROBABILITIES
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Spec
from fourfold.inputs.stacking import choice_of
from fourfold.metrics.declaration import definition_of
from fourfold.metrics.families import Prediction
from fourfold.metrics.loss import brier, hinge_loss, log_loss
from fourfold.tallies.engines import Remote

# What pooling would blur, and is therefore summed before it.
STORED_LOSSES = (log_loss, brier, hinge_loss)
_LN_10 = math.log(10)
_TINY, _HUGE = 1e-290, 1e290
_SCORE = nw.col("score")


def reduced(selected: Remote, spec: Spec, digits: int | None) -> pl.DataFrame:
    """The checked cells: the Steps of each model, or with `digits` its Cells on a grid and their Moments."""
    screen = Screen(spec, spec.inputs)
    if PROBABILITIES in spec.inputs:
        own = per_model(spec, lambda scoring: nw.col("score 0") if scoring.scale == "probability" else nw.lit(0.5))
        selected = selected.with_columns(own.cast(nw.Float64).alias(PROBABILITIES))
    rows = screen.applied(selected)
    apart = ["cluster"] * ("cluster" in spec.inputs)
    if picks := bool(spec.design.classes and spec.design.classes.picks):
        rows, apart = rows.with_columns(picked=_picked(spec)), [*apart, "picked"]
    if digits is None:
        cells = screen.added(rows, [*apart, "score"], [], [])
    else:
        mass, is_plain = "mass" if spec.design.has_weights else "count", not {"weight", "count"} & set(spec.inputs)
        # Every sum slows the query, and that of a probability's hinge loss follows from the others.
        is_linear = all(scoring.scale == "probability" for scoring in spec.scorings)
        names = {name for scoring in spec.scorings for name in _terms(scoring)} - {hinge_loss.name * is_linear}
        keys = {
            "cell": per_model(spec, partial(_grid, digits=digits)),
            "flagged": nw.col("picked") if picks else _flagged(spec),
        }
        terms = {name: per_model(spec, partial(_term, name)) for name in sorted(names)}
        terms = terms if is_plain else {name: term * nw.col(mass) for name, term in terms.items()}
        cells = screen.added(rows.with_columns(**keys, **terms), [*apart, *keys], list(terms), ["score"])
        if is_linear:
            margin = nw.col("probability") * (2 * nw.col("positive").cast(nw.Float64) - 1)
            cells = cells.with_columns((nw.col(mass) - margin).clip(0.0).alias(hinge_loss.name))
    engine = {"engine": "streaming"} if cells.implementation.is_polars() else {}
    return screen.judged(cells.collect("polars", **engine).to_native())


def _term(name: str, scoring: Scoring) -> nw.Expr:
    return _terms(scoring).get(name, nw.lit(None, nw.Float64))


def _terms(scoring: Scoring) -> dict[str, nw.Expr]:
    row = Prediction(cast(Any, nw.col("positive").cast(nw.Float64)), scoring.on_scale(cast(Any, _SCORE)), scoring.scale)
    losses = [loss for loss in STORED_LOSSES if scoring.scale != "raw" or definition_of(loss).needs == "score"]
    terms: dict[str, Any] = {loss.name: definition_of(loss).formula(row) for loss in losses}
    return terms if scoring.scale == "raw" else {"probability": cast(Any, row.p), **terms}


def _grid(scoring: Scoring, digits: int) -> nw.Expr:
    """Number the cells that keep `digits` significant digits of the distance from 0, or from 1 if that is nearer."""
    score = scoring.turned(_SCORE)
    if scoring.scale == "probability":
        is_mirrored = score >= 0.5
        distance = nw.when(is_mirrored).then(1 - score).otherwise(score)
    elif scoring.scale == "logit":
        is_mirrored, distance = score >= 0, 1 / (1 + score.abs().clip(upper_bound=700.0).exp())
    else:
        is_mirrored, distance = score < 0, score.abs()
    size = distance.clip(_TINY, _HUGE)
    # The nudges keep round scores, such as 0.7, at the start of their cell whatever an engine's last bit does.
    decade = (size.log() / _LN_10 - 1e-9).floor()
    side = nw.when(is_mirrored).then(-1.0).otherwise(1.0)
    leading = (size * ((digits - 1 - decade) * _LN_10).exp() + side * 1e-6).floor()
    rank = nw.when(distance > 0).then((decade + 300) * (9 * 10 ** (digits - 1)) + leading).otherwise(1.0)
    return (side * rank).cast(nw.Int64)


def _picked(spec: Spec) -> nw.Expr:
    """Whether the row's own model gives it to this class."""
    columns = list(spec.scores.values())
    if len(columns) == 1:
        return nw.col(choice_of(columns[0]))
    return nw.coalesce(nw.when(nw.col("model") == column).then(nw.col(choice_of(column))) for column in columns)


def _flagged(spec: Spec) -> nw.Expr:
    def under(scoring: Scoring) -> Any:
        return scoring.flagged(cast(Any, _SCORE)) if scoring.can_flag else nw.lit(False)

    if not isinstance(spec.threshold, Mapping):
        return per_model(spec, lambda scoring: under(scoring.at(spec.threshold)))
    if not spec.design.is_long and len(spec.scores) == 1:
        return cast(nw.Expr, under(spec.scorings[0]))
    models = {name: name for name in spec.threshold} if spec.design.is_long else spec.scores
    by_model = ((nw.col("model").cast(nw.String) == key) & under(spec.scoring(name)) for name, key in models.items())
    return nw.any_horizontal(by_model, ignore_nulls=True)
