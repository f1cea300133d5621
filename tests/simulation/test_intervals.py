"""How often 95% intervals hold the truth, and how often tests reject a true null."""

import polars as pl
import pytest

import fourfold as ff
from tests.simulation.population import Population

BALANCED = Population(auc=0.75, prevalence=0.5)
# The population, how to draw from it, how to evaluate it, and the range that coverage must lie in.
SCENARIOS = {
    "200 per class": (BALANCED, {"rows": 400}, {}, (0.93, 0.97)),
    "200 per class, AUC 0.95": (Population(0.95, 0.5), {"rows": 400}, {}, (0.93, 0.97)),
    "25 positives": (Population(0.75, 0.05, threshold=0.1), {"rows": 500}, {}, (0.91, 1)),
    "log-normal weights": (BALANCED, {"rows": 400, "weight_sigma": 1}, {"weight": "w"}, (0.91, 1)),
    "100 clusters": (BALANCED, {"rows": 400, "cluster_size": 4}, {"cluster": "cluster"}, (0.93, 0.97)),
}
RUNS = {"analytic": 10_000, "bootstrap": 3_000}


def evaluation(rng, runs, scenario, score, **more):
    population, drawing, settings, _ = SCENARIOS[scenario]
    rows = population.draw(rng, runs, **drawing).with_columns(small=pl.col("cluster") % 5 == 0)
    return ff.evaluate(rows, label="y", score=score, by="sample", threshold=population.threshold, **settings, **more)


def rate_by_metric(table, event):
    return dict(table.group_by("metric", maintain_order=True).agg(event.fill_null(False).mean()).rows())


def coverage(ev, truth, interval):
    """A missing interval counts as a miss."""
    true = pl.col("metric").replace_strict({name: float(value) for name, value in truth.items()})
    return rate_by_metric(
        ev.metrics(list(truth), interval=interval, resamples=200), true.is_between("lower", "upper").alias("held")
    )


@pytest.mark.parametrize("interval", RUNS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_coverage(rng, samples, expect, scenario, interval):
    runs = samples(RUNS[interval])
    population, *_, target = SCENARIOS[scenario]
    expect(coverage(evaluation(rng, runs, scenario, "a"), population.truth(), interval), runs, *target)


def test_coverage_of_further_metrics(rng, samples, expect):
    runs, truth = samples(2_000), BALANCED.further_truth()
    ev = evaluation(rng, runs, "200 per class", "a")
    resampled = {name: truth.pop(name) for name in ("recall_at_fpr(max_fpr=0.1)", "ks", "ece")}
    expect(coverage(ev, truth, "analytic") | coverage(ev, resampled, "bootstrap"), runs, low=0.91)


@pytest.mark.parametrize("scenario", ["200 per class", "25 positives"])
def test_coverage_in_the_top_k(rng, samples, expect, scenario):
    runs, (population, drawing, *_) = samples(2_000), SCENARIOS[scenario]
    truth = population.truth_at_depth(20, drawing["rows"]) | population.truth_at_depth(100, drawing["rows"])
    expect(coverage(evaluation(rng, runs, scenario, "a"), truth, "bootstrap"), runs, low=0.91)


@pytest.mark.parametrize("scenario", ["200 per class", "25 positives"])
def test_coverage_without_skill(rng, samples, expect, scenario):
    """Here a metric that noise flatters would claim skill."""
    runs, (population, drawing, *_) = samples(2_000), SCENARIOS[scenario]
    rows = population.draw(rng, runs, **drawing).with_columns(pl.col("y").shuffle(seed=0))
    ev = ff.evaluate(rows, label="y", score="a", by="sample")
    analytic = {"roc_auc": 0.5, "average_precision": population.prevalence, "partial_auc(max_fpr=0.2)": 0.2**2 / 2}
    resampled = {
        "ks": 0,
        "recall_at_fpr(max_fpr=0.1)": 0.1,
        "precision_at_k(k=100)": population.prevalence,
        "recall_at_k(k=100)": 100 / drawing["rows"],
    }
    expect(coverage(ev, analytic, "analytic") | coverage(ev, resampled, "bootstrap"), runs, low=0.91)


@pytest.mark.parametrize("interval", RUNS)
@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if "0.95" not in name])
def test_compare_under_the_null(rng, samples, expect, scenario, interval):
    runs, metrics = samples(RUNS[interval]), [name for name in BALANCED.truth() if name != "prevalence"]
    table = evaluation(rng, runs, scenario, ["a", "b"]).compare(metrics, interval=interval, resamples=200)
    expect(rate_by_metric(table, pl.col("p_value") < 0.05), runs, high=0.06)


@pytest.mark.parametrize("scenario", ["200 per class", "log-normal weights", "100 clusters"])
def test_gaps_under_the_null(rng, samples, expect, scenario):
    runs = samples(4_000)
    ev = evaluation(rng, runs, scenario, "a", slices="small")
    gaps = ev.gaps(["roc_auc", "log_loss", "recall", "precision"]).filter(segment="true")
    fairness = ev.fairness().with_columns(metric="criterion")
    expect(
        rate_by_metric(gaps, pl.col("p_value") < 0.05) | rate_by_metric(fairness, pl.col("lower") > 0), runs, high=0.08
    )
