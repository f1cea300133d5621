"""An estimate whose groups are taken from other estimates.

That is how groups with all their labels and groups without come into one table, and how a gap finds its reference.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.data.sample import Floats, Indices, Mask
from fourfold.inference.core.clusters import ClusterTotals
from fourfold.inference.core.distributions import Bounds
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.spread import Spread
from fourfold.inference.notes import Note

Pieces = Sequence[tuple[Estimate, Indices]]


def in_order(chosen: Mask) -> Indices:
    """For an estimate that has only the chosen groups."""
    return np.where(chosen, np.cumsum(chosen) - 1, -1)


def gathered(moments: Moments, ends: tuple[float, float], pieces: Pieces, remarks: Sequence[Note] = ()) -> Estimate:
    """Each piece has, for every group of `moments`, the one of its own that supplies it, or -1."""
    groups = moments.sample.groups

    def of_each(read: Callable[[Estimate], Any], blank: Any) -> Any:
        return _taken(groups, pieces, (read(piece) for piece, _ in pieces), blank)

    return Estimate(
        moments,
        of_each(lambda each: each.value, np.nan),
        ends,
        _GatheredForm(pieces),
        cache(lambda: [*remarks, *_moved(pieces, (piece.notes() for piece, _ in pieces))]),
        no_skill=lambda: of_each(lambda each: each.no_skill and each.no_skill(), np.nan),
        pieces=pieces,
        is_trivial=lambda: of_each(Estimate.where_trivial, False),
        pooling_error=lambda: of_each(lambda each: each.pooling_error and each.pooling_error(), 0.0),
    )


def gathered_spread(estimate: Estimate, parts: Sequence[Inference]) -> Spread:
    groups, pieces, totals = len(estimate.value), estimate.pieces, None
    known = [each.spread.totals for each in parts if each.spread.totals]
    if known and len(known) == len(parts):
        tables = (regrouped(each.table, index) for each, (_, index) in zip(known, pieces, strict=True))
        totals = ClusterTotals(pl.concat(tables), _taken(groups, pieces, (each.squares for each in known), np.nan))
    error = _taken(groups, pieces, (each.spread.error for each in parts), np.nan)
    return replace(Spread.of_error(error), totals=totals, parts=parts)


def at_groups(inference: Inference, partner: Indices, beside: Inference) -> Inference:
    """For each group of `beside`, the one of `inference` that `partner` names, or none for -1."""
    estimate = gathered(beside.estimate.moments, inference.estimate.range, [(inference.estimate, partner)])
    return Inference(estimate, gathered_spread(estimate, [inference]))


def _taken(groups: int, pieces: Pieces, values: Iterable[Any], blank: Any) -> Any:
    """The groups are on the last axis. A piece may have None, which leaves its groups blank."""
    found = np.full(groups, blank)
    for (_, index), own in zip(pieces, values, strict=True):
        found = found if own is None else np.where(index >= 0, np.asarray(own)[..., index], found)
    return found


def _moved(pieces: Pieces, notes: Iterable[list[Note]]) -> list[Note]:
    return [
        note.moved(partial(np.take, indices=index), len(piece.value)).only(index >= 0)
        for (piece, index), own in zip(pieces, notes, strict=True)
        for note in own
        if np.count_nonzero(note.where)
    ]


def regrouped(table: pl.DataFrame, index: Indices) -> pl.DataFrame:
    groups = pl.DataFrame({"own": index.astype(np.int64)}).with_row_index("group")
    return groups.join(table.rename({"group": "own"}).cast({"own": pl.Int64}), on="own").drop("own")


def _for_piece(values: Floats, piece: Estimate, index: Indices) -> Floats:
    """The reverse of `_taken`, for one piece."""
    if not np.ndim(values):
        return values
    own = np.resize(values, len(piece.value))
    own[index[index >= 0]] = values[index >= 0]
    return own


class _GatheredForm(IntervalForm):
    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces

    def _with_parts(self, of: Inference) -> Iterable[tuple[Inference, tuple[Estimate, Indices]]]:
        return zip(of.spread.parts, self._pieces, strict=True)

    def bounds(self, of: Inference, z: Floats) -> Bounds:
        found = (part.bounds(_for_piece(z, *piece)) for part, piece in self._with_parts(of))
        lower, upper = np.broadcast_to(_taken(len(of.value), self._pieces, found, np.nan), (2, len(of.value)))
        return lower, upper

    def p_value(self, of: Inference, z: Floats) -> Floats:
        return np.asarray(_taken(len(of.value), self._pieces, (each.p_value(z) for each in of.spread.parts), np.nan))

    def doubts(self, of: Inference) -> list[Note]:
        return _moved(self._pieces, (each.doubts() for each in of.spread.parts))

    def notes(self, of: Inference, lower: Floats) -> list[Note]:
        own = (part.estimate.form.notes(part, _for_piece(lower, *piece)) for part, piece in self._with_parts(of))
        return _moved(self._pieces, own)

    def power_sums(self) -> Floats | None:
        sums = [piece.form.power_sums() for piece, _ in self._pieces]
        if not sums or any(each is None for each in sums):
            return None
        return np.asarray(_taken(len(self._pieces[0][1]), self._pieces, sums, np.nan))
