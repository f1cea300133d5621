"""The widest gap between the segments of a slice, under the usual criteria of group fairness."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.data.dataset import Dataset
from fourfold.data.groups import families
from fourfold.data.sample import Floats, Mask, Sample
from fourfold.errors import listing
from fourfold.inference.core.distributions import deviate, recovered
from fourfold.inference.core.methods import ANALYTIC
from fourfold.inference.notes import Note, any_applies, doubt, listed, undefined
from fourfold.inputs.options import whole
from fourfold.metrics.threshold import flag_rate, fpr, precision, recall
from fourfold.tables.columns import NOTE, SUBJECT, TEXT, numbers, types_of
from fourfold.tables.completed import ESTIMATED
from fourfold.tables.gaps import is_unknown, require_slices
from fourfold.tables.measured import measured
from fourfold.tables.requests import reduction_for, require_usable, usable
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {
    "criterion": SUBJECT,
    **numbers("difference", "lower", "upper", "ratio"),
    "lowest": TEXT,
    "highest": TEXT,
    "note": NOTE,
}
_CRITERIA = {
    "demographic_parity": ("flag_rate",),
    "equal_opportunity": ("recall",),
    "equalized_odds": ("recall", "fpr"),
    "predictive_parity": ("precision",),
}
_RATES = (flag_rate, recall, fpr, precision)
# Only segments this near an end, by estimate or by bound, are paired for the interval.
_EXTREMES = 200


def fairness_table(data: Dataset, min_rows: int) -> Frame:
    require_slices(data, "fairness")
    require_usable(data, [flag_rate.alias("fairness")])
    least = whole("min_rows", min_rows, 0)

    def compute(data: Dataset) -> Results:
        for sample in (data.sample(model, name) for model in data.models for name in data.sliced):
            if sample.scoring.can_flag:
                rows = _criteria(data, sample, least)
                schema = {"group": pl.UInt32(), **types_of(_COLUMNS)}
                notes = listed([row.pop("note") for row in rows], 1, data.spec.wording)
                found = pl.DataFrame(rows, schema=schema).with_columns(notes)
                yield sample, found.fill_nan(None).sort("group", maintain_order=True)

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="pooled",
        classes="each",
        needs=reduction_for(_RATES, ANALYTIC, 2),
        compute=compute,
        slice_keys=["slice"],
        is_separable=True,
    )
    return run(table, data)


def _criteria(data: Dataset, sample: Sample, min_rows: int) -> list[dict[str, Any]]:
    found, level = next(measured(data, sample, usable(_RATES, sample.scoring), ANALYTIC)), data.spec.level
    estimates = {entry.metric.name: entry.inference for entry in found.entries if entry.inference}
    biases = {entry.metric.name: found.biases(entry) for entry in found.entries}
    family, segments = families(sample), np.array(sample.keys["segment"].to_list(), dtype=object)
    is_large = found.sizes()["rows"] >= min_rows
    members = np.split(np.arange(len(family)), np.flatnonzero(np.diff(family)) + 1)
    rows: list[dict[str, Any]] = []
    for criterion, names in _CRITERIA.items():
        if not estimates.keys() >= set(names):
            continue
        # Segments that are estimated from one curve would look more alike than they are.
        is_borrowed = np.any([estimates[name].estimate.noted("borrowed") for name in names], axis=0) & is_large
        is_estimated = (
            np.any([estimates[name].estimate.noted("estimated") for name in names], axis=0) & is_large & ~is_borrowed
        )
        rates = {}
        for name in names:
            compared = np.bincount(family, is_large & ~is_borrowed & ~np.isnan(estimates[name].value))[family]
            # Bonferroni: the widest gap is picked from all pairs, so the intervals must hold for all at once.
            pairs = np.maximum(compared * (compared - 1) / 2, 1) * len(names)
            rates[name] = np.stack([estimates[name].value, *estimates[name].bounds(deviate((1 - level) / 2 / pairs))])
        is_doubtful = np.any([estimates[name].is_doubtful & ~np.isnan(rates[name][1]) for name in names], axis=0)
        for groups in members:
            small, large = segments[groups[~is_large[groups]]], groups[(is_large & ~is_borrowed)[groups]]
            notes = [_left_out(f"under {min_rows:,} rows", small)]
            notes.append(_left_out("with too few labels of their own", segments[groups[is_borrowed[groups]]]))
            notes.append(Note(bool(is_estimated[groups].any()), ESTIMATED, "estimated"))
            causes = [each for name in names for each in biases[name] if any_applies([each], len(family))[groups].any()]
            if causes:
                notes.append(replace(causes[0], where=True))
            elif len(doubtful := segments[large[is_doubtful[large]]]):
                notes.append(doubt(True, f"too few clusters or labels, or a few heavy weights, in {listing(doubtful)}"))
            widest = _widest({name: rate[:, large] for name, rate in rates.items()}, segments[large], notes)
            rows.append({"group": groups[0], "criterion": criterion} | widest)
    return rows


def _left_out(why: str, segments: NDArray[np.object_]) -> Note:
    return Note(len(segments) > 0, f"Left out, {why}: {listing(segments)}.", "omitted")


def _widest(rates: Mapping[str, Floats], segments: NDArray[np.object_], notes: list[Note]) -> dict[str, Any]:
    """Each rate has three rows, the estimate and its bounds, and a column for each segment."""
    ranges = []
    for name, rate in rates.items():
        is_defined = ~np.isnan(rate[0])
        notes.append(_left_out(f"{name} undefined", segments[~is_defined]))
        # Rows that lack the attribute are no group to hold the others to.
        is_named = is_defined & ~is_unknown(segments)
        is_above = is_defined & (rate[0] > rate[0, is_named].max(initial=-np.inf))
        notes.append(Note(bool(is_above.any()), f"Highest in {name}, but no reference: {listing(segments[is_above])}."))
        if (is_defined & ~is_above).sum() < 2:
            return {"note": [undefined(True, f"Undefined: fewer than two segments have a {name}."), *notes]}
        ranges.append({"rate": name} | _range(rate[:, is_defined], segments[is_defined], is_named[is_defined]))
    widest = max(ranges, key=lambda each: each["difference"])
    # A rate that is zero everywhere has no ratio.
    least = min([widest, *ranges], key=lambda each: np.nan_to_num(each["ratio"], nan=np.inf))
    notes.append(Note(least is not widest, "The ratio is that of {rate}, {lowest!r} over {highest!r}.".format(**least)))
    widest = widest | {column: np.max([each[column] for each in ranges]) for column in ("lower", "upper")}
    widest["ratio"] = least["ratio"]
    notes.append(Note(bool(np.isnan(widest["lower"])), "No interval: a segment has only one cluster."))
    return widest | {"note": notes}


def _range(rate: Floats, segments: NDArray[np.object_], is_named: Mask) -> dict[str, Any]:
    estimate, reaches = rate[0], rate[1:] - rate[0]
    named = np.flatnonzero(is_named)
    high, low = named[np.unique(np.argsort(-rate[:, named])[:, :_EXTREMES])], np.unique(np.argsort(rate)[:, :_EXTREMES])
    # Newcombe's interval, for each pair of a high and a low segment.
    gaps, distinct = estimate[high, None] - estimate[low], high[:, None] != low
    down, up = recovered(reaches[:, high, None], reaches[:, None, low])
    order = np.argsort(estimate, kind="stable")
    most = order[is_named[order]][-1]
    least = order[order != most][0]
    return {
        "difference": estimate[most] - estimate[least],
        "lower": np.maximum((gaps - down)[distinct].max(), 0),
        "upper": (gaps + up)[distinct].max(),
        "ratio": estimate[least] / estimate[most],
        "lowest": segments[least],
        "highest": segments[most],
    }
