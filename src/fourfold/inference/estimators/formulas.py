"""What can be learnt about a formula of the four counts by evaluating it. Users' formulas get the same treatment."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np
import polars as pl

from fourfold.counts.cells import CELLS, IS_FLAGGED, IS_POSITIVE
from fourfold.data.sample import Floats, Mask, floats
from fourfold.metrics.declaration import Metric, definition_of, own_options
from fourfold.metrics.families import Counts, count_value

_PROBES = np.array([[31, 7, 113, 2, 59], [17, 83, 5, 41, 3], [11, 29, 47, 97, 13], [71, 3, 19, 23, 211]], dtype=float)
_PROBE_THRESHOLDS = np.array([0.3, 0.6, 0.45, 0.1, 0.8])
# Each cell up, and then each down.
_NUDGES = np.hstack([np.eye(4), -np.eye(4)])[:, :, None]
_EMPTY = {
    "no positives": IS_POSITIVE,
    "no negatives": ~IS_POSITIVE,
    "nothing is flagged": IS_FLAGGED,
    "everything is flagged": ~IS_FLAGGED,
    "no positives, and nothing is flagged": IS_POSITIVE | IS_FLAGGED,
    "no true positives": IS_POSITIVE & IS_FLAGGED,
    "no false positives": ~IS_POSITIVE & IS_FLAGGED,
    "no false negatives": IS_POSITIVE & ~IS_FLAGGED,
    "no true negatives": ~IS_POSITIVE & ~IS_FLAGGED,
}


def evaluated(metric: Metric[...], cells: Floats, threshold: Floats) -> Floats:
    if (definition := definition_of(metric)).is_arithmetic:
        with np.errstate(all="ignore"):
            values = definition.formula(Counts(*cast(Any, (*cells, threshold))), **own_options(metric))
        return np.where(np.isfinite(values), values, np.nan)
    table = pl.DataFrame([*map(pl.Series, CELLS, cells), pl.Series("threshold", threshold, nan_to_null=True)])
    return floats(table.with_columns(_formula(metric)).get_column("value"))


@lru_cache(maxsize=256)
def _formula(metric: Metric[...]) -> pl.Expr:
    return count_value(metric, {cell: pl.col(cell) for cell in CELLS}, pl.col("threshold")).alias("value")


def gradient(metric: Metric[...], cells: Floats, threshold: Floats) -> Floats:
    """Central differences; zero for an empty cell, where no row lies."""
    step = 1e-4 * cells
    nudged = cells[:, None] + _NUDGES * step[:, None]
    up, down = evaluated(metric, nudged.reshape(4, -1), np.tile(threshold, 8)).reshape(2, 4, -1)
    # Rounding must not pass for variation, as it would where a perfect table stays perfect.
    rise = np.where(np.abs(up - down) < 2e-15 * np.abs(up), 0, up - down)
    return np.asarray(np.divide(rise, 2 * step, out=np.zeros_like(step), where=step > 0))


@dataclass(frozen=True)
class Share:
    """The metric rises with hits / (hits + misses) and depends on nothing else. Each is a set of cells."""

    hits: Mask
    misses: Mask

    @property
    def follows_the_label(self) -> bool:
        """Whether it counts both classes, and its hits or its misses are all of one."""
        mixed = [len(set(IS_POSITIVE[cells])) > 1 for cells in (self.hits | self.misses, self.hits, self.misses)]
        return mixed[0] and not all(mixed)

    def cells_at(self, share: Floats) -> Floats:
        hits, misses = self.hits / self.hits.sum(), self.misses / self.misses.sum()
        return np.asarray(np.outer(hits, share) + np.outer(misses, 1 - share))


@lru_cache(maxsize=256)
def as_share(metric: Metric[...]) -> Share | None:
    """Recognise rates, and metrics such as F1 that are a function of one, so that they get a binomial interval."""
    slopes = gradient(metric, _PROBES, _PROBE_THRESHOLDS)
    noise = 1e-7 * np.abs(slopes).max(axis=0)
    share = Share((slopes > noise).any(axis=1), (slopes < -noise).any(axis=1))
    if not share.hits.any() or not share.misses.any() or (share.hits & share.misses).any():
        return None
    hits, misses = _PROBES[share.hits].sum(axis=0), _PROBES[share.misses].sum(axis=0)
    from_share = evaluated(metric, share.cells_at(hits / (hits + misses)), _PROBE_THRESHOLDS[::-1].copy())
    return share if np.allclose(from_share, evaluated(metric, _PROBES, _PROBE_THRESHOLDS), rtol=1e-9, atol=0) else None


@lru_cache(maxsize=256)
def undefined_when_empty(metric: Metric[...]) -> dict[str, Mask]:
    """The sets of cells that leave the metric undefined when empty, by how to say so."""
    emptied = np.column_stack([_PROBES[:, 0] * ~cells for cells in _EMPTY.values()])
    values = evaluated(metric, emptied, np.full(len(_EMPTY), _PROBE_THRESHOLDS[0]))
    return {cause: cells for (cause, cells), value in zip(_EMPTY.items(), values, strict=True) if np.isnan(value)}


@lru_cache(maxsize=256)
def is_rate(metric: Metric[...]) -> bool:
    """Whether it equals its share, and is no other function of it."""
    if not (share := as_share(metric)):
        return False
    rates = _PROBES[share.hits].sum(axis=0) / _PROBES[share.hits | share.misses].sum(axis=0)
    return bool(np.allclose(evaluated(metric, _PROBES, _PROBE_THRESHOLDS), rates))
