"""A row of K classes becomes K rows of a binary problem, which lie together. The class is then a key like any other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from fourfold.errors import listing, refusal
from fourfold.inputs.models import key_text
from fourfold.inputs.rules import plain, spelled
from fourfold.inputs.scoring import Scale
from fourfold.inputs.unstable import may_fail

MACRO, WEIGHTED, WHOLE, MICRO, SAMPLES = AVERAGES = "(macro)", "(weighted)", "(overall)", "(micro)", "(samples)"
# Each probability may have been rounded to two decimals, but not all of many in the same direction.
_ROUNDING, _MOST_ROUNDING = 0.0055, 0.06


@dataclass(frozen=True)
class Stacking:
    names: Sequence[str]
    is_multilabel: bool
    # Whether each row is given to one class, that of its highest score.
    picks: bool
    # The one class that is kept, if not all.
    only: str | None = None
    # The place of each class in their order, if they have one.
    ranks: Sequence[int] = ()
    # The models whose scores were logits, before the softmax.
    logits: Sequence[str] = ()
    # If not 0, the label and the scores are so many choices of a class, and a row is copied only for those.
    choosers: int = 0

    @property
    def copies(self) -> int:
        return self.choosers or (len(self.names) if self.only is None else 1)

    @property
    def dtype(self) -> pl.Enum:
        return pl.Enum([*self.names, *AVERAGES])

    def stacked(self, rows: pl.LazyFrame, varying: Sequence[str]) -> pl.LazyFrame:
        """Each `varying` column is a struct of `values`, one for each class, or a `choice` of one class, or both."""
        schema, kept = rows.collect_schema(), self.names if self.only is None else [self.only]
        fields = {name: [each.name for each in schema[name].fields] for name in varying}  # type: ignore[attr-defined]
        values = {name: pl.col(name).struct["values"] for name in varying if "values" in fields[name]}
        choices = {choice_of(name): pl.col(name).struct["choice"] for name in varying if "choice" in fields[name]}
        if self.only is not None:
            values = {name: each.arr.get(self.names.index(self.only)) for name, each in values.items()}
        classes = pl.lit(pl.Series(kept, dtype=self.dtype).reshape((1, len(kept)))).first().alias("class")
        if self.choosers:
            classes = pl.concat_arr(
                pl.lit(pl.Series(kept, dtype=self.dtype)).gather(each) for each in choices.values()
            ).alias("class")
        rows = rows.with_columns(classes, **values, **choices).drop(name for name in varying if name not in values)
        rows = rows.explode("class", *(values if self.only is None else ()))
        rows = rows.with_columns(pl.col(name) == pl.col("class").to_physical() for name in choices)
        return rows.with_columns(pl.col(choice_of(name)).alias(name) for name in varying if name not in values)


# As a stacked label, for rows that have none.
FIRST_CLASS = pl.struct(choice=pl.repeat(0, pl.len(), dtype=pl.UInt32))


def rounding_of_sum(classes: int) -> float:
    return min(_ROUNDING * classes, _MOST_ROUNDING)


def choice_of(column: str) -> str:
    """The column that says whether a row's class is the one that a model picks."""
    return f"choice of {column}"


def class_text(value: object) -> str:
    """pandas turns whole numbers into floats as soon as one is missing."""
    value = plain(value)
    return key_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_class(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    return values.cast(pl.String)


def named(column: pl.Expr, is_single: bool, who: str, names: Sequence[str]) -> pl.Expr:
    """From the name of one class in each row, or from a list of them."""
    dtype = pl.Struct({"choice": pl.UInt32} if is_single else {"values": pl.Array(pl.Boolean, len(names))})
    read = partial(_one_named if is_single else _several_named, who, names)
    return may_fail(column.map_batches(read, dtype, is_elementwise=True))


def _places(who: str, names: Sequence[str], values: pl.Series) -> pl.Series:
    texts = as_class(values)
    places = texts.cast(pl.Enum(names), strict=False).to_physical().cast(pl.UInt32)
    if places.null_count() > texts.null_count():
        is_counted = list(names) == [str(place) for place in range(len(names))]
        raise refusal(
            "{} holds {!r}, which is not among the classes {}. {}Map each class to its scores.",
            who,
            texts.filter(places.is_null()).drop_nulls()[0],
            listing(names),
            "A list's entries are counted from 0. " * is_counted,
        )
    return places


def _one_named(who: str, names: Sequence[str], batch: pl.Series) -> pl.Series:
    return _places(who, names, batch).to_frame("choice").to_struct()


def _several_named(who: str, names: Sequence[str], batch: pl.Series) -> pl.Series:
    lists = batch.to_frame("entry").with_row_index("row").filter(pl.col("entry").list.len() > 0)
    entries = lists.explode("entry")
    places = _places(who, names, entries["entry"])
    if len(repeated := entries.drop_nulls().filter(pl.struct("row", "entry").is_duplicated())["row"]):
        raise refusal(
            "{} holds {}, but a list must name each of a row's classes once. For a 0 or 1 for each class, give a "
            "mapping from class to column, or an Array.",
            who,
            batch[repeated[0]].to_list(),
        )
    held = np.zeros((len(batch), len(names)), np.float32)
    held[entries["row"].to_numpy(), places.fill_null(0).to_numpy()] = np.where(places.is_null(), np.nan, 1)
    held[batch.is_null().to_numpy()] = np.nan
    return _as_array(held, pl.Boolean(), is_joint=True).to_frame("values").to_struct()


def _as_array(matrix: NDArray[np.floating], dtype: pl.DataType, is_joint: bool) -> pl.Series:
    """If the values belong together, as those of a softmax do, a row that lacks one lacks them all."""
    if (is_missing := np.isnan(matrix)).any() and is_joint:
        matrix = np.where(is_missing.any(axis=1, keepdims=True), np.nan, matrix)
    flat = pl.Series(matrix.ravel(), nan_to_null=bool(is_missing.any())).cast(dtype)
    return flat.reshape(matrix.shape) if len(flat) else pl.Series(dtype=pl.Array(dtype, matrix.shape[1]))


@dataclass(frozen=True)
class Vectors:
    """Reads a value for each class, given in `order`. With a `scale`, the classes exclude one another."""

    who: str
    order: Sequence[str]
    names: Sequence[str]
    dtype: pl.DataType
    scale: Scale | None
    is_reversed: bool
    # For labels, the column of each class.
    columns: Sequence[str] = ()

    def read(self, column: pl.Expr) -> pl.Expr:
        fields = {"values": pl.Array(self.dtype, len(self.names))} | ({"choice": pl.UInt32()} if self.scale else {})
        return may_fail(column.map_batches(self._batch, pl.Struct(fields), is_elementwise=True))

    def _batch(self, batch: pl.Series) -> pl.Series:
        matrix, found = self._matrix(batch), {}
        if self.columns:
            self._require_one_coding(matrix)
        place = {name: index for index, name in enumerate(self.names)}
        places = np.array([place[name] for name in self.order], np.uint32)
        if self.scale:
            found["choice"] = places[matrix.argmin(axis=1) if self.is_reversed else matrix.argmax(axis=1)]
            matrix = self._exclusive(matrix)
        ordered = matrix if list(self.order) == list(self.names) else matrix[:, places.argsort()]
        return pl.DataFrame({"values": _as_array(ordered, self.dtype, bool(self.scale)), **found}).to_struct()

    def _matrix(self, batch: pl.Series) -> NDArray[np.floating]:
        width = len(self.order)
        if batch.dtype == pl.List and len(others := batch.filter(batch.list.len() != width)):
            template = "{} has {:,} entries in one row and {:,} in another. Each row needs one for every class."
            raise refusal(template, self.who, width, len(others[0]))
        arrays = batch.cast(pl.Array(pl.Float32 if self.dtype == pl.Float32 else pl.Float64, width))
        matrix = arrays.to_numpy().reshape(-1, width)
        return np.where(batch.is_null().to_numpy()[:, None], np.nan, matrix) if batch.has_nulls() else matrix

    def _require_one_coding(self, matrix: NDArray[np.floating]) -> None:
        """Beside 0 and 1, a label of -1 often stands for "unknown"."""
        if (matrix == 0).any() and (has_minus_one := (matrix == -1).any(axis=0)).any():
            name = self.columns[has_minus_one.argmax()]
            raise refusal(
                "Label {0!r} holds -1, but the labels are 0 and 1. If -1 means unknown, give {1}.replace(-1, None) in "
                'its place, with {missing="drop"}. If it means absent, give {1}.replace(-1, 0).',
                name,
                spelled(name),
            )

    def _exclusive(self, matrix: NDArray[np.floating]) -> NDArray[np.floating]:
        if self.dtype == pl.Boolean:
            if np.any(np.abs(matrix.sum(axis=1) - 1) > 0):
                raise refusal("{} must be true for one class in each row, since the label names one.", self.who)
            return matrix
        if self.scale == "logit":
            with np.errstate(invalid="ignore"):
                return np.asarray(scipy.special.softmax(matrix, axis=1)) if len(matrix) else matrix
        with np.errstate(invalid="ignore"):
            totals = np.einsum("ij->i", matrix)
        is_off = np.abs(totals - 1) > rounding_of_sum(len(self.names))
        if self.scale == "probability" and is_off.any():
            raise refusal(
                "{} must hold probabilities that sum to 1, but a row's sum to {:.4g}. Check that no class is left "
                'out. For logits pass {scale="logit"}, and for other scores {scale="raw"}.',
                self.who,
                totals[is_off][0],
            )
        return matrix
