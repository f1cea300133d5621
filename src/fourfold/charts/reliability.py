"""The calibration plot: observed against predicted, with the rows in each bin."""

import altair as alt
import polars as pl

from fourfold.charts.canvas import (
    SHARE_FORMAT,
    SIDE,
    Canvas,
    Chart,
    axis,
    diagonal,
    layered,
    share_x,
    share_y,
    source,
    tooltips,
)
from fourfold.charts.frames import ROUND_TOPS

_TIPS = {
    "model": None,
    "rows": ",",
    "predicted": SHARE_FORMAT,
    "observed": SHARE_FORMAT,
    "lower": SHARE_FORMAT,
    "upper": SHARE_FORMAT,
}
# The share of the chart's height that the fullest bin of scores takes.
_RUG = 0.16


def calibration(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Columns: `model, rows, predicted, observed, lower, upper`."""
    top = _top(table)
    base = alt.Chart().encode(share_x("predicted", "Predicted probability", top))
    observed = share_y("observed", "Observed rate", top)
    layers = [
        diagonal(top),
        base.mark_rule(strokeWidth=1.5, opacity=0.55, aria=False).encode(
            y=alt.Y("lower:Q"), y2=alt.Y2("upper:Q"), color=canvas.color(table)
        ),
        base.mark_line(strokeWidth=1.5, aria=False).encode(observed, **canvas.lines(table)),
        base.mark_point(filled=True, size=40, opacity=1).encode(
            observed, tooltip=tooltips(**_TIPS), **canvas.points(table)
        ),
    ]
    return canvas.finish(layers, table)


def calibration_with_rows(table: pl.DataFrame, canvas: Canvas) -> alt.VConcatChart:
    """The same in one panel, above a stem for each bin that shows its rows."""
    above = calibration(table, canvas)
    caption, above.data, above.title = above.title, alt.Undefined, alt.Undefined
    stems = alt.Chart().encode(
        share_x("predicted", "Predicted probability", _top(table)),
        alt.Y("rows:Q", axis=axis("Rows", tickCount=2, labelExpr="format(datum.value, '~s')", tickMinStep=1)),
        color=canvas.color(table),
        tooltip=tooltips(**_TIPS),
    )
    layers = [
        stems.mark_rule(strokeWidth=1.5, aria=False).encode(y2=alt.Y2Datum(0)),
        stems.mark_circle(size=24, opacity=1),
    ]
    below = layered(layers, width=SIDE, height=56)
    for layer in above.layer[1:]:
        layer.encoding.x = layer.encoding.x.axis(title=None, labels=False, ticks=False, tickCount=5)
    # As with layers, the constructor would copy both.
    chart = alt.VConcatChart(data=source(table), spacing=14, title=caption)
    chart.vconcat = [above, below]
    return chart


def smooth(table: pl.DataFrame, canvas: Canvas) -> Chart:
    """Rows of the curve have `model, predicted, observed, lower, upper`, and bins `bin_lower, bin_upper, share`."""
    top = _top(table)
    x, y = share_x("predicted", "Predicted probability", top), share_y("observed", "Observed rate", top)
    curve, color = alt.Chart().transform_filter("isValid(datum.observed)").encode(x), canvas.color(table)
    tips = tooltips(**{name: form for name, form in _TIPS.items() if name != "rows"})
    layers = [
        alt.Chart()
        .transform_filter("isValid(datum.share)")
        .mark_rect(opacity=0.4, aria=False)
        .encode(x=alt.X("bin_lower:Q"), x2=alt.X2("bin_upper:Q"), y=alt.Y("height:Q"), y2=alt.Y2Datum(0), color=color),
        diagonal(top),
        curve.mark_area(opacity=0.18, aria=False).encode(y=alt.Y("lower:Q"), y2=alt.Y2("upper:Q"), color=color),
        curve.mark_line(strokeWidth=2).encode(y, **canvas.lines(table)),
        curve.mark_circle(size=120, opacity=0, aria=False).encode(y, tooltip=tips),
    ]
    return canvas.finish(layers, table.with_columns(height=pl.col("share") / pl.col("share").max() * _RUG * top))


def _top(table: pl.DataFrame) -> float:
    highest = table.select(pl.max_horizontal(pl.col("predicted", "observed", "upper").max())).item()
    return next((top for top in ROUND_TOPS if highest <= top), 1)
