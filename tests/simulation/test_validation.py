"""Comparisons with the highest segment, planned sample sizes, recalibration, and curves of awkward shapes."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import special

import fourfold as ff
from tests.simulation.designs import Design
from tests.simulation.grid import LIMITS

# Each segment's rate of selection and its rows.
AUDITS = {
    "2 equal": [(0.3, 100)] * 2,
    "8 equal": [(0.3, 100)] * 8,
    "close at the top": [(0.5, 200), (0.48, 200), (0.48, 50), (0.4, 200)],
    "small ones just below": [(0.5, 2_000), *[(0.47, 30)] * 9, (0.4, 500)],
    "the highest is small": [(0.5, 30), (0.4, 1_000), (0.3, 1_000)],
    "rare": [(0.05, 200), (0.04, 200), (0.01, 200)],
}


@pytest.mark.parametrize("audit", AUDITS)
def test_each_side_of_a_contrast_with_the_highest_holds(rng, samples, expect, audit):
    runs, (rates, sizes) = samples(4_000), np.transpose(AUDITS[audit])
    chosen = rng.binomial(sizes.astype(int), rates, (runs, len(rates)))
    counts = np.stack([chosen, sizes - chosen], axis=2)
    sample, segment, side = np.indices(counts.shape).reshape(3, -1)
    rows = pl.DataFrame({"sample": sample, "g": segment, "s": side == 0, "n": counts.ravel()})
    ev, missed = ff.evaluate(rows, score="s", frequency="n", by="sample", slices="g"), {}
    for contrast, truth in {"ratio": rates / rates.max(), "difference": rates - rates.max()}.items():
        table = ev.gaps("flag_rate", reference="highest", contrast=contrast)
        true = pl.col("segment").cast(pl.Int64).replace_strict(dict(enumerate(truth)))
        sides = table.group_by("segment").agg(
            high=(pl.col("lower") > true).sum() / runs, low=(pl.col("upper") < true).sum() / runs
        )
        missed |= {f"{contrast} too {side}": sides[side].max() for side in ("high", "low")}
    expect(missed, runs, high=LIMITS["too high"])
    if np.ptp(rates) == 0:
        expect(
            {"any gap found": table.filter(pl.col("p_adjusted") < 0.05)["sample"].n_unique() / runs},
            runs,
            high=LIMITS["rejected"],
        )


PLANS = [
    (Design("plain", 0.8, 4_000, 0.2), {"roc_auc": 0.1, "recall": 0.2, "brier": 0.05, "calibration_slope": 0.5}),
    (Design("rare and sharp", 0.97, 2_000, 0.05), {"roc_auc": 0.05, "specificity": 0.03, "average_precision": 0.3}),
    (Design("weights", 0.8, 4_000, 0.2, weight_sigma=1), {"roc_auc": 0.1, "mcc": 0.2, "observed_expected": 0.3}),
    (Design("clusters", 0.8, 6_000, 0.3, clusters=4_000), {"roc_auc": 0.15, "recall": 0.2, "log_loss": 0.15}),
]


@pytest.mark.parametrize(("pilot", "widths"), PLANS, ids=[pilot.kind for pilot, _ in PLANS])
def test_a_sample_of_the_size_named_gives_the_width_asked_for(samples, pilot, widths):
    ev, ratios = ff.evaluate(pilot.draw(1), score="a", **pilot.settings), {}
    for metric, width in widths.items():
        share = ev.sample_size(metric, width=width)["rows"].item() / pilot.rows
        study = replace(pilot, positives=pilot.positives * share, clusters=round(pilot.clusters * share))
        table = ff.evaluate(study.draw(samples(600)), score="a", by="sample", **study.settings).metrics(metric)
        ratios[metric] = round((table["upper"] - table["lower"]).mean() / width, 3)
    print(f"\n{pilot.kind}: mean width over that asked for: {ratios}")
    assert ratios == pytest.approx(dict.fromkeys(widths, 1), abs=0.1)


def test_recalibration_lowers_the_log_loss_of_other_rows(samples, expect):
    runs, design = samples(100), Design("too sure", 0.8, 100, 0.2, sharpness=2.5)
    held_out, lowered = design.draw(20, seed=1), {"logistic": 0, "isotonic": 0, "smooth": 0}
    before = held_out.select(ff.log_loss("y", "a")).item()
    for rows in design.draw(runs).partition_by("sample"):
        ev = ff.evaluate(rows, label="y", score="a")
        for method in lowered:
            lowered[method] += held_out.select(ff.log_loss("y", ev.recalibration(method))).item() < before
    expect({method: count / runs for method, count in lowered.items()}, runs, low=0.95)


@pytest.mark.parametrize("rows", [300, 2_000])
def test_a_miscalibrated_model_has_its_ici_and_its_curve_covered(rng, samples, expect, rows):
    def chance(x):
        return special.expit(0.7 * x - 0.5 + 0.3 * np.sqrt(1 + x * x))

    runs, every = samples(1_000), special.ndtri(np.linspace(0, 1, 20_001)[1:-1]) * 1.2 - 1
    x = rng.normal(-1, 1.2, runs * rows)
    table = pl.DataFrame(
        {"sample": np.arange(len(x)) // rows, "y": rng.random(len(x)) < chance(x), "p": special.expit(x)}
    )
    ev, true = (
        ff.evaluate(table, label="y", score="p", by="sample"),
        np.abs(chance(every) - special.expit(every)).mean(),
    )
    curve = ev.calibration_curve().filter(pl.col("predicted").is_between(0.05, 0.75))
    found = {"ici": (ev.metrics("ici"), true), "curve": (curve, chance(special.logit(curve["predicted"].to_numpy())))}
    expect(
        {
            name: np.mean((each["lower"].to_numpy() <= truth) & (truth <= each["upper"].to_numpy()))
            for name, (each, truth) in found.items()
        },
        runs,
        low=0.93,
    )


def test_a_precision_that_is_flat_just_under_the_limit_seldom_proves_any_recall(rng, samples, expect):
    runs, rows = samples(2_000), 500
    table = pl.DataFrame({"sample": np.arange(runs * rows) // rows, "y": rng.random(runs * rows) < 0.79})
    ev = ff.evaluate(table.with_columns(a=rng.random(table.height)), label="y", score="a", by="sample")
    expect(
        {"too high": (ev.metrics("recall_at_precision(min_precision=0.8)")["lower"] > 0).mean()},
        runs,
        high=LIMITS["too high"],
    )
