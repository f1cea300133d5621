"""Expressions in the contexts that Polars offers, and those that work row by row."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import fourfold as ff
from tests.support import METRICS, binormal, close


def test_a_lazy_frame_of_many_chunks_is_one_sample():
    rows = binormal(np.random.default_rng(0), 250_000).with_columns(g=pl.int_range(pl.len()) % 2)
    plan = pl.concat([chunk.lazy() for chunk in rows.iter_slices(60_000)])
    asked = [ff.roc_auc("y", "s"), ff.log_loss("y", "s"), ff.recall("y", "s")]

    def expected(rows):
        y, s = rows["y"].to_numpy(), rows["s"].to_numpy()
        return close([sk.roc_auc_score(y, s), -np.log(np.where(y, s, 1 - s)).mean(), (s[y] >= 0.5).mean()])

    assert plan.select(asked).collect().row(0) == expected(rows)
    assert plan.group_by("g").agg(asked).sort("g").drop("g").collect().row(1) == expected(rows.filter(g=1))


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_group_that_loses_all_its_rows_is_null_and_disturbs_no_other(weight):
    kept = pl.DataFrame({"y": [1, 0, 1, 0, 1], "s": [0.9, 0.6, 0.4, 0.2, 0.5], "w": [1.0, 2, 1, 1, 3]})
    lost = pl.DataFrame({"y": [1, None], "s": [math.nan, 0.5], "w": [1.0, 1.0]})
    rows = pl.concat(each.with_columns(g=g) for g, each in enumerate([lost, kept, lost, kept, lost]))
    asked = [metric("y", "s", weight=weight, missing="drop") for metric in METRICS.values()]
    alone, nothing = close(kept.select(asked).row(0)), (None,) * len(asked)
    assert rows.group_by("g", maintain_order=True).agg(asked).drop("g").rows() == [nothing, alone] * 2 + [nothing]
    assert lost.select(asked).row(0) == nothing


def test_windows_equal_their_own_rows():
    rows = binormal(np.random.default_rng(2), 40, prevalence=0.5).with_columns(day=pl.int_range(40))
    y, s = rows["y"].to_numpy(), rows["s"].to_numpy()
    auc = ff.roc_auc("y", "s")
    halves = [sk.roc_auc_score(y[start : start + 20], s[start : start + 20]) for start in (0, 20)]
    assert rows.lazy().group_by_dynamic("day", every="20i").agg(auc).collect()["roc_auc"].to_list() == close(halves)
    assert rows.lazy().rolling("day", period="20i").agg(auc).collect()["roc_auc"][[19, 39]].to_list() == close(halves)
    assert rows.select(auc.over(pl.col("day") // 20))["roc_auc"][[0, 39]].to_list() == close(halves)


def test_a_literal_stands_for_a_whole_column():
    rows = pl.DataFrame({"y": [1, 1, 1], "s": [0.5, 0.5, 0.5], "w": [2, 2, 2]})
    expected = rows.select(metric("y", "s", weight="w") for metric in METRICS.values()).row(0)
    assert rows.select(metric("y", "s", weight=pl.lit(2)) for metric in METRICS.values()).row(0) == close(expected)
    assert rows.select(a=ff.brier(pl.lit(1), "s"), b=ff.brier("y", pl.lit(0.5))).row(0) == (0.25, 0.25)


def test_tiny_weights_do_not_underflow_in_a_ranking():
    rows = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.6, 0.4], "w": [1e-200] * 3})
    found = rows.select(ff.average_precision("y", "s", weight="w"), ff.roc_auc("y", "s", weight="w"))
    assert found.row(0) == close((5 / 6, 1 / 2))


def test_outcome_names_each_cell():
    rows = pl.DataFrame({"y": ["a", "b", "a", "b", None, "a"], "s": [0.9, 0.3, 0.1, 0.2, 0.9, math.nan]})
    cells = rows.select(ff.outcome("y", "s", positive="a", threshold=0.3, missing="drop")).to_series()
    assert cells.to_list() == ["TP", "FP", "FN", "TN", None, None]
    assert cells.dtype == pl.Enum(["TP", "FP", "FN", "TN"])
    with pytest.raises(ff.InputError, match="missing"):
        rows.select(ff.outcome("y", "s", positive="a"))


def test_entropies_and_sigmoid_match_scipy():
    p, q = np.array([0, 0.2, 0.5, 1]), np.array([0.1, 0.7, 0.5, 0.99])
    rows = pl.DataFrame({"p": p, "q": q, "z": [-700, -1, 0, 40]})
    found = rows.select(ff.entropy("p", base=2), ff.cross_entropy("p", "q"), ff.sigmoid("z"))
    assert found["entropy"].to_list() == close(stats.entropy([p, 1 - p], base=2))
    assert found["cross_entropy"].to_list() == close(-special.xlogy(p, q) - special.xlogy(1 - p, 1 - q))
    assert found["z"].to_list() == pytest.approx(special.expit(rows["z"].to_numpy()), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (lambda: ff.entropy("z"), "sigmoid"),
        (lambda: ff.cross_entropy("s", "z"), "'z' must be a probability"),
        (lambda: ff.entropy("s", base=1), "base"),
        (lambda: ff.sigmoid("text"), "'text' must be numeric"),
        (lambda: ff.recall("y", "s", treshold=0.2), "Did you mean 'threshold'"),
        (lambda: ff.recall("y", "s", 0.2), "by name"),
        (lambda: ff.fbeta("y", "s"), r"fbeta\(beta=...\)"),
        (lambda: ff.fbeta("y", "s", beta=1e200), "beta"),
        (lambda: ff.roc_auc([1, 0], [0.5, 0.2]), "column name"),
        (lambda: ff.roc_auc("y", pl.col("s") > 0.3), "hard decision"),
        (lambda: ff.confusion("y", "z", scale="raw"), "threshold"),
    ],
)
def test_misuse_is_refused(expression, message):
    with pytest.raises(ff.InputError, match=message):
        pl.DataFrame({"y": [1, 0], "s": [0.5, 0.2], "z": [0, 3], "text": ["1", "2"]}).select(expression())
