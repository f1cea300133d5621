"""The tables of metrics and of the four counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.cells import at_threshold, cell_sums, flagged, threshold_value
from fourfold.counts.moments import Moments
from fourfold.counts.repeats import without_repeats
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, Floats, Sample
from fourfold.inference.estimate import Estimate
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import Method, estimates_of, with_errors
from fourfold.metrics.declaration import Metric, column_options
from fourfold.metrics.threshold import accuracy
from fourfold.tables.plan import Frame, Results, count_columns, table, typed
from fourfold.tables.requests import (
    chosen_metrics,
    for_each,
    is_resampled,
    per_group,
    require_usable,
    summed,
    usable,
    with_options,
)

_COLUMNS = typed("metric", "estimate", "lower", "upper", "std_error", "no_skill", "rows", "positives", "note")


def metrics_table(data: Dataset, listed: object, method: Method | None) -> Frame:
    metrics = chosen_metrics(data, listed)

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            own = usable(metrics, sample.scoring) if listed is None else metrics
            if own:
                yield sample, per_group(data, sample.groups, estimated(sample, own, method, data.spec.level))

    needs = summed(metrics, method, 2 if method else 1)
    return table(with_options(data, metrics), _COLUMNS, compute, needs, separable=not is_resampled(metrics, method))


def estimated(
    sample: Sample, metrics: Sequence[Metric[...]], method: Method | None, level: float
) -> list[dict[str, Any]]:
    if not any(column_options(metric) for metric in metrics):
        sample = without_repeats(sample)
    moments = Moments(sample, 2 if method else 1)
    estimates = estimates_of(moments, usable(metrics, sample.scoring))
    rows = (
        {"estimate": each.value, "no_skill": each.no_skill, "pooling error": each.pooling_error()}
        | (interval_of(each, deviate((1 - level) / 2)) if method else {"note": each.notes()})
        for each in (with_errors(estimates, method) if method else estimates)
    )
    sizes = {name: moments.sums[name].astype(np.int64) for name in ("rows", "positives")}
    return [row | sizes for row in for_each(metrics, rows, sample.scoring)]


def interval_of(estimate: Estimate, z: Floats) -> dict[str, Any]:
    lower, upper = estimate.bounds(z)
    error = np.where((estimate.error > 0) & ~np.isnan(lower), estimate.error, np.nan)
    return {
        "lower": lower,
        "upper": upper,
        "std_error": error,
        "is doubtful": estimate.is_doubtful,
        "note": estimate.notes() + estimate.interval_notes(lower),
    }


def confusion_table(data: Dataset) -> Frame:
    require_usable(data, [accuracy.alias("The confusion table")])

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            if (scoring := sample.scoring).can_flag:
                threshold = pl.lit(None, pl.Float64) if scoring.is_decision else threshold_value(scoring, sample)
                sums = cell_sums(LABEL, flagged(sample, scoring), sample.weighted) | {"threshold": threshold}
                yield sample, sample.reduce(sample.rows, sums).with_row_index("group")

    columns = count_columns(data.spec.is_weighted)
    return table(data, columns, compute, lambda blank: at_threshold(blank, blank.scoring), separable=True)
