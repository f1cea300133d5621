"""The first screen: what was evaluated, the verdicts of the rules, the findings and the metrics."""

from collections.abc import Iterator, Mapping
from itertools import islice

import polars as pl

from fourfold.charts.text import visible
from fourfold.inputs.scoring import Scoring
from fourfold.report.brief import Brief
from fourfold.report.numbers import beside, figure, flagging
from fourfold.report.section import MOST_OF_A_KIND, Finding, Section
from fourfold.report.sections.models import Models
from fourfold.report.tables import Row

_VERDICTS = ("fail", "undecided", "pass")
_SCALES = {"probability": "", "logit": "scores are logits", "raw": "scores are not probabilities"}


class Summary(Section):
    id, is_urgent = "summary", True

    def __init__(self, brief: Brief) -> None:
        self.brief, self.explained = brief, brief.names

    def flagged_when(self) -> tuple[str, str]:
        """The rule, and a remark on it."""
        data = self.brief.data
        rules = {model: _rule(scoring) for model, scoring in data.scorings.items()}
        if len(set(rules.values())) > 1:
            return "By model", "; ".join(f"{visible(model)}: {rule}" for model, rule in rules.items())
        scale = "scales differ by model" if isinstance(data.spec.scale, Mapping) else _SCALES[data.spec.scale]
        return rules[data.models[0]], "set by row or group" if self.brief.thresholds_vary else scale

    @staticmethod
    def worst(checks: pl.DataFrame) -> pl.DataFrame:
        """The checks that share the worst verdict among these."""
        return checks.filter(verdict=next(each for each in _VERDICTS if each in checks["verdict"]))

    def banner(self, checks: pl.DataFrame) -> tuple[str, str]:
        worst = self.worst(checks)
        verdict, hit, rules = worst["verdict"][0], worst["rule"].n_unique(), checks["rule"].n_unique()
        if verdict == "pass":
            return verdict, "The rule passes" if rules == 1 else f"All {rules} rules pass"
        one, many = ("fails", "fail") if verdict == "fail" else ("is undecided", "are undecided")
        return verdict, f"{'The rule' if rules == 1 else f'{hit} of {rules} rules'} {one if hit == 1 else many}"

    def findings(self) -> Iterator[Finding]:
        suspicions, words = self.brief.data.suspicions(), self.brief.data.spec.wording.of
        for each in suspicions:
            yield Finding("bad", visible(words(each.claim)), words(each.fix).replace("`", ""), "methods")
        misread = self.brief.best in [each.model for each in suspicions if each.kind != "id"]
        found = [self._against_no_skill(row) for row in self.brief.standings]
        if found and found[0] and found[0].tone == "good" and not (misread or Models.applies(self.brief)):
            yield found[0]
        yield from islice((each for each in reversed(found) if each and each.tone == "bad"), MOST_OF_A_KIND)

    def _against_no_skill(self, row: Row) -> Finding | None:
        brief, sign = self.brief, self.brief.sign(row["metric"])
        if not sign or None in (row["lower"], row["upper"], row["no_skill"]):
            return None
        margins = [sign * (end - row["no_skill"]) for end in brief.widened(row, "estimate", len(brief.models))]
        subject, shown, name = brief.subject(row["model"]), figure(row), brief.in_sentence(row["metric"])
        evidence = f"Its {name} is {shown}, where no skill gives {beside(row['no_skill'], shown.digits)}."
        if min(margins) > 0:
            return Finding("good", f"{subject} does better than no skill.", evidence, "methods")
        if max(margins) < 0:
            hint = f" Check that a {brief.data.spec.direction} score means positive." * (row["metric"] == "roc_auc")
            return Finding("bad", f"{subject} does worse than no skill.", evidence + hint, "methods")
        return Finding("bad", f"{subject} is not shown to beat no skill.", evidence, "methods")


def _rule(scoring: Scoring) -> str:
    if scoring.is_decision:
        return "decision is yes"
    if scoring.threshold is None:
        return "No threshold"
    return flagging(None if isinstance(scoring.threshold, pl.Expr) else scoring.oriented(scoring.threshold), scoring)
