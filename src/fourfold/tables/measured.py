"""From a sample to the estimates that a table shows: for each class and on average, paired, and over the folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.counts.repeats import without_repeats
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, Memo, Sample
from fourfold.errors import Message
from fourfold.inference.combining.classes import Averages, kinds_of_average, why_no_average
from fourfold.inference.combining.difference import difference
from fourfold.inference.combining.folds import Folds, fold_mean
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import Method, infer
from fourfold.inference.forms.textbook import textbook
from fourfold.inference.labels.measure import Labelling, examined, for_estimating
from fourfold.inference.measure import estimates_of
from fourfold.inference.notes import Note, of_kind, undefined
from fourfold.inference.views import is_on_answered_rows, on_answered_rows, view_of, why_no_view
from fourfold.inputs.design import Design
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.declaration import Metric, column_options, definition_of, obstacle
from fourfold.tables.absent import emptied
from fourfold.tables.biased import dropping_biases
from fourfold.tables.requests import per_group

# From an estimate and its uncertainty, a table's columns for it. See `per_group`.
Describe = Callable[[Inference], Mapping[str, Any]]


@dataclass(frozen=True)
class Entry:
    """A row for each group: the metric at `place` in the list, and its inference or else the reason for having none."""

    place: int
    metric: Metric[...]
    inference: Inference | None
    excuse: Message | None = None
    # Which average over the classes it is, if any.
    average: str | None = None
    remarks: Sequence[Note] = ()

    @property
    def names(self) -> dict[str, Any]:
        return {"metric": self.metric.name} | ({"class": self.average} if self.average else {})

    @property
    def excused(self) -> dict[str, Any]:
        return self.names | {"note": [undefined(True, self.excuse)]}


@dataclass(frozen=True)
class Measured:
    """Estimates that share their groups, which `sample` names."""

    sample: Sample
    entries: Sequence[Entry]
    sizes: Callable[[], Mapping[str, Any]]
    # The samples whose dropped rows can bias the estimates, and the keys that each estimate compares or sums up.
    sources: Sequence[Sample]
    across: Sequence[str] = ()
    # What holds for all its estimates.
    remarks: Sequence[Note] = ()

    @property
    def inferences(self) -> list[Inference]:
        return [entry.inference for entry in self.entries if entry.inference]

    @property
    def estimates(self) -> list[Estimate]:
        return [each.estimate for each in self.inferences]

    def with_inferences(self, inferences: Sequence[Inference]) -> Self:
        left = iter(inferences)
        return replace(self, entries=[replace(each, inference=each.inference and next(left)) for each in self.entries])

    def inferred(self, method: Method | None) -> Self:
        return self.with_inferences(infer(self.estimates, method))

    def rows(self, describe: Describe) -> list[dict[str, Any]]:
        """For `per_group`."""
        return [self.row(each, describe(each.inference)) if each.inference else each.excused for each in self.entries]

    def row(self, entry: Entry, columns: Mapping[str, Any]) -> dict[str, Any]:
        notes = [*self._dropping_biases(entry), *columns.get("note", ()), *entry.remarks, *self.remarks]
        return {**entry.names, **columns, "note": notes}

    def biases(self, entry: Entry) -> list[Note]:
        own = of_kind(entry.inference.estimate.notes(), "biased") if entry.inference else []
        return [*self._dropping_biases(entry), *own]

    def _dropping_biases(self, entry: Entry) -> list[Note]:
        if not any(each.dropped for each in self.sources):
            return []
        keys = self.sample.keys.drop(*self.across, *["class"] * bool(entry.average))
        return dropping_biases(self.sources, keys, [entry.metric])

    def table(self, data: Dataset, describe: Describe, **same: Any) -> tuple[Sample, pl.DataFrame]:
        """One of a table's `Results`, with these further columns in every row."""
        return self.sample, per_group(data, self.sample.groups, [row | same for row in self.rows(describe)])


def measured(
    data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], method: Method | None, base: Sample | None = None
) -> Iterator[Measured]:
    """The groups' own estimates, and then their averages over the classes if the table wants those.

    With a `base`, each is the difference from that model's. Without a `method`, none has an error.
    """
    if not metrics:
        return
    folds = [key for key in data.design.folds if key in sample.keys.columns]
    if base and data.design.abstain:
        both = (sample.rows["answered"] & base.rows["answered"]).alias("both answered")
        sample, base = (replace(each, rows=each.rows.with_columns(both), memo=Memo()) for each in (sample, base))
    sample, labelling = examined(data, sample)
    if base is None and not (data.design.classes or labelling or any(map(column_options, metrics))):
        sample = without_repeats(sample)
    scorings, order = [each.scoring for each in (sample, base) if each], 2 if method and not folds else 1
    found = point_estimates(data, sample, metrics, order, labelling, scorings)
    if base:
        base, theirs = examined(data, base)
        pairs = zip(found, point_estimates(data, base, metrics, order, theirs, scorings), strict=True)
        found = [_difference(model, reference) for model, reference in pairs]
    for each in found:
        done = _over_folds(data.design, each, Folds(each.sample, folds)) if folds else each.inferred(method)
        yield done.with_inferences(list(map(textbook, done.inferences))) if method and method.is_textbook else done


def _difference(model: Measured, reference: Measured) -> Measured:
    differences = infer(list(map(difference, model.estimates, reference.estimates)), None)
    return replace(model.with_inferences(differences), sources=[*model.sources, *reference.sources])


def point_estimates(
    data: Dataset,
    sample: Sample,
    metrics: Sequence[Metric[...]],
    order: int,
    labelling: Labelling | None = None,
    paired: Sequence[Scoring] = (),
) -> list[Measured]:
    """As `measured`, but as yet without errors. A metric must suit the scores of all the `paired` models."""
    design, scorings = data.design, paired or [sample.scoring]
    excuses = [
        next(filter(None, (obstacle(metric, each) for each in scorings)), why_no_view(design, metric))
        for metric in metrics
    ]
    # The first view gives the sizes of the groups.
    by_view: dict[Sample, list[Metric[...]]] = {sample: []}
    for metric in (metric for metric, excuse in zip(metrics, excuses, strict=True) if not excuse):
        by_view.setdefault(view_of(design, sample, metric), []).append(metric)
    views = [_View(design, view, own, order, labelling, len(scorings) > 1) for view, own in by_view.items()]
    view_of_metric = {metric: view for view in views for metric in view.estimates}
    entries = [
        Entry(place, metric, None if excuse else _uninferred(view_of_metric[metric].estimates[metric]), excuse)
        for place, (metric, excuse) in enumerate(zip(metrics, excuses, strict=True))
    ]
    names = ["rows", *["positives"] * design.has_labels, *["labelled"] * design.estimates_labels]
    found = [_noting_abstentions(design, Measured(sample, entries, partial(_sizes, views[0].moments, names), [sample]))]
    if not (data.averages_classes and design.classes and "class" in sample.keys.columns):
        return found
    averaged = [
        _averaged(design, view_of_metric.get(entry.metric), entry, kind)
        for entry in entries
        for kind in kinds_of_average(design, entry.metric)
    ]
    if averaged:
        units = views[0].averages.units.moments
        units.request({"labelled": units.sample.counted(pl.col("has label")).sum()})
        sizes = partial(_sizes, units, [name for name in names if name != "positives"])
        found.append(_noting_abstentions(design, Measured(units.sample, averaged, sizes, [sample])))
    return found


class _View:
    """The estimates of the metrics that are measured on the same rows."""

    def __init__(
        self,
        design: Design,
        sample: Sample,
        metrics: Sequence[Metric[...]],
        order: int,
        labelling: Labelling | None,
        is_paired: bool,
    ) -> None:
        self._design, self._labelling = design, labelling if sample.lacks_labels else None
        # Two models are paired row by row, so their rows must stay as they are.
        self.moments = Moments(for_estimating(sample, metrics) if self._labelling and not is_paired else sample, order)
        if design.estimates_labels:
            self.moments.request({"labelled": self.moments.sample.counted(LABEL.is_not_null()).sum()})
        found = (
            self._labelling.estimates(sample, self.moments, metrics)
            if self._labelling
            else estimates_of(self.moments, metrics)
        )
        self.estimates = dict(zip(metrics, found, strict=True))

    @cached_property
    def averages(self) -> Averages:
        assert self._design.classes
        return Averages(
            self.moments, self._design.classes, self._labelling.completed if self._labelling else estimates_of
        )


def _uninferred(estimate: Estimate) -> Inference:
    return infer([estimate], None)[0]


def _sizes(moments: Moments, names: Sequence[str]) -> dict[str, Any]:
    return {name: moments.sums[name] for name in names}


def _averaged(design: Design, view: _View | None, entry: Entry, kind: str) -> Entry:
    excuse = entry.excuse or why_no_average(design, entry.metric, kind)
    if excuse or not (view and entry.inference):
        return replace(entry, inference=None, excuse=excuse, average=kind)
    found = view.averages.of(entry.metric, entry.inference.estimate, kind)
    return replace(entry, inference=_uninferred(found), average=kind)


def _noting_abstentions(design: Design, found: Measured) -> Measured:
    if not design.abstain:
        return found
    note = [on_answered_rows(found.sample)]
    entries = [
        replace(each, remarks=note if is_on_answered_rows(design, each.metric) else ()) for each in found.entries
    ]
    return replace(found, entries=entries)


def _over_folds(design: Design, of_folds: Measured, folds: Folds) -> Measured:
    def sizes() -> dict[str, Any]:
        return {name: np.rint(folds.sums(size) / folds.repeats) for name, size in of_folds.sizes().items()}

    means = [
        fold_mean(entry.inference.estimate, folds, definition_of(entry.metric).needs != "label")
        for entry in of_folds.entries
        if entry.inference
    ]
    lost = emptied(folds, "Left out, with no rows left: fold {groups}.", named_only=True)
    found = replace(of_folds, sample=folds.moments.sample, sizes=sizes, remarks=[lost])
    return _noting_abstentions(design, found.with_inferences(means))
