"""Models, groups and segments: their names, types and order."""

import math
from datetime import UTC, date, datetime, time

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.support import close, evaluate

Y, S = [1, 0, 1, 0, 1, 0], [0.9, 0.6, 0.4, 0.2, 0.7, 0.1]
ODD_NAMES = ["^a$", "*", "a.b", "", "group", "score", "label", "count", "mass", "weight", "by 0", "slice", "segment"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_serves_in_any_role(name):
    rows = pl.DataFrame({"y": Y, "s": S, "w": [1, 2, 3, 1, 1, 1], "g": list("aaabbb")})
    for column in rows.columns:
        y, s, w, g = (name if each == column else each for each in rows.columns)
        renamed = rows.rename({column: name})
        grouped = ff.evaluate(renamed, label=y, score=s, weight=w, by=g)
        assert grouped.confusion().rows() == [(s, "a", 0.5, 1, 2, 3, 0), (s, "b", 0.5, 1, 0, 0, 2)]
        assert renamed.select(ff.recall(y, s, weight=w)).item() == close(2 / 5)
    chosen = grouped.choose_threshold(maximize="f1")
    assert ff.evaluate(renamed, label=y, score=s, by=g, threshold=chosen).confusion()["tp"].to_list() == [2, 1]
    assert ff.evaluate(renamed, label=y, score=s, slices=g).confusion()["slice"].to_list() == ["overall", name, name]


@pytest.mark.parametrize(
    ("low", "high", "absent", "dtype", "texts"),
    [
        ("z", "a", None, pl.Enum(["z", "unused", "a"]), ["z", "a"]),
        ("a", "z", None, pl.Categorical(), ["a", "z"]),
        (date(2024, 2, 1), date(2024, 10, 1), None, pl.Date(), ["2024-02-01", "2024-10-01"]),
        (
            datetime(2024, 2, 1, tzinfo=UTC),
            datetime(2024, 2, 1, 0, 0, 0, 500, tzinfo=UTC),
            None,
            pl.Datetime("us", "UTC"),
            ["2024-02-01 00:00:00+00:00", "2024-02-01 00:00:00.000500+00:00"],
        ),
        (time(9, 30), time(9, 30, 0, 500_000), None, pl.Time(), ["09:30:00", "09:30:00.500"]),
        (False, True, None, pl.Boolean(), ["false", "true"]),
        (2, 10, None, pl.UInt8(), ["2", "10"]),
        (-0.0, 10.5, math.nan, pl.Float32(), ["0.0", "10.5"]),
    ],
)
def test_keys_keep_their_type_and_sort_by_value(low, high, absent, dtype, texts):
    columns = {"k": pl.Series([high, absent, low, None, high, high], dtype=dtype)}
    grouped = evaluate(Y, S, columns=columns, by="k").metrics("accuracy")
    assert grouped.schema["k"] == dtype
    assert grouped.select("k", "rows").rows() == [(low, 1), (high, 3), (None, 2)]
    sliced = evaluate(Y, S, columns=columns, slices="k").metrics("accuracy")
    assert sliced["segment"].to_list() == ["all", *texts, "(missing)"]


@pytest.mark.parametrize(
    ("columns", "slices", "shared"),
    [
        ({"a": [None, "(missing)"] * 3}, ["a"], r"'a' has different segments that all read '\(missing\)'"),
        ({"a": ["x × y", "x"] * 3, "b": ["z", "y × z"] * 3}, [("a", "b")], "'a × b' .* read 'x × y × z'"),
    ],
)
def test_segments_that_would_read_the_same_are_refused(columns, slices, shared):
    with pytest.raises(ff.InputError, match=shared):
        evaluate(Y, S, columns=columns, slices=slices).metrics()


def test_a_search_refuses_segments_that_would_read_the_same():
    with pytest.raises(ff.InputError, match="'a' has different segments"):
        evaluate(Y, S, columns={"a": [None, "(missing)"] * 3}).weak_slices("a")


def test_a_value_may_read_like_a_missing_one_when_none_is_missing():
    columns = {"a": ["x × y", "(missing)"] * 3, "fold": [1, 1, 1, 2, 2, 2]}
    table = evaluate(Y, S, columns=columns, by="fold", slices="a").confusion()
    assert table["segment"].to_list() == ["all", "(missing)", "x × y"] * 2


def test_rows_come_by_model_then_group_then_slice_then_segment():
    rows = {"y": Y, "s": S, "fold": [2, 2, 2, 1, 1, 1], "z": list("babbbb"), "a": [1] * 6}
    ev = ff.evaluate(rows, label="y", score={"new": "s", "best": "s"}, by="fold", slices=["z", ("a", "z")])
    segments = [
        *[(1, "overall", "all"), (1, "z", "b"), (1, "a × z", "1 × b")],
        *[(2, "overall", "all"), (2, "z", "a"), (2, "z", "b"), (2, "a × z", "1 × a"), (2, "a × z", "1 × b")],
    ]
    assert ev.metrics(["recall", "brier"])[:, :5].rows() == [
        (model, *keys, metric) for model in ("new", "best") for keys in segments for metric in ("recall", "brier")
    ]


@pytest.mark.parametrize("name", ["model", "metric", "rows", "segment"])
def test_a_group_named_like_a_result_column_is_refused(name):
    with pytest.raises(ff.InputError, match=f"alias\\('{name}_group'\\)"):
        evaluate(Y, S, columns={name: Y}, by=name, slices="y").metrics()


@pytest.mark.parametrize("name", ["model", "slice", "segment", "threshold", "tp", "by 0", "^a$", "*"])
def test_a_metric_cannot_take_the_place_of_another_column(name):
    ev = evaluate(Y, S, by="y", slices="y")
    with pytest.raises(ff.InputError, match="alias"):
        ev.sweep(metrics=ff.f1.alias(name))
    with pytest.raises(ff.InputError, match="alias"):
        ev.choose_threshold(maximize=ff.f1.alias(name))


def test_long_data_equals_wide_data_when_rows_are_dropped():
    # The ids start again in each fold, so a gap in one fold must cost the other nothing.
    wide = pl.DataFrame(
        {"y": Y, "a": S, "b": [0.8, None, 0.6, 0.7, 0.2, 0.3], "fold": [1, 1, 1, 2, 2, 2], "id": [0, 1, 2] * 2}
    )
    long = wide.unpivot(["a", "b"], index=["y", "fold", "id"]).sample(fraction=1, shuffle=True, seed=0)
    shared = {"label": "y", "by": "fold", "missing": "drop"}
    table = ff.evaluate(long, score="value", model="variable", row_id="id", **shared).metrics()
    assert table.filter(metric="brier")["rows"].to_list() == [2, 3, 2, 3]
    assert_frame_equal(table, ff.evaluate(wide, score=["a", "b"], **shared).metrics())


def test_numbered_models_can_be_named_by_their_number():
    columns = {"version": [10, 10, 10, 2, 2, 2], "id": [0, 1, 2] * 2}
    ev = evaluate([1, 0, 1] * 2, S, columns=columns, model="version", row_id="id", threshold={2: 0.15, 10: 0.3})
    assert ev.confusion().select("model", "tp").rows() == [("2", 1), ("10", 2)]
    assert ev.compare("recall", reference=10)["difference"].item() == -0.5


def test_pandas_periods_in_a_parquet_file_keep_their_names(tmp_path):
    months = pd.PeriodIndex(["2024-02", "2024-01", None], freq="M")
    pd.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.2, 0.4], "m": months}).to_parquet(path := tmp_path / "rows.parquet")
    table = ff.evaluate(pl.scan_parquet(path), label="y", score="p", by="m", slices="m").confusion().collect()
    assert table.filter(slice="m")["m", "segment"].rows() == [("2024-01",) * 2, ("2024-02",) * 2, (None, "(missing)")]
