"""Tallies as the input and the output of a command."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import polars as pl

import fourfold as ff
from fourfold.cli.flags import Flags
from fourfold.cli.readers import parquet_files
from fourfold.errors import InputError
from fourfold.tallies.stored import is_tally


def tally_files(files: Sequence[str]) -> list[Path]:
    """The files, with folders opened, if any is a tally; otherwise none."""
    paths = [each for path in map(Path, files) for each in (parquet_files(path) if path.is_dir() else [path])]
    return paths if any(map(holds_tally, paths)) else []


def holds_tally(path: Path) -> bool:
    try:
        return path.is_file() and is_tally(pl.scan_parquet(path, glob=False).collect_schema())
    except (OSError, pl.exceptions.PolarsError):
        # Some other format, or damaged: the reader of predictions will say which.
        return False


def open_tallies(paths: Sequence[Path], flags: Flags) -> "ff.Evaluation[pl.DataFrame]":
    for field in fields(flags):
        if field.name != "level" and getattr(flags, field.name) != field.default:
            raise InputError(f"A tally carries its own settings, so leave out --{field.name.replace('_', '-')}.")
    return ff.from_tally(paths, level=flags.level)


def sliced_columns(tally: Path) -> list[str]:
    settings = json.loads(pl.read_parquet(tally, columns=["settings"], n_rows=1, glob=False).item())
    return list(dict.fromkeys(name for crossed in settings["slices"] for name in crossed))
