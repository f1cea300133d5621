"""Groups whose weights are so small that their squares and products would underflow."""

import polars as pl

LIGHT = 1e-30


def has_light_rows(rows: pl.DataFrame) -> bool:
    return "mass" in rows.columns and bool((rows["mass"] < LIGHT).any())


def rescaled(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """With the heaviest row of each light group near 1. A power of two changes no ratio."""
    mass = pl.col("mass")
    heaviest = mass.max().over(keys) if keys else mass.max()
    factor = pl.when(heaviest < LIGHT).then(2.0 ** (-heaviest.log(2).round()).clip(upper_bound=1000)).otherwise(1.0)
    scaled = {"mass": mass * factor}
    if "square" in rows.columns:
        # Where a tally's squares have underflowed, the rows of a cell count as equally heavy.
        kept = pl.col("square") > 1e-300
        scaled["square"] = (
            pl.when(kept).then(pl.col("square") * factor * factor).otherwise((mass * factor) ** 2 / pl.col("count"))
        )
    return rows.with_columns(**scaled)
