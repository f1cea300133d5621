"""Weighted logistic regression, for all groups at once. Every calibration fit is one."""

from itertools import combinations_with_replacement

import numpy as np

from fourfold.data.sample import Floats, Indices, Mask, sum_by_index

_LARGEST_EXPONENT = 700


def maximum_likelihood(
    group: Indices,
    basis: Floats,
    positive: Floats,
    mass: Floats,
    start: Floats,
    most_steps: int,
    offset: Floats | None = None,
) -> tuple[Floats, Floats, Mask]:
    """Each group's coefficients and information matrix, and whether they were found. `basis` has a row for each term.

    It is Newton's method, in which a step that lowers the likelihood is halved.
    """
    (groups, terms), coefficients, step = start.shape, start.copy(), np.zeros_like(start)
    information, is_found = np.zeros((groups, terms, terms)), np.zeros(groups, bool)
    reach = max(basis.max(initial=0), -basis.min(initial=0))

    def total(one: Floats, other: Floats) -> Floats:
        return np.einsum("n,n", one, other)[None] if groups == 1 else sum_by_index(group, one * other, groups)

    def logits(at: Floats) -> Floats:
        found = sum(term * (each if groups == 1 else each.take(group)) for term, each in zip(basis, at.T, strict=True))
        return np.asarray(found if offset is None else found + offset)

    for _ in range(most_steps):
        logit = logits(tried := coefficients + step)
        # A step that moves no logit by 1 cannot lower the likelihood, which costs more than all the rest.
        is_better = ~is_found & (np.abs(step).sum(axis=1) * reach < 1)
        if (~is_better & ~is_found).any():
            before = logits(coefficients)
            gain = total(positive, logit - before) - total(mass, _softplus(logit) - _softplus(before))
            is_better |= ~is_found & (gain >= 0)
        chance = 1 / (1 + np.exp(np.minimum(-logit, _LARGEST_EXPONENT)))
        coefficients[is_better], expected = tried[is_better], mass * chance
        information[is_better] = products(basis, expected * (1 - chance), group, groups)[is_better]
        residual = positive - expected
        slope = np.column_stack([total(term, residual) for term in basis])[is_better]
        step /= 2
        step[is_better] = np.einsum("gij,gj->gi", inverse_of(information[is_better]), slope)
        is_found |= is_better & (np.abs(step) <= 1e-9 * (1 + np.abs(coefficients))).all(axis=1)
        if is_found.all():
            break
        # A flat likelihood asks for a step so long that no number of halvings would do.
        longest = 10 * (1 + np.abs(coefficients).max(axis=1))
        step *= np.minimum(1, longest / np.maximum(np.abs(step).max(axis=1), 1))[:, None]
        if groups > 1 and not (is_open := ~is_found[group]).all():
            group, basis, positive, mass = group[is_open], basis[:, is_open], positive[is_open], mass[is_open]
            offset = None if offset is None else offset[is_open]
    return coefficients + step * is_found[:, None], information, is_found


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
