"""The one way that fourfold writes a file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fourfold.errors import InputError


def require_replaceable(path: Path, suffixes: tuple[str, ...]) -> None:
    name, target = repr(str(path)), path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {name}: there is no folder {str(target.parent)!r}. Create it first.")
    if target.exists() and not target.is_file():
        raise InputError(f"{name} is {'a folder, ' if target.is_dir() else ''}not a file. Give the name of one.")
    if target.exists() and target.stat().st_size and target.suffix.lower() not in suffixes:
        raise InputError(f"{name} exists, and only a {suffixes[0]} file is replaced. Choose another path.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, and its permissions, only once it is complete."""
    # Renaming over a link would replace the link and leave the file it points to stale.
    target = path.resolve()
    draft = target.with_name(f".fourfold-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
