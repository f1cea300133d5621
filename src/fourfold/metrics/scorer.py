"""A metric in the form that scikit-learn's `scoring` takes."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fourfold.errors import InputError, listing
from fourfold.inputs.rules import Positive, plain
from fourfold.metrics.catalog import BUILT_IN, MetricLike, parsed
from fourfold.metrics.declaration import (
    Metric,
    column_options,
    definition_of,
    higher_is_better,
    own_options,
    shared_options,
)

# These have one value, whichever class is the positive one.
_SYMMETRIC = (
    *("accuracy", "error_rate", "balanced_accuracy", "mcc", "kappa", "youden_j"),
    *("roc_auc", "gini", "ks", "log_loss", "brier", "hinge_loss", "calibration_slope"),
)


class Scorer(Protocol):
    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float: ...  # noqa: N803


def scorer(metric: MetricLike, *, positive: Positive | None = None) -> Scorer:
    """For `scoring` in scikit-learn. Greater is better, so a loss is negated; an undefined value is NaN.

    A threshold metric judges `predict`, unless it is given a threshold for `predict_proba`. Where the best value lies
    inside the range, as for `calibration_slope`, the score is minus the distance from it.
    """
    chosen = parsed(metric)
    own_options(chosen)
    if chosen.best is None:
        raise InputError(f"No value of {chosen.name} is better than another, so it cannot score. Declare its `best`.")
    if fixed := [*column_options(chosen), *shared_options(chosen).keys() & {"weight", "direction"}]:
        raise InputError(f"A scorer sees only the estimator, its labels and `sample_weight`. Leave out `{fixed[0]}`.")
    return _Scorer(chosen, plain(shared_options(chosen).get("positive") if positive is None else positive))


@dataclass(frozen=True)
class _Scorer:
    metric: Metric[...]
    positive: Positive | None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        classes = np.asarray(estimator.classes_).tolist()
        if len(classes) > 2:
            raise InputError(f"A scorer takes two classes, but the estimator has {listing(classes)}.")
        if self.positive is not None and self.positive not in classes and len(classes) == 2:
            raise InputError(f"`positive` is {self.positive!r}, but the estimator's classes are {listing(classes)}.")
        positive = self._positive(classes)
        method = self._method(estimator)
        options = {} if sample_weight is None else {"weight": np.asarray(sample_weight)}
        response = np.asarray(getattr(estimator, method)(X))
        if method == "decision_function" and definition_of(self.metric).needs != "score":
            options["scale"] = shared_options(self.metric).get("scale", "raw")
        value = self.metric.compute(y, _score(method, response, classes, positive), positive=positive, **options)
        return math.nan if value is None else self._signed(value)

    def _accept_sample_weight(self) -> bool:
        # scikit-learn asks this of each scorer in a mapping.
        return True

    def _positive(self, classes: list[Any]) -> Any:
        if self.positive is not None:
            return self.positive
        if set(classes) <= {0, 1} or set(classes) <= {-1, 1}:
            return 1
        is_symmetric = any(definition_of(BUILT_IN[name]) is definition_of(self.metric) for name in _SYMMETRIC)
        if not is_symmetric or shared_options(self.metric).get("threshold") is not None:
            raise InputError(
                f"{self.metric.name} depends on which of {listing(classes)} is positive. "
                f"Name it, as in ff.scorer(..., positive={classes[-1]!r})."
            )
        return classes[-1]

    def _method(self, estimator: Any) -> str:
        definition, options = definition_of(self.metric), shared_options(self.metric)
        if options.get("scale", "probability") != "probability":
            return "decision_function"
        if definition.needs == "score":
            return "decision_function" if hasattr(estimator, "decision_function") else "predict_proba"
        return "predict" if definition.needs == "decision" and options.get("threshold") is None else "predict_proba"

    def _signed(self, value: float) -> float:
        is_higher = higher_is_better(self.metric)
        return -abs(value - (self.metric.best or 0)) if is_higher is None else value if is_higher else -value


def _score(method: str, response: Any, classes: list[Any], positive: Any) -> Any:
    if method == "predict":
        return response == positive
    if method == "decision_function":
        return response if positive == classes[-1] else -response
    # An estimator that met one class gives the other no chance.
    return response[:, classes.index(positive)] if positive in classes else np.zeros(len(response))
