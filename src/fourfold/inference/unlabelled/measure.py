"""What becomes of each metric where labels are missing: it needs none, is estimated, or makes do without those rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from fourfold.counts.cells import at_threshold
from fourfold.counts.moments import Moments
from fourfold.counts.nearby import without_near_repeats
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, Mask, Sample
from fourfold.inference.doubts import Doubt
from fourfold.inference.estimate import Estimate
from fourfold.inference.measure import estimates_of
from fourfold.inference.notes import Note
from fourfold.inference.unlabelled.completion import Completion
from fourfold.inference.unlabelled.selection import selection_doubts
from fourfold.inference.unlabelled.soft import SoftEstimate
from fourfold.inference.unlabelled.spliced import Spliced
from fourfold.inference.unlabelled.strata import stratified
from fourfold.inputs.models import CROSS
from fourfold.metrics.declaration import Metric, attainable, column_options, definition_of, scoring_for

_NO_LABELS = "Cannot be estimated: calibration needs labels, and no row here has one."
_LABELLED_ALONE = "From the labelled rows alone."
_NOT_BY_COLUMN = "Cannot be estimated: it depends on a column that the calibration curve knows nothing of."


def reads_columns(metric: Metric[...]) -> bool:
    """Such as a price, which may say more of a row's class than its score does."""
    return bool(column_options(metric).keys() - {"threshold"})


def examined(data: Dataset, whole: Sample) -> tuple[Sample, Callable[[], list[Doubt]]]:
    """In the strata that its curves need; and what to doubt about the way that its rows came by their labels."""
    if not whole.lacks_labels:
        return whole, list
    spec = data.spec
    partitions = {name: columns for name, columns in spec.slices.items() if name != whole.slice}
    if pooled := [key for key in spec.by if key not in whole.keys.columns]:
        partitions = {CROSS.join(spec.inputs[key].name for key in pooled): pooled, **partitions}
    found, doubts = whole.memo.recall(("strata", *whole.rows.columns), lambda: stratified(whole, partitions))
    return found, cache(lambda: [*doubts, *selection_doubts(whole, data.rivals(whole.model))])


def for_estimating(whole: Sample, metrics: Sequence[Metric[...]]) -> Sample:
    """Its rows with nearby scores merged, if none of these metrics can tell."""
    if whole.is_pooled or any(column_options(each) or not definition_of(each).has_influence for each in metrics):
        return whole
    decided = [scoring_for(each, whole.scoring) for each in metrics if definition_of(each).family == "threshold"]
    cuts = frozenset(cut for scoring in decided for cut in at_threshold(whole, scoring).cuts or ())
    return whole.memo.recall(("nearby", cuts), lambda: without_near_repeats(whole, cuts))


def estimates_with_unlabelled(
    whole: Sample, moments: Moments, metrics: Sequence[Metric[...]], doubts: Callable[[], list[Doubt]]
) -> list[Estimate]:
    """`moments` are those of `for_estimating`. `doubts` are about how the rows came by their labels."""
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
    calibrating = [each for each in metrics if definition_of(each).family == "calibration"]
    others = [each for each in metrics if each not in free + calibrating]
    estimated = [each for each in others if not reads_columns(each)]
    every = Moments(whole.with_rows(whole.rows.with_columns(label=False)), order)
    found: dict[Metric[...], Estimate] = dict(zip(free, estimates_of(every, free), strict=True))
    for metric, known in zip(calibrating, of_labelled(labelled > 0, calibrating), strict=True):
        notes = (labelled == 0, _NO_LABELS), ((labelled > 0) & ~is_complete, _LABELLED_ALONE)
        found[metric] = spliced(metric, known, labelled > 0, None, *notes)
    soft = {}
    if estimated:
        completion = Completion.of(moments.sample)
        inner = estimates_of(Moments(completion.sample, order), estimated)
        soft = {each.metric: SoftEstimate(each, completion, doubts) for each in inner}
    for metric, known in zip(others, of_labelled(is_complete, others), strict=True):
        refused = np.asarray(~is_complete & (metric not in soft)), _NOT_BY_COLUMN
        found[metric] = spliced(metric, known, is_complete, soft.get(metric), refused)
    return [found[metric] for metric in metrics]
