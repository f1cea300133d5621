"""From metrics to estimates: which estimator serves a metric, and which form its interval has."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from fourfold.counts.moments import Moments
from fourfold.data.sample import Sample
from fourfold.inference.core.estimate import Estimate, Resampling
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.methods import Method, infer
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.estimators.calibration import CalibrationEstimator, SkillEstimator
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.estimators.means import LossEstimator, PriceEstimator
from fourfold.inference.estimators.ranking import RankingEstimator, ValuedTopEstimator
from fourfold.inference.forms.calibration import CalibrationForm, SkillForm
from fourfold.inference.forms.counts import CountForm
from fourfold.inference.forms.fixed import with_fixed_classes
from fourfold.inference.forms.means import LossForm, PriceForm, ShareForm
from fourfold.inference.forms.ranking import ConstrainedForm, RankingForm, ValuedTopForm
from fourfold.metrics.declaration import Metric, definition_of, price_columns, value_column


def _kind_of(metric: Metric[...]) -> tuple[type[Estimator], Callable[[Any], IntervalForm]]:
    definition = definition_of(metric)
    if definition.family == "threshold":
        return (PriceEstimator, PriceForm) if price_columns(metric) else (CountEstimator, CountForm)
    if definition.family == "loss":
        return LossEstimator, ShareForm if definition.is_derived else LossForm
    if definition.family == "calibration":
        return (SkillEstimator, SkillForm) if definition.skill_in else (CalibrationEstimator, CalibrationForm)
    if definition.constrained_by:
        return RankingEstimator, ConstrainedForm
    return (ValuedTopEstimator, ValuedTopForm) if value_column(metric) else (RankingEstimator, RankingForm)


def estimators_of(moments: Moments, metrics: Sequence[Metric[...]]) -> list[Estimator]:
    return [_kind_of(metric)[0](metric, moments) for metric in metrics]


def estimate_of(estimator: Estimator) -> Estimate:
    estimate = Estimate(
        estimator.moments,
        estimator.value,
        estimator.range,
        _kind_of(estimator.metric)[1](estimator),
        cache(estimator.notes),
        no_skill=lambda: estimator.no_skill,
        influence=estimator.influence() if estimator.definition.has_influence else None,
        support=estimator.support(),
        resampling=Resampling([estimator], itemgetter(0)),
        estimator=estimator,
        pooling_error=estimator.pooling_error,
    )
    return with_fixed_classes(estimate) if estimator.sample.has_fixed_classes else estimate


def estimates_of(moments: Moments, metrics: Sequence[Metric[...]]) -> list[Estimate]:
    return list(map(estimate_of, estimators_of(moments, metrics)))


def measure(sample: Sample, metrics: Sequence[Metric[...]], method: Method, order: int = 2) -> list[Inference]:
    return infer(estimates_of(Moments(sample, order), metrics), method)
