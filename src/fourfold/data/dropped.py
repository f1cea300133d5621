"""The rows that were dropped for a missing value, and whether the rest can stand for all.

They can if rows are missing completely at random. They cannot if being dropped depends on the score, as in a review
queue, or on the label, as when a judge gives no verdict on hard positives.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
import scipy

from fourfold import tuning
from fourfold.cached import cached_property
from fourfold.data.groups import distinct_names, number_groups, segment_names
from fourfold.data.sample import LABEL, SCORE, Mask, Memo, floats
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Spec
from fourfold.inputs.unstable import ONE_EMPTY_ROW

Cause: TypeAlias = Literal["score", "label"]
CAUSES: tuple[Cause, ...] = ("score", "label")
# A scoring with one threshold for all rows, and whether the rows that it flags are meant or the others.
Side: TypeAlias = tuple[Scoring, bool]

_ROWS, _IS_DROPPED, _STEP = pl.col("rows"), pl.col("is dropped"), pl.col("step")


def score_step(scoring: Scoring) -> pl.Expr:
    """The score on a grid that does not depend on the data, so that a scan or a tally gives the test of its rows."""
    if scoring.scale == "raw" or scoring.is_decision:
        return SCORE.sign() * ((SCORE.abs().log().clip(-700) + 701) * 64).floor()
    chance = scoring.on_scale(SCORE)
    logit = SCORE if scoring.scale == "logit" else chance.log() - (-chance).log1p()
    return (2 * logit.clip(-20, 20)).floor()


class Dropped:
    """For one model and slice. Both frames of rows have the keys, a `label`, a `score` and perhaps a `count`."""

    def __init__(
        self,
        kept: pl.DataFrame,
        dropped: pl.DataFrame,
        spec: Spec,
        scoring: Scoring,
        by: Sequence[str],
        slice_name: str,
        rivals: Callable[[], Iterable["Dropped"]],
    ) -> None:
        """`rivals` gives the same for the other models, if they lost the same rows."""
        self._kept, self._dropped, self._spec, self._scoring = kept, dropped, spec, scoring
        self._by, self._slice, self._crossed = list(by), slice_name, list(spec.slices.get(slice_name, []))
        self._rivals, self._memo = rivals, Memo()

    @cached_property
    def groups(self) -> pl.DataFrame:
        """The keys of a sample's groups and of those that lost all their rows, in order.

        `lost` is how many rows each lost, `has rows` whether any is left, and `place` its segment's in the slice.
        """
        columns = [*self._by, *self._crossed]
        lost = _counted(self._dropped).select(*columns, _ROWS.alias("lost"), (_ROWS < 0).alias("has rows")).collect()
        kept = (self._kept.select(columns).unique() if columns else ONE_EMPTY_ROW).head(self._kept.height)
        kept = kept.with_columns(pl.lit(0, pl.Int64).alias("lost"), pl.lit(True).alias("has rows"))
        every = (
            pl.concat([lost, kept], how="vertical_relaxed").group_by(columns).agg(pl.sum("lost"), pl.any("has rows"))
        )
        every = every.sort(columns, nulls_last=True) if columns else every
        places, _ = number_groups(every, self._crossed)
        return every.with_columns(distinct_names(every, self._crossed, self._slice), place=places).drop(self._crossed)

    def depends_on(self, cause: Cause, keys: pl.DataFrame, side: Side | None = None) -> Mask:
        """Which of these groups lost rows, and not at random: by their own rows, or by those of their `by` group.

        A key that `keys` lacks is summed over, as the class is in an average. With a `side`, only those rows matter.
        """
        found = self._shown(cause, keys, side)
        # Another model's score can choose the rows, and then this one's need not show it.
        for rival in self._rivals() if cause == "score" else ():
            found = found | (rival._shown(cause, keys) & ~self._shown(cause, keys))
        return found

    def _shown(self, cause: Cause, keys: pl.DataFrame, side: Side | None = None) -> Mask:
        side = side if cause == "score" else None
        name = cause, side and (side[0].threshold, side[0].inclusive, side[1])
        found = self._memo.recall(name, lambda: self._affected(cause, side))
        if found.is_empty() or not keys.width:
            return np.full(keys.height, found.height > 0)
        found = found.select(keys.columns).unique().with_columns(found=True)
        marked = keys.join(found, keys.columns, "left", nulls_equal=True, maintain_order="left")
        return marked["found"].is_not_null().to_numpy()

    def _affected(self, cause: Cause, side: Side | None) -> pl.DataFrame:
        spec, step = self._spec, score_step(self._scoring) if cause == "score" else LABEL.cast(pl.Float64)
        # The folds of a cross-validation are one sample.
        wholes = [key for key in self._by if key not in spec.design.folds]
        keys = [*wholes, *self._crossed, *["cluster"] * ("cluster" in self._kept.columns)]
        among = side[0].flagged(SCORE) == side[1] if side else pl.lit(True)
        kept, dropped = (_counted(rows).filter(among, step.is_not_null()) for rows in (self._kept, self._dropped))
        if dropped.head(1).collect().is_empty():
            return pl.DataFrame()
        parts = (
            rows.group_by(*keys, step=step).agg(_ROWS.sum()).with_columns(pl.lit(is_dropped).alias("is dropped"))
            for rows, is_dropped in ((kept, False), (dropped, True))
        )
        cells = pl.concat(parts, how="vertical_relaxed").collect()
        separate = [key for key in wholes if key != "class"]
        # Classes that exclude one another lose the same rows, so what one of them shows holds for all.
        shown = separate if spec.design.classes and not spec.design.classes.is_multilabel else wholes
        found = (
            _dependent(cells, wholes, separate).with_columns(segment=pl.lit(None, pl.String)).select(*shown, "segment")
        )
        if self._crossed:
            segments = _dependent(cells, [*wholes, *self._crossed], separate)
            found = pl.concat([found, segments.select(*shown, segment=segment_names(segments, self._crossed))])
        found = found.rename({"segment": "only"}).with_columns(one=1)
        both = self.groups.filter(pl.col("lost") > 0).with_columns(one=1).join(found, [*shown, "one"], nulls_equal=True)
        return both.filter(pl.col("only").is_null() | (pl.col("only") == pl.col("segment")))


def _counted(rows: pl.DataFrame) -> pl.LazyFrame:
    return rows.lazy().with_columns(rows=pl.col("count") if "count" in rows.columns else pl.lit(1, pl.Int64))


def _dependent(cells: pl.DataFrame, keys: Sequence[str], family: Sequence[str]) -> pl.DataFrame:
    """The keys for which being dropped depends on `step`.

    Each split of the steps gives a 2×2 table and a likelihood ratio test, with Bonferroni's correction in each family.
    """
    keys, family, cells = [*keys, "one"], [*family, "one"], cells.with_columns(one=1, dropped=_ROWS * _IS_DROPPED)
    sums = pl.col("rows", "dropped").cast(pl.Float64)
    splits = cells.group_by(*keys, "step").agg(sums.sum()).sort("step")
    splits = splits.with_columns(sums.cum_sum().over(keys), sums.sum().over(keys).name.prefix("all "))
    splits = splits.filter(pl.col("all rows") > _ROWS, pl.col("all dropped").is_between(0, "all rows", "none"))
    below, dropped, rows, lost = (floats(splits[name]) for name in ("rows", "dropped", "all rows", "all dropped"))
    share, rate = below / rows, lost / rows
    seen = np.array([dropped, lost - dropped, below - dropped, rows - lost - below + dropped])
    expected = rows * np.array([share * rate, (1 - share) * rate, share * (1 - rate), (1 - share) * (1 - rate)])
    shift = np.abs(seen[0] - expected[0]) / np.sqrt(share * (1 - share) * (rows - lost))
    splits = splits.with_columns(
        evidence=scipy.special.kl_div(seen, expected).sum(axis=0), share=share, rate=rate, tests=pl.len().over(family)
    )
    best = splits.filter(shift > tuning.NOTABLE_BIAS).sort("evidence", "step").unique(keys, keep="last")
    if "cluster" in cells.columns:
        best = _allowing_for_clusters(cells, best, keys)
    # Chernoff's bound on either tail.
    return best.filter(2 * (-pl.col("evidence")).exp() * pl.col("tests") < tuning.DROPPING_SIGNIFICANCE)


def _allowing_for_clusters(cells: pl.DataFrame, best: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Divide the evidence by the design effect of the covariance that it tests (Rao and Scott)."""
    rows = cells.join(best.select(*keys, "share", "rate", split="step"), keys, nulls_equal=True)
    product = (_IS_DROPPED - pl.col("rate")) * ((pl.col("split") >= _STEP) - pl.col("share"))
    rows = rows.with_columns(centred=product - ((product * _ROWS).sum() / _ROWS.sum()).over(keys))
    centred = pl.col("centred")
    clusters = rows.group_by(*keys, "cluster").agg(
        together=(centred * _ROWS).sum() ** 2, apart=(centred**2 * _ROWS).sum()
    )
    effects = clusters.group_by(keys).agg(effect=(pl.sum("together") / pl.sum("apart")).fill_nan(1).clip(1))
    return best.join(effects, keys, nulls_equal=True).with_columns(pl.col("evidence") / pl.col("effect"))
