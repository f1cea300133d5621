"""Which model is better?"""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from fourfold.charts import frames, standings
from fourfold.display.labels import label_of
from fourfold.display.numbers import figure, in_words
from fourfold.display.text import visible
from fourfold.inference.core.methods import ANALYTIC
from fourfold.inference.notes import has_kind
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.report.brief import Brief
from fourfold.report.checks import Check, Result
from fourfold.report.gallery import BOUNDED, Gallery
from fourfold.report.section import Section
from fourfold.report.tables import Digest, Notes, Row, grouped
from fourfold.tables.comparison import compare_table
from fourfold.tables.leaderboard import leaderboard_table

_TURNED = {"difference": "difference", "lower": "upper", "upper": "lower"}
_BEYOND_CHANCE = "and the difference is too large to be chance"


class Models(Section):
    id, link, takes_all_classes = "models", "Models", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        spec = brief.data.spec
        is_paired = not spec.design.is_tally and (not spec.design.is_long or "row id" in spec.inputs)
        return is_paired and len(brief.models) > 1 and bool(_differing(brief))

    def __init__(self, brief: Brief) -> None:
        self.brief, self.chosen, count = brief, brief.best, len(brief.models)
        # The first metric that has a better direction, and a value for every model.
        known = brief.estimates.drop_nulls("estimate")["metric"].to_list()
        self.lead = next((name for name in brief.judging if known.count(name) == count), None)
        self.board = None
        if self.lead and count > 2:
            self.board = brief.headline(frames.collected(leaderboard_table, brief.overall, brief.named[self.lead]))
            self.chosen = self.board["model"][0]
        self.comparison = self._compared(brief.reference or (self.chosen if count > 2 else None))
        # The best model is picked from all pairs; a reference is named beforehand.
        self.tests = count - 1 if brief.reference else count * (count - 1) // 2
        if count == 2:
            rows, (second, first) = self.comparison.to_dicts(), self.comparison.select("model", "reference").row(0)
            verdicts = [self.judged(row) for row in sorted(rows, key=lambda row: row["metric"] != self.lead)]
            clear = next((each for each in verdicts if each in ("better", "worse")), None)
            self.chosen = second if brief.reference or clear == "better" else first if clear else self.chosen

    def _compared(self, reference: str | None) -> pl.DataFrame:
        brief = self.brief
        return brief.headline(frames.collected(compare_table, brief.overall, _differing(brief), reference, ANALYTIC))

    def _duels(self) -> dict[str, list[Row]]:
        """For each other model, the chosen one's differences from it in the metrics that have a better direction."""
        table = self.comparison
        if self.chosen not in table["reference"] and self.board is not None:
            table = self._compared(self.chosen)
        if self.chosen in table["reference"]:
            table = table.with_columns(reference="model", **{end: -pl.col(was) for end, was in _TURNED.items()})
        table = table.filter(pl.col("metric").is_in(self.brief.judging)).drop_nulls("difference")
        return {rival: own.to_dicts() for (rival,), own in grouped(table, "reference")}

    def _names(self, rows: Iterable[Row], verdict: str) -> list[str]:
        return [self.brief.in_sentence(row["metric"]) for row in rows if self.judged(row) == verdict]

    def _difference(self, rows: Sequence[Row]) -> str:
        """In the lead metric, unless only others differ clearly."""
        first = sorted(rows, key=lambda row: (self.judged(row) not in ("better", "worse"), row["metric"] != self.lead))
        for row in first[:1]:
            doubt = (
                ""
                if row["p_value"] is not None and not has_kind(row["note"], "doubtful", "biased")
                else f" {Notes.worded(row['note'])}"
            )
            return (
                f"On the same rows, the difference in {self.brief.in_sentence(row['metric'])} "
                f"is {figure(row, 'difference', signed=True)}.{doubt}"
            )
        return ""

    def checks(self, model: str) -> Iterator[Check]:
        brief, own = self.brief, self.comparison.filter(model=model).to_dicts()
        is_ruled = brief.verdicts is not None and "models" in brief.verdicts["aspect"]
        is_behind = any(self.judged(row) == "worse" and row["metric"] == self.lead for row in own)
        # One model must come second. That is a fault only against a named one, unless a rule says how much it may lose.
        if brief.reference and is_behind and not is_ruled:
            claim = f"{visible(model)} is worse than {visible(brief.reference)}, {_BEYOND_CHANCE}."
            yield Check(model, "fault", claim, self._difference(own), about=("models",), size=1)
        elif model == self.chosen:
            result, claim, evidence = self._answer(self._duels())
            yield Check(model, result, claim, evidence, "the models", ("models",))

    def _answer(self, duels: dict[str, list[Row]]) -> tuple[Result, str, str]:
        if self.brief.request.folds:
            return "unknown", "The models cannot be compared until the folds are named as such.", ""
        if not self.lead or not duels:
            return (
                "unknown",
                "The models cannot be ranked.",
                "They share no metric for which higher or lower is better.",
            )
        return self._of_two(*next(iter(duels.items()))) if self.board is None else self._of_many(self.board, duels)

    def _of_two(self, rival: str, rows: list[Row]) -> tuple[Result, str, str]:
        one, other, lead = visible(self.chosen), visible(rival), self.brief.in_sentence(str(self.lead))
        (wins, losses), evidence = (self._names(rows, each) for each in ("better", "worse")), self._difference(rows)
        if wins and losses:
            claim = f"{one} is better than {other} in {len(wins)} of {len(rows)} metrics, and worse in {len(losses)}."
            return (
                "unknown",
                claim,
                f"It is better in {in_words(wins)}, and worse in {in_words(losses)}. "
                "Choose by the metric that matters to you.",
            )
        if losses:
            return "fact", f"{one} is worse than {other} in {in_words(losses, 3)}.", evidence
        if lead in wins:
            tally = f" It is clearly better in {len(wins)} of {len(rows)} metrics, and worse in none." * (len(rows) > 1)
            return "sound", f"{one} is better than {other}, {_BEYOND_CHANCE}.", evidence + tally
        if wins:
            return (
                "fact",
                f"{one} and {other} are not clearly different in {lead}, but {one} is better in {in_words(wins, 3)}.",
                evidence,
            )
        is_tested = any(row["p_value"] is not None for row in rows)
        return (
            "unknown",
            f"There is no {'clear difference' if is_tested else 'test of the difference'} between {one} and {other}.",
            evidence,
        )

    def _of_many(self, board: pl.DataFrame, duels: dict[str, list[Row]]) -> tuple[Result, str, str]:
        one, second, lead = visible(self.chosen), board["model"][1], self.brief.in_sentence(str(self.lead))
        contenders = [visible(name) for name in board.filter(pl.col("may_be_best").fill_null(True))["model"]]
        margin = self._difference([row for row in duels.get(second, []) if row["metric"] == self.lead])
        evidence = f"The runner-up in {lead} is {visible(second)}. {margin}"
        if len(contenders) > 1:
            return (
                "unknown",
                f"Of {board.height} models, any of {in_words(contenders, 6)} may be the best in {lead}.",
                f"{one} leads. {evidence}",
            )
        if ahead := [
            f"{visible(rival)} is better in {in_words(names, 3)}"
            for rival, rows in duels.items()
            if (names := self._names(rows, "worse"))
        ]:
            return (
                "unknown",
                f"{one} is the best of {board.height} models in {lead}, but not in every metric.",
                f"{'; '.join(ahead[:3])}.",
            )
        return "sound", f"{one} is the best of {board.height} models, and its lead is too large to be chance.", evidence

    def judged(self, row: Row) -> str:
        """A difference in words. The lead metric is judged among the pairs of models, and the others among them all."""
        if row["p_value"] is None or self.brief.request.folds:
            return ""
        tests = self.tests if row["metric"] == self.lead else max(self.tests, self.comparison["p_value"].count())
        is_corrected = row["p_value"] < self.brief.alpha <= row["p_value"] * tests
        unclear = "not clearly different" + f", given {tests} comparisons" * is_corrected
        return self.brief.judged(row, row["p_value"] * tests) or unclear

    def chart(self, gallery: Gallery) -> int:
        assert self.board is not None
        table = self.board.drop_nulls("estimate").select("model", *BOUNDED, "behind", "may_be_best", "note")
        return gallery.add(standings.leaderboard(table, gallery.canvas, None), exact=BOUNDED)

    def digest(self) -> Iterator[Digest]:
        if self.board is not None:
            rows = [
                [visible(row["model"]), "yes" if row["may_be_best"] else "no", str(figure(row))]
                for row in self.board.to_dicts()
            ]
            yield Digest(
                "Leaderboard", ["Model", "May be the best", label_of(self.brief.named[str(self.lead)])], rows, 2
            )
        for (model, reference), table in grouped(self.comparison, "model", "reference"):
            notes = Notes()
            rows = [
                [
                    label_of(self.brief.named[row["metric"]]),
                    self.judged(row),
                    notes.after(figure(row, "difference", signed=True), row["note"]),
                ]
                for row in table.iter_rows(named=True)
            ]
            heading = f"{visible(model)} minus {visible(reference)}"
            yield Digest(heading, ["Metric", "Verdict", "Difference"], rows, 2, notes.lines())


def _differing(brief: Brief) -> list[Metric[...]]:
    return [metric for metric in brief.metrics if definition_of(metric).needs != "label"]
