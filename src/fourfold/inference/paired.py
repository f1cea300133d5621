"""The difference between two models on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.data.sample import SCORE, Floats, Mask, Sample
from fourfold.inference.additive import CountEstimator
from fourfold.inference.bootstrap import Spread, bootstrap
from fourfold.inference.estimator import Estimator
from fourfold.inference.intervals import critical, two_sided_p
from fourfold.inference.measure import Method, estimate_notes, significant
from fourfold.inference.notes import Note, everywhere, first_that_applies


@dataclass(frozen=True)
class Difference:
    estimate: Floats
    lower: Floats
    upper: Floats
    error: Floats
    p_value: Floats
    notes: list[Note]


def differences(
    models: Sequence[Estimator], references: Sequence[Estimator], method: Method, z: Floats
) -> list[Difference]:
    pairs = list(zip(models, references, strict=True))
    if not pairs:
        return []
    resampled = [pair for pair in pairs if method.resamples(pair[0])]
    spreads = iter(bootstrap(resampled, method.resampling) if method.resampling else [])
    same = _same_model(models[0].sample, references[0].sample)
    return [
        _difference(
            model, reference, next(spreads) if method.resamples(model) else _analytic(model, reference), same, z
        )
        for model, reference in pairs
    ]


def _same_model(one: Sample, other: Sample) -> Mask:
    readings = [each.rows.select(SCORE, flagged=each.scoring.flagged(SCORE)).to_struct() for each in (one, other)]
    equal = one.rows.select("group", equal=readings[0] == readings[1])
    return np.asarray(one.reduce(equal, {"equal": pl.col("equal").all()}).to_series().to_numpy(), dtype=bool)


def _analytic(model: Estimator, reference: Estimator) -> Spread:
    if not model.has_influence:
        note = (everywhere(model.sample.groups), 'No analytic interval; use interval="bootstrap".')
        return Spread(np.full(model.sample.groups, np.nan), [note])
    clustered = model.sample.has("cluster")
    variance = model.work.variance(model.influence() - reference.influence(), clustered)
    return Spread(np.sqrt(variance if clustered else variance * model.small_sample_factor()), [])


def _difference(model: Estimator, reference: Estimator, spread: Spread, same: Mask, z: Floats) -> Difference:
    difference = model.estimate - reference.estimate
    size = np.abs(model.estimate) + np.abs(reference.estimate)
    error = significant(spread.error, size)
    difference = np.where(np.abs(difference) < 1e-14 * size, 0, difference)
    same = same & (difference == 0)
    padded = error
    if isinstance(model, CountEstimator):
        # Two models often disagree on only a few rows. One more keeps the test honest (after Agresti and Min).
        padded = np.hypot(error, significant(model.tables.one_flip(model.metric), size))
    freedom = model.freedom()
    if model.definition.counts_pairs and not model.sample.is_weighted:
        # DeLong's test is a z-test.
        freedom = np.where(freedom > 0, np.inf, 0)
    freedom = spread.freedom(np.minimum(freedom, model.work.clusters - 1))
    padded = np.where((padded > 0) & np.isfinite(padded), padded, np.nan)
    reach = np.where(same, 0, critical(z, freedom) * padded)
    p_value = np.where(difference == 0, 1, two_sided_p(difference / padded, freedom))
    causes: list[Note] = [
        (same, "The two models are the same on these rows."),
        (np.isnan(reach) & model.has_influence, "No interval: too few rows, or no variation to estimate one from."),
    ]
    undefined = [(where & np.isnan(model.estimate), text) for where, text in estimate_notes(model)]
    undefined += [
        (where & np.isnan(reference.estimate), f"Reference: {text}") for where, text in reference.why_undefined()
    ]
    notes = first_that_applies(np.isnan(difference), undefined) + first_that_applies(~np.isnan(difference), causes)
    shown = np.where(same, 0, np.where((error > 0) & ~np.isnan(reach), error, np.nan))
    return Difference(difference, difference - reach, difference + reach, shown, p_value, notes + spread.notes)
