"""A sample in which each row without a label counts as part of a positive and part of a negative."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.groups import number_groups
from fourfold.data.sample import AMOUNTS, LABEL, Floats, Indices, Mask, Sample, floats, summed
from fourfold.inference.clusters import informants
from fourfold.inference.unlabelled.curves import Curves, deviance, halves
from fourfold.inference.unlabelled.places import Places

# A group gets a curve of its own with this many labels, of which the model's curve expects that many in each class.
_ENOUGH_LABELS, _ENOUGH_OF_A_CLASS = 30, 6
# Or where chance would take its labels that far from the model's curve less often than this.
_CONTRADICTION = 0.005
# Short of that, a borrowed curve is still in doubt.
_SUSPICION = 0.05
_UNREACHED_SHARE, _OUTSIDE_SHARE = 0.05, 0.5


@dataclass(frozen=True)
class Lender:
    """Curves, as the places of a sample see them."""

    curves: Curves
    # For each place: where it is among those of the curves, and whether its unlabelled rows get their chance there.
    place: Indices
    lends: Mask

    @property
    def chance(self) -> Floats:
        return self.curves.chance[self.place]

    @cached_property
    def basis(self) -> Floats:
        return self.curves.basis[:, self.place]


class Completion:
    """`whole` has null for a missing label. Only its groups that have such rows, the open ones, are completed."""

    def __init__(self, whole: Sample) -> None:
        self.whole = whole
        # The groups of the places are those that can have a curve: the strata, if there are any.
        strata, self._owner = whole, np.arange(whole.groups)
        if whole.has("stratum"):
            numbers, keys = number_groups(whole.rows, ["group", "stratum"])
            strata, self._owner = whole.regrouped(numbers, keys.height), keys["group"].to_numpy().astype(np.intp)
        self.places, self.place = places, _ = Places.of(strata)
        unlabelled, labels = places.total(places.count[2]), places.total(places.labels)
        self.is_open = self.total(places.count[2]) > 0
        pooled, of_place = places.pooled()
        common = Curves(pooled, np.ones(1, bool))
        chance = common.chance[of_place]
        p = np.exp(-deviance(places, chance) / self._cluster_effect(chance) / 2)
        is_apart = (p < _CONTRADICTION) & (places.groups > 1)
        self.is_suspect = (p < _SUSPICION)[places.group]
        # Then there is no one curve to lend.
        self.groups_disagree = bool((p * (labels > 0).sum() < _CONTRADICTION)[is_apart].any())
        # Counting the labels of each class instead would choose the curve by the outcome that it is to estimate.
        expected = np.minimum(*(places.total(places.labels * share) for share in (chance, 1 - chance)))
        is_enough = (labels >= _ENOUGH_LABELS) & (expected >= _ENOUGH_OF_A_CLASS)
        has_own = (unlabelled > 0) & (is_enough | is_apart | (labels == labels.sum())) & (labels > 0)
        may_borrow = ~is_apart[places.group] & ~pooled.is_unreached[of_place]
        borrows = ~has_own[places.group] | (places.is_unreached & may_borrow)
        self.own = Lender(Curves(places, has_own), np.arange(len(of_place)), ~borrows)
        self.common = Lender(common, of_place, borrows)
        self.chance = np.where(borrows, chance, self.own.chance)
        self.is_lent_to = places.total(places.count[2] * borrows) > 0

    @classmethod
    def of(cls, whole: Sample) -> "Completion":
        # Each table can bring further columns, such as a metric's own thresholds.
        return whole.memo.recall(("completion", *whole.rows.columns), lambda: cls(whole))

    def of_strata(self, values: Floats) -> Floats:
        """For each group of the sample, the sum over its strata."""
        return summed(self._owner, values, self.whole.groups)

    def total(self, values: Floats) -> Floats:
        """Likewise over its places."""
        return self.of_strata(self.places.total(values))

    @cached_property
    def _label(self) -> Floats:
        return floats(self.whole.rows["label"].cast(pl.Float64))

    @property
    def lacks_label(self) -> Mask:
        return np.isnan(self._label)

    def residuals(self, chance: Floats) -> Floats:
        """For each row, its label less the chance at its place; zero without a label."""
        return np.nan_to_num(self._label - chance[self.place])

    def _cluster_effect(self, chance: Floats) -> float:
        """How many times more a group's residuals add up within clusters than they would in independent rows."""
        whole = self.whole
        if not whole.has("cluster"):
            return 1.0
        half, residual = pl.Series(halves(self.places, chance)[self.place]), pl.col("residual")
        rows = whole.rows.select("cluster", "label", mass=whole.mass, half=half, residual=self.residuals(chance))
        centred = ((residual - residual.mean().over("half")) * pl.col("mass")).alias("residual")
        sums = rows.drop_nulls("label").with_columns(centred).group_by("half", "cluster")
        totals = sums.agg(together=residual.sum() ** 2, apart=(residual**2).sum())
        return float(np.fmax(np.float64(totals["together"].sum()) / np.float64(totals["apart"].sum()), 1))

    @cached_property
    def _sources(self) -> tuple[Indices, Indices]:
        """The rows of the open groups: with a label, and without."""
        is_open = self.is_open[self.whole.rows["group"].to_numpy()]
        return np.flatnonzero(is_open & ~self.lacks_label), np.flatnonzero(self.lacks_label)

    @cached_property
    def sample(self) -> Sample:
        return self.completed(self.chance)

    def completed(self, chances: Floats) -> Sample:
        """The labelled rows, then the others as positives, then again as negatives."""
        whole, (labelled, others) = self.whole, self._sources
        rows, chance = self.with_amounts(whole.rows), pl.Series(chances[self.place[others]])
        parts = [
            rows[others].with_columns(AMOUNTS * share, label=label)
            for label, share in ((True, chance), (False, 1 - chance))
        ]
        return whole.with_rows(pl.concat([rows[labelled], *parts]))

    def with_amounts(self, rows: pl.DataFrame) -> pl.DataFrame:
        """In a form that can be split. The losses that a tally summed up know nothing of the unlabelled rows."""
        whole, losses = self.whole, pl.selectors.matches(r"^pooled .*\]$")
        weights = {"mass": whole.mass, "square": whole.square} if whole.is_weighted else {}
        return rows.with_columns(count=whole.count.cast(pl.Float64), **weights).drop(losses)

    @cached_property
    def remote(self) -> tuple[Mask, Mask]:
        """The places that the labels of their curve do not reach, and those that they do not enclose."""
        own, pooled, at = self.places, self.common.curves.places, self.common.place
        unreached = np.where(self.own.lends, own.is_unreached, pooled.is_unreached[at])
        return unreached, np.where(self.own.lends, own.is_outside, pooled.is_outside[at])

    def is_blind(self, leaning: Floats) -> Mask:
        """The groups in which too much of this leaning is on such places."""
        unreached, outside, total = (self.total(np.abs(leaning) * where) for where in (*self.remote, True))
        return np.asarray((unreached > _UNREACHED_SHARE * total) | (outside > _OUTSIDE_SHARE * total))

    def bearing_labels(self, leaning: Floats) -> Floats:
        """For each group, about how many labels lie among the places that it leans on."""
        group, total = self.places.group, np.zeros(self.places.groups)
        share = np.abs(leaning) / self.total(np.abs(leaning))[self._owner[group]]
        for lender in (self.own, self.common):
            stretch, labels = lender.curves.places.stretch[lender.place], lender.curves.places.labels[lender.place]
            starts = np.flatnonzero(np.diff(stretch, prepend=-1) | np.diff(group, prepend=-1))
            # Between n labels that fall at random, the squared shares add up to 2 / n.
            squares = np.add.reduceat(share * lender.lends, starts) ** 2 / np.where(labels > 0, labels, 2)[starts]
            total += summed(group[starts], squares, len(total))
        return 1 / self.of_strata(total)

    @cached_property
    def rarer_labels(self) -> tuple[Floats, Floats]:
        """How many independent labels the rarer class has: in each group, and in all together."""

        def of(sample: Sample) -> Floats:
            clusters = [informants(sample, rows).count for rows in (LABEL, ~LABEL)]
            return np.asarray(np.fmin(Moments(sample, 1).effective_classes, clusters).min(axis=0))

        labelled = self.whole.with_rows(self.whole.rows.drop_nulls("label"))
        return of(labelled), of(labelled.regrouped(pl.lit(0, pl.UInt32), 1))

    def split(self, influence: Floats) -> tuple[Floats, Floats]:
        """From the influence of the completed rows, that of the whole's; and for each place, the leaning.

        That is how far the value would move if all the unlabelled rows there turned from negative to positive.
        """
        labelled, others = self._sources
        positive, negative = influence[len(labelled) :].reshape(2, -1)
        place, of_rows = self.place[others], np.zeros(self.whole.rows.height)
        of_rows[labelled] = influence[: len(labelled)]
        of_rows[others] = negative + self.chance[place] * (positive - negative)
        return of_rows, summed(place, self.mass[others] * (positive - negative), len(self.chance))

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
    def common_scores(self) -> Floats:
        """For each unit, its residuals from the model's curve times their basis."""
        (unit, size), common = self.units, self.common
        entries = size * self.residuals(common.chance), (unit, self.place)
        return np.asarray(scipy.sparse.csr_array(entries, (unit.max() + 1, len(self.chance))) @ common.basis.T)

    @cached_property
    def clusters(self) -> Floats:
        return Moments(self.whole, 1).clusters
