"""The text in a chart: in the user's own words if they gave any, short enough for an axis, and safe in a script."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from typing import TypeAlias

import polars as pl

from fourfold.display.text import WORD_JOINER, shortened, visible
from fourfold.errors import InputError, listing, suggestion

Words: TypeAlias = Mapping[str, str] | None
# While a chart is made: the words to replace, and those that it has used.
_REWORDING: ContextVar[tuple[Mapping[str, str], dict[str, None]]] = ContextVar("rewording")
# Vega groups rows in JavaScript objects, which already have these keys.
_BUILT_INTO_OBJECTS = (
    *(
        "constructor",
        "hasOwnProperty",
        "isPrototypeOf",
        "propertyIsEnumerable",
        "toLocaleString",
        "toString",
        "valueOf",
    ),
    *("__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"),
)


@contextmanager
def rewording(words: Words) -> Iterator[None]:
    """Replace these words in the chart that is made meanwhile. They may serve other charts too."""
    words, used = {} if words is None else words, dict[str, None]()
    if not isinstance(words, Mapping) or not all(isinstance(each, str) for each in (*words, *words.values())):
        raise InputError(f'`words` maps text to text, as in {{"Recall": "Sensitivity"}}; not {words!r}.')
    token = _REWORDING.set((words, used))
    try:
        yield
    finally:
        _REWORDING.reset(token)
    if words and used.keys().isdisjoint(words):
        raise InputError(f"This chart shows none of the `words` {listing(words)}. {suggestion(min(words), used)}")


def worded(text: str) -> str:
    words, used = _REWORDING.get(({}, {}))
    used[text] = None
    return words.get(text, text)


def told_apart(names: Sequence[str], most: int) -> list[str]:
    """Labels for an axis. Long names lose what they all share, and then their middle.

    >>> told_apart(["Northern regional office 1, sales", "Northern regional office 2, sales"], 20)
    ['…office 1, sales', '…office 2, sales']
    """
    drawn = list(map(worded, names))
    # Where a label is whole, it gets the user's words later, with all other text.
    return [
        name if short == whole else short for name, whole, short in zip(names, drawn, _cut(drawn, most), strict=True)
    ]


def _cut(names: Sequence[str], most: int) -> list[str]:
    if len(names) < 2 or max(map(len, names)) <= most:
        return _without_middles(names, most)
    start = _shared(names)
    end = _shared([name[start:][::-1] for name in names])
    return _without_middles(
        ["…" * (start > 0) + each[start : len(each) - end] + "…" * (end > 0) for each in names], most
    )


def _without_middles(names: Sequence[str], most: int) -> list[str]:
    """Only those that would then read alike get a checksum."""
    cut = [each if len(each) <= most else f"{each[: most // 2]}…{each[1 - most // 2 :]}" for each in names]
    counts = Counter(cut)
    return [short if counts[short] == 1 else shortened(name, most) for name, short in zip(names, cut, strict=True)]


def _shared(names: Sequence[str]) -> int:
    """How many leading characters can go. A few of those that all share stay, for context."""
    alike = (len(set(characters)) == 1 for characters in zip(*names, strict=False))
    spare = sum(takewhile(bool, alike)) - 7
    return spare if spare > 3 else 0


def inert(text: str) -> str:
    """Text as it is drawn. It looks the same, but cannot end a script.

    Altair pastes a chart's JSON unescaped into notebook output and saved HTML. An invisible character in `</` and
    `<!` protects those too, however the chart is combined or restyled.
    """
    text = worded(text)
    return re.sub("<(?=[/!])", f"<{WORD_JOINER}", visible(text)) + WORD_JOINER * (text in _BUILT_INTO_OBJECTS)


def with_inert_text(table: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for column in (each for each in table if each.dtype == pl.String):
        texts = column.drop_nulls().unique(maintain_order=True).to_list()
        if alike := [word for word, count in Counter(map(worded, texts)).items() if count > 1]:
            raise InputError(f"`words` would give two things in this chart one name, {listing(alike)}.")
        changes = {old: new for old in texts if (new := inert(old)) != old}
        columns += [column.replace(changes)] * bool(changes)
    return table.with_columns(columns)
