"""fourfold beside its peers, on the same data."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from tests.benchmarks.data import predictions
from tests.benchmarks.timing import StoppedError, Timing, timed
from tests.benchmarks.tools import TOOLS

PATIENCE, ROWS = 30, 4_000_000


@dataclass(frozen=True)
class Job:
    method: str
    # How many times faster than the fastest peer fourfold should be.
    target: float
    data: dict = field(default_factory=dict)
    from_parquet: bool = False
    tolerance: float = 1e-6
    only: tuple = ()

    def method_of(self, tool):
        """The peers have no analytic intervals, and are timed without."""
        return self.method if tool == "fourfold" else self.method.removesuffix("_with_intervals")

    def tools(self):
        able = [tool for tool in self.only or TOOLS if hasattr(TOOLS[tool], self.method_of(tool))]
        return [tool for tool in able if tool != "fairlearn" or "groups" in self.data]


JOBS = {
    "AUC expression": Job("auc", 5),
    "Six": Job("six", 6),
    "Six with intervals": Job("six_with_intervals", 4),
    "Six by 100 groups": Job("six", 3, {"groups": 100}),
    "Six by 10,000 groups": Job("six", 5, {"groups": 10_000}),
    "Sweep": Job("sweep", 4),
    "Sweep by 100 groups": Job("sweep", 4, {"groups": 100}),
    "Weighted AUC": Job("weighted_auc", 2, {"variant": "weights"}),
    "Bootstrap AUC, 100k rows": Job("bootstrap", 6, {"rows": 100_000}, tolerance=2e-3),
    "AUC expression, 1,000 rows": Job("auc", 3, {"rows": 1_000}, only=("fourfold", "scikit-learn")),
    "AUC by compute, 1,000 rows": Job("auc_of_arrays", 3, {"rows": 1_000}),
    "Six by compute, 1,000 rows": Job("six_of_arrays", 3, {"rows": 1_000}),
    "Six, heavy ties": Job("six", 1, {"variant": "ties"}),
    "Six, Float32": Job("six", 1, {"variant": "float32"}, tolerance=1e-4),
    "Six, 0.1% positives": Job("six", 1, {"prevalence": 0.001}),
    "Six by 100 text keys": Job("six", 1, {"groups": 100, "variant": "text keys"}),
    "Six, lazy from Parquet": Job("six", 1, from_parquet=True),
}


def prepared(tool, job, folder):
    method, table = getattr(TOOLS[tool](), job.method_of(tool)), predictions(**{"rows": ROWS} | job.data)
    # A small run first, so that imports are not timed.
    method(
        predictions(**job.data | {"rows": 1_000, "prevalence": 0.5} | ({"groups": 2} if "groups" in job.data else {}))
    )
    if job.from_parquet:
        table.write_parquet(path := Path(folder, "rows.parquet"))
        table = pl.scan_parquet(path)
    return lambda: list(method(table))


def _attempt(tool, job):
    with TemporaryDirectory() as folder:
        try:
            return timed(prepared, tool, job, folder, runs=2, patience=PATIENCE)
        except StoppedError as reason:
            return reason


def run(names, tools):
    print(f"| Job | {' | '.join(TOOLS)} | Times faster | Target |\n" + "|---" * (len(TOOLS) + 3) + "|")
    for name in names:
        job = JOBS[name]
        attempts = {tool: _attempt(tool, job) for tool in job.tools() if tool in tools}
        peers = {tool: each for tool, each in attempts.items() if isinstance(each, Timing)}
        ours = peers.pop("fourfold")
        differing = [
            tool
            for tool, each in peers.items()
            if not np.allclose(*np.array([each.answer, ours.answer], float), rtol=job.tolerance, atol=0, equal_nan=True)
        ]
        cells = [_cell(attempts.get(tool, "")) + (" (differs)" if tool in differing else "") for tool in TOOLS]
        ratio = f"{min(each.seconds for each in peers.values()) / ours.seconds:.1f}" if peers else ""
        print(f"| {name} | {' | '.join(cells)} | {ratio} | {job.target} |", flush=True)
        if peers and len(differing) == len(peers):
            raise SystemExit(f"No peer agrees with fourfold: {attempts}")


def _cell(attempt):
    if not isinstance(attempt, Timing):
        return str(attempt)
    time = f"{attempt.seconds:.2f} s" if attempt.seconds > 0.05 else f"{attempt.seconds * 1000:.2f} ms"
    return f"{time}, {attempt.added_mb:,.0f} MB"
