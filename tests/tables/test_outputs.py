"""What holds for every table."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.support import METRICS, binormal, close, expanded
from tests.tables import outputs
from tests.tables.predictions import ROWS, evaluation

TABLES = {
    "metrics": (outputs.Estimates, lambda ev: ev.metrics()),
    "confusion": (outputs.Confusion, lambda ev: ev.confusion()),
    "sweep": (outputs.Confusion, lambda ev: ev.sweep(metrics=[])),
    "uniform": (outputs.Calibration, lambda ev: ev.calibration()),
    "quantile": (outputs.Calibration, lambda ev: ev.calibration(7, strategy="quantile")),
    "isotonic": (outputs.Calibration, lambda ev: ev.calibration(strategy="isotonic")),
    "decomposition": (outputs.Decomposition, lambda ev: ev.decomposition()),
    "top_k": (outputs.TopK, lambda ev: ev.top_k([1, 20])),
    "compare": (outputs.Comparison, lambda ev: ev.compare(["roc_auc", "average_precision", "brier", "f1"])),
    "gaps": (outputs.Gaps, lambda ev: ev.gaps(["roc_auc", "brier", "recall", "mcc"])),
    "fairness": (outputs.Fairness, lambda ev: ev.fairness(min_rows=1)),
    "weak_slices": (outputs.WeakSlices, lambda ev: ev.weak_slices("y", min_rows=1)),
    "check": (outputs.Verdicts, lambda ev: ev.check(["recall > 0.5", "flagged < 50"], confident=True)),
    "gate": (outputs.Verdicts, lambda ev: ev.check(["ratio(recall) > 0.8", "rows > 30"], confident=True, min_rows=9)),
    "calibration_curve": (outputs.CalibrationCurve, lambda ev: ev.calibration_curve()),
    "roc band": (outputs.RocBand, lambda ev: ev.roc_curve(interval=True)),
    "decision band": (outputs.DecisionBand, lambda ev: ev.decision_curve([0.2, 0.5], interval=True)),
    "sample_size": (outputs.SampleSize, lambda ev: ev.sample_size(["roc_auc", "recall"], width=0.1)),
    "confusion_matrix": (outputs.Matrix, lambda ev: ev.confusion_matrix()),
}
SETTINGS = {"score": ["s", "t"], "slices": "g"}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_fits_its_model_even_on_degenerate_groups(name):
    model, table = TABLES[name]
    awkward = pl.DataFrame(
        [(True, 1.0, 0.0, "a", 2), (False, 0.0, 0.0, "a", 3), (False, 0.0, 1.0, "b", 3), (True, 0.5, 0.5, None, 0)],
        schema=["y", "s", "t", "g", "fold"],
        orient="row",
    )
    result = table(evaluation(pl.concat([ROWS, awkward], how="diagonal"), by="fold", **SETTINGS))
    keys = {"fairness": ["slice"], "weak_slices": []}.get(name, ["slice", "segment"])
    # The search is of the label itself, which stands out wherever there are rows enough.
    folds = (0, 1) if name == "weak_slices" else (0, 1, 2, 3)
    models = ["t"] if name == "compare" else ["s", "t"]
    assert result["model", "fold"].unique(maintain_order=True).rows() == [(m, fold) for m in models for fold in folds]
    if "segment" in keys:
        segments = set(result.filter(slice="g").select("fold", "segment").rows())
        assert segments == {(fold, g) for fold in (0, 1) for g in "abc"} | {
            (0, "(missing)"),
            (2, "a"),
            (3, "a"),
            (3, "b"),
        }
    assert result.columns == ["model", "fold", *keys, *model.to_schema().columns]
    model.validate(result)
    assert not any(column.is_nan().any() for column in result.select(pl.selectors.float()))
    for value in {"estimate", "difference"} & set(result.columns) if "note" in result.columns else ():
        assert result.filter(pl.col(value).is_null())["note"].null_count() == 0


@pytest.mark.parametrize("name", TABLES)
def test_a_frequency_equals_the_expanded_table(name):
    _, table = TABLES[name]
    counted, copied = evaluation(frequency="n", **SETTINGS), evaluation(expanded(ROWS, "n"), **SETTINGS)
    assert_frame_equal(table(counted), table(copied), rel_tol=1e-6)


@pytest.mark.parametrize("name", TABLES)
def test_a_group_equals_its_own_rows_in_any_order(name):
    _, table = TABLES[name]
    settings = SETTINGS | {"weight": "w", "cluster": "patient"}
    grouped = table(evaluation(by="fold", **settings)).filter(fold=1).drop("fold")
    assert_frame_equal(grouped, table(evaluation(ROWS.filter(fold=1).reverse(), **settings)), rel_tol=1e-6)


def test_a_pooled_summary_keeps_the_same_laws():
    def pooled(rows, **settings):
        return evaluation(rows, by="fold", **SETTINGS, **settings).pool(["roc_auc", "recall"], over="fold")

    result = outputs.Pooled.validate(pooled(ROWS, frequency="n"))
    assert result.columns == ["model", "slice", "segment", *outputs.Pooled.to_schema().columns]
    assert_frame_equal(result, pooled(expanded(ROWS, "n").reverse()), rel_tol=1e-6)
    assert_frame_equal(pooled(ROWS, weight="w"), pooled(ROWS, weight=pl.col("w") * 1e-9), rel_tol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "metrics",
        "quantile",
        "isotonic",
        "decomposition",
        "compare",
        "gaps",
        "fairness",
        "gate",
        "calibration_curve",
        "roc band",
        "sample_size",
    ],
)
def test_scaling_the_weights_changes_nothing(name):
    _, table = TABLES[name]
    plain, scaled = (evaluation(weight=pl.col("w") * factor, **SETTINGS) for factor in (1, 1e-9))
    assert_frame_equal(table(plain), table(scaled), rel_tol=1e-6)


def test_no_skill_is_what_an_unrelated_score_gets():
    rate, flags = ROWS["y"].mean(), (ROWS["s"] >= 0.5).mean()
    expected = {
        "accuracy": max(rate, 1 - rate),
        "error_rate": min(rate, 1 - rate),
        "precision": rate,
        "recall": flags,
        "specificity": 1 - flags,
        "npv": 1 - rate,
        "f1": 2 * rate * flags / (rate + flags),
        "mcc": 0,
        "lift": 1,
        "cost": (1 - rate) * flags + 5 * rate * (1 - flags),
        "roc_auc": 0.5,
        "average_precision": rate,
        "partial_auc": 0.3**2 / 2,
        "ks": 0,
        "precision_at_k": rate,
        "recall_at_k": 3 / ROWS.height,
        "recall_at_fpr": 0.25,
        "brier": rate * (1 - rate),
        "log_loss": -rate * np.log(rate) - (1 - rate) * np.log(1 - rate),
    }
    table = evaluation().metrics([METRICS[name] for name in expected], interval=None)
    assert dict(table.select("metric", "no_skill").rows()) == close(expected)


def test_a_no_skill_of_zero_carries_no_rounding_error():
    rows = binormal(np.random.default_rng(0), 2000, 0.3).with_columns(fold=pl.int_range(pl.len()) % 20)
    table = ff.evaluate(rows, label="y", score="s", by="fold").metrics(["mcc", "kappa", "youden_j"])
    assert set(table["no_skill"]) == {0}
