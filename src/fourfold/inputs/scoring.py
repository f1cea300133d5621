"""How to read a score: its scale, its direction, its precision, and which rows it flags.

Inside, a higher score always means positive. Where a lower one does, scores and thresholds are negated on their way in
and out, which loses no digit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast

import polars as pl

from fourfold.errors import refusal
from fourfold.inputs.columns import Column, as_expr, name_of
from fourfold.inputs.options import choice, flag, number
from fourfold.inputs.rules import role_of
from fourfold.inputs.unstable import Typed, with_types

Scale: TypeAlias = Literal["probability", "logit", "raw"]
Direction: TypeAlias = Literal["higher", "lower"]
Value = TypeVar("Value")
DEFAULT_THRESHOLDS: dict[str, float | None] = {"probability": 0.5, "logit": 0.0, "raw": None}


def sigmoid(logit: Column) -> pl.Expr:
    """Turn a logit into a probability.

    Args:
        logit: A name or an expression.

    Returns:
        An expression with a value for each row.

    Examples:
        >>> pl.DataFrame({"z": [0.0, 800.0]}).select(ff.sigmoid("z"))["z"].to_list()
        [0.5, 1.0]
    """

    def checked(typed: list[Typed]) -> pl.Expr:
        ((values, dtype),) = typed
        return expit(role_of("logit", name_of(logit), dtype).value(values))

    return with_types([as_expr(logit, "logit")], checked)


def expit(logit: pl.Expr) -> pl.Expr:
    return ((-logit).exp() + 1) ** -1.0


@dataclass(frozen=True, eq=False)
class Scoring:
    scale: Scale
    dtype: pl.DataType
    # One number for all rows, an expression that gives one for each, or none.
    threshold: float | pl.Expr | None
    inclusive: bool
    is_reversed: bool = False
    # Whether there are true classes to judge the scores by.
    has_labels: bool = True
    # Whether a row's scores for the other classes, which exclude this one, are at hand.
    has_rival_classes: bool = False

    @classmethod
    def of(cls, scale: Scale, dtype: pl.DataType, inclusive: object = True, direction: object = "higher") -> Self:
        choice("scale", scale, tuple(DEFAULT_THRESHOLDS))
        is_reversed = choice("direction", direction, ("higher", "lower")) == "lower"
        scale = "raw" if dtype == pl.Enum else scale
        usual = DEFAULT_THRESHOLDS[scale]
        return cls(scale, dtype, -usual if usual and is_reversed else usual, flag("inclusive", inclusive), is_reversed)

    def oriented(self, value: Value) -> Value:
        """From the user's units to those inside, or back: a number, a Series or any engine's expression."""
        return cast(Value, 0.0 - cast(Any, value)) if self.is_reversed else value

    def turned(self, score: Value) -> Value:
        """Likewise for a score. A decision flags where it is True, whichever way the scores beside it run."""
        return score if self.is_decision else self.oriented(score)

    def inside(self, score: Value) -> Value:
        """From a score that has passed its rules, as Float64."""
        return self.turned(cast(Any, score).clip(0.0, 1.0) if self.scale == "probability" else score)

    @property
    def is_decision(self) -> bool:
        return self.dtype == pl.Boolean

    @property
    def has_probabilities(self) -> bool:
        return self.scale != "raw" and not self.is_decision

    @property
    def can_flag(self) -> bool:
        return self.is_decision or self.threshold is not None

    def at(self, threshold: object, inclusive: object = None) -> Self:
        """With another threshold, or another side for a score that equals it. None changes nothing."""
        scoring = self if inclusive is None else replace(self, inclusive=flag("inclusive", inclusive))
        if threshold is None:
            return scoring
        return replace(scoring, threshold=threshold if isinstance(threshold, pl.Expr) else self.checked(threshold))

    def checked(self, threshold: object, argument: str = "threshold") -> float:
        """A threshold of the user's, in the units inside."""
        value = number(argument, threshold, ends="[]")
        if self.scale == "probability" and math.isfinite(value) and not 0 <= value <= 1:
            template = '{:option} must be a number in [0, 1], not {!r}. For other scores pass {scale="raw"}.'
            raise refusal(template, argument, threshold)
        return self.oriented(value)

    def rounded(self, values: Sequence[float] | pl.Series) -> pl.Series:
        """Round to the score's own float type, so that a Float32 0.7 meets a threshold of 0.7."""
        exact = pl.Series(values, dtype=pl.Float64)
        return exact.cast(self.dtype).cast(pl.Float64) if self.dtype in (pl.Float16, pl.Float32) else exact

    def flagged(self, score: pl.Expr) -> pl.Expr:
        if self.is_decision:
            return score > 0
        if self.threshold is None:
            return pl.lit(False)
        cut = self.threshold
        if not isinstance(cut, pl.Expr) and self.dtype != pl.Float64:
            cut = self.rounded([cut])[0]
        return score >= cut if self.inclusive else score > cut

    def probability(self, score: pl.Expr) -> pl.Expr:
        if self.scale == "raw":
            return pl.lit(None, pl.Float64)
        return expit(score) if self.scale == "logit" else self.on_scale(score)

    def on_scale(self, score: pl.Expr) -> pl.Expr:
        """The positive class's own probability, logit or raw score."""
        return 1 + score if self.is_reversed and self.scale == "probability" else score

    def score_of(self, probability: float) -> float:
        if self.scale == "logit":
            return math.log(probability / (1 - probability))
        # Rounded, it is the number that a user would type.
        return round(probability - 1, 15) if self.is_reversed else probability
