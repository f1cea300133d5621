"""The tables of metrics and of the four counts."""

from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from fourfold.counts.cells import at_threshold, cell_sums, flagged, threshold_value
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, Floats
from fourfold.errors import say
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import Method
from fourfold.inputs.design import Feature
from fourfold.metrics.threshold import accuracy
from fourfold.tables.columns import FOUR_COUNTS, NOTE, SIZE, SUBJECT, numbers
from fourfold.tables.completed import warn_of_null_counts
from fourfold.tables.measured import measured
from fourfold.tables.reach import Reach
from fourfold.tables.requests import (
    chosen_metrics,
    is_resampled,
    needs_only_cells,
    reduction_for,
    usable,
)
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {
    "metric": SUBJECT,
    **numbers("estimate", "lower", "upper", "std_error", "no_skill"),
    "rows": SIZE,
    "positives": SIZE,
}


def metrics_table(
    data: Dataset, listed: object, method: Method | None, folds: Literal["mean", "pooled"] = "mean"
) -> Frame:
    metrics = chosen_metrics(data, listed)
    require_method(data, method)

    def compute(data: Dataset) -> Results:
        describe = partial(described, two_sided(data.spec.level) if method else None)
        for sample in data.samples():
            for each in measured(data, sample, usable(metrics, sample.scoring) if listed is None else metrics, method):
                yield each.table(data, describe, **each.sizes())

    table = Table(
        columns=_COLUMNS | ({"labelled": SIZE} if data.design.estimates_labels else {}) | {"note": NOTE},
        labels="estimated",
        folds=folds,
        classes="averaged",
        needs=reduction_for(metrics, method, 2 if method else 1),
        compute=compute,
        metrics=metrics,
        is_separable=not is_resampled(metrics, method),
        merges_true_negatives=needs_only_cells(metrics, method),
    )
    return run(table, data)


def require_method(data: Dataset, method: Method | None) -> None:
    if method and not method.prefers_analytic:
        data.design.require(Feature.BOOTSTRAP, say('{interval="bootstrap"}'))


def described(z: Floats | None, inference: Inference) -> dict[str, Any]:
    estimate = inference.estimate
    found = {"estimate": estimate.value, "no_skill": estimate.no_skill and estimate.no_skill()}
    return found | ({"note": estimate.notes()} if z is None else interval_of(inference, z))


def interval_of(inference: Inference, z: Floats) -> dict[str, Any]:
    (lower, upper), error = inference.bounds(z), inference.spread.error
    error = np.where((error > 0) & ~np.isnan(lower), error, np.nan)
    return {"lower": lower, "upper": upper, "std_error": error, "note": inference.notes(lower)}


def confusion_table(data: Dataset) -> Frame:

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            scoring = sample.scoring
            has_none = scoring.is_decision or (data.design.classes and data.design.classes.picks)
            threshold = pl.lit(None, pl.Float64) if has_none else threshold_value(scoring, sample)
            is_flagged = flagged(sample, scoring)
            sums = Reach.of_rows(sample, is_flagged).counts(cell_sums(LABEL, is_flagged, sample.weighted))
            counts = sample.reduce(sample.rows, sums | {"threshold": threshold})
            warn_of_null_counts(data, sample, counts.select(*sums))
            yield sample, counts.with_row_index("group")

    table = Table(
        columns=FOUR_COUNTS,
        labels="filled",
        folds="pooled",
        classes="each",
        needs=lambda blank: at_threshold(blank, blank.scoring),
        counts_decisions=True,
        requires=accuracy.alias("The confusion table"),
        compute=compute,
        is_separable=True,
        merges_true_negatives=True,
    )
    return run(table, data)
