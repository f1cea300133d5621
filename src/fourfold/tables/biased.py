"""Which results are biased by the rows that were dropped."""

import numpy as np
import polars as pl

from fourfold.counts.cells import IS_FLAGGED
from fourfold.data.dropped import Cause, Side
from fourfold.data.sample import Mask, Sample
from fourfold.inference.formulas import as_share
from fourfold.metrics.declaration import Metric, column_options, definition_of, scoring_for


def dropped_by(cause: Cause) -> str:
    return f"which rows were dropped depends on the {cause}"


def lost_by(cause: Cause, sample: Sample, keys: pl.DataFrame, metric: Metric[...]) -> Mask:
    """The groups that lost rows which this metric reads, and not at random."""
    if sample.dropped is None:
        return np.zeros(keys.height, dtype=bool)
    return sample.dropped.depends_on(cause, keys, _side_read(metric, sample))


def _side_read(metric: Metric[...], sample: Sample) -> Side | None:
    """Precision reads only the flagged rows, so a review queue that labels those evenly does not bias it."""
    if definition_of(metric).family != "threshold" or column_options(metric) or not (share := as_share(metric)):
        return None
    scoring, sides = scoring_for(metric, sample.scoring), set(IS_FLAGGED[share.hits | share.misses])
    return (scoring, bool(sides.pop())) if len(sides) == 1 and not isinstance(scoring.threshold, pl.Expr) else None
