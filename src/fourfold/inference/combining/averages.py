"""One estimate from those of all the classes. A row's influence on it is the sum of the influences of its copies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.sample import GROUP, LABEL, Floats, Indices, Mask, Sample
from fourfold.errors import listing, say
from fourfold.inference.combining.average_form import AverageForm, Weighting
from fourfold.inference.core.estimate import Estimate, Influence, Resampling, Support, finite
from fourfold.inference.notes import Note, first_that_applies, of_kind, undefined

# From each part's values, with the classes along the last axis but one: the whole, and its slope in each of them.
Formula: TypeAlias = Callable[..., tuple[Floats, Sequence[Floats]]]
_KEPT_INFLUENCES = 3


class Units:
    """The user's rows behind a sample that has a copy of each for every class in which it has a label.

    The copies share their `unit`. A tally has none, since it merges the rows of each class apart.
    """

    def __init__(self, sample: Sample, names: Sequence[str]) -> None:
        self.names, self.groups, self._sample = names, sample.groups // len(names), sample
        self.are_known = sample.has("unit")
        unit = pl.col("unit")
        is_first = unit.ne_missing(unit.shift()) & unit.is_not_null() if self.are_known else self._in_largest_class()
        once = sample.rows.filter(is_first).with_columns(
            GROUP % self.groups, LABEL.is_not_null().alias("has label"), label=True
        )
        self.moments = Moments(replace(sample.with_rows(once, self.groups), keys=sample.keys.head(self.groups)), 2)
        self._influences: dict[Influence, Floats] = {}

    def _in_largest_class(self) -> pl.Expr:
        sizes = np.nan_to_num(self._sample.per_group(self._sample.count.sum())).reshape(-1, self.groups)
        return self._sample.per_row(pl.Series((np.arange(len(sizes))[:, None] == sizes.argmax(axis=0)).ravel()))

    @cached_property
    def _places(self) -> Indices | slice:
        """Where each copy lies in a table with a row for each unit, and a column for each class."""
        rows = self._sample.rows
        if rows.height == self.moments.sample.rows.height * len(self.names):
            return slice(None)
        place = pl.col("unit").rle_id().cast(pl.Int64) * len(self.names) + GROUP // self.groups
        return np.asarray(rows.select(place).to_series().to_numpy(), np.intp)

    def summed(self, influence: Influence, slopes: Floats, is_corrected: bool) -> Floats:
        """For each unit, its copies' influence times their `slopes`, which have a row for each class or one for all."""
        slopes = np.broadcast_to(np.nan_to_num(slopes, posinf=0, neginf=0), (len(self.names), self.groups))
        if self._sample.rows["unit"].has_nulls():
            return self._summed_with_merged(influence.of_rows(is_corrected), slopes)
        own = self._influences.pop(influence, None)
        if own is None:
            own = np.zeros((self.moments.sample.rows.height, len(self.names)))
            own.ravel()[self._places] = influence.of_rows(is_corrected)
            # An undefined class has no say.
            own = own if np.isfinite(own.sum()) else np.nan_to_num(own, posinf=0, neginf=0)
        # Several averages ask in a row, and each influence is as large as the scores.
        self._influences = dict([*self._influences.items(), (influence, own)][-_KEPT_INFLUENCES:])
        if self.groups == 1:
            return np.asarray(np.einsum("rc,c->r", own, slopes[:, 0]))
        return np.asarray(np.einsum("rc,rc->r", own, slopes.T[self.moments.sample.rows["group"].to_numpy()]))

    def _summed_with_merged(self, influence: Floats, slopes: Floats) -> Floats:
        """In a class for which a unit has no copy, it has the influence of the merged true negatives."""
        rows = self._sample.rows
        group, is_merged = rows["group"].to_numpy(), rows["unit"].is_null().to_numpy()
        own, usual = np.nan_to_num(influence, posinf=0, neginf=0) * slopes.ravel()[group], np.zeros(self._sample.groups)
        usual[group[is_merged]] = own[is_merged]
        excess = np.bincount(rows["unit"].drop_nulls().rle_id().to_numpy(), (own - usual[group])[~is_merged])
        return np.asarray(
            excess + usual.reshape(slopes.shape).sum(axis=0)[self.moments.sample.rows["group"].to_numpy()]
        )


@dataclass(frozen=True)
class Averaging:
    formula: Formula
    # Whether a class without a value is left out, and named. Otherwise the formula knows what to make of it.
    leaves_out: bool = True
    # What a class counts as if the model's own decisions leave it undefined, so that this cannot raise the average.
    forfeit: float | None = None
    # Those of the average, if not those of a class.
    ends: tuple[float, float] | None = None


def average(units: Units, averaging: Averaging, parts: Sequence[Estimate]) -> Estimate:
    """The first part is what the classes are judged by. Any others, such as their sizes, only weigh it."""
    judged, ends, forfeit = parts[0], averaging.ends or parts[0].range, averaging.forfeit

    def by_class(values: ArrayLike) -> NDArray[Any]:
        return np.broadcast_to(values, len(judged.value)).reshape(-1, units.groups)

    is_forfeited = by_class(forfeit is not None and np.isnan(judged.value).any() and judged.noted("forfeited"))

    def applied(first: Floats, *others: Floats) -> tuple[Floats, Sequence[Floats]]:
        value, slopes = averaging.formula(np.where(is_forfeited, forfeit or 0, first), *others)
        return np.where(is_forfeited.any(axis=0) & np.isinf(forfeit or 0), np.nan, value), slopes

    def no_skill() -> Floats:
        first, *others = (part.no_skill() if part.no_skill else np.nan for part in parts)
        found = averaging.formula(by_class(np.where(np.isnan(judged.value), np.nan, first)), *map(by_class, others))[0]
        return np.where(np.abs(found) < 1e-14, 0, found)

    def of_units(is_corrected: bool) -> Floats:
        pairs = zip(influences, slopes, strict=True)
        return np.asarray(sum(units.summed(influence, slope, is_corrected) for influence, slope in pairs))

    def from_resamples(values: Sequence[Floats]) -> Floats:
        return applied(*(each.reshape(-1, *is_forfeited.shape) for each in values))[0].ravel()

    value, slopes = applied(*(by_class(part.value) for part in parts))
    value, weights = finite(np.clip(value, *ends)), np.nan_to_num(slopes[0], posinf=0, neginf=0)
    influences = [part.influence for part in parts if part.influence and units.are_known]
    estimators = [part.estimator for part in parts if part.estimator and units.are_known]
    # The true value of a forfeited class may be any.
    room = np.outer(np.abs(np.subtract(judged.range, forfeit or 0)), (weights * is_forfeited).sum(axis=0))
    return Estimate(
        units.moments,
        value,
        ends,
        AverageForm(
            Weighting(judged, weights, np.nan_to_num(room, posinf=0), is_by_size=len(parts) > 1), units.are_known
        ),
        cache(lambda: _notes(units, averaging, judged, ~np.isnan(value), is_forfeited)),
        no_skill=no_skill,
        influence=Influence(units.moments.sample, of_units) if len(influences) == len(parts) else None,
        support=Support(lambda: [(units.moments, pl.lit(True))]),
        resampling=Resampling(estimators, from_resamples, draws_units=True) if len(estimators) == len(parts) else None,
    )


def _notes(units: Units, averaging: Averaging, judged: Estimate, is_defined: Mask, is_forfeited: Mask) -> list[Note]:
    def by_class(where: Mask | bool) -> Mask:
        return np.broadcast_to(where, len(judged.value)).reshape(-1, units.groups)

    def naming(chosen: Mask, template: str) -> Note:
        concerned, lists = np.asarray(chosen.any(axis=0)), np.full(units.groups, "", object)
        lists[concerned] = [listing(compress(units.names, each)) for each in chosen.T[concerned]]
        return Note(concerned, say(template, classes=lists), "omitted")

    own = [note for note in judged.notes() if not note.varies]
    causes = [
        replace(
            naming(is_forfeited, "Undefined, as the model's decisions leave {classes} without a value."),
            kind="undefined",
        ),
        *(replace(note, where=np.asarray(by_class(note.where).all(axis=0))) for note in of_kind(own, "undefined")),
        undefined(True, "Undefined for these counts."),
    ]
    is_absent = by_class(np.isnan(judged.value)) & ~is_forfeited & averaging.leaves_out
    counted = f"Counted as {averaging.forfeit or 0:g}, since the model's decisions leave it undefined: {{classes}}."
    in_any_class = (note for note in own if note.kind not in ("undefined", "forfeited"))
    return [
        *first_that_applies(~is_defined, causes),
        naming(is_absent & is_defined, "Left out, undefined: {classes}."),
        naming(is_forfeited & is_defined, counted),
        *(replace(note, where=by_class(note.where).any(axis=0) & is_defined) for note in in_any_class),
    ]
