"""Does it hold across each `by` column?"""

import polars as pl

from fourfold.charts import estimates, frames
from fourfold.report.brief import Brief
from fourfold.report.gallery import BOUNDED, DRAWN, Gallery, varied
from fourfold.report.section import Section

# Points of all trends together.
_MOST_POINTS = 8000
_MOST_VALUES, _FEW_VALUES = 400, 24


class Trend(Section):
    id, link = "trend", "Trend"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(_columns(brief))

    def __init__(self, brief: Brief) -> None:
        self.brief, data = brief, brief.data
        self.every = {column: frames.estimates(data.view(by=[column]), brief.metrics) for column in _columns(brief)}
        most = max(2, min(_MOST_VALUES, _MOST_POINTS // (len(data.by) * len(brief.metrics) * len(brief.models))))
        self.shown = {column: frames.along(table, column, most)[0] for column, table in self.every.items()}

    def shrink(self) -> bool:
        long = {column: size for column, table in self.shown.items() if (size := table["at"].n_unique()) > _FEW_VALUES}
        self.shown |= {column: frames.along(self.every[column], column, size // 2)[0] for column, size in long.items()}
        return bool(long)

    def chart(self, gallery: Gallery, table: pl.DataFrame, name: str) -> int:
        drawn = varied(table.select("position", "at", *DRAWN), "metric", self.brief.names)
        return gallery.add(estimates.trend(drawn, gallery.canvas, None, name), exact=("position", *BOUNDED))


def _columns(brief: Brief) -> list[str]:
    """The `by` columns that have a value to draw."""
    return [column for column in brief.data.by if frames.is_placed(brief.data.rows.table[column]).any()]
