"""Whatever divides a binary problem's rows by score: bins, the slider's stops, and the curves through them."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
import polars as pl

from fourfold.charts import frames, outlines
from fourfold.counts.cells import CELLS
from fourfold.counts.steps import THRESHOLD, running_counts
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.catalog import BUILT_IN
from fourfold.report.privacy import Cuts
from fourfold.report.stops import worth_trying
from fourfold.tables.completed import completed
from fourfold.tables.curves import ranked_samples, swept
from fourfold.tables.reliability import calibration_table

RATES = [BUILT_IN[name] for name in ("flag_rate", "precision", "recall", "specificity", "npv", "accuracy", "fpr")]


class Thresholds:
    """Each display takes the cuts that those before it have left room for, so their order matters."""

    @np.errstate(all="ignore")
    def __init__(self, data: Dataset, min_cell: int) -> None:
        self._scorings, self._cuts = data.scorings, {each.model: Cuts(each, min_cell) for each in ranked_samples(data)}
        # Why the four counts cannot be had at every threshold, if they cannot.
        self.uncounted = _why_uncounted(data)
        self.bins, self.strategy = (
            calibration_bins(data, self._cuts) if data.design.has_labels else (pl.DataFrame(), "")
        )
        self.counted = data.without_labels() if self.uncounted and data.design.has_labels else data
        self.histogram = self.stops = self._points = pl.DataFrame()
        if self._cuts:
            self.histogram = outlines.histogram(self.counted, 50, data.spec.common_scale == "probability", self._edges)
            self._points = self._swept(max(10, min(100, 300 // len(data.models))))
            self.stops = self._points.drop_nulls(CELLS)

    def _edges(self, model: str, edges: Sequence[float]) -> list[float]:
        scoring = self._scorings[model]
        return list(
            compress(edges, self._cuts[model].take(list(map(scoring.oriented, edges)), not scoring.is_reversed))
        )

    def allows(self, model: str, cuts: Sequence[float]) -> list[bool]:
        return self._cuts[model].take(cuts, self._scorings[model].inclusive)

    def _swept(self, steps: int) -> pl.DataFrame:
        """By falling score. `tp rows` and so on count rows, where `tp` adds up weights."""
        tables = []
        for sample in ranked_samples(completed(self.counted)):
            own = sample.scoring.threshold if isinstance(sample.scoring.threshold, float) else None
            carry = {"rows": sample.count} if sample.is_weighted else {}
            tried = [
                math.inf,
                *([] if own is None else [own]),
                *worth_trying(sample, running_counts(sample, carry), steps),
            ]
            table = swept(sample, RATES, list(dict.fromkeys(compress(tried, self.allows(sample.model, tried)))), carry)
            table = table.with_columns(pl.col(cell).alias(f"{cell} rows") for cell in CELLS if not carry)
            table = table.with_columns(model=pl.lit(sample.model), is_own=THRESHOLD.eq_missing(own))
            table = table.sort(THRESHOLD, descending=True).with_columns(threshold=sample.scoring.oriented(THRESHOLD))
            tables.append(table.collect())
        return pl.concat(tables, how="vertical_relaxed")

    def curves(self) -> dict[str, pl.DataFrame]:
        """None without both classes."""
        if self.uncounted or self.stops.is_empty() or self.stops.drop_nulls(["recall", "fpr"]).is_empty():
            return {}
        model = pl.col("model")
        points = self._points.filter(pl.all_horizontal(pl.col("recall", "fpr").count().over(model) > 0))
        return {
            "roc": self._drawn(points, "fpr", "recall").rename({"recall": "tpr"}),
            "pr": outlines.with_pr_ends(self._drawn(points, "recall", "precision"), model),
            "gain": self._drawn(points, "flag_rate", "recall"),
        }

    def rates(self) -> pl.DataFrame:
        """`model, threshold, value, metric`: precision and recall at the finite thresholds."""
        finite = self._points.filter(THRESHOLD.is_finite())
        return pl.concat(
            self._drawn(finite.with_columns(value=name), "value").with_columns(metric=pl.lit(name))
            for name in ("precision", "recall")
        )

    def _drawn(self, points: pl.DataFrame, *axes: str) -> pl.DataFrame:
        model, may_withhold = pl.col("model"), self.counted.design.estimates_labels
        own = points.lazy().select(model, THRESHOLD, *axes)
        return outlines.drawn_points(own, model, *axes, may_withhold=may_withhold).collect()


def _why_uncounted(data: Dataset) -> str:
    if not data.design.has_labels:
        return "There are no labels."
    try:
        if data.design.estimates_labels:
            list(completed(data).samples())
    except InputError:
        return "Many rows score where no labelled row does, so the positives among them cannot be estimated."
    return ""


def calibration_bins(data: Dataset, cuts: dict[str, Cuts]) -> tuple[pl.DataFrame, str]:
    """Ten for each model that gives probabilities, of which one with too few rows joins its neighbour."""
    if not any(each.has_probabilities for each in data.scorings.values()):
        return pl.DataFrame(), ""
    bins, strategy = frames.collected(calibration_table, data, 10, "uniform"), "uniform"
    # With rare events, bins of equal width would put nearly all rows in the first.
    if bins.select((pl.col("rows") > 0.9 * pl.col("rows").sum().over("model")).any()).item():
        bins, strategy = frames.collected(calibration_table, data, 10, "quantile"), "quantile"
    tables = []
    for (model,), own in bins.partition_by("model", as_dict=True).items():
        edges, scoring = own["bin_lower"].to_list()[1:], data.scorings[model]
        if not all(is_kept := cuts[model].take([_score_of(scoring, edge) for edge in edges], inclusive=True)):
            merged = [0.0, *(edge for edge in compress(edges, is_kept) if edge < 1), 1.0]
            own = frames.collected(calibration_table, data, merged, "uniform").filter(model=model)
        tables.append(own)
    return pl.concat(tables), strategy


def _score_of(scoring: Scoring, probability: float) -> float:
    return math.inf if probability == 1 and scoring.scale == "logit" else scoring.score_of(probability)
