"""Predictions of which only some have a label."""

import numpy as np
import polars as pl
from scipy import special


def predictions(rows, groups=1, seed=0):
    """`y` is the truth, and `u` a uniform number to hide it by. `s` is calibrated, and `t` a weaker model."""
    rng = np.random.default_rng(seed)
    logit = rng.normal(-1.2, 1.8, rows)
    scores = {"s": special.expit(logit), "t": special.expit(logit / 2 + rng.normal(size=rows))}
    keys = {"week": np.arange(rows) * groups // rows, "area": rng.choice(["east", "north", "west"], rows)}
    others = {"u": rng.random(rows), "w": rng.lognormal(0, 0.5, rows), "n": rng.integers(1, 4, rows)}
    return pl.DataFrame({"y": (rng.random(rows) < scores["s"]).astype(int), **scores, **keys, **others})


def labelled(table, where):
    return table.with_columns(y=pl.when(where).then("y"))
