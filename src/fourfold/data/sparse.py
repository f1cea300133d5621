"""Predicted classes without a copy of each row for every class.

A row is a true negative of all classes but its own and those that it is taken for. So it is copied for those alone, and
one further row for each class and group counts the others. That row has no `unit`.
"""

from dataclasses import replace

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.rows import Rows, checked
from fourfold.data.sample import Memo
from fourfold.inputs.limits import TABLE_ROWS
from fourfold.inputs.stacking import Stacking, choice_of

_COUNT, _CHOICE = pl.col("count"), pl.Struct({"choice": pl.UInt32})


def with_true_negatives_merged(data: Dataset) -> Dataset:
    """The same dataset, unless every model gives classes and only the groups tell their rows apart."""
    spec, design, classes = data.spec, data.design, data.design.classes
    keys = list(dict.fromkeys([*spec.own_by, *design.folds, *(key for each in spec.slices.values() for key in each)]))
    varying = ["label", *spec.scores.values()]
    decided = [*varying, *map(choice_of, spec.scores.values())]
    if not (classes and classes.picks and classes.only is None and all(each.is_decision for each in spec.scorings)):
        return data
    is_plain = (
        set(data.inputs) <= {"class", "count", *keys, *decided} and design.missing == "raise" and not design.abstain
    )
    if data.given or not (is_plain and design.has_labels and isinstance(data.source.frame, pl.DataFrame)):
        return data
    given = data.source.frame.lazy().select(data.inputs[name].expr.alias(name) for name in varying).collect_schema()
    # A matrix of 0 and 1 is as large as its copies already.
    if any(dtype != _CHOICE for dtype in given.dtypes()):
        return data
    rows, memo = data.memo.recall("sparse", lambda: (_merged(data, classes, keys), Memo()))
    return replace(data, given=rows, memo=memo)


def _merged(data: Dataset, classes: Stacking, keys: list[str]) -> Rows:
    chosen = replace(classes, choosers=1 + len(data.spec.scores))
    spec = replace(data.spec, design=replace(data.design, classes=chosen))
    copies = checked(replace(data, spec=spec).selected(spec.inputs).collect(), spec, spec.inputs).table
    copies = copies.filter(pl.struct("unit", "class").is_first_distinct())
    copies = copies.with_columns(count=_COUNT if "count" in copies else pl.lit(1, pl.Int64), one=1)
    totals = copies.unique("unit").group_by("one", *keys).agg(_COUNT.sum())
    TABLE_ROWS.enforce(totals.height * len(classes.names))
    every = totals.join(pl.Series("class", classes.names, classes.dtype).to_frame(), how="cross")
    others = (
        pl.concat([every, copies.select(every.columns).with_columns(-_COUNT)])
        .group_by("class", *keys)
        .agg(_COUNT.sum())
    )
    nothing = {name: pl.lit(0, copies.schema[name]) for name in copies.columns if name not in (*others.columns, "unit")}
    others = others.filter(_COUNT > 0).sort("class", *keys).with_columns(**nothing)
    return Rows(pl.concat([copies, others], how="diagonal").drop("one"))
