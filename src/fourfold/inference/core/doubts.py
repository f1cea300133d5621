"""When a sample is too thin for its interval to be trusted."""

from collections.abc import Sequence

import numpy as np

from fourfold import tuning
from fourfold.data.sample import Floats
from fourfold.inference.notes import Note, doubt

# It keeps rounding from deciding.
_SLACK = 1e-9


def one_cluster(clusters: Floats) -> Note:
    return doubt(
        clusters < tuning.FEWEST_CLUSTERS - _SLACK, "one cluster holds all or most of the rows that it rests on"
    )


def heavy_weights(rows: Floats, effective: Floats, weights: str = "heavy weights") -> Note:
    is_dominated = effective < np.minimum(tuning.FEWEST_ROWS, tuning.HEAVY_WEIGHT_SHARE * rows) - _SLACK
    return doubt(is_dominated, f"a few {weights} dominate it")


def thin_classes(rows: Sequence[Floats], effective: Sequence[Floats], weights: str = "heavy weights") -> list[Note]:
    few = doubt(np.minimum(*rows) < tuning.FEWEST_ROWS, "there are too few positives or negatives")
    return [few, *(heavy_weights(*each, weights) for each in zip(rows, effective, strict=True))]
