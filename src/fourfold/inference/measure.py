"""Estimate metrics on a sample, and say how far to trust them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.data.sample import Floats, Sample
from fourfold.inference.bootstrap import Resampling, Spread, bootstrap
from fourfold.inference.estimator import Estimator, Workspace
from fourfold.inference.estimators import estimators_for
from fourfold.inference.intervals import Bounds
from fourfold.inference.notes import Note, everywhere, first_that_applies
from fourfold.metrics.declaration import Metric


@dataclass(frozen=True)
class Method:
    """Which metrics get their standard error from resampling: all, those without an analytic one, or none."""

    resampling: Resampling | None = None
    prefers_analytic: bool = True

    def resamples(self, estimator: Estimator) -> bool:
        return self.resampling is not None and not (self.prefers_analytic and estimator.has_influence)


ANALYTIC = Method()
ANALYTIC_OR_BOOTSTRAP = Method(Resampling(1000, 0))


@dataclass(frozen=True)
class Measurement:
    estimator: Estimator
    spread: Spread
    has_method: bool

    @cached_property
    def error(self) -> Floats:
        return significant(self.spread.error, self.estimate)

    @property
    def estimate(self) -> Floats:
        return self.estimator.estimate

    def bounds(self, z: Floats) -> Bounds:
        """The interval that leaves, on each side, what a normal distribution leaves beyond `z`."""
        estimator = self.estimator
        freedom = self.spread.freedom(np.minimum(estimator.freedom(), estimator.work.clusters - 1))
        lower, upper = estimator.bounds(self.error, self.spread.bias, z, freedom)
        is_honest = (
            self.has_method & ~np.isnan(self.estimate + lower) & ~np.isnan(upper) & (estimator.work.clusters > 1)
        )
        return np.where(is_honest, lower, np.nan), np.where(is_honest, upper, np.nan)

    def interval_notes(self, lower: Floats) -> list[Note]:
        estimator, groups = self.estimator, self.estimator.sample.groups
        causes: list[Note] = [
            (everywhere(groups) & (not self.has_method), 'No analytic interval; use interval="bootstrap".'),
            (estimator.work.clusters < 2, "No interval: there is only one cluster."),
            (estimator.freedom() < 1 - 1e-9, "No interval: too few rows, or too few of one class."),
            (everywhere(groups), "No interval: these rows show no variation to estimate one from."),
        ]
        return first_that_applies(np.isnan(lower) & ~np.isnan(self.estimate), causes) + self.spread.notes


def estimate_notes(estimator: Estimator) -> list[Note]:
    undefined = np.isnan(estimator.estimate)
    causes = [*estimator.why_undefined(), (undefined, "Undefined for these counts.")] if undefined.any() else []
    return first_that_applies(undefined, causes) + [(where & ~undefined, text) for where, text in estimator.caveats()]


def measure(sample: Sample, metrics: Sequence[Metric[...]], method: Method, moments: int = 2) -> list[Measurement]:
    return with_errors(estimators_for(Workspace(sample, moments), metrics), method)


def with_errors(estimators: Sequence[Estimator], method: Method) -> list[Measurement]:
    resampled = [estimator for estimator in estimators if method.resamples(estimator)]
    spreads: dict[int, Spread] = {}
    if method.resampling and resampled:
        found = bootstrap([[estimator] for estimator in resampled], method.resampling)
        spreads = {id(estimator): spread for estimator, spread in zip(resampled, found, strict=True)}
    return [
        Measurement(estimator, spread, True)
        if (spread := spreads.get(id(estimator)))
        else Measurement(estimator, Spread(_analytic_error(estimator), []), estimator.has_influence)
        for estimator in estimators
    ]


def _analytic_error(estimator: Estimator) -> Floats:
    if not estimator.has_influence:
        return np.full(estimator.sample.groups, np.nan)
    if estimator.sample.has("cluster"):
        variance = estimator.work.variance(estimator.influence(), clustered=True)
    else:
        variance = estimator.independent_variance()
    return np.sqrt(variance)


def significant(error: Floats, size: Floats) -> Floats:
    """Zero for an error that is only rounding in numbers of this size; NaN where the estimate is."""
    return np.where(error < 1e-11 * np.abs(size), 0, error) + 0 * size
