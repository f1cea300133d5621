"""A sample in which each row without a label counts as part of a positive and part of a negative."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.groups import number_groups
from fourfold.data.sample import AMOUNTS, SCORE, Floats, Indices, Mask, Sample, floats, sum_by_index
from fourfold.inference.core.clusters import class_sizes
from fourfold.inference.labels.bins import ScoreBins
from fourfold.inference.labels.curves import Curves, deviance, halves


@dataclass(frozen=True)
class CurveAssignment:
    """Which bins of a sample get their chance of a positive from these curves."""

    curves: Curves
    # For each bin: where it is among those of the curves, and whether its unlabelled rows get their chance there.
    bin_index: Indices
    applies: Mask

    @property
    def chance(self) -> Floats:
        return self.curves.chance[self.bin_index]

    @cached_property
    def basis(self) -> Floats:
        return self.curves.basis[:, self.bin_index]


class Completion:
    """`whole` has null for a missing label. Only its groups that have such rows are completed.

    With classes, a score means something else in each. So no group borrows a curve, and the rows that pick a class
    have their own. Then all groups are completed, since an average needs them all.
    """

    def __init__(self, whole: Sample) -> None:
        self.whole = whole
        # The groups of the bins are those that can have a curve: the strata, if there are any.
        # A proxy's level, or an abstention, changes what a score means. So only strata of one kind share a curve.
        strata, keys, kinds = whole, whole.each_group(), [*filter(whole.has, ("proxy", "answered"))]
        if apart := [*filter(whole.has, ["stratum"]), *kinds]:
            numbers, keys = number_groups(whole.rows, ["group", *apart])
            strata = whole.regrouped(numbers, keys.height)
        self._owner, self.kind = keys["group"].to_numpy().astype(np.intp), _numbered(keys, kinds)
        siblings = _numbered(keys, [key for key in keys.columns if key not in kinds])
        self.bins, self.bin_index = bins, _ = ScoreBins.of(strata)
        unlabelled, labels = bins.total(bins.count[2]), bins.total(bins.labels)
        may_share = not whole.has("class")
        self.lacks_some = (self.total(bins.count[2]) > 0) | (not may_share)
        pooled, of_bin = bins.pooled(self.kind)
        jump = self._jump()
        common = Curves(pooled, np.ones(pooled.groups, bool), jump)
        chance = common.chance[of_bin]
        p = np.exp(-deviance(bins, chance) / self._cluster_effect(chance) / 2)
        is_apart = (p < tuning.CONTRADICTION) & (np.bincount(self.kind)[self.kind] > 1)
        self.is_suspect = (p < tuning.SUSPICION)[bins.group]
        # Then there is no one curve to lend.
        self.groups_disagree = bool((p * (labels > 0).sum() < tuning.CONTRADICTION)[is_apart].any())
        # Counting the labels of each class instead would choose the curve by the outcome that it is to estimate.
        counts = (labels, *(bins.total(bins.labels * share) for share in (chance, 1 - chance)))
        all_labels, *expected = (np.bincount(siblings, each)[siblings] for each in counts)
        is_enough = (all_labels >= tuning.ENOUGH_LABELS) & (np.minimum(*expected) >= tuning.ENOUGH_OF_A_CLASS)
        is_alone = labels == np.bincount(self.kind, labels)[self.kind]
        has_own = (unlabelled > 0) & (is_enough | is_apart | is_alone | (not may_share)) & (labels > 0)
        may_borrow = ~is_apart[bins.group] & ~pooled.is_unreached[of_bin]
        borrows = (~has_own[bins.group] | (bins.is_unreached & may_borrow)) & may_share
        self.own = CurveAssignment(Curves(bins, has_own, jump), np.arange(len(of_bin)), ~borrows)
        self.common = CurveAssignment(common, of_bin, borrows)
        self.chance = np.where(borrows, chance, self.own.chance)
        self.borrows = bins.total(bins.count[2] * borrows) > 0

    def _jump(self) -> float | None:
        """The position of the lowest flagged score, if there is a proxy and it goes with the model's decision.

        A judge that echoes the decision makes the chance jump there. With a term for that, the residuals sum to zero on
        each side of the threshold, so the four counts are unbiased whatever the curve's true form. The term costs some
        width, and whether it is needed shows in all the rows, with or without a label.
        """
        whole, scoring = self.whole, self.whole.scoring
        if not whole.has("proxy") or scoring.is_decision or not isinstance(scoring.threshold, float):
            return None
        level, is_flagged, count = (
            each.to_numpy() for each in whole.rows.select("proxy", flagged=scoring.flagged(SCORE), count=whole.count)
        )
        table = np.array([np.bincount(level, count * side) for side in (is_flagged, ~is_flagged)])
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        p = scipy.special.chdtrc(level.max(), 2 * scipy.special.kl_div(table, expected).sum())
        return float(self.bins.x[self.bin_index[is_flagged]].min()) if p < tuning.CONTRADICTION else None

    @classmethod
    def of(cls, whole: Sample) -> "Completion":
        # Each table can bring further columns, such as a metric's own thresholds.
        return whole.memo.recall(("completion", *whole.rows.columns), lambda: cls(whole))

    def of_strata(self, values: Floats) -> Floats:
        """For each group of the sample, the sum over its strata."""
        return sum_by_index(self._owner, values, self.whole.groups)

    def total(self, values: Floats) -> Floats:
        """Likewise over its bins."""
        return self.of_strata(self.bins.total(values))

    def per_bin(self, of_groups: Mask) -> Mask:
        return np.asarray(of_groups[self._owner[self.bins.group]])

    @property
    def has_labels_of(self) -> tuple[Mask, Mask]:
        """For each group, whether any label that it can use is positive, and whether any is negative."""
        counts = (self.total(each) for each in self.bins.count[:2])
        positives, negatives = (each if self.whole.has("class") else np.full_like(each, each.sum()) for each in counts)
        return positives > 0, negatives > 0

    @cached_property
    def _label(self) -> Floats:
        return floats(self.whole.rows["label"].cast(pl.Float64))

    @property
    def lacks_label(self) -> Mask:
        return np.isnan(self._label)

    def residuals(self, chance: Floats) -> Floats:
        """For each row, its label less the chance at its bin; zero without a label."""
        return np.nan_to_num(self._label - chance[self.bin_index])

    def _cluster_effect(self, chance: Floats) -> float:
        """How many times more a group's residuals add up within clusters than they would in independent rows."""
        whole = self.whole
        if not whole.has("cluster"):
            return 1.0
        half, residual = pl.Series(halves(self.bins, chance)[self.bin_index]), pl.col("residual")
        rows = whole.rows.select("cluster", "label", mass=whole.mass, half=half, residual=self.residuals(chance))
        centred = ((residual - residual.mean().over("half")) * pl.col("mass")).alias("residual")
        sums = rows.drop_nulls("label").with_columns(centred).group_by("half", "cluster")
        totals = sums.agg(together=residual.sum() ** 2, apart=(residual**2).sum())
        return float(np.fmax(np.float64(totals["together"].sum()) / np.float64(totals["apart"].sum()), 1))

    @cached_property
    def _sources(self) -> tuple[Indices, Indices]:
        """The rows of the groups that are completed: with a label, and without."""
        lacks_some = self.lacks_some[self.whole.rows["group"].to_numpy()]
        return np.flatnonzero(lacks_some & ~self.lacks_label), np.flatnonzero(self.lacks_label)

    @cached_property
    def sample(self) -> Sample:
        return self.completed(self.chance)

    def completed(self, chances: Floats) -> Sample:
        """The labelled rows, then the others as positives, then again as negatives."""
        whole, (labelled, others) = self.whole, self._sources
        rows, chance = self.with_amounts(whole.rows), pl.Series(chances[self.bin_index[others]])
        parts = [
            rows[others].with_columns(AMOUNTS * share, label=label)
            for label, share in ((True, chance), (False, 1 - chance))
        ]
        return whole.with_rows(pl.concat([rows[labelled], *parts]))

    def with_amounts(self, rows: pl.DataFrame) -> pl.DataFrame:
        """In a form that can be split. The losses that a tally summed up know nothing of the unlabelled rows."""
        whole, losses = self.whole, pl.selectors.matches(r"^pooled .*\]$")
        return rows.with_columns(**{name: each.cast(pl.Float64) for name, each in whole.amounts.items()}).drop(losses)

    @cached_property
    def remote(self) -> tuple[Mask, Mask]:
        """The bins that the labels of their curve do not reach, and those that they do not enclose."""
        own, pooled, at = self.bins, self.common.curves.bins, self.common.bin_index
        unreached = np.where(self.own.applies, own.is_unreached, pooled.is_unreached[at])
        return unreached, np.where(self.own.applies, own.is_outside, pooled.is_outside[at])

    @cached_property
    def remoteness(self) -> Floats:
        """For each of those two, what a bin adds to a sum that is positive once their allowed share is exceeded."""
        # Small counts meet a share exactly, and rounding must not decide then.
        return np.asarray(np.array(self.remote) - np.array([[tuning.UNREACHED_SHARE], [tuning.OUTSIDE_SHARE]]) - 1e-9)

    def is_beyond_labels(self, sensitivity: Floats) -> Mask:
        """The groups in which too much of this sensitivity to the labels lies in such bins."""
        return np.asarray(np.any([self.total(np.abs(sensitivity) * each) > 0 for each in self.remoteness], axis=0))

    def per_completed_row(self, of_bins: Floats) -> Floats:
        """Zero for a row that has a label."""
        labelled, others = self._sources
        return np.concatenate([np.zeros(len(labelled)), np.tile(of_bins[self.bin_index[others]], 2)])

    def bearing_labels(self, sensitivity: Floats) -> Floats:
        """For each group, about how many labels lie among the bins that it is sensitive to."""
        group, total = self.bins.group, np.zeros(self.bins.groups)
        share = np.abs(sensitivity) / self.total(np.abs(sensitivity))[self._owner[group]]
        for assignment in (self.own, self.common):
            stretch, labels = (
                assignment.curves.bins.stretch[assignment.bin_index],
                assignment.curves.bins.labels[assignment.bin_index],
            )
            starts = np.flatnonzero(np.diff(stretch, prepend=-1) | np.diff(group, prepend=-1))
            # Between n labels that fall at random, the squared shares add up to 2 / n.
            squares = np.add.reduceat(share * assignment.applies, starts) ** 2 / np.where(labels > 0, labels, 2)[starts]
            total += sum_by_index(group[starts], squares, len(total))
        return 1 / self.of_strata(total)

    @cached_property
    def rarer_labels(self) -> tuple[Floats, Floats]:
        """How many independent labels the rarer class has: in each group, and in all together."""

        labelled = self.whole.with_rows(self.whole.rows.drop_nulls("label"))
        own, pooled = (
            class_sizes(Moments(each, 1)) for each in (labelled, labelled.regrouped(pl.lit(0, pl.UInt32), 1))
        )
        return own.min(axis=0), pooled.min(axis=0)

    def split(self, influence: Floats) -> tuple[Floats, Floats]:
        """From the influence of the completed rows, that of the whole's; and for each bin, the sensitivity.

        That is how far the value would move if all the unlabelled rows there turned from negative to positive.
        """
        labelled, others = self._sources
        positive, negative = influence[len(labelled) :].reshape(2, -1)
        bin_index, of_rows = self.bin_index[others], np.zeros(self.whole.rows.height)
        of_rows[labelled] = influence[: len(labelled)]
        of_rows[others] = negative + self.chance[bin_index] * (positive - negative)
        return of_rows, sum_by_index(bin_index, self.mass[others] * (positive - negative), len(self.chance))

    @cached_property
    def mass(self) -> Floats:
        return floats(self.whole.rows.select(self.whole.mass).to_series())

    @cached_property
    def units(self) -> tuple[Indices, Floats]:
        """For each row, the independent unit that it belongs to, and by what its influence counts there."""
        whole = self.whole
        if whole.has("cluster"):
            return (whole.rows["cluster"].rank("dense") - 1).to_numpy().astype(np.intp), self.mass
        return np.arange(whole.rows.height), np.sqrt(floats(whole.rows.select(whole.square).to_series()))

    @cached_property
    def common_basis(self) -> Floats:
        """For each kind of stratum, the basis of its shared curve; zero at the bins of the other kinds."""
        return np.asarray(
            (self.kind[self.bins.group] == np.arange(self.kind.max() + 1)[:, None, None]) * self.common.basis
        )

    @cached_property
    def common_scores(self) -> Floats:
        """For each unit, its residuals from the model's curve times their basis."""
        (unit, size), common = self.units, self.common
        entries = size * self.residuals(common.chance), (unit, self.bin_index)
        return np.asarray(
            scipy.sparse.csr_array(entries, (unit.max() + 1, len(self.chance))) @ np.concatenate(self.common_basis).T
        )

    @cached_property
    def clusters(self) -> Floats:
        return Moments(self.whole, 1).clusters


def _numbered(keys: pl.DataFrame, columns: list[str]) -> Indices:
    return keys.with_columns(number=number_groups(keys, columns)[0])["number"].to_numpy().astype(np.intp)
