"""Calibration in bins, and the split of a loss into miscalibration, discrimination and uncertainty."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.counts.bins import bin_of, quantile_starts
from fourfold.counts.sweep import step_of_each_row, steps
from fourfold.data.dataset import Data, Results, Study
from fourfold.data.groups import number_groups
from fourfold.data.sample import LABEL, SCORE, Sample, nullable
from fourfold.errors import InputError
from fourfold.inference.estimator import Workspace
from fourfold.inference.estimators import estimators_for
from fourfold.inference.intervals import deviate
from fourfold.inference.isotonic import isotonic_blocks
from fourfold.inference.measure import ANALYTIC, estimate_notes, measure
from fourfold.inference.notes import written
from fourfold.inputs.options import choice, count_or_edges
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.calibration import probability_edges
from fourfold.metrics.loss import brier, log_loss
from fourfold.metrics.threshold import prevalence
from fourfold.tables import outputs
from fourfold.tables.curves import ranked_parts
from fourfold.tables.requests import Frame, interleaved, per_group, require_usable


def calibration_table(study: Study, bins: object, strategy: object) -> Frame:
    require_usable(study, [brier.alias("Calibration")])
    choice("strategy", strategy, ("uniform", "quantile", "isotonic"))
    asked = count_or_edges(bins, 0, 1)
    if strategy != "uniform" and not isinstance(asked, int):
        raise InputError(f'Edges in `bins` leave nothing for strategy="{strategy}" to choose. Give one or the other.')
    edges = probability_edges(asked)

    def compute(data: Data) -> Results:
        for part in ranked_parts(data):
            sample = part.sample
            if strategy == "uniform":
                yield part, _between_edges(sample, edges, study.level)
            elif strategy == "quantile":
                yield part, _from_starts(sample, quantile_starts(sample, len(edges) - 1), study.level)
            else:
                yield part, _from_starts(sample, isotonic_blocks(steps(sample)), study.level)

    return study.table(outputs.columns_of(outputs.Calibration), compute)


def _between_edges(sample: Sample, edges: list[float], level: float) -> pl.DataFrame:
    numbered = sample.rows.with_columns(bin=bin_of(sample, edges))
    edge, table = pl.lit(pl.Series(edges)), _observed_rates(sample.with_rows(numbered), level)
    return table.with_columns(bin_lower=edge.gather(pl.col("bin")), bin_upper=edge.gather(pl.col("bin") + 1))


def _from_starts(sample: Sample, starts: pl.DataFrame, level: float) -> pl.DataFrame:
    """Each bin runs from its lowest score to the next bin's, and the last to the highest score."""
    numbered = sample.rows.with_columns(bin=-step_of_each_row(sample, starts).cast(pl.Int64))
    table = _observed_rates(sample.with_rows(numbered), level)
    upper = pl.coalesce(sample.within_group(pl.col("lowest").shift(-1)), "highest")
    return table.with_columns(
        bin_lower=sample.scoring.probability(pl.col("lowest")), bin_upper=sample.scoring.probability(upper)
    )


def _observed_rates(sample: Sample, level: float) -> pl.DataFrame:
    """A bin is a group, and its observed rate is that group's prevalence, with the same interval."""
    numbers, keys = number_groups(sample.rows, ["group", "bin"])
    binned = sample.with_rows(sample.rows.with_columns(group=numbers), keys.height)
    (observed,) = measure(replace(binned, scoring=replace(binned.scoring, threshold=None)), [prevalence], ANALYTIC)
    lower, upper = observed.bounds(deviate((1 - level) / 2))
    predicted = binned.weighted(binned.probability).sum() / binned.mass.sum()
    summary = binned.reduce(binned.rows, {"predicted": predicted, "lowest": SCORE.min(), "highest": SCORE.max()})
    return keys.hstack(summary).with_columns(
        rows=observed.estimator.work.sums["rows"],
        observed=observed.estimate,
        lower=nullable(lower),
        upper=nullable(upper),
    )


def decomposition_table(study: Study) -> Frame:
    require_usable(study, [brier.alias("The decomposition")])
    columns = outputs.columns_of(outputs.Decomposition)

    def compute(data: Data) -> Results:
        for part in ranked_parts(data):
            yield part, interleaved(_decomposed(part.sample), columns)

    return study.table(columns, compute)


def _decomposed(sample: Sample) -> list[pl.DataFrame]:
    """Dimitriadis, Gneiting and Jordan (2021): compare each loss with that of the isotonic fit and of a constant."""
    work = Workspace(sample, moments=1)
    losses = estimators_for(work, [brier, log_loss])
    blocks = isotonic_blocks(work.steps).select("group", "pos", "neg", score="rate")
    rows = blocks.unpivot(["pos", "neg"], index=["group", "score"], variable_name="label", value_name="mass")
    fitted = Sample(rows.with_columns(LABEL == "pos"), sample.groups, Scoring.of("probability", pl.Float64()))
    tables = []
    for loss, best in zip(losses, estimators_for(Workspace(fitted, moments=1), [brier, log_loss]), strict=True):
        uncertainty = loss.no_skill()
        terms = {
            "estimate": loss.estimate,
            "miscalibration": np.maximum(loss.estimate - best.estimate, 0),
            "discrimination": np.maximum(uncertainty - best.estimate, 0),
            "uncertainty": uncertainty,
        }
        approximate = (np.full(sample.groups, sample.is_pooled), "The split is approximate: nearby scores were pooled.")
        note = written([*estimate_notes(loss), approximate], sample.groups)
        tables.append(per_group(sample.groups, {"metric": loss.metric.name, **terms, "note": note}))
    return tables
