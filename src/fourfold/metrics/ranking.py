"""Metrics of the order of the scores.

An influence function gives, for each step, how the metric moves per unit of weight added to
its positives and to its negatives.
"""

from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from fourfold.counts.order import rows_below, sorted_values
from fourfold.counts.steps import Steps
from fourfold.data.sample import Floats
from fourfold.inputs.options import flag, number
from fourfold.metrics.declaration import Options, TopOptions
from fourfold.metrics.families import declare_ranking

Influence = tuple[pl.Expr, pl.Expr]


def _auc(s: Steps) -> pl.Expr:
    return (s.pos * _negatives_below(s)).sum() / s.positives.max()


def _negatives_below(s: Steps) -> pl.Expr:
    return (s.negatives - s.fp + s.neg / 2) / s.negatives


def _positives_above(s: Steps) -> pl.Expr:
    return (s.tp - s.pos / 2) / s.positives


def _centred(s: Steps, of_positives: pl.Expr, of_negatives: pl.Expr) -> Influence:
    """The influence on a metric that is a mean over the positives, and also one over the negatives."""
    return (
        (of_positives - s.within_group((s.pos * of_positives).sum()) / s.positives) / s.positives,
        (of_negatives - s.within_group((s.neg * of_negatives).sum()) / s.negatives) / s.negatives,
    )


def _auc_influence(s: Steps, estimate: pl.Expr) -> Influence:
    return (_negatives_below(s) - estimate) / s.positives, (_positives_above(s) - estimate) / s.negatives


def _by_class(label: pl.Series, score: pl.Series) -> tuple[Floats, Floats]:
    """For the commonest calls of all. Planning the steps' queries would take five times as long on a small table."""
    return sorted_values(score.filter(label)), sorted_values(score.filter(label.not_()))


def _auc_by_search(label: pl.Series, score: pl.Series) -> float | None:
    positives, negatives = _by_class(label, score)
    pairs = len(positives) * len(negatives)
    return float(rows_below(negatives, positives, ties=0.5).sum() / pairs) if pairs else None


@declare_ranking(
    influence=_auc_influence,
    counts_pairs=True,
    shortcut=_auc_by_search,
    no_skill=lambda prevalence: np.where((prevalence > 0) & (prevalence < 1), 0.5, np.nan),
)
def roc_auc(s: Steps, **_: Unpack[Options]) -> pl.Expr:
    """Chance that a positive outscores a negative, ties counting half: the area under the ROC curve.

    >>> pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.4, 0.35, 0.8]}).select(ff.roc_auc("y", "p")).item()
    0.75
    """
    return _auc(s).clip(0, 1)


def _gini_influence(s: Steps, estimate: pl.Expr) -> Influence:
    of_positives, of_negatives = _auc_influence(s, (estimate + 1) / 2)
    return 2 * of_positives, 2 * of_negatives


@declare_ranking(bounds=(-1, 1), influence=_gini_influence, counts_pairs=True)
def gini(s: Steps, **_: Unpack[Options]) -> pl.Expr:
    """The area under the ROC curve on a scale where no skill is zero: 2 AUC - 1.

    >>> ff.gini.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.666...
    """
    return (2 * _auc(s) - 1).clip(-1, 1)


def _precision_influence(s: Steps, estimate: pl.Expr, removed: pl.Expr | None = None) -> Influence:
    """With the weight `removed`, a negative's is the effect of taking that much away, as in the jackknife."""
    flagged = s.tp + s.fp
    precision, left = s.tp / flagged, flagged if removed is None else s.tp + (s.fp - removed).clip(0)

    def from_here_down(change: pl.Expr) -> pl.Expr:
        return s.within_group(change.cum_sum(reverse=True))

    of_positives = precision - estimate + from_here_down(s.pos * (1 - precision) / flagged)
    if_removed = s.pos * precision / left
    return of_positives / s.positives, -from_here_down(
        if_removed if removed is None else if_removed.fill_nan(0)
    ) / s.positives


def _precision_by_search(label: pl.Series, score: pl.Series) -> float | None:
    positives, negatives = _by_class(label, score)
    tp, fp = (len(scores) - rows_below(scores, positives, ties=0) for scores in (positives, negatives))
    return float((tp / (tp + fp)).mean()) if len(positives) else None


@declare_ranking(
    influence=_precision_influence,
    has_jackknife=True,
    shortcut=_precision_by_search,
    no_skill=lambda prevalence: np.where(prevalence > 0, prevalence, np.nan),
)
def average_precision(s: Steps, **_: Unpack[Options]) -> pl.Expr:
    """Mean over the positives of the precision at their score: the step sum under the PR curve.

    >>> ff.average_precision.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.866...
    """
    precision = pl.when(s.pos > 0).then(s.tp / (s.tp + s.fp)).otherwise(0.0)
    return ((s.pos * precision).sum() / s.positives.max()).clip(0, 1)


def _partial_area(s: Steps, max_fpr: float) -> pl.Expr:
    """What a positive at each step adds to the area left of `max_fpr`."""
    tied = s.neg / s.negatives
    reach = (max_fpr - (s.fp - s.neg) / s.negatives).clip(0)
    return pl.when(reach < tied).then(reach * reach / (2 * tied)).otherwise(reach - tied / 2)


def _standard_width(max_fpr: float) -> float:
    return 2 * (max_fpr - max_fpr**2 / 2)


def _partial_influence(s: Steps, _estimate: pl.Expr, *, max_fpr: float, standardized: bool) -> Influence:
    room = max_fpr * s.negatives - (s.fp - s.neg)
    share_left = pl.when(s.neg > 0).then((room / s.neg).clip(0, 1)).otherwise(room > 0)
    recall_at_limit = s.within_group((s.pos * share_left).sum()) / s.positives
    recall_in_step = (s.tp - s.pos + s.pos * share_left / 2) / s.positives
    capped = share_left * recall_in_step + (1 - share_left) * recall_at_limit
    scale = _standard_width(max_fpr) if standardized else 1
    return _centred(s, _partial_area(s, max_fpr) / scale, capped / scale)


_RATE = partial(number, low=0, high=1, ends="(]")


@declare_ranking(
    checks={"max_fpr": _RATE, "standardized": flag},
    influence=_partial_influence,
    narrowed=lambda max_fpr, standardized: (0, 1 if standardized else max_fpr),
)
def partial_auc(s: Steps, *, max_fpr: float, standardized: bool = False, **_: Unpack[Options]) -> pl.Expr:
    """Area under the ROC curve up to `max_fpr`. Standardized (McClish), no skill is 0.5 and the best is 1.

    >>> ff.partial_auc.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1], max_fpr=0.5)
    0.333...
    """
    area = (s.pos * _partial_area(s, max_fpr)).sum() / s.positives.max()
    return 0.5 + (area - max_fpr**2 / 2) / _standard_width(max_fpr) if standardized else area


@declare_ranking(is_maximum=True)
def ks(s: Steps, **_: Unpack[Options]) -> pl.Expr:
    """Largest gap between the score distributions of the two classes (Kolmogorov-Smirnov), in either direction.

    >>> ff.ks.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1])
    0.666...
    """
    return (s.tp / s.positives - s.fp / s.negatives).abs().max()


def _trials_at_fpr(positives: Floats, negatives: Floats, _row_weight: Floats, *, max_fpr: float) -> Floats:
    """The threshold is only as certain as the negatives on its emptier side make it."""
    return np.minimum(positives, negatives * min(max_fpr, 1 - max_fpr))


def _jumps_at_fpr(s: Steps, z: pl.Expr, negatives: pl.Expr, *, max_fpr: float) -> tuple[pl.Expr, pl.Expr]:
    """A tie is in doubt if a score test on that many `negatives` cannot tell its rate from the limit."""
    excess = s.fp / s.negatives - max_fpr * (1 + 1e-12)
    is_in_doubt = excess.abs() <= z * (max_fpr * (1 - max_fpr) / negatives).sqrt() + 0.5 / negatives
    gain = s.pos / s.positives * ((s.neg > 0) & is_in_doubt)
    return (gain * (excess <= 0)).max(), (gain * (excess > 0)).max()


@declare_ranking(
    checks={"max_fpr": partial(_RATE, ends="[]")},
    no_skill=lambda prevalence, max_fpr: max_fpr + 0 * prevalence,
    trials=_trials_at_fpr,
    jumps=_jumps_at_fpr,
)
def recall_at_fpr(s: Steps, *, max_fpr: float, **_: Unpack[Options]) -> pl.Expr:
    """Highest recall among thresholds whose false positive rate is at most `max_fpr`.

    >>> ff.recall_at_fpr.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1], max_fpr=0.1)
    0.666...
    """
    # The slack lets a rate that equals the limit but for rounding meet it.
    allowed = s.fp <= max_fpr * s.negatives * (1 + 1e-12)
    return pl.when(s.negatives.max() > 0).then((s.tp * allowed).max() / s.positives.max())


def _reaches(rate: pl.Expr, least: float) -> pl.Expr:
    # As above, a rate that equals the limit but for rounding meets it. To Polars, 0 / 0 would meet any.
    return (rate >= least * (1 - 1e-12)) & rate.is_not_nan()


@declare_ranking(checks={"min_precision": _RATE}, constrained_by="prevalence", tries=5)
def recall_at_precision(s: Steps, *, min_precision: float, **_: Unpack[Options]) -> pl.Expr:
    """Highest recall among thresholds whose precision is at least `min_precision`. Zero if there is none.

    >>> ff.recall_at_precision.compute([1, 1, 0, 1, 0, 0, 1], [7, 6, 5, 4, 3, 2, 1], min_precision=0.75)
    0.75
    """
    return (s.tp * _reaches(s.tp / (s.tp + s.fp), min_precision)).max() / s.positives.max()


@declare_ranking(checks={"min_recall": _RATE}, constrained_by="prevalence")
def precision_at_recall(s: Steps, *, min_recall: float, **_: Unpack[Options]) -> pl.Expr:
    """Highest precision among thresholds whose recall is at least `min_recall`.

    >>> ff.precision_at_recall.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1], min_recall=0.9)
    0.6
    """
    return pl.when(_reaches(s.tp / s.positives, min_recall)).then(s.tp / (s.tp + s.fp)).max()


@declare_ranking(
    checks={"min_recall": _RATE},
    constrained_by="classes",
    no_skill=lambda prevalence, min_recall: 1 - min_recall + 0 * prevalence,
)
def specificity_at_recall(s: Steps, *, min_recall: float, **_: Unpack[Options]) -> pl.Expr:
    """Highest specificity among thresholds whose recall is at least `min_recall`.

    >>> ff.specificity_at_recall.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1], min_recall=0.9)
    0.5
    """
    return pl.when(_reaches(s.tp / s.positives, min_recall)).then(1 - s.fp / s.negatives).max()


def in_top(s: Steps, amount: pl.Expr, k: float | pl.Expr) -> pl.Expr:
    """The part of a step's `amount` that is among the `k` highest scores. A tie across the cut counts in proportion."""
    size = s.pos + s.neg
    return pl.when(amount > 0).then(amount * ((k - (s.tp + s.fp - size)) / size).clip(0, 1)).otherwise(0.0)


check_k, check_share = partial(number, low=0), _RATE
_DEPTH = {"k": check_k, "share": check_share}


def depth(s: Steps, k: float | None, share: float | None) -> pl.Expr:
    return pl.lit(k, pl.Float64) if share is None else share * (s.positives + s.negatives)


def _rows_in_top(positives: Floats, negatives: Floats, row_weight: Floats, *, k: float, share: float | None) -> Floats:
    return np.minimum(k / row_weight, positives + negatives) if share is None else share * (positives + negatives)


@declare_ranking(checks=_DEPTH, trials=_rows_in_top, top_of="rows")
def precision_at_k(s: Steps, *, k: float | None = None, share: float | None = None, **_: Unpack[TopOptions]) -> pl.Expr:
    """Share of positives among the `k` highest scores, or among all rows if there are fewer.

    `share` gives the depth as a share of the rows, in place of `k`.

    >>> ff.precision_at_k.compute([1, 1, 0, 1, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.6, 0.3, 0.1], k=3)
    0.666...
    """
    cut = depth(s, k, share)
    if s.is_valued:
        return in_top(s, s.pos_value, cut).sum() / in_top(s, s.pos_value + s.neg_value, cut).sum()
    return in_top(s, s.pos, cut).sum() / (s.positives + s.negatives).clip(upper_bound=cut).max()


@declare_ranking(checks=_DEPTH, top_of="positives")
def recall_at_k(s: Steps, *, k: float | None = None, share: float | None = None, **_: Unpack[TopOptions]) -> pl.Expr:
    """Share of all positives that are among the `k` highest scores.

    `share` gives the depth as a share of the rows, in place of `k`. With `value`, it is the share of the money caught:

    >>> ff.recall_at_k.compute([1, 0, 1, 0], [0.9, 0.8, 0.3, 0.1], share=0.25, value=[70, 20, 30, 5])
    0.7
    """
    amount, total = (s.pos_value, s.pos_value.sum()) if s.is_valued else (s.pos, s.positives.max())
    return in_top(s, amount, depth(s, k, share)).sum() / total
