"""Numbers as they are written: `0.85`, `0,85`, `85%`, `8.5e-1`, `1,250` and `NA`.

A file has one decimal mark. Numbers that can be read in only one way, such as `0,85`, say which it is, and so settle
those that can be read in two, such as `1,250`.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from fourfold.cli.advice import define, flag, sql_name, sql_text
from fourfold.cli.readers.columns import LINE, Cells, Columns, as_text, is_missing, is_text
from fourfold.errors import InputError

_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS_SPACES = " \u00a0\u202f'’"


def parse_numbers(cells: Cells, columns: Columns, names: Sequence[str]) -> list[pl.Expr]:
    """An expression for each of these columns that is stored as text. Raises at the first cell that is no number."""
    texts = {name: as_text(name) for name in names if is_text(cells.dtype(name))}
    if not texts:
        return []

    plain = [text.cast(pl.Float64, strict=False) for text in texts.values()]
    unusual = ~pl.all_horizontal(number.is_finite().fill_null(False) for number in plain)
    if cells.separator != ";" and cells.first(unusual) is None:
        return plain
    mark = _decimal_mark(cells, columns, texts)
    return [_number(text, mark) for text in texts.values()]


def _is_written_with(text: pl.Expr, mark: str, thousands: str) -> pl.Expr:
    ungrouped = rf"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+|\s?%)?"
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_THOUSANDS_SPACES}][0-9]{{3}})+(?:[{mark}][0-9]*)?"
    return text.str.contains(rf"^[+\-−]?(?:{ungrouped}|{grouped})$")


def _number(text: pl.Expr, mark: str) -> pl.Expr:
    # A percent sign moves the point, because dividing by 100 could land on a neighbouring float.
    spelling = {mark: ".", "−": "-", "%": "e-2"}
    digits = text.str.replace_all(rf"[\s{_OTHER_MARK[mark]}{_THOUSANDS_SPACES}]", "").str.replace_many(spelling)
    return digits.cast(pl.Float64, strict=False).fill_nan(None)


def _first_of_each_kind(cells: Cells, columns: Columns, texts: dict[str, pl.Expr]) -> dict[str, dict[str, Any]]:
    """The line, column name and text of the first cell of each kind that matters."""
    # Where decimal commas are not at home (between commas, in JSON, in a workbook), 1.234 has only one reading.
    thousands_point = "" if cells.separator in (",", None) else "."
    firsts = []
    for name, text in texts.items():
        missing = is_missing(text)
        point, comma = _is_written_with(text, ".", ","), _is_written_with(text, ",", thousands_point)
        doubtful = "[.,]" if cells.separator == ";" else ","
        kinds = {
            "text": ~(missing | point | comma),
            ".": point & ~comma,
            ",": comma & ~point,
            "either": point & comma & text.str.contains(doubtful),
        }
        if not columns.allow_missing and name in (*columns.scores, *columns.weights):
            kinds["missing"] = missing
        for kind, found in kinds.items():
            cell = pl.struct(LINE, text=text).filter(found).first()
            firsts.append((kind, name, cell))
    row = cells.frame.select(cell.alias(str(index)) for index, (_, _, cell) in enumerate(firsts)).collect().row(0)
    examples = [{**cell, "kind": kind, "name": name} for (kind, name, _), cell in zip(firsts, row, strict=True) if cell]
    return {cell["kind"]: cell for cell in sorted(examples, key=lambda cell: -cell[LINE])}


def _decimal_mark(cells: Cells, columns: Columns, texts: dict[str, pl.Expr]) -> str:
    first = _first_of_each_kind(cells, columns, texts)

    def quote(cell: dict[str, Any]) -> str:
        return f"{cells.place(cell[LINE])}: {cell['name']!r} holds {cell['text'][:60]!r}"

    if cell := first.get("text"):
        decisions = cell["name"] in columns.scores and not cells.first(
            texts[cell["name"]].str.contains("^[^A-Za-z]*[0-9]")
        )
        advice = _advice_on_words(cells, columns, cell["name"]) if decisions else "Correct it."
        raise InputError(f"{quote(cell)}, which is not a finite number. {advice}")
    if cell := first.get("missing"):
        raise cells.missing_value(cell[LINE], cell["name"])
    if "." in first and "," in first:
        earlier, later = sorted([first["."], first[","]], key=lambda cell: cell[LINE])
        raise InputError(
            f"{quote(later)}, but {earlier['name']!r} holds {earlier['text']!r} on {cells.unit} {earlier[LINE]}. "
            "Use one decimal mark throughout the file."
        )
    if "." not in first and "," not in first and (cell := first.get("either")):
        raise InputError(
            f"{quote(cell)}, and no other number shows whether that mark means decimals or thousands. "
            "Remove it if it means thousands, or else add a zero at the end."
        )
    return "," if "," in first else "."


def _advice_on_words(cells: Cells, columns: Columns, name: str) -> str:
    text, column = as_text(name), sql_name(name)
    words = (
        cells.frame.select(text.filter(~is_missing(text)).unique(maintain_order=True).head(11)).collect().to_series()
    )
    if len(words) > 10 or max(map(len, words)) > 60:
        return "Check --score."
    # The positive class is the one that flags. Failing that, the user must choose.
    choices = [columns.positive] if columns.positive in words.to_list() else words.to_list()[:2]
    decision = " or ".join(define(name, f"{column} = {sql_text(word)}") for word in choices)
    if len(words) > 2:
        rating = define(name, f"CASE {column} WHEN 'low' THEN 1 WHEN 'mid' THEN 2 WHEN 'high' THEN 3 END")
        return (
            f"For predicted classes, name the one that flags, as in {decision}. "
            f"For ratings, give each a number, as in {rating} --scale raw."
        )
    if len(columns.scores) > 1:
        return f"For a column of decisions, name the one that flags, as in {decision}."
    flagged = " or ".join(flag("--flagged", str(word)) for word in choices)
    return f"For a column of decisions, name the one that flags with --flagged, as in {flagged}."
