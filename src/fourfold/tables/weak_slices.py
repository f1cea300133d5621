"""Search segments, and crossings of segments, for where the model breaks."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.counts.order import falling_order
from fourfold.data.dataset import Dataset
from fourfold.data.groups import distinct_names, number_groups
from fourfold.data.sample import Mask, Memo, Sample, floats
from fourfold.errors import Message, listing, refusal, say
from fourfold.inference.combination import Elsewhere
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import ANALYTIC, estimates_of, measure
from fourfold.inference.residuals import Residuals, score_tests
from fourfold.inference.testing import benjamini_hochberg
from fourfold.inputs.bands import bands
from fourfold.inputs.limits import SEARCH_COMBINATIONS, SEARCH_PASSES, SEARCH_SLICES
from fourfold.inputs.models import CROSS
from fourfold.inputs.options import number, whole
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import slice_inputs
from fourfold.metrics.calibration import observed_expected
from fourfold.metrics.catalog import resolve
from fourfold.metrics.declaration import Metric, column_options, definition_of, higher_is_better
from fourfold.metrics.ranking import roc_auc
from fourfold.metrics.threshold import error_rate
from fourfold.tables.gaps import the_rest
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import require_usable, usable, with_options

_COLUMNS = typed("slice", "segment", "rows", "finding", "metric", "estimate", "reference_estimate", "p_adjusted")
# A number with more distinct values than this is a measurement, not a code.
_MOST_LEVELS, _BANDS = 50, 5
# Dates are cut into the shortest of these periods that makes no more than so many.
_PERIODS, _MOST_PERIODS = ("1h", "1d", "1w", "1mo", "1q", "1y"), 12
_NAMED_AS_AN_ID = re.compile(r"(^|[\W_])(id|ID|Id)$|[a-z](Id|ID)$")
# From the columns to cross, a row for each slice with `rows, finding, p, z, is_doubtful`.
Tests = Callable[[tuple[str, ...]], pl.DataFrame]


@dataclass(frozen=True)
class _Search:
    names: dict[str, str]
    crossings: list[tuple[str, ...]]
    metric: Metric[...] | None
    min_rows: int
    fdr: float
    tell: Callable[[Message], None]


def weak_slices_table(
    data: Dataset,
    columns: object,
    metric: object,
    depth: int,
    min_rows: int,
    fdr: float,
    tell: Callable[[Message], None] | None = None,
) -> Frame:
    """The table has no column for notes. What was passed over goes to `tell`, or else into a warning."""
    data.spec.require_labels("weak_slices")
    told: set[str] = set()

    def tell_once(note: Message) -> None:
        if str(note) not in told:
            told.add(str(note))
            (tell or data.spec.wording.warn)(note)

    data = data.reading([columns, [] if metric is None else list(column_options(resolve(metric)).values())])
    inputs, slices = slice_inputs(data.source.frame.collect_schema(), columns, "columns")
    if not inputs or any(len(crossed) > 1 for crossed in slices.values()):
        raise refusal('`columns` lists the columns to search, as in ["sex", "race"]; {`depth`} says how many to cross.')
    sizes = range(1, min(whole("depth", depth, 1), len(inputs)) + 1)
    SEARCH_COMBINATIONS.enforce(sum(math.comb(len(inputs), size) for size in sizes))
    search = _Search(
        {internal: each.name for internal, each in inputs.items()},
        [crossed for size in sizes for crossed in combinations(inputs, size)],
        None if metric is None else _searchable(resolve(metric)),
        whole("min_rows", min_rows, 1),
        number("fdr", fdr, 0, 1),
        tell_once,
    )
    needed = [search.metric] if search.metric else []
    require_usable(data, needed)

    def compute(data: Dataset) -> Results:
        for sample in (data.sample(model) for model in data.models if usable(needed, data.scorings[model]) == needed):
            SEARCH_PASSES.enforce(sample.groups * len(search.crossings))
            # A hard decision predicts no rate and ranks nothing. It can only be wrong.
            own = replace(search, metric=error_rate) if sample.scoring.is_decision and not search.metric else search
            found = [
                {"group": group} | finding
                for group, part in enumerate(_each_group(sample))
                for finding in _findings(*_coded(part, own))
            ]
            yield sample, pl.DataFrame(found, schema={"group": pl.UInt32, **_COLUMNS}).fill_nan(None)

    return table(with_options(replace(data, extras=inputs), needed), _COLUMNS, compute, slice_keys=[], separable=True)


def _each_group(sample: Sample) -> list[Sample]:
    if sample.groups == 1:
        return [sample]
    in_order = sample.rows[falling_order(sample)]
    parts = (rows.with_columns(group=pl.lit(0, pl.UInt32)) for rows in in_order.partition_by("group"))
    return [replace(sample.with_rows(rows, 1), memo=Memo(order=pl.int_range(len(rows), eager=True))) for rows in parts]


def _searchable(metric: Metric[...]) -> Metric[...]:
    if higher_is_better(metric) is None or not definition_of(metric).has_influence:
        raise refusal(
            "weak_slices needs a metric that has an analytic interval and a better direction, not {}. "
            "Leave {`metric`} out to search for miscalibration and poor ranking.",
            metric.name,
        )
    return metric


def _coded(sample: Sample, search: _Search) -> tuple[Sample, _Search, dict[str, pl.Series]]:
    """Replace each column by the numbers of its segments, and return their names. An id leaves the search."""
    rows, levels = sample.rows, {}
    for column, name in search.names.items():
        if rows[column].n_unique() > _MOST_LEVELS:
            if _is_id(sample, column, search):
                fix = say(" If it is a measurement, search ff.bands({name!r}, 5).", name=name)
                fix = fix.otherwise(command=" If it is a measurement, pass --bands {name}=5.", page="")
                why = "Column {!r} was not searched: it looks like an id, or has too few rows for each value.{}"
                search.tell(say(why, name, fix if rows[column].dtype.is_numeric() else ""))
                continue
            rows = rows.with_columns(_banded(rows[column]))
        numbers, keys = number_groups(rows, [column])
        rows, levels[column] = rows.with_columns(**{column: numbers}), distinct_names(keys, [column], name)
    crossings = [crossed for crossed in search.crossings if all(column in levels for column in crossed)]
    most = rows.select(sample.count.sum()).item() // search.min_rows
    SEARCH_SLICES.enforce(sum(min(math.prod(len(levels[c]) for c in crossed), most) for crossed in crossings))
    return replace(sample, rows=rows), replace(search, crossings=crossings), levels


def _is_id(sample: Sample, column: str, search: _Search) -> bool:
    values = sample.rows[column].drop_nulls()
    if values.dtype.is_temporal():
        return False
    if not values.dtype.is_numeric():
        sizes = sample.rows.group_by(column).agg(size=sample.count.sum())["size"]
        return not (sizes >= search.min_rows).any()
    is_whole = values.dtype.is_integer() or (values.cast(pl.Float64) % 1 == 0).all()
    return is_whole and (values.is_unique().all() or bool(_NAMED_AS_AN_ID.search(search.names[column])))


def _banded(values: pl.Series) -> pl.Series:
    """Text stays as it is. A duration or a time of day is banded in seconds."""
    table, name = values.to_frame(), values.name
    if values.dtype in (pl.Date, pl.Datetime):
        cuts = [table.select(bands(name, period)).to_series() for period in _PERIODS[values.dtype == pl.Date :]]
        return next((cut for cut in cuts if cut.n_unique() <= _MOST_PERIODS), cuts[-1])
    if values.dtype.is_temporal():
        table = table.select(pl.col(name).cast(pl.Duration).dt.total_seconds(fractional=True))
    if not table.dtypes[0].is_numeric():
        return values
    # A value that would fill a band, as 0 often does, gets its own. Else it would swallow those above it.
    column = pl.col(name)
    is_common = column.is_not_null() & (pl.len().over(name) * _BANDS >= column.count())
    table = table.select(own=pl.when(is_common).then(column), rest=pl.when(~is_common).then(column))
    count = max(round(_BANDS * table["rest"].count() / values.count()), 2)
    own = pl.col("own").cast(pl.String).str.strip_suffix(".0")
    return table.select(pl.coalesce(own, bands("rest", count)).alias(name)).to_series()


def _findings(sample: Sample, search: _Search, levels: dict[str, pl.Series]) -> Iterator[dict[str, Any]]:
    """Keep the most significant slice, set its rows aside, and keep the next only if it still stands out."""
    if not search.crossings:
        return
    residuals = None if search.metric else Residuals(sample)
    kept = np.ones(sample.rows.height, dtype=bool)

    def tests_on(kept: Mask) -> Tests:
        if search.metric:
            return cache(partial(_metric_tests, sample.with_rows(sample.rows.filter(kept)), search.metric))
        assert residuals
        terms = residuals.terms(kept)
        return cache(lambda crossed: score_tests(terms, crossed).with_columns(is_doubtful=False))

    tests = tests_on(kept)
    tested = pl.concat(
        tests(crossed)
        .filter(pl.col("rows") >= search.min_rows, pl.col("rows") < pl.col("rows").sum(), pl.col("p").is_not_nan())
        .select("rows", "finding", "p", "z", "is_doubtful", crossing=pl.lit(index), values=pl.concat_list(crossed))
        for index, crossed in enumerate(search.crossings)
    )
    significant = tested.with_columns(p_adjusted=benjamini_hochberg(floats(tested["p"]))).filter(
        pl.col("p_adjusted") <= search.fdr
    )
    # Of two slices with the same rows, the simpler comes first.
    ranked = significant.sort(pl.col("p").round_sig_figs(9), -pl.col("z").round(9), "crossing", "values")
    doubtful = []
    for candidate in ranked.iter_rows(named=True):
        crossed = search.crossings[candidate["crossing"]]
        values = dict(zip(crossed, candidate["values"], strict=True))
        is_inside = pl.all_horizontal(pl.col(column) == value for column, value in values.items())
        if not kept.all() and tests(crossed).filter(is_inside, pl.col("p") <= search.fdr / tested.height).is_empty():
            continue
        name = CROSS.join(search.names[column] for column in crossed)
        segment = CROSS.join(levels[column][value] for column, value in values.items())
        if candidate["is_doubtful"]:
            doubtful.append(f"{name} = {segment}")
            continue
        inside = sample.rows.select(is_inside).to_series().to_numpy()
        yield {
            "slice": name,
            "segment": segment,
            **{name: candidate[name] for name in ("rows", "finding", "p_adjusted")},
            **_evidence(sample, inside, search.metric, candidate["finding"], residuals),
        }
        kept = kept & ~inside
        if not kept.any():
            break
        tests = tests_on(kept)
    if doubtful:
        template = "Worse for {!r}, but not reported, as the interval cannot be trusted: {}."
        search.tell(say(template, sample.model, listing(doubtful)))


def _metric_tests(sample: Sample, metric: Metric[...], columns: Sequence[str]) -> pl.DataFrame:
    numbers, keys = number_groups(sample.rows, columns)
    (own,) = measure(sample.regrouped(numbers, keys.height), [metric], ANALYTIC, 3)
    everyone = np.zeros(keys.height, dtype=np.intp)
    if own.is_additive:
        (((others,), _),) = the_rest([own], everyone)
    else:
        # Ranking the rest anew for each slice would take too long. All rows stand in, which errs towards silence.
        others = Elsewhere(measure(sample, [metric], ANALYTIC, 3)[0], everyone)
    contrast = own - others
    shortfall = -contrast.value if higher_is_better(metric) else contrast.value
    # Only one direction is reported, yet the p-value stays two-sided: far tails are only approximate.
    p = np.where(shortfall <= 0, 1, contrast.p_value(deviate(0.025)))
    rows = own.moments.sums["rows"]
    found = {"p": p, "z": shortfall * np.sqrt(rows), "is_doubtful": contrast.is_doubtful}
    return keys.with_columns(rows=rows.astype(np.int64), finding=pl.lit("worse"), **found)


def _evidence(
    sample: Sample, inside: Mask, metric: Metric[...] | None, finding: str, residuals: Residuals | None
) -> dict[str, Any]:
    """The metric that shows the finding, in the slice and in all other rows."""
    shown = metric or (roc_auc if finding == "ranks worse" else observed_expected)
    sides = sample.regrouped(pl.Series(~inside).cast(pl.UInt32), 2)
    if residuals and not usable([shown], sample.scoring):
        # Raw scores predict nothing until they are recalibrated.
        rows = sides.rows.with_columns(score=residuals.recalibrated(np.ones_like(inside)))
        sides = Sample(rows.drop("pooled probability", strict=False), 2, Scoring.of("probability", pl.Float64()))
    (estimate,) = estimates_of(Moments(sides, 1), [shown])
    return {"metric": shown.name, "estimate": estimate.value[0], "reference_estimate": estimate.value[1]}
