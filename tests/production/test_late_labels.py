"""Periods whose labels are partial, or have not come."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.production.stream import evaluate, weeks
from tests.support import close

ROWS = weeks(12, rows=1000)
LATE = ROWS.with_columns(y=pl.when(pl.col("week") <= 10).then("y"))
SAMPLED = ROWS.with_columns(y=pl.when(pl.int_range(pl.len()) % 2 == 0).then("y"))


@pytest.mark.parametrize("missing", ["drop", "estimate"])
def test_weeks_without_labels_are_no_recovery(missing):
    with pytest.warns(UserWarning, match="passes over 'week' '11', '12'"):
        found = evaluate(LATE, missing=missing).changes(["roc_auc", "recall"])
    assert found["since"].to_list() == [7, 7]
    known = evaluate(LATE.drop_nulls()).changes(["roc_auc", "recall"])
    assert found["after"].to_list() == close(known["after"].to_list(), 0.01)


def test_a_sample_of_labels_shows_a_break():
    found, known = evaluate(SAMPLED, missing="estimate").changes("recall"), evaluate(ROWS).changes("recall")
    assert found["since"].to_list() == [7]
    assert found["lower"].item() < known["difference"].item() < found["upper"].item()


def test_the_flag_rate_is_followed_through_every_week():
    expected = evaluate(ROWS).changes("flag_rate")
    assert_frame_equal(evaluate(ROWS, label=None).changes(), expected)
    assert_frame_equal(evaluate(LATE, missing="estimate").changes("flag_rate"), expected)
    explained = evaluate(ROWS, slices="region").explain("flag_rate")
    assert_frame_equal(evaluate(ROWS, label=None, slices="region").explain("flag_rate"), explained)
    assert_frame_equal(evaluate(LATE, missing="estimate", slices="region").explain("flag_rate"), explained)


@pytest.mark.parametrize("frame", [SAMPLED, SAMPLED.lazy()], ids=["frame", "scan"])
def test_an_explanation_from_estimates_says_so(frame):
    found, known = (
        evaluate(rows, slices="region", missing="estimate")
        .explain("recall", reference=pl.col("week") < 7)
        .lazy()
        .collect()
        for rows in (frame, ROWS)
    )
    assert found["within"].to_list() == pytest.approx(known["within"].to_list(), abs=0.05)
    assert found["note"].str.starts_with("Estimated, assuming").to_list() == [True] * 12
    assert known["note"].is_null().all()


@pytest.mark.parametrize("missing", ["drop", "estimate"])
def test_drift_from_tallies_has_the_rows_without_a_label(missing):
    for rows in (LATE, SAMPLED):
        tally = ff.tally(rows, label="y", score="s", by="week", missing=missing)
        assert_frame_equal(ff.from_tally(tally).drift(), evaluate(ROWS).drift())
