"""Frames arranged into the rows and cells that the templates print."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fourfold.charts.text import visible
from fourfold.report.contents import Contents
from fourfold.report.explorer import flagging
from fourfold.report.numbers import counted, percent

Row = dict[str, Any]
_MOST_NOTES, _MOST_PLACES = 12, 3


def indexed(table: pl.DataFrame, *keys: str) -> dict[tuple[Any, ...], Row]:
    return {tuple(row[key] for key in keys): row for row in table.iter_rows(named=True)}


def grouped(table: pl.DataFrame, *keys: str) -> list[tuple[tuple[Any, ...], pl.DataFrame]]:
    return list(table.partition_by(*keys, as_dict=True, maintain_order=True).items())


def distinct(table: pl.DataFrame, column: str) -> list[Any]:
    return table[column].unique(maintain_order=True).to_list()


def models_in(sizes: Mapping[tuple[str, str], Row], segment: str, models: Sequence[str]) -> list[str]:
    """In long data, a model need not have rows in every segment."""
    return [model for model in models if (segment, model) in sizes]


@dataclass
class Notes:
    """The footnotes of one table, lettered as they are met."""

    letters: dict[str, str] = field(default_factory=dict)

    def mark(self, note: str | None) -> str:
        if note and note not in self.letters and len(self.letters) < _MOST_NOTES:
            self.letters[note] = chr(ord("a") + len(self.letters))
        return self.letters.get(note, "*") if note else ""


def for_readers(note: str) -> str:
    return textwrap.shorten(note, 400, placeholder="…")


def facts(contents: Contents) -> list[tuple[str, str, str]]:
    """What was evaluated: a term, its value and a remark."""
    setup, sizes = contents.setup, contents.estimates.unique("model", maintain_order=True)
    rows, positives = sizes["rows"], sizes["positives"]
    is_shared = sizes.select("rows", "positives").n_unique() == 1
    share = f"{percent(positives[0] / rows[0])} of rows" if is_shared else "by model"
    listed = [
        (
            "Rows",
            _span(rows),
            f"counted by {visible(setup.frequency)}" if setup.frequency else "" if is_shared else "by model",
        ),
        ("Positives", _span(positives), share),
        ("Flagged when", *_thresholds(contents)),
        ("Weights", visible(setup.weight) if setup.weight else "None", ""),
        ("Rows dropped", f"{setup.dropped:,}" if setup.dropped else "None", "for missing values" * bool(setup.dropped)),
    ]
    return listed + ([("Clusters", visible(setup.cluster), "")] if setup.cluster else [])


def _span(values: Iterable[int]) -> str:
    return "–".join(f"{value:,}" for value in sorted({min(values), max(values)}))


def _thresholds(contents: Contents) -> tuple[str, str]:
    setup = contents.setup
    sign = "≥" if setup.inclusive else ">"
    words = {"decision": "decision is yes", "varies": f"score {sign} its own threshold", None: "No threshold"}
    rules = {
        model: flagging(cut, setup.inclusive) if isinstance(cut, float) else words[cut]
        for model, cut in setup.thresholds.items()
    }
    if len(set(rules.values())) > 1:
        return "By model", "; ".join(f"{visible(model)}: {rule}" for model, rule in rules.items())
    scale = {"probability": "", "logit": "scores are logits", "raw": "scores are not probabilities"}[setup.scale]
    return rules[setup.models[0]], "set by row or group" if "varies" in setup.thresholds.values() else scale


@dataclass(frozen=True)
class Verdict:
    """One rule for one model, over all the groups and segments it was checked in."""

    rule: str
    model: str
    verdict: str
    summary: str
    examples: Sequence[Row]
    more: int


def verdicts(table: pl.DataFrame) -> list[Verdict]:
    found = []
    for (rule,), of_rule in grouped(table, "rule"):
        for (model,), checks in grouped(of_rule, "model"):
            verdict = next(each for each in ("fail", "undecided", "pass") if each in checks["verdict"])
            alike = checks.filter(verdict=verdict)
            examples = alike.head(_MOST_PLACES) if verdict != "pass" or checks.height == 1 else alike.filter(place="")
            summary = "" if checks.height == 1 else f"{alike.height:,} of {counted(checks.height, 'check')}"
            more = 0 if verdict == "pass" else alike.height - examples.height
            found.append(Verdict(rule, model, verdict, summary, examples.to_dicts(), more))
    return found


def overall_verdict(each: Sequence[Verdict]) -> tuple[str, str]:
    rules = {verdict.rule for verdict in each}
    for outcome, one, many in (("fail", "fails", "fail"), ("undecided", "is undecided", "are undecided")):
        if hit := {verdict.rule for verdict in each if verdict.verdict == outcome}:
            subject = "The rule" if len(rules) == 1 else f"{len(hit)} of {len(rules)} rules"
            return outcome, f"{subject} {one if len(hit) == 1 else many}"
    return "pass", "The rule passes" if len(rules) == 1 else f"All {len(rules)} rules pass"


def judged(contents: Contents, row: Mapping[str, Any], p: float | None) -> str:
    """Whether a difference is for the better, given its adjusted p-value."""
    if p is None or p >= contents.alpha or not row["difference"]:
        return ""
    direction = contents.meanings[row["metric"]].higher_is_better
    if direction is None:
        return "higher" if row["difference"] > 0 else "lower"
    return "better" if (row["difference"] > 0) == direction else "worse"
