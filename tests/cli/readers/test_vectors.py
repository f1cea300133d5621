"""Scores as `predict_proba` gives them, and hard decisions beside them."""

import io
import json

import numpy as np
import polars as pl
import pytest

from tests.cli.command import refusal, rows
from tests.cli.readers.sample import AUC, SIX, P, Y, as_csv, auc

FLAGS = "- --label y --score p"
PAIRS = [[1 - p, p] for p in P]


def parquet(**columns) -> bytes:
    SIX.with_columns(pl.Series(name, values) for name, values in columns.items()).write_parquet(file := io.BytesIO())
    return file.getvalue()


def spark(kind: int) -> list[dict]:
    return [
        {"type": kind, "size": None if kind else 2, "indices": None if kind else [0, 1], "values": pair}
        for pair in PAIRS
    ]


SAME = {
    "one, as text": as_csv(p=[f"[{p}]" for p in P]),
    "label and score of shape (n, 1)": as_csv(y=[f"[{y}]" for y in Y], p=[f"[[{p}]]" for p in P]),
    "NumPy's text": as_csv(p=[str(np.array(pair)) for pair in PAIRS]),
    "Python's text": as_csv(p=list(map(str, PAIRS))),
    "list of one": parquet(p=[[p] for p in P]),
    "list": parquet(p=PAIRS),
    "array": parquet(p=np.array(PAIRS, np.float32)),
    "Spark": parquet(p=spark(1)),
    "JSON Lines": "\n".join(json.dumps({"y": y, "p": pair}) for y, pair in zip(Y, PAIRS, strict=True)).encode(),
    "JSON columns": json.dumps({"y": Y, "p": PAIRS}).encode(),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_positive_class_has_its_entry(content):
    assert auc(FLAGS, stdin=content) == AUC


def test_the_first_entry_is_that_of_class_0():
    assert auc(FLAGS, "--positive 0", stdin=SAME["list"]) == AUC


def test_a_missing_vector():
    content = as_csv(pl.DataFrame({"y": [1, *Y], "p": ["NA", *map(str, PAIRS)]}))
    assert auc(FLAGS, "--missing drop", stdin=content) == AUC
    assert "missing" in refusal("metrics", FLAGS, stdin=content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (parquet(p=[*PAIRS[:5], [0.5, 0.6]]), "row 6: 'p' holds '[0.5, 0.6]', which is neither"),
        (parquet(p=[*PAIRS[:5], [0.5]]), "row 6: 'p' holds '[0.5]'"),
        (parquet(p=[*PAIRS[:5], []]), "row 6: 'p' holds '[]'"),
        (parquet(p=PAIRS, y=[2 * y - 1 for y in Y]), "for labels 0 and 1"),
        (parquet(y=[[1 - y, y] for y in Y]), "'y' holds '[0, 1]', which is not one number"),
        (parquet(p=spark(0)), "'p' is sparse"),
        (as_csv(p=["[0.5]"] * 5 + ["[0.1 ... 0.9]"]), "not a finite number"),
    ],
    ids=["sum", "lengths", "empty", "labels of -1", "one-hot labels", "sparse", "shortened"],
)
def test_other_vectors_are_not_guessed(content, cause):
    assert cause in refusal("metrics", FLAGS, stdin=content)


def test_true_and_false_beside_a_score_are_decisions():
    content = as_csv(decision=["True", "False", "TRUE", "true", "1", "False"])
    table = rows("metrics", FLAGS, "--score decision --metric recall --threshold p=0.8", stdin=content)
    assert {row["model"]: row["estimate"] for row in table} == {"p": pytest.approx(1 / 3), "decision": 1}


def test_true_among_numbers_is_no_decision():
    assert "'p' holds 'True', which is not a finite number" in refusal("metrics", FLAGS, stdin=b"y,p\n1,True\n0,0.3\n")
