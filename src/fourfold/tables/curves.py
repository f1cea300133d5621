"""Tables with a row for each threshold: the sweep, the curves drawn from it, and the top of the ranking."""

import math
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from fourfold.counts.confusion import CELLS
from fourfold.counts.sweep import FP, THRESHOLD, TP, running_counts, steps, sweep
from fourfold.data.dataset import Data, Results, Study
from fourfold.data.groups import Part
from fourfold.data.sample import LABEL, Sample, defined
from fourfold.errors import InputError
from fourfold.inference.estimator import price_columns
from fourfold.inputs.limits import TABLE_ROWS, THRESHOLDS
from fourfold.inputs.options import number, several
from fourfold.metrics import threshold as rates
from fourfold.metrics.catalog import resolve_all
from fourfold.metrics.declaration import Metric, definition_of, shared_options
from fourfold.metrics.families import Steps, count_value, row_price
from fourfold.metrics.loss import brier
from fourfold.metrics.ranking import hits_in_top, roc_auc
from fourfold.tables import outputs
from fourfold.tables.requests import Frame, interleaved, option_inputs, require_free_names, require_usable


def require_sweepable(study: Study, metrics: Sequence[Metric[...]], purpose: str) -> None:
    require_usable(study, [roc_auc.alias(purpose)])
    for metric in metrics:
        if definition_of(metric).family != "threshold" or shared_options(metric):
            raise InputError(
                f"{purpose} varies the threshold, so it takes threshold metrics without one of their own, "
                f"such as precision or cost; not {metric.name}."
            )
    require_usable(study, [metric for metric in metrics if definition_of(metric).needs == "priced decision"])


def ranked_parts(data: Data) -> Iterator[Part]:
    """Hard decisions have no curve, and are left out beside models that do."""
    return (part for part in data.parts() if not part.sample.scoring.is_decision)


def swept(
    sample: Sample,
    metrics: Sequence[Metric[...]],
    thresholds: list[float] | None = None,
    carry: Mapping[str, pl.Expr] | None = None,
) -> tuple[pl.DataFrame, list[pl.Expr]]:
    """The counts at each threshold, and for each metric the expression that computes it from them."""
    carried, values = dict(carry or {}), []
    cells = {cell: pl.col(cell) for cell in CELLS}
    for index, metric in enumerate(metrics):
        if prices := price_columns(metric):
            for decision in (True, False):
                carried[f"{index} {decision}"] = sample.weighted(row_price(metric, LABEL, pl.lit(decision), prices))
            paid = pl.sum_horizontal(f"{cell} {index} {cell in ('tp', 'fp')}" for cell in CELLS)
            values.append(defined(paid / pl.sum_horizontal(CELLS)))
        else:
            values.append(count_value(metric, cells, sample.scoring.probability(THRESHOLD)))
    if thresholds:
        TABLE_ROWS.enforce(len(thresholds) * sample.groups)
    return sweep(sample, running_counts(sample, carried), thresholds), values


def _checked_thresholds(study: Study, thresholds: object) -> list[float] | None:
    if thresholds is None:
        return None
    listed = several("thresholds", thresholds, THRESHOLDS)
    return list(dict.fromkeys(study.scorings[0].checked(threshold, "thresholds") for threshold in listed))


def _curve(
    study: Study, columns: Mapping[str, pl.DataType], metrics: Sequence[Metric[...]], thresholds: object
) -> Frame:
    listed = _checked_thresholds(study, thresholds)
    require_free_names(study, metrics, [*columns, *CELLS])

    def compute(data: Data) -> Results:
        for part in ranked_parts(data):
            table, values = swept(part.sample, metrics, listed)
            named = (value.alias(metric.name) for metric, value in zip(metrics, values, strict=True))
            yield part, part.sample.collect(table.lazy().with_columns(named))

    schema = dict(columns) | {metric.name: pl.Float64() for metric in metrics}
    return study.table(schema, compute, option_inputs(study, metrics))


def sweep_table(study: Study, thresholds: object, listed: object) -> Frame:
    metrics = resolve_all(listed)
    require_sweepable(study, metrics, "A sweep")
    return _curve(study, outputs.count_columns(study.is_weighted), metrics, thresholds)


def curve_table(study: Study, names: Sequence[str]) -> Frame:
    require_sweepable(study, [], "A curve")
    return _curve(study, {"threshold": pl.Float64()}, resolve_all(list(names)), None)


def decision_table(study: Study, thresholds: object) -> Frame:
    require_usable(study, [brier.alias("A decision curve")])
    if thresholds is None:
        is_logit = study.roles.scale == "logit"
        thresholds = [math.log(percent / (100 - percent)) if is_logit else percent / 100 for percent in range(1, 100)]
    listed = _checked_thresholds(study, thresholds)
    nothing = pl.lit(0.0)
    everything = {"tp": TP + pl.col("fn"), "fp": FP + pl.col("tn"), "fn": nothing, "tn": nothing}

    def compute(data: Data) -> Results:
        for part in ranked_parts(data):
            table, (benefit,) = swept(part.sample, [rates.net_benefit], listed)
            flag_all = count_value(rates.net_benefit, everything, part.sample.scoring.probability(THRESHOLD))
            yield part, table.with_columns(net_benefit=benefit, flag_all=flag_all)

    return study.table(dict.fromkeys(("threshold", "net_benefit", "flag_all"), pl.Float64()), compute)


def top_k_table(study: Study, k: object) -> Frame:
    require_sweepable(study, [], "top_k")
    depths = [number("k", depth, low=0) for depth in several("k", k, THRESHOLDS)]
    columns = outputs.columns_of(outputs.TopK)

    def compute(data: Data) -> Results:
        for part in ranked_parts(data):
            TABLE_ROWS.enforce(len(depths) * part.sample.groups)
            yield part, interleaved([_top(part.sample, depths)], columns)

    return study.table(columns, compute)


def _top(sample: Sample, depths: list[float]) -> pl.DataFrame:
    """For each depth, the tie that the cut falls in, of which only a part may be above the cut."""
    ties = steps(sample, merge=False).with_columns(reach=Steps.tp + Steps.fp)
    totals = sample.reduce(ties, {"total": pl.col("reach").max()}).with_row_index("group")
    wanted = totals.join(pl.DataFrame({"k": depths}), how="cross", maintain_order="left_right").with_row_index("order")
    taken = pl.col("taken")
    cut = (
        wanted.with_columns(taken=pl.min_horizontal("k", "total"))
        # The slack keeps a depth that ends a tie but for rounding from reaching into the next.
        .with_columns(sought=taken * (1 - 1e-12))
        .sort("sought")
        .join_asof(ties, left_on="sought", right_on="reach", by="group", strategy="forward", check_sortedness=False)
        .sort("order")
    )
    hits = Steps.tp - Steps.pos + hits_in_top(Steps(sample), taken)
    recall = defined(hits / Steps.positives)
    return cut.select(
        "group", "k", "threshold", tp=hits, precision=hits / taken, recall=recall, lift=recall * pl.col("total") / taken
    )
