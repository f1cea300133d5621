"""Each list is in time's order, and must come back so from any other."""

import random
from datetime import date, timedelta

import polars as pl
import pytest

from fourfold.data.periods import periods

DAYS = [date(2025, 11, 24) + timedelta(days=9 * step) for step in range(12)]
MONTHS = [date(2025 + month // 12, month % 12 + 1, 1) for month in range(8, 18)]
DAY_FORMATS = ["%F", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]
DAY_FORMATS += ["%a %d %b %Y", "%G-W%V", "%GW%V", "%G%V", "W%V %G", "%F 00:00:00", "%m/%d/%Y 12:00 AM", "%d %b"]
MONTH_FORMATS = ["%Y-%m", "%Y%m", "%m/%Y", "%b %Y", "%B %Y", "%Y %b", "%b", "%B", "%b-%y", "%YM%m"]
ORDERED = [
    *([day.strftime(form) for day in DAYS] for form in DAY_FORMATS),
    *([month.strftime(form) for month in MONTHS] for form in MONTH_FORMATS),
    DAYS,
    ["W9", "W10", "W11"],
    ["week 2", " Week 10 ", "WEEK 11"],
    ["W51", "W52", "W1", "W2"],
    ["W50", "W51", "W2", "W3"],
    ["Oct", "Nov", "Dec", "Feb"],
    ["Mar", "Oct"],
    ["2025-W9", "2025-W10", "2026-W1"],
    [202551, 202552, 202601],
    [20259, 202510, 20261],
    ["-1", "2.5", "9", "10"],
    [-3, 9, 10],
    ["Jan", "Feb", "Apr", "May", "Jul", "Sept", "Oct", "Dec"],
    ["Q3 2025", "Q4 2025", "Q1 2026"],
    ["Q3'25", "Q4'25", "Q1'26"],
    ["FY25 Q4", "FY26 Q1", "FY26 Q2"],
    ["March 2nd, 2026", "March 11th, 2026", "April 1st, 2026"],
    ["2025-12-29/2026-01-04", "2026-01-05/2026-01-11"],
    ["2025-10-26T02:30:00+02:00", "2025-10-26T02:15:00+01:00"],
    ["1/13/2026 12:30 AM", "1/13/2026 9:00 AM", "1/13/2026 1:00 PM"],
    ["9:00", "10:00"],
    ["v1.9.0", "v1.10.0", "v2.0.0"],
    ["Q1 [20, 40.5)", "Q2 [40.5, 50]"],
    ["01/01/2026", "01/02/2026", "01/03/2026"],
]


@pytest.mark.parametrize("values", ORDERED, ids=lambda values: str(values[0]))
def test_periods_come_in_time_s_order(values):
    column = pl.Series(random.Random(0).sample([*values, *values, None], 2 * len(values) + 1))
    found = periods(column, "at")
    assert found.is_ordered
    assert found.values.to_list() == values
    assert found.places(column).to_list() == [None if each is None else values.index(each) for each in column]


def test_an_enum_keeps_its_own_order_and_a_categorical_is_text():
    assert periods(pl.Series(["a", "z"], dtype=pl.Enum(["z", "a"])), "at").values.to_list() == ["z", "a"]
    assert periods(pl.Series(["W10", "W9"], dtype=pl.Categorical), "at").values.to_list() == ["W9", "W10"]


def test_only_numbers_that_are_called_weeks_run_across_new_year():
    numbers = pl.Series([1, 2, 51, 52])
    assert periods(numbers, "iso_week").values.to_list() == [51, 52, 1, 2]
    assert periods(numbers, "batch").values.to_list() == [1, 2, 51, 52]


@pytest.mark.parametrize("values", [["01/02/2026", "02/01/2026"], ["03.04.26", "04.03.26", "05.03.26"]])
def test_day_and_month_are_not_guessed(values):
    found = periods(pl.Series(values), "day")
    assert found.is_ambiguous
    assert "never guessed" in str(found.obstacle)


@pytest.mark.parametrize(
    ("values", "odd"),
    [(["north", "south"], "north"), (["site 1", "site 2"], "site 1"), (["2026-01-01", "n/a"], "n/a"), (["", "W1"], "")],
)
def test_other_text_has_no_order(values, odd):
    found = periods(pl.Series(values), "at")
    assert not found.is_ordered
    assert not found.is_ambiguous
    assert f"holds {odd!r}" in str(found.obstacle)
