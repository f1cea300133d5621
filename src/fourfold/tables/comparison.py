"""Each model minus a reference model, paired on rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from fourfold.data.dataset import Data, Results, Study
from fourfold.data.groups import Part
from fourfold.errors import InputError
from fourfold.inference.bootstrap import Resampling
from fourfold.inference.estimator import Workspace
from fourfold.inference.estimators import estimators_for
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import Method
from fourfold.inference.notes import written
from fourfold.inference.paired import differences
from fourfold.inputs.options import choice
from fourfold.inputs.spec import require_model
from fourfold.metrics.catalog import DEFAULTS
from fourfold.metrics.declaration import Metric, obstacle
from fourfold.tables import outputs
from fourfold.tables.requests import Frame, chosen_metrics, interleaved, option_inputs, per_group, usable

_DEFAULTS = [name for name in DEFAULTS if name != "prevalence"]


def compare_table(study: Study, listed: object, reference: str | None, method: Method) -> Frame:
    require_pairs(study, reference)
    metrics = chosen_metrics(study, listed, _DEFAULTS)
    columns = outputs.columns_of(outputs.Comparison)

    def compute(data: Data) -> Results:
        for part, base in paired_parts(data, reference):
            own = usable(metrics, part.sample.scoring, base.sample.scoring) if listed is None else metrics
            # Two models with no metric in common get rows that say so.
            yield part, interleaved(compared(part, base, own or metrics, method, study.level), columns)

    return study.table(columns, compute, option_inputs(study, metrics))


def paired_method(interval: object, resamples: int, seed: int) -> Method:
    prefers_analytic = choice("interval", interval, ("analytic", "bootstrap")) == "analytic"
    return Method(Resampling(resamples, seed), prefers_analytic)


def require_pairs(study: Study, reference: str | None) -> None:
    study.require_rows("A paired comparison")
    if not study.roles.is_long:
        _reference_among(list(study.roles.scores), reference)
    elif "row id" not in study.roles.inputs:
        raise InputError("To compare models in long data, say which rows belong together with `row_id=`.")


def _reference_among(models: list[str], reference: str | None) -> str:
    if len(models) < 2:
        raise InputError(
            f"A comparison needs two models, but there is only {models[0]!r}. Give `score` several columns."
        )
    return models[0] if reference is None else require_model(reference, "reference", models)


def paired_parts(data: Data, reference: str | None) -> Iterator[tuple[Part, Part]]:
    name = _reference_among(data.models, reference)
    data = _aligned(data, name) if data.roles.is_long else data
    bases = {each: data.part(name, each) for each in data.slices}
    return ((data.part(model, each), base) for model in data.models if model != name for each, base in bases.items())


def _aligned(data: Data, reference: str) -> Data:
    """Put every model's rows in the same order, and make sure that they are the same rows."""
    keys = [*data.roles.by, "row id"]
    rows = {model: table.sort(keys) for model, table in data.rows.items()}
    identifier = data.roles.name("row id")
    for model, table in rows.items():
        if repeats := table.height - table.select(keys).n_unique():
            raise InputError(
                f"Row id {identifier!r} repeats in {repeats:,} rows of the model {model!r}. "
                "It must name each row once for each model and `by` group."
            )
    base = rows[reference]
    for model, table in rows.items():
        alone = [a.join(b, on=keys, how="anti", nulls_equal=True) for a, b in ((table, base), (base, table))]
        if unpaired := alone[0].height + alone[1].height:
            raise InputError(
                f"{unpaired:,} rows do not pair up on {identifier!r}: {alone[0].height:,} are only in {model!r} and "
                f"{alone[1].height:,} only in {reference!r}, such as {pl.concat(alone)['row id'][0]!r}. "
                "Keep the rows that both models scored."
            )
        for column in ("label", "mass", "count", "cluster", *(key for keys in data.slices.values() for key in keys)):
            if column in table.columns and (unequal := table[column].ne_missing(base[column]).sum()):
                name = data.roles.name("weight" if column == "mass" else column)
                raise InputError(
                    f"{unequal:,} rows pair up on {identifier!r} but differ in {name!r} between {model!r} and "
                    f"{reference!r}. Check that the ids mean the same for every model."
                )
    return replace(data, rows=rows)


def compared(
    part: Part, base: Part, metrics: Sequence[Metric[...]], method: Method, level: float
) -> list[pl.DataFrame]:
    """A table for each metric."""
    groups, scorings = part.sample.groups, (part.sample.scoring, base.sample.scoring)
    models, references = (
        estimators_for(Workspace(each.sample, 2), usable(metrics, *scorings)) for each in (part, base)
    )
    rows: list[dict[str, object]] = [
        {
            "difference": d.estimate,
            "lower": d.lower,
            "upper": d.upper,
            "std_error": d.error,
            "p_value": d.p_value,
            "note": written(d.notes, groups),
        }
        for d in differences(models, references, method, deviate((1 - level) / 2))
    ]
    found = {id(model.metric): row for model, row in zip(models, rows, strict=True)}
    return [
        per_group(
            groups,
            {"reference": base.model, "metric": metric.name}
            | found.get(id(metric), {"note": obstacle(metric, scorings[0]) or obstacle(metric, scorings[1])}),
        )
        for metric in metrics
    ]
