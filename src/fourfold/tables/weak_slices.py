"""Search segments, and crossings of segments, for where the model breaks."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, groupby
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from fourfold.counts.moments import Moments
from fourfold.data.dataset import Dataset
from fourfold.data.groups import distinct_names, number_groups
from fourfold.data.sample import GROUP, Floats, Mask, Sample, floats
from fourfold.errors import Message, listing, refusal, say
from fourfold.inference.combination import Elsewhere
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import ANALYTIC, estimates_of, measure
from fourfold.inference.residuals import Residuals, score_tests
from fourfold.inference.testing import benjamini_hochberg
from fourfold.inputs.bands import bands
from fourfold.inputs.limits import SEARCH_COMBINATIONS, SEARCH_SLICES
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
# A row of the tests, with the columns that are `crossed` and their `values`.
Candidate = dict[str, Any]
# From the columns to cross, a row for each slice with `group, rows, finding, p, z, is_doubtful`.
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
            # A hard decision predicts no rate and ranks nothing. It can only be wrong.
            own = replace(search, metric=error_rate) if sample.scoring.is_decision and not search.metric else search
            found = pl.DataFrame(list(_findings(*_coded(sample, own))), schema={"group": pl.UInt32, **_COLUMNS})
            yield sample, found.sort("group", maintain_order=True).fill_nan(None)

    # All groups share the bands of a column, so none can be searched alone.
    return table(with_options(replace(data, extras=inputs), needed), _COLUMNS, compute, slice_keys=[])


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
    rows, levels, sizes = sample.rows, {}, {}
    for column, name in search.names.items():
        numbers, keys = number_groups(rows, [column])
        if (size := _most_levels(sample, numbers, keys.height)) > _MOST_LEVELS:
            if _is_id(sample, column, search):
                fix = say(" If it is a measurement, search ff.bands({name!r}, 5).", name=name)
                fix = fix.otherwise(command=" If it is a measurement, pass --bands {name}=5.", page="")
                why = "Column {!r} was not searched: it looks like an id, or has too few rows for each value.{}"
                search.tell(say(why, name, fix if rows[column].dtype.is_numeric() else ""))
                continue
            numbers, keys = number_groups(_banded(rows[column]).to_frame(), [column])
        sizes[column] = min(size, keys.height)
        rows, levels[column] = rows.with_columns(**{column: numbers}), distinct_names(keys, [column], name)
    crossings = [crossed for crossed in search.crossings if all(column in levels for column in crossed)]
    most = sample.per_group(sample.count.sum()).max() // search.min_rows
    SEARCH_SLICES.enforce(int(sum(min(math.prod(sizes[c] for c in crossed), most) for crossed in crossings)))
    return replace(sample, rows=rows), replace(search, crossings=crossings), levels


def _most_levels(sample: Sample, numbers: pl.Expr | pl.Series, levels: int) -> int:
    """In any one group."""
    if sample.groups == 1 or levels <= _MOST_LEVELS:
        return levels
    return int(sample.per_group(pl.col("number").n_unique(), sample.rows.select("group", number=numbers)).max())


def _is_id(sample: Sample, column: str, search: _Search) -> bool:
    values = sample.rows[column].drop_nulls()
    if values.dtype.is_temporal():
        return False
    if not values.dtype.is_numeric():
        sizes = sample.rows.group_by("group", column).agg(size=sample.count.sum())["size"]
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
    """Keep the most significant slice, set its rows aside, and keep the next only if it still stands out.

    In each round, every group that has one left gives its next.
    """
    if not search.crossings:
        return
    residuals = None if search.metric else Residuals(sample)
    kept, doubtful = np.ones(sample.rows.height, dtype=bool), list[str]()

    def tests_on(kept: Mask) -> Tests:
        if search.metric:
            return partial(_metric_tests, sample.with_rows(sample.rows.filter(kept)), search.metric)
        assert residuals
        terms = residuals.terms(kept)
        return lambda crossed: score_tests(terms, ["group", *crossed]).with_columns(is_doubtful=False)

    def named(candidate: Candidate) -> dict[str, str]:
        pairs = zip(candidate["crossed"], candidate["values"], strict=True)
        segment = CROSS.join(levels[column][value] for column, value in pairs)
        return {"slice": CROSS.join(search.names[column] for column in candidate["crossed"]), "segment": segment}

    def next_of(waiting: Iterator[Candidate], stands_out: Callable[[Candidate], bool]) -> Candidate | None:
        for candidate in filter(stands_out, waiting):
            if not candidate["is_doubtful"]:
                return candidate
            doubtful.append("{slice} = {segment}".format(**named(candidate)))
        return None

    queues, stands_out = _candidates(tests_on(kept), search), _still_standing(None, search.fdr)
    while picks := [pick for waiting in queues.values() if (pick := next_of(waiting, stands_out))]:
        inside = _inside(sample, picks)
        for pick, evidence in zip(picks, _evidence(sample, inside, search.metric, picks, residuals), strict=True):
            yield {name: pick[name] for name in ("group", "rows", "finding", "p_adjusted")} | named(pick) | evidence
        queues = {pick["group"]: queues[pick["group"]] for pick in picks}
        kept = kept & ~inside & sample.rows["group"].is_in(list(queues)).to_numpy()
        if not kept.any():
            break
        stands_out = _still_standing(cache(partial(tests_on, kept)), search.fdr)
    if doubtful:
        template = "Worse for {!r}, but not reported, as the interval cannot be trusted: {}."
        search.tell(say(template, sample.model, listing(doubtful)))


def _candidates(tests: Tests, search: _Search) -> dict[int, Iterator[Candidate]]:
    """For each group, its significant slices, the most significant first."""
    rows, p = pl.col("rows"), pl.col("p")
    tested = pl.concat(
        tests(crossed)
        .filter(rows >= search.min_rows, rows < rows.sum().over("group"), p.is_not_nan())
        .select("group", rows, "finding", p, "z", "is_doubtful", crossing=pl.lit(index), values=pl.concat_list(crossed))
        for index, crossed in enumerate(search.crossings)
    )
    adjusted = benjamini_hochberg(floats(tested["p"]), tested["group"].to_numpy())
    significant = tested.with_columns(p_adjusted=adjusted, tests=pl.len().over("group")).filter(adjusted <= search.fdr)
    # Of two slices with the same rows, the simpler comes first.
    ranked = significant.sort("group", p.round_sig_figs(9), -pl.col("z").round(9), "crossing", "values")
    every = (row | {"crossed": search.crossings[row["crossing"]]} for row in ranked.iter_rows(named=True))
    return {group: iter(list(own)) for group, own in groupby(every, itemgetter("group"))}


def _still_standing(tests: Callable[[], Tests] | None, fdr: float) -> Callable[[Candidate], bool]:
    """By the tests of the rows that are left, if some were set aside. Each crossing is tested when first needed."""

    @cache
    def p_values(crossed: tuple[str, ...]) -> dict[tuple[int, ...], float]:
        assert tests
        table = tests()(crossed).filter(pl.col("p") <= fdr)
        return dict(zip(table.select("group", *crossed).iter_rows(), table["p"], strict=True))

    def stands_out(each: Candidate) -> bool:
        return not tests or p_values(each["crossed"]).get((each["group"], *each["values"]), 1) <= fdr / each["tests"]

    return stands_out


def _inside(sample: Sample, picks: Sequence[Candidate]) -> Mask:
    """The rows of these slices, of which each group has at most one."""
    is_inside = np.zeros(sample.groups, bool)
    is_inside[[pick["group"] for pick in picks]] = True
    wanted = {column: np.full(sample.groups, -1) for pick in picks for column in pick["crossed"]}
    for pick in picks:
        for column, value in zip(pick["crossed"], pick["values"], strict=True):
            wanted[column][pick["group"]] = value
    values = {column: sample.per_row(pl.Series(each)) for column, each in wanted.items()}
    matches = ((value < 0) | (pl.col(column) == value) for column, value in values.items())
    return sample.rows.select(pl.all_horizontal(sample.per_row(pl.Series(is_inside)), *matches)).to_series().to_numpy()


def _metric_tests(sample: Sample, metric: Metric[...], columns: Sequence[str]) -> pl.DataFrame:
    numbers, keys = number_groups(sample.rows, ["group", *columns])
    (own,) = measure(sample.regrouped(numbers, keys.height), [metric], ANALYTIC, 3)
    family = keys["group"].to_numpy().astype(np.intp)
    # A threshold or a loss is set against the other rows. For a ranking metric, and with clusters, all rows of the
    # group stand in for those, which errs towards silence.
    if own.is_additive and not sample.has("cluster"):
        (((others,), _),) = the_rest([own], family)
    else:
        others = Elsewhere(measure(sample, [metric], ANALYTIC, 3)[0], family)
    contrast = own - others
    shortfall = -contrast.value if higher_is_better(metric) else contrast.value
    # Only one direction is reported, yet the p-value stays two-sided: far tails are only approximate.
    p = np.where(shortfall <= 0, 1, contrast.p_value(deviate(0.025)))
    rows = own.moments.sums["rows"]
    found = {"p": p, "z": shortfall * np.sqrt(rows), "is_doubtful": contrast.is_doubtful}
    return keys.with_columns(rows=rows.astype(np.int64), finding=pl.lit("worse"), **found)


def _evidence(
    sample: Sample, inside: Mask, metric: Metric[...] | None, picks: Sequence[Candidate], residuals: Residuals | None
) -> Iterator[dict[str, Any]]:
    """The metric that shows each finding, in the slice and in all other rows of its group."""
    sides = sample.regrouped(2 * GROUP + pl.Series(~inside).cast(pl.UInt32), 2 * sample.groups)

    @cache
    def values(shown: Metric[...]) -> Floats:
        scored = sides
        if residuals and not usable([shown], sample.scoring):
            # Raw scores predict nothing until they are recalibrated.
            rows = sides.rows.with_columns(score=residuals.recalibrated(np.ones_like(inside)))
            rows = rows.drop("pooled probability", strict=False)
            scored = Sample(rows, sides.groups, Scoring.of("probability", pl.Float64()))
        return estimates_of(Moments(scored, 1), [shown])[0].value.reshape(-1, 2)

    for pick in picks:
        shown = metric or (roc_auc if pick["finding"] == "ranks worse" else observed_expected)
        estimate, reference = values(shown)[pick["group"]]
        yield {"metric": shown.name, "estimate": estimate, "reference_estimate": reference}
