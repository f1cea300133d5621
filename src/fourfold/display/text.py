"""Users' text, made fit to show wherever it ends up."""

import zlib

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
