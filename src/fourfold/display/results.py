"""Any table of results, rounded, with each interval beside its estimate and the notes as footnotes."""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import polars as pl

from fourfold.display.grid import Grid
from fourfold.display.numbers import ABSENT, count, digits_for, digits_to_tell, figure, fixed, p_value, score
from fourfold.display.shown import Footnotes, Shown
from fourfold.display.text import visible
from fourfold.errors import InputError
from fourfold.inputs.limits import Limit
from fourfold.metrics.catalog import BUILT_IN

_SHOWN_ROWS = Limit("rows to show", 100_000, "Filter the table first, or take its head().")
# `lower` and `upper` bound the first of these that a table has.
_BOUNDED = ("difference", "estimate", "observed", "rate", "tpr", "net_benefit", "precision")
_COUNTS = ("rows", "positives", "labelled", "count", "k", "flagged", "tp", "fp", "fn", "tn")
_SCORES = ("bin_lower", "bin_upper", "score_from", "score_to")
# The columns before the first of these are a table's keys, which are never rounded.
_RESULTS = {
    *(*_BOUNDED, *_COUNTS, *_SCORES, *BUILT_IN),
    *("metric", "rule", "reference", "threshold", "feasible", "criterion", "column", "predicted", "actual", "band"),
    *("lower", "upper", "ratio", "std_error", "p_value", "p_adjusted", "before", "after", "psi", "mix", "within"),
}


def show(frame: pl.DataFrame | pl.LazyFrame) -> Shown:
    """Lay out any table of results for reading: whole, rounded, and with each interval beside its estimate.

    A number gets the digits that its interval supports. Thresholds and your own keys are never rounded.

    Args:
        frame: A table from an evaluation, filtered or cut down as you like, of at most 100,000 rows.

    Returns:
        A `Shown`, which prints and displays with the notes as footnotes, and has `markdown`, `latex` and `html`.

    Examples:
        >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
        >>> ff.show(ev.metrics("recall"))
        model  metric             estimate  std_error  no_skill   rows  positives
        pred   recall  0.574 (0.551–0.596)      0.012     0.251  4,601      1,813
    """
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise InputError(f"ff.show takes a table of results, such as ev.metrics(), not {type(frame).__name__}.")
    table = frame.lazy().collect()
    _SHOWN_ROWS.enforce(table.height)
    keys = list(takewhile(lambda name: name not in _RESULTS, table.columns))
    grid, notes = laid_out(table, keys if len(keys) < table.width else ())
    return Shown(table, [grid], notes)


def laid_out(table: pl.DataFrame, keys: Sequence[str]) -> tuple[Grid, list[str]]:
    """The table and its footnotes. `keys` are the columns that hold the user's own values."""
    results, notes = table.drop(keys, strict=False), Footnotes()
    intervals, least = dict(_intervals(results)), _least_digits(results)
    columns: dict[str, list[str]] = {}
    for column in table:
        name = column.name
        if name in keys:
            columns[name] = list(map(key_text, plain(column)))
        elif name == "note" and column.dtype in (pl.String, pl.Null):
            columns |= {name: list(map(notes.mark, column))} if column.count() else {}
        elif name in intervals:
            columns[name] = _figures(name, column, results.select(intervals[name]), least)
        elif bounded := next((each for each, ends in intervals.items() if name in ends), None):
            if bounded not in results and bounded not in columns:
                columns[bounded] = _figures(bounded, None, results.select(intervals[bounded]), least)
        else:
            columns[name] = [_cell(name, value) for value in column]
    is_number = [name not in table or (table[name].dtype.is_numeric() and name not in keys) for name in columns]
    return Grid(list(map(visible, columns)), list(zip(*columns.values(), strict=True)), is_number), notes.lines()


def _intervals(results: pl.DataFrame) -> Iterator[tuple[str, list[str]]]:
    """The name of each thing that is bounded, and the columns of its bounds. It need not be a column itself."""
    numbers = [column.name for column in results if column.dtype.is_float()]
    for prefix in ("", "behind_", "prediction_"):
        ends = [f"{prefix}lower", f"{prefix}upper"]
        if set(ends) <= set(numbers):
            yield prefix.removesuffix("_") or _bounded(results, numbers), ends


def _bounded(results: pl.DataFrame, numbers: Sequence[str]) -> str:
    """A value lies within its bounds, which tells a gap's difference from its ratio, and shows if it was left out."""
    candidates = [*[name for name in _BOUNDED if name in numbers][:1], *["ratio"] * ("ratio" in numbers)]
    slack = 1e-9 * (1 + pl.col("upper").abs())
    is_within = (pl.col(name).is_between(pl.col("lower") - slack, pl.col("upper") + slack).all() for name in candidates)
    fitting = [each.name for each in results.select(is_within) if each.item()]
    return fitting[0] if len(fitting) == 1 else "interval"


def _least_digits(results: pl.DataFrame) -> list[int]:
    """A near miss must not read as the bound of its rule."""
    if results.schema.get("rule") != pl.String or "estimate" not in results:
        return [0] * results.height
    bounds = results["rule"].str.split(" ").list.last().cast(pl.Float64, strict=False)
    return [0 if None in pair else digits_to_tell(*pair) for pair in zip(results["estimate"], bounds, strict=True)]


def _figures(name: str, values: pl.Series | None, ends: pl.DataFrame, least: Sequence[int]) -> list[str]:
    is_signed = name in ("difference", "behind")
    rows = zip([None] * ends.height if values is None else values, ends.iter_rows(), least, strict=True)
    figures = (
        figure({"estimate": value, "lower": lower, "upper": upper}, signed=is_signed, least=digits)
        for value, (lower, upper), digits in rows
    )
    return [each.interval or ABSENT if values is None else str(each) for each in figures]


def _cell(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool) or not isinstance(value, int | float):
        return key_text(value)
    if name == "threshold" or not math.isfinite(value):
        return repr(value)
    if name in _COUNTS:
        return count(value)
    if isinstance(value, int):
        return str(value)
    if name in _SCORES:
        return score(value)
    return p_value(value) if name in ("p_value", "p_adjusted") else fixed(value, digits_for(value))


def key_text(value: object) -> str:
    return ABSENT if value is None else str(value).lower() if isinstance(value, bool) else visible(str(value))


def plain(key: pl.Series) -> pl.Series:
    """A key in a type that every format prints alike."""
    if key.dtype in (pl.Float16, pl.Float32):
        # Through its text, a Float32 0.1 stays 0.1.
        return key.cast(pl.String).cast(pl.Float64)
    if key.dtype == pl.Duration:
        spans = key.drop_nulls().unique()
        return key.replace_strict(spans, [str(span) for span in spans], default=None, return_dtype=pl.String)
    return key
