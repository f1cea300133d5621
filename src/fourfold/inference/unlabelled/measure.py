"""What becomes of each metric where labels are missing: it needs none, is estimated, or makes do without those rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fourfold.counts.cells import at_threshold
from fourfold.counts.moments import Moments
from fourfold.counts.nearby import without_near_repeats
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, Mask, Sample, summed
from fourfold.errors import InputError, say
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import Estimate
from fourfold.inference.measure import estimates_of
from fourfold.inference.notes import Note, first_that_applies
from fourfold.inference.unlabelled.completion import Completion
from fourfold.inference.unlabelled.selection import selection_biases
from fourfold.inference.unlabelled.soft import SoftEstimate
from fourfold.inference.unlabelled.spliced import Spliced
from fourfold.inference.unlabelled.strata import stratified
from fourfold.inputs.models import CROSS
from fourfold.metrics.declaration import Metric, attainable, column_options, definition_of, scoring_for

_NO_LABELS = "Cannot be estimated: calibration needs labels, and no row here has one."
_SEVERAL_IN_A_TALLY = say(
    "Which rows have a label depends on a score, and a tally of several models cannot show on whose. Evaluate the "
    "rows, or filter the tally's column 'model' to the one whose score chose them."
)
_SELECTIVE = "Cannot be estimated: it needs a fair sample of labels, and which rows have one depends on the score."
_LABELLED_ALONE = "From the labelled rows alone."
_NOT_BY_COLUMN = "Cannot be estimated: it depends on a column that the calibration curve knows nothing of."


def reads_columns(metric: Metric[...]) -> bool:
    """Such as a price, which may say more of a row's class than its score does."""
    return bool(column_options(metric).keys() - {"threshold"})


@dataclass(frozen=True)
class Labelling:
    """How the rows of a sample came by their labels. Each question is costly, and so waits until it is asked."""

    # What biases the labels that are estimated.
    biases: Callable[[], list[Doubt]]
    # The groups whose labelled rows cannot stand for all.
    is_selective: Callable[[], Mask]

    def of_unions(self, copied: Sample, name: str) -> tuple[Sample, "Labelling | None"]:
        """As `examined`, for groups that are unions of this sample's, which the column `part` numbers."""
        if not copied.lacks_labels:
            return copied, None
        group, part = (copied.rows[column].to_numpy() for column in ("group", "part"))

        def in_any_part(where: Mask) -> Mask:
            return summed(group, where[part], copied.groups) > 0

        rows = copied.rows.with_columns(
            part=pl.struct("part", "stratum").rank("dense") if copied.has("stratum") else "part"
        )
        found, own = stratified(copied.with_rows(rows.drop("stratum", strict=False)), {name: ["part"]})
        return found, Labelling(
            lambda: [*own, *((in_any_part(where), why) for where, why in self.biases())],
            lambda: in_any_part(self.is_selective()),
        )


def examined(data: Dataset, whole: Sample) -> tuple[Sample, Labelling | None]:
    """In the strata that its curves need. A sample that has all its labels stays as it is."""
    if not whole.lacks_labels:
        return whole, None
    spec = data.spec
    partitions = {name: columns for name, columns in spec.slices.items() if name != whole.slice}
    if pooled := [key for key in spec.by if key not in whole.keys.columns]:
        partitions = {CROSS.join(spec.inputs[key].name for key in pooled): pooled, **partitions}
    found, of_strata = whole.memo.recall(("strata", *whole.rows.columns), lambda: stratified(whole, partitions))

    def is_selective() -> Mask:
        return data.has_selective_labels(whole.model, whole.slice, whole.keys)

    def biases() -> list[Doubt]:
        rivals = data.rivals(whole.model)
        if spec.is_tally and rivals and is_selective().any():
            raise InputError(_SEVERAL_IN_A_TALLY)
        samples = (replace(data.with_unlabelled(), prepare=None).sample(name) for name in rivals if not spec.is_tally)
        return [*of_strata, *whole.memo.recall("selection", lambda: selection_biases(whole, samples))]

    return found, Labelling(biases, is_selective)


def for_estimating(whole: Sample, metrics: Sequence[Metric[...]]) -> Sample:
    """Its rows with nearby scores merged, if none of these metrics can tell."""
    if whole.is_pooled or any(column_options(each) or not definition_of(each).has_influence for each in metrics):
        return whole
    decided = [scoring_for(each, whole.scoring) for each in metrics if definition_of(each).family == "threshold"]
    cuts = frozenset(cut for scoring in decided for cut in at_threshold(whole, scoring).cuts or ())
    return whole.memo.recall(("nearby", cuts), lambda: without_near_repeats(whole, cuts))


def estimates_with_unlabelled(
    whole: Sample, moments: Moments, metrics: Sequence[Metric[...]], labelling: Labelling
) -> list[Estimate]:
    """`moments` are those of `for_estimating`."""
    labelled, order = moments.sums["labelled"], moments.order
    is_complete = labelled == moments.sums["rows"]

    def of_labelled(is_known: Mask, own: Sequence[Metric[...]]) -> Iterator[Estimate | None]:
        if not (is_known.any() and own):
            return iter([None] * len(own))
        return iter(estimates_of(Moments(whole.of_groups(is_known, LABEL.is_not_null()), order), own))

    def spliced(
        metric: Metric[...], known: Estimate | None, where: Mask, soft: Estimate | None, *notes: Note
    ) -> Spliced:
        return Spliced(moments, attainable(metric), definition_of(metric).has_influence, known, where, soft, notes)

    free = [each for each in metrics if not definition_of(each).reads_label]
    # These measure noise along with miscalibration, and estimated labels have none.
    calibrating = [each for each in metrics if definition_of(each).noise_floor]
    others = [each for each in metrics if each not in free + calibrating]
    estimated = [each for each in others if not reads_columns(each)]
    every = Moments(whole.with_rows(whole.rows.with_columns(label=False)), order)
    found: dict[Metric[...], Estimate] = dict(zip(free, estimates_of(every, free), strict=True))
    is_usable = (labelled > 0) & (is_complete | ~labelling.is_selective()) if calibrating else is_complete
    for metric, known in zip(calibrating, of_labelled(is_usable, calibrating), strict=True):
        notes = [(labelled == 0, _NO_LABELS), (~is_usable, _SELECTIVE), (~is_complete, _LABELLED_ALONE)]
        found[metric] = spliced(metric, known, is_usable, None, *first_that_applies(~is_complete, notes))
    soft = {}
    if estimated:
        completion = Completion.of(moments.sample)
        inner = estimates_of(Moments(completion.sample, order), estimated)
        soft = {each.metric: SoftEstimate(each, completion, labelling.biases) for each in inner}
    for metric, known in zip(others, of_labelled(is_complete, others), strict=True):
        refused = np.asarray(~is_complete & (metric not in soft)), _NOT_BY_COLUMN
        found[metric] = spliced(metric, known, is_complete, soft.get(metric), refused)
    return [found[metric] for metric in metrics]
