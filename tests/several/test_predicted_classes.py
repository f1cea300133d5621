"""Predicted classes are not copied for every class. A scan's are, and so must give the same."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff

METRICS = ["accuracy", "precision", "recall", "f1", "specificity", "mcc", "kappa", "balanced_accuracy", "flag_rate"]


def predictions(rows, classes):
    random = np.random.default_rng(0)
    y, keys = random.integers(0, classes, rows), {key: random.integers(0, 3, rows) for key in ("g", "site", "n")}
    guesses = {name: np.where(random.random(rows) < 0.6, y, random.integers(1, classes + 1, rows)) for name in "ab"}
    return pl.DataFrame({"y": y, **guesses, **keys})


@pytest.mark.parametrize("classes", [2, 12])
@pytest.mark.parametrize("roles", [{}, {"by": "site", "slices": "g", "frequency": "n"}, {"fold": "site"}], ids=str)
def test_merged_true_negatives_change_nothing(classes, roles):
    rows, score = predictions(300, classes), {name: ff.classes(name) for name in "ab"}
    eager, scan = (ff.evaluate(each, label="y", score=score, **roles) for each in (rows, rows.lazy()))
    for name, arguments in {
        "metrics": [METRICS],
        "compare": [METRICS],
        "confusion": [],
        "confusion_matrix": [],
    }.items():
        assert_frame_equal(getattr(eager, name)(*arguments), getattr(scan, name)(*arguments).collect(), rel_tol=1e-6)


def test_more_rows_and_classes_than_could_be_copied():
    rows = predictions(60_000, 4_000)
    found = ff.evaluate(rows, label="y", score=ff.classes("a")).metrics("f1").filter(pl.col("class") == "(macro)")
    assert found["estimate"].item() == pytest.approx(sk.f1_score(rows["y"], rows["a"], average="macro"))


def test_a_row_without_probabilities_is_given_to_no_class():
    rows = pl.DataFrame({"y": list("aaabb"), "a": [0.9, None, None, 0.2, None], "b": [0.1, None, None, 0.8, None]})
    counts = ff.evaluate(rows, label="y", score=ff.classes(["a", "b"]), abstain="wrong").confusion()
    assert counts.select("tp", "fp", "fn").rows() == [(1, 0, 2), (1, 0, 1)]
