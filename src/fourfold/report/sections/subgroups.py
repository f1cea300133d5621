"""Does it work for every subgroup? Test every segment, then show the ones worth showing."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import polars as pl

from fourfold.charts import estimates, frames, outlines
from fourfold.charts.labels import label_of
from fourfold.charts.text import visible
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError
from fourfold.inputs.models import MISSING_KEY
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.report.brief import Brief, listening, trusted
from fourfold.report.findings import Answer, Verdict
from fourfold.report.gallery import BOUNDED, DRAWN, Gallery, compressed, varied
from fourfold.report.numbers import ABSENT, count, counted, figure, fixed, percent
from fourfold.report.section import Section
from fourfold.report.tables import Digest, Notes, Row, distinct
from fourfold.tables.fairness import fairness_table
from fourfold.tables.gaps import gaps_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.weak_slices import weak_slices_table

_CONTRASTED = ("prevalence", "flag_rate", "recall", "fpr", "precision", "roc_auc")
# A segment is notably wrong if it has lost this share of the skill elsewhere, or of its positives.
_NOTABLE = 0.1
# A segment can be hard without the model being wrong there. Losing this share of the skill is a fault all the same.
_HARDER = 0.25
# Likewise for hard decisions, whose skill also moves with where the threshold falls in a segment.
_HARDER_FOR_DECISIONS = 0.5
# No segment is notably worse if, in each metric, the interval rules out losing this share.
_SOUND, _FOUR_FIFTHS = 0.25, 0.8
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
    id, link = "subgroups", "Subgroups"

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
            lambda: _weak_slices(heard) if brief.has_both_classes else (None, None), lambda: self._measure(data)
        )
        self.weak: pl.DataFrame | None = search[0]
        self.why_no_search: str | None = search[1]

    def _measure(self, data: Dataset) -> None:
        brief = self.brief
        self.estimates = frames.estimates(data, brief.metrics)
        self.gaps = self._gaps(data)
        self.explained = () if self.gaps is None else distinct(self.gaps, "metric")
        self.ranked = {name: self._by_priority(name) for name in self.slices}
        self.fairness = frames.collected(fairness_table, data, frames.FEWEST_ROWS) if brief.can("flag_rate") else None
        is_audit = brief.can("flag_rate") and (brief.against or not data.design.has_labels)
        audited = data.view(
            slices=[name for name in brief.against if name in self.slices] or self.slices, overall=False
        )
        self.ratios = frames.collected(gaps_table, audited, ["flag_rate"], "highest", "ratio") if is_audit else None
        self.further = self._further(_MOST_CELLS // (len(brief.models) * (len(brief.metrics) + 1)))
        series = sum(min(len(segments), self.most) for segments in self.ranked.values()) * len(brief.models)
        kinds = ("roc", "pr") if brief.can("roc_auc") and not brief.uncounted else ()
        self.curves = outlines.curves(listening(data)[0], kinds, max(20, min(120, _CURVE_COLUMNS // series)))
        if brief.can("brier"):
            self.curves["calibration"] = frames.collected(calibration_table, data, 10, brief.strategy)

    def _gaps(self, data: Dataset) -> pl.DataFrame | None:
        """Every gap that can be tested, with `is_small` and the `harm` that its interval vouches for."""
        brief, keys = self.brief, ["model", "slice", "segment"]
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
        sizes = self.estimates.select(*keys, "is_small").unique(keys)
        gaps = frames.collected(gaps_table, data, affordable, brief.against).join(
            sizes, on=keys, how="left", maintain_order="left"
        )
        # The harm that the data vouch for: the end of the interval that is kindest to the model.
        sign = pl.col("metric").replace_strict({m.name: brief.sign(m.name) for m in affordable}, return_dtype=pl.Int64)
        harm = pl.min_horizontal(-sign * pl.col("lower"), -sign * pl.col("upper"))
        if not data.design.has_labels:
            harm = pl.max_horizontal("lower", -pl.col("upper"))
        base_rates = gaps.filter(metric="prevalence").select(
            *keys, base_rate="estimate", other_base_rate="reference_estimate", base_p="p_value"
        )
        gaps = gaps.join(base_rates, on=keys, how="left", maintain_order="left")
        moves_with_it = [m.name for m in affordable if m.name != "roc_auc"]
        return gaps.with_columns(
            harm=harm,
            # For a sound model too, nearly every metric differs where the share of positives does.
            follows_base_rate=(pl.col("base_p") < brief.alpha).fill_null(False) & pl.col("metric").is_in(moves_with_it),
        )

    def _by_priority(self, name: str) -> list[str]:
        """Those that are surely served worse, which take up to half the places, in turn with the largest."""
        own = self.estimates.filter(slice=name)
        largest, worst = distinct(own.sort("rows", descending=True, maintain_order=True), "segment"), []
        if self.gaps is not None:
            harmed = _harmed(self.gaps.filter(pl.col("p_adjusted") < self.brief.alpha, slice=name))
            worst = distinct(harmed, "segment")[: (self.most + 1) // 2]
        named = [self.brief.against[name]] if name in self.brief.against else []
        in_turn = [each for pair in zip(worst, largest, strict=False) for each in pair]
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

    def answer(self, model: str) -> Iterator[Answer]:
        """A segment where the model is wrong explains the gaps around it, so those are left to the tables."""
        wrong, gaps = self._wrong_somewhere(model), self._clear_gaps(model)
        found = [wrong] if wrong else []
        for name in self.brief.against:
            found += [self._gap(row) for row in gaps if row["slice"] == name][:1]
        unaudited = [self._gap(row) for row in gaps if row["slice"] not in self.brief.against]
        if not wrong:
            found += sorted(unaudited, key=lambda each: each.verdict != "off")[:1]
        yield from found or [self._nothing_found(model)]
        yield from self._flagged_least(model)

    def _flagged_least(self, model: str) -> Iterator[Answer]:
        if self.ratios is None:
            return
        own = trusted(self.ratios.filter(model=model))
        low = own.filter(pl.col("upper") < _FOUR_FIFTHS).sort("upper", maintain_order=True)
        for row in low.head(1).to_dicts():
            highest, subject = self.brief.segment(row["slice"], row["reference"]), self.brief.subject(model)
            claim = f"{subject} flags under four fifths as often where {self.brief.place(row)} as for {highest}."
            others = f" So it does in {counted(low.height - 1, 'other segment')}." * (low.height > 1)
            evidence = f"The ratio of the flag rates is {figure(row, 'ratio')}.{others}"
            yield Answer(model, "noted", claim, evidence, anchor=f"slice-{self.slices.index(row['slice'])}")

    def _wrong_somewhere(self, model: str) -> Answer | None:
        if self.weak is None:
            return None
        sure = self.weak.filter(pl.col("p_adjusted") < self.brief.risk, model=model)
        is_decision = self.brief.data.scorings[model].is_decision
        if is_decision and self.brief.has_chosen_labels:
            return None
        rows = [row for row in sure.to_dicts() if _lost(row) >= (_HARDER_FOR_DECISIONS if is_decision else _NOTABLE)]
        if not rows:
            return None
        row, here, elsewhere = rows[0], *(fixed(rows[0][name], 2) for name in ("estimate", "reference_estimate"))
        what = f"there are {here} positives for each one predicted"
        if row["metric"] != "observed_expected":
            what = f"its {self.brief.in_sentence(row['metric'])} is {here}"
        more = f" It is wrong in {counted(len(rows) - 1, 'other segment')} too." * (len(rows) > 1)
        rows_seen = counted(row["rows"], "labelled row" if self.brief.data.design.estimates_labels else "row")
        evidence = f"On these {rows_seen} {what}, against {elsewhere} elsewhere.{more}"
        claim = f"{self.brief.subject(model)} {'does ' * is_decision}{row['finding']} where {self.brief.place(row)}."
        return Answer(model, "off", claim, evidence, _lost(row), anchor="weak-slices")

    def _clear_gaps(self, model: str) -> list[Row]:
        if self.gaps is None or self.brief.has_chosen_labels:
            return []
        tested = trusted(self.gaps.filter(model=model)).drop_nulls("p_value")
        is_sure = pl.col("p_value") * tested.height < self.brief.risk
        return _harmed(tested.filter(is_sure, ~pl.col("is_small"))).to_dicts()

    def _gap(self, row: Row) -> Answer:
        brief, gap = self.brief, figure(row, "difference", signed=True)
        own, rest = (fixed(row[column], gap.digits) for column in ("estimate", "reference_estimate"))
        other = "elsewhere"
        if row["slice"] in brief.against:
            other = f"for {self.brief.segment(row['slice'], row['reference'])}"
        way, name = "higher" if row["difference"] > 0 else "lower", brief.in_sentence(row["metric"])
        claim = f"{brief.subject(row['model'])} has a {way} {name} where {self.brief.place(row)}."
        evidence = f"It is {own} there and {rest} {other}, a gap of {gap}."
        was_searched = self.weak is not None
        # The search would have found a segment whose scores mean something else.
        is_fault = _lost(row) >= _HARDER if row["metric"] == "roc_auc" else not was_searched and row["harm"] >= 0.02
        if row["follows_base_rate"]:
            rates = f"{percent(row['base_rate'], 0)} against {percent(row['other_base_rate'], 0)}"
            evidence += f" The share of positives differs too, {rates}, which by itself can open such a gap."
        elif not brief.data.design.has_labels:
            is_fault, evidence = False, f"{evidence} Without labels, a difference in base rate cannot be ruled out."
        verdict: Verdict = "off" if is_fault and not row["follows_base_rate"] else "noted"
        size = _lost(row) if row["metric"] == "roc_auc" else min(abs(row["difference"]), 1)
        return Answer(row["model"], verdict, claim, evidence, size, anchor=f"slice-{self.slices.index(row['slice'])}")

    def _nothing_found(self, model: str) -> Answer:
        subject, own = self.brief.subject(model), self.estimates.filter(model=model).unique(["slice", "segment"])
        if not self.brief.data.design.has_labels:
            return Answer(model, "noted", f"{subject} shows no clear gap in flag rate between segments.")
        if not self.brief.has_both_classes:
            return Answer(model, "moot", f"{subject} cannot be judged by segment with one class.")
        if self.brief.has_chosen_labels:
            why = "Many rows have no label, and gaps among the others may only show which rows got one."
            return Answer(model, "unsure", f"{subject} shows no fault by segment, but its gaps cannot be told.", why)
        small = own["is_small"].sum()
        if not small and self.gaps is not None and self._is_even(self.gaps.filter(model=model)):
            evidence = (
                f"Of {counted(own.height, 'segment')}, none is likely to be a quarter worse in any metric tested."
            )
            return Answer(model, "holds", f"{subject} shows no fault in any segment.", evidence)
        why = f"Of the {own.height:,} segments, {small:,} {'is' if small == 1 else 'are'} small."
        claim = f"{subject} shows no fault by segment, but the cases are too few to be sure."
        return Answer(model, "unsure", claim, why if small else "A notable gap could go unseen.")

    def _is_even(self, gaps: pl.DataFrame) -> bool:
        """Finding nothing means little unless a gap worth the name would have shown, in every metric."""
        judged = gaps.filter(
            pl.col("metric").is_in([name for name in gaps["metric"].unique() if self.brief.sign(name)])
        )

        def could_lose(row: Row) -> float:
            harm = max(-self.brief.sign(row["metric"]) * row[end] for end in ("lower", "upper"))
            size = abs(row["reference_estimate"] - 0.5 * (row["metric"] == "roc_auc"))
            return float(harm / size) if size else math.inf

        return 0 < judged.height == trusted(judged).height and all(
            could_lose(row) < _SOUND for row in judged.to_dicts()
        )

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
        brief, gaps = self.brief, trusted(self.gaps)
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
        """Pack the further segments as `[place, name, is small, rows]`. A row is a model's number and its cells."""
        brief, own = self.brief, self.estimates.filter(slice=name)
        further = self.ranked[name][self.most : self.most + self.further[name]]
        places = {segment: place for place, segment in enumerate(distinct(own, "segment"))}
        records: dict[str, list[Any]] = {
            each: [places[each], self.brief.segment(name, each), 0, {}] for each in further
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
        shown = shown.with_columns(pl.col("segment").replace(MISSING_KEY, self.brief.segment(name, MISSING_KEY)))
        overall = self.brief.estimates.select("model", "metric", overall="estimate")
        table = shown.select("segment", *DRAWN).join(overall, on=["model", "metric"], maintain_order="left")
        chart = estimates.segments(varied(table, "metric", self.brief.names), gallery.canvas, None)
        return gallery.add(chart, exact=(*BOUNDED, "overall"))


# Small segments have few distinct values between them.
@lru_cache(maxsize=4096)
def _figure(estimate: float | None, lower: float | None, upper: float | None) -> str:
    shown = figure({"estimate": estimate, "lower": lower, "upper": upper})
    return f"{shown.text}|{shown.interval}"


def _harmed(gaps: pl.DataFrame) -> pl.DataFrame:
    return gaps.filter(pl.col("harm") > 0).sort("harm", descending=True, maintain_order=True)


def _lost(row: Row) -> float:
    """How much worse a segment is than the rest, from 0 to 1."""
    here, elsewhere = row["estimate"], row["reference_estimate"]
    if here is None or elsewhere is None:
        return 1
    if row["metric"] == "youden_j":
        return float(min((elsewhere - here) / max(elsewhere, 0.05), 1))
    if row["metric"] == "roc_auc":
        return float(min((elsewhere - here) / max(elsewhere - 0.5, 0.05), 1))
    return float(1 - min(here, elsewhere) / (max(here, elsewhere) or 1))


def _weak_slices(data: Dataset) -> tuple[pl.DataFrame | None, str | None]:
    fields = (data.spec.inputs[key] for crossed in data.slices.values() for key in crossed)
    columns = {field.name: field.name if data.design.is_tally else field.expr for field in fields}
    try:
        found = []
        # By default, hard decisions are searched by their error rate, which also finds rows that are merely hard.
        for metric in dict.fromkeys("youden_j" if each.is_decision else None for each in data.scorings.values()):
            own = [model for model, each in data.scorings.items() if each.is_decision == (metric is not None)]
            table = frames.collected(
                weak_slices_table, data, list(columns.values()), metric, 2, 50, 1 - data.spec.level
            )
            found.append(table.filter(pl.col("model").is_in(own)))
        return pl.concat(found), None
    except InputError as refusal:
        # The rows passed their checks above, so this is an oversized search.
        return None, str(refusal)
