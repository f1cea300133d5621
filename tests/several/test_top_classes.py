"""Metrics of whole rows of classes, against scikit-learn, and the top label."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import fourfold as ff
from tests.support import close

RNG = np.random.default_rng(3)
LOGITS, WEIGHT = RNG.normal(0, 1.5, (400, 5)), RNG.lognormal(size=400)
Y, P = (LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(axis=1), softmax(1.5 * LOGITS, axis=1)
TAGS, CHANCES = LOGITS + RNG.logistic(size=LOGITS.shape) > 0.5, 1 / (1 + np.exp(0.5 - LOGITS))
weighted_or_not = pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])


def value(evaluation, metric, of="(overall)"):
    return evaluation.metrics(metric).filter(pl.col("class") == of)["estimate"].item()


@weighted_or_not
@pytest.mark.parametrize("k", [1, 2, 4])
def test_top_k_accuracy(k, weight):
    ev = ff.evaluate(label=Y, score=ff.classes(P), weight=weight)
    assert value(ev, f"top_k_accuracy(k={k})") == close(sk.top_k_accuracy_score(Y, P, k=k, sample_weight=weight))
    is_within = (P[:, 3:4] < P).sum(axis=1) < k
    expected = np.average(is_within[Y == 3], weights=None if weight is None else weight[Y == 3])
    assert value(ev, f"top_k_accuracy(k={k})", "3") == close(expected)


def test_a_tie_at_the_cut_counts_in_proportion():
    ev = ff.evaluate(label=[1, 0], score=ff.classes(np.array([[0.4, 0.2, 0.2, 0.2], [0.25] * 4])))
    assert value(ev, "top_k_accuracy(k=2)") == close((1 / 3 + 1 / 2) / 2)


@weighted_or_not
@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_weighted_kappa(weights, weight):
    found = value(ff.evaluate(label=Y, score=ff.classes(P), weight=weight), ff.kappa.with_options(weights=weights))
    assert found == close(sk.cohen_kappa_score(Y, P.argmax(axis=1), weights=weights, sample_weight=weight))


@weighted_or_not
def test_multilabel_rows(weight):
    ev, flags = ff.evaluate(label=TAGS, score=ff.classes(CHANCES), weight=weight), CHANCES >= 0.5
    assert value(ev, "accuracy") == close(sk.accuracy_score(TAGS, flags, sample_weight=weight))
    for name in ("precision", "recall", "f1"):
        expected = getattr(sk, f"{name}_score")(TAGS, flags, average="samples", sample_weight=weight, zero_division=0)
        assert value(ev, name, "(samples)") == close(expected), name


def test_the_top_label_is_a_binary_problem():
    top, is_right = ff.evaluate(label=Y, score=ff.classes(P)).top_label(), P.argmax(axis=1) == Y
    assert top.metrics(["prevalence", "roc_auc"])["estimate"].to_list() == close(
        [is_right.mean(), sk.roc_auc_score(is_right, P.max(axis=1))]
    )
    is_answered = P.max(axis=1) >= 0.8
    found = top.sweep(0.8, metrics=["flag_rate", "precision"]).select("flag_rate", "precision").row(0)
    assert found == close((is_answered.mean(), is_right[is_answered].mean()))


def test_the_top_label_of_two_classes():
    top = ff.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.2, 0.4, 0.7]).top_label()
    assert top.sweep().select("threshold", "tp", "fp").rows()[1:] == [
        (0.9, 1, 0),
        (0.8, 2, 0),
        (0.7, 2, 1),
        (0.6, 2, 2),
    ]


def test_class_shares_and_drift_need_no_label():
    week = np.arange(len(Y)) // 200
    ev = ff.evaluate(score=ff.classes(np.where(week[:, None], np.sort(P), P)), by={"week": week})
    shares = ev.metrics().filter(week=0).head(5)["estimate"].to_list()
    assert shares == close(list(np.bincount(P[:200].argmax(axis=1)) / 200))
    assert (ev.drift().filter(pl.col("class") == "4")["p_adjusted"] < 1e-6).item()
