"""A map from scores to calibrated probabilities, as plain numbers. docs/reference/formats.md gives its formulas."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

import numpy as np
import polars as pl

from fourfold.data.sample import Floats
from fourfold.errors import InputError, listing
from fourfold.inputs.arrays import Array, tabled
from fourfold.inputs.columns import Column, as_expr, entries
from fourfold.inputs.options import choice, number
from fourfold.inputs.rules import PROBABILITY
from fourfold.inputs.scoring import Scale, expit
from fourfold.inputs.unstable import edges_reached, with_types
from fourfold.metrics.loss import EPS
from fourfold.metrics.spline import spline_logit

VERSION, _MARKER = 1, "fourfold_calibrator"
# For each method, its parameters that are one number, and those that are lists of numbers.
_PARAMETERS = {
    "logistic": (("intercept", "slope"), ()),
    "smooth": (("sign", "low", "high"), ("knots", "coefficients")),
    "isotonic": ((), ("scores", "probabilities")),
    "temperature": (("temperature",), ()),
}


@dataclass(frozen=True)
class Calibrator:
    """Turns a model's scores into calibrated probabilities. Make one with `Evaluation.calibrator`.

    Keep it with `to_json`. Do not pickle the expression that it gives, which another version of Polars may misread.

    Attributes:
        method: How it was fitted.
        scale: The kind of score that it takes.
        parameters: The fitted numbers, by name.

    Examples:
        >>> halved = ff.Calibrator("logistic", "logit", {"intercept": 0.0, "slope": 0.5})
        >>> halved([0.0, 2.0]).round(3).tolist()
        [0.5, 0.731]
    """

    method: str
    # That of the scores which it takes.
    scale: Scale
    parameters: Mapping[str, Any]

    def __post_init__(self) -> None:
        singles, lists = _PARAMETERS[choice("method", self.method, tuple(_PARAMETERS))]
        choice("scale", self.scale, ("probability", "logit", "raw"))
        has_logit = self.scale == "probability" and self.method in ("logistic", "smooth")
        for name in (*singles, *("at_zero", "at_one") * has_logit):
            number(name, self.parameters.get(name), low=0 if name == "temperature" else -math.inf)
        if self.method == "temperature" and len(entries(self.parameters.get("classes"))) < 2:
            raise InputError("`classes` must name two classes or more.")
        columns = [[number(name, each) for each in entries(self.parameters.get(name)) or [None]] for name in lists]
        if columns and (len(columns[0]) != len(columns[1]) or sorted(columns[0]) != columns[0]):
            raise InputError(f"`{lists[0]}` must rise, and be as long as `{lists[1]}`.")

    @overload
    def __call__(self, scores: Column) -> pl.Expr: ...
    @overload
    def __call__(self, scores: Array) -> Any: ...
    def __call__(self, scores: Column | Array) -> Any:
        """Calibrate some scores. One that is missing or out of range gives NaN or null.

        Args:
            scores: An array, or a column's name or expression. With classes: a matrix, a column of lists, or a list
                with a column for each class, which gives a struct that `ff.classes` reads.

        Returns:
            An array for an array, and otherwise a Polars expression.

        Examples:
            >>> halved = ff.Calibrator("logistic", "logit", {"intercept": 0.0, "slope": 0.5})
            >>> pl.DataFrame({"z": [0.0]}).select(halved("z")).item()
            0.5
        """
        if isinstance(scores, str | pl.Expr):
            column = as_expr(scores, "scores")
            return with_types([column], lambda typed: self._of_column(*typed[0])).alias(column.meta.output_name())
        if (
            self.method == "temperature"
            and isinstance(scores, Sequence)
            and all(isinstance(each, str | pl.Expr) for each in scores)
        ):
            return self._of_classes([as_expr(each, "scores") for each in scores])
        table, _ = tabled({"scores": scores}, several=())
        return table.select(self("scores")).to_series().to_numpy()

    def _of_column(self, column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if self.method == "temperature":
            count = len(self.parameters["classes"])
            if not dtype.is_nested():
                raise InputError(f"This calibrator takes a score for each of {count} classes, and not one number.")
            return self._tempered(column.cast(pl.Array(pl.Float64, count)))
        if ratings := self.parameters.get("ratings"):
            column = column.cast(pl.String).replace_strict(ratings, default=None, return_dtype=pl.Float64)
        score = column.cast(pl.Float64)
        is_valid = ~PROBABILITY.offends(score) if self.scale == "probability" else score.is_finite()
        # No later log loss may be infinite for a probability that only rounding made certain.
        return pl.when(is_valid).then(self._chance(score).clip(EPS, 1 - EPS))

    def _of_classes(self, columns: Sequence[pl.Expr]) -> pl.Expr:
        if len(columns) != len(names := self.parameters["classes"]):
            raise InputError(f"This calibrator takes a column for each of the classes {listing(names)}, in that order.")
        tempered = self._tempered(pl.concat_arr(each.cast(pl.Float64) for each in columns))
        return tempered.arr.to_struct(names).alias("calibrated")

    def _tempered(self, scores: pl.Expr) -> pl.Expr:
        """The softmax of each row's array. It is null throughout if any entry is."""
        score = pl.element().fill_null(math.nan)
        logit = (score if self.scale == "logit" else score.log()) / self.parameters["temperature"]
        weight = (logit - logit.max()).exp()
        return scores.arr.eval((weight / weight.sum()).fill_nan(None))

    def _chance(self, score: pl.Expr) -> pl.Expr:
        own = self.parameters
        if self.method == "isotonic":
            return _interpolated(score, np.array(own["scores"], np.float64), np.array(own["probabilities"], np.float64))
        x = score.log() - (-score).log1p() if self.scale == "probability" else score
        if self.method == "logistic":
            chance = expit(own["intercept"] + own["slope"] * x)
        else:
            chance = expit(
                spline_logit((own["sign"] * x).clip(own["low"], own["high"]), own["knots"], own["coefficients"])
            )
        if self.scale != "probability":
            return chance
        return pl.when(score <= 0).then(own["at_zero"]).when(score >= 1).then(own["at_one"]).otherwise(chance)

    def to_json(self) -> str:
        """Store the calibrator, so that a service can apply it with or without fourfold.

        Returns:
            JSON text with a format version, which every later release reads.

        Examples:
            >>> halved = ff.Calibrator("logistic", "logit", {"intercept": 0.0, "slope": 0.5})
            >>> print(halved.to_json())
            {
             "fourfold_calibrator": 1,
             "method": "logistic",
             "scale": "logit",
             "intercept": 0.0,
             "slope": 0.5
            }
        """
        return json.dumps({_MARKER: VERSION, "method": self.method, "scale": self.scale, **self.parameters}, indent=1)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Open a stored calibrator.

        Args:
            text: What `to_json` gave, and not the path of a file.

        Returns:
            The calibrator. An unknown format version is an error.

        Examples:
            >>> halved = ff.Calibrator("logistic", "logit", {"intercept": 0.0, "slope": 0.5})
            >>> ff.Calibrator.from_json(halved.to_json()).parameters
            {'intercept': 0.0, 'slope': 0.5}
        """
        try:
            stored = dict(json.loads(text))
        except (TypeError, ValueError):
            raise InputError("This is not a calibrator's JSON. Pass the text of the file, and not its path.") from None
        if (version := stored.pop(_MARKER, None)) is None:
            raise InputError(f"This JSON is not a calibrator: it lacks the key {_MARKER!r}.")
        if version != VERSION:
            raise InputError(
                f"The calibrator has format version {version!r}, but only {VERSION} can be read. Upgrade fourfold."
            )
        try:
            return cls(stored.pop("method", None), stored.pop("scale", None), stored)
        except InputError as error:
            raise InputError(f"The calibrator is damaged: {error} Fit it again.") from None


def _interpolated(x: pl.Expr, knots: Floats, values: Floats) -> pl.Expr:
    x = x.clip(knots[0], knots[-1])
    piece = edges_reached(x, knots[1:])

    def of_piece(each: Floats) -> pl.Expr:
        return piece.replace_strict(dict(enumerate(each.tolist())), default=None, return_dtype=pl.Float64)

    along = (x - of_piece(knots)) / of_piece(np.append(np.diff(knots), 1))
    return of_piece(values) + along * of_piece(np.append(np.diff(values), 0))
