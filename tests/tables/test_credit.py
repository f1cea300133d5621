"""The decile table, a direction for each model, and why a threshold is infeasible."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fourfold as ff
from tests.support import P, Y, binormal, close

LOANS = binormal(np.random.default_rng(2), 1_000).with_columns(points=700 - 300 * pl.col("s"))
BOTH = ff.evaluate(LOANS, label="y", score=["s", "points"], scale={"points": "raw"}, direction={"points": "lower"})


@pytest.mark.parametrize("model", ["s", "points"])
def test_the_deciles_run_from_the_riskiest(model):
    table, ranked = BOTH.gains_table().filter(model=model), LOANS.sort("s", descending=True)
    hits, scores = ranked["y"].to_numpy().reshape(10, -1).sum(axis=1), ranked[model].to_numpy().reshape(10, -1)
    recall, fpr = hits.cumsum() / hits.sum(), (100 - hits).cumsum() / (1_000 - hits.sum())
    expected = [hits, scores.min(axis=1), scores.max(axis=1), recall, hits / hits.mean(), recall - fpr]
    found = table.select("positives", "score_from", "score_to", "cumulative_recall", "lift", "ks")
    np.testing.assert_allclose(found.to_numpy().T, expected, atol=1e-12)
    assert table.select("lower", "upper").row(0) == close(
        stats.binomtest(hits[0], 100).proportion_ci(0.95, "wilson"), 1e-6
    )


def test_ties_stay_in_one_band():
    table = ff.evaluate(label=Y, score=[5, 5, 5, 5, 2, 1], scale="raw").gains_table(3)
    assert table.select("band", "score_from", "rows").rows() == [(1, 5, 4), (2, 1, 2)]


def test_each_model_has_its_own_direction():
    assert BOTH.compare("roc_auc")["difference"].item() == close(0)


def test_cross_entropy_takes_the_positive_class():
    rows = pl.DataFrame({"y": ["spam", "ham"], "p": [0.8, 0.3]})
    assert rows.select(ff.cross_entropy("y", "p", positive="spam")).to_series().to_list() == close(
        list(-np.log([0.8, 0.7]))
    )


def test_an_infeasible_threshold_names_the_rule_and_how_near_it_came():
    with pytest.warns(UserWarning, match=r"for 'precision >= 0.9', precision reaches 0.75 while 'recall >= 1' holds"):
        found = ff.evaluate(label=Y, score=P).choose_threshold(require=["recall >= 1", "precision >= 0.9"])
    assert not found["feasible"].item()
