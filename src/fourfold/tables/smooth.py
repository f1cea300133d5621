"""The smooth calibration curve, with its band."""

import numpy as np
import polars as pl
import scipy

from fourfold import tuning
from fourfold.counts.steps import EVERY_SCORE
from fourfold.data.dataset import Dataset
from fourfold.data.sample import SCORE, Floats, Sample, floats, nullable, undefined_with
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import ANALYTIC
from fourfold.inference.measure import measure
from fourfold.metrics.calibration import ici
from fourfold.metrics.smooth import Smooth
from fourfold.metrics.spline import is_certain, spline_of
from fourfold.tables.columns import numbers
from fourfold.tables.curves import within_limit
from fourfold.tables.reliability import observed_rates
from fourfold.tables.requests import by_cluster
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = numbers("predicted", "observed", "lower", "upper")
_STEPS = 50


def calibration_curve_table(data: Dataset) -> Frame:

    def compute(data: Dataset) -> Results:
        samples = within_limit(data.samples(), lambda _: 2 * _STEPS)
        return ((sample, smooth_curve(sample, data.spec.level)) for sample in samples)

    table = Table(
        columns=_COLUMNS,
        labels="labelled",
        folds="pooled",
        classes="each",
        needs=lambda blank: EVERY_SCORE | by_cluster(blank),
        requires=ici.alias("A calibration curve"),
        compute=compute,
        is_separable=True,
    )
    return run(table, data)


def smooth_curve(sample: Sample, level: float) -> pl.DataFrame:
    points, spline, (inference,) = _points(sample), spline_of(sample), measure(sample, [ici], ANALYTIC)
    group, x = points["group"].to_numpy().astype(np.intp), scipy.special.logit(floats(points["predicted"]))
    # With one class, only the prior would shape the curve.
    logit = undefined_with(spline.logit(x, group), inference.value[group])
    factor = np.where(inference.is_doubtful, np.nan, _factor(inference, two_sided(level)))
    reach = factor[group] * Smooth.of(sample).logit_error(spline.basis(x, group), group)
    curves = {"observed": logit, "lower": logit - reach, "upper": logit + reach}
    curve = points.with_columns(**{name: nullable(scipy.special.expit(each)) for name, each in curves.items()})
    if (certain := sample.rows.filter(is_certain(sample.scoring))).is_empty():
        return curve
    # The rows at 0, and those at 1, stay out of the fit and show their own rate.
    ends = observed_rates(sample.with_rows(certain.with_columns(bin=SCORE)), level)
    return pl.concat([curve, ends.select(curve.columns)]).sort("group", "predicted")


def _factor(inference: Inference, z: Floats) -> Floats:
    """A sandwich is itself uncertain, and too small where a few clusters make up the fit."""
    sample = inference.sample
    if not (sample.is_weighted or sample.has("cluster")):
        return np.broadcast_to(z, sample.groups)
    return np.asarray(
        inference.critical(z) / np.sqrt(1 - np.fmin(inference.spread.clusters.leverage, tuning.MOST_LEVERAGE))
    )


def _points(sample: Sample) -> pl.DataFrame:
    """From the least probability to the greatest, in even steps. Even steps of the logit serve rare outcomes too."""
    probability = pl.when(~is_certain(sample.scoring)).then(sample.scoring.probability(SCORE))
    low, high = (sample.per_group(end(probability)) for end in (pl.Expr.min, pl.Expr.max))
    logit = pl.when(probability.is_between(0, 1, "none")).then(probability.log() - (-probability).log1p())
    first, last = (sample.per_group(end(logit)) for end in (pl.Expr.min, pl.Expr.max))
    by_logit = scipy.special.expit(np.linspace(first, last, _STEPS + 1)[1:-1])
    predicted = np.concatenate([np.linspace(low, high, _STEPS + 1), np.where(first < last, by_logit, np.nan)])
    points = pl.DataFrame(
        {"group": np.tile(sample.each_group()["group"], len(predicted)), "predicted": predicted.ravel()}
    )
    return points.drop_nans().unique().sort("group", "predicted")
