"""A threshold metric's own interval at many thresholds, from one pass over the rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.counts.steps import THRESHOLD
from fourfold.data.sample import GROUP, SCORE, Floats, Memo, Sample
from fourfold.inference.intervals import Bounds
from fourfold.inference.kinds import estimate_of
from fourfold.inputs.unstable import edges_reached
from fourfold.metrics.declaration import Metric

_ROWS_AT_ONCE = 2_000_000


def bounds_at(sample: Sample, metric: Metric[...], thresholds: list[float], z: Floats) -> Bounds:
    """In the order of a sweep. Each threshold of a group is a group."""
    scoring, falling = sample.scoring, sample.scoring.rounded(sorted(thresholds, reverse=True))
    keys = ["group", "label", *["cluster"] * sample.has("cluster")]
    amounts = {"count": sample.count} | ({"mass": sample.mass, "square": sample.square} if sample.is_weighted else {})
    cuts = falling.to_numpy() if scoring.inclusive else np.nextafter(falling.to_numpy(), np.inf)
    merged = sample.rows.lazy().group_by(*keys, edges_reached(SCORE, cuts).alias("cell"))
    rows = sample.collect(merged.agg(SCORE.min(), **{name: amount.sum() for name, amount in amounts.items()}))
    bounds, scoring = [], scoring.at(THRESHOLD)
    for batch in falling.to_frame("threshold").iter_slices(max(_ROWS_AT_ONCE // rows.height, 1)):
        copies = rows.lazy().join(batch.with_row_index("copy").lazy(), how="cross")
        cells = copies.with_columns(GROUP * len(batch) + pl.col("copy")).group_by(
            *keys, scoring.flagged(SCORE).alias("cell")
        )
        stacked = cells.agg(pl.min("score", "threshold"), pl.sum(*amounts)).collect()
        moments = Moments(
            replace(sample, rows=stacked, groups=sample.groups * len(batch), scoring=scoring, memo=Memo()), 2
        )
        bounds.append(np.reshape(estimate_of(metric, moments).bounds(z), (2, sample.groups, -1)))
    lower, upper = np.concatenate(bounds, axis=2).reshape(2, -1)
    return lower, upper
