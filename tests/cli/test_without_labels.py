"""Labels that are late, partial or absent."""

import polars as pl
import pytest

from tests.cli.command import refusal, rows, run
from tests.cli.test_tables import same
from tests.production.stream import evaluate, weeks
from tests.support import close

ROWS = weeks(4, rows=300).with_row_index("id")
LATE = ROWS.with_columns(y=pl.when(pl.col("week") < 4).then("y"))
BARE, PARTIAL = ROWS.drop("y").write_csv().encode(), LATE.write_csv().encode()


def test_the_flag_rate_needs_no_label():
    (row,) = rows("metrics - --score s", stdin=BARE)
    assert (row["metric"], row["estimate"]) == ("flag_rate", close((ROWS["s"] >= 0.5).mean()))


@pytest.mark.parametrize(
    ("flags", "content"), [("", BARE), ("--label y", PARTIAL), ("--label y --missing drop", PARTIAL)], ids=range(3)
)
def test_drift_counts_every_row(flags, content):
    outcome = run("drift - --score s --by week", flags, stdin=content)
    assert (outcome.out, outcome.err) == (run("drift - --score s --by week", stdin=ROWS.write_csv().encode()).out, "")
    assert outcome.out.count("(score)") == 3


@pytest.mark.parametrize(
    "line", ["metrics --metric recall", "check --require 'recall > 0.1'", "calibration", "metrics --missing estimate"]
)
def test_what_needs_a_label_asks_for_the_flag(line):
    assert "--label" in refusal(line, "- --score s", stdin=BARE)


def test_estimates_are_python_s():
    assert "or --missing estimate" in refusal("metrics - --label y --score s", stdin=PARTIAL)
    printed = rows("metrics - --label y --score s --by week --missing estimate", stdin=PARTIAL)
    same(printed, evaluate(LATE, missing="estimate").metrics())


def test_a_table_without_notes_still_states_the_assumption():
    assert "Estimates assume" in run("top-k - --label y --score s --missing estimate --k 9", stdin=PARTIAL).err


def test_the_newest_file_may_have_no_label_yet(tmp_path):
    for (is_new,), part in ROWS.drop("y").group_by(pl.col("week") == 4):
        part.write_csv(tmp_path / f"{is_new}.csv")
    LATE.select("id", "y").drop_nulls().write_csv(tmp_path / "labels.csv")
    files = tmp_path / "False.csv", tmp_path / "True.csv", "--join", tmp_path / "labels.csv"
    printed = rows("metrics", *files, "--on id --label y --score s --by week --missing estimate")
    same(printed, evaluate(LATE, missing="estimate").metrics())


@pytest.mark.parametrize(("rule", "code"), [("recall >= 0.1", 3), ("recall >= 0.99", 1)])
def test_a_period_without_labels_does_not_pass_the_gate(rule, code):
    assert run(f"check - --label y --score s --by week --missing drop --require '{rule}'", stdin=PARTIAL).code == code
