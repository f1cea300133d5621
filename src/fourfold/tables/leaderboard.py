"""The models in order, and which of them may be the best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.sample import Floats, Mask, Memo, Sample
from fourfold.errors import refusal
from fourfold.inference.combining.best import Contest, contests, pairwise_contests
from fourfold.inference.core.distributions import two_sided
from fourfold.inference.core.methods import ANALYTIC_OR_BOOTSTRAP
from fourfold.inference.notes import Note, any_applies, of_kind
from fourfold.inference.views import is_on_answered_rows
from fourfold.metrics.declaration import Metric, higher_is_better
from fourfold.tables.columns import NOTE, SUBJECT, ColumnKind, numbers
from fourfold.tables.comparison import paired_samples, require_pairs
from fourfold.tables.estimates import described
from fourfold.tables.measured import Measured, measured
from fourfold.tables.requests import chosen_metrics, per_group
from fourfold.tables.table import Frame, Results, Table, run

_STANDINGS = ("behind", "behind_lower", "behind_upper")
_COLUMNS = {
    "metric": SUBJECT,
    **numbers("estimate", "lower", "upper"),
    "rank": ColumnKind(pl.Int64()),
    **numbers(*_STANDINGS),
    "may_be_best": ColumnKind(pl.Boolean()),
    "note": NOTE,
}
_UNDECIDED = "No model is ruled out, since not every estimate here can be trusted."


def leaderboard_table(data: Dataset, asked: object) -> Frame:
    require_pairs(data, None)
    metric = ranked_by(data, asked)

    def compute(data: Dataset) -> Results:
        if data.design.is_long:
            # It refuses models whose rows differ.
            paired_samples(data, None)
        for name in data.slices:
            samples = [_with_positions(data.sample(model, name)) for model in data.models]
            each_model = (measured(data, sample, [metric], ANALYTIC_OR_BOOTSTRAP) for sample in samples)
            is_pairwise = data.design.abstain and is_on_answered_rows(data.design, metric)
            pairs = _pairs(data, samples, metric) if is_pairwise else {}
            for part, models in enumerate(zip(*each_model, strict=True)):
                yield from _standings(data, models, {pair: found[part] for pair, found in pairs.items()})

    table = Table(
        columns=_COLUMNS,
        labels="estimated",
        folds="mean",
        classes="averaged",
        needs=None,
        compute=compute,
        metrics=[metric],
    )
    found = run(table, data)
    names = found.collect_schema().names()
    # The keys are taken by position, since Polars would take a name such as `*` for a pattern.
    keys = pl.struct(pl.nth(place).alias(str(place)) for place in range(1, names.index("metric") + 1))
    return found.sort(pl.int_range(pl.len()).min().over(keys), "rank", nulls_last=True, maintain_order=True)


def ranked_by(data: Dataset, asked: object) -> Metric[...]:
    """By default the AUC; or the accuracy if a model gives decisions, or if its refusals are to count against it."""
    has_scores = not any(scoring.is_decision for scoring in data.spec.scorings) and data.design.abstain != "wrong"
    (metric,) = chosen_metrics(data, [("roc_auc" if has_scores else "accuracy") if asked is None else asked])
    if higher_is_better(metric) is None:
        raise refusal("A leaderboard needs a metric in which higher, or lower, is better; not {}.", metric.name)
    return metric


def _with_positions(sample: Sample) -> Sample:
    """Every model has its rows in the same order, so a position names the same row in all."""
    position = pl.int_range(pl.len(), dtype=pl.UInt32)
    return replace(sample, rows=sample.rows.with_columns(position=position), memo=Memo())


def _pairs(data: Dataset, samples: Sequence[Sample], metric: Metric[...]) -> dict[tuple[int, int], list[Measured]]:
    """Where models abstain, each two are compared on the rows that both answer. So none wins by skipping hard rows."""
    return {
        (one, other): list(measured(data, samples[other], [metric], ANALYTIC_OR_BOOTSTRAP, samples[one]))
        for one, other in combinations(range(len(samples)), 2)
    }


def _standings(data: Dataset, models: Sequence[Measured], pairs: Mapping[tuple[int, int], Measured]) -> Results:
    rows: list[list[dict[str, Any]]] = [[] for _ in models]
    groups, z = models[0].sample.groups, two_sided(data.spec.level)
    for place, entries in enumerate(zip(*(each.entries for each in models), strict=True)):
        entered = [number for number, entry in enumerate(entries) if entry.inference]
        inferences = [each.inference for each in entries if each.inference]
        sign = 1 if higher_is_better(entries[0].metric) else -1
        own = {
            number: models[number].row(entries[number], described(z, inference))
            for number, inference in zip(entered, inferences, strict=True)
        }
        if pairs:
            gaps = {
                (entered.index(one), entered.index(other)): gap
                for (one, other), each in pairs.items()
                if (gap := each.entries[place].inference)
            }
            found = pairwise_contests(inferences, gaps, sign, data.spec.level)
        else:
            found = contests(inferences, sign, data.spec.level)
        notes = [note for row in own.values() for note in of_kind(row["note"], "biased", "borrowed", "doubtful")]
        is_undecided = any_applies(notes, groups)
        columns = _columns(found if inferences else (), len(entered), is_undecided)
        for number, entry in enumerate(entries):
            if number in own:
                standing = {name: values[entered.index(number)] for name, values in columns.items()}
                own[number] |= standing | {"note": [*own[number]["note"], Note(is_undecided, _UNDECIDED)]}
            rows[number].append(own.get(number, entry.excused))
    return ((each.sample, per_group(data, groups, own)) for each, own in zip(models, rows, strict=True))


def _columns(found: Iterable[tuple[Mask, Contest]], models: int, is_undecided: Mask) -> dict[str, Floats]:
    """Each has a row for each model and a column for each group."""
    columns = {name: np.full((models, len(is_undecided)), np.nan) for name in ("rank", *_STANDINGS, "may_be_best")}
    for group, (used, contest) in enumerate(found):
        if used.any():
            standings = contest.standings()
            behind = np.nan_to_num(standings["behind"], nan=np.inf, posinf=np.inf, neginf=-np.inf).round(12)
            standings["rank"] = 1.0 + (behind < behind[:, None]).sum(axis=1)
            if is_undecided[group]:
                standings |= {
                    "behind_lower": behind * np.nan,
                    "behind_upper": behind * np.nan,
                    "may_be_best": np.ones_like(behind),
                }
            for name, values in standings.items():
                columns[name][used, group] = values + 0.0
    return columns
