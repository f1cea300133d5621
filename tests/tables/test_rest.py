"""A segment's rest is had by subtraction. It must equal what the other rows give as a segment of their own."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff

METRICS = [
    *("roc_auc", "gini", "average_precision", "recall", "precision", "mcc", "log_loss", "brier"),
    ff.cost.with_options(fp=1, fn="amount"),
    ff.recall.with_options(value="amount"),
]
SHOWN = ["week", "metric", "estimate", "reference_estimate", "lower", "upper", "p_value", "note"]


def predictions(seed, size=400):
    rng = np.random.default_rng(seed)
    y = rng.random(size) < 0.3
    return pl.DataFrame(
        {
            "y": y,
            "s": 1 / (1 + np.exp(0.8 - rng.normal(1.5 * y))),
            "g": rng.choice(list("abcd"), size, p=[0.6, 0.3, 0.08, 0.02]),
            "week": rng.integers(0, 2, size),
            "w": rng.lognormal(size=size),
            "n": rng.integers(1, 4, size),
            "patient": rng.integers(0, 60, size),
            "amount": rng.lognormal(3, 1, size) * (rng.random(size) < 0.9),
        }
    )


IS_A = pl.col("g") == "a"
CASES = {
    "plain": [],
    "tied": [pl.col("s").round(1)],
    "perfect elsewhere": [pl.when(IS_A).then("s").otherwise(pl.col("s") / 3 + 0.6 * pl.col("y")).alias("s")],
    "constant elsewhere": [pl.when(IS_A).then("s").otherwise(0.7 * pl.col("y") + 0.15).alias("s")],
    "no positives elsewhere": [pl.col("y") & IS_A],
    "far heavier": [pl.col("w") * pl.when(IS_A).then(1e12).otherwise(1)],
    "whole clusters": [pl.format("{}{}", "g", pl.col("patient") % 5).alias("patient")],
}


@pytest.mark.parametrize(
    "roles", [{}, {"weight": "w", "frequency": "n"}, {"cluster": "patient"}, {"cluster": "patient", "weight": "w"}]
)
@pytest.mark.parametrize("case", CASES)
def test_the_rest_equals_the_other_rows_as_one_segment(case, roles):
    rows = predictions(len(case)).with_columns(CASES[case])
    settings = {"label": "y", "score": "s", "by": "week", "slices": "g", **roles}
    found = ff.evaluate(rows, **settings).gaps(METRICS)
    for segment in "abd":
        two = rows.with_columns(g=pl.when(pl.col("g") == segment).then("g").otherwise(pl.lit("others")))
        expected = ff.evaluate(two, **settings).gaps(METRICS, reference={"g": "others"})
        assert_frame_equal(found.filter(segment=segment)[SHOWN], expected[SHOWN], rel_tol=1e-6, abs_tol=1e-9)


@pytest.mark.parametrize(("metric", "roles"), [("roc_auc", {}), ("recall", {"cluster": "patient"})])
def test_thousands_of_segments_need_no_rows_to_be_measured_again(metric, roles):
    rows = predictions(0, 120_000).with_columns(g=pl.int_range(pl.len()) % 5_000)
    gaps = ff.evaluate(rows, label="y", score="s", slices="g", **roles).gaps(metric)
    others = rows.filter(pl.col("g") != 17)
    assert gaps.height == 5_000
    assert gaps["reference_estimate"][17] == pytest.approx(getattr(ff, metric).compute(others["y"], others["s"]))


@pytest.mark.parametrize("metric", [None, "log_loss", "roc_auc"])
def test_groups_searched_together_give_what_each_gives_alone(metric):
    rows = predictions(3, 12_000).with_columns(week=pl.int_range(pl.len()) % 4, h=pl.col("patient") % 3)
    is_broken = ((pl.col("week") > 0) & (pl.col("g") == "b")) | ((pl.col("week") == 2) & (pl.col("h") == 1))
    rows = rows.with_columns(s=pl.when(is_broken).then(1 - pl.col("s")).otherwise("s"))

    def search(part):
        return ff.evaluate(part, label="y", score="s", by="week").weak_slices(["g", "h"], metric=metric)

    together = search(rows)
    assert together["week"].n_unique() >= 2
    assert_frame_equal(together, pl.concat(search(rows.filter(week=week)) for week in range(4)))


def test_each_group_has_its_own_bands_levels_and_ids():
    rows = predictions(4, 12_000).with_columns(
        week=pl.int_range(pl.len()) // 3_000, place=pl.int_range(pl.len()) % 3_000
    )
    week, place = pl.col("week"), pl.col("place")
    x = pl.when(week == 0).then(place % 10).when(week == 1).then(place).otherwise(10_000 * week + place / 3)
    rows = rows.with_columns(x=x, s=pl.when(place % 10 == 3).then(0.01).when(place > 2_400).then(0.02).otherwise("s"))

    def search(part):
        return ff.evaluate(part, label="y", score="s", by="week").weak_slices(["x", "g"])

    with pytest.warns(UserWarning, match="'x' was not searched"):
        together, *alone = map(search, [rows, *rows.partition_by("week")])
    assert_frame_equal(together, pl.concat(alone))
    assert together.group_by("week", maintain_order=True).first()["segment"].str.head(2).to_list() == ["3.", "Q5", "Q5"]


def test_two_clusters_that_span_both_sides_leave_a_gap_no_surer_than_its_segment():
    rows = predictions(5, 2_000).with_columns(week=pl.int_range(pl.len()) // 50, patient=pl.col("patient") % 2)
    ev = ff.evaluate(rows.with_columns(g=IS_A), label="y", score="s", by="week", slices="g", cluster="patient")
    gaps, own = ev.gaps("accuracy"), ev.metrics("accuracy").filter(slice="g")
    assert (gaps["upper"] - gaps["lower"] >= own["upper"] - own["lower"]).all()


@pytest.mark.parametrize(
    "roles", [{}, {"weight": "w"}, {"cluster": "c"}, {"cluster": "c", "weight": "w", "by": "site"}], ids=str
)
def test_subtracting_steps_gives_what_measuring_each_rest_anew_does(roles, monkeypatch):
    random, size = np.random.default_rng(3), 900
    score = random.random(size).round(2)
    keys = {"g": random.integers(0, 25, size), "c": random.integers(0, 150, size), "site": random.integers(0, 3, size)}
    rows = pl.DataFrame({"y": random.random(size) < score**3, "s": score, "w": random.lognormal(size=size), **keys})
    found = []
    for least in (0, size + 1):
        monkeypatch.setattr("fourfold.inference.estimators.rest._ROWS_OF_A_FAMILY", least)
        found.append(ff.evaluate(rows, label="y", score="s", slices="g", **roles).gaps(["average_precision", "gini"]))
    assert_frame_equal(*found, rel_tol=1e-7)
