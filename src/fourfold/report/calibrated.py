"""The checks of calibration on all the rows: of the level, the slope, each bin, and probabilities of 0 and 1."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from fourfold.cached import cached_property
from fourfold.charts import frames
from fourfold.display.numbers import counted, figure, in_words, percent
from fourfold.inputs.stacking import AVERAGES
from fourfold.report.brief import TOP_LABEL, Brief, listening
from fourfold.report.checks import Check
from fourfold.report.grading import (
    CALIBRATION,
    IN_ONE_PLACE,
    LEVEL,
    OVERALL,
    example,
    graded,
    is_one_class,
    miscalibration,
)
from fourfold.report.tables import Row, distinct, grouped
from fourfold.tables.reliability import calibration_table

# A bin is notably off by this difference; or by this ratio, if that misplaces this share of the rarer class.
_BIN_GAP, _BIN_RATIO, _BIN_SHARE = 0.05, 1.25, 0.01
# The bins are sound if together they misplace under this share of it.
_SOUND_SHARE = 0.1
# Rounding to two decimals leaves fewer wrong certainties than this.
_WRONG_CERTAINTIES = 0.01
_CERTAIN = [0, math.ulp(0), math.nextafter(1, 0), 1]


class Calibrated:
    """Of a binary problem, or of each class and the top label. `bins` are those of the one that is drawn."""

    def __init__(self, brief: Brief, bins: pl.DataFrame) -> None:
        self.brief, self.bins, self._drawn = brief, bins, TOP_LABEL if brief.has_classes else None
        self._binary = listening((brief.top_label or brief.data).view(by=[]))[0]

        def measured(names: Sequence[str], tests: int = 0) -> pl.DataFrame:
            level = 1 - brief.risk / 2 / tests if tests else None
            table = brief.probed(lambda data: data.view(by=[]), names, level).filter(
                pl.col("metric").is_in(CALIBRATION)
            )
            return table.filter(~pl.col("class").is_in(AVERAGES).fill_null(False))

        def again(suspects: pl.DataFrame, tests: int) -> pl.DataFrame:
            return measured(distinct(suspects, "metric"), tests)

        margins = (pl.col("metric").replace_strict(each, default=None) for each in (OVERALL, IN_ONE_PLACE))
        notable = pl.when(pl.col("class").eq_missing(self._drawn)).then(next(margins)).otherwise(next(margins))
        self.graded = graded(brief, measured(CALIBRATION), pl.lit(1.0), notable, again)

    def _strictly(self, bins: object, tests: int) -> pl.DataFrame:
        data = replace(self._binary, spec=replace(self._binary.spec, level=1 - self.brief.risk / 4 / tests))
        return frames.collected(calibration_table, data, bins, "uniform")

    @cached_property
    def _certainties(self) -> pl.DataFrame:
        """For the probability 0 and for 1: the share that was `wrong`, and the least that it can be."""
        is_one, observed = pl.col("bin_lower") > 0.5, pl.col("observed")
        table = self._strictly(_CERTAIN, 2).filter(pl.col("bin_lower") != _CERTAIN[1])
        return table.with_columns(
            wrong=pl.when(is_one).then(1 - observed).otherwise(observed),
            least=pl.when(is_one).then(1 - pl.col("upper")).otherwise("lower"),
        )

    def checks(self, model: str) -> Iterator[Check]:
        own, subject = self.graded.filter(model=model), self.brief.subject(model)
        bins = _misplacing(self.bins.filter(model=model)) if self.bins.height else None
        # Where a few rows dominate all the others, a bin without them is no guide to the whole.
        can_judge_bins = bins is not None and own.filter(metric=LEVEL)["is_trusted"].any()
        faults = own.filter(result="fault").sort("loss", descending=True, maintain_order=True).to_dicts()
        certain, is_too_certain = self._wrong_certainties(model) if bins is not None else ("", False)
        if faults:
            what, evidence, size = *self._named(faults), faults[0]["loss"]
        elif is_too_certain:
            what, evidence, size = (
                miscalibration([{"class": self._drawn, "metric": CALIBRATION[1], "estimate": 0}]),
                "",
                0.1,
            )
        elif bins is not None and can_judge_bins and (row := self._worst_bin(model, bins)):
            span = f"between {row['bin_lower']:.3g} and {row['bin_upper']:.3g}"
            what = f"gives probabilities that are too {'low' if row['observed'] > row['predicted'] else 'high'} {span}"
            evidence, size = example(pl.DataFrame([row]), self._drawn, 1), min(float(bins["misplaced"].sum()), 1)
        else:
            yield from self._topics(model, own, bins)
            return
        evidence = f"{evidence} {certain}".strip()
        yield Check(
            model,
            "fault",
            f"{subject} {what}.",
            evidence,
            about=("calibration",),
            size=size,
            cause="calibration",
            advice="Recalibrate it before its probabilities are used.",
        )

    def _named(self, faults: Sequence[Row]) -> tuple[str, str]:
        """The fault of the class that is furthest off, or of all at once."""
        name, model = faults[0]["class"], faults[0]["model"]
        bins = self.bins
        if is_one_class(faults[0]):
            bins = frames.collected(calibration_table, listening(self.brief.overall)[0], 10, "uniform").filter(
                pl.col("class") == name
            )
        own = [each for each in faults if each["class"] == name]
        figures = in_words([f"{self.brief.in_sentence(each['metric'], True)} is {figure(each)}" for each in own])
        evidence = (
            f"{example(bins.filter(model=model), name, self.brief.min_cell)} "
            f"Over all rows, its {figures}, where 1 is right."
        )
        return miscalibration(own), evidence

    def _wrong_certainties(self, model: str) -> tuple[str, bool]:
        own = self._certainties.filter(pl.col("rows") >= self.brief.min_cell, model=model)
        rows, wrong = own.select(pl.sum("rows"), (pl.col("wrong") * pl.col("rows")).sum()).row(0)
        if not wrong:
            return "", False
        many = f"{percent(wrong / rows, 0)} by weight" if self.brief.data.design.is_weighted else f"{wrong:,.0f}"
        text = f"It gives exactly 0% or 100% to {counted(rows, 'row')}, and is wrong in {many} of them."
        return text, bool((own["least"] > _WRONG_CERTAINTIES).any())

    def _worst_bin(self, model: str, bins: pl.DataFrame) -> Row | None:
        """Probabilities can be right on average and in slope, and still wrong in one range."""
        if not bins["is_off"].any():
            return None
        edges = sorted({0.0, *bins["bin_lower"][1:], 1.0})
        sure = _misplacing(self._strictly(edges, len(edges) - 1).filter(model=model)).filter("is_off")
        return next(iter(sure.top_k(1, by="misplaced").to_dicts()), None)

    def _topics(self, model: str, own: pl.DataFrame, bins: pl.DataFrame | None) -> Iterator[Check]:
        brief = self.brief
        results = {
            brief.topic(metric) + " for each class" * any(map(is_one_class, table.to_dicts())): (
                table["result"] == "sound"
            ).all()
            for (metric,), table in grouped(own, "metric")
            if metric == LEVEL or brief.has_classes or not brief.is_constant(model)
        }
        if bins is not None:
            results["single ranges of probability"] = (
                bins["misplaced"].sum() < _SOUND_SHARE and not bins["is_off"].any()
            )
        if not brief.has_classes and brief.thresholds.uncounted:
            results["the scores at which no row has a label"] = False
        for topic, is_sound in results.items():
            yield Check(model, "sound" if is_sound else "unknown", topic=topic, about=("calibration",))


def _misplacing(bins: pl.DataFrame) -> pl.DataFrame:
    """With the share of the rarer class that each bin misplaces, so that rare events are judged on their scale."""
    rows, observed, predicted = (pl.col(name) for name in ("rows", "observed", "predicted"))
    is_common = (rows * observed).sum() > rows.sum() / 2
    seen, due = (pl.when(is_common).then(1 - each).otherwise(each) for each in (observed, predicted))
    gap = (observed - predicted).abs()
    misplaced = rows * gap / pl.max_horizontal((rows * seen).sum(), (rows * due).sum())
    is_apart = pl.max_horizontal(seen, due) >= _BIN_RATIO * pl.min_horizontal(seen, due)
    is_notable = (gap >= _BIN_GAP) | (is_apart & (misplaced >= _BIN_SHARE))
    # In a handful of rows, an interval does not reach far enough towards 0 or 1.
    is_off = is_notable & (rows >= frames.FEWEST_ROWS) & ~predicted.is_between("lower", "upper").fill_null(True)
    return bins.with_columns(misplaced=misplaced, is_off=is_off)
