"""One value for several centres, their spread, and what to expect at the next."""

from typing import Any

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.families import Families
from fourfold.data.sample import Floats, Mask, Sample, undefined_with
from fourfold.errors import say
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.links import Link
from fourfold.inference.core.methods import ANALYTIC_OR_BOOTSTRAP
from fourfold.inference.notes import Kind, Note, doubt
from fourfold.inference.studies.centres import RandomEffects
from fourfold.inference.studies.precision import as_trials, linked
from fourfold.inputs.options import choice
from fourfold.metrics.declaration import Metric, attainable, definition_of
from fourfold.tables.absent import emptied
from fourfold.tables.columns import NOTE, SIZE, SUBJECT, numbers
from fourfold.tables.measured import Entry, Measured, measured
from fourfold.tables.requests import chosen_metrics, is_resampled, per_group, reduction_for, usable
from fourfold.tables.table import Frame, Results, Table, run

_ENDS = ("lower", "upper", "prediction_lower", "prediction_upper")
# A value that cannot vary, such as the macro flag rate, has a variance of about this from rounding alone.
_ROUNDING = 1e-14
_COLUMNS = {"metric": SUBJECT, **numbers("estimate", *_ENDS, "tau", "i_squared"), "groups": SIZE, "note": NOTE}


def pool_table(data: Dataset, listed: object, over: object, interval: object = "analytic") -> Frame:
    is_textbook = choice("interval", interval, ("analytic", "textbook")) == "textbook"
    key, metrics = data.spec.over(over, "pool"), chosen_metrics(data, listed)
    z = two_sided(data.spec.level)

    def compute(data: Dataset) -> Results:
        for sample in data.samples():
            own = usable(metrics, sample.scoring) if listed is None else metrics
            for each in measured(data, sample, own, ANALYTIC_OR_BOOTSTRAP):
                centres = Families(each.sample, [key])
                rows = [_row(each, entry, centres, z, is_textbook) for entry in each.entries]
                found = per_group(data, centres.count, rows)
                yield each.sample, found.with_columns(group=pl.Series(centres.firsts).gather(found["group"]))

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="pooled",
        classes="averaged",
        needs=reduction_for(metrics, ANALYTIC_OR_BOOTSTRAP, 2),
        compute=compute,
        metrics=metrics,
        is_separable=not is_resampled(metrics, ANALYTIC_OR_BOOTSTRAP),
        over=key,
    )
    return run(table, data)


def _row(found: Measured, entry: Entry, centres: Families, z: Floats, is_textbook: bool) -> dict[str, Any]:
    if entry.inference is None:
        return entry.excused
    row = _pooled(centres, entry, is_textbook, z)
    biases = [each.moved(lambda where: centres.sums(where) > 0, found.sample.groups) for each in found.biases(entry)]
    return entry.names | row | {"note": [*row["note"], *biases]}


def _is_counted(metric: Metric[...]) -> bool:
    """Whether it is a share, or a count over what was expected."""
    definition = definition_of(metric)
    return definition.divisor is not None or (definition.family == "threshold" and attainable(metric) == (0, 1))


def _log_mean_divisor(sample: Sample, entry: Entry) -> Floats:
    """For observed over expected events, the log of each group's mean prediction. Zero where there is none."""
    if entry.average or (divisor := definition_of(entry.metric).divisor) is None:
        return np.zeros(sample.groups)
    return np.log(divisor(sample) / sample.per_group(sample.mass.sum()))


def _pooled(centres: Families, entry: Entry, is_textbook: bool, z: Floats) -> dict[str, Any]:
    inference = entry.inference
    assert inference
    estimate, (values, variances) = inference.estimate, linked(inference)
    link, is_borrowed = Link(*estimate.range), estimate.noted("borrowed")
    is_unnamed = centres.sample.keys[centres.over[0]].is_null().to_numpy()
    is_constant = variances < _ROUNDING * (values**2 if np.isinf(link.low) else 1)
    values = np.where(is_unnamed | is_borrowed | is_constant, np.nan, values)
    fit = RandomEffects.fitted(values, variances, centres, link)
    if _is_counted(entry.metric) and not is_textbook:
        hits, trials = as_trials(inference)
        fit = fit.of_counts(
            hits, undefined_with(trials, values), link.is_logit, _log_mean_divisor(centres.sample, entry), centres
        )
    ends = *fit.bounds(z), *(fit.plug_in_prediction(z) if is_textbook else fit.prediction(z))
    bounds = dict(zip(_ENDS, map(link.back, ends), strict=True))
    is_undefined = np.isnan(estimate.value) & ~is_unnamed
    is_unused = np.isnan(values) & ~is_undefined & ~is_unnamed

    def naming(where: Mask, template: str, kind: Kind = "omitted") -> Note:
        concerned, names = centres.named(where)
        return Note(concerned, say(template, groups=names), kind)

    estimated = "Estimated, assuming that rows of equal score are alike, labelled or not: {groups}."
    notes = [
        emptied(centres, "Left out, with no rows left: {groups}."),
        naming(estimate.noted("estimated") & ~np.isnan(values), estimated, "estimated"),
        naming(is_unused & is_borrowed, "Left out, with too few labels of their own: {groups}."),
        naming(is_undefined, "Left out, undefined: {groups}."),
        naming(is_unused & ~is_borrowed, "Left out, without a standard error: {groups}."),
        naming(is_unnamed, "Left out: the rows that name no group."),
        Note(fit.groups == 1, "No interval: it needs two groups."),
        Note(fit.groups == 2, "No prediction interval: it needs three groups."),
        doubt((fit.groups > 1) & centres.share_a_cluster(), "a cluster lies in several groups"),
    ]
    spread = {"tau": np.sqrt(fit.between), "i_squared": fit.i_squared, "groups": fit.groups}
    return {"estimate": link.back(fit.mean), **bounds, **spread, "note": notes}
