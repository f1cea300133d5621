"""The leaderboard: the models in order, each with its interval."""

import altair as alt
import polars as pl

from fourfold.charts.canvas import Canvas, Chart, axis, tooltips
from fourfold.charts.palette import GREY, HUES
from fourfold.charts.text import inert, told_apart

_CONTENDER, _BEATEN = "May be the best", "Not the best"
_LONGEST_LABEL = 28


def leaderboard(table: pl.DataFrame, canvas: Canvas, title: str | None) -> Chart:
    """Columns: `model, estimate, lower, upper, rank, behind, may_be_best`, the best first."""
    names = table["model"].unique(maintain_order=True)
    rows = table.select(pl.exclude("note")).with_columns(
        label=pl.col("model").replace_strict(names, told_apart(names.to_list(), _LONGEST_LABEL)),
        place=pl.int_range(pl.len()),
        standing=pl.when("may_be_best").then(pl.lit(_CONTENDER)).otherwise(pl.lit(_BEATEN)),
    )
    legend = alt.Legend(title=None, orient="top", symbolOpacity=1)
    base = alt.Chart().encode(
        alt.Y(
            "label:N",
            sort=alt.EncodingSortField("place", op="min"),
            axis=axis(None, ticks=False, domain=False, grid=False, labelPadding=8, labelLimit=0),
        ),
        alt.Color(
            "standing:N",
            scale=alt.Scale(domain=[inert(_CONTENDER), inert(_BEATEN)], range=[HUES[0], GREY]),
            legend=legend,
        ),
    )
    tips = tooltips(model=None, standing=None, estimate=".3~g", lower=".3~g", upper=".3~g", behind=".2~g")
    x = alt.X("estimate:Q", scale=alt.Scale(zero=False, padding=8), axis=axis(title))
    layers = [
        base.mark_rule(strokeWidth=2, aria=False).encode(x=alt.X("lower:Q"), x2=alt.X2("upper:Q")),
        base.mark_point(filled=True, size=60, opacity=1).encode(x, tooltip=tips),
    ]
    chart = canvas.finish(layers, rows, columns=2, width=420, height=max(20 * len(names), 60))
    # Each panel has the models in its own order.
    return chart.resolve_scale(y="independent") if isinstance(chart, alt.FacetChart) else chart
