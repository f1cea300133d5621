"""The first screen: what was evaluated, the verdicts of the rules, the findings and the metrics."""

import math
from collections.abc import Iterator, Mapping

import polars as pl

from fourfold.charts.labels import label_of
from fourfold.charts.text import visible
from fourfold.inference.notes import has_kind
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.stacking import WHOLE
from fourfold.report.brief import MANY_DROPPED, Brief
from fourfold.report.findings import ASSUMPTION, Answer, Kind
from fourfold.report.numbers import count, counted, figure, flagging, percent, span
from fourfold.report.section import Section
from fourfold.report.sections.models import Models
from fourfold.report.tables import Digest, Notes, Row, grouped
from fourfold.report.verdicts import VERDICTS

_SCALES = {"probability": "", "logit": "scores are logits", "raw": "scores are not probabilities"}


class Summary(Section):
    id, takes_all_classes = "summary", True

    def __init__(self, brief: Brief) -> None:
        self.brief, self.explained = brief, brief.names

    def flagged_when(self) -> tuple[str, str]:
        """The rule, and a remark on it."""
        data = self.brief.data
        if data.design.classes and data.design.classes.picks:
            return "highest score", "among the classes"
        rules = {model: _rule(scoring) for model, scoring in data.scorings.items()}
        if len(set(rules.values())) > 1:
            return "By model", "; ".join(f"{visible(model)}: {rule}" for model, rule in rules.items())
        scale = "scales differ by model" if isinstance(data.spec.scale, Mapping) else _SCALES[data.spec.scale]
        return rules[data.models[0]], "set by row or group" if self.brief.thresholds_vary else scale

    def averaging(self) -> str:
        """How the headline metrics sum up classes and folds."""
        brief, said = self.brief, ["Each is the mean over folds."] * bool(self.brief.data.design.folds)
        if brief.has_classes:
            whole = brief.estimates.filter(pl.col("class") == WHOLE)["metric"].unique(maintain_order=True)
            others = f"; {', '.join(map(brief.in_sentence, whole))}: of all classes at once" * bool(len(whole))
            said.insert(0, f"Metrics are macro averages over the classes{others}.")
        return " ".join(said)

    @staticmethod
    def worst(checks: pl.DataFrame) -> pl.DataFrame:
        """The checks that share the worst verdict among these."""
        return checks.filter(verdict=next(each for each in VERDICTS if each in checks["verdict"]))

    def banner(self, checks: pl.DataFrame) -> tuple[str, str]:
        worst = self.worst(checks)
        verdict, hit, rules = worst["verdict"][0], worst["rule"].n_unique(), checks["rule"].n_unique()
        if verdict in ("pass", "skipped") and (unjudged := rules - hit * (verdict == "pass")):
            return "skipped", f"{counted(unjudged, 'rule')} had no group large enough to judge"
        if verdict == "pass":
            return verdict, "The rule passes" if rules == 1 else f"All {rules} rules pass"
        one, many = ("fails", "fail") if verdict == "fail" else ("is undecided", "are undecided")
        return verdict, f"{'The rule' if rules == 1 else f'{hit} of {rules} rules'} {one if hit == 1 else many}"

    def answer(self, model: str) -> Iterator[Answer]:
        """Was the task read rightly, and are the rules kept?"""
        brief, words = self.brief, self.brief.data.spec.wording.of
        for each in brief.data.suspicions():
            claim, fix = visible(words(each.claim)), words(each.fix).replace("`", "")
            # Rows pooled over time rank backwards too if the scores turned round on the way, which is a change.
            kind: Kind = "skill" if each.kind == "backwards" else "input"
            yield Answer(None if each.kind == "id" else each.model, "off", claim, fix, 1, kind)
        for absent, positives in (("positives", 0), ("negatives", brief.estimates["labelled"])):
            if (brief.estimates["positives"] == positives).fill_null(False).all():
                evidence = "Metrics that need both classes are undefined."
                yield Answer(None, "off", f"There are no {absent}.", evidence, kind="input")
        yield from self._lacking_labels()
        if brief.verdicts is not None:
            yield from self._broken_rules(model, brief.verdicts.filter(model=model, verdict="fail"))
        if brief.judging and len(brief.standings) > 1 and model == brief.best and not Models.applies(brief):
            claim = f"{visible(model)} has the best {brief.in_sentence(brief.lead)}, which may be chance."
            yield Answer(model, "unsure", claim, "Without the same rows for each, the models cannot be tested.")

    def _lacking_labels(self) -> Iterator[Answer]:
        data = self.brief.data
        if not data.design.has_labels:
            claim = "Without labels, nothing here shows whether the predictions are right."
            yield Answer(None, "unsure", claim, "The page tells what is flagged, and where that differs or moves.", 1)
        elif (share := self.brief.share_dropped) >= MANY_DROPPED:
            claim = f"{percent(share, 0)} of the rows were dropped for missing values."
            evidence = "The results hold only if those rows are like the others."
            yield Answer(None, "unsure", claim, evidence, 1)

    def _broken_rules(self, model: str, failed: pl.DataFrame) -> Iterator[Answer]:
        for row in failed.head(1).to_dicts():
            where = f"for {visible(row['place'])}" if row["place"] else "overall"
            claim = f"{self.brief.subject(model)} breaks the rule {visible(row['rule'])} {where}."
            more = f" That is the worst of {counted(failed.height, 'failed check')}." * (failed.height > 1)
            base = visible(self.brief.reference or self.brief.models[0])
            what = f"Its difference from {base}" if row["measure"].startswith("change(") else "It"
            is_estimated = has_kind(row["note"], "estimated", "borrowed")
            evidence = f"{what} is {'estimated at ' * is_estimated}{self.value(row)}.{more}"
            yield Answer(model, "off", claim, evidence, 1 / (row["rank"] + 1), "rule", "rules")

    def digest(self) -> Iterator[Digest]:
        brief, notes = self.brief, Notes()
        if brief.verdicts is not None:
            checks = brief.verdicts.filter((pl.col("verdict") != "pass") | (pl.col("place") == ""))
            rows = [
                [
                    row["verdict"],
                    row["rule"],
                    visible(row["model"]),
                    visible(row["place"] or "overall"),
                    self.value(row),
                ]
                for row in checks.iter_rows(named=True)
            ]
            tally = ", ".join(
                f"{size:,} {name}"
                for name, size in brief.verdicts["verdict"].rle().struct.unnest().select("value", "len").rows()
            )
            if rows:
                yield Digest("Rules", ["Verdict", "Rule", "Model", "Where", "Value"], rows, 4, [f"Checks: {tally}."])
        rows = [
            [label_of(brief.named[name]), *(notes.after(figure(row), row["note"]) for row in own.to_dicts())]
            for (name,), own in grouped(brief.estimates, "metric")
        ]
        yield Digest("Metrics", ["Metric", *map(visible, brief.models)], rows, 1, notes.lines())

    @staticmethod
    def value(check: Row) -> str:
        """With enough digits to be told from the bound."""
        if check["estimate"] is None:
            return "undefined"
        if check["measure"] in ("rows", "positives"):
            return count(check["estimate"])
        distance = abs(check["estimate"] - check["bound"])
        least = min(math.ceil(-math.log10(distance)), 9) if 1e-12 < distance < 1 else 0
        return str(figure(check, signed=check["measure"].startswith("change("), least=least))


def preamble(brief: Brief) -> Iterator[str]:
    """What was evaluated, in plain sentences."""
    spec, dropped = brief.data.spec, brief.data.dropped_count
    rule, remark = Summary(brief).flagged_when()
    facts = [f"Rows: {span(brief.estimates['rows'])}"]
    if spec.design.classes:
        facts.append(f"classes: {len(spec.design.classes.names):,}")
    elif spec.design.has_labels:
        facts += [f"labelled: {span(brief.estimates['labelled'])}"] * spec.design.estimates_labels
        facts.append(f"positives: {span(brief.estimates['positives'])}")
    facts += [f"flagged when: {rule}" + f" ({remark})" * bool(remark)]
    facts += [f"{role}: {visible(name)}" for role in ("weight", "cluster") if (name := spec.name(role))]
    facts += [f"weighted to a prevalence of {percent(spec.design.prevalence)}"] * (spec.design.prevalence is not None)
    yield "; ".join(facts + [f"rows dropped for missing values: {dropped:,}"] * bool(dropped)) + "."
    if averaging := Summary(brief).averaging():
        yield averaging
    if brief.estimates["is_estimated"].any():
        yield f"Partly estimated. {ASSUMPTION}"
    if spec.design.digits:
        yield f"These results are approximate: the tally pooled scores to {counted(spec.design.digits, 'digit')}."
    if brief.verdicts is not None:
        yield f"{Summary(brief).banner(brief.verdicts)[1]}."


def _rule(scoring: Scoring) -> str:
    if scoring.is_decision:
        return "decision is yes"
    if scoring.threshold is None:
        return "No threshold"
    return flagging(None if isinstance(scoring.threshold, pl.Expr) else scoring.oriented(scoring.threshold), scoring)
