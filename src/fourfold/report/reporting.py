"""Gather the tables that the report shows, leaving out those that do not apply."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

import polars as pl

from fourfold.charts import frames
from fourfold.charts.outlines import histogram_table, stops_table, sweep_outline
from fourfold.charts.palette import DRAWN_MODELS
from fourfold.charts.text import visible
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError, Wording
from fourfold.inference.measure import ANALYTIC
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import require_model
from fourfold.metrics.catalog import BUILT_IN, Metrics, Rules, parse_rules
from fourfold.metrics.declaration import Metric, column_options, definition_of
from fourfold.metrics.loss import brier
from fourfold.metrics.ranking import roc_auc
from fourfold.metrics.threshold import precision, recall
from fourfold.report import Report
from fourfold.report.bundle import vega_bundle
from fourfold.report.contents import RATES, Contents, Explorer, Setup, Trend
from fourfold.report.meanings import meaning_of
from fourfold.report.page import render
from fourfold.report.subgroups import applies, subgroups
from fourfold.tables.checks import check_table
from fourfold.tables.comparison import compare_table, require_pairs
from fourfold.tables.curves import top_k_table
from fourfold.tables.estimates import confusion_table
from fourfold.tables.reliability import calibration_table
from fourfold.tables.requests import chosen_metrics

_CALIBRATION = ("observed_expected", "calibration_slope", "ece")
_CONTRASTED = ("roc_auc", "recall", "fpr", "precision")
_TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
# Points of all trends together.
_MOST_TREND_POINTS = 8000


class _ForThePage(Wording):
    name = "page"


def build_report(
    data: Dataset,
    *,
    title: str | None = None,
    metrics: Metrics | None = None,
    rules: Rules = (),
    reference: str | None = None,
) -> Report:
    return render(gather(data, title, metrics, rules, reference))


def gather(data: Dataset, title: str | None, listed: Metrics | None, rules: Rules, reference: str | None) -> Contents:
    if title is not None and not isinstance(title, str):
        raise InputError(f"`title` must be text, not {title!r}.")
    metrics, bounded = chosen_metrics(data, listed), [rule.metric for rule in parse_rules(rules)]
    if reference is not None:
        require_pairs(data, reference)
    data = data.held([list(column_options(metric).values()) for metric in (*metrics, *bounded)])
    data = replace(data, spec=replace(data.spec, wording=_ForThePage()))
    models = data.models
    DRAWN_MODELS.enforce(len(models))
    reference = None if reference is None else require_model(reference, "reference", models)
    verdicts = _verdicts(data, rules, reference) if bounded else None

    vega_bundle()

    pooled = data.view(slices=list(data.spec.slices), by=[])
    overall = pooled.view()
    estimates = frames.estimates(overall, metrics)
    has_both_classes = estimates.select(pl.col("positives").is_between(0, pl.col("rows"), "none").any()).item()
    curves, strategy = _curves(overall, has_both_classes)
    calibration = [BUILT_IN[name] for name in _CALIBRATION if "calibration" in curves and has_both_classes]
    contrasted = (
        metrics if listed is not None else [BUILT_IN[name] for name in _CONTRASTED if applies(data, BUILT_IN[name])]
    )
    explained = [*(BUILT_IN[name] for name in (*RATES, *_CALIBRATION, *_CONTRASTED)), *metrics]
    # Much of either half runs on one core, outside Python's lock, so they overlap well.
    with ThreadPoolExecutor(1) as worker:
        groups = worker.submit(subgroups, pooled, metrics, contrasted, strategy)
        explorer, top = _explorer(overall), _top(overall, estimates) if "gain" in curves else None
        fits = frames.estimates(overall, calibration) if calibration else None
        comparison, trends = _comparison(overall, metrics, reference), _trends(data, metrics)
    return Contents(
        title=title or f"Predictions of {visible(str(data.spec.name('label')))}",
        setup=_setup(data),
        metrics=[metric.name for metric in metrics],
        meanings={metric.name: meaning_of(metric) for metric in explained},
        estimates=estimates,
        verdicts=verdicts,
        rules_reference=reference,
        explorer=explorer,
        curves=curves,
        top=top,
        calibration=fits,
        has_quantile_bins=strategy == "quantile",
        comparison=comparison,
        subgroups=groups.result(),
        trends=trends,
    )


def _setup(data: Dataset) -> Setup:
    def threshold(scoring: Scoring) -> float | Literal["decision", "varies"] | None:
        if scoring.is_decision:
            return "decision"
        return "varies" if isinstance(scoring.threshold, pl.Expr) else scoring.threshold

    spec = data.spec
    return Setup(
        label=str(spec.name("label")),
        models=data.models,
        scale=spec.scale,
        inclusive=spec.inclusive,
        thresholds={model: threshold(scoring) for model, scoring in data.scorings.items()},
        level=data.spec.level,
        dropped=data.rows.dropped,
        weight=spec.name("weight"),
        frequency=None if data.spec.tally else spec.name("count"),
        cluster=spec.name("cluster"),
        by=[str(spec.name(column)) for column in spec.by],
        is_tally=data.spec.tally is not None,
        digits=data.spec.tally.digits if data.spec.tally else None,
        fewest_rows=frames.FEWEST_ROWS,
        fewest_of_a_class=frames.FEWEST_OF_A_CLASS,
    )


def _verdicts(data: Dataset, rules: Rules, reference: str | None) -> pl.DataFrame:
    table = frames.held(data, check_table(data, rules, False, reference))
    return table.with_columns(place=frames.place_of(data, table, frames.keys_of(data)))


def _columns(data: Dataset) -> int:
    """How finely to draw a curve: to the pixel, unless many models share the page."""
    return max(25, min(300, 600 // len(data.models)))


def _curves(data: Dataset, has_both_classes: bool) -> tuple[dict[str, pl.DataFrame], str]:
    """The curves that apply, and the strategy of the calibration bins."""
    curves, strategy = {}, "uniform"
    if applies(data, roc_auc) and has_both_classes:
        curves = {kind: frames.curve(data, kind, _columns(data)) for kind in ("roc", "pr", "gain")}
    if applies(data, brier):
        bins = frames.held(data, calibration_table(data, 10, strategy))
        # With rare events, bins of equal width would put nearly all rows in the first.
        if bins.select((pl.col("rows") > 0.9 * pl.col("rows").sum().over("model")).any()).item():
            strategy = "quantile"
            bins = frames.held(data, calibration_table(data, 10, strategy))
        curves["calibration"] = bins
        if has_both_classes:
            curves["decision"] = frames.decision(data, _decision_thresholds(data, curves["pr"]))
    return curves, strategy


def _decision_thresholds(data: Dataset, pr: pl.DataFrame) -> list[float] | None:
    """For a rare event, the thresholds worth weighing lie below the default's first few."""
    top = 20 * pr.select(pl.col("no_skill").max()).item()
    if top > 0.5:
        return None
    grid = [top * step / 100 for step in range(1, 101)]
    return [math.log(p / (1 - p)) for p in grid] if data.spec.scale == "logit" else grid


def _explorer(data: Dataset) -> Explorer:
    rates, models = [BUILT_IN[name] for name in (*RATES, "fpr")], data.models
    stops, histogram, lines = [], None, None
    if applies(data, roc_auc):
        stops.append(frames.held(data, stops_table(data, rates, max(10, min(100, 300 // len(models))))))
        histogram = frames.held(data, histogram_table(data, 50, shared=data.spec.scale == "probability"))
        lines = frames.held(data, sweep_outline(data, [precision, recall], _columns(data) // 2))
    if decided := [model for model, scoring in data.scorings.items() if scoring.is_decision]:
        values = frames.estimates(data, rates, None).pivot("metric", index="model", values="estimate")
        cells = frames.held(data, confusion_table(data)).filter(pl.col("model").is_in(decided))
        stops.append(cells.join(values, on="model").with_columns(is_own=True))
    order = pl.col("model").replace_strict(models, range(len(models)))
    return Explorer(pl.concat(stops, how="diagonal_relaxed").sort(order, maintain_order=True), histogram, lines)


def _top(data: Dataset, estimates: pl.DataFrame) -> pl.DataFrame:
    """Precision, recall and lift among the highest scores, at fixed shares of each model's total weight."""
    totals = {model: (sample := data.sample(model)).rows.select(sample.mass.sum()).item() for model in data.models}
    wanted = pl.DataFrame(
        [(model, share, share * total) for model, total in totals.items() for share in _TOP_SHARES],
        schema=["model", "share", "k"],
        orient="row",
    )
    table = frames.held(data, top_k_table(data, wanted["k"].unique().to_list()))
    # A share that holds only a few rows says nothing.
    is_telling = (pl.col("share") * estimates["rows"].min() >= 10) | (pl.col("share") == _TOP_SHARES[-1])
    return wanted.filter(is_telling).join(table, on=["model", "k"], maintain_order="left")


def _comparison(data: Dataset, metrics: Sequence[Metric[...]], reference: str | None) -> pl.DataFrame | None:
    is_paired = not data.spec.tally and (not data.spec.is_long or "row id" in data.spec.inputs)
    differing = [metric for metric in metrics if definition_of(metric).needs != "label"]
    if not is_paired or not differing or len(data.models) < 2:
        return None
    return frames.held(data, compare_table(data, differing, reference, ANALYTIC))


def _trends(data: Dataset, metrics: Sequence[Metric[...]]) -> list[Trend]:
    trends, by = [], data.spec.by
    for column in by:
        most = max(2, _MOST_TREND_POINTS // (len(by) * len(metrics) * len(data.models)))
        every = frames.estimates(data.view(by=[column]), metrics)
        table, _ = frames.along(every, column, min(most, 400))
        if table.height:
            trends.append(Trend(str(data.spec.name(column)), table, every[column].n_unique()))
    return trends
