"""The same checks for segments, centres and periods: is the model notably worse in one than it is in the others?"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

import polars as pl

from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.data.sample import Memo
from fourfold.display.numbers import figure, fixed, in_words, percent
from fourfold.display.text import visible
from fourfold.report.brief import Brief, listening
from fourfold.report.checks import Check
from fourfold.report.grading import (
    CALIBRATION,
    IN_ONE_PLACE,
    IS_TRUSTED,
    OVERALL,
    diagnosis,
    example,
    graded,
    is_one_class,
    miscalibration,
    shows_faults,
)
from fourfold.report.tables import Row, distinct, grouped
from fourfold.tables.reliability import calibration_table

LOOK_THERE = "Find out what is different there before you rely on it."
_MOST_NAMED = 3
_NEARLY_ALL = 0.8
_FAMILY = ("model", "class", "metric", "slice")
# Shares of positives that differ by this factor can open a gap in most metrics by themselves.
_OTHER_BASE_RATE = 1.2


class Places:
    """Those of the `slices`, or else the values of one `by` column. Each has a `slice` and a `segment` either way."""

    def __init__(self, brief: Brief, risk: float, slices: Sequence[str] = (), by: str | None = None) -> None:
        self.brief, self._slices, self._by = brief, slices, by
        self.estimates = self._named(brief.probed(self._arranged, brief.probes, None))
        self._bins = Memo()
        self.sizes = brief.headline(self.estimates).unique(["model", "slice", "segment"], maintain_order=True)

        def again(suspects: pl.DataFrame, tests: int) -> pl.DataFrame:
            tables = (
                brief.probed(partial(self._of_one, model, name), distinct(own, "metric"), 1 - risk / tests)
                for (model, name), own in grouped(suspects, "model", "slice")
            )
            return self._named(pl.concat(tables, how="diagonal_relaxed"))

        table = self.estimates.with_columns(is_fault=shows_faults(brief))
        is_shown = pl.col("metric").is_in(brief.judging) & brief.is_headline
        table = table.filter(pl.col("is_fault") | is_shown).filter(pl.col("estimate").is_not_null().any().over(_FAMILY))
        # What the better places are sure to reach, so that a majority of bad ones cannot set the standard.
        is_guide = IS_TRUSTED & ~pl.col("is_small")
        reached = pl.col("at_worst").filter(is_guide).quantile(0.75, "higher")
        usual = pl.max_horizontal(
            reached, pl.when(is_guide.sum() > 4).then(pl.col("worth").filter(is_guide).quantile(0.25))
        )
        notable = pl.when("is_fault").then(pl.col("metric").replace_strict(IN_ONE_PLACE, default=None))
        self.graded = graded(brief, table, usual.over(_FAMILY), notable, again)

    def _arranged(self, data: Dataset) -> Dataset:
        return data.view(by=[self._by]) if self._by else data.view(by=[], slices=self._slices, overall=False)

    def _named(self, table: pl.DataFrame) -> pl.DataFrame:
        if self._by is None:
            return table
        named = table.with_columns(
            slice=pl.lit(self.brief.data.by_names[self._by]), segment=segment_names(table, [self._by])
        )
        return named.select("slice", "segment", *table.columns)

    def _of_one(self, model: str, name: str, data: Dataset) -> Dataset:
        """Arranged, with one model in the places of one slice."""
        own = self._arranged(data) if self._by else data.view(by=[], slices=[name], overall=False)
        return own.of_models(lambda each: each == model)

    def shown(self, folds: Literal["mean", "pooled"] = "mean") -> pl.DataFrame:
        """The page's metrics in each place."""
        brief, table = self.brief, self.estimates
        if brief.data.design.folds and folds == "mean":
            table = self._named(frames.estimates(self._arranged(brief.data), brief.with_flag_rate))
        return brief.headline(brief.discreet(table))

    def faults(self, model: str) -> list[Row]:
        """One for each place that has any, the largest first, with all of that place's as `together`."""
        own = self.graded.filter("is_fault", pl.col("labelled") >= self.brief.min_cell, model=model, result="fault")
        places = (table.to_dicts() for _, table in grouped(own, "slice", "segment"))
        return sorted(
            (diagnosis(self.brief, rows) | {"together": rows} for rows in places), key=lambda row: -row["loss"]
        )

    def fault(self, row: Row, where: str, others: Sequence[str] = ()) -> Check:
        """`where` completes the claim, and `others` names further places with such a fault."""
        brief, model = self.brief, row["model"]
        if row["metric"] in CALIBRATION:
            own = [each for each in row["together"] if each["metric"] in CALIBRATION and each["class"] == row["class"]]
            what, evidence = miscalibration(own), self.example(row)
        else:
            what, evidence = worse_at(row, row["loss"]), self._against_the_others(row)
        evidence += f" It also has such a fault in {in_words(others, 4)}." if others else ""
        explains = ["skill", "no skill"] * (row["metric"] not in CALIBRATION) + [
            "calibration"
        ] * self.is_calibrated_elsewhere(row)
        about = tuple({brief.aspect(each["metric"]): None for each in row["together"]})
        claim = f"{brief.subject(model)} {what} {where}."
        return Check(
            model,
            "fault",
            claim,
            evidence,
            about=about,
            size=row["loss"],
            cause=where,
            explains=tuple(explains),
            advice=LOOK_THERE,
        )

    def example(self, row: Row) -> str:
        """Of how the probabilities are wrong in that row's place."""
        own = row["model"], row["slice"]

        def bins(data: Dataset) -> pl.DataFrame:
            return frames.collected(calibration_table, listening(self._of_one(*own, data))[0], 5, "quantile")

        table = self._bins.recall(own, lambda: self._named(self.brief.of_views(bins)))
        keys = (pl.col(key).eq_missing(row[key]) for key in ("model", "class", "segment"))
        return example(table.filter(keys), row["class"], self.brief.min_cell)

    def _against_the_others(self, row: Row) -> str:
        family = self.graded.filter(pl.col(key).eq_missing(row[key]) for key in _FAMILY)
        others, shown = family.filter(pl.col("result") != "fault").select(pl.median("estimate")).item(), figure(row)
        if is_one_class(row) and row["metric"] == "recall":
            return (
                f"It finds {percent(row['estimate'], 0)} of that class there, "
                f"and typically {percent(others, 0)} elsewhere."
            )
        name = self.brief.in_sentence(row["metric"], is_one_class(row))
        return f"Its {name} is {shown} there, and typically {fixed(others, shown.digits)} elsewhere."

    def is_calibrated_elsewhere(self, row: Row, beyond: pl.Expr | None = None) -> bool:
        """Whether the typical place without a fault is calibrated, so that the faults account for that of all rows."""
        own = self.graded.filter(model=row["model"], slice=row["slice"])
        is_spared = ~(pl.col("is_fault") & (pl.col("result") == "fault")).any().over("segment")
        others = own.filter(is_spared if beyond is None else beyond).filter(
            "is_trusted", pl.col("metric").is_in(CALIBRATION)
        )
        typical = others.group_by("class", "metric").agg(pl.median("estimate"), is_off=pl.col("at_best").median() < 1)
        is_notable = (pl.col("estimate") - 1).abs() >= pl.col("metric").replace_strict(OVERALL, return_dtype=pl.Float64)
        return others.height > 0 and typical.filter("is_off", is_notable).is_empty()

    def difference(self, model: str, where: Callable[[Row], str]) -> Iterator[Check]:
        """The largest sure loss in a metric that follows the mix of cases too. It earns no tick, and is no fault."""
        own = self.graded.filter(~pl.col("is_fault"), ~pl.col("is_small"), model=model, result="fault")
        for row in (
            own.sort(~pl.col("metric").is_in(self.brief.featured), -pl.col("loss"), maintain_order=True)
            .head(1)
            .to_dicts()
        ):
            way, name = (
                "lower" if self.brief.sign(row["metric"]) > 0 else "higher",
                self.brief.in_sentence(row["metric"]),
            )
            usual = (
                self.graded.filter(model=model, slice=row["slice"], metric=row["metric"])
                .select(pl.median("share"))
                .item()
            )
            evidence = self._against_the_others(row) + other_base_rate(row["share"], usual)
            yield Check(model, "unknown", f"{self.brief.subject(model)} has a {way} {name} {where(row)}.", evidence)

    def topics(self, model: str, noun: str) -> Iterator[Check]:
        """For each metric, whether every place had the rows to rule a fault out."""
        own, every = self.graded.filter(model=model), self.sizes.filter(model=model).height
        doubted = own.filter(pl.col("result") != "sound").select("metric", "slice", "segment")
        listed = doubted.unique(maintain_order=True).rows_by_key("metric")
        for metric in distinct(own, "metric"):
            unsure = listed.get(metric, [])
            names = in_words([self.brief.segment(*place) for place in unsure[:_MOST_NAMED]] or [""])
            where = names if len(unsure) <= _MOST_NAMED else f"{len(unsure):,} of {every:,} {noun}"
            topic = self.brief.topic(metric) + f" (for {where})" * bool(len(unsure))
            yield Check(model, "unknown" if len(unsure) else "sound", topic=topic, about=(self.brief.aspect(metric),))
        if own.is_empty():
            yield Check(model, "unknown", topic=f"any of the {noun}, since no metric can be judged there")


def worse_at(row: Row, loss: float) -> str:
    """Completes "The model ...", for the loss of this share of its skill."""
    is_gone = loss >= _NEARLY_ALL
    if is_one_class(row) and row["metric"] == "recall":
        return f"misses {'nearly all' if is_gone else 'more'} of class {visible(row['class'])}"
    what = "telling positives from negatives" if row["class"] is None else "telling the classes apart"
    what = f"recognising class {visible(row['class'])}" if is_one_class(row) else what
    return f"{'fails' if is_gone else 'is worse'} at {what}"


def other_base_rate(here: float | None, elsewhere: float | None) -> str:
    if not (here and elsewhere) or max(here, elsewhere) < _OTHER_BASE_RATE * min(here, elsewhere):
        return ""
    rates = f"{percent(here, 0)} against {percent(elsewhere, 0)}"
    return f" The share of positives differs too, {rates}, which may explain some or all of the gap. Review it."
