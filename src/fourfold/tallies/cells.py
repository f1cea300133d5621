"""From a table and its roles to a tally, and from a tally's cells back to a dataset."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fourfold.counts.reduction import KEPT
from fourfold.data.dataset import Dataset
from fourfold.data.rows import Rows
from fourfold.data.sample import unsigned_zero
from fourfold.errors import InputError
from fourfold.inputs.columns import Field, find_key
from fourfold.inputs.design import Design
from fourfold.inputs.scoring import DEFAULT_THRESHOLDS
from fourfold.inputs.source import Source
from fourfold.inputs.spec import Spec, key_inputs, slice_inputs
from fourfold.inputs.stacking import Stacking, choice_of
from fourfold.metrics.declaration import identity, own_options
from fourfold.metrics.loss import log_loss
from fourfold.metrics.true_class import true_class_loss
from fourfold.tallies.engines import Remote
from fourfold.tallies.reduction import STORED_LOSSES, reduced
from fourfold.tallies.schema import SCORE_TYPES
from fourfold.tallies.stored import COLUMNS, KEY, WEIGHED, merged, stamped


def tally_of(rows: Remote, spec: Spec, digits: int | None) -> pl.DataFrame:
    # A row that lacks only its label stays in the tally, since drift needs its score.
    design = replace(spec.design, missing="estimate") if spec.design.missing == "drop" else spec.design
    keys, cells = _keys(spec), reduced(rows, replace(spec, design=design), digits)
    if cells.is_empty():
        raise InputError("The table has no rows, or none with a weight. Check the filter or the file that made it.")
    return stamped(merged(_turned(_stored(cells, spec, keys), spec)), _settings(spec, list(keys), digits))


def _keys(spec: Spec) -> dict[str, str]:
    """The internal column of each `by`, slice, fold and cluster column, by the user's name."""
    keys: dict[str, str] = {}
    sliced = [column for crossed in spec.slices.values() for column in crossed]
    for internal in (*spec.by, *sliced, *spec.design.folds, *{"cluster"} & spec.inputs.keys()):
        field = spec.inputs[internal]
        if not spec.inputs[keys.setdefault(field.name, internal)].expr.meta.eq(field.expr):
            raise InputError(f"Two different keys are named {field.name!r}. Rename one with .alias().")
    return keys


def _stored(cells: pl.DataFrame, spec: Spec, keys: Mapping[str, str]) -> pl.DataFrame:
    """Give every engine's cells the same columns and types. A dropped row has no weight and no loss."""

    def key(internal: str) -> pl.Expr:
        # The settings keep the order of the classes.
        dtype = pl.String() if internal == "class" else spec.inputs[internal].dtype
        return find_key(cells.schema, internal, "by").expr.cast(dtype)

    sources = {"rows": "count", "weight": "mass", "weight_squared": "square", "score_min": "score"}
    known = {name: pl.col(name) for name in cells.columns}
    known |= {name: known.get(source, pl.col("count")) for name, source in sources.items()}
    known["score_max"] = known.get("highest score", pl.col("score"))
    if cells.schema["label"].is_numeric():
        known["label"] = unsigned_zero(pl.col("label").cast(pl.Float64))
    if spec.design.classes and spec.design.classes.picks:
        known["flagged"] = pl.col("picked")
    known["dropped"] = pl.col("state") != KEPT
    return cells.select(
        (key("model") if spec.design.is_long else pl.col("model").cast(pl.String)).alias("model"),
        *(key(internal).alias(KEY + name) for name, internal in keys.items()),
        *(
            pl.when(~known["dropped"] | (name not in WEIGHED))
            .then(known.get(name, pl.lit(None)).cast(dtype))
            .alias(name)
            for name, dtype in COLUMNS.items()
        ),
    )


def _turned(cells: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """From the scores inside to those stored, which are in the user's units; or back."""
    if spec.direction == "higher":
        return cells
    model = pl.col("model").cast(pl.String)
    decisions = [name for name, column in spec.scores.items() if spec.inputs[column].dtype == pl.Boolean]
    is_kept = pl.lit(bool(decisions)) if spec.design.is_long else model.is_in(decisions)
    is_kept |= ~model.is_in(list(spec.direction)) if isinstance(spec.direction, Mapping) else False
    return cells.with_columns(
        pl.when(is_kept).then(name).otherwise(0.0 - pl.col(other)).alias(name)
        for name, other in (("score_min", "score_max"), ("score_max", "score_min"))
    )


def _settings(spec: Spec, keys: list[str], digits: int | None) -> dict[str, Any]:
    label, threshold = spec.label, spec.threshold
    design, classes = spec.design, spec.design.classes
    if classes and classes.picks:
        threshold = None
    elif isinstance(threshold, Mapping):
        threshold = {model: float(value) for model, value in threshold.items()}
    elif threshold is not None:
        threshold = float(threshold)
    elif not isinstance(spec.scale, Mapping):
        threshold = DEFAULT_THRESHOLDS[spec.scale]
    dtypes = {model: spec.inputs[column].dtype for model, column in spec.scores.items()}
    # Ratings are stored as numbers, which mean the same only under the same levels.
    levels = {model: dtype.categories.to_list() for model, dtype in dtypes.items() if isinstance(dtype, pl.Enum)}
    rare = {
        "direction": spec.direction != "higher" and spec.direction,
        "ratings": levels,
        "fold": [spec.name(column) for column in design.folds],
        "cluster": spec.name("cluster"),
        "prevalence": design.prevalence,
        "classes": classes
        and {"names": list(classes.names), "multilabel": classes.is_multilabel, "picks": classes.picks},
    }
    return {
        "label": spec.name("label"),
        "positive": label.positive,
        "score": {model: str(dtype) if str(dtype) in SCORE_TYPES else "Float64" for model, dtype in dtypes.items()},
        "model": spec.name("model"),
        "keys": keys,
        "by": [spec.name(column) for column in spec.own_by],
        "slices": [[spec.name(column) for column in crossed] for crossed in spec.slices.values()],
        "scale": spec.scale,
        "threshold": threshold,
        "inclusive": spec.inclusive,
        "weight": spec.name("weight"),
        "frequency": spec.name("count"),
        "missing": spec.design.missing,
        "digits": digits,
    } | {name: value for name, value in rare.items() if value}


def dataset_of(cells: pl.DataFrame, settings: Mapping[str, Any], level: float) -> Dataset:
    """A cell is a row that stands for several, as are the rows that a lazy plan leaves."""
    is_long = settings["model"] is not None
    # The `by` and slice columns are all that is left of the user's table.
    keys = cells.select(pl.selectors.starts_with(KEY).name.map(lambda name: name.removeprefix(KEY)))
    spec = _spec(settings, keys.schema, level)
    cells = _turned(cells, spec)
    model = pl.col("model") if is_long else pl.col("model").cast(pl.Enum(list(settings["score"])))
    plain = {"model": model, "label": pl.col("positive"), "count": pl.col("rows"), "score": pl.col("score_min")}
    own = dict(plain)
    if spec.design.classes and spec.design.classes.picks:
        own |= {choice_of(column): pl.col("flagged") for column in spec.scores.values()}
    if spec.design.has_weights:
        own |= {"mass": pl.col("weight"), "square": pl.col("weight_squared")}
    if settings["digits"] is not None:
        own |= _pooled(settings["inclusive"])
    groups = {
        name: each.expr
        for name, each in spec.inputs.items()
        if name.startswith(("by", "slices", "fold", "cluster", "class"))
    }
    cells = cells.hstack(keys.select(**groups).get_columns())

    def rows_without(is_dropped: pl.Expr) -> tuple[pl.DataFrame, pl.Series, pl.DataFrame]:
        kept = cells.select(~is_dropped).to_series()
        return cells.filter(kept).select(*groups, **own), kept, cells.filter(~kept).select(*groups, **plain)

    is_dropped, scored = pl.col("dropped"), None
    if spec.design.missing == "drop" and spec.design.has_labels:
        is_dropped, scored = is_dropped | pl.col("positive").is_null(), Rows(*rows_without(is_dropped))
    given = Rows(*rows_without(is_dropped), with_unlabelled=scored)
    return Dataset.of(spec, Source(keys), given)


def _spec(settings: Mapping[str, Any], keys: pl.Schema, level: float) -> Spec:
    def named(name: str, dtype: pl.DataType | None = None) -> Field:
        return Field(name, pl.lit(None), dtype or pl.Null())

    scores = {model: f"score {index}" for index, model in enumerate(settings["score"])}
    inputs = {role: named(settings[role]) for role in ("label", "model", "weight") if settings[role] is not None}
    inputs |= {scores[model]: named(model, SCORE_TYPES[dtype]) for model, dtype in settings["score"].items()}
    by = key_inputs(keys, settings["by"], "by", {})
    sliced, slices = slice_inputs(keys, [tuple(crossed) for crossed in settings["slices"]], "slices", {})
    folds, threshold = key_inputs(keys, settings.get("fold", ()), "fold", {}), settings["threshold"]
    inputs |= by | sliced | folds
    if "cluster" in settings:
        inputs["cluster"] = find_key(keys, settings["cluster"], "cluster")
    if classes := settings.get("classes"):
        classes = Stacking(classes["names"], classes["multilabel"], classes["picks"])
        inputs["class"] = Field("class", pl.col("class").cast(classes.dtype), classes.dtype)
        threshold = pl.col("threshold") if classes.picks else threshold
    design = Design(
        missing=settings["missing"],
        has_labels=settings["label"] is not None,
        classes=classes,
        folds=list(folds),
        prevalence=settings.get("prevalence"),
        has_weights=settings["weight"] is not None,
        is_long=settings["model"] is not None,
        is_tally=True,
        digits=settings["digits"],
    )
    options = settings["scale"], settings.get("direction", "higher"), settings["inclusive"], threshold
    by_keys = [*["class"] * bool(classes), *by]
    return Spec(inputs, scores, by_keys, slices, *options, settings["positive"], level, design.checked())


def _pooled(inclusive: bool) -> dict[str, pl.Expr]:
    """The score that stands for a cell, and what else is known of the cell's rows.

    The cell's lowest score (its highest, for `>`) is a real threshold at which the counts are exact.
    """
    lowest, highest = (edge.over("model", "cell", "flagged") for edge in (pl.min("score_min"), pl.max("score_max")))
    sums = {"probability": pl.col("probability"), **{identity(loss): pl.col(loss.name) for loss in STORED_LOSSES}}
    for base in (math.e, 2):
        loss = pl.col("log_loss") / math.log(base)
        sums[identity(log_loss.with_options(base=base))] = loss
        sums[identity(true_class_loss.with_options(**own_options(log_loss.with_options(base=base))))] = loss * pl.col(
            "positive"
        )
    means = {f"pooled {name}": total / pl.col("weight") for name, total in sums.items()}
    return {"score": lowest if inclusive else highest, **means, "pooled spread": lowest < highest}
