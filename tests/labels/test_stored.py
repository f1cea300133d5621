"""Tallies of formats 3 and 4, as first written, keep opening.

On day 1, a quarter of 4 rows at 0.2 are positive, and three quarters of 4 at 0.8. Day 2 has no labels: two rows at 0.2,
one at 0.8, and one without a score.
"""

import math

import polars as pl
import pytest

import fourfold as ff
from tests.support import ROOT


def opened(name):
    path = ROOT / "tests" / "data" / f"tally-v3-{name}.parquet"
    assert pl.read_parquet(path)["fourfold_tally"].unique().item() == 3
    return ff.from_tally(path)


def test_without_a_label():
    found = opened("no-label").metrics()
    assert found.select("metric", "estimate", "rows").rows() == [("flag_rate", 0.5, 8), ("flag_rate", 1 / 3, 3)]
    assert "leaves out 1 of the rows" in found["note"][1]


def test_with_labels_to_estimate():
    found = opened("estimate").metrics("recall")
    assert found["estimate"].to_list() == pytest.approx([0.75, 0.75 / (0.75 + 2 * 0.25)])
    assert found.select("rows", "labelled").rows() == [(8, 8), (3, 0)]


def test_format_4_keeps_what_the_dropped_rows_had():
    """The same rows, tallied with `missing="drop"`, and a ninth on day 1 that has a label and no score."""
    stored = pl.read_parquet(ROOT / "tests/data/tally-v4-dropped.parquet")
    assert stored.filter("dropped").select("positive", "score_min", "rows").rows() == [(True, None, 1), (None, None, 1)]
    ev = ff.from_tally(stored)
    found = ev.metrics("recall")
    assert found.select("estimate", "rows").rows() == [(0.75, 8), (None, 0)]
    assert "leaves out 1 of the rows" in found["note"][0]
    assert ev.drift(bins=2)["psi"].item() == pytest.approx((2 / 3 - 1 / 2) * math.log((2 / 3) / (1 / 3)))


def test_formats_3_and_4_merge():
    rows = {"y": [1, None], "p": [0.8, None], "day": [1, 1]}
    older = pl.read_parquet(ROOT / "tests/data/tally-v3-estimate.parquet")
    newer = ff.tally(rows, label="y", score="p", by="day", missing="estimate")
    assert ff.from_tally([older, newer]).metrics("recall").select("estimate", "rows").row(0) == (0.8, 9)
