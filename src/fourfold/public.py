"""The public names, which `fourfold` hands out."""

# ruff: noqa: F403, F405

from fourfold.errors import InputError
from fourfold.evaluation import Evaluation, evaluate, from_tally
from fourfold.inputs.bands import bands
from fourfold.inputs.declared import input_schema
from fourfold.inputs.scoring import sigmoid
from fourfold.metrics.calibration import *
from fourfold.metrics.catalog import MetricLike
from fourfold.metrics.declaration import LossOptions, Metric, ThresholdOptions
from fourfold.metrics.expressions import confusion, cross_entropy, entropy, outcome
from fourfold.metrics.families import Counts, Prediction, loss_metric, threshold_metric
from fourfold.metrics.loss import *
from fourfold.metrics.ranking import *
from fourfold.metrics.threshold import *
from fourfold.report import Report
from fourfold.tallies.making import tally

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
