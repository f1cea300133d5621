"""What the tables share: which metrics are asked for, which columns those read, and the shape of a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.data.dataset import Study
from fourfold.data.sample import nullable
from fourfold.errors import InputError
from fourfold.inference.bootstrap import Resampling
from fourfold.inference.estimator import option_column, scoring_for
from fourfold.inference.measure import ANALYTIC, Method
from fourfold.inputs.columns import reads_as_pattern
from fourfold.inputs.options import choice
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Input, option_input
from fourfold.metrics.catalog import BUILT_IN, DEFAULTS, resolve_all
from fourfold.metrics.declaration import Metric, column_options, obstacle

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame


def chosen_metrics(study: Study, listed: object, defaults: Sequence[str] = DEFAULTS) -> list[Metric[...]]:
    """The metrics listed, each of which must suit some model; or else the defaults that do."""
    if listed is None:
        usable = [
            BUILT_IN[name] for name in defaults if any(not obstacle(BUILT_IN[name], each) for each in study.scorings)
        ]
        return usable or chosen_metrics(study, defaults)
    metrics = resolve_all(listed)
    if not metrics:
        raise InputError("`metrics` is empty. List at least one, or leave it out for the defaults.")
    require_usable(study, metrics)
    return metrics


def require_usable(study: Study, metrics: Iterable[Metric[...]]) -> None:
    for metric in metrics:
        reasons = [obstacle(metric, scoring_for(metric, scoring)) for scoring in study.scorings]
        if all(reasons):
            raise InputError(str(reasons[0]))


def usable(metrics: Iterable[Metric[...]], *scorings: Scoring) -> list[Metric[...]]:
    return [metric for metric in metrics if not any(obstacle(metric, scoring) for scoring in scorings)]


def option_inputs(study: Study, metrics: Iterable[Metric[...]]) -> dict[str, Input]:
    """The further columns to read for options such as a price."""
    inputs = {}
    for metric in metrics:
        for option, column in column_options(metric).items():
            study.require_rows(f"A column as the option `{option}`")
            inputs[option_column(option, column)] = option_input(study.schema, option, column, study.roles.scale)
    return inputs


def require_free_names(study: Study, metrics: Iterable[Metric[...]], taken: Iterable[str]) -> None:
    """For tables in which each metric is a column."""
    reserved = {"model", "slice", "segment", "group", *study.roles.by, *taken}
    for metric in metrics:
        if metric.name in reserved or reads_as_pattern(metric.name):
            raise InputError(f"The metric {metric.name!r} cannot be a column of that name. Rename it with .alias().")


def interval_method(interval: object, resamples: int, seed: int) -> Method | None:
    choice("interval", interval, ("analytic", "bootstrap", None))
    resampling = Resampling(resamples, seed)
    if interval is None:
        return None
    return Method(resampling, prefers_analytic=False) if interval == "bootstrap" else ANALYTIC


def per_group(groups: int, columns: Mapping[str, object]) -> pl.DataFrame:
    """A row for each group. Arrays of floats get null for NaN; a single value is repeated."""

    def column(value: object) -> pl.Expr | pl.Series:
        if isinstance(value, np.ndarray):
            return nullable(value) if value.dtype.kind == "f" else pl.Series(value)
        return value if isinstance(value, pl.Series) else pl.lit(value)

    numbered = pl.select(group=pl.int_range(groups, dtype=pl.UInt32))
    return numbered.with_columns(**{name: column(value) for name, value in columns.items()})


def interleaved(tables: Sequence[pl.DataFrame], columns: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Stack tables so that each group's rows lie together, in the order given. A column left out is null."""
    empty = pl.DataFrame(schema={"group": pl.UInt32(), **columns})
    return pl.concat([empty, *tables], how="diagonal_relaxed").sort("group", maintain_order=True)
