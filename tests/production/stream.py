"""Weeks of predictions whose model fails in one region."""

import numpy as np
import polars as pl
from scipy.special import expit

import fourfold as ff


def weeks(count=10, broken_from=7, rows=400, seed=0):
    rng, size = np.random.default_rng(seed), count * rows
    week, region, y = rng.integers(1, count + 1, size), rng.choice(["east", "west"], size), rng.random(size) < 0.3
    separation = np.where((week >= broken_from) & (region == "west"), 0, 2.5)
    columns = {"y": y, "s": expit(2 * rng.normal(separation * y) - 3), "week": week, "region": region}
    others = {"amount": rng.lognormal(size=size), "w": rng.uniform(0.5, 2, size), "n": rng.integers(1, 4, size)}
    return pl.DataFrame(columns | others)


def evaluate(rows, **roles):
    return ff.evaluate(rows, **({"label": "y", "score": "s", "by": "week"} | roles))
