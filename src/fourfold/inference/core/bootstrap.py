"""Standard errors from the spread of the estimates over resamples."""

from collections.abc import Iterator, Sequence

import numpy as np

from fourfold.errors import say
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.resamples import Units
from fourfold.inference.core.spread import Resampled
from fourfold.inference.notes import Note
from fourfold.inputs.limits import BOOTSTRAP_DRAWS
from fourfold.progress import tracked

_ROWS_PER_BATCH = 1_000_000


def bootstrap(estimates: Sequence[Estimate], resamples: int, seed: int) -> list[Resampled]:
    sharing: dict[tuple[object, ...], list[Estimate]] = {}
    for estimate in estimates:
        plan = estimate.resampling
        assert plan
        key = plan.draws_units, *((each.pooling, each.sample) for each in plan.estimators)
        sharing.setdefault(key, []).append(estimate)
    found: dict[Estimate, Resampled] = {}
    for alike in sharing.values():
        found |= dict(zip(alike, _spreads(alike, resamples, seed), strict=True))
    return [found[each] for each in estimates]


def _spreads(estimates: Sequence[Estimate], resamples: int, seed: int) -> Iterator[Resampled]:
    """These can all be computed on the same resamples."""
    leader, plans = estimates[0], [each.resampling for each in estimates if each.resampling]
    units, groups = Units(plans[0].estimators, plans[0].draws_units), leader.sample.groups
    BOOTSTRAP_DRAWS.enforce(units.count * resamples)
    by_model = list(zip(*(each.estimators for each in plans), strict=True))
    defined, first, second = np.zeros((3, len(estimates), groups))
    generator = np.random.default_rng(seed)
    for size in _batches(resamples, max(1, _ROWS_PER_BATCH // units.count)):
        by_estimate = zip(estimates, plans, *units.values(by_model, generator, size), strict=True)
        deviations = np.array(
            [plan.formula(values).reshape(size, groups) - each.value for each, plan, *values in by_estimate]
        )
        deviations[np.isinf(deviations)] = np.nan
        defined += (~np.isnan(deviations)).sum(axis=1)
        first += np.nansum(deviations, axis=1)
        second += np.nansum(deviations**2, axis=1)
    variances = np.maximum(second - first * first / defined, 0) / (defined - 1) / (1 - 1 / leader.moments.clusters)
    for estimate, variance, bias, lost in zip(estimates, variances, first / defined, resamples - defined, strict=True):
        note = say("{lost:,.0f} of {resamples:,} resamples were undefined.", lost=lost, resamples=resamples)
        yield Resampled(np.sqrt(variance), [Note((lost > 0) & ~np.isnan(estimate.value), note)], resamples, bias)


def _batches(resamples: int, most: int) -> Iterator[int]:
    sizes = [min(most, resamples - start) for start in range(0, resamples, most)]
    return tracked(sizes, "resampling")
