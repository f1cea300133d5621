"""Each segment against the rest of its slice, or against a named segment."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fourfold.counts.order import by_group, rows_of
from fourfold.data.dataset import Dataset
from fourfold.data.groups import families, number_groups
from fourfold.data.sample import GROUP, Floats, Indices, Mask, Sample, floats, nullable
from fourfold.errors import InputError, refusal, suggestion
from fourfold.inference.combining.classes import every_class, in_every_class
from fourfold.inference.combining.contrast import contrast
from fourfold.inference.combining.highest import Highest
from fourfold.inference.core.distributions import Bounds, two_sided
from fourfold.inference.core.gathered import at_groups, in_order
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import ANALYTIC_OR_BOOTSTRAP, infer
from fourfold.inference.core.testing import benjamini_hochberg
from fourfold.inference.estimators.rest import RestMoments, rest_of
from fourfold.inference.estimators.rest_of_pairs import RestOfPairs
from fourfold.inference.estimators.rest_of_steps import RestOfSteps
from fourfold.inference.labels.measure import Labelling, examined, for_estimating
from fourfold.inference.measure import estimate_of, measure
from fourfold.inference.notes import Note, only
from fourfold.inference.views import why_no_view, with_ranks
from fourfold.inputs.limits import GAP_ROWS
from fourfold.inputs.models import CROSS, MISSING_KEY, key_text
from fourfold.inputs.options import choice
from fourfold.inputs.stacking import Stacking
from fourfold.metrics.declaration import Metric, attainable, definition_of
from fourfold.tables.columns import NOTE, NUMBER, SUBJECT, numbers
from fourfold.tables.measured import Measured, point_estimates
from fourfold.tables.requests import chosen_metrics, is_resampled, per_group, reduction_for, usable
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {
    "metric": SUBJECT,
    "estimate": NUMBER,
    "reference": SUBJECT,
    **numbers("reference_estimate", "difference", "lower", "upper", "ratio", "p_value", "p_adjusted"),
    "note": NOTE,
}
# Segments that are estimated from one curve would look more alike than they are.
_BORROWED = "No gap: one side has too few labels of its own, and is estimated from those of other groups."
_CLASS = pl.selectors.by_name("class", require_all=False)
# Other text only names groups, and is slow to copy.
_READ = ~pl.selectors.string() | pl.selectors.by_name("cluster", require_all=False)
_STACKED_ROWS, _METHOD = 1_000_000, ANALYTIC_OR_BOOTSTRAP
# For each estimate the one that it is set against, in batches, each with the groups that it serves.
References: TypeAlias = Iterator[tuple[list[Inference], Mask]]
# From the positions of some rows, their new groups and the number of those: the same estimates on those rows.
Again: TypeAlias = Callable[[Indices, Indices, int], Sequence[Inference]]


def require_slices(data: Dataset, purpose: str) -> None:
    if not data.spec.slices:
        raise refusal('{} compares the segments of a slice. Name one, as in {slices="sex"}.', purpose)


def require_ratios(metrics: Iterable[Metric[...]]) -> None:
    for metric in metrics:
        if attainable(metric)[0] < 0:
            raise refusal("{} can be negative, so its ratios mean nothing. Use its difference.", metric.name)


def is_unknown(segments: Iterable[str]) -> Mask:
    """Which segments stand for a missing value, alone or in a crossing. They are no group to hold others to."""
    return np.array([MISSING_KEY in segment.split(CROSS) for segment in segments], dtype=bool)


def gaps_table(data: Dataset, listed: object, reference: object, bounded: object = "difference") -> Frame:
    require_slices(data, "gaps")
    as_ratio = choice("contrast", bounded, ("difference", "ratio")) == "ratio"
    to_highest = isinstance(reference, str) and reference == "highest"
    if not (reference is None or to_highest or isinstance(reference, Mapping)):
        template = (
            '{`reference`} is "highest", or maps a slice to one of its segments, as in {{"sex": "Male"}}; not {!r}.'
        )
        raise refusal(template, reference)
    pairs = reference.items() if isinstance(reference, Mapping) else ()
    named = {key_text(name): key_text(value) for name, value in pairs}
    for name in named:
        if name not in data.spec.slices:
            raise refusal(
                "{`reference`} names {!r}, which is not a slice. {}", name, suggestion(name, data.spec.slices)
            )
    metrics = chosen_metrics(data, listed)
    require_ratios(metrics if as_ratio else ())

    def gaps(data: Dataset, sample: Sample, own: Sequence[Metric[...]]) -> Results:
        if to_highest:
            return _gaps_to_highest(data, sample, own, as_ratio)
        return _gaps(data, sample, own, named.get(sample.slice), as_ratio)

    def compute(data: Dataset) -> Results:
        for model, scoring in data.scorings.items():
            if own := usable(metrics, scoring) if listed is None else metrics:
                samples = [data.sample(model, name) for name in data.sliced]
                # The classes' own gaps, and then those of their averages.
                for kind in zip(*(gaps(data, each, own) for each in samples), strict=True):
                    yield from _adjusted(kind)

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="pooled",
        classes="averaged",
        needs=reduction_for(metrics, _METHOD, 3),
        compute=compute,
        metrics=metrics,
        is_separable=not (is_resampled(metrics, _METHOD) or named),
    )
    return run(table, data)


def _adjusted(found: Sequence[tuple[Sample, pl.DataFrame]]) -> Results:
    """Adjust over all slices and metrics of one model, class and `by` group."""
    family = np.concatenate([families(sample)[each["group"]] for sample, each in found])
    tests = pl.concat(each.select(_CLASS, p="p_value") for _, each in found).with_columns(family=family)
    numbers, _ = number_groups(tests, tests.drop("p").columns)
    adjusted, start = nullable(benjamini_hochberg(floats(tests["p"]), tests.select(numbers).to_series().to_numpy())), 0
    for sample, each in found:
        yield sample, each.with_columns(p_adjusted=adjusted.slice(start, each.height))
        start += each.height


def _contrasted(
    data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], labelling: Labelling | None
) -> Iterator[Measured]:
    for found in point_estimates(data, sample, metrics, 3, labelling):
        yield replace(found, across=["segment"]).inferred(_METHOD)


def _gaps(data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], named: str | None, as_ratio: bool) -> Results:
    needs = [
        definition_of(each).needs for each in usable(metrics, sample.scoring) if not why_no_view(data.design, each)
    ]
    has_views = bool(data.design.abstain or {"answers", "class scores"} & set(needs))
    sample, labelling = examined(data, with_ranks(sample) if "class scores" in needs else sample)
    parts = for_estimating(sample, usable(metrics, sample.scoring)) if labelling else sample
    parts = parts.with_rows(parts.rows.with_columns(part="group")) if labelling else parts

    def again(kind: int, found: Measured, positions: Indices, groups: Indices, count: int) -> list[Inference]:
        """The `kind` is 0 for the classes' own estimates, and 1 for their averages."""
        if kind and data.design.classes:
            sources = found.sample.rows["group"].to_numpy()[positions]
            copied = _copied_classes(parts, data.design.classes, sources, groups, count)
        else:
            copied = _copied(parts, positions, groups, count)
        copied, theirs = labelling.of_unions(copied, sample.groups, sample.slice) if labelling else (copied, None)
        return point_estimates(data, copied, metrics, 3, theirs)[kind].inferred(_METHOD).inferences

    z, name = two_sided(data.spec.level), "(rest)" if named is None else named
    for kind, found in enumerate(_contrasted(data, sample, metrics, labelling)):
        own, family = found.inferences, families(found.sample)
        if named is not None:
            references = _the_named(found.sample, own, family, named)
        elif kind:
            references = _stacked(
                found.sample, own, family, partial(again, kind, found), family >= 0, data.design.copies
            )
        elif labelling or has_views:
            references = _stacked(parts, own, family, partial(again, kind, found), family >= 0)
        else:
            references = the_rest(own, family)
        tables = []
        for others, covered in references:
            rows = found.with_inferences(list(map(contrast, own, others))).rows(partial(_row, z, as_ratio))
            table = per_group(data, len(family), [{"p_value": np.full(len(family), np.nan)} | row for row in rows])
            tables.append(table.filter(covered.repeat(len(rows))))
        yield found.sample, pl.concat(tables).sort("group", maintain_order=True).with_columns(reference=pl.lit(name))


def _the_named(sample: Sample, own: Sequence[Inference], family: Indices, named: str) -> References:
    shown = (sample.keys["segment"] != named).to_numpy()
    if shown.all():
        segments = sample.keys["segment"].unique(maintain_order=True)
        raise InputError(f"The slice {sample.slice!r} has no segment {named!r}. {suggestion(named, segments)}")
    of_family = np.full(family.max() + 1, -1)
    of_family[family[~shown]] = np.flatnonzero(~shown)
    yield [at_groups(each, of_family[family], each) for each in own], shown


def _gaps_to_highest(data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], as_ratio: bool) -> Results:
    def row(of: Sample, own: Inference) -> dict[str, Any]:
        highest, z = Highest(own, families(of), ~is_unknown(of.keys["segment"])), two_sided(data.spec.level)
        found = _row(z, as_ratio, highest.against(highest.partner, as_ratio=False), highest.bounds(z, as_ratio))
        return found | {
            "reference": name_of_highest(of, highest),
            # Any other segment might have been the highest.
            "p_value": np.minimum(found["p_value"] * np.maximum(highest.candidates - 1, 1), 1),
            "note": [*found["note"], above_the_highest(found["difference"])],
            "is highest": highest.is_highest,
        }

    sample, labelling = examined(data, sample)
    for found in _contrasted(data, sample, metrics, labelling):
        rows = found.rows(partial(row, found.sample))
        blank = {"p_value": np.full(found.sample.groups, np.nan), "is highest": False}
        yield found.sample, per_group(data, found.sample.groups, [blank | each for each in rows]).remove("is highest")


def name_of_highest(sample: Sample, highest: Highest) -> pl.Series:
    return sample.keys["segment"].gather(pl.Series(highest.partner).replace(-1, None))


def above_the_highest(difference: Floats) -> Note:
    return Note(difference > 1e-12, "Beyond the reference: a missing value or a small segment is never taken for that.")


def _row(z: Floats, as_ratio: bool, gap: Inference, bounds: Bounds | None = None) -> dict[str, Any]:
    own, reference = gap.spread.parts
    ratio = contrast(own, reference, as_ratio=True)
    shown = ratio if as_ratio else gap
    lower, upper = bounds or shown.bounds(z)
    contrasts = {
        "difference": gap.value,
        "lower": lower,
        "upper": upper,
        "ratio": ratio.value,
        "p_value": gap.p_value(z),
    }
    is_borrowed = gap.estimate.noted("borrowed") & ~np.isnan(gap.value)
    return {
        "estimate": own.value,
        "reference_estimate": reference.value,
        **{name: np.where(is_borrowed, np.nan, each) for name, each in contrasts.items()},
        "note": [Note(is_borrowed, _BORROWED, "borrowed"), *only(shown.notes(lower), ~is_borrowed)],
    }


def the_rest(own: Sequence[Inference], family: Indices) -> References:
    """For each metric of one sample, that of the other groups in each group's family. They come in batches."""
    estimators = [each.estimate.estimator for each in own if each.estimate.estimator]
    sample, moments = own[0].sample, RestMoments(own[0].estimate.moments, family)
    rests = [rest_of(each, moments) for each in estimators]
    if any(isinstance(each, RestOfSteps) for each in rests):
        GAP_ROWS.enforce(int(np.bincount(family[sample.rows["group"].to_numpy()], minlength=len(family))[family].sum()))
    is_subtracted = any(rests) and (sample.has("cluster") or any(isinstance(each, RestOfPairs) for each in rests))
    is_dwarfed = moments.is_dwarfed if is_subtracted else family < 0

    def again(anew: Sequence[int], positions: Indices, groups: Indices, count: int) -> Sequence[Inference]:
        metrics = [estimators[place].metric for place in anew]
        return measure(_copied(sample, positions, groups, count), metrics, _METHOD, order=3)

    for wanted, known in ((~is_dwarfed, rests), (is_dwarfed, [None] * len(own))):
        if not wanted.any():
            continue
        anew = [place for place, rest in enumerate(known) if rest is None]
        chosen = [own[place] for place in anew]
        found = [infer([estimate_of(rest)])[0] if rest else None for rest in known]
        for stacked, covered in (
            _stacked(sample, chosen, family, partial(again, anew), wanted) if anew else [([], wanted)]
        ):
            by_rows = iter(stacked)
            yield [each or next(by_rows) for each in found], covered


def _stacked(
    sample: Sample, own: Sequence[Inference], family: Indices, again: Again, wanted: Mask, copies: int = 1
) -> References:
    """Measure the rest anew for each `wanted` group, a bounded number of rows at a time."""
    group = sample.rows["group"].to_numpy()
    by_family, borders = by_group(family[group].astype(np.uint32), int(family.max()) + 1, rows_of, np.intp)
    sizes = np.diff(borders)[family] * wanted
    GAP_ROWS.enforce(copies * int(sizes.sum()))
    batch = np.cumsum(copies * sizes) // _STACKED_ROWS
    for covered in (wanted & (batch == number) for number in np.unique(batch[wanted])):
        size, targets = sizes[covered], np.flatnonzero(covered)
        partner = np.arange(len(targets)).repeat(size)
        positions = by_family[np.arange(len(partner)) + (borders[family[covered]] - size.cumsum() + size)[partner]]
        is_other = group[positions] != targets[partner]
        if not is_other.any() or not own:
            yield [at_groups(each, np.full(len(family), -1), each) for each in own], covered
            continue
        rests = again(positions[is_other], partner[is_other], len(targets))
        yield [at_groups(rest, in_order(covered), each) for rest, each in zip(rests, own, strict=True)], covered


def _copied(sample: Sample, positions: Indices, groups: Indices, count: int) -> Sample:
    """The rows at these positions, in these `count` groups."""
    rows = sample.rows.select(_READ)[positions].with_columns(group=groups.astype(np.uint32))
    return replace(sample.with_rows(rows, count), keys=pl.DataFrame({"segment": np.arange(count)}))


def _copied_classes(sample: Sample, classes: Stacking, sources: Indices, groups: Indices, count: int) -> Sample:
    """With classes: the rows of each of these `sources`, which number the groups within a class, in its new group."""
    pairs = pl.DataFrame({"source": sources.astype(np.uint32), "target": groups.astype(np.uint32)}).unique()
    own = in_every_class(sample, classes)
    rows = own.rows.select(_READ).with_columns(source=GROUP % (own.groups // len(classes.names)))
    rows = pairs.sort("target", "source").join(rows, "source", maintain_order="left_right")
    rows = rows.with_columns(group=pl.col("class").to_physical().cast(pl.UInt32) * count + pl.col("target"))
    rows = rows.with_columns(unit=pl.struct("target", "unit").rle_id()) if sample.has("unit") else rows
    keys = every_class(classes, pl.DataFrame({"segment": np.arange(count)}))
    return replace(sample.with_rows(rows.drop("source", "target"), keys.height), keys=keys)
