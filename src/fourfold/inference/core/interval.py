"""An estimate with its spread, and the form that turns the two into an interval."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np
import scipy

from fourfold.data.sample import Floats, Mask, Memo, Sample, undefined_with
from fourfold.errors import Message
from fourfold.inference.core.distributions import Bounds, critical
from fourfold.inference.core.doubts import one_cluster, thin_classes
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.links import Link
from fourfold.inference.core.spread import Spread
from fourfold.inference.notes import Note, any_applies, first_that_applies, only


@dataclass(frozen=True, eq=False)
class Inference:
    """What a table reads: an estimate, and how uncertain it is."""

    estimate: Estimate
    spread: Spread
    memo: Memo = field(default_factory=Memo, repr=False)

    @property
    def value(self) -> Floats:
        return self.estimate.value

    @property
    def sample(self) -> Sample:
        return self.estimate.sample

    def bounds(self, z: Floats) -> Bounds:
        """The interval that leaves, on each side, what a normal distribution leaves beyond `z`."""
        # A gap asks twice in a row, for the segment and for its reference.
        if not np.array_equal(self.memo.get("z", ()), z):
            self.memo.update(z=z, bounds=self.estimate.form.bounds(self, z))
        return cast(Bounds, self.memo["bounds"])

    def critical(self, z: Floats) -> Floats:
        return critical(z, self.spread.freedom)

    def reach(self, z: Floats) -> Floats:
        """Half the width of Student's interval."""
        return np.where(self.spread.error > 0, self.critical(z) * self.spread.adjusted_error, np.nan)

    def p_value(self, z: Floats) -> Floats:
        """Of a contrast: two-sided, that its sides do not differ. It agrees with the interval at `z`."""
        return self.estimate.form.p_value(self, z)

    def doubts(self) -> list[Note]:
        return self.memo.recall("doubts", lambda: self.estimate.form.doubts(self))

    @property
    def is_doubtful(self) -> Mask:
        return any_applies(self.doubts(), len(self.value))

    def notes(self, lower: Floats) -> list[Note]:
        """On the estimate, and on the interval that has this lower bound."""
        return [*self.estimate.notes(), *self.estimate.form.notes(self, lower)]


class IntervalForm:
    """Student's interval on the estimate's link. Each subclass knows better for one kind of estimate."""

    # Whether the interval is built from a standard error at all.
    needs_error = True
    # Why there is no interval, for an estimate that has no influence and cannot be resampled either.
    excuse: Message | None = None

    def bounds(self, of: Inference, z: Floats) -> Bounds:
        """The `limits`, wherever an honest interval exists."""
        lower, upper = limits = self.limits(of, z)
        has_method = not (self.needs_error and of.spread.resampled and of.spread.resampled.excuse)
        is_honest = has_method & self.has_place(of) & ~np.isnan(lower) & ~np.isnan(upper)
        is_honest &= of.estimate.moments.clusters > 1
        lower, upper = np.where(of.estimate.where_trivial(), 0, np.where(is_honest, limits, np.nan))
        return lower, upper

    def limits(self, of: Inference, z: Floats) -> Bounds:
        return Link(*self.ends(of.estimate)).interval(of.value, of.reach(z))

    def ends(self, estimate: Estimate) -> tuple[float | Floats, float]:
        return estimate.range

    def has_place(self, of: Inference) -> Mask:
        """Where the value lies somewhere, if only at infinity."""
        return ~np.isnan(of.value)

    def doubts(self, of: Inference) -> list[Note]:
        moments = of.estimate.moments
        return [
            one_cluster(of.spread.clusters.count),
            *thin_classes(moments.by_class("count"), moments.effective_classes),
        ]

    def notes(self, of: Inference, lower: Floats) -> list[Note]:
        resampled = of.spread.resampled
        excuse = resampled.excuse if resampled and self.needs_error else None
        causes = [Note(True, excuse)] if excuse else self.why_none(of)
        absent = first_that_applies(np.isnan(lower) & ~np.isnan(of.value), causes)
        return [*absent, *only(of.doubts(), ~np.isnan(lower)), *(resampled.notes if resampled else ())]

    def why_none(self, of: Inference, /) -> list[Note]:
        """Possible causes of a missing interval, the likeliest first."""
        return [
            Note(of.estimate.moments.clusters < 2, "No interval: there is only one cluster."),
            Note(of.spread.row_freedom < 1 - 1e-9, "No interval: too few rows, or too few of one class."),
            Note(True, "No interval: these rows show no variation to estimate one from."),
        ]

    def p_value(self, of: Inference, z: Floats, /) -> Floats:
        """Where the interval just reaches the value of no difference, which is zero."""
        return inverted_p(of, z, 0.0)

    def textbook_freedom(self, of: Inference, /) -> Floats:
        """The degrees of freedom of the published method: infinite for independent rows."""
        return of.estimate.moments.clusters - 1

    # What contrasts ask of their sides.

    def paired(self, _difference: Estimate, _model: Estimate, _reference: Estimate, /) -> Estimate | None:
        """The difference between two such estimates on the same rows, if it needs another form than the usual."""
        return None

    def paired_allowance(self) -> Floats | float:
        """A variance for unseen rows, on which another model may do much better or worse."""
        return 0.0

    def flips(self) -> Floats | None:
        """How far the value moves when the decision on one positive changes, and on one negative."""
        return None

    def power_sums(self) -> Floats | None:
        """The count and the first three power sums, if it is a mean over independent rows of equal weight."""
        return None


_DEVIATES = np.array([0.5, 1, 1.5, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 16, 24, 36])


def inverted_p(contrast: Inference, shown: Floats, null: float) -> Floats:
    """The level at which the interval just reaches `null`, by interpolation. It agrees with the interval at `shown`."""
    margin, last = np.abs(contrast.value - null), 0.0
    crossing = np.where(margin == 0, 0, np.nan)
    reached = np.full_like(margin, np.nan)
    for z in np.unique(np.append(_DEVIATES, shown)):
        lower, upper = contrast.bounds(np.asarray(z))
        left = np.where(contrast.value > null, lower - null, null - upper)
        is_crossing = np.isnan(crossing) & (left <= 0)
        crossing = np.where(is_crossing, last + (z - last) * margin / (margin - left), crossing)
        reached = np.where(left > 0, z, reached)
        if not (np.isnan(crossing) & (left > 0)).any():
            break
        margin, last = left, z
    return undefined_with(2 * scipy.special.ndtr(-np.where(np.isnan(crossing), reached, crossing)), contrast.value)
