"""Charts of counts: the 2×2 table, and the scores of each class."""

from typing import Any

import altair as alt
import polars as pl

from fourfold.charts.canvas import SHARE_FORMAT, Canvas, Chart, axis, guide, tooltips
from fourfold.charts.curves import SCORE_FORMAT, score_scale
from fourfold.charts.palette import GREY
from fourfold.charts.text import inert

_CLASSES = {"tp": "Positive", "fn": "Positive", "fp": "Negative", "tn": "Negative"}
_DECISIONS = {"tp": "Flagged", "fp": "Flagged", "fn": "Not flagged", "tn": "Not flagged"}


def confusion(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, cell, count, share`, the share being of the cell's actual class."""
    cell = pl.col("cell")
    cells = table.with_columns(actual=cell.replace_strict(_CLASSES), decision=cell.replace_strict(_DECISIONS))
    cells = cells.with_columns(whole=pl.format("of {}s", pl.col("actual").str.to_lowercase()))
    bare = {"grid": False, "ticks": False, "domain": False, "labelPadding": 6}
    base = alt.Chart().encode(
        alt.X("decision:N", sort=[inert("Flagged"), inert("Not flagged")], axis=axis(None, labelAngle=0, **bare)),
        alt.Y("actual:N", sort=[inert("Positive"), inert("Negative")], axis=axis(None, **bare)),
    )
    count_format = "," if table["count"].dtype.is_integer() else ",.6~r"
    layers = [
        base.mark_rect().encode(
            color=canvas.color(table, legend=False),
            # Never so dark that black figures are hard to read.
            opacity=alt.Opacity("share:Q", scale=alt.Scale(domain=[0, 1], range=[0.06, 0.6]), legend=None),
            tooltip=tooltips(model=None, cell=None, count=count_format, share=SHARE_FORMAT),
        ),
        base.mark_text(fontSize=16, fontWeight="bold", dy=-7)
        .transform_calculate(figure=f"isValid(datum.count) ? format(datum.count, '{count_format}') : 'Unknown'")
        .encode(text=alt.Text("figure:N")),
        base.mark_text(fontSize=11, dy=11)
        .transform_filter("isValid(datum.share)")
        .transform_calculate(words="format(datum.share, '.3~p') + ' ' + datum.whole")
        .encode(text=alt.Text("words:N")),
    ]
    return canvas.finish(layers, cells, columns=3, width=250, height=160)


def scores(table: pl.DataFrame, canvas: Canvas, is_reversed: bool, span: tuple[float, float] | None = None) -> Chart:
    """Columns: `model, actual, bin_lower, bin_upper, share`. Positives rise above the axis, negatives hang below."""
    if "All" in table["actual"]:
        return _without_classes(table, canvas, span)
    is_positive = pl.col("actual") == "Positive"
    mirrored = table.with_columns(height=pl.when(is_positive).then("share").otherwise(-pl.col("share")))

    bars = alt.Chart().encode(
        alt.X("bin_lower:Q", scale=score_scale(span), axis=axis("Score")),
        alt.Y(
            "height:Q",
            # Room for the name of each class beyond its bars, however low they are.
            scale=alt.Scale(padding=22, nice=False),
            axis=axis("Share of the class", labelExpr="format(abs(datum.value), '~%')"),
        ),
        x2=alt.X2("bin_upper:Q"),
        y2=alt.Y2Datum(0),
        tooltip=tooltips(model=None, actual=None, bin_lower=SCORE_FORMAT, bin_upper=SCORE_FORMAT, share=SHARE_FORMAT),
    )
    # In the corners where a useful model leaves the least of each class.
    names = alt.Chart().transform_aggregate(n="count()")
    corners: list[dict[str, Any]] = [{"align": "left", "dx": 4, "x": 0}, {"align": "right", "dx": -4, "x": "width"}]
    layers = [
        bars.transform_filter("datum.height > 0").mark_rect().encode(color=canvas.color(table, legend=False)),
        bars.transform_filter("datum.height < 0").mark_rect(color=GREY, opacity=0.7),
        guide(strokeDash=[1, 0]).encode(y=alt.YDatum(0)),
        names.mark_text(text=inert("Positives"), baseline="top", dy=4, y=0, aria=False, **corners[is_reversed]),
        names.mark_text(
            text=inert("Negatives"), baseline="bottom", dy=-4, y="height", aria=False, **corners[not is_reversed]
        ),
    ]
    return canvas.finish(layers, mirrored)


def _without_classes(table: pl.DataFrame, canvas: Canvas, span: tuple[float, float] | None) -> Chart:
    bars = (
        alt.Chart()
        .mark_rect()
        .encode(
            alt.X("bin_lower:Q", scale=score_scale(span), axis=axis("Score")),
            alt.Y("share:Q", axis=axis("Share of rows", format="~%")),
            x2=alt.X2("bin_upper:Q"),
            y2=alt.Y2Datum(0),
            color=canvas.color(table, legend=False),
            tooltip=tooltips(model=None, bin_lower=SCORE_FORMAT, bin_upper=SCORE_FORMAT, share=SHARE_FORMAT),
        )
    )
    return canvas.finish([bars], table)
