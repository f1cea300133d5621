"""Do positives get the higher scores?"""

from collections.abc import Iterator

import polars as pl

from fourfold.display.numbers import figure, fixed, percent
from fourfold.report.brief import Brief
from fourfold.report.checks import OF_ONE_MODEL, Check
from fourfold.report.grading import why_untrusted
from fourfold.report.section import Section

_TOP_SHARES = tuple(lead / 10**power for power in range(6, 0, -1) for lead in (1, 2, 5))
_MOST_SHARES = 9
# Skill runs from 0 for chance to 1. It is a fault if surely under the first, or unproven and under the second.
_SLIGHT_SKILL, _LITTLE_SKILL = 0.1, 0.2


class Ranking(Section):
    id, link = "ranking", "Ranking"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(brief.curves)

    def __init__(self, brief: Brief) -> None:
        self.brief, self.areas = brief, brief.measured("roc_auc")
        # A share that holds only a few rows says nothing, and the rarer the positives the lower the shares that matter.
        least = max(10 / min(brief.estimates["rows"]), min(0.01, min(brief.curves["pr"]["no_skill"]) / 10))
        shares = [share for share in _TOP_SHARES if share >= least][:_MOST_SHARES] or _TOP_SHARES[-1:]
        # A cut never splits tied scores, so each line has the stop that comes nearest to its share.
        stops, rate = brief.thresholds.stops.drop_nulls(["precision", "recall"]), pl.col("flag_rate")
        nearest = pl.any_horizontal((rate / share).log().abs().rank("ordinal").over("model") == 1 for share in shares)
        self.top = stops.filter(nearest).with_columns(
            rows=pl.col("tp rows") + pl.col("fp rows"), lift=pl.col("recall") / rate
        )

    def checks(self, model: str) -> Iterator[Check]:
        brief, subject, own = self.brief, self.brief.subject(model), self.areas.filter(model=model)
        if brief.is_yes_or_no(model):
            yield skill_of_decisions(brief, model)
        elif brief.is_constant(model):
            yield _without_skill(
                model, f"{subject} gives every row the same score.", "It cannot tell positives from negatives.", 0.5
            )
        elif own["estimate"][0] is None:
            yield Check(model, "fact", f"{subject} has rows of one class only, so there is nothing to rank.")
        else:
            shown = figure(own.row(0, named=True))
            evidence = (
                f"It scores a positive above a negative in {percent(shown.value, 0)} of pairs, "
                "and guessing does so in 50%."
            )
            skill = own.with_columns(pl.col("estimate", "lower", "upper") * 2 - 1)
            yield skill_of(brief, model, skill, f"{evidence} That is a ROC AUC of {shown}.", _SLIGHT_SKILL)


def skill_of_decisions(brief: Brief, model: str) -> Check:
    """By Youden's J, which is 0 for chance however rare the positives are. Accuracy would prefer flagging nothing."""
    own = brief.measured("youden_j", "precision").filter(model=model)
    right = own.filter(metric="precision").row(0, named=True)
    if brief.is_constant(model) or not right["no_skill"] or right["estimate"] is None:
        return Check(model, "fact", f"{brief.subject(model)} tells no rows apart, so it has no skill to judge.")
    times = fixed(right["estimate"] / right["no_skill"], 1)
    evidence = f"Its precision is {figure(right)}, which is {times} times that of flagging at random."
    # A rule that flags few rows has a small J, and can be of great use all the same.
    return skill_of(brief, model, own.filter(metric="youden_j"), evidence, 0)


def skill_of(brief: Brief, model: str, skill: pl.DataFrame, evidence: str, slight: float) -> Check:
    subject = brief.subject(model)
    unsure = f"It is not certain that {brief.subject(model, False)} does better than guessing."
    if doubt := why_untrusted(skill):
        return Check(model, "unknown", unsure, f"{evidence} {doubt}", cause="no skill")
    estimate, lower, upper = skill.select("estimate", "lower", "upper").row(0)
    if upper < 0:
        claim = "does worse than guessing"
    elif lower > 0 and upper >= slight:
        return Check(model, "sound", f"{subject} does better than guessing.", evidence, "skill", ("ranking",))
    elif upper < _LITTLE_SKILL:
        claim = "barely beats guessing" if lower > 0 else "does no better than guessing"
    else:
        return Check(model, "unknown", unsure, f"{evidence} There are too few cases to tell.")
    return _without_skill(model, f"{subject} {claim}.", evidence, (1 - estimate) / 2)


def _without_skill(model: str, claim: str, evidence: str, size: float) -> Check:
    explains = ("calibration", "threshold", "classes")
    return Check(
        model,
        "fault",
        claim,
        evidence,
        about=OF_ONE_MODEL,
        kind="skill",
        size=size,
        cause="no skill",
        explains=explains,
    )
