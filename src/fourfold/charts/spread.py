"""Charts of how one metric spreads: over centres, and over folds."""

from collections.abc import Sequence
from dataclasses import replace

import altair as alt
import polars as pl

from fourfold.charts import estimates, frames
from fourfold.charts.canvas import Canvas, Chart, axis, tooltips
from fourfold.charts.text import inert
from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.metrics.declaration import Metric
from fourfold.tables.pooling import pool_table

POOLED, NEW = "(pooled)", "(a new one)"


def of_each_centre(data: Dataset, metrics: Sequence[Metric[...]], over: str) -> pl.DataFrame:
    """With the centre's name as `segment`. A centre is often a fold too, so without repeats its rows are pooled."""
    data = data if data.pools_repeats else _without_folds(data)
    each = frames.estimates(data, metrics)
    return each.with_columns(segment=segment_names(each, [over])).drop(over)


def _without_folds(data: Dataset) -> Dataset:
    return replace(data, spec=replace(data.spec, design=replace(data.design, folds=())))


def pooled(data: Dataset, metrics: Sequence[Metric[...]], over: str) -> pl.DataFrame:
    return frames.collected(pool_table, data, list(metrics), data.spec.name(over))


def forest_rows(each: pl.DataFrame, pooled: pl.DataFrame, most: int) -> tuple[pl.DataFrame, str]:
    """The largest centres, then the pooled value and the prediction for a new centre; and a caption for the rest."""
    keys = pooled.columns[: pooled.columns.index("metric") + 1]
    sizes = each.group_by("segment", maintain_order=True).agg(pl.col("rows").max())
    largest = sizes.sort("rows", descending=True, maintain_order=True).head(most)
    caption = f"The {most} largest of {sizes.height:,} groups; all are pooled." * (sizes.height > most)
    summary = pooled.with_columns(is_small=False, is_summary=True)
    rows = [
        each.join(largest, on="segment", how="semi", maintain_order="left").with_columns(is_summary=False),
        summary.with_columns(segment=pl.lit(POOLED)),
        summary.with_columns(segment=pl.lit(NEW), lower="prediction_lower", upper="prediction_upper"),
    ]
    drawn = pl.concat(rows, how="diagonal").select(*keys, "segment", *_FOREST)
    overall = pooled.select(*keys, overall="estimate")
    return drawn.join(overall, on=keys, nulls_equal=True, maintain_order="left"), caption


_FOREST = ("estimate", "lower", "upper", "rows", "is_small", "is_summary")


def forest(table: pl.DataFrame, canvas: Canvas, title: str | None) -> Chart:
    """As `estimates.segments`, with a broad bar where `is_summary`."""
    chart = estimates.segments(table, canvas, title)
    layered = chart.spec if isinstance(chart, alt.FacetChart) else chart
    interval = next(each for each in layered.layer if each.encoding.x2 is not alt.Undefined)
    bar = interval.transform_filter("datum.is_summary").mark_rule(strokeWidth=9, opacity=0.3, aria=False)
    layered.layer = [bar, *layered.layer]
    return chart


def of_each_fold(data: Dataset, metrics: Sequence[Metric[...]]) -> pl.DataFrame:
    """The estimates with the folds as groups, each named in `fold`."""
    folds = data.design.folds
    apart = _without_folds(data.in_folds())
    table = frames.estimates(apart, metrics, None)
    return table.with_columns(fold=segment_names(table, folds)).drop(folds)


def folds(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, fold, estimate`, and the `mean` with its `lower` and `upper`."""
    models = [inert(model) for model in canvas.models if model in table["model"]]
    y = alt.Y("model:N", sort=models, axis=axis(None, ticks=False, domain=False, grid=False, labelPadding=8))
    x = alt.X("estimate:Q", scale=alt.Scale(zero=False, padding=8), axis=axis(None))
    base = alt.Chart().encode(y, color=canvas.color(table, legend=False))
    once = base.transform_aggregate(groupby=["model", "mean", "lower", "upper"], n="count()")
    layers = [
        once.mark_rule(strokeWidth=22, opacity=0.16, aria=False).encode(x=alt.X("lower:Q"), x2=alt.X2("upper:Q")),
        base.mark_point(filled=True, size=40, opacity=0.55).encode(
            x, tooltip=tooltips(model=None, fold=None, estimate=".3~g")
        ),
        once.mark_tick(size=22, thickness=2, opacity=1, aria=False).encode(x=alt.X("mean:Q")),
    ]
    return canvas.finish(layers, table, width=420, height=36 * len(models))
