"""Measure every metric in one design. A cell is a metric in a table, and its rates are shares of the samples."""

import polars as pl

import fourfold as ff
from fourfold.metrics.declaration import definition_of

WARNING = "cannot be trusted"
RESAMPLES = 50
# With `interval="bootstrap"`, these stand for the metrics that have an analytic interval too.
_ALSO_RESAMPLED = ("roc_auc", "average_precision", "recall", "mcc", "cost")


def measured(design, samples):
    """`table, metric, samples, too_high, too_low, missed, warned`; the last three again as `silently ...`."""
    rows, metrics, truth = design.draw(samples), design.metrics, design.truth()
    analytic = [metric for metric in metrics.values() if definition_of(metric).has_influence]
    resampled = [each for name, each in metrics.items() if each not in analytic or name in _ALSO_RESAMPLED]
    paired = [metric for metric in analytic if metric.name != "prevalence"]
    nothing, worse = dict.fromkeys(truth, 0.0), design.truth("worse")
    shortfall = {name: None if None in (value, worse[name]) else worse[name] - value for name, value in truth.items()}

    def evaluation(share, score, **more):
        some = rows.filter(pl.col("sample") < samples * share)
        return ff.evaluate(some, score=score, by="sample", **design.settings, **more)

    comparison = evaluation(1 / 2, ["a", "b", "worse"]).compare(paired)
    tables = {
        "metrics": (evaluation(1, "a").metrics(analytic), truth),
        "bootstrap": (evaluation(1 / 4, "a").metrics(resampled, interval="bootstrap", resamples=RESAMPLES), truth),
        "compare": (comparison.filter(model="b"), nothing),
        "compare, unequal": (comparison.filter(model="worse"), shortfall),
        "gaps": (evaluation(1 / 2, "a", slices="small").gaps(analytic, reference={"small": False}), nothing),
    }
    return pl.concat(rates(*pair).select(pl.lit(name).alias("table"), pl.all()) for name, pair in tables.items())


def rates(table, truth):
    """A sample without an estimate is left out. One with an estimate and no interval has missed."""
    true = pl.col("metric").replace_strict(truth, return_dtype=pl.Float64)
    estimate = pl.col("difference" if "difference" in table.columns else "estimate")
    # The truth is itself exact only to about this.
    slack = 1e-6
    high, low = (pl.col("lower") > true + slack).fill_null(False), (pl.col("upper") < true - slack).fill_null(False)
    is_test = "p_value" in table.columns and set(truth.values()) == {0}
    events = {
        "too_high": high,
        "too_low": low,
        "missed": high | low | (pl.col("lower").is_null() & pl.col("upper").is_null()),
        "rejected": (pl.col("p_value") < 0.05).fill_null(False) if is_test else high & False,
    }
    warned = pl.col("note").str.contains(f"{WARNING}|No interval").fill_null(False)
    return (
        table.filter(estimate.is_not_null(), true.is_not_null())
        .group_by("metric", maintain_order=True)
        .agg(
            *(event.mean().alias(name) for name, event in events.items()),
            *((event & ~warned).mean().alias(f"silently {name}") for name, event in events.items()),
            samples=pl.len(),
            warned=pl.col("note").str.contains(WARNING).fill_null(False).mean(),
            width=(pl.col("upper") - pl.col("lower")).median(),
        )
    )
