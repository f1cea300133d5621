"""Which results are biased by the rows that were dropped, or rest on labels that were filled in."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.counts.cells import IS_FLAGGED
from fourfold.data.dataset import Dataset
from fourfold.data.dropped import CAUSES, Cause, Side
from fourfold.data.sample import GROUP, Mask, Sample
from fourfold.errors import PYTHON
from fourfold.inference.estimators.formulas import as_share
from fourfold.inference.notes import NOTES, Kind, Note, bias, has_note, joined, listed
from fourfold.metrics.catalog import COUNTS
from fourfold.metrics.declaration import Metric, column_options, definition_of, scoring_for
from fourfold.tables.completed import ESTIMATED, is_estimated


def dropping_biases(samples: Sequence[Sample], keys: pl.DataFrame, metrics: Sequence[Metric[...] | None]) -> list[Note]:
    """For the groups that `keys` names. None stands for a result that reads every row."""
    selective = (
        bias(
            np.any([lost_by(cause, sample, keys, metric) for sample in samples for metric in metrics], axis=0),
            f"which rows were dropped depends on the {cause}",
        )
        for cause in CAUSES
    )
    is_short = np.any([undercounts(sample, keys, metrics) for sample in samples], axis=0)
    return [*selective, bias(is_short, "it is a count, and leaves out the rows that were dropped")]


def undercounts(sample: Sample, keys: pl.DataFrame, metrics: Sequence[Metric[...] | None]) -> Mask:
    """Rows that are lost at random leave a rate as it is, but a count such as that of the alerts too low."""
    if sample.dropped is None or not any(each is COUNTS.get(each.name) for each in metrics if each):
        return np.zeros(keys.height, dtype=bool)
    kept = sample.keys.with_columns(kept=sample.per_group(sample.count.sum()))
    sizes = pl.concat([kept, sample.dropped.groups], how="diagonal_relaxed").with_columns(one=1)
    shares = sizes.group_by("one", *keys.columns).agg(
        is_short=pl.sum("lost") > tuning.NOTABLE_UNDERCOUNT * pl.sum("kept")
    )
    found = keys.with_columns(one=1).join(
        shares, ["one", *keys.columns], "left", nulls_equal=True, maintain_order="left"
    )
    return found["is_short"].fill_null(False).to_numpy()


def with_mode_notes(
    data: Dataset, sample: Sample, result: pl.DataFrame, metrics: Sequence[Metric[...]]
) -> tuple[Sample, pl.DataFrame]:
    """For a table that does not get its notes from `measured`. What it has said itself is not said again."""
    notes: dict[Kind, list[Note]] = {
        "estimated": [Note(is_estimated(sample), ESTIMATED, "estimated")],
        "omitted": [
            Note(bool(data.design.abstain) and not data.keeps_abstentions, "From the rows that it answers.", "omitted")
        ],
        "biased": dropping_biases([sample], sample.keys, [*metrics] if metrics else [None]),
    }
    result = result if "note" in result.columns else result.with_columns(note=pl.lit(None, NOTES))
    for kind, own in notes.items():
        added = pl.lit(listed([own], sample.keys.height, PYTHON)).gather(GROUP)
        result = result.with_columns(note=joined(pl.col("note"), pl.when(~has_note(kind)).then(added)))
    return sample, result


def lost_by(cause: Cause, sample: Sample, keys: pl.DataFrame, metric: Metric[...] | None) -> Mask:
    """The groups that lost rows which this metric reads, and not at random."""
    if sample.dropped is None:
        return np.zeros(keys.height, dtype=bool)
    return sample.dropped.depends_on(cause, keys, None if metric is None else _side_read(metric, sample))


def _side_read(metric: Metric[...], sample: Sample) -> Side | None:
    """Precision reads only the flagged rows, so a review queue that labels those evenly does not bias it."""
    if definition_of(metric).family != "threshold" or column_options(metric) or not (share := as_share(metric)):
        return None
    scoring, sides = scoring_for(metric, sample.scoring), set(IS_FLAGGED[share.hits | share.misses])
    return (scoring, bool(sides.pop())) if len(sides) == 1 and not isinstance(scoring.threshold, pl.Expr) else None
