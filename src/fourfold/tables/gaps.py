"""Each segment against the rest of its slice, or against a named segment."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.groups import families
from fourfold.data.sample import Floats, Indices, Mask, Sample, floats, nullable
from fourfold.errors import InputError, refusal, suggestion
from fourfold.inference.combination import Elsewhere
from fourfold.inference.estimate import Estimate, MetricEstimate
from fourfold.inference.intervals import deviate
from fourfold.inference.measure import ANALYTIC_OR_BOOTSTRAP, estimates_of, measure
from fourfold.inference.testing import benjamini_hochberg
from fourfold.inputs.limits import GAP_ROWS
from fourfold.inputs.models import key_text
from fourfold.metrics.declaration import Metric
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import chosen_metrics, for_each, is_resampled, per_group, summed, usable, with_options

_COLUMNS = typed(
    "metric",
    "estimate",
    "reference",
    "reference_estimate",
    "difference",
    "lower",
    "upper",
    "ratio",
    "p_value",
    "p_adjusted",
    "note",
)
_STACKED_ROWS = 5_000_000


def require_slices(data: Dataset, purpose: str) -> None:
    if not data.spec.slices:
        raise refusal('{} compares the segments of a slice. Name one, as in {slices="sex"}.', purpose)


def gaps_table(data: Dataset, listed: object, reference: Mapping[Any, object] | None) -> Frame:
    require_slices(data, "gaps")
    if reference is not None and not isinstance(reference, Mapping):
        raise refusal(
            '{`reference`} maps a slice to one of its segments, as in {{"sex": "Male"}}; not {!r}.', reference
        )
    named = {key_text(name): key_text(value) for name, value in (reference or {}).items()}
    for name in named:
        if name not in data.spec.slices:
            raise refusal(
                "{`reference`} names {!r}, which is not a slice. {}", name, suggestion(name, data.spec.slices)
            )
    metrics = chosen_metrics(data, listed)

    def compute(data: Dataset) -> Results:
        for model, scoring in data.scorings.items():
            if own := usable(metrics, scoring) if listed is None else metrics:
                samples = [data.sample(model, name) for name in data.sliced]
                tables = [_gaps(data, sample, own, named.get(sample.slice)) for sample in samples]
                yield from zip(samples, _adjusted(samples, tables), strict=True)

    needs, is_drawn = summed(metrics, ANALYTIC_OR_BOOTSTRAP, 3), is_resampled(metrics, ANALYTIC_OR_BOOTSTRAP)
    return table(with_options(data, metrics), _COLUMNS, compute, needs, separable=not (is_drawn or named))


def _adjusted(samples: Sequence[Sample], tables: Sequence[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Adjust over all slices and metrics of one model and `by` group."""
    family = np.concatenate([families(sample)[each["group"]] for sample, each in zip(samples, tables, strict=True)])
    tests = pl.DataFrame({"family": family, "p": pl.concat(each["p_value"] for each in tables)})
    adjust = pl.col("p").map_batches(lambda p: nullable(benjamini_hochberg(floats(p))), pl.Float64)
    adjusted, start = tests.select(adjust.over("family")).to_series(), 0
    for each in tables:
        yield each.with_columns(p_adjusted=adjusted.slice(start, each.height))
        start += each.height


def _gaps(data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], named: str | None) -> pl.DataFrame:
    family, z = families(sample), deviate((1 - data.spec.level) / 2)
    own = measure(sample, usable(metrics, sample.scoring), ANALYTIC_OR_BOOTSTRAP, order=3)
    shown = np.ones(sample.groups, dtype=bool)
    if named is None:
        references = the_rest(own, family)
    else:
        shown = (sample.keys["segment"] != named).to_numpy()
        if shown.all():
            segments = sample.keys["segment"].unique(maintain_order=True)
            raise InputError(f"The slice {sample.slice!r} has no segment {named!r}. {suggestion(named, segments)}")
        of_family = np.full(family.max() + 1, -1)
        of_family[family[~shown]] = np.flatnonzero(~shown)
        references = iter([([Elsewhere(each, of_family[family]) for each in own], shown)])
    tables = []
    for others, covered in references:
        rows = for_each(metrics, (_row(*pair, z) for pair in zip(own, others, strict=True)), sample.scoring)
        tables.append(
            per_group(data, sample.groups, [{"p_value": np.nan * family} | row for row in rows]).filter(
                covered.repeat(len(rows))
            )
        )
    return pl.concat(tables).with_columns(reference=pl.lit("(rest)" if named is None else named))


def _row(own: Estimate, reference: Estimate, z: Floats) -> dict[str, Any]:
    gap = own - reference
    lower, upper = gap.bounds(z)
    return {
        "estimate": own.value,
        "reference_estimate": reference.value,
        "difference": gap.value,
        "lower": lower,
        "upper": upper,
        "ratio": (own / reference).value,
        "p_value": gap.p_value(z),
        "note": gap.notes() + gap.interval_notes(lower),
    }


def the_rest(own: Sequence[MetricEstimate], family: Indices) -> Iterator[tuple[list[Elsewhere], Mask]]:
    """For each estimate, that of the other groups in each group's family. They come in batches of groups."""
    added = [each.metric for each in own if each.is_additive]
    rest = estimates_of(own[0].moments.merged(partial(_of_the_others, family)), added) if added else []
    for stacked, covered in _stacked([each for each in own if not each.is_additive], family):
        by_sums, by_rows = (Elsewhere(each, np.arange(len(family))) for each in rest), iter(stacked)
        yield [next(by_sums if each.is_additive else by_rows) for each in own], covered


def _of_the_others(family: Indices, values: Floats) -> Floats:
    # Adding those before to those after keeps an exact zero exact, which subtracting from a total would not.
    before, after = (
        pl.col("value").shift(-1 if back else 1, fill_value=0).cum_sum(reverse=back) for back in (False, True)
    )
    return floats(pl.DataFrame({"family": family, "value": values}).select((before + after).over("family")).to_series())


def _stacked(own: Sequence[MetricEstimate], family: Indices) -> Iterator[tuple[list[Elsewhere], Mask]]:
    """The rest must be ranked anew for each segment; do a bounded number of rows at a time."""
    if not own:
        yield [], family >= 0
        return
    sample = own[0].sample
    copied = np.bincount(family[sample.rows["group"]])[family]
    GAP_ROWS.enforce(int(copied.sum()))
    batch = np.cumsum(copied) // _STACKED_ROWS
    members = sample.each_group().with_columns(family=family)
    for covered in (batch == number for number in np.unique(batch)):
        targets = members.filter(covered).rename({"group": "target"}).with_row_index("partner")
        pairs = (
            members.join(targets, on="family").filter(pl.col("group") != pl.col("target")).select("group", "partner")
        )
        rows = sample.rows.join(pairs, on="group").with_columns(group="partner").drop("partner")
        if rows.is_empty():
            yield [Elsewhere(each, np.full(len(family), -1)) for each in own], covered
            continue
        metrics = [each.metric for each in own]
        rest = measure(sample.with_rows(rows, targets.height), metrics, ANALYTIC_OR_BOOTSTRAP, order=3)
        partner = np.where(covered, np.cumsum(covered) - 1, -1)
        yield [Elsewhere(each, partner) for each in rest], covered
