"""A finding appears when its fault was planted, and not otherwise."""

import re

import polars as pl
import pytest

import fourfold as ff
from fourfold.report.brief import Brief
from fourfold.report.page import findings
from fourfold.report.reporting import sections_of
from tests.report.pages import REPORTS, claims, predictions

DATA = predictions(6000)
LOGIT = pl.col("logit")


@pytest.mark.parametrize(
    ("score", "claim"),
    [
        ("good", "The model does better than no skill."),
        ("random", "The model is not shown to beat no skill."),
        (1 - pl.col("good"), "The model does worse than no skill."),
        (ff.sigmoid(LOGIT + 1), "The model gives probabilities that are too high."),
        (ff.sigmoid(LOGIT - 1), "The model gives probabilities that are too low."),
        (ff.sigmoid(LOGIT * 2), "The model gives probabilities that are too extreme."),
        (ff.sigmoid(LOGIT / 2), "The model gives probabilities that are too timid."),
        (["noisy", "good"], "good beats noisy on ROC AUC."),
        (["good", "noisy"], "noisy trails good on ROC AUC."),
        ({"a": "good", "b": pl.col("good") / 2}, "No clear difference in ROC AUC between b and a."),
    ],
)
@pytest.mark.filterwarnings("ignore:.*backwards")
def test_a_planted_fault_is_named(score, claim):
    assert claim in claims(ff.evaluate(DATA, label="y", score=score).report())


def test_the_broken_segment_is_named():
    score = pl.when(group="b").then("random").otherwise("good")
    found = claims(ff.evaluate(DATA, label="y", score=score, slices="group").report())
    assert "The model has a lower ROC AUC where group is b." in found
    assert not any("group is a" in claim or "group is c" in claim for claim in found)


def test_good_calibration_is_claimed_only_with_enough_rows():
    claim = "The model is well calibrated overall."
    assert claim in claims(ff.evaluate(predictions(30_000), label="y", score="good").report())
    assert claim not in claims(ff.evaluate(predictions(300), label="y", score="good").report())


def test_sound_data_with_many_segments_rarely_draws_a_complaint():
    """Untreated, 20 segments and 4 metrics would give a complaint in most runs."""
    complaints = 0
    for seed in range(10):
        ev = ff.evaluate(predictions(2000, seed), label="y", score="good", slices=pl.col("id") % 20)
        brief = Brief(ev._data, None, None, None)
        complaints += any(each.tone == "bad" for each in findings(brief, sections_of(brief)))
    assert complaints <= 2


def test_a_fault_in_one_range_is_named_when_average_and_slope_are_right():
    """A logistic fit scored on its own rows has a ratio and a slope of exactly 1, whatever its faults."""
    spam = pl.read_csv(REPORTS / "spam/spam.csv")
    found = claims(ff.evaluate(spam, label="is_spam", score="pred").report())
    (match,) = (m for claim in found if (m := re.search(r"too (low|high) between (\S+) and (\S+)\.$", claim)))
    rows = spam.filter(pl.col("pred").is_between(float(match[2]), float(match[3])))
    assert (rows["is_spam"].mean() - rows["pred"].mean()) * (1 if match[1] == "low" else -1) > 0.05
    assert "The model finds 57% of the positives, and 90% of its flags are right." in found
