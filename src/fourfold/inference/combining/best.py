"""Which of several models on the same rows may be the best: Hsu's multiple comparisons with the best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from fourfold.data.groups import number_groups
from fourfold.data.sample import Floats, Mask, floats
from fourfold.inference.core.distributions import critical, deviate
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.gathered import regrouped
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.spread import influence_of_units

_DRAWS = 5_000


@dataclass(frozen=True)
class Contest:
    """Each array has a row and a column for each model. A higher value is better."""

    # How far the column's model is ahead of the row's, and the standard error of that.
    deficit: Floats
    error: Floats
    # For each model, how many standard errors its largest deficit can reach by chance if it is the best.
    critical: Floats
    # Half of the least that one row can change a deficit by, if it moves in steps.
    slack: float = 0.0

    def standings(self) -> dict[str, Floats]:
        """`behind` the best other model, with Hsu's bounds, which hold for all models at once and include zero."""
        others = ~np.eye(len(self.critical), dtype=bool)
        reach = self.critical[:, None] * self.error + self.slack
        behind = np.where(others, self.deficit, -np.inf).max(axis=1)
        margin = np.where(others, np.nan_to_num(reach - self.deficit, nan=np.inf), np.inf).min(axis=1)
        may_be_best = margin >= 0
        # Pairs that are compared on different rows can beat each other in a circle.
        may_be_best |= ~may_be_best.any()
        upper = np.where(others & may_be_best, self.deficit + reach.T, 0).max(axis=1)
        lower = -np.maximum(margin, 0)
        return {
            "behind": behind,
            "behind_lower": lower,
            "behind_upper": upper,
            "may_be_best": may_be_best.astype(np.float64),
        }


def contests(models: Sequence[Inference], sign: int, level: float) -> Iterator[tuple[Mask, Contest]]:
    """For each group: the models that have a value, and the contest among them."""
    values, errors = (
        sign * np.array([each.value for each in models]),
        np.array([each.spread.adjusted_error for each in models]),
    )
    freedom, steps = (
        np.array([each.spread.freedom for each in models]),
        np.nan_to_num([_step(each.estimate) for each in models]),
    )
    for group, correlation in enumerate(_correlations([each.estimate for each in models])):
        used = ~np.isnan(values[:, group])
        value, error = values[used, group], errors[used, group]
        covariance = correlation[np.ix_(used, used)] * np.outer(error, error)
        of_pairs = np.sqrt(np.maximum(error[:, None] ** 2 + error**2 - 2 * covariance, 0))
        # Less than this is rounding, between models that are the same.
        of_pairs = np.where(of_pairs < 1e-6 * error, 0, of_pairs)
        deviates = critical(_largest_deviates(covariance, of_pairs, level), freedom[used, group].min(initial=np.inf))
        slack = steps[used, group].max(initial=0) / 2 + 1e-12 * np.abs(value).max(initial=0)
        yield used, Contest(value - value[:, None], of_pairs, deviates, slack)


def pairwise_contests(
    models: Sequence[Inference], gaps: Mapping[tuple[int, int], Inference], sign: int, level: float
) -> Iterator[tuple[Mask, Contest]]:
    """As `contests`, from the difference of each later model from each earlier one, with Bonferroni's correction."""
    count, groups = len(models), len(models[0].value)
    deficit, reach = np.full((2, count, count, groups), np.nan)
    for (one, other), gap in gaps.items():
        lower, upper = np.sort(sign * np.array(gap.bounds(deviate((1 - level) / (count - 1)))), axis=0)
        value = sign * gap.value
        deficit[one, other], deficit[other, one] = value, -value
        reach[one, other], reach[other, one] = value - lower, upper - value
    for group in range(groups):
        used = np.array([not np.isnan(each.value[group]) for each in models])
        among = np.ix_(used, used)
        yield used, Contest(deficit[..., group][among], reach[..., group][among], np.ones(used.sum()))


def _step(estimate: Estimate) -> Floats:
    flips = estimate.form.flips()
    return np.zeros_like(estimate.value) if flips is None else np.fmax(*flips)


@cache
def _normals(models: int) -> Floats:
    half = np.random.default_rng(0).normal(size=(models, _DRAWS // 2))
    return np.hstack([half, -half])


def _largest_deviates(covariance: Floats, of_pairs: Floats, level: float) -> Floats:
    """For each model, that quantile of its largest standardised deficit, if all the models are equally good."""
    if len(covariance) < 3:
        return np.full(len(covariance), deviate(1 - level))
    sizes, axes = np.linalg.eigh(np.nan_to_num(covariance))
    draws = (axes * np.sqrt(sizes.clip(0))) @ axes.T @ _normals(len(sizes))
    scales = np.nan_to_num(1 / of_pairs, posinf=0)
    largest = [((draws - own) * scale[:, None]).max(axis=0) for own, scale in zip(draws, scales, strict=True)]
    return np.asarray(np.maximum(np.quantile(largest, level, axis=1), deviate(1 - level)))


def _correlations(estimates: Sequence[Estimate]) -> Iterator[Floats]:
    """For each group, between the models. A model that has no influence is taken to be independent of the others."""
    parts = [each.with_columns(model=pl.lit(place)) for place, one in enumerate(estimates) for each in _totals(one)]
    table = pl.concat(parts, how="vertical_relaxed") if parts else _NO_TOTALS
    numbers, units = number_groups(table.cast({"group": pl.UInt32}), ["group", "unit"])
    matrix = np.zeros((units.height, len(estimates)))
    row = table.select(numbers).to_series().to_numpy()
    matrix[row, table["model"].to_numpy()] = np.nan_to_num(floats(table["total"]), posinf=0, neginf=0)
    for start, end in pairwise(units["group"].to_numpy().searchsorted(np.arange(len(estimates[0].value) + 1))):
        products = matrix[start:end].T @ matrix[start:end]
        correlation = np.nan_to_num(products / np.sqrt(np.outer(products.diagonal(), products.diagonal())), posinf=0)
        np.fill_diagonal(correlation, 1)
        yield correlation


_NO_TOTALS = pl.DataFrame(schema={"group": pl.UInt32, "unit": pl.UInt32, "total": pl.Float64, "model": pl.Int32})


def _totals(estimate: Estimate) -> Iterator[pl.DataFrame]:
    for piece, index in estimate.pieces:
        yield from (regrouped(each, index).select("group", "unit", "total") for each in _totals(piece))
    if estimate.deviations:
        yield estimate.deviations()
    elif estimate.influence:
        yield influence_of_units(estimate.influence)
