"""From a sample to the estimates that a table shows: for each class and on average, paired, and over the folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.counts.repeats import without_repeats
from fourfold.data.dataset import Dataset
from fourfold.data.dropped import CAUSES, Cause
from fourfold.data.groups import segment_names
from fourfold.data.sample import LABEL, Mask, Sample
from fourfold.errors import Message, listing, say
from fourfold.inference.classes import Averages, kinds_of_average, why_no_average
from fourfold.inference.doubts import Doubt, any_of, bias_notes
from fourfold.inference.estimate import Estimate
from fourfold.inference.folds import FoldMean, Folds
from fourfold.inference.measure import Method, estimates_of
from fourfold.inference.notes import Note
from fourfold.inference.unlabelled.measure import Labelling, estimates_with_unlabelled, examined, for_estimating
from fourfold.inference.unlabelled.spliced import with_known_errors
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Spec
from fourfold.metrics.declaration import Metric, column_options, definition_of, obstacle
from fourfold.tables.biased import dropped_by, lost_by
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

    @property
    def names(self) -> dict[str, Any]:
        return {"metric": self.metric.name} | ({"class": self.average} if self.average else {})


@dataclass(frozen=True)
class Measured:
    """Estimates that share their groups, which `sample` names."""

    sample: Sample
    entries: Sequence[Entry]
    sizes: Callable[[], Mapping[str, Any]]
    # The samples whose dropped rows can bias the estimates, and the keys that each estimate compares or sums up.
    sources: Sequence[Sample] = ()
    across: Sequence[str] = ()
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
            entry.names
            | (self._noted(entry, describe(entry.estimate)) if entry.estimate else {"note": [(True, entry.excuse)]})
            for entry in self.entries
        ]

    def _noted(self, entry: Entry, row: Mapping[str, Any]) -> dict[str, Any]:
        biases = self.biases(entry)
        notes = [*row.get("note", []), *self.remarks, *bias_notes(biases)]
        return {**row, "note": notes, "is biased": np.broadcast_to(any_of(biases), self.sample.groups)}

    def biases(self, entry: Entry) -> list[Doubt]:
        dropped = [(self._depends_on(cause, entry), dropped_by(cause)) for cause in CAUSES]
        return [*dropped, *(entry.estimate.biases() if entry.estimate else ())]

    def _depends_on(self, cause: Cause, entry: Entry) -> Mask:
        keys = self.sample.keys.drop(*self.across, *["class"] * bool(entry.average))
        return np.asarray(np.any([lost_by(cause, each, keys, entry.metric) for each in self.sources], axis=0))

    def table(self, data: Dataset, describe: Callable[[Any], Mapping[str, Any]], **same: Any) -> pl.DataFrame:
        return per_group(data, self.sample.groups, [row | same for row in self.rows(describe)])


def measured(
    data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], method: Method | None, base: Sample | None = None
) -> Iterator[Measured]:
    """With a `base`, each estimate is the difference from that model's. Without a `method`, none has an error."""
    spec = data.spec
    folds = [key for key in spec.folds if key in sample.keys.columns]
    sample, labelling = examined(data, sample)
    if base is None and not (spec.classes or sample.lacks_labels or any(column_options(metric) for metric in metrics)):
        sample = without_repeats(sample)
    scorings = [each.scoring for each in (sample, base) if each]
    order = 2 if method and not folds else 1
    found = unfinished(spec, sample, metrics, scorings, order, labelling)
    if base:
        base, theirs = examined(data, base)
        pairs = zip(found, unfinished(spec, base, metrics, scorings, order, theirs), strict=True)
        found = [
            replace(a, sources=[sample, base]).with_estimates(list(map(_minus, a.estimates, b.estimates)))
            for a, b in pairs
        ]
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
    labelling: Labelling | None = None,
) -> list[Measured]:
    """The groups' own estimates, as yet without errors; and with classes, also their averages."""
    excuses = [next(filter(None, (obstacle(metric, each) for each in scorings)), None) for metric in metrics]
    usable = [metric for metric, excuse in zip(metrics, excuses, strict=True) if not excuse]
    # Two models are paired row by row, so their rows must stay as they are.
    moments = Moments(for_estimating(sample, usable) if sample.lacks_labels and len(scorings) == 1 else sample, order)
    if spec.estimates_labels:
        moments.request({"labelled": moments.sample.counted(LABEL.is_not_null()).sum()})
    made: Iterator[Any] = iter(
        estimates_with_unlabelled(sample, moments, usable, labelling) if labelling else estimates_of(moments, usable)
    )
    sizes = ["rows", *["positives"] * spec.has_labels, *["labelled"] * spec.estimates_labels]
    own = [None if excuse else next(made) for excuse in excuses]
    entries = list(map(Entry, range(len(metrics)), metrics, own, excuses))
    found = [Measured(sample, entries, lambda: {name: moments.sums[name] for name in sizes}, [sample])]
    if not spec.classes or "class" not in sample.keys.columns:
        return found
    averages, averaged = Averages(moments, spec.classes), []
    for entry, estimate in zip(entries, own, strict=True):
        for kind in kinds_of_average(spec.classes, entry.metric):
            excuse = entry.excuse or why_no_average(spec.classes, entry.metric, kind)
            average = averages.of(estimate, kind) if estimate and not excuse else None
            averaged.append(replace(entry, estimate=average, excuse=excuse, average=kind))
    once = averages.copies.moments
    return [*found, Measured(once.sample, averaged, lambda: {"rows": once.sums["rows"]}, [sample])]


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
    if folds.sample.dropped is None:
        return []
    lost, keys = folds.sample.dropped.groups.filter(~pl.col("has rows")).drop_nulls(folds.over), folds.keys.columns
    lists = lost.group_by(keys).agg(names=segment_names(lost, folds.over))
    found = folds.keys.join(lists, keys, "left", nulls_equal=True, maintain_order="left")["names"]
    names = np.array([listing(each or ()) for each in found.to_list()], dtype=object)
    return [(found.is_not_null().to_numpy(), say("Left out, with no rows left: fold {folds}.", folds=names))]
