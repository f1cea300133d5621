"""Models with planted faults: the fault is named first, and nothing false is said."""

import re

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.report.pages import REPORTS, answers, claims, first_screen, markup, predictions, text

DATA = predictions(6000).with_columns(device=pl.col("id") % 4)
LOGIT = pl.col("logit")
CELL = (pl.col("group") == "b") & (pl.col("device") == 1)
SURE = "and the difference is too large to be chance."


def evaluate(score, data=DATA, **settings):
    return ff.evaluate(data, label="y", score=score, **settings)


def faults(ev, **asked):
    return [each.claim for each in first_screen(ev, **asked) if each.result == "fault"]


def rare(rows=100_000, seed=0):
    """`p` is the true probability, about 0.6% on average."""
    random = np.random.default_rng(seed)
    data = pl.DataFrame({"logit": random.normal(-6.2, 1.5, rows), "chance": random.random(rows)})
    return data.with_columns(p=ff.sigmoid("logit")).with_columns(y=pl.col("chance") < pl.col("p"))


@pytest.mark.parametrize(
    ("score", "claim"),
    [
        ("random", "The model does no better than guessing."),
        (pl.col("good") * 0 + 0.3, "The model gives every row the same score."),
        (ff.sigmoid(LOGIT + 1), "The model gives probabilities that are too high."),
        (ff.sigmoid(LOGIT - 1), "The model gives probabilities that are too low."),
        (ff.sigmoid(LOGIT * 2), "The model gives probabilities that are too extreme."),
        (ff.sigmoid(LOGIT / 2), "The model gives probabilities that are too close to the average."),
        (pl.col("good") / 2, "The model flags nothing."),
        (
            pl.when(group="b").then("random").otherwise("good"),
            "The model fails at telling positives from negatives where group is b.",
        ),
        (
            pl.when(CELL).then("random").otherwise("good"),
            "The model fails at telling positives from negatives where group is b and device is 1.",
        ),
        (
            ff.sigmoid(LOGIT + 2 * CELL),
            "The model gives probabilities that are too high where group is b and device is 1.",
        ),
        (
            ff.sigmoid(LOGIT - 2 * (pl.col("group") == "a")),
            "The model gives probabilities that are too low where group is a.",
        ),
    ],
)
def test_a_planted_fault_is_named_first(score, claim):
    found = first_screen(evaluate(score, slices=["group", "device"] if "where" in claim or "high" in claim else ()))
    assert found[0].result == "fault"
    assert re.sub(", and on average too (low|high)", "", found[0].claim) == claim
    assert not any(" where " in each.claim for each in found[1:] if each.result == "fault")


def test_a_backward_model_gets_its_fix_first_and_no_praise():
    with pytest.warns(UserWarning, match="backwards"):
        found = first_screen(evaluate(1 - pl.col("good")))
    assert "ranks clearly backwards" in found[0].claim
    assert [each.result for each in found].count("fault") == 1
    assert "sound" not in {each.result for each in found}


def test_a_small_sample_is_enough_for_a_gross_fault():
    data = predictions(4000).with_columns(LOGIT - 2).with_columns(y=pl.col("random") < ff.sigmoid("logit")).head(120)
    assert data["y"].sum() < 20
    assert faults(evaluate(ff.sigmoid(LOGIT + 2), data)) == ["The model gives probabilities that are too high."]


@pytest.mark.parametrize(
    ("data", "score", "verdict"),
    [
        (predictions(30_000), "good", "sound"),
        (DATA.head(300), "good", "unknown"),
        (DATA.head(40), "good", "unknown"),
        (DATA.filter("y"), "good", "fact"),
        (DATA, pl.col("good") * 0 + DATA["y"].mean(), "fact"),
        (DATA, pl.col("good") * 0 + 0.8, "fault"),
        (DATA, (pl.col("good") > 0.5).cast(pl.Int8), "fact"),
    ],
)
def test_calibration_always_gets_a_verdict(data, score, verdict):
    assert [each.result for each in answers(evaluate(score, data)) if each.anchor == "calibration"] == [verdict]


def test_rounding_error_reads_as_zero():
    assert "e-1" not in text(evaluate(pl.col("good") * 0 + DATA["y"].mean()).report())


def test_an_interval_that_cannot_be_trusted_supports_no_finding():
    """The scores are far too high, but three rows hold nearly all the weight."""
    heavy = pl.when(pl.col("id") < 3).then(1e6).otherwise(1)
    ev = evaluate({"a": ff.sigmoid(LOGIT + 2), "b": "noisy"}, weight=heavy)
    assert {each.result for each in answers(ev)} == {"unknown"}


def test_rare_events_are_judged_on_their_own_scale():
    """A wave along the scores, and then a logistic refit, which makes mean and slope right."""
    from sklearn.linear_model import LogisticRegression

    data = rare().with_columns(wavy=LOGIT + 1.5 * (2.2 * LOGIT).sin())
    fit = LogisticRegression(C=1e9, tol=1e-9).fit(data.select("wavy").to_numpy(), data["y"])
    data = data.with_columns(s=fit.predict_proba(data.select("wavy").to_numpy())[:, 1])
    ev = evaluate("s", data, threshold=0.02)
    (claim,) = faults(ev)
    way, low, high = re.search(r"too (low|high) between (\S+) and (\S+)\.$", claim).groups()
    inside = data.filter(pl.col("s").is_between(float(low), float(high)))
    assert (inside["p"].mean() / inside["s"].mean()) ** (1 if way == "low" else -1) > 1.2
    bins = ev.calibration(strategy="quantile")
    ece = (bins["rows"] * (bins["observed"] - bins["predicted"]).abs()).sum() / data.height
    shown = re.findall(r'data-value="([^"]*)"', markup(ev.report()).partition('id="calibration"')[2])[2]
    assert float(shown) == pytest.approx(ece, rel=1e-4)


def test_a_fault_in_one_range_is_named_when_average_and_slope_are_right():
    """A logistic fit scored on its own rows has a ratio and a slope of exactly 1, whatever its faults."""
    spam = pl.read_csv(REPORTS / "spam/spam.csv")
    found = claims(ff.evaluate(spam, label="is_spam", score="pred").report())
    match = re.search(r"too (low|high) between (\S+) and (\S+)\.$", found[0])
    rows = spam.filter(pl.col("pred").is_between(float(match[2]), float(match[3])))
    assert (rows["is_spam"].mean() - rows["pred"].mean()) * (1 if match[1] == "low" else -1) > 0.05
    assert "The model finds 57% of the positives, and 90% of its flags are right." in found


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8])
def test_a_fraud_rule_gets_one_true_verdict_however_it_is_typed(dtype):
    data = rare(50_000).with_columns(rule=(pl.col("p") > 0.08).cast(dtype))
    flagged = data.filter(pl.col("p") > 0.08)
    assert (data["y"] == (data["p"] > 0.08)).mean() < 1 - data["y"].mean()
    found = {each.claim: each for each in first_screen(evaluate("rule", data))}
    assert (
        f"{flagged['y'].mean() / data['y'].mean():.1f} times" in found["The model does better than guessing."].evidence
    )
    assert "fault" not in {each.result for each in found.values()}


def test_of_many_models_the_worst_comes_first_and_the_best_is_named():
    shifts = {f"shifted {n}": ff.sigmoid(LOGIT + pl.col("random") * 3 - 1.5 + n / 2) for n in (1, 2, 3)}
    found = first_screen(evaluate({**shifts, "good": "good", "noisy": "noisy", "broken": "random"}))
    named = [each.model for each in found if each.result == "fault"]
    assert named[0] == "broken"
    assert named.index("shifted 3") < named.index("shifted 2") < named.index("shifted 1")
    assert "good" not in named
    assert found[0].claim == "good is the best of 6 models in ROC AUC, but not in every metric."
    assert "shifted 3 is better in recall" in found[0].evidence
    clear = first_screen(evaluate(["noisy", "good", "random"]), metrics=["roc_auc", "brier"])
    assert clear[0].claim == "good is the best of 3 models, and its lead is too large to be chance."


@pytest.mark.parametrize(
    ("score", "reference", "verdict", "claim"),
    [
        (["noisy", "good"], None, "sound", f"good is better than noisy, {SURE}"),
        (["good", "noisy"], None, "sound", f"good is better than noisy, {SURE}"),
        (["noisy", "good"], "noisy", "sound", f"good is better than noisy, {SURE}"),
        (["good", "noisy"], "good", "fault", f"noisy is worse than good, {SURE}"),
        (
            {"a": "good", "b": pl.col("good") / 2},
            None,
            "unknown",
            "a is better than b in 6 of 9 metrics, and worse in 1.",
        ),
        (
            {"rule": pl.col("noisy") > 0.8, "p": "good"},
            None,
            "unknown",
            "p is better than rule in 4 of 6 metrics, and worse in 1.",
        ),
        ({"rule": pl.col("good") > 0.4, "p": "noisy"}, None, "sound", f"rule is better than p, {SURE}"),
    ],
)
def test_two_models_are_compared(score, reference, verdict, claim):
    found = first_screen(evaluate(score), reference=reference)
    assert [(each.result, each.claim) for each in found if each.anchor == "models"] == [(verdict, claim)]


def test_many_models_are_judged_by_the_leaderboard_and_a_correction_is_named():
    data = DATA.head(1200)
    for spread in np.arange(0.2, 1.5, 0.05):
        score = {"a": "good", "b": ff.sigmoid(LOGIT + spread * (pl.col("random") - 0.5)), "c": "noisy", "d": "random"}
        if 0.02 < evaluate(score, data).compare("roc_auc")["p_value"][0] < 0.05:
            break
    (found,) = (each for each in first_screen(evaluate(score, data)) if each.anchor == "models")
    contenders = evaluate(score, data).leaderboard().filter("may_be_best")["model"]
    assert (found.result == "sound") == (len(contenders) == 1)
    assert "not clearly different, given 6 comparisons" in evaluate(score, data).report().markdown


def test_of_many_broken_rules_the_worst_is_cited():
    ev = evaluate(pl.when(device=3).then(pl.col("good") * 0.6).otherwise("good"), slices=["group", "device"])
    rules = ["precision >= 0.75", "recall >= 0.7"]
    assert faults(ev, rules=rules)[0] == "The model breaks the rule recall >= 0.7 for device: 3."


def base_rates(rows=20_000, seed=0):
    """Sound scores, in two groups of which one has far more positives."""
    data = predictions(rows, seed).with_columns(LOGIT + 1.5 * (pl.col("group") == "a"))
    return data.with_columns(good=ff.sigmoid("logit")).with_columns(y=pl.col("random") < pl.col("good"))


@pytest.mark.parametrize("score", ["good", pl.col("good") > 0.5])
def test_a_difference_in_base_rate_is_no_fault(score):
    found = first_screen(evaluate(score, base_rates(), slices="group"))
    assert "fault" not in {each.result for each in found}
    assert any("The share of positives differs too" in each.evidence for each in found)


def test_an_audit_sets_segments_against_the_named_one():
    data = base_rates()
    screen = first_screen(evaluate("good", data, slices="group"), against={"group": "c"})
    found = next(each for each in screen if each.anchor == "slice-0")
    rates = {name: (data.filter(~pl.col("y"), group=name)["good"] >= 0.5).mean() for name in "ac"}
    assert found.claim == "The model has a higher false positive rate where group is a."
    assert f"for c, a gap of {rates['a'] - rates['c']:+.3f}" in found.evidence


def test_an_audit_sets_each_flag_rate_against_the_highest():
    data = base_rates()
    report = evaluate(pl.col("good") > 0.5, data, slices="group").report(against={"group": "c"})
    rates = {name: (data.filter(group=name)["good"] > 0.5).mean() for name in "ab"}
    for shown in (text(report, "subgroups"), report.markdown):
        assert float(re.search(r"group is b[^(]*%[^(]* ([\d.]+) \(", shown)[1]) == pytest.approx(
            rates["b"] / rates["a"], abs=0.005
        )
    assert "under the usual limit of four fifths" in report.markdown


def test_a_rule_that_is_broken_in_one_cell_is_faulted_there():
    found = faults(evaluate(pl.when(CELL).then("random").otherwise("good") > 0.5, slices=["group", "device"]))
    assert found == ["The model fails at telling positives from negatives where group is b and device is 1."]


def test_a_tick_for_segments_needs_every_metric_to_be_even():
    def verdict(data, **settings):
        return next(
            each.result
            for each in answers(evaluate("good", data, slices="group", **settings))
            if "segment" in each.claim
        )

    assert verdict(predictions(30_000)) == "sound"
    assert verdict(DATA.head(300)) == "unknown"


def hospitals(change, name="hospital", ids=None, seed=1):
    rows = predictions(9_600, seed).with_columns(n=pl.col("id") % 12 + 1)
    rows = rows.with_columns(
        (pl.format("H{}", pl.col("n").cast(pl.String).str.zfill(2)) if ids is None else ids).alias(name)
    )
    return evaluate(ff.sigmoid(pl.when(n=12).then(change).otherwise(LOGIT)), rows, by=name)


@pytest.mark.parametrize(
    ("change", "words"), [(LOGIT + 1.6, "too high"), (LOGIT - 1.6, "too low"), (3 * LOGIT, "too extreme")]
)
def test_one_hospital_is_named_and_the_whole_model_is_not_blamed(change, words):
    report = hospitals(change).report()
    (claim,) = faults(hospitals(change))
    assert (words in claim, claim.endswith("where hospital is H12.")) == (True, True)
    assert '<li class="sound">' not in markup(report).partition('id="centres"')[2]
    ratio = hospitals(change).metrics("observed_expected")["estimate"][-1]
    for shown in (text(report, "centres"), report.markdown):
        assert re.search(rf"H12\D+800\D+0\.\d+[^H]+ {ratio:.2f}", shown)
        assert re.search(r"At a new one.*Observed / expected.*Calibration slope", shown, re.DOTALL)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("hospital", pl.col("n").cast(pl.String)),
        ("hospital", pl.col("n").cast(pl.String).cast(pl.Enum(map(str, range(1, 13))))),
        ("validated_site", pl.col("n")),
    ],
)
def test_ids_are_centres_unless_they_are_said_to_be_time(name, ids):
    ev = hospitals(LOGIT + 1.6, name, ids)
    assert faults(ev) == [f"The model gives probabilities that are too high where {name} is 12."]
    assert first_screen(ev, time=name)[0].anchor == "trend"


def test_the_page_says_what_it_took_a_column_for():
    ev = evaluate("good", DATA.head(400), by="week")
    assert "time: week" in ev.report().markdown
    assert "Centres week" in text(ev.report(centres="week"), "summary")
    for asked, message in (
        ({"time": "wek"}, "Did you mean 'week'"),
        ({"time": "week", "centres": "week"}, "both name"),
    ):
        with pytest.raises(ff.InputError, match=message):
            ev.report(**asked)
    with pytest.raises(ff.InputError, match="no place in time"):
        evaluate("good", by="group").report(time="group")


def test_metrics_that_disagree_earn_no_tick():
    found = first_screen(
        evaluate({"Current": ff.sigmoid(LOGIT + pl.col("random") * 2 - 1), "New": ff.sigmoid(LOGIT + 2)})
    )[0]
    assert (found.result, found.claim[:32]) == ("unknown", "New is better than Current in 4 ")
    assert re.search("better in ROC AUC.*worse in log loss", found.evidence)
    found = first_screen(evaluate({"Current": ff.sigmoid(3 * LOGIT), "New": "good"}))[0]
    assert (
        found.claim
        == "New and Current are not clearly different in ROC AUC, but New is better in log loss and Brier score."
    )


@pytest.mark.parametrize(
    "score", [ff.sigmoid(3 * LOGIT).round(2), pl.when(LOGIT.abs() > 1.5).then(pl.col("good").round()).otherwise("good")]
)
def test_certainties_that_were_wrong_are_counted(score):
    certain = DATA.with_columns(p=score).filter(pl.col("p").is_in([0.0, 1.0]))
    found = first_screen(evaluate(score))[0]
    assert "too extreme" in found.claim
    assert (
        f"to {certain.height:,} rows, and is wrong in {(certain['p'] != certain['y']).sum():,} of them"
        in found.evidence
    )


def test_a_group_of_three_is_no_reference():
    rows = pl.DataFrame({"g": list("aabbcc"), "flag": [True, False] * 3, "n": [1000, 1000, 700, 1300, 2, 1]})
    ev = ff.evaluate(rows, score="flag", slices="g", frequency="n")
    assert "The model flags only 70% as often where g is b as for a." in claims(ev.report(against={"g": "a"}))
    assert ev.gaps(reference="highest").select("segment", "reference", "ratio").row(0) == ("b", "a", pytest.approx(0.7))
    assert ev.check("ratio(flag_rate) >= 0.8")["verdict"].to_list() == ["pass", "fail", "pass"]


def test_a_gap_in_an_error_rate_is_from_the_lowest():
    ev = evaluate("good", base_rates(), slices="group")
    rates, found = ev.metrics("fpr").tail(3)["estimate"], ev.check(["gap(fpr) <= 0.1", "ratio(fpr) >= 0.5"])
    assert found["estimate"][::2].to_list() == pytest.approx((rates - rates.min()).to_list())
    assert found["estimate"][1::2].to_list() == pytest.approx((rates.min() / rates).to_list())
    assert (found["lower"] <= found["estimate"] + 1e-12).all() & (found["estimate"] <= found["upper"] + 1e-12).all()
    assert found["verdict"][::2].to_list() == ["fail", "pass", "pass"]
    assert found["note"][0] == f"Against {'abc'[rates.arg_min()]!r}, the best-served segment."
    assert "The model has a higher false positive rate where group is a." in [each.claim for each in first_screen(ev)]


def test_a_slice_of_whole_numbers_is_not_banded():
    rows = predictions(30_000).with_columns(merchant=pl.col("id") % 200 + 1_000)
    ev = evaluate(pl.when(merchant=1_077).then(1 - pl.col("good")).otherwise("good"), rows, slices="merchant")
    assert ev.weak_slices("merchant")["segment"].to_list() == ["1077"]
    assert faults(ev) == ["The model fails at telling positives from negatives where merchant is 1077."]


def test_long_data_counts_dropped_rows_once():
    long = predictions(100).unpivot(["good", "noisy", "random"], index=["id", "y"])
    long = long.with_columns(pl.when((pl.col("id") >= 20) | (pl.col("variable") != "noisy")).then("value"))
    ev = evaluate("value", long, model="variable", row_id="id", missing="drop")
    assert "20% of the rows were dropped for lack of scores." in [each.claim for each in first_screen(ev)]


def test_skipped_checks_are_counted_in_the_headline():
    report = evaluate("good", DATA.head(600), by=(pl.col("id") < 40).alias("early")).report(
        rules="recall > 0.1", min_rows=50
    )
    assert "1 of 2 checks pass, and 1 was skipped as too small." in report.markdown


def test_folds_given_as_groups_draw_a_warning_and_no_verdict():
    rows = pl.concat(DATA.head(600).with_columns(repeat=each, fold=pl.col("id") % 5) for each in range(3))
    with pytest.warns(UserWarning, match="Pass it as `fold`"):
        found = first_screen(evaluate(["good", "noisy"], rows, by=["repeat", "fold"]))
    assert "sound" not in {each.result for each in found}
    assert not any("better than" in each.claim and each.anchor == "models" for each in found)


def test_coverage_and_a_proxys_part_are_on_the_first_screen():
    rows = DATA.with_columns(
        shy=pl.when(pl.col("id") % 5 > 0).then("good"), judge=pl.col("y") ^ (pl.col("random") < 0.1)
    )
    rows = rows.with_columns(pl.when(pl.col("id") < 600).then("y"))
    report = evaluate("shy", rows, abstain="exclude", missing="estimate", proxy="judge").report()
    assert "The model answers 80.0% of the rows." in claims(report)
    assert re.search(r"The proxy judge makes the interval of ROC AUC \d\d% narrower", report.markdown)


def test_a_band_is_put_in_words():
    ev = evaluate("good", DATA.head(400).with_columns(age=pl.col("id") % 22 + 17), slices=ff.bands("age", [28, 30]))
    assert "28 to 29" in text(ev.report(), "subgroups")
