"""A first row of data is never taken for the header."""

import io

import numpy as np
import pytest

from tests.cli.command import refusal, run
from tests.cli.readers.sample import AUC, SIX, P, Y, as_csv, auc, saved

HEADLESS = SIX.write_csv(include_header=False)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (HEADLESS, "--label 1 --score 0.9"),
        (HEADLESS, "--label 0 --score 0.2"),
        (HEADLESS, "--label 1 --score 2"),
        (HEADLESS.replace(",", " "), "--label 1 --score 0.9"),
        ("1;0,9\n0;0,2\n0;0,3\n", "--label 1 --score 0,9"),
        ("True,90%\nFalse,20%\n", "--label true --score 90%"),
        ("ok,0.2\nfraud,0.9\nok,0.1\n", "--label ok --score 0.2 --positive fraud"),
        ("fraud,0.9\nok,0.2\n", "--label fraud --score 0.9 --positive fraud"),
        ("1,deny\n0,pass\n", "--label 1 --score deny --flagged deny"),
        ("1,3\n0,1\n1,2\n", "--label 1 --score 2 --scale raw"),
    ],
)
def test_names_that_look_like_data(text, flags):
    assert "--no-header" in refusal("metrics -", flags, stdin=text.encode())


@pytest.mark.parametrize(("label", "score"), [("y", "1"), ("y", "0.5"), ("2023", "2024"), ("0", "1")])
def test_numbers_that_are_names(label, score):
    assert auc(f"- --label {label} --score {score}", stdin=f"{label},{score}\n{HEADLESS}".encode()) == AUC


def test_the_header_that_pandas_gives_an_array_is_pointed_out():
    assert (
        "line 1 is taken for the header" in run("metrics - --label 0 --score 1", stdin=f"0,1\n{HEADLESS}".encode()).err
    )


def test_a_label_named_like_its_positive_class():
    text = as_csv(SIX.drop("y"), spam=["spam" if y else "ham" for y in Y])
    assert auc("- --label spam --score p --positive spam", stdin=text) == AUC


@pytest.mark.parametrize(
    "text",
    [
        HEADLESS,
        "\ufeff" + HEADLESS,
        "\n" + HEADLESS.replace(",", ", "),
        HEADLESS.replace(",", ";").replace(".", ","),
        HEADLESS.replace(",", "\t").replace(".", ","),
        HEADLESS.replace(",", "  "),
        HEADLESS.replace("\n", ",a;b\n", 1).replace("0.2\n", "0.2,c\n").partition("1,0.4")[0]
        + "".join(f"{y},{p},d\n" for y, p in zip(Y[2:], P[2:], strict=True)),
    ],
)
def test_no_header(text):
    assert auc("- --no-header --label 1 --score 2", stdin=text.encode()) == AUC


def test_no_header_counts_from_one_and_is_not_for_named_columns(tmp_path):
    assert "no column '0'. Choose from '1', '2'" in refusal(
        "metrics - --no-header --label 0 --score 1", stdin=HEADLESS.encode()
    )
    path = saved(tmp_path, '{"1": 1, "2": 0.5}')
    assert "Leave out --no-header" in refusal("metrics", path, "--no-header --label 1 --score 2")


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"header": "y p"}, "--label y --score p"),
        ({"header": "y,p", "delimiter": ","}, "--label y --score p"),
        ({"header": "Week 3, final\ny p", "fmt": "%8.3f"}, "--label y --score p"),
        ({}, "--no-header --label 1 --score 2"),
    ],
)
def test_savetxt(options, flags):
    np.savetxt(file := io.BytesIO(), SIX.to_numpy(), **options)
    assert auc("-", flags, stdin=file.getvalue()) == AUC
