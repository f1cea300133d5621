"""Weighted logistic regression, for all groups at once. Every calibration fit is one."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from fourfold.counts.blocks import BLOCK, blocks, in_parallel
from fourfold.data.sample import Floats, Indices, Mask, sum_by_index

_ROWS_OF_A_GROUP = 64


def maximum_likelihood(
    group: Indices,
    basis: Floats,
    positive: Floats,
    mass: Floats,
    start: Floats,
    most_steps: int,
    offset: Floats | None = None,
    guess: Floats | None = None,
) -> tuple[Floats, Floats, Mask]:
    """Each group's coefficients and information matrix, and whether they were found. `basis` has a row for each term.

    It is Newton's method, in which a step that lowers the likelihood is halved. The first step is towards the `guess`.
    """
    (groups, terms), coefficients, step = (
        start.shape,
        start.copy(),
        np.zeros_like(start) if guess is None else guess - start,
    )
    information, is_found = np.zeros((groups, terms, terms)), np.zeros(groups, bool)
    reach = max(basis.max(initial=0), -basis.min(initial=0))

    rows = _Rows(group, basis, positive, mass, offset)
    for _ in range(most_steps):
        # A step that moves no logit by 1 cannot lower the likelihood, which costs more than all the rest.
        is_short, tried = np.abs(step).sum(axis=1) * reach < 1, coefficients + step
        gain, slope, curvature = rows.sums(tried, None if (is_short | is_found).all() else coefficients)
        is_better = ~is_found & (is_short | (gain >= 0))
        coefficients[is_better], information[is_better] = tried[is_better], curvature[is_better]
        step /= 2
        step[is_better] = np.einsum("gij,gj->gi", inverse_of(information[is_better]), slope[is_better])
        is_found |= is_better & (np.abs(step) <= 1e-9 * (1 + np.abs(coefficients))).all(axis=1)
        if is_found.all():
            break
        # A flat likelihood asks for a step so long that no number of halvings would do.
        longest = 10 * (1 + np.abs(coefficients).max(axis=1))
        step *= np.minimum(1, longest / np.maximum(np.abs(step).max(axis=1), 1))[:, None]
        if is_found.any() and not (is_open := ~is_found[rows.group]).all():
            rows = rows[is_open]
    return coefficients + step * is_found[:, None], information, is_found


@dataclass(frozen=True)
class _Rows:
    group: Indices
    basis: Floats
    positive: Floats
    mass: Floats
    offset: Floats | None

    def __getitem__(self, at: slice | Mask) -> "_Rows":
        offset = None if self.offset is None else self.offset[at]
        return _Rows(self.group[at], self.basis[:, at], self.positive[at], self.mass[at], offset)

    def sums(self, at: Floats, before: Floats | None) -> list[Floats]:
        """At these coefficients: each group's gain in log-likelihood since those before, its slope and information."""
        # Each block has sums for every group, so many groups need larger blocks.
        cut = blocks(len(self.group), max(BLOCK, _ROWS_OF_A_GROUP * len(at))) or [slice(0)]
        parts = in_parallel(lambda block: self[block]._sums(at, before), cut)
        return [np.sum(each, axis=0) for each in zip(*parts, strict=True)]

    @np.errstate(all="ignore")
    def _sums(self, at: Floats, before: Floats | None) -> tuple[Floats, Floats, Floats]:
        groups, logit = len(at), self._logits(at)

        def total(one: Floats, other: Floats) -> Floats:
            return np.einsum("n,n", one, other)[None] if groups == 1 else sum_by_index(self.group, one * other, groups)

        gain = np.zeros(groups)
        if before is not None:
            last = self._logits(before)
            gain = total(self.positive, logit - last) - total(self.mass, _softplus(logit) - _softplus(last))
        chance = 1 / (1 + np.exp(-logit))
        expected = self.mass * chance
        residual = self.positive - expected
        slope = np.column_stack([total(term, residual) for term in self.basis])
        return gain, slope, products(self.basis, expected * (1 - chance), self.group, groups)

    def _logits(self, at: Floats) -> Floats:
        found = np.zeros(len(self.group)) if self.offset is None else self.offset.copy()
        for term, coefficient in zip(self.basis, at.T, strict=True):
            found += term * (coefficient if len(at) == 1 else coefficient.take(self.group))
        return found


def _softplus(logit: Floats) -> Floats:
    """log(1 + exp(logit)). NumPy's `logaddexp` and SciPy's `expit` are several times slower than its `exp`."""
    return np.asarray(np.maximum(logit, 0) + np.log1p(np.exp(-np.abs(logit))))


def products(basis: Floats, amount: Floats, group: Indices, groups: int) -> Floats:
    """For each group, the sum of `amount` times the product of each two terms."""
    weighted = basis * amount
    if groups == 1:
        return (weighted @ basis.T)[None]
    sums = np.empty((groups, len(basis), len(basis)))
    for one, other in combinations_with_replacement(range(len(basis)), 2):
        sums[:, one, other] = sums[:, other, one] = np.bincount(group, weighted[one] * basis[other], groups)
    return sums


def inverse_of(information: Floats) -> Floats:
    size = np.sqrt(np.einsum("gii->gi", information))
    scale = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
    both = scale[:, :, None] * scale[:, None, :]
    return np.asarray(np.linalg.pinv(information * both, rcond=1e-13, hermitian=True) * both)
