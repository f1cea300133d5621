"""The page's charts, packed as specifications and columns of data for its script."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import altair as alt
import polars as pl

from fourfold.charts import counts, curves, estimates, reliability
from fourfold.charts.canvas import Canvas
from fourfold.report.contents import Contents, Explorer, Slice, Trend

_CURVES = {"roc": curves.roc, "pr": curves.pr, "gain": curves.gain, "decision": curves.decision}
# Their axis zooms to the intervals, so rounding could show.
_BOUNDED = ("estimate", "lower", "upper")
_DRAWN = ("model", "metric", "estimate", "lower", "upper", "rows", "is_small")


@dataclass
class Gallery:
    """Each method packs a chart and returns its number. Rows with a `variant` are drawn only while it is chosen."""

    contents: Contents
    packed: list[dict[str, Any]] = field(default_factory=list)

    @property
    def _canvas(self) -> Canvas:
        return Canvas(self.contents.setup.models, has_legend=False)

    def curve(self, kind: str) -> int:
        table = self.contents.curves[kind]
        if kind == "calibration":
            return self._pack(reliability.calibration_with_rows(table, self._canvas))
        return self._pack(_CURVES[kind](table, self._canvas))

    def explorer(self, explorer: Explorer) -> dict[str, int]:
        charts: dict[str, int] = {}
        models = self.contents.setup.models
        if explorer.histogram is not None and explorer.rates is not None:
            ends = explorer.histogram.select(pl.col("bin_lower").min(), pl.col("bin_upper").max()).row(0)
            # Raw scores of different models need not share a range.
            span = ends if len(models) == 1 or self.contents.setup.scale == "probability" else None
            line = _marker().mark_rule(color="currentColor", strokeWidth=1.5, clip=True).encode(x="threshold:Q")
            scores = counts.scores(_varied(explorer.histogram, "model", models), self._canvas, span)
            rates = curves.thresholds(
                _varied(explorer.rates, "model", models), self._canvas, self.contents.setup.inclusive, span
            )
            charts["scores"] = self._pack(scores, line, exact=("bin_lower", "bin_upper"))
            charts["rates"] = self._pack(rates, line, exact=("threshold",))
        for kind, x, y in (("roc", "fpr", "recall"), ("pr", "recall", "precision")):
            if kind in self.contents.curves:
                dot = _marker().mark_point(size=90, color="currentColor", fill="white", strokeWidth=2, opacity=1)
                chart = _CURVES[kind](_varied(self.contents.curves[kind], "model", models), self._canvas)
                charts[kind] = self._pack(chart, dot.encode(x=f"{x}:Q", y=f"{y}:Q"))
        return charts

    def forest(self, part: Slice) -> int:
        overall = self.contents.estimates.select("model", "metric", overall="estimate")
        table = part.estimates.select("segment", *_DRAWN).join(overall, on=["model", "metric"], maintain_order="left")
        return self._pack(
            estimates.segments(_varied(table, "metric", self.contents.metrics).drop("metric"), self._canvas, None),
            exact=(*_BOUNDED, "overall"),
        )

    def segment_curve(self, part: Slice, kind: str, segments: Sequence[str]) -> int:
        draw = reliability.calibration if kind == "calibration" else _CURVES[kind]
        return self._pack(draw(_varied(part.curves[kind], "segment", segments).drop("segment"), self._canvas))

    def trend(self, trend: Trend) -> int:
        table = _varied(trend.estimates.select("position", "at", *_DRAWN), "metric", self.contents.metrics).drop(
            "metric"
        )
        return self._pack(estimates.trend(table, self._canvas, None, trend.name), exact=("position", *_BOUNDED))

    def _pack(self, chart: Any, marker: alt.Chart | None = None, exact: Sequence[str] = ()) -> int:
        table = (
            chart.data
            if isinstance(chart.data, pl.DataFrame)
            else pl.DataFrame(chart.data["values"], infer_schema_length=None)
        )
        chart.data = alt.NamedData("rows")
        if marker is not None:
            chart.layer = [*chart.layer, marker]
        # As a nested chart it is spared the user's Altair theme, which the page's stylesheet knows nothing of.
        spec = chart.to_dict(validate=False, context={"top_level": False})
        self.packed.append(
            {
                "spec": spec,
                "columns": {each.name: _column(each, each.name in exact) for each in table.drop("order", strict=False)},
            }
        )
        return len(self.packed) - 1


def _marker() -> alt.Chart:
    return alt.Chart(alt.NamedData("marker"), name="marker")


def _varied(table: pl.DataFrame, column: str, choices: Sequence[str]) -> pl.DataFrame:
    return table.with_columns(variant=pl.col(column).replace_strict(list(choices), range(len(choices))))


def _column(values: pl.Series, is_exact: bool) -> object:
    if values.dtype == pl.String:
        levels = values.unique(maintain_order=True).to_list()
        return {"levels": levels, "codes": values.replace_strict(levels, range(len(levels))).to_list()}
    if not values.dtype.is_float():
        return values.to_list()
    finite = values.set(~values.is_finite().fill_null(True), None)
    return [value if is_exact or value is None else float(f"{value:.4g}") for value in finite]
