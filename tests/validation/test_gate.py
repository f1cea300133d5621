"""Segments against the highest, the rules of a release gate, and the search in columns as they come."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import optimize, stats

import fourfold as ff
from tests.support import binormal, close
from tests.tables.predictions import ROWS, evaluation

RULES = ["recall >= 0.4", "change(roc_auc) >= -0.05", "ratio(flag_rate) >= 0.8", "gap(recall) <= 0.1", "rows >= 40"]
BOUNDS = ["estimate", "lower", "upper"]


def selections(counts):
    """An audit without labels, from each segment's selected rows and all its rows."""
    rows = [(g, chosen, k if chosen else n - k) for g, (k, n) in counts.items() for chosen in (True, False)]
    return ff.evaluate(pl.DataFrame(rows, ["g", "s", "n"], orient="row"), score="s", frequency="n", slices="g")


def test_the_highest_shows_a_failure_of_four_fifths_that_the_rest_hides():
    ev = selections({"a": (120, 200), "b": (450, 1000), "c": (400, 1000)})
    assert ev.gaps("flag_rate")["ratio"].min() > 0.8
    table = ev.gaps("flag_rate", reference="highest", contrast="ratio")
    assert table.select("segment", "reference", "ratio").rows() == [("b", "a", close(0.75)), ("c", "a", close(2 / 3))]
    checks = ev.check("ratio(flag_rate) >= 0.8", confident=True)
    assert checks["segment", "verdict"].rows() == [("a", "pass"), ("b", "undecided"), ("c", "fail")]
    assert checks[1:][BOUNDS].rows() == table["ratio", "lower", "upper"].rows()
    difference = ev.gaps("flag_rate", reference="highest").select(-pl.col("difference", "upper", "lower"))
    assert ev.check("gap(flag_rate) <= 0.1")[1:][BOUNDS].rows() == difference.rows()


@pytest.mark.parametrize("hits", [30, 0])
def test_a_ratio_is_bounded_where_newcombes_interval_of_the_scaled_difference_reaches_zero(hits):
    a, b = (stats.binomtest(*each).proportion_ci(method="wilson") for each in ((hits, 70), (48, 80)))
    rate = hits / 70
    upper = optimize.brentq(lambda r: rate - r * 0.6 + np.hypot(a.high - rate, r * (0.6 - b.low)), 0, 9)
    lower = optimize.brentq(lambda r: rate - r * 0.6 - np.hypot(rate - a.low, r * (b.high - 0.6)), 0, 9)
    table = selections({"a": (hits, 70), "b": (48, 80)}).gaps("flag_rate", reference={"g": "b"}, contrast="ratio")
    assert table["lower", "upper"].row(0) == close((lower, upper), 1e-7)


def test_a_segment_that_may_be_the_highest_lowers_every_bound():
    counts = {"a": (500, 1000), "b": (450, 1000)}
    alone, beside = (selections(each).check("ratio(flag_rate) >= 0.8") for each in (counts, counts | {"c": (14, 30)}))
    assert (beside["lower"][:2] < alone["lower"] - 0.05).all()
    skipped = selections(counts | {"c": (19, 20)}).check("ratio(flag_rate) >= 0.8", min_rows=30)
    assert_frame_equal(skipped[:2], alone)
    assert skipped["verdict"][2] == "skipped"


def test_a_missing_value_is_never_the_highest():
    ev = selections({"a": (50, 100), "b": (40, 100), None: (90, 100)})
    gaps = ev.gaps("flag_rate", reference="highest")
    assert gaps["segment", "reference"].rows() == [("b", "a"), ("(missing)", "a")]
    assert "a missing value or a small segment is never taken" in gaps["note"][1]
    (parity,) = ev.fairness().rows(named=True)
    assert (parity["lowest"], parity["highest"], parity["ratio"]) == ("b", "a", close(0.8))
    assert "no reference: '(missing)'" in parity["note"]
    assert selections({"a": (50, 100), None: (10, 100)}).fairness()["lowest", "highest"].row(0) == ("(missing)", "a")


def test_flag_rates_count_the_rows_whose_labels_are_estimated():
    queue = evaluation(ROWS.with_columns(y=pl.when(pl.col("s") > 0.4).then("y")), slices="g", missing="estimate")
    for table in (lambda ev: ev.gaps("flag_rate", reference="highest"), lambda ev: ev.check("ratio(flag_rate) > 0.8")):
        assert_frame_equal(table(queue), table(evaluation(slices="g")))


def test_a_lone_segment_has_no_ratio():
    assert selections({"a": (5, 10)}).check("ratio(flag_rate) >= 0.8")["verdict"].item() == "undecided"


@pytest.mark.parametrize("baseline", [None, "t"])
def test_mixed_rules_give_what_each_table_gives(baseline):
    settings = {"score": ["s", "t"], "slices": "g", "by": "fold", "weight": "w"}
    ev, judged = evaluation(**settings), "s" if baseline else "t"
    rules = [*RULES, "positives > 15", "psi <= 0.3"]
    table = ev.check(rules, baseline=baseline)
    assert_frame_equal(evaluation(ROWS.lazy(), **settings).check(rules, baseline=baseline).collect(), table)
    assert set(table["model"]) == {judged}
    assert table.filter(fold=0, segment="a")["rule"].to_list() == rules[:-1]
    metrics = ev.metrics("recall").filter(model=judged)
    expected = {
        rules[0]: metrics[BOUNDS],
        rules[1]: ev.compare("roc_auc", reference=baseline)["difference", "lower", "upper"],
        rules[4]: metrics[["rows"]],
        rules[5]: metrics[["positives"]],
        rules[6]: ev.drift().filter(model=judged)[["psi"]],
    }
    for rule, values in expected.items():
        assert table.filter(rule=rule)[BOUNDS[: values.width]].to_numpy() == close(values.to_numpy())
    for rule, holds in {rules[4]: pl.col("estimate") >= 40, rules[6]: pl.col("estimate") <= 0.3}.items():
        assert table.filter(rule=rule).select(((pl.col("verdict") == "pass") == holds).all()).item()


def test_noise_alone_fails_no_confident_rule_on_drift():
    ev = evaluation(by="fold")
    assert [ev.check("psi <= 0.01", confident=each)["verdict"].item() for each in (False, True)] == [
        "fail",
        "undecided",
    ]
    moved = evaluation(ROWS.with_columns(s=pl.col("s") / (1 + pl.col("fold"))), by="fold")
    assert moved.check("psi <= 0.01", confident=True)["verdict"].item() == "fail"
    assert moved.check("psi <= 0.01", min_rows=200)["verdict"].item() == "skipped"


def test_rules_keep_to_folds_and_classes():
    ev = evaluation(score=["s", "t"], slices="g", fold="fold")
    table = ev.check(RULES, min_rows=10)
    assert table.filter(rule=RULES[1])["estimate"].to_list() == ev.compare("roc_auc")["difference"].to_list()
    pooled = evaluation(score="t", slices="g").check(RULES[2:])
    assert_frame_equal(table.filter(pl.col("rule").is_in(RULES[2:])), pooled)
    three = ROWS.with_columns(a=pl.col("s") / 2, b=pl.col("t") / 2).with_columns(c=1 - pl.col("a") - pl.col("b"))
    ev = ff.evaluate(three, label="g", score=ff.classes(["a", "b", "c"]), slices="fold")
    gaps, checks = (
        ev.gaps("roc_auc", reference="highest"),
        ev.check(["gap(roc_auc) <= 0.1", "positives > 9"], min_rows=5),
    )
    lower = checks.filter(pl.col("note").str.starts_with("Against"))
    assert lower["class", "segment", "estimate"].rows() == gaps.select("class", "segment", -pl.col("difference")).rows()
    assert "(macro)" in lower["class"]


def test_a_count_is_the_total_over_the_folds():
    rows = ROWS.with_row_index("id").with_columns(repeat=0)
    repeated, rules = pl.concat([rows, rows.with_columns(repeat=1)]), ["flagged <= 50", "change(tp) >= 0"]
    expected = evaluation(score=["s", "t"]).check(rules)["estimate"].to_list()
    assert expected[0] == (ROWS["t"] >= 0.5).sum()
    for data, fold in ((rows, "fold"), (repeated.lazy(), ["repeat", "fold"])):
        table = evaluation(data, score=["s", "t"], fold=fold, row_id="id").check(rules).lazy().collect()
        assert table["estimate"].to_list() == close(expected)


def test_long_data_must_name_its_baseline():
    rows = ROWS.with_row_index("id").unpivot(["t", "s"], index=["id", "y"])
    ev = evaluation(rows, score="value", model="variable", row_id="id")
    with pytest.raises(ff.InputError, match="with `baseline=`"):
        ev.check("change(roc_auc) >= 0")
    assert ev.check("change(roc_auc) >= 0", baseline="t")["model"].to_list() == ["s"]


def test_require_lists_what_did_not_pass_the_worst_first():
    ev = selections({"a": (500, 1000), "b": (390, 1000), "c": (100, 1000), "d": (0, 5)})
    assert ev.require("ratio(flag_rate) >= 0.1", min_rows=10)["verdict"].to_list() == ["pass"] * 3 + ["skipped"]
    with pytest.raises(AssertionError) as raised:
        ev.require("ratio(flag_rate) >= 0.8", confident=True, min_rows=10)
    heading, worst, other = str(raised.value).splitlines()
    assert heading == "2 of 4 checks did not pass:"
    assert worst.startswith("  fail: ratio(flag_rate) >= 0.8 for model=s, g=c: 0.2 (")
    assert other.startswith("  undecided: ratio(flag_rate) >= 0.8 for model=s, g=b: 0.78 (")
    with pytest.raises(AssertionError, match="skipped: recall"):
        evaluation(ROWS.lazy()).require("recall >= 0", min_rows=1_000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ev: ev.check("ratio(flag_rate) >= 80"), r"lies in \[0, 1\]"),
        (lambda ev: ev.check("ratio(mcc) >= 0.8"), "can be negative"),
        (lambda ev: ev.check("change(ratio(recall)) >= 0"), "takes one metric"),
        (lambda ev: ev.check("change(recall) >= 0"), "needs two models"),
        (lambda ev: ev.check("recall >= 0", baseline="old"), "`baseline` names 'old'"),
        (lambda ev: ev.check("psi <= 0.1"), "Name the periods"),
        (lambda _: evaluation().check("gap(recall) <= 0.1"), "compares the segments of a slice"),
        (lambda ev: ev.gaps("recall", reference="lowest"), '`reference` is "highest"'),
        (lambda ev: ev.choose_threshold(require="gap(recall) <= 0.1"), "Test it with `check`"),
        (lambda _: selections({"a": (1, 2)}).check("positives >= 1"), "needs the true classes"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(call, message):
    with pytest.raises(ff.InputError, match=message):
        call(evaluation(slices="g"))


@pytest.fixture(scope="module")
def payments():
    """The scores of the highest fifth of the amounts are shuffled."""
    rng, size = np.random.default_rng(2), 6_000
    rows = binormal(rng, size, separation=2).with_row_index("n")
    rows = rows.with_columns(
        amount=rng.lognormal(size=size), userId=rng.integers(0, 900, size), key=pl.format("k{}", "n")
    )
    is_high = pl.col("amount").rank() > 0.8 * size
    day = pl.lit(dt.date(2025, 1, 1)) + pl.duration(days=(pl.col("amount").rank() - 1) * 150 // size)
    return rows.with_columns(s=pl.when(is_high).then(pl.col("s").reverse()).otherwise("s"), day=day)


def test_the_search_bands_numbers_and_passes_over_ids(payments):
    with pytest.warns(UserWarning, match="was not searched") as warned:
        found = evaluation(payments).weak_slices(["n", "amount", "userId", "key"])
    assert [str(each.message).split("'")[1] for each in warned] == ["n", "userId", "key"]
    assert_frame_equal(found, evaluation(payments).weak_slices(ff.bands("amount", 5)))
    assert found["segment"][0].startswith("Q5")
    assert evaluation(payments).weak_slices("day")["segment"][0] == "2025-05-01"
    with pytest.warns(UserWarning, match="was not searched"):
        assert evaluation(payments).weak_slices("n").is_empty()


def test_a_common_value_does_not_swallow_the_others(payments):
    rows = payments.with_columns(pl.col("amount") * (pl.col("amount").rank() > 5_400))
    found = evaluation(rows).weak_slices("amount", metric="log_loss")
    assert found["rows"].to_list() == [300, 300]


def test_the_search_finds_where_decisions_are_wrong(payments):
    (found,) = evaluation(payments, score=pl.col("s") > 0.5).weak_slices("amount").rows(named=True)
    errors = payments.top_k(1_200, by="amount").select(((pl.col("s") > 0.5) != pl.col("y")).mean()).item()
    assert (found["segment"][:2], found["metric"], found["estimate"]) == ("Q5", "error_rate", close(errors))


def test_the_search_reports_nothing_on_an_interval_that_cannot_be_trusted():
    rows = binormal(np.random.default_rng(3), 3_000, separation=2).with_row_index("n")
    rows = rows.with_columns(site=pl.col("n") < 100, y=pl.when(pl.col("n") < 100).then(pl.col("n") < 3).otherwise("y"))
    rows = rows.with_columns(s=pl.when("site").then(0.9).otherwise("s"))
    with pytest.warns(UserWarning, match="cannot be trusted: 'site = true'"):
        assert evaluation(rows).weak_slices("site", metric="log_loss").is_empty()
