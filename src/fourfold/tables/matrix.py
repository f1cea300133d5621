"""Which class is taken for which."""

import polars as pl

from fourfold.counts.cells import at_threshold, flagged
from fourfold.data.dataset import Dataset
from fourfold.data.sample import GROUP, LABEL, Sample
from fourfold.errors import refusal
from fourfold.inputs.design import Feature
from fourfold.inputs.limits import TABLE_ROWS
from fourfold.metrics.threshold import accuracy
from fourfold.tables.columns import COUNT, SUBJECT
from fourfold.tables.completed import warn_of_null_counts
from fourfold.tables.reach import REMOTENESS, Reach, remoteness
from fourfold.tables.table import Frame, Results, Table, run

_BINARY = ("positive", "negative")


def matrix_table(data: Dataset) -> Frame:
    spec, has_classes = data.spec, "class" in data.by
    if has_classes and spec.design.classes and not spec.design.classes.picks:
        why = (
            "a row can have several classes"
            if spec.design.classes.is_multilabel
            else "a threshold can flag several classes"
        )
        raise refusal("There is no one predicted class, as {}. Ask for each class's four counts.", why)
    if has_classes:
        data.design.require(Feature.CLASS_MATRIX, "The confusion matrix of several classes")
    names = pl.Series(spec.design.classes.names if spec.design.classes and has_classes else _BINARY)

    def compute(data: Dataset) -> Results:
        samples = list(data.samples())
        copies = len(names) if has_classes else 1
        TABLE_ROWS.enforce(sum(sample.groups // copies for sample in samples) * len(names) ** 2)
        for sample in samples:
            cells = _cells(_pairs(sample, copies), sample.groups // copies, names)
            warn_of_null_counts(data, sample, [cells["count"]])
            yield sample, cells

    table = Table(
        columns={"actual": SUBJECT, "predicted": SUBJECT, "count": COUNT},
        labels="filled",
        folds="pooled",
        classes="together",
        needs=None if has_classes else lambda blank: at_threshold(blank, blank.scoring),
        counts_decisions=not has_classes,
        requires=accuracy.alias("The confusion matrix"),
        compute=compute,
        is_separable=True,
        merges_true_negatives=True,
    )
    return run(table, data)


def _pairs(sample: Sample, copies: int) -> pl.DataFrame:
    """For each of the user's rows: its group, its weight, and the places of its two classes."""
    is_flagged, groups = flagged(sample, sample.scoring), sample.groups // copies
    if copies == 1:
        places = {"actual": (~LABEL).cast(pl.UInt32), "predicted": (~is_flagged).cast(pl.UInt32)}
        return sample.rows.select("group", count=sample.mass, **places, **remoteness(sample))
    actual = sample.rows.filter(LABEL).select(GROUP % groups, actual=GROUP // groups, count=sample.mass)
    return actual.with_columns(sample.rows.filter(is_flagged).select(predicted=GROUP // groups))


def _cells(pairs: pl.DataFrame, groups: int, names: pl.Series) -> pl.DataFrame:
    keys = {"group": groups, "actual": len(names), "predicted": len(names)}
    first, *others = (pl.select(pl.int_range(size, dtype=pl.UInt32).alias(key)) for key, size in keys.items())
    for other in others:
        first = first.join(other, how="cross", maintain_order="left_right")
    counts = pairs.group_by(list(keys)).agg(pl.all().sum())
    reach = Reach([pl.col(name).sum().over("group", "predicted") for name in REMOTENESS if name in pairs.columns])
    cells = first.join(counts, on=list(keys), how="left", maintain_order="left")
    named = {key: names.gather(cells[key]) for key in list(keys)[1:]}
    return cells.with_columns(count=reach.known(pl.col("count").fill_null(0), 1), **named)
