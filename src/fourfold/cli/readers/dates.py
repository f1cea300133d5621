"""Dates to be cut into calendar periods, or compared in SQL."""

import re

import polars as pl

from fourfold.cli.advice import define, sql_name
from fourfold.cli.readers.columns import LINE, Cells, as_text, is_missing, is_text, slot
from fourfold.errors import InputError

_ISO = r"^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?:\d\d)(:\d\d(?:\.\d+)?)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$"


def with_dates(cells: Cells, name: str) -> Cells:
    return cells.with_column(name, as_dates(cells, name))


def as_dates(cells: Cells, name: str) -> pl.Expr:
    """A time stays as it is written, whatever its offset: an event belongs to the day on which it was logged."""
    if not is_text(cells.dtype(name)):
        return pl.col(slot(name))
    text = as_text(name)
    year, month, day, time, seconds = (text.str.extract_groups(_ISO).struct[index] for index in range(5))
    written = pl.format("{}-{}-{} {}{}", year, month, day, time.fill_null("00:00"), seconds.fill_null(":00"))
    moment = written.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    if row := cells.first(moment.is_null() & ~is_missing(text)):
        value = row[slot(name)].strip()
        raise InputError(f"{cells.place(row[LINE])}: {name!r} holds {value[:60]!r}, {_advice(name, value)}")
    return moment if cells.first(time.is_not_null()) else moment.dt.date()


def _advice(name: str, value: str) -> str:
    written = re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d\d|\d{4})( .*)?", value)
    if not written:
        return "which is not a date such as 2024-01-31 or 2024-01-31 09:30. Correct it."
    date = f"SPLIT_PART({sql_name(name)}, ' ', 1)" if written[3] else sql_name(name)
    year = "%Y" if len(written[2]) == 4 else "%y"
    day_first, month_first = (
        define(name, f"DATE({date}, '{written[1].join([*order, year])}')") for order in (("%d", "%m"), ("%m", "%d"))
    )
    return f"and the order of day and month is never guessed. Pass {day_first} if the day is first, or {month_first}."
