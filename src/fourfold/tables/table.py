"""What a table declares, and `run`, which takes every table from the rows to the frame that its reader gets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.groups import assemble
from fourfold.data.sample import Sample
from fourfold.data.sparse import with_true_negatives_merged
from fourfold.errors import refusal
from fourfold.inference.notes import WORDED
from fourfold.inference.views import counted_wrong
from fourfold.inputs.design import Feature
from fourfold.metrics.declaration import Metric, obstacle
from fourfold.progress import progress
from fourfold.tables.absent import with_absent_groups
from fourfold.tables.biased import with_mode_notes
from fourfold.tables.columns import COUNT, NOTE, NUMBER, TEXT, ColumnKind, Columns, types_of
from fourfold.tables.completed import completed, labelled
from fourfold.tables.plan import Needs, planned
from fourfold.tables.requests import may_count_weight, require_usable, with_options

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
# For each sample, a frame with the table's columns and a `group`, which is a row number in the sample's keys.
Results: TypeAlias = Iterable[tuple[Sample, pl.DataFrame]]


@dataclass(frozen=True, kw_only=True)
class Table:
    """The first six fields have no default, so that whoever writes a table decides how it treats each mode."""

    # Those after the keys.
    columns: Columns
    # What becomes of the rows whose label is to be estimated:
    # "estimated": they are in the samples with a null label, and `measured` estimates metrics, with intervals.
    # "filled": each is part of a positive and part of a negative. That gives the right counts, but no intervals.
    # "labelled": they are left out.
    # "unused": the table reads no label, so they count like any other row.
    labels: Literal["estimated", "filled", "labelled", "unused"]
    # Whether `measured` takes the mean over the folds of a cross-validation, or their rows are one sample.
    folds: Literal["mean", "pooled"]
    # Whether there are results for "each" class; also "averaged" ones, from `measured`; or one for all "together".
    classes: Literal["each", "averaged", "together"]
    # What a scan must keep of the rows. With None it keeps them all.
    needs: Needs | None
    compute: Callable[[Dataset], Results]

    # A metric that needs of a model what the table does, under the table's name. `Dataset.samples` then passes over
    # the models that do not suit it, and if none does, the table is refused.
    requires: Metric[...] | None = None
    # Those that it computes. The columns that their options name are read too.
    metrics: Sequence[Metric[...]] = ()
    # Whether no `by` group's result depends on another's, so that a filter on the result can reach a scan.
    is_separable: bool = False
    # A `by` column that it sums up. As its `group`, a result gives any of those that it stands for.
    over: str | None = None
    slice_keys: Sequence[str] = ("slice", "segment")
    # Whether it lists what was found, which for most groups is nothing. Otherwise every group has rows.
    lists_findings: bool = False
    # Whether it counts an abstention as the wrong decision, if the user asks for that. Otherwise it reads the rows
    # that were answered, unless its labels are "estimated": `measured` knows what each metric needs.
    counts_decisions: bool = False
    # Whether it adds up the weights of several `by` groups, so that each group's cannot be rescaled on its own.
    adds_groups: bool = False
    # Whether it can do without a copy of each row for every class, where the models give classes and no scores.
    merges_true_negatives: bool = False


def run(table: Table, data: Dataset) -> Frame:
    """A frame gives the result now, and a scan gives a plan for it."""
    data = _view(table, data)
    summed_up = {table.over, *data.design.folds, *["class"] * (table.classes == "together")}
    by = {key: name if data.names_keys else key for key, name in data.by_names.items() if key not in summed_up}
    columns = dict.fromkeys(table.slice_keys if data.sliced else (), TEXT) | _columns(table, data)
    _require_distinct_names(by.values(), columns)
    keys = {"model": pl.String(), **{name: data.spec.inputs[key].dtype for key, name in by.items()}}
    schema = pl.Schema(keys | types_of(columns))
    has_notes = columns.get("note") is NOTE

    def shown(rows: pl.DataFrame) -> pl.DataFrame:
        # As an Enum, the class has put the rows in order.
        rows = rows.cast({"class": pl.String}) if "class" in by else rows
        return rows.with_columns(WORDED) if has_notes and data.words_notes else rows

    def finish(data: Dataset) -> pl.DataFrame:
        # NaN is how the statistics say "undefined". It becomes null.
        with np.errstate(all="ignore"), progress("Computing"):
            results = table.compute(data)
            if has_notes and table.labels in ("filled", "labelled"):
                results = (with_mode_notes(data, *each, table.metrics) for each in results)
            if not table.lists_findings:
                results = with_absent_groups(data, results, list(by), columns)
            return shown(assemble(results, schema, by))

    if isinstance(data.source.frame, pl.DataFrame):
        return finish(data)
    # Repeats and abstentions are read row by row, and every group may need the curve of all the labelled rows.
    needs = None if data.pools_repeats or data.design.estimates_labels or data.design.abstain else table.needs
    is_separable = table.is_separable and not data.design.estimates_labels
    return planned(data, needs, finish, shown(schema.to_frame()).schema, by, is_separable)


def _view(table: Table, data: Dataset) -> Dataset:
    """The dataset whose samples hold what the table has declared."""
    spec = data.spec
    if (required := table.requires) is not None:
        require_usable(data, [required])
        data = data.of_models(lambda model: not obstacle(required, spec.scoring(model)))
    data = data.without_labels() if table.labels == "unused" else data
    data = with_options(data, table.metrics)
    data = with_true_negatives_merged(data) if table.merges_true_negatives else data
    data = data.in_folds() if table.folds == "mean" else data
    if data.pools_repeats:
        data.design.require(Feature.POOLED_REPEATS)
    adds_weights = any(kind.adds_weights for kind in table.columns.values()) or any(
        map(may_count_weight, table.metrics)
    )
    within = None if adds_weights else () if table.adds_groups else data.by
    data = replace(data, weights_within=within, averages_classes=table.classes == "averaged")
    is_wrong = table.counts_decisions and data.design.abstain == "wrong"
    data = replace(data, keeps_abstentions=is_wrong or table.labels == "estimated")
    if is_wrong:
        data = replace(data, prepare=partial(counted_wrong, data.design))
    if table.labels == "filled":
        return completed(data)
    if table.labels == "labelled":
        return labelled(data)
    return data.with_unlabelled() if table.labels == "estimated" else data


def _columns(table: Table, data: Dataset) -> dict[str, ColumnKind]:
    is_whole = not (data.design.is_weighted or data.pools_repeats or data.keeps_unlabelled)
    return {name: NUMBER if kind is COUNT and not is_whole else kind for name, kind in table.columns.items()}


def _require_distinct_names(by: Iterable[str], columns: Columns) -> None:
    for name in by:
        if name == "model" or name in columns:
            template = "The {`by`} column {name!r} has the name of a column of the result. Rename it: {fix}."
            raise refusal(template, name=name, fix=f"by=pl.col({name!r}).alias({name + '_group'!r})")
