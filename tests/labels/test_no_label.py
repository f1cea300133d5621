"""An evaluation without `label`."""

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.labels.rows import predictions

ROWS, ROLES = predictions(600, 2), {"score": ["s", "t"], "by": "week", "slices": "area", "weight": "w"}
WORKS = {
    "gaps": lambda ev: ev.gaps("flag_rate"),
    "check": lambda ev: ev.check("flag_rate <= 0.5", confident=True),
    "drift": lambda ev: ev.drift(),
    "explain": lambda ev: ev.explain("flag_rate"),
    "metrics": lambda ev: ev.metrics("flag_rate").drop("positives"),
    "fairness": lambda ev: ev.fairness().filter(criterion="demographic_parity"),
}
REFUSED = {
    "metrics": ["recall"],
    "check": ["recall >= 0.5"],
    "gaps": ["roc_auc"],
    "compare": ["brier"],
    "changes": ["prevalence"],
    "explain": ["recall"],
    "top_k": [3],
    "recalibration": [],
    "weak_slices": ["n"],
    **dict.fromkeys(["confusion", "sweep", "roc_curve", "pr_curve", "gain_curve", "decision_curve"], ()),
    **dict.fromkeys(["calibration", "calibration_curve", "decomposition"], ()),
}


@pytest.mark.parametrize("name", WORKS)
def test_what_needs_no_label_is_as_with_one(name):
    table, unlabelled = WORKS[name], ROWS.drop("y")
    expected = table(ff.evaluate(ROWS, label="y", **ROLES))
    assert_frame_equal(table(ff.evaluate(unlabelled, **ROLES)), expected)
    assert_frame_equal(table(ff.evaluate(unlabelled.lazy(), **ROLES)).collect(), expected)
    assert_frame_equal(table(ff.from_tally(ff.tally(unlabelled, **ROLES))), expected)


def test_the_default_is_the_flag_rate_and_positives_are_unknown():
    relation = duckdb.sql("select unnest([0.1, 0.7, 0.8, 0.9])::double as score")
    for ev in (ff.evaluate(score=[0.1, 0.7, 0.8, 0.9]), ff.from_tally(ff.tally(relation, score="score"))):
        assert ev.metrics().select("metric", "estimate", "rows", "positives").rows() == [("flag_rate", 0.75, 4, None)]


@pytest.mark.parametrize("name", REFUSED)
def test_all_else_asks_for_the_label(name):
    with pytest.raises(ff.InputError, match="Name their column in `label`"):
        getattr(ff.evaluate(ROWS, **ROLES | {"score": ["s", "t"] if name == "compare" else "s"}), name)(*REFUSED[name])


def test_a_threshold_can_be_a_column():
    found = ff.evaluate(ROWS, score="s").metrics(ff.flag_rate.with_options(threshold="t"))["estimate"].item()
    assert found == pytest.approx(ROWS.select((pl.col("s") >= pl.col("t")).mean()).item())
