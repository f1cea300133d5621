"""Sorting by bare 64-bit keys, which is several times faster than sorting a frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import scipy
from numpy.typing import DTypeLike, NDArray

from fourfold.counts.blocks import BLOCK, blocks, filled, in_parallel, runs_of_groups
from fourfold.data.sample import SCORE, Floats, Indices, Mask, Sample

# What the rows of a block hold.
Values = Callable[[slice], NDArray[Any]]
# A block holds at least the first for each group. From the second on, copying a group beats placing each of its rows.
_ROWS_OF_A_GROUP, _ROWS_WORTH_A_COPY = 16, 200


@dataclass(frozen=True)
class Ordered(ABC):
    """The rows by group and then by falling score. Group `g` lies between `borders[g]` and `borders[g + 1]`."""

    borders: Indices

    @abstractmethod
    def scores(self, rows: slice | Indices) -> Floats: ...

    @abstractmethod
    def labels(self, block: slice) -> Mask: ...

    @abstractmethod
    def falls(self, block: slice) -> Mask:
        """For each row but the block's last, whether the next has another score."""


@dataclass(frozen=True)
class Packed(Ordered):
    """Keys that hold all there is to know of a row.

    The bits of a float that is not negative sort as the float does. Doubling them drops the sign of -0.0 and frees the
    last bit for the label. Flipping them all puts the highest score first.
    """

    keys: NDArray[np.uint64]

    def scores(self, rows: slice | Indices) -> Floats:
        return (~self.keys[rows] >> 1).view(np.float64)

    def labels(self, block: slice) -> Mask:
        return np.asarray(self.keys[block].astype(np.uint8) & 1 == 0)

    def falls(self, block: slice) -> Mask:
        return np.asarray(self.keys[block][:-1] ^ self.keys[block][1:] > 1)


@dataclass(frozen=True)
class Placed(Ordered):
    """The positions of the rows, by which any column can be read. That is slow, so what is always needed is kept."""

    positions: NDArray[np.uint32]
    label: Mask
    is_above_next: Mask
    unsorted_scores: Floats

    def scores(self, rows: slice | Indices) -> Floats:
        return self.unsorted_scores.take(self.positions[rows])

    def labels(self, block: slice) -> Mask:
        return self.label[block]

    def falls(self, block: slice) -> Mask:
        return self.is_above_next[block.start : block.stop - 1]


def ordered(sample: Sample) -> Ordered:
    """In whichever form is at hand, or else quickest to make."""
    if is_placed(sample) or ("packed" not in sample.memo and sample.rows["score"].to_numpy().min(initial=0) < 0):
        return placed(sample)

    def pack() -> Packed:
        bits, label = sample.rows["score"].to_numpy().view(np.uint64), sample.rows["label"].to_numpy()
        keys, borders = sorted_keys(sample, lambda block: ~(bits[block] << 1 | label[block]))
        return Packed(borders, keys)

    return sample.memo.recall("packed", pack)


def is_placed(sample: Sample) -> bool:
    return sample.shared is not None or "order" in sample.memo


def placed(sample: Sample) -> Placed:
    """Samples that only group the same rows differently share one sort."""
    if sample.shared is None:
        return sample.memo.recall("order", lambda: _sorted_positions(sample))
    whole = sample.shared.recall("order", lambda: _sorted_positions(sample.regrouped(pl.lit(0, pl.UInt32), 1)))
    if sample.groups == 1:
        return whole

    def regroup() -> Placed:
        group = sample.rows["group"].to_numpy().take(whole.positions)
        return _picked(whole, *by_group(group, sample.groups, rows_of, np.intp))

    return sample.memo.recall("order", regroup)


def _picked(whole: Placed, rows: Indices, borders: Indices) -> Placed:
    """Those of the ordered rows, as groups with these borders. Within a group, `rows` must rise."""
    rank = np.append(False, whole.is_above_next).astype(np.uint32).cumsum(dtype=np.uint32).take(rows)
    return Placed(
        borders, whole.positions.take(rows), whole.label.take(rows), rank[:-1] != rank[1:], whole.unsorted_scores
    )


def rows_of(block: slice) -> Indices:
    return np.arange(block.start, block.stop)


def sorted_keys(sample: Sample, key: Values) -> tuple[NDArray[np.uint64], Indices]:
    """In rising order within each group, and the borders between groups."""
    if sample.groups == 1:
        return _sorted(filled(sample.rows.height, np.uint64, key)), np.array([0, sample.rows.height])
    keys, borders = by_group(sample.rows["group"].to_numpy(), sample.groups, key, np.uint64)
    _sort_between(keys, borders)
    return keys, borders


def by_group(group: NDArray[np.uint32], groups: int, values: Values, dtype: DTypeLike) -> tuple[NDArray[Any], Indices]:
    """Each group's values together and in their own order, and the borders between groups."""

    def within(block: slice) -> Any:
        # Transposing one sparse row is a counting sort by column.
        row = values(block), group[block].view(np.int32), np.array([0, block.stop - block.start], np.int32)
        return scipy.sparse.csr_array(row, shape=(1, groups)).tocsc()

    parts = blocks(len(group), max(BLOCK, _ROWS_OF_A_GROUP * groups))
    if len(parts) < 2:
        whole = within(slice(0, len(group)))
        return whole.data, whole.indptr.astype(np.intp)
    sizes = np.array(list(in_parallel(lambda block: np.bincount(group[block], minlength=groups), parts)))
    borders, grouped = np.append(0, sizes.sum(axis=0).cumsum()), np.empty(len(group), dtype)
    starts = borders[:-1] + sizes.cumsum(axis=0) - sizes

    def deal(number: int) -> None:
        part = within(parts[number])
        if groups * _ROWS_WORTH_A_COPY < len(part.data):
            for start, (first, end) in zip(starts[number].tolist(), pairwise(part.indptr.tolist()), strict=True):
                grouped[start : start + end - first] = part.data[first:end]
        else:
            grouped[(starts[number] - part.indptr[:-1]).repeat(sizes[number]) + np.arange(len(part.data))] = part.data

    list(in_parallel(deal, range(len(parts))))
    return grouped, borders


def sorted_values(series: pl.Series) -> NDArray[Any]:
    return _sorted(series.to_numpy(writable=True))


def rows_below(rising: NDArray[Any], scores: NDArray[Any], *, ties: float) -> Floats:
    """For each of the `scores`, which also rise, how many of `rising` are lower. An equal one counts as `ties`."""

    def search(block: slice) -> Floats:
        # A search within the stretch that the block spans stays in the processor's cache.
        own, start = scores[block], rising.searchsorted(scores[block.start])
        near = rising[start : rising.searchsorted(own[-1], "right")]
        below = near.searchsorted(own)
        counts = np.asarray(start + below, np.float64)
        if ties and len(near):
            tied = np.flatnonzero(near.take(below, mode="clip") == own)
            counts[tied] += ties * (near.searchsorted(own[tied], "right") - below[tied])
        return counts

    return filled(len(scores), np.float64, search)


def _sorted(values: NDArray[Any]) -> NDArray[Any]:
    """NumPy's sort beats that of Polars but uses one thread, so a long array is split at its median first."""
    if len(values) < BLOCK * 3 // 2:
        values.sort()
    else:
        values.partition(middle := len(values) // 2)
        list(in_parallel(np.ndarray.sort, [values[:middle], values[middle:]]))
    return values


def _sort_between(values: NDArray[Any], borders: Indices) -> None:
    def sort_each(groups: slice) -> None:
        for start, stop in pairwise(borders[groups.start : groups.stop + 1].tolist()):
            values[start:stop].sort()

    list(in_parallel(sort_each, runs_of_groups(borders)))


def _falling(scores: Floats) -> NDArray[np.uint64]:
    """The bits of a negative float rise as it falls. Those of any other do once all but the sign are flipped."""
    bits = (scores + 0.0).view(np.int64)
    return (bits ^ (~(bits >> 63) & 2**63 - 1)).view(np.uint64)


def _sorted_positions(sample: Sample) -> Placed:
    """A key is the leading bits in which scores differ, the position and the label.

    Neighbours that those bits cannot order are sorted again.
    """
    score, label, rows = sample.rows["score"].to_numpy(), sample.rows["label"].to_numpy(), sample.rows.height
    first, last = _falling(np.array([score.max(), score.min()]) if rows else np.zeros(2))
    shift, low_bits = 64 - max(int(last - first).bit_length(), 1), np.uint64(2 ** (rows.bit_length() + 1) - 1)

    def key(block: slice) -> NDArray[np.uint64]:
        tail = np.arange(2 * block.start, 2 * block.stop, 2, dtype=np.uint64) | label[block]
        return np.asarray((_falling(score[block]) - first) << shift & ~low_bits | tail)

    keys, borders = sorted_keys(sample, key)
    falls = filled(max(rows - 1, 0), bool, lambda block: keys[block] ^ keys[1:][block] > low_bits)
    close = np.flatnonzero(~(np.append(falls, True) & np.append(True, falls)))
    scores, is_near = score.take(((keys[close] & low_bits) >> 1).view(np.int64)), ~falls[close[:-1]]
    if ((scores[:-1] < scores[1:]) & is_near).any():
        again = pl.DataFrame({"group": borders.searchsorted(close, "right"), "score": scores, "key": keys[close]})
        again = again.sort("group", SCORE, descending=[False, True], maintain_order=True)
        keys[close], scores = again["key"].to_numpy(), again["score"].to_numpy()
    falls[close[:-1]] |= scores[:-1] != scores[1:]
    positions = filled(rows, np.uint32, lambda block: (keys[block] & low_bits) >> 1)
    return Placed(borders, positions, filled(rows, bool, lambda block: keys[block] & 1), falls, score)
