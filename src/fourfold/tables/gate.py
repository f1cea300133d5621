"""Rules on metrics and on sizes: what each kind of rule measures, and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.groups import families
from fourfold.data.sample import OVERALL, Floats, Sample
from fourfold.errors import say
from fourfold.inference.combining.highest import Highest
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.methods import ANALYTIC, ANALYTIC_OR_BOOTSTRAP, Method
from fourfold.inference.notes import Note, any_applies, has_note, of_kind, only, undefined
from fourfold.inputs.design import Feature
from fourfold.metrics.catalog import COUNTS, Rule
from fourfold.metrics.declaration import definition_of, higher_is_better
from fourfold.tables.columns import NOTE, SUBJECT, ColumnKind, numbers
from fourfold.tables.comparison import paired_samples, require_pairs
from fourfold.tables.estimates import interval_of
from fourfold.tables.gaps import above_the_highest, is_unknown, name_of_highest, require_ratios, require_slices
from fourfold.tables.measured import Measured, measured
from fourfold.tables.requests import is_resampled, per_group, reduction_for
from fourfold.tables.table import Frame, Results, Table, run

VERDICT_COLUMNS = {
    "rule": SUBJECT,
    **numbers("estimate", "lower", "upper"),
    "verdict": ColumnKind(pl.String(), if_absent="undecided"),
    "note": NOTE,
}
# `check` has no `interval`; it resamples when a verdict depends on the interval.
_ON_ESTIMATES = replace(ANALYTIC, remedy=say("{confident=True}"))
_UNMEASURED: dict[str, Any] = {"estimate": None, "lower": None, "upper": None, "pooling error": 0.0}
_BORROWED = "The rule can fail but not pass, since it rests on a group with too few labels of its own."
_SIZES, _TO_HIGHEST = ("rows", "positives"), ("ratio", "gap")
# The classes' own groups, and then their averages: for each entry, its columns.
Stated: TypeAlias = Iterator[tuple[Measured, list[dict[str, Any]]]]


@dataclass(frozen=True)
class Gate:
    rules: Sequence[Rule]
    confident: bool
    min_rows: int
    baseline: str | None
    # Whether a rule on a metric bounds its change, too.
    bounds_changes: bool

    @property
    def method(self) -> Method:
        return ANALYTIC_OR_BOOTSTRAP if self.confident else _ON_ESTIMATES

    @property
    def has_baseline(self) -> bool:
        return self.baseline is not None or any(rule.kind == "change" for rule in self.rules)

    def table(self, data: Dataset) -> Frame:
        metrics, to_highest = [rule.metric for rule in self.rules], [r for r in self.rules if r.kind in _TO_HIGHEST]
        if self.has_baseline:
            require_pairs(data, self.baseline)
        if to_highest:
            require_slices(data, f"The rule {str(to_highest[0])!r}")
            require_ratios(rule.metric for rule in to_highest if rule.kind == "ratio")
        pools_repeats = data.pools_repeats and any(map(_pools_folds, self.rules))
        if pools_repeats:
            data.design.require(Feature.POOLED_REPEATS)

        def compute(data: Dataset) -> Results:
            pairs = paired_samples(data, self.baseline) if self.has_baseline else ((s, None) for s in data.samples())
            return (found for sample, base in pairs for found in self._judged(data, sample, base))

        couples = is_resampled(metrics, self.method) or (self.has_baseline and data.design.is_long)
        table = Table(
            columns=VERDICT_COLUMNS,
            labels="estimated",
            folds="mean",
            classes="averaged",
            needs=None if self.has_baseline or pools_repeats else reduction_for(metrics, self.method, 2),
            compute=compute,
            metrics=metrics,
            is_separable=not couples,
        )
        return run(table, data)

    def _judged(self, data: Dataset, sample: Sample, base: Sample | None) -> Results:
        kinds = [
            ("change" if self.bounds_changes and rule.kind == "value" else rule.kind, _pools_folds(rule))
            for rule in self.rules
        ]
        tables: dict[int, tuple[Sample, list[dict[str, Any]]]] = {}
        for kind, is_pooled in dict.fromkeys(kinds):
            places = [place for place, each in enumerate(kinds) if each == (kind, is_pooled)]
            view = _pooled(data, sample, base) if is_pooled and data.design.folds else (data, sample, base)
            for part, (found, rows) in enumerate(self._stated(*view, kind, places)):
                size = found.sizes()["rows"] if self.min_rows else np.zeros(found.sample.groups)
                is_small = size < self.min_rows
                skipped = say("Skipped: {rows:,.0f} rows, under {least:,}.", rows=size, least=self.min_rows)
                for entry, row in zip(found.entries, rows, strict=True):
                    place, notes = places[entry.place], [Note(is_small, skipped), *row.get("note", [])]
                    notes.append(Note(any_applies(of_kind(notes, "borrowed"), len(size)), _BORROWED))
                    own = {"rule": str(self.rules[place]), "place": place, "is small": is_small, "note": notes}
                    tables.setdefault(part, (found.sample, []))[1].append(_UNMEASURED | row | own)
        verdicts = (
            pl.when(place=place).then(verdict_of(rule, self.confident and rule.kind not in _SIZES))
            for place, rule in enumerate(self.rules)
        )
        verdict = pl.when("is small").then(pl.lit("skipped")).otherwise(pl.coalesce(verdicts))
        for keys, rows in tables.values():
            in_order = sorted(rows, key=lambda row: row["place"])
            yield keys, per_group(data, keys.groups, in_order).with_columns(verdict=verdict)

    def _stated(self, data: Dataset, sample: Sample, base: Sample | None, kind: str, places: list[int]) -> Stated:
        metrics, z = [self.rules[place].metric for place in places], two_sided(data.spec.level)
        if kind in _SIZES:
            found = next(measured(data, sample, metrics, None))
            yield found, [{"estimate": found.sizes()[kind]} for _ in places]
        elif kind not in _TO_HIGHEST:
            for found in measured(data, sample, metrics, self.method, base if kind == "change" else None):
                yield found, found.rows(partial(_value, z))
        elif sample.slice != OVERALL:
            for found in measured(data, sample, metrics, self.method):
                describe = partial(self._to_highest, found, z, kind == "ratio")
                yield found, replace(found, across=["segment"]).rows(describe)

    def _to_highest(self, found: Measured, z: Floats, as_ratio: bool, own: Inference) -> dict[str, Any]:
        sample, family, is_large = found.sample, families(found.sample), found.sizes()["rows"] >= self.min_rows
        # A gap is from the segment that is served best, which for an error rate or a loss is the lowest.
        (metric,) = {entry.metric for entry in found.entries if entry.inference is own}
        sign = -1 if higher_is_better(metric) is False else 1
        highest = Highest(own, family, is_large & ~is_unknown(sample.keys["segment"]), sign)
        contrast, bounds = highest.against(highest.partner, as_ratio), highest.bounds(z, as_ratio)
        is_alone = highest.is_highest & (np.bincount(family, is_large & ~np.isnan(own.value))[family] < 2)
        estimate, lower, upper = np.where(is_alone, np.nan, [contrast.value, *bounds])
        names, off = np.array(name_of_highest(sample, highest).to_list(), object), np.zeros(family.max() + 1)
        np.maximum.at(off, family, _pooling_error(own))
        notes = [
            undefined(is_alone, "Undefined: there is no other segment to compare it with."),
            Note(highest.is_highest & ~is_alone, "The highest." if sign > 0 else "The lowest."),
            Note(
                ~highest.is_highest & (highest.partner >= 0),
                say("Against {name!r}, the best-served segment.", name=names),
            ),
            above_the_highest(np.where(is_large, estimate - as_ratio, 0)),
            *contrast.estimate.notes(),
            *only(contrast.estimate.form.notes(contrast, lower), ~is_alone),
            # A segment that is estimated from the others' labels may in truth be the highest.
            Note(np.bincount(family, own.estimate.noted("borrowed") & is_large)[family] > 0, None, "borrowed"),
        ]
        shown = (estimate, lower, upper) if as_ratio else (0 - estimate, 0 - upper, 0 - lower)
        pooling_error = np.nan_to_num(2 * off[family] / (contrast.spread.parts[1].value if as_ratio else 1))
        return dict(zip(("estimate", "lower", "upper"), shown, strict=True)) | {
            "pooling error": pooling_error,
            "note": notes,
        }


def _value(z: Floats, inference: Inference) -> dict[str, Any]:
    return {"estimate": inference.value, "pooling error": _pooling_error(inference), **interval_of(inference, z)}


def _pooling_error(inference: Inference) -> Floats:
    known = inference.estimate.pooling_error
    return known() if known else np.zeros_like(inference.value)


def _pools_folds(rule: Rule) -> bool:
    """A count is a total, not a mean over the folds. Segments are compared on pooled rows, as in `gaps`."""
    return rule.kind in _TO_HIGHEST or definition_of(rule.metric) in map(definition_of, COUNTS.values())


def _pooled(data: Dataset, sample: Sample, base: Sample | None) -> tuple[Dataset, Sample, Sample | None]:
    pooled = replace(data, by=[key for key in data.by if key not in data.design.folds])
    return pooled, pooled.sample(sample.model, sample.slice), base and pooled.sample(base.model, base.slice)


def verdict_of(rule: Rule, confident: bool) -> pl.Expr:
    """From the columns `estimate`, `lower`, `upper` and `pooling error`, and from the kinds of the notes."""
    lower, upper = (pl.col("lower"), pl.col("upper")) if confident else (pl.col("estimate"), pl.col("estimate"))
    lower, upper = lower - pl.col("pooling error"), upper + pl.col("pooling error")
    # One bound can decide alone, as where the other is infinite.
    worst, best = (lower, upper) if rule.is_floor else (upper, lower)
    return (
        pl.when(has_note("biased") | (has_note("doubtful") & confident))
        .then(pl.lit("undecided"))
        # Other groups' labels cannot show that the model works in this one.
        .when(rule.holds(worst) & ~has_note("borrowed"))
        .then(pl.lit("pass"))
        .when(~rule.holds(best))
        .then(pl.lit("fail"))
        .otherwise(pl.lit("undecided"))
    )
