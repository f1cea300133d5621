"""The one error that bad input raises, and the phrases its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data or an argument cannot be evaluated. The message names the cause and the fix."""

    __module__ = "fourfold"

    def __init__(self, message: str) -> None:
        # Polars rebuilds an error raised inside a query and appends our internal expression to it.
        super().__init__(message.partition("\n\nThis error occurred in the following expression")[0])


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values, and count the rest."""
    every = [repr(value) for value in values]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Point to the known name nearest to a mistyped one, or else list them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[nearest[0]]!r}?" if nearest else f"Choose from {listing(by_folded.values(), 20)}."
