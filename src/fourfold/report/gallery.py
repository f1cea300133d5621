"""The page's charts, packed as specifications and columns of data for its script."""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl
from altair.utils import SchemaBase

from fourfold.charts import curves, reliability
from fourfold.charts.canvas import Canvas
from fourfold.data.sample import floats, nullable

_CURVES = {
    "roc": curves.roc,
    "pr": curves.pr,
    "gain": curves.gain,
    "decision": curves.decision,
    "smooth": reliability.smooth,
    "calibration": reliability.calibration,
    "calibration with rows": reliability.calibration_with_rows,
}
# What a chart of estimates reads. Its axis zooms to the intervals, so rounding those could show.
BOUNDED = ("estimate", "lower", "upper")
DRAWN = ("model", "metric", *BOUNDED, "rows", "is_small")
_GIVEN = ("threshold", "position", "bin_lower", "bin_upper")


class Gallery:
    """Templates fill it as they draw. `data` is all that the script is given."""

    def __init__(self, models: Sequence[str]) -> None:
        self.canvas = Canvas(models, has_legend=False)
        self.data: dict[str, Any] = {"charts": [], "segments": []}
        self._specs: list[tuple[Any, dict[str, Any]]] = []

    def curve(self, kind: str, table: pl.DataFrame, marker: alt.Chart | None = None) -> int:
        return self.add(_CURVES[kind](table, self.canvas), marker)

    def add(self, chart: Any, marker: alt.Chart | None = None, exact: Sequence[str] = ()) -> int:
        """Pack a chart and return its number. Floats keep four digits; in an `exact` column six, or all."""
        rows = chart.data
        table = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows["values"], infer_schema_length=None)
        chart.data = alt.NamedData("rows")
        if marker is not None:
            chart.layer = [*chart.layer, marker]
        columns = {each.name: packed(each, each.name in exact) for each in table.drop("order", strict=False)}
        self.data["charts"].append({"spec": self._spec(chart), "columns": columns})
        return len(self.data["charts"]) - 1

    def _spec(self, chart: Any) -> dict[str, Any]:
        """Each slice has the same charts, and comparing two is far quicker than writing one out."""
        if (spec := next((spec for each, spec in self._specs if each == chart), None)) is None:
            # As a nested chart it is spared the user's Altair theme, which the page's stylesheet knows nothing of.
            # A chart's own `to_dict` would first copy all its layers, twice.
            spec = SchemaBase.to_dict(chart, validate=False, context={"top_level": False, "data": chart.data})
            self._specs.append((chart, spec))
        return spec


def varied(table: pl.DataFrame, column: str, choices: Sequence[str]) -> pl.DataFrame:
    """A row is drawn only while the reader's choice is its value of `column`. A model's name stays, for its colour."""
    table = table.with_columns(variant=pl.col(column).replace_strict(list(choices), range(len(choices))))
    return table if column == "model" else table.drop(column)


def packed(values: pl.Series, is_exact: bool) -> object:
    """A column as the script reads it."""
    if values.dtype == pl.String:
        levels: dict[str | None, int] = {}
        codes = [levels.setdefault(text, len(levels)) for text in values.to_list()]
        return {"levels": list(levels), "codes": codes}
    if not values.dtype.is_float():
        return values.to_list()
    finite = nullable(floats(values))
    if is_exact and values.name in _GIVEN:
        return finite.to_list()
    # Sums end in other bits when threads add them in another order, and the same rows must give the same page.
    return finite.round_sig_figs(6 if is_exact else 4).to_list()


def compressed(records: object) -> str:
    """JSON that the script inflates, which takes a third of the room."""
    return base64.b64encode(
        zlib.compress(json.dumps(records, separators=(",", ":"), ensure_ascii=False).encode())
    ).decode()
