"""Kitagawa's decomposition: how much of a change comes from the mix of segments, and how much from within them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.data.dataset import Dataset
from fourfold.data.groups import number_groups
from fourfold.data.sample import LABEL, Floats, Mask, Sample, floats, undefined_with
from fourfold.errors import refusal, say
from fourfold.inference.combining.classes import every_class, kinds_of_average, overall_summand, why_no_average
from fourfold.inference.estimators.denominators import denominator, is_rate_or_loss
from fourfold.inference.measure import estimators_of
from fourfold.inference.notes import Note, first_that_applies, only, undefined
from fourfold.inputs.limits import Limit
from fourfold.inputs.stacking import MACRO, MICRO, SAMPLES, WEIGHTED, WHOLE
from fourfold.metrics.catalog import resolve
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.metrics.threshold import prevalence
from fourfold.tables.biased import dropping_biases
from fourfold.tables.columns import NOTE, SUBJECT, numbers
from fourfold.tables.completed import ESTIMATED, is_withheld
from fourfold.tables.gaps import require_slices
from fourfold.tables.reference import Reference, in_order
from fourfold.tables.requests import per_group, reduction_for, require_usable, usable
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {"metric": SUBJECT, **numbers("mix", "within"), "note": NOTE}


_PARTS = Limit("rows in the result of explain", 5_000_000, "Use longer periods, or a slice with fewer segments.")
_NOT_ESTIMATED = say("A segment has no estimate, here or in the reference. {`metrics`} says which, and why.")
_OF_ROWS = say("Not split: it reads all the classes of a row together.")


def explain_table(data: Dataset, asked: object, chosen: pl.Expr | None) -> Frame:
    metric, reference = resolve(asked), Reference(data, chosen)
    require_slices(data, "explain")
    require_usable(data, [metric])
    if not is_rate_or_loss(metric) or definition_of(metric).is_derived:
        template = "explain needs a rate or a loss, such as recall or log_loss: {} is no average of its segments."
        raise refusal(template, metric.name)

    def compute(data: Dataset) -> Results:
        for model, scoring in data.scorings.items():
            for name in data.sliced if usable([metric], scoring) else ():
                yield from _explained(data, model, name, metric, reference)

    reads_label = definition_of(metric).reads_label or data.design.abstain == "wrong"
    table = Table(
        columns=_COLUMNS,
        labels="unused" if data.design.estimates_labels and not reads_label else "filled",
        folds="pooled",
        classes="averaged",
        needs=reduction_for([metric], None, 1),
        compute=compute,
        metrics=[metric],
        adds_groups=True,
        counts_decisions=definition_of(metric).family == "threshold",
    )
    return in_order(run(table, data), data)


@dataclass(frozen=True)
class _Change:
    """The axes are the class, the period and the segment. With two classes, the first has one entry."""

    mix: Floats
    within: Floats
    # The value of the whole, in the reference and then in the period, along a further first axis.
    wholes: Floats

    @classmethod
    def of(cls, sums: Floats) -> Self:
        """From the denominators and then the numerators, each in the reference and then in the period."""
        weights, totals = sums
        shares, values = weights / weights.sum(axis=-1, keepdims=True), totals / weights
        wholes = totals.sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
        # A segment that one side lacks has not changed within itself.
        values = np.where(shares > 0, values, np.where(shares[::-1] > 0, values[::-1], 0))
        mix = (shares[1] - shares[0]) * (values.mean(axis=0) - wholes.mean(axis=0))
        return cls(mix, undefined_with((values[1] - values[0]) * shares.mean(axis=0), mix), wholes)

    @property
    def parts(self) -> Floats:
        return np.array([self.mix, self.within])


class _Layout:
    """Every segment gets a place in every period, since one that has gone is a change of the mix too."""

    def __init__(self, sample: Sample, by: Sequence[str], classes: Sequence[str], is_held: Mask) -> None:
        self.sample, self.classes = sample, classes
        period, self.periods = number_groups(sample.keys, by)
        self.segments = sample.keys.select("segment").unique(maintain_order=True)
        _PARTS.enforce((len(classes) or 1) * self.periods.height * self.segments.height)
        segment = pl.col("segment").cast(pl.Enum(self.segments["segment"])).to_physical()
        of_class = pl.col("class").to_physical() if classes else pl.lit(0)
        self._places = sample.keys.select(of_class=of_class, period=period, segment=segment).to_numpy().T
        self.is_shown = ~np.isin(np.arange(self.periods.height), self._places[1, is_held])

    def sides(self, of_groups: Floats) -> Floats:
        """The sums in the reference and in each other period; then the class, the period and the segment."""
        grid = np.zeros((len(self.classes) or 1, self.periods.height, self.segments.height))
        grid[*self._places] = of_groups
        return np.array(np.broadcast_arrays(grid[:, ~self.is_shown].sum(axis=1, keepdims=True), grid[:, self.is_shown]))

    def sums(self, filled: Sample, is_unknown: Mask, metric: Metric[...]) -> Floats:
        """For `_Change.of`. `filled` lacks the groups whose labels cannot be estimated at all."""
        (estimator,), keys = estimators_of(Moments(filled, 1), [metric]), self.sample.keys
        weight = np.asarray(denominator(estimator))
        total = np.where(weight > 0, np.where(is_unknown, np.nan, estimator.value) * weight, 0)
        sums = filled.keys.with_columns(weight=weight, total=total)
        found = keys.join(sums, keys.columns, "left", nulls_equal=True, maintain_order="left")
        return np.array([self.sides(floats(found[name])) for name in ("weight", "total")])


def _explained(data: Dataset, model: str, name: str, metric: Metric[...], reference: Reference) -> Results:
    sample, classes = (
        replace(data, prepare=None).sample(model, name),
        data.design.classes if "class" in data.by else None,
    )
    filled, (is_held, remarks) = data.prepare(sample) if data.prepare else sample, reference.among(data, sample)
    layout = _Layout(sample, [key for key in data.by if key != "class"], classes.names if classes else (), is_held)
    sums_of = partial(layout.sums, filled, is_withheld(data, filled, metric))
    sums, shown = sums_of(metric), layout.periods.filter(layout.is_shown)
    change, keys = _Change.of(sums), shown.join(layout.segments, how="cross", maintain_order="left_right")

    def anywhere(where: Mask | bool) -> Mask:
        """Where it holds for any segment of the period, or of the reference."""
        found = layout.sides(np.broadcast_to(where, sample.groups).astype(np.float64)).sum(axis=(0, 3)) > 0
        return np.broadcast_to(found[:, :, None], change.mix.shape)

    is_known, (was, stays) = ~np.isnan(change.mix), sums[0] > 0
    is_new = np.broadcast_to(np.isnan(change.wholes[0]), is_known.shape)
    by_period = sample.keys.drop("segment")
    shared = [
        Note(anywhere(sample.per_group(LABEL.null_count()) > 0), ESTIMATED, "estimated"),
        *(replace(each, where=anywhere(each.where)) for each in dropping_biases([sample], by_period, [metric])),
    ]
    is_unestimated = np.broadcast_to(np.isnan(sums.sum(axis=(0, 1, 4)))[:, :, None], is_known.shape)
    causes = [
        undefined(is_unestimated, _NOT_ESTIMATED),
        undefined(is_new, "The metric is undefined in the reference."),
        undefined(True, "The metric is undefined in this group."),
    ]
    notes = [
        *only(shared[:1], is_known),
        *first_that_applies(~is_known, causes),
        Note(is_known & stays & ~was, "It has no value in the reference, so its whole part counts as mix."),
        Note(is_known & was & ~stays, "It has no value in this group, so its whole part counts as mix."),
        *shared[1:],
    ]

    def row(parts: Floats, own: Iterable[Note]) -> dict[str, Any]:
        mix, within = parts.reshape(2, -1) + 0.0
        flat = (replace(each, where=np.ravel(each.where)) for each in own)
        return {"metric": metric.name, "mix": mix, "within": within, "note": [*remarks, *flat]}

    every = every_class(classes, keys) if classes else keys
    own = replace(sample, keys=every, groups=every.height)
    yield own, per_group(data, every.height, [row(change.parts, notes)])
    if classes and data.design.has_labels:
        rows = []
        for kind in kinds_of_average(data.design, metric):
            is_of_rows = classes.is_multilabel and kind in (WHOLE, SAMPLES)
            excuse = _OF_ROWS if is_of_rows else why_no_average(data.design, metric, kind)
            parts = np.full((2, keys.height), np.nan) if excuse else _average(kind, metric, sums_of)
            is_lacking = np.isnan(parts[0]).ravel()
            inherited = (replace(each, where=np.any(each.where, axis=0).ravel() & ~is_lacking) for each in shared)
            lacking = undefined(is_lacking, excuse or "The metric is undefined for a class, here or in the reference.")
            rows.append(row(parts, [lacking, *inherited]) | {"class": kind})
        yield replace(own, keys=every.head(keys.height), groups=keys.height), per_group(data, keys.height, rows)


def _average(kind: str, metric: Metric[...], sums: Callable[[Metric[...]], Floats]) -> Floats:
    """The two parts of an average over the classes. They add up to its change, as those of a class do."""
    if kind == MACRO:
        return np.asarray(_Change.of(sums(metric)).parts.mean(axis=1))
    if kind == WEIGHTED:
        # The product rule. A class's weight is its share of the positives, which can change too.
        own, positives = _Change.of(sums(metric)), sums(prevalence)[1]
        weight = _Change.of(
            np.array([np.broadcast_to(positives.sum(axis=1, keepdims=True), positives.shape), positives])
        )
        return np.asarray((own.parts * weight.wholes.mean(axis=0) + weight.parts * own.wholes.mean(axis=0)).sum(axis=1))
    summand = metric if kind == MICRO else overall_summand(metric)
    found = sums(summand)
    # A loss adds up over the classes of a row, where a rate pools them.
    classes = found.shape[2] if kind == WHOLE and definition_of(metric).family == "loss" else 1
    return classes * _Change.of(found.sum(axis=2, keepdims=True)).parts[:, 0]
