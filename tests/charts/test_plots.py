"""The charts draw, hold the right numbers, and are ordinary Altair charts."""

import re
from html import unescape

import altair as alt
import numpy as np
import polars as pl
import pytest
import vl_convert
from scipy.special import ndtri
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, confusion_matrix, det_curve, roc_auc_score, roc_curve

import fourfold as ff
from tests.report.pages import HOSTILE, hostile, predictions
from tests.support import binormal

DATA = predictions()
EV = ff.evaluate(DATA, label="y", score="good")
CHARTS = [
    "roc",
    "det",
    "pr",
    "gain",
    "decision",
    "calibration",
    "confusion",
    "thresholds",
    "scores",
    "segments",
    "trend",
]


def svg(chart):
    return vl_convert.vegalite_to_svg(chart.to_dict())


@pytest.mark.parametrize("name", CHARTS)
def test_each_chart_draws_both_models_and_keeps_hostile_text_as_text(name):
    chart = getattr(hostile().plot, name)(slice=HOSTILE[3] if name in ("roc", "trend") else None)
    drawn = svg(chart)
    for colour in ("#0072b2", "#d55e00"):
        assert re.search(rf'role-mark[^>]*>(<path[^>]*>|<line[^>]*>)*?<(path|line)[^>]*"{colour}"', drawn)
    assert HOSTILE[1] in unescape(drawn).replace("\u2060", "")
    for page in (chart._repr_mimebundle_()["text/html"], (chart | chart).to_html()):
        assert "</script><script>" not in page
        assert "<!--" not in page


def test_a_long_curve_is_thinned_to_exact_points_that_follow_it_closely():
    data = predictions(100_000)
    ev = ff.evaluate(data.lazy(), label="y", score="good")
    roc, pr = ev.plot.roc().data, ev.plot.pr().data
    assert max(roc.height, pr.height) < 1500
    fpr, tpr, _ = roc_curve(data["y"], data["good"], drop_intermediate=False)
    assert set(roc.select("fpr", "tpr").rows()) <= set(zip(fpr, tpr, strict=True))
    assert np.trapezoid(roc["tpr"], roc["fpr"]) == pytest.approx(roc_auc_score(data["y"], data["good"]), abs=1e-4)
    steps = (pr["recall"].diff() * pr["precision"]).sum()
    assert steps == pytest.approx(average_precision_score(data["y"], data["good"]), abs=2e-3)


def test_a_short_pr_curve_encloses_exactly_the_average_precision():
    ev = ff.evaluate({"y": [1, 0, 1, 0, 0, 1], "p": [0.8, 0.8, 0.8, 0.3, 0.3, 0.1]}, label="y", score="p")
    pr = ev.plot.pr().data
    assert (pr["recall"].diff() * pr["precision"]).sum() == pytest.approx(11 / 18)
    assert set(pr["no_skill"]) == {0.5}


def marks(node, kind):
    """The items of each drawn mark of one kind in a Vega scene."""
    if node.get("marktype") == kind and node.get("role") == "mark":
        return [node["items"]]
    return [found for child in node.get("items", []) for found in marks(child, kind)]


@pytest.mark.parametrize(("prevalence", "power"), [(0.1, 0.7), (0.15, 0.9), (0.28, 0.8), (0.8, 1)])
def test_no_curve_runs_through_the_label_at_zero_net_benefit(prevalence, power):
    rows = binormal(np.random.default_rng(0), 2000, prevalence).with_columns(pl.col("s") ** power)
    chart = ff.evaluate(rows, label="y", score="s").plot.decision()
    scene = vl_convert.vegalite_to_scenegraph(chart.to_dict())["scenegraph"]
    (label,) = (item for items in marks(scene, "text") for item in items if item["text"] == "Flag nothing")
    width, height = 62, 11
    left = label["x"] + label["dx"] - width * {"left": 0, "center": 0.5, "right": 1}[label["align"]]
    top = label["y"] + label["dy"] - height * (label["baseline"] == "bottom")
    lines = marks(scene, "line")
    assert len(lines) == 2
    for line in lines:
        x, y = np.array(sorted((point["x"], point["y"]) for point in line)).T
        under = np.interp(np.linspace(left, left + width, 500), x, y)
        assert not ((under > top) & (under < top + height)).any()


def test_counts_and_bins_match_scikit_learn_and_numpy():
    cells = dict(EV.plot.confusion().data.select("cell", "count").rows())
    assert [cells[cell] for cell in ("tn", "fp", "fn", "tp")] == list(
        confusion_matrix(DATA["y"], DATA["good"] >= 0.5).flat
    )
    observed, _ = calibration_curve(DATA["y"], DATA["good"], n_bins=10, strategy="uniform")
    assert EV.plot.calibration().data["observed"].to_list() == pytest.approx(observed)
    counts, _ = np.histogram(DATA.filter("y")["good"], bins=10, range=(0, 1))
    assert EV.plot.scores(10).data.filter(actual="Positive")["share"].to_list() == pytest.approx(counts / counts.sum())


def test_segments_and_trend_show_each_groups_estimate_inside_its_interval():
    for column, chart in (
        ("group", ff.evaluate(DATA, label="y", score="good", slices="group").plot.segments()),
        ("week", ff.evaluate(DATA, label="y", score="good", by="week").plot.trend()),
    ):
        expected = [roc_auc_score(rows["y"], rows["good"]) for rows in DATA.sort(column).partition_by(column)]
        assert chart.data["estimate"].to_list() == pytest.approx(expected)
        assert chart.data.select(pl.col("estimate").is_between("lower", "upper", "none").all()).item()
    assert "mark-area" in svg(chart)


def test_a_model_keeps_its_colour_when_another_is_not_drawn():
    drawn = svg(ff.evaluate(DATA, label="y", score={"rule": pl.col("good") > 0.5, "p": "good"}).plot.roc())
    assert "#d55e00" in drawn
    assert "#0072b2" not in drawn


def test_many_segments_are_cut_and_the_chart_says_so():
    ev = ff.evaluate(predictions(6000), label="y", score=["good", "noisy"], slices=pl.col("id") % 50)
    assert "The 24 largest of 50 groups." in svg(ev.plot.roc(slice="id"))
    assert "The 40 largest of 50 segments." in svg(ev.plot.segments())


def test_charts_combine_restyle_and_save_without_touching_altairs_settings(tmp_path):
    before = (alt.theme.active, alt.data_transformers.active, dict(alt.data_transformers.options))
    chart = (EV.plot.roc().properties(width=200) | EV.plot.calibration()).configure_axis(titleColor="#123456")
    chart.save(tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert "#123456" in svg(chart)
    assert before == (alt.theme.active, alt.data_transformers.active, dict(alt.data_transformers.options))


@pytest.mark.parametrize(
    ("draw", "fix"),
    [
        (lambda: EV.plot.trend(), "by="),
        (lambda: EV.plot.segments(), "slices="),
        (lambda: EV.plot.roc(slice="group"), "Pass it to evaluate"),
        (lambda: EV.plot.thresholds("roc_auc"), "threshold metrics"),
        (lambda: EV.plot.scores(0), "at least 1"),
        (lambda: ff.evaluate(DATA.filter("y"), label="y", score="good").plot.roc(), "both classes"),
        (lambda: ff.evaluate(DATA, label="y", score="logit", scale="raw").plot.calibration(), "scale="),
    ],
)
def test_a_chart_that_cannot_be_drawn_names_the_fix(draw, fix):
    with pytest.raises(ff.InputError, match=fix):
        draw()


@pytest.mark.parametrize("key", ["note", "value", "threshold", "metric", "model", "estimate"])
def test_a_by_column_may_have_any_name(key):
    plot = ff.evaluate(DATA, label="y", score="good", by=pl.col("group").alias(key), slices=pl.col("id") % 2).plot
    for name in CHARTS:
        assert key in str(getattr(plot, name)().to_dict()), name


@pytest.mark.parametrize("name", CHARTS)
def test_a_model_may_be_named_as_javascript_names_its_own(name):
    def drawn(model):
        ev = ff.evaluate(DATA, label="y", score={model: "good", "b": "noisy"}, by="group", slices=pl.col("id") % 2)
        return re.findall(r"<path[^>]*#0072b2", svg(getattr(ev.plot, name)()))

    assert len(drawn("constructor")) == len(drawn("ordinary")) > 0


def test_bands_are_those_of_the_tables_and_are_drawn():
    roc, decision, smooth = (
        EV.plot.roc(interval=True),
        EV.plot.decision(interval=True),
        EV.plot.calibration(smooth=True),
    )
    tables = (EV.roc_curve(interval=True), EV.decision_curve(interval=True), EV.calibration_curve())
    for chart, table in zip((roc, decision, smooth), tables, strict=True):
        drawn, exact = (
            set(each.select(pl.col("lower", "upper").round(9)).drop_nulls().rows()) for each in (chart.data, table)
        )
        assert len(drawn) > 50
        assert drawn <= exact
        assert "mark-area" in svg(chart)
    assert "mark-area" not in svg(EV.plot.roc())
    bins = smooth.data.drop_nulls("share")
    assert bins["share"].to_list() == pytest.approx([n / 600 for n in np.histogram(DATA["good"], 50, (0, 1))[0] if n])
    with pytest.raises(ff.InputError, match="no bins"):
        EV.plot.calibration(5, smooth=True)


def test_det_has_the_points_of_scikit_learn_on_normal_deviates():
    drawn = EV.plot.det().data
    fpr, fnr, _ = det_curve(DATA["y"], DATA["good"])
    assert drawn.height > 100
    assert set(drawn.select(pl.col("fpr", "fnr").round(9)).rows()) <= set(zip(fpr.round(9), fnr.round(9), strict=True))
    assert drawn["fnr z"].to_numpy() == pytest.approx(ndtri(drawn["fnr"].to_numpy()))


def test_a_rare_events_tooltips_keep_their_digits():
    formats = {tip["format"] for tip in EV.plot.pr().to_dict()["layer"][-1]["encoding"]["tooltip"] if "format" in tip}
    assert formats == {".4~p", ".4~g"}
