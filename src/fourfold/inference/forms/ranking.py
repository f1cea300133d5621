"""Intervals for the ranking metrics."""

from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np
import polars as pl
import scipy

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.data.sample import LABEL, Floats, undefined_with
from fourfold.inference.core.clusters import class_sizes
from fourfold.inference.core.distributions import Bounds, binomial, clopper_pearson, critical, deviate, simultaneous
from fourfold.inference.core.doubts import heavy_weights
from fourfold.inference.core.estimate import Estimate, Influence
from fourfold.inference.core.interval import Inference
from fourfold.inference.estimators.ranking import RankingEstimator, ValuedTopEstimator
from fourfold.inference.forms.envelope import Envelope
from fourfold.inference.forms.unseen import Unseen, WidenedForm, excess_of_negatives, unseen_share, unseen_weights
from fourfold.inference.notes import Note


class RankingForm(WidenedForm):
    """Student's interval on the logit, held to what exact binomial bounds allow."""

    def __init__(self, estimator: RankingEstimator) -> None:
        self.estimator, self.moments, self.definition = estimator, estimator.moments, estimator.definition

    @cached_property
    def _unseen(self) -> list[Unseen]:
        """A fraction of a randomly ranked row in each class; more where ties or strata make errors come in lumps."""
        estimator, heavier = self.estimator, unseen_weights(self.moments)
        sizes = class_sizes(self.moments) / heavier
        usual = tuning.UNSEEN_RANKED if self.definition.has_influence else tuning.UNSEEN_AT_A_CUT
        share = unseen_share(heavier, usual + tuning.UNSEEN_IF_TIED * estimator.tie_chance)
        distance, span = estimator.value - estimator.no_skill, estimator.range[1] - estimator.range[0]
        ranked = Unseen(
            -distance / sizes.min(axis=0),
            -distance * (share / (sizes + share)).sum(axis=0),
            (distance**2 + span**2 / 12) * (share / sizes**2).sum(axis=0),
        )
        if not estimator.sample.is_weighted:
            return [ranked]
        false_alarm = estimator.effect_of_false_alarm(excess_of_negatives(self.moments))
        return [ranked, Unseen.part(false_alarm, tuning.UNSEEN_FALSE_ALARM)]

    def unseen(self, _: Inference, /) -> list[Unseen]:
        return self._unseen

    def paired_allowance(self) -> Floats:
        # The jackknife allows for a heavy false alarm already.
        rows = self._unseen[:1] if self.definition.has_jackknife else self._unseen
        return np.asarray(sum(np.nan_to_num(row.variance) for row in rows))

    def paired(self, usual: Estimate, _: Estimate, reference: Estimate, /) -> Estimate | None:
        """A down-sampled negative near the top moves a precision far more than the slope at its weight suggests."""
        if not (self.definition.has_jackknife and usual.influence and usual.support and usual.sample.is_weighted):
            return None
        assert isinstance(reference.estimator, RankingEstimator)
        removed = usual.sample.per_row(np.nan_to_num(excess_of_negatives(self.moments)))
        mine, theirs = (
            partial(each.influence_of_rows, removed=removed) for each in (self.estimator, reference.estimator)
        )
        influence = replace(usual.influence, of_rows=cache(lambda corrected: mine(corrected) - theirs(corrected)))
        return replace(
            usual,
            influence=influence,
            support=replace(usual.support, fit_freedom=partial(_freedom_of_negatives, influence)),
        )

    def limits(self, of: Inference, z: Floats) -> Bounds:
        lower, upper = super().limits(of, z)
        if self.definition.is_maximum:
            row, factor = self._unseen[0], critical(simultaneous(z), of.spread.freedom)
            lower = np.minimum(
                lower, of.value + row.shift - factor * np.sqrt(of.spread.adjusted_error**2 + row.variance)
            )
        if of.spread.resampled and not self.definition.has_influence:
            lower, upper = self._at_a_chosen_cut(of, z, (lower, upper), of.spread.resampled.bias)
        return self._across_ties(of, self._as_trials(of, z, (lower, upper)), z)

    def _at_a_chosen_cut(self, of: Inference, z: Floats, bounds: Bounds, bias: Floats | float) -> Bounds:
        """Choosing the best threshold on the same rows biases the estimate, as it does the resamples."""
        (low, high), (lower, upper) = of.estimate.range, bounds
        # A cut near the edge of a large tie is not a share that slows down towards 1, as the logit supposes.
        upper = upper + self.estimator.tie_chance * np.maximum(of.value + of.reach(z) - upper, 0)
        if self.estimator.options.get("share") is not None:
            # A sample that is short of heavy positives cannot fill its top, and shows too small an error as well.
            further = of.value + tuning.TOP_SHARE_STRETCH * of.reach(z)
            upper = np.where((self.moments.weight_effect > tuning.UNEVEN_WEIGHTS) & (further > upper), further, upper)
        return np.maximum(lower - np.maximum(bias, 0), low), np.minimum(upper - np.minimum(bias, 0), high)

    def _as_trials(self, of: Inference, z: Floats, bounds: Bounds) -> Bounds:
        """Without variation to go by, as at an end of the range, independent trials still bound a share."""
        (low, high), (lower, upper) = of.estimate.range, bounds
        share = ((of.value - low) / (high - low)).clip(0, 1)
        is_end = np.minimum(share, 1 - share) < 1e-12
        share, is_flat = np.where(is_end, share.round(), share), is_end | (of.spread.error == 0)
        trials = np.where(is_flat | self.definition.counts_pairs, self._independent_trials(), np.nan)
        exact = clopper_pearson(trials * share, trials * (1 - share), scipy.special.ndtr(-z))
        least, most = (undefined_with(low + (high - low) * bound, trials) for bound in exact)
        lower, upper = np.where(is_flat, least, lower), np.where(is_flat, most, upper)
        if self.definition.counts_pairs:
            # No share of pairs varies more than a share of that many trials (Birnbaum and Klose).
            return np.where(lower < least, least, lower), np.where(upper > most, most, upper)
        return lower, upper

    def _independent_trials(self) -> Floats:
        sizes = class_sizes(self.moments) / unseen_weights(self.moments)
        trials = sizes.min(axis=0)
        if self.definition.trials:
            # The heavier class sets the weight of a row, since the class that is absent might have come up.
            row_weight = np.fmax(*np.divide(self.moments.by_class("mass"), sizes))
            trials = self.definition.trials(*sizes, row_weight, **self.estimator.options)
        return np.where(trials > 2 - 1e-9, trials, np.nan)

    def _across_ties(self, of: Inference, bounds: Bounds, z: Floats) -> Bounds:
        """A recall at a chosen threshold has the interval of every step that the threshold may truly fall on."""
        if not self.definition.jumps:
            return bounds
        steps, (positives, negatives) = self.estimator.steps, class_sizes(self.moments)
        given = (of.sample.per_row(np.broadcast_to(each, len(positives)).copy()) for each in (z, negatives))
        fall, rise = map(steps.per_group, self.definition.jumps(steps, *given, **self.estimator.options))
        worst, best = (of.value - fall).clip(0, 1), (of.value + rise).clip(0, 1)
        lower, upper = (
            binomial(positives * each, positives * (1 - each), z)[side] for side, each in enumerate((worst, best))
        )
        return np.minimum(bounds[0], lower), np.maximum(bounds[1], upper)


def _freedom_of_negatives(influence: Influence) -> Floats:
    """Satterthwaite's, since a few heavy negatives can make up most of the variance."""
    sample, square = influence.sample, pl.col("influence") ** 2
    rows = sample.rows.with_columns(influence=influence.of_rows(not sample.has("cluster")))
    fourth = (sample.squared(square) ** 2 / sample.count * ~LABEL).sum()
    found = sample.per_group(2 * sample.squared(square).sum() ** 2 / fourth, rows)
    return np.where(np.isnan(found), np.inf, found)


class ConstrainedForm(RankingForm):
    """The best rate within a limit on another can jump between samples, which resamples understate.

    So its interval is read from the band around the curve.
    """

    needs_error = False

    def limits(self, of: Inference, z: Floats) -> Bounds:
        sample, bounds = of.sample, [of.value, of.value]
        envelope = Envelope.of(sample)
        with_prevalence = self.definition.constrained_by == "prevalence" and not sample.has_fixed_classes
        # A large tie at the limit may fall on either side of it, which is a second way to err on the low side too.
        tail, tries = (
            scipy.special.ndtr(-z),
            (self.definition.tries, 1 + (self.estimator.tie_chance > tuning.LARGE_TIES)),
        )
        curves = (envelope.curves(deviate(tail / tries[side]), side, with_prevalence) for side in (0, 1))
        for side, recall, fpr, prevalence in chain(*curves):
            curve = {"tp": recall * prevalence, "fp": fpr * (1 - prevalence), "positives": prevalence}
            found = self.estimator.value_of(
                pl.DataFrame({"group": envelope.group, **curve, "negatives": 1 - prevalence})
            )
            is_unknown = np.bincount(envelope.group, np.isnan(recall + fpr + prevalence), sample.groups) > 0
            bounds[side] = (np.minimum, np.maximum)[side](bounds[side], np.where(is_unknown, np.nan, found))
        # Every curve can give the same end of the range, and yet a row that the sample lacks might not.
        unseen = (bounds[0] == bounds[1]) / (class_sizes(self.moments).min(axis=0) + 1)
        return np.maximum(bounds[0] - unseen, 0), np.minimum(bounds[1] + unseen, 1)


class ValuedTopForm(RankingForm):
    """The binomial interval for as many trials as would give its error, or for the effective rows if fewer."""

    estimator: ValuedTopEstimator

    def limits(self, of: Inference, z: Floats) -> Bounds:
        share, spread = of.value.clip(0, 1), of.spread
        implied = np.where(spread.error > 0, share * (1 - share) / spread.adjusted_error**2, spread.clusters.count)
        trials = np.fmin(implied, self.estimator.shared_rows[1])
        lower, upper = binomial(trials * share, trials * (1 - share), of.critical(z))
        return np.minimum(lower, of.value), np.maximum(upper, of.value)

    def paired_allowance(self) -> Floats:
        return np.asarray(super().paired_allowance() + 1 / self.estimator.shared_rows[1] ** 2)

    def doubts(self, of: Inference) -> list[Note]:
        return [*super().doubts(of), heavy_weights(*self.estimator.shared_rows, "high values")]
