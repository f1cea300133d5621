"""Steps: the counts at every distinct score. All curves and ranking metrics start here."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

import numpy as np
import polars as pl

from fourfold.counts.blocks import BLOCK, blocks, in_parallel, runs_of_groups
from fourfold.counts.order import is_placed, ordered, placed
from fourfold.counts.reduction import Reduction
from fourfold.counts.walk import Columns, Walk
from fourfold.data.sample import GROUP, SCORE, Grouped, Indices, Sample
from fourfold.inputs.unstable import places

THRESHOLD, TP, FP = pl.col("threshold"), pl.col("tp"), pl.col("fp")
_ROWS_WORTH_A_SLICE, ROWS_IN_A_PART = 10_000, 1_000_000
EVERY_SCORE = Reduction(cuts=None)


class Steps(Grouped):
    """What a ranking metric is computed from: a row for each step down the scores.

    A step holds `pos` positives tied with `neg` negatives, or a run of negatives. `tp` and `fp` include the step.
    In a resample, a step can be empty. If the rows have a value, `pos_value` and `neg_value` are what they are worth.
    """

    pos, neg, tp, fp = pl.col("pos"), pl.col("neg"), TP, FP
    positives, negatives = pl.col("positives"), pl.col("negatives")
    pos_value, neg_value = pl.col("pos value"), pl.col("neg value")

    @property
    def is_valued(self) -> bool:
        return self.has("pos value")


def running_counts(sample: Sample, carry: Mapping[str, pl.Expr] | None = None, thin: bool = False) -> pl.DataFrame:
    """Return `group, threshold, tp, fp` for `score >= threshold` at each distinct score, falling within each group.

    Each amount in `carry` is summed alongside, over the positives as `tp <name>` and the negatives as `fp <name>`.
    With `thin`, scores in the middle of a run of negatives may be left out.
    """
    walk = _walk(sample, carry, thin, gives_own=False)
    return pl.DataFrame(walk.down(walk.rows.borders))


def _walk(sample: Sample, carry: Mapping[str, pl.Expr] | None, merge: bool, gives_own: bool) -> Walk:
    if sample.is_plain and not carry:
        return Walk(ordered(sample), {"": None}, merge, gives_own)
    terms = ({} if sample.is_plain else {"": sample.mass}) | {f" {name}": term for name, term in (carry or {}).items()}
    columns = sample.rows.with_columns(term.alias(f"amount{name}") for name, term in terms.items())
    amounts = {name: columns[f"amount{name}"].to_numpy() for name in terms}
    return Walk(placed(sample), {"": None} | amounts, merge, gives_own)


def _last_rows(sample: Sample, counts: pl.DataFrame) -> pl.DataFrame:
    """The last row of each group, which holds its totals."""
    if sample.groups == 1:
        return counts.tail(1)
    groups = sample.each_group()["group"]
    start, end = (counts["group"].search_sorted(groups, side=side).cast(pl.Int64) for side in ("left", "right"))
    return counts.select(pl.all().gather((end - 1).set(end == start, None)))


def steps(sample: Sample, carry: Mapping[str, pl.Expr] | None = None, merge: bool = True) -> Steps:
    """The running counts with runs of negatives merged, which changes no ranking metric and leaves far fewer rows.

    Adds each step's own amounts (`pos`, `neg`, and so on for those carried), the number of the sample's `rows` that it
    holds, and the totals `positives`, `negatives`.
    """
    walk = _walk(sample, carry, merge, gives_own=True)
    return _steps(walk, walk.rows.borders)


def steps_in_parts(sample: Sample) -> Iterator[Steps]:
    """Those of some groups at a time, numbered afresh, so that all need never be in memory."""
    walk = _walk(sample, None, merge=True, gives_own=True)
    borders = walk.rows.borders
    return (_steps(walk, borders[run.start : run.stop + 1]) for run in runs_of_groups(borders, ROWS_IN_A_PART))


def _steps(walk: Walk, borders: Indices) -> Steps:
    if len(borders) == 2 and borders[1] - borders[0] > BLOCK:
        columns = walk.down(borders)
        return Steps(pl.DataFrame(columns).with_columns(positives=columns["tp"][-1], negatives=columns["fp"][-1]), 1)

    def with_totals(groups: slice) -> Columns:
        columns = walk.down(borders[groups.start : groups.stop + 1])
        ends = np.unique(columns["group"].searchsorted(np.arange(groups.stop - groups.start + 1, dtype=np.uint32)))
        columns["group"] += groups.start
        totals = {"positives": columns["tp"][ends[1:] - 1], "negatives": columns["fp"][ends[1:] - 1]}
        return columns | {name: total.repeat(np.diff(ends)) for name, total in totals.items()}

    table = pl.concat(map(pl.DataFrame, in_parallel(with_totals, runs_of_groups(borders))), rechunk=False)
    return Steps(table.set_sorted("group") if len(borders) > 2 else table, len(borders) - 1)


def previous(sample: Sample, running: pl.Expr) -> pl.Expr:
    """A running sum one row earlier; zero at the start of a group."""
    earlier = running.shift(fill_value=0)
    return earlier if sample.groups == 1 else earlier * GROUP.eq_missing(GROUP.shift())


def step_of_each_row(sample: Sample, merged: pl.DataFrame) -> Indices:
    """The position in `merged` of the step that holds each row of the sample."""
    rows = sample.rows.height
    # Among many steps, a search for each row takes longer than a sort.
    if "rows" not in merged.columns or not (is_placed(sample) or merged.height > BLOCK):
        return np.asarray(places(merged, -THRESHOLD).search_sorted(places(sample.rows, -SCORE)), np.intp)
    positions, found = placed(sample).positions, np.empty(rows, np.intp)
    in_order = np.arange(merged.height, dtype=np.uint32).repeat(merged["rows"].to_numpy())
    list(in_parallel(lambda block: found.put(positions[block], in_order[block]), blocks(rows)))
    return found


def sweep(sample: Sample, counts: pl.DataFrame, thresholds: list[float] | None = None) -> pl.DataFrame:
    """Complete the running counts to all four cells, at `thresholds` or else at every one that makes a difference."""
    totals = _last_rows(sample, counts)
    running = [name for name in counts.columns if name.startswith(("tp", "fp"))]
    table = _at_every_score(sample, counts, running) if thresholds is None else _at(sample, counts, running, thresholds)
    unflagged = {
        {"tp": "fn", "fp": "tn"}[name[:2]] + name[2:]: sample.per_row(totals[name]) - pl.col(name) for name in running
    }
    return sample.collect(table.lazy().with_columns(**unflagged))


def _at_every_score(sample: Sample, counts: pl.DataFrame, running: list[str]) -> pl.DataFrame:
    inclusive = sample.scoring.inclusive
    if inclusive:
        zeros = {name: pl.lit(0, counts.schema[name]) for name in running}
        first, second = sample.each_group().with_columns(threshold=math.inf, **zeros), counts
    else:
        first = counts.with_columns(previous(sample, pl.col(name)) for name in running)
        second = _last_rows(sample, counts).with_columns(threshold=-math.inf)
    if sample.groups > 1 and counts.height < sample.groups * _ROWS_WORTH_A_SLICE:
        return sample.collect(first.lazy().merge_sorted(second.lazy(), key="group", maintain_order=True))
    pairs = zip(_each_group(sample, first), _each_group(sample, second), strict=True)
    return pl.concat(chain.from_iterable(pairs))


def _each_group(sample: Sample, table: pl.DataFrame) -> list[pl.DataFrame]:
    """Slices, which copy nothing."""
    if sample.groups == 1:
        return [table]
    ends = table["group"].search_sorted(sample.each_group()["group"], side="right")
    return [table[start:end] for start, end in pairwise([0, *ends])]


def _at(sample: Sample, counts: pl.DataFrame, running: list[str], thresholds: list[float]) -> pl.DataFrame:
    given = pl.DataFrame({"given": thresholds, "threshold": sample.scoring.rounded(thresholds)})
    grid = sample.each_group().join(given.sort("given", descending=True), how="cross", maintain_order="left_right")
    # The last row above the threshold, unless that row belongs to the group before.
    above = places(counts, -THRESHOLD).search_sorted(
        places(grid, -THRESHOLD), "right" if sample.scoring.inclusive else "left"
    )
    last = np.asarray(above, np.intp) - 1
    is_own = (last >= 0) & (counts["group"].to_numpy()[last] == grid["group"].to_numpy())
    found = counts.select(running)[last].select(pl.all() * pl.Series(is_own))
    return grid.select("group", threshold="given").hstack(found)
