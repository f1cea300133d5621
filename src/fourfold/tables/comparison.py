"""Each model minus a reference model, paired on rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.blocks import blocks
from fourfold.data.dataset import Dataset
from fourfold.data.sample import GROUP, Floats, Sample
from fourfold.errors import InputError, refusal
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import Method
from fourfold.inputs.design import Feature
from fourfold.inputs.models import require_model
from fourfold.metrics.catalog import DEFAULTS
from fourfold.tables.columns import NOTE, SUBJECT, numbers
from fourfold.tables.estimates import interval_of, require_method
from fourfold.tables.measured import measured
from fourfold.tables.requests import chosen_metrics, is_resampled, needs_only_cells, usable
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {
    "reference": SUBJECT,
    "metric": SUBJECT,
    **numbers("difference", "lower", "upper", "std_error", "p_value"),
    "note": NOTE,
}
_ROWS_AT_ONCE = 500_000
COMPARED = [name for name in DEFAULTS if name != "prevalence"]


def compare_table(data: Dataset, listed: object, reference: str | None, method: Method) -> Frame:
    require_pairs(data, reference)
    metrics = chosen_metrics(data, listed, COMPARED)

    require_method(data, method)

    def compute(data: Dataset) -> Results:
        describe = partial(difference_of, two_sided(data.spec.level))
        design = data.design
        has_own_rows = design.classes or design.folds or design.missing != "raise" or design.abstain
        can_stack = not (has_own_rows or is_resampled(metrics, method)) and data.rows.table.height <= _ROWS_AT_ONCE
        for samples, base in _batches(paired_samples(data, reference), can_stack):
            own = usable(metrics, samples[0].scoring, base.scoring) if listed is None else metrics
            # Two models with no metric in common get rows that say so.
            for each in measured(data, _stacked(samples), own or metrics, method, _stacked([base] * len(samples))):
                yield from _unstacked(samples, *each.table(data, describe, reference=base.model))

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="mean",
        classes="averaged",
        needs=None,
        compute=compute,
        metrics=metrics,
        is_separable=not (is_resampled(metrics, method) or data.design.is_long),
        merges_true_negatives=needs_only_cells(metrics, method),
    )
    return run(table, data)


def _batches(pairs: Iterable[tuple[Sample, Sample]], can_stack: bool) -> Iterator[tuple[list[Sample], Sample]]:
    """Models that can be compared with one base together. On few rows, each call costs more than its arithmetic."""
    if not can_stack:
        yield from (([sample], base) for sample, base in pairs)
        return
    by_base: dict[Sample, list[Sample]] = {}
    for sample, base in pairs:
        by_base.setdefault(base, []).append(sample)
    for base, samples in by_base.items():
        for _, alike in groupby(samples, lambda each: (repr(each.scoring), each.rows.schema)):
            models = list(alike)
            yield from ((models[each], base) for each in blocks(len(models), _ROWS_AT_ONCE // base.rows.height))


def _stacked(samples: Sequence[Sample]) -> Sample:
    """As one sample, with the groups of each after those of the one before."""
    first = samples[0]
    if len(samples) == 1:
        return first
    rows = pl.concat((each.rows.with_columns(GROUP + n * first.groups) for n, each in enumerate(samples)), rechunk=True)
    found = first.with_rows(rows, first.groups * len(samples))
    return replace(found, keys=pl.concat([first.keys] * len(samples)), has_fixed_classes=first.has_fixed_classes)


def _unstacked(samples: Sequence[Sample], whole: Sample, table: pl.DataFrame) -> Results:
    if len(samples) == 1:
        return [(whole, table)]
    parts = table.with_columns(GROUP % samples[0].groups).iter_slices(table.height // len(samples))
    return zip(samples, parts, strict=True)


def require_pairs(data: Dataset, reference: str | None) -> None:
    data.design.require(Feature.PAIRING, "A paired comparison")
    if not data.design.is_long:
        _reference_among(list(data.spec.scores), reference)
    elif not data.design.has_row_ids:
        raise refusal("To compare models in long data, say which rows belong together with {`row_id=`}.")


def _reference_among(models: list[str], reference: str | None) -> str:
    if len(models) < 2:
        raise refusal(
            "A comparison needs two models, but there is only {!r}. Give {`score`} several columns.", models[0]
        )
    return models[0] if reference is None else require_model(reference, "reference", models)


def paired_samples(data: Dataset, reference: str | None) -> Iterator[tuple[Sample, Sample]]:
    name = _reference_among(data.models, reference)
    if data.design.is_long:
        _require_same_rows(data, name)
    bases = {each: data.sample(name, each) for each in data.slices}
    return ((data.sample(model, each), base) for model in data.models if model != name for each, base in bases.items())


def _units(rows: pl.DataFrame) -> pl.Expr:
    """How many of the user's rows there are."""
    return pl.col("unit").n_unique() if "unit" in rows.columns else pl.len()


def _require_same_rows(data: Dataset, reference: str) -> None:
    keys, rows = [*data.spec.row_keys, *["class"] * bool(data.design.classes)], data.tables
    identifier = data.spec.name("row id")
    for model, own in rows.items():
        if repeats := own.filter(~pl.struct(keys).is_first_distinct()).select(_units(own)).item():
            raise refusal(
                "Row id {!r} repeats in {:,} rows of the model {!r}. It must name each row "
                "once for each model, {`by`} group and {`fold`}.",
                identifier,
                repeats,
                model,
            )
    base = rows[reference]
    for model, own in rows.items():
        both = ((own, base), (base, own))
        unmatched = (a.join(b, on=keys, how="anti", nulls_equal=True) for a, b in both)
        alone = [each.unique(data.spec.row_keys, maintain_order=True) for each in unmatched]
        if unpaired := alone[0].height + alone[1].height:
            raise InputError(
                f"{unpaired:,} rows do not pair up on {identifier!r}: {alone[0].height:,} are only in {model!r} and "
                f"{alone[1].height:,} only in {reference!r}, such as {pl.concat(alone)['row id'][0]!r}. "
                "Keep the rows that both models scored."
            )
        for column in ("label", "mass", "count", "cluster", *(key for keys in data.slices.values() for key in keys)):
            if column in own.columns and (unequal := own[column].ne_missing(base[column]).sum()):
                name = data.spec.name("weight" if column == "mass" else column)
                raise InputError(
                    f"{unequal:,} rows pair up on {identifier!r} but differ in {name!r} between {model!r} and "
                    f"{reference!r}. Check that the ids mean the same for every model."
                )


def difference_of(z: Floats, difference: Inference) -> dict[str, Any]:
    found = {"difference": difference.value, "p_value": difference.p_value(z), **interval_of(difference, z)}
    return found | {"std_error": np.where(difference.estimate.where_trivial(), 0, found["std_error"])}
