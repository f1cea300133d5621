"""The user's table as a Polars frame. Of another library's table, only the columns in use are converted."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from types import NoneType
from typing import Any, Self

import numpy as np
import polars as pl

from fourfold.errors import InputError, listing
from fourfold.inputs.columns import flattened


@dataclass(frozen=True, eq=False)
class Source:
    # A column that has not been read is there by its name, with nothing in it.
    frame: pl.DataFrame | pl.LazyFrame
    unread: frozenset[str] = frozenset()
    foreign: Any = None

    @classmethod
    def of(cls, data: Any, columns: object) -> Self:
        """`columns` holds the names and expressions in use, in any nesting of lists and mappings."""
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            return cls(data.clone())
        if is_instance(data, "pandas", "DataFrame"):
            names, data = [str(name) for name in data.columns], data.copy(deep=False)
        elif is_instance(data, "duckdb", "DuckDBPyRelation"):
            names = data.columns
        elif is_instance(data, "pyarrow", "Table") or is_instance(data, "pyarrow", "RecordBatch"):
            names = data.column_names
        elif isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
            # A stream can be read only once.
            return cls(_framed(data))
        else:
            raise InputError(
                "The data must be a Polars or pandas DataFrame, a LazyFrame, an Arrow table or a dict of arrays, not "
                f"{type(data).__name__}. For two arrays leave it out, as in label=y, score=p; "
                "for a file, pl.scan_csv(path)."
            )
        blank = _framed([pl.Series(name, dtype=pl.Null) for name in names])
        return cls(blank, frozenset(names), data).reading(columns)

    def reading(self, columns: object) -> Self:
        """With these columns read too. All are read afresh, since a query need not repeat the order of its rows."""
        if not self.unread or not (wanted := self.unread & set(used_names(columns, self.names))):
            return self
        if self.foreign is None:
            raise InputError(
                f"The column {listing(sorted(wanted))} had not been read from DuckDB when this evaluation was pickled. "
                "Evaluate relation.pl() instead."
            )
        unread = self.unread - wanted
        read = _columns_of(self.foreign, {name: place for place, name in enumerate(self.names) if name not in unread})
        known = [name for name in read.columns if name not in self.unread]
        if known and len({each.lazy().collect()[known].hash_rows().sum() for each in (self.frame, read)}) > 1:
            raise InputError(f"The table has changed, so {listing(sorted(wanted))} cannot be read. Evaluate it again.")
        frame = read.with_columns(pl.lit(None).alias(name) for name in unread)
        return replace(self, frame=pl.DataFrame([frame[name] for name in self.names]), unread=unread)

    def snapshot(self, columns: object) -> Self:
        """With its own copy of these columns. Any frame may share its memory with a NumPy array, which can change."""
        if isinstance(self.frame, pl.LazyFrame):
            return self
        used = set(used_names(columns, self.names))
        shared = pl.DataFrame([each for each in self.frame if each.name in used and _can_be_shared(each.dtype)])
        # Joining two pieces writes them to new memory, on a thread for each column.
        copied = pl.concat([shared, shared.head(1)], rechunk=True).head(shared.height)
        columns = {each.name: each for each in (*self.frame, *copied)}
        return replace(self, frame=pl.DataFrame(columns))

    def in_memory(self, columns: object) -> Self:
        """In memory. A scan is read once, for these columns alone."""
        if isinstance(self.frame, pl.DataFrame):
            return self.reading(columns)
        used = set(used_names(columns, self.names)) & set(self.names)
        kept = [pl.nth(place) if name in used else pl.lit(None).alias(name) for place, name in enumerate(self.names)]
        return replace(self, frame=self.frame.select(kept).collect())

    @property
    def names(self) -> list[str]:
        return self.frame.collect_schema().names()

    def __getstate__(self) -> dict[str, Any]:
        # A relation belongs to its connection.
        return vars(self) | ({"foreign": None} if is_instance(self.foreign, "duckdb", "DuckDBPyRelation") else {})


def used_names(columns: object, known: Sequence[str]) -> Iterator[str]:
    for each in flattened(columns):
        if isinstance(each, pl.Expr):
            # A selector, or a column by its position, could mean any.
            yield from known if each.meta.has_multiple_outputs() else each.meta.root_names() or known
        elif isinstance(each, str):
            yield each


def _can_be_shared(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype.is_temporal() or dtype.is_numeric()


def is_instance(value: object, library: str, kind: str) -> bool:
    """Without importing a library that the user has not."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _columns_of(table: Any, places: Mapping[str, int]) -> pl.DataFrame:
    if is_instance(table, "pandas", "DataFrame"):
        return _framed([_from_pandas(name, table.iloc[:, place]) for name, place in places.items()])
    if not is_instance(table, "duckdb", "DuckDBPyRelation"):
        return _framed(table.select(list(places.values())))
    try:
        return _framed(table.project(", ".join(f"#{place + 1}" for place in places.values())))
    except sys.modules["duckdb"].ConnectionException:
        raise InputError("The DuckDB connection is closed. Keep it open, or evaluate relation.pl().") from None


def _framed(data: Any) -> pl.DataFrame:
    try:
        if isinstance(data, Mapping):
            data = {name: column_of(name, each) if _is_column(each) else each for name, each in data.items()}
        return pl.DataFrame(data)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(
            f"The data does not form a table of equally long, distinctly named columns: {error}"
        ) from error


def _is_column(values: object) -> bool:
    return isinstance(values, list | tuple | np.ndarray) or is_instance(values, "pandas", "Series")


def column_of(name: str, values: Any) -> pl.Series:
    if is_instance(values, "pandas", "Series"):
        return _from_pandas(name, values)
    if isinstance(values, np.ndarray):
        # Polars would read the numbers under a mask.
        values = values.tolist() if values.dtype == object or np.ma.is_masked(values) else np.asarray(values)
    if not isinstance(values, list | tuple):
        return pl.Series(name, values)
    kinds = set(map(type, values)) - {NoneType}
    if kinds and all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        # Polars would take the type of all from the first, and cut [0.1, 0.9] after [1, 0] to whole numbers.
        entries = column_of(name, [entry for each in values if each is not None for entry in each])
        return pl.Series(name, [None if each is None else list(each) for each in values], pl.List(entries.dtype))
    # A list such as [0, 0.5] is floats, although it starts with an integer.
    is_mixed = len(kinds) > 1 and bool not in kinds and all(issubclass(kind, Real) for kind in kinds)
    return pl.Series(name, values, strict=not is_mixed)


def _from_pandas(name: str, values: Any) -> pl.Series:
    pandas, dtype = sys.modules["pandas"], values.dtype
    # Arrow would turn a period into a count of months or days, and an interval into a pair.
    needs_text = pandas.PeriodDtype | pandas.IntervalDtype
    if isinstance(dtype, needs_text):
        values = values.astype(pandas.CategoricalDtype(ordered=True))
    if isinstance(values.dtype, pandas.CategoricalDtype):
        levels = values.cat.categories
        if isinstance(levels.dtype, needs_text) or (values.cat.ordered and levels.inferred_type == "string"):
            texts, codes = [str(level) for level in levels], pl.Series(values.cat.codes.to_numpy())
            return pl.Series(name, texts, pl.Enum(texts)).gather(codes.set(codes < 0, None))
    try:
        return pl.Series(name, values, nan_to_null=True)
    except (TypeError, ValueError, NotImplementedError, OverflowError):
        # Arrow refuses mixed objects, complex numbers and huge integers. Such a column is an error only if used.
        return pl.Series(name, values.tolist(), dtype=pl.Object)
