"""Every public table, found by reflection, so that a new one meets the laws without being listed."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial

import polars as pl

import fourfold as ff

METRICS = ["recall", "precision", "flag_rate", "roc_auc", "brier"]
RULES = ["recall >= 0.6", "precision >= 0.6", "roc_auc >= 0.7", "flag_rate <= 0.4", "rows >= 100"]
# A parameter of one of these names gets this value, in whichever table it occurs.
ARGUMENTS = {
    "metrics": METRICS,
    "metric": "recall",
    "rules": RULES,
    "require": "recall >= 0.6",
    "columns": "area",
    "over": "week",
    "k": [5, 40],
    "width": 0.1,
    "min_rows": 20,
    "fdr": 0.5,
}
# Where a table takes other values, or has more than one way of working.
CALLS = {
    "metrics": [
        {"metrics": [*METRICS, "average_precision", "calibration_slope", "ici", "accuracy"]},
        {"metrics": ["f1", "ece", "ks"], "interval": "bootstrap", "resamples": 20},
    ],
    "check": [{}, {"rules": [*RULES, "ratio(recall) >= 0.6", "psi <= 0.1"], "confident": True}],
    "pr_curve": [{}, {"interval": True}],
    "sweep": [{"metrics": ["recall", "precision"]}],
    "gaps": [{}, {"metrics": ["recall"], "reference": "highest"}],
    "calibration": [{}, {"strategy": "quantile"}],
    "choose_threshold": [{}, {"confident": True}],
    "weak_slices": [{}, {"metric": None}],
    "recalibration": [{"model": "s"}],
    "calibrator": [{"model": "s", "method": "isotonic"}],
    "sample_size": [{}, {"width": None, "difference": 0.05}],
}
# `require` is `check` as an assertion, and the report and the summary are made of the tables.
NOT_TABLES = {"report", "require", "summary"}
Table = Callable[[ff.Evaluation], pl.DataFrame]


def arguments_of(method: Callable, own: dict) -> dict:
    return {name: ARGUMENTS[name] for name in inspect.signature(method).parameters if name in ARGUMENTS} | own


def _called(name: str, own: dict, evaluation: ff.Evaluation) -> pl.DataFrame:
    method = getattr(evaluation, name)
    found = method(**arguments_of(method, own))
    if isinstance(found, ff.Evaluation):
        found = found.metrics(["prevalence", "roc_auc", "ece"]).rename({"estimate": "of the top label"})
    if isinstance(found, ff.Calibrator):
        found = found("s")
    if isinstance(found, pl.Expr):
        scores = pl.DataFrame({column: [0.05, 0.4, 0.9] for column in found.meta.root_names()})
        return scores.select(mapped=found)
    return found.lazy().collect()


def _tables() -> dict[str, Table]:
    methods = inspect.getmembers(ff.Evaluation, inspect.isfunction)
    names = [name for name, _ in methods if not name.startswith("_") and name not in NOT_TABLES]
    return {
        f"{name} {number}" if number else name: partial(_called, name, own)
        for name in names
        for number, own in enumerate(CALLS.get(name, [{}]))
    }


TABLES = _tables()


def outcome(table: Table, evaluation: ff.Evaluation) -> pl.DataFrame | str:
    """The table, or the message that refuses it. Several modes are meant to draw a warning."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            return table(evaluation)
        except ff.InputError as refusal:
            return str(refusal)
