"""Which estimated counts are withheld, because they lean on rows that score where no labelled row does.

The rule is that of `Completion.is_beyond_labels`. Each completed row carries its remoteness, so the rule becomes a sum
that a table adds up beside its counts.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

import polars as pl

from fourfold.counts.cells import CELLS
from fourfold.data.sample import Sample

REMOTENESS = ("unreached", "outside")
_SIDES = (("tp", "fp"), ("fn", "tn"))


def remoteness(sample: Sample) -> dict[str, pl.Expr]:
    """The amounts to add up. A sample with all its labels has none."""
    return {name: sample.weighted(pl.col(name)) for name in REMOTENESS if sample.has(name)}


@dataclass(frozen=True)
class Reach:
    """The sums of `remoteness` over the flagged rows, and over the others."""

    flagged: Sequence[pl.Expr]
    unflagged: Sequence[pl.Expr] = ()

    @classmethod
    def in_sweep(cls, sample: Sample) -> Self:
        """For a table with a column such as `tp outside` for each cell."""
        sums = (
            [pl.col(f"{one} {name}") + pl.col(f"{other} {name}") for name in remoteness(sample)]
            for one, other in _SIDES
        )
        return cls(*sums)

    @classmethod
    def of_rows(cls, sample: Sample, is_flagged: pl.Expr) -> Self:
        """As aggregates."""
        amounts = remoteness(sample).values()
        return cls(*([(amount * side).sum() for amount in amounts] for side in (is_flagged, ~is_flagged)))

    def known(self, value: pl.Expr, flagged: pl.Expr | float = 0, unflagged: pl.Expr | float = 0) -> pl.Expr:
        """The value or null, given how far the label of a row on each side can move it."""
        if not self.flagged:
            return value
        sides = zip_longest(self.flagged, self.unflagged, fillvalue=pl.lit(0))
        return pl.when(pl.all_horizontal(one * flagged + other * unflagged <= 0 for one, other in sides)).then(value)

    def recall(self, recall: pl.Expr) -> pl.Expr:
        return self.known(recall, (1 - recall).abs(), recall)

    def counts(self, cells: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
        return {cell: self.known(cells[cell], *(float(cell in side) for side in _SIDES)) for cell in CELLS}

    def metric(self, formula: Callable[[Mapping[str, pl.Expr]], pl.Expr], cells: Mapping[str, pl.Expr]) -> pl.Expr:
        value = formula(cells)
        if not self.flagged:
            return value

        def sensitivity(positive: str, negative: str) -> pl.Expr:
            step = 1e-4 * pl.min_horizontal(cells[positive], cells[negative])
            moved = formula({**cells, positive: cells[positive] + step, negative: cells[negative] - step})
            return pl.when(~moved.is_close(value, rel_tol=1e-13)).then((moved - value).abs() / step).otherwise(0)

        return self.known(value, *(sensitivity(*side) for side in _SIDES))
