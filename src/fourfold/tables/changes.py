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
from fourfold.data.sample import OVERALL, Floats, Indices, Mask, Sample, floats
from fourfold.errors import InputError, listing, say
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import ANALYTIC_OR_BOOTSTRAP
from fourfold.inference.core.testing import benjamini_hochberg
from fourfold.inference.estimators.denominators import denominator
from fourfold.inference.notes import any_applies
from fourfold.inference.studies.shifts import (
    USUAL,
    Series,
    Shift,
    described,
    first_shifts,
    least_p_values,
    with_further,
)
from fourfold.inputs.limits import Limit
from fourfold.inputs.options import number
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.tables.columns import SUBJECT, ColumnKind, numbers, types_of
from fourfold.tables.measured import Entry, Measured, measured
from fourfold.tables.requests import chosen_metrics, reduction_for, usable
from fourfold.tables.table import Frame, Results, Table, run

_NUMBERS = numbers("before", "after", "difference", "lower", "upper", "p_adjusted")
_CLUSTERED_PERIODS = Limit("periods with clusters", 4_000, say("Use longer periods, from {`ff.bands`}."))


@dataclass(frozen=True)
class _Course:
    """One metric in one segment over time."""

    sample: Sample
    entry: Entry
    # The number of its other `by` values, and the groups that are its periods.
    family: int
    groups: Indices
    series: Series

    @property
    def names(self) -> dict[str, str | None]:
        own = self.sample.keys["class"][int(self.groups[0])] if "class" in self.sample.keys.columns else None
        return {"class": self.entry.average or own, "metric": self.entry.metric.name}


def changes_table(data: Dataset, listed: object, over: str | None, fdr: float) -> Frame:
    time, metrics = data.spec.over(over, "changes"), chosen_metrics(data, listed)
    number("fdr", fdr, 0, 1)
    columns = {"metric": SUBJECT, "since": ColumnKind(data.spec.inputs[time].dtype), **_NUMBERS}
    types = types_of(columns)
    inside = pl.Schema({"group": pl.UInt32(), "at": pl.UInt32(), "class": pl.String(), **types})

    def compute(data: Dataset) -> Results:
        for model, scoring in data.scorings.items():
            own = usable(metrics, scoring) if listed is None else metrics
            samples = (data.sample(model, name) for name in data.slices if own)
            batches = [each for sample in samples for each in measured(data, sample, own, ANALYTIC_OR_BOOTSTRAP)]
            courses = [course for batch in batches for course in _courses(data, batch, time)]
            _tell_of_gaps(data, model, time, own, [each for each in courses if each.sample.slice == OVERALL])
            found = list(_found(courses, fdr, two_sided(data.spec.level)))
            for batch in batches:
                rows = pl.DataFrame([row for course, row in found if course.sample is batch.sample], inside)
                yield batch.sample, rows.with_columns(since=batch.sample.keys[time].gather(rows["at"]))

    table = Table(
        columns=columns,
        labels="estimated",
        folds="pooled",
        classes="averaged",
        needs=reduction_for(metrics, ANALYTIC_OR_BOOTSTRAP, 2),
        compute=compute,
        metrics=metrics,
        over=time,
        lists_findings=True,
    )
    return run(table, data)


def _courses(data: Dataset, batch: Measured, time: str) -> Iterator[_Course]:
    sample = batch.sample
    if (order := periods(sample.keys[time], data.spec.inputs[time].name)).obstacle:
        raise InputError(order.obstacle)
    keys = {"family": families(sample, [time, "segment", "class"]), "line": families(sample, [time])}
    placed = sample.each_group().with_columns(**keys, place=order.places(sample.keys[time])).drop_nulls()
    lines = placed.sort("line", "place").group_by("family", "line", maintain_order=True).agg("group")
    known = [
        (entry, _Periods(entry.inference, any_applies(batch.biases(entry), sample.groups)))
        for entry in batch.entries
        if entry.inference
    ]
    for family, _, members in lines.iter_rows():
        for entry, each in known:
            if len(groups := np.array(members)[each.is_usable[members]]) > 1:
                yield _Course(sample, entry, family, groups, each.series(groups))


def _tell_of_gaps(
    data: Dataset, model: str, time: str, metrics: Sequence[Metric[...]], courses: Sequence[_Course]
) -> None:
    """The table has no row in which to say what was not looked at."""
    warn, name = data.spec.wording.warn, data.spec.inputs[time].name
    every = (dropped.groups if (dropped := data.dropped_from(model)) else data.sample(model).keys)[time]
    if every.has_nulls():
        warn(say("changes leaves out the rows of {!r} that have no {!r}.", model, name))
    tested = {each.entry.metric for each in courses}
    if untested := [metric.name for metric in metrics if metric not in tested]:
        template = (
            "changes cannot test {} of {!r}: under two periods have an unbiased estimate and interval of their own."
        )
        warn(say(template, listing(untested), model))
    judged = [each for each in courses if definition_of(each.entry.metric).reads_label] or courses
    if judged:
        used = pl.concat(each.sample.keys[time].gather(each.groups) for each in judged).unique()
        if len(blank := periods(every.filter(~every.is_in(used.implode())), name).values):
            template = (
                "changes passes over {!r} {}, where the rows or labels of {!r} are too few, or not a fair sample."
            )
            warn(say(template, name, listing(blank.cast(pl.String)), model))


class _Periods:
    """What a series needs of an estimate, for all its groups."""

    def __init__(self, inference: Inference, is_biased: Mask) -> None:
        self.estimate = estimate = inference.estimate
        self.bounds = np.insert(inference.bounds(USUAL), 1, estimate.value, axis=0)
        # Estimated from other periods' labels, a broken model would seem to have recovered.
        is_own = ~estimate.noted("borrowed") & ~is_biased
        self.is_usable = np.isfinite(self.bounds).all(axis=0) & (self.bounds[0] < self.bounds[2]) & is_own
        self.totals = _cluster_totals(inference) if estimate.sample.has("cluster") else None
        if (divisor := denominator(estimate.estimator)) is not None:
            self.weight, self.is_biased = divisor, False
        elif estimate.estimator:
            self.weight = 1 / (1 / np.add(estimate.moments.effective_classes, 0.5)).sum(axis=0)
            self.is_biased = not estimate.estimator.definition.counts_pairs
        else:
            self.weight, self.is_biased = estimate.sample.per_group(estimate.sample.mass.sum()), True

    def series(self, groups: Indices) -> Series:
        correlation = None if self.totals is None else _correlation(self.totals, groups)
        return Series.of(self.bounds[:, groups], self.estimate.range, self.weight[groups], self.is_biased, correlation)


def _cluster_totals(inference: Inference) -> "scipy.sparse.csr_array":
    """A row for each group, a column for each cluster. Without an influence, a cluster's size stands in for it."""
    sample, known = inference.sample, inference.spread.totals
    totals = known.table if known else sample.rows.group_by("group", "cluster").agg(total=sample.mass.sum())
    cluster = totals["cluster"].rank("dense").to_numpy()
    values = np.nan_to_num(floats(totals["total"]))
    shape = sample.groups, int(cluster.max()) + 1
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
        least = least_p_values([each.series for each in family])
        # No adjustment lowers a p-value, so one that is above `fdr` need not be known any better.
        firsts = [
            first_shifts(each.series) if p <= fdr else [Shift(0, min(p, 1))]
            for each, p in zip(family, least, strict=True)
        ]
        adjusted = benjamini_hochberg(np.array([each[0].p for each in firsts]))
        for course, first, p in zip(family, firsts, adjusted, strict=True):
            if p <= fdr:
                found = with_further(course.series, [replace(each, p=p) for each in first], len(family), fdr)
                for shift, row in zip(found, described(course.series, found, z), strict=True):
                    where = {"group": course.groups[0], "at": course.groups[shift.start]}
                    yield course, {**where, **course.names, **row, "p_adjusted": shift.p}
