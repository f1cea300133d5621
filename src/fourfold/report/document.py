"""A finished report, and the ways to hand it on."""

import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from fourfold.errors import InputError
from fourfold.writing import replacing, require_replaceable

_HTML, _MARKDOWN = (".html", ".htm"), (".md", ".markdown")


def report_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`path` must name a file, such as 'report.html', not {path!r}.")
    given = Path(path).expanduser()
    if given.suffix.lower() not in ("", *_HTML, *_MARKDOWN):
        raise InputError(
            f"A report is HTML or Markdown, so its file ends in .html or .md, not {given.suffix}. "
            "For a PDF, print the page from a browser."
        )
    return given


@dataclass(frozen=True)
class Report:
    """A finished report, which shows itself in a notebook. Make one with `Evaluation.report`.

    Attributes:
        title: Its heading.
        html: The whole page, as one file that works offline.
        markdown: Its findings and main tables, short enough for a comment on GitHub.
    """

    title: str
    html: str = field(repr=False)
    markdown: str = field(default="", repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the report to a file. An earlier report is replaced only when the new one is complete.

        Args:
            path: It ends in .html for the page, or in .md for Markdown. No other kind of file is replaced.

        Returns:
            The path that was written.

        Examples:
            >>> report = ff.evaluate(ff.example("spam"), label="is_spam", score="pred").report()
            >>> report.save("spam.md").name
            'spam.md'
        """
        given = report_path(path)
        is_markdown = given.suffix.lower() in _MARKDOWN
        require_replaceable(given, _MARKDOWN if is_markdown else _HTML)
        with replacing(given) as file:
            file.write((self.markdown if is_markdown else self.html).encode())
        return given

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles, script and security policy apart from the notebook's.
        return (
            f'<iframe title="{escape(self.title)}" sandbox="allow-scripts" srcdoc="{escape(self.html)}" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
        )
