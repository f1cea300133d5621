"""Every note counts the rows that its group lost. A group that lost them all stays in the table, with nulls."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.families import Families
from fourfold.data.groups import as_text, segment_names
from fourfold.data.sample import GROUP, Sample
from fourfold.errors import listing, say
from fourfold.inference.notes import Note, joined, remark
from fourfold.tables.columns import Columns

Result: TypeAlias = tuple[Sample, pl.DataFrame]


def with_absent_groups(
    data: Dataset, results: Iterable[Result], by: Sequence[str], columns: Columns
) -> Iterable[Result]:
    """`by` holds the internal names of the table's `by` columns."""
    # A chart cannot draw a curve of nulls.
    is_drawn = not data.names_keys and "note" not in columns
    if data.dropped.is_empty() or is_drawn:
        return results
    found = list(results)
    every = sorted([*found, *_of_absent_models(data, found)], key=lambda each: _place_of_model(data, each[0].model))
    return (_with_absent(data, *each, by, columns) for each in every)


def _note(lost: int, has_rows: bool) -> str | None:
    if has_rows:
        return f"It leaves out {lost:,} of the rows, for a missing label or other value." if lost else None
    rows = "1 row was" if lost == 1 else f"{lost:,} rows were"
    return f"No rows: {rows} left out for a missing label or other value."


def _absent_models(data: Dataset) -> list[str]:
    if "model" not in (rows := data.dropped).columns:
        return []
    return sorted({*rows.select(as_text("model", rows.schema["model"]).drop_nulls()).to_series()} - {*data.models})


def _place_of_model(data: Dataset, model: str) -> int:
    return data.models.index(model) if model in data.models else len(data.models)


def _of_absent_models(data: Dataset, found: Sequence[Result]) -> Iterator[Result]:
    """In long data, a model can lose all its rows. It gets the first model's results, without any of their groups."""
    for model in _absent_models(data):
        for sample, result in found:
            if sample.model == found[0][0].model:
                yield replace(sample, model=model), result


def _with_absent(data: Dataset, sample: Sample, result: pl.DataFrame, by: Sequence[str], columns: Columns) -> Result:
    dropped, keys = data.dropped_from(sample.model, sample.slice), sample.keys
    assert dropped
    every, shown = dropped.groups, [key for key in keys.columns if key in by or key in columns]
    if "class" in keys.columns and ("class" in result.columns or "class" not in shown):
        # An average over the classes goes by the keys of the first, and counts the rows of the class that lost most.
        others = [key for key in every.columns if key not in ("class", "has rows", "lost")]
        every = every.group_by(others, maintain_order=True).agg(pl.any("has rows"), pl.max("lost"))
        every = every.with_columns(pl.lit(keys["class"][0], keys.schema["class"]).alias("class"))
    place = every.select("segment", "place").unique()
    totals = pl.any("has rows"), pl.sum("lost"), pl.exclude("has rows", "lost").first()
    every = every.group_by(shown, maintain_order=True).agg(totals)
    every = every.with_columns(note=pl.Series(map(_note, every["lost"], every["has rows"]), dtype=pl.String))
    every = every.with_columns(note=remark(pl.col("note").is_not_null(), pl.col("note"), "rows left out"))
    absent = every.filter(~pl.col("has rows"))
    if "note" in columns:
        own = (
            keys.join(every, shown, "left", nulls_equal=True, maintain_order="left")
            if shown
            else every[[0] * keys.height]
        )
        result = result.with_columns(note=joined(pl.col("note"), pl.lit(own["note"]).gather(GROUP)))
    names = [*["class"] * ("class" in by), *(name for name, kind in columns.items() if kind.is_subject)]
    subjects = result.select(name for name in names if result.schema.get(name) == pl.String)
    if sample.model not in data.models:
        keys, result = keys.clear(), result.clear()
    elif shown:
        absent = absent.join(keys, shown, "anti", nulls_equal=True, maintain_order="left")
    if absent.is_empty():
        return sample, result

    values = {name: pl.lit(kind.if_absent) for name, kind in columns.items() if kind.if_absent is not None}
    added = absent.with_row_index("group", keys.height).select("group", "note", **values)
    if subjects.width and subjects.height:
        added = added.join(subjects.unique(maintain_order=True), how="cross", maintain_order="left_right")
    all_keys = pl.concat([keys, absent.select(keys.columns)], how="vertical_relaxed").with_row_index("was")
    order = [*(key for key in shown if key != "segment"), "place"]
    all_keys = all_keys.join(place, "segment", "left", maintain_order="left").sort(
        order, nulls_last=True, maintain_order=True
    )
    rows = pl.concat(
        [result, added.select("group", pl.selectors.by_name(*by, *columns, require_all=False))], how="diagonal_relaxed"
    )
    rows = rows.with_columns(group=pl.lit(all_keys["was"].arg_sort()).gather(GROUP)).sort("group", maintain_order=True)
    return replace(sample, keys=all_keys.select(keys.columns), groups=all_keys.height), rows


def emptied(families: Families, template: str, named_only: bool = False) -> Note:
    """For each family, names the `groups` that lost all their rows; with `named_only`, not those of a missing key."""
    if families.sample.dropped is None:
        return Note(False, None)
    lost, keys = families.sample.dropped.groups.filter(~pl.col("has rows")), families.keys.columns
    lost = lost.drop_nulls(families.over) if named_only else lost
    lists = lost.group_by(keys).agg(names=segment_names(lost, families.over))
    found = families.keys.join(lists, keys, "left", nulls_equal=True, maintain_order="left")["names"]
    names = np.array([listing(each or ()) for each in found.to_list()], dtype=object)
    return Note(found.is_not_null().to_numpy(), say(template, groups=names), "omitted")
