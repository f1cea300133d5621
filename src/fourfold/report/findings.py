"""What the data show, in plain sentences. Each is said only when a test supports it.

Where a finding is picked from several candidates, its p-value is multiplied by their number (Bonferroni).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import polars as pl

from fourfold.charts.text import visible
from fourfold.report.contents import Contents
from fourfold.report.numbers import beside, counted, figure, fixed, percent

# A departure from perfect calibration that is certain but smaller than this is not worth a sentence.
_NOTABLE = {"observed_expected": 0.05, "calibration_slope": 0.1}
_NOTABLE_BIN, _SMALL_ECE = 0.05, 0.02
# Below this many rows of either class, those metrics are too far from normal to test.
_FEWEST_OF_A_CLASS = 20
_MOST_OF_A_KIND = 2


@dataclass(frozen=True)
class Finding:
    tone: Literal["good", "neutral", "bad"]
    claim: str
    evidence: str
    section: str


def findings(contents: Contents) -> list[Finding]:
    found = list(_one_class(contents))
    if found:
        return found
    for kind in (_lack_of_skill, _comparisons, _at_threshold, _calibration, _worst_gaps, _weak_slice):
        found += list(kind(contents))[:_MOST_OF_A_KIND]
    return [*_skill(contents), *found]


def _one_class(contents: Contents) -> Iterator[Finding]:
    for absent, test in (("positives", pl.col("positives") == 0), ("negatives", pl.col("positives") == pl.col("rows"))):
        if contents.estimates.select(test.all()).item():
            yield Finding("bad", f"There are no {absent}.", "Metrics that need both classes are undefined.", "methods")


def _sign(contents: Contents, metric: str) -> int:
    return {True: 1, False: -1, None: 0}[contents.meanings[metric].higher_is_better]


def _subject(contents: Contents, model: str) -> str:
    return visible(model) if len(contents.setup.models) > 1 else "The model"


def _in_sentence(contents: Contents, metric: str) -> str:
    label = contents.meanings[metric].label
    return label.lower() if label != metric and label[1:].islower() else label


def _lead_rows(contents: Contents) -> list[dict[str, Any]]:
    """Each model's value of the lead metric, the best first."""
    rows = contents.estimates.filter(metric=contents.lead).drop_nulls("estimate")
    return rows.sort("estimate", descending=_sign(contents, contents.lead) > 0, maintain_order=True).to_dicts()


def _widened(contents: Contents, row: dict[str, Any], column: str, candidates: int) -> list[float]:
    """The ends of an interval, stretched so that it holds for that many candidates at once."""
    deviate = NormalDist().inv_cdf
    stretch = deviate(contents.alpha / 2 / candidates) / deviate(contents.alpha / 2)
    return [row[column] + stretch * (row[end] - row[column]) for end in ("lower", "upper")]


def _standing(contents: Contents, row: dict[str, Any]) -> Literal["above", "unclear", "below"] | None:
    """Where a model stands against no skill, by an interval widened for the number of models."""
    sign = _sign(contents, row["metric"])
    if not sign or None in (row["lower"], row["upper"], row["no_skill"]):
        return None
    ends = _widened(contents, row, "estimate", len(contents.setup.models))
    margins = [sign * (end - row["no_skill"]) for end in ends]
    return "above" if min(margins) > 0 else "below" if max(margins) < 0 else "unclear"


def _against_no_skill(contents: Contents, row: dict[str, Any]) -> str:
    shown, name = figure(row), _in_sentence(contents, row["metric"])
    return f"Its {name} is {shown}, where no skill gives {beside(row['no_skill'], shown.digits)}."


def _skill(contents: Contents) -> Iterator[Finding]:
    if contents.comparison is None:
        for row in _lead_rows(contents)[:1]:
            if _standing(contents, row) == "above":
                claim = f"{_subject(contents, row['model'])} does better than no skill."
                yield Finding("good", claim, _against_no_skill(contents, row), "methods")


def _lack_of_skill(contents: Contents) -> Iterator[Finding]:
    for row in reversed(_lead_rows(contents)):
        subject, evidence = _subject(contents, row["model"]), _against_no_skill(contents, row)
        standing = _standing(contents, row)
        if standing == "below":
            hint = " Check that a higher score means positive." if row["metric"] == "roc_auc" else ""
            yield Finding("bad", f"{subject} does worse than no skill.", evidence + hint, "methods")
        elif standing == "unclear":
            yield Finding("bad", f"{subject} is not shown to beat no skill.", evidence, "methods")


def _comparisons(contents: Contents) -> Iterator[Finding]:
    sign = _sign(contents, contents.lead)
    if contents.comparison is None or not sign:
        return
    tested = contents.comparison.filter(metric=contents.lead).drop_nulls(["difference", "p_value"])
    name = _in_sentence(contents, contents.lead)
    for row in tested.sort(pl.col("difference") * -sign, maintain_order=True).iter_rows(named=True):
        model, reference = visible(row["model"]), visible(row["reference"])
        evidence = f"On the same rows, the difference in {name} is {figure(row, 'difference', signed=True)}."
        if row["p_value"] * tested.height >= contents.alpha:
            yield Finding(
                "neutral", f"No clear difference in {name} between {model} and {reference}.", evidence, "models"
            )
        elif row["difference"] * sign > 0:
            yield Finding("good", f"{model} beats {reference} on {name}.", evidence, "models")
        else:
            yield Finding("bad", f"{model} trails {reference} on {name}.", evidence, "models")


def _miscalibration(contents: Contents) -> Iterator[Finding]:
    if contents.calibration is None:
        return
    rarer = pl.min_horizontal("positives", pl.col("rows") - pl.col("positives"))
    tested = contents.calibration.filter(pl.col("metric").is_in(list(_NOTABLE)), rarer >= _FEWEST_OF_A_CLASS)
    tested = tested.drop_nulls(["estimate", "std_error"])
    for row in tested.iter_rows(named=True):
        value, is_ratio = row["estimate"], row["metric"] == "observed_expected"
        distance = value * math.log(value) if is_ratio else value - 1
        p = 2 * NormalDist().cdf(-abs(distance) / row["std_error"])
        # An interval allows for few clusters, which the normal tail does not.
        is_outside = row["lower"] is not None and not row["lower"] <= 1 <= row["upper"]
        if p * tested.height >= contents.alpha or not is_outside or abs(value - 1) < _NOTABLE[row["metric"]]:
            continue
        if is_ratio:
            fault = "too low" if value > 1 else "too high"
            evidence = f"There are {figure(row)} positives for each one predicted."
        else:
            fault = "too timid" if value > 1 else "too extreme" if value > 0 else "back to front"
            evidence = f"The calibration slope is {figure(row)}, where 1 is ideal."
        claim = f"{_subject(contents, row['model'])} gives probabilities that are {fault}."
        yield Finding("bad", claim, evidence, "calibration")


def _worst_bin(contents: Contents) -> Iterator[Finding]:
    """Probabilities can be right on average and in slope, and still wrong in one range."""
    if contents.calibration is None:
        return
    model = _featured(contents)
    bins = contents.curves["calibration"].filter(pl.col("rows") >= contents.setup.fewest_rows).drop_nulls("lower")
    gaps = []
    for row in bins.filter(model=model).iter_rows(named=True):
        lower, upper = _widened(contents, row, "observed", bins.height)
        if not lower <= row["predicted"] <= upper and abs(row["observed"] - row["predicted"]) >= _NOTABLE_BIN:
            gaps.append((max(lower - row["predicted"], row["predicted"] - upper), row))
    if gaps:
        _, row = max(gaps, key=lambda gap: gap[0])
        fault, observed = "low" if row["observed"] > row["predicted"] else "high", figure(row, "observed")
        span = f"between {row['bin_lower']:.3g} and {row['bin_upper']:.3g}"
        claim = f"{_subject(contents, model)} gives probabilities that are too {fault} {span}."
        evidence = (
            f"They average {fixed(row['predicted'], observed.digits)} there, and {observed} of the rows are positive."
        )
        yield Finding("bad", claim, evidence, "calibration")


def _calibration(contents: Contents) -> Iterator[Finding]:
    found = list(_miscalibration(contents))
    subject = f"{_subject(contents, _featured(contents))} gives"
    if not any(each.claim.startswith(subject) for each in found):
        found += list(_worst_bin(contents)) or _good_calibration(contents)
    yield from found


def _at_threshold(contents: Contents) -> Iterator[Finding]:
    model = _featured(contents)
    rows = {row["metric"]: row for row in contents.estimates.filter(model=model).drop_nulls("lower").to_dicts()}
    if "recall" in rows and "precision" in rows:
        found, right = (percent(rows[name]["estimate"], 0) for name in ("recall", "precision"))
        claim = f"{_subject(contents, model)} finds {found} of the positives, and {right} of its flags are right."
        evidence = f"Recall is {figure(rows['recall'])} and precision {figure(rows['precision'])}."
        yield Finding("neutral", claim, evidence, "explorer")


def _good_calibration(contents: Contents) -> Iterator[Finding]:
    """A test that finds nothing proves nothing, so both whole intervals must lie near 1, and the bins agree."""
    if contents.calibration is None:
        return
    model = _featured(contents)
    rows = {row["metric"]: row for row in contents.calibration.filter(model=model).iter_rows(named=True)}
    ends = [(rows[name][end], margin) for name, margin in _NOTABLE.items() for end in ("lower", "upper")]
    if all(end is not None and abs(end - 1) < margin for end, margin in ends) and rows["ece"]["estimate"] < _SMALL_ECE:
        ratio, slope = (figure(rows[name]) for name in _NOTABLE)
        evidence = f"There are {ratio} positives for each one predicted, and the calibration slope is {slope}."
        yield Finding("good", f"{_subject(contents, model)} is well calibrated overall.", evidence, "calibration")


def _featured(contents: Contents) -> str:
    """The model whose weaknesses matter most is the one that looks best."""
    return next((row["model"] for row in _lead_rows(contents)), contents.setup.models[0])


def _place(row: dict[str, Any]) -> str:
    return f"{visible(row['slice'])} is {visible(row['segment'])}"


def _worst_gaps(contents: Contents) -> Iterator[Finding]:
    if contents.subgroups is None or (gaps := contents.subgroups.gaps) is None:
        return
    tested = gaps.drop_nulls(["p_value", "lower", "upper"])
    harm = pl.col("harm")
    worst = (
        tested.filter(
            pl.col("p_value") * tested.height < contents.alpha, ~pl.col("is_small"), model=_featured(contents)
        )
        .filter(harm > 0)
        .sort(harm, descending=True, maintain_order=True)
        .unique("metric", keep="first", maintain_order=True)
    )
    for row in worst.iter_rows(named=True):
        gap, way = figure(row, "difference", signed=True), "higher" if row["difference"] > 0 else "lower"
        own, rest = (fixed(row[column], gap.digits) for column in ("estimate", "reference_estimate"))
        name = _in_sentence(contents, row["metric"])
        claim = f"{_subject(contents, row['model'])} has a {way} {name} where {_place(row)}."
        yield Finding("bad", claim, f"It is {own} there and {rest} elsewhere, a gap of {gap}.", "subgroups")


def _weak_slice(contents: Contents) -> Iterator[Finding]:
    if contents.subgroups is None or (weak := contents.subgroups.weak_slices) is None:
        return
    is_sure = pl.col("p_adjusted") * len(contents.setup.models) < contents.alpha
    for row in weak.filter(is_sure, model=_featured(contents)).head(1).iter_rows(named=True):
        claim = f"{_subject(contents, row['model'])} {row['finding']} where {_place(row)}."
        evidence = f"On these {counted(row['rows'], 'row')} it errs by more than chance or their difficulty explains."
        yield Finding("bad", claim, evidence, "weak-slices")
