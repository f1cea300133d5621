"""The mean over the folds of a cross-validation, with Nadeau and Bengio's correction for their shared training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.families import Families
from fourfold.data.sample import Floats, Mask, Sample
from fourfold.errors import say
from fourfold.inference.combining.difference import SAME_MODELS
from fourfold.inference.core.distributions import Bounds, two_sided_p
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.spread import Spread, significant
from fourfold.inference.notes import Note, doubt, undefined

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


def fold_mean(of_folds: Estimate, folds: Folds, is_about_the_model: bool) -> Inference:
    """Its error comes from the spread of the folds' values, and not from the rows."""
    is_defined = ~np.isnan(of_folds.value)
    used = folds.sums(is_defined)

    def mean(values: Floats | Mask) -> Floats:
        return folds.sums(np.where(is_defined, values, 0)) / used

    value, no_skill, is_trivial = mean(of_folds.value), of_folds.no_skill, mean(of_folds.where_trivial()) == 1
    estimate = Estimate(
        folds.moments,
        value,
        of_folds.range,
        _FoldForm(folds, used, is_about_the_model),
        cache(lambda: [*_notes(of_folds, folds, np.isnan(value)), Note(is_trivial, SAME_MODELS)]),
        no_skill=no_skill and (lambda: mean(no_skill())),
        is_trivial=lambda: is_trivial,
        deviations=lambda: pl.DataFrame(
            {
                "group": folds.of_group,
                "unit": np.arange(len(is_defined)),
                "total": of_folds.value - value[folds.of_group],
            }
        ),
    )
    variance = mean((of_folds.value - value[folds.of_group]) ** 2) * used / (used - 1)
    error = np.sqrt(variance * (1 / used + 1 / (folds.in_a_repeat - 1)))
    error = significant(np.where(np.isfinite(error) & is_about_the_model, error, np.nan), mean(np.abs(of_folds.size)))
    # Repeats reuse the same rows, so they add no degrees of freedom.
    return Inference(estimate, Spread.of_error(error, np.minimum(folds.in_a_repeat, used) - 1))


def _notes(of_folds: Estimate, folds: Folds, is_undefined: Mask) -> Iterator[Note]:
    is_defined = ~np.isnan(of_folds.value)
    lacking, names = folds.named(~is_defined)
    yield undefined(is_undefined, say("Undefined in every fold. {}", _POOL_THE_ROWS))
    partly = say("Left out, undefined in fold {folds}. {fix}", folds=names, fix=_POOL_THE_ROWS)
    yield Note(lacking & ~is_undefined, partly, "omitted")
    for note in of_folds.notes():
        concerned = np.flatnonzero(note.where & is_defined)
        if len(concerned) and note.text is not SAME_MODELS:
            # What holds in several folds is worded as it is in the first of them.
            first = np.full(folds.count, -1)
            first[folds.of_group[concerned[::-1]]] = concerned[::-1]
            yield (
                note.moved(partial(np.take, indices=first), len(is_defined))
                .only(first >= 0)
                .within("In some folds: {note}")
            )


class _FoldForm(IntervalForm):
    def __init__(self, folds: Folds, used: Floats, is_about_the_model: bool) -> None:
        self._folds, self._used, self._is_about_the_model = folds, used, is_about_the_model

    def textbook_freedom(self, _: Inference, /) -> Floats:
        return self._used - 1

    def bounds(self, of: Inference, z: Floats) -> Bounds:
        reach, (low, high) = np.where(of.estimate.where_trivial(), 0, of.reach(z)), of.estimate.range
        return np.maximum(of.value - reach, low), np.minimum(of.value + reach, high)

    def p_value(self, of: Inference, _: Floats, /) -> Floats:
        error = of.spread.error
        return np.where(of.value == 0, 1, two_sided_p(np.where(error > 0, of.value / error, np.nan), of.spread.freedom))

    def doubts(self, of: Inference) -> list[Note]:
        return [
            doubt(
                self._folds.leaks, "a cluster lies in several folds, so the model was tested on clusters that it knew"
            ),
            doubt(of.estimate.noted("borrowed"), "folds that share one calibration curve differ less than they should"),
        ]

    def why_none(self, of: Inference, /) -> list[Note]:
        return [
            Note(
                not self._is_about_the_model, "No interval: it depends on how the folds were cut, and not on the model."
            ),
            Note(of.spread.freedom < 1, "No interval: it needs two folds of one repeat."),
            Note(True, "No interval: all folds give the same value."),
        ]
