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
from fourfold.inputs.limits import Limit

Format = Literal["parquet", "arrow", "arrow stream", "workbook", "json", "delimited"]

LINE_BYTES = Limit("bytes in one line of text", 100_000_000, "Save the rows as CSV or JSON Lines, one on each line.")

PARQUET = b"PAR1"
_GZIP = b"\x1f\x8b"
_SIGNATURES: dict[bytes, Format] = {
    PARQUET: "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "workbook",
}
_EXPORT = "Save its table as CSV or Parquet"
_UNREAD_PATTERNS = {
    rb"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it first",
    rb"\xfd7zXZ": "is compressed with xz. Unpack it first",
    rb"BZh[1-9]1AY": "is compressed with bzip2. Unpack it first",
    rb"\xd0\xcf\x11\xe0": "is an old or password-protected Excel workbook. Save it as .xlsx, without a password",
    rb"(?i)(?:\s|%.*\n)*+@relation\s": f"is an ARFF file. {_EXPORT}",
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01": f"is a Stata file. {_EXPORT}",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": f"is a SAS file. {_EXPORT}",
    rb"\$FL[23]": f"is an SPSS file. {_EXPORT}",
    rb"X\n\0\0\0|RD[AX][23]\n": f"is an RDS or RData file from R. {_EXPORT}",
    rb"\x80[\x02-\x05]": f"is a Python pickle, which could run any code if it were opened. {_EXPORT}",
    rb"\x93NUMPY": f"is a NumPy array. {_EXPORT}",
    rb"\x89HDF": f"is an HDF5 file. {_EXPORT}",
    rb"SQLite format 3\0": f"is an SQLite database. {_EXPORT}",
}


@dataclass(frozen=True)
class Source:
    """One input, named as messages quote it. A pipe can be read only once, so its bytes are kept."""

    name: str
    data: Path | bytes
    format: Format = "delimited"
    # As the user typed it.
    path: str = ""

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

    @property
    def is_folder(self) -> bool:
        return isinstance(self.data, Path) and self.data.is_dir()

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(4096)


def open_source(path: str, encoding: str) -> Source:
    """Tell the format by the content, which a pipe also has and a renamed file keeps. Text comes back as UTF-8."""
    if path == "-":
        if sys.stdin is None:
            raise InputError("Cannot read standard input: it is closed.")
        source = Source(display_name(path), sys.stdin.buffer.read(), path=path)
    else:
        file = Path(path).absolute()
        source = Source(display_name(path), file if file.is_file() or file.is_dir() else file.read_bytes(), path=path)
        if file.is_dir():
            return replace(source, format="parquet")

    start = source.start()
    for signature, binary_format in _SIGNATURES.items():
        if start.startswith(signature):
            return replace(source, format=binary_format)
    for pattern, problem in _UNREAD_PATTERNS.items():
        if re.match(pattern, start):
            raise InputError(f"{source.name} {problem}.")

    _refuse_endless_line(source)
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        with source.text(encoding) as text:
            source = replace(source, data=text.read().encode())
    start = source.start().removeprefix(codecs.BOM_UTF8).lstrip()
    if not start:
        raise InputError(f"{source.name} is empty.")
    # JSON below a comment is still JSON, and its reader names the line to remove.
    is_json = re.match(rb'(?:(?:#|//|```).*\n\s*)*(?:\{\s*["}]|\[\s*[{\]])', start)
    return replace(source, format="json") if is_json else source


def _refuse_endless_line(source: Source) -> None:
    """Every parser holds a line whole, several times over, and a small gzip can hide gigabytes in one."""
    length = 0
    with source.open() as stream:
        while block := stream.read(2**20):
            ends = [end for end in (block.find(b"\n"), block.find(b"\r")) if end >= 0]
            length += min(ends, default=len(block))
            if length > LINE_BYTES.most:
                raise InputError(f"{source.name} has a line of more than {LINE_BYTES.most:,} bytes. {LINE_BYTES.fix}")
            if ends:
                length = len(block) - 1 - max(block.rfind(b"\n"), block.rfind(b"\r"))


def display_name(path: str) -> str:
    return "standard input" if path == "-" else repr(path)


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
