"""Can the probabilities be taken at their word?"""

import math
from collections.abc import Iterator
from statistics import NormalDist

import polars as pl

from fourfold.charts import frames
from fourfold.metrics.catalog import BUILT_IN
from fourfold.report.brief import Brief
from fourfold.report.numbers import figure, fixed
from fourfold.report.section import MOST_OF_A_KIND, Finding, Section
from fourfold.tables.curves import PERCENTS

# A departure from perfect calibration that is certain but smaller than this is not worth a sentence.
_NOTABLE = {"observed_expected": 0.05, "calibration_slope": 0.1}
_NOTABLE_BIN, _SMALL_ECE = 0.05, 0.02
# Below this many rows of either class, those metrics are too far from normal to test.
_FEWEST_OF_A_CLASS = 20


class Calibration(Section):
    id, link = "calibration", "Calibration"

    @staticmethod
    def applies(brief: Brief) -> bool:
        return brief.can("brier")

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        if brief.has_both_classes:
            self.explained = (*_NOTABLE, "ece")
            self.fits = frames.estimates(brief.overall, [BUILT_IN[name] for name in self.explained])
            self.decision = frames.decision(brief.overall, None, _decision_chances(brief))

    def findings(self) -> list[Finding]:
        if not self.brief.has_both_classes:
            return []
        found, subject = list(self._miscalibration()), f"{self.brief.subject(self.brief.best)} gives"
        if not any(each.claim.startswith(subject) for each in found):
            found += list(self._worst_bin()) or self._good_calibration()
        return found[:MOST_OF_A_KIND]

    def _miscalibration(self) -> Iterator[Finding]:
        rarer = pl.min_horizontal("positives", pl.col("rows") - pl.col("positives"))
        tested = self.fits.filter(pl.col("metric").is_in(list(_NOTABLE)), rarer >= _FEWEST_OF_A_CLASS)
        tested = tested.drop_nulls(["estimate", "std_error"])
        for row in tested.iter_rows(named=True):
            value, is_ratio = row["estimate"], row["metric"] == "observed_expected"
            distance = value * math.log(value) if is_ratio else value - 1
            p = 2 * NormalDist().cdf(-abs(distance) / row["std_error"])
            # An interval allows for few clusters, which the normal tail does not.
            is_outside = row["lower"] is not None and not row["lower"] <= 1 <= row["upper"]
            if p * tested.height >= self.brief.alpha or not is_outside or abs(value - 1) < _NOTABLE[row["metric"]]:
                continue
            if is_ratio:
                fault = "too low" if value > 1 else "too high"
                evidence = f"There are {figure(row)} positives for each one predicted."
            else:
                fault = "too timid" if value > 1 else "too extreme" if value > 0 else "back to front"
                evidence = f"The calibration slope is {figure(row)}, where 1 is ideal."
            claim = f"{self.brief.subject(row['model'])} gives probabilities that are {fault}."
            yield Finding("bad", claim, evidence, "calibration")

    def _worst_bin(self) -> Iterator[Finding]:
        """Probabilities can be right on average and in slope, and still wrong in one range."""
        model = self.brief.best
        bins = self.brief.bins.filter(pl.col("rows") >= frames.FEWEST_ROWS).drop_nulls("lower")
        gaps = []
        for row in bins.filter(model=model).iter_rows(named=True):
            lower, upper = self.brief.widened(row, "observed", bins.height)
            if not lower <= row["predicted"] <= upper and abs(row["observed"] - row["predicted"]) >= _NOTABLE_BIN:
                gaps.append((max(lower - row["predicted"], row["predicted"] - upper), row))
        if gaps:
            _, row = max(gaps, key=lambda gap: gap[0])
            fault, observed = "low" if row["observed"] > row["predicted"] else "high", figure(row, "observed")
            span = f"between {row['bin_lower']:.3g} and {row['bin_upper']:.3g}"
            claim = f"{self.brief.subject(model)} gives probabilities that are too {fault} {span}."
            predicted = fixed(row["predicted"], observed.digits)
            evidence = f"They average {predicted} there, and {observed} of the rows are positive."
            yield Finding("bad", claim, evidence, "calibration")

    def _good_calibration(self) -> Iterator[Finding]:
        """A test that finds nothing proves nothing, so both whole intervals must lie near 1, and the bins agree."""
        model = self.brief.best
        rows = {row["metric"]: row for row in self.fits.filter(model=model).iter_rows(named=True)}
        ends = [(rows[name][end], margin) for name, margin in _NOTABLE.items() for end in ("lower", "upper")]
        is_near = all(end is not None and abs(end - 1) < margin for end, margin in ends)
        if is_near and rows["ece"]["estimate"] < _SMALL_ECE:
            ratio, slope = (figure(rows[name]) for name in _NOTABLE)
            evidence = f"There are {ratio} positives for each one predicted, and the calibration slope is {slope}."
            yield Finding("good", f"{self.brief.subject(model)} is well calibrated overall.", evidence, "calibration")


def _decision_chances(brief: Brief) -> list[float]:
    """For a rare event, the thresholds worth weighing lie below the default's first few."""
    top = 20 * brief.curves["pr"].select(pl.col("no_skill").max()).item()
    return PERCENTS if top > 0.5 else [top * step / 100 for step in range(1, 101)]
