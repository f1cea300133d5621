"""Expressions that are not metrics: the four counts, each row's outcome, and entropies."""

import math
from dataclasses import replace
from typing import Any, Unpack

import polars as pl

from fourfold.counts.cells import CELLS, cell_masks, cell_sums
from fourfold.errors import InputError, refusal, suggestion
from fourfold.inputs import rules
from fourfold.inputs.columns import Column, as_expr, name_of
from fourfold.inputs.options import Missing
from fourfold.inputs.scoring import Direction, Scale
from fourfold.inputs.unstable import Typed, may_fail, with_types
from fourfold.metrics.declaration import ThresholdOptions
from fourfold.metrics.guard import Aggregation, Columns, guarded
from fourfold.metrics.loss import EPS, check_base

_OUTCOMES = pl.Enum([cell.upper() for cell in CELLS])


def _flagged(columns: Columns) -> pl.Expr:
    if not columns.scoring.can_flag:
        raise refusal('The four counts need a threshold, and {scale="raw"} has no default. Pass {`threshold=`}.')
    return columns.scoring.flagged(columns.score)


def confusion(label: Column, score: Column, **options: Unpack[ThresholdOptions]) -> pl.Expr:
    """How many rows are flagged rightly and wrongly?

    Args:
        label: The true class, as a name or an expression.
        score: The score, likewise.
        **options: Those of any threshold metric, such as `threshold` and `weight`. See `ff.recall`.

    Returns:
        An expression for a struct of `tp, fp, fn, tn`: Int64, or Float64 with `weight` or `value`.

    Examples:
        >>> pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.8, 0.2]}).select(ff.confusion("y", "p")).item()
        {'tp': 1, 'fp': 1, 'fn': 1, 'tn': 0}
    """
    known = sorted(ThresholdOptions.__optional_keys__)
    for option in options:
        if option not in known:
            raise InputError(f"confusion has no option {option!r}. {suggestion(option, known)}")

    def plan(columns: Columns) -> Aggregation:
        columns = columns.valued
        dtype = pl.Struct(dict.fromkeys(CELLS, pl.Int64() if columns.weight is None else pl.Float64()))
        sums = cell_sums(columns.label, _flagged(columns), columns.tallied)
        return Aggregation(sums, lambda groups: groups.select(CELLS).to_struct(), dtype)

    return guarded(label, score, options, {}, plan).alias("confusion")


def outcome(
    label: Column,
    score: Column,
    *,
    positive: rules.Positive | None = None,
    missing: Missing = "raise",
    scale: Scale = "probability",
    threshold: float | Column | None = None,
    inclusive: bool = True,
    direction: Direction = "higher",
) -> pl.Expr:
    """Is each row a true or a false positive, or a true or a false negative?

    Filters on a scan pass through it, so it checks the labels one batch at a time.

    Args:
        label: The true class, as a name or an expression.
        score: The score, likewise.
        positive: The positive label, unless it is True or 1.
        missing: With "drop", a row with a missing value gets null, and raises no error.
        scale: What the scores are: "probability", "logit" or "raw".
        threshold: A number or a column. By default it is 0.5, or 0 for logits.
        inclusive: Whether a score equal to the threshold is flagged.
        direction: Whether a "higher" or a "lower" score means positive.

    Returns:
        An expression for an Enum of TP, FP, FN and TN.

    Examples:
        >>> pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.8, 0.2]}).select(ff.outcome("y", "p"))["outcome"].to_list()
        ['TP', 'FP', 'FN']
    """

    def plan(columns: Columns) -> Aggregation:
        masks = cell_masks(columns.label, _flagged(columns))
        cell = pl.coalesce(pl.when(mask).then(pl.lit(name.upper(), _OUTCOMES)) for name, mask in masks.items())
        if columns.kept is not None:
            cell = pl.when(columns.kept).then(cell)
        return Aggregation({"cell": cell}, lambda rows: rows["cell"], _OUTCOMES, is_rowwise=True)

    options: dict[str, Any] = {"positive": positive, "missing": missing, "scale": scale, "inclusive": inclusive}
    return guarded(label, score, options | {"threshold": threshold, "direction": direction}, {}, plan).alias("outcome")


def entropy(p: Column, base: float = math.e) -> pl.Expr:
    """How unsure is the model of each row?

    Args:
        p: The probability of a yes-or-no event. A missing one gives null.
        base: Of the logarithm; 2 gives bits.

    Returns:
        An expression with a value for each row.

    Examples:
        >>> pl.DataFrame({"p": [0.5, 1.0]}).select(ff.entropy("p", base=2))["entropy"].to_list()
        [1.0, 0.0]
    """
    chance = _probability(p, "p")
    return _surprise(chance, chance, 1 - chance, base).alias("entropy")


def cross_entropy(p: Column, q: Column, base: float = math.e, *, positive: rules.Positive | None = None) -> pl.Expr:
    """How wrong is the model in each row? The mean of this is the log loss.

    Args:
        p: The label, which may be a soft one between 0 and 1.
        q: The predicted probability, which is clipped as in `log_loss`.
        base: Of the logarithm; 2 gives bits.
        positive: With it, `p` holds classes, and `q` is the probability of this one.

    Returns:
        An expression with a value for each row.

    Examples:
        >>> pl.DataFrame({"y": [1, 0], "q": [0.5, 0.75]}).select(ff.cross_entropy("y", "q", 2)).to_series().to_list()
        [1.0, 2.0]
    """
    predicted = _probability(q, "q").clip(EPS, 1 - EPS)

    def is_positive(typed: list[Typed]) -> pl.Expr:
        ((values, dtype),) = typed
        role = rules.role_of("label", name_of(p), dtype, True, positive)
        return pl.when(~role.is_missing(values)).then(role.value(values)).cast(pl.Float64)

    chance = _probability(p, "p") if positive is None else with_types([as_expr(p, "p")], is_positive)
    return _surprise(chance, predicted, 1 - predicted, base).alias("cross_entropy")


def _surprise(chance: pl.Expr, of_yes: pl.Expr, of_no: pl.Expr, base: float) -> pl.Expr:
    def term(weight: pl.Expr, probability: pl.Expr) -> pl.Expr:
        return pl.when(probability == 0).then(0.0).otherwise(weight * probability.log())

    return (term(chance, of_yes) + term(1 - chance, of_no)).abs() / math.log(check_base("base", base))


def _probability(column: Column, argument: str) -> pl.Expr:
    def checked(values: pl.Series) -> pl.Series:
        rule = replace(rules.PROBABILITY, fix="For a logit pass ff.sigmoid(...).")
        role = replace(rules.role_of("column", name_of(column), values.dtype, drop=True), rules=(rule,))
        values = values.cast(pl.Float64).fill_nan(None)
        role.judge({"low": values.min(), "high": values.max()})
        return values.clip(0, 1)

    return may_fail(as_expr(column, argument).map_batches(checked, pl.Float64, is_elementwise=True))
