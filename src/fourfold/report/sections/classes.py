"""Which classes does it get wrong, and what does it take them for?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import frames, matrix
from fourfold.charts.text import visible
from fourfold.inputs.stacking import AVERAGES, MACRO
from fourfold.metrics.catalog import BUILT_IN
from fourfold.report.brief import Brief, trusted
from fourfold.report.findings import TOO_FEW, Answer
from fourfold.report.gallery import Gallery
from fourfold.report.numbers import counted, figure, percent
from fourfold.report.section import Section
from fourfold.report.sections.ranking import skill_of
from fourfold.tables.matrix import matrix_table

_MOST_LISTED, _FEWEST_LISTED, _PAIRS = 200, 25, 10
# A class is lost if surely no more than this share of it is found.
_LOST = 0.2
_IS_AVERAGE = pl.col("class").is_in(AVERAGES)


class Classes(Section):
    id, link, takes_all_classes = "classes", "Classes", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        return brief.has_classes

    def __init__(self, brief: Brief) -> None:
        classes = brief.data.design.classes
        assert classes
        self.brief, self.names, self.most = brief, classes.names, _MOST_LISTED
        self.averages = brief.by_class.filter(_IS_AVERAGE)
        self.shown = [name for name in ("precision", "recall", "f1", "roc_auc") if brief.can(name)]
        self.explained = self.shown
        self.rates = brief.of_classes(*self.shown)
        # Youden's J is 0 for chance, however unequal the classes are.
        self.skill = brief.of_classes("roc_auc", "youden_j").filter(pl.col("class") == MACRO)
        strictly = brief.strictly(brief.overall, len(self.names))
        self.found = (
            frames.estimates(strictly, [BUILT_IN["recall"]]).filter(~_IS_AVERAGE) if brief.can("recall") else None
        )
        self.cells = matrix.with_shares(frames.collected(matrix_table, brief.overall)) if classes.picks else None

    def shrink(self) -> bool:
        self.most, before = max(self.most // 2, _FEWEST_LISTED), self.most
        return self.most < before

    def confusions(self, model: str) -> pl.DataFrame:
        assert self.cells is not None
        wrong = self.cells.filter(pl.col("actual") != pl.col("predicted"), pl.col("count") > 0, model=model)
        return wrong.sort("count", descending=True, maintain_order=True).head(_PAIRS)

    def answer(self, model: str) -> Iterator[Answer]:
        yield self._skill(model)
        ranked, subject = self.brief.ranked_classes(model), self.brief.subject(model)
        if self.found is not None:
            lost = trusted(self.found.filter(model=model)).filter(pl.col("upper") < _LOST).sort("estimate", "upper")
            for row in lost.head(1).to_dicts():
                others = f" and {counted(lost.height - 1, 'other')}" * (lost.height > 1)
                claim = f"{subject} misses nearly all of class {visible(row['class'])}{others}."
                evidence = f"It finds {percent(row['estimate'])} of its {counted(row['positives'], 'row')}."
                yield Answer(model, "off", claim, evidence + self._taken_for(model, row["class"]), 1 - row["estimate"])
                return
        for row in ranked.drop_nulls("estimate").head(1).to_dicts():
            mean = self.brief.of_classes(row["metric"]).filter(pl.col("class") == MACRO, model=model)
            name = self.brief.in_sentence(row["metric"], of_one_class=True)
            evidence = f"Its {name} there is {figure(row)}, and {figure(mean.row(0, named=True))} on average."
            claim = f"{subject} did worst on class {visible(row['class'])}."
            yield Answer(model, "noted", claim, evidence + self._taken_for(model, row["class"]))

    def _skill(self, model: str) -> Answer:
        own = self.skill.filter(model=model).drop_nulls("estimate").head(1)
        for row in own.to_dicts():
            is_area = row["metric"] == "roc_auc"
            name, chance = self.brief.in_sentence(row["metric"]), 0.5 if is_area else 0
            evidence = f"Its {name} is {figure(row)}, where no skill gives {chance}."
            ends = pl.col("estimate", "lower", "upper")
            return skill_of(self.brief, model, trusted(own).select(ends * 2 - 1 if is_area else ends), evidence, 0)
        return Answer(model, "unsure", f"{self.brief.subject(model)} cannot be set against no skill.", TOO_FEW)

    def _taken_for(self, model: str, name: str) -> str:
        if self.cells is None:
            return ""
        wrong = self.cells.filter(pl.col("predicted") != name, pl.col("count") > 0, model=model, actual=name)
        return "".join(
            f" It takes {percent(row['share'])} of that class for {visible(row['predicted'])}."
            for row in wrong.sort("count", descending=True, maintain_order=True).head(1).to_dicts()
        )

    def chart(self, gallery: Gallery) -> tuple[int, str]:
        assert self.cells is not None
        cells, names, caption = matrix.drawn_cells(self.cells.filter(model=self.brief.best))
        return gallery.add(matrix.matrix(cells, gallery.canvas, names), exact=("count",)), caption


class Focus(Section):
    """Opens the sections that judge one class against the rest."""

    id = "focus"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return brief.focus is not None
