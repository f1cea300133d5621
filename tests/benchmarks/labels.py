"""What it costs to estimate half the labels, against having them all."""

import time

import numpy as np
import polars as pl

import fourfold as ff
from tests.benchmarks.data import predictions
from tests.benchmarks.tools import SIX

_RUNS = 3


def _seconds(table, interval, missing):
    start = time.perf_counter()
    ff.evaluate(table, label="y", score="s", by="g", missing=missing).metrics(SIX, interval=interval)
    return time.perf_counter() - start


def labels():
    whole = predictions(groups=52)
    halves = {"at random": pl.Series(np.random.default_rng(1).random(whole.height) < 0.5), "by week": pl.col("g") < 26}
    for name, is_labelled in halves.items():
        half = whole.with_columns(y=pl.when(is_labelled).then("y"))
        for interval in (None, "analytic"):
            runs = [(_seconds(whole, interval, "raise"), _seconds(half, interval, "estimate")) for _ in range(_RUNS)]
            known, estimated = np.min(runs, axis=0)
            times = f"{estimated:.2f} s against {known:.2f} s, {estimated / known:.1f} times"
            print(f"Six on 10M rows × 52 weeks, half unlabelled {name}, interval={interval}: {times}")
