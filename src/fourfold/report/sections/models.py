"""Which model is better?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import frames
from fourfold.charts.labels import label_of
from fourfold.charts.text import visible
from fourfold.inference.core.methods import ANALYTIC
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.report.brief import Brief, trusted
from fourfold.report.findings import TOO_FEW, Answer, Verdict
from fourfold.report.numbers import counted, figure
from fourfold.report.section import Section
from fourfold.report.tables import Digest, Notes, Row, grouped
from fourfold.tables.comparison import compare_table
from fourfold.tables.requests import usable

_ON_THE_SAME_ROWS = "On the same rows, the difference in"
_TURNED = {"difference": "difference", "lower": "upper", "upper": "lower"}


class Models(Section):
    id, link, takes_all_classes = "models", "Models", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        spec = brief.data.spec
        is_paired = not spec.design.is_tally and (not spec.design.is_long or "row id" in spec.inputs)
        return is_paired and len(brief.models) > 1 and bool(_differing(brief))

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        self.comparison = self._compared(_differing(brief), brief.reference)
        self.base = brief.reference or brief.best
        table = self._against_base().drop_nulls("difference")
        self.duels = {model: self._duel(table.filter(model=model)) for model in brief.models if model != self.base}
        # The best model is picked from all pairs; a reference is named beforehand.
        others = len(self.duels)
        self.tests = others if brief.reference else others * (others + 1) // 2

    def _against_base(self) -> pl.DataFrame:
        brief, table = self.brief, self.comparison
        if self.base in table["reference"]:
            return table
        if len(brief.models) == 2:
            return table.with_columns(model="reference", **{end: -pl.col(was) for end, was in _TURNED.items()})
        judging, scorings = [brief.named[name] for name in brief.judging], brief.data.scorings
        shared = {m.name: m for each in scorings.values() for m in usable(judging, each, scorings[self.base])[:1]}
        return self._compared(list(shared.values()), self.base) if shared else table

    def _compared(self, metrics: list[Metric[...]], reference: str | None) -> pl.DataFrame:
        return self.brief.headline(frames.collected(compare_table, self.brief.overall, metrics, reference, ANALYTIC))

    def _duel(self, table: pl.DataFrame) -> Row | None:
        """One model's difference from the base, in the first metric with a better direction that both have."""
        for name in self.brief.judging:
            for row in (own := table.filter(metric=name)).to_dicts():
                return row | {"gain": row["difference"] * self.brief.sign(name), "is_trusted": trusted(own).height}
        return None

    def _is_clear(self, row: Row) -> bool:
        return bool(row["is_trusted"]) and row["p_value"] is not None and row["p_value"] * self.tests < self.brief.alpha

    def _evidence(self, row: Row, opening: str) -> str:
        text = f"{opening} {self.brief.in_sentence(row['metric'])} is {figure(row, 'difference', signed=True)}."
        if not row["is_trusted"]:
            return (
                f"{text} {TOO_FEW if row['lower'] is not None else Notes.worded(row['note']) or 'It has no interval.'}"
            )
        if not self._is_clear(row) and not row["lower"] <= 0 <= row["upper"]:
            return f"{text} That could be chance, once {counted(self.tests, 'comparison')} are allowed for."
        return text

    def answer(self, model: str) -> Iterator[Answer]:
        own, base = visible(model), visible(self.base)
        if model == self.base:
            yield from self._standing()
        elif (row := self.duels[model]) is None:
            evidence = self.brief.uncounted or "They share no metric for which higher or lower is better."
            yield Answer(None, "moot", f"{own} cannot be ranked against {base}.", evidence)
        elif len(self.duels) > 1 or self.brief.reference:
            name, evidence = self.brief.in_sentence(row["metric"]), self._evidence(row, _ON_THE_SAME_ROWS)
            if not self._is_clear(row):
                yield Answer(model, "unsure", _unclear(row, name, own, base), evidence)
            elif row["gain"] > 0:
                yield Answer(model, "holds", f"{own} beats {base} on {name}.", evidence, 0.99)
            else:
                # One model must come second. That is a fault only against a reference that it was meant to match.
                # A rule on the change says how much may be lost, and has its own answer.
                is_ruled = (
                    self.brief.verdicts is not None and f"change({row['metric']})" in self.brief.verdicts["measure"]
                )
                verdict: Verdict = "off" if self.brief.reference and not is_ruled else "noted"
                # Set against a named model, it belongs on the first screen either way.
                about = None if self.brief.reference and is_ruled else model
                yield Answer(about, verdict, f"{own} trails {base} on {name}.", evidence, min(-2 * row["gain"], 1))

    def _standing(self) -> Iterator[Answer]:
        """The base against its closest rival, or against a rule that does better."""
        duels = [(model, row) for model, row in self.duels.items() if row]
        if not duels or self.base != self.brief.best:
            return
        rival, row = max(duels, key=lambda duel: (self._is_clear(duel[1]) == (duel[1]["gain"] > 0), duel[1]["gain"]))
        if self.brief.reference and len(self.duels) == 1 and self._is_clear(row):
            return
        base, other, name = visible(self.base), visible(rival), self.brief.in_sentence(row["metric"])
        if self._is_clear(row) and row["gain"] > 0:
            yield Answer(
                self.base, "noted", f"{other} beats {base} on {name}.", self._evidence(row, _ON_THE_SAME_ROWS), 1
            )
            return
        turned = {end: None if row[was] is None else -row[was] for end, was in _TURNED.items()}
        is_one = len(duels) == 1
        evidence = self._evidence(row | turned, _ON_THE_SAME_ROWS if is_one else f"Against {other}, the difference in")
        if self._is_clear(row):
            claim = f"beats {other} on {name}" if is_one else f"is the best of {len(duels) + 1} models, beyond chance"
            yield Answer(self.base, "holds", f"{base} {claim}.", evidence, 1)
        else:
            claim = f"{base} looks best, but is not clearly better than {other}."
            pair = _unclear(row, name, base, other)
            yield Answer(self.base, "unsure", pair if is_one else claim, evidence, 1)

    def judged(self, row: Row) -> str:
        """A row of the table in words. The lead metric is judged as in the answers, and the others among them all."""
        if row["p_value"] is None:
            return ""
        tests = self.tests if row["metric"] == self.brief.lead else max(self.tests, self.comparison["p_value"].count())
        is_corrected = row["p_value"] < self.brief.alpha <= row["p_value"] * tests
        unclear = "not clearly different" + f", given {tests} comparisons" * is_corrected
        return self.brief.judged(row, row["p_value"] * tests) or unclear

    def digest(self) -> Iterator[Digest]:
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


def _unclear(row: Row, metric: str, one: str, other: str) -> str:
    opening = (
        "No clear difference"
        if row["lower"] is not None or not row["difference"]
        else "There is no test of the difference"
    )
    return f"{opening} in {metric} between {one} and {other}."


def _differing(brief: Brief) -> list[Metric[...]]:
    return [metric for metric in brief.metrics if definition_of(metric).needs != "label"]
