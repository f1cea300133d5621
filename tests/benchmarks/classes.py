"""Macro F1 and AUC of ten classes: with intervals in fourfold, and without in scikit-learn."""

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

import fourfold as ff
from tests.benchmarks.timing import timed

ROWS, CLASSES = 1_000_000, 10


def _ours(y, p):
    table = ff.evaluate(label=y, score=ff.classes(p)).metrics(["f1", "roc_auc"])
    return table.filter(pl.col("class") == "(macro)", pl.col("lower") < pl.col("upper"))["estimate"].to_list()


def _theirs(y, p):
    return [f1_score(y, p.argmax(axis=1), average="macro"), roc_auc_score(y, p, multi_class="ovr")]


def _prepared(tool):
    rng = np.random.default_rng(0)
    y = rng.integers(0, CLASSES, ROWS)
    p = softmax(rng.normal(size=(ROWS, CLASSES)) + 2 * np.eye(CLASSES)[y], axis=1)
    tool(y[:1000], p[:1000])
    return lambda: tool(y, p)


def classes():
    ours, theirs = (timed(_prepared, tool) for tool in (_ours, _theirs))
    np.testing.assert_allclose(ours.answer, theirs.answer)
    for name, each in (("fourfold", ours), ("scikit-learn", theirs)):
        print(f"Macro F1 and AUC, 1M rows × 10 classes, {name}: {each.seconds:.2f} s, {each.added_mb:,.0f} MB")
    print(f"Times faster: {theirs.seconds / ours.seconds:.1f}; the target is 1")
