"""A large scan is ranked without holding its rows, and gives what the rows do."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.tables import plan, scans

RANDOM, SIZE = np.random.default_rng(0), 20_000
CHANCE = RANDOM.beta(0.3, 40, SIZE)
ROWS = pl.DataFrame(
    {
        "y": RANDOM.random(SIZE) < CHANCE,
        "s": CHANCE,
        "t": (CHANCE * RANDOM.random(SIZE)).round(6),
        "w": RANDOM.lognormal(size=SIZE),
    }
    | {key: RANDOM.integers(0, 2, SIZE) for key in ("g", "site", "n")}
).with_columns(tied=pl.col("s").round(2), small=pl.col("s").cast(pl.Float32), low=1 - pl.col("s"))
METRICS = ["roc_auc", "average_precision", "ks", "recall_at_precision(min_precision=0.02)", "log_loss", "brier", "f1"]


@pytest.fixture(autouse=True)
def held(monkeypatch):
    """The heights of what was kept in memory."""
    heights, usual = [], plan._for_ranking
    monkeypatch.setattr(scans, "_MANY_ROWS", 5_000)
    monkeypatch.setattr(scans, "_ROWS_AT_ONCE", 3_000)
    monkeypatch.setattr(plan, "_for_ranking", lambda *given: heights.append((kept := usual(*given)).height) or kept)
    return heights


@pytest.mark.parametrize(
    "roles",
    [
        {},
        {"score": "tied"},
        {"score": "small", "inclusive": False},
        {"score": "low", "direction": "lower", "threshold": 0.98},
        {"score": ["s", "t"], "by": "site", "slices": "g"},
        {"weight": "w", "frequency": "n"},
        {"fold": "site"},
    ],
    ids=str,
)
def test_metrics_are_exact_from_far_fewer_rows(roles, held):
    eager, scan = (
        ff.evaluate(each, **{"label": "y", "score": "s", "threshold": 0.02} | roles) for each in (ROWS, ROWS.lazy())
    )
    assert_frame_equal(scan.metrics(METRICS).collect(), eager.metrics(METRICS), rel_tol=1e-9)
    assert 0 < max(held) < SIZE / 10


def test_a_filter_on_a_group_still_reaches_the_scan(held):
    broken = ROWS.with_columns(pl.when(site=0).then("s").otherwise(7))
    found = ff.evaluate(broken.lazy(), label="y", score="s", by="site").metrics(METRICS)
    expected = ff.evaluate(ROWS.filter(site=0), label="y", score="s", by="site").metrics(METRICS)
    assert_frame_equal(found.filter(site=0, metric="ks").collect(), expected.filter(metric="ks"))
    with pytest.raises(ff.InputError, match="holds 7"):
        found.collect()
    assert len(held) == 1


def test_a_scan_that_changes_between_passes_is_refused():
    passes = iter(range(1, 9))
    shrinking = ROWS.lazy().map_batches(lambda rows: rows[next(passes) :])
    with pytest.raises(ff.InputError, match="other rows when it was read again"):
        ff.evaluate(shrinking, label="y", score="s").metrics("roc_auc").collect()


@pytest.mark.parametrize(("score", "is_merged"), [("tied", True), ("s", False)])
def test_a_sweep_merges_equal_scores_only_where_that_saves_memory(score, is_merged, held):
    eager, scan = (ff.evaluate(each, label="y", score=score) for each in (ROWS, ROWS.lazy()))
    assert_frame_equal(scan.sweep().collect(), eager.sweep())
    assert (held[0] < SIZE) == is_merged
