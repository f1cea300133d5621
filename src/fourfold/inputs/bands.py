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


def bands(column: Column, bins: Bins | str) -> pl.Expr:
    """Cut numbers or dates into bands whose labels sort in order. Null and NaN stay null.

    A number of `bins` gives quantile bands, fewer when ties fill one. Edges give a band
    between each pair, closed on the left, and an open band at either end. A period such as
    "1w" or "1mo" gives each date the start of its calendar period; weeks start on Monday.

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

    def banded(typed: list[Typed]) -> pl.Expr:
        ((values, dtype),) = typed
        if not dtype.is_numeric():
            fix = say(' For dates give a period, as in ff.bands({name!r}, "1w").', name=name)
            fix = fix.otherwise(command=" For dates give a period, as in --bands {name}=1w.")
            is_date = dtype in (pl.Date, pl.Datetime)
            raise refusal(
                "Only numbers can be banded, but column {!r} has type {}.{}", name, dtype, fix if is_date else ""
            )
        values = values.fill_nan(None) if dtype.is_float() else values.cast(pl.Float64)
        if isinstance(edges, int):
            return values.map_batches(partial(_by_quantile, count=edges), pl.String)
        return _by_edges(values, [edge for edge in edges if math.isfinite(edge)], dtype)

    return with_types([values], banded).alias(name)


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


def _by_quantile(values: pl.Series, count: int) -> pl.Series:
    ordered = values.drop_nulls().sort()
    if ordered.is_empty():
        return values.cast(pl.String)
    starts = ordered.gather([len(ordered) * band // count for band in range(count)]).unique(maintain_order=True)
    texts = _texts([*starts, ordered[-1]])
    width = len(str(len(starts)))
    labels = [f"Q{band:0{width}} [{low}, {high})" for band, (low, high) in enumerate(pairwise(texts), 1)]
    labels[-1] = labels[-1][:-1] + "]"
    band = (starts.search_sorted(values, side="right").cast(pl.Int64) - 1).set(values.is_null(), None)
    return pl.Series(labels).gather(band)


def _texts(edges: list[float]) -> list[str]:
    """Print edges with the fewest digits, from four, that keep them apart."""
    for digits in range(4, 18):
        texts = [f"{edge:.0f}" if 1e3 <= abs(edge) < 1e15 and digits == 4 else f"{edge:.{digits}g}" for edge in edges]
        if len(set(texts)) == len(set(edges)):
            break
    return texts
