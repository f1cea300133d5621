"""A table of a scan, as a Polars plan: the engine checks and reduces the rows, and Python finishes what is left."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import accumulate, pairwise
from operator import or_
from typing import TypeAlias, cast

import polars as pl

from fourfold.counts.cells import at_cuts
from fourfold.counts.reduction import DROPPED, KEPT, Reduction, Screen
from fourfold.data.dataset import Dataset
from fourfold.data.dropped import score_step
from fourfold.data.rows import NO_ROWS, NONE_LEFT, Rows, checked, incomplete, validate_types
from fourfold.data.sample import SCORE, Memo, Sample
from fourfold.errors import InputError, message_of
from fourfold.inputs.limits import CLASS_ROWS
from fourfold.inputs.unstable import deferred, edges_reached
from fourfold.progress import progress
from fourfold.tables.scans import between_positives, first_rows, has_few_scores

# From a sample without rows, what must be kept of the real ones; None if that is all of them.
Needs: TypeAlias = Callable[[Sample], Reduction | None]


def planned(
    data: Dataset,
    needs: Needs | None,
    finish: Callable[[Dataset], pl.DataFrame],
    schema: pl.Schema,
    by: Mapping[str, str],
    is_separable: bool,
) -> pl.LazyFrame:
    """`finish` hands on all but the `by` columns inside a struct. So a filter on those alone can pass below it."""
    validate_types(data.selected(data.inputs), data.spec, data.inputs)
    # An average needs every class, so no filter on the class may reach the rows.
    by = {key: name for key, name in by.items() if key != "class"}
    kept, by_group = needs and _reduction(data, needs), bool(by) and is_separable
    screen = Screen(data.spec, data.inputs)
    inner = {name: dtype for name, dtype in schema.items() if name not in by.values()}
    packed = pl.Schema({internal: schema[name] for internal, name in by.items()} | {"result": pl.Struct(inner)})

    # What a ranking must keep depends on how many rows there turn out to be.
    is_ranked = kept is not None and (kept.ranks or kept.cuts is None)

    def gathered(chosen: pl.Expr | None = None) -> pl.DataFrame:
        rows = data.selected(data.inputs)
        rows = rows if chosen is None else rows.filter(chosen)
        if kept is None:
            return rows.collect()
        return _for_ranking(data, screen, kept, rows) if is_ranked else _reduced(data, screen, kept, rows).collect()

    def read(rows: pl.DataFrame) -> Rows:
        if "state" not in rows.columns:
            CLASS_ROWS.enforce(rows.height if data.design.classes else 0)
            return checked(rows, data.spec, data.inputs)
        reduced = _as_rows(screen, rows)
        if not data.needs_rescaling(reduced):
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
            _as_rows(screen, _reduced(data, screen, Reduction(), data.selected(data.inputs)).collect())
            result = schema.to_frame()
            if rows.height:
                # These groups lost all their rows, and get the shape of their results from the others.
                asked = rows.select(list(by)).rename(by)
                result = finish_read(gathered())
                result = result.join(asked, asked.columns, "semi", nulls_equal=True, maintain_order="left")
        keys = {internal: result[name] for internal, name in by.items()}
        return pl.DataFrame(keys | {"result": _as_struct([result[name] for name in inner])})

    if is_ranked:
        # Under another name, the results are out of the reach of filters, which leaves those on the `by` columns.
        @progress("Computing")
        def made(chosen: pl.Expr | None) -> pl.DataFrame:
            return finish_packed(gathered(chosen)).rename({"result": "hidden"})

        hidden = deferred(made, packed.to_frame().rename({"result": "hidden"}).schema)
        finished = hidden.map_batches(
            lambda rows: rows.rename({"hidden": "result"}), schema=packed, predicate_pushdown=by_group
        )
    else:
        every = data.selected(data.inputs) if kept is None else _reduced(data, screen, kept, data.selected(data.inputs))
        finished = every.map_batches(finish_packed, schema=packed, predicate_pushdown=by_group)
    # Where Polars lets a filter pass it lets `head` pass too, which would cut the input short. A filter stops that.
    finished = finished.filter(pl.col("result").is_not_null())
    sources = {name: pl.col(internal) for internal, name in by.items()}
    fields = {name: pl.col("result").struct[place] for place, name in enumerate(inner)}
    return finished.select((sources | fields)[name].alias(name) for name in schema)


def _as_struct(columns: list[pl.Series]) -> pl.Series:
    """Chunk by chunk, since Polars would copy columns whose chunks do not line up."""
    ends = sorted({end for column in columns for end in accumulate(column.chunk_lengths())})
    frame = pl.DataFrame(columns)
    return pl.concat(frame[start:end].to_struct() for start, end in pairwise([0, *ends]))


def _reduction(data: Dataset, needs: Needs) -> Reduction | None:
    """What all the models need together."""
    spec, inputs = data.spec, data.inputs
    columns = [*(name for name in inputs if name != "weight"), "score", *["mass"] * ("weight" in inputs)]
    blank = pl.DataFrame(schema=dict.fromkeys(columns, pl.Float64))
    wanted = [needs(Sample(blank, 1, scoring)) for scoring in spec.scorings]
    if None in wanted:
        return None
    found = [each for each in wanted if each]
    if spec.design.missing != "raise":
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
        found += [
            at_cuts(scoring.at(None, way), list(map(scoring.oriented, cuts)))
            for scoring in spec.scorings
            for way in (True, False)
        ]
    kept = reduce(or_, found)
    # A prevalence reweights the reduced rows. That cannot reach inside their sums of other terms.
    return None if spec.design.prevalence is not None and kept.sums else kept


def _for_ranking(data: Dataset, screen: Screen, kept: Reduction, rows: pl.LazyFrame) -> pl.DataFrame:
    """The rows, or cells where those take far less memory."""
    first, is_all = first_rows(rows)
    if is_all:
        return first
    can_merge = has_few_scores(first, list(data.spec.scores.values()))
    del first
    if can_merge:
        return _reduced(data, screen, replace(kept, cuts=None), rows).collect()
    if kept.cuts is None or kept.keys or kept.ranges:
        return rows.collect()
    screen.judged(cells := _reduced(data, screen, kept, rows).collect())
    finer = between_positives(
        screen, rows, cells, kept, [key for key in screen.keys if key in (*data.spec.by, "model")]
    )
    return rows.collect() if finer is None else finer


def _reduced(data: Dataset, screen: Screen, kept: Reduction, rows: pl.LazyFrame) -> pl.LazyFrame:
    import narwhals as nw

    if "row id" in data.inputs and data.design.is_long and data.design.missing == "drop":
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
