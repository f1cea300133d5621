"""One model's rows in numbered groups: the form in which every layer above receives data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.cached import cached_property
from fourfold.inputs.scoring import Scoring

if TYPE_CHECKING:
    from fourfold.data.dropped import Dropped

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Derived = TypeVar("Derived")

OVERALL = "overall"
GROUP, LABEL, SCORE = pl.col("group"), pl.col("label"), pl.col("score")
ANSWERED = pl.col("answered")
AMOUNTS = pl.selectors.by_name("count", "mass", "square", require_all=False)
# Below this many rows, starting the streaming engine costs more than it saves.
_STREAMING_ROWS = 50_000


class Memo(dict[object, Any]):
    """What was derived from some rows, kept for the next table. It is left out of a pickle."""

    def recall(self, name: object, derive: Callable[[], Derived]) -> Derived:
        if name not in self:
            self[name] = derive()
        return cast(Derived, self[name])

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


@dataclass(frozen=True, eq=False)
class Grouped:
    """A frame whose column `group` runs from 0 to `groups` - 1."""

    rows: pl.DataFrame
    groups: int

    def has(self, column: str) -> bool:
        return column in self._columns

    @cached_property
    def _columns(self) -> frozenset[str]:
        return frozenset(self.rows.columns)

    def collect(self, plan: pl.LazyFrame) -> pl.DataFrame:
        return collect(plan, self.rows.height)

    def within_group(self, window: pl.Expr) -> pl.Expr:
        return window if self.groups == 1 else window.over("group")

    def reduce(self, table: pl.DataFrame | pl.LazyFrame, aggregates: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """Aggregate to one row for each group, in order; null for a group without rows."""
        if self.groups == 1:
            return self.collect(table.lazy().select(**aggregates))
        reduced = self.collect(table.lazy().group_by("group").agg(**aggregates).sort("group"))
        if reduced.height < self.groups:
            reduced = self.each_group().join(reduced, on="group", how="left", maintain_order="left")
        reduced.drop_in_place("group")
        return reduced

    def per_group(self, aggregate: pl.Expr, table: pl.DataFrame | pl.LazyFrame | None = None) -> Floats:
        return floats(self.reduce(self.rows if table is None else table, {"value": aggregate}).to_series())

    def each_group(self) -> pl.DataFrame:
        return pl.DataFrame({"group": np.arange(self.groups, dtype=np.uint32)})

    def per_row(self, values: Floats | pl.Series) -> pl.Expr:
        """Spread one value for each group over the rows of that group."""
        if self.groups == 1 and isinstance(values, np.ndarray) and values.dtype == np.float64:
            return pl.lit(values.item(), pl.Float64)
        series = pl.Series(values)
        return pl.lit(series.item(), series.dtype) if self.groups == 1 else pl.lit(series).gather(GROUP)


@dataclass(frozen=True, eq=False)
class Sample(Grouped):
    """Rows with a Boolean `label` and a Float64 `score`. Row `g` of `keys` names group `g`.

    A row can stand for several: `count` says how many, `mass` is the sum of their weights and `square` the sum of
    their squared weights. Those columns and `cluster` are there only when needed. Rows that were reduced also carry
    whatever else was asked of the rows that they replace.
    """

    scoring: Scoring
    model: str = ""
    slice: str = OVERALL
    keys: pl.DataFrame = field(default_factory=pl.DataFrame)
    memo: Memo = field(default_factory=Memo, repr=False)
    # Where these same rows are grouped in several ways, what all those samples share: the order of the scores.
    shared: Memo | None = field(default=None, repr=False)
    # The design, and not chance, set the weight of each class in each group. Of other groups that is not known.
    has_fixed_classes: bool = False
    # The rows that were left out for a missing value, if any were.
    dropped: "Dropped | None" = field(default=None, repr=False)

    @property
    def lacks_labels(self) -> bool:
        return self.rows["label"].has_nulls()

    @property
    def size(self) -> int:
        """How many rows these stand for. A method is chosen by this, so that a tally gets that of its rows."""
        return round(self.rows["count"].sum()) if self.has("count") else self.rows.height

    @property
    def is_weighted(self) -> bool:
        return self.has("mass")

    @property
    def is_plain(self) -> bool:
        return not self.has("mass") and not self.has("count")

    @property
    def is_pooled(self) -> bool:
        """Nearby scores were merged into one, as in a tally with `digits`."""
        return self.has("pooled probability")

    @property
    def count(self) -> pl.Expr:
        return pl.col("count") if self.has("count") else SCORE.is_not_null().cast(pl.Int64)

    @property
    def mass(self) -> pl.Expr:
        return pl.col("mass") if self.is_weighted else self.count

    @property
    def square(self) -> pl.Expr:
        if self.has("square"):
            return pl.col("square")
        if not self.is_weighted:
            return self.count
        return self.mass * self.mass / self.count if self.has("count") else self.mass * self.mass

    @property
    def amounts(self) -> dict[str, pl.Expr]:
        """The columns that rows need in order to stand for more rows than they do, or fewer."""
        return {"count": self.count} | ({"mass": self.mass, "square": self.square} if self.is_weighted else {})

    @property
    def usual_weight(self) -> pl.Expr:
        """For third moments. A tally keeps no cubes of weights, so rows that it could merge count as equally heavy."""
        return (
            (self.square.sum() / self.mass.sum()).over("group", "label", "score") if self.is_weighted else pl.lit(1.0)
        )

    @property
    def probability(self) -> pl.Expr:
        return self.carried("pooled probability", self.scoring.probability(SCORE))

    def carried(self, name: str, otherwise: pl.Expr) -> pl.Expr:
        return pl.col(name) if self.has(name) else otherwise

    def weighted(self, term: pl.Expr) -> pl.Expr:
        return term if self.is_plain else term * self.mass

    def counted(self, term: pl.Expr) -> pl.Expr:
        return term * self.count if self.has("count") else term

    def squared(self, term: pl.Expr) -> pl.Expr:
        return term if self.is_plain else term * self.square

    def merged(self, keys: Sequence[str] = (), **kept: pl.Expr) -> Self:
        """With the rows that agree in their group, label, cluster and these columns as one. `kept` are aggregates."""
        keys = list(dict.fromkeys(["group", "label", *["cluster"] * self.has("cluster"), *keys]))
        sums = {name: each.sum() for name, each in self.amounts.items()}
        sums |= {} if self.has("count") else {"count": pl.len().cast(pl.Int64)}
        # A key that never varies would only slow the query.
        varying = keys[self.groups == 1 :]
        cells = self.collect(self.rows.lazy().group_by(varying).agg(**sums, **kept))
        return self.with_rows(cells if self.groups > 1 else cells.with_columns(group=pl.lit(0, pl.UInt32)))

    def with_columns(self, *columns: pl.Expr, **named: pl.Expr | pl.Series) -> Self:
        return self.with_rows(self.rows.with_columns(*columns, **named))

    def with_rows(self, rows: pl.DataFrame, groups: int | None = None) -> Self:
        groups = self.groups if groups is None else groups
        return replace(self, rows=rows, groups=groups, memo=Memo(), shared=None, has_fixed_classes=False)

    def of_groups(self, chosen: Mask, where: pl.Expr | bool = True) -> Self:
        """Those groups alone, numbered afresh; and of their rows only these."""
        numbers = pl.Series(np.cumsum(chosen) - 1).cast(pl.UInt32, strict=False)
        rows = self.rows.filter(self.per_row(pl.Series(chosen)), where).with_columns(group=self.per_row(numbers))
        return replace(self.with_rows(rows, int(chosen.sum())), keys=self.keys.filter(chosen))

    def regrouped(self, numbers: pl.Expr | pl.Series, groups: int) -> Self:
        """The same rows in other groups."""
        return replace(self.with_rows(self.rows.with_columns(group=numbers), groups), shared=self.shared)


def collect(plan: pl.LazyFrame, rows: int) -> pl.DataFrame:
    return plan.collect(engine="streaming" if rows > _STREAMING_ROWS else "in-memory")


def floats(values: pl.Series) -> Floats:
    """Return the values with NaN for null: the form in which statistics are computed."""
    return np.asarray(values.to_numpy(), dtype=np.float64)


def sum_by_index(index: NDArray[Any], values: NDArray[Any] | None, size: int) -> Floats:
    """The sum of the values at each of `size` indices; without values, how often each occurs."""
    return np.asarray(np.bincount(index, values, size), np.float64)


def undefined_with(values: Floats, *others: Floats) -> Floats:
    """The values, but NaN wherever one of the others is."""
    return np.where(np.isfinite(sum(others)), values, np.nan)


def nullable(values: Floats) -> pl.Series:
    """Return the values with null for whatever is not finite: the form in which statistics are shown."""
    return pl.Series(np.where(np.isfinite(values), values, np.nan), nan_to_null=True)


def unsigned_zero(value: pl.Expr) -> pl.Expr:
    # Adding zero would do, but Polars optimises that away.
    return pl.when(value != 0).then(value).otherwise(value.abs())


def defined(value: pl.Expr) -> pl.Expr:
    value = value.cast(pl.Float64)
    return pl.when(value.is_finite()).then(value)
