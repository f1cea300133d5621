"""--define and --where: SQL expressions over the cells of all the files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import polars as pl

from fourfold.cached import cached_property
from fourfold.cli.advice import sql_name
from fourfold.cli.readers.classes import missing_words
from fourfold.cli.readers.columnar import stacked
from fourfold.cli.readers.columns import LINE, Cells, Columns, as_text, is_missing, is_rating, is_text, slot
from fourfold.cli.readers.dates import as_dates
from fourfold.cli.readers.dialect import ONES, DialectError, translated
from fourfold.cli.readers.numbers import parse_numbers
from fourfold.cli.readers.source import reading
from fourfold.cli.readers.vectors import as_vector
from fourfold.cli.terminal import tell
from fourfold.errors import InputError

_RESULT = "fourfold:result"


@dataclass(frozen=True)
class Sql:
    """An expression that gives the column `defines` or, without one, tells which rows to keep."""

    text: str
    defines: str | None = None
    flag: str = "--where"

    def __str__(self) -> str:
        return f"{self.flag} {self.text!r}" if self.defines is None else f"--define of {self.defines!r}"

    @cached_property
    def inputs(self) -> list[str]:
        return [name for name in dict.fromkeys(self._expr().meta.root_names()) if name != ONES]

    def evaluated(self, inputs: pl.LazyFrame) -> pl.Series:
        # In one piece: Polars takes a batch of one row for a constant, and divides by it less exactly.
        rows = inputs.with_columns(pl.int_range(pl.len()).pow(0).cast(pl.Float64).alias(ONES)).collect().rechunk()
        expr = self._expr(rows.lazy())
        _refuse_unlike_comparisons(expr, rows.lazy())
        return rows.with_columns(expr.alias(_RESULT))[_RESULT]

    def _expr(self, rows: pl.LazyFrame | None = None) -> pl.Expr:
        try:
            # Without brackets, a stray last word would pass for a name to give the result.
            return pl.sql_expr(f"({translated(self.text, rows)})")
        except DialectError as error:
            raise InputError(f"{self} {error}") from None
        except (pl.exceptions.PolarsError, RecursionError):
            raise InputError(
                f"{self} is not an SQL expression that Polars knows. Text goes in 'single' quotes, "
                'and a name that holds spaces or signs in "double" ones.'
            ) from None

    def matches_as_text(self, name: str) -> bool:
        """`y <> 'pending'` must also work on a day when no row is pending, and `y` looks like a number."""
        return bool(re.search(rf"{_pattern(name)}\s*(?i:==?|<>|!=|(?:not\s+)?(?:in\s*\(|i?like)|when)\s*'", self.text))

    def matches_as_date(self, name: str) -> bool:
        """`day >= DATE '2026-01-01'` must also work where the file stores `day` as text."""
        column, date = _pattern(name), r"(?i:date|timestamp)\s*'[^']*'"
        comparison = r"\s*(?i:[<>=!]+|(?:not\s+)?(?:in\s*\(|between))\s*"
        return bool(re.search(rf"{column}{comparison}{date}|{date}{comparison}{column}(?!\w)", self.text))


def _pattern(name: str) -> str:
    return rf'(?:"{re.escape(name)}"|(?<!\w){re.escape(name)})'


def condition(text: str, flag: str) -> pl.Expr:
    """For a frame whose types are not known yet."""
    step = Sql(text, flag=flag)
    if not step.inputs:
        raise InputError(f'{step} names no column. Write a condition such as "week <= 4".')

    def holds(rows: pl.Series) -> pl.Series:
        inputs = rows.struct.unnest()
        widened = (_widened(pl.nth(index), dtype) for index, dtype in enumerate(inputs.dtypes))
        return _truths(step, step.evaluated(inputs.lazy().select(widened)))

    return pl.struct(step.inputs).map_batches(holds, pl.Boolean)


def definition(entry: str) -> Sql:
    """Read `name = SQL`."""
    parts = re.fullmatch(r'\s*(?:"((?:[^"]|"")+)"|([^="<>!]*[^="<>!\s]))\s*=(.+)', entry, re.DOTALL)
    if not parts:
        raise InputError(f'--define takes a name and an expression, such as "q = 1 - p", not {entry!r}.')
    return Sql(parts[3].strip(), parts[2] or parts[1].replace('""', '"'))


def in_order(definitions: Sequence[Sql], filters: Sequence[Sql]) -> list[Sql]:
    """A filter comes as soon as its columns are defined, so that the rows it leaves out cannot spoil a definition."""
    for step in filters:
        for name in (each.defines for each in definitions if each.defines in set(each.inputs) & set(step.inputs)):
            raise InputError(
                f"{step} could mean {name!r} before or after --define replaces it. Give the new column its own name."
            )

    def turn(step: Sql) -> int:
        return max((index for index, each in enumerate(definitions) if each.defines in step.inputs), default=-1)

    turns = [*enumerate(definitions), *((turn(step), step) for step in filters)]
    return [step for _, step in sorted(turns, key=lambda pair: pair[0])]


def stored_names(names: Sequence[str], steps: Sequence[Sql]) -> tuple[str, ...]:
    """The columns that the files must hold for these to be had."""
    needed = list(names)
    for step in reversed(steps):
        at = needed.index(step.defines) if step.defines in needed else len(needed)
        needed[at : at + 1] = step.inputs
        needed = list(dict.fromkeys(needed))
    return tuple(needed)


def applied(step: Sql, files: Sequence[Cells], columns: Columns) -> list[Cells]:
    """Evaluate over all files at once, because `p / MAX(p)` must not depend on how the rows are split."""
    with reading(", ".join(cells.origin for cells in files)):
        heights = [cells.frame.select(pl.len()).collect().item() for cells in files]
        typed = {name: _input(step, files, name, columns) for name in step.inputs}
        inputs = stacked(
            [
                cells.frame.select(LINE, *(exprs[index].alias(slot(name)) for name, exprs in typed.items()))
                for index, cells in enumerate(files)
            ]
        )
    inputs = inputs.rename({slot(name): name for name in typed})
    try:
        values = step.evaluated(inputs)
    except pl.exceptions.PolarsError as error:
        hints = _hints(inputs.collect_schema(), error)
        raise InputError(f"{step} cannot be computed: {_cause(error)}.{hints}") from None
    if step.defines is None:
        values = _kept(step, _truths(step, values))

    results, start = [], 0
    for cells, height in zip(files, heights, strict=True):
        part = pl.lit(values.slice(start, height))
        if step.defines is None:
            results.append(replace(cells, frame=cells.frame.filter(part)))
        else:
            results.append(cells.with_column(step.defines, part))
        start += height
    return results


def _input(step: Sql, files: Sequence[Cells], name: str, columns: Columns) -> list[pl.Expr]:
    if step.matches_as_date(name):
        return [as_dates(cells, name) for cells in files]
    return inferred(files, name, columns, step.matches_as_text(name))


def inferred(files: Sequence[Cells], name: str, columns: Columns, keep_text: bool) -> list[pl.Expr]:
    """For each file, the column as vectors, Booleans or numbers if all its cells are such, and otherwise as text."""
    # As text, ratings would compare by the alphabet, and true would not equal 'True'.
    if not keep_text or any(is_rating(cells.dtype(name)) or cells.dtype(name) == pl.Boolean for cells in files):
        values = [_values(cells, name, columns) for cells in files]
        if all(value is not None for value in values):
            return [value for value in values if value is not None]
    # `NA` may be a region, but is no label or score.
    named_class = columns.positive if name == columns.label else columns.flagged
    gaps = sorted(missing_words(named_class)) if name in (columns.label, *columns.scores) else [""]
    text = as_text(name)
    return [
        pl.when(~text.str.to_lowercase().is_in(gaps)).then(text.str.strip_suffix(".0" * cells.dtype(name).is_float()))
        for cells in files
    ]


def _values(cells: Cells, name: str, columns: Columns) -> pl.Expr | None:
    if (vector := as_vector(cells, name)) is not None:
        return _widened(vector, cells.frame.select(vector).collect_schema().dtypes()[0])
    column, dtype = pl.col(slot(name)), cells.dtype(name)
    if not is_text(dtype) or is_rating(dtype):
        return _widened(column, dtype)
    text = as_text(name)

    def all_match(pattern: str) -> bool:
        return not cells.first(~is_missing(text) & ~text.str.contains(pattern))

    if cells.first_text(name) and all_match(r"^(?i:true|false)$"):
        return pl.when(~is_missing(text)).then(text.str.to_lowercase() == "true")
    if all_match(r"^(?:0|-?[1-9][0-9]{0,17})$"):
        return text.cast(pl.Int64, strict=False)
    # Codes such as `007`, and long ids, would not survive as numbers.
    if cells.first(text.str.contains(r"^(?:0[0-9]+|[0-9]{19,})$")):
        return None
    try:
        (number,) = parse_numbers(cells, replace(columns, allow_missing=True), [name])
    except InputError:
        return None
    return number


def _widened(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Numbers as doubles or as 64-bit integers. NaN, which to Polars is greater than any number, is missing."""
    if isinstance(dtype, pl.List) and dtype.inner in (pl.Float16, pl.Float32):
        return column.list.eval(_widened(pl.element(), pl.Float32() if dtype.inner == pl.Float32 else pl.Float16()))
    if dtype.is_float():
        # Going through the text keeps a Float32 0.7 at 0.7.
        return (column if dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)).fill_nan(None)
    return column.cast(pl.Int64) if dtype.is_integer() and dtype != pl.UInt64 else column


def _refuse_unlike_comparisons(expr: pl.Expr, rows: pl.LazyFrame) -> None:
    """Polars compares a number with a date by its count of days, and with text by the alphabet."""

    def dtype(part: pl.Expr) -> pl.DataType:
        found = rows.select(part).collect_schema().dtypes()[0]
        # The entries of IN (...) come as one list.
        return cast(pl.DataType, found.inner) if isinstance(found, pl.List) else found

    operands = expr.meta.pop()
    if len(operands) > 1 and dtype(expr) == pl.Boolean:
        dtypes = list(map(dtype, operands))
        if pl.Boolean not in dtypes and any(each.is_numeric() for each in dtypes):
            for other in (each for each in dtypes if each.is_temporal() or each == pl.String):
                kind = "text" if other == pl.String else "a duration" if other == pl.Duration else "a date or a time"
                advice = ", so write the number as in INTERVAL '3 days'" if other == pl.Duration else ""
                raise pl.exceptions.ComputeError(f"cannot compare {kind} with a number{advice}")
    for operand in operands:
        _refuse_unlike_comparisons(operand, rows)


def _hints(schema: pl.Schema, error: Exception) -> str:
    if not re.search("compare (?!a duration)|arithmetic|division|is_in", str(error)):
        return ""
    return "".join(
        f" {name!r} is text: compare it with 'quoted' values, or write TRY_CAST({sql_name(name)} AS DOUBLE)."
        if dtype == pl.String
        else f" {name!r} holds dates: compare it with DATE '2024-01-31'."
        for name, dtype in schema.items()
        if dtype in (pl.String, pl.Date, pl.Datetime)
    )


def _truths(step: Sql, values: pl.Series) -> pl.Series:
    if values.dtype != pl.Boolean:
        raise InputError(f"{step} must be true or false for each row, as p > 0.5 is, but gives {values.dtype}.")
    return values


def _kept(step: Sql, values: pl.Series) -> pl.Series:
    if not (kept := int(values.sum())):
        raise InputError(f"{step} keeps none of the {len(values):,} rows.")
    unknown = f" For {values.null_count():,} of them a value is missing." if values.has_nulls() else ""
    tell("Note:", f"{step} leaves out {len(values) - kept:,} of {len(values):,} rows.{unknown}")
    return values.fill_null(False)


def _cause(error: Exception) -> str:
    if "`i128` to `i64`" in str(error):
        return "a whole number grows too large. Cast one of its factors with CAST(x AS DOUBLE)"
    return str(error).partition("\n")[0].rstrip(".")
