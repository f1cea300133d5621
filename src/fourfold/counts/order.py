"""Sorting by bare 64-bit keys, which is several times faster than sorting a frame."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from fourfold.data.sample import SCORE, Sample
from fourfold.inputs.unstable import ROW_INDEX

KEY, BITS = pl.col("key"), SCORE.reinterpret(dtype=pl.UInt64)
_ROWS_PER_TASK, _INT32_ROWS = 100_000, 2**31


def sorted_keys(sample: Sample, key: pl.Expr) -> pl.DataFrame:
    """`group, key` in rising order."""
    keys = sample.collect(sample.rows.lazy().select(key=key)).to_series()
    if sample.groups == 1:
        return pl.DataFrame({"key": sorted_values(keys)}).with_columns(group=pl.lit(0, pl.UInt32))
    values, borders = _by_group(keys.to_numpy(), sample.rows["group"], sample.groups)
    _sort_between(values, borders)
    return pl.DataFrame({"key": values, "group": np.arange(sample.groups, dtype=np.uint32).repeat(np.diff(borders))})


def _by_group(values: NDArray[Any], group: pl.Series, groups: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each group's values together and in their own order, and the borders between groups."""
    # Transposing one sparse row is a counting sort by column.
    ends: NDArray[Any] = np.array([0, len(values)], np.int32 if len(values) < _INT32_ROWS else np.int64)
    row = values, group.to_numpy().view(np.int32), ends
    grouped = scipy.sparse.csr_array(row, shape=(1, groups)).tocsc()
    return grouped.data, grouped.indptr


def sorted_values(series: pl.Series) -> NDArray[Any]:
    """NumPy's sort beats that of Polars but uses one thread, so a long series is split at its median first."""
    values = series.to_numpy(writable=True)
    if len(values) < 2 * _ROWS_PER_TASK:
        values.sort()
    else:
        values.partition(middle := len(values) // 2)
        _sort_between(values, np.array([0, middle, len(values)]))
    return values


def _sort_between(values: NDArray[Any], borders: NDArray[Any]) -> None:
    # No Polars in these threads: within a lazy query, it could wait for the thread that waits for them.
    def sort_ranges(first: int, end: int) -> None:
        for start, stop in pairwise(borders[first : end + 1].tolist()):
            values[start:stop].sort()

    firsts = np.unique(borders.searchsorted(np.arange(0, len(values), _ROWS_PER_TASK), "right") - 1).tolist()
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(sort_ranges, firsts, [*firsts[1:], len(borders) - 1]))


def falling_order(sample: Sample) -> pl.Series:
    """The positions of the rows, in order of group and then of falling score."""
    if sample.shared is None:
        return sample.memo.recall("order", lambda: _sorted_positions(sample))
    order = sample.shared.recall("order", lambda: _sorted_positions(sample.regrouped(pl.lit(0, pl.UInt32), 1)))
    if sample.groups == 1:
        return order
    return pl.Series(_by_group(order.to_numpy(), sample.rows["group"].gather(order), sample.groups)[0])


def _sorted_positions(sample: Sample) -> pl.Series:
    """A key is the leading bits of the score, then the position. Rows that those cannot order are sorted again."""
    low_bits = (1 << sample.rows.height.bit_length()) - 1
    # The bits of a negative float rise as it falls. Those of any other do once all but the sign are flipped.
    falling = pl.when(SCORE < 0).then(BITS).otherwise(~BITS & (2**63 - 1))
    keys = sorted_keys(sample, (falling | low_bits) - low_bits + ROW_INDEX.cast(pl.UInt64))
    is_close = (KEY ^ KEY.shift() <= low_bits) | (KEY ^ KEY.shift(-1) <= low_bits)
    found = sample.collect(keys.lazy().select(order=(KEY & low_bits).cast(pl.get_index_type()), is_close=is_close))
    order, close = found["order"].rechunk(), found["is_close"].arg_true()
    rows = sample.rows.select("group", "score")[order.gather(close)].with_columns(order.gather(close))
    if rows.select((SCORE.shift() < SCORE).any()).item():
        order.scatter(close, rows.sort("group", "score", descending=[False, True])["order"])
    return order
