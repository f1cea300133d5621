"""The public names, besides the built-in metrics."""

from fourfold.calibrators import Calibrator as Calibrator
from fourfold.display.results import show as show
from fourfold.display.shown import Shown as Shown
from fourfold.entry import evaluate as evaluate, from_tally as from_tally
from fourfold.errors import InputError as InputError
from fourfold.evaluation import Evaluation as Evaluation
from fourfold.examples import example as example
from fourfold.inputs.bands import bands as bands
from fourfold.inputs.classes import classes as classes
from fourfold.inputs.declared import input_schema as input_schema
from fourfold.inputs.scoring import sigmoid as sigmoid
from fourfold.metrics.catalog import MetricLike as MetricLike
from fourfold.metrics.declaration import (
    LossOptions as LossOptions,
    Metric as Metric,
    ThresholdOptions as ThresholdOptions,
)
from fourfold.metrics.derived import coverage as coverage, top_k_accuracy as top_k_accuracy
from fourfold.metrics.expressions import (
    confusion as confusion,
    cross_entropy as cross_entropy,
    entropy as entropy,
    outcome as outcome,
)
from fourfold.metrics.families import (
    Counts as Counts,
    Prediction as Prediction,
    loss_metric as loss_metric,
    threshold_metric as threshold_metric,
)
from fourfold.report.document import Report as Report
from fourfold.scorers import scorer as scorer
from fourfold.tallies.making import tally as tally
