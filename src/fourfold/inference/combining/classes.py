"""Which averages over classes there are, and how each follows from the classes' own estimates."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.cells import CELLS, cell_sums, flagged
from fourfold.counts.moments import Moments
from fourfold.data.groups import families
from fourfold.data.sample import GROUP, LABEL, Floats, Sample, floats
from fourfold.errors import Message, say
from fourfold.inference.combining.averages import Averaging, Units, average
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.estimators.formulas import evaluated
from fourfold.inference.measure import estimates_of
from fourfold.inference.notes import Note
from fourfold.inference.views import needs_whole_rows, rescored
from fourfold.inputs.design import Design
from fourfold.inputs.stacking import MACRO, MICRO, SAMPLES, WEIGHTED, WHOLE, Stacking
from fourfold.metrics.calibration import ece, ici
from fourfold.metrics.declaration import (
    Metric,
    attainable,
    definition_of,
    higher_is_better,
    own_options,
    reads_columns,
    scoring_for,
    shared_options,
)
from fourfold.metrics.derived import mean_share, share_of_positives
from fourfold.metrics.loss import brier, log_loss
from fourfold.metrics.threshold import (
    accuracy,
    balanced_accuracy,
    f1,
    flag_rate,
    kappa,
    mcc,
    precision,
    prevalence,
    recall,
)
from fourfold.metrics.true_class import true_class_loss

# Estimates metrics on a sample. Where labels are missing, it fills them in first.
Estimating: TypeAlias = Callable[[Moments, Sequence[Metric[...]]], list[Estimate]]
Applied = tuple[Floats, Sequence[Floats]]
_OF_DECISIONS = (definition_of(accuracy), definition_of(balanced_accuracy), definition_of(mcc), definition_of(kappa))
_OF_LOSSES = (definition_of(log_loss), definition_of(brier))
_OF_CONFIDENCE = (definition_of(ece), definition_of(ici))
_OF_EACH_ROW = (definition_of(precision), definition_of(recall), definition_of(f1))
_NO_ORDER = say("Undefined: the classes have no order. Give them as numbers, or the label as an Enum.")
_NO_ONE_CLASS = say("Undefined: with a {`threshold`}, a row can be given to several classes or to none.")


def kinds_of_average(design: Design, metric: Metric[...]) -> Iterator[str]:
    definition = definition_of(metric)
    if definition.is_derived:
        yield WHOLE
    elif design.has_labels and design.classes and design.classes.is_multilabel:
        yield from (MACRO, WEIGHTED, MICRO)
        yield from [WHOLE] if definition is definition_of(accuracy) else [SAMPLES] * (definition in _OF_EACH_ROW)
    elif design.has_labels:
        yield from (MACRO, WEIGHTED, *[WHOLE] * (definition in _OF_DECISIONS + _OF_LOSSES + _OF_CONFIDENCE))


def why_no_average(design: Design, metric: Metric[...], kind: str) -> Message | None:
    definition, classes = definition_of(metric), design.classes
    assert classes
    if design.estimates_labels and (definition in _OF_CONFIDENCE or reads_columns(metric)):
        return needs_whole_rows(design)
    if kind not in (WHOLE, SAMPLES) or definition.is_derived:
        return None
    if classes.is_multilabel:
        return (
            say("Undefined: it counts rows, and not their value.")
            if reads_columns(metric)
            else needs_whole_rows(design)
        )
    if definition in _OF_CONFIDENCE and design.is_tally and not classes.picks:
        return say("Undefined: with a {`threshold`}, a tally does not keep a row's likeliest class.")
    if definition in _OF_DECISIONS and (not classes.picks or shared_options(metric).get("threshold") is not None):
        return _NO_ONE_CLASS
    if own_options(metric).get("weights"):
        return needs_whole_rows(design) or (None if classes.ranks else _NO_ORDER)
    return None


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
        self.units, self._classes, self._estimating = Units(sample, classes.names), classes, estimating
        self._made: dict[Metric[...], Estimate] = {}

    def of(self, metric: Metric[...], own: Estimate, kind: str) -> Estimate:
        """`own` is the metric's estimate for each class."""
        if own.moments is self._moments and own.estimator:
            self._made[metric] = own
        if kind == MICRO:
            return average(self.units, Averaging(_summed, leaves_out=False), self._estimating(self._pooled, [metric]))
        if definition_of(metric).is_derived:
            return estimates_of(self.units.moments, [metric])[0]
        if kind in (WHOLE, SAMPLES):
            return self._of_each_row(metric) if self._classes.is_multilabel else self._overall(metric)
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
        if weights := own_options(metric).get("weights"):
            return self._weighted_kappa(weights)
        averaging = Averaging(_mcc if definition is definition_of(mcc) else _kappa, False, ends=attainable(metric))
        return average(self.units, averaging, self._parts(recall, prevalence, flag_rate))

    def _of_each_row(self, metric: Metric[...]) -> Estimate:
        """The mean over the rows of the metric among each one's classes. For accuracy, a row must be wholly right."""
        sample = self._moments.sample
        sums = cell_sums(LABEL, flagged(sample, scoring_for(metric, sample.scoring)), lambda cell: cell)
        cells = (
            sample.rows.group_by("unit", maintain_order=True).agg(**sums).select(CELLS).cast(pl.Float64).to_numpy().T
        )
        values = evaluated(metric, cells, np.full(cells.shape[1], np.nan))
        shares = values == 1 if definition_of(metric) is definition_of(accuracy) else np.nan_to_num(values)
        units = rescored(self.units.moments.sample, pl.Series(shares, dtype=pl.Float64))
        (found,) = estimates_of(Moments(units, self._moments.order), [mean_share])
        lacking = units.per_group(units.counted(pl.col("lacks")).sum(), units.rows.with_columns(lacks=np.isnan(values)))
        note = Note(
            lacking > 0, say("Counted as 0, since it is undefined there: {rows:,.0f} of the rows.", rows=lacking)
        )
        return replace(found, notes=lambda: [*found.notes(), note])

    def _weighted_kappa(self, weights: str) -> Estimate:
        sample, ranks = self._moments.sample, np.array(self._classes.ranks)
        costs = (np.abs(ranks - ranks[:, None]) / ranks.max()) ** (1 if weights == "linear" else 2)
        is_picked = sample.rows.select(flagged(sample, sample.scoring)).to_series().to_numpy().reshape(-1, len(ranks))
        # A row that is given to no class is as wrong as any can be.
        cost = np.where(is_picked.any(axis=1, keepdims=True), costs[is_picked.argmax(axis=1)], 1)
        seen = estimates_of(
            Moments(rescored(sample, pl.Series(cost.ravel())), self._moments.order), [share_of_positives]
        )
        averaging = Averaging(partial(_kappa_with_costs, costs), False, ends=(-1, 1))
        found = average(self.units, averaging, [*seen, *self._parts(prevalence, flag_rate)])
        return replace(found, no_skill=lambda: np.zeros(self.units.groups))

    @cached_property
    def _top_label(self) -> Moments:
        """Each row's highest probability, and whether that class is the true one."""
        rows, classes = self._moments.sample.rows, len(self.units.names)
        if self._classes.picks:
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


def _kappa_with_costs(costs: Floats, seen: Floats, actual: Floats, predicted: Floats) -> Applied:
    """1 less the mean cost of a miss over the one that chance gives."""
    of_actual, of_predicted = (np.einsum("ij,...jg->...ig", costs, shares) for shares in (predicted, actual))
    of_actual = of_actual + 1 - _total(predicted)
    chance = _total(actual * of_actual)
    ratio = _total(seen) / np.where(chance > 1e-15, chance, np.nan)
    slopes = [-np.ones_like(seen) / chance, ratio * of_actual / chance, ratio * (of_predicted - 1) / chance]
    return 1 - ratio[..., 0, :], slopes


def _mcc(recalls: Floats, actual: Floats, predicted: Floats) -> Applied:
    """Gorodkin's."""
    of_actual, of_predicted = (_total(shares * (1 - shares)) for shares in (actual, predicted))
    unit = np.sqrt(of_actual * of_predicted)
    return _beyond_chance(
        recalls, actual, predicted, unit, -actual * unit / of_actual, -predicted * unit / of_predicted
    )
