"""What the command says to a person: messages, progress, and users' text made safe to show."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.text import Text

from fourfold.errors import InputError

# Control characters, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class PipeConsole(Console):
    """On a closed pipe rich would exit with 1, the code of a failed check."""

    def print(self, *objects: Any, **options: Any) -> None:
        with standard_error() if self.stderr else standard_output():
            super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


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
def standard_output() -> Iterator[None]:
    """Name a failure to write. A reader that has seen enough, such as `head`, is no failure."""
    if sys.stdout is None:
        raise InputError("Cannot write to standard output: it is closed.")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        # Windows reports a closed pipe as an invalid argument.
        if not (isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL)):
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


@contextmanager
def standard_error() -> Iterator[None]:
    """A message that cannot be written must not change the exit code."""
    try:
        yield
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)


@contextmanager
def panics_unprinted() -> Iterator[None]:
    """Polars prints a panic before it raises one, and goes around `sys.stderr` to do so."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _discard(stream: IO[str]) -> None:
    """Python flushes once more as it exits, and would make the exit code 120 if that failed."""
    with suppress(OSError), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
