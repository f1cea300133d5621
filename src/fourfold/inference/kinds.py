"""Which kind of estimate serves a metric."""

from fourfold.counts.moments import Moments
from fourfold.inference.calibrated import CalibrationEstimate, SkillEstimate
from fourfold.inference.chosen import ConstrainedEstimate, ValuedTopEstimate
from fourfold.inference.counted import CountEstimate
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.fixed import FIXED
from fourfold.inference.means import LossEstimate, PriceEstimate
from fourfold.inference.ordered import RankingEstimate
from fourfold.metrics.declaration import Metric, definition_of, price_columns, value_column


def estimate_of(metric: Metric[...], moments: Moments) -> MetricEstimate:
    kind = _kind_of(metric)
    # What the classes are worth is not fixed by their sizes.
    is_fixed = moments.sample.has_fixed_classes and not value_column(metric)
    return (FIXED.get(kind, kind) if is_fixed else kind)(metric, moments)


def _kind_of(metric: Metric[...]) -> type[MetricEstimate]:
    definition = definition_of(metric)
    if definition.family == "threshold":
        return PriceEstimate if price_columns(metric) else CountEstimate
    if definition.family == "loss":
        return LossEstimate
    if definition.family == "calibration":
        return SkillEstimate if definition.skill_in else CalibrationEstimate
    if definition.constrained_by:
        return ConstrainedEstimate
    return ValuedTopEstimate if value_column(metric) else RankingEstimate
