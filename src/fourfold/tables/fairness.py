"""The widest gap between the segments of a slice, under the usual criteria of group fairness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.sample import Floats, Indices, Mask, Sample
from fourfold.errors import listing
from fourfold.inference.intervals import Bounds, deviate, difference_bounds
from fourfold.inference.measure import ANALYTIC, measure
from fourfold.inputs.options import whole
from fourfold.metrics.threshold import flag_rate, fpr, precision, recall
from fourfold.tables import outputs
from fourfold.tables.gaps import families, require_slices
from fourfold.tables.plan import Frame, Results, table
from fourfold.tables.requests import require_usable, summed

_COLUMNS = outputs.typed("criterion", "difference", "lower", "upper", "ratio", "lowest", "highest", "note")
_CRITERIA = {
    "demographic_parity": ("flag_rate",),
    "equal_opportunity": ("recall",),
    "equalized_odds": ("recall", "fpr"),
    "predictive_parity": ("precision",),
}
_RATES = (flag_rate, recall, fpr, precision)
# Only segments this near an end, by estimate or by bound, are paired for the interval.
_EXTREMES = 200


@dataclass(frozen=True)
class _Rate:
    name: str
    estimate: Floats
    bounds: Bounds
    is_doubtful: Mask


def fairness_table(data: Dataset, min_rows: int) -> Frame:
    require_slices(data, "fairness")
    require_usable(data, [recall.alias("fairness")])
    least = whole("min_rows", min_rows, 0)

    def compute(data: Dataset) -> Results:
        for sample in (data.sample(model, name) for model in data.models for name in data.sliced):
            if sample.scoring.can_flag:
                rows = _criteria(sample, least, data.spec.level)
                yield (
                    sample,
                    pl.DataFrame(rows, schema={"group": pl.UInt32, **_COLUMNS}).sort("group", maintain_order=True),
                )

    return table(data, _COLUMNS, compute, summed(_RATES, ANALYTIC, 2), slice_keys=["slice"])


def _criteria(sample: Sample, min_rows: int, level: float) -> list[dict[str, object]]:
    measured = {each.metric.name: each for each in measure(sample, _RATES, ANALYTIC)}
    family, segments = families(sample), np.array(sample.keys["segment"].to_list(), dtype=object)
    is_large = measured["recall"].moments.sums["rows"] >= min_rows
    members = np.split(np.arange(len(family)), np.flatnonzero(np.diff(family)) + 1)
    rows: list[dict[str, object]] = []
    for criterion, names in _CRITERIA.items():
        rates = []
        for name in names:
            compared = np.bincount(family, is_large & ~np.isnan(measured[name].value))[family]
            # Bonferroni: the widest gap is picked from all pairs, so the intervals must hold for all at once.
            pairs = np.maximum(compared * (compared - 1) / 2, 1) * len(names)
            bounds = measured[name].bounds(deviate((1 - level) / 2 / pairs))
            rates.append(_Rate(name, measured[name].value, bounds, measured[name].is_doubtful))
        for groups in members:
            small = segments[groups[~is_large[groups]]]
            notes = [f"Left out, under {min_rows:,} rows: {listing(small)}."] if len(small) else []
            rows.append(
                {"group": groups[0], "criterion": criterion} | _widest(rates, groups[is_large[groups]], segments, notes)
            )
    return rows


@dataclass(frozen=True)
class _Range:
    difference: float
    lower: float
    upper: float
    ratio: float
    lowest: str
    highest: str


def _widest(
    rates: Sequence[_Rate], groups: Indices, segments: np.typing.NDArray[np.object_], notes: list[str]
) -> dict[str, object]:
    ranges = []
    for rate in rates:
        is_defined = ~np.isnan(rate.estimate[groups])
        if not is_defined.all():
            notes.append(f"Left out, {rate.name} undefined: {listing(segments[groups[~is_defined]])}.")
        if is_defined.sum() < 2:
            return {"note": " ".join([f"Undefined: fewer than two segments have a {rate.name}.", *notes])}
        ranges.append(_range(rate, groups[is_defined], segments))
    widest = replace(
        max(ranges, key=lambda each: each.difference),
        lower=float(np.max([each.lower for each in ranges])),
        upper=float(np.max([each.upper for each in ranges])),
        ratio=float(np.fmin.reduce([each.ratio for each in ranges])),
    )
    if np.isnan(widest.lower):
        notes.append("No interval: a segment has only one cluster.")
    elif len(doubtful := [g for g in groups if any(r.is_doubtful[g] and not np.isnan(r.estimate[g]) for r in rates)]):
        why = f"too few clusters, or a few heavy weights, in {listing(segments[doubtful])}"
        notes.append(f"The interval cannot be trusted: {why}.")
    return {name: None if value != value else value for name, value in vars(widest).items()} | {
        "note": " ".join(notes) or None
    }


def _range(rate: _Rate, groups: Indices, segments: np.typing.NDArray[np.object_]) -> _Range:
    estimate, lower, upper = (values[groups] for values in (rate.estimate, *rate.bounds))
    high, low = (
        np.unique([np.argsort(sign * values)[:_EXTREMES] for values in (estimate, lower, upper)]) for sign in (-1, 1)
    )
    lowers, uppers = difference_bounds(
        estimate[high, None],
        (lower[high, None], upper[high, None]),
        estimate[low],
        (lower[low], upper[low]),
        np.zeros(1),
    )
    distinct = high[:, None] != low
    order = np.argsort(estimate, kind="stable")
    least, most = estimate[order[0]], estimate[order[-1]]
    return _Range(
        float(most - least),
        float(np.maximum(lowers[distinct].max(), 0)),
        float(uppers[distinct].max()),
        float(least / most),
        segments[groups[order[0]]],
        segments[groups[order[-1]]],
    )
