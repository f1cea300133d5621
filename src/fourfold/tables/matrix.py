"""Which class is taken for which."""

import polars as pl

from fourfold.counts.cells import at_threshold, flagged
from fourfold.data.dataset import Dataset
from fourfold.data.sample import GROUP, LABEL, Sample
from fourfold.errors import refusal
from fourfold.inputs.limits import TABLE_ROWS
from fourfold.metrics.threshold import accuracy
from fourfold.tables.plan import Frame, Results, count_columns, table
from fourfold.tables.requests import require_usable

_BINARY = ("positive", "negative")


def matrix_table(data: Dataset) -> Frame:
    spec, has_classes = data.spec, "class" in data.by
    if has_classes and spec.classes and not spec.classes.picks:
        why = "a row can have several classes" if spec.classes.is_multilabel else "a threshold can flag several classes"
        raise refusal("There is no one predicted class, as {}. Ask for each class's four counts.", why)
    require_usable(data, [accuracy.alias("The confusion matrix")])
    names = pl.Series(spec.classes.names if spec.classes and has_classes else _BINARY)

    def compute(data: Dataset) -> Results:
        samples = [sample for sample in data.samples() if sample.scoring.can_flag]
        copies = len(names) if has_classes else 1
        TABLE_ROWS.enforce(sum(sample.groups // copies for sample in samples) * len(names) ** 2)
        return ((sample, _cells(_pairs(sample, copies), sample.groups // copies, names)) for sample in samples)

    count = pl.Float64() if data.pools_repeats else count_columns(spec.is_weighted)["tp"]
    columns = {"actual": pl.String(), "predicted": pl.String(), "count": count}
    needs = None if has_classes else lambda blank: at_threshold(blank, blank.scoring)
    return table(data, columns, compute, needs, separable=True, over="class")


def _pairs(sample: Sample, copies: int) -> pl.DataFrame:
    """For each of the user's rows: its group, its weight, and the places of its two classes."""
    is_flagged, groups = flagged(sample, sample.scoring), sample.groups // copies
    if copies == 1:
        places = {"actual": (~LABEL).cast(pl.UInt32), "predicted": (~is_flagged).cast(pl.UInt32)}
        return sample.rows.select("group", count=sample.mass, **places)
    actual = sample.rows.filter(LABEL).select(GROUP % groups, actual=GROUP // groups, count=sample.mass)
    return actual.with_columns(sample.rows.filter(is_flagged).select(predicted=GROUP // groups))


def _cells(pairs: pl.DataFrame, groups: int, names: pl.Series) -> pl.DataFrame:
    keys = {"group": groups, "actual": len(names), "predicted": len(names)}
    first, *others = (pl.select(pl.int_range(size, dtype=pl.UInt32).alias(key)) for key, size in keys.items())
    for other in others:
        first = first.join(other, how="cross", maintain_order="left_right")
    counts = pairs.group_by(list(keys)).agg(pl.col("count").sum())
    cells = first.join(counts, on=list(keys), how="left", maintain_order="left")
    return cells.with_columns(pl.col("count").fill_null(0), **{key: names.gather(cells[key]) for key in list(keys)[1:]})
