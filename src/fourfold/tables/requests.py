"""What the tables share: which metrics are asked for, which columns those read, and the shape of a result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any, TypeGuard, cast

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.counts.reduction import Reduction
from fourfold.data.dataset import Dataset
from fourfold.data.sample import Floats, Mask, Sample, nullable
from fourfold.errors import InputError, refusal
from fourfold.inference.core.methods import Method
from fourfold.inference.measure import estimators_of
from fourfold.inference.notes import listed
from fourfold.inputs.columns import reads_as_pattern
from fourfold.inputs.design import Feature
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import option_input
from fourfold.metrics.catalog import DEFAULTS, NAMED, resolve_all
from fourfold.metrics.declaration import (
    Metric,
    column_options,
    definition_of,
    depth_of,
    obstacle,
    option_column,
    own_options,
    scoring_for,
    warn_of_fraction,
)
from fourfold.tables.plan import Needs


def chosen_metrics(data: Dataset, asked: object, defaults: Sequence[str] = DEFAULTS) -> list[Metric[...]]:
    """The metrics asked for, each of which must suit some model; or else the defaults that do."""
    if asked is None:
        defaults = defaults if data.design.has_labels else ["flag_rate"]
        defaults = [*defaults, *["coverage"] * bool(data.design.abstain)]
        usable = [
            NAMED[name] for name in defaults if any(not obstacle(NAMED[name], each) for each in data.spec.scorings)
        ]
        return usable or chosen_metrics(data, defaults)
    metrics = resolve_all(asked)
    if not metrics:
        raise refusal("{`metrics`} is empty. List at least one, or leave it out for the defaults.")
    require_usable(data, metrics)
    return metrics


def require_usable(data: Dataset, metrics: Iterable[Metric[...]]) -> None:
    for metric in metrics:
        reasons = [obstacle(metric, scoring_for(metric, scoring)) for scoring in data.spec.scorings]
        if all(reasons):
            raise InputError(reasons[0] or "")


def usable(metrics: Iterable[Metric[...]], *scorings: Scoring) -> list[Metric[...]]:
    return [metric for metric in metrics if not any(obstacle(metric, scoring) for scoring in scorings)]


def with_options(data: Dataset, metrics: Iterable[Metric[...]]) -> Dataset:
    """With the further columns that options such as a price name."""
    metrics = list(metrics)
    for metric in metrics:
        warn_of_fraction(depth_of(metric), data.design.is_weighted, data.spec.wording)
    wanted = [pair for metric in metrics for pair in column_options(metric).items()]
    for option, _ in wanted:
        data.design.require(Feature.OTHER_COLUMNS, f"A column as the option `{option}`")
    data = data.reading([column for _, column in wanted])
    schema = data.source.frame.collect_schema() if wanted else pl.Schema()
    inputs = {option_column(*pair): option_input(schema, *pair, data.spec.common_scale) for pair in wanted}
    return replace(data, extras={**data.extras, **inputs}) if inputs else data


def may_count_weight(metric: Metric[...]) -> bool:
    """Whether its value could change when all weights are scaled."""
    definition = definition_of(metric)
    is_built_in = any(definition is definition_of(each) for each in NAMED.values())
    return depth_of(metric) is not None or (definition.family == "threshold" and not is_built_in)


def reduction_for(metrics: Sequence[Metric[...]], method: Method | None, order: int) -> Needs:
    """What these metrics need of the rows, if that is less than all of them."""

    def needs(blank: Sample) -> Reduction | None:
        # An average over classes needs each row's copies side by side.
        ranked = [each for each in metrics if definition_of(each).family == "ranking" and not column_options(each)]
        others = [each for each in metrics if each not in ranked]
        is_summed = all(
            each.family in ("threshold", "loss") and not each.is_derived for each in map(definition_of, others)
        )
        if blank.has("class") or is_resampled(metrics, method) or not is_summed:
            return None
        estimators_of(moments := Moments(blank, order), usable(others, blank.scoring))
        found = moments.reduction | Reduction(ranks=bool(ranked))
        return found | by_cluster(blank) if method else found

    return needs


def by_cluster(blank: Sample) -> Reduction:
    return Reduction(keys={"cluster": pl.col("cluster")} if blank.has("cluster") else {})


def is_resampled(metrics: Iterable[Metric[...]], method: Method | None) -> bool:
    """Then a group's random draws depend on which other groups there are."""
    return method is not None and any(method.resamples(definition_of(metric).has_influence) for metric in metrics)


def needs_only_cells(metrics: Sequence[Metric[...]], method: Method | None) -> bool:
    """Resamples and a weighted kappa read each row's copies for all the classes."""
    return not (is_resampled(metrics, method) or any(own_options(each).get("weights") for each in metrics))


def require_free_names(data: Dataset, metrics: Iterable[Metric[...]], taken: Iterable[str]) -> None:
    """For tables in which each metric is a column."""
    reserved = {"model", "slice", "segment", "group", *data.spec.by, *taken}
    for metric in metrics:
        if metric.name in reserved or reads_as_pattern(metric.name):
            raise InputError(f"The metric {metric.name!r} cannot be a column of that name. Rename it with .alias().")


def per_group(data: Dataset, groups: int, rows: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Each group's version of these rows, side by side. A value is one for all groups, or an array; NaN is null.

    A `note` is a list of `Note`s. A column that a row leaves out is null there.
    """

    group = np.arange(groups, dtype=np.uint32)

    def column(name: str) -> pl.Series:
        values = [row.get(name) for row in rows]
        if name == "note":
            return listed([notes or () for notes in values], groups, data.spec.wording)
        kinds = {each.dtype.kind if isinstance(each, np.ndarray) else type(each) for each in values}
        if kinds - {NoneType} == {"f"}:
            filled = [np.full(groups, np.nan) if each is None else each for each in values]
            return nullable(np.column_stack(filled).ravel())
        if kinds == {"b"}:
            return pl.Series(np.column_stack(cast(list[Mask], values)).ravel())
        if kinds <= {str, NoneType}:
            return pl.Series(values * groups)
        frames = (
            pl.DataFrame({"group": group, "value": nullable(each) if _is_floats(each) else each}) for each in values
        )
        side_by_side = np.arange(len(rows) * groups).reshape(len(rows), groups).T.ravel()
        return pl.concat(frames, how="vertical_relaxed")["value"].gather(side_by_side)

    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame({"group": group.repeat(len(rows))} | {name: column(name) for name in names})


def _is_floats(value: object) -> TypeGuard[Floats]:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"
