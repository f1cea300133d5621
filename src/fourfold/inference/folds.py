"""The mean over the folds of a cross-validation, with Nadeau and Bengio's correction for their shared training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.families import Families
from fourfold.data.sample import Floats, Mask, Sample
from fourfold.errors import say
from fourfold.inference.combination import SAME_MODELS, Combination
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import Estimate, significant
from fourfold.inference.intervals import Bounds, critical, two_sided_p
from fourfold.inference.notes import Note, first_that_applies, for_groups

_POOL_THE_ROWS = say("If the folds are tiny, leave out {`fold`} to pool their rows.").otherwise(
    page="If the folds are tiny, pool their rows."
)


class Folds(Families):
    """The groups of a sample that are folds of the same cross-validation. `keys` ends with the fold within a repeat."""

    def __init__(self, sample: Sample, keys: Sequence[str]) -> None:
        super().__init__(sample, keys)
        numbered = sample.keys.with_columns(group=self.of_group.astype(np.uint32))
        rows = sample.rows.with_columns(group=sample.per_row(numbered["group"]))
        self.moments = Moments(replace(sample.with_rows(rows, self.count), keys=self.keys), 1)
        repeats = pl.struct(keys[:-1]).n_unique() if keys[:-1] else pl.lit(1)
        self.repeats = self.moments.sample.per_group(repeats, numbered)
        self.in_a_repeat = self.sizes / self.repeats

    @cached_property
    def leaks(self) -> Mask:
        return self.share_a_cluster(within=self.over[:-1])


class FoldMean(Estimate):
    has_influence = True

    def __init__(self, of_folds: Estimate, folds: Folds, is_about_the_model: bool) -> None:
        self.of_folds, self.folds, self.is_about_the_model = of_folds, folds, is_about_the_model
        self.moments, self.range = folds.moments, of_folds.range
        self._is_defined = ~np.isnan(of_folds.value)

    def _mean(self, values: Floats) -> Floats:
        return self.folds.sums(np.where(self._is_defined, values, 0)) / self.folds.sums(self._is_defined)

    def _value(self) -> Floats:
        return self._mean(self.of_folds.value)

    @cached_property
    def no_skill(self) -> Floats:
        return self._mean(self.of_folds.no_skill)

    def influence(self) -> Floats:
        raise TypeError("The error of a mean over folds comes from their spread, and not from the rows.")

    @cached_property
    def error(self) -> Floats:
        used = self.folds.sums(self._is_defined)
        variance = self._mean((self.of_folds.value - self.value[self.folds.of_group]) ** 2) * used / (used - 1)
        error = np.sqrt(variance * (1 / used + 1 / (self.folds.in_a_repeat - 1)))
        return significant(np.where(np.isfinite(error) & self.is_about_the_model, error, np.nan), self.size)

    @property
    def size(self) -> Floats:
        return self._mean(np.abs(self.of_folds.size))

    @cached_property
    def freedom(self) -> Floats:
        """Repeats reuse the same rows, so they add none."""
        return np.minimum(self.folds.in_a_repeat, self.folds.sums(self._is_defined)) - 1

    @cached_property
    def is_trivial(self) -> Mask:
        is_same = self.of_folds.is_trivial if isinstance(self.of_folds, Combination) else False
        return np.asarray(self._mean(np.broadcast_to(is_same, len(self._is_defined)).astype(np.float64)) == 1)

    def bounds(self, z: Floats) -> Bounds:
        reach = np.where(self.error > 0, critical(z, self.freedom) * self.error, np.where(self.is_trivial, 0, np.nan))
        return np.maximum(self.value - reach, self.range[0]), np.minimum(self.value + reach, self.range[1])

    def p_value(self, _z: Floats, /) -> Floats:
        p = two_sided_p(np.where(self.error > 0, self.value / self.error, np.nan), self.freedom)
        return np.where(self.value == 0, 1, p)

    def doubts(self) -> list[Doubt]:
        return [(self.folds.leaks, "a cluster lies in several folds, so the model was tested on clusters that it knew")]

    def notes(self) -> list[Note]:
        is_undefined, (lacking, names) = np.isnan(self.value), self.folds.named(~self._is_defined)
        partly = say("Left out, undefined in fold {folds}. {fix}", folds=names, fix=_POOL_THE_ROWS)
        notes = first_that_applies(lacking, [(is_undefined, say("Undefined in every fold. {}", _POOL_THE_ROWS))])
        notes.append((lacking & ~is_undefined, partly))
        for where, text in self.of_folds.notes():
            concerned = np.flatnonzero(np.broadcast_to(where, len(self._is_defined)) & self._is_defined)
            if len(concerned) and text is not SAME_MODELS:
                # What holds in several folds is worded as it is in the first of them.
                first = np.full(self.folds.count, -1)
                first[self.folds.of_group[concerned[::-1]]] = concerned[::-1]
                notes.append((first >= 0, say("In some folds: {note}", note=for_groups(text, first))))
        return [*notes, (self.is_trivial, SAME_MODELS)]

    def _why_no_interval(self) -> Sequence[Note]:
        return [
            (not self.is_about_the_model, "No interval: it depends on how the folds were cut, and not on the model."),
            (self.freedom < 1, "No interval: it needs two folds of one repeat."),
            (True, "No interval: all folds give the same value."),
        ]
