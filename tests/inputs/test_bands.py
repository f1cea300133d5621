"""Bands of a continuous column."""

import math

import polars as pl
import pytest

import fourfold as ff
from tests.support import evaluate


def banded(values, bins, dtype=pl.Float64):
    return pl.LazyFrame({"x": pl.Series(values, dtype=dtype)}).select(ff.bands("x", bins)).collect()["x"].to_list()


def test_given_edges_are_printed_exactly_and_closed_on_the_left():
    assert banded([0.1, 0.123456, 1000.4, 1000.5, None, math.nan], [0.123456, 1000.5]) == [
        *["< 0.123456", "[0.123456, 1000.5)", "[0.123456, 1000.5)", "≥ 1000.5"],
        *[None, None],
    ]
    assert banded([0.7], [0.7], pl.Float32) == ["≥ 0.7"]
    assert banded([2, 3], [-math.inf, 2.5], pl.Int8) == ["< 2.5", "≥ 2.5"]


def test_quantile_bands_keep_ties_together():
    assert banded([1, 2, 2, 2, 2, 3, None], 3) == ["Q1 [1, 2)", *["Q2 [2, 3]"] * 5, None]
    assert banded([None, None], 3) == [None, None]


@pytest.mark.parametrize("bins", [12, list(range(10, 120, 10))])
def test_segments_come_in_the_order_of_the_values(bins):
    ages = list(range(120))[::-1]
    ev = evaluate([1] * 120, [age / 1000 for age in ages], columns={"age": ages}, slices=ff.bands("age", bins))
    table = ev.metrics("brier").slice(1)
    assert table["rows"].to_list() == [10] * 12
    assert table["estimate"].is_sorted(descending=True)


@pytest.mark.parametrize("bins", [0, 2.5, [], [3, 1], [1, 1], ["a"], [math.inf], [math.nan]])
def test_bad_bins_are_refused(bins):
    with pytest.raises(ff.InputError, match="bins"):
        banded([1], bins)


def test_text_cannot_be_banded():
    with pytest.raises(ff.InputError, match="Only numbers"):
        banded(["1"], 2, pl.String)


@pytest.mark.parametrize(
    ("period", "starts"),
    [("1w", ["2023-12-25", "2024-01-01", "2024-09-30"]), ("1mo", ["2023-12-01", "2024-01-01", "2024-10-01"])],
)
def test_calendar_periods_come_in_order(period, starts):
    # Late on New Year's Eve in New York, it is already Monday in UTC.
    times = pl.Series(["2024-10-02 09:00", "2023-12-31 23:30", "2024-01-01 00:00"]).str.to_datetime()
    for day in (times, times.dt.date(), times.dt.replace_time_zone("America/New_York")):
        rows = pl.LazyFrame({"y": [1, 0, 1], "p": [0.9, 0.2, 0.4], "day": day})
        table = ff.evaluate(rows, label="y", score="p", by=ff.bands("day", period)).confusion().collect()
        assert table.select(pl.col("day").cast(pl.String), "tp").rows() == list(zip(starts, [0, 0, 1], strict=True))


@pytest.mark.parametrize(("period", "message"), [("1m", "A month is 1mo"), ("0d", "such as"), ("week", "such as")])
def test_a_period_that_cannot_be_meant_is_refused(period, message):
    with pytest.raises(ff.InputError, match=message):
        pl.select(day=pl.date(2024, 1, 1)).select(ff.bands("day", period))
