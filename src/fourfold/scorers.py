"""A metric in the form that scikit-learn's `scoring` takes. scikit-learn is imported on first use."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from fourfold.entry import evaluate
from fourfold.errors import InputError, listing
from fourfold.inputs.classes import classes as by_class
from fourfold.inputs.rules import Positive, plain
from fourfold.metrics.catalog import BUILT_IN, MetricLike, parsed
from fourfold.metrics.declaration import (
    Metric,
    attainable,
    column_options,
    definition_of,
    higher_is_better,
    own_options,
    shared_options,
)

# These have one value, whichever class is the positive one.
_SYMMETRIC = {
    definition_of(BUILT_IN[name])
    for name in (
        *("accuracy", "error_rate", "balanced_accuracy", "mcc", "kappa", "youden_j"),
        *("roc_auc", "gini", "ks", "log_loss", "brier", "hinge_loss", "calibration_slope"),
    )
}
# What scikit-learn's own scorer gives for an undefined metric, where that is neither NaN nor the metric's worst.
# Its balanced accuracy of a single class is that class's recall, which is the accuracy.
_WHEN_UNDEFINED: Mapping[object, float | Metric[...]] = {
    definition_of(BUILT_IN["mcc"]): 0.0,
    definition_of(BUILT_IN["lr_positive"]): 1.0,
    definition_of(BUILT_IN["lr_negative"]): 1.0,
    definition_of(BUILT_IN["balanced_accuracy"]): BUILT_IN["accuracy"],
}
# An estimator gives no chance to a class that it never met. Scores must be finite.
_LOWEST_SCORE = {"predict_proba": 0.0, "decision_function": np.finfo(np.float32).min}


def scorer(metric: MetricLike, *, positive: Positive | None = None) -> "Scorer":
    """Make a scorer for scikit-learn's searches, its cross-validation and `TunedThresholdClassifierCV`.

    Greater is better, so a loss is negated. Where the best value lies inside the range, as for `calibration_slope`, the
    score is minus the distance from it. With three or more classes, or with multilabel targets, the score is the
    `(overall)` value if there is one, and else the `(macro)` average.

    A threshold metric judges `predict`, unless it has a threshold of its own; only the first kind can tune a threshold.
    A ranking metric prefers `decision_function`, but `predict_proba` among three or more classes. Probability metrics
    read `predict_proba`, or with `scale="logit"`, `decision_function`.

    An undefined value scores what scikit-learn's own scorer gives, such as 0 for `mcc`. Where that is NaN, or there is
    none, it scores the metric's worst, which may be `-inf`; so stratify the folds. With metadata routing, call
    `.set_score_request(sample_weight=True)` to pass weights.

    Args:
        metric: A name such as "fbeta(beta=2)", or a metric.
        positive: The positive one of two classes, unless it is True or 1. For an outlier detector, -1 scores the
            finding of outliers. With more classes it is refused.

    Returns:
        A value for `scoring`. It needs scikit-learn to be installed.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
        >>> ff.scorer("roc_auc")(LogisticRegression().fit(x, y), x, y)
        0.75
    """
    chosen = parsed(metric)
    own_options(chosen)
    if chosen.best is None:
        raise InputError(f"No value of {chosen.name} is better than another, so it cannot score. Declare its `best`.")
    if fixed := [*column_options(chosen), *shared_options(chosen).keys() & {"weight", "direction"}]:
        raise InputError(f"A scorer sees only the estimator, its labels and `sample_weight`. Leave out `{fixed[0]}`.")
    return Scorer(chosen, plain(shared_options(chosen).get("positive") if positive is None else positive))


class Scorer:
    """Wraps the result of `make_scorer`, which serves metadata routing and threshold tuning.

    Only the call is replaced. scikit-learn hides `classes_` from a score function, which needs them when a fold lacks
    a class; and in a dict of scorers it shares one class's scores among all, whatever their `pos_label`.
    """

    def __init__(self, metric: Metric[...], positive: Positive | None) -> None:
        try:
            from sklearn.metrics import make_scorer
        except ImportError as error:
            raise ImportError("ff.scorer needs scikit-learn. Run: pip install scikit-learn") from error
        self._metric, self._positive = metric, positive
        self._wrapped = make_scorer(self._score_predicted_classes, pos_label=positive)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        labels, method = _dense(y), _response_method(self._metric, estimator)
        response = getattr(estimator, method)(X)
        if labels.ndim == 2:
            return self._score_multilabel(labels, method, response, estimator, sample_weight)
        return self._score_classes(labels, method, response, _known_classes(estimator, labels, method), sample_weight)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask for metadata, as in `sample_weight=True`, when scikit-learn's metadata routing is enabled."""
        self._wrapped.set_score_request(**requests)
        return self

    def __getattr__(self, name: str) -> Any:
        # Copying and cloning look for special methods, and must not return the wrapped scorer alone.
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._wrapped, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return scorer, (self._metric,), vars(self)

    def __repr__(self) -> str:
        positive = "" if self._positive is None else f", positive={self._positive!r}"
        return f"ff.scorer({self._metric.name!r}{positive})"

    def _score_predicted_classes(self, y_true: Any, y_pred: Any, sample_weight: Any = None, **_: Any) -> float:
        """`TunedThresholdClassifierCV` calls this at each threshold."""
        if not _judges_predict(self._metric):
            raise InputError(
                f"{self._metric.name} cannot tune a threshold, since it does not judge predicted classes. "
                'Use a threshold metric without `threshold` or `scale`, as in ff.scorer("f1").'
            )
        return self._score_classes(_dense(y_true), "predict", y_pred, np.unique(y_pred).tolist(), sample_weight)

    def _score_classes(self, labels: Any, method: str, response: Any, known: list[Any], weight: Any) -> float:
        from sklearn.utils.multiclass import unique_labels

        classes = unique_labels(labels, known).tolist()
        if len(classes) > 2:
            scores = {place: _scores_of(name, method, response, known) for place, name in enumerate(classes)}
            return self._score_average(np.searchsorted(classes, labels), method, scores, weight)
        positive = self._positive_of(classes)
        is_positive, score = labels == positive, _scores_of(positive, method, response, known)
        options: dict[str, Any] = {"positive": True, "weight": None if weight is None else np.asarray(weight)}
        if definition_of(self._metric).needs != "score":
            options["scale"] = _scale(self._metric, method)
        return _signed(self._metric, lambda metric: metric.compute(is_positive, score, **options))

    def _score_multilabel(self, labels: Any, method: str, response: Any, estimator: Any, weight: Any) -> float:
        if isinstance(response, list):
            # A forest gives a matrix for each label, over the classes that it met there.
            pairs = zip(response, estimator.classes_, strict=True)
            scores = [_scores_of(1, method, each, known.tolist()) for each, known in pairs]
        else:
            scores = list((_dense(response) == 1 if method == "predict" else _dense(response)).T)
        return self._score_average(dict(enumerate(labels.T)), method, dict(enumerate(scores)), weight)

    def _score_average(self, labels: Any, method: str, scores: Mapping[int, Any], weight: Any) -> float:
        if self._positive is not None:
            raise InputError(
                f"There are {len(scores)} classes, and each is the positive one in turn. Leave out `positive`."
            )

        def average(metric: Metric[...]) -> float | None:
            # An evaluation takes the other shared options for all metrics at once.
            kept = {name: value for name, value in shared_options(metric).items() if name in ("threshold", "inclusive")}
            # Without a threshold, it gives each row to its likeliest class, which sets no price on a false alarm.
            if definition_of(metric).needs == "priced decision":
                kept.setdefault("threshold", 0.5)
            # Warnings that a task looks misread would be about a search's poor candidates.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                table = evaluate(
                    label=labels,
                    score=by_class(scores),
                    scale=_scale(metric, method),
                    weight=None if weight is None else np.asarray(weight),
                ).metrics(Metric(definition_of(metric), own_options(metric) | kept), interval=None)
            values: dict[str, float] = dict(table.select("class", "estimate").drop_nulls().iter_rows())
            return values.get("(overall)", values.get("(macro)"))

        return _signed(self._metric, average)

    def _positive_of(self, classes: list[Any]) -> Any:
        if self._positive is not None:
            if self._positive not in classes and len(classes) == 2:
                raise InputError(f"`positive` is {self._positive!r}, but the classes are {listing(classes)}.")
            return self._positive
        if set(classes) <= {0, 1} or set(classes) <= {-1, 1}:
            return 1
        if definition_of(self._metric) not in _SYMMETRIC or shared_options(self._metric).get("threshold") is not None:
            raise InputError(
                f"{self._metric.name} depends on which of {listing(classes)} is positive. "
                f"Name it, as in ff.scorer(..., positive={classes[-1]!r})."
            )
        return classes[-1]


def _dense(values: Any) -> Any:
    """A NumPy array, in which a single column is a vector."""
    array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _known_classes(estimator: Any, labels: Any, method: str) -> list[Any]:
    """The classes that the estimator's response speaks of, in its order."""
    from sklearn.base import is_outlier_detector

    if hasattr(estimator, "classes_"):
        return list(np.asarray(estimator.classes_).tolist())
    if not is_outlier_detector(estimator):
        raise InputError(f"A scorer needs a classifier or an outlier detector, not {type(estimator).__name__}.")
    # As in scikit-learn, its score may rank an inlier, 1, above any lower label.
    outlier = -1 if method == "predict" or 0 not in labels else 0
    if others := set(labels.tolist()) - {outlier, 1}:
        raise InputError(
            f"An outlier detector predicts -1 for an outlier and 1 for an inlier, but the labels hold "
            f"{listing(others)}. Pass np.where(is_outlier, -1, 1) as the labels, and positive=-1."
        )
    return [outlier, 1]


def _judges_predict(metric: Metric[...]) -> bool:
    options = shared_options(metric)
    is_plain = options.get("threshold") is None and options.get("scale", "probability") == "probability"
    return definition_of(metric).needs == "decision" and is_plain


def _response_method(metric: Metric[...], estimator: Any) -> str:
    definition = definition_of(metric)
    if _judges_predict(metric):
        return "predict"
    if definition.needs != "score":
        is_probability = shared_options(metric).get("scale", "probability") == "probability"
        return "predict_proba" if is_probability else "decision_function"
    # Among several classes, one class's logit does not rank rows as its probability does.
    is_one_vs_rest = definition.family == "ranking" and len(getattr(estimator, "classes_", ())) > 2
    if is_one_vs_rest and hasattr(estimator, "predict_proba"):
        return "predict_proba"
    return "decision_function" if hasattr(estimator, "decision_function") else "predict_proba"


def _scale(metric: Metric[...], method: str) -> Any:
    return shared_options(metric).get("scale", "raw") if method == "decision_function" else "probability"


def _scores_of(name: Any, method: str, response: Any, known: list[Any]) -> Any:
    """One class's decisions or scores."""
    if method == "predict":
        return _dense(response) == name
    if name not in known:
        return np.full(len(response), _LOWEST_SCORE[method])
    matrix = np.asarray(response)
    # Of two classes, a decision function scores only the second.
    return (np.column_stack([-matrix, matrix]) if matrix.ndim == 1 else matrix)[:, known.index(name)]


def _signed(metric: Metric[...], measure: Callable[[Metric[...]], float | None]) -> float:
    """The metric's value as a score: greater when better, and never NaN, which `argmax` would choose."""
    value = measure(metric)
    if value is None:
        substitute = _WHEN_UNDEFINED.get(definition_of(metric))
        options = shared_options(metric)
        value = measure(substitute.with_options(**options)) if isinstance(substitute, Metric) else substitute
    is_higher, best = higher_is_better(metric), metric.best or 0
    candidates = attainable(metric) if value is None else [value]
    return float(min(-abs(each - best) if is_higher is None else each if is_higher else -each for each in candidates))
