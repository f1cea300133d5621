"""Tallies of format 3, as first written, keep opening.

On day 1, a quarter of 4 rows at 0.2 are positive, and three quarters of 4 at 0.8. Day 2 has no labels: two rows at 0.2,
one at 0.8, and one without a score.
"""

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
