"""The published methods as they stand, with no allowance, so that a paper can cite them."""

from dataclasses import replace

import numpy as np

from fourfold.counts.cells import IS_FLAGGED
from fourfold.data.sample import Floats, Mask
from fourfold.inference.core.distributions import Bounds, critical, two_sided_p, wilson
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference, IntervalForm
from fourfold.inference.core.spread import bessel_factor
from fourfold.inference.estimators.counts import CountEstimator
from fourfold.inference.estimators.formulas import as_share, is_rate
from fourfold.inference.forms.paired import PairedForm
from fourfold.inference.notes import Note


def textbook(usual: Inference) -> Inference:
    """The same estimate and standard error. The reasons to doubt the usual interval hold for this one too."""
    if usual.estimate.pieces:
        return Inference(usual.estimate, replace(usual.spread, parts=list(map(textbook, usual.spread.parts))))
    return Inference(replace(usual.estimate, form=_TextbookForm(usual)), usual.spread)


def _as_trials(estimate: Estimate) -> tuple[Floats, Floats]:
    """The hits and the misses of a plain rate of independent, equally weighted rows. NaN for anything else."""
    estimator, nothing = estimate.estimator, np.full_like(estimate.value, np.nan)
    if (
        not isinstance(estimator, CountEstimator)
        or estimate.sample.has("cluster")
        or not (share := as_share(estimator.metric))
    ):
        return nothing, nothing
    cells = estimator.cells
    hits, misses = cells.count[share.hits].sum(axis=0), cells.count[share.misses].sum(axis=0)
    # A metric such as F1 is only a function of a rate.
    is_a_rate = is_rate(estimator.metric) & np.isclose(cells.effective_rows(share.hits | share.misses), hits + misses)
    return np.where(is_a_rate, hits, np.nan), misses


class _TextbookForm(IntervalForm):
    def __init__(self, usual: Inference) -> None:
        self._usual, self._form = usual, usual.estimate.form
        self._freedom = self._form.textbook_freedom(usual)

    def bounds(self, of: Inference, z: Floats) -> Bounds:
        estimate, error = of.estimate, of.spread.error
        reach = np.where(error > 0, critical(z, self._freedom) * error, np.nan)
        lower, upper = of.value - reach, of.value + reach
        if estimate.estimator and estimate.estimator.definition.counts_pairs:
            return lower.clip(*estimate.range), upper.clip(*estimate.range)
        hits, misses = _as_trials(estimate)
        is_a_rate: Mask = ~np.isnan(hits + of.value)
        return np.where(is_a_rate, wilson(hits, misses, -z), lower), np.where(is_a_rate, wilson(hits, misses, z), upper)

    def p_value(self, of: Inference, _: Floats, /) -> Floats:
        variance = of.spread.error**2
        if isinstance(self._form, PairedForm) and _has_fixed_rows(model := self._form.sides[0]):
            # McNemar's test takes the variance that the disagreements would have if the models were equally good.
            trials = np.add(*_as_trials(model))
            if_equal = variance / bessel_factor(model.moments) + of.value**2 / trials
            variance = np.where(np.isnan(trials), variance, if_equal)
        return two_sided_p(np.where(variance > 0, of.value / np.sqrt(variance), np.nan), self._freedom)

    def doubts(self, _: Inference) -> list[Note]:
        return self._usual.doubts()

    def why_none(self, of: Inference, /) -> list[Note]:
        is_flat = Note(of.spread.error == 0, "No interval: these rows show no variation, so it would have no width.")
        return [is_flat, *self._form.why_none(self._usual)]


def _has_fixed_rows(estimate: Estimate) -> bool:
    """Whether it is a rate among rows that no decision chooses, so that two models have the same trials."""
    share = as_share(estimate.estimator.metric) if isinstance(estimate.estimator, CountEstimator) else None
    return share is not None and np.array_equal(
        *((share.hits | share.misses)[side] for side in (IS_FLAGGED, ~IS_FLAGGED))
    )
