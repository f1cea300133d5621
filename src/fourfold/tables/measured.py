"""From a sample to the estimates that a table shows: for each class and on average, paired, and over the folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.counts.repeats import without_repeats
from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.data.sample import LABEL, Sample
from fourfold.errors import Message, listing, say
from fourfold.inference.classes import Averages, kinds_of_average, why_no_average
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import Estimate
from fourfold.inference.folds import FoldMean, Folds
from fourfold.inference.measure import Method, estimates_of
from fourfold.inference.notes import Note
from fourfold.inference.unlabelled.measure import estimates_with_unlabelled, examined, for_estimating
from fourfold.inference.unlabelled.spliced import with_known_errors
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Spec
from fourfold.metrics.declaration import Metric, column_options, definition_of, obstacle
from fourfold.tables.requests import per_group


@dataclass(frozen=True)
class Entry:
    """A row for each group: the metric at `place` in the list, and its estimate or else the reason for having none."""

    place: int
    metric: Metric[...]
    estimate: Estimate | None
    excuse: Message | None = None
    # Which average over the classes it is, if any.
    average: str | None = None


@dataclass(frozen=True)
class Measured:
    """Estimates that share their groups, which `sample` names."""

    sample: Sample
    entries: Sequence[Entry]
    sizes: Callable[[], Mapping[str, Any]]
    # Other tables of this evaluation estimate the labels that these rows do without.
    is_labelled_alone: bool = False
    # What holds for all its estimates.
    remarks: Sequence[Note] = ()

    @property
    def estimates(self) -> list[Estimate]:
        return [entry.estimate for entry in self.entries if entry.estimate]

    def with_estimates(self, estimates: Sequence[Estimate]) -> Self:
        left = iter(estimates)
        return replace(self, entries=[replace(each, estimate=each.estimate and next(left)) for each in self.entries])

    def rows(self, describe: Callable[[Any], Mapping[str, Any]]) -> list[dict[str, Any]]:
        """For `per_group`. `describe` gives an estimate's columns."""
        return [
            {"metric": entry.metric.name}
            | ({"class": entry.average} if entry.average else {})
            | (self._noted(entry, describe(entry.estimate)) if entry.estimate else {"note": [(True, entry.excuse)]})
            for entry in self.entries
        ]

    def _noted(self, entry: Entry, row: Mapping[str, Any]) -> dict[str, Any]:
        """Says how many rows were lost, where the reader would expect them to count."""
        if self.remarks:
            row = {**row, "note": [*row.get("note", []), *self.remarks]}
        if self.sample.lost is None or (definition_of(entry.metric).reads_label and not self.is_labelled_alone):
            return dict(row)
        lost = self.sample.lost_rows
        note = say("It leaves out {lost:,.0f} of the rows, for a missing label or other value.", lost=lost)
        return {**row, "note": [*row.get("note", []), (lost > 0, note)]}

    def table(self, data: Dataset, describe: Callable[[Any], Mapping[str, Any]], **same: Any) -> pl.DataFrame:
        return per_group(data, self.sample.groups, [row | same for row in self.rows(describe)])


def measured(
    data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], method: Method | None, base: Sample | None = None
) -> Iterator[Measured]:
    """With a `base`, each estimate is the difference from that model's. Without a `method`, none has an error."""
    spec = data.spec
    folds = [key for key in spec.folds if key in sample.keys.columns]
    sample, doubts = examined(data, sample)
    if base is None and not (spec.classes or sample.lacks_labels or any(column_options(metric) for metric in metrics)):
        sample = without_repeats(sample)
    scorings = [each.scoring for each in (sample, base) if each]
    order = 2 if method and not folds else 1
    found = unfinished(spec, sample, metrics, scorings, order, doubts)
    if base:
        base, theirs = examined(data, base)
        pairs = zip(found, unfinished(spec, base, metrics, scorings, order, theirs), strict=True)
        found = [a.with_estimates(list(map(_minus, a.estimates, b.estimates))) for a, b in pairs]
    for each in found:
        if folds:
            yield _over_folds(each, Folds(each.sample, folds))
        else:
            yield each.with_estimates(with_known_errors(each.estimates, method)) if method else each


def _minus(model: Estimate, reference: Estimate) -> Estimate:
    return model - reference


def unfinished(
    spec: Spec,
    sample: Sample,
    metrics: Sequence[Metric[...]],
    scorings: Sequence[Scoring],
    order: int,
    doubts: Callable[[], list[Doubt]] = list,
) -> list[Measured]:
    """The groups' own estimates, as yet without errors; and with classes, also their averages."""
    excuses = [next(filter(None, (obstacle(metric, each) for each in scorings)), None) for metric in metrics]
    usable = [metric for metric, excuse in zip(metrics, excuses, strict=True) if not excuse]
    # Two models are paired row by row, so their rows must stay as they are.
    moments = Moments(for_estimating(sample, usable) if sample.lacks_labels and len(scorings) == 1 else sample, order)
    if spec.estimates_labels:
        moments.request({"labelled": moments.sample.counted(LABEL.is_not_null()).sum()})
    made: Iterator[Any] = iter(
        estimates_with_unlabelled(sample, moments, usable, doubts)
        if sample.lacks_labels
        else estimates_of(moments, usable)
    )
    sizes = ["rows", *["positives"] * spec.has_labels, *["labelled"] * spec.estimates_labels]
    own = [None if excuse else next(made) for excuse in excuses]
    is_alone = spec.estimates_labels and not sample.lacks_labels
    entries = list(map(Entry, range(len(metrics)), metrics, own, excuses))
    found = [Measured(sample, entries, lambda: {name: moments.sums[name] for name in sizes}, is_alone)]
    if not spec.classes or "class" not in sample.keys.columns:
        return found
    averages, averaged = Averages(moments, spec.classes), []
    for entry, estimate in zip(entries, own, strict=True):
        for kind in kinds_of_average(spec.classes, entry.metric):
            excuse = entry.excuse or why_no_average(spec.classes, entry.metric, kind)
            average = averages.of(estimate, kind) if estimate and not excuse else None
            averaged.append(replace(entry, estimate=average, excuse=excuse, average=kind))
    once = averages.copies.moments
    keys = sample.keys.head(once.sample.groups)
    return [*found, Measured(replace(once.sample, keys=keys), averaged, lambda: {"rows": once.sums["rows"]})]


def _over_folds(of_folds: Measured, folds: Folds) -> Measured:
    def sizes() -> dict[str, Any]:
        return {name: np.rint(folds.sums(size) / folds.repeats) for name, size in of_folds.sizes().items()}

    means = [
        FoldMean(entry.estimate, folds, definition_of(entry.metric).needs != "label")
        for entry in of_folds.entries
        if entry.estimate
    ]
    return replace(of_folds, sample=folds.moments.sample, sizes=sizes, remarks=_lost_folds(folds)).with_estimates(means)


def _lost_folds(folds: Folds) -> list[Note]:
    if folds.sample.lost is None:
        return []
    lost, keys = folds.sample.lost().filter(~pl.col("has rows")).drop_nulls(folds.over), folds.keys.columns
    lists = lost.group_by(keys).agg(names=segment_names(lost, folds.over))
    found = folds.keys.join(lists, keys, "left", nulls_equal=True, maintain_order="left")["names"]
    names = np.array([listing(each or ()) for each in found.to_list()], dtype=object)
    return [(found.is_not_null().to_numpy(), say("Left out, with no rows left: fold {folds}.", folds=names))]
