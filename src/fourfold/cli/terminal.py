"""What the command says to a person: messages, progress, and users' text made safe to show."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

# Control characters, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

# Messages quote users' text with repr. An apostrophe within a word opens no quote.
_QUOTED = r"""(?<![\w=])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ARGUMENTS = (
    "label|score|by|slices|positive|scale|threshold|thresholds|inclusive|weight|frequency|cluster|model|row_id|missing|"
    "level|metric|metrics|interval|resamples|seed|reference|maximize|minimize|require|rules|confident|depth|min_rows|fdr"
)
_PYTHON_WORDS = re.compile(
    rf"""(?P<expression>label=pl\.col\(.*?\) == (?:\.\.\.|{_QUOTED}|\w+))
    |{_QUOTED}
    |`?\bff\.(?P<bands>bands)\b(?:\(.*?\))?`?
    |`(?P<bare>{_ARGUMENTS})`
    |`?\b(?P<name>{_ARGUMENTS})=(?P<value>"[^"]*"|'[^']*'|\.\.\.|-?\w+(?:\.\d+)?)?`?""".replace("\n    ", "")
)
_FLAGS = {"slices": "--slice", "metrics": "--metric", "rules": "--require"}


def in_flags(message: str) -> str:
    """Reword a library message for the command line. Quoted text is the user's own, and is left alone.

    >>> print(in_flags('''Score 'scale="x"' holds 3. For a ranking score pass scale="raw".'''))
    Score 'scale="x"' holds 3. For a ranking score pass --scale raw.
    """

    def reword(match: re.Match[str]) -> str:
        if match["expression"]:
            return "a --label column of two classes"
        name = match["name"] or match["bare"] or match["bands"]
        if name is None:
            return match[0]
        flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
        words = {None: flag, "...": flag, "True": flag, "False": f"--no-{flag[2:]}", "None": f"{flag} none"}
        value = match["value"]
        return words.get(value) or flag + " " + re.sub(r"""^["'](\w+)["']$""", r"\1", value)

    # Polars appends the query to an error raised inside one.
    return _PYTHON_WORDS.sub(reword, message.partition("\n\n")[0])


def printable(text: str) -> str:
    r"""Spell out what a terminal would act on.

    >>> print(printable("\x1b[31mred\n"))
    \x1b[31mred\n
    """
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def tell(heading: str, message: str) -> None:
    """Write one line to standard error. `Text` takes no markup from the message."""
    style = "bold red" if heading == "Error:" else "bold"
    Console(stderr=True, soft_wrap=True).print(Text.assemble((heading, style), " ", printable(message)))


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Show a spinner and the time spent, on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), activity, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        display.add_task(activity, total=None)
        yield


@contextmanager
def closed_pipe_is_quiet() -> Iterator[None]:
    """A reader that has seen enough, such as `head`, is no error."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
