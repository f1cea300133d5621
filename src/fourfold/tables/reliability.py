"""Calibration in bins, and the split of a loss into miscalibration, discrimination and uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.bins import bin_of, expected, in_bins, probability_edges, quantile_starts
from fourfold.counts.moments import Moments
from fourfold.counts.steps import step_of_each_row, steps
from fourfold.data.dataset import Dataset
from fourfold.data.groups import number_groups
from fourfold.data.sample import LABEL, SCORE, Sample, nullable
from fourfold.errors import refusal, say
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.methods import ANALYTIC
from fourfold.inference.measure import estimators_of, measure
from fourfold.inference.notes import Note, undefined
from fourfold.inference.studies.isotonic import isotonic_blocks
from fourfold.inputs.options import choice, count_or_edges
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.calibration import observed_expected
from fourfold.metrics.loss import brier, log_loss
from fourfold.metrics.threshold import prevalence
from fourfold.tables.columns import NOTE, SIZE, SUBJECT, numbers
from fourfold.tables.completed import is_withheld
from fourfold.tables.requests import by_cluster, per_group
from fourfold.tables.table import Frame, Results, Table, run

_CALIBRATION_COLUMNS = {
    **numbers("bin_lower", "bin_upper"),
    "rows": SIZE,
    **numbers("predicted", "observed", "lower", "upper"),
}
_DECOMPOSITION_COLUMNS = {
    "metric": SUBJECT,
    **numbers("estimate", "miscalibration", "discrimination", "uncertainty"),
    "note": NOTE,
}


def calibration_table(data: Dataset, bins: object, strategy: object) -> Frame:
    choice("strategy", strategy, ("uniform", "quantile", "isotonic"))
    asked = count_or_edges(bins, 0, 1)
    if strategy != "uniform" and not isinstance(asked, int):
        raise refusal('Edges in {`bins`} leave nothing for strategy="{}" to choose. Give one or the other.', strategy)
    edges = probability_edges(asked)

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            if strategy == "uniform":
                yield sample, _between_edges(sample, edges, data.spec.level)
            elif strategy == "quantile":
                yield sample, _from_starts(sample, quantile_starts(sample, len(edges) - 1), data.spec.level)
            else:
                yield sample, _from_starts(sample, isotonic_blocks(steps(sample).rows), data.spec.level)

    table = Table(
        columns=_CALIBRATION_COLUMNS,
        labels="labelled",
        folds="pooled",
        classes="each",
        needs=(lambda blank: in_bins(blank, edges) | by_cluster(blank)) if strategy == "uniform" else None,
        requires=brier.alias("Calibration"),
        compute=compute,
        is_separable=True,
    )
    return run(table, data)


def _between_edges(sample: Sample, edges: list[float], level: float) -> pl.DataFrame:
    numbered = sample.rows.with_columns(bin=bin_of(sample, edges))
    edge, table = pl.lit(pl.Series(edges)), observed_rates(sample.with_rows(numbered), level)
    return table.with_columns(bin_lower=edge.gather(pl.col("bin")), bin_upper=edge.gather(pl.col("bin") + 1))


def _from_starts(sample: Sample, starts: pl.DataFrame, level: float) -> pl.DataFrame:
    """Each bin runs from its lowest score to the next bin's, and the last to the highest score."""
    numbered = sample.rows.with_columns(bin=-step_of_each_row(sample, starts))
    table = observed_rates(sample.with_rows(numbered), level)
    upper = pl.coalesce(sample.within_group(pl.col("lowest").shift(-1)), "highest")
    return table.with_columns(
        bin_lower=sample.scoring.probability(pl.col("lowest")), bin_upper=sample.scoring.probability(upper)
    )


def observed_rates(sample: Sample, level: float) -> pl.DataFrame:
    """A bin is a group, and its observed rate is that group's prevalence, with the same interval."""
    numbers, keys = number_groups(sample.rows, ["group", "bin"])
    binned = sample.with_rows(sample.rows.with_columns(group=numbers), keys.height)
    (observed,) = measure(replace(binned, scoring=replace(binned.scoring, threshold=None)), [prevalence], ANALYTIC)
    lower, upper = observed.bounds(two_sided(level))
    predicted = expected(binned).sum() / binned.mass.sum()
    summary = binned.reduce(binned.rows, {"predicted": predicted, "lowest": SCORE.min(), "highest": SCORE.max()})
    return keys.hstack(summary).with_columns(
        rows=observed.estimate.moments.sums["rows"],
        observed=observed.value,
        lower=nullable(lower),
        upper=nullable(upper),
    )


def decomposition_table(data: Dataset) -> Frame:

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            yield sample, per_group(data, sample.groups, _decomposed(data, sample))

    table = Table(
        columns=_DECOMPOSITION_COLUMNS,
        labels="filled",
        folds="pooled",
        classes="each",
        needs=None,
        requires=brier.alias("The decomposition"),
        compute=compute,
        is_separable=True,
    )
    return run(table, data)


def _decomposed(data: Dataset, sample: Sample) -> list[dict[str, Any]]:
    """Dimitriadis, Gneiting and Jordan (2021): compare each loss with that of the isotonic fit and of a constant."""
    losses = estimators_of(Moments(sample, 1), [brier, log_loss])
    blocks = isotonic_blocks(steps(sample).rows).select("group", "pos", "neg", score="rate")
    rows = blocks.unpivot(["pos", "neg"], index=["group", "score"], variable_name="label", value_name="mass")
    fitted = Sample(rows.with_columns(LABEL == "pos"), sample.groups, Scoring.of("probability", pl.Float64()))
    # A group that borrows its curve would only show how well the other groups are calibrated.
    is_borrowed, tables = is_withheld(data, sample, observed_expected), []
    for loss, best in zip(losses, estimators_of(Moments(fitted, 1), [brier, log_loss]), strict=True):
        is_unknown = is_withheld(data, sample, loss.metric)
        value, uncertainty = np.where(is_unknown, np.nan, loss.value), loss.no_skill
        least = np.where(is_unknown | is_borrowed, np.nan, best.value)
        terms = {
            "estimate": value,
            "miscalibration": np.maximum(value - least, 0),
            "discrimination": np.maximum(uncertainty - least, 0),
            "uncertainty": uncertainty,
        }
        notes = [
            *loss.notes(),
            undefined(is_unknown, say("The loss cannot be estimated. {`metrics`} says why.")),
            undefined(is_borrowed, "The split cannot be estimated: it needs labels of the group's own."),
            Note(sample.is_pooled, "The split is approximate: nearby scores were pooled."),
        ]
        tables.append({"metric": loss.metric.name, **terms, "note": notes})
    return tables
