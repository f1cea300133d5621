"""One part of the report: what it needs, what it found, how it is drawn, and how it shrinks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from fourfold.report.brief import Brief

MOST_OF_A_KIND = 2


@dataclass(frozen=True)
class Finding:
    """Said only when a test supports it. If picked from several, its p-value is multiplied by their number."""

    tone: Literal["good", "neutral", "bad"]
    claim: str
    evidence: str
    anchor: str


class Section:
    """A subclass computes its tables in `__init__`. Its template, `sections/<id>.html`, sees it as `section`."""

    id: str
    # Its link in the page's header, if it has one.
    link = ""
    # The metrics that it shows, for the glossary.
    explained: Sequence[str] = ()
    # Its findings come before those of other sections.
    is_urgent = False

    def __init__(self, brief: Brief) -> None:
        self.brief = brief

    @staticmethod
    def applies(_: Brief, /) -> bool:
        return True

    def findings(self) -> Iterable[Finding]:
        return ()

    def shrink(self) -> bool:
        """Show about half as much, as the page is too large. False if it is at its least."""
        return False
