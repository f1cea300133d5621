"""The highest scores are blocked without a review, so no table can know how many of them are positive."""

import polars as pl
import pytest

import fourfold as ff
from tests.labels.rows import labelled, predictions

S = pl.col("s")
ROWS = predictions(6000)
BLOCKED = ROWS["s"].top_k(100).min()
LABELLED = labelled(ROWS, (S < BLOCKED) & (pl.col("u") < 0.3))


def evaluation(**roles):
    return ff.evaluate(LABELLED, label="y", score="s", missing="estimate", **roles)


def test_their_counts_are_null_and_those_of_the_other_rows_are_not():
    ev = evaluation(threshold=BLOCKED)
    counts = ev.confusion().row(0, named=True)
    assert (counts["tp"], counts["fp"]) == (None, None)
    assert counts["fn"] + counts["tn"] == pytest.approx(5900)
    assert counts["fn"] == pytest.approx(ROWS.filter(S < BLOCKED)["y"].sum(), rel=0.1)
    assert ev.confusion_matrix()["count"].to_list() == pytest.approx([None, counts["fn"], None, counts["tn"]])
    assert ev.plot.confusion().to_dict()


@pytest.mark.parametrize("name", ["precision", "fpr", "npv", "recall", "net_benefit", "flag_rate", "f1"])
def test_a_sweep_withholds_whatever_metrics_does(name):
    thresholds = [BLOCKED, 0.8, 0.5, 0.1]
    known = [evaluation(threshold=each).metrics(name, interval=None)["estimate"].item() for each in thresholds]
    assert evaluation().sweep(thresholds, metrics=name)[name].to_list() == pytest.approx(known)


def test_the_top_of_the_ranking_has_no_precision():
    top = evaluation().top_k([100, 4000])
    assert top["precision"].is_null().to_list() == [True, False]
    bands = evaluation().gains_table(bins=60)
    assert bands.select(pl.col("positives", "rate", "lift").is_null()).rows()[:3:2] == [(True,) * 3, (False,) * 3]


def test_no_threshold_is_chosen_for_its_precision_there():
    best = evaluation().choose_threshold(maximize="precision", require="flagged >= 10").row(0, named=True)
    assert best["threshold"] < BLOCKED


def test_the_report_does_not_say_how_many_flags_are_right():
    page = evaluation(threshold=BLOCKED).report().markdown
    assert "How many of them are positive cannot be estimated" in page
    assert "passes every check" not in page


def test_no_chart_draws_a_line_across_those_rows():
    assert evaluation().plot.pr().data["recall"].min() > 0.5
    assert evaluation().plot.roc().data["fpr"].min() > 0.05
