"""Fit a `Calibrator` to a model's scores."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import scipy

from fourfold.calibrators import Calibrator
from fourfold.counts.steps import steps
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, SCORE, Floats, Sample, floats
from fourfold.errors import listing, refusal
from fourfold.inference.studies.isotonic import isotonic_blocks
from fourfold.inputs.columns import Field
from fourfold.inputs.design import Feature
from fourfold.inputs.models import require_model
from fourfold.inputs.options import choice
from fourfold.inputs.scores import rating_values
from fourfold.inputs.stacking import Stacking
from fourfold.inputs.unstable import edges_reached
from fourfold.metrics.spline import fit_to, is_certain, position, spline_of
from fourfold.progress import progress
from fourfold.tables.completed import labelled

_MOST_TEMPERATURE = 1_000


@progress("Fitting")
def fitted_calibrator(data: Dataset, method: object, model: object) -> tuple[Calibrator, pl.Expr]:
    """Also returns it applied to the evaluation's own score column."""
    choice("method", method, (*_METHODS, "temperature"))
    data.design.require(Feature.RECALIBRATION, "A recalibration")
    data = labelled(data.in_memory().view(by=[]))
    if model is None and len(data.models) > 1:
        raise refusal(
            "There are several models: {}. Name the one to recalibrate with {`model=`}.", listing(data.models)
        )
    sample = data.sample(data.models[0] if model is None else require_model(model, "model", data.models))
    if sample.rows["label"].n_unique() < 2:
        raise refusal("A recalibration needs rows of both classes, but {!r} has only one.", data.spec.name("label"))
    field = data.spec.inputs["score 0" if data.design.is_long else data.spec.scores[sample.model]]
    with np.errstate(all="ignore"):
        if data.design.classes:
            return _for_classes(data, data.design.classes, sample, field, method)
        if method == "temperature":
            raise refusal('A temperature is for {`ff.classes`}. For one score, the method "logistic" includes it.')
        scale = "raw" if sample.scoring.is_decision else sample.scoring.scale
        found = Calibrator(str(method), scale, _METHODS[str(method)](sample))
    applied = found((pl.col(field.name) if data.design.is_tally else field.expr).alias(field.name))
    if isinstance(field.dtype, pl.Enum):
        ratings = dict(zip(field.dtype.categories, rating_values(field.dtype), strict=True))
        found = replace(found, parameters={**found.parameters, "ratings": ratings})
    return found, applied


def _for_classes(
    data: Dataset, classes: Stacking, sample: Sample, field: Field, method: object
) -> tuple[Calibrator, pl.Expr]:
    """Temperature scaling is a multinomial logistic regression with one slope, so "logistic" stands for it too."""
    data.design.require(Feature.TEMPERATURE, "A temperature")
    if method not in ("logistic", "temperature") or classes.is_multilabel or not sample.scoring.has_probabilities:
        raise refusal(
            'For {`ff.classes`} the method is "temperature", which takes the probabilities or logits of classes that '
            "exclude one another. Otherwise evaluate one class against the rest, with its own column."
        )
    logits = np.log(floats(sample.rows["score"])).reshape(-1, len(classes.names))
    truth, mass = map(floats, sample.rows.filter(LABEL).select(SCORE.log(), sample.mass.alias("mass")))
    # No temperature lifts a probability of 0, so a row that gives that to its true class has no say.
    logits, truth, mass = (each[np.isfinite(truth)] for each in (logits, truth, mass))

    def slope(log_temperature: float) -> float:
        chances = scipy.special.softmax(logits / math.exp(log_temperature), axis=1)
        return float(mass @ (truth - np.where(chances > 0, chances * logits, 0).sum(axis=1)))

    ends = math.log(1 / _MOST_TEMPERATURE), math.log(_MOST_TEMPERATURE)
    if not slope(ends[0]) < 0 < slope(ends[1]):
        raise refusal("No temperature fits {!r}: it is right in every row, or no better than chance.", sample.model)
    parameters = {
        "temperature": math.exp(scipy.optimize.brentq(slope, *ends, xtol=1e-13)),
        "classes": list(classes.names),
    }
    found, values = Calibrator("temperature", "probability", parameters), field.expr.struct["values"].arr
    applied = found([values.get(place) for place in range(len(classes.names))]).alias(field.name)
    was_logit = bool(classes.logits) if data.design.is_long else sample.model in classes.logits
    return replace(found, scale="logit") if was_logit else found, applied


def _with_logits(sample: Sample) -> Sample:
    if sample.rows.remove(is_certain(sample.scoring))["label"].n_unique() < 2:
        raise refusal(
            "Probabilities of exactly 0 or 1 have no logit to fit, and a class of {!r} has no others. "
            'Use the method "isotonic".',
            sample.model,
        )
    return sample


def _sign(sample: Sample) -> int:
    """From the user's score, or its logit, to the position inside."""
    return -1 if sample.scoring.is_reversed and not sample.scoring.is_decision else 1


def _logistic(sample: Sample) -> dict[str, Any]:
    line = fit_to(_with_logits(sample), bends=False)
    (low, high), (at_low, at_high) = line.ends[0].tolist(), line.logit(line.ends[0], np.zeros(2, np.intp)).tolist()
    slope = (at_high - at_low) / (high - low)
    ends = scipy.special.expit([at_low, at_high])
    # The rates of the scores 0 and 1 may take them further out than the line's ends, but not past the other scores.
    further = np.where(
        [slope >= 0, slope < 0], np.fmin(_certain_rates(sample), ends), np.fmax(_certain_rates(sample), ends)
    )
    return {"intercept": at_low - slope * low, "slope": slope * _sign(sample)} | _at_the_ends(sample, further)


def _smooth(sample: Sample) -> dict[str, Any]:
    spline, own = spline_of(_with_logits(sample)), _certain_rates(sample)
    (low, high), knots, coefficients = (each[0].tolist() for each in (spline.ends, spline.knots, spline.coefficients))
    ends = np.where(np.isnan(own), spline.chance(spline.ends[0], np.zeros(2, np.intp)), own)
    curve = {"sign": _sign(sample), "low": low, "high": high, "knots": knots, "coefficients": coefficients}
    return curve | _at_the_ends(sample, ends)


def _at_the_ends(sample: Sample, rates: Floats) -> dict[str, float]:
    """From the results for the lowest and the highest position, those for the scores 0 and 1, which have no logit."""
    has_logit = sample.scoring.scale == "probability" and not sample.scoring.is_decision
    return dict(zip(("at_zero", "at_one"), rates[:: _sign(sample)].tolist(), strict=True)) if has_logit else {}


def _certain_rates(sample: Sample) -> Floats:
    """At either end of the positions: the share of positives, with half a row of each class; NaN without rows."""
    size = sample.mass.sum() ** 2 / sample.square.sum()
    rate = (sample.weighted(LABEL).sum() / sample.mass.sum() * size + 0.5) / (size + 1)
    seen = sample.rows.filter(is_certain(sample.scoring)).group_by(position(sample.scoring, SCORE)).agg(rate=rate)
    return np.array([dict(seen.iter_rows()).get(end, np.nan) for end in (-math.inf, math.inf)])


def _isotonic(sample: Sample) -> dict[str, Any]:
    """Flat within a block, and straight from each block to the next."""
    blocks = isotonic_blocks(steps(sample).rows).reverse()
    starts, rates = floats(blocks["threshold"]), floats(blocks["rate"]).copy()
    block = edges_reached(SCORE, starts[1:]).alias("block")
    found = (
        sample.rows.group_by(block).agg(SCORE.max(), rows=sample.mass.sum() ** 2 / sample.square.sum()).sort("block")
    )
    # A block of one class would promise certainty. It gets half a row of the other, short of its neighbour's rate.
    doubt, inner = 0.5 / (floats(found["rows"]) + 1), np.clip([1, len(rates) - 2], 0, len(rates) - 1)
    if rates[0] == 0:
        rates[0] = min(doubt[0], rates[inner[0]])
    if rates[-1] == 1:
        rates[-1] = max(1 - doubt[-1], rates[inner[1]])
    knots, first = np.unique(np.column_stack([starts, floats(found["score"])]), return_index=True)
    order = slice(None, None, _sign(sample))
    return {
        "scores": (_sign(sample) * knots[order] + 0.0).tolist(),
        "probabilities": rates.repeat(2)[first][order].tolist(),
    }


_METHODS = {"logistic": _logistic, "isotonic": _isotonic, "smooth": _smooth}
