"""Choose each metric's estimator."""

from collections.abc import Sequence

from fourfold.inference.additive import CountEstimator, LossEstimator, PriceEstimator
from fourfold.inference.estimator import Estimator, Workspace, price_columns
from fourfold.inference.ordered import CalibrationEstimator, RankingEstimator
from fourfold.metrics.declaration import Metric, definition_of

_BY_FAMILY: dict[str, type[CountEstimator | LossEstimator | RankingEstimator | CalibrationEstimator]] = {
    "threshold": CountEstimator,
    "loss": LossEstimator,
    "ranking": RankingEstimator,
    "calibration": CalibrationEstimator,
}


def estimators_for(work: Workspace, metrics: Sequence[Metric[...]]) -> list[Estimator]:
    """Make them all before asking any for a number, so that their sums share one pass."""
    return [
        (PriceEstimator if price_columns(metric) else _BY_FAMILY[definition_of(metric).family])(metric, work)
        for metric in metrics
    ]
