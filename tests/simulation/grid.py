"""Measure every metric in one design. A cell is a metric in a table, and its rates are shares of the samples."""

import polars as pl

import fourfold as ff
from fourfold.metrics.declaration import definition_of

WARNING = "cannot be trusted"
# The most that a share of the samples may be.
LIMITS = {"missed": 0.07, "too high": 0.04, "too low": 0.04, "rejected": 0.065}
# The share of the samples that each table gets at first: the slower, the fewer.
TABLES = {"metrics": 1, "bootstrap": 1 / 4, "compare": 1 / 2, "compare, unequal": 1 / 2, "gaps": 1 / 2}
_RESAMPLES = 50
# With `interval="bootstrap"`, these stand for the metrics that have an analytic interval too.
_ALSO_RESAMPLED = ("roc_auc", "average_precision", "recall", "mcc", "cost")


def metrics_in(design, table):
    analytic = [name for name, metric in design.metrics.items() if definition_of(metric).has_influence]
    if table == "bootstrap":
        return [name for name in design.metrics if name not in analytic or name in _ALSO_RESAMPLED]
    return [name for name in analytic if name != "prevalence" or not table.startswith("compare")]


def measured(design, table, names, samples, seed=0):
    """For each metric: `samples`, `warned`, `width`, each rate in LIMITS, and each again as `silently ...`."""
    rows, metrics = design.draw(samples, seed), [design.metrics[name] for name in names]
    truth = dict.fromkeys(names, 0.0)

    def evaluation(score, **more):
        return ff.evaluate(rows, score=score, by="sample", **design.settings, **more)

    match table:
        case "metrics":
            found, truth = evaluation("a").metrics(metrics), design.truth("a")
        case "bootstrap":
            found = evaluation("a").metrics(metrics, interval="bootstrap", resamples=_RESAMPLES)
            truth = design.truth("a")
        case "compare":
            found = evaluation(["a", "b"]).compare(metrics)
        case "compare, unequal":
            found, a, worse = evaluation(["a", "worse"]).compare(metrics), design.truth("a"), design.truth("worse")
            truth = {name: None if None in (a[name], worse[name]) else worse[name] - a[name] for name in names}
        case "gaps":
            found = evaluation("a", slices="small").gaps(metrics, reference={"small": False})
    return _rates(found, truth, is_null=table in ("compare", "gaps")).with_columns(table=pl.lit(table))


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
