"""Where labels are uneven over the parts of a group, or follow the score."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.inference.core.methods import ANALYTIC
from fourfold.tables.estimates import metrics_table
from tests.labels.rows import labelled, predictions
from tests.labels.test_estimated import QUEUE, WEEK, S, U, estimating

NORTH = pl.col("area") == "north"


def broken(where):
    return predictions(12_000, 6).with_columns(y=pl.when(where).then(pl.col("y").reverse()).otherwise("y"))


def pooled(rows):
    """As the report's headline."""
    return metrics_table(estimating(rows, by="week")._data.view(by=[]), "roc_auc", ANALYTIC).row(0, named=True)


def test_pooled_over_weeks_each_keeps_its_own_curve():
    rows = broken(WEEK >= 3)
    found = pooled(labelled(rows, (WEEK < 3) | (U < 0.15)))
    assert found["lower"] < ff.roc_auc.compute(rows["y"], rows["s"]) < found["upper"] < found["lower"] + 0.06
    assert "trusted" not in found["note"]


def test_pooled_over_weeks_that_disagree_those_without_labels_are_a_doubt():
    assert "the same score means different risks" in pooled(labelled(broken(WEEK >= 3), WEEK < 4))["note"]


def test_so_does_each_segment_in_the_whole():
    rows = broken(NORTH)
    ev = estimating(labelled(rows, ~NORTH | (U < 0.15)), slices=["n", "area"])
    found, truth = ev.metrics("precision").row(0, named=True), ff.precision.compute(rows["y"], rows["s"])
    assert found["lower"] < truth < found["upper"] < truth + 0.05
    tp, fp = ev.confusion().select("tp", "fp").row(0)
    assert tp / (tp + fp) == pytest.approx(found["estimate"])


def test_a_second_such_slice_is_a_doubt():
    is_odd = NORTH | (pl.col("n") == 1)
    note = estimating(labelled(broken(is_odd), ~is_odd | (U < 0.3)), slices=["n", "area"]).metrics("roc_auc")["note"][0]
    assert "cannot be trusted: the parts of" in note


def test_segments_that_differ_do_no_harm_where_labels_follow_the_score_alone():
    rows = labelled(broken(NORTH).with_columns(s=pl.when(NORTH).then(S.sqrt()).otherwise(S)), QUEUE)
    sliced, plain = (estimating(rows, **roles).metrics("recall") for roles in ({"slices": "area"}, {}))
    assert_frame_equal(sliced.head(1).drop("slice", "segment"), plain)


@pytest.mark.parametrize("is_labelled", [S >= 0.5, (S >= 0.5) | (pl.when(NORTH).then(0.9).otherwise(0.1) > U)])
def test_on_a_review_queue_flag_rates_use_all_rows_and_other_gaps_are_estimated_or_withheld(is_labelled):
    rows = predictions(3000, 2).with_columns(s=pl.when(NORTH).then(S.sqrt()).otherwise(S))
    roles, queue = {"by": "week", "slices": "area"}, labelled(rows, is_labelled)
    known = ff.evaluate(rows, label="y", score="s", **roles)
    for table, free in (
        (lambda ev: ev.gaps(["fpr", "flag_rate"]).drop("p_adjusted"), pl.col("metric") == "flag_rate"),
        (lambda ev: ev.fairness(), pl.col("criterion") == "demographic_parity"),
    ):
        found, expected = table(estimating(queue, **roles)), table(known)
        assert_frame_equal(found.with_row_index().filter(free), expected.with_row_index().filter(free))
        # Every flagged row has its label, so precision is known.
        others = found.with_columns(truth=expected["difference"]).remove(free)
        others = others.remove(pl.any_horizontal(pl.selectors.string() == "predictive_parity"))
        if queue.filter(S < 0.5)["y"].count():
            assert others.select(pl.col("truth").is_between("lower", "upper").fill_null(False).all()).item()
        else:
            assert others["difference"].is_null().all()
            assert others["note"].str.contains("(?i)cannot be estimated|undefined").all()
        assert_frame_equal(table(estimating(queue.lazy(), **roles)).collect(), found)


def test_labels_at_random_leave_gaps_trusted_however_uneven_between_segments():
    ev = estimating(labelled(predictions(3000), pl.when(NORTH).then(0.9).otherwise(0.2) > U), slices="area")
    assert not pl.concat([ev.gaps("fpr")["note"], ev.fairness()["note"]]).str.contains("trusted").any()
