"""From an estimate's influence to its standard error. This is the only place that knows how the rows were sampled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.counts.moments import Moments
from fourfold.data.sample import LABEL, Floats, floats, undefined_with
from fourfold.errors import Message
from fourfold.inference.core.clusters import (
    Clusters,
    ClusterTotals,
    EffectiveClusters,
    complements_of,
    effective_clusters,
    freedom_among,
    scarcest,
)
from fourfold.inference.core.estimate import Estimate, Influence, Support
from fourfold.inference.notes import Note

if TYPE_CHECKING:
    from fourfold.inference.core.interval import Inference

_INFLUENCE = pl.col("influence")


@dataclass(frozen=True)
class Resampled:
    """A standard error that does not come from the influence, but from resamples."""

    error: Floats
    notes: Sequence[Note] = ()
    resamples: Floats | float = math.inf
    # How far the resamples lie above the estimate, on average.
    bias: Floats | float = 0.0
    # Why there is no error at all, if there is none.
    excuse: Message | None = None


@dataclass(frozen=True)
class Spread:
    # The standard error: zero if the rows show no variation.
    error: Floats
    # `error` allows for the leverage of equal clusters. This allows for the real ones (after Bell and McCaffrey).
    adjusted_error: Floats
    # The degrees of freedom: in all, if the rows were independent, and as the clusters alone would set them.
    freedom: Floats
    row_freedom: Floats
    cluster_freedom: Floats
    clusters: EffectiveClusters
    totals: ClusterTotals | None = None
    resampled: Resampled | None = None
    # Those of the estimate's `pieces`, or of the two sides of a contrast.
    parts: Sequence["Inference"] = ()

    @classmethod
    def of_error(cls, error: Floats, freedom: Floats | None = None) -> "Spread":
        """For a standard error that comes from elsewhere, or for none."""
        endless = np.full_like(error, np.inf)
        freedom = endless if freedom is None else freedom
        return cls(error, error, freedom, freedom, endless, EffectiveClusters(endless, np.zeros_like(error)))


def spread_of(estimate: Estimate, resampled: Resampled | None = None) -> Spread:
    moments, influence, support, totals = estimate.moments, estimate.influence, estimate.support, None
    assert support
    if influence and not resampled and moments.sample.has("cluster"):
        totals = _cluster_totals(moments, influence)
    if resampled:
        error = resampled.error
    else:
        assert influence
        error = np.sqrt(_variance(moments, influence, totals))
    error, (clusters, cluster_freedom) = significant(error, estimate.size), _clusters(moments, support)
    sizes = moments.effective_classes if moments.sample.has_fixed_classes else [moments.effective_rows]
    row_freedom = support.freedom(freedom_of(np.min(sizes, axis=0), moments))
    # An error from few resamples, or from a fit to few labels, is itself uncertain.
    further = np.asarray(resampled.resamples - 1 if resampled else support.fit_freedom(), np.float64)
    freedom = 1 / (1 / np.minimum(row_freedom, cluster_freedom) + 1 / further)
    adjusted = error * np.sqrt((1 - 1 / moments.clusters) / (1 - np.fmin(clusters.leverage, tuning.MOST_LEVERAGE)))
    return Spread(error, adjusted, freedom, row_freedom, cluster_freedom, clusters, totals, resampled)


def _variance(moments: Moments, influence: Influence, totals: ClusterTotals | None) -> Floats:
    if influence.total_variance:
        return influence.total_variance()
    if totals:
        clusters = moments.clusters
        return np.where(clusters > 1, totals.squares * clusters / (clusters - 1), np.nan)
    if moments.sample.has_fixed_classes:
        return variance_within_classes(moments, influence)
    if influence.variance:
        return influence.variance()
    sample = influence.sample
    rows = sample.rows.with_columns(influence=influence.of_rows(True))
    squares = sample.per_group(sample.squared(_INFLUENCE.pow(2)).sum(), rows)
    return squares if influence.correction == "included" else squares * bessel_factor(moments)


def variance_within_classes(moments: Moments, influence: Influence) -> Floats:
    """Where the classes were sampled apart, and the rows within them independently."""
    sample, sizes = influence.sample, np.array(moments.effective_classes)
    rows = sample.rows.with_columns(influence=_centred(influence))
    sums = [sample.per_group(sample.squared(_INFLUENCE.pow(2) * own).sum(), rows) for own in (LABEL, ~LABEL)]
    return np.asarray((sums * (sizes / (sizes - 1)) ** (influence.correction == "per class")).sum(axis=0))


def _centred(influence: Influence) -> Floats:
    """Where the classes have a fixed weight, the weight added to a row comes from the other rows of its class."""
    sample = influence.sample
    of_rows = influence.of_rows(not sample.has("cluster"))
    if not sample.has_fixed_classes:
        return of_rows
    mean = (sample.weighted(_INFLUENCE).sum() / sample.mass.sum()).over("group", "label")
    return floats(sample.rows.with_columns(influence=of_rows).select(_INFLUENCE - mean).to_series())


def _cluster_totals(moments: Moments, influence: Influence) -> ClusterTotals:
    if complements := complements_of(moments):
        return influence.cluster_totals or complements.totals(influence)
    return Clusters.of(influence.sample).totals(_centred(influence))


def _clusters(moments: Moments, support: Support) -> tuple[EffectiveClusters, Floats]:
    """The scarcest clusters that the estimate needs, and the degrees of freedom that they leave."""
    if not moments.sample.has("cluster"):
        return effective_clusters(moments, LABEL), moments.clusters
    clusters = scarcest([effective_clusters(*each) for each in support.subsets()])
    freedom = np.minimum(freedom_among(clusters.count), moments.clusters - 1)
    if support.follows_the_label:
        rarer = np.fmin(*(effective_clusters(moments, rows).count for rows in (LABEL, ~LABEL)))
        freedom = np.minimum(freedom, np.fmax(freedom_among(rarer), tuning.RARE_CLASS_FREEDOM))
    return clusters, freedom


def bessel_factor(moments: Moments) -> Floats:
    return moments.effective_rows / (moments.effective_rows - 1)


def freedom_of(size: Floats, moments: Moments) -> Floats:
    """Unequal weights let a few rows dominate the variance, more than they dominate the estimate."""
    return np.maximum((size - 1) / moments.weight_effect, np.minimum(size - 1, 1))


def significant(error: Floats | float, size: Floats) -> Floats:
    """Zero for an error that is only rounding in numbers of this size; NaN where the size is."""
    # An influence comes from differences over a small step, and so has fewer good digits than the value.
    return undefined_with(np.where(error < 1e-9 * np.abs(size), 0, error), size)


def influence_of_units(influence: Influence) -> pl.DataFrame:
    """`group, unit, total` for each independent unit: a cluster, or else a row, which must have a `position`."""
    sample = influence.sample
    if sample.has("cluster"):
        return _cluster_totals(Moments(sample, 1), influence).table.rename({"cluster": "unit"})
    return sample.rows.select("group", unit="position", total=pl.Series(_centred(influence)) * sample.square.sqrt())
