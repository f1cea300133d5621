"""The two ways to make an `Evaluation`: from rows, and from tallies."""

# As text, annotations keep their short names in help().
from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypeAlias, TypedDict, Unpack, overload

import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.evaluation import Evaluation
from fourfold.inputs.arrays import Array, Arrays, is_array, tabled
from fourfold.inputs.classes import has_classes
from fourfold.inputs.columns import Classes, Column
from fourfold.inputs.models import Directions, Scales
from fourfold.inputs.options import Abstain, MissingOrEstimate, number
from fourfold.inputs.rules import Positive
from fourfold.inputs.source import Source
from fourfold.inputs.spec import COLUMN_ARGUMENTS, Slices, Spec, Thresholds

Tally: TypeAlias = pl.DataFrame | pl.LazyFrame | str | PathLike[str]
Labels: TypeAlias = Column | Mapping[Any, Column]
Scores: TypeAlias = Column | Sequence[Column] | Classes | Mapping[str, Column | Classes]
ArrayScores: TypeAlias = Array | Classes | Mapping[str, Array | Classes]
Values: TypeAlias = Column | Array | None
Keys: TypeAlias = Column | Sequence[Column] | Arrays


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


Table: TypeAlias = pl.DataFrame | ArrowStream | PandasFrame | Mapping[str, Any]


class _Options(TypedDict, total=False):
    positive: Positive | None
    scale: Scales
    inclusive: bool
    missing: MissingOrEstimate
    prevalence: float | None
    level: float
    direction: Directions
    abstain: Abstain | None


class _Settings(_Options, total=False):
    by: Column | Sequence[Column]
    slices: Slices
    threshold: Thresholds | None
    weight: Column | None
    frequency: Column | None
    cluster: Column | None
    model: Column | None
    row_id: Column | Sequence[Column] | None
    proxy: Column | None
    fold: Column | Sequence[Column]


class _ArraySettings(_Options, total=False):
    by: Arrays
    slices: Arrays
    threshold: float | Array | Mapping[Any, float] | pl.DataFrame | None
    weight: Array | None
    frequency: Array | None
    cluster: Array | None
    model: Array | None
    row_id: Arrays | None
    proxy: Array | None
    fold: Arrays


@overload
def evaluate(
    data: pl.LazyFrame, *, label: Labels | None = None, score: Scores, **settings: Unpack[_Settings]
) -> Evaluation[pl.LazyFrame]: ...
@overload
def evaluate(
    data: Table, *, label: Labels | None = None, score: Scores, **settings: Unpack[_Settings]
) -> Evaluation[pl.DataFrame]: ...
@overload
def evaluate(
    *, label: Array | Mapping[Any, Array] | None = None, score: ArrayScores, **settings: Unpack[_ArraySettings]
) -> Evaluation[pl.DataFrame]: ...
def evaluate(
    data: pl.LazyFrame | Table | None = None,
    *,
    label: Labels | Array | Mapping[Any, Array] | None = None,
    score: Scores | ArrayScores,
    by: Keys = (),
    slices: Slices | Arrays = (),
    positive: Positive | None = None,
    scale: Scales = "probability",
    threshold: Thresholds | Array | None = None,
    inclusive: bool = True,
    weight: Values = None,
    frequency: Values = None,
    cluster: Values = None,
    model: Values = None,
    row_id: Keys | None = None,
    missing: MissingOrEstimate = "raise",
    level: float = 0.95,
    direction: Directions = "higher",
    fold: Keys = (),
    prevalence: float | None = None,
    proxy: Values = None,
    abstain: Abstain | None = None,
) -> Evaluation[Any]:
    """Name the columns once, then ask for tables, charts and a report.

    The columns in use are copied, so an array can be refilled afterwards. Of a pandas, Arrow or DuckDB table, a column
    that is first named later, as in `weak_slices`, is read then. That fails if the table has changed or its connection
    is closed; to avoid it, evaluate `relation.pl()`.

    Args:
        data: A Polars DataFrame or LazyFrame, a pandas DataFrame, an Arrow table, a DuckDB relation or a dict of
            arrays. Without it, each column is an array, and `score`, `by` and `slices` may map names to arrays. Arrays
            pair by position, and pandas objects whose indexes differ are an error.
        label: The true class. Like every column argument, a name or an expression. Where a row can have several
            classes, a list of them, or a mapping from class to a column of 0 and 1. Without it, only what needs no
            label works: `flag_rate`, its gaps, demographic parity and `drift`.
        score: One column, several, a selector, or a mapping from model name to column. For more than two classes,
            `ff.classes(...)` in place of a column.
        by: Columns that split every result, as in `group_by`.
        slices: Columns, or tuples of them to cross, whose segments are shown beside the whole.
        positive: The positive label, unless it is True or 1.
        scale: What the scores are: "probability", "logit", or "raw" for any finite number; or a mapping by model.
        threshold: A number, a column, a mapping by model or class, or the frame from `choose_threshold`. By default it
            is 0.5, or 0 for logits.
        inclusive: Whether a score equal to the threshold is flagged.
        weight: A sampling or importance weight.
        frequency: How many identical rows each row stands for.
        cluster: Marks rows that are not independent, such as one patient's. Changes only intervals and p-values.
        model: In long data, the column that names the model.
        row_id: One column or several that name each row. It pairs the models' rows in long data, where it must be
            unique within a model, `by` group and fold. In any data, an id that recurs draws a warning.
        missing: Whether a missing label, score or weight raises an error or drops its row. With "estimate", a row that
            lacks only its label stays, and counts by the chance that labelled rows of its score are positive.
        level: The confidence level of every interval.
        direction: Whether a "higher" or a "lower" score means positive; or a mapping by model. Thresholds stay in the
            score's units.
        fold: The fold of a cross-validation; if it was repeated, the repeat and then the fold. `metrics`, `compare` and
            `check` then give the mean over folds.
        prevalence: If the classes were sampled apart, the share of positives in the population. Results are then that
            population's, and intervals take the class sizes as fixed.
        proxy: With `missing="estimate"`, a cheap label that every row has, such as an LLM's verdict or grade. It
            narrows the intervals as far as it agrees with the true labels, and is never taken for them. A null is a
            value of its own.
        abstain: A missing score is then the model's refusal to answer. With "exclude" a model is measured on what it
            answers, and with "wrong" a refusal counts as the wrong decision. `coverage` is the share answered.

    Returns:
        An `Evaluation`. If `data` is a LazyFrame, so are its tables.

    Examples:
        >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb", slices="sex")
        >>> ev
        Evaluation
        rows          16,281
        label         income_over_50k
        models        p_hgb
        flagged when  score ≥ 0.5
        slices        sex
        >>> ff.evaluate(label=[0, 0, 1, 1], score=[0.1, 0.4, 0.35, 0.8]).metrics("roc_auc")["estimate"].item()
        0.75
    """
    given = dict(locals())
    if data is None:
        given |= {"label": Classes(label)} if has_classes(score) and label is not None else {}
        data, columns = tabled({name: given[name] for name in COLUMN_ARGUMENTS if _is_column(name, given[name])})
        given |= columns
    used = [given[name] for name in COLUMN_ARGUMENTS]
    source = Source.of(data, used).snapshot(list(data) if isinstance(data, Mapping) else used)
    return Evaluation(Dataset.of(Spec.of(source.frame.lazy(), given), source))


def _is_column(argument: str, value: object) -> bool:
    if argument == "threshold":
        return is_array(value) and not isinstance(value, pl.DataFrame)
    is_empty = isinstance(value, list | tuple) and not value and argument != "label"
    return argument == "score" or not (value is None or is_empty)


def from_tally(
    tallies: Tally | Iterable[Tally], *, level: float = 0.95, prevalence: float | None = None
) -> Evaluation[pl.DataFrame]:
    """Evaluate rows that `ff.tally` has reduced, such as those of many days.

    Args:
        tallies: One tally or several, as frames or paths of Parquet files. Their settings must agree.
        level: The confidence level of every interval.
        prevalence: Replaces the one that they were made with, if any.

    Returns:
        An `Evaluation` of all their rows. What needs the rows themselves, such as `compare`, is refused.

    Examples:
        >>> tally = ff.tally(ff.example("spam"), label="is_spam", score="pred")
        >>> ff.from_tally(tally).confusion().select("tp", "fp").row(0)
        (1040, 114)
    """
    from fourfold.tallies.cells import dataset_of
    from fourfold.tallies.stored import opened

    cells, settings = opened(tallies)
    settings |= {} if prevalence is None else {"prevalence": number("prevalence", prevalence, 0, 1)}
    return Evaluation(dataset_of(cells, settings, number("level", level, 0, 1)))
