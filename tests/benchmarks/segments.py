"""Jobs whose cost could grow with segments, groups or windows as well as with rows, each at two sizes."""

import numpy as np
import polars as pl

import fourfold as ff
from tests.benchmarks.data import predictions
from tests.benchmarks.timing import timed

_ROWS = 100_000


def _gaps(metric, roles, segments):
    table = predictions(_ROWS, groups=segments).with_columns(patient=pl.int_range(pl.len()) // 5)
    return lambda: ff.evaluate(table, label="y", score="s", slices="g", **roles).gaps(metric).height


def _search(groups):
    rng, table = np.random.default_rng(1), predictions(_ROWS, groups=max(groups, 2))
    columns = {f"c{index}": rng.integers(0, 3 + index, _ROWS) for index in range(5)}
    table = table.with_columns(**columns).with_columns(s=pl.when(c0=1).then(pl.col("s") / 4).otherwise("s"))
    by = ["g"] * (groups > 1)
    return lambda: ff.evaluate(table, label="y", score="s", by=by).weak_slices(list(columns)).height


def _rolling(metric, rows):
    """A window is a quarter of the rows."""
    table = predictions(rows).with_row_index("time")
    windows = table.lazy().rolling("time", period=f"{rows // 4}i").agg(getattr(ff, metric)("y", "s"))
    return lambda: windows.collect().height


_JOBS = {
    "`gaps` of recall, {:,} segments": (_gaps, ("recall", {}), (100, 1_000)),
    "`gaps` of recall with clusters, {:,} segments": (_gaps, ("recall", {"cluster": "patient"}), (100, 1_000)),
    "`gaps` of ROC AUC, {:,} segments": (_gaps, ("roc_auc", {}), (100, 1_000)),
    "`gaps` of average precision, {:,} segments": (_gaps, ("average_precision", {}), (100, 1_000)),
    "`weak_slices` of five columns, {:,} groups": (_search, (), (1, 100)),
    "Recall in `rolling`, {:,} rows": (_rolling, ("recall",), (16_000, 160_000)),
    "Log loss in `rolling`, {:,} rows": (_rolling, ("log_loss",), (16_000, 160_000)),
    "ROC AUC in `rolling`, {:,} rows": (_rolling, ("roc_auc",), (1_600, 16_000)),
}


def segments():
    for name, (prepare, arguments, sizes) in _JOBS.items():
        for size in sizes:
            timing = timed(prepare, *arguments, size, runs=1)
            print(f"{name.format(size)}: {timing.seconds:.2f} s, {timing.added_mb:,.0f} MB added", flush=True)
