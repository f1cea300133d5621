"""Where the bytes come from, and which format they are in."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal, cast

import polars as pl

from fourfold.errors import InputError

Format = Literal["parquet", "arrow", "arrow stream", "workbook", "json lines", "delimited"]

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_SIGNATURES: dict[bytes, Format] = {
    _PARQUET: "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "workbook",
}
_UNREAD_SIGNATURES = {
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it first",
    b"\xfd7zXZ": "is compressed with xz. Unpack it first",
    b"BZh91AY": "is compressed with bzip2. Unpack it first",
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Excel workbook. Save it as .xlsx, without a password",
}


@dataclass(frozen=True)
class Source:
    """One input, named as messages quote it. A pipe can be read only once, so its bytes are kept."""

    name: str
    data: Path | bytes

    def open(self) -> IO[bytes]:
        """The content, without gzip."""
        stored = io.BytesIO(self.data) if isinstance(self.data, bytes) else self.data
        if self._is_gzip():
            return cast(IO[bytes], gzip.open(stored))
        return stored.open("rb") if isinstance(stored, Path) else stored

    def unpacked(self) -> Path | bytes:
        """For readers that must seek. A plain file stays on disk."""
        if not self._is_gzip():
            return self.data
        with self.open() as stream:
            return stream.read()

    def _is_gzip(self) -> bool:
        with io.BytesIO(self.data) if isinstance(self.data, bytes) else self.data.open("rb") as stream:
            return stream.read(2) == _GZIP

    def text(self, encoding: str = "utf-8-sig") -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding=encoding, newline="")

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(4096)


def open_source(path: str, encoding: str) -> tuple[Source, Format]:
    """Tell the format by the content, which a pipe also has and a renamed file keeps. Text comes back as UTF-8."""
    if path == "-":
        source = Source(display_name(path), sys.stdin.buffer.read())
    else:
        file = Path(path).absolute()
        source = Source(display_name(path), file if file.is_file() or file.is_dir() else file.read_bytes())
        if file.is_dir():
            return source, "parquet"

    start = source.start()
    for signature, binary_format in _SIGNATURES.items():
        if start.startswith(signature):
            return source, binary_format
    for signature, problem in _UNREAD_SIGNATURES.items():
        if start.startswith(signature):
            raise InputError(f"{source.name} {problem}.")

    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        with source.text(encoding) as text:
            source = replace(source, data=text.read().encode())
    start = source.start().removeprefix(codecs.BOM_UTF8).lstrip()
    if not start:
        raise InputError(f"{source.name} is empty.")
    if re.match(rb"\[\s*\{", start):
        raise InputError(f"{source.name} is one JSON array. Save it as JSON Lines, with one object on each line.")
    # JSON below a comment is still JSON, and its reader names the line to remove.
    is_json = re.match(rb'(?:(?:#|//|```).*\n\s*)*\{\s*["}]', start)
    return source, "json lines" if is_json else "delimited"


def display_name(path: str) -> str:
    return "standard input" if path == "-" else repr(path)


def parquet_files(folder: Path) -> list[Path]:
    """Every Parquet file below a folder. Writers keep their markers and unfinished parts under `_` and `.` names."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        and (file.suffix.lower() == ".parquet" or Source(file.name, file).start().startswith(_PARQUET))
    ]


@contextmanager
def reading(name: str, encoding: str = "utf-8") -> Iterator[None]:
    """Turn the failures of the system and of the parsers into messages that name the file."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text. Name its encoding with --encoding; Excel writes cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from None
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name}, which may be cut short or damaged: {cause}") from None
