"""One seeded table with ties, two models, weights, clusters and groups, for the tests of the tables."""

import numpy as np
import polars as pl
from scipy import special

import fourfold as ff
from tests.support import binormal


def _rows(size=240):
    rng = np.random.default_rng(7)
    y, s = binormal(rng, size, prevalence=0.4)
    noisy = special.expit(special.logit(s.to_numpy()) + rng.normal(0, 0.8, size))
    return pl.DataFrame(
        {
            "y": y,
            "s": s.round(2),
            "t": noisy.round(2),
            "w": rng.lognormal(0, 0.5, size),
            "n": rng.integers(1, 4, size),
            "amount": rng.integers(1, 20, size),
            "patient": rng.integers(0, 60, size),
            "g": rng.choice(list("abc"), size),
            "fold": rng.integers(0, 2, size),
        }
    )


ROWS = _rows()


def evaluation(rows=ROWS, **settings):
    return ff.evaluate(rows, **{"label": "y", "score": "s", **settings})


def arrays(rows=ROWS, weight=None):
    """Labels, scores and weights."""
    return rows["y"].to_numpy(), rows["s"].to_numpy(), rows[weight].to_numpy() if weight else np.ones(rows.height)


def folds(table):
    """Each fold's part of a table, beside the rows of that fold."""
    return [(table.filter(fold=fold), ROWS.filter(fold=fold)) for fold in (0, 1)]
