"""Check what was asked for, and build the sections that apply."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fourfold.charts.palette import DRAWN_MODELS
from fourfold.charts.text import visible
from fourfold.counts.order import placed
from fourfold.data.dataset import Dataset
from fourfold.errors import InputError, Wording, refusal, say, suggestion
from fourfold.inputs.models import key_text, require_model
from fourfold.inputs.stacking import class_text
from fourfold.metrics.catalog import Metrics, Rules, parse_rules
from fourfold.metrics.declaration import column_options
from fourfold.report.brief import Brief
from fourfold.report.bundle import vega_bundle
from fourfold.report.document import Report
from fourfold.report.page import render
from fourfold.report.section import Section
from fourfold.report.sections import (
    calibration,
    centres,
    classes,
    explorer,
    folds,
    methods,
    models,
    ranking,
    subgroups,
    summary,
    trend,
)
from fourfold.report.verdicts import judged
from fourfold.tables.comparison import require_pairs
from fourfold.tables.curves import ranked_samples
from fourfold.tables.requests import chosen_metrics

SECTIONS: list[type[Section]] = [
    summary.Summary,
    classes.Classes,
    classes.Focus,
    explorer.Explorer,
    ranking.Ranking,
    calibration.Calibration,
    models.Models,
    folds.Folds,
    subgroups.Subgroups,
    centres.Centres,
    trend.Trend,
    methods.Methods,
]


def build_report(
    data: Dataset,
    *,
    title: str | None = None,
    metrics: Metrics | None = None,
    rules: Rules = (),
    reference: str | None = None,
    against: Mapping[Any, object] | None = None,
    baseline: str | None = None,
    min_rows: int = 0,
    focus: object = None,
) -> Report:
    if title is not None and not isinstance(title, str):
        raise InputError(f"`title` must be text, not {title!r}.")
    named = _named_class(data, focus)
    vega_bundle()
    brief = briefed(data, metrics, rules, reference, against, baseline, min_rows)
    usual = f"Predictions of {visible(label)}" if (label := data.spec.name("label")) else "Predictions without labels"
    return render(title or usual, brief, sections_of(brief, named))


def briefed(
    data: Dataset,
    metrics: Metrics | None = None,
    rules: Rules = (),
    reference: str | None = None,
    against: object = None,
    baseline: str | None = None,
    min_rows: int = 0,
) -> Brief:
    chosen, parsed = chosen_metrics(data, metrics), parse_rules(rules)
    bounded = [rule.metric for rule in parsed]
    if (reference, baseline) != (None, None):
        require_pairs(data, reference)
    named = _named_segments(data, against)
    data = data.in_memory([list(column_options(metric).values()) for metric in (*chosen, *bounded)])
    if data.design.estimates_labels and not data.rows.table["label"].count():
        return briefed(data.without_labels(), metrics, rules, reference, against, baseline, min_rows)
    DRAWN_MODELS.enforce(len(data.models))
    data = replace(data, spec=replace(data.spec, wording=Wording("page")))
    reference = None if reference is None else require_model(reference, "reference", data.models)
    verdicts = judged(data, rules, reference, baseline, min_rows) if parsed else None
    if baseline is not None:
        reference = require_model(baseline, "baseline", data.models)
    return Brief(data, None if metrics is None else chosen, reference, verdicts, named, bounded)


def _named_segments(data: Dataset, against: object) -> dict[str, str]:
    if against is not None and not isinstance(against, Mapping):
        raise refusal('{`against`} maps a slice to one of its segments, as in {{"sex": "Male"}}; not {!r}.', against)
    named = {key_text(name): key_text(segment) for name, segment in (against or {}).items()}
    for name in named.keys() - data.spec.slices.keys():
        fix = suggestion(name, data.spec.slices) if data.spec.slices else say("Name it in {`slices`} too.")
        raise refusal("{`against`} names {!r}, which is not a slice. {}", name, fix)
    return named


def _named_class(data: Dataset, focus: object) -> str | None:
    classes = data.design.classes
    if focus is not None and classes is None:
        raise refusal("{`focus`} names one of several classes, and needs {`ff.classes`} as the score.")
    if focus is not None and classes and class_text(focus) not in classes.names:
        raise refusal("{`focus`} names {!r}, which is not a class. {}", focus, suggestion(str(focus), classes.names))
    return None if focus is None else class_text(focus)


def _focused(brief: Brief, name: str | None) -> Brief:
    data = brief.data.of_class(brief.ranked_classes(brief.best)["class"][0] if name is None else name)
    focused = Brief(
        data, brief.metrics if brief.has_own_metrics else None, against=brief.against, bounded=brief.metrics
    )
    focused.best = brief.best
    return focused


def sections_of(brief: Brief, focus: str | None = None) -> list[Section]:
    binary = _focused(brief, focus) if brief.has_classes else brief
    # The dataset's memo has no lock, so two sections could both sort a model.
    if binary.data.sliced or len(binary.models) > 1:
        for sample in ranked_samples(binary.overall):
            placed(sample)
    briefs = {kind: brief if kind.takes_all_classes else binary for kind in SECTIONS}
    kinds = sorted(SECTIONS[:-1], key=lambda kind: briefs[kind] is not brief) + SECTIONS[-1:]
    return brief.overlapped(*(partial(kind, briefs[kind]) for kind in kinds if kind.applies(briefs[kind])))
