"""What the estimators of all families share."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.chosen import CHOSE_THRESHOLD
from fourfold.data.sample import LABEL, SCORE, Floats, Sample
from fourfold.inference.core.estimate import Influence, Support, finite
from fourfold.inference.notes import Note, doubt, first_that_applies, only, undefined
from fourfold.metrics.declaration import Metric, attainable, definition_of, own_options, shared_options


class Estimator(ABC):
    """One metric on one sample. Making it only requests its sums, so that those of several share one pass."""

    # See `Influence.correction`.
    correction: ClassVar[Literal["included", "overall", "per class"]] = "per class"
    # Whether it follows from the moments alone, so that those of groups can be added up.
    is_additive = False
    # Estimators that give this the same value can share the rows of a bootstrap.
    pooling = "scores"

    def __init__(self, metric: Metric[...], moments: Moments) -> None:
        self.metric, self.moments, self.range = metric, moments, attainable(metric)
        self.definition, self.options = definition_of(metric), own_options(metric)

    @property
    def sample(self) -> Sample:
        return self.moments.sample

    @cached_property
    def value(self) -> Floats:
        return finite(self._value())

    @abstractmethod
    def _value(self) -> Floats: ...

    @abstractmethod
    def influence_of_rows(self, is_corrected: bool, /) -> Floats:
        """See `Influence.of_rows`."""

    def influence(self) -> Influence:
        return Influence(self.sample, self.influence_of_rows, self.correction)

    def support(self) -> Support:
        return Support(lambda: [(self.moments, LABEL), (self.moments, ~LABEL)], self.row_freedom)

    def row_freedom(self, usual: Floats, /) -> Floats:
        return usual

    def notes(self) -> list[Note]:
        is_undefined = np.isnan(self.value)
        causes = [*self.why_undefined(), undefined(True, "Undefined for these counts.")] if is_undefined.any() else []
        return first_that_applies(is_undefined, causes) + only([*self.caveats(), *self._optimism()], ~is_undefined)

    def _optimism(self) -> list[Note]:
        uses_it = (
            self.definition.family == "threshold" and self.definition.needs != "label" and self.definition.reads_label
        )
        if not (uses_it and self.sample.has(CHOSE_THRESHOLD) and shared_options(self.metric).get("threshold") is None):
            return []
        is_tuned = self.sample.per_group(pl.col(CHOSE_THRESHOLD).any()) > 0
        return [doubt(is_tuned, "the threshold was chosen on these rows, which flatters the estimate")]

    def why_undefined(self) -> list[Note]:
        """Possible causes, the likeliest first."""
        positives, negatives = self.moments.by_class("count")
        return [
            undefined(positives == 0, "Undefined: no positives."),
            undefined(negatives == 0, "Undefined: no negatives."),
        ]

    def caveats(self) -> list[Note]:
        return [Note(self.sample.is_pooled, "Approximate: nearby scores were pooled.")]

    @cached_property
    def no_skill(self) -> Floats:
        declared = self.definition.no_skill
        return np.asarray(declared(self.moments.prevalence, **self.options)) if declared else self.without_skill()

    def without_skill(self) -> Floats:
        """Where the metric does not declare it."""
        return np.full(self.sample.groups, np.nan)

    def pooling_error(self) -> Floats:
        return np.zeros(self.sample.groups)

    def resampled_columns(self) -> dict[str, pl.Expr]:
        """All that the metric needs to know of a row besides its label, as coarse as leaves the metric unchanged."""
        pooled = [name for name in self.sample.rows.columns if name.startswith("pooled ")]
        return {"score": SCORE} | {name: pl.col(name) for name in pooled}
