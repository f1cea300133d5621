"""From paths to one typed table."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.cli.readers.classes import class_name, holds_booleans, with_decisions, with_labels
from fourfold.cli.readers.columnar import stacked
from fourfold.cli.readers.columns import LINE, Cells, Columns, Wanted, as_text, is_missing, is_rating, slot
from fourfold.cli.readers.dates import with_dates
from fourfold.cli.readers.files import Reader
from fourfold.cli.readers.join import Join, check_matches, read_joined
from fourfold.cli.readers.many import with_classes
from fourfold.cli.readers.numbers import parse_numbers
from fourfold.cli.readers.source import reading
from fourfold.cli.readers.sql import Sql, applied, in_order, inferred, stored_names
from fourfold.cli.readers.vectors import with_numbers_for_vectors
from fourfold.cli.terminal import tell
from fourfold.errors import InputError

_USUAL_READER = Reader()
_MANY_CATEGORIES = 50


def scan_table(
    paths: Sequence[str],
    columns: Columns,
    reader: Reader = _USUAL_READER,
    *,
    join: Join | None = None,
    definitions: Sequence[Sql] = (),
    filters: Sequence[Sql] = (),
) -> pl.LazyFrame:
    """The wanted columns of all the files, under the names that the user gave. A path of `-` is standard input.

    Every file is checked now, in passes that stream, so that a fault can be named with its line. The result is a lazy
    scan wherever the format allows one.
    """
    steps = in_order(definitions, filters)
    wanted = Wanted(
        stored_names(columns.names, steps),
        numbers=(*columns.numbers, *columns.features, *(name for step in steps for name in step.inputs)),
        classes=tuple(value for value in (columns.positive, columns.flagged) if value is not None),
    )
    if not wanted.names:
        raise InputError("The flags name no column of the files. Check --define.")
    sources = [reader.open(path) for path in [*paths, *([join.path] if join else [])]]
    if reader.sheet is not None and not any(source.format == "workbook" for source in sources):
        raise InputError(f"{sources[0].name} is not an Excel workbook, so it has no sheets. Leave out --sheet.")

    with reading(", ".join(source.name for source in sources)):
        if join is None:
            files = [reader.read(source, wanted) for source in sources]
        else:
            files = read_joined(sources[:-1], sources[-1], join, wanted, columns, reader)
        for step in steps:
            files = applied(step, files, columns)
        if join is not None:
            check_matches(files, join, columns)
        table = stacked([cells.frame.select(map(slot, columns.names)) for cells in _typed(files, columns)])
        table = table.with_columns(_group_keys(table, columns))
    return table.select(pl.col(slot(name)).alias(name) for name in columns.names)


def _typed(files: list[Cells], columns: Columns) -> list[Cells]:
    # Labels come first: a repeated header shows there, and would otherwise be reported as text among the numbers.
    classes = {"0", "1"}
    for name in columns.indicators if columns.has_classes else columns.labels:
        files = [_plain(with_numbers_for_vectors(cells, name), name) for cells in files]
        files, classes = with_labels(files, columns, name)
    if columns.has_classes:
        files = with_classes(files, columns)
    positive = class_name("1" if columns.positive is None else columns.positive)
    for name in columns.others:
        if name in (*columns.decisions, *columns.numbers):
            own = classes if name in columns.scores and not columns.has_classes else None
            files = [with_numbers_for_vectors(cells, name, own, positive) for cells in files]
        files = [_plain(cells, name) for cells in files]
        if name in columns.decisions or (name in columns.scores and holds_booleans(files, name)):
            files = with_decisions(files, columns, name)
        if name in columns.dated:
            files = [with_dates(cells, name) for cells in files]
        if name in columns.features and name in columns.groups:
            files = _as_feature(files, name, columns)

    numbers = [name for name in columns.numbers if not (name in columns.scores and _rated_alike(files, name))]
    typed = []
    for cells in files:
        with reading(cells.origin):
            typed.append(replace(cells, frame=cells.frame.with_columns(parse_numbers(cells, columns, numbers))))
    return typed


def _as_feature(files: list[Cells], name: str, columns: Columns) -> list[Cells]:
    if name in columns.keys:
        # A few numbers are codes, which stay as typed.
        texts = pl.concat(cells.frame.select(as_text(name)) for cells in files)
        if texts.select(pl.first().n_unique()).collect().item() <= _MANY_CATEGORIES:
            return files
    values = inferred(files, name, columns, keep_text=False)
    files = [cells.with_column(name, value) for cells, value in zip(files, values, strict=True)]
    text = as_text(name)
    for cells in (cells for cells in files if cells.dtype(name) == pl.String):
        # Many different numbers, with a unit or beside a stray word, were hardly meant as categories.
        is_numeric = text.str.contains(r"^\W{0,3}[\d.,]*\d\D{0,6}$").mean() > 0.5
        is_measured = is_numeric & ((text.n_unique() > _MANY_CATEGORIES) | text.str.contains(r"\d[.,]\d").any())
        is_odd = ~is_missing(text) & ~text.str.contains(r"^-?[\d.,]+$")
        if cells.frame.select(is_measured).collect().item() and (row := cells.first(is_odd)):
            holds = f"{cells.place(row[LINE])} holds {row[slot(name)][:60]!r}"
            tell("Warning:", f"{name!r} is taken for categories, as {holds}.")
            break
    return files


def _plain(cells: Cells, name: str) -> Cells:
    dtype = cells.dtype(name)
    if dtype.is_nested() or dtype == pl.Binary:
        fields = dtype.fields if isinstance(dtype, pl.Struct) else []
        advice = f" Name one of its fields, as in {name}.{fields[0].name}." if fields else ""
        raise InputError(f"{cells.origin}: {name!r} holds {dtype}, but each cell must be one number or word.{advice}")
    return cells


def _rated_alike(files: Sequence[Cells], name: str) -> bool:
    dtype, *others = {cells.dtype(name) for cells in files}
    return is_rating(dtype) and not others


def _group_keys(table: pl.LazyFrame, columns: Columns) -> list[pl.Expr]:
    """Keys stay as typed, so `007` and `NA` are groups. Plain whole numbers become integers, to sort 2 before 10."""
    schema = table.collect_schema()
    keys = []
    for key in map(slot, columns.groups):
        if schema[key] == pl.String:
            text = pl.col(key).str.strip_chars().str.normalize("NFC").replace("", None)
            number = text.cast(pl.Int64, strict=False)
            whole = table.select(key).filter(number.cast(pl.String).ne_missing(text)).head(1).collect().is_empty()
            keys.append(number if whole else text)
    return keys
