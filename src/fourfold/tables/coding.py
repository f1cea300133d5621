"""Turn the columns that are to be searched into numbered segments. Measurements are banded, and ids left out."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fourfold.data.groups import distinct_names, number_groups
from fourfold.data.sample import Sample
from fourfold.errors import Message, say
from fourfold.inputs.bands import bands, with_frequency

# For each column, the names of its segments by number.
Levels = dict[str, pl.Series]
# A number with more distinct values than this is a measurement, not a code.
_MOST_LEVELS, _BANDS = 50, 5
# Dates are cut into the shortest of these periods that makes no more than so many.
_PERIODS, _MOST_PERIODS = ("1h", "1d", "1w", "1mo", "1q", "1y"), 12
_NAMED_AS_AN_ID = re.compile(r"(^|[\W_])(id|ID|Id)$|[a-z](Id|ID)$")


def coded(
    sample: Sample, names: Mapping[str, str], min_rows: int, tell: Callable[[Message], None], as_given: Collection[str]
) -> Iterator[tuple[Sample, Sequence[int], Sequence[Levels]]]:
    """Together, the groups that can be searched by the same columns; with each one's former number and its levels.

    A group's segments never depend on the rows of another. The columns `as_given` are neither banded nor left out.
    """
    rows, shared, wide = sample.rows, Levels(), list[str]()
    for column, name in names.items():
        numbers, keys = number_groups(rows, [column])
        if column not in as_given and most_levels(sample, numbers, keys.height) > _MOST_LEVELS:
            wide.append(column)
        else:
            rows, shared[column] = rows.with_columns(**{column: numbers}), distinct_names(keys, [column], name)

    def with_wide(rows: pl.DataFrame) -> tuple[pl.DataFrame, Levels]:
        levels = dict(shared)
        for column in wide:
            is_wide, name = rows[column].n_unique() > _MOST_LEVELS, names[column]
            counts = rows.select(sample.count.ceil().cast(pl.Int64)).to_series()
            if is_wide and _is_id(rows[column], counts, name, min_rows):
                tell(_passed_over(name, rows[column].dtype.is_numeric()))
                continue
            numbers, keys = number_groups(
                (_banded(rows[column], counts) if is_wide else rows[column]).to_frame(), [column]
            )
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


def _is_id(column: pl.Series, counts: pl.Series, name: str, min_rows: int) -> bool:
    if column.dtype.is_temporal():
        return False
    sizes = pl.DataFrame({"value": column, "size": counts}).group_by("value").sum()
    if not column.dtype.is_numeric():
        return not (sizes["size"] >= min_rows).any()
    values, repeats = sizes.drop_nulls()
    is_whole = values.dtype.is_integer() or (values.cast(pl.Float64) % 1 == 0).all()
    return is_whole and ((repeats == 1).all() or bool(_NAMED_AS_AN_ID.search(name)))


def _banded(values: pl.Series, counts: pl.Series) -> pl.Series:
    """Text stays as it is. A duration or a time of day is banded in seconds."""
    table, value, size = pl.DataFrame({"value": values, "size": counts}), pl.col("value"), pl.col("size")
    if values.dtype in (pl.Date, pl.Datetime):
        cuts = [table.select(bands(value, period)).to_series() for period in _PERIODS[values.dtype == pl.Date :]]
        return next((cut for cut in cuts if cut.n_unique() <= _MOST_PERIODS), cuts[-1]).alias(values.name)
    if values.dtype.is_temporal():
        table = table.with_columns(value.cast(pl.Duration).dt.total_seconds(fractional=True))
    if not table.schema["value"].is_numeric():
        return values
    # A value that would fill a band, as 0 often does, gets its own. Else it would swallow those above it.
    known = size.filter(value.is_not_null()).sum()
    is_common = value.is_not_null() & (size.sum().over(value) * _BANDS >= known)
    table = table.with_columns(own=pl.when(is_common).then(value), rest=pl.when(~is_common).then(value))
    count = max(round(_BANDS * table.select(size.filter(pl.col("rest").is_not_null()).sum() / known).item()), 2)
    own = pl.col("own").cast(pl.String).str.strip_suffix(".0")
    return table.select(pl.coalesce(own, with_frequency(bands("rest", count), size)).alias(values.name)).to_series()
