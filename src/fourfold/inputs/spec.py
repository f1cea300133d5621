"""Which column plays which part, and the options, resolved against the table before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, cast

import polars as pl

from fourfold.errors import PYTHON, Wording, listing, refusal, suggestion
from fourfold.inputs import rules
from fourfold.inputs.bands import with_frequency
from fourfold.inputs.classes import has_classes, resolved_classes
from fourfold.inputs.columns import Column, Field, expanded, find, find_key
from fourfold.inputs.design import Design, Feature
from fourfold.inputs.models import (
    CROSS,
    PROBABILITIES,
    Directions,
    Scales,
    direction_of,
    key_text,
    named_scores,
    require_model,
    resolved_directions,
    resolved_scales,
    scale_of,
    score_inputs,
)
from fourfold.inputs.options import choice, flag, number
from fourfold.inputs.scoring import Scale, Scoring, Value
from fourfold.inputs.stacking import FIRST_CLASS, choice_of

Slices: TypeAlias = Column | Sequence[Column | tuple[Column, ...]]
Thresholds: TypeAlias = float | Column | Mapping[Any, float] | pl.DataFrame | pl.LazyFrame

_INTERNAL_NAMES = {"weight": "weight", "frequency": "count", "cluster": "cluster", "model": "model"}
COLUMN_ARGUMENTS = ("label", "score", "by", "slices", "threshold", "fold", "row_id", "proxy", *_INTERNAL_NAMES)


@dataclass(frozen=True, eq=False)
class Spec:
    # By internal name: label, weight, count, cluster, model, row id, threshold, class, score <n>, by <n>,
    # slices <n>, fold <n>, and for each score of several classes its choice.
    inputs: Mapping[str, Field]
    # For each score column, its internal name; for long data, the one column that serves every model.
    scores: Mapping[str, str]
    by: Sequence[str]
    slices: Mapping[str, Sequence[str]]
    scale: Scales
    direction: Directions
    inclusive: bool
    threshold: Any
    positive: rules.Positive | None
    level: float
    design: Design
    # Whether the label and the score were derived from a model's top class, so that they cannot have been misread.
    is_top_label: bool = False
    # Who reads the notes in the tables.
    wording: Wording = PYTHON

    @classmethod
    def of(cls, rows: pl.LazyFrame, given: Mapping[str, Any]) -> Self:
        """As `resolve`, but for classes too, whose names may have to be read from the rows."""
        if not has_classes(given["score"]):
            return cls.resolve(rows.collect_schema(), given)
        _design(given).require(Feature.CLASSES)
        classes, arguments = resolved_classes(rows, given)
        spec = cls.resolve(rows.collect_schema(), {**given, **arguments})
        spec = replace(spec, design=replace(spec.design, has_labels=given["label"] is not None).checked())
        if "class" in (spec.name(key) for key in spec.by):
            raise refusal("With {`ff.classes`}, 'class' is a column of the result. Rename the one in {`by`}.")
        derived = {"class": Field("class", spec.inputs["label"].expr, classes.dtype)}
        if classes.picks:
            derived |= {choice_of(key): Field("", spec.inputs[key].expr, pl.Boolean()) for key in spec.scores.values()}
            spec = replace(spec, threshold=pl.col("threshold"))
        return replace(
            spec,
            inputs={**spec.inputs, **derived},
            by=["class", *spec.by],
            design=replace(spec.design, classes=classes),
        )

    @classmethod
    def resolve(cls, schema: pl.Schema, given: Mapping[str, Any]) -> Self:
        """`given` holds the arguments of `evaluate`."""
        design, threshold, positive = _design(given), given["threshold"], rules.plain(given["positive"])
        drop, is_long = design.missing != "raise", design.is_long
        named, others = named_scores(schema, given["score"]), {"label": no_label(drop)}
        for argument, internal in ({"label": "label"} | _INTERNAL_NAMES).items():
            if given[argument] is not None:
                finder = find if argument in ("label", "weight", "frequency") else find_key
                field = finder(schema, given[argument], argument)
                others[internal] = replace(field, role=rules.role_of(argument, field.name, field.dtype, drop, positive))
        others |= _row_id(schema, given["row_id"], drop)
        if design.has_proxy:
            others["proxy"] = find_key(schema, given["proxy"], "proxy")
        scores = {name: f"score {index}" for index, name in enumerate(named)}
        scale = resolved_scales(given["scale"], named, is_long)
        inputs = {
            "label": others["label"],
            **dict(score_inputs(named, others, scale, positive, drop or bool(design.abstain))),
            **others,
        }
        if is_long and len(scores) > 1:
            raise refusal("With {`model`}, give one {`score`} column: the rows of each model lie below one another.")
        if isinstance(threshold, Mapping):
            threshold = {key_text(name): value for name, value in threshold.items()}
        if isinstance(threshold, str | pl.Expr):
            inputs["threshold"] = option_input(schema, "threshold", threshold, scale_of(scale, None))
        by, folds = (key_inputs(schema, given.get(argument), argument, others) for argument in ("by", "fold"))
        inputs |= {
            key: replace(each, role=rules.role_of("fold", each.name, each.dtype, drop)) for key, each in folds.items()
        }
        keys, slices = slice_inputs(schema, given["slices"], "slices", others)
        level = number("level", given.get("level", 0.95), 0, 1)
        direction = resolved_directions(given["direction"], list(named), is_long)
        if isinstance(direction, Mapping) and "threshold" in inputs:
            raise refusal(
                "One column cannot be the {`threshold`} of models that differ in {`direction`}. Give a mapping."
            )
        options = scale, direction, flag("inclusive", given["inclusive"]), threshold, positive, level
        design = replace(design, folds=list(folds)).checked()
        spec = cls(inputs | by | keys, scores, list(by), slices, *options, design)
        _check_threshold(spec)
        return spec

    @property
    def label(self) -> rules.LabelRole:
        return cast(rules.LabelRole, self.inputs["label"].role)

    def without_labels(self) -> Self:
        """So that the rows which lack one count too."""
        drops = self.design.missing != "raise"
        design = replace(self.design, has_labels=False, missing="drop" if drops else "raise")
        label = no_label(drops)
        if design.classes:
            # Every row is then of the first class.
            label = replace(label, expr=FIRST_CLASS)
        return replace(self, inputs={**self.inputs, "label": label}, design=design)

    def needed(self, inputs: Mapping[str, Field]) -> dict[str, rules.Role]:
        """The roles that a row is dropped for lacking."""
        roles = {name: each.role for name, each in inputs.items() if each.role and each.role.may_be_missing}
        spared = ["label"] * self.design.estimates_labels + [*self.scores.values(), PROBABILITIES] * bool(
            self.design.abstain
        )
        return {name: role for name, role in roles.items() if name not in spared}

    @property
    def is_reversed(self) -> bool:
        """Whether a lower score means positive in every model."""
        return self.direction == "lower"

    @property
    def common_scale(self) -> Scale:
        """What can be said of every model's scores."""
        return scale_of(self.scale, None)

    def name(self, internal: str) -> str | None:
        """What the user calls a column, if they gave it."""
        is_given = internal in self.inputs and (self.design.has_labels or internal != "label")
        return self.inputs[internal].name if is_given else None

    @property
    def own_by(self) -> list[str]:
        """The `by` columns that the user named, which the class is not."""
        return [key for key in self.by if key != "class"]

    @property
    def row_keys(self) -> list[str]:
        """What names one row of one model, or its copies for the classes."""
        return [*self.own_by, *self.design.folds, "row id"]

    def of_class(self, name: str) -> Self:
        """One class against the rest, as a binary problem."""
        assert self.design.classes
        threshold = self.threshold
        if isinstance(threshold, pl.DataFrame | pl.LazyFrame) and "class" in threshold.collect_schema():
            threshold = threshold.filter(pl.col("class").cast(pl.String) == name)
        design = replace(self.design, classes=replace(self.design.classes, only=name))
        return replace(self, by=self.own_by, design=design, threshold=threshold)

    def over(self, name: object, purpose: str) -> str:
        """The internal name of the `by` column to sum up; without a `name`, of the only one."""
        known = {self.inputs[key].name: key for key in self.own_by}
        if not known:
            raise refusal("{} sums up the groups of a column. Pass that column as {`by`}.", purpose)
        if name is None and len(known) > 1:
            raise refusal("There are several {`by`} columns. Name one of {} in {`over`}.", listing(known))
        if name is not None and not (isinstance(name, str) and name in known):
            raise refusal("{`over`} names {!r}, which is not in {`by`}. {}", name, suggestion(str(name), known))
        return known[name] if isinstance(name, str) else next(iter(known.values()))

    @property
    def scorings(self) -> list[Scoring]:
        """Each way of scoring that occurs, as far as is known before reading rows."""
        if not self.design.is_long:
            return [self.scoring(model) for model in self.scores]
        kinds = dict.fromkeys(
            (scale_of(self.scale, each), direction_of(self.direction, each)) for each in self.named_models
        )
        return [replace(self, scale=scale, direction=direction).scoring(None) for scale, direction in kinds]

    @property
    def named_models(self) -> list[str]:
        """In long data: those that have a scale or a direction of their own, after one that stands for the others."""
        return list(
            dict.fromkeys(
                ["", *(name for each in (self.scale, self.direction) if isinstance(each, Mapping) for name in each)]
            )
        )

    def oriented(self, threshold: Value) -> Value:
        """A column of thresholds, which all models share, in the units inside."""
        return Scoring.of("raw", pl.Float64(), True, direction_of(self.direction, None)).oriented(threshold)

    def scoring(self, model: str | None) -> Scoring:
        """How to read one model's scores; with no `model`, what can be said of every model of long data."""
        dtype = self.inputs["score 0" if self.design.is_long else self.scores[str(model)]].dtype
        scoring = Scoring.of(scale_of(self.scale, model), dtype, self.inclusive, direction_of(self.direction, model))
        classes = self.design.classes
        has_rivals = bool(classes and not classes.is_multilabel and classes.only is None)
        scoring = replace(scoring, has_labels=self.design.has_labels, has_rival_classes=has_rivals)
        if isinstance(self.threshold, str | pl.Expr | pl.DataFrame | pl.LazyFrame):
            return scoring.at(pl.col("threshold"))
        if not isinstance(self.threshold, Mapping):
            return scoring.at(self.threshold)
        if model is not None and model not in self.threshold and not scoring.is_decision:
            raise refusal("{`threshold`} has no entry for the model {!r}. Give one for every model.", model)
        return scoring.at(pl.col("threshold") if model is None else self.threshold.get(model))


def no_label(drop: bool) -> Field:
    return Field("label", pl.lit(False), pl.Boolean(), rules.role_of("label", "label", pl.Boolean(), drop))


def _design(given: Mapping[str, Any]) -> Design:
    """As far as the arguments of `evaluate` show it, without the table."""
    return Design(
        missing=choice("missing", given["missing"], ("raise", "drop", "estimate")),
        has_labels=given["label"] is not None,
        prevalence=None if given["prevalence"] is None else number("prevalence", given["prevalence"], 0, 1),
        abstain=choice("abstain", given.get("abstain"), ("exclude", "wrong", None)),
        has_proxy=given.get("proxy") is not None,
        has_weights=given["weight"] is not None,
        has_frequencies=given["frequency"] is not None,
        has_row_ids=given["row_id"] is not None,
        is_long=given["model"] is not None,
    )


def _row_id(schema: pl.Schema, columns: object, drop: bool) -> dict[str, Field]:
    """Several columns become one struct, which is missing if any of them is."""
    if columns is None:
        return {}
    fields = [find_key(schema, column, "row_id") for column in expanded(schema, columns, "row_id")]
    if not fields:
        raise refusal("{`row_id`} is empty. Name at least one column.")
    found, parts = fields[0], {str(place): each for place, each in enumerate(fields)}
    if len(fields) > 1:
        is_whole = pl.all_horizontal(each.expr.is_not_null() for each in fields)
        joined = pl.when(is_whole).then(pl.struct(each.expr.alias(name) for name, each in parts.items()))
        dtype = pl.Struct({name: each.dtype for name, each in parts.items()})
        found = Field(", ".join(each.name for each in fields), joined, dtype)
    return {"row id": replace(found, role=rules.role_of("row_id", found.name, found.dtype, drop))}


def option_input(schema: pl.Schema, option: str, column: Column, scale: Scale = "raw") -> Field:
    found, argument = find(schema, column, option), option if option in ("threshold", "value") else "price"
    return replace(found, role=rules.role_of(argument, found.name, found.dtype, scale=scale))


def _keys(schema: pl.Schema, columns: object, argument: str, roles: Mapping[str, Field]) -> list[Field]:
    """Quantile bands count a row as often as its frequency says, and not at all if its weight is zero."""
    listed = expanded(schema, columns, argument)
    amounts = {name: roles[name].expr.cast(pl.Float64).fill_nan(None) for name in ("count", "weight") if name in roles}
    if amounts:
        frequency = amounts.get("count", pl.lit(1.0)) * amounts.get("weight", pl.lit(1.0)).ne_missing(0)
        listed = [with_frequency(column, frequency.fill_null(1).cast(pl.Int64, strict=False)) for column in listed]
    return [find_key(schema, column, argument) for column in listed]


def slice_inputs(
    schema: pl.Schema, slices: object, argument: str, roles: Mapping[str, Field]
) -> tuple[dict[str, Field], dict[str, list[str]]]:
    """Return the columns to read, and for each slice's name the internal columns that it crosses."""
    inputs: dict[str, Field] = {}
    crossings: dict[str, list[str]] = {}
    for entry in expanded(schema, slices, argument):
        fields = _keys(schema, entry, argument, roles)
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


def key_inputs(schema: pl.Schema, columns: object, argument: str, roles: Mapping[str, Field]) -> dict[str, Field]:
    fields = _keys(schema, columns, argument, roles)
    names = [field.name for field in fields]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise refusal("{:option} has two columns named {!r}. Drop one, or rename it with .alias().", argument, repeated)
    return {f"{argument} {index}": field for index, field in enumerate(fields)}


def _check_threshold(spec: Spec) -> None:
    threshold = spec.threshold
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
            model = name if spec.design.is_long else require_model(name, "threshold", list(spec.scores))
            Scoring.of(scale_of(spec.scale, model), pl.Float64()).checked(value)
    elif not isinstance(threshold, str | pl.Expr):
        for model in [None] if spec.design.is_long else spec.scores:
            spec.scoring(model)
