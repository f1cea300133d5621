"""Signs that the task was misread. They change no number, and sound data shows none."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.data.dropped import CAUSES, Dropped
from fourfold.data.pairs import ClassScores, auc_of_pairs
from fourfold.data.sample import LABEL, SCORE, Floats, Sample, floats
from fourfold.errors import Message, say
from fourfold.inputs.rules import ArrayName, Positive, spelled
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Spec

# A few rows are enough to refute a claim about every row.
_PEEKED_ROWS = 4_000
_READ = pl.selectors.by_name("label", "score", "count", "mass", "square", "cluster", require_all=False)
_NEGATIVE = re.compile(r"-[0-9]+")
_MISPAIRED = say('Check that each class has its own scores. If they are distances, pass {direction="lower"}.')


@dataclass(frozen=True)
class Suspicion:
    kind: Literal["label", "confidence", "backwards", "id", "dropped"]
    model: str
    claim: Message
    fix: Message


def suspicions(spec: Spec, tables: Mapping[str, pl.DataFrame]) -> Iterator[Suspicion]:
    for model, rows in tables.items() if spec.design.has_labels and not spec.is_top_label else ():
        scoring, column = (
            spec.scoring(model),
            spec.inputs["score 0" if spec.design.is_long else spec.scores[model]].name,
        )
        scored = Sample(rows, 1, scoring)
        whole = scored.with_rows(rows.select(_READ).drop_nulls("label")) if scored.lacks_labels else scored
        if whole.rows.is_empty():
            continue
        peek = whole.with_rows(whole.rows.head(_PEEKED_ROWS))
        yield from _ignored_classes(spec, model, scored)
        if _is_a_code(peek) and _is_a_code(whole) and _parts_the_classes(whole, spec.design.copies):
            fix = say("Check that {`score`} names the predictions, and that they were made without the label.")
            yield Suspicion("label", model, say("The score {!r} equals the label in every row.", model), fix)
        elif (
            not spec.design.classes and _is_over_half(peek) and _is_over_half(scored) and _has_too_few_positives(whole)
        ):
            yield Suspicion(
                "confidence",
                model,
                say("No score of {!r} is under 0.5.", model),
                _from_confidence(column, spec.positive),
            )
        elif _scores_positives_lower(whole) and _is_clearly_backwards(whole):
            claim = say("The model {!r} ranks clearly backwards.", model)
            yield Suspicion(
                "backwards",
                model,
                claim,
                _MISPAIRED if spec.design.classes else _turned_round(column, scoring, len(tables) > 1),
            )
    # With `cluster`, the user has said which rows belong together.
    if "row id" in spec.inputs and "cluster" not in spec.inputs:
        yield from _recurring_id(spec, tables)


def selective_dropping(model: str, dropped: Dropped, spec: Spec) -> Suspicion | None:
    causes = [cause for cause in CAUSES if dropped.depends_on(cause, dropped.groups.select("segment")).any()]
    if not causes:
        return None
    claim = say("Which rows were dropped depends on the {}, so the results of {!r} are biased.", causes[0], model)
    if causes[0] == "score" and spec.design.missing == "drop" and spec.design.has_labels:
        fix = say('If they lack a label, pass {missing="estimate"}. If they lack another value, fill it in.')
    else:
        fix = say("Fill in what they lack. For a missing score, give the one that the system would then act on.")
    return Suspicion("dropped", model, claim, fix)


def _ignored_classes(spec: Spec, model: str, sample: Sample) -> Iterator[Suspicion]:
    """PyTorch and Hugging Face mark the rows to ignore with a negative label, which no model predicts."""
    names = (
        spec.design.classes.names
        if spec.design.classes and sample.scoring.is_decision and "0" in spec.design.classes.names
        else ()
    )
    for name in filter(_NEGATIVE.fullmatch, names):
        if (own := sample.rows.filter(pl.col("class") == name)).height and not own["score"].max():
            claim = say("The label {} is never predicted by {!r}, and counts as a class.", name, model)
            column, opening = spec.inputs["label"].name, "If it marks rows to ignore, leave those out first: "
            is_array = isinstance(column, ArrayName)
            code = (
                "index each array with np.asarray(label) != {1}." if is_array else "data.filter(pl.col({0!r}) != {1})."
            )
            fix = say(opening + code, column, name).otherwise(command=opening + '--where "{0} <> {1}".')
            yield Suspicion("label", model, claim, fix)


def _scores_positives_lower(sample: Sample) -> bool:
    """On average. That takes one pass, and spares nearly every sound model a sort."""
    scores, mass = sample.weighted(SCORE), pl.len() if sample.is_plain else sample.mass.sum()
    positives = LABEL.sum() if sample.is_plain else sample.mass.filter(LABEL).sum()
    is_lower = scores.filter(LABEL).sum() / positives < scores.sum() / mass
    return bool(sample.collect(sample.rows.lazy().select(is_lower)).item())


def _ends(sample: Sample) -> tuple[Floats, Floats]:
    """The lowest and the highest score in each row, which may stand for several."""
    highest = "highest score" if sample.has("highest score") else "score"
    return floats(sample.rows["score"]), floats(sample.rows[highest])


def _is_a_code(sample: Sample) -> bool:
    """One whole number for each class. Two probabilities such as 0.2 and 0.8 are a model's own."""
    (lowest, highest), label = _ends(sample), sample.rows["label"].to_numpy()
    codes = lowest[np.where(label, label.argmax(), label.argmin())] if lowest[0].is_integer() else np.nan
    return bool(np.all((lowest == codes) & (highest == codes) & (lowest % 1 == 0)))


def _parts_the_classes(sample: Sample, copies: int) -> bool:
    fewest = tuning.FEWEST_MATCHING_DECISIONS if sample.scoring.is_decision else tuning.FEWEST_MATCHING_SCORES
    return bool(sample.rows.select(sample.count.sum() >= fewest * copies).item()) and _area(sample) > 0.999


def _is_over_half(sample: Sample) -> bool:
    scoring = sample.scoring
    return scoring.scale == "probability" and not scoring.is_decision and bool(_ends(sample)[0].min() >= 0.5)


def _has_too_few_positives(sample: Sample) -> bool:
    """Where positives are common, or only flagged rows were kept, sound scores are all high too."""
    (lowest, highest), mass, size = _ends(sample), _mass(sample), _independent_rows(sample, pl.lit(True))
    observed, predicted = (np.average(each, weights=mass) for each in (floats(sample.rows["label"]), lowest))
    margin = tuning.NOTABLE_SHORTFALL + tuning.CLEAR_DEVIATE * math.sqrt(max(predicted * (1 - predicted), 0) / size)
    is_short = 0 < observed <= max(0.5, predicted - margin)
    return bool(size >= tuning.FEWEST_MATCHING_SCORES and lowest.min() < highest.max() and is_short)


def _mass(sample: Sample) -> Floats:
    if sample.is_plain:
        return np.ones(sample.rows.height)
    mass = floats(sample.rows["mass" if sample.is_weighted else "count"])
    return np.asarray(mass / mass.max())


def _independent_rows(sample: Sample, among: pl.Expr) -> float:
    """Kish's size, and no more than the clusters."""
    size = (sample.mass.cast(pl.Float64).sum() ** 2 / sample.square.sum()).fill_nan(1).clip(1, sample.count.sum())
    size = size.clip(upper_bound=pl.col("cluster").n_unique()) if sample.has("cluster") else size
    return float(sample.rows.filter(among).select(size).item())


def _area(sample: Sample) -> float:
    """The AUC, or NaN with one class."""
    label, mass, (lowest, highest) = sample.rows["label"].to_numpy(), _mass(sample), _ends(sample)
    area = auc_of_pairs(*(ClassScores(lowest[own], highest[own], mass[own]) for own in (label, ~label)))
    return math.nan if area is None else area


def _is_clearly_backwards(sample: Sample) -> bool:
    if not (area := _area(sample)) < tuning.BACKWARDS_AUC:
        return False
    positives, negatives = (_independent_rows(sample, of_class) for of_class in (LABEL, ~LABEL))
    return area < 0.5 - tuning.CLEAR_DEVIATE * math.sqrt((positives + negatives + 1) / (12 * positives * negatives))


def _from_confidence(column: str, positive: Positive | None) -> Message:
    opening, flagging = "If it is the confidence in the predicted class, ", 1 if positive is None else positive
    python = "pass score=pl.when(pl.col('predicted') == {1!r}).then({0}).otherwise(1 - {0})."
    if isinstance(column, ArrayName):
        python = "pass score=np.where(np.asarray(predicted) == {1!r}, {0}, 1 - {0})."
    return say(opening + python, spelled(column), flagging, confidence=(column, flagging)).otherwise(
        command=opening + "pass {confidence:confidence}, with your own column for `predicted`.",
        page=opening + "take one minus it where that class is the negative one.",
    )


def _turned_round(column: str, scoring: Scoring, is_one_of_several: bool) -> Message:
    other = " If the other class is the positive one, name it with {`positive=`}."
    if scoring.is_decision:
        fix = say("If False flags a row, pass score=~{}." + other, spelled(column))
        return fix.otherwise(command="If false flags a row, pass --flagged false." + other)
    alone = " That turns every model; to turn this one alone, give one minus its score." * is_one_of_several
    if scoring.is_reversed:
        return say("If a higher score means positive, leave out {`direction`}." + alone + other)
    return say('If a lower score means positive, pass {direction="lower"}.' + alone + other)


def _recurring_id(spec: Spec, tables: Mapping[str, pl.DataFrame]) -> Iterator[Suspicion]:
    # Models that lie side by side share their ids.
    for model, rows in islice(tables.items(), None if spec.design.is_long else 1):
        # Rows that a lazy plan has merged no longer have ids.
        if "row id" not in rows.columns:
            return
        # A row is held out once in each repeat.
        once = rows.filter(pl.col("unit").is_first_distinct()) if spec.design.copies > 1 else rows
        ids = once.select(*spec.own_by, *spec.design.folds[:-1], "row id")
        if repeats := ids.height - ids.n_unique():
            name, example = spec.inputs["row id"].name, ids.filter(ids.is_duplicated())["row id"][0]
            claim = say("An id recurs in {:,} of the rows, such as {!r} in {!r}.", repeats, example, name)
            fix = say(
                "Remove the copies or, if such rows belong together, give that column as {`cluster`} too. "
                "If they are from a repeated cross-validation, give {`fold`} the repeat and then the fold."
            )
            yield Suspicion("id", model, claim, fix)
            return
