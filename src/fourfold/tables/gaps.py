"""Each segment against the rest of its slice, or against a named segment."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np
import polars as pl

from fourfold.counts.order import by_group, rows_of
from fourfold.data.dataset import Dataset
from fourfold.data.groups import families, number_groups
from fourfold.data.sample import Floats, Indices, Mask, Sample, floats, nullable
from fourfold.errors import InputError, refusal, suggestion
from fourfold.inference.classes import every_class
from fourfold.inference.combination import Combination, Elsewhere
from fourfold.inference.estimate import Estimate, MetricEstimate
from fourfold.inference.highest import Highest
from fourfold.inference.intervals import Bounds, deviate
from fourfold.inference.measure import ANALYTIC_OR_BOOTSTRAP, measure, with_errors
from fourfold.inference.notes import Note
from fourfold.inference.rest import RestMoments, rest_of
from fourfold.inference.rest_of_pairs import RestOfPairs
from fourfold.inference.testing import benjamini_hochberg
from fourfold.inference.unlabelled.measure import Labelling, examined, for_estimating
from fourfold.inference.unlabelled.spliced import with_known_errors
from fourfold.inputs.limits import GAP_ROWS
from fourfold.inputs.models import CROSS, MISSING_KEY, key_text
from fourfold.inputs.options import choice
from fourfold.inputs.stacking import Stacking
from fourfold.metrics.declaration import Metric, attainable
from fourfold.tables.measured import Measured, unfinished
from fourfold.tables.plan import Frame, Results, table, typed
from fourfold.tables.requests import chosen_metrics, is_resampled, per_group, summed, usable, with_options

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
# Segments that are estimated from one curve would look more alike than they are.
_BORROWED = "No gap: one side has too few labels of its own, and is estimated from those of other groups."
_CLASS = pl.selectors.by_name("class", require_all=False)
# Other text only names groups, and is slow to copy.
_READ = ~pl.selectors.string() | pl.selectors.by_name("cluster", require_all=False)
_STACKED_ROWS, _METHOD = 1_000_000, ANALYTIC_OR_BOOTSTRAP
# For each estimate the one that it is set against, in batches, each with the groups that it serves.
References: TypeAlias = Iterator[tuple[list[Elsewhere], Mask]]
# From the positions of some rows, their new groups and the number of those: the same estimates on those rows.
Again: TypeAlias = Callable[[Indices, Indices, int], Sequence[Estimate]]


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


def gaps_table(data: Dataset, listed: object, reference: object, contrast: object = "difference") -> Frame:
    require_slices(data, "gaps")
    as_ratio = choice("contrast", contrast, ("difference", "ratio")) == "ratio"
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

    needs, is_drawn = summed(metrics, ANALYTIC_OR_BOOTSTRAP, 3), is_resampled(metrics, ANALYTIC_OR_BOOTSTRAP)
    return table(
        with_options(data.with_unlabelled(), metrics), _COLUMNS, compute, needs, separable=not (is_drawn or named)
    )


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
    for found in unfinished(data.spec, sample, metrics, [sample.scoring], 3, labelling):
        yield replace(found, across=["segment"]).with_estimates(with_known_errors(found.estimates, _METHOD))


def _gaps(data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], named: str | None, as_ratio: bool) -> Results:
    sample, labelling = examined(data, sample)

    def averages(positions: Indices, groups: Indices, count: int) -> list[Estimate]:
        assert data.spec.classes
        copied = _copied_units(sample, data.spec.classes, positions, groups, count)
        return with_errors(unfinished(data.spec, copied, metrics, [sample.scoring], 3)[1].estimates, _METHOD)

    def estimated(parts: Sample, positions: Indices, groups: Indices, count: int) -> list[Estimate]:
        assert labelling
        copied, theirs = labelling.of_unions(_copied(parts, positions, groups, count), sample.slice)
        return next(_contrasted(data, copied, metrics, theirs)).estimates

    z = deviate((1 - data.spec.level) / 2)
    for found in _contrasted(data, sample, metrics, labelling):
        own, family = found.estimates, families(found.sample)
        if named is not None:
            references = _the_named(found.sample, own, family, named)
        elif labelling:
            merged = for_estimating(sample, usable(metrics, sample.scoring))
            parts = merged.with_rows(merged.rows.with_columns(part="group"))
            references = _stacked(parts, own, family, partial(estimated, parts), family >= 0)
        elif found.sample is sample:
            references = the_rest(cast(list[MetricEstimate], own), family)
        else:
            references = _stacked(found.sample, own, family, averages, family >= 0, data.spec.copies)
        tables = []
        for others, covered in references:
            rows = found.with_estimates([a - b for a, b in zip(own, others, strict=True)]).rows(
                partial(_row, z, as_ratio)
            )
            table = per_group(data, len(family), [{"p_value": np.nan * family} | row for row in rows])
            tables.append(table.filter(covered.repeat(len(rows))))
        yield (
            found.sample,
            pl.concat(tables)
            .sort("group", maintain_order=True)
            .with_columns(reference=pl.lit("(rest)" if named is None else named)),
        )


def _the_named(sample: Sample, own: Sequence[Estimate], family: Indices, named: str) -> References:
    shown = (sample.keys["segment"] != named).to_numpy()
    if shown.all():
        segments = sample.keys["segment"].unique(maintain_order=True)
        raise InputError(f"The slice {sample.slice!r} has no segment {named!r}. {suggestion(named, segments)}")
    of_family = np.full(family.max() + 1, -1)
    of_family[family[~shown]] = np.flatnonzero(~shown)
    yield [Elsewhere(each, of_family[family]) for each in own], shown


def _gaps_to_highest(data: Dataset, sample: Sample, metrics: Sequence[Metric[...]], as_ratio: bool) -> Results:
    def row(of: Sample, own: Estimate) -> dict[str, Any]:
        is_comparable = ~is_unknown(of.keys["segment"]) & ~own.is_borrowed
        highest, z = Highest(own, families(of), is_comparable), deviate((1 - data.spec.level) / 2)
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
    return difference > 1e-12, "Above the reference: a missing value is never taken for the highest."


def _row(z: Floats, as_ratio: bool, gap: Combination, bounds: Bounds | None = None) -> dict[str, Any]:
    own, reference = gap.parts
    ratio = own / reference
    shown = ratio if as_ratio else gap
    lower, upper = bounds or shown.bounds(z)
    contrasts = {
        "difference": gap.value,
        "lower": lower,
        "upper": upper,
        "ratio": ratio.value,
        "p_value": gap.p_value(z),
    }
    is_borrowed, notes = gap.is_borrowed & ~np.isnan(gap.value), shown.notes() + shown.interval_notes(lower)
    return {
        "estimate": own.value,
        "reference_estimate": reference.value,
        **{name: np.where(is_borrowed, np.nan, each) for name, each in contrasts.items()},
        "note": [(is_borrowed, _BORROWED), *((where & ~is_borrowed, text) for where, text in notes)],
    }


def the_rest(own: Sequence[MetricEstimate], family: Indices) -> References:
    """For each estimate, that of the other groups in each group's family. They come in batches of groups."""
    sample, moments = own[0].sample, RestMoments(own[0].moments, family)
    rests = [rest_of(each, moments) for each in own]
    is_subtracted = any(rests) and (sample.has("cluster") or any(isinstance(each, RestOfPairs) for each in rests))
    is_dwarfed = moments.is_dwarfed if is_subtracted else family < 0

    def again(anew: Sequence[MetricEstimate], positions: Indices, groups: Indices, count: int) -> Sequence[Estimate]:
        return measure(_copied(sample, positions, groups, count), [each.metric for each in anew], _METHOD, order=3)

    for wanted, known in ((~is_dwarfed, rests), (is_dwarfed, [None] * len(own))):
        anew = [each for each, rest in zip(own, known, strict=True) if rest is None]
        batches = _stacked(sample, anew, family, partial(again, anew), wanted) if anew else [([], wanted)]
        for stacked, covered in batches if wanted.any() else ():
            by_rows = iter(stacked)
            yield [Elsewhere(rest, np.arange(len(family))) if rest else next(by_rows) for rest in known], covered


def _stacked(
    sample: Sample, own: Sequence[Estimate], family: Indices, again: Again, wanted: Mask, copies: int = 1
) -> References:
    """Measure the rest anew for each `wanted` group, a bounded number of rows at a time."""
    group = sample.rows["group"].to_numpy()
    in_order, borders = by_group(family[group].astype(np.uint32), int(family.max()) + 1, rows_of, np.intp)
    sizes = np.diff(borders)[family] * wanted
    GAP_ROWS.enforce(copies * int(sizes.sum()))
    batch = np.cumsum(copies * sizes) // _STACKED_ROWS
    for covered in (wanted & (batch == number) for number in np.unique(batch[wanted])):
        size, targets = sizes[covered], np.flatnonzero(covered)
        partner = np.arange(len(targets)).repeat(size)
        positions = in_order[np.arange(len(partner)) + (borders[family[covered]] - size.cumsum() + size)[partner]]
        is_other = group[positions] != targets[partner]
        if not is_other.any() or not own:
            yield [Elsewhere(each, np.full(len(family), -1)) for each in own], covered
            continue
        rests = again(positions[is_other], partner[is_other], len(targets))
        yield [Elsewhere(each, np.where(covered, np.cumsum(covered) - 1, -1)) for each in rests], covered


def _copied(sample: Sample, positions: Indices, groups: Indices, count: int) -> Sample:
    """The rows at these positions, in these `count` groups."""
    return sample.with_rows(sample.rows.select(_READ)[positions].with_columns(group=groups.astype(np.uint32)), count)


def _copied_units(sample: Sample, classes: Stacking, positions: Indices, groups: Indices, count: int) -> Sample:
    """Likewise with classes, where a position is that of one of the user's rows, and each class has `count` groups."""
    sizes = sample.rows["unit"].rle().struct["len"].to_numpy().astype(np.intp)
    unit = np.arange(len(positions)).repeat(sizes[positions])
    rows = np.arange(len(unit)) + (sizes.cumsum()[positions] - sizes[positions].cumsum())[unit]
    keys = every_class(classes, pl.DataFrame({"segment": np.arange(count)}))
    numbers = sample.rows["class"].to_physical().to_numpy()[rows].astype(np.intp) * count + groups[unit]
    copied = _copied(sample, rows, numbers, keys.height)
    return replace(copied, rows=copied.rows.with_columns(unit=unit), keys=keys)
