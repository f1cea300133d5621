"""Which kind of estimate serves a metric."""

from fourfold.counts.moments import Moments
from fourfold.inference.calibrated import CalibrationEstimate, SkillEstimate
from fourfold.inference.chosen import ConstrainedEstimate, ValuedTopEstimate
from fourfold.inference.counted import CountEstimate
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.fixed import FixedCountEstimate
from fourfold.inference.means import LossEstimate, PriceEstimate
from fourfold.inference.ordered import RankingEstimate
from fourfold.metrics.declaration import Metric, definition_of, price_columns, value_column


def estimate_of(metric: Metric[...], moments: Moments) -> MetricEstimate:
    definition = definition_of(metric)
    if definition.family == "threshold":
        if moments.sample.has_fixed_classes and not (price_columns(metric) or value_column(metric)):
            return FixedCountEstimate(metric, moments)
        return (PriceEstimate if price_columns(metric) else CountEstimate)(metric, moments)
    if definition.family == "loss":
        return LossEstimate(metric, moments)
    if definition.family == "calibration":
        return (SkillEstimate if definition.skill_in else CalibrationEstimate)(metric, moments)
    if definition.constrained_by:
        return ConstrainedEstimate(metric, moments)
    return (ValuedTopEstimate if value_column(metric) else RankingEstimate)(metric, moments)
