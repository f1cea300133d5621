"""What a spreadsheet shows but does not store in each cell."""

import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from tests.cli.command import refusal, rows, run
from tests.cli.readers.sample import AUC, SIX, P, Y, auc

FLAGS = "- --label y --score p"


def workbook(edit=lambda _: None, *, header=True, replacing=(b"", b"")) -> bytes:
    """The table lies in B2:D8 of the second sheet, with `g` empty."""
    with xlsxwriter.Workbook(plain := io.BytesIO()) as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet("data")
        sheet.write_row("B2", ["y", "p", "g"] if header else [])
        sheet.write_column("B3", Y)
        sheet.write_column("C3", P)
        edit(sheet)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(*replacing))
    return edited.getvalue()


@pytest.mark.parametrize(
    ("cell", "value", "place"), [("C5", 0, "row 5: 'p'"), ("C5", "", "row 5: 'p'"), ("B3", 0, "row 3: 'y'")]
)
def test_a_formula_that_was_never_calculated(cell, value, place):
    content = workbook(lambda sheet: sheet.write_formula(cell, "=2/5", None, value))
    assert f"{place} holds a formula that was never calculated" in refusal(
        "metrics", FLAGS, "--missing drop", stdin=content
    )


def test_formulas_with_results_or_out_of_use():
    assert auc(FLAGS, stdin=workbook(lambda sheet: sheet.write_formula("C5", "=2/5", None, 0.4))) == AUC
    assert auc(FLAGS, stdin=workbook(lambda sheet: sheet.write_formula("D5", "=2/5"))) == AUC
    saved_by_excel = workbook(lambda sheet: sheet.write_formula("C8", "=1-1"), replacing=(b' fullCalcOnLoad="1"', b""))
    assert auc(FLAGS, stdin=saved_by_excel) == AUC


def test_merged_cells():
    def merge(sheet):
        sheet.merge_range("B1:D1", "Week 3")
        sheet.merge_range("D3:D4", "north")
        sheet.merge_range("D5:D7", "south")

    table = rows("metrics", FLAGS, "--by g --metric recall", stdin=workbook(merge))
    assert {row["g"]: row["rows"] for row in table} == {"north": 2, "south": 3, None: 1}


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!"])
def test_newer_errors_count_as_empty(error):
    def content(cell):
        return workbook(lambda sheet: sheet.write_formula(cell, "=X()", None, error), replacing=(b't="str"', b't="e"'))

    assert auc(FLAGS, stdin=content("D4")) == AUC
    assert "row 4: 'p' is missing" in refusal("metrics", FLAGS, stdin=content("C4"))


def test_without_a_header():
    assert "look like data" in refusal("metrics - --label 1 --score 0.9", stdin=workbook(header=False))
    assert auc("- --no-header --label 1 --score 2", stdin=workbook(header=False)) == AUC


def test_a_name_twice():
    assert auc(FLAGS, stdin=workbook(lambda sheet: sheet.write_column("E2", ["p", *P]))) == AUC
    differing = workbook(lambda sheet: sheet.write_column("E2", ["p", *P[:5], 0.5]))
    assert "They differ on row 8" in refusal("metrics", FLAGS, stdin=differing)


@pytest.mark.parametrize("results", [(0, 0), (1, 0.05), (3, 2.9)], ids=["never calculated", "like data", "sums"])
def test_the_totals_row_of_a_table_is_left_out(results):
    columns = [
        {"header": name, "total_function": "sum", "total_value": result}
        for name, result in zip("yp", results, strict=True)
    ]
    content = workbook(lambda sheet: sheet.add_table("B2:C9", {"total_row": True, "columns": columns}))
    assert auc(FLAGS, stdin=content) == AUC
    assert "row 9 is the totals row of a table, and is left out" in run("metrics", FLAGS, stdin=content).err


def test_the_totals_row_that_polars_writes():
    SIX.with_columns(g=pl.lit("a")).write_excel(content := io.BytesIO(), column_totals=True, position="C4")
    assert auc(FLAGS, "--by g", stdin=content.getvalue()) == AUC


def test_other_tables_lose_no_row():
    def tables(sheet):
        sheet.add_table("B2:C8", {"columns": [{"header": "y"}, {"header": "p"}]})
        sheet.add_table("F2:G5", {"total_row": True})

    assert auc(FLAGS, stdin=workbook(tables)) == AUC
    assert "totals" not in run("metrics", FLAGS, stdin=workbook(tables)).err


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ("content.xml", "is an OpenDocument file. Save its table as .xlsx or CSV."),
        ("xl/workbook.bin", "is a binary Excel workbook"),
        ("word/document.xml", "not a whole Excel workbook"),
    ],
)
def test_other_archives_are_refused_by_name(part, cause):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(part, "")
    assert cause in refusal("metrics", FLAGS, stdin=content.getvalue())
