"""What the report was asked for, once that has been checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.periods import periods, tells_time, words_of
from fourfold.errors import InputError, refusal, suggestion
from fourfold.inputs.columns import entries
from fourfold.metrics.declaration import Metric

POOLED_FOLDS = (
    "The {`by`} column {name!r} looks like a part of a cross-validation, whose rows must not be pooled as if they were "
    "independent. Pass it as {`fold`}; or if it names centres, say so with {`centres`}."
)


@dataclass(frozen=True, kw_only=True)
class Request:
    # None for the usual ones.
    metrics: Sequence[Metric[...]] | None = None
    # Those that the rules bound, and the rules' verdicts.
    bounded: Sequence[Metric[...]] = ()
    verdicts: pl.DataFrame | None = None
    # The model that the others are compared with.
    reference: str | None = None
    against: Mapping[str, str] = field(default_factory=dict)
    # The internal names of the `by` columns of each kind. Those that look like `folds` are among the centres too.
    time: Sequence[str] = ()
    centres: Sequence[str] = ()
    folds: Sequence[str] = ()
    min_cell: int = 5


def by_columns(data: Dataset, time: object, centres: object) -> dict[str, list[str]]:
    """Which `by` columns are `time`, and which `centres`."""
    keys, rows = {name: key for key, name in data.by_names.items() if key in data.spec.own_by}, data.rows.table
    named = {"time": entries(time), "centres": entries(centres)}
    for argument, names in named.items():
        for name in (each for each in names if not (isinstance(each, str) and each in keys)):
            fix = suggestion(str(name), keys) if keys else "Name it there too."
            raise refusal("{:option} names {!r}, which is not in {`by`}. {}", argument, name, fix)
    for name in named["time"]:
        if name in named["centres"]:
            raise refusal("{`time`} and {`centres`} both name {!r}. Keep it in one.", name)
        if obstacle := periods(rows[keys[name]], name).obstacle:
            raise InputError(obstacle)
    unnamed = {name: key for name, key in keys.items() if name not in (*named["time"], *named["centres"])}
    times = [
        key for name, key in keys.items() if name in named["time"] or (name in unnamed and tells_time(rows[key], name))
    ]
    folds = [key for name, key in unnamed.items() if words_of(name) & {"fold", "repeat", "split"}]
    return {"time": times, "centres": [key for key in keys.values() if key not in times], "folds": folds}
