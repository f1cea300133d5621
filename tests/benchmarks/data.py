"""Seeded predictions for the benchmark."""

import numpy as np
import polars as pl


def predictions(rows=10_000_000, groups=1, prevalence=0.17, variant=None):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < prevalence
    logit = 1.2 * rng.normal(1.2 * y - 0.6) + np.log(prevalence / (1 - prevalence))
    table = pl.DataFrame({"y": y.astype(np.int8), "s": 1 / (1 + np.exp(-logit))})
    changes = {
        None: [],
        "ties": [pl.col("s").round(2).clip(0.01, 0.99)],
        "float32": [pl.col("s").cast(pl.Float32)],
        "text keys": [pl.format("region {}", "g").alias("g")],
    }
    if groups > 1:
        table = table.with_columns(g=rng.integers(0, groups, rows))
    if variant == "weights":
        return table.with_columns(w=rng.lognormal(size=rows))
    return table.with_columns(changes[variant])
