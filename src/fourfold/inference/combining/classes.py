"""Which averages over classes there are, and how each follows from the classes' own estimates."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.groups import families
from fourfold.data.sample import GROUP, LABEL, Floats, Sample, floats
from fourfold.errors import Message, say
from fourfold.inference.combining.averages import Averaging, Units, average
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.measure import estimates_of
from fourfold.inputs.design import Design
from fourfold.inputs.stacking import MACRO, MICRO, WEIGHTED, WHOLE, Stacking
from fourfold.metrics.calibration import ece, ici
from fourfold.metrics.declaration import (
    Metric,
    attainable,
    definition_of,
    higher_is_better,
    own_options,
    reads_columns,
    shared_options,
)
from fourfold.metrics.loss import brier, log_loss
from fourfold.metrics.threshold import accuracy, balanced_accuracy, flag_rate, kappa, mcc, prevalence, recall
from fourfold.metrics.true_class import true_class_loss

# Estimates metrics on a sample. Where labels are missing, it fills them in first.
Estimating: TypeAlias = Callable[[Moments, Sequence[Metric[...]]], list[Estimate]]
Applied = tuple[Floats, Sequence[Floats]]
_OF_DECISIONS = (definition_of(accuracy), definition_of(balanced_accuracy), definition_of(mcc), definition_of(kappa))
_OF_LOSSES = (definition_of(log_loss), definition_of(brier))
_OF_CONFIDENCE = (definition_of(ece), definition_of(ici))
_NO_ONE_CLASS = say("Undefined: with a {`threshold`}, a row can be given to several classes or to none.")


def kinds_of_average(classes: Stacking, metric: Metric[...]) -> Iterator[str]:
    yield from (MACRO, WEIGHTED)
    if classes.is_multilabel or definition_of(metric) in _OF_DECISIONS + _OF_LOSSES + _OF_CONFIDENCE:
        yield MICRO if classes.is_multilabel else WHOLE


def why_no_average(design: Design, metric: Metric[...], kind: str) -> Message | None:
    definition, picks = definition_of(metric), design.classes and design.classes.picks
    if design.estimates_labels and (definition in _OF_CONFIDENCE or reads_columns(metric)):
        return say("Cannot be estimated: it needs all the labels.")
    if kind != WHOLE:
        return None
    if definition in _OF_CONFIDENCE and design.is_tally and not picks:
        return say("Undefined: with a {`threshold`}, a tally does not keep a row's likeliest class.")
    has_threshold = not picks or shared_options(metric).get("threshold") is not None
    return _NO_ONE_CLASS if has_threshold and definition in _OF_DECISIONS else None


def every_class(classes: Stacking, keys: pl.DataFrame) -> pl.DataFrame:
    """These keys once for each class, the first class first."""
    return (
        pl.Series("class", classes.names, classes.dtype).to_frame().join(keys, how="cross", maintain_order="left_right")
    )


def in_every_class(sample: Sample, classes: Stacking) -> Sample:
    """With the same groups in each class. In multilabel data, a class can lack labels in a whole group."""
    family = families(sample, ["class"])
    keys = every_class(classes, sample.keys[np.unique(family, return_index=True)[1]].drop("class"))
    if keys.height == sample.groups:
        return sample
    numbers = sample.keys["class"].to_physical().cast(pl.Int64) * int(family.max() + 1) + pl.Series(family)
    return replace(sample.regrouped(sample.per_row(numbers.cast(pl.UInt32)), keys.height), keys=keys)


class Averages:
    """Makes the averages of one sample."""

    def __init__(self, moments: Moments, classes: Stacking, estimating: Estimating = estimates_of) -> None:
        sample = in_every_class(moments.sample, classes)
        self._moments = moments if sample is moments.sample else Moments(sample, moments.order)
        self.units, self._picks, self._estimating = Units(sample, classes.names), classes.picks, estimating
        self._made: dict[Metric[...], Estimate] = {}

    def of(self, metric: Metric[...], own: Estimate, kind: str) -> Estimate:
        """`own` is the metric's estimate for each class."""
        if own.moments is self._moments and own.estimator:
            self._made[metric] = own
        if kind == MICRO:
            return average(self.units, Averaging(_summed, leaves_out=False), self._estimating(self._pooled, [metric]))
        if kind == WHOLE:
            return self._overall(metric)
        forfeit = {True: 0.0, False: attainable(metric)[1], None: None}[higher_is_better(metric)]
        if kind == MACRO:
            return average(self.units, Averaging(_macro, forfeit=forfeit), self._parts(metric))
        return average(self.units, Averaging(_weighted, forfeit=forfeit), self._parts(metric, prevalence))

    def _parts(self, *metrics: Metric[...]) -> list[Estimate]:
        wanted = [metric for metric in metrics if metric not in self._made]
        self._made |= dict(zip(wanted, self._estimating(self._moments, wanted), strict=True))
        return [self._made[metric] for metric in metrics]

    def _without_classes(self, rows: pl.DataFrame) -> Moments:
        groups = self.units.groups
        return Moments(self._moments.sample.with_rows(rows.with_columns(GROUP % groups), groups), self._moments.order)

    @cached_property
    def _pooled(self) -> Moments:
        sample, groups = self._moments.sample, self.units.groups
        if sample.lacks_labels:
            # Each class keeps its own calibration curves.
            strata = [name for name in ("group", "stratum") if sample.has(name)]
            return self._without_classes(sample.rows.with_columns(stratum=pl.struct(strata).rank("dense")))
        return Moments(sample.regrouped(GROUP % groups, groups), self._moments.order)

    def _overall(self, metric: Metric[...]) -> Estimate:
        definition = definition_of(metric)
        if definition is definition_of(accuracy):
            return self._accuracy()
        if definition in _OF_CONFIDENCE:
            return estimates_of(self._top_label, [metric])[0]
        if definition is definition_of(balanced_accuracy):
            return average(self.units, Averaging(_macro), self._parts(recall))
        if definition is definition_of(brier):
            return average(self.units, Averaging(_summed, leaves_out=False, ends=(0, 2)), self._parts(metric))
        if definition is definition_of(log_loss):
            return average(self.units, Averaging(_summed, leaves_out=False), self._parts(overall_summand(metric)))
        averaging = Averaging(_mcc if definition is definition_of(mcc) else _kappa, False, ends=attainable(metric))
        return average(self.units, averaging, self._parts(recall, prevalence, flag_rate))

    @cached_property
    def _top_label(self) -> Moments:
        """Each row's highest probability, and whether that class is the true one."""
        rows, classes = self._moments.sample.rows, len(self.units.names)
        if self._picks:
            return self._without_classes(rows.filter(pl.col("threshold") == -math.inf))
        best = floats(rows["score"]).reshape(-1, classes).argmax(axis=1)
        return self._without_classes(rows[np.arange(len(best)) * classes + best])

    def _accuracy(self) -> Estimate:
        """The recall of each row's true class: a plain rate, with the interval and the paired test of one."""
        if self._moments.sample.lacks_labels:
            found = average(self.units, Averaging(_weighted, leaves_out=False), self._parts(recall, prevalence))
        else:
            (found,) = estimates_of(self._without_classes(self._moments.sample.rows.filter(LABEL)), [recall])
        shares = self._parts(prevalence)[0].value.reshape(-1, self.units.groups)
        return replace(found, no_skill=lambda: shares.max(axis=0))


def overall_summand(metric: Metric[...]) -> Metric[...]:
    """For accuracy or a loss, the metric of each class whose numerators add up to the overall one's."""
    if definition_of(metric) is definition_of(log_loss):
        return true_class_loss.with_options(**own_options(metric))
    return recall if definition_of(metric) is definition_of(accuracy) else metric


def _total(values: Floats) -> Floats:
    return np.asarray(values.sum(axis=-2, keepdims=True))


def _summed(values: Floats) -> Applied:
    return values.sum(axis=-2), [np.ones_like(values)]


def _weighted(values: Floats, sizes: Floats) -> Applied:
    is_defined, values, sizes = ~np.isnan(values), np.nan_to_num(values), np.nan_to_num(sizes)
    total = _total(sizes * is_defined)
    mean = _total(sizes * values) / total
    return mean[..., 0, :], [sizes * is_defined / total, (values - mean) * is_defined / total]


def _macro(values: Floats) -> Applied:
    mean, (weights, _) = _weighted(values, np.ones_like(values))
    return mean, [weights]


def _beyond_chance(recalls: Floats, actual: Floats, predicted: Floats, unit: Floats, *slopes: Floats) -> Applied:
    """Accuracy less the agreement that chance gives, in a `unit` with these slopes in the two sets of shares."""
    recalls, unit = np.nan_to_num(recalls), np.where(unit > 1e-15, unit, np.nan)
    value = _total(actual * (recalls - predicted)) / unit
    own = (actual, recalls - predicted - value * slopes[0], -actual - value * slopes[1])
    return value[..., 0, :], [slope / unit for slope in own]


def _kappa(recalls: Floats, actual: Floats, predicted: Floats) -> Applied:
    return _beyond_chance(recalls, actual, predicted, 1 - _total(actual * predicted), -predicted, -actual)


def _mcc(recalls: Floats, actual: Floats, predicted: Floats) -> Applied:
    """Gorodkin's."""
    of_actual, of_predicted = (_total(shares * (1 - shares)) for shares in (actual, predicted))
    unit = np.sqrt(of_actual * of_predicted)
    return _beyond_chance(
        recalls, actual, predicted, unit, -actual * unit / of_actual, -predicted * unit / of_predicted
    )
