"""The report in Markdown, for a pull request: the findings, and the tables that a reviewer needs."""

from collections.abc import Iterable, Iterator, Sequence

from fourfold.display.grid import Grid
from fourfold.display.markdown import escaped
from fourfold.report.brief import Brief
from fourfold.report.checks import Check
from fourfold.report.section import Section
from fourfold.report.sections.summary import preamble

_SIGNS = {"fault": "❌", "fact": "🔹", "unknown": "❔", "sound": "✅"}
# GitHub refuses a comment of over 65,536 characters.
_MOST_CHARACTERS, _MOST_ROWS = 60_000, 40


def digest(
    title: str, brief: Brief, sections: Sequence[Section], shown: Sequence[Check], folded: Sequence[Check]
) -> str:
    parts = [f"## {escaped(title)}\n", "".join(_listed(shown[:_MOST_ROWS])), *_rest(len(shown), "findings")]
    parts += [f"{escaped(line)}\n" for line in preamble(brief)]
    if folded:
        parts += ["### Further faults\n", "".join(_listed(folded[:_MOST_ROWS])), *_rest(len(folded), "faults")]
    for section in sections:
        for table in section.digest():
            grid = Grid(table.header, table.rows[:_MOST_ROWS], [n >= table.words for n in range(len(table.header))])
            block = [
                f"### {escaped(table.heading)}\n",
                "\n".join([*grid.markdown(), ""]),
                *_rest(len(table.rows), "rows"),
            ]
            if notes := "".join(f"- {escaped(note)}\n" for note in table.notes):
                block.append(notes)
            fits = sum(map(len, (*parts, *block))) < _MOST_CHARACTERS
            parts += block if fits else [block[0], "There is no room for this table. The HTML report has it.\n"]
    return "\n".join([*parts, f"Intervals are {brief.data.spec.level * 100:g}%.\n"])


def _listed(answers: Iterable[Check]) -> Iterator[str]:
    for each in answers:
        yield f"- {_SIGNS[each.result]} **{escaped(each.claim)}** {escaped(each.evidence)}".rstrip() + "\n"


def _rest(count: int, what: str) -> list[str]:
    return [f"{count - _MOST_ROWS:,} more {what} are left out.\n"] * (count > _MOST_ROWS)
