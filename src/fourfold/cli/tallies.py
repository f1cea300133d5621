"""Tallies as the input and the output of a command."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import polars as pl

import fourfold as ff
from fourfold.cli.flags import Flags, expanded
from fourfold.cli.readers import parquet_files, reading, refuse_table_formats, stored_schema
from fourfold.errors import InputError, listing
from fourfold.tallies.stored import is_tally


def tally_files(files: Sequence[str]) -> list[Path]:
    """The files, with folders opened, if any is a tally; otherwise none."""
    files = expanded(files)
    with reading(listing(files)):
        folders = {path: parquet_files(path) for path in map(Path, files) if path.is_dir()}
        paths = [each for path in map(Path, files) for each in folders.get(path, [path])]
        if not any(map(holds_tally, paths)):
            return []
        refuse_table_formats(file for found in folders.values() for file in found)
    return paths


def holds_tally(path: Path) -> bool:
    try:
        return path.is_file() and is_tally(stored_schema(pl.scan_parquet(path, glob=False)) or {})
    except (OSError, pl.exceptions.PolarsError):
        # Some other format, or damaged: the reader of predictions will say which.
        return False


def refuse_damaged(files: Sequence[str]) -> None:
    """A Parquet file names its columns last, so a tally that is cut short can no longer be told from predictions."""
    for path in map(Path, files):
        with reading(repr(str(path))):
            for file in parquet_files(path) if path.is_dir() else [path] if path.is_file() else []:
                with reading(repr(str(file))), file.open("rb") as stream:
                    if b"PAR1".startswith(stream.read(4)):
                        stored_schema(pl.scan_parquet(file, glob=False))


def open_tallies(paths: Sequence[Path], flags: Flags) -> "ff.Evaluation[pl.DataFrame]":
    for field in fields(flags):
        if field.name not in ("level", "prevalence") and getattr(flags, field.name) != field.default:
            raise InputError(f"A tally carries its own settings, so leave out --{field.name.replace('_', '-')}.")
    return ff.from_tally(paths, level=flags.level, prevalence=flags.prevalence)


def sliced_columns(tally: Path) -> list[str]:
    settings = json.loads(pl.read_parquet(tally, columns=["settings"], n_rows=1, glob=False).item())
    return list(dict.fromkeys(name for crossed in settings["slices"] for name in crossed))
