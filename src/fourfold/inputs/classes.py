"""More than two classes: which there are, and how each column of the user's speaks of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fourfold.errors import listing, refusal
from fourfold.inputs import stacking
from fourfold.inputs.arrays import Array
from fourfold.inputs.columns import Classes, Column, Field, expanded, find
from fourfold.inputs.limits import CLASSES
from fourfold.inputs.models import key_text, resolved_scales, scale_of
from fourfold.inputs.rules import part_of
from fourfold.inputs.scores import entries_of, holds_vectors
from fourfold.inputs.scoring import Scale
from fourfold.inputs.stacking import AVERAGES, FIRST_CLASS, Stacking, class_text


def classes(columns: Column | Sequence[Column] | Mapping[Any, Column | Array] | Array, /) -> Classes:
    """Mark one model's predictions as being for several classes. Each class is then judged against the rest.

    A row goes to the class with its highest score, the first listed among equals. With a `threshold`, each class is
    flagged on its own instead. Probabilities must sum to 1, up to rounding, and logits go through a softmax.

    Args:
        columns: Columns that are named for their classes, as a list, a selector or a struct; a mapping from class to
            column; or one column, of predicted classes or of lists that an integer label indexes. Without a table, give
            arrays, such as `model.predict_proba(X)`. Over ten classes that are text need their names:
            `dict(zip(model.classes_, p.T))`.

    Returns:
        A value for `score` in `evaluate`. For several models, give a mapping from name to such a value.

    Examples:
        >>> ev = ff.evaluate(label=["a", "b", "c", "c"], score=ff.classes(["a", "b", "b", "c"]))
        >>> ev.metrics("recall").select("class", "estimate").rows()
        [('a', 1.0), ('b', 1.0), ('c', 0.5), ('(macro)', 0.833...), ('(weighted)', 0.75)]
    """
    return Classes(columns)


def has_classes(score: object) -> bool:
    return any(isinstance(each, Classes) for each in (score.values() if isinstance(score, Mapping) else [score]))


@dataclass(frozen=True, eq=False)
class _Given:
    """A label or a prediction: a value for each class, or else the names of classes, one or a list in each row."""

    field: Field
    # For values, the class of each in turn; None for names.
    order: Sequence[str] | None = None
    is_positional: bool = False
    # If each class has a column of its own, their names.
    columns: Sequence[str] = ()

    @property
    def entry_type(self) -> pl.DataType:
        return pl.Schema({"entry": getattr(self.field.dtype, "inner", self.field.dtype)})["entry"]

    @property
    def is_single(self) -> bool:
        return not self.field.dtype.is_nested()


def resolved_classes(rows: pl.LazyFrame, given: Mapping[str, Any]) -> tuple[Stacking, dict[str, Any]]:
    """How to stack the rows, and the arguments of `evaluate` as they read for the stacked rows."""
    has_labels = given["label"] is not None
    # Without labels, only a threshold shows that a row can have several classes.
    stand_in = _Given(Field("label", pl.lit(None), pl.Null() if given["threshold"] is None else pl.List(pl.Null)))
    label = _read(rows, given["label"], "label", lists_name_classes=True) if has_labels else stand_in
    models = _models(rows, given["score"], not label.is_single)
    if positional := [each for each in models.values() if each.is_positional]:
        label = _as_place(label, positional[0])
    names = _names(rows, label if has_labels else next(iter(models.values())), list(models.values()))
    scales = resolved_scales(given["scale"], {name: each.field for name, each in models.items()}, False)
    if has_labels and not label.is_single and {scale_of(scales, name) for name in models} == {"probability"}:
        label = _single_if_one_hot(rows, label, list(models.values()), names)
    _require_plain_options(given, label.is_single, [scale_of(scales, name) for name in models])
    is_reversed = given["direction"] == "lower"
    scores = {
        name: _stacked(each, names, "Score", scale_of(scales, name) if label.is_single else None, is_reversed)
        for name, each in models.items()
    }
    # Where the classes exclude one another, logits have been through the softmax.
    read = {name: scale_of(scales, name) for name in models}
    read |= {name: "probability" for name, scale in read.items() if scale == "logit" and label.is_single}
    threshold = _thresholds(given["threshold"], names, list(models))
    picks = label.is_single and (threshold is None or all(each.dtype == pl.Boolean for each in scores.values()))
    arguments = {
        "label": _stacked(label, names, "Label") if has_labels else Field("label", FIRST_CLASS, pl.Boolean()),
        "score": scores,
        "scale": read if given["model"] is None else next(iter(read.values())),
    }
    logits = [name for name in models if scale_of(scales, name) == "logit"]
    stack = Stacking(names, not label.is_single, picks, ranks=_ranks(names, label.field.dtype), logits=logits)
    return stack, arguments | {"threshold": None if picks else threshold}


def _ranks(names: Sequence[str], dtype: pl.DataType) -> list[int]:
    """Classes have an order if they are numbers, or the levels of an Enum."""
    texts = pl.Series(names)
    values = (texts.cast(dtype, strict=False).to_physical() if dtype == pl.Enum else texts).cast(
        pl.Float64, strict=False
    )
    return [] if values.has_nulls() else (values.rank("ordinal") - 1).to_list()


def _models(rows: pl.LazyFrame, score: Any, is_multilabel: bool) -> dict[str, _Given]:
    every = score if isinstance(score, Mapping) else {None: score}
    if plain := [name for name, each in every.items() if not isinstance(each, Classes)]:
        raise refusal("The model {!r} has one score, but another has classes. Give each as {`ff.classes`}.", plain[0])
    read = {name: _read(rows, each.columns, "score", is_multilabel) for name, each in every.items()}
    return {each.field.name if name is None else key_text(name): each for name, each in read.items()}


def _read(rows: pl.LazyFrame, columns: Any, argument: str, lists_name_classes: bool) -> _Given:
    schema = rows.collect_schema()
    if isinstance(columns, Mapping):
        return _side_by_side([(class_text(name), find(schema, columns[name], argument)) for name in columns], argument)
    fields = [find(schema, column, argument) for column in expanded(schema, columns, argument)]
    if len(fields) != 1:
        return _side_by_side([(each.name, each) for each in fields], argument)
    field, dtype = fields[0], fields[0].dtype
    if isinstance(dtype, pl.Struct) and not holds_vectors(dtype):
        # Polars would read a field named `*` as all of them.
        numbered = field.expr.struct.rename_fields([str(place) for place in range(len(dtype.fields))]).struct
        inner = [
            (name, Field(part_of(field.name, name), numbered[place], entry))
            for place, (name, entry) in enumerate(pl.Schema(dtype.to_schema()).items())
        ]
        return _side_by_side(inner, argument, field.name)
    entry = _Given(field).entry_type
    if entry in (pl.Object, pl.Binary) or (entry.is_nested() and not holds_vectors(dtype)):
        raise refusal("Column {!r} in {:option} cannot hold classes, as its type is {}.", field.name, argument, dtype)
    is_list_of_names = dtype == pl.List and entry.is_integer() and lists_name_classes
    if not dtype.is_nested() or is_list_of_names or not (holds_vectors(dtype) or entry == pl.Boolean):
        return _Given(replace(field, expr=entries_of(field)))
    vectors = Field(field.name, entries_of(field), pl.List(pl.Float64 if dtype == pl.Struct else entry))
    width = dtype.size if isinstance(dtype, pl.Array) else _first_length(rows, vectors)
    CLASSES.enforce(width)
    # An array is read as it lies, without a copy.
    return _Given(field if dtype == pl.Array else vectors, [str(place) for place in range(width)], True)


def _first_length(rows: pl.LazyFrame, vectors: Field) -> int:
    lengths = rows.select(vectors.expr.list.len()).drop_nulls().head(1).collect().to_series()
    return int(lengths.sum())


def _side_by_side(named: Sequence[tuple[str, Field]], argument: str, name: str | None = None) -> _Given:
    order, types = [each for each, _ in named], {field.dtype for _, field in named} - {pl.Null}
    CLASSES.enforce(len(order))
    if len(set(order)) < max(len(order), 2):
        raise refusal(
            "{:option} needs two or more different classes, but names {}.", argument, listing(order) or "none"
        )
    for _, field in named:
        if not (field.dtype.is_numeric() or field.dtype in (pl.Boolean, pl.Null)):
            raise refusal("Column {!r} in {:option} must be numeric, not {}.", field.name, argument, field.dtype)
    entry = types.pop() if len(types) == 1 else pl.Float64()
    values = pl.concat_arr(field.expr.cast(entry) for _, field in named)
    return _Given(
        Field(name or argument, values, pl.Array(entry, len(order))), order, columns=[field.name for _, field in named]
    )


def _single_if_one_hot(rows: pl.LazyFrame, label: _Given, models: Sequence[_Given], names: Sequence[str]) -> _Given:
    """One class in every row's label, beside scores that sum to 1, is one class for each row."""

    def values(each: _Given, role: str) -> pl.Expr:
        return _stacked(each, names, role).expr.struct["values"].cast(pl.Array(pl.Float64, len(names)))

    marks, tolerance = values(label, "Label"), stacking.rounding_of_sum(len(names))
    is_known = marks.arr.count_matches(None) == 0
    sums = [values(each, "Score").arr for each in models if not each.is_single]
    is_one_hot = (marks.arr.count_matches(1.0) == 1) & (marks.arr.count_matches(0.0) == len(names) - 1)
    facts = [is_one_hot | (marks.arr.count_matches(None) == len(names))]
    facts += [((each.sum() - 1).abs() <= tolerance) | (each.count_matches(None) > 0) for each in sums]
    # One row rules out most multilabel data, without a pass over all.
    if not all(part.select(pl.all_horizontal(facts).all()).collect().item() for part in (rows.head(1), rows)):
        return label
    named = pl.when(is_known).then(marks.arr.arg_max()).replace_strict(dict(enumerate(names)), default=None)
    return _Given(Field(label.field.name, named.cast(pl.String), pl.String()))


def _as_place(label: _Given, scores: _Given) -> _Given:
    field, places = label.field, list(scores.order or ())
    if label.order is None and label.entry_type in (pl.String, pl.Categorical, pl.Enum) and places != sorted(places):
        raise refusal(
            "The labels in {!r} are text, which a model sorts as '0', '1', '10', '2', so the order of the scores in "
            "{!r} is not known. Name their classes: ff.classes(dict(zip(model.classes_, p.T))). If they are in the "
            "order of the numbers, cast the labels to integers.",
            field.name,
            scores.field.name,
        )
    if label.is_single and field.dtype == pl.Boolean:
        return _Given(Field(field.name, field.expr.cast(pl.UInt8), pl.UInt8()))
    return label


def _names(rows: pl.LazyFrame, label: _Given, models: Sequence[_Given]) -> list[str]:
    listed = [each for each in (*models, label) if each.order is not None]
    names = list(listed[0].order or ()) if listed else _seen(rows, [label, *models])
    for other in listed[1:]:
        if set(other.order or ()) != set(names):
            template = "{!r} has the classes {}, but {!r} has {}. Give both the same, in mappings from class to column."
            raise refusal(template, listed[0].field.name, listing(names), other.field.name, listing(other.order or ()))
    if len(names) < 2:
        raise refusal("{`ff.classes`} needs two or more classes, but there are only: {}.", listing(names) or "none")
    if taken := [name for name in names if name in AVERAGES]:
        raise refusal("The class {!r} has the name of an average. Rename it.", taken[0])
    return names


def _seen(rows: pl.LazyFrame, columns: Sequence[_Given]) -> list[str]:
    """The classes that occur, in the order of their own type."""
    plans = [rows.select(seen=each.field.expr) for each in columns]
    flat = [plan if each.is_single else plan.explode("seen") for plan, each in zip(plans, columns, strict=True)]
    found = [each.to_series().drop_nulls() for each in pl.collect_all(plan.unique() for plan in flat)]
    for each, values in zip(columns, found, strict=True):
        if values.dtype.is_float() and len(fractions := values.filter(values.is_not_nan() & (values % 1 != 0))):
            template = "Column {!r} holds {}, which is no class. For scores, give {`ff.classes`} one for each class."
            raise refusal(template, each.field.name, fractions[0])
        CLASSES.enforce(len(values))
    if all(values.dtype.is_numeric() for values in found):
        found = [pl.concat([values.to_frame() for values in found], how="vertical_relaxed").to_series()]
    texts = [list(stacking.as_class(values.sort()).drop_nulls()) for values in found]
    if len(texts) > 1 and (unrelated := next((each for each in texts[1:] if each and not {*each} & {*texts[0]}), None)):
        template = "The labels are {}, but the predictions {}. Spell the classes alike in both."
        raise refusal(template, listing(texts[0]), listing(unrelated))
    names = list(dict.fromkeys(name for each in texts for name in each))
    CLASSES.enforce(len(names))
    return sorted(names) if found[0].dtype in (pl.String, pl.Categorical) else names


def _require_plain_options(given: Mapping[str, Any], is_exclusive: bool, scales: Sequence[Scale]) -> None:
    if given["positive"] is not None:
        raise refusal("With {`ff.classes`} each class is the positive one in turn. Leave out {`positive=`}.")
    if given["model"] is not None and isinstance(given["scale"], Mapping):
        raise refusal("With {`ff.classes`} and {`model`}, give one {`scale`} for all models.")
    if isinstance(given["direction"], Mapping):
        raise refusal("With {`ff.classes`}, give one {`direction`} for all models.")
    if given["direction"] == "lower" and is_exclusive and set(scales) != {"raw"}:
        raise refusal('With {`ff.classes`}, {direction="lower"} is for distances and ranks. Pass {scale="raw"} too.')


def _thresholds(threshold: Any, names: Sequence[str], models: Sequence[str]) -> Any:
    """A mapping by class becomes the frame that `choose_threshold` would give."""
    if not isinstance(threshold, Mapping):
        return threshold
    by_class = {class_text(name): value for name, value in threshold.items()}
    if by_class.keys() <= set(models) or not by_class.keys() <= set(names):
        return threshold
    if lacking := [name for name in names if name not in by_class]:
        raise refusal("{`threshold`} has no entry for the class {!r}. Give one for every class.", lacking[0])
    rows = [(model, name, value) for model in models for name, value in by_class.items()]
    return pl.DataFrame(rows, {"model": pl.String, "class": pl.String, "threshold": pl.Float64}, orient="row")


def _stacked(
    given: _Given, names: Sequence[str], role: str, scale: Scale | None = None, is_reversed: bool = False
) -> Field:
    """With a `scale`, the classes exclude one another."""
    field, entry, who = given.field, given.entry_type, f"{role} {given.field.name!r}"
    if given.order is None:
        return Field(field.name, stacking.named(field.expr, given.is_single, who, names), pl.Boolean())
    is_narrow = entry in (pl.Float32, pl.Float16) and scale != "logit"
    dtype = entry if is_narrow or entry == pl.Boolean else pl.Float64()
    columns = given.columns if role == "Label" and entry != pl.Boolean else ()
    reader = stacking.Vectors(who, given.order, names, dtype, scale, is_reversed, columns)
    return Field(field.name, reader.read(field.expr), dtype)
