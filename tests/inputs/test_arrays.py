"""Arrays in place of a table: `evaluate` and `compute`."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from polars.testing import assert_frame_equal
from sklearn import metrics as sk
from sklearn.naive_bayes import GaussianNB

import fourfold as ff
from tests.support import METRICS, P, Y, auc, close, predictions
from tests.tables.predictions import ROWS


class Tensor:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values)


FORMS = {
    "list": list,
    "tuple": tuple,
    "numpy": np.array,
    "objects": lambda values: np.array(values, dtype=object),
    "column": lambda values: np.array(values)[:, None],
    "strided": lambda values: np.array([values, values]).T[:, 1],
    "big-endian": lambda values: np.array(values, dtype=">f8"),
    "half floats": lambda values: np.array(values, dtype=np.float16),
    "polars": pl.Series,
    "pandas": lambda values: pd.Series(values, index=[5, 3, 1, 0, 2, 4]),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas array": pd.array,
    "pandas index": pd.Index,
    "pandas frame": lambda values: pd.DataFrame({"column": values}),
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([values[:2], values[2:]]),
    "tensor": Tensor,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_array(form):
    assert auc(ff.evaluate(label=form(Y), score=form(P))) == close(8 / 9)
    assert ff.roc_auc.compute(form(Y), form(P)) == close(8 / 9)


def test_every_role_takes_an_array():
    columns = {"label": "y", "weight": "w", "frequency": "n", "cluster": "patient", "threshold": "t"}
    arrays = {role: ROWS[name].to_numpy() for role, name in columns.items()}
    found = ff.evaluate(**arrays, score={"s": ROWS["s"]}, by={"fold": ROWS["fold"]}, slices={"g": ROWS["g"].to_list()})
    expected = ff.evaluate(ROWS, **columns, score="s", by="fold", slices="g")
    assert_frame_equal(found.metrics(), expected.metrics())
    assert_frame_equal(found.weak_slices("g", fdr=0.99), expected.weak_slices("g", fdr=0.99))


def test_a_lone_array_is_named_for_its_role():
    table = ff.evaluate(label=Y, score=pl.Series("p", P), by=[1] * 6, slices=list("aaabbb")).confusion()
    assert table.select("model", "by", "slice", "segment").row(-1) == ("score", 1, "slices", "b")


def test_one_name_in_several_roles():
    table = ff.evaluate(label=Y, score={"label": P, "g": P[::-1]}, by={"g": [7] * 6}).confusion()
    assert table.select("model", "g", "tp").rows() == [("label", 7, 2), ("g", 7, 1)]


def test_a_mask_marks_missing_values():
    masked = np.ma.array([*P, 0.0], mask=[False] * 6 + [True])
    assert ff.roc_auc.compute([*Y, 1], masked, missing="drop") == close(8 / 9)
    with pytest.raises(ff.InputError, match="missing"):
        auc(ff.evaluate({"y": [*Y, 1], "p": masked}, label="y", score="p"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"score": P[:5]}, "'label' has 6, 'score' has 5"),
        ({"score": [0.5]}, "'score' has 1"),
        ({"score": [P, P]}, "in a mapping"),
        ({"score": "p"}, "pass its table first"),
        ({"score": 0.5}, "not float"),
        ({"score": set(P)}, "not set"),
        ({"label": None}, "needs the true classes"),
        ({"label": [1, "a"] * 3}, "one type"),
        ({"label": pd.Series(Y), "score": pd.Series(P, index=range(6)[::-1])}, "indexes of 'label' and 'score' differ"),
        ({"label": pd.Series(Y), "score": {"g": pd.Series(P)[::-1]}, "by": {"g": [1] * 6}}, "indexes .* differ"),
        ({"label": [], "score": []}, "no rows"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ff.InputError, match=message):
        auc(ff.evaluate(**{"label": Y, "score": P} | settings))


@pytest.mark.parametrize("arguments", [(Y, P), (np.array(Y), np.array(P)), (GaussianNB(), np.ones((6, 2)), Y)])
def test_calling_a_metric_on_arrays_points_the_way(arguments):
    with pytest.raises(ff.InputError, match=r"ff\.roc_auc\.compute\(label, score\).*ff\.scorer\(ff\.roc_auc\)"):
        ff.roc_auc(*arguments)


@given(predictions(), st.sampled_from([{}, {"direction": "lower"}, {"positive": 0}, {"weight": "w"}]))
def test_compute_is_the_expression(data, options):
    data = data.with_columns(pl.col("y").cast(pl.Int8))
    expected = data.select(metric("y", "s", **options).alias(name) for name, metric in METRICS.items()).row(0)
    options = options | {"weight": data["w"]} if "weight" in options else options
    found = [metric.compute(data["y"], data["s"], **options) for metric in METRICS.values()]
    assert found == close(list(expected), 1e-7)


def test_compute_takes_options_and_gives_none_where_undefined():
    assert ff.fbeta.compute(Y, P, beta=2, threshold=0.3) == close(sk.fbeta_score(Y, np.array(P) >= 0.3, beta=2))
    assert ff.recall.compute(Y, P, threshold=[1, 1, 0, 1, 1, 1]) == close(1 / 3)
    assert ff.cost.compute(Y, P, fp=1, fn=[0, 0, 5, 0, 0, 0]) == close(1)
    assert ff.roc_auc.compute([1, 1], [0.2, 0.3]) is None
    assert ff.precision.compute([], []) is None


@pytest.mark.parametrize(
    ("y", "p", "message"),
    [
        ([1, 0, -1], [0.1] * 3, "holds -1 and 0"),
        ([1, 0, 0.5], [0.1] * 3, "holds 0 and 0.5"),
        ([1, 2], [0.1] * 2, "holds 2"),
        ([1, 0, math.nan], [0.1] * 3, "missing"),
        ([1, 0, 0], [0.1, math.nan, 0.2], "missing"),
        ([1, 0, 0], [0.1, None, 0.2], "missing"),
        ([1, 0], [0.1, 1.5], "probability"),
        ([1, 0], [0.1, math.inf], "finite"),
    ],
)
def test_compute_checks_its_input(y, p, message):
    with pytest.raises(ff.InputError, match=message):
        ff.brier.compute(y, p)


def test_a_metric_declared_in_a_script_reaches_other_processes():
    code = """
import pickle, joblib, fourfold as ff

@ff.threshold_metric(best=1)
def hits(c, *, worth=1):
    return worth * c.tp

metrics = [hits, pickle.loads(pickle.dumps(hits.with_options(worth=2)))]
print(joblib.Parallel(2)(joblib.delayed(each.compute)([1, 0], [0.9, 0.1]) for each in metrics))
"""
    assert subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout.strip() == b"[1.0, 2.0]"
