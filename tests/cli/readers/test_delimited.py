"""CSV as people save it gives the clean file's result, or a message that names the cause."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings, strategies as st

from fourfold.cli.readers import Columns, scan_table
from tests.cli.command import refusal, rows, run
from tests.cli.readers.sample import CLEAN, COUNTS, FLAGS, counts, saved

LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";")
R_TABLE = '"y" "p" "g"\n"1" 1 0.85 "NA"\n"2" 0 0.333 "NA"\n"5" 1 0.001 "007"\n"9" 0 0.5 "007"\n'


def with_column(*cells: str) -> str:
    return "".join(f"{line},{cell}\n" for line, cell in zip(LINES, cells, strict=True))


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR after the header only": CLEAN.replace("\n", "\r", 1),
    "CR CR LF, from a file opened in text mode": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "semicolons and decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": 'y,p,g\n1,"0,85",NA\n0,"0,333",NA\n1,"0,001",007\n0,"0,5",007\n',
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "spaces around cells": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "no-break spaces around cells": CLEAN.replace(",", "\u00a0,"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "spaces around quotes": "".join(' "' + line.replace(",", '" , "') + '" \n' for line in LINES),
    "title": "Predictions, week 3\n\n" + CLEAN,
    "title padded with separators": "Predictions,,\n,,\n" + CLEAN,
    "title with a lone quote": '"Best model yet\n' + CLEAN,
    "title that names a column": "label,y\n" + CLEAN,
    "title that starts as zlib does": "x^2 test\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "rows of spaces and separators": CLEAN.replace("\n", '\n  \n,,\n,,,,,\n"",""\n'),
    "header in capitals": CLEAN.replace("y,p,g", "Y,P,G"),
    "exact name beside another case": with_column("P", "9", "9", "9", "9"),
    "unused columns that share a name": with_column("x,x", *["1,2"] * 4),
    "index column without a name": "".join(f"{index or ''},{line}\n" for index, line in enumerate(LINES)),
    "separator after every line": CLEAN.replace("\n", ",\n"),
    "separator after the header only": CLEAN.replace("\n", ",\n", 1),
    "separator after the rows only": CLEAN.replace("\n", ",\n").replace("g,\n", "g\n"),
    "line breaks in cells": with_column('"long\nname"', '"a\n1,0.9,NA,b"', '""""', '"\n"', "c"),
    "quotes and spaces within cells": with_column("x", '"a"" ,\n,"" ,b"', '" ,"', "c", "d"),
    "inch marks in cells": with_column("size", '5" disk', "x", '8" disk', "y"),
    "a very long cell": with_column("text", '"' + "word\n" * 40_000 + '"', "a", "b", "c"),
    "very many columns": with_column(*[",".join(["x"] * 1500)] * 5),
    "a name twice, over equal columns": with_column("y", "1", "0", " 1", "0"),
    "spaces": CLEAN.replace(",", " "),
    "spaces that align the columns": "".join(
        "".join(f"{cell:^9}" for cell in line.split(",")) + "\n" for line in LINES
    ),
    "NumPy's header": "# " + CLEAN,
    "NumPy's header, and spaces": "# " + CLEAN.replace(",", " "),
    "the header again in a comment above it": "# y,p,g\n" + CLEAN,
    "a column named #": "".join(f"{n or '#'} {line.replace(',', ' ')}\n" for n, line in enumerate(LINES)),
    "R's write.table": R_TABLE,
    "R's write.table with tabs": R_TABLE.replace(" ", "\t"),
    "R's write.table with commas": R_TABLE.replace(" ", ","),
    "R's write.table without quotes": R_TABLE.replace('"', ""),
    "R's write.table with named rows": R_TABLE.replace('\n"', '\n"New York '),
    "labels in words": "y,p,g\nTRUE,0.85,NA\nFalse,0.333,NA\nTrue,0.001,007\nFALSE,0.5,007\n",
    "labels as floats": "y,p,g\n1.0,0.85,NA\n0.0,0.333,NA\n1.000e+00,0.001,007\n0,0.5,007\n",
    "labels of -1": CLEAN.replace("\n0,", "\n-1,"),
    "exponents": "y,p,g\n1,8.5E-01,NA\n0,+.333,NA\n1,1e-3,007\n0,5e-1,007\n",
    "percentages": "y,p,g\n1,85%,NA\n0,33.3%,NA\n1,0.1 %,007\n0,0.5,007\n",
    "percentages with commas": "y;p;g\n1;85 %;NA\n0;33,3 %;NA\n1;0,1 %;007\n0;50 %;007\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_result_as_a_clean_file(tmp_path, content):
    assert counts(saved(tmp_path, content)) == COUNTS


REFUSED = {
    "extra field": (CLEAN + "1,0,7,NA\n", "line 6: the row has 4 fields, but the header has 3"),
    "extra empty field": (CLEAN + "1,0,7,\n", "line 6: the row has 4 fields, but the header has 3"),
    "extra field in every row": ("y,p,g\n1,0,85,NA\n0,0,33,NA\n", "line 2: the row has 4 fields"),
    "value after a last separator": ("y,p,g\n1,0.8,a,\n1,0,7,a\n", "line 3: the row has 4 fields"),
    "cut within a row": (CLEAN + "1,0.", "line 6: the row has 2 fields, but the header has 3. The file may be cut"),
    "cut within a quote": (CLEAN + '1,0.2,"N', "line 6: a quoted cell is not closed"),
    "quotes that would swallow rows": (with_column("x", '"a', "b", '"c', "d"), "line 2: a quoted cell is not closed"),
    "stray quotes between tabs": (
        with_column("x", '"free', "b", "c", 'size 5"').replace(",", "\t"),
        "line 2: a quote opens a cell that runs to line 5",
    ),
    "stray quotes between bars": (with_column("x", "a", '"b', 'c"', "d").replace(",", "|"), "line 3: a quote opens"),
    "decimal commas behind row names": ('"id","y","p","g"\n"a",1,0,85,"x"\n"b",0,0,33,"x"\n', "the row has 5 fields"),
    "a gap between spaces": ("y p g x\n1 0.5 a b\n0  a b\n", "line 3: the row has 3 fields"),
    "footer": (CLEAN + "(4 rows)\n", "line 6: the row has 1 field"),
    "total": (CLEAN + "Total,1.684,\n", "line 6: 'y' holds 'Total', a third value"),
    "header again": (CLEAN + CLEAN, "line 6: the header is repeated"),
    "header again, with its byte-order mark": (2 * ("\ufeff" + CLEAN), "line 6: the header is repeated"),
    "header below data": ("0,0.2,NA\n" + CLEAN, "line 2: the header has rows of data above it"),
    "name twice": (with_column("p", "1", "1", "1", "1"), "has 2 columns named 'p': numbers 2, 4"),
    "no header": (CLEAN.partition("\n")[2], "It seems to have no header"),
    "no such column": (CLEAN.replace("y,p", "y,p1"), "has no column 'p'. Did you mean 'p1'?"),
    "no such columns": ("Title\nlabel;score;group\n1;0,5;g\n", "Choose from 'label', 'score', 'group'"),
    "text in the score": (CLEAN + "1,high,NA\n", "line 6: 'p' holds 'high', which is not a finite number"),
    "spreadsheet error": (CLEAN + "1,#DIV/0!,NA\n", "line 6: 'p' holds '#DIV/0!'"),
    "infinite score": (CLEAN + "1,inf,NA\n", "line 6: 'p' holds 'inf'"),
    "line after a title and gaps": ("Title\n\n" + CLEAN + "\n1,high,NA\n", "line 9: 'p' holds 'high'"),
    "line after a cell of two lines": (CLEAN + '1,0.2,"a\nb"\n1,high,NA\n', "line 8: 'p' holds 'high'"),
    "third label": (CLEAN + "2,0.2,NA\n", "line 6: 'y' holds '2', a third value beside '1' and '0'"),
    "third label first": (CLEAN.replace("g\n", "g\n2,0.2,NA\n"), "line 2: 'y' holds '2', a third value"),
    "labels in unknown words": ("y,p,g\nyes,0.2,a\nno,0.1,a\n", "Name the positive class with --positive"),
    "missing score": (CLEAN + "1,NA,NA\n", "line 6: 'p' is missing. Pass --missing drop"),
    "missing label": (CLEAN + ",0.2,NA\n", "line 6: 'y' is missing. Pass --missing drop"),
    "row with other cells only": (with_column("x", *"abcd") + ",,,e\n", "line 6: 'y' is missing"),
    "empty": ("", "is empty"),
    "blank": ("\ufeff \n\n", "is empty"),
    "header only": ("y,p,g\n", "has column names but no rows"),
    "header and empty rows": ("y,p,g\n\n,,\n", "has column names but no rows"),
    "cp1252": (with_column("x", "é", *"abc").encode("cp1252"), "is not utf-8 text. Name its encoding with --encoding"),
    "cp1252 far down": ((CLEAN + "1,0.2,a\n" * 5000 + "1,0.2,é\n").encode("cp1252"), "--encoding"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding"),
    "utf-16 without a mark": (CLEAN.encode("utf-16-le"), "--encoding"),
    "gzip cut short": (gzip.compress((CLEAN + "1,0.2,a\n" * 50_000).encode())[:-20], "may be cut short or damaged"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_damage_is_named(tmp_path, content, cause):
    message = refusal("metrics", saved(tmp_path, content), FLAGS)
    assert cause in message
    assert "predictions.csv" in message


def test_rows_that_a_quote_may_have_swallowed_in_csv_are_pointed_out():
    outcome = run("metrics -", FLAGS, stdin=with_column("x", '"free', "b", 'size 5"', "d").encode())
    assert "line 2: a quote opens a cell that runs to line 4" in outcome.err
    assert run("metrics -", FLAGS, stdin=with_column("x", '"two\nlines"', *"bcd").encode()).err == ""


def test_a_long_row_is_found_far_down_and_outside_the_columns_in_use(tmp_path):
    path = saved(tmp_path, "y,p,x,z\n" + "1,0.2,a,b\n" * 200_000 + "1,0.2,a,b,c\n")
    assert "line 200002: the row has 5 fields" in refusal("metrics", path, "--label y --score p")


@pytest.mark.parametrize("name", ["run[1].csv", "[a].csv", "*.csv", "Mes données/RUN.CSV", "export.txt", "csv.xlsx"])
def test_a_name_is_neither_a_pattern_nor_a_format(tmp_path, name):
    saved(tmp_path, CLEAN + "1,0.9,NA\n", "run1.csv")
    assert counts(saved(tmp_path, CLEAN, name)) == COUNTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "mac-roman"])
def test_encoding(tmp_path, encoding):
    path = saved(tmp_path, CLEAN.replace("NA", "Zoë").encode(encoding))
    assert counts(path, "--encoding", encoding) == [(group.replace("NA", "Zoë"), *rest) for group, *rest in COUNTS]


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_unknown_encoding(tmp_path, encoding):
    assert f"--encoding '{encoding}' is not known" in refusal(
        "metrics", saved(tmp_path, CLEAN), FLAGS, "--encoding", encoding
    )


def test_names_that_polars_would_take_for_patterns(tmp_path):
    path = saved(tmp_path, CLEAN.replace("y,p,g", "*,^p.*$,line"))
    table = rows("metrics", path, "--label * --score ^p.*$ --by line --metric roc_auc")
    assert [(row["model"], row["line"], row["estimate"]) for row in table] == [("^p.*$", "007", 0), ("^p.*$", "NA", 1)]


def test_a_regular_file_is_scanned_lazily_for_the_columns_in_use(tmp_path):
    path = saved(tmp_path, with_column("x", *"abcd") + "\n")
    plan = scan_table([str(path)], Columns(label="y", scores=("p",))).explain()
    assert "Csv SCAN" in plan
    assert "PROJECT 2/4 COLUMNS" in plan


@settings(max_examples=60, deadline=None)
@given(
    cells=st.lists(st.tuples(st.text('ab,;"\t\n\r ', max_size=4), st.floats(0, 1)), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, cells, separator, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([("text", "y", "p", "g"), *((cell, 1, score, f"<{cell}>") for cell, score in cells)])
    path = saved(tmp_path_factory.mktemp("csv"), text.getvalue())
    table = scan_table([str(path)], Columns(label="y", scores=("p",), keys=("g",))).collect()
    assert table.rows() == [(1, score, f"<{cell}>") for cell, score in cells]
