"""With `missing="drop"`, no group vanishes."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.labels.rows import labelled, predictions

WEEK, AREA = pl.col("week"), pl.col("area")
# Week 1 has no labels, and the north none in week 2.
ROWS = labelled(predictions(900, 3), (WEEK != 1) & ((WEEK != 2) | (AREA != "north")))
ROLES = {"label": "y", "score": ["s", "t"], "by": "week", "slices": "area", "missing": "drop"}
TABLES = {
    "metrics": lambda ev: ev.metrics(["recall", "roc_auc"]),
    "check": lambda ev: ev.check(["recall >= 0", "roc_auc >= 0.1"]),
    "gaps": lambda ev: ev.gaps("recall"),
    "fairness": lambda ev: ev.fairness(),
    "confusion": lambda ev: ev.confusion(),
    "roc_curve": lambda ev: ev.roc_curve(),
    "calibration": lambda ev: ev.calibration(),
    "decomposition": lambda ev: ev.decomposition(),
    "top_k": lambda ev: ev.top_k(5),
    "choose_threshold": lambda ev: ev.choose_threshold(maximize="f1"),
}


def keys_of(table):
    subjects = pl.selectors.by_name("metric", "rule", "criterion", require_all=False)
    return table.select("model", "week", "slice", pl.selectors.matches("^segment$"), subjects).unique(
        maintain_order=True
    )


@pytest.mark.parametrize("name", TABLES)
def test_every_group_stays_in_its_place_and_the_others_do_not_change(name):
    table = TABLES[name]
    found = table(ff.evaluate(ROWS, **ROLES))
    assert_frame_equal(keys_of(found), keys_of(table(ff.evaluate(predictions(900, 3), **ROLES))))
    without = table(ff.evaluate(ROWS.drop_nulls(), **ROLES))
    keys = keys_of(without).columns
    numbers = pl.exclude("note")
    assert_frame_equal(
        found.join(without, keys, "semi", maintain_order="left").select(numbers), without.select(numbers)
    )
    absent = found.join(without, keys, "anti")
    assert absent.select(pl.selectors.float().is_null().all()).row(0) == (True,) * absent.dtypes.count(pl.Float64)
    lazy = table(ff.evaluate(ROWS.lazy(), **ROLES))
    assert_frame_equal(lazy.collect(), found)
    assert_frame_equal(lazy.filter(week=1).collect(), found.filter(week=1))
    assert_frame_equal(table(ff.from_tally(ff.tally(ROWS, **ROLES))), found)


def test_such_a_group_has_no_rows_a_note_and_undecided_rules():
    ev = ff.evaluate(ROWS, label="y", score=["s", "t"], by="week", missing="drop")
    note = "No rows: 300 rows were left out for a missing label or other value."
    assert ev.metrics("recall").filter(week=1).select("rows", "positives", "note").rows() == [(0, 0, note)] * 2
    assert ev.check("recall >= 0")["verdict"].to_list() == ["pass", "undecided", "pass"] * 2
    assert ev.compare("recall").filter(week=1).select("model", "reference", "note").rows() == [("t", "s", note)]


def test_every_metric_counts_the_rows_that_it_lost():
    ev = ff.evaluate(ROWS, label="y", score="s", frequency="n", by="week", missing="drop")
    lost = ROWS.filter(pl.col("y").is_null(), week=2)["n"].sum()
    notes = ev.metrics(["flag_rate", "recall"]).filter(WEEK != 1)["note"].to_list()
    assert notes == [None] * 2 + [f"It leaves out {lost} of the rows, for a missing label or other value."] * 2


def test_folds_that_lost_their_rows_are_named():
    ev = ff.evaluate(
        labelled(predictions(900, 5), WEEK.is_in([0, 3])), label="y", score="s", fold="week", missing="drop"
    )
    assert ev.check("recall >= 0.1")["note"].item().startswith("Left out, with no rows left: fold '1', '2', '4'.")


def test_a_model_of_long_data_stays():
    rows = pl.DataFrame({"m": ["a", "a", "b"], "y": [0, 1, 1], "s": [0.2, 0.9, None]})
    for given in (rows, rows.lazy()):
        found = ff.evaluate(given, label="y", score="s", model="m", missing="drop").check("recall >= 0.5")
        assert found.lazy().collect().select("model", "verdict").rows() == [("a", "pass"), ("b", "undecided")]


@pytest.mark.parametrize("more", [{"score": "s", "fold": "n"}, {"score": ff.classes({0: 1 - pl.col("s"), 1: "s"})}])
def test_so_does_a_group_of_folds_or_of_classes(more):
    roles = {"label": "y", "by": "week", "missing": "drop", **more}
    found, full = (ff.evaluate(rows, **roles).metrics("accuracy") for rows in (ROWS, predictions(900, 3)))
    assert_frame_equal(*(each.select(each.columns[: each.columns.index("estimate")]) for each in (found, full)))
    assert found.filter(week=1)["note"].str.contains("300 rows").all()
    cells, full = (ff.evaluate(rows, **roles).confusion_matrix() for rows in (ROWS, predictions(900, 3)))
    assert_frame_equal(cells.drop("count"), full.drop("count"))


def test_an_alert_budget_is_not_met_by_dropping_unlabelled_alerts():
    rows = ff.example("spam").with_columns(pl.when(pl.int_range(pl.len()) % 7 > 0).then("is_spam"))
    alerts = (rows["pred"] >= 0.5).sum()
    dropping, estimating = (
        ff.evaluate(rows, label="is_spam", score="pred", missing=each) for each in ("drop", "estimate")
    )
    assert dropping.check([f"flagged < {alerts}", "recall > 0.5"])["verdict"].to_list() == ["undecided", "pass"]
    with pytest.warns(UserWarning, match='try missing="estimate"'):
        assert not dropping.choose_threshold(require=f"flagged < {alerts}")["feasible"].item()
    assert estimating.check([f"flagged < {alerts}", "flagged < 2000"], confident=True)["verdict"][1] == "pass"
    assert dropping.metrics("coverage")["estimate"].item() is None
