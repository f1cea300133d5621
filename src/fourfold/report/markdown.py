"""GitHub's Markdown, in which users' text stays text. Nothing here loads Altair."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import polars as pl

from fourfold.charts.text import WORD_JOINER, exposed

# An underscore inside a word marks nothing, and metrics' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub finds mentions, references, emoji and addresses after it has read the escapes, so only a break stops it.
_LINKED = re.compile(r"[@#](?=\w)|:(?=//|[\w+-]+:)(?!\d\d:\d\d)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def escaped(text: str) -> str:
    r"""For a table's cell, or the middle of a line.

    >>> print(escaped("roc_auc of *a* | <b>"))
    roc_auc of \*a\* \| \<b\>
    """
    return _LINKED.sub(rf"\g<0>{WORD_JOINER}", _MARKUP.sub(r"\\\g<0>", exposed(text)))


def grid(header: Sequence[str], rows: Iterable[Sequence[str]], is_number: Sequence[bool]) -> Iterator[str]:
    """The lines of a table of plain texts."""

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    yield line(map(escaped, header))
    yield line("--:" if each else ":--" for each in is_number)
    yield from (line(map(escaped, row)) for row in rows)


def markdown_table(table: pl.DataFrame, shown: Callable[[str, object], str]) -> Iterator[str]:
    """The lines of any table. `shown` turns a column's name and a value into plain text.

    >>> print(*markdown_table(pl.DataFrame({"a": ["x|y"], "n": [1]}), lambda _, value: str(value)), sep="")
    | a | n |
    | :-- | --: |
    | x\\|y | 1 |
    """
    rows = (list(map(shown, table.columns, row)) for row in table.iter_rows())
    return grid(table.columns, rows, [dtype.is_numeric() for dtype in table.dtypes])
