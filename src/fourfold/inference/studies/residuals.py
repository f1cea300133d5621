"""A score test of whether the model is wrong in a slice, rather than the problem hard.

The scores are recalibrated on all rows to q. Where the model is as sound as elsewhere, the residuals y - q have mean
zero and no trend along the score, however hard the rows are.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.counts.steps import step_of_each_row, steps
from fourfold.data.sample import LABEL, Floats, Mask, Sample, floats
from fourfold.inference.core.testing import upper_tail
from fourfold.inference.studies.isotonic import falling_rates

FINDINGS = ("under-predicts", "over-predicts", "ranks worse")
_LOGIT = pl.col("logit")


class Residuals:
    """The rows, sorted once, so that refitting each group on some of them is cheap."""

    def __init__(self, sample: Sample) -> None:
        moments, merged = Moments(sample, 1), steps(sample).rows
        self.sample, self._group, self._step = sample, merged["group"].to_numpy(), step_of_each_row(sample, merged)
        self._mass, self._label = (floats(sample.rows.select(value).to_series()) for value in (sample.mass, LABEL))
        # A row's weight may go with its class, as when negatives are down-sampled.
        sizes = zip(moments.by_class("mass"), moments.by_class("count"), strict=True)
        self._class_weights = [sample.per_row(np.where(count > 0, mass / count, 1)) for mass, count in sizes]

    def recalibrated(self, kept: Mask) -> Floats:
        mass, rates = self._mass * kept, np.zeros(len(self._group))
        total, positive = (np.bincount(self._step, amount, len(rates)) for amount in (mass, mass * self._label))
        used = total > 0
        rates[used] = falling_rates(positive[used] / total[used], total[used].astype(np.float64), self._group[used])
        return np.asarray(rates[self._step].clip(0, 1))

    def terms(self, kept: Mask) -> pl.DataFrame:
        """The kept rows, with what each adds to the test's sums."""
        sample, q = self.sample, pl.col("recalibrated")
        positive, negative = self._class_weights
        of_class = pl.when(LABEL).then(positive).otherwise(negative)
        relative, usual = sample.square / sample.mass / of_class, sample.usual_weight / of_class
        information = sample.weighted(q * (1 - q))
        rows = sample.rows.lazy().with_columns(recalibrated=self.recalibrated(kept)).filter(pl.Series(kept))
        based = rows.with_columns(
            logit=pl.when((q > 0) & (q < 1)).then(q.log() - (-q).log1p()).otherwise(0.0),
            residual=sample.weighted(LABEL - q),
            surplus=sample.weighted(LABEL - (sample.probability if sample.scoring.has_probabilities else q)),
            information=information,
            variance=information * relative * ((1 - q) * positive + q * negative),
            third=information * relative * usual * (((1 - q) * positive).pow(2) - (q * negative).pow(2)),
            rows=sample.count,
            # Of a squared sum over merged rows, the part that is the sum of their own squares.
            apart=sample.square / sample.mass**2,
        )
        return based.with_columns(
            (pl.col(name) * _LOGIT.pow(power)).alias(f"{name} {power}") for name, power in _POWERS
        ).collect()


_POWERS = [("residual", 1), ("information", 1), ("variance", 1), ("variance", 2), *(("third", k) for k in (1, 2, 3))]
_SUMS = ["rows", "residual", "surplus", "information", "variance", "third", *(f"{name} {k}" for name, k in _POWERS)]


def score_tests(terms: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """For each combination of values in `columns`: `rows`, the `finding` that fits best, its `p` and its `z`."""
    table = terms.lazy().group_by(columns).agg(pl.col(_SUMS).sum())
    if "cluster" in terms.columns:
        table = table.join(_cluster_products(terms, columns), on=columns, nulls_equal=True)
    sums = table.collect()
    s = {name: floats(sums[name]) for name in sums.columns if name not in columns}
    centre = s["information 1"] / s["information"]
    trend = centre * s["residual"] - s["residual 1"]
    trend_variance = s["variance 2"] - 2 * centre * s["variance 1"] + centre**2 * s["variance"]
    trend_variance = np.where(trend_variance > 1e-9 * s["variance 2"], trend_variance, np.nan)
    trend_third = centre**3 * s["third"] - 3 * centre**2 * s["third 1"] + 3 * centre * s["third 2"] - s["third 3"]
    half_step = s["variance"] / s["information"] / 2
    # A slice that only differs from a faulty rest is not weak: the scores themselves must err the same way.
    statistics = np.stack(
        [np.where(sign * s["surplus"] > 0, sign * s["residual"] - half_step, np.nan) for sign in (1, -1)] + [trend]
    )
    variances = np.stack([s["variance"], s["variance"], trend_variance])
    skewness = np.stack([s["third"], -s["third"], trend_third]) / variances**1.5
    effect = _design_effects(s, centre) if "cluster" in terms.columns else 1
    z = statistics / np.sqrt(variances * effect)
    p = np.nan_to_num(upper_tail(z, skewness * np.sqrt(effect)), nan=1)
    z = np.nan_to_num(z, nan=-np.inf, neginf=-np.inf)
    # Far out, p-values underflow to zero and z must break the tie.
    best = np.where(p.min(axis=0) > 0, p.argmin(axis=0), z.argmax(axis=0))
    return sums.select(*columns, "rows").with_columns(
        finding=pl.Series(FINDINGS).gather(best), p=np.minimum(3 * p.min(axis=0), 1), z=z[best, np.arange(len(best))]
    )


def _cluster_products(terms: pl.DataFrame, columns: Sequence[str]) -> pl.LazyFrame:
    level, trend = pl.col("residual"), pl.col("residual 1")
    products = {"level": level * level, "mixed": level * trend, "trend": trend * trend}
    within = {f"row {name}": (product * pl.col("apart")).sum() for name, product in products.items()}
    clusters = terms.lazy().group_by(*columns, "cluster").agg(level.sum(), trend.sum(), **within)
    between = {f"cluster {name}": product.sum() for name, product in products.items()}
    return clusters.group_by(columns).agg(pl.col(*within).sum(), **between)


def _design_effects(s: dict[str, Floats], centre: Floats) -> Floats:
    def of_trend(unit: str) -> Floats:
        return s[f"{unit} trend"] - 2 * centre * s[f"{unit} mixed"] + centre**2 * s[f"{unit} level"]

    of_level = s["cluster level"] / s["row level"]
    return np.asarray(np.fmax(np.stack([of_level, of_level, of_trend("cluster") / of_trend("row")]), 1))
