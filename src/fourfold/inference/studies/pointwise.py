"""A threshold metric's own interval at many thresholds, from one pass over the rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.counts.steps import THRESHOLD
from fourfold.data.sample import GROUP, SCORE, Floats, Sample
from fourfold.inference.core.distributions import Bounds
from fourfold.inference.core.methods import ANALYTIC
from fourfold.inference.measure import measure
from fourfold.inputs.unstable import edges_reached
from fourfold.metrics.declaration import Metric

_ROWS_AT_ONCE = 2_000_000


def bounds_at(sample: Sample, metric: Metric[...], thresholds: list[float], z: Floats) -> Bounds:
    """In the order of a sweep. Each threshold of a group is a group."""
    scoring, falling = sample.scoring, sample.scoring.rounded(sorted(thresholds, reverse=True))
    cuts = falling.to_numpy() if scoring.inclusive else np.nextafter(falling.to_numpy(), np.inf)
    rows = sample.with_columns(cell=edges_reached(SCORE, cuts)).merged(["cell"], score=SCORE.min()).rows
    bounds, scoring = [], scoring.at(THRESHOLD)
    for batch in falling.to_frame("threshold").iter_slices(max(_ROWS_AT_ONCE // rows.height, 1)):
        copies = rows.join(batch.with_row_index("copy"), how="cross")
        copies = copies.with_columns(GROUP * len(batch) + pl.col("copy"), cell=scoring.flagged(SCORE))
        copied = sample.with_rows(copies, sample.groups * len(batch)).merged(["cell", "threshold"], score=SCORE.min())
        copied = replace(copied, scoring=scoring, has_fixed_classes=sample.has_fixed_classes)
        bounds.append(np.reshape(measure(copied, [metric], ANALYTIC)[0].bounds(z), (2, sample.groups, -1)))
    lower, upper = np.concatenate(bounds, axis=2).reshape(2, -1)
    return lower, upper
