"""For tables of counts, which have no intervals and no notes: samples whose missing labels are filled in."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fourfold.data.dataset import NO_LABELS, Dataset
from fourfold.data.groups import segment_names
from fourfold.data.sample import OVERALL, Mask, Sample
from fourfold.errors import InputError, listing, refusal, say
from fourfold.inference.doubts import any_of
from fourfold.inference.unlabelled.completion import Completion
from fourfold.inference.unlabelled.measure import examined

ESTIMATED = "Estimated, assuming that a score means the same in rows without a label as in those with one."
# Columns that mark the groups with estimated labels, and those whose labels are borrowed or biased and earn no pass.
IS_ESTIMATED, IS_UNEARNED = "is estimated", "is unearned"


def completed(data: Dataset) -> Dataset:
    """In its samples an unlabelled row is part positive and part negative. Intervals from them would be too narrow."""
    if not data.spec.estimates_labels:
        return data
    for each in data.extras.values():
        if each.role and each.role.argument != "threshold":
            template = (
                'With {missing="estimate"}, counts cannot depend on {!r}: the calibration curve knows nothing of it.'
            )
            raise refusal(template, each.name)
    return replace(data.with_unlabelled(), prepare=partial(_completed, data))


def _completed(data: Dataset, whole: Sample) -> Sample:
    if not whole.lacks_labels:
        return whole
    whole, labelling = examined(data, whole)
    assert labelling
    sample, is_blind = filled(whole)
    cause = say("rows of {!r} score where no labelled row does", whole.model)
    if is_blind.all():
        raise refusal(
            "The counts cannot be estimated: {}. Label some of those, or ask {`metrics`} for precision.", cause
        )
    if is_blind.any():
        data.spec.wording.warn(say("The counts leave out {}, where {}.", group_names(data, whole, is_blind), cause))
    completion = Completion.of(whole)
    biases = [(where & completion.is_open, why) for where, why in labelling.biases()]
    for why in (why for where, why in biases if where.any()):
        data.spec.wording.warn(say("The estimated counts of {!r} cannot be trusted: {}.", whole.model, why))
    is_unearned = any_of(biases) | (completion.of_strata(completion.is_lent_to.astype(np.float64)) > 0)
    marks = {IS_ESTIMATED: completion.is_open, IS_UNEARNED: is_unearned}
    rows = sample.rows.with_columns(**{name: sample.per_row(pl.Series(each)) for name, each in marks.items()})
    return sample.with_rows(rows).of_groups(~is_blind)


def filled(whole: Sample) -> tuple[Sample, Mask]:
    """With estimates for the missing labels; and the groups in which too many rows lie beyond all labels for that."""
    completion = Completion.of(whole)
    if not completion.places.labels.any():
        raise InputError(NO_LABELS)
    complete = whole.rows.filter(whole.per_row(pl.Series(~completion.is_open)))
    rows = pl.concat([completion.with_amounts(complete), completion.sample.rows])
    return whole.with_rows(rows), completion.is_blind(completion.places.mass[2]) & completion.is_open


def group_names(data: Dataset, sample: Sample, chosen: Mask) -> str:
    keys = [*data.by, *["segment"] * (sample.slice != OVERALL)]
    return listing(sample.keys.filter(chosen).select(segment_names(sample.keys, keys)).to_series())
