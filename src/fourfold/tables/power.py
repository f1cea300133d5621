"""How large a sample like this one must be for `compare` to find a given difference."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fourfold.data.dataset import Dataset
from fourfold.data.sample import Floats, undefined_with
from fourfold.errors import refusal, say
from fourfold.inference.core.distributions import deviate, two_sided
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import ANALYTIC_OR_BOOTSTRAP
from fourfold.inference.forms.paired import PairedForm
from fourfold.inference.notes import Note, only, undefined
from fourfold.inputs.design import Feature
from fourfold.inputs.options import number
from fourfold.metrics.declaration import attainable
from fourfold.tables.columns import NOTE, SIZE, SUBJECT
from fourfold.tables.comparison import COMPARED, paired_samples, require_pairs
from fourfold.tables.measured import measured
from fourfold.tables.requests import chosen_metrics, usable
from fourfold.tables.sample_size import likely_range
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {"reference": SUBJECT, "metric": SUBJECT, "rows": SIZE, "positives": SIZE, "note": NOTE}


def power_table(data: Dataset, listed: object, difference: object, power: object) -> Frame:
    data.design.require(Feature.POWER, "sample_size")
    require_pairs(data, None)
    metrics, sought = chosen_metrics(data, listed, COMPARED), number("difference", difference, low=0)
    deviates = two_sided(data.spec.level) + deviate(1 - number("power", power, 0.5, 1, "[)"))
    for metric in metrics:
        if sought >= np.ptp(attainable(metric)):
            raise refusal(
                "No two models differ in {} by {:g}. In {`difference`}, 1 point is 0.01.", metric.name, sought
            )

    def compute(data: Dataset) -> Results:
        for sample, base in paired_samples(data, None):
            own = usable(metrics, sample.scoring, base.scoring) if listed is None else metrics
            for found in measured(data, sample, own or metrics, ANALYTIC_OR_BOOTSTRAP, base):
                describe = partial(_needed, found.sizes(), sought, deviates, data.spec.level)
                yield found.table(data, describe, reference=base.model)

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="pooled",
        classes="averaged",
        needs=None,
        compute=compute,
        metrics=metrics,
    )
    return run(table, data)


def _needed(sizes: Mapping[str, Any], sought: float, deviates: Floats, level: float, gap: Inference) -> dict[str, Any]:
    """A variance falls in proportion to the rows, if the clusters and the labels grow with them."""
    variance, form = gap.spread.error**2, gap.estimate.form
    if isinstance(form, PairedForm) and (flips := form.sides[0].form.flips()) is not None:
        # Models that differ by that much must disagree on enough rows to make up the difference.
        variance = np.fmax(variance, sought * np.nan_to_num(np.fmin(*np.where(flips > 0, flips, np.nan))))
    factor = undefined_with(np.where(variance > 0, variance, np.nan) * (deviates / sought) ** 2, gap.value)
    rows, is_known = np.ceil(sizes["rows"] * factor * (1 - 1e-12)), ~np.isnan(factor)
    notes = [
        *gap.estimate.notes(),
        undefined(~is_known & ~np.isnan(gap.value), "These rows show no variation between the models to plan from."),
        *only(gap.doubts(), is_known),
        likely_range(rows, gap, level),
    ]
    if gap.sample.has("cluster"):
        clusters = np.ceil(gap.estimate.moments.clusters * factor)
        notes.append(Note(is_known, say("In {n:,.0f} clusters like these.", n=clusters)))
    if "labelled" in sizes:
        labels = np.ceil(sizes["labelled"] * factor)
        notes.append(Note(is_known, say("Of those rows, {n:,.0f} need a label.", n=labels)))
    return {
        "rows": rows,
        "positives": np.round(sizes["positives"] * factor) if "positives" in sizes else None,
        "note": notes,
    }
