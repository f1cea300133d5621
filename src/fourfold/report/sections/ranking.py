"""Do positives get the higher scores?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import frames
from fourfold.report.brief import Brief, trusted
from fourfold.report.findings import TOO_FEW, Answer
from fourfold.report.numbers import beside, figure, fixed
from fourfold.report.section import Section
from fourfold.tables.curves import top_k_table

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
        self.brief, data = brief, brief.overall
        # A share that holds only a few rows says nothing, and the rarer the positives the lower the shares that matter.
        least = max(10 / min(brief.estimates["rows"]), min(0.01, min(brief.curves["pr"]["no_skill"]) / 10))
        shares = [share for share in _TOP_SHARES if share >= least][:_MOST_SHARES] or _TOP_SHARES[-1:]
        table = frames.collected(top_k_table, data, None, shares)
        self.top = table.with_columns(share=pl.Series(list(shares) * table["model"].n_unique()))
        self.areas = brief.measured("roc_auc")

    def answer(self, model: str) -> Iterator[Answer]:
        brief, subject, own = self.brief, self.brief.subject(model), self.areas.filter(model=model)
        if brief.is_yes_or_no(model):
            yield skill_of_decisions(brief, model)
        elif brief.is_constant(model):
            claim = f"{subject} gives every row the same score."
            yield Answer(model, "off", claim, "It cannot tell positives from negatives.", 0.5, "skill")
        elif own["estimate"][0] is None:
            yield Answer(model, "moot", f"{subject} has rows of one class only, so there is nothing to rank.")
        else:
            shown = figure(own.row(0, named=True))
            evidence = f"Its ROC AUC is {shown}, where no skill gives {beside(0.5, shown.digits)}."
            skill = trusted(own).select(pl.col("estimate", "lower", "upper") * 2 - 1)
            yield skill_of(brief, model, skill, evidence, _SLIGHT_SKILL)


def skill_of_decisions(brief: Brief, model: str) -> Answer:
    """By Youden's J, which is 0 for chance however rare the positives are. Accuracy would prefer flagging nothing."""
    own = brief.measured("youden_j", "precision").filter(model=model)
    right = own.filter(metric="precision").row(0, named=True)
    if brief.is_constant(model) or not right["no_skill"] or right["estimate"] is None:
        return Answer(model, "moot", f"{brief.subject(model)} tells no rows apart, so it has no skill to judge.")
    times = fixed(right["estimate"] / right["no_skill"], 1)
    evidence = f"Its precision is {figure(right)}, which is {times} times that of flagging at random."
    # A rule that flags few rows has a small J, and can be of great use all the same.
    return skill_of(brief, model, trusted(own.filter(metric="youden_j")), evidence, 0)


def skill_of(brief: Brief, model: str, skill: pl.DataFrame, evidence: str, slight: float) -> Answer:
    subject = brief.subject(model)
    unsure = f"{subject} has too few cases to tell whether it beats no skill."
    if skill.is_empty():
        return Answer(model, "unsure", unsure, f"{evidence} {TOO_FEW}")
    estimate, lower, upper = skill.select("estimate", "lower", "upper").row(0)
    if upper < 0:
        claim = "does worse than no skill"
    elif lower > 0 and upper >= slight:
        return Answer(model, "holds", f"{subject} does better than no skill.", evidence)
    elif upper < _LITTLE_SKILL:
        claim = "barely beats no skill" if lower > 0 else "is not shown to beat no skill"
    else:
        return Answer(model, "unsure", unsure, evidence)
    return Answer(model, "off", f"{subject} {claim}.", evidence, (1 - estimate) / 2, "skill")
