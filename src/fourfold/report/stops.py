"""The thresholds at which the slider can stop."""

import math
from itertools import pairwise

import polars as pl

from fourfold.charts.outlines import score_range, share_of_range
from fourfold.counts.steps import FP, THRESHOLD, TP
from fourfold.data.sample import Sample
from fourfold.tables.curves import PERCENTS

_STEPS_FOR_TWO_DIGITS = 50


def worth_trying(sample: Sample, table: pl.DataFrame, steps: int) -> list[float]:
    """Thresholds spread over the scores' range and over each class, so that no marker jumps. Likely ones come first."""
    low, high = score_range([sample])
    shares = [share_of_range(low, high), *((cell / cell.max()).fill_nan(0) for cell in (TP, FP))]
    turns = [cut.ne_missing(cut.shift(-1)) for cut in ((share * steps).floor() for share in shares)]
    anchors = table.filter(pl.any_horizontal(turns) | THRESHOLD.eq(high))["threshold"].reverse().to_list()
    scoring, digits = sample.scoring, 2 if steps >= _STEPS_FOR_TWO_DIGITS else 1
    if sample.is_pooled:
        # Between two pooled scores the counts are not known.
        return list(anchors)
    if scoring.scale == "probability":
        least = scoring.score_of(0.0)
        first = least if scoring.inclusive or low > least else -math.inf
    else:
        first = float(math.floor(low) if scoring.inclusive else math.ceil(low) - 1)
    typed = [float(f"{anchor:.{digits}g}") for anchor in anchors]
    if scoring.scale == "probability" and digits == 2:
        typed[:0] = map(scoring.score_of, PERCENTS)
    pairs = [*_around_round_counts(table, digits), *pairwise(anchors)]
    between = [_roundest(lower, upper, scoring.inclusive) for lower, upper in pairs]
    return [first, *(each for each in typed if low <= each <= high), *between, *([] if scoring.inclusive else [high])]


def _around_round_counts(table: pl.DataFrame, digits: int) -> list[tuple[float, float]]:
    """For each round number of rows, the scores on either side of the lowest cut that flags no more than that."""
    flagged = table["tp rows"] + table["fp rows"] if "tp rows" in table else table["tp"] + table["fp"]
    counts = [lead * 10**power for power in range(len(str(int(flagged[-1])))) for lead in range(1, 10**digits)]
    ends = flagged.cast(pl.Float64).search_sorted(pl.Series(counts, dtype=pl.Float64) + 1e-6).unique()
    return [(table["threshold"][end], table["threshold"][end - 1]) for end in ends if 0 < end < table.height]


def _roundest(lower: float, upper: float, inclusive: bool) -> float:
    """The number with the fewest digits that flags `upper` and not `lower`."""
    middle = lower / 2 + upper / 2
    end = upper if inclusive else lower
    for digits in range(17):
        for candidate in (float(f"{middle:.{digits}e}"), float(f"{end:.{digits}e}")):
            if lower < candidate < upper or candidate == end:
                return candidate
    return end
