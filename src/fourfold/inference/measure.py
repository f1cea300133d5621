"""From metrics to estimates, each with a standard error from its influence or from resamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fourfold.counts.moments import Moments
from fourfold.data.sample import Sample
from fourfold.errors import Message, say
from fourfold.inference.bootstrap import bootstrap
from fourfold.inference.estimate import Estimate, MetricEstimate, Spread
from fourfold.inference.kinds import estimate_of
from fourfold.inputs.limits import RESAMPLES
from fourfold.inputs.options import choice, whole
from fourfold.metrics.declaration import Metric

AnyEstimate = TypeVar("AnyEstimate", bound=Estimate)
_USE_THE_BOOTSTRAP = say('{interval="bootstrap"}')


@dataclass(frozen=True)
class Method:
    """Which metrics get their standard error from resampling: all, those without an analytic one, or none."""

    draws: int = 0
    seed: int = 0
    prefers_analytic: bool = True
    # How the user can ask for resampling.
    remedy: Message = _USE_THE_BOOTSTRAP

    @classmethod
    def of(cls, interval: object, resamples: int, seed: int) -> "Method":
        prefers_analytic = choice("interval", interval, ("analytic", "bootstrap")) == "analytic"
        RESAMPLES.enforce(whole("resamples", resamples, 20))
        return cls(resamples, whole("seed", seed, 0), prefers_analytic)

    def resamples(self, has_influence: bool) -> bool:
        return self.draws > 0 and not (self.prefers_analytic and has_influence)


ANALYTIC = Method()
ANALYTIC_OR_BOOTSTRAP = Method(1000)


def estimates_of(moments: Moments, metrics: Sequence[Metric[...]]) -> list[MetricEstimate]:
    """Make them all before asking any for a number, so that their sums share one pass."""
    return [estimate_of(metric, moments) for metric in metrics]


def measure(sample: Sample, metrics: Sequence[Metric[...]], method: Method, order: int = 2) -> list[MetricEstimate]:
    return with_errors(estimates_of(Moments(sample, order), metrics), method)


def with_errors(estimates: Sequence[AnyEstimate], method: Method) -> list[AnyEstimate]:
    resampled = [each for each in estimates if method.resamples(each.has_influence)]
    spreads = iter(bootstrap(resampled, method.draws, method.seed))
    excuse = say("No analytic interval; use {remedy}.", remedy=method.remedy).otherwise(page="No analytic interval.")

    def measured(estimate: AnyEstimate) -> AnyEstimate:
        if method.resamples(estimate.has_influence):
            return estimate.with_spread(next(spreads))
        if estimate.has_influence:
            return estimate
        return estimate.with_spread(Spread(np.full(estimate.sample.groups, np.nan), excuse=excuse))

    return [measured(each) for each in estimates]
