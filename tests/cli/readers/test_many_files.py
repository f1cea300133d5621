"""--file-column, and patterns that the shell has not expanded."""

from pathlib import Path

import polars as pl
import pytest

from tests.cli.command import refusal, rows, run
from tests.cli.readers.sample import AUC, SIX, as_csv, auc, saved

FLAGS = "--label y --score p"


@pytest.fixture(autouse=True)
def days(tmp_path, monkeypatch):
    """The first four rows have an AUC of 3/4, and the other two of 1."""
    monkeypatch.chdir(tmp_path)
    for name, part in {"day1": SIX[:4], "day2": SIX[4:]}.items():
        saved(tmp_path, as_csv(part), f"{name}.csv")
        part.write_parquet(f"parts/{name}/0.parquet", mkdir=True)


def aucs(key: str, *parts: str, stdin: bytes = b"") -> dict:
    return {row[key]: row["estimate"] for row in rows("metrics", *parts, FLAGS, "--metric roc_auc", stdin=stdin)}


def test_a_file_for_each_day_model_or_fold():
    files, each = "day1.csv day2.csv --file-column f", {"day1.csv": 0.75, "day2.csv": 1}
    assert aucs("f", files, "--by f") == aucs("model", files, "--model f") == each
    assert auc(files, FLAGS, "--fold f") == 0.875
    assert auc(files, FLAGS) == AUC
    assert aucs("f", "day1.csv - --file-column f --by f", stdin=as_csv(SIX[4:])) == {"day1.csv": 0.75, "-": 1}


@pytest.mark.parametrize("folder", ["parts", "parts/", "./parts"])
def test_each_file_of_a_folder_has_its_own_path(folder):
    found = aucs("f", folder, "day1.csv --file-column f --by f")
    assert found == {"parts/day1/0.parquet": 0.75, "parts/day2/0.parquet": 1, "day1.csv": 0.75}


def test_sql_can_use_the_path():
    flags = """day1.csv day2.csv --file-column f --define "day = SUBSTR(f, 4, 1)" --by day"""
    assert aucs("day", flags) == {1: 0.75, 2: 1}
    for name, label in {"ill": 1, "well": 0}.items():
        SIX.filter(y=label).select("p").write_csv(f"{name}.csv")
    assert auc("""ill.csv well.csv --file-column f --define "y = f = 'ill.csv'" """, FLAGS) == AUC


def test_the_path_is_that_of_the_predictions():
    table = SIX.with_row_index("id").with_columns(f=pl.lit("stored"))
    table.select("id", "p", "f").write_csv("scores.csv")
    table.select("id", "y").write_csv("labels.csv")
    assert aucs("f", "scores.csv --join labels.csv --on id --file-column f --by f") == {"scores.csv": AUC}


@pytest.mark.parametrize("pattern", ["day*.csv", "day?.csv", "day[12].csv", "parts/**/*.parquet", "parts/day*"])
def test_a_pattern_is_expanded(pattern):
    assert auc(pattern, FLAGS) == auc(Path.cwd() / pattern, FLAGS) == AUC


def test_a_file_whose_name_looks_like_a_pattern_is_that_file():
    saved(Path.cwd(), as_csv(), "day[1].csv")
    assert auc("day[1].csv", FLAGS) == AUC


def test_a_pattern_is_checked_as_its_files_would_be():
    assert "Cannot read 'week*.csv'" in refusal("metrics week*.csv", FLAGS)
    assert "count twice" in refusal("metrics day*.csv day1.csv", FLAGS)
    saved(Path.cwd(), as_csv(), "day3.md")
    assert "is an input" in refusal("report day* -o day3.md", FLAGS)


def test_a_pattern_of_tallies():
    for day in (1, 2):
        assert run(f"tally day{day}*.csv", FLAGS, f"-o tally{day}.parquet").code == 0
    assert auc("tally*.parquet") == AUC
