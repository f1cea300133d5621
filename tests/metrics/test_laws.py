"""Laws that hold for every declared metric."""

import datetime as dt
from typing import Any

import polars as pl
from hypothesis import assume, example, given
from polars.testing import assert_frame_equal
from sklearn import metrics as sk  # type: ignore[import-untyped]

import fourfold as ff
from tests.oracles import oracle
from tests.support import METRICS, close, expanded, predictions

IN_WEIGHT_UNITS = ["precision_at_k", "recall_at_k"]


def every(**options: Any) -> list[pl.Expr]:
    return [metric("y", "s", **options) for metric in METRICS.values()]


def table(data: Any, interval: Any = "analytic", **settings: Any) -> Any:
    return ff.evaluate(data, label="y", score="s", **settings).metrics(
        list(METRICS.values()), interval=interval, resamples=20
    )


def same(one: pl.DataFrame, other: pl.DataFrame) -> None:
    assert_frame_equal(one, other, rel_tol=1e-6, abs_tol=1e-7)


@given(predictions())
def test_values_match_the_plain_oracles(data: pl.DataFrame) -> None:
    for name, value in data.select(every()).row(0, named=True).items():
        expected = oracle(name, data)
        assert value == (
            None if expected is None else close(expected, 1e-6 if name.startswith(("calibration", "ici")) else 1e-9)
        ), name


@given(predictions(min_size=6))
def test_weighted_values_match_scikit_learn(data: pl.DataFrame) -> None:
    assume(data["y"].n_unique() == 2 and (data["s"] >= 0.5).n_unique() == 2)
    data = data.with_columns(pl.col("w") / 7)
    y, s, flagged, weight = data["y"], data["s"], data["s"] >= 0.5, {"sample_weight": data["w"].to_numpy()}
    expected = {
        "roc_auc": sk.roc_auc_score(y, s, **weight),
        "average_precision": sk.average_precision_score(y, s, **weight),
        "log_loss": sk.log_loss(y, s, **weight),
        "brier": sk.brier_score_loss(y, s, **weight),
        "mcc": sk.matthews_corrcoef(y, flagged, **weight),
        "kappa": sk.cohen_kappa_score(y, flagged, **weight),
        "fbeta": sk.fbeta_score(y, flagged, beta=2, **weight),
        "balanced_accuracy": sk.balanced_accuracy_score(y, flagged, **weight),
        "hinge_loss": sk.hinge_loss(y, s, **weight),
    }
    assert data.select(every(weight="w")).select(list(expected)).row(0, named=True) == close(expected)
    standardized = data.select(ff.partial_auc("y", "s", max_fpr=0.3, standardized=True, weight="w")).item()
    assert standardized == close(sk.roc_auc_score(y, s, max_fpr=0.3, **weight))


@given(predictions())
def test_row_order_changes_nothing(data: pl.DataFrame) -> None:
    shuffled = data.sample(fraction=1, shuffle=True, seed=1)
    same(data.select(every(weight="w")), shuffled.select(every(weight="w")))
    same(table(data, "bootstrap", weight="w"), table(shuffled, "bootstrap", weight="w"))


@given(predictions())
def test_a_weight_of_two_is_two_copies(data: pl.DataFrame) -> None:
    # The prior that holds a curve of separated classes weighs as much as a typical row.
    same(data.select(every(weight="w")).drop("ici"), expanded(data).select(every()).drop("ici"))


@given(predictions())
@example(pl.DataFrame({"y": [False, False, False, True], "s": [0.0, 0.0, 0.3, 0.5], "w": [1, 3, 2, 1]}))
def test_frequency_equals_the_expanded_table_with_its_intervals(data: pl.DataFrame) -> None:
    data = data.with_columns(v=pl.col("s") + 0.5, c=pl.int_range(pl.len()) % 5)
    for settings in ({}, {"weight": "v", "cluster": "c"}, {"interval": "bootstrap"}):
        same(table(data, frequency="w", **settings), table(expanded(data), **settings))


@given(predictions(min_size=2))
def test_a_weight_of_zero_is_a_deleted_row(data: pl.DataFrame) -> None:
    zeroed = data.with_columns(pl.col("w") * (pl.int_range(pl.len()) > 0))
    same(zeroed.select(every(weight="w")), data[1:].select(every(weight="w")))
    same(table(zeroed, weight="w"), table(data[1:], weight="w"))


@given(predictions())
def test_scaling_all_weights_changes_nothing(data: pl.DataFrame) -> None:
    one, other = (table(data, weight=pl.col("w") * scale) for scale in (1, 2**-20))
    same(*(each.filter(~pl.col("metric").is_in(IN_WEIGHT_UNITS)) for each in (one, other)))


@given(predictions())
def test_grouped_equals_filtered(data: pl.DataFrame) -> None:
    groups = [data.filter(pl.col("g").eq_missing(g)) for g in data["g"].unique().sort(nulls_last=True)]
    grouped = data.group_by("g").agg(every()).sort("g", nulls_last=True).drop("g")
    same(grouped, pl.concat(group.select(every()) for group in groups))
    same(table(data, by="g").drop("g"), pl.concat(table(group) for group in groups))


@given(predictions())
def test_lazy_equals_eager(data: pl.DataFrame) -> None:
    same(data.lazy().select(every(weight="w")).collect(), data.select(every(weight="w")))
    lazy = table(data.lazy(), slices="g")
    same(lazy.collect(), table(data, slices="g"))
    assert lazy.collect_schema() == lazy.collect().schema


@given(predictions())
def test_expression_equals_table_and_every_null_has_a_note(data: pl.DataFrame) -> None:
    result = table(data, weight="w")
    same(
        data.select(every(weight="w")).unpivot(variable_name="metric", value_name="estimate"),
        result["metric", "estimate"],
    )
    assert result.filter(pl.any_horizontal(pl.col("estimate", "lower").is_null()))["note"].null_count() == 0
    estimate = pl.col("estimate")
    assert result.filter(
        (pl.col("lower") > estimate) | (pl.col("upper") < estimate) | (pl.col("lower") == pl.col("upper"))
    ).is_empty()


@given(predictions(min_size=4))
def test_windows_equal_their_rows(data: pl.DataFrame) -> None:
    data = data.with_columns(day=pl.lit(dt.date(2024, 1, 1)) + pl.duration(days=pl.int_range(pl.len())))
    for frame in (data, data.lazy()):
        rolling = frame.rolling("day", period="3d").agg(every(weight="w")).lazy().collect()
        same(rolling.tail(1).drop("day"), data.tail(3).select(every(weight="w")))
        dynamic = frame.group_by_dynamic("day", every="1w").agg(every()).lazy().collect()
        same(dynamic.head(1).drop("day"), data.head(7).select(every()))
        spread = frame.select(each.over("g") for each in every()).lazy().collect()
        same(spread.head(1), data.filter(pl.col("g").eq_missing(data["g"][0])).select(every()))


@given(predictions())
def test_every_row_of_a_sweep_reproduces(data: pl.DataFrame) -> None:
    data = data.with_columns(pl.col("s").cast(pl.Float32))
    for settings in ({"inclusive": True}, {"inclusive": False}, {"weight": "w", "inclusive": False}):
        evaluation = ff.evaluate(data, label="y", score="s", by="g", **settings)
        for g, threshold, *counts in evaluation.sweep(metrics=[]).drop("model").iter_rows():
            rows = data.filter(pl.col("g").eq_missing(g))
            assert list(rows.select(ff.confusion("y", "s", threshold=threshold, **settings)).item().values()) == counts
        at_given = evaluation.sweep([0.7], metrics=[])
        same(at_given, ff.evaluate(data, label="y", score="s", by="g", threshold=0.7, **settings).confusion())
