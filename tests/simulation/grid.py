"""Measure every metric in one design. A cell is a metric in a table, and its rates are shares of the samples."""

import polars as pl

import fourfold as ff
from fourfold.metrics.declaration import definition_of

WARNING = "cannot be trusted"
# The most that a share of the samples may be.
LIMITS = {"missed": 0.07, "too high": 0.04, "too low": 0.04, "rejected": 0.065}
# The share of the samples that each table gets: the slower, the fewer.
TABLES = {
    "metrics": 1,
    "bootstrap": 1 / 3,
    "compare": 1 / 2,
    "compare, unequal": 1 / 2,
    "compare, bootstrap": 1 / 5,
    "gaps": 1 / 2,
}
_RESAMPLES, _ROWS_AT_ONCE = 50, 300_000
# With `interval="bootstrap"`, these stand for the metrics that have an analytic interval too.
_ALSO_RESAMPLED = ("roc_auc", "average_precision", "recall", "mcc", "cost")


def metrics_in(design, table):
    analytic = [name for name, metric in design.metrics.items() if definition_of(metric).has_influence]
    if "bootstrap" in table:
        return [name for name in design.metrics if name not in analytic or name in _ALSO_RESAMPLED]
    return [name for name in analytic if name != "prevalence" or not table.startswith("compare")]


def measured(design, table, names, samples, seed=0):
    """For each metric: `samples`, `warned`, `absent`, `width`, each rate in LIMITS, and each as `silently ...`."""
    most = _ROWS_AT_ONCE // design.rows
    batches = (design.draw(min(most, samples - start), seed, start) for start in range(0, samples, most))
    found = pl.concat(_table(design, table, names, rows) for rows in batches)
    if design.can_lack_clusters:
        found = found.filter(pl.col("lower").is_not_null())
    if table in ("metrics", "bootstrap"):
        return _rates(found, design.truth("a"), is_null=False)
    if table == "compare, unequal":
        a, worse = design.truth("a"), design.truth("worse")
        truth = {name: None if None in (a[name], worse[name]) else worse[name] - a[name] for name in names}
        return _rates(found, truth, is_null=False)
    return _rates(found, dict.fromkeys(names, 0.0), is_null=True)


def _table(design, table, names, rows):
    metrics = [design.metrics[name] for name in names]
    method = {"interval": "bootstrap", "resamples": _RESAMPLES} if "bootstrap" in table else {}

    def evaluation(score, **more):
        return ff.evaluate(rows, score=score, by="sample", **design.settings, **more)

    if table == "gaps":
        return evaluation("a", slices="small").gaps(metrics, reference={"small": False})
    if table.startswith("compare"):
        return evaluation(["a", "worse" if "unequal" in table else "b"]).compare(metrics, **method)
    return evaluation("a").metrics(metrics, **method)


def _rates(table, truth, is_null):
    """A sample without an estimate is left out. One with an estimate and no interval has missed, but not silently."""
    true = pl.col("metric").replace_strict(truth, return_dtype=pl.Float64)
    estimate, lower, upper = map(pl.col, ("difference" if "difference" in table else "estimate", "lower", "upper"))
    # The truth is itself exact only to about this.
    slack = 1e-6
    high, low = (lower > true + slack).fill_null(False), (upper < true - slack).fill_null(False)
    is_absent, warned = lower.is_null() & upper.is_null(), pl.col("note").str.contains(WARNING).fill_null(False)
    rejected = (pl.col("p_value") < 0.05).fill_null(False) if is_null else high & False
    events = dict(zip(LIMITS, (high | low | is_absent, high, low, rejected), strict=True))
    return (
        table.filter(estimate.is_not_null(), true.is_not_null())
        .group_by("metric", maintain_order=True)
        .agg(
            *(event.mean().alias(name) for name, event in events.items()),
            *((event & ~warned & ~is_absent).mean().alias(f"silently {name}") for name, event in events.items()),
            samples=pl.len(),
            warned=warned.mean(),
            absent=is_absent.mean(),
            width=(upper - lower).median(),
        )
    )
