"""Charts with a line for each model, through points that come in order of falling threshold.

If a table has a `piece` column, the line breaks wherever that changes.
"""

from itertools import product
from statistics import NormalDist
from typing import Any

import altair as alt
import polars as pl

from fourfold.charts.canvas import (
    SHARE_FORMAT,
    Canvas,
    Chart,
    axis,
    dashed,
    diagonal,
    guide,
    share_x,
    share_y,
    tooltips,
)
from fourfold.charts.palette import DASHES, GREY
from fourfold.charts.text import inert

SCORE_FORMAT = ".4~g"
_DET_TICKS = (0.00001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99)


def roc(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, threshold, fpr, tpr`; for a band `lower, upper`; and for a legend `key`."""
    line = _line(table, canvas).encode(share_x("fpr", "False positive rate"), share_y("tpr", "Recall"))
    tips = _with_tips(line, fpr=SHARE_FORMAT, tpr=SHARE_FORMAT)
    return _finish([diagonal(), *_band(table, canvas, "fpr"), *_key(table, canvas), *tips], table, canvas)


def det(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, threshold, fpr, fnr`. On normal deviates, where normal scores give a straight line."""
    deviate, rates = NormalDist().inv_cdf, pl.col("fpr", "fnr")
    inside = table.filter(pl.all_horizontal(rates.is_between(0, 1, "none")))
    placed = inside.with_columns(
        pl.Series(f"{name} z", list(map(deviate, inside[name])), pl.Float64) for name in ("fpr", "fnr")
    )
    reach = [deviate(min([0.01, *inside["fpr"], *inside["fnr"]])), deviate(0.99)]
    ticks = {"values": list(map(deviate, _DET_TICKS)), "labelExpr": "format(cumulativeNormal(datum.value), '.2~p')"}
    scale = alt.Scale(domain=reach, nice=False)
    line = _line(table, canvas, clip=True).encode(
        alt.X("fpr z:Q", scale=scale, axis=axis("False positive rate", tickCount=len(_DET_TICKS), **ticks)),
        alt.Y("fnr z:Q", scale=scale, axis=axis("False negative rate", tickCount=len(_DET_TICKS), **ticks)),
    )
    end = reach[1]
    no_skill = guide().encode(x=alt.XDatum(-end), y=alt.YDatum(end), x2=alt.X2Datum(end), y2=alt.Y2Datum(-end))
    return _finish([no_skill, *_with_tips(line, fpr=SHARE_FORMAT, fnr=SHARE_FORMAT)], placed, canvas)


def pr(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, threshold, recall, precision, no_skill`, and as for `roc`."""
    # Each precision holds back to the recall before it, so the area under the line is the average precision.
    line = _line(table, canvas, interpolate="step-before")
    line = line.encode(share_x("recall", "Recall"), share_y("precision", "Precision"))
    no_skill = alt.Chart().transform_aggregate(groupby=["no_skill"], n="count()").mark_rule(**dashed())
    band, tips = _band(table, canvas, "recall"), _with_tips(line, recall=SHARE_FORMAT, precision=SHARE_FORMAT)
    return _finish([no_skill.encode(y=alt.Y("no_skill:Q")), *band, *_key(table, canvas), *tips], table, canvas)


def gain(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, threshold, flag_rate, recall`."""
    line = _line(table, canvas).encode(share_x("flag_rate", "Rows flagged"), share_y("recall", "Positives found"))
    return _finish([diagonal(), *_with_tips(line, flag_rate=SHARE_FORMAT, recall=SHARE_FORMAT)], table, canvas)


def decision(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, threshold, net_benefit, flag_all`, with the threshold as a probability."""
    top = table.select(pl.max_horizontal(pl.col("net_benefit", "flag_all").max())).item() or 0
    top = float(f"{top:.3g}") if top > 0 else 1
    # Net benefit falls without bound, and all that matters of a harmful policy is that it lies below zero.
    scale = alt.Scale(domain=[-0.15 * top, 1.05 * top], nice=False)
    width = min(1, table.select(pl.col("threshold").max() * 1.02).item())
    x = share_x("threshold", "Threshold probability", width)
    line = _line(table, canvas, clip=True).encode(x, alt.Y("net_benefit:Q", scale=scale, axis=axis("Net benefit")))
    # With long data each model has rows of its own, and so its own line.
    everything = (
        alt.Chart().mark_line(**dashed(), clip=True).encode(x, y=alt.Y("flag_all:Q"), detail=alt.Detail("model:N"))
    )
    nothing = guide(strokeDash=[1, 0]).encode(y=alt.YDatum(0))
    # With common positives there is room left of the line for flagging all; with rare ones, right of it.
    has_room = f"datum.threshold > {0.25 * width}"
    align, dx = alt.ExprRef(f"{has_room} ? 'right' : 'left'"), alt.ExprRef(f"{has_room} ? -6 : 6")
    labels = [
        _zero_label(table, width, top),
        _label("Flag all", align=align, dx=dx)
        .transform_filter(f"datum.flag_all > {0.11 * top}")
        .transform_aggregate(threshold="max(threshold)", flag_all="min(flag_all)")
        .encode(x, y=alt.Y("flag_all:Q")),
    ]
    band = _band(table, canvas, "threshold")
    return _finish([nothing, everything, *labels, *band, *_with_tips(line, net_benefit=".3~g")], table, canvas)


def _zero_label(table: pl.DataFrame, width: float, top: float) -> alt.Chart:
    along, side = _clearest_spot(table, width, top)
    align = {0: "left", 0.5: "center", 1: "right"}[along]
    baseline = "bottom" if side > 0 else "top"
    label = _label("Flag nothing", align=align, baseline=baseline, dx=6 - 12 * along, dy=-4 * side)
    named: alt.Chart = label.transform_aggregate(n="count()").encode(x=alt.XDatum(along * width), y=alt.YDatum(0))
    return named


def _clearest_spot(table: pl.DataFrame, width: float, top: float) -> tuple[float, int]:
    """Where the fewest curves pass the line at zero: how far along it, and below (-1) or above (1)."""
    points = table.unpivot(["net_benefit", "flag_all"], index=["model", "threshold"]).select(
        x=pl.col("threshold") / width, y=pl.col("value") / top
    )
    x, y = pl.col("x"), pl.col("y")
    # Thresholds fall along a curve, so a rise is the start of the next one.
    strokes = points.with_columns(x2=x.shift(), y2=y.shift()).filter(x < pl.col("x2"))

    def crossings(spot: tuple[float, int]) -> int:
        along, side = spot
        heights = (side * y, side * pl.col("y2"))
        # A label takes up to a third of the width and a tenth of the height.
        is_across = (pl.col("x2") > along * 2 / 3) & (x < along * 2 / 3 + 1 / 3)
        return strokes.filter(is_across, pl.max_horizontal(heights) > 0.01, pl.min_horizontal(heights) < 0.1).height

    return min(product((1, 0, 0.5), (-1, 1)), key=crossings)


def thresholds(table: pl.DataFrame, canvas: Canvas, inclusive: bool, span: tuple[float, float] | None = None) -> Chart:
    """Columns: `model, metric, threshold, value`. `span` fixes the ends of the threshold axis."""
    names = [inert(name) for name in table["metric"].unique(maintain_order=True)]
    key = alt.Legend(title=None, orient="bottom", symbolType="stroke", symbolSize=400, symbolStrokeColor=GREY)
    scale = alt.Scale(domain=names, range=list(DASHES))
    dashes = alt.StrokeDash("metric:N", scale=scale, legend=key if canvas.has_legend else None)
    # Between two scores, `>=` flags what the higher one does, and `>` what the lower one does.
    line = _line(table, canvas, interpolate="step-after" if inclusive else "step-before")
    line = line.encode(
        alt.X("threshold:Q", scale=score_scale(span), axis=axis("Threshold")),
        alt.Y("value:Q", axis=axis(names[0] if len(names) == 1 else "Value")),
    )
    drawn, tips = _with_tips(line, metric=None, value=".3~g")
    return _finish([drawn.encode(strokeDash=dashes), tips], table, canvas)


def score_scale(span: tuple[float, float] | None) -> alt.Scale:
    return alt.Scale(domain=list(span), nice=False, zero=False) if span else alt.Scale(zero=False)


def _line(table: pl.DataFrame, canvas: Canvas, **mark: Any) -> alt.Chart:
    line: alt.Chart = alt.Chart().mark_line(strokeWidth=2, strokeJoin="round", **mark)
    piece = alt.Detail("piece:N") if "piece" in table.columns else alt.Undefined
    return line.encode(order=alt.Order("order:Q"), detail=piece, **canvas.lines(table))


def _band(table: pl.DataFrame, canvas: Canvas, along: str) -> list[alt.Chart]:
    if "lower" not in table.columns:
        return []
    area = alt.Chart().mark_area(opacity=0.18, clip=True, aria=False, orient="vertical")
    return [area.encode(x=alt.X(f"{along}:Q"), y=alt.Y("lower:Q"), y2=alt.Y2("upper:Q"), color=canvas.color(table))]


def _key(table: pl.DataFrame, canvas: Canvas) -> list[alt.Chart]:
    """A legend above each panel, from the `key` in one row of each curve. Vega's own is shared by all panels."""
    if "key" not in table.columns:
        return []
    entries = alt.Chart().transform_filter("isValid(datum.key)").encode(y=alt.value(alt.ExprRef("-16 * datum.line")))
    stroke = entries.mark_rule(strokeWidth=2, aria=False).encode(
        x=alt.value(0), x2=alt.value(16), **canvas.lines(table)
    )
    words = entries.mark_text(align="left", fontSize=11).encode(x=alt.value(22), text=alt.Text("key:N"))
    return [stroke, words]


def _with_tips(line: alt.Chart, **formats: str | None) -> list[alt.Chart]:
    """A line has one tooltip for its whole length, so unseen points carry one each."""
    drawn = line.encoding
    points = alt.Chart().mark_circle(size=120, opacity=0, clip=True, aria=False)
    return [line, points.encode(drawn.x, drawn.y, tooltip=tooltips(model=None, threshold=SCORE_FORMAT, **formats))]


def _label(text: str, **mark: Any) -> alt.Chart:
    label: alt.Chart = alt.Chart().mark_text(text=inert(text), color=GREY, fontSize=11, aria=False, **mark)
    return label


def _finish(layers: list[alt.Chart], table: pl.DataFrame, canvas: Canvas) -> Chart:
    threshold = pl.col("threshold")
    return canvas.finish(
        layers, table.with_columns(pl.when(threshold.is_finite()).then(threshold)).with_row_index("order")
    )
