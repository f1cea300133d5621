"""For a table that ranks a scan's rows: what to keep of them, decided when the query runs and their number is known."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from fourfold.counts.reduction import KEPT, Reduction, Screen
from fourfold.data.sample import SCORE, Floats, floats
from fourfold.errors import InputError
from fourfold.inputs.unstable import batches_of

# Up to this many rows, holding them all is quicker than reading them again.
_MANY_ROWS, _ROWS_AT_ONCE = 2**24, 2**21
# Equal scores are worth merging if under this share of the first rows have a score of their own.
_PEEKED_ROWS, _FEW_SCORES = 1_000_000, 0.1
# A cell takes several times the memory of a row.
_MOST_CELLS_FOR_A_ROW = 0.1
Key = tuple[Any, ...]


def first_rows(rows: pl.LazyFrame) -> tuple[pl.DataFrame, bool]:
    """Some rows, and whether they are all."""
    found = rows.head(_MANY_ROWS + 1).collect()
    return found, found.height <= _MANY_ROWS


def has_few_scores(first: pl.DataFrame, scores: Sequence[str]) -> bool:
    """Whether merging equal scores would save memory."""
    peek = first.head(_PEEKED_ROWS)
    return all(peek[name].n_unique() <= _FEW_SCORES * peek.height for name in scores)


def between_positives(
    screen: Screen, rows: pl.LazyFrame, cells: pl.DataFrame, kept: Reduction, owners: Sequence[str]
) -> pl.DataFrame | None:
    """Divide the `cells` at the score of every positive, which is all that a ranking metric can tell apart.

    One more pass finds those scores, and another counts the rows at and between them. The groups of each of the
    `owners` share their edges, since a table may pool them. None if holding the rows would take less memory.
    """
    import narwhals as nw

    owners, cells = [*owners, "state"], cells.filter(state=KEPT)
    positives = (pl.col("count") * pl.col("positive")).sum().over(owners)
    size = cells.with_columns(size=positives).unique(screen.keys).filter(~pl.col("positive"))["size"].sum()
    if 2 * int(size) > _MOST_CELLS_FOR_A_ROW * int(cells["count"].sum()):
        return None
    applied = cast(pl.LazyFrame, screen.applied(nw.from_native(rows)).to_native()).filter(state=KEPT)
    edges = _edges(applied, cells, sorted(kept.cuts or ()), owners)
    coarse = cells.partition_by(screen.keys, as_dict=True)
    own_edges = {key: edges[each.select(owners).row(0)] for key, each in coarse.items()}
    amounts = {key: np.zeros((len(screen.amounts), len(each))) for key, each in own_edges.items()}
    for key, part in _parts(applied.select(*screen.keys, "score", *screen.amounts), screen.keys):
        if key not in amounts:
            raise _changed()
        _add(amounts[key], own_edges[key], part, screen.amounts)
    return pl.concat(
        (_finer(coarse[key], own_edges[key], amounts.pop(key), screen, kept) for key in coarse), rechunk=False
    )


def _edges(
    applied: pl.LazyFrame, cells: pl.DataFrame, cuts: Sequence[float], owners: list[str]
) -> Mapping[Key, Floats]:
    """The lowest score of each cell, rising. A positive's score is a cell of its own."""
    found = applied.filter("positive").select(*owners, "score").collect().partition_by(owners, as_dict=True)
    edges = {}
    for key, own in cells.partition_by(owners, as_dict=True).items():
        scores = floats(found.pop(key)["score"]) if key in found else np.zeros(0)
        edges[key] = np.unique(np.concatenate([scores, np.nextafter(scores, np.inf), cuts, floats(own["score"])]) + 0.0)
    return edges


def _parts(rows: pl.LazyFrame, keys: Sequence[str]) -> Iterator[tuple[Key, pl.DataFrame]]:
    for batch in batches_of(rows, _ROWS_AT_ONCE):
        yield from batch.partition_by(keys, as_dict=True, include_key=False).items()


def _add(totals: Floats, edges: Floats, part: pl.DataFrame, amounts: Sequence[str]) -> None:
    # Rising scores are found many times faster than scattered ones.
    is_plain = list(amounts) == ["count"] and part["count"].max() == 1
    part = part if is_plain else part.sort(SCORE)
    cell = edges.searchsorted(np.sort(floats(part["score"])) if is_plain else floats(part["score"]), "right") - 1
    for total, name in zip(totals, amounts, strict=True):
        np.add.at(total, cell, floats(part[name]))


def _finer(coarse: pl.DataFrame, edges: Floats, totals: Floats, screen: Screen, kept: Reduction) -> pl.DataFrame:
    """The cells of one group and class. Each coarse cell's other sums go to the first of its finer ones."""
    if totals[0].sum() != coarse["count"].sum():
        raise _changed()
    is_filled = totals[0] > 0
    columns = {"score": edges[is_filled]} | {
        name: each[is_filled] for name, each in zip(screen.amounts, totals, strict=True)
    }
    firsts = columns["score"].searchsorted(floats(coarse["score"]))
    for name in kept.sums:
        # Zeros that are never written to take no memory.
        columns[name] = np.zeros(len(columns["score"]))
        columns[name][firsts] = floats(coarse[name])
    same = {name: pl.lit(coarse[name]).first() for name in (*screen.keys, "label", "highest label")}
    return pl.DataFrame(columns).with_columns(**same)


def _changed() -> InputError:
    return InputError("This scan gave other rows when it was read again. Seed any sampling in it, or collect it first.")
