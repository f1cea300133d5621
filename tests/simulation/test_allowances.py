"""Each allowance earns its place: without it, some cell does clearly worse and breaks a limit."""

import math
from dataclasses import replace

import numpy as np
import pytest

from fourfold import tuning
from tests.simulation.designs import Design
from tests.simulation.grid import LIMITS, measured
from tests.simulation.test_labels import OWN, alone, covered
from tests.simulation.test_prevalence import DESIGNS as CASE_CONTROL

UNEQUAL = "compare, unequal"
NEARLY_PERFECT = Design("10 positives", 0.99, 10)
CLUSTERED = Design("10 to 30 clusters", 0.95, 60, 0.3, clusters=30, label_by_cluster=False)
# The value that switches each off, and the cell that shows it.
WITNESSES = {
    "RARE_OUTCOMES": (0, NEARLY_PERFECT, "metrics", "npv"),
    "MOST_LEVERAGE": (
        0,
        replace(CLUSTERED, auc=0.8, size_sigma=1, label_by_cluster=True),
        "metrics",
        "calibration_slope",
    ),
    "RARE_CLASS_FREEDOM": (
        math.inf,
        Design("100 to 300 clusters", 0.8, 50, clusters=100, size_sigma=1),
        "metrics",
        "precision",
    ),
    "UNSEEN_RANKED": (0, Design("25 positives", 0.98, 25), "metrics", "roc_auc"),
    "UNSEEN_AT_A_CUT": (0, NEARLY_PERFECT, "bootstrap", "ks"),
    "UNSEEN_IF_TIED": (0, Design("tied scores", 0.95, 25, steps=2), "metrics", "roc_auc"),
    "UNSEEN_DOMINANT": (0, Design("25 positives", 0.99, 25, sharpness=1.5), "metrics", "hinge_loss"),
    "UNSEEN_GAIN": (
        tuning.UNSEEN_DOMINANT,
        Design("prices", 0.75, 25, 0.2, price_sigma=1),
        "metrics",
        "cost with gains",
    ),
    "UNSEEN_LOSS": (0, NEARLY_PERFECT, UNEQUAL, "brier"),
    "UNSEEN_MISS": (0, NEARLY_PERFECT, "metrics", "brier_skill"),
    "UNSEEN_FALSE_ALARM": (
        0,
        Design("weights by stratum", 0.9, 50, 0.05, negatives_thinned=10),
        "metrics",
        "average_precision",
    ),
    "UNSEEN_MISPLACED": (0, CASE_CONTROL[0], "metrics", "calibration_slope"),
    "UNSEEN_MISPLACED_IF_PAIRED": (0, CASE_CONTROL[0], UNEQUAL, "brier"),
    "UNSEEN_IN_A_STRATUM": (
        0,
        Design("weights by stratum", 0.9, 100, low_scores_thinned=10),
        "metrics",
        "specificity_at_recall",
    ),
    "TOP_SHARE_STRETCH": (0, Design("weights, σ = 1", 0.95, 25, weight_sigma=1), "bootstrap", "precision_at_k"),
    "LARGE_TIES": (math.inf, Design("tied scores", 0.9, 10, steps=2), "metrics", "specificity_at_recall"),
    "FIT_FREEDOM_FACTOR": (math.inf, NEARLY_PERFECT, "metrics", "calibration_slope"),
    "LARGE_CLASS": (1e-9, Design("10 positives", 0.5, 10), "compare", "roc_auc"),
    "UNSEEN_DISAGREEMENT": (0, NEARLY_PERFECT, UNEQUAL, "roc_auc"),
    "SKEW_FACTOR": (0, NEARLY_PERFECT, UNEQUAL, "lr_positive"),
    "FURTHER_ROWS": (0, Design("10 positives", 0.75, 2, 0.02), UNEQUAL, "f1"),
    "LEAST_TANGO_SHARE": (0, CLUSTERED, UNEQUAL, "npv"),
    "NEAR_A_POLE": (0, NEARLY_PERFECT, UNEQUAL, "diagnostic_odds_ratio"),
}


@pytest.fixture(autouse=True)
def _only_in_full(request):
    if request.config.getoption("--quick"):
        pytest.skip("only in the full run")


@pytest.mark.parametrize("name", WITNESSES)
def test_without_it_a_cell_misses_too_often(name, monkeypatch):
    off, design, table, metric = WITNESSES[name]

    def rates_of_cell():
        cell = measured(design, table, [metric], 6_000).row(0, named=True)
        rates = {rate: cell[rate if design.must_cover(table) else f"silently {rate}"] for rate in LIMITS}
        print(
            f"\n{name} = {getattr(tuning, name)}: " + ", ".join(f"{rate} {share:.1%}" for rate, share in rates.items())
        )
        return rates

    usual = rates_of_cell()
    monkeypatch.setattr(tuning, name, off)
    assert [rate for rate, share in rates_of_cell().items() if share > max(LIMITS[rate], usual[rate] + 0.005)]


def test_without_the_unseen_label_an_estimated_auc_misses_too_often(monkeypatch):
    def coverage():
        return covered(alone(OWN["income"], np.random.default_rng(1), 500), OWN["income"].truth())["roc_auc"]

    usual = coverage()
    monkeypatch.setattr(tuning, "UNSEEN_LABEL", 0)
    assert coverage() < min(0.93, usual - 0.005)
