"""How the independent units, rows or clusters, move a value that rests on a fitted curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from fourfold.data.sample import Floats, floats
from fourfold.inference.labels.completion import Completion
from fourfold.inference.labels.curves import quadratic

_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class CurveInfluence:
    """That of each row on its own group's value, and through the model's curve on every group's."""

    rows: Floats
    # A group's value moves with a unit by the product of their rows of these.
    loadings: Floats
    scores: Floats

    @classmethod
    def of_rows(cls, rows: Floats, completion: Completion) -> "CurveInfluence":
        """With none through the model's curve."""
        return cls(rows, np.empty((completion.whole.groups, 0)), np.empty((completion.units[0].max() + 1, 0)))

    def __sub__(self, other: "CurveInfluence") -> "CurveInfluence":
        loadings, scores = np.hstack([self.loadings, -other.loadings]), np.hstack([self.scores, other.scores])
        return CurveInfluence(self.rows - other.rows, loadings, scores)

    def _by_unit(self, completion: Completion) -> Any:
        """A sparse row for each group, with a column for each unit."""
        unit, size = completion.units
        entries = self.rows * size, (completion.whole.rows["group"].to_numpy(), unit)
        return scipy.sparse.csr_array(entries, (len(self.loadings), len(self.scores)))

    def variance(self, completion: Completion) -> Floats:
        own = self._by_unit(completion)
        shared = 2 * ((own @ self.scores) * self.loadings).sum(axis=1)
        variance = own.power(2).sum(axis=1) + shared + quadratic(self.loadings, self.scores.T @ self.scores)
        return np.asarray(np.maximum(variance, 0) / (1 - 1 / completion.clusters))

    def dominant_step(self, completion: Completion) -> Floats:
        """How far one of the units that dominate the variance moves the value: the third moment over the second."""
        # A row that stands for n has √n times their influence, but only n times the cube of it.
        whole, factor = completion.whole, np.ones(len(self.scores))
        if not whole.has("cluster"):
            factor = floats(whole.rows.with_columns(usual=whole.usual_weight)["usual"]) / completion.units[1]
        cubes = self._by_unit(completion).power(3) @ factor
        # Only units with a label have scores, and only groups that borrow have loadings.
        used = self.scores.any(axis=1) & self.loadings.any()
        scores, factor = self.scores[used], factor[used]
        for groups in np.array_split(np.arange(len(cubes)), 1 + len(cubes) * len(scores) // _CELLS_AT_ONCE):
            cubes[groups] += factor @ (scores @ self.loadings[groups].T) ** 3
        return np.asarray(cubes / self.variance(completion))
