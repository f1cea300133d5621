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


def test_an_id_may_recur_once_in_each_repeat(tmp_path):
    path = saved(tmp_path, as_csv(LABELS))
    # The folds' AUCs are 1 and 1 in the first repeat, and 0 and 1 in the second.
    first = SCORES.with_columns(repeat=1, fold=pl.Series([1, 1, 1, 2, 2, 2]))
    second = SCORES.with_columns(repeat=2, fold=pl.Series([2, 2, 1, 1, 2, 2]))
    both = pl.concat([first, second])
    assert auc(FLAGS, path, "--fold repeat,fold", stdin=as_csv(both)) == pytest.approx(3 / 4)
    assert "--fold repeat,fold" in refusal("metrics", FLAGS, path, "--fold fold", stdin=as_csv(both))
    in_two_folds = as_csv(both) + b"1,0.9,2,1\n"
    assert "line 14: 'id' holds '1' a second" in refusal(
        "metrics", FLAGS, path, "--fold repeat,fold", stdin=in_two_folds
    )
    models = as_csv(pl.concat([both.with_columns(m=pl.lit(name)) for name in "ab"]))
    table = rows("metrics", FLAGS, path, "--fold repeat,fold --model m --metric roc_auc", stdin=models)
    assert [row["estimate"] for row in table] == pytest.approx([3 / 4, 3 / 4])


BY_POSITION = "- --label y --score p --by-position --join"
FOUR_SCORES, FOUR_LABELS = b"p\n.9\n.2\n.4\n.6\n", b"y\n1\n0\n1\n0\n"


@pytest.mark.parametrize(
    "labels",
    [FOUR_LABELS, FOUR_LABELS + b"\n\n", b'text,y\n"a\nb",1\nc,0\nd,1\ne,0\n', b'{"y": [1, 0, 1, 0]}'],
    ids=["one column", "empty lines at the end", "a cell of two lines", "json"],
)
def test_rows_match_by_position(tmp_path, labels):
    assert auc(BY_POSITION, saved(tmp_path, labels), stdin=FOUR_SCORES) == 0.75


def test_by_position_without_headers_and_with_classes(tmp_path):
    path = saved(tmp_path, FOUR_LABELS[2:])
    assert auc("- --no-header --label 1 --score 1 --by-position --join", path, stdin=FOUR_SCORES[2:]) == 0.75
    flags = "- --label y --classes guess --metric accuracy --by-position --join"
    table = rows("metrics", flags, saved(tmp_path, "y\na\nb\nc\nc\n"), stdin=b"guess\na\nb\nc\na\n")
    assert table[0]["estimate"] == 0.75


def test_positions_are_counted_before_rows_are_left_out(tmp_path):
    path, scores = saved(tmp_path, b"y\nNA\n1" + FOUR_LABELS[1:]), b"p\n.5\n0" + FOUR_SCORES[1:]
    assert auc(BY_POSITION, path, "--missing drop --where 'p > 0'", stdin=scores) == 0.75


@pytest.mark.parametrize(
    ("labels", "scores", "cause"),
    [
        (FOUR_LABELS + b"1\n", FOUR_SCORES, "standard input has 4 rows, but"),
        (FOUR_LABELS, FOUR_SCORES + b".5\n", "standard input has 5 rows, but"),
        (FOUR_LABELS + b"\n", b"p\n\n.9\n.2\n.4\n.6\n", "standard input, line 2 is empty"),
        (b'y\n1\n""\n0\n1\n0\n', FOUR_SCORES, "line 3 is empty"),
        (b'text,y\n"a\nb",1\n,\nc,0\nd,1\ne,0\n', FOUR_SCORES, "line 4 is empty"),
    ],
)
def test_rows_that_may_be_out_of_step_are_refused(tmp_path, labels, scores, cause):
    assert cause in refusal("metrics", BY_POSITION, saved(tmp_path, labels), "--missing drop", stdin=scores)


def test_each_file_is_paired_with_the_labels(tmp_path):
    files = saved(tmp_path, FOUR_SCORES, "a.csv"), saved(tmp_path, b"p\n.9\n.2\n.7\n.6\n", "b.csv")
    command = "metrics", *files, "--label y --score p --metric roc_auc --by-position --join -"
    assert [row["estimate"] for row in rows(*command, "--file-column m --model m", stdin=FOUR_LABELS)] == [0.75, 1]
    assert "--file-column file --model file" in refusal(*command, stdin=FOUR_LABELS)


def test_mistakes_by_position(tmp_path):
    assert "--by-position" in refusal("metrics - --label y --score p --join y.csv")
    assert "go together" in refusal("metrics - --label y --score p --by-position")
    assert "not both" in refusal("metrics", BY_POSITION, "y.csv --on id")
    LABELS.write_parquet(tmp_path / "part.parquet")
    assert "keeps no order" in refusal("metrics", BY_POSITION, tmp_path, stdin=as_csv(SCORES))
