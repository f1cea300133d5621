"""For tables of counts, which have no intervals and no notes: samples whose missing labels are filled in."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fourfold.data.dataset import NO_LABELS, Dataset
from fourfold.data.groups import segment_names
from fourfold.data.sample import OVERALL, Mask, Sample
from fourfold.errors import InputError, listing, refusal, say
from fourfold.inference.labels.completion import Completion
from fourfold.inference.labels.measure import estimated_values, examined
from fourfold.inference.labels.selection import is_chosen_by_proxy
from fourfold.inference.notes import any_applies, only
from fourfold.inference.views import view_of
from fourfold.inputs.design import Feature
from fourfold.metrics.declaration import Metric
from fourfold.tables.reach import REMOTENESS

ESTIMATED = "Estimated, assuming that a score means the same in rows without a label as in those with one."
# Columns that mark the groups with estimated labels, and those whose labels are borrowed or biased and earn no pass.
_IS_ESTIMATED, _IS_UNEARNED = "is estimated", "is unearned"
# A group's number before those that cannot be estimated were left out.
_SOURCE = "source group"


def completed(data: Dataset) -> Dataset:
    """In its samples an unlabelled row is part positive and part negative. Intervals from them would be too narrow."""
    if not data.design.estimates_labels:
        return data
    for each in data.extras.values():
        if each.role and each.role.argument != "threshold":
            data.design.require(Feature.PRICED_COUNTS, repr(each.name))
    return replace(data.with_unlabelled(), prepare=partial(_completed, data))


def labelled(data: Dataset) -> Dataset:
    """Its samples hold the labelled rows. Those give the rate at each score, unless a proxy chose them."""

    def checked(sample: Sample) -> Sample:
        if is_chosen_by_proxy(replace(data, keeps_unlabelled=True).sample(sample.model)):
            raise refusal(
                "This reads the labelled rows, and which rows have a label depends on the {`proxy`}. "
                "Ask {`metrics`} for observed_expected and calibration_slope, which allow for that."
            )
        return sample

    return replace(data, prepare=checked) if data.design.has_proxy else data


def _completed(data: Dataset, whole: Sample) -> Sample:
    whole = data.prepare(whole) if data.prepare else whole
    if not whole.lacks_labels:
        return whole
    whole, labelling = examined(data, whole)
    assert labelling
    sample, is_unknown = _filled(whole)
    cause = say("rows of {!r} score where no labelled row does", whole.model)
    if is_unknown.all():
        raise refusal(
            "The counts cannot be estimated: {}. Label some of those, or ask {`metrics`} for precision.", cause
        )
    if is_unknown.any():
        data.spec.wording.warn(say("The counts leave out {}, where {}.", group_names(data, whole, is_unknown), cause))
    completion = Completion.of(whole)
    biases = only(labelling.biases(), completion.lacks_some)
    for note in (each for each in biases if np.any(each.where)):
        data.spec.wording.warn(say("For the counts of {!r}: {}", whole.model, note.text))
    cannot_pass = any_applies(biases, whole.groups) | (completion.of_strata(completion.borrows.astype(np.float64)) > 0)
    marks = {_IS_ESTIMATED: completion.lacks_some, _IS_UNEARNED: cannot_pass, _SOURCE: np.arange(whole.groups)}
    rows = sample.rows.with_columns(**{name: sample.per_row(pl.Series(each)) for name, each in marks.items()})
    return sample.with_rows(rows).of_groups(~is_unknown)


def warn_of_null_counts(data: Dataset, sample: Sample, counts: Iterable[pl.Series]) -> None:
    """A table of counts has no column for notes."""
    if any(each.has_nulls() for each in counts):
        template = "Some counts of {!r} are null: too many of their rows score where no labelled row does."
        data.spec.wording.warn(say(template, sample.model))


def is_estimated(sample: Sample) -> Mask | bool:
    return _is_marked(sample, _IS_ESTIMATED)


def is_unearned(sample: Sample) -> Mask | bool:
    return _is_marked(sample, _IS_UNEARNED)


def is_withheld(data: Dataset, sample: Sample, metric: Metric[...]) -> Mask:
    """The groups of a completed sample for which `metrics` gives no estimate, although the filled rows would."""
    if not sample.has(_SOURCE):
        return np.zeros(sample.groups, bool)
    whole, _ = examined(data, replace(data, prepare=None).sample(sample.model, sample.slice))
    values = estimated_values(view_of(data.design, whole, metric), metric)
    return np.asarray(np.isnan(values[sample.per_group(pl.col(_SOURCE).first()).astype(int)]) & is_estimated(sample))


def _is_marked(sample: Sample, column: str) -> Mask | bool:
    return sample.has(column) and sample.per_group(pl.col(column).any()) > 0


def _filled(whole: Sample) -> tuple[Sample, Mask]:
    """With estimates for the missing labels; and the groups in which too many rows lie beyond all labels for that."""
    completion = Completion.of(whole)
    if not completion.bins.labels.any():
        raise InputError(NO_LABELS)
    complete = whole.rows.filter(whole.per_row(pl.Series(~completion.lacks_some)))
    marks = dict(zip(REMOTENESS, map(completion.per_completed_row, completion.remoteness), strict=True))
    complete = completion.with_amounts(complete).with_columns(**dict.fromkeys(marks, 0.0))
    rows = pl.concat([complete, completion.sample.rows.with_columns(**marks)])
    return whole.with_rows(rows), completion.is_beyond_labels(completion.bins.mass[2]) & completion.lacks_some


def group_names(data: Dataset, sample: Sample, chosen: Mask) -> str:
    keys = [*data.by, *["segment"] * (sample.slice != OVERALL)]
    return listing(sample.keys.filter(chosen).select(segment_names(sample.keys, keys)).to_series())
