"""Users' text, made fit to draw wherever a chart ends up."""

import re

import polars as pl

LONGEST = 120
_CONTROL_PICTURES = {code: 0x2400 + code for code in range(32)} | {0x2028: 0x2424, 0x2029: 0xB6}
_WORD_JOINER = "\u2060"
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


def shortened(text: str) -> str:
    """Cut out the middle, as long names tend to differ at their ends."""
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]}…{text[-LONGEST // 2 + 1 :]}"


def visible(text: str) -> str:
    r"""One line of bounded length, on which a blank or a control character can be seen.

    >>> visible("a\nb"), visible("")
    ('a␊b', '""')
    """
    return shortened(text).translate(_CONTROL_PICTURES) if text.strip(" ") else f'"{shortened(text)}"'


def inert(text: str) -> str:
    """Text that looks the same, but cannot end a script.

    Altair pastes a chart's JSON unescaped into notebook output and saved HTML. An invisible character in `</` and
    `<!` protects those too, however the chart is combined or restyled.
    """
    return re.sub("<(?=[/!])", f"<{_WORD_JOINER}", visible(text)) + _WORD_JOINER * (text in _BUILT_INTO_OBJECTS)


def with_inert_text(table: pl.DataFrame) -> pl.DataFrame:
    texts = [column for column in table if column.dtype == pl.String]
    return table.with_columns(
        column.replace({text: inert(text) for text in column.drop_nulls().unique()}) for column in texts
    )
