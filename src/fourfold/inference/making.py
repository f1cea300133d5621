"""Give each metric the estimate of its family."""

from collections.abc import Sequence

from fourfold.counts.moments import Moments
from fourfold.inference.calibrated import CalibrationEstimate
from fourfold.inference.counted import CountEstimate
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.means import LossEstimate, PriceEstimate
from fourfold.inference.ordered import RankingEstimate
from fourfold.metrics.declaration import Metric, definition_of, price_columns

_BY_FAMILY: dict[str, type[CountEstimate | LossEstimate | RankingEstimate | CalibrationEstimate]] = {
    "threshold": CountEstimate,
    "loss": LossEstimate,
    "ranking": RankingEstimate,
    "calibration": CalibrationEstimate,
}


def estimates_of(moments: Moments, metrics: Sequence[Metric[...]]) -> list[MetricEstimate]:
    """Make them all before asking any for a number, so that their sums share one pass."""
    return [
        (PriceEstimate if price_columns(metric) else _BY_FAMILY[definition_of(metric).family])(metric, moments)
        for metric in metrics
    ]
