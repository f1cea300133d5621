"""Intervals where modes combine. A tally needs none here, since the laws hold it to the intervals of its rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import special
from sklearn import metrics as sk

import fourfold as ff
from tests.simulation.test_labels import METRICS, VARIANTS, Week, alone, covered

NAMES = ["a", "b", "c", "d"]


def tickets(rng, rows, weeks=1, cluster_size=1):
    """Four uneven classes. The model is too sure, and right about two times in three."""
    place = np.arange(rows * weeks)
    cluster = place // cluster_size
    shared, own = rng.normal(size=(2, len(place), len(NAMES)))
    logits = 1.3 * (shared[cluster] + own) + [0.8, 0.3, 0, -0.6]
    label = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = special.softmax(1.4 * logits + rng.normal(0, 0.5, logits.shape), axis=1)
    others = {"y": np.array(NAMES)[label], "week": place // rows, "cluster": cluster, "luck": rng.random(len(place))}
    return pl.DataFrame(dict(zip(NAMES, scores.T, strict=True)) | others)


@pytest.fixture(scope="module")
def truth():
    rows = tickets(np.random.default_rng(0), 2_000_000)
    y, scores = rows["y"].cast(pl.Enum(NAMES)).to_physical().to_numpy(), rows[NAMES].to_numpy()
    picked = scores.argmax(axis=1)
    return {
        "d recall": sk.recall_score(y == 3, picked == 3),
        "a precision": sk.precision_score(y == 0, picked == 0),
        "(overall) accuracy": sk.accuracy_score(y, picked),
        "(overall) mcc": sk.matthews_corrcoef(y, picked),
        "(overall) log_loss": sk.log_loss(y, scores),
        "(macro) f1": sk.f1_score(y, picked, average="macro"),
        "(weighted) precision": sk.precision_score(y, picked, average="weighted"),
        "(macro) roc_auc": np.mean([sk.roc_auc_score(y == each, scores[:, each]) for each in range(len(NAMES))]),
    }


def of_classes(found, truth):
    named = found.with_columns(metric=pl.format("{} {}", "class", "metric"))
    return named.filter(pl.col("metric").is_in(list(truth)))


CHANCES = {
    "at random": pl.lit(0.15),
    "the unsure ones": pl.when(pl.max_horizontal(NAMES) < 0.7).then(0.6).otherwise(0.1),
    "one class's queue": pl.when(pl.col("d") == pl.max_horizontal(NAMES)).then(0.9).otherwise(0.12),
}


@pytest.mark.parametrize(("labelled", "cluster_size"), [*((name, 1) for name in CHANCES), ("at random", 10)])
def test_estimated_labels_with_classes(labelled, cluster_size, truth, rng, samples, expect):
    runs, names = samples(600), list({name.split()[1]: None for name in truth})

    def batch():
        rows = tickets(rng, 2_000, 30, cluster_size).with_columns(
            y=pl.when(pl.col("luck") < CHANCES[labelled]).then("y")
        )
        cluster = "cluster" if cluster_size > 1 else None
        ev = ff.evaluate(rows, label="y", score=ff.classes(NAMES), by="week", missing="estimate", cluster=cluster)
        return ev.metrics(names)

    expect(covered(of_classes(pl.concat(batch() for _ in range(runs // 30)), truth), truth), runs, low=0.93)


@pytest.mark.parametrize("labelled", [(0.3, 0.3), (0.9, 0.2)], ids=["at random", "review queue"])
def test_estimated_labels_with_folds(labelled, rng, samples, expect):
    week, runs = Week(2_000, labelled), samples(600)

    def table(week, rows):
        return week.evaluation(rows.with_columns(fold=pl.int_range(pl.len()) % 5), fold="fold").metrics(METRICS)

    expect(covered(alone(week, rng, runs, table), week.truth()), runs, low=0.93)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_rule_on_a_gap_with_estimated_labels(variant, rng, samples, expect):
    sound, runs = Week(1_500, (0.9, 0.15), **VARIANTS[variant]), samples(600)
    worse = replace(sound, skill=1.2, labelled=(0.6, 0.1))

    def checks(_, rows):
        other = worse.draw(rng, rows.height // sound.rows).with_columns(pl.col("cluster") + 10**7, part=1)
        ev = sound.evaluation(pl.concat([rows.with_columns(part=0), other]), slices="part")
        return (
            ev.check(["ratio(recall) >= 0.8", "ratio(precision) >= 0.8"]).filter(segment="1").rename({"rule": "metric"})
        )

    truth = {f"ratio({name}) >= 0.8": worse.truth()[name] / sound.truth()[name] for name in ("recall", "precision")}
    expect(covered(alone(sound, rng, runs, checks), truth), runs, low=0.93)


@pytest.mark.parametrize("cluster_size", [1, 10])
def test_the_planned_size_gives_an_average_its_width(cluster_size, truth, rng):
    def evaluation(rows, weeks=1):
        cluster = "cluster" if cluster_size > 1 else None
        drawn = tickets(rng, rows, weeks, cluster_size)
        return ff.evaluate(drawn, label="y", score=ff.classes(NAMES), by="week", cluster=cluster)

    names = ["accuracy", "f1", "roc_auc", "log_loss"]
    planned = of_classes(evaluation(20_000).sample_size(names, width=0.05), truth)
    assert planned.height == len(names)
    for name, rows in planned.select("metric", "rows").rows():
        found = of_classes(evaluation(round(rows, -1), 20).metrics(name.split()[1]), truth)
        assert (found["upper"] - found["lower"]).mean() == pytest.approx(0.05, rel=0.08), name
