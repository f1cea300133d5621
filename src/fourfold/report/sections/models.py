"""Which model is better?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import frames
from fourfold.charts.text import visible
from fourfold.inference.measure import ANALYTIC
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.report.brief import Brief
from fourfold.report.numbers import figure
from fourfold.report.section import MOST_OF_A_KIND, Finding, Section
from fourfold.tables.comparison import compare_table


class Models(Section):
    id, link, is_urgent = "models", "Models", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        spec = brief.data.spec
        is_paired = not spec.is_tally and (not spec.is_long or "row id" in spec.inputs)
        return is_paired and len(brief.models) > 1 and bool(_differing(brief))

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        self.comparison = frames.held(compare_table, brief.overall, _differing(brief), brief.reference, ANALYTIC)

    def findings(self) -> Iterator[Finding]:
        lead = self.brief.lead
        if not (sign := self.brief.sign(lead)):
            return
        tested = self.comparison.filter(metric=lead).drop_nulls(["difference", "p_value"])
        name = self.brief.in_sentence(lead)
        for row in tested.sort(pl.col("difference") * -sign, maintain_order=True).head(MOST_OF_A_KIND).to_dicts():
            model, reference = visible(row["model"]), visible(row["reference"])
            evidence = f"On the same rows, the difference in {name} is {figure(row, 'difference', signed=True)}."
            if row["p_value"] * tested.height >= self.brief.alpha:
                claim = f"No clear difference in {name} between {model} and {reference}."
                yield Finding("neutral", claim, evidence, "models")
            elif row["difference"] * sign > 0:
                yield Finding("good", f"{model} beats {reference} on {name}.", evidence, "models")
            else:
                yield Finding("bad", f"{model} trails {reference} on {name}.", evidence, "models")


def _differing(brief: Brief) -> list[Metric[...]]:
    return [metric for metric in brief.metrics if definition_of(metric).needs != "label"]
