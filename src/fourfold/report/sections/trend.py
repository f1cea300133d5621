"""Does it hold over time?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import estimates, frames
from fourfold.data.groups import segment_names
from fourfold.display.labels import label_of
from fourfold.display.numbers import count, figure
from fourfold.display.text import visible
from fourfold.metrics.catalog import BUILT_IN, FACTS
from fourfold.report.brief import Brief
from fourfold.report.checks import Check
from fourfold.report.courses import Course, step_figures
from fourfold.report.gallery import BOUNDED, DRAWN, Gallery, varied
from fourfold.report.history import History
from fourfold.report.privacy import is_under
from fourfold.report.section import Section
from fourfold.report.tables import Digest, Notes, Row, grouped
from fourfold.tables.drift import SCORE_COLUMN

# Points of all trends together.
_MOST_POINTS = 8000
_MOST_VALUES, _FEW_VALUES = 400, 24
_MOST_PARTS = 8
_PLACED = ("position", "at", "is_ordered")


class Trend(Section):
    id, link, takes_all_classes = "trend", "Trend", True
    scope = "over time"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(_columns(brief))

    def __init__(self, brief: Brief) -> None:
        self.brief, self.histories = brief, {column: History(brief, column) for column in _columns(brief)}
        series = len(self.histories) * (len(brief.metrics) + 4) * len(brief.models)
        self.most = max(2, min(_MOST_VALUES, _MOST_POINTS // series))
        sizes = {
            column: frames.sizes(each.unlabelled).unique(["model", column], keep="first", maintain_order=True)
            for column, each in self.histories.items()
            if each.has_periods
        }
        self.context = {column: self._context(self.histories[column], each) for column, each in sizes.items()}
        self.searched = [column for column in sizes if self._is_all_of_time(column)]
        self.courses = {
            (column, model): Course(self.histories[column], model, sizes[column])
            for column in self.searched
            for model in brief.models
        }

    def _is_all_of_time(self, column: str) -> bool:
        """Beside `year`, `month` tells no history: it would pool this March with the last."""
        rows, others = self.brief.data.rows.table, [key for key in self.context if key != column]
        return not others or rows.select(column, *others).n_unique() == rows[column].n_unique()

    def _context(self, history: History, sizes: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """What needs no label, and so is known at once. Each is a table of estimates, by the heading of its chart."""
        brief, keys = self.brief, ["model", history.column]
        sizes = sizes.filter(~is_under(pl.col("rows"), brief.min_cell)).with_columns(
            lower=None, upper=None, estimate="rows"
        )
        found = {"Rows": sizes}
        known = history.estimates.group_by(keys).agg(known=pl.first("labelled"))
        shares = sizes.join(known, keys, "left", nulls_equal=True, maintain_order="left")
        shares = shares.with_columns(estimate=pl.col("known").fill_null(0) / pl.col("rows"))
        if brief.data.design.has_labels and (shares["estimate"] < 1).any():
            found["Share labelled"] = shares
        if brief.can("flag_rate") and not brief.has_classes and "flag_rate" not in brief.featured:
            rates = frames.estimates(history.unlabelled, [BUILT_IN["flag_rate"]], folds="pooled")
            found["Flag rate"] = rates.join(sizes, keys, "semi", maintain_order="left")
        drift = sizes.join(
            history.drift.filter(column=SCORE_COLUMN).select(*keys, "psi"), keys, "left", maintain_order="left"
        )
        found["Drift of the score"] = drift.with_columns(estimate="psi", metric=pl.lit(FACTS["psi"].name))
        return {title: table for title, table in found.items() if table.height}

    def checks(self, model: str) -> Iterator[Check]:
        for column, history in self.histories.items():
            unsearched = f"There was no search for changes along {visible(history.name)}."
            if column in self.searched:
                yield from self.courses[column, model].checks
            elif history.order.obstacle:
                yield Check(None, "unknown", unsearched, self.brief.data.spec.wording.of(history.order.obstacle))
            elif history.has_periods:
                yield Check(None, "unknown", unsearched, "Several columns tell the time. Group by one, such as a date.")
            else:
                yield Check(None, "fact", f"There is only one {visible(history.name)}, so nothing can change.")

    def changes(self, column: str) -> list[list[str]]:
        """The model, the metric, the period and the figures of every lasting change."""
        return [
            [
                visible(row["model"]),
                label_of(self.brief.named[row["metric"]])
                + ("" if row["class"] is None else f", {visible(row['class'])}"),
                visible(row["at"]),
                *step_figures(row),
            ]
            for row in (self.histories[column].changes.to_dicts() if column in self.searched else ())
        ]

    def verdicts(self, column: str) -> dict[tuple[str, str], str]:
        """For each model and period, the worst verdict of any rule in any of its groups and segments."""
        if (checks := self.brief.verdicts) is None:
            return {}
        named = checks.drop_nulls(column).with_columns(at=segment_names(checks, [column])).reverse()
        return {(model, at): verdict for model, at, verdict in named.select("model", "at", "verdict").rows()}

    def digest(self) -> Iterator[Digest]:
        for column, history in self.histories.items():
            if rows := self.changes(column):
                yield Digest(
                    f"Changes along {visible(history.name)}",
                    ["Model", "Metric", "Since", "Before", "After", "Difference"],
                    rows,
                    3,
                )
            notes, verdicts, rows = Notes(), self.verdicts(column), []
            for (at, model), table in grouped(self.shown(column), "at", "model")[::-1]:
                cells = {row["metric"]: notes.after(figure(row), row["note"]) for row in table.to_dicts()}
                verdict = [verdicts.get((model, at), "")] * bool(verdicts)
                rows.append(
                    [
                        visible(at),
                        visible(model),
                        *verdict,
                        count(table["rows"][0]),
                        *(cells.get(name, "") for name in self.tabled()),
                    ]
                )
            words = [visible(history.name), "Model", *["Rules"] * bool(verdicts)]
            header = [*words, "Rows", *(label_of(self.brief.named[name]) for name in self.tabled())]
            yield Digest(f"By {visible(history.name)}, the newest first", header, rows, len(words), notes.lines())

    def shrink(self) -> bool:
        longest = min(self.most, max(each.estimates[column].n_unique() for column, each in self.histories.items()))
        self.most = longest // 2 if longest > _FEW_VALUES else self.most
        return longest > _FEW_VALUES

    def shown(self, column: str) -> pl.DataFrame:
        return frames.along(self.histories[column].estimates, column, self.most)[0]

    def tabled(self) -> list[str]:
        """The metrics of the table: those featured, and those that rules bound."""
        bounded = () if self.brief.verdicts is None else self.brief.verdicts["measure"].unique().to_list()
        return [name for name in self.brief.names if name in self.brief.featured or name in bounded]

    @staticmethod
    def largest(parts: pl.DataFrame) -> list[Row]:
        size = pl.col("mix").abs() + pl.col("within").abs()
        kept = parts.sort(size, descending=True, maintain_order=True).head(_MOST_PARTS)
        return pl.concat(kept.partition_by("slice")).to_dicts()

    def chart(self, gallery: Gallery, column: str) -> int:
        history, table = self.histories[column], self._with_rules(self.shown(column))
        if column in self.searched and history.changes.height:
            marks = self.brief.headline(history.changes).select(
                "model", "metric", "at", change=pl.col("difference").sign()
            )
            marks = marks.with_columns(pl.col("change").replace_strict({1: "▲", -1: "▼"}, default=None))
            table = table.join(marks, on=["model", "metric", "at"], how="left", maintain_order="left")
        chart = estimates.trend(varied(table, "metric", self.brief.names), gallery.canvas, None, history.name)
        return gallery.add(chart, exact=("position", *BOUNDED))

    def context_chart(self, gallery: Gallery, column: str, table: pl.DataFrame) -> int:
        drawn = self._with_rules(frames.along(table, column, self.most)[0].cast(dict.fromkeys(BOUNDED, pl.Float64)))
        chart = estimates.trend(drawn.drop("metric").with_columns(is_small=False), gallery.canvas, None, "", zero=True)
        return gallery.add(chart, exact=("position", "rows"))

    def _with_rules(self, table: pl.DataFrame) -> pl.DataFrame:
        """What the chart reads, with the strictest bound of the rules on each metric."""
        drawn, verdicts = table.select(*_PLACED, *DRAWN, "is_estimated"), self.brief.verdicts
        if verdicts is None:
            return drawn
        bound, is_floor = pl.col("bound"), pl.col("side") > 0
        bounds = verdicts.group_by(metric="measure").agg(
            floor=bound.filter(is_floor).max(), ceiling=bound.filter(~is_floor).min()
        )
        return drawn.join(bounds, on="metric", how="left", maintain_order="left")


def _columns(brief: Brief) -> list[str]:
    """Those that have a value to draw."""
    return [column for column in brief.request.time if frames.is_placed(brief.data.rows.table[column]).any()]
