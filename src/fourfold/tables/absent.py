"""Every note counts the rows that its group lost. A group that lost them all stays in the table, with nulls."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.groups import as_text
from fourfold.data.sample import GROUP, Sample

Result: TypeAlias = tuple[Sample, pl.DataFrame]
# The columns that say what one of a group's rows is about.
_SUBJECTS = ("class", "metric", "rule", "criterion", "column", "reference", "actual", "predicted")
_VALUES = {"rows": 0, "positives": 0, "labelled": 0, "groups": 0, "verdict": "undecided", "feasible": False}
# A table with one of these columns lists what was found, which for most groups is nothing.
_FINDINGS = {"finding", "since"}


def with_absent_groups(data: Dataset, results: Iterable[Result], columns: Sequence[str]) -> Iterable[Result]:
    """`columns` are the table's, with the internal names for the `by` columns."""
    # A chart cannot draw a curve of nulls.
    is_drawn = not data.names_keys and "note" not in columns
    if data.dropped.is_empty() or _FINDINGS & set(columns) or is_drawn:
        return results
    found = list(results)
    every = sorted([*found, *_of_absent_models(data, found)], key=lambda each: _place_of_model(data, each[0].model))
    return (_with_absent(data, *each, columns) for each in every)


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


def _with_absent(data: Dataset, sample: Sample, result: pl.DataFrame, columns: Sequence[str]) -> Result:
    dropped, keys = data.dropped_from(sample.model, sample.slice), sample.keys
    assert dropped
    every, shown = dropped.groups, [key for key in keys.columns if key in columns]
    if "class" in keys.columns and ("class" in result.columns or "class" not in shown):
        # An average over the classes goes by the keys of the first, and counts the rows of the class that lost most.
        others = [key for key in every.columns if key not in ("class", "has rows", "lost")]
        every = every.group_by(others, maintain_order=True).agg(pl.any("has rows"), pl.max("lost"))
        every = every.with_columns(pl.lit(keys["class"][0], keys.schema["class"]).alias("class"))
    place = every.select("segment", "place").unique()
    totals = pl.any("has rows"), pl.sum("lost"), pl.exclude("has rows", "lost").first()
    every = every.group_by(shown, maintain_order=True).agg(totals)
    every = every.with_columns(note=pl.Series(map(_note, every["lost"], every["has rows"]), dtype=pl.String))
    absent = every.filter(~pl.col("has rows"))
    if "note" in columns:
        own = (
            keys.join(every, shown, "left", nulls_equal=True, maintain_order="left")
            if shown
            else every[[0] * keys.height]
        )
        both = pl.concat_str("note", pl.lit(own["note"]).gather(GROUP), separator=" ", ignore_nulls=True)
        result = result.with_columns(note=pl.when(both != "").then(both))
    subjects = result.select(name for name in _SUBJECTS if name in columns and result.schema.get(name) == pl.String)
    if sample.model not in data.models:
        keys, result = keys.clear(), result.clear()
    elif shown:
        absent = absent.join(keys, shown, "anti", nulls_equal=True, maintain_order="left")
    if absent.is_empty():
        return sample, result

    values = {name: pl.lit(value) for name, value in _VALUES.items()}
    added = absent.with_row_index("group", keys.height).select("group", "note", **values)
    if subjects.width and subjects.height:
        added = added.join(subjects.unique(maintain_order=True), how="cross", maintain_order="left_right")
    all_keys = pl.concat([keys, absent.select(keys.columns)], how="vertical_relaxed").with_row_index("was")
    order = [*(key for key in shown if key != "segment"), "place"]
    all_keys = all_keys.join(place, "segment", "left", maintain_order="left").sort(
        order, nulls_last=True, maintain_order=True
    )
    rows = pl.concat(
        [result, added.select("group", pl.selectors.by_name(columns, require_all=False))], how="diagonal_relaxed"
    )
    rows = rows.with_columns(group=pl.lit(all_keys["was"].arg_sort()).gather(GROUP)).sort("group", maintain_order=True)
    return replace(sample, keys=all_keys.select(keys.columns), groups=all_keys.height), rows
