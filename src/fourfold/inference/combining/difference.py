"""The difference between two models on the same rows. Their influences are subtracted row by row."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.data.sample import SCORE, Floats, Mask
from fourfold.inference.core.estimate import Estimate, Influence, Resampling, Support
from fourfold.inference.core.gathered import gathered
from fourfold.inference.forms.paired import PairedForm
from fourfold.inference.notes import Note, any_applies

SAME_MODELS = "The two models are the same on these rows."
_UNBOUNDED = (-math.inf, math.inf)


def difference(model: Estimate, reference: Estimate) -> Estimate:
    if not model.support:
        pairs = zip(model.pieces, reference.pieces, strict=False)
        pieces = [
            (difference(a, b), np.where(theirs >= 0, index, -1))
            for (a, index), (b, theirs) in pairs
            if a.sample.groups == b.sample.groups
        ]
        found = gathered(model.moments, _UNBOUNDED, pieces)
        return replace(found, notes=cache(lambda: _notes(model, reference, found.where_trivial())))
    magnitude, value = np.abs(model.value) + np.abs(reference.value), model.value - reference.value
    value = np.where(np.abs(value) < 1e-14 * magnitude, 0.0, value)
    is_trivial = cache(partial(_are_alike, model, reference, value))
    usual = Estimate(
        model.moments,
        value,
        _UNBOUNDED,
        PairedForm(model, reference),
        cache(lambda: _notes(model, reference, found.where_trivial())),
        influence=model.influence and reference.influence and _less(model.influence, reference.influence),
        support=_support(model, reference),
        resampling=model.resampling and reference.resampling and _both(model.resampling, reference.resampling),
        magnitude=magnitude,
        is_trivial=is_trivial,
    )
    found = model.form.paired(usual, model, reference) or usual
    return found


def _less(one: Influence, other: Influence) -> Influence:
    return Influence(one.sample, lambda corrected: one.of_rows(corrected) - other.of_rows(corrected), one.correction)


def _both(one: Resampling, other: Resampling) -> Resampling:
    count = len(one.estimators)
    return Resampling(
        [*one.estimators, *other.estimators],
        lambda values: one.formula(values[:count]) - other.formula(values[count:]),
        one.draws_units,
    )


def _support(model: Estimate, reference: Estimate) -> Support:
    own, theirs = model.support, reference.support
    assert own
    assert theirs

    def freedom(usual: Floats) -> Floats:
        found = own.freedom(usual)
        if model.estimator and model.estimator.definition.counts_pairs and not model.sample.is_weighted:
            # DeLong's test is a z-test. In small classes it rejects too often, so Student's t fades in.
            return found / np.maximum(1 - (found + 1) / tuning.LARGE_CLASS, 0)
        return found

    return Support(lambda: [*own.subsets(), *theirs.subsets()], freedom, own.follows_the_label)


def _are_alike(model: Estimate, reference: Estimate, value: Floats) -> Mask:
    """Where the two score and flag every row alike. Decisions can agree by chance."""
    sample = model.sample
    if sample.scoring.is_decision or not (value == 0).any():
        return np.zeros(sample.groups, dtype=bool)
    one, other = (
        each.rows.select(SCORE, flagged=each.scoring.flagged(SCORE)).to_struct() for each in (sample, reference.sample)
    )
    equal = sample.rows.select("group", equal=one == other)
    return np.asarray((sample.per_group(pl.col("equal").all(), equal) == 1) & (value == 0))


def _notes(model: Estimate, reference: Estimate, is_trivial: Mask) -> list[Note]:
    """Remarks on one model's value, such as its noise floor, do not hold for the difference."""
    own = [note for note in model.notes() if note.kind != "remark"]
    return [*own, *_of_reference(model, own, reference), Note(is_trivial, SAME_MODELS)]


def _of_reference(model: Estimate, own: list[Note], reference: Estimate) -> Iterator[Note]:
    for note in reference.notes():
        if note.kind == "undefined":
            yield note.only(~np.isnan(model.value)).within("Reference: {note}")
        elif note.kind != "remark":
            is_said = any_applies((Note(note.says_the_same(each), None) for each in own), len(model.value))
            yield note.only(~is_said) if note.kind == "biased" else note.only(~is_said).within("Reference: {note}")
