"""Evaluate binary classifiers on a table of predictions. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fourfold.errors import InputError
    from fourfold.evaluation import Evaluation, evaluate, from_tally
    from fourfold.inputs.bands import bands
    from fourfold.inputs.declared import input_schema
    from fourfold.inputs.scoring import sigmoid
    from fourfold.metrics.calibration import calibration_intercept, calibration_slope, ece, observed_expected
    from fourfold.metrics.catalog import MetricLike
    from fourfold.metrics.declaration import LossOptions, Metric, ThresholdOptions
    from fourfold.metrics.expressions import confusion, cross_entropy, entropy, outcome
    from fourfold.metrics.families import Counts, Prediction, loss_metric, threshold_metric
    from fourfold.metrics.loss import brier, hinge_loss, log_loss
    from fourfold.metrics.ranking import (
        average_precision,
        gini,
        ks,
        partial_auc,
        precision_at_k,
        recall_at_fpr,
        recall_at_k,
        roc_auc,
    )
    from fourfold.metrics.threshold import (
        accuracy,
        balanced_accuracy,
        cost,
        error_rate,
        f1,
        fbeta,
        flag_rate,
        flags_per_hit,
        fnr,
        fpr,
        kappa,
        lift,
        lr_negative,
        lr_positive,
        mcc,
        net_benefit,
        npv,
        ppv,
        precision,
        prevalence,
        recall,
        sensitivity,
        specificity,
        tnr,
        tpr,
        youden_j,
    )
    from fourfold.report import Report
    from fourfold.tallies.making import tally
else:
    _HOMES = (
        "errors",
        "evaluation",
        "inputs.bands",
        "inputs.declared",
        "inputs.scoring",
        "metrics.calibration",
        "metrics.catalog",
        "metrics.declaration",
        "metrics.expressions",
        "metrics.families",
        "metrics.loss",
        "metrics.ranking",
        "metrics.threshold",
        "tallies.making",
        "report",
    )

    # Names load on first use, so that `fourfold --help` does not wait for Polars.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
        homes = (vars(import_module(f"fourfold.{home}")) for home in _HOMES)
        return globals().setdefault(name, next(home[name] for home in homes if name in home))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Counts",
    "Evaluation",
    "InputError",
    "LossOptions",
    "Metric",
    "MetricLike",
    "Prediction",
    "Report",
    "ThresholdOptions",
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "bands",
    "brier",
    "calibration_intercept",
    "calibration_slope",
    "confusion",
    "cost",
    "cross_entropy",
    "ece",
    "entropy",
    "error_rate",
    "evaluate",
    "f1",
    "fbeta",
    "flag_rate",
    "flags_per_hit",
    "fnr",
    "fpr",
    "from_tally",
    "gini",
    "hinge_loss",
    "input_schema",
    "kappa",
    "ks",
    "lift",
    "log_loss",
    "loss_metric",
    "lr_negative",
    "lr_positive",
    "mcc",
    "net_benefit",
    "npv",
    "observed_expected",
    "outcome",
    "partial_auc",
    "ppv",
    "precision",
    "precision_at_k",
    "prevalence",
    "recall",
    "recall_at_fpr",
    "recall_at_k",
    "roc_auc",
    "sensitivity",
    "sigmoid",
    "specificity",
    "tally",
    "threshold_metric",
    "tnr",
    "tpr",
    "youden_j",
]
