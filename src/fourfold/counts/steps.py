"""Steps: the counts at every distinct score. All curves and ranking metrics start here, so ties are settled once."""

import math
from collections.abc import Mapping
from itertools import chain, pairwise

import numpy as np
import polars as pl

from fourfold.counts.order import BITS, KEY, falling_order, sorted_keys
from fourfold.counts.reduction import Reduction
from fourfold.data.sample import GROUP, LABEL, SCORE, Grouped, Indices, Sample, unsigned_zero
from fourfold.inputs.unstable import places

THRESHOLD, TP, FP = pl.col("threshold"), pl.col("tp"), pl.col("fp")
_ROWS_WORTH_A_SLICE = 10_000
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
    amounts = {"": sample.mass} | {f" {name}": term for name, term in (carry or {}).items()}
    is_sorted = sample.shared is not None or "order" in sample.memo
    if sample.is_plain and not carry and not is_sorted and sample.rows.select(SCORE.min() >= 0).item():
        return _from_packed_keys(sample, thin)
    rows = sample.rows.select("group", "label", threshold=SCORE, **{f"amount{k}": v for k, v in amounts.items()})
    rows = rows[falling_order(sample)]
    sums, exact = {}, []
    for name in amounts:
        for cell, of_class in (("tp", LABEL), ("fp", ~LABEL)):
            running = (pl.col(f"amount{name}") * of_class).cum_sum()
            if rows.schema[f"amount{name}"].is_integer():
                exact.append(cell + name)
            else:
                # Subtracting the groups before it would drown a light group in the rounding of a heavy one.
                running = sample.within_group(running)
            sums[cell + name] = running
    counts = _last_of_each_tie(sample, rows.lazy().select("group", "label", "threshold", **sums), thin)
    return _restarted(sample, sample.collect(counts.with_columns(unsigned_zero(THRESHOLD))), exact)


def _from_packed_keys(sample: Sample, thin: bool) -> pl.DataFrame:
    """Sort keys that hold all there is to know of a row.

    The bits of a float that is not negative sort as the float does. Doubling them drops the sign of -0.0 and frees the
    last bit for the label. Flipping them all puts the highest score first.
    """
    ordered = sample.memo.recall("sorted keys", lambda: sorted_keys(sample, ~(BITS * 2 + LABEL.cast(pl.UInt64))))
    running = (
        ordered.lazy()
        .with_columns(~KEY)
        .select(
            "group",
            label=(KEY & 1) == 1,
            threshold=(KEY // 2).reinterpret(dtype=pl.Float64),
            tp=(KEY & 1).reinterpret(dtype=pl.Int64).cum_sum(),
        )
    )
    counts = _last_of_each_tie(sample, running.with_row_index("flagged", offset=1), thin)
    counts = counts.select("group", "threshold", "tp", fp=pl.col("flagged") - TP)
    return _restarted(sample, sample.collect(counts), ["tp", "fp"])


def _last_of_each_tie(sample: Sample, running: pl.LazyFrame, thin: bool) -> pl.LazyFrame:
    ends_tie, ends_group = pl.col("ends tie"), pl.col("ends group")
    # Tied rows cross a threshold together.
    marked = running.with_columns(
        THRESHOLD.ne_missing(THRESHOLD.shift(-1)).alias("ends tie"),
        (GROUP.ne_missing(GROUP.shift(-1)) if sample.groups > 1 else pl.lit(False)).alias("ends group"),
    )
    kept = ends_tie
    if thin:
        lone_negative = ~LABEL & ends_tie & ends_tie.shift(fill_value=True)
        kept &= ~(lone_negative & lone_negative.shift(-1, fill_value=False))
    return marked.filter(kept | ends_group).drop("label", "ends tie", "ends group")


def _restarted(sample: Sample, counts: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Turn running sums over the whole table into running sums within each group."""
    if sample.groups == 1 or not columns:
        return counts
    before = _last_rows(sample, counts.select("group", *columns)).select(pl.all().forward_fill().shift().fill_null(0))
    return sample.collect(counts.lazy().with_columns(pl.col(name) - sample.per_row(before[name]) for name in columns))


def _last_rows(sample: Sample, counts: pl.DataFrame) -> pl.DataFrame:
    """The last row of each group, which holds its totals."""
    if sample.groups == 1:
        return counts.tail(1)
    groups = sample.each_group()["group"]
    start, end = (counts["group"].search_sorted(groups, side=side).cast(pl.Int64) for side in ("left", "right"))
    return counts.select(pl.all().gather((end - 1).set(end == start, None)))


def steps(sample: Sample, carry: Mapping[str, pl.Expr] | None = None, merge: bool = True) -> Steps:
    """The running counts with runs of negatives merged, which changes no ranking metric and leaves far fewer rows.

    Adds each step's own amounts (`pos`, `neg`, and so on for those carried) and the totals `positives`, `negatives`.
    """
    counts = running_counts(sample, carry, thin=merge)
    totals = _last_rows(sample, counts)
    turns = TP.ne_missing(previous(sample, TP)) | TP.ne_missing(TP.shift(-1))
    if sample.groups > 1:
        turns |= GROUP.ne_missing(GROUP.shift(-1))
    own = {
        {"tp": "pos", "fp": "neg"}[name[:2]] + name[2:]: pl.col(name) - previous(sample, pl.col(name))
        for name in counts.columns
        if name.startswith(("tp", "fp"))
    }
    merged = counts.lazy().filter(turns if merge else True).with_columns(pl.col("tp", "fp").cast(pl.Float64))
    positives, negatives = (sample.per_row(totals[cell].cast(pl.Float64)) for cell in ("tp", "fp"))
    return Steps(sample.collect(merged.with_columns(**own, positives=positives, negatives=negatives)), sample.groups)


def previous(sample: Sample, running: pl.Expr) -> pl.Expr:
    """A running sum one row earlier; zero at the start of a group."""
    earlier = running.shift(fill_value=0)
    return earlier if sample.groups == 1 else earlier * GROUP.eq_missing(GROUP.shift())


def step_of_each_row(sample: Sample, merged: pl.DataFrame) -> Indices:
    """The position in `merged` of the step that holds each row of the sample."""
    known, sought = places(merged, -THRESHOLD), places(sample.rows, -SCORE)
    if sample.shared is None and "order" not in sample.memo:
        return np.asarray(known.search_sorted(sought), np.intp)
    # A search is several times quicker for values that come in order.
    order, found = falling_order(sample).to_numpy(), np.empty(len(sought), np.intp)
    found[order] = known.search_sorted(sought[order]).to_numpy()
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
