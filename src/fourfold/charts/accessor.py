"""`Evaluation.plot`: fetch each chart's frame, choose its panels, and hand it to `charts`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import altair as alt
import polars as pl

from fourfold.charts import counts, curves, estimates, frames, matrix, outlines, reliability, spread, standings
from fourfold.charts.canvas import Chart
from fourfold.charts.palette import DASHES
from fourfold.charts.panels import Panels, named_slice
from fourfold.charts.text import Words, rewording
from fourfold.counts.cells import CELLS
from fourfold.data.dataset import Dataset
from fourfold.display.labels import label_of
from fourfold.errors import InputError
from fourfold.inputs.options import Bins, flag, whole
from fourfold.metrics.catalog import MetricLike, Metrics, resolve_all
from fourfold.metrics.declaration import Metric
from fourfold.metrics.ranking import average_precision, roc_auc
from fourfold.progress import progress
from fourfold.tables.estimates import confusion_table
from fourfold.tables.leaderboard import leaderboard_table, ranked_by
from fourfold.tables.matrix import matrix_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.requests import chosen_metrics

MOST_SEGMENTS, MOST_POSITIONS = 40, 1000


class Plots:
    """Charts of an evaluation. Each method returns an Altair chart, to show, restyle, combine or save.

    Each model has one colour. Each `by` group has a panel, and so has each segment of the slice that `slice` names.
    A chart shows the 24 largest panels, and says what it left out. It sets no `config`, so your Altair theme applies.

    A curve is computed on all rows and then thinned. Each point drawn is a point of the exact curve, and the highest
    and the lowest point at each step across the chart are kept.
    """

    __slots__ = ("_data",)

    def __init__(self, data: Dataset) -> None:
        self._data = data

    def roc(self, *, slice: str | None = None, interval: bool = False, words: Words = None) -> Chart:
        """How well do the scores separate the classes? Draws recall against the false positive rate.

        The diagonal is no skill. The legend gives the area under each curve, with its interval.

        Args:
            slice: A slice, each of whose segments then gets a panel.
            interval: Whether to draw a pointwise band around each curve.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.roc(interval=True, words={"Recall": "Sensitivity"})
        """
        with rewording(words), progress("Drawing"):
            return curves.roc(*Panels(self._data, slice).curve_with_area("roc", flag("interval", interval), roc_auc))

    def det(self, *, slice: str | None = None, words: Words = None) -> Chart:
        """How do two very small error rates trade off? Draws the false negative rate against the false positive rate.

        The axes are normal deviates, which spread out small rates.

        Args:
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.det()
        """
        with rewording(words), progress("Drawing"):
            table, canvas = Panels(self._data, slice).curve("det")
            if not (table["fpr"].is_between(0, 1, "none") & table["fnr"].is_between(0, 1, "none")).any():
                raise InputError("There is nothing to draw: at every threshold one rate is 0% or 100%. Use plot.roc().")
            return curves.det(table, canvas)

    def pr(self, *, slice: str | None = None, interval: bool = False, words: Words = None) -> Chart:
        """How many flags are right, for each share of the positives found? Draws precision against recall.

        The dashed line is the prevalence. The legend gives the average precision, with its interval.

        Args:
            slice: A slice, each of whose segments then gets a panel.
            interval: Whether to draw a pointwise band around each curve.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.pr(interval=True)
        """
        with rewording(words), progress("Drawing"):
            return curves.pr(
                *Panels(self._data, slice).curve_with_area("pr", flag("interval", interval), average_precision)
            )

    def gain(self, *, slice: str | None = None, words: Words = None) -> Chart:
        """How many of the positives are found by flagging so many of the rows? Draws the cumulative gain.

        Args:
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.gain()
        """
        with rewording(words), progress("Drawing"):
            return curves.gain(*Panels(self._data, slice).curve("gain"))

    def decision(
        self,
        thresholds: float | Iterable[float] | None = None,
        *,
        slice: str | None = None,
        interval: bool = False,
        words: Words = None,
    ) -> Chart:
        """Does acting on the model beat flagging everything, and flagging nothing? Draws the net benefit.

        Args:
            thresholds: Where to compute it, in the score's units; by default at each whole percent.
            slice: A slice, each of whose segments then gets a panel.
            interval: Whether to draw a pointwise band around each curve.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.decision(words={"Flag all": "Treat all", "Flag nothing": "Treat none"})
        """
        with rewording(words), progress("Drawing"):
            panels = Panels(self._data, slice)
            return curves.decision(*panels.of(frames.decision(panels.data, thresholds, interval=interval)))

    def calibration(
        self,
        bins: Bins = 10,
        *,
        strategy: Literal["uniform", "quantile", "isotonic"] = "uniform",
        slice: str | None = None,
        smooth: bool = False,
        words: Words = None,
    ) -> Chart | alt.VConcatChart:
        """Do the probabilities mean what they say? Draws observed against predicted rates, with intervals.

        A single panel has the rows of each bin below it.

        Args:
            bins: How many bins, or their edges.
            strategy: Bins of equal width, of equal size, or those that an isotonic fit chooses.
            slice: A slice, each of whose segments then gets a panel.
            smooth: Whether a smooth curve in its band takes the place of the bins.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.calibration(smooth=True)
        """
        with rewording(words), progress("Drawing"):
            panels = Panels(self._data, slice)
            if flag("smooth", smooth):
                if not (isinstance(bins, int) and bins == 10 and strategy == "uniform"):
                    raise InputError("A smooth curve has no bins. Leave out `bins` and `strategy`, or `smooth`.")
                return reliability.smooth(*panels.of(frames.smooth(panels.data)))
            table, canvas = panels.of(frames.collected(calibration_table, panels.data, bins, strategy))
            return (reliability.calibration if "panel" in table else reliability.calibration_with_rows)(table, canvas)

    def confusion(self, *, slice: str | None = None, words: Words = None) -> Chart:
        """What is taken for what? Draws the 2×2 table or the matrix of classes, shaded by the share of each class.

        Args:
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.confusion()
        """
        with rewording(words), progress("Drawing"):
            if (classes := self._data.design.classes) and classes.picks:
                panels = Panels(self._data, slice, across="class")
                cells, names, caption = matrix.drawn_cells(
                    matrix.with_shares(frames.collected(matrix_table, panels.data))
                )
                return matrix.matrix(*panels.of(cells, by_model=True, caption=caption), names)
            panels = Panels(self._data, slice)
            table = frames.collected(confusion_table, panels.data)
            totals = {"tp": "fn", "fn": "tp", "fp": "tn", "tn": "fp"}
            cells = pl.concat(
                table.with_columns(
                    cell=pl.lit(cell), count=cell, share=pl.col(cell) / (pl.col(cell) + pl.col(totals[cell]))
                )
                for cell in CELLS
            )
            return counts.confusion(*panels.of(cells.drop(CELLS).drop("threshold").fill_nan(None), by_model=True))

    def thresholds(
        self, metrics: Metrics = ("precision", "recall"), *, slice: str | None = None, words: Words = None
    ) -> Chart:
        """What does each threshold give? Draws metrics against the threshold.

        Args:
            metrics: One to four threshold metrics.
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.thresholds(["precision", "recall", "f1"])
        """
        with rewording(words), progress("Drawing"):
            listed = resolve_all(metrics)
            if not 1 <= len(listed) <= len(DASHES):
                raise InputError(f"`metrics` must list 1 to {len(DASHES)} metrics for one chart, not {len(listed)}.")
            panels = Panels(self._data, slice, listed)
            table = outlines.sweep(panels.data, listed, max(panels.columns // len(listed), 25))
            return curves.thresholds(*panels.of(table), self._data.spec.inclusive)

    def scores(self, bins: int = 50, *, slice: str | None = None, words: Words = None) -> Chart:
        """Where do the scores lie? Draws those of the positives above those of the negatives.

        Args:
            bins: About how many bins. Their edges are round numbers.
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> chart = ev.plot.scores()
        """
        with rewording(words), progress("Drawing"):
            if whole("bins", bins, 1) > 1000:
                raise InputError(f"`bins` must be at most 1,000 for a chart, not {bins:,}.")
            panels = Panels(self._data, slice)
            return counts.scores(
                *panels.of(outlines.histogram(panels.data, bins), by_model=True), self._data.spec.is_reversed
            )

    def segments(self, metric: MetricLike | None = None, *, slice: str | None = None, words: Words = None) -> Chart:
        """Which segments are served worse? Draws a metric in each, with its interval, against the overall value.

        It shows the 40 largest segments. Small ones are hollow.

        Args:
            metric: The metric to draw; by default ROC AUC, or accuracy for hard decisions.
            slice: The one slice to show; by default all.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb", slices="race")
            >>> chart = ev.plot.segments("recall")
        """
        with rewording(words), progress("Drawing"):
            if not self._data.spec.slices:
                raise InputError('plot.segments needs a slice. Pass one to evaluate, as in slices=["sex"].')
            chosen = _one_metric(self._data, metric)
            panels = Panels(self._data, None, [chosen], averages=True)
            data = panels.whole.view(slices=named_slice(self._data, slice) or list(self._data.spec.slices))
            table, is_overall = frames.estimates(data, [chosen]), pl.col("slice") == "overall"
            overall = pl.col("estimate").filter(is_overall).first().over("model", *data.spec.by)
            name = pl.col("segment") if len(data.sliced) == 1 else frames.place_of(data, table, ["segment"])
            table = table.with_columns(overall=overall, segment=name).filter(~is_overall)
            sizes = table.group_by("segment", maintain_order=True).agg(pl.col("rows").sum())
            largest = sizes.sort("rows", descending=True, maintain_order=True).head(MOST_SEGMENTS)
            caption = (
                f"The {MOST_SEGMENTS} largest of {sizes.height:,} segments." if sizes.height > MOST_SEGMENTS else ""
            )
            shown = table.join(largest, on="segment", how="semi", maintain_order="left")
            return estimates.segments(*panels.of(shown.drop("note"), caption=caption), label_of(chosen))

    def forest(
        self, metric: MetricLike | None = None, *, over: str, slice: str | None = None, words: Words = None
    ) -> Chart:
        """What should a new centre expect? Draws each centre, the pooled value and the prediction interval.

        Args:
            metric: The metric to draw; by default ROC AUC, or accuracy for hard decisions.
            over: The `by` column that names the centres.
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb", by="occupation")
            >>> chart = ev.plot.forest(over="occupation")
        """
        with rewording(words), progress("Drawing"):
            key, chosen = self._data.spec.over(over, "plot.forest"), _one_metric(self._data, metric)
            panels = Panels(self._data, slice, [chosen], across=key, averages=True)
            each, pooled = (table(panels.data, [chosen], key) for table in (spread.of_each_centre, spread.pooled))
            table, caption = spread.forest_rows(each, pooled, MOST_SEGMENTS)
            drawn, canvas = panels.of(table, caption=caption)
            return spread.forest(drawn, canvas, label_of(chosen))

    def leaderboard(self, metric: MetricLike | None = None, *, slice: str | None = None, words: Words = None) -> Chart:
        """Which models may be the best? Draws them in order, with intervals. Those that cannot be are grey.

        Args:
            metric: The metric to draw; by default ROC AUC, or accuracy for hard decisions.
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score=["p_logistic", "p_hgb"])
            >>> chart = ev.plot.leaderboard("recall")
        """
        with rewording(words), progress("Drawing"):
            chosen = ranked_by(self._data, metric)
            panels = Panels(self._data, slice, [chosen], averages=True, colours_models=False)
            table = frames.collected(leaderboard_table, panels.data, chosen).drop_nulls("estimate")
            return standings.leaderboard(*panels.of(table), label_of(chosen))

    def trend(self, metric: MetricLike | None = None, *, slice: str | None = None, words: Words = None) -> Chart:
        """Does it hold over time? Draws a metric along the first `by` column, at its last 1,000 values.

        Values that have an order get a line in a band, and others get error bars.

        Args:
            metric: The metric to draw; by default ROC AUC, or accuracy for hard decisions.
            slice: A slice, each of whose segments then gets a panel.
            words: Replaces words in the chart, as in `{"Recall": "Sensitivity"}`.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb", by=ff.bands("age", 5))
            >>> chart = ev.plot.trend("recall")
        """
        with rewording(words), progress("Drawing"):
            spec = self._data.spec
            if not spec.own_by:
                raise InputError('plot.trend needs a `by` column. Pass one to evaluate, as in by="week".')
            chosen = _one_metric(self._data, metric)
            panels = Panels(self._data, slice, [chosen], across=spec.own_by[0], averages=True)
            table, caption = frames.along(frames.estimates(panels.data, [chosen]), spec.own_by[0], MOST_POSITIONS)
            drawn = panels.of(table.drop("note"), caption=caption)
            return estimates.trend(*drawn, label_of(chosen), str(spec.name(spec.own_by[0])))


def _one_metric(data: Dataset, metric: MetricLike | None) -> Metric[...]:
    return chosen_metrics(data, None if metric is None else [metric], ("roc_auc", "accuracy"))[0]
