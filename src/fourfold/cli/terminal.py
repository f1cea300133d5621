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


class PipeConsole(Console):
    """On a closed pipe rich would exit with 1, the code of a failed check."""

    def on_broken_pipe(self) -> None:
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def printable(text: str) -> str:
    r"""Spell out what a terminal would act on.

    >>> print(printable("\x1b[31mred\n"))
    \x1b[31mred\n
    """
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def tell(heading: str, message: str) -> None:
    """Write one line to standard error. `Text` takes no markup from the message."""
    style = "bold red" if heading == "Error:" else "bold"
    PipeConsole(stderr=True, soft_wrap=True).print(Text.assemble((heading, style), " ", printable(message)))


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
