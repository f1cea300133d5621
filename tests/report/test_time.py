"""A model in production: the report tells when it broke and why, with labels that are late, partial or absent."""

import re
import runpy
import shutil

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.report.pages import REPORTS, answers, claims, first_screen, markup, payload, predictions, sections, text
from tests.report.planting import Planted

DATA = predictions(18_000).with_columns(n=pl.col("id") // 1500 + 1, luck=pl.col("random").shuffle(1))
DATA = DATA.with_columns(week=pl.format("W{}", "n"))
N, LOGIT = pl.col("n"), pl.col("logit")


def evaluate(score="good", data=DATA, **settings):
    return ff.evaluate(data, **{"label": "y", "score": score, "by": "week"} | settings)


def trend_of(ev):
    return [(each.result, each.claim) for each in answers(ev) if each.anchor == "trend"]


def test_a_collapse_comes_first_with_its_date_and_its_segment():
    ev = evaluate(pl.when(N >= 9, group="b").then("random").otherwise("good"), slices=["group", pl.col("id") % 2])
    found = first_screen(ev, rules="roc_auc >= 0.75")
    assert found[0].claim == "The model is worse at telling positives from negatives from week W9 on."
    assert re.match(r"Its ROC AUC fell from 0\.8\d+ to 0\.\d+, and has not come back", found[0].evidence)
    assert "arose where group is b" in found[0].evidence
    assert [each.anchor for each in found if each.result == "fault"] == ["trend", "rules"]
    assert "sound" not in {each.result for each in found}


def test_a_spell_that_ended_says_so():
    first = first_screen(evaluate(pl.when(N.is_between(5, 7)).then("random").otherwise("good")))[0]
    assert first.claim.endswith("from week W5 until W8.")
    assert "has since come back" in first.evidence


def test_a_new_mix_is_not_blamed_on_errors():
    """Group b is always hard, and from week 7 there is much more of it."""
    data = DATA.with_columns(hard=pl.col("luck") < pl.when(N >= 7).then(0.7).otherwise(0.1))
    first = first_screen(evaluate(pl.when("hard").then("random").otherwise("good"), data, slices="hard"))[0]
    assert "comes from a new mix of hard" in first.evidence


def test_scores_that_follow_more_positives_raise_only_the_alarm_that_needs_no_labels():
    data = DATA.with_columns(true=ff.sigmoid(LOGIT - 1.5 * (N < 7))).with_columns(y=pl.col("random") < pl.col("true"))
    (found,) = (each for each in first_screen(evaluate("true", data)) if each.result == "fault")
    assert found.claim == "The model flags more often from week W7 on."
    assert "The share of positives changed too" in found.evidence
    assert "too low from week W7 on" in first_screen(evaluate(ff.sigmoid(LOGIT - 1.5), data))[0].claim


def test_a_steady_model_is_sound_and_a_better_one_raises_only_the_alarm_that_needs_no_labels():
    assert trend_of(evaluate()) == [("sound", "The model shows no fault over time.")]
    better = trend_of(evaluate(pl.when(N < 6).then("random").otherwise("good")))
    assert better == [
        ("fault", "The model flags less often from week W6 on."),
        ("fact", "The model got better in week W6."),
    ]


def test_periods_are_drawn_in_order_with_rules_and_changes():
    codes = pl.when(N <= 6).then(202546 + N).otherwise(202594 + N).alias("week")
    report = evaluate(pl.when(N >= 9).then("random").otherwise("good"), by=codes).report(rules="recall >= 0.4")
    columns = next(each["columns"] for each in payload(report)["charts"] if "change" in each["columns"])
    assert columns["at"]["levels"][5:7] == ["202552", "202601"]
    assert columns["position"] == columns["at"]["codes"]
    assert set(columns["floor"]) == {None, 0.4}
    assert evaluate().plot.trend().data["at"].to_list() == [f"W{week}" for week in range(1, 13)]


def test_every_kind_of_rule_is_judged_and_small_groups_are_skipped():
    ev = evaluate(["noisy", "good"], DATA.filter(N <= 3), slices=pl.col("luck") < 0.02)
    rules = ["change(roc_auc) >= 0", "ratio(flag_rate) >= 0.1", "rows >= 100", "psi <= 0.5"]
    report, checks = ev.report(rules=rules, min_rows=100), ev.check(rules, min_rows=100)
    counts = checks["verdict"].value_counts().sort("verdict").rows()
    assert "skipped" in dict(counts)
    assert sorted(re.findall(r"(\d+) (\w+)", report.markdown.partition("Checks:")[2].partition(".")[0])) == sorted(
        (str(size), verdict) for verdict, size in counts
    )
    assert "skipped as small" in text(report, "summary")


def test_dates_that_can_be_read_two_ways_are_not_searched():
    ((verdict, claim),) = trend_of(evaluate(by=pl.format("0{}/0{}/2026", N % 3 + 1, 3 - N % 3).alias("day")))
    assert (verdict, claim) == ("unknown", "There was no search for changes along day.")


@pytest.mark.parametrize("settings", [{"label": None}, {"missing": "estimate"}])
def test_a_report_without_labels(settings):
    data = DATA.with_columns(y=pl.lit(None, pl.Boolean), p=ff.sigmoid(LOGIT + 1.5 * (N >= 9)))
    report = evaluate({"p": "p", "rule": pl.col("good") > 0.5}, data, slices="group", **settings).report()
    assert sections(report) == ["summary", "explorer", "models", "subgroups", "trend", "methods"]
    assert [each for each in claims(report) if "W9" in each] == ["p flags more often from week W9 on."]
    assert f"{(data['p'] >= 0.5).sum():,} of 18,000 rows flagged." in text(report, "explorer")
    assert not re.search(r"Recall|Precision|false alarms \w|pos\.|There are no positives", text(report, "summary"))
    assert set(payload(report)["sliders"]["0"]["texts"][0]) == {"rule", "alerts", "rows", "flag_rate"}


def test_a_review_queue_has_estimated_counts_and_flags_alone_have_none():
    flagged = pl.col("good") >= 0.5
    queue = DATA.with_columns(pl.when(flagged | (pl.col("luck") < 0.2)).then("y"))
    (slider,) = payload(evaluate(data=queue, by=(), missing="estimate").report())["sliders"].values()
    assert int(slider["texts"][0]["positives"].replace(",", "")) == pytest.approx(DATA["y"].sum(), rel=0.05)
    report = evaluate(data=DATA.with_columns(pl.when(flagged).then("y")), missing="estimate", slices="group").report()
    assert "ranking" not in sections(report)
    assert any("what it misses is not known" in claim for claim in claims(report))


def test_the_fraud_example_tells_when_and_why(tmp_path):
    runpy.run_path(shutil.copy(REPORTS / "fraud/fraud.py", tmp_path))
    report = ff.Report("", (tmp_path / "report.html").read_text("utf-8"))
    assert claims(report)[0].endswith("from week 2026-W16 on.")
    assert "arose where channel is app" in text(report, "summary")
    # The weeks without labels come out lower still, but by a curve that cannot be trusted.
    assert "breaks the rule roc_auc >= 0.85 for week: 2026-W17, channel: app" in claims(report)[1]
    assert "The value is estimated at 0.6" in text(report, "summary")


def broken(*where):
    return pl.when(*where).then("random").otherwise("good")


@pytest.mark.parametrize("weeks", [[4, 12], [4, 5, 6, 11, 12]])
def test_a_model_that_is_broken_again_is_said_to_be_broken_now(weeks):
    found = first_screen(evaluate(broken(N.is_in(weeks))))
    assert found[0].result == "fault"
    assert re.search(r"week W1[12]\b", found[0].claim)
    assert "since come back" not in found[0].evidence
    assert "W4" in " ".join(each.claim + each.evidence for each in found)
    assert "sound" not in {each.result for each in found}


def test_todays_fault_is_explained_and_not_an_old_one():
    data = predictions(48_000).with_columns(n=pl.col("id") // 2000 + 1).with_columns(week="n")
    is_wrong = (N.is_between(5, 9) & (pl.col("group") == "a")) | ((N >= 20) & (pl.col("group") == "b"))
    ev = evaluate(pl.when(is_wrong).then(1 - pl.col("good")).otherwise("good"), data, slices="group")
    first = first_screen(ev, metrics=["roc_auc", "log_loss"])[0]
    assert "week 20" in first.claim
    assert "arose where group is b" in first.evidence
    assert re.search(
        "week 5 (until 10|to 9)|fault in 9, 8", " ".join(each.claim + each.evidence for each in answers(ev))
    )


def test_a_cell_that_broke_is_named_as_a_cell():
    is_wrong = (N >= 7) & (pl.col("group") == "b") & (pl.col("id") % 2 == 1)
    ev = evaluate(pl.when(is_wrong).then(1 - pl.col("good")).otherwise("good"), slices=["group", pl.col("id") % 2])
    assert "arose where group is b and id is 1" in first_screen(ev, metrics=["roc_auc", "log_loss"])[0].evidence


def test_scores_that_turned_round_on_the_way_get_no_advice_on_direction():
    with pytest.warns(UserWarning, match="backwards"):
        found = first_screen(evaluate(pl.when(N >= 4).then(1 - pl.col("good")).otherwise("good")), metrics="roc_auc")
    assert "from week W4 on" in found[0].claim
    assert not any("direction" in each.evidence for each in found)


@pytest.mark.parametrize("label", ["y", None])
def test_a_week_without_scores_is_an_outage(label):
    ev = evaluate(pl.when(N != 3).then("good"), DATA.filter(N <= 4), label=label, missing="drop")
    assert first_screen(ev)[0].claim == "The model has no scores in week W3."


def test_months_beside_years_tell_no_history():
    by = [
        (2025 + (N > 6)).alias("year"),
        ((N + 5) % 12 + 1).alias("month"),
    ]
    data = pl.concat([DATA, DATA.filter(N == 1).with_columns(n=pl.lit(13, pl.Int64))])
    assert set(dict(trend_of(evaluate(broken(N >= 9), data, by=by)))) == {"unknown"}


def test_a_centre_without_labels_is_named_and_earns_no_tick():
    data = DATA.with_columns(pl.when(N > 1).then("y"), site=pl.format("site {}", N))
    found = next(each for each in answers(evaluate(data=data, by="site", missing="drop")) if each.anchor == "centres")
    assert (found.result, "site 1" in found.evidence) == ("unknown", True)


def test_no_finding_on_segments_rests_on_which_rows_were_reviewed():
    is_reviewed = (pl.col("good") >= 0.5) | (pl.col("luck") < pl.when(group="a").then(0.05).otherwise(0.6))
    ev = evaluate(data=DATA.with_columns(pl.when(is_reviewed).then("y")), by=(), slices="group", missing="estimate")
    assert [each.result for each in answers(ev) if "segment" in each.claim or "where" in each.claim] in (
        ["unknown"],
        ["sound"],
    )


@pytest.mark.parametrize("late_labels", [None, 0, 35])
def test_no_labels_switch_off_the_alarm_for_a_shifted_score(late_labels):
    data = predictions(52_000).with_columns(week=pl.col("id") // 2_000 + 1)
    data = data.with_columns(pl.when((pl.col("week") <= 20) | (pl.col("id") % 2_000 < (late_labels or 0))).then("y"))
    roles = {"label": None} if late_labels is None else {"missing": "estimate"}
    ev = evaluate(ff.sigmoid(LOGIT + 0.45 * (pl.col("week") >= 23)), data, **roles)
    assert (
        first_screen(ev, metrics="flag_rate" if late_labels is None else "recall")[0].claim
        == "The model flags more often from week 23 on."
    )


def test_markdown_marks_the_periods_that_are_estimated():
    report = evaluate(data=DATA.filter(N <= 3).with_columns(pl.when(N < 3).then("y")), missing="estimate").report()
    assert re.search(r"\| W3 \|.*\(a\) \|\n\| W2 [^a]*good[^a]*\n", report.markdown)
    assert "(a) Estimated" in report.markdown.partition("the newest first")[2]


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        ({"slices": "group"}, "roc_auc >= 0.7"),
        ({"by": ["week", "group"]}, "roc_auc >= 0.7"),
        ({"slices": "group"}, "change(roc_auc) >= -0.1"),
    ],
)
def test_a_periods_verdict_is_the_worst_of_its_checks(settings, rule):
    score = {"good": "good"} if "change" in rule else {}
    ev = evaluate(score | {"p": broken(N >= 4, pl.col("group") == "b")}, DATA.filter(N <= 5), **settings)
    report = ev.report(rules=rule, metrics="roc_auc")
    assert re.findall(r"\| W\d \| p \| (\w+) \|", report.markdown) == ["fail", "fail", "pass", "pass", "pass"]
    assert re.findall(r'class="badge (\w+)"', markup(report).partition('id="trend"')[2]) == ["pass"] * 3 + ["fail"] * 2
    assert "The first is for week: W4, group: b." in text(report, "summary")


def test_a_slide_is_said_to_be_still_falling():
    data = predictions(52_000).with_columns(week=pl.col("id") // 1_000 + 1)
    is_noise = pl.col("weight").rank() / pl.len() < (pl.col("week") - 29) / 50
    found = first_screen(evaluate(broken(is_noise), data), metrics="roc_auc")[0]
    assert 27 <= int(re.fullmatch(r"The model has been getting worse since about week (\d+)\.", found.claim)[1]) <= 33
    assert "is still falling" in found.evidence


def test_a_fall_in_a_metric_that_takes_the_bootstrap():
    report = evaluate(broken(N >= 9), DATA.filter(pl.col("id") % 3 == 0)).report(metrics=["ks"])
    assert claims(report)[0].endswith("from week W9 on.")
    assert re.search(r"\| KS \| W9 \| 0\.[45]\d* \| 0\.[01]", report.markdown)


def test_exact_tallies_give_the_findings_of_their_rows():
    data = DATA.filter(N <= 4).with_columns(pl.when(N < 4).then("y"), age=pl.col("luck") * 60 + 10 * N)
    roles = {"score": ff.sigmoid(LOGIT + (N == 4)), "slices": ff.bands("age", [30, 50]), "missing": "drop"}
    of_rows = first_screen(evaluate(data=data, **roles))
    of_tally = first_screen(ff.from_tally(ff.tally(data, label="y", by="week", **roles)))
    assert [(each.claim, each.evidence) for each in of_tally] == [(each.claim, each.evidence) for each in of_rows]
    assert not any("no scores" in each.claim for each in of_tally)


def test_a_class_that_dies_is_one_finding():
    screen = Planted("a dead class", "from week 9").screen(np.random.default_rng(7))
    assert [each.claim for each in screen if each.result == "fault"] == [
        "The model misses nearly all of class cat from week 9 on."
    ]
