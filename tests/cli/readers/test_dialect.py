"""The arithmetic of --define, --where and --reference, against DuckDB."""

import datetime as dt
import math
import random

import duckdb
import polars as pl
import pytest

from fourfold.cli.readers import Columns, definition, scan_table
from tests.cli.command import refusal, rows, run
from tests.cli.readers.sample import SIX, as_csv, saved

FLAGS = "--label y --score p"
NUMBERS = pl.DataFrame(
    {
        "a": [7, -7, 0, 70, 1, 1000, 19999, None],
        "b": [2, 2, 0, 100, 0, 3, 20000, 5],
        "x": [0.5, 2.5, 0.0, -1.0, 0.7, 0.4924863031683635, -0.125, None],
        "g": list("aabbbcde"),
    }
)


def computed(path, sql: str) -> list:
    table = scan_table(
        [str(path)], Columns(label=None, scores=(), features=("r",)), definitions=[definition(f"r = {sql}")]
    )
    return table.collect()["r"].to_list()


def in_duckdb(table: pl.DataFrame, sql: str) -> list:
    query = f"SELECT CAST(({sql}\n) AS DOUBLE) FROM numbered ORDER BY line"
    with duckdb.connect() as connection:
        found = connection.register("numbered", table.with_row_index("line")).sql(query).fetchall()
    return [None if value is None or math.isnan(value) else value for (value,) in found]


def nearly(values: list) -> list:
    return [None if value is None else pytest.approx(value, rel=1e-14) for value in values]


@pytest.fixture(params=["csv", "parquet"])
def path(request, tmp_path):
    getattr(NUMBERS, f"write_{request.param}")(tmp_path / "numbers")
    return tmp_path / "numbers"


EXACT = """
    a / b; a / 100; a / 100.0; 1.0 / a; x / 0; 3 * a / 10 / 7; a / (b + 1) * 2; - -a / -10; a / 100 > 0.7; 7 / 10
    a * 0.01; a * 0.1 > 0.7; 0.1 + 0.2; a * 1e-2; 1 - x - x; x >= 0.4924863031683635; x = 0.7; CAST(a AS NUMERIC) / 3
    a % 3; x % 2; a // 2; MOD(a + 1, 1 + 2); a::DOUBLE / 10; CAST(FLOOR(x) AS INT); b * b * b - a
    POWER(a, -1); POW(b, 2); SQRT(x); ABS(x) / 10; FLOOR(LOG10(b + 997)); LOG10(1000); LOG(2, 8); LOG2(0.125)
    ROUND(x); ROUND(x, 2); ROUND(x * 0.25, 2); ROUND(a / 2); ROUND(a * 0.05, 1); ROUND(b * 0.25)
    CASE WHEN a > 0 THEN a / 100 ELSE 0.5 END; CASE WHEN b = 100 THEN a / b END; CASE g WHEN 'b' THEN -x END
    a / 100 IN (0.7, 0.07); a IN (-7, 3 + 4); x IN (0.5e0, -1); a / 100 BETWEEN -0.07 AND 0.7; NOT -x > 0
    a / MAX(b) OVER (); a / SUM(b) OVER (PARTITION BY g); SUM(a > 0) OVER () - 10; -SUM(a > 0) OVER ()
    RANK() OVER (ORDER BY b / 10 DESC); COUNT(*) OVER (PARTITION BY g) / 10; a / 2 /* half */ + 1 -- of it
"""
CLOSE = "LOG(2, x); LOG(b + 2, a); LOG10(x); LN(x); POW(a, 40); 1 / (1 + EXP(-(0.1 + 0.001 * a - x / 3)))"


def each_of(expressions: str) -> list[str]:
    return [sql.strip() for line in expressions.strip().splitlines() for sql in line.split(";")]


@pytest.mark.parametrize("sql", each_of(EXACT))
def test_every_digit_agrees(path, sql):
    # A constant needs a column beside it, for the files to be read at all.
    assert computed(path, f"CASE WHEN g IS NOT NULL THEN {sql}\nEND") == in_duckdb(NUMBERS, sql)


@pytest.mark.parametrize("sql", each_of(CLOSE))
def test_functions_agree(path, sql):
    assert computed(path, sql) == nearly(in_duckdb(NUMBERS, sql))


def test_random_arithmetic_agrees(tmp_path):
    draw = random.Random(0)

    def term(depth: int) -> str:
        if not depth:
            return draw.choice(["a", "b", "x", "-x", "3", "10", "0.1", "2.5", "1e-1"])
        sql = f"{term(depth - 1)} {draw.choice('+-*//')} {term(draw.randrange(depth))}"
        return draw.choice([sql, f"({sql})", f"ABS({sql})"])

    NUMBERS.write_parquet(path := tmp_path / "numbers")
    for sql in (f"x * 0 + ({term(3)})" for _ in range(60)):
        assert computed(path, sql) == nearly(in_duckdb(NUMBERS, sql)), sql


@pytest.mark.parametrize("digits", [0, 1, 2, 3])
def test_rounding_agrees_at_every_half(tmp_path, digits):
    table = pl.DataFrame({"x": [step / 2000 for step in range(-6000, 6000)]})
    table.write_parquet(path := tmp_path / "halves")
    assert computed(path, f"ROUND(x, {digits})") == in_duckdb(table, f"ROUND(x, {digits})")


def test_a_long_sum_and_a_deep_polynomial(path):
    polynomial = "1"
    for _ in range(15):
        polynomial = f"(1 + x * {polynomial})"
    for sql in (" + ".join(["a"] * 100), polynomial):
        assert computed(path, sql) == in_duckdb(NUMBERS, sql)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("a / b > 0.5", [True, False, None, True, True, True, True, None]),
        ("NOT (a / b <= 0.5)", [True, False, None, True, True, True, True, None]),
        ("SQRT(x) > 1", [False, True, False, None, False, False, None, None]),
        ("(a / b) IS NULL", [False, False, True, False, False, False, False, True]),
        ("COALESCE(b / b, 9)", [1, 1, 9, 1, 9, 1, 1, 1]),
        ("AVG(b / b)", [1] * 8),
    ],
)
def test_nan_is_missing(path, sql, expected):
    assert computed(path, sql) == expected


@pytest.mark.parametrize("height", [1, 2, 20_000])
def test_quotients_are_exact_at_any_size(tmp_path, height):
    ranks = range(70, 70 + height)
    path = saved(tmp_path, as_csv(pl.DataFrame({"rank": ranks})))
    assert computed(path, "1.0/rank") == [1 / rank for rank in ranks]
    assert computed(path, "rank/100") == [rank / 100 for rank in ranks]


def test_a_percentage_does_not_exceed_its_threshold():
    flags = "--define 'p = pct/100' --threshold 0.7 --no-inclusive --metric flag_rate"
    assert rows("metrics -", FLAGS, flags, stdin=b"y,pct\n1,70\n0,71\n")[0]["estimate"] == 0.5


def test_single_precision_is_read_as_it_is_written(tmp_path):
    schema = {"x": pl.Float32, "v": pl.List(pl.Float32)}
    pl.DataFrame({"x": [0.7, 1e-9], "v": [[0.7], [1e-9]]}, schema).write_parquet(path := tmp_path / "narrow")
    assert computed(path, "1 - x") == computed(path, "1 - v[1]") == [1 - 0.7, 1 - 1e-9]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("end - start", 2),
        ("CASE WHEN end > 1 THEN end END", 3),
        ("CASE WHEN start IS NOT NULL THEN end IN (3, 4) END", True),
        ("date / item# + start", 2.5),
        ("s = '2026-01-01 -- 1/2'", True),
        ("SUBSTRING(s FROM 1 FOR end + 1) || '-' || -start", "2026--1"),
        ("EXTRACT(DAY FROM DATE(LEFT(s, 10)) + INTERVAL 1 DAY) / 4", 0.5),
    ],
)
def test_other_words_and_text_pass_through(tmp_path, sql, expected):
    path = saved(tmp_path, "start,end,date,item#,s\n1,3,6,4,2026-01-01 -- 1/2\n")
    assert computed(path, sql) == [expected]


def test_a_case_guards_its_branches(tmp_path):
    path = saved(tmp_path, "s\n70\nunknown\n")
    assert computed(path, "CASE WHEN s <> 'unknown' THEN CAST(s AS DOUBLE) / 100 END") == [0.7, None]
    assert computed(path, "CASE WHEN s <> 'unknown' THEN CAST(CAST(s AS DOUBLE) AS INT) END") == [70, None]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("LOG(p)", "Write LN(x) or LOG10(x)"),
        ("p // 0.1", "Write FLOOR(a / b)"),
        ("CAST(p * 5 AS INT)", "Put ROUND(), FLOOR() or TRUNC()"),
        ("p::BIGINT", "Put ROUND(), FLOOR() or TRUNC()"),
        ("y * 4000000000 * 4000000000", "too large"),
        ("CAST(DATE '2026-01-01' AS INT) + p", "EXTRACT(EPOCH"),
    ],
)
def test_what_cannot_agree_is_refused(sql, cause):
    assert cause in refusal("metrics - --label y --score q --define", f'"q = {sql}"', stdin=as_csv())


DAYS = SIX.with_columns(day=pl.Series([dt.date(2025, 12, 31)] * 2 + [dt.date(2026, 1, day) for day in (1, 1, 2, 2)]))


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("us", "UTC")], ids=str)
@pytest.mark.parametrize("kind", ["parquet", "ipc", "csv", "ndjson", "excel"])
def test_a_date_without_quotes_is_refused_and_the_fix_runs(tmp_path, kind, dtype):
    table = DAYS.cast({"day": pl.Datetime if kind == "excel" and dtype != pl.Date else dtype})
    getattr(table, f"write_{kind}")(path := tmp_path / "days.xlsx")
    for written in ("2026-01-01", "2026/1/1"):
        assert "Write DATE '2026-01-01'." in refusal("metrics", path, FLAGS, f"--where 'day >= {written}'")
    for fix in ("day >= DATE '2026-01-01'", "DATE '2026-01-01' <= day"):
        assert rows("metrics", path, FLAGS, f'--where "{fix}" --metric recall')[0]["rows"] == 4


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime])
@pytest.mark.parametrize(
    ("sql", "fix"),
    [
        *((sql, "DATE '2024-01-31'") for sql in each_of("day >= 2026; day > 1/1/2026; y < day; day NOT IN (20260101)")),
        ("p > 0 AND day BETWEEN 2025 AND 30000", "DATE '2024-01-31'"),
        ("day - DATE '2025-12-01' > 31", "INTERVAL '3 days'"),
    ],
)
def test_a_date_is_not_compared_with_a_number(tmp_path, dtype, sql, fix):
    DAYS.cast({"day": dtype}).write_parquet(path := tmp_path / "days")
    assert fix in refusal("metrics", path, FLAGS, f'--where "{sql}"')
    assert rows("metrics", path, FLAGS, """--where "day - DATE '2025-12-01' > INTERVAL '31 days'" """)[0]["rows"] == 2


@pytest.mark.parametrize("command", ["drift", "explain --metric recall --slice y"])
def test_a_reference_is_the_same_sql(tmp_path, command):
    DAYS.with_columns(pct=pl.Series([70, 70, 80, 80, 90, 90])).write_parquet(path := tmp_path / "days")
    by_pct = command, path, FLAGS, "--by pct --reference"
    assert rows(*by_pct, "'pct/100 <= 0.7'") == rows(*by_pct, "'pct = 70'")
    for sql in ("day < 2026-01-01", "day > 2026"):
        outcome = run(command, path, FLAGS, f"--by day --reference '{sql}'")
        assert (outcome.code, "DATE '202" in outcome.err, outcome.err.count("\n")) == (2, True, 1), outcome.err
