"""What the charts share: a colour for each model, panels, and reference lines.

Field names are fixed and users' text travels as data, because Vega reads names as paths and expressions. No chart
carries a `config`, so all can be layered, concatenated and themed. Channels are given as their classes, since Altair
hashes its whole schema to convert each text or dict.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import altair as alt
import polars as pl

from fourfold.charts.palette import DASHES, GREY, HUES, SHAPES, hue_of, pattern_of
from fourfold.charts.text import inert, with_inert_text

Chart: TypeAlias = alt.LayerChart | alt.FacetChart

SIDE, PANEL_SIDE = 300, 190
# Significant digits, so that a rare event's rate does not read as 0.0%.
SHARE_FORMAT = ".4~p"
_ALTAIR_ROWS = 5000


@dataclass(frozen=True)
class Canvas:
    # Every model of the evaluation, drawn or not, so that each keeps its colour from chart to chart.
    models: Sequence[str]
    caption: str | None = None
    has_legend: bool = True

    def color(self, table: pl.DataFrame, legend: bool = True) -> alt.Color:
        drawn = self._drawn(table)
        key = alt.Legend(title=None, orient="top", labelLimit=240, columns=4, symbolOpacity=1)
        return alt.Color(
            "model:N",
            scale=alt.Scale(domain=list(drawn.values()), range=[HUES[hue_of(index)] for index in drawn]),
            legend=key if legend and self.has_legend and len(self.models) > 1 else None,
        )

    def lines(self, table: pl.DataFrame) -> dict[str, Any]:
        """The channels that tell the models' lines apart."""
        return {"color": self.color(table)} | self._patterned(table, "strokeDash", DASHES)

    def points(self, table: pl.DataFrame) -> dict[str, Any]:
        return {"color": self.color(table)} | self._patterned(table, "shape", SHAPES)

    def finish(self, layers: Sequence[alt.Chart], table: pl.DataFrame, columns: int = 4, **size: Any) -> Chart:
        """Stack the layers on the table, with a panel for each value of its `panel` column if it has one."""
        title: Any = alt.Undefined
        if self.caption:
            title = alt.Title(inert(self.caption), anchor="start", orient="bottom", fontWeight="normal", fontSize=11)
        if "panel" not in table.columns:
            whole: dict[str, Any] = {"width": SIDE, "height": SIDE} | size
            return layered(layers, data=source(table), title=title, **whole)
        order = pl.col("panel").replace_strict(
            {name: n for n, name in enumerate(table["panel"].unique(maintain_order=True))}
        )
        each: dict[str, Any] = {"width": PANEL_SIDE, "height": PANEL_SIDE} | size
        header = alt.Header(title=None, labelFontWeight="bold", labelFontSize=11, labelLimit=each["width"])
        return alt.FacetChart(
            data=source(table.with_columns(panel_order=order)),
            facet=alt.Facet("panel:N", sort=alt.EncodingSortField("panel_order", op="min"), header=header),
            spec=layered(layers, **each),
            columns=columns,
            title=title,
        )

    def _drawn(self, table: pl.DataFrame) -> dict[int, str]:
        present = set(table["model"])
        return {index: inert(model) for index, model in enumerate(self.models) if model in present}

    def _patterned(self, table: pl.DataFrame, channel: str, patterns: Sequence[Any]) -> dict[str, Any]:
        if len(self.models) <= len(HUES):
            return {}
        drawn = self._drawn(table)
        scale = {"domain": list(drawn.values()), "range": [patterns[pattern_of(index)] for index in drawn]}
        legend = {"title": None} if self.has_legend else None
        return {channel: {"field": "model", "type": "nominal", "scale": scale, "legend": legend}}


def layered(layers: Sequence[alt.Chart], **settings: Any) -> alt.LayerChart:
    # The constructor would copy each layer twice over, to merge data and parameters that these do not have.
    chart = alt.LayerChart(**settings)
    chart.layer = list(layers)
    return chart


def source(table: pl.DataFrame) -> Any:
    """Altair refuses a long frame unless a global setting is changed, but takes any list of records."""
    safe = with_inert_text(table)
    return safe if safe.height <= _ALTAIR_ROWS else {"values": safe.to_dicts()}


def axis(title: str | None, **more: Any) -> alt.Axis:
    # A title set on the channel would be pasted into an expression; one set on the axis is not.
    settings: dict[str, Any] = {"tickCount": 5, "grid": True, "labelSeparation": 8} | more
    return alt.Axis(title=title and inert(title), **settings)


def share_x(field: str, title: str, top: float = 1) -> alt.X:
    return alt.X(f"{field}:Q", scale=alt.Scale(domain=[0, top]), axis=axis(title, format="~%", labelFlush=False))


def share_y(field: str, title: str, top: float = 1) -> alt.Y:
    return alt.Y(f"{field}:Q", scale=alt.Scale(domain=[0, top]), axis=axis(title, format="~%"))


def tooltips(**formats: str | None) -> list[alt.Tooltip]:
    """For each field, its number format, or None for text."""
    return [
        alt.Tooltip(f"{field}:Q", format=form) if form else alt.Tooltip(f"{field}:N") for field, form in formats.items()
    ]


def guide(**mark: Any) -> alt.Chart:
    """A dashed rule that is drawn once in each panel, at fixed values."""
    once: alt.Chart = alt.Chart().transform_aggregate(n="count()").mark_rule(**(dashed() | mark))
    return once


def dashed() -> dict[str, Any]:
    return {"color": GREY, "strokeDash": [4, 4], "strokeWidth": 1, "aria": False}


def diagonal(top: float = 1) -> alt.Chart:
    return guide().encode(x=alt.XDatum(0), y=alt.YDatum(0), x2=alt.X2Datum(top), y2=alt.Y2Datum(top))
