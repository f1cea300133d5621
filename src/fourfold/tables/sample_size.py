"""How large a sample like this one must be for intervals of a given width."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.counts.moments import Moments
from fourfold.data.dataset import Dataset
from fourfold.data.sample import Floats, Memo, Sample, undefined_with
from fourfold.errors import refusal, say
from fourfold.inference.combining.classes import in_every_class
from fourfold.inference.core.clusters import class_sizes, freedom_among
from fourfold.inference.core.distributions import critical, two_sided
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import ANALYTIC_OR_BOOTSTRAP, infer
from fourfold.inference.core.spread import spread_of
from fourfold.inference.notes import Note, first_that_applies, only
from fourfold.inputs.design import Feature
from fourfold.inputs.options import number
from fourfold.metrics.declaration import attainable, definition_of, depth_of
from fourfold.tables.columns import NOTE, SIZE, SUBJECT
from fourfold.tables.measured import Entry, Measured, point_estimates
from fourfold.tables.requests import chosen_metrics, is_resampled, per_group, usable
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {"metric": SUBJECT, "rows": SIZE, "positives": SIZE, "note": NOTE}
_MOST_STEPS, _TOLERANCE = 12, 0.002
_MOST_ROWS = 1e15
_METHOD = ANALYTIC_OR_BOOTSTRAP


def sample_size_table(data: Dataset, listed: object, width: float) -> Frame:
    data.design.require(Feature.SAMPLE_SIZE, "sample_size")
    metrics, width = chosen_metrics(data, listed), number("width", width, low=0)
    for metric in metrics:
        low, high = attainable(metric)
        if width >= high - low:
            template = "Any interval of {} is narrower than {:g}. {`width`} is upper minus lower; 5 points are 0.05."
            raise refusal(template, metric.name, width)
        if definition_of(metric).noise:
            raise refusal("Noise lifts {} more in a smaller sample. Plan for calibration_slope instead.", metric.name)
        if depth_of(metric) is not None:
            raise refusal("In a larger sample, {} would be another metric. Give `share` in place of `k`.", metric.name)

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            own = usable(metrics, sample.scoring) if listed is None else metrics
            for found in (each.inferred(_METHOD) for each in point_estimates(data, sample, own, 2) if own):
                rows = [_row(data, found, entry, width) for entry in found.entries]
                yield found.sample, per_group(data, found.sample.groups, rows)

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="pooled",
        classes="averaged",
        needs=None,
        compute=compute,
        metrics=metrics,
        is_separable=not is_resampled(metrics, _METHOD),
    )
    return run(table, data)


def _row(data: Dataset, found: Measured, entry: Entry, width: float) -> dict[str, Any]:
    if (inference := entry.inference) is None:
        return entry.excused
    (sample,), estimate = found.sources, inference.estimate
    sample = in_every_class(sample, data.design.classes) if entry.average and data.design.classes else sample
    moments, rows = Moments(sample, 2), found.sizes()["rows"]

    def of_classes(values: Floats) -> Floats:
        """An average needs enough rows of every class."""
        return values.reshape(-1, len(rows))

    def estimate_on(sample: Sample) -> Estimate:
        entries = point_estimates(data, sample, [entry.metric], 2)[bool(entry.average)].entries
        return next(each.inference.estimate for each in entries if each.inference and each.average == entry.average)

    positives, negatives = map(of_classes, moments.by_class("count"))
    rarer = np.minimum(positives, negatives)
    least = tuning.FEWEST_ROWS / np.where(rarer > 0, rarer, rows).min(axis=0)
    larger = _Larger(sample, inference, estimate_on, two_sided(data.spec.level))
    factor = undefined_with(_factor(larger, width, least, _MOST_ROWS / rows), estimate.value)
    needed, is_known = np.ceil(rows * factor * (1 - 1e-12)), ~np.isnan(factor)
    cautions = [
        *found.biases(entry),
        *inference.doubts(),
        Note(
            inference.spread.error == 0,
            "Rough: it takes the metric to stay as it is here, where it shows no variation.",
        ),
        likely_range(needed, inference, data.spec.level),
    ]
    clusters = say("In {n:,.0f} clusters like these.", n=np.ceil(estimate.moments.clusters * factor))
    notes = [
        *only(estimate.notes(), np.isnan(estimate.value)),
        Note(~is_known & ~np.isnan(estimate.value), "No size was found at which the interval is that narrow."),
        Note(
            factor <= least,
            f"Fewer would be that narrow, but an interval needs {tuning.FEWEST_ROWS} rows of each class.",
        ),
        Note(is_known & sample.has("cluster"), clusters),
        *first_that_applies(is_known, cautions),
    ]
    of_positives = None if entry.average else np.round(needed * positives[0] / rows)
    return entry.names | {"rows": needed, "positives": of_positives, "note": notes}


def likely_range(needed: Floats, inference: Inference, level: float) -> Note:
    low, high = (np.round(needed * np.exp(side * two_sided(level) * _variation(inference))) for side in (-1, 1))
    template = "The spread is itself estimated, so the true need lies between about {low:,.0f} and {high:,.0f}."
    return Note(~np.isnan(low), say(template, low=low, high=high))


def _variation(inference: Inference) -> Floats:
    """The standard error of the logarithm of its variance, to which the need is proportional."""
    estimate, totals = inference.estimate, inference.spread.totals
    if totals:
        return inference.sample.per_group(
            (pl.col("total") ** 4).sum().sqrt() / (pl.col("total") ** 2).sum(), totals.table
        )
    if not estimate.influence:
        # As for a mean of normal values in the smaller class, whose size varies too.
        return np.asarray(
            np.sqrt(3 / np.where((sizes := class_sizes(estimate.moments)) > 0, sizes, np.inf).min(axis=0))
        )
    sample, square = estimate.influence.sample, pl.col("influence") ** 2
    rows = sample.rows.with_columns(influence=estimate.influence.of_rows(False), usual=sample.usual_weight)
    fourth = sample.squared(square**2) * pl.col("usual") ** 2
    return sample.per_group(fourth.sum().sqrt() / sample.squared(square).sum(), rows)


class _Larger:
    """The width of the metric's own interval if each row stood for some number of rows, which need not be whole."""

    def __init__(
        self, sample: Sample, inference: Inference, estimate_on: Callable[[Sample], Estimate], z: Floats
    ) -> None:
        self._sample = replace(sample, rows=sample.rows.drop("cluster", strict=False), memo=Memo(), shared=Memo())
        self._estimate_on, self._z, self._clusters = estimate_on, z, inference.spread.clusters
        self._spread, self._design_effect = inference.spread, np.ones_like(inference.value)
        if sample.has("cluster"):
            # More rows in the same clusters would add little. More clusters are worth so many independent rows.
            self._spread = infer([estimate_on(self._sample)], _METHOD)[0].spread
            error = self._spread.error
            self._design_effect = np.where(error > 0, (inference.spread.error / error) ** 2, np.nan)

    def width(self, factor: Floats) -> Floats:
        times = np.nan_to_num(factor / self._design_effect, nan=1, posinf=1)
        estimate = self._estimate_on(self._repeated(times))
        if resampled := self._spread.resampled:
            resampled = replace(resampled, error=resampled.error / np.sqrt(times), bias=resampled.bias / times)
        leverage = np.fmin(self._clusters.leverage / factor, tuning.MOST_LEVERAGE)
        z = critical(self._z, freedom_among(self._clusters.count * factor)) / np.sqrt(1 - leverage)
        lower, upper = Inference(estimate, spread_of(estimate, resampled)).bounds(z)
        return undefined_with(upper - lower, self._design_effect)

    def _repeated(self, times: Floats) -> Sample:
        # The groups of an average recur for each class.
        sample, of_row = self._sample, self._sample.per_row(np.resize(times, self._sample.groups))
        rows = sample.rows.with_columns(**{name: each * of_row for name, each in sample.amounts.items()})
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
