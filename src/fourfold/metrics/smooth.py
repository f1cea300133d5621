"""The smooth calibration curve at a sample's own rows, and how uncertain it is."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.data.groups import number_groups
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, Mask, Sample, floats, sum_by_index
from fourfold.metrics.spline import TERMS, position, spline_of


@dataclass(frozen=True, eq=False)
class Smooth:
    sample: Sample

    @classmethod
    def of(cls, sample: Sample) -> "Smooth":
        return sample.memo.recall("smooth", lambda: cls(sample))

    def column(self, value: pl.Expr) -> Floats:
        return floats(self.sample.rows.select(value).to_series())

    @cached_property
    def group(self) -> Indices:
        return self.sample.rows["group"].to_numpy().astype(np.intp)

    @cached_property
    def _position(self) -> Floats:
        return self.column(position(self.sample.scoring, SCORE))

    @cached_property
    def _is_certain(self) -> Mask:
        return np.isinf(self._position)

    @cached_property
    def basis(self) -> Floats:
        basis = spline_of(self.sample).basis(self._position, self.group)
        basis[:, self._is_certain] = 0
        return basis

    @cached_property
    def chance(self) -> Floats:
        """The rows at 0 are not on the curve, and get their own share of positives. So do those at 1."""
        chance, certain = spline_of(self.sample).chance(self._position, self.group), self._is_certain
        end, mass = 2 * self.group[certain] + (self._position[certain] > 0), self._mass[certain]
        chance[certain] = np.bincount(end, mass * self.column(LABEL)[certain])[end] / np.bincount(end, mass)[end]
        return chance

    @cached_property
    def _mass(self) -> Floats:
        return self.column(self.sample.mass)

    def total(self, values: Floats | float) -> Floats:
        return sum_by_index(self.group, self._mass * values, self.sample.groups)

    def mean(self, values: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.total(values) / self.total(1)

    def influence(self, slopes: Floats) -> Floats:
        """Each row's influence, through the fit, on a sum that moves by `slopes` with the chance of each row."""
        gradient = np.column_stack([self.total(slopes * self.chance * (1 - self.chance) * term) for term in self.basis])
        direction = np.einsum("gij,gj->gi", spline_of(self.sample).inverse, gradient)
        through_fit = np.einsum("tn,nt->n", self.basis, direction[self.group])
        return np.asarray(np.where(self._is_certain, slopes, through_fit) * (self.column(LABEL) - self.chance))

    def logit_error(self, basis: Floats, group: Indices) -> Floats:
        """The standard error of the curve's logit, at the positions that have this basis."""
        return np.asarray(np.max([_error(each, basis, group) for each in self._covariances], axis=0))

    def noise(self) -> Floats:
        """The standard error that the curve would have at each row, if the probabilities were right."""
        chance = self.column(self.sample.probability)
        error = chance * (1 - chance) * _error(self._expected_covariance(chance), self.basis, self.group)
        if not self.sample.has("cluster"):
            return error
        return np.maximum(error, self.chance * (1 - self.chance) * self.logit_error(self.basis, self.group))

    @cached_property
    def _covariances(self) -> list[Floats]:
        """That of the model, then the sandwich, which allows for weights and clusters but fails with few events."""
        sample, inverse = self.sample, spline_of(self.sample).inverse
        if not (sample.is_weighted or sample.has("cluster")):
            return [inverse]
        scores, group = self.basis * (self.column(LABEL) - self.chance), self.group
        if sample.has("cluster"):
            numbers, keys = number_groups(sample.rows, ["group", "cluster"])
            cluster, group = sample.rows.select(numbers).to_series().to_numpy(), keys["group"].to_numpy()
            scores = np.stack([np.bincount(cluster, term * self._mass) for term in scores])
        else:
            scores *= np.sqrt(self.column(sample.square))
        model = self._expected_covariance(self.chance) if sample.is_weighted else inverse
        return [model, inverse @ self._products(scores, group) @ inverse]

    def _expected_covariance(self, chance: Floats) -> Floats:
        """Of the coefficients, if each row were positive with that chance."""
        label, spread = self.column(LABEL), chance * (1 - chance)
        information = self._products(self.basis * np.sqrt(self._mass * spread), self.group)
        inverse = replace(spline_of(self.sample), information=information).inverse
        if not self.sample.is_weighted:
            return inverse
        # A weight may go with the class, as when negatives are down-sampled. Rows where the classes meet show that.
        count = self.column(self.sample.count) / self._mass
        with np.errstate(invalid="ignore"):
            positive, negative = (
                np.nan_to_num(self.total(each) / self.total(each * count), nan=1)[self.group]
                for each in (label * (1 - chance), (1 - label) * chance)
            )
        relative = self.column(self.sample.square) / np.where(label, positive, negative)
        variance = relative * spread * ((1 - chance) * positive + chance * negative)
        return np.asarray(inverse @ self._products(self.basis * np.sqrt(variance), self.group) @ inverse)

    def _products(self, terms: Floats, group: Indices) -> Floats:
        sums = np.empty((self.sample.groups, TERMS, TERMS))
        for i, j in combinations_with_replacement(range(TERMS), 2):
            sums[:, i, j] = sums[:, j, i] = np.bincount(group, terms[i] * terms[j], self.sample.groups)
        return sums


def _error(covariance: Floats, basis: Floats, group: Indices) -> Floats:
    pairs = combinations_with_replacement(range(TERMS), 2)
    variance = sum((1 + (i != j)) * covariance[:, i, j][group] * basis[i] * basis[j] for i, j in pairs)
    return np.asarray(np.sqrt(np.maximum(variance, 0)))
