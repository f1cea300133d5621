import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import fourfold as ff
from tests.production.stream import evaluate, weeks
from tests.support import close, expanded

ROWS = weeks()


def counts(reference, actual, bins):
    edges = np.quantile(reference, np.arange(1, bins) / bins + 1e-12, method="inverted_cdf")
    return np.array([np.histogram(each, [-np.inf, *edges, np.inf])[0] for each in (reference, actual)])


def psi(table):
    e, a = table / np.sum(table, axis=1, keepdims=True)
    return stats.entropy(a, e) + stats.entropy(e, a)


def two_weeks(first, second, **roles):
    rows = pl.DataFrame({"x": [*first, *second], "week": [1] * len(first) + [2] * len(second)})
    return evaluate(rows.with_columns(y=True, s=0.5), **roles).drift("x").row(1, named=True)


@pytest.mark.parametrize("bins", [3, 5])
def test_against_scipy(bins):
    found = evaluate(ROWS, slices="region").drift("amount", reference=pl.col("week") <= 3, bins=bins)
    assert found.columns[:5] == ["model", "week", "slice", "segment", "column"]
    assert found["column"].to_list() == ["(score)", "amount"] * 3 * 7
    for row in found.iter_rows(named=True):
        own = ROWS if row["segment"] == "all" else ROWS.filter(region=row["segment"])
        column = row["column"].replace("(score)", "s")
        table = counts(own.filter(pl.col("week") <= 3)[column], own.filter(week=row["week"])[column], bins)
        assert row["psi"] == close(psi(table))
        assert row["noise_floor"] == close((1 / table.sum(axis=1)).sum() * (bins - 1))
        p = max(stats.chi2_contingency(table, lambda_=kind).pvalue for kind in ("pearson", "log-likelihood"))
        # Thin bins make it a little more cautious.
        assert np.log(row["p_value"]) == pytest.approx(np.log(p), rel=0.02, abs=0.01)
    assert found["p_adjusted"].to_list() == close(stats.false_discovery_control(found["p_value"]).tolist())


def test_null_is_a_bin_and_so_is_each_category():
    assert two_weeks([*"aabb", None], [*"abbb", None, None])["psi"] == close(psi([[2, 2, 1], [1, 3, 2]]))
    assert two_weeks([1.0, 1.0, None], [1.0, np.nan, None])["psi"] == close(psi([[2, 1], [1, 2]]))


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (1, 0)])
def test_a_value_that_fills_the_bins_does_not_hide_the_others(usual, rare):
    found = two_weeks([usual] * 97 + [rare] * 3, [usual] * 60 + [rare] * 40)
    assert found["psi"] == close(psi([[97, 3], [60, 40]]))


def test_an_empty_bin_counts_as_half_a_row():
    found = two_weeks(["a"] * 10, ["a"] * 6 + ["new"] * 4)
    assert found["psi"] == close((0.6 - 1) * np.log(0.6) + (0.4 - 0.05) * np.log(0.4 / 0.05))
    assert "half a row" in found["note"]


def test_a_constant_has_not_drifted():
    assert [two_weeks([3] * 5, [3] * 9)[name] for name in ("psi", "noise_floor", "p_value")] == close([0, 0, 1])


def test_rare_values_share_a_bin():
    assert "100 commonest" in two_weeks([str(each) for each in range(300)], ["1"] * 5)["note"]


def test_frequencies_are_copies_and_weights_move_only_the_shares():
    copied = evaluate(expanded(ROWS, "n")).drift(["amount", "region"])
    assert_frame_equal(evaluate(ROWS, frequency="n").drift(["amount", "region"]), copied)
    weighted = evaluate(ROWS, weight=pl.col("n") / 7).drift(["amount", "region"])
    assert weighted["psi"].to_list() == close(copied["psi"].to_list())
    assert (weighted["noise_floor"] > 2 * copied["noise_floor"]).all()


def test_only_the_ratios_of_the_weights_matter():
    assert_frame_equal(evaluate(ROWS, weight=pl.col("w") * 1e-200).drift(), evaluate(ROWS, weight="w").drift())


def test_a_stated_prevalence_weighs_the_classes():
    weight = pl.when("y").then(0.01).otherwise(0.99) / pl.len().over("week", "y")
    expected = evaluate(ROWS, weight=weight).drift()["psi"].to_list()
    assert evaluate(ROWS, prevalence=0.01).drift()["psi"].to_list() == close(expected)


def test_one_cluster_allows_no_test():
    assert evaluate(ROWS, cluster="week").drift().select("p_value", "note").unique().rows() == [
        (None, "No test: there is only one cluster.")
    ]


def test_a_report_can_bound_the_drift():
    assert "psi" in evaluate(weeks(3, rows=100)).report(metrics="recall", rules="psi <= 0.001").markdown


def test_copies_in_a_cluster_are_no_evidence():
    rows = weeks(4, broken_from=9).with_row_index("id")
    single, clustered = evaluate(rows).drift(), evaluate(pl.concat([rows] * 20), cluster="id").drift()
    for name in ("psi", "noise_floor", "p_value"):
        assert clustered[name].to_list() == pytest.approx(single[name].to_list(), rel=0.05)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_rows_without_a_label_count(missing):
    reviewed = ROWS.with_columns(y=pl.when(pl.col("s") > 0.5, pl.col("week") < 9).then("y"))
    assert_frame_equal(evaluate(reviewed, missing=missing).drift(), evaluate(ROWS).drift())


def test_a_scan_and_daily_tallies_give_the_same():
    expected = evaluate(ROWS, slices="region", weight="w").drift("region")
    assert_frame_equal(evaluate(ROWS.lazy(), slices="region", weight="w").drift("region").collect(), expected)
    roles = {"label": "y", "score": "s", "by": "week", "slices": "region", "weight": "w"}
    tallied = ff.from_tally([ff.tally(day, **roles) for day in ROWS.partition_by("week")])
    assert_frame_equal(tallied.drift("region"), expected)
    with pytest.raises(ff.InputError, match="a tally does not keep"):
        tallied.drift("amount")


def test_pooled_scores_are_said_to_be():
    found = ff.from_tally(ff.tally(ROWS, label="y", score="s", by="week", digits=3)).drift()
    assert found["psi"].to_list() == pytest.approx(evaluate(ROWS).drift()["psi"].to_list(), abs=0.01)
    assert found["note"].str.contains("pooled").all()


@pytest.mark.parametrize("frame", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_the_first_period_in_time_is_the_reference(frame):
    named = frame(ROWS.with_columns(week=pl.format("W{}", pl.col("week") + 7)))
    found = evaluate(named, score=["s", "w"], scale="raw").drift().lazy().collect()
    assert found["week"].to_list() == [f"W{week}" for week in range(9, 18)] * 2
    assert found["psi"].to_list()[:9] == close(evaluate(ROWS).drift()["psi"].to_list())


def test_a_reference_compares_periods_in_time_s_order():
    ev, week = evaluate(ROWS.with_columns(week=pl.format("W{}", pl.col("week")))), pl.col("week")
    assert ev.drift(reference=week <= "W8")["week"].to_list() == ["W9", "W10"]
    assert ev.drift(reference=week.str.len_chars() == 2)["week"].to_list() == ["W10"]
    with pytest.raises(ff.InputError, match='"W08", which is none of the periods'):
        ev.drift(reference=week <= "W08")


def test_a_reference_that_is_only_first_in_the_alphabet_is_named():
    assert "first group, region east" in evaluate(ROWS, by="region").drift()["note"].item()


def test_a_segment_that_the_reference_lacks_stays():
    found = evaluate(ROWS.filter((pl.col("week") > 1) | (pl.col("region") == "east")), slices="region").drift()
    new = found.filter(segment="west")
    assert (new.height, new["psi"].count(), new["note"][0]) == (9, 0, "The reference has no rows of this segment.")


@pytest.mark.parametrize(
    ("roles", "options", "said"),
    [
        ({"by": ()}, {}, 'by="week"'),
        ({"by": pl.col("week") * 0}, {}, "only one"),
        (
            {"by": pl.format("0{}/0{}/2026", pl.col("n"), 4 - pl.col("n"))},
            {"reference": pl.col("n") < "02"},
            "never guessed",
        ),
        ({}, {"reference": pl.col("week") > 99}, "for no"),
        ({}, {"reference": pl.col("week") > 0}, "for every"),
        ({}, {"reference": pl.col("amount") > 1}, "only the `by` columns"),
        ({}, {"reference": pl.col("week")}, "true or false"),
        ({}, {"reference": pl.col("week") < "W3"}, "does not fit"),
        ({}, {"reference": 3}, r"pl.col\('week'\) <="),
        ({}, {"bins": 1}, "at least 2"),
        ({}, {"bins": 101}, "limit is 100"),
        ({}, {"columns": "amuont"}, "Did you mean 'amount'"),
    ],
)
def test_refusals(roles, options, said):
    with pytest.raises(ff.InputError, match=said):
        evaluate(ROWS, **roles).drift(**options)
