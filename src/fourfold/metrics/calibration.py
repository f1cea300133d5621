"""Metrics of how well the probabilities match the rates that were observed."""

import math
from typing import Unpack

import numpy as np
import polars as pl

from fourfold.counts.bins import bin_of, probability_edges
from fourfold.data.sample import LABEL, SCORE, Floats, Mask, Sample, defined, floats
from fourfold.errors import Message, say
from fourfold.inputs.options import Bins
from fourfold.metrics.declaration import LossOptions
from fourfold.metrics.families import UNBOUNDED, declare_calibration, row_loss
from fourfold.metrics.logistic import recalibrate
from fourfold.metrics.loss import brier
from fourfold.metrics.noise import Noise
from fourfold.metrics.smooth import Smooth
from fourfold.metrics.spline import is_certain, spline_of


def _in_bins(sample: Sample, bins: Bins) -> pl.LazyFrame:
    residual = sample.weighted(LABEL - sample.probability)
    return sample.rows.lazy().with_columns(
        bin=bin_of(sample, probability_edges(bins)), residual=residual, size=sample.mass
    )


def _binned_noise(sample: Sample, bins: Bins) -> Noise:
    rows, keys = _in_bins(sample, bins), ["group", "bin"]
    rows = rows.with_columns(variance=sample.squared(sample.probability * (1 - sample.probability)))
    residual, size, variance = pl.col("residual"), pl.col("size"), pl.sum("variance")
    if sample.has("cluster"):
        rows = rows.group_by(*keys, "cluster").agg(residual.sum(), size.sum(), variance)
        # A cluster's rows may err together.
        share = size / size.sum()
        between = ((residual - share * residual.sum()) ** 2).sum() / (1 - (share**2).sum())
        variance = pl.max_horizontal(variance, between.fill_nan(0))
    sums = (
        rows.group_by(keys)
        .agg(size.sum(), gap=residual.sum() / size.sum(), error=variance.sqrt() / size.sum())
        .collect()
    )
    return Noise(sample.groups, sums["group"].to_numpy().astype(np.intp), *map(floats, sums["size", "gap", "error"]))


@declare_calibration(
    best=0,
    bounds=(0, 1),
    noise=_binned_noise,
    checks={"bins": lambda _, bins: probability_edges(bins)},
    no_skill=lambda prevalence, **_: np.zeros_like(prevalence),
)
def ece(sample: Sample, *, bins: Bins = 10, **_: Unpack[LossOptions]) -> Floats:
    """Expected calibration error: mean gap between predicted and observed rate, over `bins` weighted by size.

    >>> ff.ece.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.371...
    """
    sums = _in_bins(sample, bins).group_by("group", "bin").agg(pl.sum("residual", "size"))
    return sample.per_group(pl.col("residual").abs().sum() / pl.sum("size"), sums)


def _smooth_gaps(sample: Sample) -> tuple[Smooth, Floats]:
    smooth = Smooth.of(sample)
    return smooth, smooth.chance - smooth.column(sample.probability)


def _ici_influence(sample: Sample) -> Floats:
    smooth, gap = _smooth_gaps(sample)
    own = np.abs(gap) - smooth.mean(np.abs(gap))[smooth.group]
    return np.asarray((own + smooth.influence(np.sign(gap))) / smooth.total(1)[smooth.group])


def _smooth_noise(sample: Sample) -> Noise:
    smooth, gap = _smooth_gaps(sample)
    return Noise(sample.groups, smooth.group, smooth.column(sample.mass), gap, smooth.noise())


def _certain_rows(sample: Sample) -> list[tuple[Mask, Message]]:
    certain = is_certain(sample.scoring)
    is_wrong = certain & ((sample.probability > 0) != LABEL)
    counts = {"rows": sample.counted(certain).sum(), "wrong": sample.counted(is_wrong).sum()}
    rows, wrong = (floats(each.fill_null(0)) for each in sample.reduce(sample.rows.lazy().filter(certain), counts))
    template = (
        "Left out of the fit: probabilities of exactly 0 or 1, in {rows:,.0f} of the rows; {wrong:,.0f} of them wrong."
    )
    return [(rows > 0, say(template, rows=rows, wrong=wrong))]


def _of_smooth_curve(sample: Sample) -> list[tuple[Mask, Message]]:
    separated = say("The scores separate the classes over part of their range, so a weak prior holds the curve.")
    return [(spline_of(sample).is_separated, separated), *_certain_rows(sample)]


@declare_calibration(
    best=0,
    bounds=(0, 1),
    influence=_ici_influence,
    noise=_smooth_noise,
    no_skill=np.zeros_like,
    remarks=_of_smooth_curve,
)
def ici(sample: Sample, **_: Unpack[LossOptions]) -> Floats:
    """Integrated calibration index: mean gap between the probability and the smooth calibration curve.

    >>> spam = ff.example("spam")
    >>> ff.ici.compute(spam["is_spam"], spam["pred"])
    0.040...
    """
    smooth, gap = _smooth_gaps(sample)
    rate = smooth.mean(smooth.column(LABEL))
    return np.where((rate > 0) & (rate < 1), smooth.mean(np.abs(gap)), np.nan)


@declare_calibration(best=1, bounds=(-math.inf, 1), skill_in=brier, no_skill=np.zeros_like)
def brier_skill(sample: Sample, **_: Unpack[LossOptions]) -> Floats:
    """Scaled Brier score: 1 less its ratio to that of giving every row the prevalence. Null with one class.

    >>> ff.brier_skill.compute([1, 0], [0.75, 0.25])
    0.75
    """
    loss = row_loss(brier, LABEL, sample.scoring.on_scale(SCORE), sample.scoring.scale)
    total, positives, negatives = (sample.weighted(term.cast(pl.Float64)).sum() for term in (loss, LABEL, ~LABEL))
    return sample.per_group(defined(1 - total / positives - total / negatives))


def _observed_and_expected(sample: Sample) -> tuple[Floats, Floats]:
    terms = {"observed": LABEL.cast(pl.Float64), "expected": sample.probability}
    totals = {name: sample.weighted(term).sum() for name, term in terms.items()}
    sums = sample.memo.recall("observed and expected", lambda: sample.reduce(sample.rows, totals))
    return floats(sums["observed"]), floats(sums["expected"])


def _ratio_influence(sample: Sample) -> Floats:
    observed, expected = (sample.per_row(total) for total in _observed_and_expected(sample))
    return floats(sample.rows.select((LABEL - observed / expected * sample.probability) / expected).to_series())


@declare_calibration(
    best=1,
    bounds=(0, math.inf),
    influence=_ratio_influence,
    no_skill=np.ones_like,
    divisor=lambda sample: _observed_and_expected(sample)[1],
)
def observed_expected(sample: Sample, **_: Unpack[LossOptions]) -> Floats:
    """Positives observed for each one predicted. Above 1, the probabilities are too low.

    >>> ff.observed_expected.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.789...
    """
    observed, expected = _observed_and_expected(sample)
    return observed / np.where(expected > 0, expected, np.nan)


@declare_calibration(
    best=1,
    bounds=UNBOUNDED,
    influence=lambda sample: recalibrate(sample, True).influence,
    no_skill=np.zeros_like,
    remarks=_certain_rows,
)
def calibration_slope(sample: Sample, **_: Unpack[LossOptions]) -> Floats:
    """Slope of a logistic fit of the label on the score's logit. Below 1, the probabilities are too extreme.

    >>> ff.calibration_slope.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    1.118...
    """
    return recalibrate(sample, with_slope=True).coefficient


@declare_calibration(
    best=0,
    bounds=UNBOUNDED,
    influence=lambda sample: recalibrate(sample, False).influence,
    no_skill=np.zeros_like,
    remarks=_certain_rows,
)
def calibration_intercept(sample: Sample, **_: Unpack[LossOptions]) -> Floats:
    """Intercept of that logistic fit with the slope held at 1. Above 0, the probabilities are too low.

    >>> ff.calibration_intercept.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    -0.637...
    """
    return recalibrate(sample, with_slope=False).coefficient
