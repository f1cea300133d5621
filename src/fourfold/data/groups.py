"""Number the groups, name them, and put their keys back on the results."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from fourfold.data.sample import Indices, Sample, collect, unsigned_zero
from fourfold.errors import InputError
from fourfold.inputs.models import CROSS, MISSING_KEY
from fourfold.inputs.unstable import ONE_EMPTY_ROW

_CODES = (pl.Enum, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


def number_groups(rows: pl.DataFrame, columns: Sequence[str]) -> tuple[pl.Expr | pl.Series, pl.DataFrame]:
    """Number the combinations of `columns` in sorted order. Return each row's number and the combinations."""
    if not columns:
        return pl.lit(0, pl.UInt32), ONE_EMPTY_ROW
    if found := _from_codes(rows[list(columns)]):
        return found
    values = rows.lazy().select(columns)
    keys = collect(values.unique(), rows.height).sort(columns, nulls_last=True)
    numbered = keys.with_row_index("number").lazy()
    joined = values.join(numbered, on=columns, how="left", nulls_equal=True, maintain_order="left")
    return collect(joined.select("number"), rows.height).to_series(), keys


def _from_codes(table: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame] | None:
    """Whole numbers that lie close together, as folds, bins and the codes of an Enum do, need no join."""
    if table.is_empty() or any(each.has_nulls() or not isinstance(each.dtype, _CODES) for each in table):
        return None
    codes = [each.to_physical().to_numpy() for each in table]
    lows, highs = ([int(end(each)) for each in codes] for end in (np.min, np.max))
    shape = [high - low + 1 for low, high in zip(lows, highs, strict=True)]
    if min(lows) < 0 or max(highs) >= 2**32 or math.prod(shape) > table.height:
        return None
    numbers = codes[0].astype(np.uint32)
    numbers -= np.uint32(lows[0])
    for each, low, size in list(zip(codes, lows, shape, strict=True))[1:]:
        numbers = numbers * np.uint32(size) + (each.astype(np.uint32) - np.uint32(low))
    is_present = np.zeros(math.prod(shape), bool)
    # Most often, a few rows show them all.
    is_present[numbers[:: max(table.height // (20 * len(is_present)), 1)]] = True
    if not is_present.all():
        is_present[numbers] = True
        numbers = (is_present.cumsum() - 1).astype(np.uint32)[numbers]
    places = np.unravel_index(np.flatnonzero(is_present), shape)
    keys = [
        (dtype.categories.gather(place + low) if isinstance(dtype, pl.Enum) else pl.Series(place + low)).cast(dtype)
        for dtype, place, low in zip(table.dtypes, places, lows, strict=True)
    ]
    return pl.Series("number", numbers), pl.DataFrame(dict(zip(table.columns, keys, strict=True)))


def families(sample: Sample, over: Sequence[str] = ("segment",)) -> Indices:
    """For each group, a number that it shares with the groups that differ from it in those keys alone."""
    numbers, _ = number_groups(sample.keys, [key for key in sample.keys.columns if key not in over])
    return sample.keys.with_columns(family=numbers)["family"].to_numpy().astype(np.intp)


def segment_names(keys: pl.DataFrame, columns: Sequence[str]) -> pl.Expr:
    if not columns:
        return pl.lit("all")
    texts = [as_text(column, keys.schema[column]).fill_null(MISSING_KEY) for column in columns]
    return pl.concat_str(texts, separator=CROSS)


def distinct_names(keys: pl.DataFrame, columns: Sequence[str], slice_name: str) -> pl.Series:
    """The segment of each row of `keys`. A segment is known by its name alone, so no two may share one."""
    named = keys.with_columns(segment=segment_names(keys, columns))
    names = named.select(*columns, "segment").unique(maintain_order=True)["segment"]
    if len(shared := names.filter(names.is_duplicated())):
        raise InputError(
            f"Slice {slice_name!r} has different segments that all read {shared[0]!r}, since a missing value reads "
            f"{MISSING_KEY!r} and crossed values are joined by {CROSS!r}. Replace that text in the values."
        )
    return named["segment"]


def as_text(column: str, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Duration:
        return pl.col(column).dt.to_string("polars")
    if dtype == pl.Time:
        return pl.col(column).dt.to_string("%T%.f")
    text = pl.col(column).cast(pl.String)
    return text.str.replace(r"\.0+($|[+-])", "$1") if dtype == pl.Datetime else text


def assemble(results: Iterable[tuple[Sample, pl.DataFrame]], schema: pl.Schema, by: Mapping[str, str]) -> pl.DataFrame:
    """Stack the results, each with a `group`, in the order model, `by`, slice, segment.

    An absent column is null. Thresholds return to the user's units.
    """
    names = {name: internal for internal, name in by.items()}
    tables: dict[str, list[pl.DataFrame]] = {}
    for sample, result in results:
        keys = {"model": pl.lit(sample.model), "slice": pl.lit(sample.slice)} | {
            column: pl.lit(values).gather(pl.col("group")) if len(values) > 1 else pl.lit(values).first()
            for column, values in sample.keys.to_dict().items()
        }
        if sample.scoring.is_reversed and "threshold" in result.columns:
            result = result.with_columns(threshold=unsigned_zero(sample.scoring.oriented(pl.col("threshold"))))
        sources, known = {name: names.get(name, name) for name in schema}, result.schema
        columns = [
            (_whole(source, known[source], schema[name]) if source in known else keys.get(source, pl.lit(None)))
            .cast(schema[name])
            .alias(source)
            for name, source in sources.items()
            if known.get(source) != schema[name]
        ]
        keyed = collect(result.lazy().with_columns(columns).select(sources.values()), result.height)
        tables.setdefault(sample.model, []).append(keyed)
    if not tables:
        return pl.DataFrame(schema=schema)
    stacked = [
        pl.concat(parts).sort(list(by), nulls_last=True, maintain_order=True)
        if by and len(parts) > 1
        else pl.concat(parts)
        for parts in tables.values()
    ]
    return pl.concat(stacked).rename(by)


def _whole(column: str, given: pl.DataType, dtype: pl.DataType) -> pl.Expr:
    """Rows that are counted in parts, as the repeats of a cross-validation are, may fall just short of a whole one."""
    # Pooled repeats can leave half a row, which the order of a sum must not tip either way.
    return pl.col(column).round(6).round() if dtype.is_integer() and given.is_float() else pl.col(column)
