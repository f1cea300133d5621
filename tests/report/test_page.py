"""What the page holds, for each kind of evaluation."""

import html
import os
import re
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor

import altair as alt
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import fourfold as ff
from fourfold.report import bundle
from fourfold.report.page import MOST_BYTES
from tests.report.pages import HOSTILE, REPORTS, claims, hostile, markup, payload, predictions, sections, text

DATA = predictions()
LONG = DATA.with_columns(id=pl.col("id") // 4).unpivot(["good", "noisy"], index=["y", "id", "week"])
CURVES = ["explorer", "ranking", "calibration"]


@pytest.mark.parametrize(
    ("data", "settings", "expected"),
    [
        (DATA.lazy(), {"score": "good"}, CURVES),
        (
            DATA,
            {"score": "logit", "scale": "logit", "cluster": pl.col("id") // 3, "slices": "group"},
            [*CURVES, "subgroups"],
        ),
        (DATA, {"score": ["good", "noisy"], "by": "week", "weight": "weight"}, [*CURVES, "models", "trend"]),
        (DATA, {"score": "logit", "scale": "raw", "slices": "group"}, ["explorer", "ranking", "subgroups"]),
        (DATA, {"score": pl.col("good") > 0.5, "slices": "group"}, ["explorer", "subgroups"]),
        (
            DATA,
            {"score": {"rule": pl.col("noisy") > 0.5, "p": "good"}, "slices": "group"},
            [*CURVES, "models", "subgroups"],
        ),
        (DATA.filter("y"), {"score": "good", "slices": "group"}, ["explorer", "calibration", "subgroups"]),
        (DATA.filter(~pl.col("y")), {"score": "good", "slices": "group"}, ["explorer", "calibration", "subgroups"]),
        (DATA.head(1), {"score": "good", "slices": "group"}, ["explorer", "calibration", "subgroups"]),
        (DATA, {"score": pl.col("good") * 0, "inclusive": False}, CURVES),
        (DATA, {"score": "good", "threshold": "random"}, CURVES),
        (LONG, {"score": "value", "model": "variable"}, CURVES),
        (LONG, {"score": "value", "model": "variable", "row_id": "id", "by": "week"}, [*CURVES, "models", "trend"]),
    ],
)
def test_only_sections_that_apply_are_shown(data, settings, expected):
    report = ff.evaluate(data, label="y", **settings).report()
    assert sections(report) == ["summary", *expected, "methods"]
    assert not re.search(r"\b(nan|inf|null)\b", text(report), re.IGNORECASE)
    assert set(re.findall(r'href="#([\w-]+)"', markup(report))) <= set(re.findall(r'id="([\w-]+)"', markup(report)))


def test_the_first_screen_says_what_was_evaluated():
    data = DATA.with_columns(pl.when(pl.col("id") >= 7).then("good"))
    ev = ff.evaluate(data, label="y", score="good", weight="weight", missing="drop", threshold=0.3, inclusive=False)
    shown, kept = text(ev.report(rules=["recall >= 0.1", "precision >= 0.99"]), "summary"), DATA[7:]
    auc = roc_auc_score(kept["y"], kept["good"], sample_weight=kept["weight"])
    for fact in ("Rows 593", f"Positives {kept['y'].sum()}", "score > 0.3", "Weights weight", "Rows dropped 7"):
        assert fact in shown
    assert f"ROC AUC {auc:.3f}" in shown
    assert "1 of 2 rules fails" in shown


def test_pooled_groups_keep_the_thresholds_chosen_for_them():
    chosen = pl.DataFrame({"model": "good", "group": ["a", "b", "c"], "threshold": [0.1, 0.5, 0.9]})
    report = ff.evaluate(DATA, label="y", score="good", by="group", threshold=chosen).report()
    rows = DATA.join(chosen, on="group")
    assert f"Recall {recall_score(rows['y'], rows['good'] >= rows['threshold']):.2f}" in text(report, "summary")


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize(
    "score", [pl.col("good"), pl.col("good").round(1).cast(pl.Float32), 0.5 + pl.col("good") / 1e9]
)
@pytest.mark.filterwarnings("ignore:No score")
def test_each_slider_position_has_the_counts_of_the_threshold_it_names(score, inclusive):
    data = DATA.select("y", p=score)
    (slider,) = payload(ff.evaluate(data, label="y", score="p", inclusive=inclusive).report())["sliders"].values()
    assert len(slider["texts"]) >= 10
    assert slider["texts"][slider["start"]]["rule"].endswith(" 0.5")
    y, p = data["y"].to_numpy(), data["p"].to_numpy()
    for position in slider["texts"]:
        cut = p.dtype.type(position["rule"].split()[-1].replace("−", "-").replace("∞", "inf"))
        flagged = p >= cut if inclusive else p > cut
        counts = [(y & flagged).sum(), (~y & flagged).sum(), (y & ~flagged).sum(), (~y & ~flagged).sum()]
        assert [int(position[cell]) for cell in ("tp", "fp", "fn", "tn")] == counts


def test_thousands_of_segments_fit_and_the_bad_one_is_kept():
    data = predictions(30_000).with_columns(shop=pl.format("shop {}", pl.col("id") % 3000))
    # Smaller than these, the broken shop is not shown for its size.
    data = data.with_columns(
        shop=pl.when(pl.col("id") < 6000)
        .then(pl.format("big {}", pl.col("id") % 30))
        .when(pl.col("id") < 6150)
        .then(pl.lit("broken"))
        .otherwise("shop")
    ).with_columns(good=pl.when(shop="broken").then(1 - pl.col("good")).otherwise("good"))
    report = ff.evaluate(data, label="y", score=["good", "noisy"], slices="shop").report()
    assert len(report.html.encode()) <= 3_000_000
    assert "show 24 of 3,031 segments" in text(report)
    assert "holds them all" in text(report)
    (further,) = payload(report)["segments"]
    assert len({name for _, name, _, _ in further}) == 3_007
    _, name, _, rows = further[0]
    own = data.filter(shop=name)
    assert rows["1"][0] == f"{own.height}|{own['y'].sum()} pos."
    assert float(rows["1"][2].split("|")[0]) == pytest.approx(roc_auc_score(own["y"], own["noisy"]), abs=0.005)
    assert re.search(r'scope="rowgroup"[^>]*><bdi>broken<', markup(report))


def test_a_page_that_would_be_too_large_drops_segments(monkeypatch):
    assert MOST_BYTES == 3_000_000
    ev = ff.evaluate(DATA, label="y", score="logit", scale="raw", slices=pl.format("{}" + "<" * 200, pl.col("id") % 30))
    whole = ev.report()
    assert "show 24 of 30" in text(whole)
    limit = len(whole.html.encode()) - 1
    monkeypatch.setattr("fourfold.report.page.MOST_BYTES", limit)
    report = ev.report()
    assert len(report.html.encode()) <= limit
    assert int(re.search(r"show (\d+) of 30", text(report))[1]) < 24


def test_a_page_that_cannot_fit_ends_with_every_section_at_its_least(monkeypatch):
    monkeypatch.setattr("fourfold.report.page.MOST_BYTES", 0)
    ev = ff.evaluate(DATA, label="y", score=pl.col("good") > 0.5, slices="group", by=(pl.col("id") // 10).alias("day"))
    shown = text(ev.report())
    assert "1 further slice did not fit" in shown
    assert "Showing 15 of 60 values" in shown


def test_each_model_is_sorted_before_the_second_thread_starts(monkeypatch):
    """With one class there are no curves, which would otherwise sort first."""
    ev, sorted_first = ff.evaluate(DATA.filter("y"), label="y", score=["good", "noisy"], slices="group"), []

    def pool(workers):
        sorted_first.extend("order" in ev._data.sample(model).shared for model in ev._data.models)
        return ThreadPoolExecutor(workers)

    monkeypatch.setattr("fourfold.report.brief.ThreadPoolExecutor", pool)
    monkeypatch.setattr("fourfold.report.brief._ROWS_WORTH_THREADS", 0)
    ev.report(metrics="recall")
    assert sorted_first[:2] == [True, True]


def test_altairs_internal_top_level_context_keeps_a_theme_out_of_the_page():
    """`Gallery.add` calls `to_dict(context={"top_level": False})`, which Altair keeps for its own use."""
    with alt.theme.enable("dark"):
        charts = payload(ff.evaluate(DATA, label="y", score="logit", scale="raw").report())["charts"]
    assert charts
    assert not any({"config", "usermeta", "$schema"} & set(chart["spec"]) for chart in charts)


def test_no_input_rows_are_in_the_page():
    data = predictions(20_000)
    report = ff.evaluate(data, label="y", score="good").report()
    numbers = {float(number) for number in re.findall(r"0\.\d{8,}", markup(report) + str(payload(report)))}
    assert np.isin(data["good"], list(numbers)).mean() < 0.05


def test_users_text_stays_text():
    report = hostile().report(title=HOSTILE[0], metrics=["recall", ff.f1.alias(HOSTILE[2])], rules="recall > 0.99")
    assert report.html.count("<script") == report.html.count("</script") == 3
    assert "<img" not in markup(report)
    for each in HOSTILE:
        assert each.replace("\n", "␊") in text(report)
    frame = report._repr_html_()
    assert frame.count("<") == 2
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', frame)[1]) == report.html


def test_there_is_one_bundle_with_its_licence():
    page = ff.evaluate(DATA, label="y", score="good").report().html
    assert page.count("window.vegaEmbed=") == 1
    assert "University of Washington Interactive Data Lab" in page
    assert "unsafe" not in re.search(r'Content-Security-Policy" content="([^"]*)"', page)[1]


def test_a_failed_run_leaves_the_earlier_report(tmp_path, monkeypatch):
    path, ev = tmp_path / "report.html", ff.evaluate(DATA, label="y", score="good")
    path.write_text("earlier")
    with pytest.raises(ff.InputError, match="probability"):
        ff.evaluate(DATA.lazy(), label="y", score="logit").report(path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ev.report(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_bad_arguments_name_the_fix(tmp_path):
    ev = ff.evaluate(DATA, label="y", score=["good", "noisy"])
    with pytest.raises(ff.InputError, match="Did you mean 'good'"):
        ev.report(reference="god")
    (tmp_path / "data.csv").write_text("y,p")
    report = ev.report()
    for path, fix in (
        (tmp_path / "data.csv", "ends in .html or .md"),
        (tmp_path, "name of one"),
        (tmp_path / "no/r.html", "Create it"),
    ):
        with pytest.raises(ff.InputError, match=fix):
            report.save(path)
    assert (tmp_path / "data.csv").read_text() == "y,p"


def run_example(name, folder):
    shutil.copytree(REPORTS / name, folder / name, ignore=shutil.ignore_patterns("*.html", "*.png"))
    runpy.run_path(str(folder / name / f"{name}.py"))


def test_the_spam_example_prints_the_published_table(tmp_path, capsys):
    run_example("spam", tmp_path)
    printed = " ".join(capsys.readouterr().out.replace("|", "").split())
    assert (
        "0.0 0.394045 0.394045 1.0 0.0 0.25 0.52945 0.453291 0.942085 0.261119 0.5 0.807216 0.901213 0.573635 0.95911 "
        "0.75 0.76592 0.932941 0.437397 0.979555 1.0 0.605955 null 0.0 1.0 ROC AUC 0.823010"
    ) in printed
    assert (tmp_path / "spam/calibration.png").read_bytes().startswith(b"\x89PNG")


def test_the_income_example_writes_its_report(tmp_path, capsys):
    run_example("income", tmp_path)
    assert capsys.readouterr().out.strip() == str(tmp_path / "income/report.html")
    page = (tmp_path / "income/report.html").read_text("utf-8")
    assert "Boosting is better than Logistic, and the difference is too large to be chance." in page
    # fairlearn's demographic parity difference by sex is 0.18311.
    assert 'data-value="0.18311"' in page


@pytest.mark.parametrize("digits", [None, 2])
def test_a_tally_has_no_paired_section_and_says_when_it_is_approximate(digits):
    tally = ff.tally(
        DATA, label="y", score=["good", "noisy"], slices="group", by="week", weight="weight", digits=digits
    )
    ev = ff.from_tally(tally)
    report = ev.report()
    assert sections(report) == ["summary", *CURVES, "subgroups", "trend", "methods"]
    assert ("These results come from a tally that pooled" in text(report, "summary")) == (digits is not None)
    assert "There was no search" not in text(report)
    if digits:
        thresholds = set(payload(report)["sliders"]["0"]["values"]["threshold"])
        assert thresholds - {0.5} <= set(ev.sweep().filter(model="good")["threshold"])


def test_a_long_trend_is_cut_and_says_so():
    report = ff.evaluate(predictions(5000), label="y", score="good", by=(pl.col("id") // 5).alias("day")).report()
    assert len(report.html.encode()) <= 3_000_000
    assert "Showing 400 of 1,000 values" in text(report, "trend")


def test_a_rare_event_gets_bins_and_thresholds_on_its_own_scale():
    data = predictions(20_000).with_columns(pl.col("logit") - 6).with_columns(y=pl.col("random") < ff.sigmoid("logit"))
    report = ff.evaluate(data, label="y", score="logit", scale="logit").report()
    assert "bins of equal size" in text(report, "calibration")
    (decision,) = (chart["columns"] for chart in payload(report)["charts"] if "net_benefit" in chart["columns"])
    assert max(decision["threshold"]) == pytest.approx(20 * data["y"].mean(), rel=1e-3)


def test_the_explorer_counts_rows_beside_weights():
    (slider,) = payload(ff.evaluate(DATA, label="y", score="good", weight="weight").report(min_cell=1))[
        "sliders"
    ].values()
    for position, cut in list(zip(slider["texts"], slider["values"]["threshold"], strict=True))[::20]:
        flagged = DATA.filter(pl.col("good") >= cut)
        assert (int(position["alerts"]), int(position["hits"])) == (flagged.height, flagged["y"].sum())
        assert float(position["flagged"]) == pytest.approx(flagged["weight"].sum(), rel=0.005)
    assert {1, 17, 250, 500} <= set(slider["values"]["alerts"])


def test_names_mislead_nobody():
    long = "x" * 100
    names = pl.Series(["(missing)", "ab\u202ecd", f"{long}1{long}", f"{long}2{long}"])
    report = ff.evaluate(DATA, label="y", score="good", slices=pl.lit(names).gather(pl.col("id") % 4)).report()
    shown = {html.unescape(each) for each in re.findall(r'scope="rowgroup"[^>]*><bdi>(.*?)</bdi>', markup(report))}
    assert len(shown) == 4
    assert {'the text "(missing)"', "ab⟨U+202E⟩cd"} < shown
    assert "\u202e" not in report.html


def test_a_footnote_is_said_once():
    slices = [(pl.col("id") % 200).alias("a"), (pl.col("id") // 3).alias("b")]
    shown = markup(ff.evaluate(DATA, label="y", score="good", slices=slices).report())
    notes = re.findall(r"<li><sup>\w</sup> (.*?)</li>", shown)
    assert len(notes) == len(set(notes)) > 3


def test_verdicts_stand_beside_the_numbers():
    report = ff.evaluate(DATA, label="y", score="good", slices="group").report(rules=["recall > 0.99", "mcc > 0"])
    assert re.search(r"Recall fail 0\.\d+ .* MCC pass 0\.\d+", text(report, "summary"))
    assert len(re.findall(r"fail 0\.\d+", text(report, "subgroups"))) == 3


def test_a_rule_that_was_skipped_everywhere_does_not_pass():
    report = ff.evaluate(DATA, label="y", score=pl.col("good") > 0.5).report(rules="recall > 0", min_rows=10**6)
    assert "1 rule had no group large enough to judge" in text(report, "summary")


def test_against_must_name_a_slice_and_a_segment():
    ev = ff.evaluate(DATA, label="y", score="good", slices="group")
    for against, fix in (({"grop": "a"}, "Did you mean 'group'"), ({"group": "z"}, "'a', 'b', 'c'"), ("a", "maps")):
        with pytest.raises(ff.InputError, match=fix):
            ev.report(against=against)


def test_the_same_input_gives_the_same_bytes():
    def report():
        settings = {"score": ["good", "noisy"], "slices": "group", "by": "week", "weight": "weight"}
        return ff.evaluate(predictions(3000), label="y", **settings).report(rules="recall > 0.6")

    first, second = report(), report()
    assert (first.html == second.html, first.markdown == second.markdown) == (True, True)


def test_markdown_has_the_findings_and_tables_and_no_markup_of_the_users(tmp_path):
    from markdown_it import MarkdownIt

    title = "*a* [b](http://c.d) @e #1 `f` | <b>"
    report = hostile().report(tmp_path / "r.md", title=title, rules="recall > 0.99")
    written = (tmp_path / "r.md").read_text("utf-8")
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(written)
    tags = {"h2", "h3", "p", "ul", "li", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) == tags
    shown = html.unescape(page)
    assert not re.search(r"[@#]\w|://", shown)
    for each in (title, HOSTILE[1], HOSTILE[2], *claims(report), "The rule fails."):
        assert each in shown.replace("\u2060", "")
    assert f"{roc_auc_score(DATA['y'], DATA['good']):.3f}" in shown


def test_the_smooth_curve_of_many_rows_is_that_of_the_table():
    ev = ff.evaluate(predictions(60_000), label="y", score="noisy", weight="weight")
    report, exact = ev.report(), ev.calibration_curve()
    (chart,) = (each["columns"] for each in payload(report)["charts"] if {"observed", "share"} < set(each["columns"]))
    drawn = pl.DataFrame({name: chart[name] for name in exact.columns[1:]}).drop_nulls()
    inner = drawn.filter(pl.col("predicted").is_between(0.05, 0.95))
    for name in ("observed", "lower", "upper"):
        assert inner[name].to_numpy() == pytest.approx(
            np.interp(inner["predicted"], exact["predicted"], exact[name]), abs=1e-3
        )
    assert f"{ev.metrics('ici')['estimate'].item():.3f}" in text(report, "calibration")


def test_the_bundle_is_built_once_and_kept_unless_the_cache_is_damaged_or_cannot_be_written(tmp_path, monkeypatch):
    built, folder = [], tmp_path / "cache" / "fourfold"
    monkeypatch.setattr(bundle, "_built", lambda version: built.append(version) or "whole;")
    monkeypatch.setattr(bundle, "user_cache_path", lambda *_, **__: folder)

    def builds():
        assert bundle.vega_bundle.__wrapped__().result() == "whole;"
        return len(built)

    assert [builds(), builds()] == [1, 1]
    (kept,) = folder.iterdir()
    kept.write_bytes(kept.read_bytes()[:4] + b"\0" + kept.read_bytes()[5:])
    assert [builds(), builds()] == [2, 2]
    folder = kept / "under a file"
    assert [builds(), builds()] == [3, 4]


def test_gaps_that_would_take_too_long_are_named(monkeypatch):
    monkeypatch.setattr("fourfold.report.sections.subgroups._MOST_STACKED_ROWS", 10)
    ev = ff.evaluate(DATA, label="y", score="good", slices="group")
    shown = text(ev.report(metrics=["roc_auc", "average_precision"]))
    assert "Gaps in average precision are not tested here, as that would take too long." in shown
    assert "not tested" not in text(ev.report())


def test_footnotes_that_differ_only_in_a_figure_are_one():
    tally = ff.tally(predictions(6_000), label="y", score="good", slices=(pl.col("id") % 30).alias("shop"), digits=1)
    assert text(ff.from_tally(tally).report()).count("off by at most") == 1


def test_a_line_of_the_ranking_table_has_the_rows_down_to_its_score():
    data = DATA.with_columns(pl.col("good").round(1))
    lines = re.findall(
        r"% (\d+) (\S+) \S+% (\S+)% \S+×", text(ff.evaluate(data, label="y", score="good").report(), "ranking")
    )
    assert len(lines) > 2
    for rows, score, precision in lines:
        flagged = data.filter(pl.col("good") >= float(score))
        assert (int(rows), float(precision)) == (flagged.height, pytest.approx(100 * flagged["y"].mean(), abs=0.05))
