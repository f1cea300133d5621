"""Where on the score the labels lie, and which rows lie where none does."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.counts import nearby
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, Mask, Sample, floats, sum_by_index
from fourfold.metrics.spline import position


@dataclass(frozen=True)
class ScoreBins:
    """Rows merged by group and position on the spline's axis, in that order."""

    groups: int
    group: Indices
    x: Floats
    # A row for the positives, one for the negatives, and one for the rows without a label.
    count: Floats
    mass: Floats
    square: Floats

    @classmethod
    def of(cls, sample: Sample) -> tuple[Self, Indices]:
        """Also returns the bin of each row."""
        rows = sample.rows.select(
            "group",
            "score",
            kind=(~LABEL).cast(pl.Int64).fill_null(2),
            count=sample.count,
            mass=sample.mass,
            square=sample.square,
        )
        if sample.size > nearby.LARGE and not sample.has("least"):
            mean = (SCORE * pl.col("count")).sum() / pl.col("count").sum()
            rows = rows.with_columns(score=mean.over(nearby.fine_bins(sample)))
        scores, rank = np.unique(floats(rows["score"]), return_inverse=True)
        keys, bin_index = np.unique(rows["group"].to_numpy().astype(np.intp) * len(scores) + rank, return_inverse=True)
        x = floats(pl.DataFrame({"score": scores}).select(position(sample.scoring, SCORE)).to_series())
        cell = rows["kind"].to_numpy() * len(keys) + bin_index
        amounts = (sum_by_index(cell, floats(rows[name]), 3 * len(keys)).reshape(3, -1) for name in rows.columns[-3:])
        return cls(sample.groups, keys // len(scores), x[keys % len(scores)], *amounts), bin_index

    def pooled(self, into: Indices) -> tuple[Self, Indices]:
        """With each group in the one that `into` names. Also returns where each of these bins went."""
        x, rank = np.unique(self.x, return_inverse=True)
        keys, bin_index = np.unique(into[self.group] * len(x) + rank, return_inverse=True)
        amounts = (
            np.array([sum_by_index(bin_index, kind, len(keys)) for kind in each])
            for each in (self.count, self.mass, self.square)
        )
        return type(self)(int(into.max()) + 1, keys // len(x), x[keys % len(x)], *amounts), bin_index

    def total(self, values: Floats) -> Floats:
        return sum_by_index(self.group, values, self.groups)

    @cached_property
    def labels(self) -> Floats:
        return np.asarray(self.count[0] + self.count[1])

    @cached_property
    def _neighbours(self) -> tuple[Indices, Indices]:
        """The nearest labelled bin of the same group, at or below each bin and at or above it; -1 for none."""
        at, has_label = np.arange(len(self.x)), self.labels > 0
        below = np.maximum.accumulate(np.where(has_label, at, -1))
        above = np.minimum.accumulate(np.where(has_label, at, len(at))[::-1])[::-1]
        above = np.where(above < len(at), above, -1)
        below, above = (np.where(self.group[each] == self.group, each, -1) for each in (below, above))
        return below, above

    @property
    def is_outside(self) -> Mask:
        """Below every label, or above."""
        return np.asarray(np.minimum(*self._neighbours) < 0)

    @property
    def stretch(self) -> Indices:
        """Numbers each labelled bin, and each run of bins between two."""
        has_label = self.labels > 0
        return np.cumsum(has_label | np.roll(has_label, 1) | (self.group != np.roll(self.group, 1)))

    @cached_property
    def is_unreached(self) -> Mask:
        """Further from any label, counted in rows, than chance would leave it."""
        has_label = self.labels > 0
        if not has_label.any():
            return ~has_label
        rows, labels = (np.append(0, np.cumsum(each)) for each in (self.count.sum(axis=0), self.labels))
        first, end = (self.group.searchsorted(self.group, side) for side in ("left", "right"))
        below, above = self._neighbours

        def rows_up_to(label: Floats, border: Floats) -> Floats:
            """Within a bin, the labels are spread evenly over its rows."""
            return np.asarray(np.interp(label, labels[1:][has_label], border[has_label]))

        lowest = np.maximum(labels[below + 1] - tuning.REACHING_LABELS, labels[first])
        start = np.where(lowest > labels[first], rows_up_to(lowest, rows[1:]), rows[first])
        highest = labels[above] + tuning.REACHING_LABELS
        stop = np.where(highest < labels[end], rows_up_to(highest, rows[1:]), rows[end])
        from_below = (below >= 0) & (rows[1:] - rows[below + 1] <= rows[below + 1] - start)
        from_above = (above >= 0) & (rows[above] - rows[:-1] <= stop - rows[above])
        return np.asarray(~(has_label | from_below | from_above))
