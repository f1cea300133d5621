"""Kitagawa's decomposition: how much of a change comes from the mix of segments, and how much from within them."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.data.dataset import Dataset
from fourfold.data.dropped import CAUSES
from fourfold.data.groups import families, number_groups
from fourfold.data.sample import LABEL, Floats, Sample, floats
from fourfold.errors import refusal
from fourfold.inference.denominators import denominator, is_rate_or_loss
from fourfold.inference.doubts import biased
from fourfold.inference.measure import estimates_of
from fourfold.metrics.catalog import resolve
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.tables.biased import dropped_by, lost_by
from fourfold.tables.completed import ESTIMATED, completed
from fourfold.tables.gaps import require_slices
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.reference import Reference, in_order, over_family
from fourfold.tables.requests import per_group, require_usable, summed, usable, with_options

_COLUMNS = typed("metric", "mix", "within", "note")


def explain_table(data: Dataset, asked: object, chosen: pl.Expr | None) -> Frame:
    metric, reference = resolve(asked), Reference(data, chosen)
    require_slices(data, "explain")
    require_usable(data, [metric])
    if not is_rate_or_loss(metric):
        template = "explain needs a rate or a loss, such as recall or log_loss: {} is no average of its segments."
        raise refusal(template, metric.name)

    def compute(data: Dataset) -> Results:
        for model, scoring in data.scorings.items():
            for name in data.sliced if usable([metric], scoring) else ():
                yield _explained(data, model, name, metric, reference)

    whole = replace(with_options(data, [metric]), may_rescale=False)
    if data.spec.estimates_labels:
        whole = completed(whole) if definition_of(metric).reads_label else whole.without_labels()
    return in_order(table(whole, _COLUMNS, compute, summed([metric], None, 1)), data)


def _explained(
    data: Dataset, model: str, name: str, metric: Metric[...], reference: Reference
) -> tuple[Sample, pl.DataFrame]:
    sample = replace(data, prepare=None).sample(model, name)
    is_held, notes = reference.among(data, sample)
    # Every segment gets a row in every period: one that has gone is a change of the mix too.
    period, periods = number_groups(sample.keys, list(data.by))
    segments = sample.keys.select("segment").unique(maintain_order=True)
    segment = pl.col("segment").cast(pl.Enum(segments["segment"])).to_physical()
    places = sample.keys.select(period=period, segment=segment).to_numpy().T

    weight, total, unlabelled = np.zeros((3, periods.height, segments.height))
    weight[*places], total[*places] = _sums(sample, data.prepare(sample) if data.prepare else sample, metric)
    unlabelled[*places] = sample.per_group(LABEL.null_count())
    is_shown = ~np.isin(np.arange(periods.height), places[0, is_held])
    # Each class has a reference of its own.
    kind = families(replace(sample, keys=periods), data.spec.own_by)
    # For the reference and for each period: the segments' shares and values, and the value of the whole.
    weights, totals = (
        np.array([over_family(np.where(is_shown[:, None], 0, each), kind), each])[:, is_shown]
        for each in (weight, total)
    )
    shares, values = weights / np.sum(weights, axis=2, keepdims=True), np.divide(totals, weights)
    wholes = np.sum(totals, axis=2, keepdims=True) / np.sum(weights, axis=2, keepdims=True)
    # A segment that one side lacks has not changed within itself.
    values = np.where(shares > 0, values, np.where(shares[::-1] > 0, values[::-1], 0))
    mix = (shares[1] - shares[0]) * (values.mean(axis=0) - wholes.mean(axis=0))
    within = (values[1] - values[0]) * shares.mean(axis=0) + 0 * mix

    was, stays = (shares > 0).reshape(2, -1)
    is_known, is_new = ~np.isnan(mix.ravel()), np.broadcast_to(np.isnan(wholes[0]), mix.shape).ravel()
    is_estimated = (unlabelled[is_shown].any(axis=1) | unlabelled[~is_shown].any()).repeat(segments.height)
    notes += [
        (is_known & is_estimated, ESTIMATED),
        (is_new, "The metric is undefined in the reference."),
        (~is_known & ~is_new, "The metric is undefined in this group."),
        (is_known & stays & ~was, "It has no value in the reference, so its whole part counts as mix."),
        (is_known & was & ~stays, "It has no value in this group, so its whole part counts as mix."),
    ]
    keys = periods.filter(is_shown).join(segments, how="cross", maintain_order="left_right")
    for cause in CAUSES:
        is_lopsided = lost_by(cause, sample, periods, metric)
        is_biased = (is_lopsided[is_shown] | is_lopsided[~is_shown].any()).repeat(segments.height)
        notes.append((is_biased, biased(dropped_by(cause))))
    row = {"metric": metric.name, "mix": mix.ravel() + 0.0, "within": within.ravel() + 0.0, "note": notes}
    return replace(sample, keys=keys), per_group(data, keys.height, [row])


def _sums(sample: Sample, filled: Sample, metric: Metric[...]) -> Floats:
    """Each group's denominator and numerator. `filled` lacks the groups whose labels cannot be estimated."""
    (estimate,) = estimates_of(Moments(filled, 1), [metric])
    weight = np.asarray(denominator(estimate))
    sums = filled.keys.with_columns(weight=weight, total=np.where(weight > 0, estimate.value * weight, 0))
    found = sample.keys.join(sums, sample.keys.columns, "left", nulls_equal=True, maintain_order="left")
    return np.array([floats(found["weight"]), floats(found["total"])])
