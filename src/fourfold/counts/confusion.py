"""The four counts at one threshold."""

from collections.abc import Callable

import polars as pl

CELLS = ("tp", "fp", "fn", "tn")


def cell_masks(label: pl.Expr, flagged: pl.Expr) -> dict[str, pl.Expr]:
    return {"tp": label & flagged, "fp": ~label & flagged, "fn": label & ~flagged, "tn": ~label & ~flagged}


def cell_sums(label: pl.Expr, flagged: pl.Expr, amount: Callable[[pl.Expr], pl.Expr]) -> dict[str, pl.Expr]:
    """Sum each cell; `amount` turns a row's Boolean into what it adds."""
    return {cell: amount(mask).sum() for cell, mask in cell_masks(label, flagged).items()}


def single_value(column: pl.Expr) -> pl.Expr:
    """The value that every row of a group shares, or null."""
    return pl.when(column.min() == column.max()).then(column.min())
