"""Each model minus a reference model, paired on rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.data.dataset import Dataset
from fourfold.data.sample import Sample
from fourfold.errors import InputError, refusal
from fourfold.inference.combination import Combination
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import Method, estimates_of, with_errors
from fourfold.inputs.models import require_model
from fourfold.metrics.catalog import DEFAULTS
from fourfold.metrics.declaration import Metric
from fourfold.tables.estimates import interval_of
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import chosen_metrics, for_each, is_resampled, per_group, usable, with_options

_COLUMNS = typed("reference", "metric", "difference", "lower", "upper", "std_error", "p_value", "note")
_DEFAULTS = [name for name in DEFAULTS if name != "prevalence"]


def compare_table(data: Dataset, listed: object, reference: str | None, method: Method) -> Frame:
    require_pairs(data, reference)
    metrics = chosen_metrics(data, listed, _DEFAULTS)

    def compute(data: Dataset) -> Results:
        for sample, base in paired_samples(data, reference):
            own = usable(metrics, sample.scoring, base.scoring) if listed is None else metrics
            # Two models with no metric in common get rows that say so.
            yield (
                sample,
                per_group(data, sample.groups, compared(sample, base, own or metrics, method, data.spec.level)),
            )

    separable = not (is_resampled(metrics, method) or data.spec.is_long)
    return table(with_options(data, metrics), _COLUMNS, compute, separable=separable)


def require_pairs(data: Dataset, reference: str | None) -> None:
    data.spec.require_rows("A paired comparison")
    if not data.spec.is_long:
        _reference_among(list(data.spec.scores), reference)
    elif "row id" not in data.spec.inputs:
        raise refusal("To compare models in long data, say which rows belong together with {`row_id=`}.")


def _reference_among(models: list[str], reference: str | None) -> str:
    if len(models) < 2:
        raise refusal(
            "A comparison needs two models, but there is only {!r}. Give {`score`} several columns.", models[0]
        )
    return models[0] if reference is None else require_model(reference, "reference", models)


def paired_samples(data: Dataset, reference: str | None) -> Iterator[tuple[Sample, Sample]]:
    name = _reference_among(data.models, reference)
    if data.spec.is_long:
        _require_same_rows(data, name)
    bases = {each: data.sample(name, each) for each in data.slices}
    return ((data.sample(model, each), base) for model in data.models if model != name for each, base in bases.items())


def _require_same_rows(data: Dataset, reference: str) -> None:
    keys, rows = [*data.spec.by, "row id"], data.tables
    identifier = data.spec.name("row id")
    for model, own in rows.items():
        if repeats := own.height - own.select(keys).n_unique():
            raise refusal(
                "Row id {!r} repeats in {:,} rows of the model {!r}. It must name each row "
                "once for each model and {`by`} group.",
                identifier,
                repeats,
                model,
            )
    base = rows[reference]
    for model, own in rows.items():
        alone = [a.join(b, on=keys, how="anti", nulls_equal=True) for a, b in ((own, base), (base, own))]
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


def compared(
    sample: Sample, base: Sample, metrics: Sequence[Metric[...]], method: Method, level: float
) -> list[dict[str, Any]]:
    scorings, z = (sample.scoring, base.scoring), deviate((1 - level) / 2)
    models, references = (estimates_of(Moments(each, 2), usable(metrics, *scorings)) for each in (sample, base))

    def row(difference: Combination) -> dict[str, Any]:
        found = {"difference": difference.value, "p_value": difference.p_value(z), **interval_of(difference, z)}
        return found | {"std_error": np.where(difference.is_trivial, 0, found["std_error"])}

    differences = with_errors([model - reference for model, reference in zip(models, references, strict=True)], method)
    return [each | {"reference": base.model} for each in for_each(metrics, map(row, differences), *scorings)]
