"""Designs in which intervals were once far too wide, or too narrow."""

import numpy as np
import polars as pl
import pytest
from scipy import special

import fourfold as ff
from tests.simulation.grid import measured
from tests.simulation.risks import Risk

DOWN_SAMPLED = Risk("down-sampled", 0, 400, 1 / 81, negatives_thinned=20, more_noise=0.7)
SIMILAR = Risk("similar", 0, 225, 0.3, clusters=30, noise=0.1)
FEW = Risk("few positives", 0, 30, 0.15, more_noise=1)
MISCALIBRATED = Risk("miscalibrated", 0, 300, 0.3, sharpness=2, shift=0.5)


def figures(design, table, name, runs):
    ours, theirs = (
        measured(design, table, [name], runs, is_textbook=each).row(0, named=True) for each in (False, True)
    )
    shown = (f"{key} {ours[key]:.3f} ({theirs[key]:.3f})" for key in ("missed", "rejected", "power", "width"))
    print(f"\n{name} in {table}, and by the textbook: {', '.join(shown)}")
    return ours, theirs


@pytest.mark.parametrize(("design", "name"), [(DOWN_SAMPLED, "average_precision"), (FEW, "f1")], ids=["AP", "F1"])
def test_a_comparison_holds_its_level_and_finds_a_real_gain(design, name, samples, expect):
    runs = samples(600)
    expect({"size": figures(design, "compare", name, runs)[0]["rejected"]}, runs, high=0.065)
    ours, theirs = figures(design, "compare, unequal", name, runs)
    expect({"power": ours["power"]}, runs, low=theirs["power"] - 0.1)


def test_two_similar_models_with_clusters_pass_a_non_inferiority_gate(samples, expect):
    runs = samples(600)
    expect({"covers": 1 - figures(SIMILAR, "compare", "roc_auc", runs)[0]["missed"]}, runs, low=0.93)
    ev = ff.evaluate(SIMILAR.draw(runs), score=["a", "b"], by="sample", **SIMILAR.settings)
    passes = ev.check("change(roc_auc) >= -0.02", confident=True)["verdict"] == "pass"
    expect({"passes": passes.mean()}, runs, low=0.95)


def test_two_similar_models_with_clusters_get_about_the_textbook_width():
    ours, theirs = figures(SIMILAR, "compare", "roc_auc", 600)
    assert ours["width"] < 1.15 * theirs["width"]


@pytest.mark.parametrize("name", ["ici", "ece"])
def test_the_calibration_error_of_a_miscalibrated_model(name, samples, expect):
    runs, options = samples(400), {"interval": "bootstrap", "resamples": 100} if name == "ece" else {}
    ev = ff.evaluate(MISCALIBRATED.draw(runs), score="a", by="sample", **MISCALIBRATED.settings)
    ours, theirs = ev.metrics(name, **options), ev.metrics(name, **options | {"interval": "textbook"})
    covers = ours.select(pl.lit(MISCALIBRATED.truth("a")[name]).is_between("lower", "upper").mean()).item()
    ratio = (ours["upper"] - ours["lower"]).median() / (theirs["upper"] - theirs["lower"]).median()
    print(f"\n{name}: {ratio:.2f} times as wide")
    expect({"covers": covers}, runs, low=0.93)
    assert ratio < {"ici": 1.15, "ece": 1.35}[name]


def test_the_ece_of_a_calibrated_model_whose_clusters_nearly_share_score_and_label(rng, samples, expect):
    runs, cluster = samples(300), np.arange(samples(300) * 2_000) // 25
    chance = special.expit(rng.normal(-0.5, 1.5, len(cluster))[cluster] + rng.normal(0, 0.05, len(cluster)))
    y = np.where(rng.random(len(cluster)) < 0.95, rng.random(len(cluster))[cluster], rng.random(len(cluster))) < chance
    ev = ff.evaluate(label=y, score=chance, cluster=cluster, by=cluster // 80)
    expect({"covers": (ev.metrics("ece", interval="bootstrap", resamples=100)["lower"] == 0).mean()}, runs, low=0.93)


@pytest.mark.parametrize(("centres", "tau"), [(5, 0.2), (5, 0.4), (10, 0.2), (20, 0.1), (20, 0.4), (8, 0.7)])
def test_the_prediction_covers_a_new_centre(centres, tau, rng, samples, expect):
    runs = samples(1_000)
    true, new = (special.expit(1.1 + rng.normal(0, tau, size)) for size in (runs * centres, runs))
    centre = np.arange(runs * centres).repeat(80)
    by = {"sample": centre // centres, "centre": centre}
    ev = ff.evaluate(label=centre >= 0, score=rng.random(len(centre)) < true[centre], by=by)
    found = ev.pool("recall", over="centre").with_columns(new=new)
    covers = found.select(pl.col("new").is_between("prediction_lower", "prediction_upper").mean()).item()
    expect({"covers": covers}, runs, low=0.93)


def test_many_tiny_centres_do_not_pull_a_pooled_rate_toward_one_half(rng, samples, expect):
    runs = samples(300)
    centre = np.arange(runs * 200).repeat(10)
    by = {"sample": centre // 200, "centre": centre}
    found = ff.evaluate(label=centre >= 0, score=rng.random(len(centre)) < 0.95, by=by).pool("recall", over="centre")
    print(f"\nmean estimate {found['estimate'].mean():.4f}")
    assert found["estimate"].mean() == pytest.approx(0.95, abs=0.004)
    expect({"covers": found.select(pl.lit(0.95).is_between("lower", "upper").mean()).item()}, runs, low=0.93)


@pytest.mark.parametrize("name", ["roc_auc", "recall", "brier"])
def test_the_range_of_a_sample_size_holds_the_true_need(name, samples, expect):
    design, runs = Risk("a pilot", 0, 60, 0.2), samples(400)

    def planned(rows):
        return ff.evaluate(rows, score="a", by="sample", **design.settings).sample_size(name, width=0.03)

    need = planned(design.draw(1_000, seed=1).with_columns(sample=0))["rows"].item()
    notes = planned(design.draw(runs))["note"].str.replace_all(",", "")
    ends = notes.str.extract_groups(r"about (?<low>\d+) and (?<high>\d+)").struct.unnest().cast(pl.Int64)
    expect({"holds": ends.select(pl.lit(need).is_between("low", "high").mean()).item()}, runs, low=0.9)
