"""Measure every metric in one design. A cell is a metric in a table, and its rates are shares of the samples."""

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.metrics.declaration import definition_of

WARNING = "cannot be trusted"
# The most that a share of the samples may be.
LIMITS = {"missed": 0.07, "too high": 0.04, "too low": 0.04, "rejected": 0.065}
# Where the textbook method covers this share, ours may be so many times as wide, and lose so much of its power.
TEXTBOOK_COVERS, WIDEST, MOST_POWER_LOST = 0.935, 1.15, 0.05
WITH_A_TEXTBOOK = ("metrics", "compare", "compare, unequal")
# The share of the samples that each table gets: the slower, the fewer.
TABLES = {
    "metrics": 1,
    "bootstrap": 1 / 3,
    "compare": 1 / 2,
    "compare, unequal": 1 / 2,
    "compare, bootstrap": 1 / 5,
    "gaps": 1 / 2,
    "bands": 1 / 3,
}
_RESAMPLES, _ROWS_AT_ONCE = 50, 300_000
# With `interval="bootstrap"`, these stand for the metrics that have an analytic interval too.
_ALSO_RESAMPLED = ("roc_auc", "average_precision", "recall", "mcc", "cost")


# A band is read at the point nearest to each of these: a false positive rate, a recall or a multiple of the prevalence.
_BANDS = {"roc": (0.02, 0.1, 0.5), "pr": (0.2, 0.5, 0.9), "decision": (0.5, 1.5), "calibration": (0.3, 1, 1.8)}


def metrics_in(design, table):
    if table == "bands":
        return [f"{curve} at {at}" for curve, places in _BANDS.items() for at in places if design.has_bands]
    analytic = [name for name, metric in design.metrics.items() if definition_of(metric).has_influence]
    # These have an interval of their own, and are resampled only to be compared.
    constrained = [name for name, metric in design.metrics.items() if definition_of(metric).constrained_by]
    if "bootstrap" in table:
        resampled = [name for name in design.metrics if name not in analytic or name in _ALSO_RESAMPLED]
        return [name for name in resampled if name not in constrained or table != "bootstrap"]
    analytic += constrained * (table == "metrics")
    return [name for name in analytic if name != "prevalence" or not table.startswith("compare")]


def measured(design, table, names, samples, seed=0, is_textbook=False):
    """For each metric: `samples`, `warned`, `absent`, `width`, `power`, and each rate in LIMITS, also as `silently`."""
    most = _ROWS_AT_ONCE // design.rows
    batches = (design.draw(min(most, samples - start), seed, start) for start in range(0, samples, most))
    found = pl.concat(_table(design, table, names, rows, is_textbook) for rows in batches)
    if design.can_lack_clusters:
        found = found.filter(pl.col("lower").is_not_null())
    if table in ("metrics", "bootstrap"):
        return _rates(found, design.truth("a"), is_null=False)
    if table == "bands":
        return _rates(found, dict.fromkeys(names, 0.0), is_null=False)
    if table == "compare, unequal":
        a, worse = design.truth("a"), design.truth("worse")
        truth = {name: None if None in (a[name], worse[name]) else worse[name] - a[name] for name in names}
        return _rates(found, truth, is_null=False)
    return _rates(found, dict.fromkeys(names, 0.0), is_null=True)


def _table(design, table, names, rows, is_textbook):
    method = {"interval": "bootstrap", "resamples": _RESAMPLES} if "bootstrap" in table else {}
    method |= {"interval": "textbook"} if is_textbook else {}

    def evaluation(score, **more):
        return ff.evaluate(rows, score=score, by="sample", **design.settings, **more)

    if table == "bands":
        return _bands(design, evaluation("a"), {name.split()[0] for name in names}).filter(
            pl.col("metric").is_in(names)
        )
    metrics = [design.metrics[name] for name in names]
    if table == "gaps":
        return evaluation("a", slices="small").gaps(metrics, reference={"small": False})
    if table.startswith("compare"):
        return evaluation(["a", "worse" if "unequal" in table else "b"]).compare(metrics, **method)
    return evaluation("a").metrics(metrics, **method)


def _bands(design, ev, curves):
    """Each band at a few places, less the truth there."""
    found, population = [], design.population("a")
    for curve in sorted(curves):
        places = [at * (1 if curve in ("roc", "pr") else design.prevalence) for at in _BANDS[curve]]
        if curve == "calibration":
            table = ev.calibration_curve().rename({"predicted": "x", "observed": "estimate"})
            truth = design.chance(table["x"].to_numpy())
        elif curve == "roc":
            table = ev.roc_curve(interval=True).rename({"fpr": "x", "tpr": "estimate"})
            truth = np.interp(table["x"], *population.roc_curve()["fpr", "tpr"])
        elif curve == "pr":
            table = ev.pr_curve(interval=True).drop_nulls("precision").rename({"recall": "x", "precision": "estimate"})
            # Between two points of the true curve, it is the false alarms that lie on a straight line.
            true = population.sweep()
            found_there = table["x"].to_numpy().clip(1e-7) * true["tp"][-1]
            truth = found_there / (found_there + np.interp(found_there, true["tp"], true["fp"]))
        else:
            table = ev.decision_curve(places, interval=True).rename({"threshold": "x", "net_benefit": "estimate"})
            truth = np.interp(table["x"], *population.decision_curve(places).reverse()["threshold", "net_benefit"])
        table = table.select("sample", "x", pl.col("estimate", "lower", "upper") - pl.Series(truth))
        for at, place in zip(_BANDS[curve], places, strict=True):
            nearest = table.group_by("sample").agg(pl.all().get((pl.col("x") - place).abs().arg_min()))
            found.append(nearest.with_columns(metric=pl.lit(f"{curve} at {at}"), note=pl.lit(None, pl.String)))
    return pl.concat(found)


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
            power=(pl.when(true > 0).then(lower > 0).otherwise(upper < 0) & (true != 0)).fill_null(False).mean(),
        )
    )


def beside_the_textbook(design, table, cells, samples):
    """The cells of the first round, with the textbook method's figures on the same samples."""
    names = [name for name in cells["metric"] if definition_of(design.metrics[name]).has_influence]
    own, theirs = cells.filter(pl.col("metric").is_in(names)), measured(design, table, names, samples, is_textbook=True)
    both = own.join(theirs, "metric", suffix=" of textbook", maintain_order="left")
    lost = pl.col("power of textbook") - pl.col("power") if table == "compare, unequal" else pl.lit(0.0)
    ratio, covers = pl.col("width") / pl.col("width of textbook"), 1 - pl.col("missed of textbook")
    is_blunt = (covers >= TEXTBOOK_COVERS) & ((ratio > WIDEST) | (lost > MOST_POWER_LOST))
    return both.select("metric", textbook_covers=covers, times_as_wide=ratio, power_lost=lost, is_blunt=is_blunt)
