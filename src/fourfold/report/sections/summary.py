"""The first screen: what was evaluated, the verdicts of the rules, the findings and the metrics."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from fourfold.cached import cached_property
from fourfold.charts import frames
from fourfold.data.periods import periods
from fourfold.display.labels import label_of
from fourfold.display.numbers import count, counted, digits_to_tell, figure, flag_rule, percent, span
from fourfold.display.text import visible
from fourfold.errors import say
from fourfold.inference.notes import has_kind
from fourfold.inputs.stacking import WHOLE
from fourfold.metrics.derived import coverage
from fourfold.report.brief import Brief
from fourfold.report.checks import ASSUMPTION, EVERY_ASPECT, Check, Kind
from fourfold.report.request import POOLED_FOLDS
from fourfold.report.section import Section
from fourfold.report.sections.models import Models
from fourfold.report.tables import Digest, Notes, Row, grouped
from fourfold.report.verdicts import VERDICTS

_MANY_DROPPED = 0.1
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
        rules = {model: flag_rule(scoring) for model, scoring in data.scorings.items()}
        if len(set(rules.values())) > 1:
            return "By model", "; ".join(f"{visible(model)}: {rule}" for model, rule in rules.items())
        scale = "scales differ by model" if isinstance(data.spec.scale, Mapping) else _SCALES[data.spec.scale]
        return rules[data.models[0]], "set by row or group" if self.brief.thresholds_vary else scale

    def by_columns(self) -> dict[str, str]:
        """What each `by` column was taken for."""
        request, names = self.brief.request, self.brief.data.by_names
        kinds = {"Time": request.time, "Centres": request.centres}
        return {kind: ", ".join(visible(names[key]) for key in keys) for kind, keys in kinds.items() if keys}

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
        if verdict == "pass" and (skipped := checks.filter(verdict="skipped").height):
            passed = f"{checks.height - skipped:,} of {checks.height:,} checks pass"
            return "skipped", f"{passed}, and {skipped:,} {'was' if skipped == 1 else 'were'} skipped as too small"
        if verdict == "pass":
            return verdict, "The rule passes" if rules == 1 else f"All {rules} rules pass"
        one, many = ("fails", "fail") if verdict == "fail" else ("is undecided", "are undecided")
        return verdict, f"{'The rule' if rules == 1 else f'{hit} of {rules} rules'} {one if hit == 1 else many}"

    def checks(self, model: str) -> Iterator[Check]:
        """Was the task read rightly, and are the rules kept? Only what is amiss gets a line."""
        brief = self.brief
        yield from self._misreadings()
        yield from self._limits(model)
        if brief.verdicts is not None:
            yield from self._broken_rules(model, brief.verdicts.filter(model=model, verdict="fail"))
        if brief.judging and len(brief.standings) > 1 and model == brief.best and not Models.applies(brief):
            claim = f"{visible(model)} has the best {brief.in_sentence(brief.lead)}, which may be chance."
            why = "Without the same rows for each, the models cannot be tested."
            yield Check(model, "unknown", claim, why, about=("models",))

    def _misreadings(self) -> Iterator[Check]:
        brief, words = self.brief, self.brief.data.spec.wording.of
        for each in brief.data.suspicions():
            claim, fix = visible(words(each.claim)), words(each.fix).replace("`", "")
            # Rows pooled over time rank backwards too if the scores turned round on the way, which is a change.
            kind: Kind = "skill" if each.kind == "backwards" else "input"
            model, explains = None if each.kind == "id" else each.model, ("no skill", "calibration", "threshold")
            yield Check(
                model,
                "fault",
                claim,
                fix,
                about=EVERY_ASPECT,
                kind=kind,
                size=1,
                cause=kind,
                explains=explains * (kind == "skill"),
            )
        for absent, positives in (("positives", 0), ("negatives", brief.estimates["labelled"])):
            if (brief.estimates["positives"] == positives).fill_null(False).all():
                evidence = "Metrics that need both classes are undefined."
                yield Check(None, "fault", f"There are no {absent}.", evidence, about=EVERY_ASPECT, kind="input")
        for key in brief.request.folds:
            claim, _, fix = words(say(POOLED_FOLDS, name=brief.data.by_names[key])).replace("`", "").rpartition(". ")
            yield Check(None, "fault", visible(f"{claim}."), fix, about=EVERY_ASPECT, kind="input")

    def _limits(self, model: str) -> Iterator[Check]:
        """What the rows cannot show, and what they owe to a proxy."""
        brief, design = self.brief, self.brief.data.design
        if not design.has_labels:
            claim = "Without labels, nothing here shows whether the predictions are right."
            yield Check(
                None, "unknown", claim, "The page tells what is flagged, and where that differs or moves.", kind="input"
            )
        if (share := self.dropped / (self.dropped + max(brief.estimates["rows"]))) >= _MANY_DROPPED:
            claim = f"{percent(share, 0)} of the rows were dropped for lack of {self.lacking}."
            yield Check(
                None, "unknown", claim, "The results hold only if those rows are like the others.", kind="input"
            )
        if design.abstain:
            shares = brief.headline(frames.estimates(brief.overall, [coverage], None))
            share, least = shares.filter(model=model)["estimate"].item(), shares.sort("estimate").row(0, named=True)
            how = (
                "Refusals count as wrong decisions."
                if design.abstain == "wrong"
                else "Its metrics are for those rows alone."
            )
            if least["estimate"] < share:
                how += f" {visible(least['model'])} answers the fewest, {percent(least['estimate'])}."
            yield Check(model, "fact", f"{brief.subject(model)} answers {percent(share)} of the rows.", how)
        if design.has_proxy and model == brief.best:
            yield from self._proxy(model)

    def _proxy(self, model: str) -> Iterator[Check]:
        brief = self.brief
        unaided = replace(brief.overall, prepare=lambda each: each.with_rows(each.rows.drop("proxy")))
        tables = brief.estimates, brief.headline(frames.estimates(unaided, [brief.named[brief.lead]]))
        aided, alone = (each.filter(model=model, metric=brief.lead).row(0, named=True) for each in tables)
        if None not in (aided["lower"], alone["lower"]):
            gain = 1 - (aided["upper"] - aided["lower"]) / (alone["upper"] - alone["lower"])
            effect = (
                f"makes the interval of {brief.in_sentence(brief.lead)} {percent(gain, 0)} narrower"
                if gain >= 0.05
                else "adds little to the true labels"
            )
            claim = f"The proxy {visible(str(brief.data.spec.name('proxy')))} {effect}."
            yield Check(None, "fact", claim, f"The estimate is {figure(aided)} with it, and {figure(alone)} without.")

    @cached_property
    def dropped(self) -> int:
        """How many rows one model lost, at most."""
        data = self.brief.overall.with_unlabelled()
        return max(
            (max(lost.groups["lost"], default=0) for each in data.models if (lost := data.dropped_from(each))),
            default=0,
        )

    @property
    def lacking(self) -> str:
        rows, names = self.brief.data.rows.dropped, {"label": "labels", "score": "scores"}
        columns = (column for column in rows if column.name.partition(" ")[0] in names)
        found = {
            names[each.name.partition(" ")[0]]: None
            for each in columns
            if each.has_nulls() or (each.dtype.is_float() and each.is_nan().any())
        }
        return (
            " or ".join(name for name in found if name != "labels" or not self.brief.data.design.estimates_labels)
            or "a value"
        )

    def _broken_rules(self, model: str, failed: pl.DataFrame) -> Iterator[Check]:
        brief = self.brief
        for row in failed.head(1).to_dicts():
            where = f"for {visible(row['place'])}" if row["place"] else "overall"
            claim = f"{brief.subject(model)} breaks the rule {visible(row['rule'])} {where}."
            base = visible(brief.reference or brief.models[0])
            what = f"Its difference from {base}" if row["measure"].startswith("change(") else "The value"
            evidence = f"{what} is {'estimated at ' * has_kind(row['note'], 'estimated', 'borrowed')}{self.value(row)}."
            if row["measure"].startswith(("gap(", "ratio(")) and not row["is_hidden"]:
                evidence += f" {Notes.worded(row['note'])}"
            evidence += f" That is the worst of {counted(failed.height, 'failed check')}." * (failed.height > 1)
            for key in brief.request.time[: failed.height > 1]:
                places = periods(failed[key], brief.data.by_names[key]).places(failed[key])
                if (first := places.arg_min()) is not None:
                    evidence += f" The first is for {visible(failed['place'][first])}."
            about = tuple(dict.fromkeys(failed["aspect"]))
            yield Check(
                model, "fault", claim, evidence, about=about, kind="rule", size=1 / (row["rank"] + 1), anchor="rules"
            )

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
            return "hidden" if check["is_hidden"] else "undefined"
        if check["measure"] in ("rows", "positives"):
            return count(check["estimate"])
        least = digits_to_tell(check["estimate"], check["bound"])
        return str(figure(check, signed=check["measure"].startswith("change("), least=least))


def preamble(brief: Brief) -> Iterator[str]:
    """What was evaluated, in plain sentences."""
    spec, dropped = brief.data.spec, Summary(brief).dropped
    rule, remark = Summary(brief).flagged_when()
    facts = [f"Rows: {span(brief.estimates['rows'])}"]
    if spec.design.classes:
        facts.append(f"classes: {len(spec.design.classes.names):,}")
    elif spec.design.has_labels:
        facts += [f"labelled: {span(brief.estimates['labelled'])}"] * spec.design.estimates_labels
        facts.append(f"positives: {span(brief.estimates['positives'])}")
    facts += [f"flagged when: {rule}" + f" ({remark})" * bool(remark)]
    facts += [f"{role}: {visible(name)}" for role in ("weight", "cluster") if (name := spec.name(role))]
    facts += [f"{kind.lower()}: {names}" for kind, names in Summary(brief).by_columns().items()]
    facts += [f"weighted to a prevalence of {percent(spec.design.prevalence)}"] * (spec.design.prevalence is not None)
    yield "; ".join(facts + [f"rows dropped for lack of {Summary(brief).lacking}: {dropped:,}"] * bool(dropped)) + "."
    if averaging := Summary(brief).averaging():
        yield averaging
    if brief.estimates["is_estimated"].any():
        yield f"Partly estimated. {ASSUMPTION}"
    if spec.design.digits:
        yield f"These results are approximate: the tally pooled scores to {counted(spec.design.digits, 'digit')}."
    if brief.verdicts is not None:
        yield f"{Summary(brief).banner(brief.verdicts)[1]}."
