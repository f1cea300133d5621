"""Averages over classes, pooled centres and repeated cross-validation. Replicates lie in one table, as `by` groups."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit, ndtri, softmax

import fourfold as ff

AVERAGED = ["precision", "recall", "f1", "roc_auc", "average_precision"]
OVERALL = ["accuracy", "balanced_accuracy", "mcc", "kappa", "log_loss", "brier"]


@dataclass(frozen=True)
class Classes:
    shares: tuple[float, ...]
    rows: int
    separation: float
    weight_spread: float = 0
    cluster_size: int = 1
    is_multilabel: bool = False

    def draw(self, rng, samples, rows=None):
        """`a` and `b` are equally good models with errors in common."""
        size, count = rows or samples * self.rows, len(self.shares)
        shares, home = np.array(self.shares) / sum(self.shares), np.arange(size) // self.cluster_size
        # Half of a cluster's rows share its class, and all share a part of its errors.
        place = np.where(
            rng.random(size) < 0.5, rng.choice(count, size, p=shares)[home], rng.choice(count, size, p=shares)
        )
        truth = np.eye(count, dtype=bool)[place] | (self.is_multilabel & (rng.random((size, count)) < shares))
        common = rng.normal(size=(home[-1] + 1, count))[home] * 0.8 + self.separation * truth
        logits = [self.separation * (common + rng.normal(size=(size, count)) * 0.6) + np.log(shares) for _ in "ab"]
        a, b = (
            expit(each - self.separation**2 / 2) if self.is_multilabel else softmax(each, axis=1) for each in logits
        )
        columns = {"y": truth if self.is_multilabel else place, "a": a, "b": b, "home": home}
        extra = {"w": rng.lognormal(0, self.weight_spread, size), "small": (home % 3 == 0)}
        return pl.DataFrame(columns | extra | {"sample": np.arange(size) // (rows or self.rows)})

    def evaluation(self, rows, models="a", **more):
        settings = {"weight": "w"} if self.weight_spread else {"cluster": "home"} if self.cluster_size > 1 else {}
        score = {model: ff.classes(model) for model in models}
        return ff.evaluate(rows, label="y", score=score, by="sample", **settings, **more)


CLASSES = {
    "3 classes, 150 rows": Classes((1, 1, 1), 150, 1.5),
    "a rare class": Classes((60, 35, 5), 240, 1.5),
    "nearly perfect": Classes((3, 2, 1, 1), 210, 3.5),
    "a long tail": Classes(tuple(1 / np.arange(1, 11)), 300, 2.5),
    "40 classes of 10 rows": Classes((1,) * 40, 400, 2.5),
    "weights": Classes((5, 3, 2), 300, 1.5, weight_spread=1),
    "40 clusters": Classes((5, 3, 2), 320, 1.5, cluster_size=8),
    "multilabel": Classes((4, 3, 2, 1), 150, 1.5, is_multilabel=True),
}


def averages(table):
    is_overall = (pl.col("class") == "(overall)") & pl.col("metric").is_in(OVERALL)
    is_average = pl.col("class").is_in(["(macro)", "(weighted)", "(micro)"]) & pl.col("metric").is_in(AVERAGED)
    return table.filter(is_overall | is_average).with_columns(cell=pl.concat_str("class", "metric", separator=" "))


def rates(table, event):
    """An absent interval covers nothing."""
    return dict(table.group_by("cell", maintain_order=True).agg(event.fill_null(False).mean()).rows())


def covers(truth, lower="lower", upper="upper"):
    return (pl.col(lower) <= truth) & (truth <= pl.col(upper))


def batches(design, rng, runs):
    most = 1_500_000 // (design.rows * len(design.shares))
    return (design.draw(rng, min(most, runs - start)) for start in range(0, runs, most))


@pytest.mark.parametrize("name", CLASSES)
def test_averages_cover(name, rng, samples, expect):
    design, runs = CLASSES[name], samples(2000 if len(CLASSES[name].shares) < 20 else 1000)
    metrics = AVERAGED + OVERALL * (not design.is_multilabel)
    population = design.draw(rng, 1, samples(10_000_000) // len(design.shares))
    truth = averages(ff.evaluate(population, label="y", score=ff.classes("a")).metrics(metrics, interval=None))
    found = averages(pl.concat(design.evaluation(rows).metrics(metrics) for rows in batches(design, rng, runs)))
    found = found.join(truth.select("cell", truth="estimate"), on="cell", maintain_order="left")
    expect(rates(found, covers(pl.col("truth"))), runs, low=0.93)


@pytest.mark.parametrize("name", ["3 classes, 150 rows", "a long tail"])
def test_bootstrapped_averages_cover(name, rng, samples, expect):
    """Each of these is lifted by noise, in every class alike."""
    design, runs, metrics = CLASSES[name], samples(300), ["ks", "ece", "recall_at_fpr(max_fpr=0.1)"]
    population = design.draw(rng, 1, samples(10_000_000) // len(design.shares))
    truth = ff.evaluate(population, label="y", score=ff.classes("a")).metrics(metrics, interval=None)
    found = design.evaluation(design.draw(rng, runs)).metrics(metrics, interval="bootstrap", resamples=30)
    found = found.join(truth.select("class", "metric", truth="estimate"), on=["class", "metric"])
    macro = found.filter(pl.col("class") == "(macro)").with_columns(cell="metric")
    expect(rates(macro, covers(pl.col("truth"))), runs, low=0.93)


@pytest.mark.parametrize("name", ["a rare class", "a long tail", "40 clusters", "multilabel"])
@pytest.mark.parametrize("table", ["compare", "gaps"])
def test_equal_averages_seldom_differ(name, table, rng, samples, expect):
    design, runs = CLASSES[name], samples(1000)
    metrics = ["f1", "roc_auc", *["kappa"] * (not design.is_multilabel)]

    def tested(rows):
        if table == "compare":
            return design.evaluation(rows, "ab").compare(metrics)
        return design.evaluation(rows, slices="small").gaps(metrics, reference={"small": False})

    found = averages(pl.concat(map(tested, batches(design, rng, runs))))
    expect(rates(found, pl.col("p_value") < 0.05), runs, high=0.065)


@dataclass(frozen=True)
class Centres:
    centres: int
    rows: int
    prevalence: float = 0.3
    auc: float = 0.8
    # Of the AUC's logit, and of the logit of the recall.
    tau: float = 0.3
    recall: float = 0.75


CENTRES = {
    "8 centres": Centres(8, 300),
    "8 alike": Centres(8, 300, tau=0),
    "8 far apart": Centres(8, 1000, tau=0.7),
    "8 small": Centres(8, 80),
    "8 nearly perfect": Centres(8, 200, auc=0.96, recall=0.95),
    "8 that hardly miss": Centres(8, 300, recall=0.995),
    "30 centres": Centres(30, 300),
    "30 small": Centres(30, 80),
    "30 small, far apart": Centres(30, 80, tau=0.7, recall=0.9),
    "15 with few events": Centres(15, 150, prevalence=0.04, tau=0.5),
    "60 small, alike": Centres(60, 80, tau=0, auc=0.9, recall=0.9),
}


@pytest.mark.parametrize("name", CENTRES)
def test_pooled_centres_cover(name, rng, samples, expect):
    design, runs = CENTRES[name], samples(2000 if CENTRES[name].centres < 10 else 1000)
    count = runs * design.centres
    centre = np.arange(count).repeat((design.rows * rng.lognormal(-0.18, 0.6, count)).astype(int) + 10)
    usual = {"roc_auc": design.auc, "recall": design.recall, "observed_expected": 0.5}
    true, new = ({key: expit(logit(usual[key]) + rng.normal(0, design.tau, n)) for key in usual} for n in (count, runs))
    y = rng.random(len(centre)) < design.prevalence
    separation = np.sqrt(2) * ndtri(true["roc_auc"])[centre]
    score = rng.normal(separation * y)
    # Its log varies as the others' logits do, around a ratio of 1.
    usual["observed_expected"], (true["observed_expected"], new["observed_expected"]) = (
        1,
        (np.exp(logit(each["observed_expected"])) for each in (true, new)),
    )
    columns = {
        "s": score,
        "flag": score > separation - ndtri(true["recall"])[centre],
        "p": np.minimum(design.prevalence / true["observed_expected"][centre], 1),
    }
    rows = pl.DataFrame({"y": y, "sample": centre // design.centres, "centre": centre % design.centres, **columns})
    scores = {"roc_auc": ("s", "raw"), "recall": ("flag", "raw"), "observed_expected": ("p", "probability")}
    found = pl.concat(
        ff.evaluate(rows, label="y", score=column, scale=scale, by=["sample", "centre"]).pool(name, over="centre")
        for name, (column, scale) in scores.items()
    ).sort("metric", "sample")
    found = found.with_columns(cell="metric", new=np.concatenate([new[key] for key in sorted(usual)]))
    expect(rates(found, covers(pl.col("metric").replace_strict(usual, return_dtype=pl.Float64))), runs, low=0.93)
    predicted = rates(found, covers(pl.col("new"), "prediction_lower", "prediction_upper"))
    print("  a new centre: " + ", ".join(f"{key} {rate:.1%}" for key, rate in predicted.items()))


@pytest.mark.filterwarnings("ignore:.*ranks clearly backwards")
@pytest.mark.parametrize("of_predictions", [0, 0.3, 1])
@pytest.mark.parametrize(("centres", "rate", "case_mix"), [(6, 0.1, 0.3), (25, 0.02, 0), (50, 0.03, 0.4)])
def test_a_pooled_ratio_covers_whichever_side_varies(centres, rate, case_mix, of_predictions, rng, samples, expect):
    """The log of a centre's ratio varies around 0. This share of that lies in its predictions, the rest in outcomes."""
    runs = samples(3000)
    centre = np.arange(runs * centres)
    rows, shift = rng.integers(50, 500, len(centre)), rng.normal(0, 0.4, len(centre))
    usual = rate * rng.lognormal(0, case_mix, len(centre))
    events = rng.binomial(rows, np.minimum(usual * np.exp((1 - of_predictions) * shift), 1))
    table = pl.DataFrame({"sample": centre // centres, "centre": centre % centres, "1": events, "0": rows - events})
    table = table.with_columns(p=np.minimum(usual * np.exp(-of_predictions * shift), 1))
    counts = table.unpivot(["0", "1"], index=["sample", "centre", "p"], variable_name="y", value_name="n")
    ev = ff.evaluate(counts, label="y", positive="1", score="p", frequency="n", by=["sample", "centre"])
    found = ev.pool("observed_expected", over="centre").with_columns(cell="metric", new=rng.lognormal(0, 0.4, runs))
    expect(rates(found, covers(1)), runs, low=0.93)
    print("  a new centre:", rates(found, covers(pl.col("new"), "prediction_lower", "prediction_upper")))


def ridge(train, labels, test):
    """Linear discriminants for many training sets at once."""
    centre = train.mean(axis=1, keepdims=True)
    x = train - centre
    slopes = np.linalg.solve(x.mT @ x + np.eye(x.shape[-1]), x.mT @ (labels[..., None] - 0.5))
    return expit(4 * (test - centre) @ slopes)[..., 0]


def neighbours(train, labels, test):
    """The share of positives among the 15 nearest training rows."""
    distances = (train**2).sum(axis=-1)[:, None] - 2 * test @ train.mT
    nearest = distances.argpartition(15)[..., :15]
    return (np.take_along_axis(labels[:, None], nearest, axis=2).sum(axis=-1) + 0.5) / 16


@pytest.mark.parametrize(
    ("learner", "features", "k", "repeats"),
    [(ridge, 5, 5, 1), (ridge, 5, 5, 10), (ridge, 30, 10, 5), (ridge, 5, 10, 10), (neighbours, 5, 5, 5)],
)
def test_repeated_cross_validation_seldom_rejects_a_true_null(learner, features, k, repeats, rng, samples, expect):
    """Each of two learners sees its own half of the features, and the halves are equally telling."""
    runs, rows, parts = samples(1000), 200, []
    y = rng.random((runs, rows)) < 0.5
    x = rng.normal(size=(2, runs, rows, features)) + y[..., None] / np.sqrt(features)
    for repeat in range(repeats):
        fold = rng.permutation(rows) % k
        for held in (fold == each for each in range(k)):
            a, b = (learner(own[:, ~held], y[:, ~held], own[:, held]).ravel() for own in x)
            keys = {"sample": np.arange(runs).repeat(held.sum()), "repeat": repeat, "fold": int(fold[held][0])}
            parts.append(pl.DataFrame({"y": y[:, held].ravel(), "a": a, "b": b, **keys}))
    evaluation = ff.evaluate(pl.concat(parts), label="y", score=["a", "b"], by="sample", fold=["repeat", "fold"])
    found = evaluation.compare(["roc_auc", "accuracy", "brier"]).with_columns(cell="metric")
    expect(rates(found, pl.col("p_value") < 0.05), runs, high=0.05)
