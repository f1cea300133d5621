"""Gaps between segments, fairness, and the search for weak slices."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special, stats
from sklearn import metrics as sk

import fourfold as ff
from tests.support import binormal, close, evaluate
from tests.tables.predictions import ROWS, arrays, evaluation, folds

BY_HAND = {
    "recall": lambda y, s, w: sk.recall_score(y, s >= 0.5, sample_weight=w),
    "roc_auc": lambda y, s, w: sk.roc_auc_score(y, s, sample_weight=w),
    "brier": lambda y, s, w: np.average((y - s) ** 2, weights=w),
}


@pytest.mark.parametrize("named", [None, "b"])
@pytest.mark.parametrize(("weight", "cluster"), [(None, None), ("w", None), ("w", "patient")])
def test_gaps_match_filtering_by_hand(named, weight, cluster):
    ev = evaluation(by="fold", slices="g", weight=weight, cluster=cluster)
    for table, rows in folds(ev.gaps(list(BY_HAND), reference=named and {"g": named})):
        assert table.select("segment", "metric").rows() == [(g, name) for g in "abc" if g != named for name in BY_HAND]
        for row in table.rows(named=True):
            inside = pl.col("g") == row["segment"]
            sides = (inside, pl.col("g") == named if named else ~inside)
            own, other = (BY_HAND[row["metric"]](*arrays(rows.filter(side), weight)) for side in sides)
            found = [row[name] for name in ("estimate", "reference_estimate", "difference", "ratio")]
            assert found == close([own, other, own - other, own / other])
            assert row["lower"] < row["difference"] < row["upper"]


def test_gaps_do_not_depend_on_how_many_rows_are_ranked_at_a_time(monkeypatch):
    ev = evaluation(by="fold", slices="g", cluster="patient")
    at_once = ev.gaps(list(BY_HAND))
    monkeypatch.setattr("fourfold.tables.gaps._STACKED_ROWS", 200)
    assert_frame_equal(ev.gaps(list(BY_HAND)), at_once)


def test_p_values_are_adjusted_within_each_model_and_group():
    table = evaluation(score=["s", "t"], by="fold", slices=["g", "n"]).gaps(list(BY_HAND))
    for family in table.partition_by("model", "fold"):
        assert family["p_adjusted"].to_list() == close(stats.false_discovery_control(family["p_value"]))


def test_a_gap_in_a_rate_has_newcombes_interval():
    hits, sizes = {"a": 56, "b": 48}, {"a": 70, "b": 80}
    scores = [index < hits[g] for g in "ab" for index in range(sizes[g])]
    ev = evaluate([1] * 150, scores, columns={"g": ["a"] * 70 + ["b"] * 80}, slices="g")
    a, b = (stats.binomtest(hits[g], sizes[g]).proportion_ci(method="wilson") for g in "ab")
    expected = (0.2 - np.hypot(0.8 - a.low, b.high - 0.6), 0.2 + np.hypot(a.high - 0.8, 0.6 - b.low))
    assert ev.gaps("recall").select("lower", "upper").row(0) == close(expected)
    assert ev.fairness().filter(criterion="equal_opportunity").select("lower", "upper").row(0) == close(expected)


def test_a_reference_is_named_by_its_value():
    rows = ROWS.with_columns(known=pl.when(pl.col("g") != "c").then(pl.col("g") == "a"))
    ev = evaluation(rows, slices=["known", ("known", "fold")])
    table = ev.gaps("recall", reference={"known": None, ("known", "fold"): (True, 1)})
    assert table["reference"].to_list() == ["(missing)"] * 2 + ["true × 1"] * 5
    with pytest.raises(ff.InputError, match="no segment 'yes'"):
        ev.gaps(reference={"known": "yes"})


def test_fairness_is_the_widest_gap_among_segments_that_are_large_enough():
    least = ROWS.group_by("fold", "g").len()["len"].min() + 1
    table = evaluation(by="fold", slices="g").fairness(min_rows=least)
    assert table["note"].str.contains(f"under {least} rows").any()
    y, flagged = pl.col("y"), pl.col("s") >= 0.5
    rates = {"flag": flagged, "tpr": flagged.filter(y), "fpr": flagged.filter(~y), "ppv": y.filter(flagged)}
    for found, rows in folds(table):
        means = rows.filter(pl.len().over("g") >= least).group_by("g").agg(**{k: v.mean() for k, v in rates.items()})
        for row, names in zip(found.rows(named=True), (["flag"], ["tpr"], ["tpr", "fpr"], ["ppv"]), strict=True):
            widest = max((means[name] for name in names), key=lambda rate: rate.max() - rate.min())
            assert row["difference"] == close(widest.max() - widest.min())
            assert row["ratio"] == close(widest.min() / widest.max())
            assert (row["lowest"], row["highest"]) == (means["g"][widest.arg_min()], means["g"][widest.arg_max()])
            assert row["lower"] <= row["difference"] <= row["upper"]


def planted(spoil):
    """Calibrated scores, except where `a` is 1 and `b` is 2."""
    rng = np.random.default_rng(5)
    rows = binormal(rng, 12_000, separation=1.5).with_columns(**{name: rng.integers(0, 4, 12_000) for name in "abc"})
    logit = special.logit(rows["s"].to_numpy())
    inside = ((rows["a"] == 1) & (rows["b"] == 2)).to_numpy()
    return rows.with_columns(s=special.expit(np.where(inside, spoil(logit), logit)))


@pytest.mark.parametrize(
    ("spoil", "metric", "finding"),
    [
        (lambda logit: logit - 1.2, None, "under-predicts"),
        (lambda logit: logit + 1.2, None, "over-predicts"),
        (lambda logit: logit[::-1], None, "ranks worse"),
        (lambda logit: logit[::-1], "log_loss", "worse"),
        (lambda logit: logit[::-1], "roc_auc", "worse"),
    ],
)
def test_a_planted_slice_is_found_without_its_echoes(spoil, metric, finding):
    rows = planted(spoil)
    table = evaluation(rows).weak_slices(["a", "b", "c"], metric=metric)
    inside = (pl.col("a") == 1) & (pl.col("b") == 2)
    assert table.select("slice", "segment", "rows", "finding").rows() == [
        ("a × b", "1 × 2", rows.filter(inside).height, finding)
    ]
    shown = getattr(ff, table["metric"].item())("y", "s")
    sides = tuple(rows.filter(side).select(shown).item() for side in (inside, ~inside))
    assert table.select("estimate", "reference_estimate").row(0) == close(sides)


def test_a_sound_model_has_no_weak_slice():
    assert evaluation(planted(lambda logit: logit)).weak_slices(["a", "b", "c"]).is_empty()


def test_a_search_that_makes_no_sense_is_refused():
    with pytest.raises(ff.InputError, match="Too many combinations"):
        evaluation(ROWS.lazy()).weak_slices([pl.col("g").alias(str(index)) for index in range(30)], depth=3)


def test_gaps_that_would_rank_too_many_rows_are_refused():
    rows = binormal(np.random.default_rng(0), 250_000, 0.5).with_columns(shop=pl.int_range(pl.len()) % 2_001)
    with pytest.raises(ff.InputError, match=r"Too many rows to measure again for gaps .*: 500,250,000,"):
        ff.evaluate(rows, label="y", score="s", slices="shop").gaps("average_precision")
