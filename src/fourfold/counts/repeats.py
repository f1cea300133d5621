"""Count equal rows once. Trees and points scores give millions of rows only a few thousand scores."""

import polars as pl

from fourfold.data.sample import Sample

_PEEKED_ROWS = 20_000


def without_repeats(sample: Sample) -> Sample:
    """An equivalent sample of distinct rows with a `count`, if that is far shorter. Price columns are not kept."""
    has_own_terms = any(map(sample.has, ("cluster", "answered", "position"))) or isinstance(
        sample.scoring.threshold, pl.Expr
    )
    if not sample.is_plain or has_own_terms or sample.rows.height < 10 * _PEEKED_ROWS:
        return sample
    return sample.memo.recall("without repeats", lambda: _counted(sample)) or sample


def _counted(sample: Sample) -> Sample | None:
    rows = sample.rows.select("group", "label", "score")
    # The share of lone rows in a peek estimates the share of all rows that are like none in it (Good-Turing).
    if rows.gather_every(rows.height // _PEEKED_ROWS).is_unique().sum() > 0.05 * _PEEKED_ROWS:
        return None
    # Sums of floats depend on the order, which a group_by does not fix.
    return sample.with_rows(sample.merged(["score"]).rows.sort(rows.columns))
