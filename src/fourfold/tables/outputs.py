"""The type of a column follows from its name, in every table."""

import polars as pl

from fourfold.counts.cells import CELLS

_TEXTS = (
    "metric",
    "note",
    "reference",
    "slice",
    "segment",
    "finding",
    "criterion",
    "lowest",
    "highest",
    "rule",
    "verdict",
)
_TYPES = dict.fromkeys(_TEXTS, pl.String) | {"rows": pl.Int64, "positives": pl.Int64, "feasible": pl.Boolean}


def typed(*names: str) -> pl.Schema:
    return pl.Schema({name: _TYPES.get(name, pl.Float64) for name in names})


def count_columns(weighted: bool) -> pl.Schema:
    return pl.Schema({"threshold": pl.Float64, **dict.fromkeys(CELLS, pl.Float64 if weighted else pl.Int64)})
