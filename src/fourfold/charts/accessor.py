"""`Evaluation.plot`: fetch each chart's frame, choose its panels, and hand it to `charts`."""

from collections.abc import Iterable
from typing import Literal

import altair as alt
import polars as pl

from fourfold.charts import counts, curves, estimates, frames, matrix, outlines, reliability, spread, standings
from fourfold.charts.canvas import Canvas, Chart
from fourfold.charts.labels import label_of
from fourfold.charts.palette import DASHES, DRAWN_MODELS
from fourfold.counts.cells import CELLS
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError, suggestion
from fourfold.inputs.options import Bins, flag, whole
from fourfold.inputs.stacking import AVERAGES
from fourfold.metrics.catalog import MetricLike, Metrics, resolve_all
from fourfold.metrics.declaration import Metric, column_options
from fourfold.tables.estimates import confusion_table
from fourfold.tables.leaderboard import leaderboard_table, ranked_by
from fourfold.tables.matrix import matrix_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.requests import chosen_metrics

MOST_PANELS, MOST_SEGMENTS, MOST_POSITIONS = 24, 40, 1000


class Plots:
    """Altair charts of an evaluation, to show, restyle, combine or save.

    Each model has one colour. Each `by` group has a panel, and so has each segment of the slice that `slice` names.
    """

    __slots__ = ("_data",)

    def __init__(self, data: Dataset) -> None:
        self._data = data

    def roc(self, *, slice: str | None = None, interval: bool = False) -> Chart:
        """Recall against the false positive rate, with `interval` in a pointwise band. The diagonal is no skill."""
        return curves.roc(*_Panels(self._data, slice).curve("roc", flag("interval", interval)))

    def det(self, *, slice: str | None = None) -> Chart:
        """The false negative rate against the false positive rate, on axes that spread out small rates."""
        table, canvas = _Panels(self._data, slice).curve("det")
        if not (table["fpr"].is_between(0, 1, "none") & table["fnr"].is_between(0, 1, "none")).any():
            raise InputError("There is nothing to draw: at every threshold one rate is 0% or 100%. Use plot.roc().")
        return curves.det(table, canvas)

    def pr(self, *, slice: str | None = None) -> Chart:
        """Precision against recall, in steps. The dashed line is the prevalence."""
        return curves.pr(*_Panels(self._data, slice).curve("pr"))

    def gain(self, *, slice: str | None = None) -> Chart:
        """The share of positives found against the share of rows flagged."""
        return curves.gain(*_Panels(self._data, slice).curve("gain"))

    def decision(
        self, thresholds: float | Iterable[float] | None = None, *, slice: str | None = None, interval: bool = False
    ) -> Chart:
        """Net benefit against the threshold as a probability, beside flagging everything and nothing."""
        panels = _Panels(self._data, slice)
        return curves.decision(*panels.of(frames.decision(panels.data, thresholds, interval=interval)))

    def calibration(
        self,
        bins: Bins = 10,
        *,
        strategy: Literal["uniform", "quantile", "isotonic"] = "uniform",
        slice: str | None = None,
        smooth: bool = False,
    ) -> Chart | alt.VConcatChart:
        """Observed against predicted rates, with intervals. A single panel has the rows of each bin below it.

        With `smooth`, a curve in its band takes the place of the bins, over the distribution of the scores.
        """
        panels = _Panels(self._data, slice)
        if flag("smooth", smooth):
            if not (isinstance(bins, int) and bins == 10 and strategy == "uniform"):
                raise InputError("A smooth curve has no bins. Leave out `bins` and `strategy`, or `smooth`.")
            return reliability.smooth(*panels.of(frames.smooth(panels.data)))
        table, canvas = panels.of(frames.collected(calibration_table, panels.data, bins, strategy))
        return (reliability.calibration if "panel" in table else reliability.calibration_with_rows)(table, canvas)

    def confusion(self, *, slice: str | None = None) -> Chart:
        """The 2×2 table of each model, or its matrix of several classes, shaded by the share of each class."""
        if (classes := self._data.design.classes) and classes.picks:
            panels = _Panels(self._data, slice, across="class")
            cells, names, caption = matrix.drawn_cells(matrix.with_shares(frames.collected(matrix_table, panels.data)))
            return matrix.matrix(*panels.of(cells, by_model=True, caption=caption), names)
        panels = _Panels(self._data, slice)
        table = frames.collected(confusion_table, panels.data)
        totals = {"tp": "fn", "fn": "tp", "fp": "tn", "tn": "fp"}
        cells = pl.concat(
            table.with_columns(
                cell=pl.lit(cell), count=cell, share=pl.col(cell) / (pl.col(cell) + pl.col(totals[cell]))
            )
            for cell in CELLS
        )
        return counts.confusion(*panels.of(cells.drop(CELLS).drop("threshold").fill_nan(None), by_model=True))

    def thresholds(self, metrics: Metrics = ("precision", "recall"), *, slice: str | None = None) -> Chart:
        """Up to four threshold metrics against the threshold."""
        listed = resolve_all(metrics)
        if not 1 <= len(listed) <= len(DASHES):
            raise InputError(f"`metrics` must list 1 to {len(DASHES)} metrics for one chart, not {len(listed)}.")
        panels = _Panels(self._data, slice, listed)
        table = outlines.sweep(panels.data, listed, max(panels.columns // len(listed), 25))
        return curves.thresholds(*panels.of(table), self._data.spec.inclusive)

    def scores(self, bins: int = 50, *, slice: str | None = None) -> Chart:
        """The scores of the positives above those of the negatives, in at most about `bins` bins with round edges."""
        if whole("bins", bins, 1) > 1000:
            raise InputError(f"`bins` must be at most 1,000 for a chart, not {bins:,}.")
        panels = _Panels(self._data, slice)
        return counts.scores(
            *panels.of(outlines.histogram(panels.data, bins), by_model=True), self._data.spec.is_reversed
        )

    def segments(self, metric: MetricLike | None = None, *, slice: str | None = None) -> Chart:
        """A forest plot: a metric in each segment, with its interval, against the overall value.

        It shows every slice unless `slice` names one. Small segments are hollow. The default metric is ROC AUC.
        """
        if not self._data.spec.slices:
            raise InputError('plot.segments needs a slice. Pass one to evaluate, as in slices=["sex"].')
        chosen = _one_metric(self._data, metric)
        panels = _Panels(self._data, None, [chosen], averages=True)
        data = panels.whole.view(slices=_named(self._data, slice) or list(self._data.spec.slices))
        table, is_overall = frames.estimates(data, [chosen]), pl.col("slice") == "overall"
        overall = pl.col("estimate").filter(is_overall).first().over("model", *data.spec.by)
        name = pl.col("segment") if len(data.sliced) == 1 else frames.place_of(data, table, ["segment"])
        table = table.with_columns(overall=overall, segment=name).filter(~is_overall)
        sizes = table.group_by("segment", maintain_order=True).agg(pl.col("rows").sum())
        largest = sizes.sort("rows", descending=True, maintain_order=True).head(MOST_SEGMENTS)
        caption = f"The {MOST_SEGMENTS} largest of {sizes.height:,} segments." if sizes.height > MOST_SEGMENTS else ""
        shown = table.join(largest, on="segment", how="semi", maintain_order="left")
        return estimates.segments(*panels.of(shown.drop("note"), caption=caption), label_of(chosen))

    def forest(self, metric: MetricLike | None = None, *, over: str, slice: str | None = None) -> Chart:
        """A metric in each group of a `by` column, then its pooled value and the interval for a new group."""
        key, chosen = self._data.spec.over(over, "plot.forest"), _one_metric(self._data, metric)
        panels = _Panels(self._data, slice, [chosen], across=key, averages=True)
        each, pooled = (table(panels.data, [chosen], key) for table in (spread.of_each_centre, spread.pooled))
        table, caption = spread.forest_rows(each, pooled, MOST_SEGMENTS)
        drawn, canvas = panels.of(table, caption=caption)
        return spread.forest(drawn, canvas, label_of(chosen))

    def leaderboard(self, metric: MetricLike | None = None, *, slice: str | None = None) -> Chart:
        """The models in order, each with its interval. Those that cannot be the best are grey."""
        chosen = ranked_by(self._data, metric)
        panels = _Panels(self._data, slice, [chosen], averages=True, colours_models=False)
        table = frames.collected(leaderboard_table, panels.data, chosen).drop_nulls("estimate")
        return standings.leaderboard(*panels.of(table), label_of(chosen))

    def trend(self, metric: MetricLike | None = None, *, slice: str | None = None) -> Chart:
        """A metric along the first `by` column, with its interval. The default metric is ROC AUC."""
        spec = self._data.spec
        if not spec.own_by:
            raise InputError('plot.trend needs a `by` column. Pass one to evaluate, as in by="week".')
        chosen = _one_metric(self._data, metric)
        panels = _Panels(self._data, slice, [chosen], across=spec.own_by[0], averages=True)
        table, caption = frames.along(frames.estimates(panels.data, [chosen]), spec.own_by[0], MOST_POSITIONS)
        drawn = panels.of(table.drop("note"), caption=caption)
        return estimates.trend(*drawn, label_of(chosen), str(spec.name(spec.own_by[0])))


class _Panels:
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
        slices = _named(data, name)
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
        return drawn, Canvas(self.models, f"{caption} {self.caption}".strip())


def _named(data: Dataset, name: str | None) -> list[str]:
    slices = data.spec.slices
    if name is not None and (not isinstance(name, str) or name not in slices):
        fix = suggestion(str(name), slices) if slices else f"Pass it to evaluate first, as in slices=[{name!r}]."
        raise InputError(f"`slice` names {name!r}, which is not a slice. {fix}")
    return [] if name is None else [name]


def _one_metric(data: Dataset, metric: MetricLike | None) -> Metric[...]:
    return chosen_metrics(data, None if metric is None else [metric], ("roc_auc", "accuracy"))[0]
