"""Which classes does it get wrong, and what does it take them for?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import frames, matrix
from fourfold.display.labels import label_of
from fourfold.display.numbers import count, counted, figure, in_words, percent
from fourfold.display.text import visible
from fourfold.inputs.design import Feature
from fourfold.inputs.stacking import AVERAGES, MACRO
from fourfold.report.brief import Brief, listening
from fourfold.report.calibrated import Calibrated
from fourfold.report.checks import OF_ONE_MODEL, Check
from fourfold.report.gallery import Gallery
from fourfold.report.grading import IS_TRUSTED
from fourfold.report.privacy import Cuts
from fourfold.report.section import Section
from fourfold.report.sections.ranking import skill_of
from fourfold.report.tables import Digest, Notes, Row, grouped
from fourfold.report.thresholds import calibration_bins
from fourfold.tables.matrix import matrix_table

_MOST_LISTED, _FEWEST_LISTED, _PAIRS = 200, 25, 10
# A class is lost if its skill, from 0 to 1, is surely under the first, or under the second share of the typical one.
_LOST, _OF_THE_TYPICAL = 0.2, 0.4
# Two classes are confused if this share of their rows is swapped, and that is this many times the usual share.
_CONFUSED, _UNUSUAL = 0.2, 4
_IS_AVERAGE = pl.col("class").is_in(AVERAGES)


class Classes(Section):
    id, link, takes_all_classes = "classes", "Classes", True
    scope = "in any class"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return brief.has_classes and brief.data.design.has_labels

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
        data, self.cells, self.bins, self.calibrated = listening(brief.overall)[0], None, pl.DataFrame(), None
        names = [name for name in ("recall", "roc_auc") if brief.can(name)]
        self.strict = brief.probed(lambda each: each.view(by=[]), names, 1 - brief.risk / len(self.names) / len(names))
        self.strict = self.strict.filter(
            pl.col("class").is_in(self.names), pl.col("metric").is_in(names), pl.col("positives") > 0
        )
        if classes.picks and data.design.allows(Feature.CLASS_MATRIX):
            cells = matrix.with_shares(frames.collected(matrix_table, data))
            sizes = self.rates.select("model", "positives", actual="class").unique(["model", "actual"])
            self.cells = cells.join(sizes, ["model", "actual"], maintain_order="left").with_columns(
                rows=pl.col("share") * pl.col("positives")
            )
        if brief.top_label:
            top = listening(brief.top_label.view(by=[]))[0]
            self.bins, _ = calibration_bins(top, {each.model: Cuts(each, brief.min_cell) for each in top.samples()})
        if brief.can("brier"):
            self.calibrated = Calibrated(brief, self.bins)

    def shrink(self) -> bool:
        self.most, before = max(self.most // 2, _FEWEST_LISTED), self.most
        return self.most < before

    def drawn(self, model: str) -> pl.DataFrame:
        """Its matrix, with a count of zero in the cells that have too few rows to be shown."""
        assert self.cells is not None
        is_shown = pl.col("rows").round(6) >= self.brief.min_cell
        return self.cells.filter(model=model).with_columns(pl.col("count") * is_shown).drop("rows", "positives")

    def confusions(self, model: str) -> pl.DataFrame:
        wrong = self.drawn(model).filter(pl.col("actual") != pl.col("predicted"), pl.col("count") > 0)
        return wrong.sort("count", descending=True, maintain_order=True).head(_PAIRS)

    def checks(self, model: str) -> Iterator[Check]:
        own = self.strict.filter(model=model)
        estimate, upper = (
            pl.when(metric="recall").then(end).otherwise(2 * pl.col(end) - 1) for end in ("estimate", "upper")
        )
        is_lost = upper < pl.max_horizontal(_LOST, _OF_THE_TYPICAL * estimate.median().over("metric"))
        lost = (
            own.filter(IS_TRUSTED, is_lost)
            .sort(pl.col("metric") != "recall", "estimate", maintain_order=True)
            .unique("class", keep="first", maintain_order=True)
        )
        skill, pairs = self._skill(model), self._confused(model, lost["class"].to_list())
        yield from skill
        if lost.height:
            yield self._lost(model, lost.to_dicts())
        yield from pairs
        unsure = own.filter(
            ~(IS_TRUSTED & (pl.col("lower") >= pl.when(metric="recall").then(_LOST).otherwise(0.5))),
        )
        names = [visible(name) for name in unsure["class"].unique(maintain_order=True)]
        topic = (
            f"class {in_words(names, 4)}"
            if names
            else "that each is recognised" + ", pairs that are confused" * (self.cells is not None)
        )
        yield Check(model, "unknown" if names else "sound", topic=topic, about=("ranking", "decisions"))
        if self.calibrated and self.brief.data.scorings[model].has_probabilities:
            yield from self.calibrated.checks(model)
        for row in self.brief.ranked_classes(model).drop_nulls("estimate").head(not (lost.height or pairs)).to_dicts():
            mean = self.brief.of_classes(row["metric"]).filter(pl.col("class") == MACRO, model=model)
            name = self.brief.in_sentence(row["metric"], of_one_class=True)
            evidence = f"Its {name} there is {figure(row)}, and {figure(mean.row(0, named=True))} on average."
            claim = f"{self.brief.subject(model)} did worst on class {visible(row['class'])}."
            yield Check(model, "fact", claim, evidence + self._taken_for(model, row["class"]))

    def _fault(self, model: str, what: str, evidence: str, size: float) -> Check:
        claim = f"{self.brief.subject(model)} {what}."
        return Check(
            model, "fault", claim, evidence, about=OF_ONE_MODEL, size=size, cause="classes", explains=("calibration",)
        )

    def _lost(self, model: str, lost: list[Row]) -> Check:
        row, names = lost[0], in_words([visible(each["class"]) for each in lost], 4)
        if row["metric"] != "recall":
            return self._fault(
                model,
                f"can hardly recognise class {names}",
                f"Its ROC AUC for {visible(row['class'])} is {figure(row)}.",
                1,
            )
        evidence = (
            f"It finds {percent(row['estimate'], 0)} of the {counted(row['positives'], 'row')} "
            f"of class {visible(row['class'])}."
        )
        return self._fault(
            model,
            f"misses {'nearly all' if row['estimate'] < _LOST else 'most'} of class {names}",
            evidence + self._taken_for(model, row["class"]),
            1 - row["estimate"],
        )

    def _confused(self, model: str, lost: list[str]) -> list[Check]:
        """The pair that is swapped most, if that stands out. A lost class has its own finding."""
        if self.cells is None:
            return []
        one, other = pl.col("actual"), pl.col("predicted")
        cells = self.cells.filter(one != other, ~one.is_in(lost), ~other.is_in(lost), model=model)
        both_ways = cells.group_by(
            first=pl.min_horizontal(one, other), second=pl.max_horizontal(one, other), maintain_order=True
        )
        pairs = both_ways.agg(pl.sum("rows"), share=pl.sum("rows") / pl.sum("positives")).drop_nans()
        usual = (pl.sum("share") - pl.col("share")) / (pl.len() - 1)
        found = pairs.filter(
            pl.col("share") >= pl.max_horizontal(_CONFUSED, _UNUSUAL * usual), pl.col("rows") >= frames.FEWEST_ROWS
        )
        rows = found.sort("share", descending=True, maintain_order=True).to_dicts()
        names = [f"{visible(row['first'])} with {visible(row['second'])}" for row in rows]
        others = f" It also confuses {in_words(names[1:], 3)}." if names[1:] else ""
        return [
            self._fault(
                model,
                f"confuses class {names[0]}",
                f"It takes {percent(row['share'], 0)} of the rows of those two classes for the other one.{others}",
                row["share"],
            )
            for row in rows[:1]
        ]

    def _skill(self, model: str) -> list[Check]:
        """A fault, if the average shows one. Otherwise the checks of each class say more."""
        own, found = self.skill.filter(IS_TRUSTED, model=model).head(1), []
        for row in own.to_dicts():
            is_area, ends = row["metric"] == "roc_auc", pl.col("estimate", "lower", "upper")
            evidence = (
                f"Its {self.brief.in_sentence(row['metric'])} is {figure(row)}, where guessing gives {is_area / 2:g}."
            )
            found.append(skill_of(self.brief, model, own.with_columns(ends * 2 - 1 if is_area else ends), evidence, 0))
        return [each for each in found if each.result == "fault"]

    def _taken_for(self, model: str, name: str) -> str:
        if self.cells is None:
            return ""
        wrong = self.drawn(model).filter(pl.col("predicted") != name, pl.col("count") > 0, actual=name)
        return "".join(
            f" Its commonest mistake there is class {visible(row['predicted'])}, "
            f"in {percent(row['share'], 0)} of those rows."
            for row in wrong.sort("count", descending=True, maintain_order=True).head(1).to_dicts()
        )

    def chart(self, gallery: Gallery, model: str) -> tuple[int, str]:
        cells, names, caption = matrix.drawn_cells(self.drawn(model))
        return gallery.add(matrix.matrix(cells, gallery.canvas, names), exact=("count",)), caption

    def digest(self) -> Iterator[Digest]:
        brief = self.brief
        for model in brief.models:
            notes, of_model = Notes(), f" of {visible(model)}" * (len(brief.models) > 1)
            own = dict(grouped(self.rates.filter(model=model), "class"))
            tables = [own[(name,)].to_dicts() for name in brief.ranked_classes(model)["class"]]
            rows = [
                [
                    visible(each[0]["class"]),
                    count(each[0]["positives"]),
                    *(notes.after(figure(row), row["note"]) for row in each),
                ]
                for each in tables
            ]
            header = ["Class", "Rows", *(label_of(brief.named[row["metric"]]) for row in tables[0])]
            yield Digest(f"The classes{of_model}, the worst first", header, rows, 1, notes.lines())
            if self.cells is not None and (pairs := self.confusions(model).to_dicts()):
                rows = [
                    [visible(row["actual"]), visible(row["predicted"]), count(row["count"]), percent(row["share"])]
                    for row in pairs
                ]
                yield Digest(
                    f"The commonest mistakes{of_model}", ["Actual", "Predicted", "Count", "Share of the class"], rows, 2
                )


class Focus(Section):
    """Opens the sections that judge one class against the rest."""

    id = "focus"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return brief.focus is not None
