"""Search segments, and crossings of segments, for where the model breaks."""

import math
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
from fourfold.data.groups import number_groups
from fourfold.data.sample import GROUP, Floats, Mask, Sample, floats
from fourfold.errors import Message, listing, refusal, say
from fourfold.inference.combining.contrast import contrast
from fourfold.inference.core.distributions import deviate
from fourfold.inference.core.gathered import at_groups
from fourfold.inference.core.methods import ANALYTIC
from fourfold.inference.core.testing import benjamini_hochberg
from fourfold.inference.labels.measure import estimated_values, examined
from fourfold.inference.labels.selection import is_chosen_by_proxy
from fourfold.inference.measure import estimates_of, measure
from fourfold.inference.studies.residuals import Residuals, score_tests
from fourfold.inference.views import counted_wrong, is_on_answered_rows
from fourfold.inputs.design import Feature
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
from fourfold.tables.biased import lost_by
from fourfold.tables.coding import Levels, coded, most_levels
from fourfold.tables.columns import SIZE, SUBJECT, TEXT, numbers, types_of
from fourfold.tables.gaps import the_rest
from fourfold.tables.requests import require_usable, usable
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {
    "slice": TEXT,
    "segment": TEXT,
    "rows": SIZE,
    "finding": TEXT,
    "metric": SUBJECT,
    **numbers("estimate", "reference_estimate", "p_adjusted"),
}
_SELECTIVE = (
    "weak_slices can test {} on the labelled rows alone, and which rows of {!r} have a label depends on the score. "
    "Leave {`metric`} out to search a score for miscalibration and poor ranking, or name the columns in {`slices`} "
    "and ask for {`metrics`}."
)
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
    data.design.require(Feature.SEARCH, "weak_slices")
    told: set[str] = set()

    def tell_once(note: Message) -> None:
        if str(note) not in told:
            told.add(str(note))
            (tell or data.spec.wording.warn)(note)

    data = data.reading([columns, [] if metric is None else list(column_options(resolve(metric)).values())])
    inputs, slices = slice_inputs(data.source.frame.collect_schema(), columns, "columns", data.spec.inputs)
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
    # Whoever names a column as a slice means each of its values as a segment.
    sliced = [data.spec.inputs[key].expr for keys in data.spec.slices.values() for key in keys]
    as_given = [column for column, each in inputs.items() if any(map(each.expr.meta.eq, sliced))]
    needed = [search.metric] if search.metric else []
    require_usable(data, needed)

    def compute(data: Dataset) -> Results:
        for model in (model for model in data.models if usable(needed, data.scorings[model]) == needed):
            # A hard decision predicts no rate and ranks nothing. It can only be wrong.
            own = (
                replace(search, metric=error_rate) if data.scorings[model].is_decision and not search.metric else search
            )
            counts_abstentions = own.metric is not None and not is_on_answered_rows(data.design, own.metric)
            sample = counted_wrong(data.design, replace(data, keeps_abstentions=counts_abstentions).sample(model))
            if is_chosen_by_proxy(sample):
                raise refusal(
                    "weak_slices tests the labelled rows, and which rows have a label depends on the {`proxy`}."
                )
            if own.metric and _has_selective_labels(data, sample, own.metric):
                raise refusal(_SELECTIVE, own.metric.name, sample.model)
            # The values shown are estimated from the same curves as in every other table.
            sample = examined(data, sample)[0]
            found = [
                finding | {"group": groups[finding["group"]]}
                for part, groups, levels in coded(sample, own.names, own.min_rows, own.tell, as_given)
                for finding in _findings(part, own, levels)
            ]
            rows = pl.DataFrame(found, schema={"group": pl.UInt32(), **types_of(_COLUMNS)})
            yield sample, rows.sort("group", maintain_order=True).fill_nan(None)

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="pooled",
        classes="each",
        needs=None,
        compute=compute,
        metrics=needed,
        is_separable=True,
        slice_keys=[],
        lists_findings=True,
    )
    return run(table, replace(data, extras=inputs))


def _has_selective_labels(data: Dataset, whole: Sample, metric: Metric[...]) -> bool:
    labelled = replace(data, keeps_unlabelled=False).sample(whole.model)
    return whole.lacks_labels and bool(lost_by("score", labelled, labelled.keys, metric).any())


def _searchable(metric: Metric[...]) -> Metric[...]:
    if higher_is_better(metric) is None or not definition_of(metric).has_influence or definition_of(metric).is_derived:
        raise refusal(
            "weak_slices needs a metric that has an analytic interval and a better direction, not {}. "
            "Leave {`metric`} out to search for miscalibration and poor ranking.",
            metric.name,
        )
    return metric


def _findings(whole: Sample, search: _Search, levels: Sequence[Levels]) -> Iterator[dict[str, Any]]:
    """Keep the most significant slice, set its rows aside, and keep the next only if it still stands out.

    In each round, every group that has one left gives its next. The tests read only the rows that have a label.
    """
    sample = whole.with_rows(whole.rows.drop_nulls("label")) if whole.lacks_labels else whole
    search = replace(search, crossings=[crossed for crossed in search.crossings if set(crossed) <= set(levels[0])])
    if not search.crossings or sample.rows.is_empty():
        return
    _require_few_slices(sample, search, levels)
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
        segment = CROSS.join(levels[candidate["group"]][column][value] for column, value in pairs)
        return {"slice": CROSS.join(search.names[column] for column in candidate["crossed"]), "segment": segment}

    def next_of(waiting: Iterator[Candidate], stands_out: Callable[[Candidate], bool]) -> Candidate | None:
        for candidate in filter(stands_out, waiting):
            if not candidate["is_doubtful"]:
                return candidate
            doubtful.append("{slice} = {segment}".format(**named(candidate)))
        return None

    queues = _candidates(tests_on(kept), search)
    # Until rows are set aside, every candidate stands.
    stands_out: Callable[[Candidate], bool] = bool
    while picks := [pick for waiting in queues.values() if (pick := next_of(waiting, stands_out))]:
        inside = _inside(sample, picks)
        for pick, evidence in zip(picks, _evidence(whole, search.metric, picks, residuals), strict=True):
            yield {name: pick[name] for name in ("group", "rows", "finding", "p_adjusted")} | named(pick) | evidence
        queues = {pick["group"]: queues[pick["group"]] for pick in picks}
        kept = kept & ~inside & sample.rows["group"].is_in(list(queues)).to_numpy()
        if not kept.any():
            break
        stands_out = _still_standing(cache(partial(tests_on, kept)), search.fdr)
    if doubtful:
        template = "Worse for {!r}, but not reported, as the interval cannot be trusted: {}."
        search.tell(say(template, sample.model, listing(doubtful)))


def _require_few_slices(sample: Sample, search: _Search, levels: Sequence[Levels]) -> None:
    """In any one group."""
    sizes = {
        column: most_levels(sample, pl.col(column), max(len(own[column]) for own in levels)) for column in levels[0]
    }
    most = np.nanmax(sample.per_group(sample.count.sum())) // search.min_rows
    SEARCH_SLICES.enforce(int(sum(min(math.prod(map(sizes.__getitem__, each)), most) for each in search.crossings)))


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


def _still_standing(tests: Callable[[], Tests], fdr: float) -> Callable[[Candidate], bool]:
    """By the tests of the rows that are left. Each crossing is tested when first needed."""

    @cache
    def p_values(crossed: tuple[str, ...]) -> dict[tuple[int, ...], float]:
        table = tests()(crossed).filter(pl.col("p") <= fdr)
        return dict(zip(table.select("group", *crossed).iter_rows(), table["p"], strict=True))

    def stands_out(each: Candidate) -> bool:
        return bool(p_values(each["crossed"]).get((each["group"], *each["values"]), 1) <= fdr / each["tests"])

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
    if own.estimate.estimator and own.estimate.estimator.is_additive and not sample.has("cluster"):
        (((others,), _),) = the_rest([own], family)
    else:
        others = at_groups(measure(sample, [metric], ANALYTIC, 3)[0], family, own)
    gap = contrast(own, others)
    shortfall = -gap.value if higher_is_better(metric) else gap.value
    # Only one direction is reported, yet the p-value stays two-sided: far tails are only approximate.
    p = np.where(shortfall <= 0, 1, gap.p_value(deviate(0.025)))
    rows = own.estimate.moments.sums["rows"]
    found = {"p": p, "z": shortfall * np.sqrt(rows), "is_doubtful": gap.is_doubtful}
    return keys.with_columns(rows=rows.astype(np.int64), finding=pl.lit("worse"), **found)


def _evidence(
    whole: Sample, metric: Metric[...] | None, picks: Sequence[Candidate], residuals: Residuals | None
) -> Iterator[dict[str, Any]]:
    """The metric that shows each finding, in the slice and in all other rows of its group."""

    def in_sides(sample: Sample) -> Sample:
        return sample.regrouped(2 * GROUP + pl.Series(~_inside(sample, picks)).cast(pl.UInt32), 2 * sample.groups)

    @cache
    def values(shown: Metric[...]) -> Floats:
        if residuals and not usable([shown], whole.scoring):
            # Raw scores predict nothing until they are recalibrated.
            rows = in_sides(residuals.sample).rows.drop("pooled probability", strict=False)
            rows = rows.with_columns(score=residuals.recalibrated(np.ones(rows.height, dtype=bool)))
            scored = Sample(rows, 2 * whole.groups, Scoring.of("probability", pl.Float64()))
        elif (scored := in_sides(whole)).lacks_labels:
            return estimated_values(scored, shown).reshape(-1, 2)
        return estimates_of(Moments(scored, 1), [shown])[0].value.reshape(-1, 2)

    for pick in picks:
        shown = metric or (roc_auc if pick["finding"] == "ranks worse" else observed_expected)
        estimate, reference = values(shown)[pick["group"]]
        yield {"metric": shown.name, "estimate": estimate, "reference_estimate": reference}
