"""Columns that --bands cuts into calendar periods."""

from datetime import date, datetime

import pytest

from fourfold.cli.readers import Columns, definition, scan_table
from tests.cli.command import refusal, rows
from tests.cli.readers.sample import as_csv, saved

FLAGS = "- --label y --score p --bands day=1w"


def days_read(tmp_path, days: list[str], *definitions: str) -> list:
    path = saved(tmp_path, "y,p,day\n" + "".join(f"1,0.5,{day}\n" for day in days))
    columns = Columns(label="y", scores=("p",), dated=("day",))
    return scan_table([str(path)], columns, definitions=list(map(definition, definitions))).collect()["day"].to_list()


def test_dates_and_times_as_written(tmp_path):
    assert days_read(tmp_path, ["2024-01-05", "2024/2/1", "NA"]) == [date(2024, 1, 5), date(2024, 2, 1), None]
    assert days_read(tmp_path, ["2024-01-05", "2024-01-05 9:30", "2024-01-07T23:59:01.5-05:00"]) == [
        datetime(2024, 1, 5),
        datetime(2024, 1, 5, 9, 30),
        datetime(2024, 1, 7, 23, 59, 1, 500_000),
    ]


@pytest.mark.parametrize("day", ["2024-02-30", "20240105", "Jan 5", "2024-01-05 9:30 PM"])
def test_other_text_is_refused(day):
    message = refusal("metrics", FLAGS, stdin=f"y,p,day\n1,0.5,2024-01-01\n1,0.5,{day}\n".encode())
    assert f"line 3: 'day' holds '{day}', which is not a date" in message


@pytest.mark.parametrize("day", ["01/02/2024", "1.2.24", "01-02-2024 09:30"])
def test_day_and_month_are_not_guessed_and_both_fixes_work(tmp_path, day):
    message = refusal("metrics", FLAGS, stdin=f"y,p,day\n1,0.5,{day}\n".encode())
    day_first, month_first = message.split('"')[1::2]
    assert days_read(tmp_path, [day], day_first) == [date(2024, 2, 1)]
    assert days_read(tmp_path, [day], month_first) == [date(2024, 1, 2)]


def test_weeks_in_order():
    # 1 January 2024 was a Monday.
    content = as_csv(day=["2024-01-08", "2024-01-07", "2023-12-31", "2024-01-01", "2024-01-14", "2024-01-10"])
    table = rows("metrics", FLAGS, "--by day --metric recall", stdin=content)
    assert [(row["day"], row["rows"]) for row in table] == [("2023-12-25", 1), ("2024-01-01", 2), ("2024-01-08", 3)]
