"""What an evaluation says of itself. Nothing here reads a row."""

from collections.abc import Iterator

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.display.grid import Grid
from fourfold.display.numbers import flagged_when, in_words, percent
from fourfold.display.text import visible
from fourfold.inputs.design import Feature
from fourfold.metrics.catalog import BUILT_IN
from fourfold.tables.requests import usable


def described(data: Dataset) -> Grid:
    return Grid(["Evaluation", ""], list(_facts(data)), [False, False])


def _facts(data: Dataset) -> Iterator[tuple[str, str]]:
    spec, design, frame = data.spec, data.design, data.source.frame

    def names(*columns: str) -> str:
        return in_words([visible(name) for each in columns if (name := spec.name(each))] or [""])

    if design.is_tally:
        yield "rows", "merged from tallies" + (f", pooled to {design.digits} digits" if design.digits else "")
    else:
        yield "rows", f"{frame.height:,}" if isinstance(frame, pl.DataFrame) else "lazy, so not read yet"
    yield "label", names("label") or "none"
    yield "models", f"named in {names('model')}" if design.is_long else in_words(list(map(visible, spec.scores)))
    # Long data names its models in the rows, so only those that have a setting of their own are known.
    named = [*spec.named_models[1:], *(spec.threshold if isinstance(spec.threshold, dict) else ())]
    models = [*named, *["others"] * (not isinstance(spec.threshold, dict))] if design.is_long else list(spec.scores)
    yield "flagged when", flagged_when(spec, models)
    modes = {
        "classes": design.classes and in_words(list(map(visible, design.classes.names))),
        "multilabel": design.classes and design.classes.is_multilabel and "yes",
        "positive": spec.positive is not None and visible(str(spec.positive)),
        "scale": spec.scale != "probability" and str(spec.scale),
        "by": names(*spec.own_by),
        "slices": spec.slices and in_words(list(map(visible, spec.slices))),
        "fold": names(*design.folds),
        **{role: names(role) for role in ("weight", "cluster", "proxy")},
        "frequency": not design.is_tally and names("count"),
        "prevalence": design.prevalence and percent(design.prevalence),
        "missing": design.missing != "raise" and design.missing,
        "abstain": design.abstain,
        "level": spec.level != 0.95 and f"{spec.level:g}",
    }
    yield from ((name, value) for name, value in modes.items() if isinstance(value, str) and value)


def questions(data: Dataset) -> Grid:
    """Those that these columns can answer, each with its call."""
    spec, design = data.spec, data.design

    def can(metric: str) -> bool:
        return any(usable([BUILT_IN[metric]], scoring) for scoring in spec.scorings)

    has_rivals = (design.is_long or len(spec.scores) > 1) and design.allows(Feature.PAIRING)
    asked = [
        (True, "How good is it?", "summary(), metrics()"),
        (True, "What is wrong with it?", 'report("report.html")'),
        (can("accuracy"), "What does it get right and wrong?", "confusion(), plot.confusion()"),
        (can("roc_auc"), "How well does it rank?", "plot.roc(), plot.pr(), gains_table(), top_k(100)"),
        (can("roc_auc"), "Which threshold?", 'sweep(), choose_threshold(require="recall >= 0.8")'),
        (can("brier"), "Can its probabilities be believed?", "calibration(), plot.calibration(), calibrator()"),
        (has_rivals, "Which model is better?", "compare(), leaderboard()"),
        (spec.slices, "Who is served worse?", "gaps(), fairness(), plot.segments()"),
        (design.has_labels, "Where does it fail?", "weak_slices(columns)"),
        (spec.own_by, "What changed, or differs between groups?", "changes(), drift(), pool(over=column)"),
        (True, "May it ship?", "check(rules), require(rules)"),
    ]
    return Grid(["Question", "Method"], [row for applies, *row in asked if applies], [False, False])
