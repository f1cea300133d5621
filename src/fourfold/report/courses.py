"""One model's checks over time. Of all that went wrong in the same periods, one finding names the cause."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from fourfold.display.numbers import counted, figure, fixed, in_words, percent
from fourfold.display.text import visible
from fourfold.report.checks import OF_ONE_MODEL, Check
from fourfold.report.grading import CALIBRATION, IN_ONE_PLACE, diagnosis, is_one_class, miscalibration
from fourfold.report.history import History, Spell
from fourfold.report.places import worse_at
from fourfold.report.tables import Row, distinct
from fourfold.tables.drift import SCORE_COLUMN

# With fewer periods, even a large lasting change would often go unseen.
_ENOUGH_PERIODS = 6


class Course:
    def __init__(self, history: History, model: str, sizes: pl.DataFrame) -> None:
        """`sizes` has the `rows` of each period, labelled or not."""
        self.history, self.brief, self.model, self.subject = history, history.brief, model, history.brief.subject(model)
        self.spells, self._sizes = (
            history.spells(model),
            history.placed(sizes.filter(model=model), history.column).drop_nulls("place"),
        )
        self._place = dict(self._sizes.select("at", "place").rows())
        # The metric and the parts of the latest fault that could be split by segment, and the periods that are told of.
        self.cause: tuple[str, pl.DataFrame] | None = None
        self._told: set[int] = set()
        self.checks = [each for find in (self._unscored, self._worsened, self._moved, self._drifted) for each in find()]
        self.checks += self._otherwise()

    @property
    def _gains(self) -> list[Row]:
        """The lasting changes for the better in the lead metric."""
        own = self.history.changes.filter(model=self.model, metric=self.brief.lead).to_dicts()
        return [row for row in own if self.brief.judging and row["now"] > row["was"] and not is_one_class(row)]

    def _when(self, row: Row) -> str:
        return f"{visible(self.history.name)} {visible(row['at'])}"

    def _fault(
        self, claim: str, evidence: str, size: float, places: Sequence[int], explains: Sequence[str] = ()
    ) -> Check:
        """One that lasts until now comes before any that has ended."""
        self._told.update(places)
        size = size / 2 + 0.5 * (len(self.history.order.values) - 1 in places)
        return Check(
            self.model, "fault", claim, evidence, about=OF_ONE_MODEL, kind="change", size=size, explains=tuple(explains)
        )

    def _unscored(self) -> Iterator[Check]:
        if empty := self._sizes.filter(rows=0).sort("place").to_dicts():
            others = f" So it was in {counted(len(empty) - 1, 'earlier period')}." * (len(empty) > 1)
            claim = f"{self.subject} has no scores in {self._when(empty[-1])}."
            yield self._fault(
                claim, f"Every row there lacks one, and was dropped.{others}", 1, [row["place"] for row in empty]
            )

    def _worsened(self) -> Iterator[Check]:
        """Lasting changes for the worse, and single bad periods; the latest first."""
        brief = self.brief
        spells = [each for each in self.spells if each.first["is_fault"] or each.first["metric"] in brief.judging]
        # For a sound model too, most metrics move with the share of positives.
        if brief.data.scorings[self.model].has_probabilities and any(
            each.first["metric"] == "prevalence" for each in self.spells
        ):
            spells = [each for each in spells if each.first["is_fault"]]
        strays = {
            self._place[row["segment"]]: row
            for row in self.history.places.faults(self.model)
            if row["segment"] in self._place
        }
        # Periods before the model was ever good are no decline.
        first_good = min(set(self._place.values()) - set(strays), default=0)
        for place in sorted(
            {*(each.places[-1] for each in spells), *(each for each in strays if each > first_good)}, reverse=True
        ):
            if place in self._told:
                continue
            rows: list[Row] = [
                each.first | {"loss": each.size, "spell": each} for each in spells if place in each.places
            ]
            best = diagnosis(
                brief,
                [*rows, *([strays[place]] if place in strays and not any(row["is_fault"] for row in rows) else [])],
            )
            yield (
                self._lasting(best["spell"], [row["spell"] for row in rows])
                if "spell" in best
                else self._stray(strays, place)
            )

    def _lasting(self, spell: Spell, together: Sequence[Spell]) -> Check:
        history, first, subject = self.history, spell.first, self.subject
        name = self.brief.in_sentence(first["metric"], is_one_class(first))
        step, way = figure(first, "difference", signed=True), "rose" if first["difference"] > 0 else "fell"
        before, after = (fixed(value, step.digits) for value in (first["before"], spell.deepest["after"]))
        when = f"from {self._when(first)} " + (f"until {visible(spell.steps[-1]['at'])}" if spell.has_ended else "on")
        if first["metric"] in CALIBRATION:
            own = (
                each.deepest
                for each in together
                if each.first["metric"] in CALIBRATION and each.first["class"] == first["class"]
            )
            claim = f"{subject} {miscalibration([row | {'estimate': row['after']} for row in own])} {when}."
        else:
            claim = f"{subject} {worse_at(first, spell.size) if first['is_fault'] else 'does worse'} {when}."
        evidence = (
            f"Its {name} {way} from {before} to {after}, and has {'since' if spell.has_ended else 'not'} come back."
        )
        if first["metric"] in CALIBRATION:
            evidence = (
                f"{history.places.example(spell.deepest | {'slice': history.name, 'segment': spell.deepest['at']})} "
                f"{evidence}"
            )
        if slide := history.slide(spell):
            of_class = f" on class {visible(first['class'])}" if is_one_class(first) else ""
            claim = f"{subject} has been getting worse{of_class} since about {self._when(slide[0])}."
            still = "rising" if way == "rose" else "falling"
            evidence = (
                f"Its {name} was {before}, is {figure(slide[1])} in {self._when(slide[1])}, and is still {still}."
            )
        lost = (
            each.first for each in together if each.first["metric"] == "recall" and each.size >= IN_ONE_PLACE["recall"]
        )
        if others := [visible(row["class"]) for row in lost if is_one_class(row) and row["class"] != first["class"]]:
            evidence += f" It also misses more of class {in_words(others, 4)}."
        told = {*self._told, *spell.places}
        self._told.update(place for each in together for place in each.places)
        why, where = self._why(range(spell.calm_since, first["place"]), spell.places)
        calm = pl.col("segment").is_in([at for at, place in self._place.items() if place not in told])
        is_local = history.places.is_calibrated_elsewhere({"model": self.model, "slice": history.name}, calm)
        explains = ["skill", "no skill", "classes", *["calibration"] * is_local, *where]
        found = self._fault(claim, evidence + why, spell.size, spell.places, explains)
        return replace(found, advice="Find out what changed then. The other figures mix the time before and after.")

    def _stray(self, strays: dict[int, Row], last: int) -> Check:
        start = last
        while start - 1 in strays and start - 1 not in self._told:
            start -= 1
        run = range(start, last + 1)
        when = (
            f"in {visible(self.history.name)} "
            f"{' to '.join(dict.fromkeys(visible(strays[end]['segment']) for end in (start, last)))}"
        )
        others = [
            place
            for place in sorted(strays, reverse=True)
            if place
            not in {
                *run,
                *self._told,
                *(each for spell in self.spells if spell.first["is_fault"] for each in spell.places),
            }
        ]
        found = self.history.places.fault(
            max((strays[place] for place in run), key=lambda row: row["loss"]),
            when,
            [visible(strays[each]["segment"]) for each in others],
        )
        why, where = self._why(sorted(set(range(start)) - set(strays)), run)
        return self._fault(found.claim, found.evidence + why, found.size, [*run, *others], [*found.explains, *where])

    def _why(self, calm: Sequence[int], during: Sequence[int]) -> tuple[str, list[str]]:
        """Where the latest fault arose, in words and as causes. A loss shows more kinds of fault than a rate does."""
        names = [
            name
            for name in ("log_loss", "accuracy", *self.brief.judging)
            if name in self.brief.judging and not self.cause
        ]
        found = ((name, self.history.explanation(self.model, name, calm, during)) for name in names)
        if (
            not (cause := next(((name, parts) for name, parts in found if parts is not None), None))
            or cause[1].is_empty()
        ):
            return "", []
        self.cause, parts, place = cause, cause[1], self.brief.place
        mixes = parts.with_columns(total=pl.col("mix").sum().over("slice")).sort("total", "mix", maintain_order=True)
        if (mixed := mixes.row(-1, named=True))["total"] > 0.5:
            return (
                f" Most of that comes from a new mix of {visible(mixed['slice'])}, "
                "and not from more errors within each.",
                [],
            )
        top = parts.sort(pl.col("within") - pl.col("rows"), maintain_order=True).row(-1, named=True)
        if top["within"] - top["rows"] < 0.25:
            return " The change is spread over the segments.", []
        # Segments of two slices can each hold nearly all of it only if they share it.
        also = parts.filter(pl.col("slice") != top["slice"], pl.col("within") - pl.col("rows") >= 0.25)
        rows = [top, *also.filter(pl.col("within") + top["within"] >= 1.7).top_k(1, by="within").to_dicts()]
        causes = [f"where {' and '.join(map(place, each))}" for each in (rows, rows[::-1], *([row] for row in rows))]
        return f" {percent(min(min(row['within'] for row in rows), 1), 0)} of the change arose {causes[0]}.", causes

    def _moved(self) -> Iterator[Check]:
        """The flag rate needs no label, so it raises the same alarm however many labels there are."""
        moves = [
            each for each in self.spells if each.first["metric"] == "flag_rate" and self._told.isdisjoint(each.places)
        ]
        for spell in sorted(moves, key=lambda each: (each.has_ended, -each.size))[:1]:
            first, before, after = spell.first, spell.first["before"], spell.deepest["after"]
            what = f"class {visible(first['class'])} " if is_one_class(first) else ""
            when = f"from {self._when(first)} " + (
                f"until {visible(spell.steps[-1]['at'])}" if spell.has_ended else "on"
            )
            claim = f"{self.subject} flags {what}{'more' if after > before else 'less'} often {when}."
            evidence = (
                f"It flagged {percent(before)} of the rows before, "
                f"and {percent(after)} {'meanwhile' if spell.has_ended else 'since'}. {self._harm(spell.places)}"
            )
            yield self._fault(claim, evidence, spell.size / 2, spell.places)

    def _harm(self, places: Sequence[int]) -> str:
        if any(each.first["metric"] == "prevalence" and set(each.places) & set(places) for each in self.spells):
            return "The share of positives changed too, which may account for it."
        if any(row["place"] in places for row in self._gains):
            return "It also got better then, so this may be intended."
        return "The labels do not show whether that does harm, so check what changed in its inputs."

    def _drifted(self) -> Iterator[Check]:
        own = self.history.drift.filter(model=self.model)
        scores = own.filter("has_drifted", ~pl.col("place").is_in(list(self._told)), column=SCORE_COLUMN)
        for first in scores.head(1).to_dicts():
            inputs = own.filter("has_drifted", pl.col("column") != SCORE_COLUMN, pl.col("place") >= first["place"])
            evidence = (
                f"They differ from the first period’s in {counted(scores.height, 'period')}, "
                f"with a PSI of up to {fixed(max(scores['psi']), 2)}."
            )
            evidence += (
                f" So does the mix of {in_words([*map(visible, distinct(inputs, 'column'))], 3)}."
                if inputs.height
                else ""
            )
            claim = f"The scores of {self.brief.subject(self.model, False)} drifted in {self._when(first)}."
            yield self._fault(
                claim, f"{evidence} {self._harm(scores['place'].to_list())}", 0.01, scores["place"].to_list()
            )

    def _otherwise(self) -> Iterator[Check]:
        """What is no fault, and what was checked."""
        brief, history, model = self.brief, self.history, self.model
        for row in self._gains[-1:] if not any(each.explains for each in self.checks) else ():
            before, after, _ = step_figures(row)
            yield Check(
                model,
                "fact",
                f"{self.subject} got better in {self._when(row)}.",
                f"Its {brief.in_sentence(brief.lead)} went from {before} to {after}.",
            )
        if not self.checks:
            yield from history.places.difference(
                model, lambda row: f"in {visible(history.name)} {visible(row['segment'])}"
            )
        is_long = len(history.order.values) >= _ENOUGH_PERIODS
        yield Check(
            model,
            "sound" if is_long else "unknown",
            topic="lasting changes" + f" (under {_ENOUGH_PERIODS} periods)" * (not is_long),
        )
        yield Check(model, "sound", topic="drift of the scores")
        if brief.data.design.has_labels:
            yield from history.places.topics(model, "periods")
        else:
            yield Check(model, "unknown", topic="anything that needs labels")


def step_figures(change: Row) -> list[str]:
    difference = figure(change, "difference", signed=True)
    return [*(fixed(change[name], difference.digits) for name in ("before", "after")), str(difference)]
