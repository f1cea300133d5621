"""The difference or ratio of two estimates on different rows.

Its interval is put together from each side's own, by the method of variance estimates recovery (Newcombe; Zou and
Donner).
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from fourfold.data.sample import Floats, undefined_with
from fourfold.inference.core.distributions import Bounds, recovered
from fourfold.inference.core.estimate import Estimate, finite
from fourfold.inference.core.interval import Inference, IntervalForm, inverted_p
from fourfold.inference.core.spread import Spread
from fourfold.inference.core.testing import pooled_p
from fourfold.inference.notes import Note, first_that_applies, of_kind, undefined


def contrast(own: Inference, reference: Inference, as_ratio: bool = False) -> Inference:
    """The two have the same groups: see `at_groups`."""
    null, magnitude = (1.0, 1.0) if as_ratio else (0.0, np.abs(own.value) + np.abs(reference.value))
    value = own.value * reference.value**-1.0 if as_ratio else own.value - reference.value
    value = finite(np.where(np.abs(value - null) < 1e-14 * magnitude, null, value))

    def notes() -> list[Note]:
        causes = [
            undefined(np.isnan(reference.value), "The reference is undefined, or has no rows."),
            undefined(np.isnan(value), "Undefined: the reference is zero."),
        ]
        theirs = reference.estimate.notes()
        borrowed = (replace(note, text=None) for note in of_kind(theirs, "borrowed"))
        return [
            *own.estimate.notes(),
            *first_that_applies(~np.isnan(own.value), causes),
            *borrowed,
            *of_kind(theirs, "biased"),
        ]

    ends = (0, math.inf) if as_ratio else (-math.inf, math.inf)
    estimate = Estimate(own.estimate.moments, value, ends, _ContrastForm(as_ratio), cache(notes))
    return Inference(estimate, replace(Spread.of_error(np.full_like(value, np.nan)), parts=(own, reference)))


class _ContrastForm(IntervalForm):
    def __init__(self, as_ratio: bool) -> None:
        self._as_ratio = as_ratio

    def bounds(self, of: Inference, z: Floats) -> Bounds:
        (a, b), correlation = of.spread.parts, of.memo.recall("correlation", lambda: _correlation(*of.spread.parts))
        if self._as_ratio:
            return _of_ratio(of.value, a, b, correlation, z)
        down, up = recovered(np.subtract(a.bounds(z), a.value), np.subtract(b.bounds(z), b.value), correlation)
        return of.value - down, of.value + up

    def p_value(self, of: Inference, z: Floats, /) -> Floats:
        mine, theirs = (part.estimate.form.power_sums() for part in of.spread.parts)
        if mine is None or theirs is None:
            return inverted_p(of, z, float(self._as_ratio))
        return undefined_with(pooled_p(mine, theirs), of.value)

    def doubts(self, of: Inference) -> list[Note]:
        return [doubt for part in of.spread.parts for doubt in part.doubts()]

    def why_none(self, _: Inference, /) -> list[Note]:
        return [Note(True, "No interval: one side has too few rows, or no variation.")]


def _of_ratio(ratio: Floats, own: Inference, reference: Inference, correlation: Floats, z: Floats) -> Bounds:
    """The ratios r at which the interval of a - r b reaches zero, as in Fieller's. It also serves where a is 0."""
    a, b, of_a, of_b, ends = own.value, reference.value, own.bounds(z), reference.bounds(z), []
    for side in (0, 1):
        up, down = np.abs(of_a[side] - a), np.abs(of_b[1 - side] - b)
        half = a * b - np.where(correlation == 0, 0, correlation * up * down)
        square, constant = b * b - down * down, a * a - up * up
        root = half + np.sqrt(np.maximum(half * half - square * constant, 0))
        end = np.where(square > 0, root / square, np.inf) if side else np.where(constant > 0, constant / root, 0)
        ends.append(np.where(np.isnan(ratio + up + down), np.nan, end))
    return ends[0], ends[1]


def _correlation(own: Inference, reference: Inference) -> Floats:
    """A cluster with rows on both sides ties them together."""
    mine, theirs = own.spread.totals, reference.spread.totals
    if not (mine and theirs):
        return np.zeros_like(own.value)
    both = mine.table.join(theirs.table, on=["group", "cluster"])
    products = own.sample.per_group((pl.col("total") * pl.col("total_right")).sum(), both)
    found = np.nan_to_num(products / np.sqrt(mine.squares * theirs.squares), posinf=0, neginf=0)
    # Any two points lie on a line, so two clusters are no reason to narrow an interval.
    return np.where(own.estimate.moments.clusters > 2, found, np.minimum(found, 0))
