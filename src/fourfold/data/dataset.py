"""The rows of an evaluation: read once, checked, given fixed names, grouped, and handed on as samples."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import polars as pl

from fourfold.data.folds import as_one_row, require_known_rows
from fourfold.data.groups import as_text, chosen_thresholds, distinct_names, number_groups
from fourfold.data.sample import OVERALL, Memo, Sample
from fourfold.data.suspicions import Suspicion, suspicions
from fourfold.data.weights import has_light_rows, rescaled
from fourfold.errors import InputError, say
from fourfold.inputs.columns import Field
from fourfold.inputs.limits import CLASS_ROWS, MODELS, SEGMENTS
from fourfold.inputs.models import PROBABILITIES, require_model
from fourfold.inputs.rules import Role
from fourfold.inputs.scoring import Scale, Scoring
from fourfold.inputs.source import Source
from fourfold.inputs.spec import Spec
from fourfold.inputs.stacking import choice_of

NO_ROWS = say("The table has no rows. Check the filter or the file that made it.")
NONE_LEFT = say("No rows are left: each has a missing value, or a weight or frequency of zero.")


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked rows under fixed names. Models lie side by side, or below one another if there is a column `model`."""

    table: pl.DataFrame
    dropped: int = 0
    # Which rows of the source these are, if not all.
    kept: pl.Series | None = None

    def __post_init__(self) -> None:
        if self.table.is_empty():
            raise InputError(NONE_LEFT)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Nothing is read until a sample is asked for. Every view of a dataset shares its rows, groups and sorts."""

    spec: Spec
    source: Source
    # What results are split by: the internal names of `by` columns, and those that each slice crosses.
    by: Sequence[str]
    slices: Mapping[str, Sequence[str]]
    # Columns that only one table needs, such as a price.
    extras: Mapping[str, Field] = field(default_factory=dict)
    # Rows that were read elsewhere: by a lazy plan, or into a tally.
    given: Rows | None = None
    # Whether results give the `by` columns the user's names, or keep the internal ones.
    names_keys: bool = True
    # Whether only the ratios of the weights matter to what is computed; None until a table says.
    may_rescale: bool | None = None
    memo: Memo = field(default_factory=Memo, repr=False)

    @classmethod
    def of(cls, spec: Spec, source: Source, given: Rows | None = None) -> Self:
        return cls(spec, source, spec.by, {OVERALL: [], **spec.slices}, given=given)

    def view(self, *, slices: Sequence[str] = (), by: Sequence[str] | None = None, overall: bool = True) -> Self:
        """With only these slices, and pooled over any `by` column that is left out."""
        kept = {OVERALL: []} if overall else dict[str, Sequence[str]]()
        kept = {**kept, **{name: self.spec.slices[name] for name in slices}}
        classes = [key for key in self.by if key == "class" and by is not None and key not in by]
        return replace(self, slices=kept, by=self.by if by is None else [*classes, *by])

    def in_folds(self) -> Self:
        """With each fold of a cross-validation as a group of its own."""
        return replace(self, by=[*self.by, *(key for key in self.spec.folds if key not in self.by)])

    def of_class(self, name: str) -> Self:
        by = [key for key in self.by if key != "class"]
        return replace(self, spec=self.spec.of_class(name), by=by, memo=Memo(suspicions=self.suspicions()))

    @property
    def pools_repeats(self) -> bool:
        """Whether a group holds the same row several times, once from each repeat of a cross-validation."""
        return any(key not in self.by for key in self.spec.folds[:-1])

    def reading(self, columns: object) -> Self:
        """With further columns of the user's table at hand."""
        return self._from(self.source.reading(columns))

    def held(self, columns: object = ()) -> Self:
        """In memory, with those further columns, so that many tables cost one scan."""
        return self._from(self.source.held([columns, [each.expr for each in self.inputs.values()]]))

    def _from(self, source: Source) -> Self:
        return self if source is self.source else replace(self, source=source, memo=Memo())

    @property
    def inputs(self) -> dict[str, Field]:
        return {**self.spec.inputs, **self.extras}

    @property
    def sliced(self) -> list[str]:
        return [name for name in self.slices if name != OVERALL]

    @property
    def by_names(self) -> dict[str, str]:
        """The user's name for each `by` column."""
        return {internal: self.spec.inputs[internal].name for internal in self.by}

    def selected(self, inputs: Mapping[str, Field]) -> pl.LazyFrame:
        classes, frame = self.spec.classes, self.source.frame
        if classes is None:
            return frame.lazy().select(each.expr.alias(internal) for internal, each in inputs.items())
        if isinstance(frame, pl.DataFrame):
            CLASS_ROWS.enforce(frame.height * classes.copies)
        varying = [name for name in ("label", *self.spec.scores.values()) if name in inputs]
        given = [name for name in inputs if name not in ("class", *map(choice_of, varying))]
        rows = frame.lazy().select(inputs[name].expr.alias(name) for name in given)
        return classes.stacked(rows, varying).select(list(inputs))

    @property
    def rows(self) -> Rows:
        def read() -> Rows:
            return checked(self.selected(self.spec.inputs).collect(engine="in-memory"), self.spec, self.spec.inputs)

        return self.given or self.memo.recall("rows", read)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Each model's rows."""
        self.suspicions()
        return self._tables_with_extras if self.extras else self._tables

    @property
    def _tables(self) -> dict[str, pl.DataFrame]:
        return self.memo.recall("tables", self._split)

    def _split(self) -> dict[str, pl.DataFrame]:
        tables, scale = _by_model(self.rows.table, self.spec), self.spec.scale
        # In long data a mistyped name shows only now. A part of the rows may well lack a model.
        if isinstance(scale, Mapping) and self.given is None and tables.keys() - scale.keys():
            for name in scale:
                require_model(name, "scale", list(tables))
        return tables

    def suspicions(self) -> list[Suspicion]:
        """The reader is warned of each when the rows are first seen."""

        def found() -> list[Suspicion]:
            every = list(suspicions(self.spec, self._tables))
            for each in every:
                self.spec.wording.warn(say("{} {}", each.claim, each.fix))
            return every

        return self.memo.recall("suspicions", found)

    @cached_property
    def _tables_with_extras(self) -> dict[str, pl.DataFrame]:
        rows = self.rows
        # Selected beside the label, a constant is spread over the rows.
        anchor = {} if self.spec.is_tally else {"label": self.spec.inputs["label"]}
        more = self.selected(anchor | dict(self.extras)).collect().select(list(self.extras))
        more = _validated(more, self.spec, self.extras)
        return _by_model(rows.table.hstack(more if rows.kept is None else more.filter(rows.kept)), self.spec)

    @property
    def models(self) -> list[str]:
        return list(self.tables)

    @property
    def scorings(self) -> dict[str, Scoring]:
        return {model: self.spec.scoring(model) for model in self.tables}

    def samples(self) -> Iterator[Sample]:
        return (self.sample(model, name) for model in self.tables for name in self.slices)

    def sample(self, model: str, name: str = OVERALL) -> Sample:
        spec, rows = self.spec, self.tables[model]
        if isinstance(spec.threshold, pl.DataFrame | pl.LazyFrame):
            chosen = self.memo.recall("chosen", spec.threshold.lazy().collect)
            # Also in a pooled view, each row keeps the threshold of its own group.
            own = self._grouped(rows, model, name, spec.by)
            cuts = own.per_row(chosen_thresholds(chosen, own, replace(self, by=spec.by).by_names))
            rows = own.rows.with_columns(threshold=cuts)
        if self.pools_repeats:
            require_known_rows(spec)
            rows = rows.with_columns(self.memo.recall(("repeats", model), lambda: as_one_row(rows, spec)))
        return self._grouped(rows, model, name, self.by)

    def _grouped(self, rows: pl.DataFrame, model: str, name: str, by: Sequence[str]) -> Sample:
        crossed = self.spec.slices.get(name, [])

        def grouping() -> tuple[Any, pl.DataFrame]:
            numbers, keys = number_groups(rows, [*by, *crossed])
            SEGMENTS.enforce(keys.select(crossed).n_unique() if crossed else 1)
            return numbers, keys.with_columns(distinct_names(keys, crossed, name)).drop(crossed)

        # Models that lie side by side share their groups.
        owner = model if "model" in self.rows.table.columns else None
        numbers, keys = self.memo.recall(("groups", owner, name, *by), grouping)
        shared = self.memo.recall(("order", model), Memo)
        is_regrouped = bool(shared or self.spec.slices) or list(by) != list(self.spec.by)
        # What a slice derives is cheap to derive again, and there can be many.
        memo = Memo() if crossed else self.memo.recall(("sample", model, *by), Memo)
        rows, scoring = rows.with_columns(group=numbers), self.spec.scoring(model)
        if self.may_rescale and self.memo.recall("is light", lambda: has_light_rows(self.rows.table)):
            # Gaps add segments up, so those of one `by` group keep their proportions.
            rows, memo = rescaled(rows, list(by)), Memo()
        return Sample(rows, keys.height, scoring, model, name, keys, memo, shared if is_regrouped else None)


def checked(selected: pl.DataFrame, spec: Spec, inputs: Mapping[str, Field]) -> Rows:
    """Validate the selected columns, and leave out the rows that count for nothing."""
    if selected.is_empty():
        raise InputError(NO_ROWS)
    rows, dropped = _validated(selected, spec, inputs), 0
    kept = [rows[name] > 0 for name in ("weight", "count") if name in inputs and rows[name].min() == 0]
    if spec.missing == "drop":
        is_missing = selected.select(incomplete(spec)).to_series()
        size = rows["count"].cast(pl.Int64, strict=False).fill_null(1) if "count" in inputs else 1
        dropped, kept = int((is_missing.cast(pl.Int64) * size).sum()) // spec.copies, [*kept, ~is_missing]
    mask = pl.select(pl.all_horizontal(kept)).to_series() if kept else None
    rows = rows if mask is None else rows.filter(mask)
    if "count" in inputs:
        rows = rows.with_columns(pl.col("count").cast(pl.Int64))
    if "weight" in inputs:
        rows = rows.with_columns(mass=pl.col("weight") * pl.col("count") if "count" in inputs else "weight")
    return Rows(rows.drop("weight", strict=False), dropped, mask)


def incomplete(spec: Spec) -> pl.Expr:
    """The rows that `missing="drop"` leaves out: those that lack a value, and their partners in other models."""
    lacks = pl.any_horizontal(each.role.is_missing(pl.col(name)) for name, each in spec.inputs.items() if each.role)
    return lacks.any().over(spec.row_keys) if "row id" in spec.inputs and spec.is_long else lacks


def _validated(selected: pl.DataFrame, spec: Spec, inputs: Mapping[str, Field]) -> pl.DataFrame:
    from fourfold.inputs.schema import validate  # pandera takes as long to import as Polars.

    roles = {name: each.role for name, each in inputs.items() if each.role}
    if spec.copies > 1:
        # Errors count the user's rows, so those come first. What differs between their copies is checked after.
        validate(selected.gather_every(spec.copies), roles, spec.positive)
    varying = {name: role for name, role in roles.items() if role.argument in ("label", "score")}
    validate(selected, varying if spec.copies > 1 else roles, spec.positive)
    rows = selected.with_columns(role.value(pl.col(name)).alias(name) for name, role in roles.items())
    return rows.with_columns(_inside(rows, name, role, spec).alias(name) for name, role in roles.items())


def _inside(rows: pl.DataFrame, name: str, role: Role, spec: Spec) -> pl.Expr:
    """Scores and thresholds in the units inside. Clipping would copy a column, so it waits for a reason."""
    column = pl.col(name)
    if role.argument != "score" or name == PROBABILITIES:
        return spec.oriented(column) if role.argument == "threshold" else column
    scoring = Scoring.of(cast(Scale, role.scale), role.dtype, True, spec.direction)
    if PROBABILITIES in rows.columns:
        column = pl.when(column == pl.col(PROBABILITIES)).then(column.clip(0, 1)).otherwise(column)
    is_outside = role.scale == "probability" and not _is_within_unit(rows[name])
    return scoring.inside(column) if is_outside else scoring.turned(column)


def _is_within_unit(values: pl.Series) -> bool:
    """In one pass: read as whole numbers, the bits of a negative float exceed those of 1.0 too."""
    return cast(int, values.reinterpret(dtype=pl.UInt64).max() or 0) <= 0x3FF0000000000000


def _by_model(rows: pl.DataFrame, spec: Spec) -> dict[str, pl.DataFrame]:
    tables = _split_by_model(rows, spec)
    if not (spec.classes and spec.classes.picks):
        return tables
    # As a threshold for each row, the choice of a class needs nothing that a binary decision does not.
    choices = {model: choice_of("score 0" if spec.is_long else spec.scores[model]) for model in tables}
    cuts = {model: pl.when(choice).then(-math.inf).otherwise(math.inf) for model, choice in choices.items()}
    return {model: own.with_columns(threshold=cuts[model]).drop({*choices.values()}) for model, own in tables.items()}


def _split_by_model(rows: pl.DataFrame, spec: Spec) -> dict[str, pl.DataFrame]:
    columns = [column for column in spec.scores.values() if column in rows.columns]
    if "model" not in rows.columns:
        return {model: rows.with_columns(score=column).drop(columns) for model, column in spec.scores.items()}
    if "row id" in rows.columns:
        # Then the same row lies in the same place for every model.
        rows = rows.sort(spec.row_keys, maintain_order=True)
    models = rows.select(pl.col("model").unique().sort())
    MODELS.enforce(models.height)
    names = models.select(as_text("model", models.schema["model"])).to_series()
    tables = rows.rename(dict.fromkeys(columns, "score")).partition_by("model", as_dict=True, include_key=False)
    return {name: tables[key] for name, key in zip(names, models.iter_rows(), strict=True)}
