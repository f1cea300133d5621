"""One part of the report: what it needs, how it answers its question, how it is drawn, and how it shrinks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fourfold.display.text import visible
from fourfold.report.brief import Brief
from fourfold.report.checks import Check, headline
from fourfold.report.tables import Digest


class Section:
    """A subclass computes its tables in `__init__`. Its template, `sections/<id>.html`, sees it as `section`."""

    id: str
    # Its link in the page's header, if it has one.
    link = ""
    # The metrics that it shows, for the glossary.
    explained: Sequence[str] = ()
    # Else it is given one class against the rest.
    takes_all_classes = False
    # Whether its checks cover every class, even though it draws only that one.
    checks_all_classes = False
    # Completes "The model shows no fault ...".
    scope = ""

    def __init__(self, brief: Brief) -> None:
        self.brief = brief

    @staticmethod
    def applies(_: Brief, /) -> bool:
        return True

    def checks(self, _: str, /) -> Iterable[Check]:
        """For one model. A fault needs a test at `brief.risk`, and a sound result an interval that rules one out."""
        return ()

    @property
    def speaks_for_all(self) -> bool:
        return self.brief.focus is None or self.checks_all_classes

    def headlines(self) -> list[Check]:
        brief = self.brief
        every = (
            headline(list(self.checks(model)), brief.subject(model), brief.subject(model, False), self.scope)
            for model in brief.models
        )
        found = dict.fromkeys(replace(each, anchor=each.anchor or self.id) for own in every for each in own)
        about = "" if self.speaks_for_all else f"Class {visible(str(brief.focus))}: "
        return [replace(each, claim=about + each.claim) for each in found]

    def digest(self) -> Iterable[Digest]:
        """Its tables for Markdown, if a pull request needs any."""
        return ()

    def shrink(self) -> bool:
        """Show about half as much, as the page is too large. False if it is at its least."""
        return False
