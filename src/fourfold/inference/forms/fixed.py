"""Intervals where the classes were sampled apart, and weighted to a prevalence."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.counts.cells import IS_POSITIVE
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, SCORE, Floats, undefined_with
from fourfold.inference.core.clusters import class_sizes
from fourfold.inference.core.distributions import Bounds
from fourfold.inference.core.doubts import one_cluster
from fourfold.inference.core.estimate import Estimate, Influence
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.spread import variance_within_classes
from fourfold.inference.estimators.base import Estimator
from fourfold.inference.estimators.calibration import CalibrationEstimator
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.estimators.formulas import as_share, evaluated
from fourfold.inference.forms import proportions
from fourfold.inference.forms.counts import CountForm
from fourfold.inference.forms.unseen import Unseen
from fourfold.inference.notes import Note

_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]


def with_fixed_classes(estimate: Estimate) -> Estimate:
    """Every influence is centred within the classes by `spread_of`. Some families also need another form."""
    estimator = estimate.estimator
    assert estimator
    if estimator.definition.family in ("loss", "calibration"):
        return replace(estimate, form=_WithMisplacedRow(estimate.form, estimator))
    # What the classes are worth is not fixed by their sizes.
    if not isinstance(estimator, CountEstimator) or estimator.valued_by:
        return estimate
    influence, support, share = estimator.influence(), estimator.support(), as_share(estimator.metric)
    is_given = estimator.definition.needs == "label"
    if is_given:
        # Of the influence on the prevalence itself, only rounding would be left.
        influence = replace(influence, of_rows=lambda _: np.zeros(estimate.sample.rows.height))
    is_of_one_class = share is not None and len(set(IS_POSITIVE[share.hits | share.misses])) == 1
    if not is_of_one_class:
        support = replace(support, subsets=lambda: [(estimate.moments, LABEL), (estimate.moments, ~LABEL)])
    return replace(
        estimate,
        influence=influence,
        support=support,
        form=_FixedCountForm(estimator, influence, is_of_one_class),
        notes=lambda: [*estimate.notes(), Note(is_given & ~np.isnan(estimate.value), "As given, and not measured.")],
    )


class _FixedCountForm(CountForm):
    """Only recall and specificity are uncertain."""

    def __init__(self, estimator: CountEstimator, influence: Influence, is_of_one_class: bool) -> None:
        super().__init__(estimator)
        self._influence, self._is_of_one_class = influence, is_of_one_class

    @cached_property
    def independent_variance(self) -> Floats:
        return variance_within_classes(self.estimator.moments, self._influence)

    def limits(self, of: Inference, z: Floats) -> Bounds:
        """The extremes of the formula over the pairs of rates that a score test accepts, which lie within a circle."""
        if self._is_of_one_class:
            return super().limits(of, z)
        cells = self.estimator.cells
        recall, fpr = (
            proportions.moved(proportions.trials(cells, share, self.inflation(of)), of.critical(z))(way(_ANGLES))
            for share, way in zip(proportions.FACTORS[:2], (np.cos, np.sin), strict=True)
        )
        positives, negatives = self.estimator.moments.by_class("mass")
        mass = np.array([positives * recall, negatives * fpr, positives * (1 - recall), negatives * (1 - fpr)])
        found = evaluated(self.metric, mass.reshape(4, -1), np.tile(cells.threshold, len(_ANGLES))).reshape(
            recall.shape
        )
        lower, upper = np.fmin.reduce(found), np.fmax.reduce(found)
        return self._unbounded(
            np.fmin(lower, undefined_with(of.value, lower)), np.fmax(upper, undefined_with(of.value, upper))
        )

    def doubts(self, of: Inference) -> list[Note]:
        if self._is_of_one_class:
            return super().doubts(of)
        return [one_cluster(of.spread.clusters.count), *proportions.doubts(self.estimator.cells, None)]


class _WithMisplacedRow(IntervalForm):
    """A hundred controls stand for thousands, and may lack the few that score like a case."""

    def __init__(self, usual: IntervalForm, estimator: Estimator) -> None:
        self._usual, self._estimator = usual, estimator

    def _step(self, deviations: float) -> Floats:
        """How far the value moves by a row of the heavier class that scores so far beyond the mean of the other."""
        estimator, sample = self._estimator, self._estimator.sample
        positive, negative = np.divide(estimator.moments.by_class("mass"), class_sizes(estimator.moments))
        rows = sample.rows.select("group", "label", "score", "mass", count=sample.count)
        others = rows.filter(sample.per_row(pl.Series(positive <= negative)) == LABEL)
        mean, square = (sample.per_group(sample.weighted(SCORE**n).sum() / sample.mass.sum(), others) for n in (1, 2))
        score = mean + deviations * np.sign(negative - positive) * np.sqrt(np.maximum(square - mean**2, 0))
        score = score.clip(*(sample.per_group(end, others) for end in (SCORE.min(), SCORE.max())))
        added = {"label": positive > negative, "score": score, "mass": np.abs(positive - negative), "count": 1}
        more = pl.concat([rows, sample.each_group().with_columns(**added)], how="vertical_relaxed")
        return np.nan_to_num(
            type(estimator)(estimator.metric, Moments(sample.with_rows(more), 1)).value - estimator.value
        )

    @cached_property
    def _misplaced(self) -> Unseen:
        return Unseen.part(self._step(1), tuning.UNSEEN_MISPLACED)

    def limits(self, of: Inference, z: Floats) -> Bounds:
        bounds, ends = self._usual.limits(of, z), self._usual.ends(of.estimate)
        lower, upper = self._misplaced.widened(bounds, of.value, of.spread.adjusted_error, of.critical(z), ends)
        # A sample without such rows also shows too little of the noise.
        noise = self._estimator.noise if isinstance(self._estimator, CalibrationEstimator) else None
        return np.maximum(lower - noise.floor / 2, 0) if noise else lower, upper

    @cached_property
    def _disputed(self) -> Floats:
        """Two models differ most on the rows that one of them is surest of."""
        return tuning.UNSEEN_MISPLACED_IF_PAIRED * self._step(3) ** 2

    def paired_allowance(self) -> Floats:
        return np.asarray(self._usual.paired_allowance() + self._disputed)
