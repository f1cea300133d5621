"""A map from a model's scores to calibrated probabilities, as an expression that Polars runs by itself."""

from collections.abc import Callable

import numpy as np
import polars as pl

from fourfold.counts.steps import steps
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, SCORE, Floats, Sample, floats
from fourfold.errors import listing, refusal
from fourfold.inference.studies.isotonic import isotonic_blocks
from fourfold.inputs.design import Feature
from fourfold.inputs.models import require_model
from fourfold.inputs.options import choice
from fourfold.inputs.rules import PROBABILITY
from fourfold.inputs.scoring import expit
from fourfold.inputs.unstable import edges_reached
from fourfold.metrics.loss import EPS
from fourfold.metrics.spline import fit_to, is_certain, position, spline_of


def recalibrating(data: Dataset, method: object, model: object) -> pl.Expr:
    fit = _METHODS[str(choice("method", method, tuple(_METHODS)))]
    data.design.require(Feature.RECALIBRATION, "A recalibration")
    data = data.in_memory().view(by=[])
    if model is None and len(data.models) > 1:
        raise refusal(
            "There are several models: {}. Name the one to recalibrate with {`model=`}.", listing(data.models)
        )
    sample = data.sample(data.models[0] if model is None else require_model(model, "model", data.models))
    if sample.rows["label"].n_unique() < 2:
        raise refusal("A recalibration needs rows of both classes, but {!r} has only one.", data.spec.name("label"))
    field = data.spec.inputs["score 0" if data.design.is_long else data.spec.scores[sample.model]]
    score = (pl.col(field.name) if data.design.is_tally else field.expr).cast(pl.Float64)
    is_valid = ~PROBABILITY.offends(score) if sample.scoring.scale == "probability" else score.is_finite()
    with np.errstate(all="ignore"):
        chance = fit(sample, sample.scoring.inside(score))
    # No later log loss may be infinite for a probability that only rounding made certain.
    return pl.when(is_valid).then(chance.clip(EPS, 1 - EPS)).alias(field.name)


def _with_logits(sample: Sample) -> Sample:
    if sample.rows.remove(is_certain(sample.scoring))["label"].n_unique() < 2:
        raise refusal(
            "Probabilities of exactly 0 or 1 have no logit to fit, and a class of {!r} has no others. "
            'Use the method "isotonic".',
            sample.model,
        )
    return sample


def _logistic(sample: Sample, score: pl.Expr) -> pl.Expr:
    line = fit_to(_with_logits(sample), bends=False)
    # Beyond the scores that were seen, a line still ranks. Only 0 and 1, which have no logit, stay at its ends.
    (low, high), x = line.ends[0], position(sample.scoring, score)
    at_low, at_high = line.logit(np.array([low, high]), np.zeros(2, np.intp))
    along = pl.when(x.is_finite()).then(x).otherwise(x.clip(low, high))
    line_at = expit(float(at_low) + (along - low) * float((at_high - at_low) / (high - low)))
    # Their own rates may take them further out, but not past the other scores.
    own, is_lowest = _certain_rate(sample, x), (x < 0) == bool(at_low <= at_high)
    return pl.when(is_lowest).then(pl.min_horizontal(own, line_at)).otherwise(pl.max_horizontal(own, line_at))


def _smooth(sample: Sample, score: pl.Expr) -> pl.Expr:
    x = position(sample.scoring, score)
    return pl.coalesce(_certain_rate(sample, x), expit(spline_of(_with_logits(sample)).logit_expr(x)))


def _certain_rate(sample: Sample, x: pl.Expr) -> pl.Expr:
    """For a probability of 0 or 1, the share of positives that it had, with half a row of each class; else null."""
    size = sample.mass.sum() ** 2 / sample.square.sum()
    rate = (sample.weighted(LABEL).sum() / sample.mass.sum() * size + 0.5) / (size + 1)
    seen = sample.rows.filter(is_certain(sample.scoring)).group_by(position(sample.scoring, SCORE)).agg(rate=rate)
    return pl.coalesce(*(pl.when(x == end).then(own) for end, own in sorted(seen.rows())), pl.lit(None, pl.Float64))


def _isotonic(sample: Sample, score: pl.Expr) -> pl.Expr:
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
    return _interpolated(score, knots, rates.repeat(2)[first])


def _interpolated(x: pl.Expr, knots: Floats, values: Floats) -> pl.Expr:
    x = x.clip(knots[0], knots[-1])
    piece = edges_reached(x, knots[1:])

    def of_piece(each: Floats) -> pl.Expr:
        return piece.replace_strict(dict(enumerate(each.tolist())), default=None, return_dtype=pl.Float64)

    along = (x - of_piece(knots)) / of_piece(np.append(np.diff(knots), 1))
    return of_piece(values) + along * of_piece(np.append(np.diff(values), 0))


_METHODS: dict[str, Callable[[Sample, pl.Expr], pl.Expr]] = {
    "logistic": _logistic,
    "isotonic": _isotonic,
    "smooth": _smooth,
}
