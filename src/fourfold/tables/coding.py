"""Turn the columns that are to be searched into numbered segments. Measurements are banded, and ids left out."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fourfold.data.groups import distinct_names, number_groups
from fourfold.data.sample import Sample
from fourfold.errors import Message, say
from fourfold.inputs.bands import bands

# For each column, the names of its segments by number.
Levels = dict[str, pl.Series]
# A number with more distinct values than this is a measurement, not a code.
_MOST_LEVELS, _BANDS = 50, 5
# Dates are cut into the shortest of these periods that makes no more than so many.
_PERIODS, _MOST_PERIODS = ("1h", "1d", "1w", "1mo", "1q", "1y"), 12
_NAMED_AS_AN_ID = re.compile(r"(^|[\W_])(id|ID|Id)$|[a-z](Id|ID)$")


def coded(
    sample: Sample, names: Mapping[str, str], min_rows: int, tell: Callable[[Message], None]
) -> Iterator[tuple[Sample, Sequence[int], Sequence[Levels]]]:
    """Together, the groups that can be searched by the same columns; with each one's former number and its levels.

    A group's segments never depend on the rows of another.
    """
    rows, shared, wide = sample.rows, Levels(), list[str]()
    for column, name in names.items():
        numbers, keys = number_groups(rows, [column])
        if most_levels(sample, numbers, keys.height) > _MOST_LEVELS:
            wide.append(column)
        else:
            rows, shared[column] = rows.with_columns(**{column: numbers}), distinct_names(keys, [column], name)

    def with_wide(rows: pl.DataFrame) -> tuple[pl.DataFrame, Levels]:
        levels = dict(shared)
        for column in wide:
            is_wide, name = rows[column].n_unique() > _MOST_LEVELS, names[column]
            if is_wide and _is_id(sample.with_rows(rows), column, name, min_rows):
                tell(_passed_over(name, rows[column].dtype.is_numeric()))
                continue
            numbers, keys = number_groups((_banded(rows[column]) if is_wide else rows[column]).to_frame(), [column])
            rows, levels[column] = rows.with_columns(**{column: numbers}), distinct_names(keys, [column], name)
        return rows, levels

    if sample.groups == 1 or not wide:
        rows, levels = with_wide(rows)
        yield replace(sample, rows=rows), range(sample.groups), [levels] * sample.groups
        return
    alike: dict[tuple[str, ...], list[tuple[pl.DataFrame, Levels]]] = {}
    for part in map(with_wide, rows.partition_by("group")):
        alike.setdefault(tuple(part[1]), []).append(part)
    for parts in alike.values():
        tables, every = zip(*parts, strict=True)
        rows = pl.concat(own.with_columns(group=pl.lit(number, pl.UInt32)) for number, own in enumerate(tables))
        yield sample.with_rows(rows.rechunk(), len(parts)), [own["group"][0] for own in tables], every


def most_levels(sample: Sample, numbers: pl.Expr | pl.Series, levels: int) -> int:
    """In any one group. Where all groups together have few `levels`, that will do."""
    if sample.groups == 1 or levels <= _MOST_LEVELS:
        return levels
    return int(sample.per_group(pl.col("number").n_unique(), sample.rows.select("group", number=numbers)).max())


def _passed_over(name: str, is_numeric: bool) -> Message:
    fix = say(" If it is a measurement, search ff.bands({name!r}, 5).", name=name)
    fix = fix.otherwise(command=" If it is a measurement, pass --bands {name}=5.", page="")
    why = "Column {!r} was not searched: it looks like an id, or has too few rows for each value.{}"
    return say(why, name, fix if is_numeric else "")


def _is_id(sample: Sample, column: str, name: str, min_rows: int) -> bool:
    values = sample.rows[column].drop_nulls()
    if values.dtype.is_temporal():
        return False
    if not values.dtype.is_numeric():
        return not (sample.rows.group_by(column).agg(size=sample.count.sum())["size"] >= min_rows).any()
    is_whole = values.dtype.is_integer() or (values.cast(pl.Float64) % 1 == 0).all()
    return is_whole and (values.is_unique().all() or bool(_NAMED_AS_AN_ID.search(name)))


def _banded(values: pl.Series) -> pl.Series:
    """Text stays as it is. A duration or a time of day is banded in seconds."""
    table, name = values.to_frame(), values.name
    if values.dtype in (pl.Date, pl.Datetime):
        cuts = [table.select(bands(name, period)).to_series() for period in _PERIODS[values.dtype == pl.Date :]]
        return next((cut for cut in cuts if cut.n_unique() <= _MOST_PERIODS), cuts[-1])
    if values.dtype.is_temporal():
        table = table.select(pl.col(name).cast(pl.Duration).dt.total_seconds(fractional=True))
    if not table.dtypes[0].is_numeric():
        return values
    # A value that would fill a band, as 0 often does, gets its own. Else it would swallow those above it.
    column = pl.col(name)
    is_common = column.is_not_null() & (pl.len().over(name) * _BANDS >= column.count())
    table = table.select(own=pl.when(is_common).then(column), rest=pl.when(~is_common).then(column))
    count = max(round(_BANDS * table["rest"].count() / values.count()), 2)
    own = pl.col("own").cast(pl.String).str.strip_suffix(".0")
    return table.select(pl.coalesce(own, bands("rest", count)).alias(name)).to_series()
