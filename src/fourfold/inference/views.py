"""The rows that a metric is measured on, where those are not simply the sample's. Every view keeps its groups."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.data.sample import ANSWERED, LABEL, Sample, floats
from fourfold.errors import Message, say
from fourfold.inference.notes import Note
from fourfold.inputs.design import Design
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.declaration import Metric, definition_of, own_options

# Where two models are paired, the rows that both of them answer.
BOTH_ANSWERED = pl.col("both answered")


def view_of(design: Design, sample: Sample, metric: Metric[...]) -> Sample:
    """Metrics that have the same view get the same object."""
    definition, has_abstentions = definition_of(metric), sample.has("answered")
    if definition.needs == "answers":
        answers = ANSWERED.cast(pl.Float64) if has_abstentions else pl.repeat(1.0, pl.len())
        return rescored(sample, answers, pl.Boolean())
    # Each table brings further columns of its own, so the memo must tell those apart.
    columns = sample.rows.columns
    if has_abstentions and is_on_answered_rows(design, metric):
        rows = BOTH_ANSWERED if sample.has("both answered") else ANSWERED
        whole = sample
        sample = whole.memo.recall(
            ("answered", *columns), lambda: whole.with_rows(whole.rows.filter(rows).drop("answered"))
        )
    return (
        _top_k(with_ranks(sample), own_options(metric)["k"])
        if definition.needs == "class scores"
        else counted_wrong(design, sample)
    )


def counted_wrong(design: Design, sample: Sample) -> Sample:
    """Where each row goes to one class, an abstention goes to none. It is a miss, and no false alarm of the others."""
    if not (sample.has("answered") and design.classes and design.classes.picks):
        return sample
    # A row without scores has a likeliest class only by default, so its threshold must not flag that one.
    unpicked = pl.when(ANSWERED).then("threshold").otherwise(math.inf).alias("threshold")
    return sample.memo.recall(
        ("unpicked", *sample.rows.columns),
        lambda: sample.with_rows(sample.rows.with_columns([unpicked] * sample.has("threshold")).drop("answered")),
    )


def is_on_answered_rows(design: Design, metric: Metric[...]) -> bool:
    definition = definition_of(metric)
    return definition.needs != "answers" and (design.abstain == "exclude" or definition.family != "threshold")


def why_no_view(design: Design, metric: Metric[...]) -> Message | None:
    if definition_of(metric).needs == "answers" and design.missing != "raise" and not design.abstain:
        return say("Undefined: rows without a score were dropped. To count them as refusals, pass {`abstain`}.")
    return needs_whole_rows(design) if definition_of(metric).needs == "class scores" else None


def needs_whole_rows(design: Design) -> Message | None:
    """For what reads all the classes of a row together."""
    if design.estimates_labels:
        return say("Cannot be estimated: it needs all the labels.")
    return say("Undefined: a tally does not keep the classes of a row together.") if design.is_tally else None


def on_answered_rows(sample: Sample) -> Note:
    """Says so, for each group in which the model abstains."""
    rows, who = (BOTH_ANSWERED, "both models answer") if sample.has("both answered") else (ANSWERED, "it answers")
    is_missed, share = (
        sample.per_group(each) for each in ((~rows).any(), sample.weighted(rows).sum() / sample.mass.sum())
    )
    return Note(is_missed > 0, say("From the rows that {}: {share:.1%} of all.", who, share=share), "omitted")


def rescored(sample: Sample, score: pl.Expr | pl.Series, dtype: pl.DataType | None = None) -> Sample:
    rows = sample.rows.with_columns(score=score).drop("answered", pl.selectors.starts_with("pooled "), strict=False)
    return replace(sample.with_rows(rows), scoring=Scoring.of("probability", dtype or pl.Float64()))


def with_ranks(sample: Sample) -> Sample:
    """With how many classes of each row score above its true one, and how many tie with that, itself included."""
    if sample.has("above"):
        return sample
    classes = int((sample.rows["unit"] == sample.rows["unit"][0]).sum())
    scores = floats(sample.rows["score"]).reshape(-1, classes)
    own = floats(sample.rows.filter(LABEL)["score"])[:, None]
    above, tied = (pl.Series(np.repeat(each.sum(axis=1), classes)) for each in (scores > own, scores == own))
    return sample.with_columns(above=above, tied=tied)


def _top_k(sample: Sample, k: int) -> Sample:
    return rescored(sample.with_rows(sample.rows.filter(LABEL)), ((k - pl.col("above")) / pl.col("tied")).clip(0, 1))
