"""Calibration in bins, and the split of a loss into miscalibration, discrimination and uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.bins import bin_of, expected, in_bins, probability_edges, quantile_starts
from fourfold.counts.moments import Moments
from fourfold.counts.steps import step_of_each_row, steps
from fourfold.data.dataset import Dataset
from fourfold.data.dropped import CAUSES
from fourfold.data.groups import number_groups
from fourfold.data.sample import LABEL, SCORE, Sample, nullable
from fourfold.errors import refusal
from fourfold.inference.doubts import bias_notes
from fourfold.inference.intervals import deviate
from fourfold.inference.isotonic import isotonic_blocks
from fourfold.inference.measure import ANALYTIC, estimates_of, measure
from fourfold.inputs.options import choice, count_or_edges
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.loss import brier, log_loss
from fourfold.metrics.threshold import prevalence
from fourfold.tables.biased import dropped_by, lost_by
from fourfold.tables.completed import ESTIMATED, IS_ESTIMATED, completed
from fourfold.tables.curves import probable_samples
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import by_cluster, per_group, require_usable

_CALIBRATION_COLUMNS = typed("bin_lower", "bin_upper", "rows", "predicted", "observed", "lower", "upper")
_DECOMPOSITION_COLUMNS = typed("metric", "estimate", "miscalibration", "discrimination", "uncertainty", "note")


def calibration_table(data: Dataset, bins: object, strategy: object) -> Frame:
    require_usable(data, [brier.alias("Calibration")])
    choice("strategy", strategy, ("uniform", "quantile", "isotonic"))
    asked = count_or_edges(bins, 0, 1)
    if strategy != "uniform" and not isinstance(asked, int):
        raise refusal('Edges in {`bins`} leave nothing for strategy="{}" to choose. Give one or the other.', strategy)
    edges = probability_edges(asked)

    def compute(data: Dataset) -> Results:
        for sample in probable_samples(data):
            if strategy == "uniform":
                yield sample, _between_edges(sample, edges, data.spec.level)
            elif strategy == "quantile":
                yield sample, _from_starts(sample, quantile_starts(sample, len(edges) - 1), data.spec.level)
            else:
                yield sample, _from_starts(sample, isotonic_blocks(steps(sample).rows), data.spec.level)

    needs = (lambda blank: in_bins(blank, edges) | by_cluster(blank)) if strategy == "uniform" else None
    return table(data, _CALIBRATION_COLUMNS, compute, needs, separable=True)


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
    lower, upper = observed.bounds(deviate((1 - level) / 2))
    predicted = expected(binned).sum() / binned.mass.sum()
    summary = binned.reduce(binned.rows, {"predicted": predicted, "lowest": SCORE.min(), "highest": SCORE.max()})
    return keys.hstack(summary).with_columns(
        rows=observed.moments.sums["rows"],
        observed=observed.value,
        lower=nullable(lower),
        upper=nullable(upper),
    )


def decomposition_table(data: Dataset) -> Frame:
    require_usable(data, [brier.alias("The decomposition")])

    def compute(data: Dataset) -> Results:
        for sample in probable_samples(data):
            yield sample, per_group(data, sample.groups, _decomposed(sample))

    return table(completed(data), _DECOMPOSITION_COLUMNS, compute, separable=True)


def _decomposed(sample: Sample) -> list[dict[str, Any]]:
    """Dimitriadis, Gneiting and Jordan (2021): compare each loss with that of the isotonic fit and of a constant."""
    losses = estimates_of(Moments(sample, 1), [brier, log_loss])
    blocks = isotonic_blocks(steps(sample).rows).select("group", "pos", "neg", score="rate")
    rows = blocks.unpivot(["pos", "neg"], index=["group", "score"], variable_name="label", value_name="mass")
    fitted = Sample(rows.with_columns(LABEL == "pos"), sample.groups, Scoring.of("probability", pl.Float64()))
    tables = []
    for loss, best in zip(losses, estimates_of(Moments(fitted, 1), [brier, log_loss]), strict=True):
        uncertainty = loss.no_skill
        terms = {
            "estimate": loss.value,
            "miscalibration": np.maximum(loss.value - best.value, 0),
            "discrimination": np.maximum(uncertainty - best.value, 0),
            "uncertainty": uncertainty,
        }
        approximate = (sample.is_pooled, "The split is approximate: nearby scores were pooled.")
        estimated = (sample.has(IS_ESTIMATED) and sample.per_group(pl.col(IS_ESTIMATED).any()) > 0, ESTIMATED)
        biases = [(lost_by(cause, sample, sample.keys, loss.metric), dropped_by(cause)) for cause in CAUSES]
        notes = [*loss.notes(), approximate, estimated, *bias_notes(biases)]
        tables.append({"metric": loss.metric.name, **terms, "note": notes})
    return tables
