"""The smooth calibration curve at a sample's own rows, and how uncertain it is."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from fourfold.data.groups import number_groups
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, Sample, floats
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
    def basis(self) -> Floats:
        return spline_of(self.sample).basis(self.column(position(self.sample.scoring, SCORE)), self.group)

    @cached_property
    def chance(self) -> Floats:
        return spline_of(self.sample).chance(self.column(position(self.sample.scoring, SCORE)), self.group)

    @cached_property
    def _mass(self) -> Floats:
        return self.column(self.sample.mass)

    def total(self, values: Floats | float) -> Floats:
        return np.asarray(np.bincount(self.group, self._mass * values, self.sample.groups), np.float64)

    def mean(self, values: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.total(values) / self.total(1)

    def influence(self, slopes: Floats) -> Floats:
        """Each row's influence, through the fit, on a sum that moves by `slopes` with the chance of each row."""
        gradient = np.column_stack([self.total(slopes * self.chance * (1 - self.chance) * term) for term in self.basis])
        direction = np.einsum("gij,gj->gi", spline_of(self.sample).inverse, gradient)
        return np.asarray(np.einsum("tn,nt->n", self.basis, direction[self.group]) * (self.column(LABEL) - self.chance))

    def logit_error(self, basis: Floats, group: Indices) -> Floats:
        """The standard error of the curve's logit, at the positions that have this basis."""
        variances = [
            sum(each[group, i, j] * basis[i] * basis[j] for i in range(TERMS) for j in range(TERMS))
            for each in self._covariances
        ]
        return np.asarray(np.sqrt(np.max(variances, axis=0).clip(0)))

    @cached_property
    def _covariances(self) -> list[Floats]:
        """That of the model, then the sandwich, which allows for weights and clusters but fails with few events."""
        sample, inverse = self.sample, spline_of(self.sample).inverse
        if not (sample.is_weighted or sample.has("cluster")):
            return [inverse]
        label, chance, square = self.column(LABEL), self.chance, self.column(sample.square)
        # A row's weight may go with its class, as when negatives are down-sampled.
        count = self.column(sample.count) / self._mass
        with np.errstate(invalid="ignore"):
            positive, negative = (
                np.nan_to_num(self.total(each) / self.total(each * count), nan=1)[self.group]
                for each in (label, 1 - label)
            )
        relative = square / np.where(label, positive, negative)
        expected = relative * chance * (1 - chance) * ((1 - chance) * positive + chance * negative)
        scores, group = self.basis * (label - chance) * np.sqrt(square), self.group
        if sample.has("cluster"):
            numbers, keys = number_groups(sample.rows, ["group", "cluster"])
            cluster, group = sample.rows.select(numbers).to_series().to_numpy(), keys["group"].to_numpy()
            scores = np.stack([np.bincount(cluster, term * (label - chance) * self._mass) for term in self.basis])
        fillings = (self._products(self.basis * np.sqrt(expected), self.group), self._products(scores, group))
        return [inverse @ each @ inverse for each in fillings]

    def _products(self, terms: Floats, group: Indices) -> Floats:
        sums = np.empty((self.sample.groups, TERMS, TERMS))
        for i, j in combinations_with_replacement(range(TERMS), 2):
            sums[:, i, j] = sums[:, j, i] = np.bincount(group, terms[i] * terms[j], self.sample.groups)
        return sums
