"""Walk down the ordered rows, and add up each class as far as each distinct score. Ties are settled here, once."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.counts.blocks import BLOCK, in_parallel
from fourfold.counts.order import Ordered, Placed
from fourfold.data.sample import Floats, Indices, Mask

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Walk:
    """Each of `amounts` has a value for every row, or is None to count the rows. Its name ends those of its sums."""

    rows: Ordered
    amounts: Mapping[str, NDArray[Any] | None]
    # Whether a run of negatives is one step.
    merges: bool
    # Whether to give each step's own `pos` and `neg` beside the running `tp` and `fp`, and all of them as floats.
    gives_own: bool

    def down(self, borders: Indices) -> Columns:
        """`group, threshold` and the sums at each step of the groups between these borders, numbered from 0."""
        parts = [slice(*ends) for ends in pairwise(self._cuts(borders))]
        if len(parts) == 1:
            return self._block(parts[0], borders)
        columns, used = Columns(), 0
        for part in in_parallel(lambda block: self._block(block, borders), parts):
            # Memory that is never written to costs nothing.
            columns = columns or {name: np.empty(borders[-1] - borders[0], each.dtype) for name, each in part.items()}
            continued = part["group"].searchsorted(columns["group"][used - 1], "right") if used else 0
            for name, values in part.items():
                if name.startswith(("tp", "fp")):
                    values[:continued] += columns[name][used - 1]
                columns[name][used : used + len(values)] = values
            used += len(part["group"])
        return {name: values[:used] for name, values in columns.items()}

    def _cuts(self, borders: Indices) -> list[int]:
        """Between blocks, where no tie is cut."""

        def depth(row: int) -> float:
            return float(-self.rows.scores(slice(row, row + 1))[0])

        cuts = [int(borders[0])]
        while (row := cuts[-1] + BLOCK) + BLOCK < borders[-1]:
            end, own = int(borders[borders.searchsorted(row, "right")]), depth(row)
            is_tied = row + 1 < end and depth(row + 1) == own
            cuts.append(bisect_right(range(end), own, row, key=depth) if is_tied else row + 1)
        return [cuts[0], *(cut for cut in cuts[1:] if cut < borders[-1]), int(borders[-1])]

    def _block(self, block: slice, borders: Indices) -> Columns:
        """As if the first group began here."""
        label = self.rows.labels(block)
        first, end = borders.searchsorted(block.start, "right") - 1, borders.searchsorted(block.stop)
        edges = borders[first : end + 1].clip(block.start, block.stop) - block.start
        ends, hits = _ends_of_steps(self.rows.falls(block), label, edges[1:] - 1, self.merges)
        starts, rows = ends.searchsorted(edges), _differences(ends + 1)
        sizes = np.diff(starts)
        # Adding zero drops the sign of -0.0.
        threshold = self.rows.scores(block if len(ends) == len(label) else ends + block.start) + 0.0
        found = {"group": np.arange(first, end, dtype=np.uint32).repeat(sizes), "threshold": threshold}
        for name, amount in self.amounts.items():
            if amount is None:
                own = (positives := _differences(hits)), rows - positives
            else:
                assert isinstance(self.rows, Placed)
                own = _by_class(amount.take(self.rows.positions[block]), label, rows)
            for step, running, values in zip(("pos", "neg"), ("tp", "fp"), own, strict=True):
                found[running + name] = running_within(values, starts)
                if self.gives_own:
                    found[step + name], found[running + name] = _floats(values), _floats(found[running + name])
        return found | ({"rows": rows.astype(np.uint32)} if self.gives_own else {})


def _ends_of_steps(falls: Mask, label: Mask, ends_of_groups: Indices, merges: bool) -> tuple[Indices, Indices]:
    """The last row of each step, and the positives up to there. Tied rows cross a threshold together."""
    if not len(label):
        # Groups can be empty, as those with all their labels are in a completed sample.
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    is_last, ends_group = np.append(falls, True), np.zeros(len(label), bool)
    ends_group[ends_of_groups] = True
    if merges:
        # Most rows are lone negatives, which are quick to rule out.
        is_lone = is_last & ~label
        is_lone[1:] &= is_last[:-1]
        is_last[:-1] &= ~(is_lone[:-1] & is_lone[1:])
    ends = np.flatnonzero(is_last | ends_group)
    hits = label.astype(np.intp).cumsum().take(ends)
    if not merges or falls.all():
        return ends, hits
    has_positives = _differences(hits) > 0
    is_kept = has_positives | np.append(has_positives[1:], True) | ends_group[ends]
    return ends[is_kept], hits[is_kept]


def _by_class(amount: NDArray[Any], label: Mask, rows: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sums of the positives and of the negatives, in steps of so many `rows`."""
    if amount.dtype.kind != "f":
        ends = rows.cumsum() - 1
        positives, both = (_differences(each.cumsum(dtype=np.int64).take(ends)) for each in (amount * label, amount))
        return positives, both - positives
    cell = np.arange(0, 2 * len(rows), 2).repeat(rows)
    cell += label
    sums = np.bincount(cell, amount, 2 * len(rows))
    return sums[1::2].copy(), sums[::2].copy()


def running_within(own: NDArray[Any], starts: Indices) -> NDArray[Any]:
    """The running sums within groups that begin at these steps."""
    if len(starts) <= 2:
        return own.cumsum()
    if own.dtype.kind != "f":
        running = own.cumsum()
        return np.asarray(running - np.append(0, running)[starts[:-1]].repeat(np.diff(starts)))
    # Subtracting the groups before it would drown a light group in the rounding of a heavy one.
    running = np.empty_like(own)
    for start, end in pairwise(starts.tolist()):
        own[start:end].cumsum(out=running[start:end])
    return running


def _differences(running: NDArray[Any]) -> NDArray[Any]:
    own = running.copy()
    own[1:] -= running[:-1]
    return own


def _floats(values: NDArray[Any]) -> Floats:
    return values.astype(np.float64, copy=False)
