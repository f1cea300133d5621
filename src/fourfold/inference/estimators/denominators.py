"""What a rate or a mean divides by. Weighted by that, the values of some groups average to the value of their union."""

from functools import lru_cache

import numpy as np

from fourfold.data.sample import Floats
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.estimators.formulas import evaluated
from fourfold.inference.estimators.means import MeanEstimator
from fourfold.metrics.declaration import Metric, definition_of, price_columns

_PROBES = np.random.default_rng(0).uniform(1, 100, (4, 16))


def is_rate_or_loss(metric: Metric[...]) -> bool:
    family = definition_of(metric).family
    return family == "loss" or bool(price_columns(metric)) or (family == "threshold" and _divisor(metric) is not None)


def denominator(estimator: Estimator | None) -> Floats | None:
    """For each group; None if it is neither a rate nor a mean."""
    if isinstance(estimator, MeanEstimator):
        return estimator.moments.total("mass")
    if isinstance(estimator, CountEstimator) and (divisor := _divisor(estimator.metric)) is not None:
        return divisor @ estimator.cells.mass
    return None


@lru_cache(maxsize=256)
def _divisor(metric: Metric[...]) -> Floats | None:
    """If the formula is one weighted sum of the four counts over another, the weights of the second."""
    values = evaluated(metric, _PROBES, np.full(_PROBES.shape[1], 0.3))
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        return None
    # Solve (value × divisor - numerator) · counts = 0. The size of the values changes only the numerator.
    _, sizes, directions = np.linalg.svd(np.vstack([values / np.abs(values).max() * _PROBES, -_PROBES]).T)
    found = directions[-1, :4]
    if sizes[-1] > 1e-12 * sizes[0]:
        return None
    weights = np.round(found / found[np.abs(found).argmax()], 11)
    return weights if weights.min() >= 0 else None
