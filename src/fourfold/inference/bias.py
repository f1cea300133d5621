"""How far an estimate lies above the truth on average: little beside its own error, but it does not average out."""

import numpy as np
import polars as pl

from fourfold.counts.steps import Steps
from fourfold.data.sample import Floats
from fourfold.inference.counted import CountEstimate
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.formulas import evaluated
from fourfold.inference.ordered import RankingEstimate
from fourfold.inference.proportions import influence
from fourfold.metrics.declaration import definition_of
from fourfold.metrics.ranking import average_precision
from fourfold.metrics.threshold import prevalence


def bias_of(estimate: MetricEstimate) -> Floats:
    if isinstance(estimate, CountEstimate):
        bias = _from_curvature(estimate)
    elif isinstance(estimate, RankingEstimate) and estimate.definition is definition_of(average_precision):
        bias = _from_counting_itself(estimate)
    else:
        return np.zeros(estimate.sample.groups)
    if estimate.sample.has("cluster"):
        bias = bias * np.fmax(estimate.error**2 / estimate.independent_variance(), 1)
    return np.nan_to_num(bias, posinf=0, neginf=0)


def bias_of_weighting(estimate: MetricEstimate) -> Floats:
    """Its covariance with the prevalence: a class that came up more often has a better precision, and more weight."""
    if not isinstance(estimate, CountEstimate):
        return np.zeros(estimate.sample.groups)
    cells = estimate.cells
    return np.asarray((cells.square * influence(cells, estimate.metric) * influence(cells, prevalence)).sum(axis=0))


def _from_curvature(estimate: CountEstimate) -> Floats:
    """Half the second derivative in each cell, times that cell's variance."""
    cells = estimate.cells
    step = 1e-2 * cells.mass
    nudged = [cells.mass + sign * step * unit[:, None] for sign in (1, -1) for unit in np.eye(4)]
    up, down = evaluated(estimate.metric, np.hstack(nudged), np.tile(cells.threshold, 8)).reshape(2, 4, -1)
    return np.asarray(np.nansum((up + down - 2 * estimate.value) / step**2 * cells.square, axis=0) / 2)


def _from_counting_itself(estimate: RankingEstimate) -> Floats:
    """Each positive adds to the precision at its own score."""
    moments, flagged = estimate.moments, Steps.tp + Steps.fp
    own = estimate.sample.per_row(moments.by_class("square")[0] / moments.by_class("mass")[0])
    lift = pl.when(flagged > own).then(own * Steps.fp / (flagged * (flagged - own)).clip(Steps.fp * flagged))
    return estimate.steps.per_group((Steps.pos * lift).sum() / Steps.positives.max())
