"""Can the probabilities be taken at their word?"""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from fourfold.cached import cached_property
from fourfold.charts import frames
from fourfold.data.sample import SCORE, Sample
from fourfold.metrics.catalog import BUILT_IN
from fourfold.report.brief import Brief, trusted
from fourfold.report.findings import TOO_FEW, Answer
from fourfold.report.numbers import beside, figure
from fourfold.report.section import Section
from fourfold.report.tables import Row, grouped
from fourfold.tables.curves import PERCENTS
from fourfold.tables.reliability import calibration_table

# A certain departure from 1 that is smaller than this is not worth a sentence. One within twice this is sound.
_NOTABLE = {"observed_expected": 0.05, "calibration_slope": 0.1}
# A bin is notably off by this difference; or by this ratio, if that misplaces this share of the rarer class.
_BIN_GAP, _BIN_RATIO, _BIN_SHARE = 0.05, 1.25, 0.01
_SOUND_SIZE = 0.1
_WORTH_MERGING = 50_000


class Calibration(Section):
    id, link = "calibration", "Calibration"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return brief.can("brier")

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        if brief.has_both_classes:
            merged = replace(brief.overall, prepare=_merged)
            self.explained = (*_NOTABLE, "ece", "ici")
            self.fits = pl.concat(
                [brief.measured(*_NOTABLE), frames.estimates(merged, [BUILT_IN["ici"]]), *self._errors_of_bins()],
                how="diagonal_relaxed",
            )
            self.smooth = frames.smooth(merged)
        self.decision = frames.decision(brief.overall, None, _decision_chances(brief)) if brief.curves else None

    def _errors_of_bins(self) -> Iterator[pl.DataFrame]:
        """The ECE of the bins that are drawn."""
        edges = {model: (0.0, *bins["bin_lower"][1:], 1.0) for (model,), bins in grouped(self.brief.bins, "model")}
        for shared in dict.fromkeys(edges.values()):
            metric = BUILT_IN["ece"].with_options(bins=sorted(set(shared))).alias("ece")
            table = frames.estimates(self.brief.overall, [metric], None).select("model", "metric", "estimate", "note")
            yield table.filter(pl.col("model").is_in([model for model in edges if edges[model] == shared]))

    # The fits and the bins each take half the risk. These are computed only once something looks off.
    @cached_property
    def _strict_fits(self) -> pl.DataFrame:
        return frames.estimates(self.brief.strictly(self.brief.overall, 4), [BUILT_IN[name] for name in _NOTABLE])

    @cached_property
    def _strict_bins(self) -> pl.DataFrame:
        return frames.collected(calibration_table, self.brief.strictly(self.brief.overall, 20), 10, self.brief.strategy)

    def answer(self, model: str) -> Iterator[Answer]:
        brief, subject = self.brief, self.brief.subject(model)
        if brief.is_yes_or_no(model) or not brief.data.scorings[model].has_probabilities:
            gives = "decisions" if brief.is_yes_or_no(model) else "raw scores"
            yield Answer(model, "moot", f"{subject} gives {gives}, not probabilities, so calibration does not apply.")
        elif not brief.has_both_classes:
            yield Answer(model, "moot", f"{subject} cannot be judged on calibration with one class.")
        else:
            yield self._judged(model, self.fits.filter(pl.col("metric").is_in(list(_NOTABLE)), model=model))

    def _judged(self, model: str, fits: pl.DataFrame) -> Answer:
        subject, sure = self.brief.subject(model), trusted(fits).to_dicts()
        evidence = " ".join(_in_words(row) for row in fits.drop_nulls("estimate").to_dicts())
        unsure = f"{subject} has too few cases to tell whether it is well calibrated."
        if fits.filter(metric="observed_expected")["estimate"].is_null().all():
            return Answer(model, "moot", f"{subject} predicts no positives at all, so calibration does not apply.")
        if not any(row["metric"] == "observed_expected" for row in sure):
            return Answer(model, "unsure", unsure, f"{evidence} {TOO_FEW}".strip())
        bins = self._bins(model, self.brief.bins)
        size = min(float(bins["misplaced"].sum()), 1)
        suspect = [row for row in sure if _is_off(row)]
        faults = [row for row in suspect if _is_off(self._strict(model, row["metric"]))]
        if faults:
            row = max(faults, key=lambda each: abs(math.log(max(each["estimate"], 1e-9))))
            return Answer(model, "off", f"{subject} gives probabilities that are {_fault(row)}.", evidence, size)
        if bins["is_off"].any() and (found := self._worst_bin(model, bins, size)):
            return found
        is_near = [max(1 - row["lower"], row["upper"] - 1) < 2 * _NOTABLE[row["metric"]] for row in sure]
        if all(is_near) and size < _SOUND_SIZE and len(sure) == fits["estimate"].count():
            if self.brief.is_constant(model):
                return Answer(model, "noted", f"{subject} gives one probability, which is right on average.", evidence)
            if self.brief.uncounted:
                claim = f"{subject} is well calibrated where there are labels, but many scores have none."
                return Answer(model, "unsure", claim, evidence)
            return Answer(model, "holds", f"{subject} is well calibrated overall.", evidence)
        if suspect:
            claim = f"{subject} may give probabilities that are {_fault(suspect[0])}."
            return Answer(model, "unsure", claim, f"{evidence} Among this page’s many tests, that could be chance.")
        claim = f"{subject} shows no fault in calibration, but the cases are too few to be sure."
        return Answer(model, "unsure", claim, evidence)

    def _strict(self, model: str, metric: str) -> Row:
        return self._strict_fits.filter(model=model, metric=metric).row(0, named=True)

    @staticmethod
    def _bins(model: str, table: pl.DataFrame) -> pl.DataFrame:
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
        return table.filter(model=model).with_columns(misplaced=misplaced, is_off=is_off)

    def _worst_bin(self, model: str, bins: pl.DataFrame, size: float) -> Answer | None:
        """Probabilities can be right on average and in slope, and still wrong in one range."""
        off = bins.filter(self._bins(model, self._strict_bins)["is_off"])
        for row in off.top_k(1, by="misplaced").to_dicts():
            fault, observed = "low" if row["observed"] > row["predicted"] else "high", figure(row, "observed")
            span = f"between {row['bin_lower']:.3g} and {row['bin_upper']:.3g}"
            claim = f"{self.brief.subject(model)} gives probabilities that are too {fault} {span}."
            predicted = beside(row["predicted"], observed.digits)
            more = f" {off.height} of the {bins.height} bins are off." * (off.height > 1)
            evidence = f"They average {predicted} there, and {observed} of the rows are positive.{more}"
            return Answer(model, "off", claim, evidence, size)
        return None


def _merged(sample: Sample) -> Sample:
    """Rows within a hundredth of a logit as one. The smooth curve cannot tell, and its fit would double the time."""
    if sample.size < _WORTH_MERGING or sample.has("cluster") or sample.is_pooled or sample.has_fixed_classes:
        return sample
    if sample.lacks_labels:
        return sample
    chance = sample.scoring.probability(SCORE)
    sums = {"count": sample.count} | ({"mass": sample.mass, "square": sample.square} if sample.is_weighted else {})
    cells = sample.rows.group_by("group", "label", step=(chance / (1 - chance)).log().round(2))
    rows = cells.agg(score=(SCORE.min() + SCORE.max()) / 2, **{name: each.sum() for name, each in sums.items()})
    return sample.with_rows(rows.sort("group", "step", "label").drop("step"))


def _is_off(row: Row) -> bool:
    is_outside = row["lower"] is not None and row["upper"] is not None and not row["lower"] <= 1 <= row["upper"]
    return is_outside and abs(row["estimate"] - 1) >= _NOTABLE[row["metric"]]


def _fault(row: Row) -> str:
    value = row["estimate"]
    if row["metric"] == "observed_expected":
        return "too low" if value > 1 else "too high"
    return "too timid" if value > 1 else "back to front" if row["upper"] < 0 else "too extreme"


def _in_words(row: Row) -> str:
    if row["metric"] == "observed_expected":
        return f"There are {figure(row)} positives for each one predicted."
    return f"The calibration slope is {figure(row)}, where 1 is ideal."


def _decision_chances(brief: Brief) -> list[float]:
    """For a rare event, the thresholds worth weighing lie below the default's first few."""
    top = float(f"{20 * max(brief.curves['pr']['no_skill']):.4g}")
    return PERCENTS if top > 0.5 else [top * step / 100 for step in range(1, 101)]
