"""A table of plain texts, and its four forms. Every table that a person reads outside the HTML report is one."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from fourfold.display import latex, markdown
from fourfold.display.text import exposed


@dataclass(frozen=True)
class Grid:
    """The columns that `is_number` marks are set to the right. Each form is given line by line, without line ends."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_number: Sequence[bool]
    heading: str = ""

    def text(self) -> Iterator[str]:
        """Padded here, because rich's own tables cut numbers short in a narrow window, and are slow."""
        columns = []
        for cells, is_number in zip(zip(self.header, *self.rows, strict=True), self.is_number, strict=True):
            # A number that is copied from a terminal must be one that a program can read.
            shown = [exposed(cell).replace("−", "-") if is_number else exposed(cell) for cell in cells]
            widths = list(map(cell_len, shown))
            gaps = map(" ".__mul__, map(max(widths).__sub__, widths))
            columns.append([gap + cell if is_number else cell + gap for cell, gap in zip(shown, gaps, strict=True)])
        yield from [exposed(self.heading)] * bool(self.heading)
        yield from ("  ".join(row).rstrip() for row in zip(*columns, strict=True))

    def markdown(self) -> Iterator[str]:
        yield from [f"**{markdown.escaped(self.heading)}**", ""] * bool(self.heading)
        header, *rows = self._cells(markdown.escaped)
        rule = ("--:" if each else ":--" for each in self.is_number)
        yield from (f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))

    def latex(self) -> Iterator[str]:
        header, *rows = (" & ".join(cells) + r" \\" for cells in self._cells(latex.escaped))
        yield rf"\begin{{tabular}}{{{''.join('r' if each else 'l' for each in self.is_number)}}}"
        if self.heading:
            yield rf"\multicolumn{{{len(self.header)}}}{{l}}{{\textbf{{{latex.escaped(self.heading)}}}}} \\"
        yield from (r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}")

    def html(self) -> Iterator[str]:
        styles = [f"text-align: {'right; white-space: nowrap' if each else 'left'}" for each in self.is_number]

        def line(tag: str, cells: Iterable[str]) -> str:
            parts = (f'<{tag} style="{style}">{cell}</{tag}>' for style, cell in zip(styles, cells, strict=True))
            return f"<tr>{''.join(parts)}</tr>"

        header, *rows = self._cells(in_html)
        yield "<table>"
        if self.heading:
            style = "caption-side: top; text-align: left; font-weight: bold"
            yield f'<caption style="{style}">{in_html(self.heading)}</caption>'
        yield from (f"<thead>{line('th', header)}</thead>", "<tbody>", *(line("td", row) for row in rows))
        yield "</tbody></table>"

    def _cells(self, escaped: Callable[[str], str]) -> Iterator[Iterator[str]]:
        return (map(escaped, row) for row in (self.header, *self.rows))


def in_html(text: str) -> str:
    """A notebook would set whatever stands between two dollar signs in one element as a formula."""
    return html.escape(exposed(text)).replace("$", "<span>$</span>")
