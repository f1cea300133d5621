"""Two small tables of predictions, and what every way of saving them must give."""

from pathlib import Path

import polars as pl
import pytest

from tests.cli.command import rows

FLAGS = "--label y --score p --by g"
CLEAN = "y,p,g\n1,0.85,NA\n0,0.333,NA\n1,0.001,007\n0,0.5,007\n"
TABLE = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.85, 0.333, 0.001, 0.5], "g": ["NA", "NA", "007", "007"]})

# Group, threshold, true and false positives. A sweep gives back each score, so it shows exactly what was read.
COUNTS = [("007", 0.5, 0, 1), ("007", 0.001, 1, 1), ("NA", 0.85, 1, 0), ("NA", 0.333, 1, 1)]


def counts(*parts: str | Path, stdin: bytes = b"") -> list[tuple]:
    table = rows("sweep", *parts, FLAGS, "--metric recall", stdin=stdin)
    return [(row["g"], row["threshold"], row["tp"], row["fp"]) for row in table if row["threshold"] != "Infinity"]


# Of the nine pairs of a positive and a negative row, only 0.4 and 0.6 are the wrong way round: the AUC is 8/9.
Y, P = [1, 0, 1, 0, 1, 0], [0.9, 0.2, 0.4, 0.6, 0.7, 0.1]
SIX = pl.DataFrame({"y": Y, "p": P})
AUC = pytest.approx(8 / 9)


def auc(*parts: str | Path, stdin: bytes = b"") -> float:
    (row,) = rows("metrics", *parts, "--metric roc_auc --interval none", stdin=stdin)
    return row["estimate"]


def as_csv(table: pl.DataFrame = SIX, /, **columns: list) -> bytes:
    return table.with_columns(pl.Series(name, values) for name, values in columns.items()).write_csv().encode()


def saved(folder: Path, content: str | bytes, name: str = "predictions.csv") -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
