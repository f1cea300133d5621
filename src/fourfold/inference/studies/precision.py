"""An estimate and its precision, in the forms that a meta-analysis takes: on a link, and as trials."""

import numpy as np

from fourfold.data.sample import Floats
from fourfold.inference.core.interval import Inference
from fourfold.inference.core.links import Link

# Any level would do; this is that of a 95% interval.
_Z = np.asarray(1.959963984540054)


def linked(inference: Inference) -> tuple[Floats, Floats]:
    """The value on its link, and its variance there; NaN without either.

    A value at an end of its range has no place on the link, so it gets half a trial of each kind.
    """
    link = Link(*inference.estimate.range)
    value = link.snapped(inference.value)
    place, variance = link.of(value), (link.slope(value) * inference.spread.error) ** 2
    if (at_an_end := np.isinf(place)).any():
        others = as_trials(inference)[1] + 0.5 * link.is_logit
        place = np.where(at_an_end, np.sign(place) * np.log(others / 0.5), place)
        variance = np.where(at_an_end, 2 + link.is_logit / others, variance)
    is_usable = np.isfinite(place) & np.isfinite(variance) & (variance > 0)
    return np.where(is_usable, place, np.nan), np.where(is_usable, variance, np.nan)


def as_trials(inference: Inference) -> tuple[Floats, Floats]:
    """The hits and the trials of a share that is as precise; on a log link, the events and their exposure."""
    link = Link(*inference.estimate.range)
    span = np.ptp(inference.estimate.range) if link.is_logit else 1
    share, (lower, upper) = (link.snapped(inference.value) - link.low) / span, inference.bounds(_Z)
    variance = share * (1 - share * link.is_logit)
    # Wilson's interval for no hits in n trials reaches z² / (n + z²), and so tells how many trials there were.
    at_an_end = _Z**2 * (span / (upper - lower) - link.is_logit)
    trials = np.where(variance > 0, variance * (span / inference.spread.error) ** 2, at_an_end)
    return share * trials, trials
