"""The rows of an evaluation: read once, checked, given fixed names, grouped, and handed on as samples."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.data.chosen import chosen_thresholds
from fourfold.data.dropped import Dropped
from fourfold.data.folds import as_one_row
from fourfold.data.groups import as_text, distinct_names, number_groups, segment_names
from fourfold.data.proxy import proxy_levels
from fourfold.data.rows import NONE_LEFT, Rows, checked, validated
from fourfold.data.sample import ANSWERED, LABEL, OVERALL, SCORE, Mask, Memo, Sample
from fourfold.data.suspicions import Suspicion, selective_dropping, suspicions
from fourfold.data.weights import at_prevalence, rescaled
from fourfold.errors import InputError, listing, refusal, say
from fourfold.inputs.columns import Field
from fourfold.inputs.design import Design, Feature
from fourfold.inputs.limits import CLASS_ROWS, MODELS, SEGMENTS
from fourfold.inputs.models import require_model
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.source import Source
from fourfold.inputs.spec import Spec
from fourfold.inputs.stacking import choice_of

_KEPT_ROWS = 10_000_000
NO_LABELS = say("No row has a label, and this needs some. Until they come, ask for `flag_rate` or `drift`.")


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
    # Whether results have their notes in words, or still as data for another part of fourfold to read.
    words_notes: bool = True
    # Tests of a model's name. `samples` passes over a model that fails one.
    model_tests: Sequence[Callable[[str], bool]] = ()
    # Whether the table wants the averages over classes, beside the classes themselves.
    averages_classes: bool = False
    # Only the ratios of the weights within each group of these columns matter to the table. None if their size does.
    weights_within: Sequence[str] | None = None
    # With `missing="estimate"`: whether samples also hold the rows without a label, and what is then done to each.
    keeps_unlabelled: bool = False
    prepare: Callable[[Sample], Sample] | None = None
    # With `abstain`: whether samples also hold the rows without a score. Those then have a column `answered`.
    keeps_abstentions: bool = False
    memo: Memo = field(default_factory=Memo, repr=False)

    @classmethod
    def of(cls, spec: Spec, source: Source, given: Rows | None = None) -> Self:
        return cls(spec, source, spec.by, {OVERALL: [], **spec.slices}, given=given)

    @property
    def design(self) -> Design:
        return self.spec.design

    def view(self, *, slices: Sequence[str] = (), by: Sequence[str] | None = None, overall: bool = True) -> Self:
        """With only these slices, and pooled over any `by` column that is left out."""
        kept = {OVERALL: []} if overall else dict[str, Sequence[str]]()
        kept = {**kept, **{name: self.spec.slices[name] for name in slices}}
        classes = [key for key in self.by if key == "class" and by is not None and key not in by]
        return replace(self, slices=kept, by=self.by if by is None else [*classes, *by])

    def of_models(self, test: Callable[[str], bool]) -> Self:
        """With samples of those models alone. The rows of the others stay, for what those can tell."""
        return replace(self, model_tests=[*self.model_tests, test])

    def in_folds(self) -> Self:
        """With each fold of a cross-validation as a group of its own."""
        return replace(self, by=[*self.by, *(key for key in self.design.folds if key not in self.by)])

    def with_unlabelled(self) -> Self:
        """With the rows whose label is to be estimated, and is null. Any other view holds labelled rows alone."""
        return replace(self, keeps_unlabelled=self.design.estimates_labels)

    def without_labels(self) -> Self:
        """With every row that has a score, for what needs no label."""
        if self.design.prevalence is not None:
            # The weights come from the labels.
            return self
        spec = self.spec.without_labels()
        if self.given is None:
            return replace(self, spec=spec, memo=self.memo.recall("without labels", Memo))
        rows = self.given.with_unlabelled or self.given
        table, dropped = (each.with_columns(label=pl.repeat(False, pl.len())) for each in (rows.table, rows.dropped))
        return replace(self, spec=spec, given=Rows(table, rows.kept, dropped), memo=Memo())

    def of_class(self, name: str) -> Self:
        by = [key for key in self.by if key != "class"]
        given = self.given and self.given.where(pl.col("class") == name)
        return replace(self, spec=self.spec.of_class(name), by=by, given=given, memo=Memo(suspicions=self.suspicions()))

    @property
    def pools_repeats(self) -> bool:
        """Whether a group holds the same row several times, once from each repeat of a cross-validation."""
        return any(key not in self.by for key in self.design.folds[:-1])

    def reading(self, columns: object) -> Self:
        """With further columns of the user's table at hand."""
        return self._from(self.source.reading(columns))

    def in_memory(self, columns: object = ()) -> Self:
        """In memory, with those further columns, so that many tables cost one scan."""
        return self._from(self.source.in_memory([columns, [each.expr for each in self.inputs.values()]]))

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
        classes, frame = self.design.classes, self.source.frame
        # A tally was stacked when it was made.
        if classes is None or self.design.is_tally:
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
        if not self.extras:
            return self._own_tables
        return self._labelled_with_extras if self._leaves_out_unlabelled else self._tables_with_extras

    @property
    def _own_tables(self) -> dict[str, pl.DataFrame]:
        if self._leaves_out_unlabelled:
            return self.memo.recall("labelled", lambda: _labelled(self._tables))
        return self._tables

    @cached_property
    def _labelled_with_extras(self) -> dict[str, pl.DataFrame]:
        return _labelled(self._tables_with_extras)

    @property
    def _leaves_out_unlabelled(self) -> bool:
        return self.design.estimates_labels and not self.keeps_unlabelled

    @property
    def _derived(self) -> Memo:
        """For what follows from the rows of `tables`."""
        return self.memo.recall("with unlabelled", Memo) if self.keeps_unlabelled else self.memo

    @property
    def dropped(self) -> pl.DataFrame:
        """The rows that this view leaves out for a missing value."""

        def with_unlabelled() -> pl.DataFrame:
            return pl.concat([self.rows.table.filter(LABEL.is_null()), self.rows.dropped], how="diagonal_relaxed")

        return self.memo.recall("dropped", with_unlabelled) if self._leaves_out_unlabelled else self.rows.dropped

    @property
    def dropped_count(self) -> int:
        """How many of the user's rows lack a value that is not estimated."""
        rows = self.rows.dropped
        rows = rows.unique("unit") if "unit" in rows.columns else rows
        count = int(rows["count"].sum()) if "count" in rows.columns else rows.height
        return count // len(self.spec.scores) if "model" in rows.columns else count

    def dropped_from(self, model: str, name: str = OVERALL) -> Dropped | None:
        """The model may be one that lost all its rows."""

        def rivals() -> Iterator[Dropped]:
            shares_rows = not self.design.is_long or "row id" in self.spec.inputs
            others = (self.dropped_from(each, name) for each in self._own_tables if shares_rows and each != model)
            return filter(None, others)

        def of_model() -> Dropped:
            spec, kept, rows = self.spec, self._own_tables.get(model), self.dropped
            if "model" in rows.columns:
                rows = rows.filter(as_text("model", rows.schema["model"]) == model)
            rows = rows.rename({"score 0" if spec.design.is_long else spec.scores[model]: "score"}, strict=False)
            if spec.design.abstain and kept is not None:
                # As among the dropped rows, a refusal has no score.
                kept = kept.with_columns(pl.when(ANSWERED).then(SCORE))
            scoring = replace(spec, threshold=None).scoring(model)
            return Dropped(rows.clear() if kept is None else kept, rows, spec, scoring, self.by, name, rivals)

        return None if self.dropped.is_empty() else self._derived.recall(("dropped", model, name, *self.by), of_model)

    def has_selective_labels(self, model: str, name: str, keys: pl.DataFrame) -> Mask:
        """Where labels are estimated: for each of these groups, whether its labelled rows cannot stand for all."""
        unlabelled = replace(self, keeps_unlabelled=False).dropped_from(model, name)
        return unlabelled.depends_on("score", keys) if unlabelled else np.zeros(keys.height, dtype=bool)

    @property
    def _tables(self) -> dict[str, pl.DataFrame]:
        return self.memo.recall("tables", self._split)

    def _split(self) -> dict[str, pl.DataFrame]:
        if self.rows.table.is_empty():
            raise InputError(NONE_LEFT)
        tables = _by_model(self.rows.table, self.spec)
        # In long data a mistyped name shows only now. A part of the rows may well lack a model.
        for argument, given in (("scale", self.spec.scale), ("direction", self.spec.direction)):
            if isinstance(given, Mapping) and self.given is None and tables.keys() - given.keys():
                for name in given:
                    require_model(name, argument, list(tables))
        return tables

    def suspicions(self) -> list[Suspicion]:
        """The reader is warned of each when the rows are first seen."""

        def found() -> list[Suspicion]:
            whole = replace(self.with_unlabelled(), by=self.spec.by)
            answered = {
                name: rows.filter(ANSWERED) if self.design.abstain else rows for name, rows in self._tables.items()
            }
            every = list(suspicions(self.spec, answered))
            for model in self._tables:
                if (dropped := whole.dropped_from(model)) and (found := selective_dropping(model, dropped, self.spec)):
                    every.append(found)
            for each in every:
                self.spec.wording.warn(say("{} {}", each.claim, each.fix))
            return every

        return self.memo.recall("suspicions", found)

    @cached_property
    def _tables_with_extras(self) -> dict[str, pl.DataFrame]:
        rows = self.rows
        # Selected beside a column, a constant is spread over the rows.
        name = "label" if self.design.has_labels else "score 0"
        anchor = {} if self.design.is_tally else {name: self.spec.inputs[name]}
        more = self.selected(anchor | dict(self.extras)).collect().select(list(self.extras))
        more = validated(more, self.spec, self.extras)
        return _by_model(rows.table.hstack(more if rows.kept is None else more.filter(rows.kept)), self.spec)

    @property
    def models(self) -> list[str]:
        return list(self.tables)

    @property
    def scorings(self) -> dict[str, Scoring]:
        return {model: self.spec.scoring(model) for model in self.tables}

    def rivals(self, model: str) -> list[str]:
        """The other models, if it is known that their scores are for the same rows."""
        tables, spec = self.tables, self.spec
        keys = tables[model].select(spec.row_keys) if spec.design.is_long and "row id" in spec.inputs else None
        return [
            name
            for name, rows in tables.items()
            if name != model
            and (not spec.design.is_long or (keys is not None and keys.equals(rows.select(spec.row_keys))))
        ]

    def samples(self) -> Iterator[Sample]:
        models = [model for model in self.tables if all(test(model) for test in self.model_tests)]
        return (self.sample(model, name) for model in models for name in self.slices)

    def sample(self, model: str, name: str = OVERALL) -> Sample:
        spec, rows = self.spec, self.tables[model]
        if isinstance(spec.threshold, pl.DataFrame | pl.LazyFrame):
            chosen = self.memo.recall("chosen", spec.threshold.lazy().collect)
            # Also in a pooled view, each row keeps the threshold of its own group.
            own = self._grouped(rows, model, name, spec.by)
            rows = own.rows.with_columns(chosen_thresholds(chosen, own, replace(self, by=spec.by).by_names))
        if spec.design.prevalence is not None and (folds := [key for key in spec.design.folds if key in self.by]):
            rows = at_prevalence(rows, spec.design.prevalence, [*spec.by, *folds])
        if self.pools_repeats:
            spec.design.require(Feature.POOLED_REPEATS)
            rows = rows.with_columns(self._derived.recall(("repeats", model), lambda: as_one_row(rows, spec)))
        sample = self._grouped(rows, model, name, self.by)
        if spec.design.prevalence is not None and name == OVERALL and set(self.by) <= {*spec.by, *spec.design.folds}:
            sample = replace(sample, has_fixed_classes=True)
        sample = replace(sample, dropped=self.dropped_from(model, name))
        if spec.design.abstain and not self.keeps_abstentions:
            sample = self._answered(sample)
        return self.prepare(sample) if self.prepare else sample

    def _answered(self, sample: Sample) -> Sample:
        has_any = sample.per_group(ANSWERED.any()) > 0
        if not has_any.all():
            names = sample.keys.filter(~has_any).select(segment_names(sample.keys, sample.keys.columns)).to_series()
            self.spec.wording.warn(say("{!r} answers no row of {}, which is left out.", sample.model, listing(names)))
        if self.design.abstain == "wrong" and sample.slice == OVERALL and not sample.rows["answered"].all():
            self.spec.wording.warn(say("This needs a score, so it uses only the rows that {!r} answers.", sample.model))
        found = sample.of_groups(has_any, ANSWERED)
        return found.with_rows(found.rows.drop("answered"))

    def needs_rescaling(self, rows: Rows) -> bool:
        """Whether some weights are so light that their squares could underflow, and may be made heavier."""
        return self.weights_within is not None and rows.has_light_weights

    def _grouped(self, rows: pl.DataFrame, model: str, name: str, by: Sequence[str]) -> Sample:
        crossed = self.spec.slices.get(name, [])

        def grouping() -> tuple[Any, pl.DataFrame]:
            numbers, keys = number_groups(rows, [*by, *crossed])
            if not crossed:
                return numbers, keys.with_columns(segment=segment_names(keys, []))
            SEGMENTS.enforce(keys.select(crossed).n_unique())
            return numbers, keys.with_columns(distinct_names(keys, crossed, name)).drop(crossed)

        # Models that lie side by side share their groups.
        owner = model if "model" in self.rows.table.columns else None
        numbers, keys = self._derived.recall(("groups", owner, name, *by), grouping)
        shared = self._derived.recall(("order", model), Memo)
        is_regrouped = bool(shared or self.spec.slices) or list(by) != list(self.spec.by)
        # What slices derive is kept only while it is little, as there can be many.
        is_kept = not crossed or rows.height * len(self.spec.slices) * len(self._tables) <= _KEPT_ROWS
        memo = self._derived.recall(("sample", model, name, *by), Memo) if is_kept else Memo()
        rows, scoring = rows.with_columns(group=numbers), self.spec.scoring(model)
        if self.needs_rescaling(self.rows):
            rows, memo = rescaled(rows, [key for key in by if key in (self.weights_within or ())]), Memo()
        return Sample(rows, keys.height, scoring, model, name, keys, memo, shared if is_regrouped else None)


def _labelled(tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    found = {model: labelled for model, rows in tables.items() if (labelled := rows.drop_nulls("label")).height}
    if not found:
        raise InputError(NO_LABELS)
    return found


def _by_model(rows: pl.DataFrame, spec: Spec) -> dict[str, pl.DataFrame]:
    tables = _split_by_model(rows, spec)
    if spec.design.abstain:
        tables = {model: _with_answers(own, model) for model, own in tables.items()}
    if spec.design.has_proxy and "proxy" in rows.columns:
        name = spec.inputs["proxy"].name
        tables = {model: own.with_columns(proxy_levels(own, name, spec.by)) for model, own in tables.items()}
    if spec.design.prevalence is not None:
        return {model: at_prevalence(own, spec.design.prevalence, spec.by) for model, own in tables.items()}
    if not (spec.design.classes and spec.design.classes.picks):
        return tables
    # As a threshold for each row, the choice of a class needs nothing that a binary decision does not.
    choices = {model: choice_of("score 0" if spec.design.is_long else spec.scores[model]) for model in tables}
    cuts = {model: pl.when(choice).then(-math.inf).otherwise(math.inf) for model, choice in choices.items()}
    return {model: own.with_columns(threshold=cuts[model]).drop({*choices.values()}) for model, own in tables.items()}


def _with_answers(rows: pl.DataFrame, model: str) -> pl.DataFrame:
    """A row without a score gets one that no metric reads."""
    score = SCORE.fill_nan(None)
    rows = rows.with_columns(score.fill_null(0), answered=score.is_not_null())
    if not rows["answered"].any():
        raise refusal("The model {!r} has no score in any row. Check its column, or leave it out.", model)
    return rows


def _split_by_model(rows: pl.DataFrame, spec: Spec) -> dict[str, pl.DataFrame]:
    columns = [column for column in spec.scores.values() if column in rows.columns]
    if "model" not in rows.columns:
        return {
            model: pl.DataFrame([*(each for each in rows if each.name not in columns), rows[column].alias("score")])
            for model, column in spec.scores.items()
        }
    if "row id" in rows.columns:
        # Then the same row lies in the same place for every model.
        rows = rows.sort(spec.row_keys, maintain_order=True)
    models = rows.select(pl.col("model").unique().sort())
    MODELS.enforce(models.height)
    names = models.select(as_text("model", models.schema["model"])).to_series()
    tables = rows.rename(dict.fromkeys(columns, "score")).partition_by("model", as_dict=True, include_key=False)
    return {name: tables[key] for name, key in zip(names, models.iter_rows(), strict=True)}
