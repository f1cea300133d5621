"""Give each estimate a standard error: from its influence, or from resamples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.errors import Message, say
from fourfold.inference.core.bootstrap import bootstrap
from fourfold.inference.core.estimate import Estimate
from fourfold.inference.core.gathered import gathered_spread
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.spread import Resampled, Spread, spread_of
from fourfold.inputs.limits import RESAMPLES
from fourfold.inputs.options import choice, whole

_USE_THE_BOOTSTRAP = say('{interval="bootstrap"}')


@dataclass(frozen=True)
class Method:
    """Which metrics get their standard error from resampling: all, those without an analytic one, or none."""

    draws: int = 0
    seed: int = 0
    prefers_analytic: bool = True
    # How the user can ask for resampling.
    remedy: Message = _USE_THE_BOOTSTRAP
    # Whether intervals take their published form, in place of the usual one.
    is_textbook: bool = False

    @classmethod
    def of(cls, interval: object, resamples: int, seed: int) -> "Method":
        choice("interval", interval, ("analytic", "bootstrap", "textbook"))
        RESAMPLES.enforce(whole("resamples", resamples, 20))
        return cls(resamples, whole("seed", seed, 0), interval != "bootstrap", is_textbook=interval == "textbook")

    def resamples(self, has_influence: bool) -> bool:
        return self.draws > 0 and not (self.prefers_analytic and has_influence)


ANALYTIC = Method()
ANALYTIC_OR_BOOTSTRAP = Method(1000)


def infer(estimates: Sequence[Estimate], method: Method | None = ANALYTIC) -> list[Inference]:
    """Without a `method`, none has an error. Those that are resampled share their resamples."""
    if method is None:
        return [Inference(each, Spread.of_error(np.full_like(each.value, np.nan))) for each in estimates]
    drawn = [each for each in _leaves(estimates) if each.resampling and method.resamples(each.influence is not None)]
    resampled = dict(zip(drawn, bootstrap(drawn, method.draws, method.seed), strict=True))
    no_analytic = say("No analytic interval; use {remedy}.", remedy=method.remedy).otherwise(
        page="No analytic interval."
    )

    def inferred(estimate: Estimate) -> Inference:
        if estimate.pieces or not estimate.support:
            return Inference(estimate, gathered_spread(estimate, [inferred(piece) for piece, _ in estimate.pieces]))
        if estimate.influence or estimate in resampled:
            return Inference(estimate, spread_of(estimate, resampled.get(estimate)))
        excuse = no_analytic if estimate.resampling else estimate.form.excuse
        return Inference(estimate, spread_of(estimate, Resampled(np.full_like(estimate.value, np.nan), excuse=excuse)))

    return list(map(inferred, estimates))


def _leaves(estimates: Sequence[Estimate]) -> Iterator[Estimate]:
    for each in estimates:
        yield from _leaves([piece for piece, _ in each.pieces]) if each.pieces else [each]
