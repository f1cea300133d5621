"""Four predictions, and the counts that every way of saving them must give."""

from pathlib import Path

import polars as pl

from tests.cli.command import rows

FLAGS = "--label y --score p --by g"
CLEAN = "y,p,g\n1,0.85,NA\n0,0.333,NA\n1,0.001,007\n0,0.5,007\n"
TABLE = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.85, 0.333, 0.001, 0.5], "g": ["NA", "NA", "007", "007"]})

# Group, threshold, true and false positives. A sweep gives back each score, so it shows exactly what was read.
COUNTS = [("007", 0.5, 0, 1), ("007", 0.001, 1, 1), ("NA", 0.85, 1, 0), ("NA", 0.333, 1, 1)]


def counts(*parts: str | Path, stdin: bytes = b"") -> list[tuple]:
    table = rows("sweep", *parts, FLAGS, "--metric recall", stdin=stdin)
    return [(row["g"], row["threshold"], row["tp"], row["fp"]) for row in table if row["threshold"] != "Infinity"]


def saved(folder: Path, content: str | bytes, name: str = "predictions.csv") -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
