"""What to say of the segments: where a model has a fault, and which gaps want a human's judgement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.display.numbers import count, counted, figure, fixed, in_words, percent
from fourfold.display.text import visible
from fourfold.report.brief import Brief
from fourfold.report.checks import OF_ONE_MODEL, Check
from fourfold.report.grading import IN_ONE_PLACE, IS_TRUSTED, LEVEL
from fourfold.report.places import LOOK_THERE, Places, other_base_rate, worse_at
from fourfold.report.tables import Row

# A gap in a rate is worth a finding from this size; a ratio of flag rates, under this one.
_NOTABLE_GAP, _FOUR_FIFTHS = 0.02, 0.8


@dataclass(frozen=True)
class SegmentChecks:
    brief: Brief
    places: Places
    # Those that the page shows.
    slices: Sequence[str]
    # The tables of weak slices, of gaps, and of flag rates against the highest, where the page has them.
    weak: pl.DataFrame | None
    gaps: pl.DataFrame | None
    ratios: pl.DataFrame | None

    def of(self, model: str) -> Iterator[Check]:
        faults, gaps = self._faults(model), self._clear_gaps(model) if self.brief.focus is None else []
        yield from faults
        # A segment with a fault opens gaps all around it, which need no findings of their own.
        causes = {each.cause for each in faults}
        apart = [
            row
            for row in gaps
            if f"where {self.brief.place(row)}" not in causes and (row["follows_base_rate"] or not faults)
        ]
        families = [[row for row in gaps if row["slice"] == name] for name in self.brief.against] or [apart]
        # False alarms fall on other people than misses do, so their gap is named beside the largest.
        chosen = [
            each for rows in families for each in (*[row for row in rows if row["metric"] == "fpr"][:1], *rows[:1])
        ]
        yield from map(self._gap, chosen)
        if not (faults or chosen):
            yield from self.places.difference(model, lambda row: f"where {self.brief.place(row)}")
        if self.brief.data.design.has_labels:
            yield from self.places.topics(model, "segments")
        yield from self._flagged_least(model)

    def _faults(self, model: str) -> list[Check]:
        """The search sets each weak slice aside before it seeks the next, so it finds the cause among its echoes."""
        brief, found = self.brief, self.places.faults(model)
        own = {(row["slice"], row["segment"]): row for row in found}
        weak = (
            []
            if self.weak is None or brief.focus
            else self.weak.filter(pl.col("p_adjusted") < brief.risk / 2, model=model).to_dicts()
        )
        causes = [
            own.get((row["slice"], row["segment"]), row) for row in weak if _lost(row) >= IN_ONE_PLACE[row["metric"]]
        ]
        causes = causes or [row for row in found if row["slice"] == found[0]["slice"]]
        if not causes:
            return []
        (first, *others), where = causes, f"where {brief.place(causes[0])}"
        also = [f"the segment where {brief.place(row)}" for row in others]
        fault = self.places.fault(first, where, also) if "together" in first else self._weak(first, where, also)
        # A fault within a crossing shows in the segments that it lies in, and those tell what it accounts for.
        explains = dict.fromkeys(each for row in found[:1] for each in self.places.fault(row, where).explains)
        slices = [f"slice-{self.slices.index(first['slice'])}"] if first["slice"] in self.slices else []
        anchor = (slices or ["weak-slices" if weak else "subgroups"])[0]
        return [replace(fault, explains=(*fault.explains, *explains), anchor=anchor)]

    def _weak(self, row: Row, where: str, also: list[str]) -> Check:
        brief, here, elsewhere = self.brief, row["estimate"], row["reference_estimate"]
        what = worse_at(row | {"class": None}, _lost(row))
        evidence = (
            f"Its {brief.in_sentence(row['metric'])} is {fixed(here, 2)} there, and {fixed(elsewhere, 2)} elsewhere."
        )
        if row["metric"] == LEVEL:
            kind = "probabilities" if brief.data.scorings[row["model"]].has_probabilities else "scores"
            what = f"gives {kind} that are too {'high' if row['finding'] == 'over-predicts' else 'low'}"
            evidence = (
                f"Where its probabilities add up to 100 positives there, {count(round(100 * here))} occur."
                if here is not None
                else ""
            )
        evidence += f" It also has such a fault in {in_words(also, 4)}." if also else ""
        claim = f"{brief.subject(row['model'])} {what} {where}."
        return Check(
            row["model"], "fault", claim, evidence, about=OF_ONE_MODEL, size=_lost(row), cause=where, advice=LOOK_THERE
        )

    def _flagged_least(self, model: str) -> Iterator[Check]:
        if self.ratios is None:
            return
        low = self.ratios.filter(IS_TRUSTED, pl.col("upper") < _FOUR_FIFTHS, model=model).sort(
            "upper", maintain_order=True
        )
        for row in low.head(1).to_dicts():
            highest, subject = self.brief.segment(row["slice"], row["reference"]), self.brief.subject(model)
            what = "" if self.brief.focus is None else f" class {visible(self.brief.focus)}"
            claim = (
                f"{subject} flags{what} only {percent(row['ratio'], 0)} as often "
                f"where {self.brief.place(row)} as for {highest}."
            )
            others = f" The same holds in {counted(low.height - 1, 'other segment')}." * (low.height > 1)
            evidence = (
                f"The ratio of the flag rates is {figure(row, 'ratio')}, which "
                f"is under the usual limit of four fifths.{others}"
            )
            yield Check(model, "unknown", claim, evidence, anchor=f"slice-{self.slices.index(row['slice'])}")

    def _clear_gaps(self, model: str) -> list[Row]:
        if self.gaps is None:
            return []
        tested = self.gaps.filter(IS_TRUSTED, model=model).drop_nulls("p_value")
        is_sure = pl.col("p_value") * tested.height < self.brief.risk
        return harmed(tested.filter(is_sure, ~pl.col("is_small"), pl.col("harm") >= _NOTABLE_GAP)).to_dicts()

    def _gap(self, row: Row) -> Check:
        """Whether a gap is a fault is a judgement that the data cannot make. It earns no tick."""
        brief, gap = self.brief, figure(row, "difference", signed=True)
        own, rest = (fixed(row[column], gap.digits) for column in ("estimate", "reference_estimate"))
        other = f"for {brief.segment(row['slice'], row['reference'])}" if row["slice"] in brief.against else "elsewhere"
        way, name = "higher" if row["difference"] > 0 else "lower", brief.in_sentence(row["metric"])
        claim = f"{brief.subject(row['model'])} has a {way} {name} where {brief.place(row)}."
        evidence = f"It is {own} there and {rest} {other}, a gap of {gap}."
        if row["follows_base_rate"]:
            evidence += other_base_rate(row["base_rate"], row["other_base_rate"])
        elif not brief.data.design.has_labels:
            evidence += " Without labels, nothing shows whether that is justified."
        return Check(row["model"], "unknown", claim, evidence, anchor=f"slice-{self.slices.index(row['slice'])}")


def harmed(gaps: pl.DataFrame) -> pl.DataFrame:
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
