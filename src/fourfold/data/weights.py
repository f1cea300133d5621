"""Weights that are changed after reading: to give a prevalence, or since their squares would underflow."""

from collections.abc import Sequence

import polars as pl

from fourfold.data.groups import segment_names
from fourfold.data.sample import LABEL
from fourfold.errors import refusal

LIGHT = 1e-30
# A sum of squared weights under this has lost its digits.
UNDERFLOW = 1e-300


def at_prevalence(rows: pl.DataFrame, prevalence: float, keys: Sequence[str]) -> pl.DataFrame:
    """Each group keeps its total weight, and its positives get that share of it."""
    mass = pl.col(next((name for name in ("mass", "count") if name in rows.columns), "one")).cast(pl.Float64)
    rows, group = rows.with_columns(one=1), list(keys) or ["one"]
    if (lopsided := rows.group_by(group).agg(LABEL.n_unique()).filter(LABEL < 2).sort(group)).height:
        name = lopsided.select(segment_names(lopsided, keys)).item(0, 0)
        raise refusal(
            "{`prevalence`} needs both classes in each group, but {} only one. Check {`positive=`}, or {`by`}.",
            f"{name!r} has" if keys else "the rows have",
        )
    share = pl.when(LABEL).then(prevalence).otherwise(1 - prevalence)
    factor = share * (mass.sum().over(group) / mass.sum().over(*group, "label"))
    squares = {"square": pl.col("square") * factor * factor} if "square" in rows.columns else {}
    return rows.with_columns(mass=mass * factor, **squares).drop("one")


def rescaled(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """With the heaviest row of each light group near 1. A power of two changes no ratio."""
    mass = pl.col("mass")
    heaviest = mass.max().over(keys) if keys else mass.max()
    factor = pl.when(heaviest < LIGHT).then(2.0 ** (-heaviest.log(2).round()).clip(upper_bound=1000)).otherwise(1.0)
    scaled = {"mass": mass * factor}
    if "square" in rows.columns:
        # Where a tally's squares have underflowed, the rows of a cell count as equally heavy.
        kept = pl.col("square") > UNDERFLOW
        scaled["square"] = (
            pl.when(kept).then(pl.col("square") * factor * factor).otherwise((mass * factor) ** 2 / pl.col("count"))
        )
    return rows.with_columns(**scaled)
