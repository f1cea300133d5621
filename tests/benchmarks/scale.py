"""fourfold alone: growth with the rows, the long jobs, and start-up."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fourfold as ff
from tests.benchmarks import peers
from tests.benchmarks.classes import classes
from tests.benchmarks.data import predictions
from tests.benchmarks.labels import labels
from tests.benchmarks.shapes import shapes
from tests.benchmarks.small import small, sorts, startup
from tests.benchmarks.timing import timed


def growth():
    for rows in (10**6, 10**7, 10**8):
        timing = timed(peers.prepared, "fourfold", peers.Job("six", 1, {"rows": rows}), None)
        times = f"{timing.seconds:.3f} s (first run {timing.first_seconds:.3f} s)"
        print(f"Six on {rows:,} rows: {times}, {timing.added_mb:,.0f} MB added")


def _with_segments(columns):
    rng, table = np.random.default_rng(1), predictions(10**6)
    keys = {
        f"c{index}": pl.Series(rng.integers(0, 4 + index, table.height)).cast(pl.String) for index in range(columns)
    }
    weak = (pl.col("c0") == "1") & (pl.col("c1") == "2")
    return table.with_columns(**keys).with_columns(t=pl.when(weak).then(pl.col("s") / 2).otherwise("s")), list(keys)


def _search():
    table, columns = _with_segments(10)
    return lambda: ff.evaluate(table, label="y", score="t").weak_slices(columns)["segment"].to_list()


def _report():
    table, columns = _with_segments(3)
    return lambda: len(ff.evaluate(table, label="y", score=["s", "t"], slices=columns).report().html.encode())


def search():
    timing = timed(_search, runs=1)
    print(f"weak_slices, 1M rows × 10 columns: {timing.first_seconds:.1f} s, found {timing.answer}")


def report():
    timing = timed(_report, runs=1)
    print(f"Report, 1M rows, two models, three slices: {timing.first_seconds:.1f} s, {timing.answer / 1e6:.2f} MB")


def _tally(path, copies):
    def job():
        tally = ff.tally(pl.scan_parquet([path] * copies), label="y", score="s", by="g", digits=3)
        auc = ff.from_tally(tally).metrics("roc_auc")
        bound = auc["note"].str.extract(r"at most ([\d.e-]*\d)").cast(pl.Float64).max()
        return auc["rows"].sum(), tally.height, bound, auc["estimate"].to_numpy()

    return job


def _bare(path, copies, keys):
    return lambda: pl.scan_parquet([path] * copies).group_by(keys).len().collect().height


def tally():
    """One file of 10M rows is listed 100 times, which leaves the true AUC that of the file."""
    table = predictions(groups=20)
    with TemporaryDirectory() as folder:
        table.write_parquet(path := Path(folder, "rows.parquet"))
        timing = timed(_tally, path, 100, runs=1)
        keys = {"the same keys": ["g", "y", pl.col("s").round_sig_figs(3)], "the group alone": ["g"]}
        bare = {name: timed(_bare, path, 100, each, runs=1).first_seconds for name, each in keys.items()}
    rows, cells, bound, estimates = timing.answer
    error = np.abs(table.group_by("g").agg(ff.roc_auc("y", "s")).sort("g")["roc_auc"].to_numpy() - estimates).max()
    print(f"Tally of {rows:,} rows: {timing.first_seconds:.0f} s, {timing.peak_mb:,.0f} MB peak, {cells:,} cells")
    for name, seconds in bare.items():
        print(f"Counting rows by {name}: {seconds:.0f} s; the tally, {timing.first_seconds / seconds:.1f} times that")
    print(f"Largest AUC bound {bound}, largest true error {error:.1e}")


_LAZY_TABLES = {
    "confusion()": lambda ev: ev.confusion(),
    "metrics() of precision, recall, log loss and Brier score": lambda ev: ev.metrics(
        ["precision", "recall", "log_loss", "brier"]
    ),
    "calibration()": lambda ev: ev.calibration(),
    "decision_curve()": lambda ev: ev.decision_curve(),
}


def _lazy(name, path, copies):
    ev = ff.evaluate(pl.scan_parquet([path] * copies), label="y", score="s", by="g")
    return lambda: _LAZY_TABLES[name](ev).collect().height


def lazy():
    """The peak memory of the whole process, for tables of a Parquet scan in 20 groups."""
    with TemporaryDirectory() as folder:
        predictions(40_000_000, groups=20).write_parquet(path := Path(folder, "rows.parquet"))
        for name in _LAZY_TABLES:
            for copies in (1, 4):
                timing = timed(_lazy, name, path, copies, runs=1)
                print(f"{name} on {40 * copies}M rows: {timing.first_seconds:.1f} s, {timing.peak_mb:,.0f} MB peak")


SUITES = {
    suite.__name__: suite
    for suite in (small, startup, sorts, growth, shapes, search, report, tally, lazy, classes, labels)
}
