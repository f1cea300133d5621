"""The report's subgroups: test every segment, then keep the ones worth showing."""

from collections.abc import Sequence

import polars as pl

from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError
from fourfold.metrics.declaration import Metric, definition_of, higher_is_better
from fourfold.metrics.loss import brier
from fourfold.metrics.ranking import roc_auc
from fourfold.metrics.threshold import recall
from fourfold.report.contents import Slice, Subgroups
from fourfold.tables.fairness import fairness_table
from fourfold.tables.gaps import gaps_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.requests import usable
from fourfold.tables.weak_slices import weak_slices_table

MOST_SLICES, MOST_SEGMENTS = 24, 24
# Segments times models, over all slices: what fits the page's size with room to spare.
_MOST_SERIES = 240
# A ranking metric or a clustered one is computed afresh on the rest of the rows for each segment.
_MOST_STACKED_ROWS = 4_000_000
# The fineness of a curve times the number of curves.
_CURVE_COLUMNS = 1600


def subgroups(
    data: Dataset, metrics: Sequence[Metric[...]], contrasted: Sequence[Metric[...]], strategy: str
) -> Subgroups | None:
    names = data.sliced
    if not names:
        return None
    shown, models = names[:MOST_SLICES], data.models
    most = max(2, min(MOST_SEGMENTS, _MOST_SERIES // (len(shown) * len(models))))
    sliced = data.view(slices=shown, overall=False)
    estimates = frames.estimates(sliced, metrics)
    gaps = _gaps(sliced, contrasted, estimates)
    fairness = frames.held(sliced, fairness_table(sliced, frames.FEWEST_ROWS)) if applies(data, recall) else None
    series = estimates.group_by("slice").agg(pl.col("segment").n_unique().clip(0, most))["segment"].sum() * len(models)
    columns = max(20, min(120, _CURVE_COLUMNS // int(series)))
    curves = {kind: frames.curve(sliced, kind, columns) for kind in ("roc", "pr") if applies(data, roc_auc)}
    if applies(data, brier):
        curves["calibration"] = frames.held(sliced, calibration_table(sliced, 10, strategy))
    slices = []
    for name in shown:
        own, own_gaps = estimates.filter(slice=name), None if gaps is None else gaps.filter(slice=name)
        ranked = _by_priority(own, own_gaps, most, 1 - data.spec.level)
        is_kept = (pl.col("slice") == name) & pl.col("segment").is_in(ranked[:most])
        slices.append(
            Slice(
                name=name,
                segments=len(ranked),
                priority={segment: place for place, segment in enumerate(ranked[:most])},
                estimates=own.filter(is_kept),
                gaps=None if own_gaps is None or len(ranked) < 2 else own_gaps.filter(is_kept),
                fairness=None if fairness is None or len(ranked) < 2 else fairness.filter(slice=name),
                curves={
                    kind: kept.drop("slice") for kind, each in curves.items() if (kept := each.filter(is_kept)).height
                },
            )
        )
    return Subgroups(slices, len(names) - len(shown), gaps, *_weak_slices(sliced))


def applies(data: Dataset, metric: Metric[...]) -> bool:
    return any(usable([metric], scoring) for scoring in data.scorings.values())


def _gaps(data: Dataset, metrics: Sequence[Metric[...]], estimates: pl.DataFrame) -> pl.DataFrame | None:
    rows = sum(table.height for table in data.tables.values())
    can_stack = rows * estimates.select("slice", "segment").n_unique() <= _MOST_STACKED_ROWS
    is_clustered = "cluster" in data.spec.inputs
    if data.spec.tally and data.spec.tally.digits is not None:
        # Pooling could pass for a gap in ranking.
        metrics = [metric for metric in metrics if definition_of(metric).family != "ranking"]
    # Other metrics would be bootstrapped, which takes too long to do unasked.
    affordable = [
        metric
        for metric in metrics
        if definition_of(metric).has_influence
        and (can_stack or (not is_clustered and definition_of(metric).family in ("threshold", "loss")))
    ]
    if not affordable:
        return None
    keys, signs = (
        ["model", "slice", "segment"],
        {m.name: {True: 1, False: -1, None: 0}[higher_is_better(m)] for m in affordable},
    )
    gaps = frames.held(data, gaps_table(data, affordable, None))
    gaps = gaps.join(estimates.select(*keys, "is_small").unique(keys), on=keys, how="left", maintain_order="left")
    # The harm that the data vouch for: the end of the interval that is kindest to the model.
    sign = pl.col("metric").replace_strict(signs, return_dtype=pl.Int64)
    return gaps.with_columns(harm=pl.min_horizontal(-sign * pl.col("lower"), -sign * pl.col("upper")))


def _by_priority(estimates: pl.DataFrame, gaps: pl.DataFrame | None, most: int, alpha: float) -> list[str]:
    """Those that are surely served worse, which take up to half the places, in turn with the largest."""
    largest = estimates.sort("rows", descending=True, maintain_order=True)["segment"].unique(maintain_order=True)
    worst: list[str] = []
    if gaps is not None:
        harmed = gaps.filter(pl.col("p_adjusted") < alpha, pl.col("harm") > 0).sort(
            "harm", descending=True, maintain_order=True
        )
        worst = harmed["segment"].unique(maintain_order=True).head((most + 1) // 2).to_list()
    return list(dict.fromkeys([*(name for pair in zip(worst, largest, strict=False) for name in pair), *largest]))


def _weak_slices(data: Dataset) -> tuple[pl.DataFrame | None, str | None]:
    if not applies(data, roc_auc):
        return None, None
    fields = (data.spec.inputs[key] for crossed in data.slices.values() for key in crossed)
    columns = {field.name: field.name if data.spec.tally else field.expr for field in fields}
    try:
        return frames.held(
            data, weak_slices_table(data, list(columns.values()), None, 2, 50, 1 - data.spec.level)
        ), None
    except InputError as refusal:
        # The rows passed their checks above, so this is a continuous column or an oversized search.
        return None, str(refusal)
