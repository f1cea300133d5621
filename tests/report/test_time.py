"""A model in production: the report tells when it broke and why, with labels that are late, partial or absent."""

import re
import runpy
import shutil

import polars as pl
import pytest

import fourfold as ff
from tests.report.pages import REPORTS, answers, claims, first_screen, payload, predictions, sections, text

DATA = predictions(18_000).with_columns(n=pl.col("id") // 1500 + 1, luck=pl.col("random").shuffle(1))
DATA = DATA.with_columns(week=pl.format("W{}", "n"))
N, LOGIT = pl.col("n"), pl.col("logit")


def evaluate(score="good", data=DATA, **settings):
    return ff.evaluate(data, **{"label": "y", "score": score, "by": "week"} | settings)


def trend_of(ev):
    return [(each.verdict, each.claim) for each in answers(ev) if each.anchor == "trend"]


def test_a_collapse_comes_first_with_its_date_and_its_segment():
    ev = evaluate(pl.when(N >= 9, group="b").then("random").otherwise("good"), slices=["group", pl.col("id") % 2])
    found = first_screen(ev, rules="roc_auc >= 0.75")
    assert re.fullmatch(r"The model got worse in week W9: ROC AUC fell from 0\.8\d+ to 0\.\d+\.", found[0].claim)
    assert "has not come back" in found[0].evidence
    assert "arose where group is b" in found[0].evidence
    assert [each.anchor for each in found[:3]] == ["trend", "rules", "weak-slices"]
    assert "holds" not in {each.verdict for each in found}


def test_a_spell_that_ended_says_so():
    first = first_screen(evaluate(pl.when(N.is_between(5, 7)).then("random").otherwise("good")))[0]
    assert "worse in week W5" in first.claim
    assert re.search(r"came back to 0\.8\d* in week W8", first.evidence)


def test_a_new_mix_is_not_blamed_on_errors():
    """Group b is always hard, and from week 7 there is much more of it."""
    data = DATA.with_columns(hard=pl.col("luck") < pl.when(N >= 7).then(0.7).otherwise(0.1))
    first = first_screen(evaluate(pl.when("hard").then("random").otherwise("good"), data, slices="hard"))[0]
    assert "A new mix of hard accounts for" in first.evidence


def test_more_positives_are_a_fault_only_if_the_scores_do_not_follow():
    data = DATA.with_columns(true=ff.sigmoid(LOGIT - 1.5 * (N < 7))).with_columns(y=pl.col("random") < pl.col("true"))
    verdict, claim = trend_of(evaluate("true", data))[0]
    assert (verdict, "W7: prevalence rose" in claim) == ("noted", True)
    assert "worse in week W7" in first_screen(evaluate(ff.sigmoid(LOGIT - 1.5), data))[0].claim


def test_neither_a_steady_model_nor_a_better_one_is_faulted():
    assert trend_of(evaluate()) == [("holds", "The model shows no notable decline along week.")]
    better = trend_of(evaluate(pl.when(N < 6).then("random").otherwise("good")))
    assert "off" not in dict(better)
    assert "ROC AUC rose" in better[0][1]


@pytest.mark.parametrize("missing", ["drop", "estimate"])
def test_weeks_without_labels_earn_no_tick_and_are_no_recovery(missing):
    late = DATA.with_columns(pl.when(N < 11).then("y"))
    ((verdict, claim),) = trend_of(evaluate(data=late, missing=missing))
    assert (verdict, "too few labels" in claim) == ("unsure", True)
    report = evaluate(pl.when(N >= 8).then("random").otherwise("good"), late, missing=missing).report()
    assert "worse in week W8" in claims(report)[0]
    assert "It has not come back" in text(report, "trend")
    assert ("assumes that its score means the same" in text(report, "trend")) == (missing == "estimate")
    assert "Share labelled" in text(report, "trend")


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
    assert (verdict, claim) == ("unsure", "There was no search for changes along day.")


@pytest.mark.parametrize("settings", [{"label": None}, {"missing": "estimate"}])
def test_a_report_without_labels(settings):
    data = DATA.with_columns(y=pl.lit(None, pl.Boolean), p=ff.sigmoid(LOGIT + 1.5 * (N >= 9)))
    report = evaluate({"p": "p", "rule": pl.col("good") > 0.5}, data, slices="group", **settings).report()
    assert sections(report) == ["summary", "explorer", "models", "subgroups", "trend", "methods"]
    assert "p saw a change in week W9: flag rate rose" in claims(report)[0]
    assert "p has scores that drifted in week W9." in claims(report)
    assert f"{(data['p'] >= 0.5).sum():,} of 18,000 rows flagged." in text(report, "explorer")
    assert not re.search(r"Recall|Precision|false alarms \w|pos\.|There are no positives", text(report, "summary"))
    assert set(payload(report)["sliders"]["0"]["texts"][0]) == {"rule", "alerts", "flag_rate"}


def test_a_review_queue_has_estimated_counts_and_flags_alone_have_none():
    flagged = pl.col("good") >= 0.5
    queue = DATA.with_columns(pl.when(flagged | (pl.col("luck") < 0.2)).then("y"))
    (slider,) = payload(evaluate(data=queue, by=(), missing="estimate").report())["sliders"].values()
    assert int(slider["positives"].replace(",", "")) == pytest.approx(DATA["y"].sum(), rel=0.05)
    report = evaluate(data=DATA.with_columns(pl.when(flagged).then("y")), missing="estimate", slices="group").report()
    assert "ranking" not in sections(report)
    assert any("what it misses is not known" in claim for claim in claims(report))


def test_the_fraud_example_tells_when_and_why(tmp_path):
    runpy.run_path(shutil.copy(REPORTS / "fraud/fraud.py", tmp_path))
    report = ff.Report("", (tmp_path / "report.html").read_text("utf-8"))
    assert claims(report)[0].startswith("The model got worse in week 2026-W16")
    assert "arose where channel is app" in text(report, "summary")
    # The weeks without labels come out lower still, but by a curve that cannot be trusted.
    assert "breaks the rule roc_auc >= 0.85 for week: 2026-W17, channel: app" in claims(report)[1]
    assert "It is estimated at 0.6" in text(report, "summary")


def broken(*where):
    return pl.when(*where).then("random").otherwise("good")


@pytest.mark.parametrize("weeks", [[4, 12], [4, 5, 6, 11, 12]])
def test_a_model_that_is_broken_again_is_said_to_be_broken_now(weeks):
    found = first_screen(evaluate(broken(N.is_in(weeks))))
    assert found[0].verdict == "off"
    assert re.search(r"worse in week W1[12]\b", found[0].claim)
    assert "came back" not in found[0].evidence
    assert "W4" in " ".join(each.claim + each.evidence for each in found)
    assert "holds" not in {each.verdict for each in found}


def test_todays_fault_is_explained_and_not_an_old_one():
    data = predictions(48_000).with_columns(n=pl.col("id") // 2000 + 1).with_columns(week="n")
    is_wrong = (N.is_between(5, 9) & (pl.col("group") == "a")) | ((N >= 20) & (pl.col("group") == "b"))
    ev = evaluate(pl.when(is_wrong).then(1 - pl.col("good")).otherwise("good"), data, slices="group")
    first = first_screen(ev, metrics=["roc_auc", "log_loss"])[0]
    assert "worse in week 20" in first.claim
    assert "arose where group is b" in first.evidence
    assert re.search("worse from 5 until 10|also did worse in '9', '8'", first.evidence)


def test_a_cell_that_broke_is_named_as_a_cell():
    is_wrong = (N >= 7) & (pl.col("group") == "b") & (pl.col("id") % 2 == 1)
    ev = evaluate(pl.when(is_wrong).then(1 - pl.col("good")).otherwise("good"), slices=["group", pl.col("id") % 2])
    assert "arose where group is b and id is 1" in first_screen(ev, metrics=["roc_auc", "log_loss"])[0].evidence


def test_scores_that_turned_round_on_the_way_get_no_advice_on_direction():
    with pytest.warns(UserWarning, match="backwards"):
        found = first_screen(evaluate(pl.when(N >= 4).then(1 - pl.col("good")).otherwise("good")), metrics="roc_auc")
    assert "worse in week W4" in found[0].claim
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
    assert set(dict(trend_of(evaluate(broken(N >= 9), data, by=by)))) == {"unsure"}


def test_a_centre_without_labels_is_named_and_earns_no_tick():
    data = DATA.with_columns(pl.when(N > 1).then("y"), site=pl.format("site {}", N))
    (found,) = (each for each in answers(evaluate(data=data, by="site", missing="drop")) if each.anchor == "centres")
    assert (found.verdict, "'site 1'" in found.evidence) == ("unsure", True)


def test_no_finding_on_segments_rests_on_which_rows_were_reviewed():
    is_reviewed = (pl.col("good") >= 0.5) | (pl.col("luck") < pl.when(group="a").then(0.05).otherwise(0.6))
    ev = evaluate(data=DATA.with_columns(pl.when(is_reviewed).then("y")), by=(), slices="group", missing="estimate")
    assert [each.verdict for each in answers(ev) if "segment" in each.claim or "where" in each.claim] == ["unsure"]
