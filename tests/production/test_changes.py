from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk

import fourfold as ff
from tests.production.stream import evaluate, weeks
from tests.support import close, expanded

ROWS = weeks()


def recalls(hits, size=1000):
    """A period for each number of hits among so many positives."""
    rows = [(week, True, score, n) for week, hit in enumerate(hits) for score, n in ((0.9, hit), (0.1, size - hit))]
    table = pl.DataFrame(rows, ["week", "y", "s", "n"], orient="row")
    return evaluate(table, frequency="n").changes("recall")


def test_before_and_after_are_those_of_the_rows():
    oracles = {
        "recall": lambda y, s, w: sk.recall_score(y, s >= 0.5, sample_weight=w),
        "f1": lambda y, s, w: sk.f1_score(y, s >= 0.5, sample_weight=w),
        "log_loss": lambda y, s, w: sk.log_loss(y, s, sample_weight=w),
        "roc_auc": lambda y, s, w: sk.roc_auc_score(y, s, sample_weight=w),
    }
    found = evaluate(ROWS, slices="region", weight="w").changes(list(oracles))
    assert found.columns[:5] == ["model", "slice", "segment", "metric", "since"]
    assert found.select("segment", "metric", "since").rows() == [(s, m, 7) for s in ("all", "west") for m in oracles]
    for row in found.iter_rows(named=True):
        own = ROWS if row["segment"] == "all" else ROWS.filter(region="west")
        sides = (own.filter(side).select("y", "s", "w") for side in (pl.col("week") < 7, pl.col("week") >= 7))
        expected = [oracles[row["metric"]](*(column.to_numpy() for column in side)) for side in sides]
        # The AUC is a mean of the periods' own, which is not quite that of their rows together.
        assert [row["before"], row["after"]] == close(expected, 0.01 if row["metric"] == "roc_auc" else 1e-9)
        assert row["lower"] < row["difference"] == close(row["after"] - row["before"])


def test_the_interval_is_newcombe_s_where_periods_agree():
    (row,) = recalls([800, 801, 799, 700, 701, 699]).iter_rows(named=True)
    a, b = (stats.binomtest(hits, 3000).proportion_ci(method="wilson") for hits in (2400, 2100))
    expected = -0.1 - np.hypot(0.7 - b.low, a.high - 0.8), -0.1 + np.hypot(b.high - 0.7, 0.8 - a.low)
    assert (row["since"], row["lower"], row["upper"]) == close((3, *expected), 1e-3)


def test_two_periods_are_taken_to_vary_by_the_most_that_is_usual():
    statistic = stats.chi2_contingency([[800, 200], [500, 500]], lambda_="log-likelihood").statistic
    # On the arcsine scale, sampling gives a period a variance of 1 / 4n, and periods vary by 0.06 more.
    p = stats.chi2.sf(statistic / (1 + 4 * 1000 * 0.06**2), 1)
    # A quarter of the false alarms is kept for slides and spells.
    assert recalls([800, 500])["p_adjusted"].item() == close(p / 0.75, 0.03)
    assert recalls([800, 740]).is_empty()


@pytest.mark.parametrize(
    ("hits", "since"),
    [
        ([800] * 9, []),
        ([800] * 8 + [0], [8]),
        ([1000] * 5 + [0] * 5, [5]),
        ([800] * 5 + [600] * 5 + [300] * 5, [5, 10]),
        ([800] * 6 + [500] * 3 + [800] * 6, [6, 9]),
        ([800] * 101 + [500] * 33 + [800] * 150, [101, 134]),
        ([800] * 6 + [500] + [800] * 6, []),
        ([800, 600] * 8, []),
        ([800, 800, 800, 800, 800, 600, 600] * 6, []),
        ([800, 800, 300], [2]),
        ([800] * 3 + [300] * 3 + [800] * 4 + [300] * 2, [3, 6, 10]),
        ([800] * 3 + [300] + [800] * 7 + [300], [11]),
    ],
    ids=[
        *("steady", "collapse", "all to none", "two steps", "spell", "long spell", "blip", "wobble", "weekends"),
        *("three periods", "two faults", "a collapse after a blip"),
    ],
)
def test_what_counts_as_a_lasting_shift(hits, since):
    assert recalls(hits)["since"].to_list() == since


def test_frequencies_scans_and_daily_tallies_give_the_same():
    expected = evaluate(expanded(ROWS, "n")).changes()
    assert expected.height > 5
    roles = {"label": "y", "score": "s", "by": "week", "frequency": "n"}
    assert_frame_equal(ff.evaluate(ROWS, **roles).changes(), expected)
    assert_frame_equal(ff.evaluate(ROWS.lazy(), **roles).changes().collect(), expected)
    assert_frame_equal(ff.from_tally([ff.tally(day, **roles) for day in ROWS.partition_by("week")]).changes(), expected)
    summed = ["recall", "brier"]
    assert_frame_equal(evaluate(ROWS.lazy()).changes(summed).collect(), evaluate(ROWS).changes(summed))


@pytest.mark.parametrize(
    "name", [lambda week: f"W{week + 3}", lambda week: date(2025, 11, 17) + timedelta(weeks=week)], ids=["text", "date"]
)
def test_since_is_a_value_of_the_column(name):
    named = ROWS.with_columns(week=pl.Series([name(week) for week in ROWS["week"]]))
    assert evaluate(named).changes("recall")["since"].to_list() == [name(7)]


def test_other_by_columns_stay_keys():
    found = evaluate(ROWS, by=["week", "region"]).changes("recall", over="week")
    assert_frame_equal(found.drop("region"), evaluate(ROWS.filter(region="west")).changes("recall"))
    assert found["region"].to_list() == ["west"]


@pytest.mark.parametrize("metric", ["roc_auc", "ks"])
def test_copies_in_a_cluster_are_no_evidence(metric):
    rows = weeks(6, 4, rows=200).with_row_index("id")
    single, clustered = evaluate(rows).changes(metric), evaluate(pl.concat([rows] * 9), cluster="id").changes(metric)
    assert clustered.select("since", "lower", "upper").row(0) == close(
        single.select("since", "lower", "upper").row(0), 0.1
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"week": pl.when(pl.col("week") != 2).then("week")}, "have no 'week'"),
        ({"y": pl.col("y") & (pl.col("week") != 2)}, "passes over 'week' '2'"),
        ({"week": 1}, "cannot test 'recall'"),
    ],
)
def test_what_is_left_out_is_named(change, said):
    with pytest.warns(UserWarning, match=said):
        evaluate(ROWS.with_columns(**change)).changes("recall")


@pytest.mark.parametrize(
    ("by", "options", "said"),
    [
        ((), {}, "`by`"),
        (["week", "region"], {}, "`over`"),
        ("region", {}, "no place in time"),
        ("week", {"fdr": 2}, "fdr"),
    ],
)
def test_refusals(by, options, said):
    with pytest.raises(ff.InputError, match=said):
        evaluate(ROWS, by=by).changes(**options)


@pytest.mark.parametrize("factor", [1e-2, 1e-6, 1e-12])
def test_a_ratio_that_explodes_is_dated_to_its_week(factor):
    random, week = np.random.default_rng(0), np.arange(12).repeat(800) + 1
    chance = random.beta(1, 4, len(week))
    rows = {"y": random.random(len(week)) < chance, "p": chance * np.where(week >= 9, factor, 1), "week": week}
    assert ff.evaluate(rows, label="y", score="p", by="week").changes("observed_expected")["since"].to_list() == [9]
