"""A study seen with fewer slices or `by` columns, sharing the rows and sorts that it already has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from fourfold.data.dataset import Data, Study
from fourfold.data.groups import Part
from fourfold.inputs.spec import Input, Roles


def view(study: Study, *, slices: Sequence[str] = (), by: Sequence[str] | None = None, overall: bool = True) -> Study:
    """Keep the slices named. Pool over any `by` column whose internal name is not in `by`; None keeps all.

    Without `overall`, tables leave out the whole population.
    """
    kept = {name: study.roles.slices[name] for name in slices}
    roles = replace(study.roles, slices=kept, by=study.roles.by if by is None else by)
    return _View(study.source, roles, study.level, study.reduction, keeps_parts=True, whole=study, overall=overall)


@dataclass(frozen=True, eq=False)
class _View(Study):
    whole: Study = field(kw_only=True)
    overall: bool = field(kw_only=True)

    @cached_property
    def data(self) -> Data:
        return _viewed(self.whole.data, self.roles, self.overall)

    def _checked(self, selected: pl.DataFrame, extras: Mapping[str, Input]) -> Data:
        return _viewed(self.whole._checked(selected, extras), self.roles, self.overall)


@dataclass(frozen=True, eq=False)
class _ViewedData(Data):
    whole: Data = field(kw_only=True)
    overall: bool = field(kw_only=True)

    def parts(self) -> Iterator[Part]:
        names = self.slices if self.overall else self.roles.slices
        return (self.part(model, name) for model in self.rows for name in names)

    def _new_part(self, model: str, name: str) -> Part:
        whole = self.whole if self.whole.rows is self.rows else replace(self.whole, rows=self.rows)
        if self.roles.by == whole.roles.by:
            return whole.part(model, name)
        part = super()._new_part(model, name)
        if not isinstance(self.roles.threshold, pl.DataFrame | pl.LazyFrame):
            return part
        # Each row keeps the threshold that was chosen for its own group.
        rows = part.sample.rows.with_columns(whole.part(model, name).sample.rows["threshold"])
        return replace(part, sample=part.sample.with_rows(rows))

    @cached_property
    def _chosen(self) -> None:
        return None


def _viewed(data: Data, roles: Roles, overall: bool) -> Data:
    rows = data.rows
    if "row id" in roles.inputs and roles.by != data.roles.by:
        # An id need only be unique within its group.
        unique = pl.struct(*data.roles.by, "row id").alias("row id")
        rows = {model: table.with_columns(unique) for model, table in rows.items()}
    return _ViewedData(roles, rows, data.scorings, data.dropped, keeps_parts=True, whole=data, overall=overall)
