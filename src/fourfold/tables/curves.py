"""Tables with a row for each threshold: the sweep, the curves drawn from it, and the top of the ranking."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.counts.cells import CELLS, at_cuts
from fourfold.counts.moments import Moments
from fourfold.counts.reduction import Reduction
from fourfold.counts.steps import EVERY_SCORE, THRESHOLD, Steps, running_counts, steps, sweep
from fourfold.data.dataset import Dataset
from fourfold.data.sample import Sample, defined, floats, nullable
from fourfold.errors import InputError, refusal, say
from fourfold.inference.core.distributions import Bounds, two_sided
from fourfold.inference.estimators.counts import valued_amounts
from fourfold.inference.estimators.means import price_terms
from fourfold.inference.forms.envelope import Envelope
from fourfold.inference.studies.pointwise import bounds_at
from fourfold.inputs.design import Feature
from fourfold.inputs.limits import TABLE_ROWS, THRESHOLDS, Limit
from fourfold.inputs.options import flag, several
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.unstable import places
from fourfold.metrics.catalog import resolve_all
from fourfold.metrics.declaration import (
    Metric,
    definition_of,
    price_columns,
    shared_options,
    value_column,
    warn_of_fraction,
)
from fourfold.metrics.families import Counts, count_value, declare_threshold
from fourfold.metrics.loss import brier
from fourfold.metrics.ranking import check_k, check_share, in_top, roc_auc
from fourfold.metrics.threshold import net_benefit
from fourfold.tables.columns import FOUR_COUNTS, ColumnKind, Columns, numbers
from fourfold.tables.reach import Reach, remoteness
from fourfold.tables.requests import by_cluster, require_free_names, require_usable
from fourfold.tables.table import Frame, Results, Table, run

# For one model, the thresholds to sweep; None for all that make a difference.
Cuts: TypeAlias = Callable[[Scoring], list[float] | None]
# From a sample, its curve and the confidence level.
Band: TypeAlias = Callable[[Sample, pl.DataFrame, float], Bounds]
PERCENTS = [percent / 100 for percent in range(1, 100)]
_BAND = numbers("lower", "upper")
_BANDED_THRESHOLDS = Limit("thresholds for a band", 1_000, "Ask for fewer.")
_TOP_K_COLUMNS = {
    **numbers("k", "threshold"),
    "tp": ColumnKind(pl.Float64(), adds_weights=True),
    **numbers("precision", "recall", "lift"),
}


def require_sweepable(data: Dataset, metrics: Sequence[Metric[...]], purpose: str) -> None:
    require_usable(data, [roc_auc.alias(purpose)])
    for metric in metrics:
        if (
            definition_of(metric).family != "threshold"
            or definition_of(metric).is_derived
            or shared_options(metric).keys() - {"value"}
        ):
            raise InputError(
                f"{purpose} varies the threshold, so it takes threshold metrics without one of their own, "
                f"such as precision or cost; not {metric.name}."
            )
    require_usable(data, [metric for metric in metrics if definition_of(metric).needs == "priced decision"])


def ranked_samples(data: Dataset) -> Iterator[Sample]:
    """Hard decisions have no curve, and are left out beside models that do."""
    return (sample for sample in data.samples() if not sample.scoring.is_decision)


def swept(
    sample: Sample,
    metrics: Sequence[Metric[...]],
    thresholds: list[float] | None = None,
    carry: Mapping[str, pl.Expr] | None = None,
    thin: bool = False,
) -> pl.LazyFrame:
    """The counts at each threshold, and a column for each metric that is not one of them. See `running_counts`."""
    carried = dict(carry or {}) | _prices(Moments(sample, 1), metrics) | remoteness(sample)
    cells, reach = {cell: pl.col(cell) for cell in CELLS}, Reach.in_sweep(sample)
    values = reach.counts(cells)
    for index, metric in enumerate(metrics):
        if definition_of(metric).needs == "priced decision" and not sample.scoring.has_probabilities:
            values[metric.name] = pl.lit(None, pl.Float64)
        elif price_columns(metric):
            paid = pl.sum_horizontal(f"{cell} {index} {cell in ('tp', 'fp')}" for cell in CELLS)
            values[metric.name] = defined(paid / pl.sum_horizontal(CELLS))
        elif value := value_column(metric):
            worth = {cell: pl.col(f"{cell} {value}") for cell in CELLS}
            values[metric.name] = count_value(metric, worth, sample.scoring.probability(THRESHOLD))
        elif metric.name not in CELLS:
            formula = partial(count_value, metric, threshold=sample.scoring.probability(THRESHOLD))
            values[metric.name] = reach.metric(formula, cells) if definition_of(metric).reads_label else formula(cells)
    return sweep(sample, running_counts(sample, carried, thin), thresholds).lazy().with_columns(**values)


def _prices(moments: Moments, metrics: Sequence[Metric[...]]) -> dict[str, pl.Expr]:
    """The amounts to add up beside the weight: what the rows cost, and what they are worth."""
    values = {
        value: valued_amounts(moments, value)["mass"](pl.lit(1.0)) for value in map(value_column, metrics) if value
    }
    return values | {
        f"{index} {decision}": term
        for index, metric in enumerate(metrics)
        if price_columns(metric)
        for decision, term in price_terms(metric, moments, "sum", moments.sample.weighted).items()
    }


def _given(data: Dataset, thresholds: object) -> Cuts:
    if thresholds is None:
        return lambda _: None
    listed = several("thresholds", thresholds, THRESHOLDS)

    def cuts(scoring: Scoring) -> list[float]:
        return list(dict.fromkeys(scoring.checked(threshold, "thresholds") for threshold in listed))

    # A bad threshold is refused at once, also for a scan.
    list(map(cuts, data.spec.scorings))
    return cuts


def within_limit(samples: Iterable[Sample], rows_each: Callable[[Sample], int]) -> list[Sample]:
    """Refuse before the first is computed."""
    listed = list(samples)
    TABLE_ROWS.enforce(sum(sample.groups * rows_each(sample) for sample in listed))
    return listed


def _curve(
    data: Dataset,
    columns: Columns,
    metrics: Sequence[Metric[...]],
    cuts: Cuts,
    requires: Metric[...] = roc_auc,
    band: Band | None = None,
) -> Frame:
    require_free_names(data, metrics, [*columns, *CELLS])
    if band:
        data.design.require(Feature.BANDS, say("{interval=True}"))

    def compute(data: Dataset) -> Results:
        for sample in within_limit(data.samples(), lambda sample: len(cuts(sample.scoring) or ())):
            curve = sample.collect(swept(sample, metrics, cuts(sample.scoring)))
            bounds = zip(_BAND, map(nullable, band(sample, curve, data.spec.level)), strict=True) if band else ()
            yield sample, curve.with_columns(**dict(bounds))

    def needs(blank: Sample) -> Reduction:
        _prices(moments := Moments(blank, 1), metrics)
        listed = cuts(blank.scoring)
        kept = moments.reduction | (EVERY_SCORE if listed is None else at_cuts(blank.scoring, listed))
        return kept | by_cluster(blank) if band else kept

    table = Table(
        columns={**columns, **numbers(*(each.name for each in metrics)), **(_BAND if band else {})},
        labels="filled",
        folds="pooled",
        classes="each",
        needs=needs,
        requires=requires,
        compute=compute,
        metrics=metrics,
        is_separable=True,
    )
    return run(table, data)


def sweep_table(data: Dataset, thresholds: object, listed: object) -> Frame:
    metrics = resolve_all(listed)
    require_sweepable(data, metrics, "A sweep")
    return _curve(data, FOUR_COUNTS, metrics, _given(data, thresholds))


def curve_table(data: Dataset, *names: str, band: Band | None = None) -> Frame:
    require_sweepable(data, [], "A curve")
    return _curve(data, numbers("threshold"), resolve_all(list(names)), _given(data, None), band=band)


def roc_table(data: Dataset, interval: bool) -> Frame:
    return curve_table(data, "fpr", "tpr", band=roc_band if flag("interval", interval) else None)


def pr_table(data: Dataset, interval: bool) -> Frame:
    return curve_table(data, "recall", "precision", band=pr_band if flag("interval", interval) else None)


def roc_band(sample: Sample, curve: pl.DataFrame, level: float) -> Bounds:
    """For each row of `group, fpr, tpr`, bounds on the true recall at that false positive rate."""
    z, recall = two_sided(level), floats(curve["tpr"])
    lower, upper = Envelope.of(sample).recall_at(curve["group"].to_numpy(), floats(curve["fpr"]), z)
    return np.minimum(lower, recall), np.maximum(upper, recall)


def pr_band(sample: Sample, curve: pl.DataFrame, level: float) -> Bounds:
    """For each row of `group, recall, precision`, bounds on the true precision at that recall."""
    z, precision = two_sided(level), floats(curve["precision"])
    lower, upper = Envelope.of(sample).precision_at(curve["group"].to_numpy(), floats(curve["recall"]), z)
    return np.minimum(lower, precision), np.maximum(upper, precision)


def decision_table(
    data: Dataset, thresholds: object, chances: Sequence[float] = PERCENTS, interval: bool = False
) -> Frame:
    """Without `thresholds`, at each model's own scores for these `chances`."""
    require_usable(data, [brier.alias("A decision curve")])
    cuts = _given(data, thresholds) if thresholds is not None else lambda each: list(map(each.score_of, chances))
    if flag("interval", interval):
        _BANDED_THRESHOLDS.enforce(len(cuts(data.spec.scorings[0]) or ()))

    def band(sample: Sample, _: pl.DataFrame, level: float) -> Bounds:
        return bounds_at(sample, net_benefit, cuts(sample.scoring) or [], two_sided(level))

    return _curve(data, numbers("threshold"), [net_benefit, flag_all], cuts, brier, band if interval else None)


@declare_threshold(best=None, needs="priced decision")
def flag_all(c: Counts) -> pl.Expr:
    nothing = pl.lit(0.0)
    return count_value(net_benefit, {"tp": c.tp + c.fn, "fp": c.fp + c.tn, "fn": nothing, "tn": nothing}, c.threshold)


def top_k_table(data: Dataset, k: object, share: object = None) -> Frame:
    require_sweepable(data, [], "top_k")
    if (k is None) == (share is None):
        raise refusal("top_k needs either a number of rows or a share of them: top_k(100) or top_k(share=0.01).")
    name, given, check = ("k", k, check_k) if share is None else ("share", share, check_share)
    depths = pl.DataFrame({name: [check(name, depth) for depth in several(name, given, THRESHOLDS)]})
    if share is None:
        warn_of_fraction(min(depths["k"]), data.design.is_weighted, data.spec.wording)

    def compute(data: Dataset) -> Results:
        return ((sample, _top(sample, depths)) for sample in within_limit(ranked_samples(data), lambda _: len(depths)))

    table = Table(
        columns=_TOP_K_COLUMNS,
        labels="filled",
        folds="pooled",
        classes="each",
        needs=None,
        compute=compute,
        is_separable=True,
    )
    return run(table, data)


def _top(sample: Sample, depths: pl.DataFrame) -> pl.DataFrame:
    """For each depth, the tie that the cut falls in, of which only a part may be above the cut."""
    merged, taken = steps(sample, remoteness(sample), merge=False), pl.col("taken")
    depth = Steps.tp + Steps.fp
    sums = {name: pl.col(f"tp {name}") + pl.col(f"fp {name}") for name in remoteness(sample)}
    totals = {name: each.last() for name, each in sums.items()}
    wanted = merged.reduce(merged.rows, {"total": depth.max(), **totals}).with_row_index("group")
    wanted = wanted.join(depths, how="cross", maintain_order="left_right")
    if "share" in depths.columns:
        wanted = wanted.with_columns(k=pl.col("share") * pl.col("total"))
    wanted = wanted.with_columns(taken=pl.min_horizontal("k", "total"))
    # The slack keeps a depth that ends a tie but for rounding from reaching into the next.
    found = places(merged.rows, depth).search_sorted(places(wanted, taken * (1 - 1e-12)))
    cut = wanted.hstack(merged.rows.drop("group")[found])
    hits = Steps.tp - Steps.pos + in_top(merged, Steps.pos, taken)
    reach = Reach([*sums.values()], [pl.col(name) - each for name, each in sums.items()])
    hits, recall = reach.known(hits, 1), reach.recall(defined(hits / Steps.positives))
    return cut.select(
        "group", "k", "threshold", tp=hits, precision=hits / taken, recall=recall, lift=recall * pl.col("total") / taken
    )
