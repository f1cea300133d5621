"""All that a page shows, as aggregates. A part that does not apply is None or empty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

# The rates beside the threshold slider.
RATES = ("flag_rate", "precision", "recall", "specificity", "npv", "accuracy")


@dataclass(frozen=True)
class Setup:
    """What was evaluated, in the user's names."""

    label: str
    models: Sequence[str]
    scale: str
    inclusive: bool
    # By model: a number, a hard decision, one that differs between rows, or none at all.
    thresholds: Mapping[str, float | Literal["decision", "varies"] | None]
    level: float
    dropped: int
    weight: str | None
    frequency: str | None
    cluster: str | None
    by: Sequence[str]
    is_tally: bool
    digits: int | None
    # A group with fewer than either is marked as small.
    fewest_rows: int
    fewest_of_a_class: int


@dataclass(frozen=True)
class Meaning:
    """What the page needs to know of a metric."""

    label: str
    text: str
    higher_is_better: bool | None


@dataclass(frozen=True)
class Explorer:
    # `model, threshold, tp, fp, fn, tn, is_own` and a column for each rate, in order of rising threshold.
    stops: pl.DataFrame
    histogram: pl.DataFrame | None
    rates: pl.DataFrame | None


@dataclass(frozen=True)
class Slice:
    name: str
    segments: int
    # The tables below hold only the segments worth showing; `priority` orders those, from 0.
    priority: Mapping[str, int]
    estimates: pl.DataFrame
    gaps: pl.DataFrame | None
    fairness: pl.DataFrame | None
    # By kind: roc, pr, calibration.
    curves: Mapping[str, pl.DataFrame]


@dataclass(frozen=True)
class Subgroups:
    slices: Sequence[Slice]
    slices_left_out: int
    # Every gap that was tested, shown or not, with `is_small` and the `harm` that its interval vouches for.
    gaps: pl.DataFrame | None
    weak_slices: pl.DataFrame | None
    # Why there was no search for weak slices, if the data ruled one out.
    weak_slices_note: str | None


@dataclass(frozen=True)
class Trend:
    name: str
    estimates: pl.DataFrame
    # How many values the column has, shown or not.
    values: int


@dataclass(frozen=True)
class Contents:
    title: str
    setup: Setup
    # The metrics of the headline, in order; `meanings` also covers those that only one section shows.
    metrics: Sequence[str]
    meanings: Mapping[str, Meaning]
    estimates: pl.DataFrame
    # From `check`, with `place` for the keys after the model.
    verdicts: pl.DataFrame | None
    rules_reference: str | None
    explorer: Explorer
    # By kind: roc, pr, gain, calibration, decision.
    curves: Mapping[str, pl.DataFrame]
    top: pl.DataFrame | None
    calibration: pl.DataFrame | None
    has_quantile_bins: bool
    comparison: pl.DataFrame | None
    subgroups: Subgroups | None
    trends: Sequence[Trend]

    @property
    def alpha(self) -> float:
        return 1 - self.setup.level

    @property
    def lead(self) -> str:
        """The metric that findings and charts start from: the first for which one direction is better."""
        defined = set(self.estimates.drop_nulls("estimate")["metric"])
        directed = (
            name for name in self.metrics if name in defined and self.meanings[name].higher_is_better is not None
        )
        return next(directed, self.metrics[0])

    @property
    def featured(self) -> list[str]:
        """The one or two metrics that are charted until the reader picks others."""
        seconds = [name for name in ("recall", *self.metrics) if name in self.metrics and name != self.lead]
        return [self.lead, *seconds[:1]]

    @property
    def explained(self) -> list[str]:
        """Each metric that the page shows."""
        tables = (self.calibration, self.subgroups.gaps if self.subgroups else None)
        further = [
            name for table in tables if table is not None for name in table["metric"].unique(maintain_order=True)
        ]
        return list(dict.fromkeys([*self.metrics, *RATES, *further]))
