"""Exact tables cut down to what a chart can show. Every point that is kept is a row of the exact table."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.charts.frames import keys_of
from fourfold.counts.steps import FP, THRESHOLD, TP
from fourfold.data.dataset import Dataset
from fourfold.data.groups import assemble
from fourfold.data.sample import GROUP, LABEL, SCORE, Sample, nullable
from fourfold.errors import say
from fourfold.inputs.design import Feature
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import Metric
from fourfold.tables.completed import completed
from fourfold.tables.curves import pr_band, ranked_samples, require_sweepable, roc_band, swept
from fourfold.tables.reach import Reach, remoteness
from fourfold.tables.requests import with_options

# From a model and the edges of some bins, those that may be used.
Allowed: TypeAlias = Callable[[str, Sequence[float]], list[float]]
_AXES = {"roc": ("fpr", "tpr"), "pr": ("recall", "precision"), "gain": ("flag_rate", "recall"), "det": ("fpr", "fnr")}
_BANDS = {"roc": roc_band, "pr": pr_band}
_MANY_ROWS = 100_000
# It selects nothing where no point can be withheld. See `drawn_points`.
_PIECE = pl.selectors.by_name("piece", require_all=False).as_expr()


def _stacked(data: Dataset, results: Sequence[tuple[Sample, pl.DataFrame]]) -> pl.DataFrame:
    """With the keys in place of `group`, named as in `frames.collected`."""
    sample, first = results[0]
    keys = {key: sample.keys.schema.get(key, pl.String()) for key in ("model", *keys_of(data))}
    return assemble(results, pl.Schema({**keys, **first.drop("group").schema}), {key: key for key in data.by})


@np.errstate(all="ignore")
def curves(
    data: Dataset, kinds: Iterable[str], columns: int, interval: bool = False, least: int = 1
) -> dict[str, pl.DataFrame]:
    """Curves from one sweep, each exact to one in `columns` of its width. With `interval`, each has a band.

    At `least` so many rows lie between any two points.
    """
    results: dict[str, list[tuple[Sample, pl.DataFrame]]] = {kind: [] for kind in kinds}
    if results:
        require_sweepable(data, [], "A curve")
    if interval:
        data.design.require(Feature.BANDS, say("{interval=True}"))
    for sample in ranked_samples(completed(data)) if results else ():
        # Along a run of negatives each curve is straight. A band needs the points there, and so does a DET curve,
        # whose axes leave out the ends.
        is_thinned = not (interval or "det" in results) and sample.rows.height > _MANY_ROWS and sample.scoring.inclusive
        metrics, carry = [BUILT_IN[name] for kind in results for name in _AXES[kind]], {"rows": sample.count}
        rates = swept(sample, metrics, carry=carry if least > 1 and not sample.is_plain else None, thin=is_thinned)
        rates = _spaced(sample, rates, least) if least > 1 else rates
        for kind, found in results.items():
            x, y = _AXES[kind]
            points = rates.select("group", "threshold", x, y)
            curve = drawn_points(points, GROUP, x, y, may_withhold=data.design.estimates_labels)
            thin = (
                with_pr_ends(_thinned(curve, pl.col("recall") * columns, "precision"), GROUP)
                if kind == "pr"
                else _thinned(curve, _length(kind) * columns)
            )
            if interval:
                lower, upper = map(nullable, _BANDS[kind](sample, thin, data.spec.level))
                thin = thin.with_columns(lower=lower, upper=upper)
            found.append((sample, thin))
    return {kind: _stacked(data, found) for kind, found in results.items()}


def drawn_points(points: pl.LazyFrame, curve: pl.Expr, *axes: str, may_withhold: bool) -> pl.LazyFrame:
    """Those that are known. No line may cross a withheld one, so `piece` counts those before each point of a curve."""
    is_known = pl.all_horizontal(pl.col(*axes).is_not_null())
    # A curve starts by flagging nothing, where precision is undefined rather than withheld.
    piece = (~is_known & ~curve.is_first_distinct()).cum_sum().over(curve)
    return (points.with_columns(piece=piece) if may_withhold else points).filter(is_known)


def _length(kind: str) -> pl.Expr:
    """A curve that never turns back is measured along its length, which keeps its steep start."""
    x, y = map(pl.col, _AXES[kind])
    if kind != "det":
        return x + y
    # Its axes stretch the tails, about as log odds do.
    return ((x / (1 - x)).log().clip(-16, 16) - (y / (1 - y)).log().clip(-16, 16)) / 16


def _spaced(sample: Sample, sweep: pl.LazyFrame, least: int) -> pl.LazyFrame:
    """The first point in every second stretch of `least` rows, if that many are left; and the last point."""
    flagged = TP + FP if sample.is_plain else pl.col("tp rows") + pl.col("fp rows")
    stretch, left = flagged // least, sample.within_group(flagged.last()) - flagged
    is_first = stretch.ne_missing(stretch.shift()) | GROUP.ne_missing(GROUP.shift())
    return sweep.filter((is_first & (stretch % 2 == 0) & (left >= least)) | (left == 0)).collect().lazy()


def with_pr_ends(table: pl.DataFrame, curve: pl.Expr) -> pl.DataFrame:
    """The last point flags everything, so its precision is the prevalence. The first step reaches back to no recall."""
    table = table.with_columns(no_skill=pl.col("precision").last().over(curve), place=curve.rle_id())
    starts = table.filter(curve.is_first_distinct(), pl.all_horizontal(True, _PIECE == 0)).with_columns(recall=0.0)
    return pl.concat([starts, table]).sort("place", maintain_order=True).drop("place")


def sweep(data: Dataset, metrics: Sequence[Metric[...]], columns: int) -> pl.DataFrame:
    """`metric, threshold, value`, at finite thresholds."""
    require_sweepable(data, metrics, "A chart of thresholds")
    results = []
    for sample in ranked_samples(completed(with_options(data, metrics))):
        # A user's metric could be named as one of the counts.
        table = swept(sample, [metric.alias(f"value {n}") for n, metric in enumerate(metrics)])
        place = share_of_range(*score_range([sample])) * columns
        for n, metric in enumerate(metrics):
            curve = table.filter(THRESHOLD.is_finite()).select("group", "threshold", value=f"value {n}")
            curve = drawn_points(curve, GROUP, "value", may_withhold=data.design.estimates_labels)
            thin = _thinned(curve, place, "value")
            results.append((sample, thin.insert_column(0, pl.lit(metric.name).alias("metric"))))
    return _stacked(data, results)


def share_of_range(low: float, high: float) -> pl.Expr:
    # Halved, the widest range does not overflow.
    return (THRESHOLD / 2 - low / 2) / (high / 2 - low / 2 or 1)


def _thinned(curve: pl.LazyFrame, place: pl.Expr, height: str | None = None) -> pl.DataFrame:
    """Keep the first and last point in each whole step of `place`, and the lowest and highest if `height` wanders."""
    table = curve.collect(engine="in-memory")
    changes = (each.ne_missing(each.shift()) for each in (place.floor(), GROUP, _PIECE))
    starts = table.select(pl.any_horizontal(changes)).to_series()
    if height is None:
        return table.filter(starts | starts.shift(-1, fill_value=True))
    runs = table.select(height, run=starts.cum_sum().set_sorted()).group_by("run", maintain_order=True)
    offsets = runs.agg(low=pl.col(height).arg_min(), high=pl.col(height).arg_max(), last=pl.len() - 1)
    first = starts.arg_true()
    return table[pl.concat([first, *(first + offsets[name] for name in ("low", "high", "last"))]).unique().sort()]


def histogram(data: Dataset, bins: int, shared: bool = True, allowed: Allowed | None = None) -> pl.DataFrame:
    """`actual, bin_lower, bin_upper, share`: each class's weight in about `bins` round bins, `shared` by the models."""
    if data.design.has_labels or all(each.is_decision for each in data.spec.scorings):
        require_sweepable(data, [], "A chart of scores")
    samples, results = [_as_given(sample) for sample in ranked_samples(completed(data))], []
    for sample in samples:
        edges = _round_edges(samples if shared else [sample], bins)
        edges = [edges[0], *allowed(sample.model, edges[1:-1]), edges[-1]] if allowed else edges
        number = pl.lit(sample.scoring.rounded(edges)[1:-1]).search_sorted(SCORE, side="right")
        sums = {name: each.sum() for name, each in {"mass": sample.mass, **remoteness(sample)}.items()}
        masses = sample.rows.lazy().group_by("group", "label", number.alias("bin")).agg(**sums)
        reach = Reach([pl.col(name).sum().over("group", "bin") for name in remoteness(sample)])
        edge, ordered = pl.lit(pl.Series(edges, dtype=pl.Float64)), sample.collect(masses).sort("group", ~LABEL, "bin")
        binned = ordered.select(
            "group",
            actual=pl.when(LABEL)
            .then(pl.lit("Positive"))
            .otherwise(pl.lit("Negative" if data.design.has_labels else "All")),
            bin_lower=edge.gather(pl.col("bin")),
            bin_upper=edge.gather(pl.col("bin") + 1),
            share=reach.known(pl.col("mass") / pl.col("mass").sum().over("group", "label"), 1),
        )
        results.append((sample, binned))
    return _stacked(data, results)


def _as_given(sample: Sample) -> Sample:
    return sample.with_rows(sample.rows.with_columns(score=sample.scoring.oriented(SCORE)))


def score_range(samples: Sequence[Sample]) -> tuple[float, float]:
    ends = pl.concat(sample.rows.select(low=SCORE.min(), high=SCORE.max()) for sample in samples)
    return min(ends["low"]), max(ends["high"])


def _round_edges(samples: Sequence[Sample], bins: int) -> list[float]:
    low, high = score_range(samples)
    is_probability = all(sample.scoring.scale == "probability" for sample in samples)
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
