"""A class is followed as its own binary problem would be, and `changes` also follows the averages."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import softmax

import fourfold as ff
from tests.support import close

RNG, NAMES = np.random.default_rng(1), ["dog", "cat", "bird"]
Y, WEEK = RNG.integers(0, 3, 4000), RNG.integers(1, 11, 4000)
P = softmax(RNG.normal(size=(4000, 3)) + 2 * np.eye(3)[Y] * ((WEEK < 7) | (Y != 1))[:, None], axis=1)
ROWS = pl.DataFrame({"y": np.array(NAMES)[Y], **dict(zip(NAMES, P.T, strict=True)), "week": WEEK}).with_columns(
    week=pl.format("W{}", "week"), side=pl.int_range(pl.len()) % 2, id=pl.int_range(pl.len()) // 2
)
ROLES = {"by": "week", "slices": "side"}


@pytest.mark.parametrize("frame", [ROWS, ROWS.lazy()], ids=["frame", "scan"])
@pytest.mark.parametrize("ask", [lambda ev: ev.drift("id"), lambda ev: ev.explain("brier")], ids=["drift", "explain"])
def test_each_class_has_its_own_reference(frame, ask):
    found = ask(ff.evaluate(frame, label="y", score=ff.classes(NAMES), **ROLES)).lazy().collect()
    assert found["class"].unique(maintain_order=True).to_list()[: len(NAMES)] == NAMES
    for name in NAMES:
        alone = ask(ff.evaluate(ROWS, label=pl.col("y") == name, score={"score": name}, **ROLES))
        own = found.filter(pl.col("class") == name).drop("class")
        assert_frame_equal(own.drop("p_adjusted", strict=False), alone.drop("p_adjusted", strict=False))


@pytest.mark.parametrize("frame", [ROWS, ROWS.lazy()], ids=["frame", "scan"])
@pytest.mark.parametrize("roles", [{}, {"cluster": "id"}], ids=["plain", "clusters"])
def test_changes_names_the_class_and_the_averages(frame, roles):
    ev = ff.evaluate(frame, label="y", score=ff.classes(NAMES), by="week", **roles)
    found = ev.changes("recall").lazy().collect()
    assert found.select("class", "since").rows() == [(name, "W7") for name in ("cat", "(macro)", "(weighted)")]
    is_right = P.argmax(axis=1) == Y
    assert found["after"][0] == close(is_right[(WEEK >= 7) & (Y == 1)].mean())
    assert found["after"][2] == close(is_right[WEEK >= 7].mean())
