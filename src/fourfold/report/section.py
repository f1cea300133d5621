"""One part of the report: what it needs, how it answers its question, how it is drawn, and how it shrinks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fourfold.cached import cached_property
from fourfold.charts.text import visible
from fourfold.report.brief import Brief
from fourfold.report.findings import Answer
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

    def __init__(self, brief: Brief) -> None:
        self.brief = brief

    @staticmethod
    def applies(_: Brief, /) -> bool:
        return True

    def answer(self, _: str, /) -> Iterable[Answer]:
        """For one model. It is `off` only by a test at `brief.risk`, on intervals that are `trusted`."""
        return ()

    @cached_property
    def answers(self) -> list[Answer]:
        every = (each for model in self.brief.models for each in self.answer(model))
        about = "" if self.brief.focus is None else f"Class {visible(self.brief.focus)}: "
        return list(
            dict.fromkeys(replace(each, claim=about + each.claim, anchor=each.anchor or self.id) for each in every)
        )

    def digest(self) -> Iterable[Digest]:
        """Its tables for Markdown, if a pull request needs any."""
        return ()

    def shrink(self) -> bool:
        """Show about half as much, as the page is too large. False if it is at its least."""
        return False
