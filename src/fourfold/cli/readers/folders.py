"""Folders of Parquet files: which files belong, and what the names of the folders say about their rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from fourfold.cli.readers.source import PARQUET, Source
from fourfold.errors import InputError


def parquet_files(folder: Path) -> list[Path]:
    """Every Parquet file below a folder, once, even if a link such as `latest` also leads to it."""
    root = folder.resolve()
    by_target: dict[Path, Path] = {}
    for file in _walk(folder, [root]):
        target = file.resolve()
        if target not in by_target or target == root / file.relative_to(folder):
            by_target[target] = file
    return sorted(by_target.values())


def _walk(folder: Path, above: list[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        # Writers keep their markers and unfinished parts under such names.
        if path.name.startswith((".", "_")):
            continue
        if not path.exists():
            raise InputError(f"{str(path)!r} is a link that leads nowhere, so rows may be missing. Mend or remove it.")
        if path.is_dir():
            target = path.resolve()
            if not any(visited.is_relative_to(target) for visited in above):
                yield from _walk(path, [*above, target])
        elif path.is_file() and (path.suffix.lower() == ".parquet" or Source("", path).start().startswith(PARQUET)):
            yield path


def partition_values(file: Path) -> dict[str, str | None]:
    """The `week=3` folders above a file. Values stay text, or `zip=007` would become 7."""
    pairs = (part.split("=", 1) for part in file.parent.parts if "=" in part)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def is_delta(folder: Path) -> bool:
    return (folder / "_delta_log").is_dir()


def refuse_table_formats(files: Iterable[Path]) -> None:
    """Such a table keeps the files of its earlier versions, and only its log tells which rows are current."""
    for folder in sorted({folder for file in files for folder in file.resolve().parents}):
        name = repr(str(folder))
        if is_delta(folder):
            raise InputError(f"{name} is a Delta table. Name that folder itself, and choose rows with --where.")
        is_iceberg = any(folder.glob("metadata/*.metadata.json*"))
        if kind := "Iceberg" if is_iceberg else "Hudi" if (folder / ".hoodie").is_dir() else None:
            raise InputError(f"{name} is an Apache {kind} table, which keeps deleted rows. Export it to Parquet first.")
