"""Small inputs that trip other tools, through expressions and tables alike."""

import math
from typing import Any

import polars as pl
import pytest

import fourfold as ff
from tests.cases import REFUSED, VALUES
from tests.support import close, evaluate


def by_expression(columns: Any, metric: ff.Metric[...], settings: dict[str, Any]) -> Any:
    options = {name: value for name, value in settings.items() if name != "scale" or metric is not ff.roc_auc}
    return pl.DataFrame(columns).select(metric("y", "s", **options)).item()


def by_table(columns: Any, metric: ff.Metric[...], settings: dict[str, Any]) -> Any:
    return ff.evaluate(columns, label="y", score="s", **settings).metrics(metric)["estimate"].item()


@pytest.mark.parametrize("way", [by_expression, by_table])
@pytest.mark.parametrize("case", VALUES)
def test_value(case: str, way: Any) -> None:
    columns, settings, expected = VALUES[case]
    for metric, value in expected:
        assert way(columns, metric, settings) == (None if value is None else close(value, 1e-6))


@pytest.mark.parametrize("way", [by_expression, by_table])
@pytest.mark.parametrize("case", REFUSED)
def test_refusal(case: str, way: Any) -> None:
    columns, settings, message = REFUSED[case]
    with pytest.raises(ff.InputError, match=message) as raised:
        way(columns, ff.log_loss, settings)
    assert "\n" not in str(raised.value)


def test_counts_do_not_overflow() -> None:
    cells = pl.DataFrame({"y": [1, 0, 1, 0], "s": [1, 1, 0, 0], "n": [60000, 10000, 20000, 70000]})
    rows = cells.select(pl.col("y", "s").repeat_by("n").explode())
    assert by_expression(rows, ff.mcc, {}) == by_table(rows, ff.mcc, {}) == close(0.629940788348712)


@pytest.mark.parametrize(
    ("y", "s", "counts"),
    [
        ([1, 1], [0.8, 0.5], (2, 0, 0, 0)),
        ([-1, 1, -1, 1], [0.1, 0.9, 0.6, 0.4], (1, 1, 1, 1)),
        ([1, 0, 1, 0], [0.5, 0.5, 0.9, 0.1], (2, 1, 0, 1)),
    ],
)
def test_counts(y: list[int], s: list[float], counts: tuple[int, ...]) -> None:
    assert tuple(pl.DataFrame({"y": y, "s": s}).select(ff.confusion("y", "s")).item().values()) == counts
    assert evaluate(y, s).confusion().row(0) == ("s", 0.5, *counts)


def test_a_row_of_zero_weight_is_no_threshold() -> None:
    ev = evaluate([0, 1, 0, 1], [0.9, 0.7, 0.5, 0.3], columns={"w": [0, 2, 1, 1]}, weight="w")
    assert ev.sweep()["threshold"].to_list() == [math.inf, 0.7, 0.5, 0.3]


def test_the_row_that_flags_nothing() -> None:
    sweep = evaluate([1, 0, 1], [1, 1, 0.4]).sweep()
    assert sweep.select("threshold", "tp", "fp").rows() == [(math.inf, 0, 0), (1, 1, 1), (0.4, 2, 1)]


def test_tie_across_the_top_k_cut() -> None:
    top = evaluate([1, 1, 0, 0, 0], [0.9, 0.5, 0.5, 0.5, 0.1]).top_k([2, 1, 4, 9]).drop("model")
    expected = [
        (2, 0.5, 4 / 3, 2 / 3, 2 / 3, 5 / 3),
        (1, 0.9, 1, 1, 0.5, 2.5),
        (4, 0.5, 2, 0.5, 1, 1.25),
        (9, 0.1, 2, 0.4, 1, 1),
    ]
    assert top.rows() == [close(row) for row in expected]


def test_gap_with_an_undefined_rate() -> None:
    ev = evaluate([1, 1, 0, 1, 1, 0, 0, 0], [1, 1, 0, 1, 0, 0, 0, 0], columns={"g": list("aaabbbcc")}, slices="g")
    gaps = ev.gaps("recall")
    assert gaps["estimate"].to_list() == [1, 0.5, None]
    assert "no positives" in gaps["note"][2]
    opportunity = ev.fairness(min_rows=1).row(1, named=True)
    assert (opportunity["criterion"], opportunity["difference"]) == ("equal_opportunity", 0.5)
    assert "'c'" in opportunity["note"]


def test_precision_is_not_monotone() -> None:
    ask: dict[str, Any] = {"maximize": "recall", "require": "precision >= 0.75"}
    assert (
        evaluate([1, 0, 1, 1, 0, 0], [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]).choose_threshold(**ask)["threshold"].item() == 0.6
    )
    assert evaluate([0, 1], [0.9, 0.1]).choose_threshold(**ask).row(0) == ("s", False, *[None] * 7)


def test_null_is_a_group() -> None:
    columns = {"g": ["a", "a", "b", "b", None, None]}
    grouped = evaluate([1, 0] * 3, [1, 0, 1, 1, 0, 1], columns=columns, by="g").metrics("accuracy")
    assert grouped.select("g", "estimate", "rows").rows() == [("a", 1, 2), ("b", 0.5, 2), (None, 0, 2)]
    sliced = evaluate([1, 0] * 3, [1, 0, 1, 1, 0, 1], columns=columns, slices="g").metrics("accuracy")
    assert sliced["segment"].to_list() == ["all", "a", "b", "(missing)"]


def test_one_row() -> None:
    row = evaluate([1], [0.9]).metrics("accuracy").select("estimate", "lower", "upper").row(0)
    assert row == pytest.approx((1, 0.2065, 1), abs=5e-5)


def test_perfect_separation() -> None:
    row = evaluate([0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]).metrics("roc_auc")
    assert row.select("estimate", "lower", "upper").row(0) == close((1, 0.025 ** (1 / 3), 1))


def test_a_certain_miss_is_noted() -> None:
    assert "clipped" in evaluate([0, 1], [1, 0.5]).metrics("log_loss")["note"].item()
