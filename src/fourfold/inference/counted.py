"""Estimates of the formulas of the four counts."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.cells import (
    CELLS,
    IS_FLAGGED,
    IS_POSITIVE,
    Cells,
    at_threshold,
    cell_masks,
    cell_sums,
    cut_name,
    flagged,
    threshold_value,
)
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, Mask, floats
from fourfold.inference import proportions
from fourfold.inference.clusters import freedom_among
from fourfold.inference.doubts import HEAVY, Doubt, heavy_weights
from fourfold.inference.estimate import MetricEstimate
from fourfold.inference.formulas import as_share, evaluated, fatal_gaps
from fourfold.inference.intervals import Bounds, critical
from fourfold.inference.notes import Note
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.declaration import Metric, scoring_for, value_column

# From whether a row is in a cell, what it adds to the cell's `mass`, `count` and `square`.
Amounts: TypeAlias = Mapping[str, Callable[[pl.Expr], pl.Expr]]
# The binomial interval already allows for a rare outcome, so its clusters cost no more freedom than this leaves.
_RARE_CLASS_FREEDOM = 4
_NEAR_A_POLE = 5


def decision_columns(scoring: Scoring, prices: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    """For resampling: of a score, only its side of the threshold matters."""
    used = [*prices.values(), *([scoring.threshold] if isinstance(scoring.threshold, pl.Expr) else [])]
    side = pl.when(scoring.flagged(SCORE)).then(math.inf).otherwise(-math.inf)
    return {"score": side} | {column.meta.output_name(): column for column in used}


def valued_amounts(moments: Moments, column: str) -> Amounts:
    """What a row adds to its cell, if it counts for what it is worth. One that is worth nothing is not there."""
    sample, value = moments.sample, pl.col(column)
    terms = {
        "mass": sample.weighted(value),
        "count": sample.counted(value > 0),
        "square": sample.squared(value * value),
    }
    return {name: moments.carried(f"{name} of {column}", term.cast(pl.Float64)).mul for name, term in terms.items()}


@lru_cache(maxsize=256)
def _as_probability(*scoring: Any) -> float:
    """The one threshold of all rows, from the fields of its scoring."""
    own = Scoring(*scoring)
    return float(floats(pl.select(own.probability(threshold_value(own))).to_series())[0])


class CountEstimate(MetricEstimate):
    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        sample = self.sample
        self.scoring = scoring_for(metric, sample.scoring)
        self._worth = value_column(metric)
        self.pooling = cut_name(self.scoring) + f" of {self._worth}" * bool(self._worth)
        self._is_uneven = sample.is_weighted or bool(self._worth)
        amounts: Amounts = {"mass": sample.weighted, "count": sample.counted, "square": sample.squared}
        amounts = valued_amounts(moments, self._worth) if self._worth else amounts
        self._amounts = amounts if self._is_uneven and moments.order > 1 else {"mass": amounts["mass"]}
        for name, amount in self._amounts.items():
            sums = cell_sums(LABEL, flagged(sample, self.scoring), amount)
            moments.request({f"{self.pooling} {name} {cell}": total for cell, total in sums.items()})
        moments.reduction |= at_threshold(sample, self.scoring)
        # Sums of unions of groups would need the threshold of each union.
        self._has_own_thresholds = isinstance(self.scoring.threshold, pl.Expr)
        is_priced = self._has_own_thresholds and self.definition.needs == "priced decision"
        self.is_additive = not is_priced

    @cached_property
    def cells(self) -> Cells:
        def sums(amount: str) -> Floats:
            name = amount if amount in self._amounts else "mass"
            return np.stack([self.moments.sums[f"{self.pooling} {name} {cell}"] for cell in CELLS])

        if self._has_own_thresholds:
            threshold = self.sample.per_group(self.scoring.probability(threshold_value(self.scoring, self.sample)))
        else:
            threshold = np.full(self.sample.groups, _as_probability(*vars(self.scoring).values()))
        return Cells(sums("count"), sums("mass"), sums("square"), threshold)

    def _value(self) -> Floats:
        return evaluated(self.metric, self.cells.mass, self.cells.threshold)

    def _without_skill(self) -> Floats:
        mass = self.cells.mass
        of_class = np.where(IS_POSITIVE[:, None], mass[IS_POSITIVE].sum(axis=0), mass[~IS_POSITIVE].sum(axis=0))
        of_decision = np.where(IS_FLAGGED[:, None], mass[IS_FLAGGED].sum(axis=0), mass[~IS_FLAGGED].sum(axis=0))
        return evaluated(self.metric, of_class * of_decision / mass.sum(axis=0), self.cells.threshold)

    @property
    def is_forfeited(self) -> Mask:
        mass = self.cells.mass
        of_class = np.where(IS_POSITIVE[:, None], mass[IS_POSITIVE].sum(axis=0), mass[~IS_POSITIVE].sum(axis=0))
        perfect = evaluated(self.metric, of_class * (IS_POSITIVE == IS_FLAGGED)[:, None], self.cells.threshold)
        return np.asarray(np.isnan(self.value) & ~np.isnan(perfect) & (mass[IS_POSITIVE].sum(axis=0) > 0))

    def why_undefined(self) -> list[Note]:
        among = ", among the rows that have any value" * bool(self._worth)
        causes: list[Note] = [
            ((self.cells.mass[cells] == 0).all(axis=0), f"Undefined: {cause}{among}.")
            for cause, cells in fatal_gaps(self.metric).items()
        ]
        is_priced = self.definition.needs == "priced decision"
        return [*causes, (is_priced, "Undefined: it needs one threshold, below 1, for all rows.")]

    def influence(self) -> Floats:
        rows, is_flagged = self.sample.rows, flagged(self.sample, self.scoring)

        def cell_of_each_row() -> Indices:
            cell = rows.select((~LABEL).cast(pl.UInt8) + 2 * (~is_flagged).cast(pl.UInt8)).to_series()
            return np.asarray(np.add(4 * rows["group"].to_numpy(), cell.to_numpy(), dtype=np.intp))

        cell = self.sample.memo.recall(("cell of row", is_flagged.meta.serialize()), cell_of_each_row)
        of_cell = proportions.influence(self.cells, self.metric).T.take(cell)
        return np.asarray(of_cell * floats(rows.select(self._worth_of_row).to_series()) if self._worth else of_cell)

    def influence_terms(self) -> tuple[list[Floats], Floats]:
        """The influence as Σ factor × term: the terms of each row, and the factors of each group."""
        masks = cell_masks(LABEL, flagged(self.sample, self.scoring)).items()
        terms = self.sample.rows.select((mask * self._worth_of_row).alias(cell) for cell, mask in masks)
        return list(map(floats, terms)), proportions.influence(self.cells, self.metric)

    @property
    def _worth_of_row(self) -> pl.Expr:
        return self._amounts["mass"](pl.lit(1.0)) / self.sample.mass

    def independent_variance(self) -> Floats:
        return self._variance

    @cached_property
    def _variance(self) -> Floats:
        return proportions.variance(self.cells, self.metric)

    def row_freedom(self) -> Floats:
        """With equal weights, a rate gives its own variance. With unequal ones that variance is itself estimated.

        So the degrees of freedom fall from infinity, towards the size of the rarer outcome, as the design effect grows.
        """
        share = as_share(self.metric)
        if not self._is_uneven:
            return np.full(self.sample.groups, np.inf)
        if share is None:
            sizes = np.nan_to_num([self.cells.effective_rows(of_class) for of_class in (IS_POSITIVE, ~IS_POSITIVE)])
            size, effect = sizes.min(axis=0), self.cells.count.sum(axis=0) / sizes.sum(axis=0)
        else:
            trials = proportions.trials(self.cells, share, np.ones(1))
            size = np.minimum(trials.hits, trials.misses)
            effect = self.cells.count[share.hits | share.misses].sum(axis=0) / (trials.hits + trials.misses)
        return np.where(effect > 1 + 1e-9, (size + 1) / (1 - 1 / effect), np.inf)

    def informing_rows(self) -> list[pl.Expr]:
        sets = super().informing_rows()
        if share := as_share(self.metric):
            masks = cell_masks(LABEL, flagged(self.sample, self.scoring)).values()
            sets = [pl.any_horizontal(compress(masks, share.hits | share.misses))]
        return [rows * self._worth_of_row for rows in sets] if self._worth else sets

    @property
    def cluster_freedom(self) -> Floats:
        """Where the hits are of one class and the misses are not, as in precision, a rare class costs some more."""
        share, freedom = as_share(self.metric), super().cluster_freedom
        if not (self.sample.has("cluster") and share and share.follows_the_label):
            return freedom
        rarer = np.fmin(*(self.informants_among(rows).count for rows in (LABEL, ~LABEL)))
        return np.minimum(freedom, np.fmax(freedom_among(rarer), _RARE_CLASS_FREEDOM))

    def _few_rows(self) -> list[Doubt]:
        doubts = proportions.doubts(self.cells, as_share(self.metric))
        doubts += [heavy_weights(self.cells.count[cell][0], self.cells.effective_rows(cell)) for cell in self._poles]
        return [(where, why.replace(HEAVY, "high values") if self._worth else why) for where, why in doubts]

    @cached_property
    def _infinity(self) -> Floats:
        """The sign of the value where it is infinite, as `lr_positive` is without false positives."""
        undefined, sign = np.isnan(self.value), np.zeros(self.sample.groups)
        if undefined.any():
            sign[undefined] = proportions.endless(self.cells[undefined], self.metric)
        return sign

    @property
    def _has_place(self) -> Mask:
        return np.asarray(super()._has_place | (self._infinity != 0))

    def _bounds(self, z: Floats) -> Bounds:
        lower, upper = proportions.interval(self.cells, self.metric, critical(z, self.freedom), self.inflation())
        return np.where(self._infinity < 0, -np.inf, lower), np.where(self._infinity > 0, np.inf, upper)

    def inflation(self) -> Floats:
        """How many times the variance exceeds that of independent rows."""
        ratio = self.interval_error**2 / self._variance
        if not self.sample.has("cluster"):
            return np.where((self._variance > 0) & (self.error > 0), ratio, 1)
        # A few misses cannot show how misses bunch. With none to go by, assume that a cluster's rows are all alike.
        share, count = as_share(self.metric), self.cells.count
        rows = count[share.hits | share.misses].sum(axis=0) if share else np.minimum(*self.moments.by_class("count"))
        seen = (
            np.minimum(count[share.hits].sum(axis=0), count[share.misses].sum(axis=0)) if share else count.min(axis=0)
        )
        alike = rows / self.informants.count
        found = np.where(self._variance > 0, ratio, alike)
        return np.asarray(np.fmax(found + np.maximum(alike - found, 0) / (1 + seen / alike) ** 2, 1))

    @property
    def _poles(self) -> list[Mask]:
        """An odds ratio rests on two single cells, and is infinite if either is empty."""
        poles = [cells for cells in fatal_gaps(self.metric).values() if cells.sum() == 1]
        return poles if len(poles) > 1 else []

    def paired_allowance(self) -> Floats:
        """With few rows at a pole, the value is all but unknown."""
        fewest = np.min([self.cells.count[cell][0] for cell in self._poles], axis=0, initial=np.inf)
        return np.where(fewest < _NEAR_A_POLE, np.nan_to_num((2 * self.value) ** 2), 0)

    def flips(self) -> Floats:
        return proportions.flips(self.cells, self.metric)

    def power_sums(self) -> Floats | None:
        if self._is_uneven or self.sample.has("cluster") or not (share := as_share(self.metric)):
            return None
        hits, misses = (self.cells.count[cells].sum(axis=0) for cells in (share.hits, share.misses))
        return np.stack([hits + misses, hits, hits, hits])

    def caveats(self) -> list[Note]:
        return super().caveats() if cut_name(self.scoring) != cut_name(self.sample.scoring) else []

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return decision_columns(self.scoring, {"value": pl.col(self._worth)} if self._worth else {})
