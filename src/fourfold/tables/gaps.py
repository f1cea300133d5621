"""Each segment against the rest of its slice, or against a named segment."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.data.dataset import Data, Results, Study
from fourfold.data.groups import Part, number_groups
from fourfold.data.sample import Floats, Mask, floats, nullable
from fourfold.errors import InputError, suggestion
from fourfold.inference.contrast import Contrast
from fourfold.inference.estimators import estimators_for
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import ANALYTIC_OR_BOOTSTRAP, Measurement, estimate_notes, measure, with_errors
from fourfold.inference.notes import Note, first_that_applies, written
from fourfold.inference.testing import benjamini_hochberg
from fourfold.inputs.limits import GAP_ROWS
from fourfold.inputs.spec import key_text
from fourfold.metrics.declaration import Metric, obstacle
from fourfold.tables import outputs
from fourfold.tables.requests import Frame, chosen_metrics, interleaved, option_inputs, per_group, usable

Indices = NDArray[np.intp]
_STACKED_ROWS = 5_000_000


def require_slices(study: Study, purpose: str) -> None:
    if not study.roles.slices:
        raise InputError(f'{purpose} compares the segments of a slice. Pass one to evaluate, as in slices=["sex"].')


def gaps_table(study: Study, listed: object, reference: Mapping[Any, object] | None) -> Frame:
    require_slices(study, "gaps")
    if reference is not None and not isinstance(reference, Mapping):
        raise InputError(
            f'`reference` maps a slice to one of its segments, as in {{"sex": "Male"}}; not {reference!r}.'
        )
    named = {key_text(name): key_text(value) for name, value in (reference or {}).items()}
    for name in named:
        if name not in study.roles.slices:
            raise InputError(
                f"`reference` names {name!r}, which is not a slice. {suggestion(name, study.roles.slices)}"
            )
    metrics = chosen_metrics(study, listed)
    columns = outputs.columns_of(outputs.Gaps)

    def compute(data: Data) -> Results:
        for model in data.models:
            own = usable(metrics, data.scorings[model]) if listed is None else metrics
            parts = [data.part(model, name) for name in study.roles.slices]
            tables = [interleaved(_gaps(part, own, named.get(part.slice), study.level), columns) for part in parts]
            yield from zip(parts, _adjusted(parts, tables), strict=True)

    return study.table(columns, compute, option_inputs(study, metrics))


def families(part: Part) -> Indices:
    """For each group, the number of its `by` group. The segments of one family lie side by side."""
    return part.keys.with_columns(family=number_groups(part.keys, part.by)[0])["family"].to_numpy().astype(np.intp)


def _adjusted(parts: Sequence[Part], tables: Sequence[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Adjust over all slices and metrics of one model and `by` group."""
    family = np.concatenate([families(part)[table["group"]] for part, table in zip(parts, tables, strict=True)])
    tests = pl.DataFrame({"family": family, "p": pl.concat(table["p_value"] for table in tables)})
    adjust = pl.col("p").map_batches(lambda p: nullable(benjamini_hochberg(floats(p))), pl.Float64)
    adjusted, start = tests.select(adjust.over("family")).to_series(), 0
    for table in tables:
        yield table.with_columns(p_adjusted=adjusted.slice(start, table.height))
        start += table.height


def _gaps(part: Part, metrics: Sequence[Metric[...]], named: str | None, level: float) -> list[pl.DataFrame]:
    sample, family = part.sample, families(part)
    own = measure(sample, usable(metrics, sample.scoring), ANALYTIC_OR_BOOTSTRAP, moments=3)
    shown = np.ones(sample.groups, dtype=bool)
    if named is None:
        contrasts = against_the_rest(own, family)
    else:
        shown = (part.keys["segment"] != named).to_numpy()
        if shown.all():
            segments = part.keys["segment"].unique(maintain_order=True)
            raise InputError(f"The slice {part.slice!r} has no segment {named!r}. {suggestion(named, segments)}")
        of_family = np.full(family.max() + 1, -1)
        of_family[family[~shown]] = np.flatnonzero(~shown)
        contrasts = ((Contrast(each, each, of_family[family]), shown) for each in own)
    found: dict[int, list[pl.DataFrame]] = {}
    for contrast, covered in contrasts:
        table = per_group(sample.groups, _columns(contrast, deviate((1 - level) / 2))).filter(covered)
        found.setdefault(id(contrast.own.estimator.metric), []).append(table)
    return [
        table.with_columns(metric=pl.lit(metric.name), reference=pl.lit("(rest)" if named is None else named))
        for metric in metrics
        for table in found.get(id(metric))
        or [per_group(sample.groups, {"note": obstacle(metric, sample.scoring)}).filter(shown)]
    ]


def _columns(contrast: Contrast, z: Floats) -> dict[str, object]:
    estimate, reference = contrast.own.estimate, contrast.reference
    lower, upper = contrast.bounds(z)
    causes: list[Note] = [
        (np.isnan(reference), "The reference is undefined, or has no rows."),
        (np.isnan(lower), "No interval: one side has too few rows, or no variation."),
    ]
    notes = estimate_notes(contrast.own.estimator) + first_that_applies(~np.isnan(estimate), causes)
    return {
        "estimate": estimate,
        "reference_estimate": reference,
        "difference": contrast.difference,
        "lower": lower,
        "upper": upper,
        "ratio": estimate / reference,
        "p_value": contrast.p_value(z),
        "note": written(notes, len(estimate)),
    }


def from_sums_alone(measurement: Measurement) -> bool:
    return measurement.estimator.is_additive and not measurement.estimator.sample.has("cluster")


def against_the_rest(own: Sequence[Measurement], family: Indices) -> Iterator[tuple[Contrast, Mask]]:
    """Contrast each group with the others of its family. Each contrast comes with the groups that it covers."""
    if summed := [each for each in own if from_sums_alone(each)]:
        work = summed[0].estimator.work.combined(partial(_of_the_others, family))
        rest = with_errors(estimators_for(work, [each.estimator.metric for each in summed]), ANALYTIC_OR_BOOTSTRAP)
        for mine, theirs in zip(summed, rest, strict=True):
            yield Contrast(mine, theirs, np.arange(len(family))), family >= 0
    if stacked := [each for each in own if not from_sums_alone(each)]:
        yield from _against_stacked_rows(stacked, family)


def _of_the_others(family: Indices, values: Floats) -> Floats:
    # Adding those before to those after keeps an exact zero exact, which subtracting from a total would not.
    before, after = (
        pl.col("value").shift(-1 if back else 1, fill_value=0).cum_sum(reverse=back) for back in (False, True)
    )
    return floats(pl.DataFrame({"family": family, "value": values}).select((before + after).over("family")).to_series())


def _against_stacked_rows(own: Sequence[Measurement], family: Indices) -> Iterator[tuple[Contrast, Mask]]:
    """The rest must be ranked anew for each segment; do a bounded number of rows at a time."""
    sample = own[0].estimator.sample
    copied = np.bincount(family[sample.rows["group"]])[family]
    GAP_ROWS.enforce(int(copied.sum()))
    batch = np.cumsum(copied) // _STACKED_ROWS
    members = sample.each_group().with_columns(family=family)
    for covered in (batch == number for number in np.unique(batch)):
        targets = members.filter(covered).rename({"group": "target"}).with_row_index("partner")
        pairs = (
            members.join(targets, on="family").filter(pl.col("group") != pl.col("target")).select("group", "partner")
        )
        rows = sample.rows.join(pairs, on="group").with_columns(group="partner").drop("partner")
        if rows.is_empty():
            yield from ((Contrast(each, each, np.full(len(family), -1)), covered) for each in own)
            continue
        metrics = [each.estimator.metric for each in own]
        rest = measure(sample.with_rows(rows, targets.height), metrics, ANALYTIC_OR_BOOTSTRAP, moments=3)
        partner = np.where(covered, np.cumsum(covered) - 1, -1)
        yield from ((Contrast(mine, theirs, partner), covered) for mine, theirs in zip(own, rest, strict=True))
