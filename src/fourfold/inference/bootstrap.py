"""Standard errors from the spread of the estimates over resamples."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.data.sample import Floats
from fourfold.inference.estimator import Estimator
from fourfold.inference.estimators import estimators_for
from fourfold.inference.notes import Note
from fourfold.inference.resamples import Units
from fourfold.inputs.limits import BOOTSTRAP_DRAWS, RESAMPLES
from fourfold.inputs.options import whole

_ROWS_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Resampling:
    resamples: int
    seed: int

    def __post_init__(self) -> None:
        RESAMPLES.enforce(whole("resamples", self.resamples, 20))
        whole("seed", self.seed, 0)


@dataclass(frozen=True)
class Spread:
    error: Floats
    notes: list[Note]
    resamples: float = math.inf
    # How far the resamples lie above the estimate, on average.
    bias: Floats | float = 0.0

    def freedom(self, of_sample: Floats) -> Floats:
        """An error from few resamples is itself uncertain, which costs degrees of freedom."""
        return 1 / (1 / of_sample + 1 / np.float64(self.resamples - 1))


def bootstrap(targets: Sequence[Sequence[Estimator]], resampling: Resampling) -> list[Spread]:
    """Each target is one estimator, or two on the same rows whose difference is wanted."""
    sharing: dict[tuple[str, ...], list[int]] = {}
    for index, target in enumerate(targets):
        sharing.setdefault(tuple(estimator.pooling for estimator in target), []).append(index)
    spreads: dict[int, Spread] = {}
    for indices in sharing.values():
        spreads |= dict(zip(indices, _spreads([targets[index] for index in indices], resampling), strict=True))
    return [spreads[index] for index in range(len(targets))]


def _spreads(targets: Sequence[Sequence[Estimator]], resampling: Resampling) -> Iterator[Spread]:
    leader = targets[0][0]
    groups, metrics = leader.sample.groups, [target[0].metric for target in targets]
    units = Units(targets[0])
    BOOTSTRAP_DRAWS.enforce(units.count * resampling.resamples)
    estimates = np.array([_contrast([estimator.estimate for estimator in target]) for target in targets])
    defined, first, second = np.zeros((3, len(targets), groups))
    generator = np.random.default_rng(resampling.seed)
    for size in _batches(resampling.resamples, max(1, _ROWS_PER_BATCH // units.count)):
        values = [
            np.array([estimator.estimate for estimator in estimators_for(work, metrics)])
            for work in units.resampled(generator, size)
        ]
        deviations = _contrast(values).reshape(len(targets), size, groups) - estimates[:, None, :]
        defined += (~np.isnan(deviations)).sum(axis=1)
        first += np.nansum(deviations, axis=1)
        second += np.nansum(deviations**2, axis=1)
    variances = np.maximum(second - first * first / defined, 0) / (defined - 1) / (1 - 1 / leader.work.clusters)
    for variance, bias, lost, estimate in zip(
        variances, first / defined, resampling.resamples - defined, estimates, strict=True
    ):
        texts = [f"{count:,.0f} of {resampling.resamples:,} resamples were undefined." for count in lost]
        yield Spread(np.sqrt(variance), [((lost > 0) & ~np.isnan(estimate), texts)], resampling.resamples, bias)


def _contrast(values: Sequence[Floats]) -> Floats:
    return values[0] if len(values) == 1 else values[0] - values[1]


def _batches(resamples: int, most: int) -> Iterator[int]:
    sizes = [min(most, resamples - start) for start in range(0, resamples, most)]
    if len(sizes) < 5 or sys.stderr is None or not sys.stderr.isatty():
        return iter(sizes)
    from rich.console import Console
    from rich.progress import track

    return iter(track(sizes, description="Resampling", console=Console(stderr=True), transient=True))
