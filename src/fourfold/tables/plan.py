"""From what a table computes for each sample to the table itself: now for a frame, or as a Polars plan for a scan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import TypeAlias, cast

import numpy as np
import polars as pl

from fourfold.counts.cells import CELLS, at_cuts
from fourfold.counts.reduction import DROPPED, KEPT, Reduction, Screen
from fourfold.data.dataset import Dataset
from fourfold.data.dropped import score_step
from fourfold.data.folds import require_known_rows
from fourfold.data.groups import assemble
from fourfold.data.rows import NO_ROWS, NONE_LEFT, Rows, checked, incomplete
from fourfold.data.sample import SCORE, Memo, Sample
from fourfold.data.weights import has_light_rows
from fourfold.errors import InputError, message_of, refusal, say
from fourfold.inputs.limits import CLASS_ROWS
from fourfold.inputs.unstable import edges_reached
from fourfold.tables.absent import with_absent_groups
from fourfold.tables.completed import completed

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
Results: TypeAlias = Iterable[tuple[Sample, pl.DataFrame]]
# From a sample without rows, what must be kept of the real ones; None if that is all of them.
Needs: TypeAlias = Callable[[Sample], Reduction | None]
_TEXTS = (
    "metric",
    "note",
    "reference",
    "slice",
    "segment",
    "finding",
    "criterion",
    "lowest",
    "highest",
    "rule",
    "verdict",
    "actual",
)
_TYPES = dict.fromkeys(_TEXTS, pl.String) | {
    "rows": pl.Int64,
    "positives": pl.Int64,
    "labelled": pl.Int64,
    "groups": pl.Int64,
    "feasible": pl.Boolean,
}


def typed(*names: str) -> pl.Schema:
    """The type of a column follows from its name, in every table."""
    return pl.Schema({name: _TYPES.get(name, pl.Float64) for name in names})


def count_columns(weighted: bool) -> pl.Schema:
    return pl.Schema({"threshold": pl.Float64, **dict.fromkeys(CELLS, pl.Float64 if weighted else pl.Int64)})


def table(
    data: Dataset,
    columns: Mapping[str, pl.DataType],
    compute: Callable[[Dataset], Results],
    needs: Needs | None = None,
    *,
    slice_keys: Sequence[str] = ("slice", "segment"),
    separable: bool = False,
    over: str | None = None,
) -> Frame:
    """Put the keys before what `compute` gives. It is `separable` if no `by` group's result depends on another's.

    A summary `over` one `by` column lacks that key, and may give as its `group` any of those that it sums up.
    """
    by = {
        key: name if data.names_keys else key
        for key, name in data.by_names.items()
        if key not in (over, *data.spec.folds)
    }
    if data.pools_repeats:
        require_known_rows(data.spec)
        needs, columns = None, _with_partial_rows(columns)
    if data.spec.prevalence is not None:
        # A row's weight is not known until all have been counted.
        needs = None
    if data.spec.estimates_labels:
        # Every group may need the curve of all the labelled rows.
        needs, separable = None, False
    if data.spec.estimates_labels and {"threshold", "count"} & set(columns):
        if "lower" in columns:
            data.spec.require_known_labels(say("{interval=True}"))
        data, columns = completed(data), _with_partial_rows(columns)
    after = dict.fromkeys(slice_keys if data.sliced else (), pl.String()) | dict(columns)
    for name in by.values():
        if name == "model" or name in after:
            template = "The {`by`} column {name!r} has the name of a column of the result. Rename it: {fix}."
            raise refusal(template, name=name, fix=f"by=pl.col({name!r}).alias({name + '_group'!r})")
    types = {name: data.spec.inputs[internal].dtype for internal, name in by.items()}
    schema = pl.Schema({"model": pl.String(), **types, **after})
    data = replace(data, may_rescale=data.may_rescale is not False and "tp" not in columns)

    def finish(data: Dataset) -> pl.DataFrame:
        # NaN is how the statistics say "undefined"; it becomes null, with a note.
        with np.errstate(all="ignore"):
            found = assemble(with_absent_groups(data, compute(data), [*by, *after]), schema, by)
        # As an Enum, the class has put the rows in order.
        return found.cast({"class": pl.String}) if "class" in by else found

    if isinstance(data.source.frame, pl.DataFrame):
        return finish(data)
    shown = pl.Schema({**schema, "class": pl.String()}) if "class" in by else schema
    # An average needs every class, so no filter on the class may reach the rows.
    filtered = {key: name for key, name in by.items() if key != "class"}
    return _planned(data, needs and _reduction(data, needs), finish, shown, filtered, bool(filtered) and separable)


def _with_partial_rows(columns: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
    return {**columns, **{name: pl.Float64() for name in (*CELLS, "flagged", "count") if name in columns}}


def _planned(
    data: Dataset,
    kept: Reduction | None,
    finish: Callable[[Dataset], pl.DataFrame],
    schema: pl.Schema,
    by: Mapping[str, str],
    by_group: bool,
) -> pl.LazyFrame:
    """Polars reads and reduces the rows, and Python finishes what is left.

    That step hands on all but the `by` columns inside a struct. So a filter on those, and no other, can pass below it.
    """
    screen = Screen(data.spec, data.inputs)
    inner = {name: dtype for name, dtype in schema.items() if name not in by.values()}
    packed = pl.Schema({internal: schema[name] for internal, name in by.items()} | {"result": pl.Struct(inner)})

    def every_group() -> pl.LazyFrame:
        return data.selected(data.inputs) if kept is None else _reduced(data, screen, kept)

    def read(rows: pl.DataFrame) -> Rows:
        if kept is None:
            CLASS_ROWS.enforce(rows.height if data.spec.classes else 0)
            return checked(rows, data.spec, data.inputs)
        reduced = _as_rows(screen, rows)
        if not (data.may_rescale and has_light_rows(reduced.table)):
            return reduced
        # The plan's sums may have underflowed, so these groups are read again, row by row.
        every = data.selected(data.inputs)
        own = every.join(rows.lazy(), on=list(by), how="semi", nulls_equal=True) if by else every
        return checked(own.collect(), data.spec, data.inputs)

    def finish_read(rows: pl.DataFrame) -> pl.DataFrame:
        return finish(replace(data, given=read(rows), extras={}, memo=Memo()))

    def finish_packed(rows: pl.DataFrame) -> pl.DataFrame:
        try:
            result = finish_read(rows)
        except InputError as error:
            if not (by_group and message_of(error) in (NO_ROWS, NONE_LEFT)):
                raise
            # Either the source has no usable row, which this repeats, or a filter on the result has left none.
            _as_rows(screen, _reduced(data, screen, Reduction()).collect())
            result = schema.to_frame()
            if rows.height:
                # These groups lost all their rows, and get the shape of their results from the others.
                asked = rows.select(list(by)).rename(by)
                result = finish_read(every_group().collect())
                result = result.join(asked, asked.columns, "semi", nulls_equal=True, maintain_order="left")
        keys = {internal: result[name] for internal, name in by.items()}
        return pl.DataFrame(keys | {"result": pl.DataFrame([result[name] for name in inner]).to_struct()})

    finished = every_group().map_batches(finish_packed, schema=packed, predicate_pushdown=by_group)
    # Where Polars lets a filter pass it lets `head` pass too, which would cut the input short. A filter stops that.
    finished = finished.filter(pl.col("result").is_not_null())
    sources = {name: pl.col(internal) for internal, name in by.items()}
    fields = {name: pl.col("result").struct[place] for place, name in enumerate(inner)}
    return finished.select((sources | fields)[name].alias(name) for name in schema)


def _reduction(data: Dataset, needs: Needs) -> Reduction | None:
    """What all the models need together."""
    spec, inputs = data.spec, data.inputs
    columns = [*(name for name in inputs if name != "weight"), "score", *["mass"] * ("weight" in inputs)]
    blank = pl.DataFrame(schema=dict.fromkeys(columns, pl.Float64))
    wanted = [needs(Sample(blank, 1, scoring)) for scoring in spec.scorings]
    if None in wanted:
        return None
    found = [each for each in wanted if each]
    if spec.missing != "raise":
        # Enough to test whether rows were dropped at random.
        steps = {f"step of {each.scale} {each.dtype}": score_step(each) for each in spec.scorings}
        found.append(Reduction(keys=steps | {name: pl.col(name) for name in inputs if name == "cluster"}))
    if isinstance(spec.threshold, pl.LazyFrame):
        # Its thresholds are not known before the query runs, so every score stays apart.
        found.append(Reduction(cuts=None))
    elif isinstance(spec.threshold, pl.DataFrame | Mapping):
        frame = spec.threshold
        cuts = (
            frame["threshold"].cast(pl.Float64).fill_nan(None).drop_nulls()
            if isinstance(frame, pl.DataFrame)
            else frame.values()
        )
        # A metric may read the evaluation's threshold either way.
        inside = [spec.oriented(cut) for cut in cuts]
        found += [at_cuts(scoring.at(None, way), inside) for scoring in spec.scorings for way in (True, False)]
    return reduce(or_, found)


def _reduced(data: Dataset, screen: Screen, kept: Reduction) -> pl.LazyFrame:
    import narwhals as nw

    rows = data.selected(data.inputs)
    if "row id" in data.inputs and data.spec.is_long and data.spec.missing == "drop":
        rows = rows.with_columns(pl.when(~incomplete(data.spec)).then("row id").alias("row id"))
    rows = screen.applied(nw.from_native(rows)).to_native()
    keys = {**kept.keys, **({"score": SCORE} if kept.cuts is None else {"cell": edges_reached(SCORE, kept.cuts)})}
    # Terms read the Boolean label, and the screen goes on to judge the label as it was given.
    rows = rows.with_columns(given="label", label="positive").with_columns(**kept.shared)
    rows = rows.with_columns(**keys, **{name: term.cast(pl.Float64) for name, term in kept.sums.items()}, label="given")
    cells = screen.added(nw.from_native(rows), list(keys), list(kept.sums), ["score", *kept.ranges])
    return cast(pl.LazyFrame, cells.to_native())


def _as_rows(screen: Screen, cells: pl.DataFrame) -> Rows:
    """A cell is a row that stands for several. Its score is the lowest of theirs."""
    if cells.is_empty():
        raise InputError(NO_ROWS)
    cells = screen.judged(cells).with_columns(pl.col("count").cast(pl.Int64), label="positive")
    return Rows(cells.filter(state=KEPT), dropped=cells.filter(state=DROPPED))
