"""NumPy on blocks of rows that fit the processor's cache, on as many threads as Polars has."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

Task = TypeVar("Task")
Result = TypeVar("Result")
BLOCK = 2**17


def blocks(rows: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def runs_of_groups(borders: NDArray[Any], rows: int = BLOCK) -> list[slice]:
    """Whole groups, about that many rows at a time. Group `g` lies between `borders[g]` and `borders[g + 1]`."""
    firsts = borders.searchsorted(np.arange(borders[0] + rows, borders[-1], rows), "right") - 1
    return [slice(*ends) for ends in pairwise(sorted({0, *firsts.tolist(), len(borders) - 1}))]


def in_parallel(work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """`work` must not call Polars: within a lazy query, it could wait for the thread that waits for it."""
    if len(tasks) < 2:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        yield from pool.map(work, tasks)


def filled(rows: int, dtype: DTypeLike, values: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
    """An array made block by block, so that no step on the way needs a copy of its size."""
    array = np.empty(rows, dtype)
    list(in_parallel(lambda block: np.copyto(array[block], values(block), "unsafe"), blocks(rows)))
    return array
