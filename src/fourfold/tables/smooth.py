"""The smooth calibration curve, with its band."""

import numpy as np
import polars as pl
import scipy

from fourfold.counts.moments import Moments
from fourfold.counts.steps import EVERY_SCORE
from fourfold.data.dataset import Dataset
from fourfold.data.sample import SCORE, Floats, Sample, floats, nullable
from fourfold.inference.calibrated import CalibrationEstimate
from fourfold.inference.intervals import critical, deviate
from fourfold.metrics.calibration import ici
from fourfold.metrics.smooth import Smooth
from fourfold.metrics.spline import is_certain, spline_of
from fourfold.tables.curves import probable_samples, within_limit
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.reliability import observed_rates
from fourfold.tables.requests import by_cluster, require_usable

_COLUMNS = typed("predicted", "observed", "lower", "upper")
_STEPS = 50


def calibration_curve_table(data: Dataset) -> Frame:
    require_usable(data, [ici.alias("A calibration curve")])

    def compute(data: Dataset) -> Results:
        samples = within_limit(probable_samples(data), lambda _: 2 * _STEPS)
        return ((sample, smooth_curve(sample, data.spec.level)) for sample in samples)

    return table(data, _COLUMNS, compute, lambda blank: EVERY_SCORE | by_cluster(blank), separable=True)


def smooth_curve(sample: Sample, level: float) -> pl.DataFrame:
    points, spline, estimate = _points(sample), spline_of(sample), CalibrationEstimate(ici, Moments(sample, 2))
    group, x = points["group"].to_numpy().astype(np.intp), scipy.special.logit(floats(points["predicted"]))
    # With one class, only the prior would shape the curve.
    logit = spline.logit(x, group) + 0 * estimate.value[group]
    factor = np.where(estimate.is_doubtful, np.nan, _factor(estimate, deviate((1 - level) / 2)))
    reach = factor[group] * Smooth.of(sample).logit_error(spline.basis(x, group), group)
    curves = {"observed": logit, "lower": logit - reach, "upper": logit + reach}
    curve = points.with_columns(**{name: nullable(scipy.special.expit(each)) for name, each in curves.items()})
    if (certain := sample.rows.filter(is_certain(sample.scoring))).is_empty():
        return curve
    # The rows at 0, and those at 1, stay out of the fit and show their own rate.
    ends = observed_rates(sample.with_rows(certain.with_columns(bin=SCORE)), level)
    return pl.concat([curve, ends.select(curve.columns)]).sort("group", "predicted")


def _factor(estimate: CalibrationEstimate, z: Floats) -> Floats:
    """A sandwich is itself uncertain, and too small where a few clusters make up the fit."""
    sample = estimate.sample
    if not (sample.is_weighted or sample.has("cluster")):
        return np.broadcast_to(z, sample.groups)
    return np.asarray(critical(z, estimate.freedom) / np.sqrt(1 - np.fmin(estimate.informants.leverage, 0.5)))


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
