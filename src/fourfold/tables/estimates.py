"""The tables of metrics and of the four counts."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.cells import at_threshold, cell_sums, flagged, threshold_value
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, Floats
from fourfold.errors import refusal, say
from fourfold.inference.estimate import Estimate
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import Method
from fourfold.metrics.threshold import accuracy
from fourfold.tables.measured import measured
from fourfold.tables.plan import Frame, Results, count_columns, table, typed
from fourfold.tables.requests import (
    chosen_metrics,
    is_resampled,
    require_usable,
    summed,
    usable,
    with_options,
)

_COLUMNS = "metric", "estimate", "lower", "upper", "std_error", "no_skill", "rows", "positives"


def metrics_table(data: Dataset, listed: object, method: Method | None) -> Frame:
    metrics = chosen_metrics(data, listed)
    require_method(data, method)

    def compute(data: Dataset) -> Results:
        describe = partial(described, deviate((1 - data.spec.level) / 2) if method else None)
        for sample in data.samples():
            own = usable(metrics, sample.scoring) if listed is None else metrics
            for each in measured(data, sample, own, method) if own else ():
                yield each.sample, each.table(data, describe, **each.sizes())

    needs, is_drawn = summed(metrics, method, 2 if method else 1), is_resampled(metrics, method)
    columns = typed(*_COLUMNS, *["labelled"] * data.spec.estimates_labels, "note")
    return table(
        with_options(data.in_folds().with_unlabelled(), metrics), columns, compute, needs, separable=not is_drawn
    )


def require_method(data: Dataset, method: Method | None) -> None:
    if method and not method.prefers_analytic:
        data.spec.require_known_labels(say('{interval="bootstrap"}'))
    if data.spec.folds and method and not method.prefers_analytic:
        raise refusal(
            'With {`fold`}, the interval comes from the spread of the folds. Leave out {interval="bootstrap"}.'
        )


def described(z: Floats | None, estimate: Estimate) -> dict[str, Any]:
    found = {"estimate": estimate.value, "no_skill": estimate.no_skill, "pooling error": estimate.pooling_error()}
    return found | ({"note": estimate.notes()} if z is None else interval_of(estimate, z))


def interval_of(estimate: Estimate, z: Floats) -> dict[str, Any]:
    lower, upper = estimate.bounds(z)
    error = np.where((estimate.error > 0) & ~np.isnan(lower), estimate.error, np.nan)
    return {
        "lower": lower,
        "upper": upper,
        "std_error": error,
        "is doubtful": estimate.is_doubtful,
        "is borrowed": estimate.is_borrowed & ~np.isnan(estimate.value),
        "note": estimate.notes() + estimate.interval_notes(lower),
    }


def confusion_table(data: Dataset) -> Frame:
    require_usable(data, [accuracy.alias("The confusion table")])

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            if (scoring := sample.scoring).can_flag:
                has_none = scoring.is_decision or (data.spec.classes and data.spec.classes.picks)
                threshold = pl.lit(None, pl.Float64) if has_none else threshold_value(scoring, sample)
                sums = cell_sums(LABEL, flagged(sample, scoring), sample.weighted) | {"threshold": threshold}
                yield sample, sample.reduce(sample.rows, sums).with_row_index("group")

    columns = count_columns(data.spec.is_weighted)
    return table(data, columns, compute, lambda blank: at_threshold(blank, blank.scoring), separable=True)
