"""`tally` and `from_tally`: evaluate more rows than fit in memory."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, TypeAlias

import polars as pl

from fourfold.errors import InputError
from fourfold.evaluation.front import Evaluation
from fourfold.inputs.columns import Column
from fourfold.inputs.limits import DIGITS
from fourfold.inputs.options import Missing, number, whole
from fourfold.inputs.roles import Roles, Scores, Slices
from fourfold.inputs.rules import Positive
from fourfold.inputs.scoring import Scale

Tally: TypeAlias = pl.DataFrame | pl.LazyFrame | str | PathLike[str]


def tally(
    data: Any,
    *,
    label: Column,
    score: Scores,
    by: Column | Sequence[Column] = (),
    slices: Slices = (),
    positive: Positive | None = None,
    scale: Scale = "probability",
    threshold: float | Mapping[str, float] | None = None,
    inclusive: bool = True,
    weight: Column | None = None,
    frequency: Column | None = None,
    cluster: None = None,
    model: Column | None = None,
    row_id: None = None,
    missing: Missing = "raise",
    digits: int | None = None,
) -> pl.DataFrame:
    """Reduce rows to a small frame, inside the engine that holds them: Polars, DuckDB or Spark.

    The roles are those of `evaluate`. Without `digits` the tally is exact. With them, scores that agree
    to that many significant digits are pooled, and its size stops growing with the rows.

    >>> monday = ff.tally({"y": [0, 1], "p": [0.1, 0.35]}, label="y", score="p")
    >>> tuesday = ff.tally({"y": [0, 1], "p": [0.4, 0.8]}, label="y", score="p")
    >>> ff.from_tally([monday, tuesday]).metrics("roc_auc")["estimate"].item()
    0.75
    """
    from fourfold.counts.tally import tally_of
    from fourfold.inputs.engines import engine_of

    needs_rows = {"cluster": cluster, "row_id": row_id}
    needs_rows["threshold"] = threshold if isinstance(threshold, str | pl.Expr | pl.DataFrame | pl.LazyFrame) else None
    for argument, value in needs_rows.items():
        if value is not None:
            raise InputError(f"A column as `{argument}` needs the rows, which a tally does not keep. Use ff.evaluate.")
    if digits is not None:
        digits = whole("digits", digits, 1)
        DIGITS.enforce(digits)
    engine = engine_of(data)
    columns: dict[str, Any] = {"label": label, "score": score, "by": by, "slices": slices}
    columns |= {"weight": weight, "frequency": frequency, "model": model}
    engine.require_usable(columns)
    roles = Roles.resolve(
        engine.schema,
        **columns,
        positive=positive,
        scale=scale,
        threshold=threshold,
        inclusive=inclusive,
        missing=missing,
    )
    return tally_of(engine, roles, digits)


def from_tally(tallies: Tally | Iterable[Tally], *, level: float = 0.95) -> Evaluation[pl.DataFrame]:
    """Merge one tally or several, as frames or paths of Parquet files, into an evaluation."""
    from fourfold.counts.tally import study_of
    from fourfold.counts.tally_format import opened

    is_one = isinstance(tallies, pl.DataFrame | pl.LazyFrame | str | PathLike) or not isinstance(tallies, Iterable)
    listed: list[Any] = [tallies] if is_one else list(tallies)  # type: ignore[arg-type]
    if not listed:
        raise InputError("`tallies` is empty. Check the pattern that was meant to find them.")
    level = number("level", level, 0, 1)
    return Evaluation(study_of(*opened([_read(each, position) for position, each in enumerate(listed, 1)]), level))


def _read(source: object, position: int) -> tuple[str, pl.DataFrame]:
    from fourfold.counts.tally_format import is_tally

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
