"""Labels and predictions among many classes: one class in a cell, a list of them, or a list of scores."""

import ast
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from fourfold.cli.advice import define, sql_name, sql_text
from fourfold.cli.readers.classes import missing_words
from fourfold.cli.readers.columnar import stacked
from fourfold.cli.readers.columns import LINE, Cells, Columns, as_text, is_missing, is_text, slot
from fourfold.cli.readers.header import folded
from fourfold.cli.readers.vectors import as_vector
from fourfold.cli.terminal import tell
from fourfold.errors import InputError, listing
from fourfold.inputs.limits import CLASSES

_BRACKETED = r"(?s)^[\[({](.*)[\])}]$"
_ENTRY = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\s][^,]*"""
_SCORES = r"^\[(?:[\s,]*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)*\s*\]$"
_WHOLE = r"0|-?[1-9][0-9]{0,17}"


def one_spelling(value: object) -> str:
    """Codes stay as typed, but for what a program does to whole numbers and to Booleans.

    >>> [one_spelling(value) for value in [" cat ", "2.0", "2,0", "2.000e+00", "007", "1.10", "1E5", "TRUE"]]
    ['cat', '2', '2', '2', '007', '1.10', '1E5', 'true']
    """
    text = unicodedata.normalize("NFC", str(value)).strip()
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+\d\d", text):
        text = repr(float(text))
    return text.lower() if text.lower() in ("true", "false") else re.sub(rf"^({_WHOLE})(\.0+|,00?)$", r"\1", text)


def with_classes(files: list[Cells], columns: Columns) -> list[Cells]:
    """Type the label, if it is one column, and each column that holds all of a model's predictions."""
    named, is_multilabel = [], bool(columns.indicators)
    for name in (*([columns.label] if columns.label else []), *columns.predictions):
        if name != columns.label and (scored := _with_scores(files, name, is_multilabel, columns)):
            files = scored
            continue
        files = _with_lists(files, name)
        is_multilabel |= name == columns.label and _holds_lists(files, name)
        named += [name] * (files[0].dtype(name) != pl.List(pl.Boolean))
    classes = {name: _spellings(files, name, columns) for name in named}
    every = dict.fromkeys(each for found in classes.values() for each in found.values())
    _tell_of_lookalikes(list(every))
    for name in (
        name for name in columns.predictions if isinstance(files[0].dtype(name), pl.List) and name not in named
    ):
        if word := next((each for each in every if not re.fullmatch(f"{_WHOLE}|true|false", each)), None):
            raise InputError(
                f"The lists in {name!r} do not say which entry is for {word[:60]!r}. Give each class its own, counted "
                f"from 1, as in {define(word[:60], f'{sql_name(name)}[1]')}, and name those columns in --classes."
            )
    # As numbers, 2 sorts before 10.
    dtype = pl.Int64 if not is_multilabel and all(re.fullmatch(_WHOLE, each) for each in every) else pl.String
    for name, found in classes.items():
        files = [_respelled(cells, name, found, dtype) for cells in files]
    for name in (*named, *columns.predictions) if not columns.allow_missing else ():
        for cells in files:
            if row := cells.first(pl.col(slot(name)).is_null()):
                raise cells.missing_value(row[LINE], name)
    return files


def _holds_lists(files: Sequence[Cells], name: str) -> bool:
    return any(cells.dtype(name).is_nested() for cells in files)


def _with_scores(files: list[Cells], name: str, is_multilabel: bool, columns: Columns) -> list[Cells] | None:
    """If the column has a score for each class. In multilabel data, whole numbers in a list name classes instead."""
    if all(isinstance(cells.dtype(name), pl.Struct) for cells in files):
        return files
    files = files if is_multilabel else [_without_partial_lists(cells, name) for cells in files]
    vectors = [as_vector(cells, name) for cells in files]
    for cells in (cells for cells, each in zip(files, vectors, strict=True) if each is None):
        is_odd = ~is_missing(as_text(name)) & ~as_text(name).str.contains(_SCORES)
        if re.match(r"\[[^\"]*\b0\.\d", cells.first_text(name)) and (row := cells.first(is_odd)):
            raise InputError(f"{_quoted(cells, row, name)}, which is no list of numbers such as [0.1, 0.2, 0.7].")
    found = [(cells, each) for cells, each in zip(files, vectors, strict=True) if each is not None]
    if len(found) < len(files) or not any(cells.first(each.list.len() > 1) for cells, each in found):
        return None
    has_fractions = (
        cells.first(each.list.eval(pl.element().cast(pl.Float64) % 1 != 0).list.any()) for cells, each in found
    )
    if is_multilabel and not any(has_fractions):
        return None
    width = found[0][0].frame.select(found[0][1].list.len().drop_nulls().first()).collect().item()
    for cells, each in found:
        if row := cells.first(each.list.len() != width):
            raise InputError(
                f"{_quoted(cells, row, name)}, but the first list has {width} entries. Each needs them all."
            )
        has_gap = each.list.eval(pl.element().cast(pl.Float64).fill_nan(None).is_null()).list.any()
        if not columns.allow_missing and (row := cells.first(has_gap)):
            raise cells.missing_value(row[LINE], name)
    return [cells.with_column(name, each) for cells, each in found]


def _without_partial_lists(cells: Cells, name: str) -> Cells:
    """A list that lacks a score is missing."""
    if not cells.first_text(name).startswith("["):
        return cells
    return cells.with_column(name, pl.when(~as_text(name).str.contains(r"\b(null|None)\b")).then(as_text(name)))


def _quoted(cells: Cells, row: dict[str, object], name: str) -> str:
    return f"{cells.place(int(str(row[LINE])))}: {name!r} holds {str(row[slot(name)])[:60]!r}"


def _with_lists(files: list[Cells], name: str) -> list[Cells]:
    """Text, or lists of text. Lists that each hold one class, or each mark one with a 1, are that class."""
    files = [cells.with_column(name, _entries(cells, name)) for cells in files]
    if not _holds_lists(files, name):
        return files
    if plain := next((cells for cells in files if not cells.dtype(name).is_nested()), None):
        raise InputError(f"{plain.origin}: {name!r} holds single classes, but lists in another file. Write them alike.")
    column, entry = pl.col(slot(name)), pl.element().str.to_lowercase()
    marks, size = column.list.eval(entry.str.contains(r"^(1(\.0*)?|true)$")), column.list.len()
    is_marked = column.list.eval(entry.str.contains(r"^([01](\.0*)?|true|false)$")).list.all()
    facts = is_marked.all() & (size.min() == size.max()), (marks.list.sum() == 1).all(), size.min(), size.max()
    every = stacked([cells.frame.select(column) for cells in files])
    are_marks, mark_one, least, most = every.select(**dict(zip("abcd", facts, strict=True))).collect().row(0)
    if least == most == 1:
        return [cells.with_column(name, column.list.first()) for cells in files]
    if are_marks and most:
        marked = marks.cast(pl.List(pl.UInt8)).list.arg_max().cast(pl.String) if mark_one else marks
        return [cells.with_column(name, marked) for cells in files]
    return files


def _entries(cells: Cells, name: str) -> pl.Expr:
    column, dtype = pl.col(slot(name)), cells.dtype(name)
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        return column.cast(pl.List(pl.String))
    if dtype.is_nested() or dtype == pl.Binary:
        raise InputError(f"{cells.origin}: {name!r} holds {dtype}, but each cell must be a class or a list.")
    text, first = as_text(name), cells.first_text(name)
    if re.match(r"""\[\[["']|\{\s*["'][^"']*["']\s*:""", first):
        raise InputError(
            f"{cells.origin}: {name!r} holds objects. Save a column for each class, or one list in each row."
        )
    if not is_text(dtype) or not re.match(_BRACKETED, first):
        return text
    if row := cells.first(~is_missing(text) & ~text.str.contains(_BRACKETED) & (text != "set()")):
        if first.startswith("["):
            raise InputError(f"{_quoted(cells, row, name)}, which is no list such as {first[:60]!r}. Correct it.")
        return text
    # NumPy 2 writes np.str_('cat'), and leaves out the commas of an array.
    inside = text.replace("set()", "[]").str.extract(_BRACKETED).str.replace_all(r"np\.\w+\(([^()]*)\)", "$1")
    are_numbers = inside.str.contains(r"^([-+\d.,\se]|True|False)*$")
    return pl.when(are_numbers).then(inside.str.extract_all(r"[^,\s]+")).otherwise(inside.str.extract_all(_ENTRY))


def _spellings(files: Sequence[Cells], name: str, columns: Columns) -> dict[str, str]:
    """The class of each text in the column that is not a gap."""
    places: dict[str, str] = {}
    for cells in files:
        entries = cells.frame.select(LINE, slot(name))
        entries = entries.explode(slot(name)) if cells.dtype(name).is_nested() else entries
        firsts = entries.drop_nulls().group_by(slot(name)).agg(pl.col(LINE).min()).sort(LINE, slot(name))
        for text, line in firsts.head(2 * CLASSES.most).collect().rows():
            places.setdefault(text, cells.place(line))
    classes = {text: one_spelling(_unquoted(text) if _holds_lists(files, name) else text) for text in places}
    # Among words, "none" is likelier to be a class than a gap.
    are_words = any(
        not re.fullmatch(_WHOLE, each) and each.lower() not in missing_words(None) for each in classes.values()
    )
    gaps = missing_words("(any)" if are_words else None)
    classes = {text: each for text, each in classes.items() if each in columns.classes or each.lower() not in gaps}
    for text, each in classes.items():
        holds = f"{places[text]}: {name!r} holds {each[:60]!r}"
        if columns.classes and each not in columns.classes:
            raise InputError(f"{holds}, which is none of {listing(columns.classes)}. {_advice(name, each, columns)}")
        if not columns.classes and name in columns.predictions and re.fullmatch(r"-?0[.,]\d+", each):
            raise InputError(
                f"{holds}, which is no class. Give one --classes all columns, as in --classes cat,dog,bird."
            )
        if folded(each) == folded(name) and each not in columns.classes:
            raise InputError(f"{places[text]}: the header is repeated. Pass joined files one by one.")
    words = [text for text, each in classes.items() if not re.fullmatch(r"-?[0-9.]+", each)]
    if not columns.classes and 0 < 2 * len(words) < len(classes):
        tell("Warning:", f"{places[words[0]]}: among numbers, {name!r} holds {words[0][:60]!r}. It counts as a class.")
    CLASSES.enforce(len(set(classes.values())))
    if len(merged := [text for text, each in classes.items() if text != each and each in classes]):
        tell("Note:", f"In {name!r}, {merged[0]!r} and {classes[merged[0]]!r} count as one class.")
    return classes


def _unquoted(entry: str) -> str:
    with suppress(SyntaxError, ValueError):
        if entry.startswith(("'", '"')):
            return str(ast.literal_eval(entry))
    return entry


def _advice(name: str, found: str, columns: Columns) -> str:
    for mark in ";|, ":
        if {one_spelling(each) for each in found.split(mark)} <= set(columns.classes):
            lists = f"STRING_TO_ARRAY(COALESCE({sql_name(name)}, ''), {sql_text(mark) if mark != ' ' else repr(mark)})"
            return f"If a row can have several classes, pass {define(name, lists)}."
    return "Name every class as the label spells it, with its column: --classes CLASS=COLUMN,CLASS=COLUMN."


def _respelled(cells: Cells, name: str, classes: dict[str, str], dtype: type[pl.DataType]) -> Cells:
    def respelled(text: pl.Expr) -> pl.Expr:
        spellings, names = (pl.Series(list(each), dtype=pl.String) for each in (classes, classes.values()))
        return text.replace_strict(spellings, names, default=None, return_dtype=pl.String).cast(dtype)

    column = pl.col(slot(name))
    if not cells.dtype(name).is_nested():
        return cells.with_column(name, respelled(column))
    return cells.with_column(
        name, column.list.eval(respelled(pl.element().filter(pl.element().str.strip_chars() != "")))
    )


def _tell_of_lookalikes(classes: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for each in classes:
        if (other := seen.setdefault(folded(each).lstrip("0"), each)) != each:
            tell("Warning:", f"{other!r} and {each!r} look alike, but count as different classes.")
            return
