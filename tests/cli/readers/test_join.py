"""--join and --on."""

import polars as pl
import pytest

from tests.cli.command import refusal, rows, run
from tests.cli.readers.sample import AUC, SIX, as_csv, auc, saved

TABLE = SIX.with_row_index("id", 1).with_columns(g=pl.Series(list("aabbbb")))
SCORES, LABELS = TABLE.select("id", "p"), TABLE.select("y", "g", "id").reverse()
FLAGS = "- --label y --score p --on id --join"


def test_rows_match_by_id_whatever_the_order_and_format(tmp_path):
    LABELS.cast({"id": pl.Float64}).write_parquet(path := tmp_path / "labels.parquet")
    assert auc(FLAGS, path, stdin=as_csv(SCORES)) == AUC
    assert run("metrics", FLAGS, path, stdin=as_csv(SCORES)).err == ""
    halves = saved(tmp_path, as_csv(SCORES[:2]), "a.csv"), saved(tmp_path, as_csv(SCORES[2:]), "b.csv")
    assert auc(*halves, "--label y --score p --on id --join -", stdin=as_csv(LABELS)) == AUC


def test_other_columns_come_from_the_predictions_if_they_have_them(tmp_path):
    path = saved(tmp_path, as_csv(LABELS, w=["0.5", "1.5"] * 3).replace(b",", b";").replace(b".", b","))

    def sizes(scores):
        table = rows("metrics", FLAGS, path, "--by g --weight w --metric prevalence", stdin=scores)
        return {row["g"]: (row["rows"], row["estimate"]) for row in table}

    assert sizes(as_csv(SCORES)) == {"a": (2, 0.75), "b": (4, 0.75)}
    assert sizes(as_csv(SCORES, g=["own"] * 6, y=[0] * 6)) == {"own": (6, 0.75)}


def test_a_submission_and_its_solution_share_a_name(tmp_path):
    path = saved(tmp_path, as_csv(LABELS.rename({"y": "target"})))
    flags = "- --label target --score target --on id --join"
    assert auc(flags, path, stdin=as_csv(SCORES.rename({"p": "target"}))) == AUC


def test_rows_without_a_match_are_counted(tmp_path):
    path, scores = saved(tmp_path, as_csv(LABELS) + b"1,a,8\n0,a,\n"), as_csv(SCORES) + b"7,0.5\n,0.5\n"
    outcome = run("metrics", FLAGS, path, stdin=scores)
    assert outcome.code == 2
    assert "such as line 8, where 'id' is '7'. Pass --missing drop" in outcome.err
    notes = run("metrics", FLAGS, path, "--missing drop", stdin=scores).err
    assert "2 of 8 rows of standard input have no match" in notes
    assert "2 of 8 rows of " + repr(str(path)) + " match no prediction" in notes
    assert auc(FLAGS, path, "--missing drop", stdin=scores) == AUC
    assert auc(FLAGS, path, "--where 'id < 7'", stdin=scores) == AUC


def test_an_id_may_recur_only_for_another_model(tmp_path):
    path = saved(tmp_path, as_csv(LABELS))
    long = as_csv(pl.concat([SCORES.with_columns(m=pl.lit(name)) for name in "ab"]))
    assert "line 8: 'id' holds '1' a second time" in refusal("metrics", FLAGS, path, stdin=long)
    table = rows("metrics", FLAGS, path, "--model m --row-id id --metric roc_auc", stdin=long)
    assert [row["estimate"] for row in table] == [AUC, AUC]
    assert auc(FLAGS, path, """--where "m = 'a'" """, stdin=long) == AUC
    twice = saved(tmp_path, as_csv(LABELS) + b"0,a,3\n")
    assert "csv', line 8: 'id' holds '3' a second time" in refusal("metrics", FLAGS, twice, stdin=as_csv(SCORES))


@pytest.mark.parametrize(
    ("labels", "scores", "cause"),
    [
        (LABELS.drop("id"), SCORES, "csv' has no column 'id'"),
        (LABELS.drop("y"), TABLE, "csv' has no column 'y'"),
        (TABLE, LABELS, "standard input has no column 'p'"),
        (LABELS.with_columns(pl.col("id") + 10), SCORES, "Check --on"),
    ],
)
def test_mistakes(tmp_path, labels, scores, cause):
    outcome = run("metrics", FLAGS, saved(tmp_path, as_csv(labels)), "--missing drop", stdin=as_csv(scores))
    assert outcome.code == 2
    assert cause in outcome.err


def test_the_flags_go_together_and_the_labels_are_not_overwritten(tmp_path):
    assert "go together" in refusal("metrics - --label y --score p --on id")
    path = saved(tmp_path, as_csv(LABELS), "labels.html")
    assert "is an input" in refusal("report", FLAGS, path, "-o", path, stdin=as_csv(SCORES))
