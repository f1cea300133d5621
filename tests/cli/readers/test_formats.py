"""Every format gives the same result, from one file, several, a folder or standard input."""

import datetime
import gzip
import io
import json
import lzma
import pickle
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from tests.cli.command import refusal, rows
from tests.cli.readers.sample import CLEAN, COUNTS, FLAGS, TABLE, counts, saved

SHEET = [TABLE.columns, *TABLE.rows()]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_dicts())


def written(write) -> bytes:
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(**sheets: list) -> bytes:
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, sheet_rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(sheet_rows):
                sheet.write_row(index, 0, row)
    return buffer.getvalue()


def zipped(buffer) -> None:
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("predictions.csv", CLEAN)


FORMATS = {
    "csv": CLEAN.encode(),
    "csv.gz": gzip.compress(CLEAN.encode()),
    "irregular csv.gz": gzip.compress(CLEAN.replace("\n", "\r").encode()),
    "gzip in two members": gzip.compress(CLEAN[:16].encode()) + gzip.compress(CLEAN[16:].encode()),
    "parquet": written(TABLE.write_parquet),
    "parquet.gz": gzip.compress(written(TABLE.write_parquet)),
    "parquet of text": written(TABLE.cast(pl.String).write_parquet),
    "parquet of other types": written(TABLE.cast({"y": pl.Boolean, "g": pl.Categorical}).write_parquet),
    "parquet in capitals": written(TABLE.rename(str.upper).write_parquet),
    "arrow": written(TABLE.write_ipc),
    "arrow stream": written(TABLE.write_ipc_stream),
    "jsonl": JSON_LINES.encode(),
    "jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "jsonl from Windows": ("\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n")).encode(),
    "jsonl with other fields": JSON_LINES.replace("}", ', "x": {"p": [NaN, -Infinity]}}').encode(),
    "jsonl of mixed types": JSON_LINES.replace('"y": 1', '"y": true', 1).replace("0.5", '"0.5"').encode(),
    "json array": json.dumps(TABLE.to_dicts()).encode(),
    "json array, indented, from Windows": (
        "\ufeff" + json.dumps(TABLE.to_dicts(), indent=2).replace("\n", "\r\n")
    ).encode(),
    "json columns": json.dumps(TABLE.to_dict(as_series=False)).encode(),
    "json columns, indented": json.dumps(TABLE.to_dict(as_series=False), indent=1).encode(),
    "json columns from pandas": TABLE.to_pandas().to_json().encode(),
    "json columns whose rows differ in order": json.dumps(
        {name: dict(list(enumerate(TABLE[name]))[:: -1 if name == "p" else 1]) for name in TABLE.columns}
    ).encode(),
    "xlsx": workbook(data=SHEET),
    "xlsx with notes first": workbook(empty=[], notes=[["y is the label"]], data=SHEET),
    "xlsx with a title and gaps": workbook(
        data=[[], ["Week 3"], *([None, *row] for line in SHEET for row in (line, []))]
    ),
    "xlsx with Booleans and text": workbook(data=[["Y ", "P", "G"], [True, "85%", "NA"], *SHEET[2:]]),
}


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_from_a_file(tmp_path, content):
    assert counts(saved(tmp_path, content, "run[1]")) == COUNTS


@pytest.mark.parametrize("name", ["csv", "csv.gz", "parquet", "arrow", "jsonl", "xlsx"])
def test_from_standard_input(name):
    assert counts("-", stdin=FORMATS[name]) == COUNTS


REFUSED = {
    "parquet cut short": (FORMATS["parquet"][:-30], "may be cut short or damaged"),
    "arrow cut short": (FORMATS["arrow"][:-30], "may be cut short or damaged"),
    "arrow stream cut short": (FORMATS["arrow stream"][:-30], "may be cut short or damaged"),
    "xlsx cut short": (FORMATS["xlsx"][:-300], "is not a whole Excel workbook"),
    "jsonl cut short": (JSON_LINES * 300 + '{"y": 1, "p": 0.', "line 1201: this is not one whole JSON object"),
    "jsonl with a list": (JSON_LINES * 300 + "[1, 0.5]\n", "line 1201: this is not one whole JSON object"),
    "jsonl with a number": (JSON_LINES * 300 + "5\n", "line 1201: this is not one whole JSON object"),
    "jsonl with text": (JSON_LINES * 300 + '\n{"y": 1, "p": "high"}\n', "line 1202: 'p' holds 'high'"),
    "jsonl with NaN": (JSON_LINES + '{"y": 1, "p": NaN}\n', "line 5: 'p' is missing"),
    "jsonl with Infinity": (JSON_LINES + '{"y": 1, "p": -Infinity}\n', "line 5: 'p' holds 'Infinity'"),
    "jsonl with a key twice": ('{"y": 1, "p": 0.2, "p": 0.9, "g": 1}\n', "has 2 columns named 'p'"),
    "jsonl below a comment": ("// week 3\n" + JSON_LINES, "line 1: this is not one whole JSON object"),
    "json array cut short": (json.dumps(TABLE.to_dicts(), indent=2)[:-3], "line 21: this is not whole JSON"),
    "json array with a number": (json.dumps([*TABLE.to_dicts(), 5]), "must hold one object for each row"),
    "json array with a key twice": (
        '[{"y": 1, "p": 0.2, "g": 1}, {"y": 1, "p": 0.2, "p": 0.9}]',
        "2 columns named 'p'",
    ),
    "json array without rows": ("[]", "is empty"),
    "json columns without rows": ('{"y": [], "p": [], "g": []}', "has column names but no rows"),
    "json columns of two lengths": ('{"y": [1, 0], "p": [0.2], "g": [1, 1]}', "lists of one length"),
    "two json arrays": (2 * (json.dumps(TABLE.to_dicts()) + "\n"), "line 2: this is not whole JSON"),
    "arff": ("% Made by Weka\n\n@RELATION spam\n@attribute y {0,1}\n@data\n1\n", "is an ARFF file"),
    "stata": (written(lambda file: TABLE.to_pandas().to_stata(file, version=118)), "is a Stata file"),
    "old stata": (written(lambda file: TABLE.to_pandas().to_stata(file, version=114)), "is a Stata file"),
    "sas": (bytes(12) + bytes.fromhex("c2ea8160b31411cf"), "is a SAS file"),
    "sas transport": ("HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "is a SAS file"),
    "spss": ("$FL2@(#) SPSS DATA FILE", "is an SPSS file"),
    "rds": (gzip.compress(b"X\n\0\0\0\3\0\4\3\1"), "is an RDS or RData file"),
    "pickle": (pickle.dumps(TABLE.to_dicts()), "is a Python pickle"),
    "npy": (written(lambda file: np.save(file, [0.5])), "is a NumPy array"),
    "zip": (written(zipped), "zip archive to unpack first"),
    "xz": (lzma.compress(CLEAN.encode()), "compressed with xz"),
    "parquet without rows": (written(TABLE.clear().write_parquet), "has column names but no rows"),
    "parquet of lists": (
        written(TABLE.with_columns(p=pl.concat_list("p", "p")).write_parquet),
        "'p' holds '[0.85, 0.85]'",
    ),
    "parquet of lists of words": (written(TABLE.with_columns(p=pl.concat_list("g")).write_parquet), "'p' holds List"),
    "parquet with a third label": (written(TABLE.with_columns(y=pl.Series([1, 0, 2, 0])).write_parquet), "row 3"),
    "xlsx with late text": (workbook(data=[*SHEET, *SHEET[1:] * 300, [1, "high", "a"]]), "row 1206: 'p' holds 'high'"),
    "xlsx with a date": (workbook(data=[*SHEET, [1, datetime.date(2024, 1, 5), "a"]]), "'p' holds '2024-01-05'"),
    "xlsx with two tables": (workbook(train=SHEET, test=SHEET), "sheets 'train', 'test'. Choose one with --sheet"),
    "xlsx without cells": (workbook(data=[]), "is empty"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_damage_is_named(tmp_path, content, cause):
    assert cause in refusal("metrics", saved(tmp_path, content), FLAGS)


def test_no_such_file(tmp_path):
    assert "gone.csv': No such file or directory" in refusal("metrics", tmp_path / "gone.csv", FLAGS)


def test_sheet(tmp_path):
    path = saved(tmp_path, workbook(train=SHEET[:2], test=SHEET))
    assert counts(path, "--sheet test") == COUNTS
    assert "has no sheet 'tset'. Did you mean 'test'?" in refusal("metrics", path, FLAGS, "--sheet tset")
    assert "Leave out --sheet" in refusal("metrics", saved(tmp_path, CLEAN), FLAGS, "--sheet test")


def test_a_workbook_keeps_every_digit_and_its_dates(tmp_path):
    day = datetime.date(2024, 1, 5)
    path = saved(tmp_path, workbook(data=[SHEET[0], [1, 0.123456789012345, day], [0, 1e-30, day]]))
    assert counts(path) == [("2024-01-05", 0.123456789012345, 1, 0), ("2024-01-05", 1e-30, 1, 1)]


def test_a_json_key_may_be_absent_from_the_first_line(tmp_path):
    path = saved(tmp_path, '{"y": 1, "p": 0.5}\n' + JSON_LINES)
    assert counts(path) == [*COUNTS, (None, 0.5, 1, 0)]


def test_a_bare_nan_in_json_is_missing_but_one_in_a_string_is_text(tmp_path):
    groups = [float("nan"), 'x": NaN, Infinity']
    path = saved(tmp_path, "\n".join(json.dumps({"y": 1, "p": 0.5, "g": group}) for group in groups))
    assert counts(path) == [(groups[1], 0.5, 1, 0), (None, 0.5, 1, 0)]


def test_several_files_each_saved_its_own_way(tmp_path):
    paths = [
        saved(tmp_path, "G;P;Y\nNA;0,85;TRUE\n", "a.csv"),
        saved(tmp_path, written(TABLE[1:3].cast({"p": pl.Float32, "g": pl.Categorical}).write_parquet), "b.parquet"),
        saved(tmp_path, JSON_LINES.splitlines()[3], "c.jsonl"),
    ]
    assert counts(*paths) == COUNTS


def test_a_third_label_in_another_file(tmp_path):
    paths = saved(tmp_path, CLEAN, "a.csv"), saved(tmp_path, "y,p,g\n-1,0.5,a\n", "b.csv")
    assert "b.csv', line 2: 'y' holds '-1', a third value" in refusal("metrics", *paths, FLAGS)


def test_a_float32_score_passes_its_own_threshold(tmp_path):
    path = saved(tmp_path, written(pl.DataFrame({"y": [1], "p": pl.Series([0.7], dtype=pl.Float32)}).write_parquet))
    assert rows("metrics", path, "--label y --score p --threshold 0.7 --metric recall")[0]["estimate"] == 1


def test_a_folder_of_parquet(tmp_path):
    folder = tmp_path / "run[1]"
    saved(folder, written(TABLE[:1].write_parquet), "part-0.parquet")
    saved(folder, written(TABLE[1:].select("g", "p", "y").write_parquet), "more/000001_0")
    saved(folder, FORMATS["parquet"], "_temporary/part-0.parquet")
    saved(folder, "", "_SUCCESS")
    saved(folder, "Scores of week 3", "README.md")
    assert counts(folder) == COUNTS
    saved(folder, "", "part-2.parquet")
    assert "may be cut short or damaged" in refusal("metrics", folder, FLAGS)


@pytest.mark.parametrize("also_in_the_files", [False, True])
def test_partition_folders_are_columns(tmp_path, also_in_the_files):
    for (key,), part in TABLE.partition_by("g", as_dict=True, include_key=also_in_the_files).items():
        saved(tmp_path, written(part.write_parquet), f"g={key}/0.parquet")
    assert counts(tmp_path) == COUNTS


def test_a_folder_without_parquet(tmp_path):
    saved(tmp_path, CLEAN)
    assert "holds no Parquet file" in refusal("metrics", tmp_path, FLAGS)
