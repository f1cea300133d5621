"""Check what was asked for, and build the sections that apply."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fourfold.charts.palette import DRAWN_MODELS
from fourfold.counts.order import placed
from fourfold.data.dataset import Dataset
from fourfold.display.text import visible
from fourfold.errors import InputError, Wording, refusal, say, suggestion
from fourfold.inputs.models import key_text, require_model
from fourfold.inputs.options import whole
from fourfold.inputs.stacking import class_text
from fourfold.metrics.catalog import Metrics, Rules, parse_rules
from fourfold.metrics.declaration import column_options
from fourfold.progress import progress
from fourfold.report.brief import Brief, listening
from fourfold.report.bundle import vega_bundle
from fourfold.report.document import Report
from fourfold.report.page import render
from fourfold.report.request import POOLED_FOLDS, Request, by_columns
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


@progress("Building the report")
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
    time: object = None,
    centres: object = None,
    min_cell: int = 5,
) -> Report:
    if title is not None and not isinstance(title, str):
        raise InputError(f"`title` must be text, not {title!r}.")
    named = _named_class(data, focus)
    vega_bundle()
    brief = briefed(data, metrics, rules, reference, against, baseline, min_rows, time, centres, min_cell)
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
    time: object = None,
    centres: object = None,
    min_cell: int = 5,
) -> Brief:
    chosen, parsed, min_cell = chosen_metrics(data, metrics), parse_rules(rules), whole("min_cell", min_cell, 1)
    bounded = [rule.metric for rule in parsed]
    if (reference, baseline) != (None, None):
        require_pairs(data, reference)
    named = _named_segments(data, against)
    data = data.in_memory([list(column_options(metric).values()) for metric in (*chosen, *bounded)])
    if data.design.estimates_labels and not data.rows.table["label"].count():
        data = data.without_labels()
        chosen = chosen_metrics(data, metrics)
    DRAWN_MODELS.enforce(len(data.models))
    kinds = by_columns(data, time, centres)
    for key in kinds["folds"]:
        data.spec.wording.warn(say(POOLED_FOLDS, name=data.by_names[key]))
    data = replace(data, spec=replace(data.spec, wording=Wording("page")))
    reference = None if reference is None else require_model(reference, "reference", data.models)
    request = Request(
        metrics=None if metrics is None else chosen,
        bounded=bounded,
        verdicts=judged(data, rules, reference, baseline, min_rows, min_cell) if parsed else None,
        reference=reference if baseline is None else require_model(baseline, "baseline", data.models),
        against=named,
        time=kinds["time"],
        centres=kinds["centres"],
        folds=kinds["folds"],
        min_cell=min_cell,
    )
    return Brief(data, request)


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
    ranked = brief.ranked_classes(brief.best)["class"]
    request = replace(brief.request, bounded=brief.metrics, verdicts=None, reference=None)
    focused = Brief(brief.data.of_class(ranked[0] if name is None else name), request, brief)
    focused.best = brief.best
    return focused


def sections_of(brief: Brief, focus: str | None = None) -> list[Section]:
    # The comparison chooses the model that the other sections open with.
    built: dict[type[Section], Section] = {}
    if models.Models.applies(brief):
        built[models.Models] = comparison = models.Models(brief)
        brief.best = comparison.chosen
    binary = _focused(brief, focus) if brief.has_classes else brief
    # The dataset's memo has no lock, so two sections could both sort a model.
    if binary.data.sliced or len(binary.models) > 1:
        for sample in ranked_samples(listening(binary.overall)[0]):
            placed(sample)
    briefs = {kind: brief if kind.takes_all_classes else binary for kind in SECTIONS}
    kinds = sorted(SECTIONS[:-1], key=lambda kind: briefs[kind] is not brief) + SECTIONS[-1:]
    wanted = [kind for kind in kinds if kind.applies(briefs[kind]) and kind not in built]
    built |= dict(zip(wanted, brief.overlapped(*(partial(kind, briefs[kind]) for kind in wanted)), strict=True))
    return [built[kind] for kind in kinds if kind in built]
