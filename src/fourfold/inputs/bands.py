"""Cut a continuous column into labelled bands."""

import math
import re
from functools import partial
from itertools import pairwise

import polars as pl

from fourfold.errors import InputError, refusal, say
from fourfold.inputs.columns import Column, as_expr, name_of
from fourfold.inputs.options import Bins, count_or_edges
from fourfold.inputs.unstable import Typed, edges_reached, with_types

_VALUES, _BAND_COUNT = "values to band", "number of quantile bands"


def bands(column: Column, bins: Bins | str) -> pl.Expr:
    """Cut numbers or dates into bands whose labels sort in order, for `by` or `slices`.

    Args:
        column: A name or an expression. Null and NaN stay null.
        bins: A number gives quantile bands, fewer when ties fill one. As a key, they count a row as often as its
            `frequency`, and not at all at a weight of zero. Edges give a band between each pair, closed on the left,
            and an open band at either end. A period such as "1w" or "1mo" gives each date the start of its calendar
            period; weeks start on Monday.

    Returns:
        An expression that is named after the column.

    Examples:
        >>> ages = pl.DataFrame({"age": [20, 30, 40, 50]})
        >>> ages.select(ff.bands("age", 2))["age"].to_list()
        ['Q1 [20, 40)', 'Q1 [20, 40)', 'Q2 [40, 50]', 'Q2 [40, 50]']
        >>> ages.select(ff.bands("age", [30, 50]))["age"].to_list()
        ['< 30', '[30, 50)', '[30, 50)', '≥ 50']
    """
    values, name = as_expr(column, "column"), name_of(column)
    if isinstance(bins, str):
        return with_types([values], partial(_by_period, name, _checked_period(bins))).alias(name)
    edges = count_or_edges(bins)
    if isinstance(edges, int):
        return _quantile_bands(values, edges, pl.lit(1, pl.Int64), name)

    def banded(typed: list[Typed]) -> pl.Expr:
        return _by_edges(_numbers(name, *typed[0]), [edge for edge in edges if math.isfinite(edge)], typed[0][1])

    return with_types([values], banded).alias(name)


def with_frequency(column: Column, frequency: pl.Expr) -> Column:
    """Quantile bands, cut as if each row were there `frequency` times. Any other column stays as it is."""
    if not isinstance(column, pl.Expr) or column.meta.has_multiple_outputs():
        return column
    # An expression can carry nothing but its inputs, so quantile bands are known by the name of one of those.
    inputs = {name_of(each): each for each in _without_alias(column).meta.pop()}
    if _BAND_COUNT not in inputs:
        return column
    return _quantile_bands(inputs[_VALUES], pl.select(inputs[_BAND_COUNT]).item(), frequency, name_of(column))


def _without_alias(column: pl.Expr) -> pl.Expr:
    """Unlike `undo_aliases`, this leaves those of its inputs."""
    inner = column.meta.pop()
    is_alias = len(inner) == 1 and inner[0].alias(name_of(column)).meta.eq(column)
    return _without_alias(inner[0]) if is_alias else column


def _quantile_bands(values: pl.Expr, count: int, frequency: pl.Expr, name: str) -> pl.Expr:
    def banded(typed: list[Typed]) -> pl.Expr:
        rows = pl.struct(value=_numbers(name, *typed[0]), frequency=typed[1][0])
        return rows.map_batches(partial(_by_quantile, count=count), pl.String)

    inputs = [values.alias(_VALUES), frequency, pl.lit(count).alias(_BAND_COUNT)]
    return with_types(inputs, banded).alias(name)


def _numbers(name: str, values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if not dtype.is_numeric():
        fix = say(' For dates give a period, as in ff.bands({name!r}, "1w").', name=name)
        fix = fix.otherwise(command=" For dates give a period, as in --bands {name}=1w.")
        is_date = dtype in (pl.Date, pl.Datetime)
        raise refusal("Only numbers can be banded, but column {!r} has type {}.{}", name, dtype, fix if is_date else "")
    return values.fill_nan(None) if dtype.is_float() else values.cast(pl.Float64)


def _checked_period(period: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]{0,3}(s|m|h|d|w|mo|q|y)", period):
        raise refusal(
            "{`bins`} must be a whole number, edges, or a period such as 1h, 1d, 1w, 1mo, 1q or 1y; not {!r}.", period
        )
    return period


def _by_period(name: str, period: str, typed: list[Typed]) -> pl.Expr:
    ((values, dtype),) = typed
    if dtype not in (pl.Date, pl.Datetime):
        fix = f" Read it first: pl.col({name!r}).str.to_datetime()." * (dtype == pl.String)
        raise InputError(f"Only dates have calendar periods, but column {name!r} has type {dtype}.{fix}")
    if period[-1] not in "smh":
        return values.dt.date().dt.truncate(period)
    if dtype == pl.Date:
        raise InputError(f"Column {name!r} holds no time of day, so it cannot be cut by {period}. A month is 1mo.")
    return values.dt.truncate(period)


def _by_edges(values: pl.Expr, edges: list[float], dtype: pl.DataType) -> pl.Expr:
    if not edges:
        raise refusal("{`bins`} needs at least one finite edge.")
    texts = [repr(edge + 0.0).removesuffix(".0") for edge in edges]
    labels = [f"< {texts[0]}", *(f"[{low}, {high})" for low, high in pairwise(texts)), f"≥ {texts[-1]}"]
    cuts = pl.Series(edges).cast(dtype if dtype.is_float() else pl.Float64)
    band = edges_reached(values.cast(pl.Float64), cuts)
    return band.replace_strict(dict(enumerate(labels)), return_dtype=pl.Enum(labels))


def _by_quantile(rows: pl.Series, count: int) -> pl.Series:
    values = rows.struct["value"]
    distinct = rows.struct.unnest().filter(pl.col("frequency") > 0).drop_nulls().group_by("value").sum().sort("value")
    if distinct.is_empty():
        return pl.repeat(None, len(values), dtype=pl.String, eager=True)
    ordered, reached = distinct["value"], distinct["frequency"].cast(pl.Int64).cum_sum()
    firsts = reached.search_sorted(reached[-1] * pl.Series(range(count)) // count, side="right")
    starts = ordered.gather(firsts).unique(maintain_order=True)
    texts = _texts([*starts, ordered[-1]])
    width = len(str(len(starts)))
    labels = [f"Q{band:0{width}} [{low}, {high})" for band, (low, high) in enumerate(pairwise(texts), 1)]
    labels[-1] = labels[-1][:-1] + "]"
    band = (starts.search_sorted(values, side="right").cast(pl.Int64) - 1).clip(0).set(values.is_null(), None)
    return pl.Series(labels).gather(band)


def _texts(edges: list[float]) -> list[str]:
    """Print edges with the fewest digits, from four, that keep them apart."""
    for digits in range(4, 18):
        texts = [f"{edge:.0f}" if 1e3 <= abs(edge) < 1e15 and digits == 4 else f"{edge:.{digits}g}" for edge in edges]
        if len(set(texts)) == len(set(edges)):
            break
    return texts
