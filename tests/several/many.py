"""Predictions for several classes, and for the folds of a cross-validation."""

import numpy as np
import polars as pl
from scipy.special import softmax

import fourfold as ff

# Not in sorted order, so that a class taken for its neighbour shows.
NAMES = ["owl", "cat", "eel", "dog"]


def animals(rows=400, seed=0):
    """`y` and its place `k`; probabilities by name, and a second model's as `other <name>`; keys and weights."""
    rng = np.random.default_rng(seed)
    place = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    logits = rng.normal(size=(rows, 4)) + 1.5 * np.eye(4)[place]
    first, second = softmax(logits, axis=1), softmax(logits + rng.normal(size=(rows, 4)), axis=1)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "y": np.array(NAMES)[place],
            "k": place,
            **dict(zip(NAMES, first.T, strict=True)),
            **{f"other {name}": column for name, column in zip(NAMES, second.T, strict=True)},
            "site": rng.choice(["north", "south", "west"], rows),
            "young": rng.random(rows) < 0.4,
            "w": rng.integers(1, 4, rows),
            "home": rng.integers(0, 60, rows),
        }
    )


FIRST, OTHER = ff.classes(NAMES), ff.classes({name: f"other {name}" for name in NAMES})


def of_class(table, name, column="estimate"):
    own = table.filter(pl.col("class") == name)
    return dict(zip(own["metric"], own[column], strict=True))
