"""Choosing a threshold, and checking rules."""

import math

import numpy as np
import pytest
from scipy import stats

import fourfold as ff
from tests.support import binormal, close, evaluate
from tests.tables.predictions import arrays, evaluation, folds


def candidates(rows, weight, inclusive):
    y, s, w = arrays(rows, weight)
    for threshold in sorted({*s, math.inf if inclusive else -math.inf}, reverse=True):
        flagged = s >= threshold if inclusive else s > threshold
        tp, fp, fn = (w[mask].sum() for mask in (y & flagged, ~y & flagged, y & ~flagged))
        yield {
            "threshold": threshold,
            "flagged": tp + fp,
            "recall": tp / (tp + fn),
            "precision": tp / (tp + fp) if flagged.any() else math.nan,
            "f1": 2 * tp / (2 * tp + fp + fn),
            "cost": (8 * fp + (w * rows["amount"].to_numpy())[y & ~flagged].sum()) / w.sum(),
        }


@pytest.mark.parametrize(("weight", "inclusive"), [(None, True), (None, False), ("w", True)])
@pytest.mark.parametrize(
    ("asked", "goal", "allows"),
    [
        ({"maximize": "f1"}, "f1", lambda _: True),
        ({"maximize": "recall", "require": "precision >= 0.6"}, "recall", lambda row: row["precision"] >= 0.6),
        (
            {"maximize": "precision", "require": ["flagged <= 70", (ff.recall, ">", 0.3)]},
            "precision",
            lambda row: row["flagged"] <= 70 and row["recall"] > 0.3,
        ),
        ({"minimize": ff.cost.with_options(fp=8, fn="amount").alias("cost")}, "cost", lambda _: True),
        ({"minimize": "flagged", "require": "recall >= 0.9"}, "flagged", lambda row: row["recall"] >= 0.9),
    ],
)
def test_the_choice_matches_brute_force(asked, goal, allows, weight, inclusive):
    sign = 1 if "maximize" in asked else -1
    for chosen, rows in folds(evaluation(by="fold", weight=weight, inclusive=inclusive).choose_threshold(**asked)):
        best = max(filter(allows, candidates(rows, weight, inclusive)), key=lambda row: round(sign * row[goal], 10))
        assert chosen.select("feasible", "threshold", goal).row(0) == (True, best["threshold"], close(best[goal]))


def test_an_impossible_rule_gives_no_nearest_miss():
    chosen = evaluation().choose_threshold(maximize="recall", require=["precision >= 0.9", "recall >= 0.9"])
    assert chosen.row(0) == ("s", False, *[None] * 7)


def test_a_confident_recall_has_its_exact_lower_bound_above_the_rule():
    y, s = binormal(np.random.default_rng(3), 600)
    positives = y.sum()
    needed = next(hits for hits in range(1, positives) if stats.beta.ppf(0.05, hits, positives - hits + 1) >= 0.8)
    chosen = evaluate(y, s).choose_threshold(require="recall >= 0.8", confident=True)
    assert chosen.select("threshold", "tp").row(0) == (s.filter(y).sort()[-needed], needed)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "Give one of"),
        ({"maximize": "f1", "minimize": "fpr"}, "Give one of"),
        ({"maximize": "roc_auc"}, "threshold metrics"),
        ({"require": "precison >= 0.9"}, "Did you mean 'precision'"),
        ({"require": "precision >= 90"}, "decides nothing"),
        ({"require": "precision == 0.9"}, "Cannot read the rule"),
        ({"require": "fbeta(beta=1 + 1) > 0.5"}, "Cannot read the metric"),
    ],
)
def test_a_bad_request_is_refused(asked, message):
    with pytest.raises(ff.InputError, match=message):
        evaluation().choose_threshold(**asked)


def test_verdicts_on_the_estimate_and_on_the_interval():
    # Recall is 0.8, with the Wilson interval [0.711, 0.867]. There are no negatives.
    ev = evaluate([1] * 100, [0.9] * 80 + [0.1] * 20)
    rules = ["recall >= 0.7", "recall >= 0.8", "recall > 0.8", "recall >= 0.87", "fnr <= 0.2", "fpr < 0.5", "tp > 90"]
    assert ev.check(rules)["rule"].to_list() == rules
    assert ev.check(rules)["verdict"].to_list() == ["pass", "pass", "fail", "fail", "pass", "undecided", "fail"]
    confident = ev.check(rules[:6], confident=True)["verdict"].to_list()
    assert confident == ["pass", "undecided", "undecided", "fail", "undecided", "undecided"]


def test_a_rule_that_every_model_would_pass_is_refused():
    ev = evaluation(score=["s", "t"])
    with pytest.raises(ff.InputError, match=r"fpr lies in \[0, 1\]"):
        ev.check("fpr <= 5")
    with pytest.raises(ff.InputError, match=r"roc_auc lies in \[0, 1\]"):
        ev.check("roc_auc >= -0.005")
    with pytest.raises(ff.InputError, match=r"a difference in recall lies in \[-1, 1\]"):
        ev.check("recall >= -2", reference="s")


def test_a_metric_without_an_analytic_interval_is_resampled_when_that_decides():
    assert "confident=True" in evaluation().check("ks > 0.1")["note"].item()
    assert evaluation().check("ks > 0.1", confident=True)["verdict"].item() == "pass"


def test_with_a_reference_rules_bound_the_difference():
    ev = evaluation(score=["s", "t"])
    difference, lower, upper = ev.compare("roc_auc").select("difference", "lower", "upper").row(0)
    rules = [("roc_auc", ">=", bound) for bound in (lower - 0.001, difference - 0.001, upper + 0.001)]
    table = ev.check(rules, reference="s", confident=True)
    assert table.select("model", "verdict").rows() == [("t", "pass"), ("t", "undecided"), ("t", "fail")]
    assert ev.check(rules, reference="s")["verdict"].to_list() == ["pass", "pass", "fail"]
