"""The estimator of the formulas of the four counts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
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
from fourfold.data.sample import LABEL, Floats, Indices, Sample, floats
from fourfold.inference.core.estimate import Influence, Support
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.estimators.formulas import as_share, evaluated, undefined_when_empty
from fourfold.inference.forms import proportions
from fourfold.inference.notes import Note, undefined
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.declaration import Metric, scoring_for, value_column

# From whether a row is in a cell, what it adds to the cell's `mass`, `count` and `square`.
Amounts: TypeAlias = Mapping[str, Callable[[pl.Expr], pl.Expr]]


def decision_columns(sample: Sample, scoring: Scoring, prices: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    """For resampling: of a score, only its side of the threshold matters."""
    used = [*prices.values(), *([scoring.threshold] if isinstance(scoring.threshold, pl.Expr) else [])]
    side = pl.when(flagged(sample, scoring)).then(math.inf).otherwise(-math.inf)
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


class CountEstimator(Estimator):
    correction = "overall"

    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        super().__init__(metric, moments)
        sample = self.sample
        self.scoring = scoring_for(metric, sample.scoring)
        self.valued_by = value_column(metric)
        self.pooling = cut_name(self.scoring) + f" of {self.valued_by}" * bool(self.valued_by)
        self.is_uneven = sample.is_weighted or bool(self.valued_by)
        amounts: Amounts = {"mass": sample.weighted, "count": sample.counted, "square": sample.squared}
        amounts = valued_amounts(moments, self.valued_by) if self.valued_by else amounts
        self._amounts = amounts if self.is_uneven and moments.order > 1 else {"mass": amounts["mass"]}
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

    @property
    def _class_masses(self) -> Floats:
        """For each cell, that of its class."""
        mass = self.cells.mass
        return np.asarray(np.where(IS_POSITIVE[:, None], mass[IS_POSITIVE].sum(axis=0), mass[~IS_POSITIVE].sum(axis=0)))

    def without_skill(self) -> Floats:
        mass = self.cells.mass
        of_decision = np.where(IS_FLAGGED[:, None], mass[IS_FLAGGED].sum(axis=0), mass[~IS_FLAGGED].sum(axis=0))
        return evaluated(self.metric, self._class_masses * of_decision / mass.sum(axis=0), self.cells.threshold)

    def notes(self) -> list[Note]:
        if not (is_undefined := np.isnan(self.value)).any():
            return super().notes()
        masses = self._class_masses
        perfect = evaluated(self.metric, masses * (IS_POSITIVE == IS_FLAGGED)[:, None], self.cells.threshold)
        return [*super().notes(), Note(is_undefined & ~np.isnan(perfect) & (masses[0] > 0), None, "forfeited")]

    def why_undefined(self) -> list[Note]:
        among = ", among the rows that have any value" if self.valued_by else ""
        causes = [
            undefined((self.cells.mass[cells] == 0).all(axis=0), f"Undefined: {cause}{among}.")
            for cause, cells in undefined_when_empty(self.metric).items()
        ]
        is_priced = self.definition.needs == "priced decision"
        return [*causes, undefined(is_priced, "Undefined: it needs one threshold, below 1, for all rows.")]

    def influence(self) -> Influence:
        return replace(super().influence(), variance=lambda: self.variance, terms=self._influence_terms)

    def influence_of_rows(self, _: bool, /) -> Floats:
        rows, is_flagged = self.sample.rows, flagged(self.sample, self.scoring)

        def cell_of_each_row() -> Indices:
            cell = rows.select((~LABEL).cast(pl.UInt8) + 2 * (~is_flagged).cast(pl.UInt8)).to_series()
            return np.asarray(np.add(4 * rows["group"].to_numpy(), cell.to_numpy(), dtype=np.intp))

        cell = self.sample.memo.recall(("cell of row", is_flagged.meta.serialize()), cell_of_each_row)
        of_cell = proportions.influence(self.cells, self.metric).T.take(cell)
        return np.asarray(of_cell * floats(rows.select(self._value_of_row).to_series()) if self.valued_by else of_cell)

    def _influence_terms(self) -> tuple[list[Floats], Floats]:
        masks = cell_masks(LABEL, flagged(self.sample, self.scoring)).items()
        terms = self.sample.rows.select((mask * self._value_of_row).alias(cell) for cell, mask in masks)
        return list(map(floats, terms)), proportions.influence(self.cells, self.metric)

    @property
    def _value_of_row(self) -> pl.Expr:
        return self._amounts["mass"](pl.lit(1.0)) / self.sample.mass

    @cached_property
    def variance(self) -> Floats:
        return proportions.variance(self.cells, self.metric)

    def support(self) -> Support:
        share = as_share(self.metric)
        return Support(self._informing_rows, self.row_freedom, bool(share and share.follows_the_label))

    def row_freedom(self, _: Floats, /) -> Floats:
        """With equal weights, a rate gives its own variance. With unequal ones that variance is itself estimated.

        So the degrees of freedom fall from infinity, towards the size of the rarer outcome, as the design effect grows.
        """
        share = as_share(self.metric)
        if not self.is_uneven:
            return np.full(self.sample.groups, np.inf)
        if share is None:
            sizes = np.nan_to_num([self.cells.effective_rows(of_class) for of_class in (IS_POSITIVE, ~IS_POSITIVE)])
            size, effect = sizes.min(axis=0), self.cells.count.sum(axis=0) / sizes.sum(axis=0)
        else:
            trials = proportions.trials(self.cells, share, np.ones(1))
            size = np.minimum(trials.hits, trials.misses)
            effect = self.cells.count[share.hits | share.misses].sum(axis=0) / (trials.hits + trials.misses)
        return np.where(effect > 1 + 1e-9, (size + 1) / (1 - 1 / effect), np.inf)

    def _informing_rows(self) -> list[tuple[Moments, pl.Expr]]:
        """A rate rests on the rows that it is a share of."""
        sets = [LABEL, ~LABEL]
        if share := as_share(self.metric):
            masks = cell_masks(LABEL, flagged(self.sample, self.scoring)).values()
            sets = [pl.any_horizontal(compress(masks, share.hits | share.misses))]
        return [(self.moments, rows * self._value_of_row if self.valued_by else rows) for rows in sets]

    def caveats(self) -> list[Note]:
        return super().caveats() if cut_name(self.scoring) != cut_name(self.sample.scoring) else []

    def resampled_columns(self) -> dict[str, pl.Expr]:
        return decision_columns(self.sample, self.scoring, {"value": pl.col(self.valued_by)} if self.valued_by else {})
