"""How often a confident threshold breaks its rule, and how often the search for weak slices errs."""

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.simulation.designs import Design
from tests.simulation.population import Population

POPULATION = Population(auc=0.9, prevalence=0.3)


def chosen(rows, goal, rule, **settings):
    ev = ff.evaluate(rows, label="y", score="a", by="sample", **settings)
    return ev.choose_threshold(maximize=goal, require=rule, confident=True)["threshold"].to_numpy()


@pytest.mark.parametrize("design", ["plain", "down-sampled negatives", "clusters"])
def test_confident_threshold(rng, samples, expect, design):
    runs = samples(2_000)
    rows, settings = POPULATION.draw(rng, runs, 1_000, cluster_size=4 if design == "clusters" else 1), {}
    if design == "clusters":
        settings = {"cluster": "cluster"}
    elif design != "plain":
        rows = rows.filter(pl.col("y") | (rng.random(rows.height) < 0.25))
        settings = {"weight": pl.when("y").then(1).otherwise(4)}
    p, tp, fp = POPULATION.curve()
    tn = 1 - POPULATION.prevalence - fp
    rules = {
        "precision >= 0.7": ("recall", tp / (tp + fp) < 0.7),
        "recall >= 0.8": ("specificity", tp / POPULATION.prevalence < 0.8),
        "accuracy >= 0.75": ("recall", tp + tn < 0.75),
    }
    broken, found = {}, {}
    for rule, (goal, is_broken) in rules.items():
        thresholds = chosen(rows, goal, rule, **settings)
        found[rule] = np.mean(~np.isnan(thresholds))
        broken[rule] = np.sum(np.interp(-thresholds, -p, is_broken) > 0.5) / runs
    expect(broken, runs, high=0.05)
    # Refusing every threshold would also never break a rule.
    expect({f"{rule} feasible": rate for rule, rate in found.items()}, runs, low=0.3)


def test_confident_threshold_when_precision_is_flat_under_the_bound(rng, samples, expect):
    runs, rows = samples(2_000), 2_000
    size = runs * rows
    table = pl.DataFrame({"sample": np.arange(size) // rows, "y": rng.random(size) < 0.79, "a": rng.random(size)})
    expect({"broken": np.mean(~np.isnan(chosen(table, "recall", "precision >= 0.8")))}, runs, high=0.05)


@pytest.mark.parametrize(
    "design",
    [
        Design("few ill patients", 0.75, 40, 0.05, clusters=100),
        Design("weights by stratum", 0.75, 100, low_scores_thinned=10),
        Design("heavy weights", 0.75, 200, 0.5, weight_sigma=2),
    ],
    ids=lambda design: design.kind,
)
def test_confident_threshold_in_a_hard_design(samples, expect, design):
    runs, population = samples(2_000), Population(design.auc, design.prevalence)
    roles = {role: design.settings[role] for role in ("weight", "cluster")}
    rows, (p, tp, _) = design.draw(runs), population.curve()
    recalls = [
        np.interp(-chosen(rows, "specificity", f"recall >= {bound}", **roles), -p, tp) / design.prevalence
        for bound in (0.4, 0.8)
    ]
    expect({"recall >= 0.4": np.mean(recalls[0] < 0.4), "recall >= 0.8": np.mean(recalls[1] < 0.8)}, runs, high=0.05)
    expect({"recall >= 0.4 feasible": np.mean(~np.isnan(recalls[0]))}, runs, low=0.3)


def searched(rng, kind, **options):
    rows, columns = 20_000, [f"c{index}" for index in range(6)]
    table = (
        Population(auc=0.75, prevalence=0.2)
        .draw(rng, 1, rows)
        .with_columns(**{c: rng.integers(0, 5, rows) for c in columns})
    )
    y, score = table["y"].to_numpy().copy(), table["a"].to_numpy().copy()
    inside = rng.random(rows) < 0.02
    if kind == "hard":
        score[inside] = rng.uniform(0.4, 0.6, inside.sum())
        y[inside] = rng.random(inside.sum()) < score[inside]
    elif kind == "shuffled":
        score[inside] = rng.permutation(score[inside])
    table = table.with_columns(y=y, a=score, c0=pl.when(pl.Series(inside)).then(5).otherwise("c0"))
    return ff.evaluate(table, label="y", score="a").weak_slices(columns, **options)


def test_weak_slices_are_quiet_on_sound_data(rng, samples, expect):
    runs = samples(600)
    rates = {kind: np.mean([searched(rng, kind).height > 0 for _ in range(runs)]) for kind in ("sound", "hard")}
    rates["sound, by log loss"] = np.mean([searched(rng, "sound", metric="log_loss").height > 0 for _ in range(runs)])
    expect(rates, runs, high=0.05)


def test_weak_slices_find_shuffled_scores(rng, samples, expect):
    runs = samples(600)
    found = [("c0", "5") in searched(rng, "shuffled").select("slice", "segment").rows() for _ in range(runs)]
    expect({"found": np.mean(found)}, runs, low=0.88)
