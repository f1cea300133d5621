"""How large a sample like this one must be for intervals of a given width."""

from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.counts.moments import Moments
from fourfold.data.dataset import Dataset
from fourfold.data.dropped import CAUSES
from fourfold.data.sample import Floats, Memo, Sample
from fourfold.errors import refusal, say
from fourfold.inference.clusters import freedom_among
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.intervals import critical, deviate
from fourfold.inference.measure import ANALYTIC_OR_BOOTSTRAP, estimates_of, measure
from fourfold.inference.notes import Note, first_that_applies
from fourfold.inputs.options import number
from fourfold.metrics.declaration import attainable, definition_of, depth_of
from fourfold.tables.biased import dropped_by, lost_by
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import chosen_metrics, for_each, is_resampled, per_group, usable, with_options

_COLUMNS = typed("metric", "rows", "positives", "note")
_MOST_STEPS, _TOLERANCE = 12, 0.002
# No interval is planned on fewer of a class than the first. With fewer than the second now, the answer is rough.
_FEWEST, _ROUGH = 5, 50
_MOST_ROWS = 1e15


def sample_size_table(data: Dataset, listed: object, width: float) -> Frame:
    data.spec.require_labels("sample_size")
    data.spec.require_known_labels("sample_size")
    if data.spec.folds:
        raise refusal("sample_size plans one sample for one fitted model. Leave out {`fold`} to pool the rows.")
    metrics, width = chosen_metrics(data, listed), number("width", width, low=0)
    for metric in metrics:
        low, high = attainable(metric)
        if width >= high - low:
            template = "Any interval of {} is narrower than {:g}. {`width`} is upper minus lower; 5 points are 0.05."
            raise refusal(template, metric.name, width)
        if definition_of(metric).noise_floor:
            raise refusal("Noise lifts {} more in a smaller sample. Plan for calibration_slope instead.", metric.name)
        if depth_of(metric) is not None:
            raise refusal("In a larger sample, {} would be another metric. Give `share` in place of `k`.", metric.name)

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            if own := usable(metrics, sample.scoring) if listed is None else metrics:
                estimates = measure(sample, usable(own, sample.scoring), ANALYTIC_OR_BOOTSTRAP)
                rows = (_needed(each, width, deviate((1 - data.spec.level) / 2)) for each in estimates)
                yield sample, per_group(data, sample.groups, for_each(own, rows, sample.scoring))

    separable = not is_resampled(metrics, ANALYTIC_OR_BOOTSTRAP)
    return table(with_options(data, metrics), _COLUMNS, compute, separable=separable)


def _needed(estimate: MetricEstimate, width: float, z: Floats) -> dict[str, Any]:
    moments, sample = estimate.moments, estimate.sample
    rows, positives = moments.sums["rows"], moments.sums["positives"]
    rarer = np.minimum(positives, rows - positives)
    least = _FEWEST / np.where(rarer > 0, rarer, rows)
    factor = _factor(_Larger(estimate, z), width, least, _MOST_ROWS / rows) + 0 * estimate.value
    needed, is_known = np.ceil(rows * factor * (1 - 1e-12)), ~np.isnan(factor)
    biases = [(lost_by(cause, sample, sample.keys, estimate.metric), dropped_by(cause)) for cause in CAUSES]
    cautions: list[Note] = [
        *((where, f"This cannot be trusted: {why}.") for where, why in (*biases, *estimate.doubts())),
        (estimate.error == 0, "Rough: it takes the metric to stay as it is here, where it shows no variation."),
        (estimate.class_sizes().min(axis=0) < _ROUGH, "Rough: this sample is small for judging the metric's spread."),
    ]
    notes: list[Note] = [
        *((where & np.isnan(estimate.value), text) for where, text in estimate.notes()),
        (~is_known & ~np.isnan(estimate.value), "No size was found at which the interval is that narrow."),
        (factor <= least, f"Fewer would be that narrow, but an interval needs {_FEWEST} rows of each class."),
        (
            is_known & sample.has("cluster"),
            say("In {n:,.0f} clusters like these.", n=np.ceil(moments.clusters * factor)),
        ),
        *first_that_applies(is_known, cautions),
    ]
    return {"rows": needed, "positives": np.round(needed * positives / rows), "note": notes}


class _Larger:
    """The width of the metric's own interval if each row stood for some number of rows, which need not be whole."""

    def __init__(self, estimate: MetricEstimate, z: Floats) -> None:
        sample, self._z, self._informants = estimate.sample, z, estimate.informants
        self._sample = replace(sample, rows=sample.rows.drop("cluster", strict=False), memo=Memo(), shared=Memo())
        self._estimate, self._effect = estimate, np.ones(sample.groups)
        if sample.has("cluster"):
            # More rows in the same clusters would add little. More clusters are worth so many independent rows.
            (self._estimate,) = measure(self._sample, [estimate.metric], ANALYTIC_OR_BOOTSTRAP)
            self._effect = np.where(self._estimate.error > 0, (estimate.error / self._estimate.error) ** 2, np.nan)

    def width(self, factor: Floats) -> Floats:
        times = np.nan_to_num(factor / self._effect, nan=1, posinf=1)
        (larger,) = estimates_of(Moments(self._repeated(times), 2), [self._estimate.metric])
        if spread := self._estimate.spread:
            larger = larger.with_spread(replace(spread, error=spread.error / np.sqrt(times), bias=spread.bias / times))
        leverage = np.fmin(self._informants.leverage / factor, 0.5)
        z = critical(self._z, freedom_among(self._informants.count * factor)) / np.sqrt(1 - leverage)
        lower, upper = larger.bounds(z)
        return np.asarray(upper - lower + 0 / self._effect)

    def _repeated(self, times: Floats) -> Sample:
        sample = self._sample
        amounts = {"count": sample.count} | (
            {"mass": sample.mass, "square": sample.square} if sample.is_weighted else {}
        )
        rows = sample.rows.with_columns(**{name: each * sample.per_row(times) for name, each in amounts.items()})
        return replace(sample, rows=rows, memo=Memo())


def _factor(larger: _Larger, width: float, least: Floats, most: Floats) -> Floats:
    """The secant method on logarithms. A width falls with the root of the size, and near an end with the size."""
    factor, slope = np.maximum(least, 1), np.full(len(least), -0.5)
    excess = np.log(larger.width(factor) / width)
    for _ in range(_MOST_STEPS):
        is_settled = (np.abs(excess) < _TOLERANCE) | ((excess < 0) & (factor <= least))
        if (is_settled | np.isnan(excess)).all():
            break
        tried = np.where(is_settled, factor, (factor * np.exp(-excess / slope)).clip(least, most))
        found = np.log(larger.width(tried) / width)
        slope = np.nan_to_num((found - excess) / np.log(tried / factor), nan=-0.5).clip(-2, -0.2)
        factor, excess = tried, found
    # An interval's form can change at some size, so that none gives the width exactly.
    return np.where(excess < 0.05, factor, np.nan)
