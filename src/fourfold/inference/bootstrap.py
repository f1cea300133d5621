"""Standard errors from a Poisson bootstrap.

Rows that a metric cannot tell apart are pooled into units and sorted, once. That makes the result independent of the
order of the rows. A batch of resamples is then a sample with more groups, computed by the same code as the estimate.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from fourfold.inference.estimator import Estimator, Workspace
from fourfold.inference.estimators import estimators_for
from fourfold.inference.notes import Note
from fourfold.inputs.limits import BOOTSTRAP_DRAWS, RESAMPLES
from fourfold.inputs.options import whole
from fourfold.inputs.sample import GROUP, Floats, Sample, floats

_ROWS_PER_BATCH = 1_000_000
_TABLED_RATES, _QUANTILES = 64, 8192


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
    units = _Units(targets[0])
    BOOTSTRAP_DRAWS.enforce(units.count * resampling.resamples)
    estimates = np.array([_contrast([estimator.estimate for estimator in target]) for target in targets])
    defined, first, second = np.zeros((3, len(targets), groups))
    generator = np.random.default_rng(resampling.seed)
    for size in _batches(resampling.resamples, max(1, _ROWS_PER_BATCH // units.count)):
        values = [
            np.array([estimator.estimate for estimator in estimators_for(Workspace(sample, 1), metrics)])
            for sample in units.resampled(generator, size)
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


class _Units:
    def __init__(self, estimators: Sequence[Estimator]) -> None:
        self.samples = [estimator.sample for estimator in estimators]
        sample = self.samples[0]
        seen = [each.sample.rows.select(**each.resampled_columns()) for each in estimators]
        tagged = [columns.select(pl.all().name.prefix(f"{side} ")) for side, columns in enumerate(seen)]
        shared = ["group", "label", *(["cluster"] if sample.has("cluster") else [])]
        keys = shared + [name for columns in tagged for name in columns.columns]
        rows = sample.rows.select(*shared, mass=sample.mass, square=sample.square)
        units = (
            pl.concat([rows, *tagged], how="horizontal").group_by(keys).agg(pl.col("mass", "square").sum()).sort(keys)
        )
        self.count = units.height
        mass, square = floats(units["mass"]), floats(units["square"])
        self.cluster: NDArray[np.uint32] | None = None
        if sample.has("cluster"):
            self.cluster = (units["cluster"].rank("dense") - 1).to_numpy()
            self.rate, self.weight = np.ones(units["cluster"].n_unique()), mass
        else:
            # So many equal rows would have this unit's mean and variance. Rounding hides the order of summation.
            self.rate, self.weight = np.round(mass * mass / square, 6), square / mass
        self.orders = []
        for side, columns in enumerate(seen):
            own = units.select("group", "label", **{name: f"{side} {name}" for name in columns.columns})
            self.orders.append(own.with_row_index("unit").sort("group", "score", descending=[False, True]))
        self._tiled: dict[tuple[int, int], pl.DataFrame] = {}

    def resampled(self, generator: np.random.Generator, size: int) -> Iterator[Sample]:
        """For each model, `size` resamples side by side as the groups of one sample."""
        draws = poisson(generator, self.rate, size)
        for side, (sample, order) in enumerate(zip(self.samples, self.orders, strict=True)):
            if (side, size) not in self._tiled:
                copies = pl.select(copy=pl.int_range(size, dtype=pl.UInt32)).join(
                    order, how="cross", maintain_order="left_right"
                )
                self._tiled[side, size] = copies.with_columns(GROUP + pl.col("copy") * sample.groups).drop(
                    "copy", "unit"
                )
            units = order["unit"].to_numpy()
            drawn = draws.take(units if self.cluster is None else self.cluster[units], axis=1)
            weight = self.weight[units] if sample.is_weighted else self.weight[units].astype(np.int64)
            amount = pl.Series("mass" if sample.is_weighted else "count", (drawn * weight).ravel())
            rows = self._tiled[side, size].with_columns(amount).filter(amount > 0)
            yield replace(sample, rows=rows, groups=size * sample.groups, is_sorted=True)


def poisson(generator: np.random.Generator, rates: Floats, size: int) -> NDArray[np.int64]:
    """Most rates are small whole numbers, and for those a table of quantiles is several times quicker."""
    is_tabled = (rates <= _TABLED_RATES) & (rates == np.floor(rates))
    start = (np.where(is_tabled, rates, 0) * _QUANTILES).astype(np.intp)
    draws = (
        _quantile_table()
        .take(start + generator.integers(0, _QUANTILES, (size, len(rates)), dtype=np.uint16))
        .astype(np.int64)
    )
    draws[:, ~is_tabled] = generator.poisson(rates[~is_tabled], (size, (~is_tabled).sum()))
    return draws


@cache
def _quantile_table() -> NDArray[np.uint8]:
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    rows = [np.searchsorted(scipy.special.pdtr(np.arange(255), rate), levels) for rate in range(_TABLED_RATES + 1)]
    return np.concatenate(rows).astype(np.uint8)


def _batches(resamples: int, most: int) -> Iterator[int]:
    sizes = [min(most, resamples - start) for start in range(0, resamples, most)]
    if len(sizes) < 5 or sys.stderr is None or not sys.stderr.isatty():
        return iter(sizes)
    from rich.console import Console
    from rich.progress import track

    return iter(track(sizes, description="Resampling", console=Console(stderr=True), transient=True))
