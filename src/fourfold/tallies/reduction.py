"""Reduce rows to cells inside the engine that holds them. Written once, with narwhals, for all engines."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import narwhals as nw
import polars as pl

from fourfold.errors import InputError
from fourfold.inputs.rules import LabelRole, Role
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Roles
from fourfold.tallies.engines import Engine, Remote, collected

_EPS = 2**-52
_LN_10 = math.log(10)
_TINY, _HUGE = 1e-290, 1e290
# A row's `state` is one of these, or the position from 1 of the first role that it lacks.
KEPT, WEIGHTLESS = 0, -1
_SCORE = nw.col("score")


def reduced(engine: Engine, roles: Roles, model: str, digits: int | None) -> pl.DataFrame:
    """One score column's checked cells: the keys, `state, label, positive`, and the tally's sums."""
    column = roles.scores[model]
    # A row that one model lacks is dropped for all, so only then are the other scores read.
    unread = set(roles.scores.values()) - {column} if roles.missing == "raise" else set()
    inputs = {name: each for name, each in roles.inputs.items() if name not in unread}
    ruled = {name: each.role for name, each in inputs.items() if each.role}
    keys = [name for name in inputs if name == "model" or name not in ruled]
    rows = engine.select({name: each.field for name, each in inputs.items()})
    label = ruled["label"]
    assert isinstance(label, LabelRole)
    # A wrong label column would make a cell of every row before the check below could refuse it.
    _judge_labels(collected(rows.select("label").head(10_000)), label)
    rows = _typed(rows, ruled).with_columns(score=nw.col(column), positive=_is_positive(label))
    rows = rows.with_columns(state=_state(ruled))
    terms = _weights(ruled)
    cell: dict[str, nw.Expr] = {"cell": _SCORE}
    if digits is not None:
        scoring = roles.scoring(ruled[column].dtype, None if roles.is_long else model)
        cell = {"cell": _grid(scoring, digits), "flagged": _flagged(roles, scoring)}
        terms |= {
            name: value * terms["weight"] if "weight" in terms else value for name, value in _losses(scoring).items()
        }
    extremes = {"score": _SCORE} if digits is not None else {}
    extremes |= {name: nw.col(name) for name in ("weight", "count") if name in ruled}
    if "count" in ruled:
        extremes["inner"] = nw.when(nw.col("count") != nw.col("count").floor()).then(nw.col("count"))
    groups = [*keys, "state", "label"]
    cells = collected(
        rows.select(*groups, **cell, **terms, **{f"of {name}": value for name, value in extremes.items()})
        .group_by(*groups, *cell)
        .agg(
            *(nw.col(name).sum() for name in terms),
            *(nw.col(f"of {name}").min().alias(f"{name}_min") for name in extremes),
            *(nw.col(f"of {name}").max().alias(f"{name}_max") for name in extremes),
        )
    )
    if digits is None:
        cells = cells.with_columns(score_min="cell", score_max="cell", cell=None, flagged=None)
    _judge(cells, ruled, column)
    return cells.with_columns(positive=label.value(pl.col("label")))


def _typed(rows: Remote, ruled: Mapping[str, Role]) -> Remote:
    """Make numbers Float64 with null for NaN."""
    numbers = [name for name in ruled if name not in ("label", "model")]
    floats = [name for name, role in ruled.items() if role.dtype.is_float()]
    rows = rows.with_columns(nw.col(name).cast(nw.Float64) for name in {*numbers, *floats})
    return rows.with_columns(nw.when(~nw.col(name).is_nan()).then(nw.col(name)).alias(name) for name in floats)


def _is_positive(label: LabelRole) -> nw.Expr:
    if label.dtype == pl.Boolean:
        return nw.col("label") if label.positive else ~nw.col("label")
    return nw.col("label").cast(nw.String if isinstance(label.positive, str) else nw.Float64) == label.positive


def _state(ruled: Mapping[str, Role]) -> nw.Expr:
    causes = [(nw.col(name).is_null(), position) for position, name in enumerate(ruled, 1)]
    causes += [(nw.col(name) == 0, WEIGHTLESS) for name in ("weight", "count") if name in ruled]
    kept = nw.lit(KEPT, nw.Int16)
    return reduce(
        lambda rest, cause: nw.when(cause[0]).then(nw.lit(cause[1], nw.Int16)).otherwise(rest), causes[::-1], kept
    )


def _weights(ruled: Mapping[str, Role]) -> dict[str, nw.Expr]:
    # Floats count exactly up to 2**53, in every engine, where Polars' own count would wrap at 2**32.
    rows = nw.col("count").fill_null(1.0) if "count" in ruled else nw.lit(1.0, nw.Float64)
    if "weight" in ruled:
        weight = nw.col("weight")
        return {"rows": rows, "weight": weight * rows, "weight_squared": weight * weight * rows}
    return {"rows": rows, "weight": rows} if "count" in ruled else {"rows": rows}


def _grid(scoring: Scoring, digits: int) -> nw.Expr:
    """Number the cells that keep `digits` significant digits of the distance from 0, or from 1 if that is nearer."""
    if scoring.scale == "probability":
        is_mirrored = _SCORE >= 0.5
        distance = nw.when(is_mirrored).then(1 - _SCORE).otherwise(_SCORE)
    elif scoring.scale == "logit":
        is_mirrored, distance = _SCORE >= 0, _sigmoid(-_SCORE.abs())
    else:
        is_mirrored, distance = _SCORE < 0, _SCORE.abs()
    size = distance.clip(_TINY, _HUGE)
    # The nudges keep round scores, such as 0.7, at the start of their cell whatever an engine's last bit does.
    decade = (size.log() / _LN_10 - 1e-9).floor()
    side = nw.when(is_mirrored).then(-1.0).otherwise(1.0)
    leading = (size * ((digits - 1 - decade) * _LN_10).exp() + side * 1e-6).floor()
    rank = nw.when(distance > 0).then((decade + 300) * (9 * 10 ** (digits - 1)) + leading).otherwise(1.0)
    return (side * rank).cast(nw.Int64)


def _flagged(roles: Roles, scoring: Scoring) -> nw.Expr:
    def at(threshold: Any) -> nw.Expr:
        if scoring.is_decision or threshold is None:
            return _SCORE > 0 if scoring.is_decision else nw.lit(False)
        cut = nw.lit(scoring.rounded([float(threshold)]).item(), nw.Float64)
        return cut <= _SCORE if scoring.inclusive else cut < _SCORE

    if not (roles.is_long and isinstance(roles.threshold, Mapping)):
        return at(scoring.threshold)
    model = nw.col("model").cast(nw.String)
    return nw.any_horizontal(
        ((model == name) & at(value) for name, value in roles.threshold.items()), ignore_nulls=True
    )


def _sigmoid(logit: nw.Expr) -> nw.Expr:
    return 1 / (1 + (-logit).clip(upper_bound=700.0).exp())


def _losses(scoring: Scoring) -> dict[str, nw.Expr]:
    """What pooling would blur, summed before it."""
    margin = nw.when(nw.col("positive")).then(_SCORE).otherwise(-_SCORE)
    hinge = {"hinge_loss": (1 - margin).clip(lower_bound=0.0)}
    if scoring.scale == "raw":
        return hinge
    if scoring.scale == "logit":
        probability, miss = _sigmoid(_SCORE), _sigmoid(-margin)
        log_loss = (-margin).clip(lower_bound=0.0) + (1 + (-_SCORE.abs()).exp()).log()
    else:
        probability, miss = _SCORE, nw.when(nw.col("positive")).then(1 - _SCORE).otherwise(_SCORE)
        log_loss = -nw.when(nw.col("positive")).then(_SCORE).otherwise(1 - _SCORE).clip(_EPS, 1 - _EPS).log()
    return {"probability": probability, "log_loss": log_loss, "brier": miss * miss, **hinge}


def _judge_labels(rows: pl.DataFrame, label: LabelRole) -> None:
    suspects = label.suspects(pl.col("label").filter(~label.is_missing(pl.col("label"))))
    if label.has_rules:
        label.judge(rows.select(low=suspects.min(), high=suspects.max()).row(0, named=True))


def _judge(cells: pl.DataFrame, ruled: Mapping[str, Role], score: str) -> None:
    """The cells carry each column's witnesses, so the rules need no second pass over the rows."""
    for position, (name, role) in enumerate(ruled.items(), 1):
        lacking = cells.filter(state=position)["rows"].sum()
        if lacking and not role.may_be_missing:
            raise InputError(role.missing_complaint(int(lacking)))
        if isinstance(role, LabelRole):
            _judge_labels(cells, role)
        elif name in (score, "weight", "count"):
            prefix = "score" if name == score else name
            inner = cells["inner_max"].max() if name == "count" else None
            role.judge({"low": cells[f"{prefix}_min"].min(), "high": cells[f"{prefix}_max"].max(), "inner": inner})
