"""Draw Poisson resamples of a sample.

Rows that a metric cannot tell apart are pooled into units and sorted, once. That makes the result independent of the
order of the rows. A batch of resamples is then a sample with more groups, computed by the same code as the estimate.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from fourfold.counts.blocks import BLOCK, blocks, in_parallel
from fourfold.counts.moments import Moments
from fourfold.counts.steps import Steps
from fourfold.data.sample import GROUP, Floats, Sample, floats
from fourfold.data.weights import UNDERFLOW
from fourfold.inference.estimators.base import Estimator
from fourfold.metrics.families import ranking_values

_TABLED_RATES, _QUANTILES = 64, 8192


class Units:
    """The units of one model's rows, or of several models on the same rows.

    Each has a `weight`, which a resample multiplies by one of its Poisson counts: the one numbered `draw`.
    """

    def __init__(self, estimators: Sequence[Estimator], draws_units: bool) -> None:
        sample = estimators[0].sample
        seen = [each.sample.rows.select(**each.resampled_columns(), label="label") for each in estimators]
        tagged = [columns.select(pl.all().name.prefix(f"{side} ")) for side, columns in enumerate(seen)]
        together = ["cluster"] if sample.has("cluster") else ["unit"] * draws_units
        shared = ["group", "label", *together]
        keys = shared + [name for columns in tagged for name in columns.columns]
        rows = sample.rows.select(*shared, mass=sample.mass, square=sample.square, count=sample.count)
        sums = pl.col("mass", "square").sum(), pl.col("count").max()
        units = pl.concat([rows, *tagged], how="horizontal").group_by(keys).agg(sums).sort(keys)
        self.count = units.height
        mass, square = floats(units["mass"]), floats(units["square"])
        if sample.has("cluster"):
            self._rates = np.ones(units["cluster"].n_unique())
            units = units.with_columns(draw=pl.col("cluster").rank("dense") - 1, weight=mass)
        elif together:
            # The copies of a row, one for each class, share its draw. Rows that are alike in all of them are one unit.
            described = [name for name in keys if name != "unit"]
            likeness = pl.struct(*described, weight=(pl.col("mass") / pl.col("count")).round_sig_figs(12)).hash()
            alike = units.with_columns(unit=likeness.sum().over("unit")).group_by(keys)
            units = alike.agg(pl.sum("mass", "count")).sort(keys)
            self.count = units.height
            units = units.with_columns(draw=pl.col("unit").rank("dense") - 1, weight=pl.col("mass") / pl.col("count"))
            self._rates = floats(units.unique("draw").sort("draw")["count"])
        else:
            # A unit is drawn as Kish's effective number of equal rows, which keeps the mean and variance of its weight.
            # That number is rounded, or the order in which the rows were added up could change a draw.
            # Where the square has underflowed, the unit counts for nothing beside the rest, and is drawn as one row.
            is_lost = square < UNDERFLOW
            self._rates = np.where(is_lost, 1, np.round(mass * mass / square, 6))
            units = units.with_row_index("draw").with_columns(weight=np.where(is_lost, mass, square / mass))
        self._models = [
            (_AsSteps if estimator.pooling == "steps" else _AsRows)(
                estimator.sample,
                units.select("group", "draw", "weight", **{name: f"{side} {name}" for name in own.columns}),
            )
            for side, (estimator, own) in enumerate(zip(estimators, seen, strict=True))
        ]

    def values(
        self, estimators: Sequence[Sequence[Estimator]], generator: np.random.Generator, size: int
    ) -> list[list[Floats]]:
        """For each model, the values of its estimators in `size` resamples, one resample's groups after another's."""
        draws = _poisson(generator, self._rates, size)
        return [model.values(own, draws) for model, own in zip(self._models, estimators, strict=True)]


class _AsRows:
    def __init__(self, sample: Sample, units: pl.DataFrame) -> None:
        self._sample, self._draw, self._units = sample, units["draw"].to_numpy(), units.drop("draw", "weight")
        self._weight = floats(units["weight"])[:, None]
        # Every batch but the last has the same size.
        self._copies = lru_cache(1)(self._copied)

    def _copied(self, size: int) -> pl.DataFrame:
        copies = pl.select(copy=pl.int_range(size, dtype=pl.UInt32))
        rows = self._units.join(copies, how="cross", maintain_order="left_right")
        return rows.with_columns(GROUP + pl.col("copy") * self._sample.groups).drop("copy")

    def values(self, estimators: Sequence[Estimator], draws: Floats) -> list[Floats]:
        sample, size = self._sample, draws.shape[1]
        amounts = draws[self._draw] * self._weight
        if sample.has_fixed_classes:
            of_class = (2 * self._units["group"] + self._units["label"]).to_numpy()
            summing = scipy.sparse.csr_array((np.ones(len(of_class)), (of_class, np.arange(len(of_class)))))
            amounts = np.nan_to_num(amounts * (_class_masses(sample).reshape(-1, 1) / (summing @ amounts))[of_class])
        amounts = amounts.ravel()
        amount = pl.Series("mass", amounts) if sample.is_weighted else pl.Series("count", amounts.astype(np.int64))
        rows = self._copies(size).with_columns(amount).filter(amount > 0)
        moments = Moments(sample.with_rows(rows, size * sample.groups), 1)
        return [each.value for each in [type(each)(each.metric, moments) for each in estimators]]


class _AsSteps:
    """A resample has the steps of the sample with other amounts in them, so ranking metrics need no rows."""

    def __init__(self, sample: Sample, units: pl.DataFrame) -> None:
        units = units.sort("group", "score", "draw", descending=[False, True, False])
        units = units.with_columns(step=pl.struct("group", "score").rle_id())
        self._sample = sample
        self._group = units.filter(pl.col("step").is_first_distinct())["group"].to_numpy()
        self._borders = self._group.searchsorted(np.arange(sample.groups + 1))
        shape = len(self._group), int(units["draw"].to_numpy().max()) + 1
        self._weights_by_class = [
            scipy.sparse.csr_array((floats(part["weight"]), (part["step"].to_numpy(), part["draw"].to_numpy())), shape)
            for part in (units.filter(label=True), units.filter(label=False))
        ]

    def values(self, estimators: Sequence[Estimator], draws: Floats) -> list[Floats]:
        size, groups = draws.shape[1], self._sample.groups
        positives, negatives = in_parallel(
            lambda weights: self._summed(np.asarray(weights @ draws)), self._weights_by_class
        )
        if self._sample.has_fixed_classes:
            masses = _class_masses(self._sample)[self._group]
            positives, negatives = (
                (sums[0] * (factor := masses[:, label] / sums[2]), sums[1] * factor, sums[2] * factor)
                for label, sums in ((1, positives), (0, negatives))
            )
        group = self._group + np.arange(size, dtype=np.uint32)[:, None] * np.uint32(groups)
        steps = pl.DataFrame(
            [values.ravel() for values in (group, *positives, *negatives)],
            ["group", "pos", "tp", "positives", "neg", "fp", "negatives"],
        )
        return ranking_values([each.metric for each in estimators], Steps(steps.set_sorted("group"), size * groups))

    def _summed(self, by_step: Floats) -> tuple[Floats, Floats, Floats]:
        """With a row for each resample: the amounts, their running sums within each group, and each group's total."""
        amounts = np.ascontiguousarray(by_step.T)
        running = np.empty_like(amounts)
        for start, end in pairwise(self._borders.tolist()):
            amounts[:, start:end].cumsum(axis=1, out=running[:, start:end])
        return amounts, running, running[:, self._borders[1:] - 1].repeat(np.diff(self._borders), axis=1)


def _class_masses(sample: Sample) -> Floats:
    """For each group, that of the negatives and of the positives. Where these are fixed, a resample has them too."""
    return sample.memo.recall("class masses", lambda: np.column_stack(Moments(sample, 1).by_class("mass")[::-1]))


def _poisson(generator: np.random.Generator, rates: Floats, size: int) -> Floats:
    """A row of draws for each rate. Most rates are small whole numbers, for which a table of quantiles is quicker."""
    is_tabled = (rates <= _TABLED_RATES) & (rates == np.floor(rates))
    start = (np.where(is_tabled, rates, 0) * _QUANTILES).astype(np.intp)
    quantiles = generator.integers(0, _QUANTILES, (len(rates), size), dtype=np.uint16)
    draws, table = np.empty(quantiles.shape), _quantile_table()

    def look_up(block: slice) -> None:
        draws[block] = table.take(start[block, None] + quantiles[block])

    list(in_parallel(look_up, blocks(len(rates), max(BLOCK // size, 1))))
    draws[~is_tabled] = generator.poisson(rates[~is_tabled, None], ((~is_tabled).sum(), size))
    return draws


@cache
def _quantile_table() -> NDArray[np.uint8]:
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    rows = [np.searchsorted(scipy.special.pdtr(np.arange(255), rate), levels) for rate in range(_TABLED_RATES + 1)]
    return np.concatenate(rows).astype(np.uint8)
