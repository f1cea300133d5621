"""The tables of metrics and of the four counts."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.counts.confusion import cell_sums
from fourfold.counts.repeats import without_repeats
from fourfold.data.dataset import Data, Results, Study
from fourfold.data.sample import LABEL, SCORE, Sample
from fourfold.inference.estimator import Workspace
from fourfold.inference.estimators import estimators_for
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import Method, estimate_notes, with_errors
from fourfold.inference.notes import written
from fourfold.metrics.declaration import Metric, column_options, obstacle
from fourfold.metrics.families import threshold_value
from fourfold.metrics.threshold import accuracy
from fourfold.tables import outputs
from fourfold.tables.requests import (
    Frame,
    chosen_metrics,
    interleaved,
    option_inputs,
    per_group,
    require_usable,
    usable,
)


def metrics_table(study: Study, listed: object, method: Method | None) -> Frame:
    metrics = chosen_metrics(study, listed)
    columns = outputs.columns_of(outputs.Estimates)

    def compute(data: Data) -> Results:
        for part in data.parts():
            own = usable(metrics, part.sample.scoring) if listed is None else metrics
            yield part, interleaved(estimates(part.sample, own, method, (1 - study.level) / 2), columns)

    return study.table(columns, compute, option_inputs(study, metrics))


def estimates(sample: Sample, metrics: Sequence[Metric[...]], method: Method | None, tail: float) -> list[pl.DataFrame]:
    """A table for each metric, with intervals that leave `tail` on either side."""
    if not any(column_options(metric) for metric in metrics):
        sample = without_repeats(sample)
    work = Workspace(sample, moments=2 if method else 1)
    estimators = estimators_for(work, usable(metrics, sample.scoring))
    found: dict[int, dict[str, object]] = {}
    measurements = with_errors(estimators, method) if method else [None] * len(estimators)
    for estimator, measurement in zip(estimators, measurements, strict=True):
        row: dict[str, object] = {"estimate": estimator.estimate, "no_skill": estimator.no_skill()}
        notes = estimate_notes(estimator)
        if measurement:
            lower, upper = measurement.bounds(deviate(tail))
            error = np.where((measurement.error > 0) & ~np.isnan(lower), measurement.error, np.nan)
            row |= {"lower": lower, "upper": upper, "std_error": error}
            notes += measurement.interval_notes(lower)
        found[id(estimator.metric)] = row | {"note": written(notes, sample.groups)}
    sizes = {name: work.sums[name].astype(np.int64) for name in ("rows", "positives")}
    return [
        per_group(
            sample.groups,
            {"metric": metric.name} | sizes | found.get(id(metric), {"note": obstacle(metric, sample.scoring)}),
        )
        for metric in metrics
    ]


def confusion_table(study: Study) -> Frame:
    require_usable(study, [accuracy.alias("The confusion table")])

    def compute(data: Data) -> Results:
        for part in data.parts():
            sample, scoring = part.sample, part.sample.scoring
            if scoring.can_flag:
                threshold = pl.lit(None, pl.Float64) if scoring.is_decision else threshold_value(scoring)
                sums = cell_sums(LABEL, scoring.flagged(SCORE), sample.weighted) | {"threshold": threshold}
                yield part, sample.reduce(sample.rows, sums).with_row_index("group")

    return study.table(outputs.count_columns(study.is_weighted), compute)
