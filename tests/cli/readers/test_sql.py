"""--define and --where."""

import datetime

import polars as pl
import pytest

from tests.cli.command import refusal, rows, run
from tests.cli.readers.sample import AUC, SIX, P, Y, as_csv, auc, saved

FLAGS = "--label y --score p"
PENDING = as_csv() + b"pending,tbd\n"


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (
            as_csv(predicted=[1, 0, 0, 1, 1, 0], p=[0.9, 0.8, 0.6, 0.6, 0.7, 0.9]),
            "--define 'p = CASE WHEN predicted = 1 THEN p ELSE 1 - p END'",
        ),
        (as_csv(SIX.select("y", q=1 - pl.col("p"))), "--define 'half = Q / 2' --define 'p = 1 - 2 * half'"),
        (as_csv(SIX.select("p", line="y")), "--define 'y = line > 0'"),
        (as_csv(SIX.rename({"p": "p (new)"})), """--define '"p" = "p (new)"'"""),
        (as_csv().replace(b",", b";").replace(b".", b","), "--define 'p = p / 2'"),
        (as_csv(y=[str(y == 0) for y in Y]), "--define 'y = NOT y'"),
        (PENDING, """--where "y <> 'pending'" """),
        (PENDING, """--define 'p = p / 2' --where "y NOT IN ('pending')" """),
        (as_csv(), """--where "y <> 'pending' AND p > 0.05" """),
        (as_csv() + b"1,0.01\n0,0.99\n", "--define 'q = 100 * p' --where 'q > 9' --where '-p > -0.95'"),
        (as_csv(zip=["007"] * 6) + b"1,0.0,7\n", """--where "zip = '007'" """),
        (as_csv(region=["NA"] * 6) + b"1,0.0,EU\n", """--where "region <> 'EU'" """),
    ],
)
def test_the_six_rows_come_back(content, flags):
    assert auc("-", FLAGS, flags, stdin=content) == AUC


def test_rows_left_out_are_counted():
    outcome = run("metrics -", FLAGS, "--where 'age >= 18'", stdin=as_csv(age=[9, 18, 100, None, 40, 50]))
    assert "leaves out 2 of 6 rows. For 1 of them a value is missing." in outcome.err


def test_a_fault_keeps_its_line():
    assert "line 9: 'p' holds 'high'" in refusal(
        "metrics -", FLAGS, "--define 'g = 1' --by g", stdin=as_csv() + b"\n1,high\n"
    )
    assert (
        "line 9: 'p' holds 'x'"
        in run("metrics -", FLAGS, """--where "y <> 'pending'" """, stdin=PENDING + b"1,x\n").err
    )


def test_an_aggregate_spans_all_files(tmp_path):
    first = saved(tmp_path, as_csv(SIX[:2]))
    SIX[2:].write_parquet(second := tmp_path / "rest.parquet")
    table = rows("sweep", first, second, FLAGS, "--define 'p = p / MAX(p)' --where \"y <> '2'\"")
    assert [row["threshold"] for row in table[1:]] == pytest.approx(sorted((p / 0.9 for p in P), reverse=True))


def test_a_defined_group_keeps_its_codes_and_a_tally_takes_both_flags(tmp_path):
    flags = "--define 'g = zip' --by g --where 'p > 0.15' -o"
    assert run("tally -", FLAGS, flags, tmp_path / "t.parquet", stdin=as_csv(zip=["007", "7"] * 3)).code == 0
    table = rows("metrics", tmp_path / "t.parquet", "--metric recall")
    assert {row["g"]: row["rows"] for row in table} == {"007": 3, "7": 2}
    assert "leave out --where" in refusal("metrics", tmp_path / "t.parquet", "--where 'p > 0'")


def test_stored_dates_and_nan(tmp_path):
    day = datetime.date(2024, 1, 5)
    table = pl.DataFrame({"y": [*Y, 1], "p": [*P, 0.0], "x": [1.0] * 6 + [float("nan")], "day": day})
    table.write_parquet(path := tmp_path / "rows.parquet")
    assert "DATE '2024-01-31'" in refusal("metrics", path, FLAGS, """--where "day < '2024-01-31'" """)
    assert auc(path, FLAGS, """--where "day < DATE '2024-01-31' AND x > 0" """) == AUC


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--where 'age > 9.5'", "'age' is text"),
        ("--where 'age BETWEEN 1e0 AND 9.5'", "'age' is text"),
        ("--where 'age / 10 > 9'", "'age' is text"),
        ("--where 'age > 9'", "TRY_CAST(age AS DOUBLE)"),
        ("""--where "p > '0.5'" """, "cannot compare"),
        ("--where 'agee > 9'", "Did you mean 'age'?"),
        ("--where 'p >'", "is not an SQL expression"),
        ("--where 'p > 0.5 y'", "is not an SQL expression"),
        ("--where 'p IN (SELECT 1)'", "no SELECT"),
        ("--where 'p + 1'", "must be true or false"),
        ("--where 'p > 1'", "keeps none of the 6 rows"),
        ("--define 'p >= 1'", "takes a name and an expression"),
        ("--define 'p = CAST(age AS DOUBLE)'", "cannot be computed"),
    ],
)
def test_mistakes(flags, cause):
    assert cause in refusal("metrics -", FLAGS, flags, stdin=as_csv(age=["10", "9", "unknown", "8", "30", "40"]))


def test_a_filter_on_a_replaced_column_is_refused():
    flags = """--where "y <> 'pending'" --define "y = y = '1'" """
    assert "its own name" in refusal("metrics -", FLAGS, flags, stdin=PENDING)


@pytest.mark.parametrize(
    ("column", "flags"),
    [
        (pl.Series([0.0] * 6 + [1.0]), """--where "k <> '1'" """),
        (
            pl.Series(["high"] * 6 + ["low"], dtype=pl.Enum(["low", "mid", "high"])),
            """--where "k <> 'low' AND k >= 'mid'" """,
        ),
        (pl.Series([9, 2, 4, 6, 7, 1, 0], dtype=pl.UInt8), "--where 'k - 1 >= 0'"),
    ],
    ids=["floats as text", "ratings", "unsigned"],
)
def test_a_typed_column_compares_as_it_reads(column, flags, tmp_path):
    pl.concat([SIX, SIX[1]]).with_columns(k=column).write_parquet(path := tmp_path / "rows.parquet")
    assert rows("metrics", path, FLAGS, flags, "--metric roc_auc")[0]["rows"] == 6
