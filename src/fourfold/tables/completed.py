"""For tables of counts, which have no intervals and no notes: samples whose missing labels are filled in."""

from dataclasses import replace
from functools import partial

import polars as pl

from fourfold.data.dataset import NO_LABELS, Dataset
from fourfold.data.groups import segment_names
from fourfold.data.sample import OVERALL, Sample
from fourfold.errors import InputError, listing, refusal, say
from fourfold.inference.unlabelled.completion import Completion
from fourfold.inference.unlabelled.measure import examined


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
    whole, _ = examined(data, whole)
    completion = Completion.of(whole)
    if not completion.places.labels.any():
        raise InputError(NO_LABELS)
    is_blind = completion.is_blind(completion.places.mass[2]) & completion.is_open
    cause = say("rows of {!r} score where no labelled row does", whole.model)
    if is_blind.all():
        raise refusal(
            "The counts cannot be estimated: {}. Label some of those, or ask {`metrics`} for precision.", cause
        )
    if is_blind.any():
        keys = [*data.by, *["segment"] * (whole.slice != OVERALL)]
        names = whole.keys.filter(is_blind).select(segment_names(whole.keys, keys)).to_series()
        data.spec.wording.warn(say("The counts leave out {}, where {}.", listing(names), cause))
    complete = whole.rows.filter(whole.per_row(pl.Series(~completion.is_open)))
    rows = pl.concat([completion.with_amounts(complete), completion.sample.rows])
    return whole.with_rows(rows).of_groups(~is_blind)
