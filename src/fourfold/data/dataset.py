"""A table and its roles: read once, checked, renamed, and handed on in parts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from fourfold.data.groups import OVERALL, Part, as_text, assemble, chosen_thresholds, distinct_names, number_groups
from fourfold.data.sample import Sample
from fourfold.errors import InputError
from fourfold.inputs.limits import MODELS, SEGMENTS
from fourfold.inputs.rules import require_squarable_weights
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Input, Roles

Results = Iterable[tuple[Part, pl.DataFrame]]


@dataclass(frozen=True)
class Reduction:
    """What a study made from tallies knows beyond its table."""

    score_types: Mapping[str, pl.DataType]
    dropped: int
    digits: int | None
    # The `by` and slice columns, which are all that is left of the user's table.
    keys: pl.Schema


@dataclass(frozen=True, eq=False)
class Data:
    """The checked rows of each model, under internal names."""

    roles: Roles
    rows: Mapping[str, pl.DataFrame]
    scorings: Mapping[str, Scoring]
    dropped: int
    keeps_parts: bool = False
    _groupings: dict[object, tuple[pl.Expr | pl.Series, pl.DataFrame]] = field(default_factory=dict, init=False)
    _parts: dict[tuple[str, str], Part] = field(default_factory=dict, init=False)

    @property
    def models(self) -> list[str]:
        return list(self.rows)

    @property
    def slices(self) -> dict[str, Sequence[str]]:
        return {OVERALL: [], **self.roles.slices}

    def parts(self) -> Iterator[Part]:
        return (self.part(model, name) for model in self.rows for name in self.slices)

    def part(self, model: str, name: str = OVERALL) -> Part:
        part = self._parts.get((model, name)) or self._new_part(model, name)
        return self._parts.setdefault((model, name), part) if self.keeps_parts else part

    def _new_part(self, model: str, name: str) -> Part:
        crossed, rows = self.slices[name], self.rows[model]
        # The models of wide data share their rows, and so their groups.
        shared = (model if self.roles.is_long else None, name)
        if shared not in self._groupings:
            numbers, keys = number_groups(rows, [*self.roles.by, *crossed])
            SEGMENTS.enforce(keys.select(crossed).n_unique() if crossed else 1)
            segments = distinct_names(keys, crossed, name)
            self._groupings[shared] = numbers, keys.with_columns(segments).drop(crossed)
        numbers, keys = self._groupings[shared]
        part = Part(model, name, keys, Sample(rows.with_columns(group=numbers), keys.height, self.scorings[model]))
        if self._chosen is None:
            return part
        thresholds = part.sample.per_row(chosen_thresholds(self._chosen, part, by_names(self.roles)))
        return replace(part, sample=part.sample.with_rows(part.sample.rows.with_columns(threshold=thresholds)))

    @cached_property
    def _chosen(self) -> pl.DataFrame | None:
        threshold = self.roles.threshold
        return threshold.lazy().collect() if isinstance(threshold, pl.DataFrame | pl.LazyFrame) else None


def by_names(roles: Roles) -> dict[str, str]:
    return {internal: roles.inputs[internal].field.name for internal in roles.by}


@dataclass(frozen=True, eq=False)
class Study:
    source: pl.DataFrame | pl.LazyFrame
    roles: Roles
    level: float
    reduction: Reduction | None = None
    # Keep each part, and so its sorted counts, for the next table: faster, at a price in memory.
    keeps_parts: bool = False

    @cached_property
    def schema(self) -> pl.Schema:
        return self.source.collect_schema()

    @property
    def is_weighted(self) -> bool:
        return "weight" in self.roles.inputs

    @cached_property
    def scorings(self) -> list[Scoring]:
        """Each way of scoring that occurs, as far as is known before reading rows."""
        if self.reduction:
            return [self.roles.scoring(dtype, model) for model, dtype in self.reduction.score_types.items()]
        return [
            self.roles.scoring(self.roles.inputs[column].field.dtype, None if self.roles.is_long else model)
            for model, column in self.roles.scores.items()
        ]

    def require_rows(self, purpose: str) -> None:
        if self.reduction:
            raise InputError(f"{purpose} needs the rows, which a tally does not keep. Use ff.evaluate on the rows.")

    def collected(self, extras: Iterable[pl.Expr] = ()) -> Self:
        """The same study, ready for many tables: one scan of the columns that it and `extras` use, and one sort."""
        if self.keeps_parts:
            return self
        used = [each.field.expr for each in self.roles.inputs.values()] + list(extras)
        source = self.source
        if not any(expr.meta.has_multiple_outputs() or not expr.meta.root_names() for expr in used):
            source = source.select(pl.selectors.by_name(*{name for expr in used for name in expr.meta.root_names()}))
        is_lazy = isinstance(self.source, pl.LazyFrame)
        return replace(self, source=source.lazy().collect() if is_lazy else self.source, keeps_parts=True)

    @cached_property
    def data(self) -> Data:
        """The rows in memory, kept for the next table."""
        return self._checked(self._selected({}).collect(engine="in-memory"), {})

    def table(
        self,
        columns: Mapping[str, pl.DataType],
        compute: Callable[[Data], Results],
        extras: Mapping[str, Input] | None = None,
        slice_keys: Sequence[str] = ("slice", "segment"),
    ) -> pl.DataFrame | pl.LazyFrame:
        """Put the keys before what `compute` gives: now for a frame in memory, at `collect()` for a lazy one."""
        more, by = extras or {}, by_names(self.roles)
        after = dict.fromkeys(slice_keys if self.roles.slices else (), pl.String()) | dict(columns)
        for name in by.values():
            if name == "model" or name in after:
                raise InputError(
                    f"The `by` column {name!r} has the name of a column of the result. "
                    f"Rename it: by=pl.col({name!r}).alias({name + '_group'!r})."
                )
        by_types = {name: self.roles.inputs[internal].field.dtype for internal, name in by.items()}
        schema = pl.Schema({"model": pl.String(), **by_types, **after})

        def finish(data: Data) -> pl.DataFrame:
            # NaN is how the statistics say "undefined"; it becomes null, with a note.
            with np.errstate(all="ignore"):
                return assemble(compute(data), schema, by)

        if isinstance(self.source, pl.LazyFrame):
            return self._selected(more).map_batches(lambda rows: finish(self._checked(rows, more)), schema=schema)
        return finish(self._checked(self._selected(more).collect(), more) if more else self.data)

    def _selected(self, extras: Mapping[str, Input]) -> pl.LazyFrame:
        inputs = {**self.roles.inputs, **extras}
        return self.source.lazy().select(each.field.expr.alias(internal) for internal, each in inputs.items())

    def _checked(self, selected: pl.DataFrame, extras: Mapping[str, Input]) -> Data:
        from fourfold.inputs.schema import validate  # pandera takes as long to import as Polars.

        if selected.is_empty():
            raise InputError("The table has no rows. Check the filter or the file that made it.")
        roles = {name: each.role for name, each in {**self.roles.inputs, **extras}.items() if each.role}
        validate(selected, roles)
        dropped = self.reduction.dropped if self.reduction else 0
        if self.roles.missing == "drop":
            is_missing = pl.any_horizontal(role.is_missing(pl.col(name)) for name, role in roles.items())
            if "row id" in roles:
                is_missing = is_missing.any().over(*self.roles.by, "row id")
            size = pl.col("count").cast(pl.Int64, strict=False).fill_null(1) if "count" in roles else 1
            dropped += selected.select((is_missing.cast(pl.Int64) * size).sum()).item()
            selected = selected.filter(~is_missing)
        numeric = {name: role for name, role in roles.items() if name not in ("cluster", "model", "row id")}
        rows = _with_mass(selected.with_columns(role.value(pl.col(name)).alias(name) for name, role in numeric.items()))
        if rows.is_empty():
            raise InputError("No rows are left: each has a missing value, or a weight or frequency of zero.")
        if "mass" in rows.columns:
            require_squarable_weights(str(self.roles.name("weight") or self.roles.name("mass")), rows["mass"])
        return Data(self.roles, *self._by_model(rows), dropped, self.keeps_parts)

    def _by_model(self, rows: pl.DataFrame) -> tuple[dict[str, pl.DataFrame], dict[str, Scoring]]:
        scores = self.roles.scores
        if self.roles.is_long:
            (column,) = scores.values()
            models = rows.select(pl.col("model").unique().sort())
            MODELS.enforce(models.height)
            names = models.select(as_text("model", models.schema["model"])).to_series()
            tables = rows.partition_by("model", as_dict=True, include_key=False)
            found = {name: (tables[key], column) for name, key in zip(names, models.iter_rows(), strict=True)}
        else:
            found = {model: (rows, column) for model, column in scores.items()}
        types = self.reduction.score_types if self.reduction else {}
        return (
            {model: table.with_columns(score=column).drop(scores.values()) for model, (table, column) in found.items()},
            {
                model: self.roles.scoring(types.get(model, self.roles.inputs[column].field.dtype), model)
                for model, (_, column) in found.items()
            },
        )


def _with_mass(rows: pl.DataFrame) -> pl.DataFrame:
    """Delete rows that count for nothing, and turn weights into the mass that each row stands for."""
    for column in ("weight", "count"):
        if column in rows.columns and rows[column].min() == 0:
            rows = rows.filter(pl.col(column) > 0)
    if "count" in rows.columns:
        rows = rows.with_columns(pl.col("count").cast(pl.Int64))
    if "weight" in rows.columns:
        rows = rows.with_columns(mass=pl.col("weight") * pl.col("count") if "count" in rows.columns else "weight")
    return rows.drop("weight", strict=False)
