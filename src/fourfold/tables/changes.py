"""Lasting shifts in each metric along one `by` column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

import numpy as np
import polars as pl
import scipy

from fourfold.data.dataset import Dataset
from fourfold.data.groups import families
from fourfold.data.periods import periods
from fourfold.data.sample import OVERALL, Floats, Indices, Sample, floats
from fourfold.errors import InputError, listing, say
from fourfold.inference.denominators import denominator
from fourfold.inference.estimate import Estimate
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import ANALYTIC_OR_BOOTSTRAP, measure
from fourfold.inference.shifts import USUAL, Series, described, first_shifts, with_further
from fourfold.inference.testing import benjamini_hochberg
from fourfold.inputs.limits import Limit
from fourfold.inputs.options import number
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import chosen_metrics, summed, usable, with_options

_NUMBERS = typed("before", "after", "difference", "lower", "upper", "p_adjusted")
_CLUSTERED_PERIODS = Limit("periods with clusters", 4_000, say("Use longer periods, from {`ff.bands`}."))


@dataclass(frozen=True)
class _Course:
    """One metric in one segment over time."""

    sample: Sample
    metric: str
    # The number of its other `by` values, and the groups that are its periods.
    family: int
    groups: Indices
    series: Series


def changes_table(data: Dataset, listed: object, over: str | None, fdr: float) -> Frame:
    time, metrics = data.spec.over(over, "changes"), chosen_metrics(data, listed)
    number("fdr", fdr, 0, 1)
    columns = {"metric": pl.String(), "since": data.spec.inputs[time].dtype, **_NUMBERS}

    def compute(data: Dataset) -> Results:
        for model, scoring in data.scorings.items():
            own, samples = usable(metrics, scoring), [data.sample(model, name) for name in data.slices]
            courses: list[_Course] = []
            for sample in samples if own else []:
                estimates = measure(sample, own, ANALYTIC_OR_BOOTSTRAP)
                courses += _courses(data, sample, time, {m.name: each for m, each in zip(own, estimates, strict=True)})
            found = list(_found(courses, fdr, deviate((1 - data.spec.level) / 2)))
            for sample in samples:
                rows = [row for course, row in found if course.sample is sample]
                yield (
                    sample,
                    pl.DataFrame(rows, schema={"group": pl.UInt32, "at": pl.UInt32, **columns}).with_columns(
                        since=pl.lit(sample.keys[time]).gather(pl.col("at"))
                    ),
                )

    whole = replace(with_options(data, metrics), may_rescale=False)
    return table(whole, columns, compute, summed(metrics, ANALYTIC_OR_BOOTSTRAP, 2), over=time)


def _courses(data: Dataset, sample: Sample, time: str, estimates: dict[str, Estimate]) -> Iterator[_Course]:
    keys, name = sample.keys, data.spec.inputs[time].name
    if (order := periods(keys[time], name)).obstacle:
        raise InputError(order.obstacle)
    family, line = families(sample, [time, "segment", "class"]), families(sample, [time])
    placed = keys.with_row_index("group").with_columns(family=family, line=line, place=order.places(keys[time]))
    lines = (
        placed.drop_nulls("place").sort("line", "place").group_by("family", "line", maintain_order=True).agg("group")
    )
    bounds = {metric: np.insert(each.bounds(USUAL), 1, each.value, axis=0) for metric, each in estimates.items()}
    is_usable = {metric: np.isfinite(each).all(axis=0) & (each[0] < each[2]) for metric, each in bounds.items()}
    weights = {metric: _weights(each) for metric, each in estimates.items()}
    totals = {metric: _cluster_totals(each) for metric, each in estimates.items() if sample.has("cluster")}
    tested = set()
    for family, _, members in lines.iter_rows():
        for metric, estimate in estimates.items():
            if len(groups := np.array(members)[is_usable[metric][members]]) > 1:
                tested.add(metric)
                correlation = _correlation(totals[metric], groups) if totals else None
                weight, is_biased = weights[metric]
                series = Series.of(bounds[metric][:, groups], estimate.range, weight[groups], is_biased, correlation)
                yield _Course(sample, metric, family, groups, series)
    if sample.slice == OVERALL:
        warn, model = data.spec.wording.warn, sample.model
        if keys[time].has_nulls():
            warn(say("changes leaves out the rows of {!r} that have no {!r}.", model, name))
        if untested := [metric for metric in estimates if metric not in tested]:
            warn(say("changes cannot test {} of {!r}: under two periods have an interval.", listing(untested), model))
        elif len(blank := keys[time].filter(~np.any(list(is_usable.values()), axis=0)).drop_nulls().unique().sort()):
            template = "changes passes over {!r} {}, where no metric of {!r} has an interval."
            warn(say(template, name, listing(blank.cast(pl.String)), model))


def _weights(estimate: Estimate) -> tuple[Floats, bool]:
    """Each period's part in a mean, and whether the value is biased in a small one."""
    if (divisor := denominator(estimate)) is not None:
        return divisor, False
    positives, negatives = estimate.moments.effective_classes
    return 1 / (1 / (positives + 0.5) + 1 / (negatives + 0.5)), not estimate.leaves[0].definition.counts_pairs


def _cluster_totals(estimate: Estimate) -> "scipy.sparse.csr_array":
    """A row for each group, a column for each cluster. Without an influence, a cluster's size stands in for it."""
    if estimate.has_influence:
        totals = estimate.cluster_totals
    else:
        totals = estimate.sample.rows.group_by("group", "cluster").agg(total=estimate.sample.mass.sum())
    cluster = totals["cluster"].rank("dense").to_numpy()
    values = np.nan_to_num(floats(totals["total"]))
    shape = estimate.sample.groups, int(cluster.max()) + 1
    return scipy.sparse.csr_array((values, (totals["group"].to_numpy(), cluster)), shape=shape)


def _correlation(totals: "scipy.sparse.csr_array", groups: Indices) -> Floats:
    _CLUSTERED_PERIODS.enforce(len(groups))
    products = (totals[groups] @ totals[groups].T).toarray()
    correlation = np.nan_to_num(products / np.sqrt(np.outer(products.diagonal(), products.diagonal())), posinf=0)
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation)


def _found(courses: Sequence[_Course], fdr: float, z: Floats) -> Iterator[tuple[_Course, dict[str, object]]]:
    """Adjust over all slices and metrics of one model and one value of the other `by` columns."""
    for _, grouped in groupby(sorted(courses, key=attrgetter("family")), attrgetter("family")):
        family = list(grouped)
        firsts = [first_shifts(each.series) for each in family]
        adjusted = benjamini_hochberg(np.array([each[0].p for each in firsts]))
        for course, first, p in zip(family, firsts, adjusted, strict=True):
            if p <= fdr:
                found = with_further(course.series, [replace(each, p=p) for each in first], len(family), fdr)
                for shift, row in zip(found, described(course.series, found, z), strict=True):
                    where = {"group": course.groups[0], "at": course.groups[shift.start]}
                    yield course, {**where, "metric": course.metric, **row, "p_adjusted": shift.p}
