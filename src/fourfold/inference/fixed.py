"""Formulas of the four counts where the classes were sampled apart: only recall and specificity are uncertain."""

from functools import cached_property

import numpy as np
import polars as pl

from fourfold.counts.cells import IS_POSITIVE
from fourfold.data.sample import LABEL, Floats
from fourfold.inference import proportions
from fourfold.inference.counted import CountEstimate
from fourfold.inference.doubts import Doubt
from fourfold.inference.formulas import as_share, evaluated
from fourfold.inference.intervals import Bounds, critical
from fourfold.inference.notes import Note

_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]


class FixedCountEstimate(CountEstimate):
    @cached_property
    def _variance(self) -> Floats:
        return self.variance_within_classes()

    def influence(self) -> Floats:
        # Of the prevalence itself, only rounding would be left.
        return super().influence() * (self.definition.needs != "label")

    @property
    def _is_of_one_class(self) -> bool:
        share = as_share(self.metric)
        return share is not None and len(set(IS_POSITIVE[share.hits | share.misses])) == 1

    def _bounds(self, z: Floats) -> Bounds:
        """The extremes of the formula over the pairs of rates that a score test accepts, which lie within a circle."""
        if self._is_of_one_class:
            return super()._bounds(z)
        cells, deviate = self.cells, critical(z, self.freedom)
        recall, fpr = (
            proportions.moved(proportions.trials(cells, share, self.inflation()), deviate)(way(_ANGLES))
            for share, way in zip(proportions.FACTORS[:2], (np.cos, np.sin), strict=True)
        )
        positives, negatives = self.moments.by_class("mass")
        mass = np.array([positives * recall, negatives * fpr, positives * (1 - recall), negatives * (1 - fpr)])
        found = evaluated(self.metric, mass.reshape(4, -1), np.tile(cells.threshold, len(_ANGLES)))
        lower, upper = (extreme.reduce(found.reshape(recall.shape)) for extreme in (np.fmin, np.fmax))
        lower, upper = np.fmin(lower, self.value + 0 * lower), np.fmax(upper, self.value + 0 * upper)
        return np.where(self._infinity < 0, -np.inf, lower), np.where(self._infinity > 0, np.inf, upper)

    def informing_rows(self) -> list[pl.Expr]:
        return super().informing_rows() if self._is_of_one_class else [LABEL, ~LABEL]

    def _few_rows(self) -> list[Doubt]:
        return super()._few_rows() if self._is_of_one_class else proportions.doubts(self.cells, None)

    def caveats(self) -> list[Note]:
        return [*super().caveats(), (self.definition.needs == "label", "As given, and not measured.")]
