"""Files that were named as input."""

from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path

from fourfold.errors import InputError


def require_distinct(paths: Iterable[str | PathLike[str]]) -> None:
    """Whatever their spelling, and through links."""
    seen: dict[tuple[int, int], str] = {}
    for path in filter(Path.is_file, map(Path, paths)):
        status = path.stat()
        if (identity := (status.st_dev, status.st_ino)) in seen:
            names = f"{seen[identity]!r} and {fspath(path)!r}"
            raise InputError(f"{names} are the same file, whose rows would count twice. Name it once.")
        seen[identity] = fspath(path)
