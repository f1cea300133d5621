"""Standard errors from the spread of the estimates over resamples."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

from fourfold.errors import say
from fourfold.inference.estimate import Estimate, Spread
from fourfold.inference.resamples import Units
from fourfold.inputs.limits import BOOTSTRAP_DRAWS

_ROWS_PER_BATCH = 1_000_000


def bootstrap(estimates: Sequence[Estimate], resamples: int, seed: int) -> list[Spread]:
    sharing: dict[tuple[object, ...], list[int]] = {}
    for index, estimate in enumerate(estimates):
        sharing.setdefault(tuple((leaf.pooling, leaf.sample) for leaf in estimate.leaves), []).append(index)
    spreads: dict[int, Spread] = {}
    for indices in sharing.values():
        spreads |= dict(zip(indices, _spreads([estimates[index] for index in indices], resamples, seed), strict=True))
    return [spreads[index] for index in range(len(estimates))]


def _spreads(estimates: Sequence[Estimate], resamples: int, seed: int) -> Iterator[Spread]:
    """These can all be computed on the same resamples."""
    leader = estimates[0]
    units, groups = Units(leader.leaves), leader.sample.groups
    BOOTSTRAP_DRAWS.enforce(units.count * resamples)
    by_model = list(zip(*(each.leaves for each in estimates), strict=True))
    defined, first, second = np.zeros((3, len(estimates), groups))
    generator = np.random.default_rng(seed)
    for size in _batches(resamples, max(1, _ROWS_PER_BATCH // units.count)):
        by_estimate = zip(estimates, *units.values(by_model, generator, size), strict=True)
        deviations = np.array(
            [each.from_leaves(values).reshape(size, groups) - each.value for each, *values in by_estimate]
        )
        deviations[np.isinf(deviations)] = np.nan
        defined += (~np.isnan(deviations)).sum(axis=1)
        first += np.nansum(deviations, axis=1)
        second += np.nansum(deviations**2, axis=1)
    variances = np.maximum(second - first * first / defined, 0) / (defined - 1) / (1 - 1 / leader.moments.clusters)
    for estimate, variance, bias, lost in zip(estimates, variances, first / defined, resamples - defined, strict=True):
        note = say("{lost:,.0f} of {resamples:,} resamples were undefined.", lost=lost, resamples=resamples)
        yield Spread(np.sqrt(variance), [((lost > 0) & ~np.isnan(estimate.value), note)], resamples, bias)


def _batches(resamples: int, most: int) -> Iterator[int]:
    sizes = [min(most, resamples - start) for start in range(0, resamples, most)]
    if len(sizes) < 5 or sys.stderr is None or not sys.stderr.isatty():
        return iter(sizes)
    from rich.console import Console
    from rich.progress import track

    return iter(track(sizes, description="Resampling", console=Console(stderr=True), transient=True))
