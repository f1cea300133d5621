"""Which averages over classes there are, and how each follows from the classes' own estimates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.moments import Moments
from fourfold.data.groups import families
from fourfold.data.sample import GROUP, LABEL, Floats, Sample, floats
from fourfold.errors import Message, say
from fourfold.inference.averages import Average, Copies
from fourfold.inference.estimate import Estimate, MetricEstimate
from fourfold.inference.measure import estimates_of
from fourfold.inputs.stacking import MACRO, MICRO, WEIGHTED, WHOLE, Stacking
from fourfold.metrics.calibration import ece, ici
from fourfold.metrics.declaration import LossOptions, Metric, definition_of, own_options, shared_options
from fourfold.metrics.families import Prediction, declare_loss
from fourfold.metrics.loss import brier, log_loss
from fourfold.metrics.threshold import accuracy, balanced_accuracy, flag_rate, kappa, mcc, prevalence, recall

Applied = tuple[Floats, Sequence[Floats]]
_OF_DECISIONS = (definition_of(accuracy), definition_of(balanced_accuracy), definition_of(mcc), definition_of(kappa))
_OF_LOSSES = (definition_of(log_loss), definition_of(brier))
_OF_CONFIDENCE = (definition_of(ece), definition_of(ici))
_NO_ONE_CLASS = say("Undefined: with a {`threshold`}, a row can be given to several classes or to none.")


def kinds_of_average(classes: Stacking, metric: Metric[...]) -> Iterator[str]:
    yield from (MACRO, WEIGHTED)
    if classes.is_multilabel or definition_of(metric) in _OF_DECISIONS + _OF_LOSSES + _OF_CONFIDENCE:
        yield MICRO if classes.is_multilabel else WHOLE


def why_no_average(classes: Stacking, metric: Metric[...], kind: str) -> Message | None:
    has_threshold = not classes.picks or shared_options(metric).get("threshold") is not None
    return _NO_ONE_CLASS if kind == WHOLE and has_threshold and definition_of(metric) in _OF_DECISIONS else None


def every_class(classes: Stacking, keys: pl.DataFrame) -> pl.DataFrame:
    """These keys once for each class, the first class first."""
    return (
        pl.Series("class", classes.names, classes.dtype).to_frame().join(keys, how="cross", maintain_order="left_right")
    )


def _in_every_class(sample: Sample, classes: Stacking) -> Sample:
    """With the same groups in each class. In multilabel data, a class can lack labels in a whole group."""
    family = families(sample, ["class"])
    keys = every_class(classes, sample.keys[np.unique(family, return_index=True)[1]].drop("class"))
    if keys.height == sample.groups:
        return sample
    numbers = sample.keys["class"].to_physical().cast(pl.Int64) * int(family.max() + 1) + pl.Series(family)
    return replace(sample.regrouped(sample.per_row(numbers.cast(pl.UInt32)), keys.height), keys=keys)


class Averages:
    """Makes the averages of one sample. As with any estimates, make them all before asking one for a number."""

    def __init__(self, moments: Moments, classes: Stacking) -> None:
        sample = _in_every_class(moments.sample, classes)
        self._moments = moments if sample is moments.sample else Moments(sample, moments.order)
        self.copies, self._picks = Copies(sample, classes.names), classes.picks
        self._made: dict[Metric[...], MetricEstimate] = {}

    def of(self, own: MetricEstimate, kind: str) -> Estimate:
        own = own if own.moments is self._moments else self._part(own.metric)
        if kind == MACRO:
            return Average(self.copies, _macro, [own], forfeits=True)
        if kind == WEIGHTED:
            return Average(self.copies, _weighted, [own, self._part(prevalence)], forfeits=True)
        if kind == MICRO:
            return Average(self.copies, _summed, estimates_of(self._pooled, [own.metric]), leaves_out=False)
        return self._overall(own)

    def _part(self, metric: Metric[...]) -> MetricEstimate:
        if metric not in self._made:
            (self._made[metric],) = estimates_of(self._moments, [metric])
        return self._made[metric]

    @cached_property
    def _pooled(self) -> Moments:
        sample, groups = self._moments.sample, self.copies.groups
        return Moments(sample.regrouped(GROUP % groups, groups), self._moments.order)

    def _overall(self, own: MetricEstimate) -> Estimate:
        if own.definition is definition_of(accuracy):
            return self._accuracy()
        if own.definition in _OF_CONFIDENCE:
            return estimates_of(self._top_label, [own.metric])[0]
        if own.definition is definition_of(balanced_accuracy):
            return Average(self.copies, _macro, [self._part(recall)])
        if own.definition is definition_of(brier):
            return Average(self.copies, _summed, [own], (0, 2), leaves_out=False)
        if own.definition is definition_of(log_loss):
            of_true_class = _true_class_loss.with_options(**own_options(own.metric))
            return Average(self.copies, _summed, [self._part(of_true_class)], leaves_out=False)
        formula = _mcc if own.definition is definition_of(mcc) else _kappa
        parts = [self._part(metric) for metric in (recall, prevalence, flag_rate)]
        return Average(self.copies, formula, parts, own.range, leaves_out=False)

    @cached_property
    def _top_label(self) -> Moments:
        """Each row's highest probability, and whether that class is the true one."""
        sample, groups = self._moments.sample, self.copies.groups
        # A class that is picked has the threshold -inf, which settles a tie as the decisions do.
        merit = floats(-sample.rows["threshold"] if self._picks else sample.rows["score"])
        best = merit.reshape(-1, len(self.copies.names)).argmax(axis=1)
        rows = sample.rows[np.arange(len(best)) * len(self.copies.names) + best]
        return Moments(sample.with_rows(rows.with_columns(GROUP % groups), groups), self._moments.order)

    def _accuracy(self) -> Estimate:
        """The recall of each row's true class: a plain rate, with the interval and the paired test of one."""
        sample, groups = self._moments.sample, self.copies.groups
        rows = sample.rows.filter(LABEL)
        sizes = np.bincount(rows["group"], rows.select(sample.mass).to_series(), sample.groups).reshape(-1, groups)
        moments = Moments(sample.with_rows(rows.with_columns(GROUP % groups), groups), self._moments.order)
        (estimate,) = estimates_of(moments, [recall])
        estimate.no_skill = sizes.max(axis=0) / sizes.sum(axis=0)
        return estimate


def _clipped_positives(row: Prediction, **options: float) -> tuple[pl.Expr, str]:
    caveat = definition_of(log_loss).caveat
    assert caveat
    is_clipped, text = caveat(row, **options)
    return is_clipped & (row.y > 0), text


@declare_loss(bounds=(0, math.inf), caveat=_clipped_positives)
def _true_class_loss(row: Prediction, *, base: float, eps: float, **_: Unpack[LossOptions]) -> pl.Expr:
    loss: pl.Expr = definition_of(log_loss).formula(row, base=base, eps=eps)
    return row.y * loss


def _total(values: Floats) -> Floats:
    return np.asarray(values.sum(axis=-2, keepdims=True))


def _summed(values: Floats) -> Applied:
    return values.sum(axis=-2), [np.ones_like(values)]


def _weighted(values: Floats, sizes: Floats) -> Applied:
    is_defined, values = ~np.isnan(values), np.nan_to_num(values)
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
