"""The stored form of a tally: its columns, its version and its settings. docs/reference/formats.md describes it."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from os import PathLike, fspath
from typing import Any

import polars as pl

from fourfold.errors import InputError, listing, refusal, say
from fourfold.inputs.paths import require_distinct
from fourfold.tallies.schema import damaged_settings, require_sound

VERSION = 4
MARKER = "fourfold_tally"
KEY = "key:"
_IDENTITY = {
    "label": pl.String(),
    "positive": pl.Boolean(),
    "cell": pl.Int64(),
    "flagged": pl.Boolean(),
    "dropped": pl.Boolean(),
}
_EXTREMES = {"score_min": pl.Float64(), "score_max": pl.Float64()}
WEIGHED = ("weight", "weight_squared", "probability", "log_loss", "brier", "hinge_loss")
_SUMS = {"rows": pl.Int64()} | dict.fromkeys(WEIGHED, pl.Float64())
COLUMNS = _IDENTITY | _EXTREMES | _SUMS


def is_tally(schema: Mapping[str, object]) -> bool:
    return MARKER in schema


def merged(cells: pl.DataFrame) -> pl.DataFrame:
    """Add up the rows that describe one cell, and sort them."""
    keys = ["model", *(name for name in cells.columns if name.startswith(KEY))]
    # Without a grid, the score itself tells the cells apart.
    identity = [*keys, *_IDENTITY, "exact"]
    sums = (pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()) for name in _SUMS)
    return (
        cells.lazy()
        .with_columns(exact=pl.when(pl.col("cell").is_null()).then("score_min"))
        .group_by(identity)
        .agg(pl.col("score_min").min(), pl.col("score_max").max(), *sums)
        .sort(*keys, "score_min", "positive", nulls_last=True)
        .select(*keys, *COLUMNS)
        .collect()
    )


def stamped(cells: pl.DataFrame, settings: Mapping[str, Any]) -> pl.DataFrame:
    """Every row carries the version and the settings, so they survive filtering, stacking and any Parquet writer."""
    # JSON has no word for infinity, but readers take this number for it.
    text = re.sub(r'("(?:[^"\\]|\\.)*")|Infinity', lambda found: found[1] or "1e999", json.dumps(settings))
    return cells.with_columns(pl.lit(VERSION, pl.Int32).alias(MARKER), settings=pl.lit(text))


def opened(given: Any) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Read one tally or several, check that they agree, and merge them. Return the cells and the settings."""
    is_one = isinstance(given, pl.DataFrame | pl.LazyFrame | str | PathLike) or not isinstance(given, Iterable)
    sources = [given] if is_one else list(given)
    tallies = [_read(each, position) for position, each in enumerate(sources, 1)]
    require_distinct(each for each in sources if isinstance(each, str | PathLike))
    tallies = [(name, _current(name, tally)) for name, tally in tallies]
    if not tallies:
        raise InputError("`tallies` is empty. Check the pattern that was meant to find them.")
    settings: dict[str, tuple[str, dict[str, Any]]] = {}
    for name, tally in tallies:
        for text in tally["settings"].unique(maintain_order=True):
            settings.setdefault(text, (name, _parsed(name, text)))
    if not settings:
        raise InputError("The tallies have no rows. Check the filter or the table that made them.")
    (first_name, first), *others = settings.values()
    for name, other in others:
        if unlike := [
            f"{key} is {first.get(key)!r} and {other.get(key)!r}"
            for key in first | other
            if first.get(key) != other.get(key)
        ]:
            raise InputError(f"Tallies merge only if made alike, but in {first_name} and {name}, {'; '.join(unlike)}.")
    columns = ["model", *(KEY + name for name in first["keys"]), *COLUMNS]
    try:
        cells = pl.concat(
            (tally.select(columns).cast(pl.Schema(COLUMNS)) for _, tally in tallies if tally.height),
            how="vertical_relaxed",
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The tallies' columns are damaged, or their keys differ in type: {error}") from error
    for key in first["keys"]:
        _require_same_bands(key, [tally[KEY + key].unique() for _, tally in tallies if tally.height])
    require_sound(cells, first)
    negatives = cells.filter(~pl.col("positive"))["label"].unique().sort()
    if len(negatives) > 1:
        raise InputError(f"Label {first['label']!r} has several values besides the positive one: {listing(negatives)}.")
    return merged(cells), first


def _require_same_bands(name: str, keys: list[pl.Series]) -> None:
    """Quantile bands have the edges of the rows that they were cut from."""
    if len(keys) < 2 or any(key.dtype != pl.String for key in keys):
        return
    bands = [set(key.filter(key.str.contains(r"^Q\d+ \[.+, .+[)\]]$"))) for key in keys]
    every = sorted(set().union(*bands))
    for one, other in pairwise(every if set(every) not in bands else ()):
        if one.split()[0] == other.split()[0]:
            raise refusal(
                "The tallies cut {name!r} at different quantiles, such as {!r} and {!r}. Tally the rows again with "
                "fixed edges, as in {}.",
                one,
                other,
                say("ff.bands({name!r}, [30, 50])", name=name).otherwise(command="--bands {name}=30,50"),
                name=name,
            )


def _current(name: str, tally: pl.DataFrame) -> pl.DataFrame:
    """With the columns of the current version."""
    if not is_tally(tally.schema):
        raise InputError(
            f"{name} is not a tally: it lacks the column {MARKER!r}. For rows of predictions use ff.evaluate."
        )
    if unknown := [version for version in tally[MARKER].unique() if version not in range(1, VERSION + 1)]:
        raise InputError(
            f"{name} has tally format version {unknown[0]!r}, but only 1 to {VERSION} can be read. Upgrade fourfold."
        )
    is_older = pl.col(MARKER) < 4
    if "score_min" in tally.columns and tally.select(is_older.any()).item():
        # Before version 4, a dropped row left no score.
        stored = pl.col("dropped") if "dropped" in tally.columns else None
        tally = tally.with_columns(dropped=pl.when(is_older).then(pl.col("score_min").is_null()).otherwise(stored))
    absent = [column for column in ("model", "settings", *COLUMNS) if column not in tally.columns]
    if absent and (tally.height or absent != ["dropped"]):
        raise InputError(f"{name} is a damaged tally: it lacks {listing(absent)}. Keep all its columns.")
    return tally


def _parsed(name: str, text: str) -> dict[str, Any]:
    try:
        settings = dict(json.loads(text))
    except (TypeError, ValueError):
        raise InputError(f"{name} is a damaged tally: its column 'settings' cannot be read.") from None
    if damaged := damaged_settings(settings):
        raise InputError(f"{name} is a damaged tally: its settings have no valid {listing(damaged)}.")
    return settings


def _read(source: object, position: int) -> tuple[str, pl.DataFrame]:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        name, frame = f"frame {position}", source.lazy()
    elif isinstance(source, str | PathLike):
        name, frame = repr(fspath(source)), pl.scan_parquet(fspath(source), glob=False, hive_partitioning=False)
    else:
        raise InputError(f"A tally is a Polars frame or the path of a Parquet file, not {type(source).__name__}.")
    try:
        # A table of predictions is refused by its columns, without reading what may be a billion rows.
        return name, (frame if is_tally(frame.collect_schema()) else frame.clear()).collect()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read the tally {name}: {error}") from error
