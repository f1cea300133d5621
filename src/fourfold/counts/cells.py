"""Cells: the counts at given cuts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.counts.reduction import Reduction
from fourfold.data.sample import ANSWERED, LABEL, SCORE, Floats, Mask, Sample
from fourfold.inputs.scoring import Scoring

CELLS = ("tp", "fp", "fn", "tn")
# Arrays of counts have a row for each of those, and a column for each table.
IS_POSITIVE = np.array([True, False, True, False])
IS_FLAGGED = np.array([True, True, False, False])


@dataclass(frozen=True)
class Cells:
    """2×2 tables, of many groups at one cut or of one group at many: each cell's rows, weight and squared weight."""

    count: Floats
    mass: Floats
    square: Floats
    # As a probability.
    threshold: Floats

    def effective_rows(self, cells: Mask) -> Floats:
        """Kish's size of those cells together."""
        return np.asarray(self.mass[cells].sum(axis=0) ** 2 / self.square[cells].sum(axis=0))

    def __getitem__(self, tables: Mask) -> "Cells":
        return Cells(self.count[:, tables], self.mass[:, tables], self.square[:, tables], self.threshold[tables])


def cell_masks(label: pl.Expr, flagged: pl.Expr) -> dict[str, pl.Expr]:
    return {"tp": label & flagged, "fp": ~label & flagged, "fn": label & ~flagged, "tn": ~label & ~flagged}


def cell_sums(label: pl.Expr, flagged: pl.Expr, amount: Callable[[pl.Expr], pl.Expr]) -> dict[str, pl.Expr]:
    """Sum each cell; `amount` turns a row's Boolean into what it adds."""
    return {cell: amount(mask).sum() for cell, mask in cell_masks(label, flagged).items()}


def cut_name(scoring: Scoring) -> str:
    return f"cut {scoring.threshold} {scoring.inclusive}"


def flagged(sample: Sample, scoring: Scoring) -> pl.Expr:
    """Whether each row is flagged. A reduced row may have had many thresholds, and so carries the answer."""
    computed = scoring.flagged(SCORE)
    if sample.has("answered"):
        # An abstention is the wrong decision.
        return pl.when(ANSWERED).then(computed).otherwise(~LABEL)
    return computed if scoring.is_decision else sample.carried(cut_name(scoring), computed)


def threshold_value(scoring: Scoring, sample: Sample | None = None) -> pl.Expr:
    """A group's threshold, or null when it has none or several."""
    column = scoring.threshold
    if not isinstance(column, pl.Expr):
        return pl.lit(column, pl.Float64)
    highest = sample.carried(f"highest {column.meta.output_name()}", column) if sample else column
    return pl.when(column.min() == highest.max()).then(column.min())


def at_cuts(scoring: Scoring, thresholds: Iterable[float]) -> Reduction:
    """Keeps the counts exact at these thresholds."""
    cuts = scoring.rounded([0.5] if scoring.is_decision else list(thresholds)).to_numpy()
    return Reduction(cuts=frozenset((cuts if scoring.inclusive else np.nextafter(cuts, np.inf)).tolist()))


def at_threshold(blank: Sample, scoring: Scoring) -> Reduction:
    """Keeps the counts exact at the scoring's own threshold. The plan sees to those that are set by model or group."""
    column = scoring.threshold
    if isinstance(column, pl.Expr) and blank.has(name := column.meta.output_name()):
        keys = {} if scoring.is_decision else {cut_name(scoring): scoring.flagged(SCORE)}
        return Reduction(keys=keys, ranges=(name,)) | at_cuts(scoring, [])
    return at_cuts(scoring, [column] if isinstance(column, float) else [])
