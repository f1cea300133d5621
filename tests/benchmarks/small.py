"""The jobs that most users run, each as a multiple of something else that is timed in turn with it."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fourfold as ff
from tests.benchmarks.data import predictions
from tests.benchmarks.tools import Fourfold, ScikitLearn

_REPORTS = Path(__file__).parents[2] / "reports"


def in_turn(jobs, rounds):
    """The best time of each job. They alternate, so that a busy spell of the machine slows all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def _show(jobs, rounds, targets):
    """The first job is the yardstick."""
    (yardstick, unit), *others = in_turn(jobs, rounds).items()
    for (name, seconds), target in zip(others, targets, strict=True):
        times = f"{seconds * 1000:,.1f} ms | {yardstick}, {unit * 1000:,.1f} ms"
        print(f"| {name} | {times} | {seconds / unit:.2f} | {target} |", flush=True)


def small():
    ours, theirs, table = Fourfold(), ScikitLearn(), predictions(1_000)
    print("| Job | Time | Yardstick | Ratio | Target |\n" + "|---" * 5 + "|")
    jobs = {
        "scikit-learn's six": partial(theirs.six, table),
        "`evaluate` and six, 1,000 rows": partial(ours.table_of_six, table, None),
        "The same with intervals": partial(ours.table_of_six, table, "analytic"),
    }
    _show(jobs, 200, [1, 1.5])

    income = pl.read_csv(_REPORTS / "income/income.csv")
    settings = {"score": ["p_logistic", "p_hgb"], "slices": ["sex", "race", ff.bands("age", [30, 45, 60])]}
    jobs = {
        "scikit-learn's six of one model": partial(theirs.six, income.select(y="income_over_50k", s="p_hgb")),
        "The income report": lambda: ff.evaluate(income, label="income_over_50k", **settings).report(),
    }
    _show(jobs, 5, [40])


def sorts():
    table = predictions()
    jobs = {"`np.sort` of the scores": partial(np.sort, table["s"].to_numpy())}
    _show(jobs | {"AUC of 10M rows": partial(Fourfold().auc, table)}, 7, [1.5])


def startup():
    """Whole processes. Run it with pandas installed, and without."""
    flags = [str(_REPORTS / "spam/spam.csv"), "--label", "is_spam", "--score", "pred"]
    with TemporaryDirectory() as folder:
        commands = {
            "`import polars`": ["-c", "import polars"],
            "`fourfold --help`": ["-m", "fourfold", "--help"],
            "`fourfold metrics` on spam": ["-m", "fourfold", "metrics", *flags],
            "`fourfold report` on spam": ["-m", "fourfold", "report", *flags, "-o", f"{folder}/report.html"],
        }
        # As after an ordinary install, every module has its bytecode. The first round writes it.
        cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        run = partial(subprocess.run, check=True, capture_output=True, env=cached)
        _show({name: partial(run, [sys.executable, *each]) for name, each in commands.items()}, 7, ["", 4, 9])
