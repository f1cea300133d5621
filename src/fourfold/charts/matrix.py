"""The confusion matrix of several classes."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from fourfold.charts.canvas import Canvas, Chart, axis, tooltips
from fourfold.charts.text import inert

MOST_CLASSES, _MOST_WITH_FIGURES = 100, 16


def with_shares(cells: pl.DataFrame) -> pl.DataFrame:
    """Each cell's `share` of its actual class."""
    keys = cells.drop("predicted", "count").columns
    return cells.with_columns(share=(pl.col("count") / pl.col("count").sum().over(keys)).fill_nan(None))


def drawn_cells(cells: pl.DataFrame) -> tuple[pl.DataFrame, list[str], str]:
    """The cells that are not empty, the classes in order, and a caption if only those most confused have room."""
    names, caption = cells["actual"].unique(maintain_order=True), ""
    filled = cells.filter(pl.col("count") > 0)
    if len(names) > MOST_CLASSES:
        wrong = filled.filter(pl.col("actual") != pl.col("predicted")).unpivot(["actual", "predicted"], index="count")
        totals = pl.concat([wrong.select("value", "count"), names.to_frame("value")], how="diagonal")
        totals = totals.group_by("value", maintain_order=True).agg(pl.col("count").sum())
        worst = totals.sort("count", descending=True, maintain_order=True)["value"].head(MOST_CLASSES).to_list()
        names, caption = (
            names.filter(names.is_in(worst)),
            f"The {MOST_CLASSES} most confused of {len(names):,} classes.",
        )
        filled = filled.filter(pl.col("actual").is_in(worst), pl.col("predicted").is_in(worst))
    return filled, names.to_list(), caption


def matrix(table: pl.DataFrame, canvas: Canvas, names: Sequence[str]) -> Chart:
    """Columns: `model, actual, predicted, count, share`."""
    scale, has_figures = alt.Scale(domain=list(map(inert, names))), len(names) <= _MOST_WITH_FIGURES
    side = min(max(36 * len(names), 160), 620)
    labels = {"grid": False, "ticks": False, "domain": False, "labelLimit": 110, "labelOverlap": False}
    labels["labelFontSize"] = min(11, side // len(names))
    is_short = has_figures and max(map(len, names)) <= 3
    base = alt.Chart().encode(
        alt.X("predicted:N", scale=scale, axis=axis("Predicted", labelAngle=0 if is_short else -90, **labels)),
        alt.Y("actual:N", scale=scale, axis=axis("Actual", **labels)),
    )
    count_format = "," if table["count"].dtype.is_integer() else ",.1~f" if (table["count"] >= 0.1).all() else ",.2~r"
    cells = base.mark_rect().encode(
        color=canvas.color(table, legend=False),
        # A few errors in a hundred must show beside the diagonal.
        opacity=alt.Opacity(
            "share:Q", scale=alt.Scale(type="sqrt", domain=[0, 1], range=[0.05, 0.6 if has_figures else 1]), legend=None
        ),
        tooltip=tooltips(actual=None, predicted=None, count=count_format, share=".1%"),
    )
    figures = base.mark_text(fontSize=11, aria=False).encode(text=alt.Text("count:Q", format=count_format))
    return canvas.finish([cells, figures] if has_figures else [cells], table, columns=2, width=side, height=side)
