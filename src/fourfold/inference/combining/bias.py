"""How far an estimate lies above the truth on average: little beside its own error, but it does not average out."""

from functools import partial

import numpy as np
import polars as pl

from fourfold.counts.steps import Steps
from fourfold.data.sample import Floats
from fourfold.inference.core.interval import Inference
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.estimators.formulas import evaluated
from fourfold.inference.estimators.ranking import RankingEstimator
from fourfold.inference.forms.proportions import influence
from fourfold.metrics.declaration import definition_of
from fourfold.metrics.ranking import average_precision
from fourfold.metrics.threshold import prevalence


def bias_of(inference: Inference) -> Floats:
    estimator = inference.estimate.estimator
    if isinstance(estimator, CountEstimator):
        bias, variance = _from_curvature(estimator), estimator.influence().variance
    elif isinstance(estimator, RankingEstimator) and estimator.definition is definition_of(average_precision):
        bias, variance = _from_counting_itself(estimator), partial(estimator.variance, False)
    else:
        return np.zeros_like(inference.value)
    if variance and inference.sample.has("cluster"):
        bias = bias * np.fmax(inference.spread.error**2 / variance(), 1)
    return np.nan_to_num(bias, posinf=0, neginf=0)


def bias_of_weighting(inference: Inference) -> Floats:
    """Its covariance with the prevalence: a class that came up more often has a better precision, and more weight."""
    if not isinstance(estimator := inference.estimate.estimator, CountEstimator):
        return np.zeros_like(inference.value)
    cells = estimator.cells
    return np.asarray((cells.square * influence(cells, estimator.metric) * influence(cells, prevalence)).sum(axis=0))


def _from_curvature(estimator: CountEstimator) -> Floats:
    """Half the second derivative in each cell, times that cell's variance."""
    cells = estimator.cells
    step = 1e-2 * cells.mass
    nudged = [cells.mass + sign * step * unit[:, None] for sign in (1, -1) for unit in np.eye(4)]
    up, down = evaluated(estimator.metric, np.hstack(nudged), np.tile(cells.threshold, 8)).reshape(2, 4, -1)
    return np.asarray(np.nansum((up + down - 2 * estimator.value) / step**2 * cells.square, axis=0) / 2)


def _from_counting_itself(estimator: RankingEstimator) -> Floats:
    """Each positive adds to the precision at its own score."""
    moments, flagged = estimator.moments, Steps.tp + Steps.fp
    own = estimator.sample.per_row(moments.by_class("square")[0] / moments.by_class("mass")[0])
    lift = pl.when(flagged > own).then(own * Steps.fp / (flagged * (flagged - own)).clip(Steps.fp * flagged))
    return estimator.steps.per_group((Steps.pos * lift).sum() / Steps.positives.max())
