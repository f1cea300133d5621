"""Checks that writing a file will lose nothing."""

import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from fourfold.cli.flags import DASH
from fourfold.cli.readers import parquet_files
from fourfold.errors import InputError
from fourfold.writing import require_replaceable


@contextmanager
def writing(output: Path, inputs: Sequence[str], suffixes: tuple[str, ...]) -> Iterator[None]:
    """Refuse, before any work, to replace an input or a file of another kind; then name a failure to write."""
    name = repr(str(output))
    if str(output) == DASH:
        raise InputError("Give --output the name of a file. Standard output is not supported.")
    try:
        if output.is_file() and any(_is_same_file(output, path) for path in inputs):
            raise InputError(f"{name} is an input, and would be overwritten. Choose another --output.")
        require_replaceable(output, suffixes)
        yield
    except OSError as error:
        raise InputError(f"Cannot write {name}: {error.strerror or error}.") from None
    except pl.exceptions.ComputeError as error:
        if cause := re.search(r"IO error: (.*) \(os error", str(error)):
            raise InputError(f"Cannot write {name}: {cause[1]}.") from None
        raise


class _Terminated(BaseException):
    pass


@contextmanager
def tidy_if_terminated() -> Iterator[None]:
    """Let SIGTERM unwind the stack, which removes a half-written file, and then end the process as it would have.

    Python sees a signal only between calls into Polars, so keep the reading of large files out of this.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)


def _is_same_file(output: Path, path: str) -> bool:
    # An input that cannot be opened is reported when it is read.
    with suppress(OSError):
        if path == "-":
            return os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
        if Path(path).is_dir():
            return any(output.samefile(file) for file in parquet_files(Path(path)))
        return output.samefile(path)
    return False
