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


def evaluate(score, data=DATA, **settings):
    return ff.evaluate(data, label="y", score=score, **settings)


def faults(ev, **asked):
    return [each.claim for each in first_screen(ev, **asked) if each.verdict == "off"]


def rare(rows=100_000, seed=0):
    """`p` is the true probability, about 0.6% on average."""
    random = np.random.default_rng(seed)
    data = pl.DataFrame({"logit": random.normal(-6.2, 1.5, rows), "chance": random.random(rows)})
    return data.with_columns(p=ff.sigmoid("logit")).with_columns(y=pl.col("chance") < pl.col("p"))


@pytest.mark.parametrize(
    ("score", "claim"),
    [
        ("random", "The model is not shown to beat no skill."),
        (pl.col("good") * 0 + 0.3, "The model gives every row the same score."),
        (ff.sigmoid(LOGIT + 1), "The model gives probabilities that are too high."),
        (ff.sigmoid(LOGIT - 1), "The model gives probabilities that are too low."),
        (ff.sigmoid(LOGIT * 2), "The model gives probabilities that are too extreme."),
        (ff.sigmoid(LOGIT / 2), "The model gives probabilities that are too timid."),
        (pl.col("good") / 2, f"The model flags nothing, and all {DATA['y'].sum():,} positives are missed."),
        (pl.when(group="b").then("random").otherwise("good"), "The model ranks worse where group is b."),
        (pl.when(CELL).then("random").otherwise("good"), "The model ranks worse where group is b and device is 1."),
        (ff.sigmoid(LOGIT + 2 * CELL), "The model over-predicts where group is b and device is 1."),
        (ff.sigmoid(LOGIT - 2 * (pl.col("group") == "a")), "The model under-predicts where group is a."),
    ],
)
def test_a_planted_fault_is_named_first(score, claim):
    found = first_screen(evaluate(score, slices=["group", "device"] if "where" in claim or "high" in claim else ()))
    assert (found[0].verdict, found[0].claim) == ("off", claim)
    assert not any(" where " in each.claim for each in found[1:] if each.verdict == "off")


def test_a_backward_model_gets_its_fix_first_and_no_praise():
    with pytest.warns(UserWarning, match="backwards"):
        found = first_screen(evaluate(1 - pl.col("good")))
    assert "ranks clearly backwards" in found[0].claim
    assert found[1].claim == "The model does worse than no skill."
    assert "holds" not in {each.verdict for each in found}


def test_a_small_sample_is_enough_for_a_gross_fault():
    data = predictions(4000).with_columns(LOGIT - 2).with_columns(y=pl.col("random") < ff.sigmoid("logit")).head(120)
    assert data["y"].sum() < 20
    assert faults(evaluate(ff.sigmoid(LOGIT + 2), data)) == ["The model gives probabilities that are too high."]


@pytest.mark.parametrize(
    ("data", "score", "verdict"),
    [
        (predictions(30_000), "good", "holds"),
        (DATA.head(300), "good", "unsure"),
        (DATA.head(40), "good", "unsure"),
        (DATA.filter("y"), "good", "moot"),
        (DATA, pl.col("good") * 0 + DATA["y"].mean(), "noted"),
        (DATA, pl.col("good") * 0 + 0.8, "off"),
        (DATA, (pl.col("good") > 0.5).cast(pl.Int8), "moot"),
    ],
)
def test_calibration_always_gets_a_verdict(data, score, verdict):
    assert [each.verdict for each in first_screen(evaluate(score, data)) if each.anchor == "calibration"] == [verdict]


def test_rounding_error_reads_as_zero():
    assert "e-1" not in text(evaluate(pl.col("good") * 0 + DATA["y"].mean()).report())


def test_an_interval_that_cannot_be_trusted_supports_no_finding():
    """The scores are far too high, but three rows hold nearly all the weight."""
    heavy = pl.when(pl.col("id") < 3).then(1e6).otherwise(1)
    ev = evaluate({"a": ff.sigmoid(LOGIT + 2), "b": "noisy"}, weight=heavy)
    assert {each.verdict for each in answers(ev)} == {"unsure"}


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
        f"{flagged['y'].mean() / data['y'].mean():.1f} times" in found["The model does better than no skill."].evidence
    )
    assert "off" not in {each.verdict for each in found.values()}


def test_of_many_models_the_worst_comes_first_and_the_best_is_named():
    shifts = {f"shifted {n}": ff.sigmoid(LOGIT + pl.col("random") * 3 - 1.5 + n / 2) for n in (1, 2, 3)}
    found = first_screen(evaluate({**shifts, "good": "good", "noisy": "noisy", "broken": "random"}))
    named = [each.model for each in found if each.verdict == "off"]
    assert named[0] == "broken"
    assert named.index("shifted 3") < named.index("shifted 2") < named.index("shifted 1")
    assert "good" not in named
    assert "good is the best of 6 models, beyond chance." in [each.claim for each in found]


@pytest.mark.parametrize(
    ("score", "reference", "verdict", "claim"),
    [
        (["noisy", "good"], None, "holds", "good beats noisy on ROC AUC."),
        (["good", "noisy"], None, "holds", "good beats noisy on ROC AUC."),
        (["noisy", "good"], "noisy", "holds", "good beats noisy on ROC AUC."),
        (["good", "noisy"], "good", "off", "noisy trails good on ROC AUC."),
        ({"a": "good", "b": pl.col("good") / 2}, None, "unsure", "No clear difference in ROC AUC between a and b."),
        ({"rule": pl.col("noisy") > 0.8, "p": "good"}, None, "holds", "p beats rule on F1."),
        ({"rule": pl.col("good") > 0.4, "p": "noisy"}, None, "noted", "rule beats p on F1."),
    ],
)
def test_two_models_are_compared(score, reference, verdict, claim):
    found = first_screen(evaluate(score), reference=reference)
    assert [(each.verdict, each.claim) for each in found if each.anchor == "models"] == [(verdict, claim)]


def test_a_difference_that_only_the_correction_makes_unclear_says_so():
    data = DATA.head(1200)
    for spread in np.arange(0.2, 1.5, 0.05):
        score = {"a": "good", "b": ff.sigmoid(LOGIT + spread * (pl.col("random") - 0.5)), "c": "noisy", "d": "random"}
        if 0.02 < evaluate(score, data).compare("roc_auc")["p_value"][0] < 0.05:
            break
    (found,) = (each for each in first_screen(evaluate(score, data)) if each.anchor == "models")
    assert found.claim == "a looks best, but is not clearly better than b."
    assert "6 comparisons are allowed for" in found.evidence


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
    assert "off" not in {each.verdict for each in found}
    assert any("The share of positives differs too" in each.evidence for each in found)


def test_an_audit_sets_segments_against_the_named_one():
    data = base_rates()
    (found,) = (
        each for each in first_screen(evaluate("good", data, slices="group"), against={"group": "c"}) if each.size
    )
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
    assert any("under four fifths" in claim for claim in claims(report))


def test_a_rule_that_is_broken_in_one_cell_is_faulted_there():
    found = faults(evaluate(pl.when(CELL).then("random").otherwise("good") > 0.5, slices=["group", "device"]))
    assert found == ["The model does worse where group is b and device is 1."]


def test_a_tick_for_segments_needs_every_metric_to_be_even():
    def verdict(data, **settings):
        return next(
            each.verdict
            for each in answers(evaluate("good", data, slices="group", **settings))
            if "segment" in each.claim
        )

    assert verdict(predictions(30_000)) == "holds"
    assert verdict(DATA.head(1500), prevalence=0.01) == "unsure"
