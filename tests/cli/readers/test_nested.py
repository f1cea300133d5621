"""Fields and entries inside cells: `out.p` and `ll[2][1]`."""

import json

import polars as pl
import pytest

from tests.cli.command import refusal, rows
from tests.cli.readers.sample import AUC, P, Y, auc, saved

RECORDS = [
    {
        "doc": {"y": y, "zip": "007"},
        "out": {"p": p, "*": {"p (new)": p}, "both": [1 - p, p]},
        "ll": [[-1.0, 0.0], [p - 2, 1.0]],
        "choices": [{"p": 0.5}, {"p": p}],
        "a.b": p,
        "a": {"b": 1 - p},
    }
    for y, p in zip(Y, P, strict=True)
]
TABLE = pl.DataFrame(RECORDS)


def as_lines(records: list[dict]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


WRITERS = {
    "lines": lambda path: path.write_bytes(as_lines(RECORDS)),
    "array": lambda path: path.write_text(json.dumps(RECORDS)),
    "columns": lambda path: path.write_text(json.dumps(TABLE.to_dict(as_series=False))),
    "parquet": TABLE.write_parquet,
    "arrays": TABLE.cast({"ll": pl.Array(pl.Float64, (2, 2))}).write_ipc,
    "folder": lambda path: TABLE.write_parquet(path / "part.parquet", mkdir=True),
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / "rows")
    return tmp_path / "rows"


@pytest.mark.parametrize(
    "flags",
    [
        "--score out.p",
        "--score OUT.P --where 'out.p > 0'",
        "--score 'out.*.p (new)'",
        "--score out.both",
        "--score choices[2].p",
        "--score a.b",
        """--score s --define 's = out."*"."p (new)" / 2'""",
        "--score s --define 's = out.both[2]'",
        "--score s --define 's = choices[-1].p * choices[1].p'",
        "--score s --define 's = ll[2][1] - ll[1][1]' --scale logit",
    ],
)
def test_a_name_leads_into_a_cell(path, flags):
    assert auc(path, "--label doc.y", flags) == AUC


def test_every_digit_and_every_code_survives(path):
    table = rows("sweep", path, "--label doc.y --score out.p --by doc.zip --metric recall")
    assert [(row["doc.zip"], row["threshold"]) for row in table[1:]] == [("007", p) for p in sorted(P, reverse=True)]


def test_a_wrong_field_is_named(path):
    assert "Did you mean 'out.both'?" in refusal("metrics", path, "--label doc.y --score out.bth")
    assert "has no column 'll[2][1].p'" in refusal("metrics", path, "--label doc.y --score ll[2][1].p")


@pytest.mark.parametrize("written", [lambda value: value, str], ids=["as values", "as text"])
def test_log_likelihoods_beside_booleans(written):
    pairs = [[[-2.6, False], [p - 3, p > 0.5]] for p in P]
    content = as_lines(
        [{"y": y, "ll": [list(map(written, each)) for each in ll]} for y, ll in zip(Y, pairs, strict=True)]
    )
    assert auc("- --label y --score s --define 's = ll[2][1] - ll[1][1]' --scale logit", stdin=content) == AUC
    table = rows("metrics - --label y --score ll[2][2] --metric recall", stdin=content)
    assert table[0]["estimate"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("gap", [{}, {"out": None}, {"out": {}}, {"out": "timeout"}, {"out": {"p": float("nan")}}])
def test_an_absent_field_is_missing(gap):
    content = as_lines([{"doc": {"y": 1}, **gap}, *RECORDS])
    assert "line 1: 'out.p' is missing" in refusal("metrics - --label doc.y --score out.p", stdin=content)
    assert auc("- --label doc.y --score out.p --missing drop", stdin=content) == AUC


def test_an_absent_entry_is_missing():
    content = as_lines([*RECORDS, {"doc": {"y": 1}, "choices": [{"p": 0.0}]}])
    assert auc("- --label doc.y --score choices[2].p --missing drop", stdin=content) == AUC


def test_a_nested_id_joins(tmp_path):
    labels = saved(tmp_path, as_lines([{"doc": {"id": n, "y": y}} for n, y in enumerate(Y)][::-1]))
    scores = as_lines([{"doc": {"id": n}, "p": p} for n, p in enumerate(P)])
    assert auc("- --label doc.y --score p --on doc.id --join", labels, stdin=scores) == AUC


def test_a_whole_struct_is_refused_with_one_of_its_fields(tmp_path):
    TABLE.write_parquet(path := tmp_path / "rows")
    assert "as in out.p." in refusal("metrics", path, "--label doc.y --score out")
