"""At which thresholds a rule holds in the population, allowing for the search among them."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from fourfold import tuning
from fourfold.counts.cells import CELLS, IS_FLAGGED, IS_POSITIVE, Cells
from fourfold.data.sample import GROUP, Floats, Mask, Sample
from fourfold.inference.core.distributions import clopper_pearson, deviate
from fourfold.inference.estimators.formulas import Share, as_share
from fourfold.inference.forms import proportions
from fourfold.inference.forms.envelope import cells_of, design_effect, weight_stretch
from fourfold.inference.notes import any_applies
from fourfold.metrics.catalog import COUNTED_CELLS, COUNTS, Rule


def _rows_in(sample: Sample, cells: tuple[str, ...]) -> pl.Expr:
    return pl.sum_horizontal(f"{cell} count" if sample.is_weighted else cell for cell in cells)


def candidates(sample: Sample, table: pl.DataFrame) -> pl.DataFrame:
    """Thin a long sweep to thresholds a thousandth apart, counted from either end. Exact bounds are slow."""
    marks = [(_rows_in(sample, cells).log1p() * 1000).floor() for cells in (("tp", "fp"), ("fn", "tn"))]
    return table.filter(pl.any_horizontal(mark.ne_missing(mark.shift()) for mark in (GROUP, *marks)))


def certified(sample: Sample, table: pl.DataFrame, rule: Rule, risk: float) -> pl.Series:
    """Mark rows of a sweep so that the chance of marking any where the rule is false is at most `risk`."""
    group, tables = table["group"].to_numpy(), cells_of(sample, table)
    # An effect of NaN, where no interval can be trusted, passes nothing.
    effect = design_effect(sample, rule.metric, deviate(risk))
    stretch = weight_stretch(sample, deviate(min(risk, 0.25)))
    test = _Test(rule, tables, effect[group], stretch[group])
    share = test.share
    if share and _is_monotone(share):
        # The true rate crosses the bound once. A wrong pass anywhere implies one at that crossing, so testing every
        # threshold risks no more than testing that one.
        return pl.Series(test.passes(np.full(table.height, risk)))
    if share and any(((share.hits | share.misses) == side).all() for side in (IS_FLAGGED, ~IS_FLAGGED)):
        return pl.Series(_fixed_sequence(test, share, group, risk))
    flagged = tables.count[IS_FLAGGED].sum(axis=0) / tables.count.sum(axis=0)
    mark = group * (tuning.THRESHOLD_GRID + 1) + np.floor(flagged * (tuning.THRESHOLD_GRID - 1))
    on_grid = np.diff(mark, prepend=-1) != 0
    passed = np.zeros_like(on_grid)
    passed[on_grid] = test.on(on_grid).passes(risk / np.bincount(group, on_grid)[group[on_grid]])
    return pl.Series(passed)


@dataclass(frozen=True)
class _Test:
    rule: Rule
    tables: Cells
    inflation: Floats
    # The factor on each normal deviate.
    stretch: Floats

    @property
    def _is_count(self) -> bool:
        return COUNTS.get(self.rule.metric.name) is self.rule.metric

    @property
    def share(self) -> Share | None:
        if not self._is_count:
            return as_share(self.rule.metric)
        counted = np.isin(CELLS, COUNTED_CELLS[self.rule.metric.name])
        return Share(counted, ~counted)

    def on(self, rows: Mask) -> "_Test":
        return _Test(self.rule, self.tables[rows], self.inflation[rows], self.stretch[rows])

    def passes(self, tail: Floats) -> Mask:
        tail = np.where(self.stretch == 1, tail, scipy.special.ndtr(-deviate(tail) * self.stretch))
        if share := self.share:
            trials = proportions.trials(self.tables, share, self.inflation)
            bounds = proportions.mapped(
                self.tables, self.rule.metric, share, trials, clopper_pearson(trials.hits, trials.misses, tail)
            )
            scale = self.tables.mass.sum(axis=0) if self._is_count else 1
            bounds = bounds[0] * scale, bounds[1] * scale
        else:
            bounds = proportions.interval(self.tables, self.rule.metric, deviate(tail), self.inflation)
        is_doubtful = np.isnan(self.inflation) | any_applies(
            proportions.doubts(self.tables, share), len(self.inflation)
        )
        return np.asarray(self.rule.holds(bounds[0 if self.rule.is_floor else 1]) & ~is_doubtful)


def _is_monotone(share: Share) -> bool:
    """Whether the rate moves one way as the threshold falls: no row enters or leaves it, and all move it alike."""
    counted = share.hits | share.misses
    moves = [np.diff(share.hits[of_class].astype(int))[0] for of_class in (IS_POSITIVE, ~IS_POSITIVE)]
    return bool((counted[IS_FLAGGED] == counted[~IS_FLAGGED]).all() and moves[0] * moves[1] >= 0)


def _fixed_sequence(test: _Test, share: Share, group: np.typing.NDArray[np.uint32], risk: float) -> Mask:
    """Test ever more rows and stop at the first failure.

    This is Wiens's fallback procedure over several fixed sequences. Fifty rows cannot prove a demanding bound, so a new
    sequence starts at 100, 200, 400 rows and so on, with a half, a quarter, an eighth of the risk. If every test in
    one sequence passes, its risk is added to that of the next.
    """
    counted = share.hits | share.misses
    size = test.tables.count[counted].sum(axis=0)
    stretch = np.floor(np.log2(np.maximum(size, 1) / tuning.FIRST_SEQUENCE_START))
    passed, handed_on = np.zeros(len(group), dtype=bool), np.zeros(group.max() + 1)
    for number in range(int(stretch.max()) + 1):
        handed_on += risk / 2 ** (number + 1)
        rows = stretch == number
        failed = ~test.on(rows).passes(handed_on[group[rows]])
        first_failure = np.full(len(handed_on), math.inf)
        np.minimum.at(first_failure, group[rows][failed], size[rows][failed])
        passed[rows] = size[rows] < first_failure[group[rows]]
        handed_on[np.isfinite(first_failure)] = 0
    return passed
