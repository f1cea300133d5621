"""Does it work for every subgroup? Test every segment, then show the ones worth showing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from fourfold.charts import estimates, frames, outlines
from fourfold.charts.text import visible
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import definition_of
from fourfold.report.brief import Brief
from fourfold.report.gallery import BOUNDED, DRAWN, Gallery, varied
from fourfold.report.numbers import counted, figure, fixed
from fourfold.report.section import MOST_OF_A_KIND, Finding, Section
from fourfold.report.tables import Row, distinct
from fourfold.tables.fairness import fairness_table
from fourfold.tables.gaps import gaps_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.weak_slices import weak_slices_table

_CONTRASTED = ("roc_auc", "recall", "fpr", "precision")
_MOST_SLICES, _MOST_SEGMENTS, _FEW_SEGMENTS = 24, 24, 4
# Segments times models, over all slices: what fits the page's size with room to spare.
_MOST_SERIES = 240
# A ranking metric or a clustered one is computed afresh on the rest of the rows for each segment.
_MOST_STACKED_ROWS = 4_000_000
# The fineness of a curve times the number of curves.
_CURVE_COLUMNS = 1600


class Subgroups(Section):
    id, link = "subgroups", "Subgroups"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(brief.data.sliced)

    def __init__(self, brief: Brief) -> None:
        self.brief, self.slices = brief, brief.data.sliced[:_MOST_SLICES]
        data = brief.overall.view(slices=self.slices, overall=False)
        self.most = max(2, min(_MOST_SEGMENTS, _MOST_SERIES // (len(self.slices) * len(brief.models))))
        with ThreadPoolExecutor(1) as aside:
            search = aside.submit(_weak_slices, data) if brief.can("roc_auc") else None
            self.estimates = frames.estimates(data, brief.metrics)
            self.gaps = self._gaps(data)
        self.explained = () if self.gaps is None else distinct(self.gaps, "metric")
        self.ranked = {name: self._by_priority(name) for name in self.slices}
        self.fairness = frames.held(fairness_table, data, frames.FEWEST_ROWS) if brief.can("recall") else None
        series = sum(min(len(segments), self.most) for segments in self.ranked.values()) * len(brief.models)
        kinds = ("roc", "pr") if brief.can("roc_auc") else ()
        self.curves = outlines.curves(data, kinds, max(20, min(120, _CURVE_COLUMNS // series)))
        if brief.can("brier"):
            self.curves["calibration"] = frames.held(calibration_table, data, 10, brief.strategy)
        self.weak, self.why_no_search = search.result() if search else (None, None)

    def _gaps(self, data: Dataset) -> pl.DataFrame | None:
        """Every gap that can be tested, with `is_small` and the `harm` that its interval vouches for."""
        brief, keys = self.brief, ["model", "slice", "segment"]
        usual = [BUILT_IN[name] for name in _CONTRASTED if brief.can(name)]
        metrics = brief.metrics if brief.has_own_metrics else usual
        rows = sum(table.height for table in data.tables.values())
        can_stack = rows * self.estimates.select("slice", "segment").n_unique() <= _MOST_STACKED_ROWS
        is_clustered = "cluster" in data.spec.inputs
        if data.spec.digits:
            # Pooling could pass for a gap in ranking.
            metrics = [metric for metric in metrics if definition_of(metric).family != "ranking"]
        # Other metrics would be bootstrapped, which takes too long to do unasked.
        affordable = [
            metric
            for metric in metrics
            if definition_of(metric).has_influence
            and (can_stack or (not is_clustered and definition_of(metric).family in ("threshold", "loss")))
        ]
        if not affordable:
            return None
        sizes = self.estimates.select(*keys, "is_small").unique(keys)
        gaps = frames.held(gaps_table, data, affordable, None).join(sizes, on=keys, how="left", maintain_order="left")
        # The harm that the data vouch for: the end of the interval that is kindest to the model.
        sign = pl.col("metric").replace_strict({m.name: brief.sign(m.name) for m in affordable}, return_dtype=pl.Int64)
        return gaps.with_columns(harm=pl.min_horizontal(-sign * pl.col("lower"), -sign * pl.col("upper")))

    def _by_priority(self, name: str) -> list[str]:
        """Those that are surely served worse, which take up to half the places, in turn with the largest."""
        own = self.estimates.filter(slice=name)
        largest, worst = distinct(own.sort("rows", descending=True, maintain_order=True), "segment"), []
        if self.gaps is not None:
            harmed = _harmed(self.gaps.filter(pl.col("p_adjusted") < self.brief.alpha, slice=name))
            worst = distinct(harmed, "segment")[: (self.most + 1) // 2]
        return list(dict.fromkeys([*(each for pair in zip(worst, largest, strict=False) for each in pair), *largest]))

    def findings(self) -> Iterator[Finding]:
        brief, subject = self.brief, self.brief.subject(self.brief.best)
        if self.gaps is not None:
            tested = self.gaps.drop_nulls(["p_value", "lower", "upper"])
            sure = tested.filter(pl.col("p_value") * tested.height < brief.alpha, ~pl.col("is_small"), model=brief.best)
            worst = _harmed(sure).unique("metric", keep="first", maintain_order=True)
            for row in worst.head(MOST_OF_A_KIND).to_dicts():
                gap, way = figure(row, "difference", signed=True), "higher" if row["difference"] > 0 else "lower"
                own, rest = (fixed(row[column], gap.digits) for column in ("estimate", "reference_estimate"))
                claim = f"{subject} has a {way} {brief.in_sentence(row['metric'])} where {_place(row)}."
                yield Finding("bad", claim, f"It is {own} there and {rest} elsewhere, a gap of {gap}.", "subgroups")
        if self.weak is not None:
            is_sure = pl.col("p_adjusted") * len(brief.models) < brief.alpha
            for row in self.weak.filter(is_sure, model=brief.best).head(1).to_dicts():
                rows = counted(row["rows"], "row")
                evidence = f"On these {rows} it errs by more than chance or their difficulty explains."
                yield Finding("bad", f"{subject} {row['finding']} where {_place(row)}.", evidence, "weak-slices")

    def shrink(self) -> bool:
        """Half the segments, or else half the slices."""
        if not self.slices:
            return False
        if (most := min(self.most, max(len(self.ranked[name]) for name in self.slices))) > _FEW_SEGMENTS:
            self.most = most // 2
        else:
            self.slices = self.slices[: len(self.slices) // 2]
        return True

    def shown(self, table: pl.DataFrame, name: str) -> pl.DataFrame:
        """The rows of one slice that the page has room for."""
        return table.filter(pl.col("segment").is_in(self.ranked[name][: self.most]), slice=name).drop("slice")

    def curves_of(self, name: str) -> dict[str, pl.DataFrame]:
        return {kind: kept for kind, table in self.curves.items() if (kept := self.shown(table, name)).height}

    def forest(self, gallery: Gallery, shown: pl.DataFrame) -> int:
        overall = self.brief.estimates.select("model", "metric", overall="estimate")
        table = shown.select("segment", *DRAWN).join(overall, on=["model", "metric"], maintain_order="left")
        chart = estimates.segments(varied(table, "metric", self.brief.names), gallery.canvas, None)
        return gallery.add(chart, exact=(*BOUNDED, "overall"))


def _harmed(gaps: pl.DataFrame) -> pl.DataFrame:
    return gaps.filter(pl.col("harm") > 0).sort("harm", descending=True, maintain_order=True)


def _place(row: Row) -> str:
    return f"{visible(row['slice'])} is {visible(row['segment'])}"


def _weak_slices(data: Dataset) -> tuple[pl.DataFrame | None, str | None]:
    fields = (data.spec.inputs[key] for crossed in data.slices.values() for key in crossed)
    columns = {field.name: field.name if data.spec.is_tally else field.expr for field in fields}
    try:
        return frames.held(weak_slices_table, data, list(columns.values()), None, 2, 50, 1 - data.spec.level), None
    except InputError as refusal:
        # The rows passed their checks above, so this is a continuous column or an oversized search.
        return None, str(refusal)
