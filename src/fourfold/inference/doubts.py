"""When an interval cannot be trusted. A note then says why, and no confident rule may rest on it."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.data.sample import Floats, Mask
from fourfold.inference.notes import Note, first_that_applies

# The groups whose interval cannot be trusted, and why.
Doubt: TypeAlias = tuple[Mask, str]

# With fewer rows than this, counted or effective, a variance is little more than a guess.
_FEWEST_ROWS = 5
# Weights are to blame only where they leave under this share of the rows. The slack keeps rounding from deciding.
_HEAVY_SHARE, _SLACK = 0.2, 1e-9
# A variance needs two clusters. Unequal ones count for a little less than their number.
_FEWEST_CLUSTERS = 1.5
HEAVY, UNTRUSTED = "heavy weights", "cannot be trusted"
# For a finished table, whose doubts are in its notes.
IS_UNTRUSTED = pl.col("note").str.contains(UNTRUSTED, literal=True).fill_null(False)


def untrusted(why: str) -> str:
    return f"The interval {UNTRUSTED}: {why}."


def biased(why: str) -> str:
    """A bias is worse than a doubt: it moves the estimate too, so that no rule at all may rest on it."""
    return f"The estimate {UNTRUSTED}: {why}."


def bias_notes(biases: Sequence[Doubt]) -> list[Note]:
    return first_that_applies(np.array(True), ((where, biased(why)) for where, why in biases))


def any_of(doubts: Sequence[Doubt]) -> Mask:
    return np.asarray(np.any([where for where, _ in doubts], axis=0))


def one_cluster(clusters: Floats) -> Doubt:
    return clusters < _FEWEST_CLUSTERS - _SLACK, "one cluster holds all or most of the rows that it rests on"


def heavy_weights(rows: Floats, effective: Floats, what: str = HEAVY) -> Doubt:
    return effective < np.minimum(_FEWEST_ROWS, _HEAVY_SHARE * rows) - _SLACK, f"a few {what} dominate it"


def thin_classes(rows: Sequence[Floats], effective: Sequence[Floats]) -> list[Doubt]:
    few = np.minimum(*rows) < _FEWEST_ROWS
    return [(few, "there are too few positives or negatives"), *map(heavy_weights, rows, effective)]
