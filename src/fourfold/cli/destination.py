"""Checks that writing a file will lose nothing."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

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


def _is_same_file(output: Path, path: str) -> bool:
    # An input that cannot be opened is reported when it is read.
    with suppress(OSError):
        if path == "-":
            return os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
        if Path(path).is_dir():
            return any(output.samefile(file) for file in parquet_files(Path(path)))
        return output.samefile(path)
    return False
