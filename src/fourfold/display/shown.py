"""What `show` and `summary` return: tables for a person to read, with their footnotes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fourfold.display import latex, markdown
from fourfold.display.grid import Grid, in_html
from fourfold.display.text import exposed


@dataclass
class Footnotes:
    """Each note is numbered when it is first met."""

    numbers: dict[str, int] = field(default_factory=dict)

    def mark(self, note: str | None) -> str:
        return f"[{self.numbers.setdefault(note, len(self.numbers) + 1)}]" if note else ""

    def lines(self) -> list[str]:
        return [f"[{number}] {note}" for note, number in self.numbers.items()]


class Shown:
    """A result for a person to read. It prints in a terminal, and displays in a notebook.

    Get one from `ff.show` or `Evaluation.summary`. In each form, your own text stays text.

    Attributes:
        frame: The numbers behind it, as a tidy frame and unrounded.

    Examples:
        >>> shown = ff.show(pl.DataFrame({"metric": ["recall"], "estimate": [0.57364]}))
        >>> print(shown.markdown)
        | metric | estimate |
        | :-- | --: |
        | recall | 0.574 |
    """

    def __init__(self, frame: pl.DataFrame, grids: Sequence[Grid], notes: Sequence[str]) -> None:
        self.frame, self._grids, self._notes = frame, grids, notes

    def __repr__(self) -> str:
        blocks = (*(grid.text() for grid in self._grids), map(exposed, self._notes))
        return "\n\n".join(filter(None, map("\n".join, blocks)))

    def _repr_html_(self) -> str:
        return self.html

    @property
    def markdown(self) -> str:
        """As GitHub's Markdown, for a pull request or a document."""
        return "\n\n".join([*("\n".join(grid.markdown()) for grid in self._grids), *map(markdown.escaped, self._notes)])

    @property
    def latex(self) -> str:
        """As LaTeX, with a `tabular` for each block. It needs no package."""
        notes = (rf"{{\footnotesize {latex.escaped(note)}\par}}" for note in self._notes)
        return "\n\n".join([*("\n".join(grid.latex()) for grid in self._grids), *notes])

    @property
    def html(self) -> str:
        """As a piece of HTML, which a word processor takes as a table."""
        notes = (f'<p style="font-size: smaller; margin: 0.3em 0">{in_html(note)}</p>' for note in self._notes)
        return "\n".join(["<div>", *(line for grid in self._grids for line in grid.html()), *notes, "</div>"])
