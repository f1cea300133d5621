"""One value for several centres, their spread, and what to expect at the next."""

from typing import Any

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.families import Families
from fourfold.data.groups import segment_names
from fourfold.data.sample import Floats
from fourfold.errors import listing, say
from fourfold.inference.centres import RandomEffects
from fourfold.inference.doubts import bias_notes, untrusted
from fourfold.inference.estimate import Estimate
from fourfold.inference.intervals import deviate
from fourfold.inference.links import Link, as_trials, linked
from fourfold.inference.measure import ANALYTIC_OR_BOOTSTRAP
from fourfold.inference.notes import Note
from fourfold.metrics.declaration import Metric, attainable, definition_of
from fourfold.tables.measured import Entry, Measured, measured
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import chosen_metrics, is_resampled, per_group, summed, usable, with_options

_ENDS = ("lower", "upper", "prediction_lower", "prediction_upper")
_COLUMNS = typed("metric", "estimate", *_ENDS, "tau", "i_squared", "groups", "note")
# In standard errors. An interval that is off by less still covers about 93%.
_NOTABLE_PULL = 0.5


def pool_table(data: Dataset, listed: object, over: object) -> Frame:
    key, metrics = data.spec.over(over, "pool"), chosen_metrics(data, listed)
    z = deviate((1 - data.spec.level) / 2)

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            own = usable(metrics, sample.scoring) if listed is None else metrics
            for each in measured(data, sample, own, ANALYTIC_OR_BOOTSTRAP) if own else ():
                centres = Families(each.sample, [key])
                rows = [_row(each, entry, centres, z) for entry in each.entries]
                found = per_group(data, centres.count, rows)
                yield each.sample, found.with_columns(group=pl.Series(centres.firsts).gather(found["group"]))

    needs, is_drawn = summed(metrics, ANALYTIC_OR_BOOTSTRAP, 2), is_resampled(metrics, ANALYTIC_OR_BOOTSTRAP)
    return table(
        with_options(data.with_unlabelled(), metrics), _COLUMNS, compute, needs, separable=not is_drawn, over=key
    )


def _row(found: Measured, entry: Entry, centres: Families, z: Floats) -> dict[str, Any]:
    if entry.estimate is None:
        return entry.names | {"note": [(True, entry.excuse)]}
    row = _pooled(centres, _is_counted(entry.metric), _emptied(centres), z, entry.estimate)
    biases = [(centres.sums(where) > 0, why) for where, why in found.biases(entry)]
    return entry.names | row | {"note": [*row["note"], *bias_notes(biases)]}


def _is_counted(metric: Metric[...]) -> bool:
    """Whether it is a share, or a count over what was expected."""
    definition = definition_of(metric)
    return definition.divisor is not None or (definition.family == "threshold" and attainable(metric) == (0, 1))


def _emptied(centres: Families) -> Note:
    """Names the groups that lost all their rows."""
    if centres.sample.dropped is None:
        return False, ""
    every, keys = centres.sample.dropped.groups, centres.keys.columns
    lists = every.filter(~pl.col("has rows")).group_by(keys).agg(names=segment_names(every, centres.over))
    found = centres.keys.join(lists, keys, "left", nulls_equal=True, maintain_order="left")["names"]
    names = np.array([listing(each or ()) for each in found.to_list()], dtype=object)
    return found.is_not_null().to_numpy(), say("Left out, with no rows left: {groups}.", groups=names)


def _pooled(centres: Families, is_counted: bool, emptied: Note, z: Floats, estimate: Estimate) -> dict[str, Any]:
    link, (values, variances) = Link(*estimate.range), linked(estimate)
    is_unnamed = centres.sample.keys[centres.over[0]].is_null().to_numpy()
    values = np.where(is_unnamed | estimate.is_borrowed, np.nan, values)
    fit = RandomEffects.fitted(values, variances, centres)
    (lower, upper), is_pulled = fit.bounds(z), np.zeros(centres.count, dtype=bool)
    if is_counted:
        hits, trials = as_trials(estimate)
        exact = fit.of_counts(hits, trials + 0 * values, link.is_logit, centres)
        pull, (least, most) = (exact.mean - fit.mean) / fit.error, exact.bounds(z)
        is_pulled = np.abs(pull) > _NOTABLE_PULL
        lower, upper = (
            np.where(pull < -_NOTABLE_PULL, np.fmin(lower, least), lower),
            np.where(pull > _NOTABLE_PULL, np.fmax(upper, most), upper),
        )
    bounds = dict(zip(_ENDS, link.back(np.array([lower[0], upper[0], lower[1], upper[1]])), strict=True))
    is_undefined = np.isnan(estimate.value) & ~is_unnamed
    is_borrowed = estimate.is_borrowed & ~is_undefined & ~is_unnamed
    reasons = {
        "Estimated, assuming that rows of equal score are alike, labelled or not: {groups}.": (
            estimate.is_estimated & ~np.isnan(values)
        ),
        "Left out, with too few labels of their own: {groups}.": is_borrowed,
        "Left out, undefined: {groups}.": is_undefined,
        "Left out, without a standard error: {groups}.": np.isnan(values) & ~is_undefined & ~is_unnamed & ~is_borrowed,
        "Left out: the rows that name no group.": is_unnamed,
    }
    notes = [emptied]
    for template, where in reasons.items():
        concerned, names = centres.named(where)
        notes.append((concerned, say(template, groups=names)))
    notes += [
        (is_pulled, "Groups with few hits or misses bias the estimate, so the intervals were widened on one side."),
        (fit.groups == 1, "No interval: it needs two groups."),
        (fit.groups == 2, "No prediction interval: it needs three groups."),
        ((fit.groups > 1) & centres.share_a_cluster(), untrusted("a cluster lies in several groups")),
    ]
    spread = {"tau": np.sqrt(fit.between), "i_squared": fit.i_squared, "groups": fit.groups}
    return {"estimate": link.back(fit.mean), **bounds, **spread, "note": notes}
