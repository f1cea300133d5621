"""Users' text, made fit to draw wherever a chart ends up."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import polars as pl

LONGEST = 120
_CONTROL_PICTURES = {code: 0x2400 + code for code in range(32)} | {0x2028: 0x2424, 0x2029: 0xB6}
# These take no room, or turn the text after them round, so that one name could pass for another.
_UNSEEN = (
    *range(0x7F, 0xA0),
    0xAD,
    0x61C,
    0x200B,
    0x200E,
    0x200F,
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
    0xFEFF,
)
_PICTURES = _CONTROL_PICTURES | {code: f"⟨U+{code:04X}⟩" for code in _UNSEEN}
WORD_JOINER = "\u2060"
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


def shortened(text: str, most: int = LONGEST) -> str:
    """Cut out the middle, as long names tend to differ at their ends. A checksum tells apart those that do not."""
    if len(text) <= most:
        return text
    kept = (most - 8) // 2
    return f"{text[:kept]}…{zlib.crc32(text.encode(errors='replace')) >> 8:06x}…{text[-kept:]}"


def exposed(text: str) -> str:
    """One line, on which every character can be seen."""
    return text.translate(_PICTURES)


def visible(text: str) -> str:
    r"""The same at a bounded length, and in quotes if it is blank or has a blank at an end.

    >>> visible("a\nb"), visible(""), visible("a "), visible("a\u202eb")
    ('a␊b', '""', '"a "', 'a⟨U+202E⟩b')
    """
    return shortened(exposed(text) if text and text == text.strip(" ") else f'"{exposed(text)}"')


def told_apart(names: Sequence[str], most: int) -> list[str]:
    """Labels for an axis. Long names lose what they all share, and then their middle.

    >>> told_apart(["Northern regional office 1, sales", "Northern regional office 2, sales"], 20)
    ['…office 1, sales', '…office 2, sales']
    """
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
    """Text that looks the same, but cannot end a script.

    Altair pastes a chart's JSON unescaped into notebook output and saved HTML. An invisible character in `</` and
    `<!` protects those too, however the chart is combined or restyled.
    """
    return re.sub("<(?=[/!])", f"<{WORD_JOINER}", visible(text)) + WORD_JOINER * (text in _BUILT_INTO_OBJECTS)


def with_inert_text(table: pl.DataFrame) -> pl.DataFrame:
    texts = (column for column in table if column.dtype == pl.String)
    safe = ((each, {old: new for old in set(each) - {None} if (new := inert(old)) != old}) for each in texts)
    return table.with_columns(each.replace(changes) for each, changes in safe if changes)
