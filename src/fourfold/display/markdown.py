"""GitHub's Markdown, in which users' text stays text."""

import re

from fourfold.display.text import WORD_JOINER, exposed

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
