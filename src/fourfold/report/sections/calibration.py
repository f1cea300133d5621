"""Can the probabilities be taken at their word?"""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.data.sample import SCORE, Sample
from fourfold.metrics.catalog import BUILT_IN
from fourfold.report.brief import Brief, listening
from fourfold.report.calibrated import Calibrated
from fourfold.report.checks import Check
from fourfold.report.grading import CALIBRATION
from fourfold.report.section import Section
from fourfold.report.tables import grouped
from fourfold.tables.curves import PERCENTS

_WORTH_MERGING = 50_000


class Calibration(Section):
    id, link, scope = "calibration", "Calibration", "in its probabilities"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return brief.can("brier")

    def __init__(self, brief: Brief) -> None:
        self.brief, self.bins, data = brief, brief.thresholds.bins, listening(brief.overall)[0]
        if brief.has_both_classes:
            merged, self.calibrated = replace(data, prepare=_merged), Calibrated(brief, self.bins)
            self.explained = (*CALIBRATION, "ece", "ici")
            fits = [
                self.calibrated.graded,
                frames.estimates(merged, [BUILT_IN["ici"]], folds="pooled"),
                *self._errors_of_bins(),
            ]
            self.fits = pl.concat(fits, how="diagonal_relaxed")
            self.smooth = frames.smooth(merged, brief.min_cell)
        self.decision = self._decision(data) if brief.curves else None

    def _decision(self, data: Dataset) -> pl.DataFrame:
        """For a rare event, the thresholds worth weighing lie below the default's first few."""
        top = float(f"{20 * max(self.brief.curves['pr']['no_skill']):.4g}")
        chances = PERCENTS if top > 0.5 else [top * step / 100 for step in range(1, 101)]
        return pl.concat(
            own.filter(
                self.brief.thresholds.allows(
                    model, list(map(data.scorings[model].score_of, own["threshold"].round(12)))
                )
            )
            for (model,), own in grouped(frames.decision(data, None, chances), "model")
        )

    def _errors_of_bins(self) -> Iterator[pl.DataFrame]:
        """The ECE of the bins that are drawn."""
        edges = {model: (0.0, *bins["bin_lower"][1:], 1.0) for (model,), bins in grouped(self.bins, "model")}
        for shared in dict.fromkeys(edges.values()):
            metric = BUILT_IN["ece"].with_options(bins=sorted(set(shared))).alias("ece")
            table = frames.estimates(self.brief.overall, [metric], None, "pooled").select(
                "model", "metric", "estimate", "note"
            )
            yield table.filter(pl.col("model").is_in([model for model in edges if edges[model] == shared]))

    def checks(self, model: str) -> Iterator[Check]:
        brief, subject = self.brief, self.brief.subject(model)
        if brief.is_yes_or_no(model) or not brief.data.scorings[model].has_probabilities:
            gives = "decisions" if brief.is_yes_or_no(model) else "raw scores"
            yield Check(model, "fact", f"{subject} gives {gives}, not probabilities, so calibration does not apply.")
        elif not brief.has_both_classes:
            yield Check(model, "fact", f"{subject} cannot be judged on calibration with one class.")
        else:
            yield from self.calibrated.checks(model)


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
