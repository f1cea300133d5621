"""Does it hold at every centre, and what should the next one expect?"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from fourfold.charts import spread
from fourfold.charts.text import visible
from fourfold.data.periods import periods
from fourfold.errors import listing
from fourfold.report.brief import Brief, trusted
from fourfold.report.findings import Answer
from fourfold.report.gallery import BOUNDED, Gallery, varied
from fourfold.report.numbers import Figure, counted, figure
from fourfold.report.section import Section
from fourfold.report.tables import Row

_FEWEST_CENTRES, _MOST_DRAWN, _FEWEST_DRAWN = 3, 40, 10
# A centre that loses less than this share of the pooled skill does about as well as the rest.
_NOTABLE_LOSS = 0.2
OF_TIME = re.compile(
    r"time|date|year|quarter|month|week|wk|day|hour|period|epoch|step|version|batch|release|cohort|yy|^t$",
    re.IGNORECASE,
)


def centre_columns(brief: Brief) -> list[str]:
    """The `by` columns whose values have no order. Whole numbers are ids, unless their column is named for a time."""

    def names_centres(values: pl.Series, name: str) -> bool:
        found = periods(values, name)
        is_id = values.dtype.is_integer() and not OF_TIME.search(name)
        return len(found.values) >= _FEWEST_CENTRES and (is_id or not (found.is_ordered or found.is_ambiguous))

    spec = brief.data.spec
    return [key for key in spec.own_by if names_centres(brief.data.rows.table[key].unique(), str(spec.name(key)))]


@dataclass(frozen=True)
class _Study:
    name: str
    each: pl.DataFrame
    pooled: pl.DataFrame
    # The lead metric at each centre, with intervals that hold for all centres at once.
    strict: pl.DataFrame


class Centres(Section):
    id, link, takes_all_classes = "centres", "Centres", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        return bool(centre_columns(brief))

    def __init__(self, brief: Brief) -> None:
        self.brief, self.most, columns = brief, _MOST_DRAWN, centre_columns(brief)
        self.studies = [self._study(key, len(columns)) for key in columns]

    def _study(self, key: str, studies: int) -> _Study:
        brief, data = self.brief, self.brief.data.view(by=[key])
        each = brief.headline(spread.of_each_centre(data, brief.metrics, key))
        strictly = brief.strictly(data, studies * each["segment"].n_unique())
        strict = brief.headline(spread.of_each_centre(strictly, [brief.named[brief.lead]], key))
        return _Study(str(data.spec.name(key)), each, brief.headline(spread.pooled(data, brief.metrics, key)), strict)

    def shrink(self) -> bool:
        self.most, before = max(self.most // 2, _FEWEST_DRAWN), self.most
        return self.most < before

    def answer(self, model: str) -> Iterator[Answer]:
        own = {"model": model, "metric": self.brief.lead}
        for study in self.studies:
            for pooled in study.pooled.filter(**own).to_dicts():
                yield self._answer(model, study, pooled, self.brief.estimates.filter(**own)["no_skill"].item())

    def _answer(self, model: str, study: _Study, pooled: Row, no_skill: float | None) -> Answer:
        brief, subject, name = self.brief, self.brief.subject(model), visible(study.name)
        metric, sign, new = brief.in_sentence(brief.lead), brief.sign(brief.lead), self.prediction(pooled)
        if not new.interval:
            return Answer(model, "unsure", f"{subject} has too few values of {name} with a {metric} to pool.")
        groups = counted(pooled["groups"], "group")
        evidence = f"Pooled over {groups}, its {metric} is {figure(pooled)}. For a new {name}, expect {new.interval}."
        each = study.each.filter(model=model, metric=brief.lead)
        judged = trusted(each).filter((pl.col("labelled") > 0) | (not brief.data.design.has_labels))["segment"]
        left_out = [visible(centre) for centre in each["segment"] if centre not in judged]
        evidence += f" There are too few labels or cases to judge {listing(left_out, 4)}." * bool(left_out)
        mean = pl.lit(pooled["estimate"])
        if not sign or no_skill is None or not pl.select(sign * (mean - no_skill) > 0).item():
            return Answer(model, "noted", f"{subject} was pooled over {name}.", evidence)

        def loss(value: pl.Expr) -> pl.Expr:
            return (mean - value) / (mean - no_skill)

        best_case, worst_case = ("upper", "lower")[::sign]
        broken = trusted(study.strict.filter(model=model)).with_columns(loss=loss(pl.col("estimate")))
        broken = broken.filter(loss(pl.col(best_case)) > 0, pl.col("loss") > _NOTABLE_LOSS)
        for worst in broken.sort("loss", descending=True, maintain_order=True).head(1).to_dicts():
            there = study.each.filter(model=model, metric=brief.lead, segment=worst["segment"]).row(0, named=True)
            others = f" and {counted(broken.height - 1, 'other')}" * (broken.height > 1)
            claim = f"{subject} does worse for {name}: {visible(worst['segment'])}{others}."
            return Answer(model, "off", claim, f"There it is {figure(there)}. {evidence}", min(worst["loss"], 1))
        if pl.select(loss(pl.lit(pooled[f"prediction_{worst_case}"])) < _NOTABLE_LOSS).item():
            if left_out:
                claim = f"{subject} does about as well for each {name} that can be judged, but not all can."
                return Answer(model, "unsure", claim, evidence)
            return Answer(model, "holds", f"{subject} does about as well for every {name}.", evidence)
        return Answer(model, "unsure", f"{subject} may do much worse for a new {name}.", evidence)

    @staticmethod
    def prediction(pooled: Row) -> Figure:
        return figure(pooled | {"lower": pooled["prediction_lower"], "upper": pooled["prediction_upper"]})

    def chart(self, gallery: Gallery, study: _Study) -> tuple[int, str]:
        table, caption = spread.forest_rows(study.each, study.pooled, self.most)
        chart = spread.forest(varied(table, "metric", self.brief.names), gallery.canvas, None)
        return gallery.add(chart, exact=(*BOUNDED, "overall")), caption
