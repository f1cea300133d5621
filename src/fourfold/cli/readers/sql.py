"""--define and --where: SQL expressions over the cells of all the files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.cached import cached_property
from fourfold.cli.advice import sql_name
from fourfold.cli.readers.classes import missing_words
from fourfold.cli.readers.columnar import stacked
from fourfold.cli.readers.columns import LINE, Cells, Columns, as_text, is_missing, is_rating, is_text, slot
from fourfold.cli.readers.numbers import parse_numbers
from fourfold.cli.readers.source import reading
from fourfold.cli.readers.vectors import as_vector
from fourfold.cli.terminal import tell
from fourfold.errors import InputError

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""


@dataclass(frozen=True)
class Sql:
    """An expression that gives the column `defines` or, without one, tells which rows to keep."""

    text: str
    defines: str | None = None
    flag: str = "--where"

    def __str__(self) -> str:
        return f"{self.flag} {self.text!r}" if self.defines is None else f"--define of {self.defines!r}"

    @cached_property
    def expr(self) -> pl.Expr:
        if re.search(r"(?i)\bselect\b", re.sub(_QUOTED, "", self.text)):
            raise InputError(f"{self} takes an expression, such as p > 0.5, and no SELECT.")
        try:
            # Without brackets, a stray last word would pass for a name to give the result.
            return pl.sql_expr(f"({self.text}\n)")
        except pl.exceptions.PolarsError:
            raise InputError(
                f"{self} is not an SQL expression that Polars knows. Text goes in 'single' quotes, "
                'and a name that holds spaces or signs in "double" ones.'
            ) from None

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(self.expr.meta.root_names()))

    def matches_as_text(self, name: str) -> bool:
        """`y <> 'pending'` must also work on a day when no row is pending, and `y` looks like a number."""
        column = rf'(?:"{re.escape(name)}"|(?<!\w){re.escape(name)})'
        return bool(re.search(rf"{column}\s*(?i:==?|<>|!=|(?:not\s+)?(?:in\s*\(|i?like)|when)\s*'", self.text))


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
        typed = {name: inferred(files, name, columns, step.matches_as_text(name)) for name in step.inputs}
        inputs = stacked(
            [
                cells.frame.select(LINE, *(exprs[index].alias(slot(name)) for name, exprs in typed.items()))
                for index, cells in enumerate(files)
            ]
        )
    values = _evaluated(step, inputs.rename({slot(name): name for name in typed}))
    if step.defines is None:
        values = _kept(step, values)

    results, start = [], 0
    for cells, height in zip(files, heights, strict=True):
        part = pl.lit(values.slice(start, height))
        if step.defines is None:
            results.append(replace(cells, frame=cells.frame.filter(part)))
        else:
            results.append(cells.with_column(step.defines, part))
        start += height
    return results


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
        return vector
    column, dtype = pl.col(slot(name)), cells.dtype(name)
    if not is_text(dtype) or is_rating(dtype):
        # To Polars, NaN is greater than any number.
        if dtype.is_float():
            return column.fill_nan(None)
        # Narrow and unsigned integers would wrap round.
        return column.cast(pl.Int64) if dtype.is_integer() and dtype != pl.UInt64 else column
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


def _evaluated(step: Sql, inputs: pl.LazyFrame) -> pl.Series:
    schema = inputs.collect_schema()
    try:
        _refuse_text_beside_decimals(step, schema)
        return inputs.with_columns(step.expr.alias("fourfold:result")).select("fourfold:result").collect().to_series()
    except pl.exceptions.PolarsError as error:
        hints = [
            f" {name!r} is text: compare it with 'quoted' values, or write TRY_CAST({sql_name(name)} AS DOUBLE)."
            if dtype == pl.String
            else f" {name!r} holds dates: compare it with DATE '2024-01-31'."
            for name, dtype in schema.items()
            if dtype in (pl.String, pl.Date, pl.Datetime) and re.search("compare|arithmetic|is_in", str(error))
        ]
        raise InputError(f"{step} cannot be computed: {_cause(error)}.{''.join(hints)}") from None


def _refuse_text_beside_decimals(step: Sql, schema: pl.Schema) -> None:
    """Polars compares text with 9.5 by the alphabet, so that '10' is the smaller. Beside a DOUBLE it refuses."""
    decimals = rf"({_QUOTED})|(?<![\w.])\.?\d[\d.]*(?:[eE][+-]?\d+)?"
    strict = re.sub(
        decimals,
        lambda match: match[0] if match[1] or match[0].isdecimal() else f"CAST({match[0]} AS DOUBLE)",
        step.text,
    )
    try:
        schema.to_frame().select(pl.sql_expr(strict))
    except pl.exceptions.PolarsError as error:
        if "cannot compare string" in str(error):
            raise


def _kept(step: Sql, values: pl.Series) -> pl.Series:
    if values.dtype != pl.Boolean:
        raise InputError(f"{step} must be true or false for each row, as p > 0.5 is, but gives {values.dtype}.")
    if not (kept := int(values.sum())):
        raise InputError(f"{step} keeps none of the {len(values):,} rows.")
    unknown = f" For {values.null_count():,} of them a value is missing." if values.has_nulls() else ""
    tell("Note:", f"{step} leaves out {len(values) - kept:,} of {len(values):,} rows.{unknown}")
    return values.fill_null(False)


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")
