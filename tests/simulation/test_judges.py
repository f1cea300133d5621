"""Estimates with a proxy label, and the leaderboard. Replicates lie in one table, as `by` groups."""

import numpy as np
import polars as pl
import pytest
from scipy import special
from sklearn import metrics as sk

import fourfold as ff
from tests.simulation.test_labels import covered

METRICS = ["precision", "recall", "roc_auc"]
VARIANTS = {"plain": {}, "weights": {"weight": "w"}, "clusters": {"cluster": "cluster"}}


def shared(rng, size, is_clustered):
    """Normal noise, of which clusters of five rows share half."""
    own = rng.normal(size=size)
    return (own + rng.normal(size=size)[np.arange(size) // 5]) / 2**0.5 if is_clustered else own


def items(rng, rows, runs, is_clustered=False):
    """The model sees a skewed risk with noise. Each judge is a proxy, and 300 rows of each run have the true label."""
    size = rows * runs
    risk = (special.gammaincinv(6, special.ndtr(np.linspace(-6, 6, 2_001))) - 6) / 6**0.5
    risk = np.interp(shared(rng, size, is_clustered), np.linspace(-6, 6, 2_001), risk)
    y, error = special.ndtr(shared(rng, size, is_clustered)) < special.expit(3 * risk - 1.2), rng.normal(size=size)
    score = special.expit(2 * (risk + 0.6 * error) - 0.8)
    judges = {
        "good": y ^ (rng.random(size) < 0.1),
        "useless": rng.random(size) < 0.4,
        "follows the model": np.where(rng.random(size) < 0.5, score >= 0.5, y ^ (rng.random(size) < 0.05)),
        "a grade": (2 * y + error + rng.normal(size=size)).round(1),
    }
    place = np.arange(size)
    keys = {"run": place // rows, "cluster": place // 5, "w": rng.lognormal(0, 0.7, size), "truth": y}
    return pl.DataFrame({"y": pl.Series(y).set(pl.Series(place % rows >= 300), None), "s": score, **keys, **judges})


@pytest.fixture(scope="module")
def truth():
    y, s = items(np.random.default_rng(0), 1_500_000, 1)["truth", "s"]
    return dict(
        zip(
            METRICS,
            (sk.precision_score(y, s >= 0.5), sk.recall_score(y, s >= 0.5), sk.roc_auc_score(y, s)),
            strict=True,
        )
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_proxy_never_misleads_and_a_good_one_helps(variant, truth, rng, samples, expect):
    runs = samples(600)
    rows = items(rng, 1_500, runs, variant == "clusters")

    def table(**more):
        return ff.evaluate(
            rows, label="y", score="s", by="run", missing="estimate", **VARIANTS[variant], **more
        ).metrics(METRICS)

    def widths(found):
        return found.group_by("metric", maintain_order=True).agg((pl.col("upper") - pl.col("lower")).median())["upper"]

    labelled = ff.evaluate(rows.drop_nulls("y"), label="y", score="s", by="run", **VARIANTS[variant])
    alone, without = widths(labelled.metrics(METRICS)), widths(table())
    for judge in ("good", "useless", "follows the model", "a grade"):
        found = table(proxy=judge)
        ratios = widths(found) / alone, widths(found) / without
        print(
            f"\n{judge}: {ratios[0].round(2).to_list()} of the labels' own width, "
            f"{ratios[1].round(2).to_list()} of none"
        )
        expect(covered(found, truth), runs, low=0.93)
        assert (ratios[0] <= (0.85 if judge == "good" else 1.05)).all()
        assert judge != "useless" or (ratios[1] <= 1.05).all()


# How much noisier each model is than the first.
FIELDS = {"equal": 0, "nearly equal": 0.1, "far apart": 1}


@pytest.mark.parametrize(
    ("models", "field", "variant"),
    [
        *((models, field, "plain") for models in (2, 10, 50) for field in FIELDS),
        *((10, field, variant) for field in ("equal", "nearly equal") for variant in ("weights", "clusters", "folds")),
    ],
)
def test_the_truly_best_model_may_be_the_best(models, field, variant, rng, samples, expect):
    runs, rows, is_clustered = samples(600 if models < 50 else 300), 300, variant == "clusters"
    size = runs * rows
    risk, place = shared(rng, size, is_clustered), np.arange(size)
    scores = {
        str(n): special.expit(
            2 * (risk + (0.5 + FIELDS[field] * n / (models - 1)) * shared(rng, size, is_clustered)) - 1
        )
        for n in range(models)
    }
    keys = {"run": place // rows, "cluster": place // 5, "fold": place % 5, "w": rng.lognormal(0, 0.7, size)}
    table = pl.DataFrame({"y": rng.random(size) < special.expit(2.5 * risk - 1), **scores, **keys})
    roles = (VARIANTS | {"folds": {"fold": "fold"}})[variant]
    ev = ff.evaluate(table, label="y", score=list(scores), by="run", **roles)
    boards = {metric: ev.leaderboard(metric) for metric in ("roc_auc", "accuracy")}
    expect({name: board.filter(model="0")["may_be_best"].mean() for name, board in boards.items()}, runs, low=0.93)
    if field == "far apart":
        last = boards["roc_auc"].filter(model=str(models - 1))
        expect({"the worst is ruled out": 1 - last["may_be_best"].mean()}, runs, low=0.9)
