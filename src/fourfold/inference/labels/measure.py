"""What becomes of each metric where labels are missing: it needs none, is estimated, or makes do without those rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fourfold.counts.cells import at_threshold
from fourfold.counts.moments import Moments
from fourfold.counts.nearby import without_near_repeats
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, SCORE, Floats, Indices, Mask, Sample, sum_by_index
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.gathered import gathered, in_order
from fourfold.inference.labels.completion import Completion
from fourfold.inference.labels.estimated import depends_on_labels, with_estimated_labels
from fourfold.inference.labels.selection import is_chosen_by_proxy, selection_biases
from fourfold.inference.labels.strata import BY_TOP_CLASS, stratified, with_top_class
from fourfold.inference.measure import estimates_of
from fourfold.inference.notes import Note, first_that_applies, undefined
from fourfold.inputs.design import Feature
from fourfold.inputs.models import CROSS
from fourfold.metrics.declaration import Metric, attainable, column_options, definition_of, reads_columns, scoring_for

_NO_LABELS = "Cannot be estimated: calibration needs labels, and no row here has one."
_SELECTIVE = "Cannot be estimated: it needs a fair sample of labels, and which rows have one depends on the score."
_LABELLED_ALONE = "From the labelled rows alone."
_NOT_BY_COLUMN = "Cannot be estimated: it depends on a column that the calibration curve knows nothing of."


@dataclass(frozen=True)
class Labelling:
    """How the rows of a sample came by their labels. Each question is costly, and so waits until it is asked."""

    # What biases the labels that are estimated.
    biases: Callable[[], list[Note]]
    # The groups whose labelled rows cannot stand for all.
    is_selective: Callable[[], Mask]

    def of_unions(self, copied: Sample, parts: int, name: str) -> tuple[Sample, "Labelling | None"]:
        """As `examined`, for groups that are unions of this sample's groups. The column `part` numbers those."""
        if not copied.lacks_labels:
            return copied, None
        group, part = (copied.rows[column].to_numpy() for column in ("group", "part"))

        def in_any_part(where: Mask) -> Mask:
            return sum_by_index(group, where[part], copied.groups) > 0

        rows = copied.rows.with_columns(
            part=pl.struct("part", "stratum").rank("dense") if copied.has("stratum") else "part"
        )
        found, own = _stratified(copied.with_rows(rows.drop("stratum", strict=False)), {name: ["part"]})
        return found, Labelling(
            lambda: [*own, *(note.moved(in_any_part, parts) for note in self.biases())],
            lambda: in_any_part(self.is_selective()),
        )

    def completed(self, moments: Moments, metrics: Sequence[Metric[...]]) -> list[Estimate]:
        """These metrics of the completed rows. Only the groups that `Completion` completes have a value."""
        if not metrics:
            return []
        completion = Completion.of(moments.sample)
        completed = moments.memo.recall("completed", lambda: Moments(completion.sample, moments.order))

        def biases() -> list[Note]:
            # Averages regroup the sample. Then whatever biases one group is taken to bias all.
            return [
                each
                if np.size(each.where) == completion.whole.groups
                else replace(each, where=bool(np.any(each.where)))
                for each in self.biases()
            ]

        return [with_estimated_labels(each, completion, biases) for each in estimates_of(completed, metrics)]

    def estimates(self, whole: Sample, moments: Moments, metrics: Sequence[Metric[...]]) -> list[Estimate]:
        """For every group. `moments` are those of `for_estimating`."""
        labelled, order = moments.sums["labelled"], moments.order
        is_complete = labelled == moments.sums["rows"]

        def of_labelled(chosen: Mask, own: Sequence[Metric[...]]) -> dict[Metric[...], tuple[Estimate, Indices]]:
            if not (chosen.any() and own):
                return {}
            found = estimates_of(Moments(whole.of_groups(chosen, LABEL.is_not_null()), order), own)
            return {metric: (each, in_order(chosen)) for metric, each in zip(own, found, strict=True)}

        free = [each for each in metrics if not depends_on_labels(each, whole)]
        # These measure noise along with miscalibration, and estimated labels have none.
        noisy = [each for each in metrics if definition_of(each).noise]
        others = [each for each in metrics if each not in free + noisy]
        every = Moments(whole.with_rows(whole.rows.with_columns(label=False)), order)
        found = dict(zip(free, estimates_of(every, free), strict=True))

        is_usable = (labelled > 0) & (is_complete | ~self.is_selective()) if noisy else is_complete
        known = of_labelled(is_usable, noisy) | of_labelled(is_complete, others)
        causes = [
            undefined(labelled == 0, _NO_LABELS),
            undefined(~is_usable, _SELECTIVE),
            Note(True, _LABELLED_ALONE, "omitted"),
        ]
        remarks = dict.fromkeys(noisy, first_that_applies(~is_complete, causes))
        remarks |= {each: [undefined(~is_complete, _NOT_BY_COLUMN)] for each in others if reads_columns(each)}

        estimable = [each for each in others if each not in remarks]
        incomplete = np.where(is_complete, -1, np.arange(whole.groups))
        estimated = {
            metric: (each, incomplete)
            for metric, each in zip(estimable, self.completed(moments, estimable), strict=True)
        }
        for metric in noisy + others:
            pieces = [each[metric] for each in (known, estimated) if metric in each]
            found[metric] = gathered(moments, attainable(metric), pieces, remarks.get(metric, ()))
        return [found[metric] for metric in metrics]


def estimated_values(whole: Sample, metric: Metric[...]) -> Floats:
    """Of an `examined` sample, or of its rows in other groups. NaN wherever `metrics` would give no estimate."""
    whole = replace(whole, keys=whole.each_group())
    moments = Moments(whole, 1)
    moments.request({"labelled": whole.counted(LABEL.is_not_null()).sum()})
    # Biases only add notes. Selective labels matter only to `ece` and `ici`, which get no value here.
    labelling = Labelling(biases=list, is_selective=lambda: np.ones(whole.groups, bool))
    return labelling.estimates(whole, moments, [metric])[0].value


def examined(data: Dataset, whole: Sample) -> tuple[Sample, Labelling | None]:
    """In the strata that its curves need. A sample that has all its labels stays as it is."""
    if not whole.lacks_labels:
        return whole, None
    spec = data.spec
    partitions = {name: columns for name, columns in spec.slices.items() if name != whole.slice}
    if pooled := [key for key in spec.by if key not in whole.keys.columns]:
        partitions = {CROSS.join(spec.inputs[key].name for key in pooled): pooled, **partitions}
    has_top_class = whole.has("class") and bool(data.design.classes and not data.design.classes.is_multilabel)

    def strata() -> tuple[Sample, list[Note]]:
        if has_top_class and whole.has("unit"):
            found, biases = _stratified(with_top_class(whole), {**partitions, **BY_TOP_CLASS})
        else:
            found, biases = _stratified(whole, partitions)
        # The rows are about to be copied, and every slice's column would be copied with them.
        sliced = {key for columns in spec.slices.values() for key in columns}
        return replace(found, rows=found.rows.drop(sliced, strict=False)), biases

    found, of_strata = whole.memo.recall(("strata", *whole.rows.columns), strata)

    def is_selective() -> Mask:
        return data.has_selective_labels(whole.model, whole.slice, whole.keys) | is_chosen_by_proxy(whole)

    def biases() -> list[Note]:
        rivals = data.rivals(whole.model)
        if not data.design.allows(Feature.RIVALS):
            if (rivals or has_top_class) and is_selective().any():
                data.design.require(Feature.RIVALS)
            return of_strata
        every_row = replace(data.with_unlabelled(), prepare=None, keeps_abstentions=True)
        samples = map(every_row.sample, rivals)
        own = every_row.sample(whole.model, whole.slice) if data.design.abstain else whole
        return [*of_strata, *own.memo.recall("selection", lambda: selection_biases(own, samples))]

    return found, Labelling(biases, is_selective)


def _stratified(whole: Sample, partitions: Mapping[str, Sequence[str]]) -> tuple[Sample, list[Note]]:
    """Whether a class is picked depends on the other classes' scores, so its own score cannot stand for that."""
    found, biases = stratified(whole, partitions)
    if not whole.has("class"):
        return found, biases
    stratum = 2 * found.carried("stratum", pl.lit(0, pl.UInt32)) + found.scoring.flagged(SCORE)
    return found.with_rows(found.rows.with_columns(stratum=stratum)), biases


def for_estimating(whole: Sample, metrics: Sequence[Metric[...]]) -> Sample:
    """Its rows with nearby scores merged, if none of these metrics can tell."""
    needs_rows = any(column_options(each) or not definition_of(each).has_influence for each in metrics)
    if whole.is_pooled or whole.has("class") or whole.has("position") or needs_rows:
        return whole
    decided = [scoring_for(each, whole.scoring) for each in metrics if definition_of(each).family == "threshold"]
    cuts = frozenset(cut for scoring in decided for cut in at_threshold(whole, scoring).cuts or ())
    return whole.memo.recall(("nearby", cuts), lambda: without_near_repeats(whole, cuts))
