"""LaTeX that needs no package, and in which users' text stays text."""

import re

from fourfold.display.text import exposed

_SPELLED = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    # At the start of a row, these would be read as an argument of the line break before it.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "{--}",
    "−": "$-$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "∞": r"$\infty$",
}


def escaped(text: str) -> str:
    r"""
    >>> print(escaped("50% of a_b, --all"))
    50\% of a\_b, -{}-all
    """
    # Two hyphens or commas would be set as one sign.
    return "{}".join(
        part.translate(str.maketrans(_SPELLED)) for part in re.split("(?<=-)(?=-)|(?<=,)(?=,)", exposed(text))
    )
