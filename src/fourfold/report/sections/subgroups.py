"""Does it work for every subgroup? Test every segment, then show the ones worth showing."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import polars as pl

from fourfold.charts import estimates, frames, outlines
from fourfold.data.dataset import Dataset
from fourfold.display.labels import label_of
from fourfold.display.numbers import ABSENT, count, figure, percent
from fourfold.display.text import LONGEST, visible
from fourfold.errors import InputError
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.report.brief import Brief, listening
from fourfold.report.checks import Check
from fourfold.report.gallery import BOUNDED, DRAWN, Gallery, compressed, varied
from fourfold.report.grading import IS_TRUSTED
from fourfold.report.places import Places
from fourfold.report.privacy import hidden, is_under
from fourfold.report.section import Section
from fourfold.report.segments import SegmentChecks, harmed
from fourfold.report.tables import Digest, Notes, distinct
from fourfold.tables.fairness import fairness_table
from fourfold.tables.gaps import gaps_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.weak_slices import weak_slices_table

_KEYS = ["model", "slice", "segment"]
_CONTRASTED = ("prevalence", "flag_rate", "recall", "fpr", "precision", "roc_auc")
_MOST_SLICES, _MOST_SEGMENTS, _FEW_SEGMENTS = 24, 24, 4
# Segments times models, over all slices: what fits the page's size with room to spare.
_MOST_SERIES = 240
# Cells of the segments beyond those, which the script lists on demand.
_MOST_CELLS = 120_000
# Some metrics must be measured again on the rest of the rows for each segment, which takes seconds for so many.
_MOST_STACKED_ROWS = 20_000_000
# The fineness of a curve times the number of curves.
_CURVE_COLUMNS = 1600


class Subgroups(Section):
    id, link, scope, checks_all_classes = "subgroups", "Subgroups", "in any segment", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(brief.data.sliced)

    def __init__(self, brief: Brief) -> None:
        self.brief, self.slices = (
            brief,
            sorted(brief.data.sliced, key=lambda name: name not in brief.against)[:_MOST_SLICES],
        )
        data = brief.overall.view(slices=self.slices, overall=False)
        self.most = max(2, min(_MOST_SEGMENTS, _MOST_SERIES // (len(self.slices) * len(brief.models))))
        heard, self.remarks = listening(data)
        search, _ = brief.overlapped(
            lambda: _weak_slices(heard, max(50, brief.min_cell)) if brief.has_both_classes else (None, None),
            lambda: self._measure(data),
        )
        self.weak: pl.DataFrame | None = search[0]
        self.why_no_search: str | None = search[1]

    def _measure(self, data: Dataset) -> None:
        brief = self.brief
        self.places = Places(brief.whole, brief.whole.risk / 2, slices=brief.data.sliced)
        own = (
            self.places.shown() if brief.focus is None else brief.discreet(frames.estimates(data, brief.with_flag_rate))
        )
        self.estimates = own.filter(pl.col("slice").is_in(self.slices))
        self.gaps = self._gaps(data)
        self.explained = () if self.gaps is None else distinct(self.gaps, "metric")
        self.ranked = {name: self._by_priority(name) for name in self.slices}
        self.fairness = (
            frames.collected(fairness_table, data, max(frames.FEWEST_ROWS, brief.min_cell))
            if brief.can("flag_rate")
            else None
        )
        is_audit = brief.can("flag_rate") and (brief.against or not data.design.has_labels)
        audited = data.view(
            slices=[name for name in brief.against if name in self.slices] or self.slices, overall=False
        )
        self.ratios = (
            self._discreet(frames.collected(gaps_table, audited, ["flag_rate"], "highest", "ratio"))
            if is_audit
            else None
        )
        self.further = self._further(_MOST_CELLS // (len(brief.models) * (len(brief.metrics) + 1)))
        series = sum(min(len(segments), self.most) for segments in self.ranked.values()) * len(brief.models)
        # Where few rows have a label, even a long step of a curve could hold just one of them.
        is_drawn = brief.curves and (brief.min_cell == 1 or not data.design.estimates_labels)
        quiet, columns = listening(data)[0], max(20, min(120, _CURVE_COLUMNS // series))
        self.curves = outlines.curves(quiet, ("roc", "pr") if is_drawn else (), columns, least=brief.min_cell)
        if brief.can("brier"):
            bins, rows = frames.collected(calibration_table, quiet, 10, brief.thresholds.strategy), pl.col("rows")
            # The rest of a segment's bins would give away a single one that is left out, so the next smallest goes too.
            smaller = (rows.cum_sum() - rows).over("model", "slice", "segment", order_by=rows)
            is_shown = (rows >= brief.min_cell) & ~is_under(smaller, brief.min_cell)
            self.curves["calibration"] = bins.filter(is_shown)
        shown = self.estimates.filter(~pl.col("has_few_rows"), ~pl.col("has_few_labels"))
        self.curves = {
            kind: table.join(shown, _KEYS, "semi", maintain_order="left") for kind, table in self.curves.items()
        }

    def _discreet(self, gaps: pl.DataFrame) -> pl.DataFrame:
        """With `is_small`, and without the gaps that would give away a segment which is itself hidden."""
        marks = pl.selectors.starts_with("has_few_")
        sizes = self.estimates.group_by(_KEYS).agg(pl.col("is_small").any(), marks.any())
        table = gaps.join(sizes, _KEYS, "left", maintain_order="left")
        table = table.with_columns(is_revealing=self.brief.is_revealing)
        family, is_revealing = ["model", "slice", "metric"], pl.col("is_revealing")
        is_the_rest = ((~is_revealing).sum().over(family) == 1) & (pl.col("reference") == "(rest)")
        tiny = sizes.filter(pl.any_horizontal(marks)).select("model", "slice", reference="segment", is_against_few=True)
        table = table.join(tiny, ["model", "slice", "reference"], "left", maintain_order="left")
        return hidden(
            table, is_revealing | is_the_rest | pl.col("is_against_few").fill_null(False), self.brief.min_cell
        )

    def _gaps(self, data: Dataset) -> pl.DataFrame | None:
        """Every gap that can be tested, with `is_small` and the `harm` that its interval vouches for."""
        brief = self.brief
        usual = [BUILT_IN[name] for name in _CONTRASTED if brief.can(name)]
        # An audit needs the usual rates, and any gap needs the base rate beside it.
        metrics = usual if brief.against or not brief.has_own_metrics else usual[:1]
        if brief.has_own_metrics:
            metrics = list({metric.name: metric for metric in (*metrics, *brief.metrics)}.values())
        rows = sum(table.height for table in data.tables.values())
        unnamed = self.estimates.filter(~pl.col("slice").is_in(list(brief.against)))
        can_stack = rows * unnamed.select("slice", "segment").n_unique() <= _MOST_STACKED_ROWS

        def is_affordable(metric: Metric[...]) -> bool:
            definition = definition_of(metric)
            is_subtracted = definition.counts_pairs and "cluster" not in data.spec.inputs
            # Pooling could pass for a gap in ranking. And a bootstrap takes too long to do unasked.
            if (data.design.digits and definition.family == "ranking") or not definition.has_influence:
                return False
            is_subtracted |= definition.family in ("threshold", "loss")
            return can_stack or (is_subtracted and not data.design.estimates_labels)

        affordable = list(filter(is_affordable, metrics))
        self.untested = [brief.in_sentence(metric.name) for metric in metrics if metric not in affordable]
        if not affordable:
            return None
        gaps = self._discreet(frames.collected(gaps_table, data, affordable, brief.against))
        # The harm that the data vouch for: the end of the interval that is kindest to the model.
        sign = pl.col("metric").replace_strict({m.name: brief.sign(m.name) for m in affordable}, return_dtype=pl.Int64)
        harm = pl.min_horizontal(-sign * pl.col("lower"), -sign * pl.col("upper"))
        if not data.design.has_labels:
            harm = pl.max_horizontal("lower", -pl.col("upper"))
        base_rates = gaps.filter(metric="prevalence").select(
            *_KEYS, base_rate="estimate", other_base_rate="reference_estimate", base_p="p_value"
        )
        gaps = gaps.join(base_rates, on=_KEYS, how="left", maintain_order="left")
        moves_with_it = [m.name for m in affordable if m.name != "roc_auc"]
        return gaps.with_columns(
            harm=harm,
            # For a sound model too, nearly every metric differs where the share of positives does.
            follows_base_rate=(pl.col("base_p") < brief.alpha).fill_null(False) & pl.col("metric").is_in(moves_with_it),
        )

    def _by_priority(self, name: str) -> list[str]:
        """Those that are surely served worse, which take up to half the places, in turn with the largest."""
        own = self.estimates.filter(slice=name)
        largest, worst = (
            distinct(own.sort("rows", descending=True, nulls_last=True, maintain_order=True), "segment"),
            [],
        )
        if self.gaps is not None:
            clear = harmed(self.gaps.filter(pl.col("p_adjusted") < self.brief.alpha, slice=name))
            worst = distinct(clear, "segment")[: (self.most + 1) // 2]
        named = [self.brief.against[name]] if name in self.brief.against else []
        in_turn = [each for pair in zip(worst, largest, strict=False) for each in pair]
        named += [row["segment"] for row in self.places.faults(self.brief.best) if row["slice"] == name][:_FEW_SEGMENTS]
        return list(dict.fromkeys([*named, *self._failing(name)[:_FEW_SEGMENTS], *in_turn, *largest]))

    def _failing(self, name: str) -> list[str]:
        verdicts = self.brief.verdicts
        return [] if verdicts is None else distinct(verdicts.filter(verdict="fail", slice=name), "segment")

    def _further(self, room: int) -> dict[str, int]:
        """How many more segments each slice lists. Short slices take what they need, and long ones share the rest."""
        counts = {}
        for place, name in enumerate(sorted(self.slices, key=lambda name: len(self.ranked[name]))):
            counts[name] = min(max(len(self.ranked[name]) - self.most, 0), room // (len(self.slices) - place))
            room -= counts[name]
        return counts

    def checks(self, model: str) -> Iterator[Check]:
        return SegmentChecks(self.brief, self.places, self.slices, self.weak, self.gaps, self.ratios).of(model)

    def ratio_rows(self, table: pl.DataFrame) -> list[list[str]]:
        return [
            [self.brief.place(row), visible(row["model"]), self.brief.segment(row["slice"], row["reference"])]
            + [percent(row[name]) for name in ("estimate", "reference_estimate")]
            + [str(figure(row, "ratio"))]
            for row in table.sort("ratio", nulls_last=True, maintain_order=True).iter_rows(named=True)
        ]

    def digest(self) -> Iterator[Digest]:
        """The clear gaps against a model; in an audit, all of them."""
        if self.ratios is not None and self.ratios.height:
            header = ["Where", "Model", "Highest", "Flag rate", "That of the highest", "Ratio"]
            yield Digest("Flag rates against the highest", header, self.ratio_rows(self.ratios), 3)
        if self.gaps is None:
            return
        brief, gaps = self.brief, self.gaps.filter(IS_TRUSTED)
        is_clear = (pl.col("p_adjusted") < brief.alpha) & (pl.col("harm") > 0)
        shown = gaps.filter(is_clear | pl.col("slice").is_in(list(brief.against)))
        rows = [
            [
                self.brief.place(row),
                visible(row["model"]),
                label_of(brief.named[row["metric"]]),
                self.brief.segment(row["slice"], row["reference"]),
                brief.judged(row, row["p_adjusted"]),
                str(figure(row, "difference", signed=True)),
            ]
            for row in shown.sort("harm", descending=True, maintain_order=True).iter_rows(named=True)
        ]
        if rows:
            note = "Where prevalence differs too, a gap is called higher or lower, and not better or worse."
            yield Digest("Gaps", ["Where", "Model", "Metric", "Against", "Verdict", "Gap"], rows, 5, [note])

    def shrink(self) -> bool:
        """Fewer of the further segments, or else half the segments, or else half the slices."""
        if not self.slices:
            return False
        if (listed := sum(self.further.values())) > _MOST_SEGMENTS:
            self.further = self._further(listed * 2 // 3)
        elif (most := min(self.most, max(len(self.ranked[name]) for name in self.slices))) > _FEW_SEGMENTS:
            self.most = most // 2
        else:
            self.slices = self.slices[: len(self.slices) // 2]
        return True

    def shown(self, table: pl.DataFrame, name: str) -> pl.DataFrame:
        """The rows of one slice that the page has room for."""
        return table.filter(pl.col("segment").is_in(self.ranked[name][: self.most]), slice=name).drop("slice")

    def listed(self, gallery: Gallery, name: str, notes: Notes) -> int:
        """Pack the further segments as `[place, name, is small, rows]`. A row is a model's number and its cells.

        A name that was shortened follows in full, for the search.
        """
        brief, own = self.brief, self.estimates.filter(slice=name)
        further = self.ranked[name][self.most : self.most + self.further[name]]
        places = {segment: place for place, segment in enumerate(distinct(own, "segment"))}
        records: dict[str, list[Any]] = {
            each: [places[each], self.brief.segment(name, each), 0, {}, *[each] * (len(each) > LONGEST)]
            for each in further
        }
        for row in own.filter(pl.col("segment").is_in(further)).iter_rows(named=True):
            record = records[row["segment"]]
            record[2] = int(row["is_small"])
            size = count(row["rows"]) + ("" if row["positives"] is None else f"|{count(row['positives'])} pos.")
            cells = record[3].setdefault(brief.models.index(row["model"]), [size, *[ABSENT] * len(brief.names)])
            shown = _figure(row["estimate"], row["lower"], row["upper"])
            parts = (shown, notes.mark(row["note"]), brief.verdict(row, f"{name}: {row['segment']}"))
            cells[brief.names.index(row["metric"]) + 1] = "|".join(parts).rstrip("|")
        gallery.data["segments"].append(compressed(list(records.values())))
        return len(gallery.data["segments"]) - 1

    def curves_of(self, name: str) -> dict[str, pl.DataFrame]:
        return {kind: kept for kind, table in self.curves.items() if (kept := self.shown(table, name)).height}

    def forest(self, gallery: Gallery, name: str, shown: pl.DataFrame) -> int:
        shown = shown.with_columns(
            pl.col("segment").replace({each: self.brief.segment(name, each) for each in shown["segment"]})
        )
        overall = self.brief.estimates.select("model", "metric", overall="estimate")
        table = shown.select("segment", *DRAWN).join(overall, on=["model", "metric"], maintain_order="left")
        chart = estimates.segments(varied(table, "metric", self.brief.names), gallery.canvas, None)
        return gallery.add(chart, exact=(*BOUNDED, "overall"))


# Small segments have few distinct values between them.
@lru_cache(maxsize=4096)
def _figure(estimate: float | None, lower: float | None, upper: float | None) -> str:
    shown = figure({"estimate": estimate, "lower": lower, "upper": upper})
    return f"{shown.text}|{shown.interval}"


def _weak_slices(data: Dataset, min_rows: int) -> tuple[pl.DataFrame | None, str | None]:
    fields = (data.spec.inputs[key] for crossed in data.slices.values() for key in crossed)
    columns = {field.name: field.expr for field in fields}
    try:
        found = []
        # By default, hard decisions are searched by their error rate, which also finds rows that are merely hard.
        for metric in dict.fromkeys("youden_j" if each.is_decision else None for each in data.scorings.values()):
            own = [model for model, each in data.scorings.items() if each.is_decision == (metric is not None)]
            table = frames.collected(
                weak_slices_table, data, list(columns.values()), metric, 2, min_rows, 1 - data.spec.level
            )
            found.append(table.filter(pl.col("model").is_in(own)))
        return pl.concat(found), None
    except InputError as refusal:
        # The rows passed their checks above, so this is an oversized search.
        return None, str(refusal)
