"""Charts of one metric with its intervals: across segments, and along a `by` column."""

from collections.abc import Iterator
from typing import Any

import altair as alt
import polars as pl

from fourfold.charts.canvas import Canvas, Chart, axis, dashed, tooltips
from fourfold.charts.palette import RULE_COLOR
from fourfold.charts.text import inert, told_apart

_TIPS = {"estimate": ".3~g", "lower": ".3~g", "upper": ".3~g", "rows": ","}
_WIDTH, _LONGEST_LABEL = 420, 28


def segments(table: pl.DataFrame, canvas: Canvas, title: str | None) -> Chart:
    """A forest plot. Columns: `model, segment, estimate, lower, upper, rows, is_small, overall`."""
    names = table["segment"].unique(maintain_order=True)
    rows = table.with_columns(
        place=pl.col("segment").replace_strict(names, range(len(names))),
        label=pl.col("segment").replace_strict(names, told_apart(names.to_list(), _LONGEST_LABEL)),
    )
    models = [inert(model) for model in canvas.models if model in table["model"]]
    base = alt.Chart().encode(
        alt.Y(
            "label:N",
            sort=alt.EncodingSortField("place", op="min"),
            scale=alt.Scale(type="band", paddingInner=0, paddingOuter=0),
            axis=axis(None, ticks=False, domain=False, labelPadding=8, labelLimit=0, tickBand="extent"),
        ),
        yOffset=alt.YOffset("model:N", scale=alt.Scale(domain=models, paddingOuter=0.6)),
    )
    x = alt.X("estimate:Q", scale=alt.Scale(zero=False, padding=8), axis=axis(title, grid=False))
    overall = alt.Chart().transform_aggregate(groupby=["model", "overall"], n="count()").mark_rule(**dashed())
    layers = [
        overall.encode(x=alt.X("overall:Q"), color=canvas.color(table)),
        base.mark_rule(strokeWidth=2, aria=False).encode(
            x=alt.X("lower:Q"), x2=alt.X2("upper:Q"), color=canvas.color(table)
        ),
        *_dots(base.encode(x, tooltip=tooltips(model=None, segment=None, **_TIPS)), table, canvas),
        base.transform_filter("!isValid(datum.estimate)")
        .mark_text(text=inert("undefined"), align="left", dx=4, fontSize=10, fontStyle="italic", aria=False)
        .encode(x=alt.XValue(0), color=canvas.color(table)),  # type: ignore[no-untyped-call]
    ]
    height = max(len(names) * (14 + 10 * len(models)), 60)
    return canvas.finish(layers, rows, columns=2, width=_WIDTH, height=height)


def trend(table: pl.DataFrame, canvas: Canvas, title: str | None, along: str, zero: bool = False) -> Chart:
    """Columns: `model, position, at, is_ordered, estimate, lower, upper, rows, is_small, is_estimated`.

    What has an order gets a line in a band, and all else error bars. If there are such columns, `floor` and `ceiling`
    are drawn across, and `change` is written where it is not null.
    """
    dtype, names, is_ordered = table["position"].dtype, table["at"].unique(maintain_order=True), table["is_ordered"][0]
    y = alt.Y("estimate:Q", scale=alt.Scale(zero=zero, padding=8), axis=axis(title))
    if dtype == pl.String:
        table = table.with_columns(position=pl.col("at").replace_strict(names, range(len(names))))
        is_flat = is_ordered or names.str.len_chars().sum() < 40
        labels = axis(along, grid=False, labelAngle=0 if is_flat else -45, labelOverlap=True, labelLimit=120)
        x = alt.X("at:N", sort=alt.EncodingSortField("position", op="min"), axis=labels)
    else:
        table, x = _continuous(table, along)
    base, color = alt.Chart().encode(x), canvas.color(table)
    if is_ordered and len(names) > 1:
        interval, lines = base.mark_area(opacity=0.16, aria=False), _lines(base.encode(y), table, canvas)
    else:
        offset = alt.XOffset("model:N", sort=[inert(model) for model in canvas.models])
        base = base.encode(x.scale(paddingInner=0.5), xOffset=offset) if dtype == pl.String else base
        interval, lines = base.mark_rule(strokeWidth=2, aria=False), []
    interval = interval.encode(y=alt.Y("lower:Q"), y2=alt.Y2("upper:Q"), color=color)
    dots = _dots(
        base.encode(y, tooltip=tooltips(model=None, at=None, **_TIPS)), table, canvas, 48 if len(names) <= 40 else 14
    )
    layers = [*[interval] * bool(table["lower"].count()), *_marked(base, table, color), *lines, *dots]
    return canvas.finish(layers, table.drop("is_ordered"), columns=2, width=_WIDTH, height=220)


def _lines(base: alt.Chart, table: pl.DataFrame, canvas: Canvas) -> list[alt.Chart]:
    """Solid between measured values, and dotted where one is estimated."""
    solid = base.mark_line(strokeWidth=2, aria=False).encode(**canvas.lines(table))
    if not table["is_estimated"].any():
        return [solid]
    dotted = base.mark_line(strokeWidth=2, strokeDash=[2, 3], aria=False).encode(color=canvas.color(table))
    if table["is_estimated"].all():
        return [dotted]
    return [dotted, solid.transform_calculate(estimate="datum.is_estimated ? null : datum.estimate")]


def _marked(base: alt.Chart, table: pl.DataFrame, color: alt.Color) -> Iterator[alt.Chart]:
    for bound in (name for name in ("floor", "ceiling") if name in table.columns and table[name].count()):
        once = alt.Chart().transform_filter(f"isValid(datum.{bound})").transform_aggregate(groupby=[bound], n="count()")
        yield once.mark_rule(color=RULE_COLOR, strokeWidth=1.5, strokeDash=[4, 4], aria=False).encode(
            y=alt.Y(f"{bound}:Q")
        )
        label = once.mark_text(text="rule", color=RULE_COLOR, align="left", x=2, dy=-7, fontSize=11, aria=False)
        yield label.encode(y=alt.Y(f"{bound}:Q"))
    if "change" in table.columns:
        changes = base.transform_filter("isValid(datum.change)").encode(color=color)
        yield changes.mark_rule(strokeWidth=1, aria=False)
        yield changes.mark_text(y=0, dy=-7, fontSize=11).encode(text=alt.Text("change:N"))


def _continuous(table: pl.DataFrame, along: str) -> tuple[pl.DataFrame, alt.X]:
    position, dtype = pl.col("position"), table["position"].dtype
    if dtype.is_numeric():
        whole: dict[str, Any] = {"tickMinStep": 1, "format": "d"} if dtype.is_integer() else {}
        x = alt.X("position:Q", scale=alt.Scale(zero=False, nice=False, padding=10), axis=axis(along, **whole))
        return table.with_columns(position.cast(pl.Float64)), x
    # Drawn as UTC, the data's own clock time reads the same in every reader's time zone.
    clock = position.cast(pl.Datetime) if dtype == pl.Date else position.dt.replace_time_zone(None)
    x = alt.X("position:T", scale=alt.Scale(type="utc", padding=10), axis=axis(along))
    return table.with_columns(clock.dt.epoch("ms")), x


def _dots(base: alt.Chart, table: pl.DataFrame, canvas: Canvas, size: int = 60) -> list[alt.Chart]:
    """Solid, or hollow where there are few rows to go by."""
    channels = canvas.points(table)
    dot = base.mark_point(filled=True, size=size, opacity=1).encode(**channels)
    hole = base.mark_point(filled=True, size=size * 0.35, color="white", aria=False).encode(
        opacity=alt.OpacityValue(0, condition={"test": "datum.is_small", "value": 1}),
        **{name: channel for name, channel in channels.items() if name != "color"},
    )
    return [dot, hole] if table["is_small"].any() else [dot]
