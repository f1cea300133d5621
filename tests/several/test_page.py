"""Folds, centres and classes in the report and in charts."""

import runpy
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import fourfold as ff
from tests.report.pages import HOSTILE, answers, claims, first_screen, markup, sections, text
from tests.several.many import FIRST, NAMES, OTHER, animals
from tests.support import ROOT, binormal, close

ROWS = animals(1200)


def test_the_digits_example(tmp_path, capsys):
    runpy.run_path(shutil.copy(ROOT / "reports/digits/digits.py", tmp_path))
    page = ff.Report("", (tmp_path / "report.html").read_text("utf-8"))
    assert "log_loss" in capsys.readouterr().out
    assert sections(page)[:5] == ["summary", "classes", "models", "folds", "focus"]
    assert "Rows 1,797" in text(page, "summary")
    assert "over 15 folds" in text(page, "folds")


def test_a_page_of_classes():
    page = ff.evaluate(ROWS, label="y", score=FIRST, slices="site").report(rules="recall >= 0.01", focus="cat")
    y, guess = ROWS["k"].to_numpy(), ROWS.select(NAMES).to_numpy().argmax(axis=1)
    f1, counts = sk.f1_score(y, guess, average=None), sk.confusion_matrix(y, guess)
    assert f"Accuracy {sk.accuracy_score(y, guess):.3f}" in text(page, "summary")
    assert f"F1 {f1.mean():.3f}" in text(page, "summary")
    assert f"The model did worst on class {NAMES[f1.argmin()]}." in claims(page)
    np.fill_diagonal(counts, 0)
    actual, taken = np.unravel_index(counts.argmax(), counts.shape)
    assert f"Share of the class {NAMES[actual]} {NAMES[taken]} {counts.max()}" in text(page, "classes")
    assert f"Class cat against the rest The sections below look at this one class: its {(y == 1).sum()}" in text(page)
    assert {"explorer", "ranking", "calibration", "subgroups"} <= set(sections(page))


def test_a_class_that_is_never_predicted_is_the_first_finding():
    guess = pl.when(pl.col("y") == "dog").then(pl.lit("cat")).otherwise("y")
    first, *_ = first_screen(ff.evaluate(ROWS, label="y", score=ff.classes(guess)))
    assert (first.result, first.claim) == ("fault", "The model misses nearly all of class dog.")
    assert "Its commonest mistake there is class cat, in 100% of those rows." in first.evidence


def test_models_are_ranked_by_their_averages():
    found = [each.claim for each in first_screen(ff.evaluate(ROWS, label="y", score={"b": OTHER, "a": FIRST}))]
    assert found[0] == "a is better than b, and the difference is too large to be chance."


def test_a_hundred_classes_fit():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 100, 10_000)
    scores = softmax(rng.normal(size=(10_000, 100)) + 2 * np.eye(100)[y], axis=1)
    page = ff.evaluate(label=y, score=ff.classes(scores)).report(metrics=["f1", "roc_auc"])
    assert len(page.html.encode()) < 3_000_000
    assert "explorer" in sections(page)


def test_several_labels_with_any_names():
    truth = np.random.default_rng(0).random((200, len(HOSTILE))) < 0.3
    scores = 0.3 * truth + 0.7 * np.random.default_rng(1).random(truth.shape)
    label, score = (dict(zip(HOSTILE, each.T, strict=True)) for each in (truth, scores))
    page = ff.evaluate(label=label, score=ff.classes(score)).report()
    assert "Micro" in text(page, "classes")
    assert "<img" not in markup(page)


@pytest.mark.parametrize(("score", "message"), [(FIRST, "Did you mean 'cat'"), ("owl", "needs `ff.classes`")])
def test_the_focus_must_be_a_class(score, message):
    with pytest.raises(ff.InputError, match=message):
        ff.evaluate(ROWS, label="y" if score is FIRST else "young", score=score).report(focus="cats")


def hospitals(broken=None):
    rng = np.random.default_rng(2)
    rows = binormal(rng, 8000, separation=1.5).with_columns(hospital=pl.int_range(8000) % 8 + 1)
    spoilt = pl.when(pl.col("hospital") == pl.lit(broken)).then(pl.col("s").reverse()).otherwise("s")
    return ff.evaluate(rows, label="y", score={"s": spoilt}, by="hospital")


@pytest.mark.parametrize(
    ("broken", "verdict", "claim"),
    [
        (None, "sound", "shows no fault for any hospital"),
        (3, "fault", "fails at telling positives from negatives where hospital is 3"),
    ],
)
def test_the_answer_on_centres(broken, verdict, claim):
    answer, _ = [each for each in answers(hospitals(broken)) if each.anchor == "centres"]
    assert (answer.result, answer.claim) == (verdict, f"The model {claim}.")


def test_the_forest_ends_with_the_pooled_value_and_the_prediction():
    ev = hospitals(3)
    drawn, pooled = ev.plot.forest(over="hospital").data, ev.pool("roc_auc", over="hospital").row(0, named=True)
    assert drawn["segment"].to_list() == [*"12345678", "(pooled)", "(a new one)"]
    assert drawn["lower"].to_list() == close(
        [*ev.metrics("roc_auc")["lower"], pooled["lower"], pooled["prediction_lower"]]
    )
    assert "At a new one" in text(ev.report(), "centres")


def test_charts_of_classes():
    ev = ff.evaluate(ROWS, label="y", score=FIRST)
    assert ev.plot.confusion().data["count"].sum() == len(ROWS)
    assert set(ev.plot.roc().data["panel"]) == {f"class: {name}" for name in NAMES}
    by_site = ff.evaluate(ROWS, label="y", score=FIRST, by="site").plot
    for chart in (by_site.forest("f1", over="site"), by_site.trend("f1")):
        assert "class: (macro)" in chart.data["panel"]
        chart.to_dict()


def ten_classes(rows=4_000):
    rng = np.random.default_rng(1)
    logits = 3.5 * rng.normal(size=(rows, 10))
    y, wrong, is_swapped = (
        (logits + rng.gumbel(size=logits.shape)).argmax(axis=1),
        logits.copy(),
        rng.random(rows) < 0.5,
    )
    wrong[is_swapped, 3:5] = logits[is_swapped, 4:2:-1]
    wrong[:, 9] = np.minimum(wrong[:, 9], wrong[:, :9].max(axis=1) - 0.1)
    return y, softmax(logits, axis=1), softmax(wrong, axis=1)


def test_a_dead_class_and_a_confused_pair_get_one_finding_each():
    y, _, wrong = ten_classes()
    ev = ff.evaluate(label=y, score=ff.classes(wrong))
    found = [each.claim for each in first_screen(ev) if each.result == "fault"]
    assert found == ["The model misses nearly all of class 9.", "The model confuses class 3 with 4."]
    assert "Class 9: The model flags nothing." in (shown := text(ev.report(), "explorer"))
    assert f"0 of 4,000 rows flagged, with 0 of the {(y == 9).sum()} positives" in shown


def test_each_model_has_its_matrix_and_markdown_has_the_classes():
    y, sound, wrong = ten_classes(1_500)
    score, keys = {"old": ff.classes(sound), "new": ff.classes(wrong)}, np.arange(len(y))
    page = ff.evaluate(label=y, score=score, by={"site": keys % 3}, fold=keys % 2).report(metrics=["accuracy", "f1"])
    for heading in ("Confusion matrix of old", "Confusion matrix of new", "Calibration of the top label"):
        assert heading in text(page, "classes")
    for heading in (
        "The classes of new",
        "The commonest mistakes of new",
        "By site",
        "Pooled over site",
        "Over 2 folds",
    ):
        assert f"### {heading}" in page.markdown
