"""Tallies with classes, folds, clusters and a prevalence. The laws hold the exact ones to their rows."""

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.laws.modes import ROWS, Design
from tests.support import ROOT

CLASSES = Design(("classes",))
BINARY = {"label": "y", "score": ["s", "t"], "slices": "area"}
AT_THE_THRESHOLD = ["recall", "precision", "f1"]


@pytest.mark.parametrize("digits", [None, 1])
@pytest.mark.parametrize("mode", [{"cluster": "home"}, {"fold": "week"}, {"prevalence": 0.02}], ids=str)
def test_counts_and_their_intervals_are_exact_in_every_engine(mode, digits):
    expected = ff.evaluate(ROWS, **BINARY, **mode).metrics(AT_THE_THRESHOLD)
    with duckdb.connect() as connection:
        for rows in (ROWS, connection.from_arrow(ROWS.to_arrow())):
            found = ff.from_tally(ff.tally(rows, **BINARY, **mode, digits=digits)).metrics(AT_THE_THRESHOLD)
            assert_frame_equal(found, expected)


def test_a_prevalence_can_be_given_when_the_tally_is_opened():
    expected = ff.evaluate(ROWS, **BINARY, prevalence=0.02).metrics()
    for stored in (None, 0.5):
        assert_frame_equal(
            ff.from_tally(ff.tally(ROWS, **BINARY, prevalence=stored), prevalence=0.02).metrics(), expected
        )


@pytest.mark.parametrize("digits", [None, 1])
def test_classes_have_intervals_and_their_averages_say_why_they_have_none(digits):
    names = ["recall", "accuracy", "log_loss"]
    found = ff.from_tally(ff.tally(ROWS, **CLASSES.settings, digits=digits)).metrics(names)
    expected = CLASSES.evaluation().metrics(names)
    assert_frame_equal(found.select("class", "estimate", "rows"), expected.select("class", "estimate", "rows"))
    own = (pl.col("metric") != "log_loss") & ~pl.col("class").is_in(["(macro)", "(weighted)"])
    assert_frame_equal(found.filter(own), expected.filter(own))
    averages = found.filter(pl.col("class") == "(macro)")
    assert averages["lower"].is_null().all()
    assert averages["note"].str.contains("a tally does not keep the classes of a row together").all()


def test_the_stored_sample_with_classes_folds_and_clusters_opens():
    stored = ff.from_tally(ROOT / "tests/data/tally-v4-modes.parquet").confusion()
    # Counted by hand from the labels a, a, b, b, c, c and the predictions a, b, b, b, c, a.
    assert stored.select("class", "tp", "fp", "fn", "tn").rows() == [
        ("a", 1, 1, 1, 3),
        ("b", 2, 1, 0, 3),
        ("c", 1, 0, 1, 4),
    ]


def test_what_a_tally_of_classes_cannot_hold_is_named():
    with pytest.raises(ff.InputError, match="for each class needs the rows"):
        ff.tally(ROWS, **CLASSES.settings, threshold={"a": 0.5, "b": 0.3, "c": 0.2})
    with duckdb.connect() as connection:
        relation, settings = connection.from_arrow(ROWS.to_arrow()), {"label": "week", "score": ff.classes("other")}
        with pytest.raises(ff.InputError, match=r"relation.pl\(lazy=True\)"):
            ff.tally(relation, **settings)
        assert_frame_equal(ff.tally(relation.pl(lazy=True), **settings), ff.tally(ROWS, **settings))


def test_a_renamed_class_is_refused():
    tally = ff.tally(ROWS, **CLASSES.settings).with_columns(pl.col("key:class").replace("a", "z"))
    with pytest.raises(ff.InputError, match="a class that its settings do not name"):
        ff.from_tally(tally)
