"""The panels of one chart: which groups and segments it shows, and their rows of a table."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from fourfold.charts import frames, outlines
from fourfold.charts.canvas import Canvas
from fourfold.charts.palette import DRAWN_MODELS
from fourfold.charts.text import worded
from fourfold.data.dataset import Dataset
from fourfold.display.labels import label_of
from fourfold.display.numbers import figure
from fourfold.display.text import visible
from fourfold.errors import InputError, suggestion
from fourfold.inference.notes import has_kind
from fourfold.inputs.stacking import AVERAGES
from fourfold.metrics.declaration import Metric, column_options

MOST_PANELS = 24
_BLANKS = "Whatever is unknown for lack of labels is left blank."


class Panels:
    """The groups and segments that one chart shows: the largest, when there are too many."""

    def __init__(
        self,
        data: Dataset,
        name: str | None,
        metrics: Iterable[Metric[...]] = (),
        across: str = "",
        averages: bool = False,
        colours_models: bool = True,
    ) -> None:
        slices = named_slice(data, name)
        self.whole = data.in_memory([list(column_options(metric).values()) for metric in metrics])
        self.data = self.whole.view(slices=slices)
        self.models = self.data.models
        if colours_models:
            DRAWN_MODELS.enforce(len(self.models))
        self.keys = [key for key in frames.keys_of(self.data) if key != across]
        self.caption, self.shown = "", pl.DataFrame({"panel": [""]})
        if self.keys:
            sizes = frames.sizes(self.data)
            sizes = sizes.filter(pl.col("slice") != "overall") if slices else sizes
            sizes = sizes if averages or "class" not in sizes else sizes.filter(~pl.col("class").is_in(AVERAGES))
            groups = sizes.group_by(self.keys, maintain_order=True).agg(pl.col("rows").sum()).with_row_index("order")
            largest = groups.sort("rows", descending=True, maintain_order=True).head(MOST_PANELS).sort("order")
            self.shown = largest.select(*self.keys, panel=frames.place_of(self.data, groups, self.keys))
            self.caption = f"The {MOST_PANELS} largest of {groups.height:,} groups." * (groups.height > MOST_PANELS)

    @property
    def columns(self) -> int:
        """How finely to draw a curve: to the pixel when there are few."""
        return max(50, min(300, 1200 // (self.shown.height * len(self.models))))

    def curve(self, kind: str, interval: bool = False) -> tuple[pl.DataFrame, Canvas]:
        return self.of(outlines.curves(self.data, [kind], self.columns, interval)[kind])

    def curve_with_area(self, kind: str, interval: bool, area: Metric[...]) -> tuple[pl.DataFrame, Canvas]:
        """The first point of each curve has a `key`, which gives its area, and that key's `line`, counted upwards."""
        table, canvas = self.curve(kind, interval)
        areas, _ = self.of(frames.estimates(self.data, [area], folds="pooled"))
        name, curve = worded(label_of(area)), [key for key in ("panel", "model") if key in table.columns]
        texts = [
            f"{visible(worded(row['model']))}: " * (len(self.models) > 1)
            + f"{name} {figure(row)}"
            + ", not to be trusted" * has_kind(row["note"], "doubtful", "biased")
            for row in areas.iter_rows(named=True)
        ]
        keys = areas.select(*curve, key=pl.Series(texts)).join(table, curve, "semi", maintain_order="left")
        keys = keys.with_columns(line=pl.int_range(pl.len(), 0, -1).over(curve[:-1] or pl.lit(0)), is_first=True)
        table = table.with_columns(is_first=pl.struct(curve).is_first_distinct())
        table = table.join(keys, [*curve, "is_first"], "left", maintain_order="left").drop("is_first")
        return table, replace(canvas, has_legend=False)

    def of(self, table: pl.DataFrame, by_model: bool = False, caption: str = "") -> tuple[pl.DataFrame, Canvas]:
        if self.keys:
            table = table.cast({"class": pl.String}) if "class" in self.keys else table
            table = self.shown.join(table, on=self.keys, nulls_equal=True, maintain_order="left_right")
        if table.is_empty():
            raise InputError(
                "There is nothing to draw: the values are undefined on these rows. Check for both classes."
            )
        if by_model and len(self.models) > 1:
            table = table.with_columns(panel=pl.concat_str("model", *(["panel"] if self.keys else []), separator=", "))
        drawn = table.drop(*self.data.spec.by, *self.keys, "slice", strict=False)
        captions = (caption, _BLANKS * self.data.design.estimates_labels, self.caption)
        return drawn, Canvas(self.models, " ".join(filter(None, captions)))


def named_slice(data: Dataset, name: str | None) -> list[str]:
    slices = data.spec.slices
    if name is not None and (not isinstance(name, str) or name not in slices):
        fix = suggestion(str(name), slices) if slices else f"Pass it to evaluate first, as in slices=[{name!r}]."
        raise InputError(f"`slice` names {name!r}, which is not a slice. {fix}")
    return [] if name is None else [name]
