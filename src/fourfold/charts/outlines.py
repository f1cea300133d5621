"""Exact tables cut down to what a chart can show. Every point that is kept is a row of the exact table."""

import math
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from fourfold.counts.steps import THRESHOLD, running_counts
from fourfold.data.dataset import Dataset
from fourfold.data.sample import GROUP, LABEL, SCORE, Sample
from fourfold.metrics.declaration import Metric
from fourfold.metrics.threshold import precision
from fourfold.tables.curves import ranked_samples, require_sweepable, swept
from fourfold.tables.plan import Frame, Results, table
from fourfold.tables.requests import with_options


def curve_outline(data: Dataset, x: Metric[...], y: Metric[...], columns: int) -> Frame:
    """`threshold` and two rates, of which `x` never falls as the threshold does."""
    require_sweepable(data, [], "A curve")

    def compute(data: Dataset) -> Results:
        for sample in ranked_samples(data):
            counts, (across, up) = swept(sample, [x, y])
            curve = counts.lazy().select("group", "threshold", across.alias(x.name), up.alias(y.name))
            if y is precision:
                yield sample, _thinned(curve.drop_nulls(), pl.col(x.name) * columns, y.name)
            else:
                # A curve that only rises is measured along its length, which keeps its steep start.
                yield sample, _thinned(curve.drop_nulls(), (pl.col(x.name) + pl.col(y.name)) * columns)

    return table(data, dict.fromkeys(("threshold", x.name, y.name), pl.Float64()), compute)


def sweep_outline(data: Dataset, metrics: Sequence[Metric[...]], columns: int) -> Frame:
    """`metric, threshold, value`, at finite thresholds."""
    require_sweepable(data, metrics, "A chart of thresholds")

    def compute(data: Dataset) -> Results:
        for sample in ranked_samples(data):
            counts, values = swept(sample, metrics)
            low, high = _score_range([sample])
            place = (THRESHOLD / 2 - low / 2) / (high / 2 - low / 2 or 1) * columns
            for metric, value in zip(metrics, values, strict=True):
                curve = counts.lazy().filter(THRESHOLD.is_finite()).select("group", "threshold", value=value)
                yield (
                    sample,
                    _thinned(curve.drop_nulls(), place, "value").with_columns(metric=pl.lit(metric.name)),
                )

    schema = {"metric": pl.String(), "threshold": pl.Float64(), "value": pl.Float64()}
    return table(with_options(data, metrics), schema, compute)


def _thinned(curve: pl.LazyFrame, place: pl.Expr, height: str | None = None) -> pl.DataFrame:
    """Keep the first and last point in each whole step of `place`, and the lowest and highest if `height` wanders."""
    table = curve.collect(engine="in-memory")
    step = place.floor()
    starts = table.select(step.ne_missing(step.shift()) | GROUP.ne_missing(GROUP.shift())).to_series()
    if height is None:
        return table.filter(starts | starts.shift(-1, fill_value=True))
    runs = table.select(height, run=starts.cum_sum().set_sorted()).group_by("run", maintain_order=True)
    offsets = runs.agg(low=pl.col(height).arg_min(), high=pl.col(height).arg_max(), last=pl.len() - 1)
    first = starts.arg_true()
    return table[pl.concat([first, *(first + offsets[name] for name in ("low", "high", "last"))]).unique().sort()]


def histogram_table(data: Dataset, bins: int, shared: bool = True) -> Frame:
    """`actual, bin_lower, bin_upper, share`: each class's weight in about `bins` round bins, `shared` by the models."""
    require_sweepable(data, [], "A chart of scores")

    def compute(data: Dataset) -> Results:
        samples = list(ranked_samples(data))
        for sample in samples:
            edges = _round_edges(samples if shared else [sample], bins)
            number = pl.lit(sample.scoring.rounded(edges)[1:-1]).search_sorted(SCORE, side="right")
            masses = sample.collect(
                sample.rows.lazy().group_by("group", "label", number.alias("bin")).agg(mass=sample.mass.sum())
            )
            edge = pl.lit(pl.Series(edges, dtype=pl.Float64))
            binned = masses.sort("group", ~LABEL, "bin").with_columns(
                actual=pl.when(LABEL).then(pl.lit("Positive")).otherwise(pl.lit("Negative")),
                bin_lower=edge.gather(pl.col("bin")),
                bin_upper=edge.gather(pl.col("bin") + 1),
                share=pl.col("mass") / pl.col("mass").sum().over("group", "label"),
            )
            yield sample, binned

    schema = {"actual": pl.String(), **dict.fromkeys(("bin_lower", "bin_upper", "share"), pl.Float64())}
    return table(data, schema, compute)


def _score_range(samples: Sequence[Sample]) -> tuple[float, float]:
    lows, highs = zip(
        *(sample.rows.select(low=SCORE.min(), high=SCORE.max()).row(0) for sample in samples), strict=True
    )
    return min(lows), max(highs)


def _round_edges(samples: Sequence[Sample], bins: int) -> list[float]:
    low, high = _score_range(samples)
    is_probability = samples[0].scoring.scale == "probability"
    is_whole = not is_probability and all(each.rows.select(SCORE.eq(SCORE.floor()).all()).item() for each in samples)
    least = (
        max(high / bins - low / bins, 1e-12 * max(abs(low), abs(high)), 1e-300)
        if high > low
        else max(abs(low), 1) / bins
    )
    power = math.floor(math.log10(max(least, is_whole)))
    digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power >= least * (1 - 1e-9))
    step = digit * 10.0**power
    # Read from decimal text, an edge is the very float that a user would type.
    edges = [float(f"{k * digit}e{power}") for k in range(math.floor(low / step) - 1, math.floor(high / step) + 3)]
    edges = [edge for edge in edges if math.isfinite(edge) and (not is_probability or 0 <= edge <= 1)]
    start = max((index for index, edge in enumerate(edges[:-1]) if edge <= low), default=0)
    return edges[start : next((index + 1 for index, edge in enumerate(edges) if edge > high), None)]


def stops_table(data: Dataset, metrics: Sequence[Metric[...]], steps: int) -> Frame:
    """The sweep at up to 3 × `steps` thresholds, rising, and at the evaluation's own, which `is_own` marks."""

    def compute(data: Dataset) -> Results:
        for sample in ranked_samples(data):
            own = sample.scoring.threshold
            listed = _stops(sample, steps) + ([own] if isinstance(own, float) else [])
            counts, values = swept(sample, metrics, list(dict.fromkeys(listed)))
            counts = counts.with_columns(
                *(value.alias(metric.name) for metric, value in zip(metrics, values, strict=True)),
                is_own=THRESHOLD.eq_missing(own if isinstance(own, float) else None),
            )
            yield (
                sample,
                counts.sort(~pl.col("is_own"), "threshold").unique(["tp", "fp"], keep="first").sort("threshold"),
            )

    cell = pl.Float64() if data.spec.is_weighted else pl.Int64()
    schema = {"threshold": pl.Float64(), **dict.fromkeys(("tp", "fp", "fn", "tn"), cell), "is_own": pl.Boolean()}
    return table(data, schema | {metric.name: pl.Float64() for metric in metrics}, compute)


def _stops(sample: Sample, steps: int) -> list[float]:
    """Thresholds spread over the scores' range and over each class, so that no marker jumps."""
    table = running_counts(sample)
    low, high = _score_range([sample])
    shares = [(THRESHOLD / 2 - low / 2) / (high / 2 - low / 2 or 1)]
    shares += [(pl.col(cell) / pl.col(cell).max()).fill_nan(0) for cell in ("tp", "fp")]
    turns = [cut.ne_missing(cut.shift(-1)) for cut in ((share * steps).floor() for share in shares)]
    anchors = table.filter(pl.any_horizontal(turns) | THRESHOLD.eq(high))["threshold"].reverse().to_list()
    inclusive = sample.scoring.inclusive
    if sample.is_pooled:
        # Between two pooled scores the counts are not known.
        return list(anchors)
    if sample.scoring.scale == "probability":
        first = 0.0 if inclusive or low > 0 else -math.inf
    else:
        first = float(math.floor(low) if inclusive else math.ceil(low) - 1)
    between = (_roundest(lower, upper, inclusive) for lower, upper in pairwise(anchors))
    return [first, *between, *([] if inclusive else [high])]


def _roundest(lower: float, upper: float, inclusive: bool) -> float:
    """The number with the fewest digits that flags `upper` and not `lower`."""
    middle = lower / 2 + upper / 2
    end = upper if inclusive else lower
    for digits in range(17):
        for candidate in (float(f"{middle:.{digits}e}"), float(f"{end:.{digits}e}")):
            if lower < candidate < upper or candidate == end:
                return candidate
    return end
