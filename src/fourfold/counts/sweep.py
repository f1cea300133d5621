"""Counts at every distinct score. All curves and ranking metrics start here, so ties are settled once."""

import math
from collections.abc import Mapping

import polars as pl

from fourfold.inputs.sample import GROUP, LABEL, SCORE, Sample

THRESHOLD, TP, FP = pl.col("threshold"), pl.col("tp"), pl.col("fp")


def running_counts(sample: Sample, carry: Mapping[str, pl.Expr] | None = None) -> pl.DataFrame:
    """Return `group, threshold, tp, fp` for `score >= threshold` at each distinct score, falling within each group.

    Each amount in `carry` is summed alongside, over the positives as `tp <name>` and the negatives as `fp <name>`.
    """
    if carry:
        return _from_sorted_rows(sample, {"": sample.mass} | {f" {name}": term for name, term in carry.items()})
    if "counts" not in sample.derived:
        lowest = sample.rows["score"].min()
        can_pack = sample.is_plain and not sample.is_sorted and isinstance(lowest, float) and lowest >= 0
        sample.derived["counts"] = (
            _from_packed_keys(sample) if can_pack else _from_sorted_rows(sample, {"": sample.mass})
        )
    return sample.derived["counts"]


def _from_packed_keys(sample: Sample) -> pl.DataFrame:
    """Sort one bare column, which is several times faster than sorting a frame.

    The bits of a float that is not negative sort as the float does. Doubling them drops the sign of -0.0
    and frees the last bit for the label.
    """
    key = pl.col("key")
    packed = sample.rows.lazy().select("group", key=SCORE.reinterpret(dtype=pl.UInt64) * 2 + LABEL.cast(pl.UInt64))
    if sample.groups == 1:
        ordered = packed.select(key.sort(descending=True), group=pl.lit(0, pl.UInt32)).collect(engine="in-memory")
    else:
        lists = sample.collect(packed.group_by("group").agg(key)).sort("group")
        ordered = sample.collect(lists.lazy().with_columns(key.list.sort(descending=True))).explode("key")
    running = ordered.lazy().select(
        "group",
        threshold=(key // 2).reinterpret(dtype=pl.Float64),
        tp=(key & 1).reinterpret(dtype=pl.Int64).cum_sum(),
        flagged=pl.int_range(1, pl.len() + 1, dtype=pl.Int64),
    )
    counts = _last_of_each_tie(sample, running).select("group", "threshold", "tp", fp=pl.col("flagged") - TP)
    return _restarted(sample, sample.collect(counts), ["tp", "fp"])


def _from_sorted_rows(sample: Sample, amounts: Mapping[str, pl.Expr]) -> pl.DataFrame:
    rows = sample.rows.select("group", "label", threshold=SCORE, **{f"amount{k}": v for k, v in amounts.items()})
    if not sample.is_sorted:
        rows = _sorted(sample, rows)
    sums, exact = {}, []
    for name in amounts:
        amount = pl.col(f"amount{name}")
        for cell, of_class in (("tp", LABEL), ("fp", ~LABEL)):
            running = (amount * of_class).cum_sum()
            if rows.schema[f"amount{name}"].is_integer():
                exact.append(cell + name)
            else:
                # Subtracting the groups before it would drown a light group in the rounding of a heavy one.
                running = sample.within_group(running)
            sums[cell + name] = running
    counts = _last_of_each_tie(sample, rows.lazy().select("group", THRESHOLD + 0.0, **sums))
    return _restarted(sample, sample.collect(counts), exact)


def _sorted(sample: Sample, rows: pl.DataFrame) -> pl.DataFrame:
    if sample.groups == 1:
        falling = sample.collect(rows.lazy().drop("group").sort("threshold", descending=True))
        return falling.with_columns(group=pl.lit(0, pl.UInt32))
    return sample.collect(rows.lazy().sort("group", "threshold", descending=[False, True]))


def _last_of_each_tie(sample: Sample, running: pl.LazyFrame) -> pl.LazyFrame:
    # Tied rows cross a threshold together.
    changes = THRESHOLD.ne_missing(THRESHOLD.shift(-1))
    return running.filter(changes if sample.groups == 1 else changes | GROUP.ne_missing(GROUP.shift(-1)))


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


def steps(sample: Sample, counts: pl.DataFrame, merge: bool = True) -> pl.DataFrame:
    """Merge runs of negatives in the running counts, which changes no ranking metric and leaves far fewer rows.

    Adds each step's own amounts (`pos`, `neg`, and so on for those carried) and the totals `positives`, `negatives`.
    """
    totals = _last_rows(sample, counts)
    turns = TP.ne_missing(TP.shift()) | TP.ne_missing(TP.shift(-1))
    if sample.groups > 1:
        turns |= GROUP.ne_missing(GROUP.shift()) | GROUP.ne_missing(GROUP.shift(-1))
    own = {
        {"tp": "pos", "fp": "neg"}[name[:2]] + name[2:]: pl.col(name) - previous(sample, pl.col(name))
        for name in counts.columns
        if name.startswith(("tp", "fp"))
    }
    merged = counts.lazy().filter(turns if merge else True).with_columns(pl.col("tp", "fp").cast(pl.Float64))
    return sample.collect(
        merged.with_columns(
            **own,
            positives=sample.per_row(totals["tp"].cast(pl.Float64)),
            negatives=sample.per_row(totals["fp"].cast(pl.Float64)),
        )
    )


def previous(sample: Sample, running: pl.Expr) -> pl.Expr:
    """A running sum one row earlier; zero at the start of a group."""
    earlier = running.shift(fill_value=0)
    return earlier if sample.groups == 1 else earlier * GROUP.eq_missing(GROUP.shift())


def step_of_each_row(sample: Sample, merged: pl.DataFrame) -> pl.Series:
    """The position in `merged` of the step that holds each row of the sample."""
    rows = sample.rows.select("group", threshold=SCORE + 0.0)
    return _nearest_row(sample, merged, rows, above=False, strict=False)


def _nearest_row(sample: Sample, counts: pl.DataFrame, wanted: pl.DataFrame, above: bool, strict: bool) -> pl.Series:
    """For each wanted threshold, the position of its group's nearest row above it, or below it."""
    known = counts.lazy().select("group", "threshold").with_row_index("position").reverse()
    found = (
        wanted.lazy()
        .with_row_index("order")
        .sort("threshold")
        .join_asof(
            known,
            on="threshold",
            by="group" if sample.groups > 1 else None,
            strategy="forward" if above else "backward",
            allow_exact_matches=not strict,
            check_sortedness=False,
        )
        .select("order", "position")
        .collect(engine="in-memory")
    )
    return found["position"].clone().scatter(found["order"], found["position"])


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
    if sample.groups == 1:
        return pl.concat([first, second])
    return sample.collect(first.lazy().merge_sorted(second.lazy(), key="group", maintain_order=True))


def _at(sample: Sample, counts: pl.DataFrame, running: list[str], thresholds: list[float]) -> pl.DataFrame:
    given = pl.DataFrame({"given": thresholds, "threshold": sample.scoring.rounded(thresholds)})
    grid = sample.each_group().join(given.sort("given", descending=True), how="cross", maintain_order="left_right")
    position = _nearest_row(sample, counts, grid, above=True, strict=not sample.scoring.inclusive)
    found = counts.select(pl.col(running).gather(position).fill_null(0))
    return grid.select("group", threshold="given").hstack(found)
