"""Estimates for a sample in which some groups have all their labels, and others do not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.sample import GROUP, Floats, Mask
from fourfold.errors import Message
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import Estimate, MetricEstimate
from fourfold.inference.intervals import Bounds
from fourfold.inference.measure import Method, with_errors
from fourfold.inference.notes import Note


@dataclass(eq=False)
class Spliced(Estimate):
    """What is `known` from labels, where it `is_known`; for the other groups the `soft` estimate, or none."""

    moments: Moments
    range: tuple[float, float]
    has_influence: bool
    # Its own groups are those where `is_known`, in their order.
    known: Estimate | None
    is_known: Mask
    soft: Estimate | None
    remarks: Sequence[Note] = ()

    def _each(self, read: Callable[[Any], Any], blank: Any = np.nan) -> Any:
        found = np.full(self.sample.groups, blank) if self.soft is None else np.array(read(self.soft))
        if self.known:
            found[self.is_known] = read(self.known)
        return found

    def _texts(self, read: Callable[[Estimate, Mask | slice], Sequence[Note]]) -> list[Any]:
        def spread(values: Any) -> Any:
            return values[np.cumsum(self.is_known) - 1] if isinstance(values, np.ndarray) else values

        def worded(text: str | Message) -> str | Message:
            if isinstance(text, str):
                return text
            return replace(text, arguments={name: spread(value) for name, value in text.arguments.items()})

        soft = read(self.soft, slice(None)) if self.soft else []
        known = read(self.known, self.is_known) if self.known else []
        return [(where & ~self.is_known, text) for where, text in soft] + [
            (spread(where) & self.is_known, worded(text)) for where, text in known
        ]

    def __sub__(self, other: Estimate) -> Any:
        if not isinstance(other, Spliced):
            return super().__sub__(other)
        known, soft = (a - b if a and b else None for a, b in ((self.known, other.known), (self.soft, other.soft)))
        return replace(self, range=(-np.inf, np.inf), known=known, soft=soft)

    def with_known(self, known: Estimate) -> Self:
        return replace(self, known=known)

    def _value(self) -> Floats:
        return np.asarray(self._each(lambda each: each.value))

    @cached_property
    def no_skill(self) -> Floats:
        return np.asarray(self._each(lambda each: each.no_skill))

    @cached_property
    def error(self) -> Floats:
        return np.asarray(self._each(lambda each: each.error))

    def bounds(self, z: Floats) -> Bounds:
        def of_side(end: int, side: Estimate) -> Floats:
            return side.bounds(z[self.is_known] if side is self.known and np.ndim(z) else z)[end]

        return self._each(partial(of_side, 0)), self._each(partial(of_side, 1))

    def p_value(self, z: Floats, /) -> Floats:
        return np.asarray(self._each(lambda each: each.p_value(z)))

    @property
    def is_trivial(self) -> Mask:
        return np.asarray(self._each(lambda each: each.is_trivial, False))

    @property
    def is_estimated(self) -> Mask:
        return np.asarray(self._each(lambda each: each.is_estimated, False))

    @property
    def is_borrowed(self) -> Mask:
        return np.asarray(self._each(lambda each: each.is_borrowed, False))

    def pooling_error(self) -> Floats:
        return np.asarray(self._each(lambda each: each.pooling_error(), 0.0))

    def influence(self) -> Floats:
        raise NotImplementedError("Its two sides rest on different rows.")

    @cached_property
    def cluster_totals(self) -> pl.DataFrame:
        groups = self.sample.each_group()["group"]
        parts = (
            [self.soft.cluster_totals.filter(GROUP.is_in(groups.filter(~self.is_known).implode()))] if self.soft else []
        )
        if self.known:
            parts.append(
                self.known.cluster_totals.with_columns(group=pl.lit(groups.filter(self.is_known)).gather(GROUP))
            )
        return pl.concat(parts or [self.sample.rows.select("group", "cluster", total=0.0)])

    @property
    def leaves(self) -> Sequence[MetricEstimate]:
        return [leaf for side in (self.soft, self.known) if side for leaf in side.leaves]

    def notes(self) -> list[Note]:
        return [*self.remarks, *self._texts(lambda each, _: each.notes())]

    def interval_notes(self, lower: Floats) -> list[Note]:
        return self._texts(lambda each, own: each.interval_notes(lower[own]))

    def biases(self) -> list[Doubt]:
        return self._texts(lambda each, _: each.biases())

    def doubts(self) -> list[Doubt]:
        return self._texts(lambda each, _: each.doubts()) or [(self.is_known, "")]


def with_known_errors(estimates: Sequence[Estimate], method: Method) -> list[Estimate]:
    """As `with_errors`. Only what is known from labels can be resampled."""
    known = [each.known if isinstance(each, Spliced) else each for each in estimates]
    found = iter(with_errors([each for each in known if each], method))
    return [
        (each.with_known(next(found)) if side else each) if isinstance(each, Spliced) else next(found)
        for each, side in zip(estimates, known, strict=True)
    ]
