"""The public names, which `fourfold` hands out."""

from fourfold.errors import InputError
from fourfold.evaluation import Evaluation, evaluate, from_tally
from fourfold.inputs.bands import bands
from fourfold.inputs.declared import input_schema
from fourfold.inputs.scoring import sigmoid
from fourfold.metrics.catalog import BUILT_IN, MetricLike
from fourfold.metrics.declaration import LossOptions, Metric, ThresholdOptions
from fourfold.metrics.expressions import confusion, cross_entropy, entropy, outcome
from fourfold.metrics.families import Counts, Prediction, loss_metric, threshold_metric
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
    "bands",
    "confusion",
    "cross_entropy",
    "entropy",
    "evaluate",
    "from_tally",
    "input_schema",
    "loss_metric",
    "outcome",
    "sigmoid",
    "tally",
    "threshold_metric",
    *BUILT_IN,
]
globals().update(BUILT_IN)
