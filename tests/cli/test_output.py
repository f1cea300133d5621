"""What is printed or written, and what becomes of users' own text in it."""

import csv
import datetime
import io
import json
import re

import polars as pl
import pytest

from fourfold.cli.wording import COMMAND
from fourfold.errors import say
from tests.cli.command import SPAM, refusal, rows, run

STDIN = "- --label y --score p"
CLEAN = "y,p\n1,0.9\n0,0.8\n1,0.4\n0,0.1\n"


def grouped(*groups: str, header: str = "g") -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([("y", "p", header), *((1, 0.9, group) for group in groups)])
    return text.getvalue().encode()


def test_a_table_is_aligned_and_keeps_thresholds_whole():
    text = b"y,p,g\n1,0.123456789,\xe6\x9d\xb1\xe4\xba\xac\n0,0.5,Oslo\n"
    assert run("sweep", STDIN, "--by g --metric precision", stdin=text).out.splitlines() == [
        "model  g       threshold  tp  fp  fn  tn  precision",
        "p      Oslo          inf   0   0   0   1          –",
        "p      Oslo          0.5   0   1   0   0      0.000",
        "p      東京          inf   0   0   1   0          –",
        "p      東京  0.123456789   1   0   0   0      1.000",
    ]


def test_notes_are_footnotes():
    flags = "--metric precision --threshold 0.95"
    (row,) = rows("metrics", STDIN, flags, stdin=CLEAN.encode())
    _, line, _, footnote = run("metrics", STDIN, flags, stdin=CLEAN.encode()).out.splitlines()
    assert line.endswith("[1]")
    assert footnote == f"[1] {row['note']}"


def test_a_small_number_does_not_read_as_zero():
    assert "0.0000040" in run("metrics", STDIN, "--metric brier", stdin=b"y,p\n0,0.002\n").out


def test_csv_and_json_hold_every_digit():
    text = b"y,p\n1,0.30000000000000004\n1,0.3\n1,0.3\n"
    assert run("sweep", STDIN, "--metric precision --metric recall --format csv", stdin=text).out.splitlines() == [
        "model,threshold,tp,fp,fn,tn,precision,recall",
        "p,inf,0,0,3,0,,0.0",
        f"p,0.30000000000000004,1,0,2,0,1.0,{1 / 3}",
        "p,0.3,3,0,0,0,1.0,1.0",
    ]
    printed = run("sweep", STDIN, "--metric precision --format json", stdin=text).out
    first, second, _ = json.loads(printed, parse_constant=pytest.fail)
    assert first == {"model": "p", "threshold": "Infinity", "tp": 0, "fp": 0, "fn": 3, "tn": 0, "precision": None}
    assert second["threshold"] == 0.30000000000000004


def test_one_long_value_does_not_widen_every_row():
    text = grouped("a" * 100_000 + "z", "b")
    lines = run("sweep", STDIN, "--slice g --metric recall", stdin=text).out.splitlines()
    assert max(map(len, lines)) < 200
    assert any("aaa…" in line and "aaz" in line for line in lines)
    assert rows("sweep", STDIN, "--by g", stdin=text)[0]["g"] == "a" * 100_000 + "z"


@pytest.mark.parametrize("table_format", ["table", "csv", "json"])
@pytest.mark.parametrize(
    ("key", "shown"),
    [
        (pl.Series([datetime.timedelta(hours=36), None]), "1 day, 12:00:00"),
        (pl.Series([0.1, None], dtype=pl.Float32), "0.1"),
    ],
)
def test_keys_of_other_types(tmp_path, key, shown, table_format):
    pl.DataFrame({"y": [1, 0], "p": 0.75, "g": key}).write_parquet(path := tmp_path / "rows.parquet")
    outcome = run("sweep", path, "--label y --score p --by g --metric recall --format", table_format)
    assert re.search(rf'[ ,"]{re.escape(shown)}[ ,"]', outcome.out)


def test_csv_turns_no_text_into_a_formula():
    formulas = ["+A1", "-1+2", "=1+1", "@SUM(A1)"]
    text = grouped(*formulas, "-1.5", "a=b", header="=g")
    printed = run("metrics", STDIN, "--by =g --metric recall --format csv", stdin=text).out
    found = [row["'=g"] for row in csv.DictReader(io.StringIO(printed))]
    assert sorted(found) == sorted([*(f"'{formula}" for formula in formulas), "-1.5", "a=b"])
    assert {row["=g"] for row in rows("metrics", STDIN, "--by =g", stdin=text)} >= set(formulas)


def test_markup_and_control_characters_stay_text():
    text = grouped("[bold]a[/x] :smile:", "\x1b[31mb\nc")
    printed = run("metrics", STDIN, "--slice g --metric recall", stdin=text).out
    assert "[bold]a[/x] :smile:" in printed
    assert "␛[31mb␊c" in printed
    assert r"'[/x]\x1b[2J'" in refusal("metrics", STDIN, stdin=b"y,p\n1,0.5\n1,[/x]\x1b[2J\n")


@pytest.mark.parametrize(
    ("library", "command"),
    [
        (say('pass {scale="raw"}.'), "pass --scale raw."),
        (say("name it with {`positive=`}."), "name it with --positive."),
        (say("Lower {name:option}, or {`k`}.", name="min_rows"), "Lower --min-rows, or `k`."),
        (say("Pass {confident=True}."), "Pass --confident."),
        (
            say("{fix}", fix=say("Band it with {`ff.bands`}, or use {`slices`}.")),
            "Band it with --bands, or use --slice.",
        ),
        (say("Model {name}.", name='{scale="raw"} `by`'), 'Model {scale="raw"} `by`.'),
        (say("Use ff.fbeta.").otherwise(command="Use fbeta."), "Use fbeta."),
        ("Plain text keeps its {braces} and `by`.", "Plain text keeps its {braces} and `by`."),
    ],
)
def test_messages_name_flags(library, command):
    assert COMMAND.of(library) == command


def test_a_column_named_like_an_argument_is_not_reworded():
    message = refusal("metrics - --label y --score missing=1", stdin=b"y,missing=1\n1,3\n")
    assert "'missing=1'" in message
    assert "--scale raw" in message


def test_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").write_text("the last one")
    outcome = run("report", *SPAM, "--title 'Spam <filter>' --require 'recall >= 0.9'")
    assert (outcome.code, outcome.out, outcome.err) == (0, "", "Wrote report.html\n")
    page = re.sub(r"(?s)<script.*?</script>", "", (tmp_path / "report.html").read_text("utf-8"))
    assert "Spam &lt;filter&gt;" in page
    assert "0.823" in page


@pytest.mark.parametrize("link", ["the same name", "symlink_to", "hardlink_to"])
def test_the_input_is_never_overwritten(tmp_path, link):
    source = output = tmp_path / "data.html"
    source.write_text(CLEAN)
    if link != "the same name":
        output = tmp_path / "report.html"
        getattr(output, link)(source)
    assert "is an input" in refusal("report", source, "--label y --score p -o", output)
    assert source.read_text() == CLEAN


@pytest.mark.parametrize(
    ("name", "cause"),
    [("other.csv", "only a .html file is replaced"), ("gone/a.html", "there is no folder"), (".", "is a folder")],
)
def test_a_bad_destination_is_refused_before_reading(tmp_path, name, cause):
    (tmp_path / "other.csv").write_text(CLEAN)
    assert cause in refusal("report", STDIN, "-o", tmp_path / name)
    assert (tmp_path / "other.csv").read_text() == CLEAN


def test_bad_input_leaves_the_last_report(tmp_path):
    output = tmp_path / "report.html"
    output.write_text("the last one")
    assert "--scale raw" in refusal("report", STDIN, "-o", output, stdin=b"y,p\n1,3\n0,2\n")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the last one"]
