"""What the text in a cell means: numbers, classes and group keys."""

import pytest

from tests.cli.command import refusal, rows, run
from tests.cli.readers.sample import AUC, CLEAN, COUNTS, as_csv, auc, counts, saved


def scores_read(text: str) -> list[float]:
    table = rows("sweep - --label y --score p --scale raw", stdin=text.encode())
    return [row["threshold"] for row in table[1:]]


def confusion(text: str, flags: str) -> tuple:
    table = rows("check - --label y --score p", flags, *(f"--require '{n} >= 0'" for n in CELLS), stdin=text.encode())
    return tuple(row["estimate"] for row in table)


CELLS = ("tp", "fp", "fn", "tn")


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ('y,p\n1,"1,250.5"\n0,"1,250"\n', [1250.5, 1250]),
        ("y;p\n1;1.250,5\n0;1.250\n", [1250.5, 1250]),
        ("y;p\n1;1\u202f250,5\n0;1,250\n", [1250.5, 1.25]),
        ("y;p\n1;1'250.5\n0;1.250\n", [1250.5, 1.25]),
        ("y\tp\n1\t1.250.000\n0\t1.250\n", [1_250_000, 1250]),
        ("y,p\n1,2.500\n0,1.250\n", [2.5, 1.25]),
        ("y,p\n1,−0.5\n0,-1e3\n", [-0.5, -1000]),
        ("y,p\n1,0.30000000000000004\n0,0.3\n", [0.30000000000000004, 0.3]),
        ("y,p\n1,57.7%\n0,1.1%\n", [0.577, 0.011]),
    ],
)
def test_numbers(text, scores):
    assert scores_read(text) == scores


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y;p\n1;1,250\n0;7\n", "line 2: 'p' holds '1,250', and no other number shows whether"),
        ("y;p\n1;7\n0;1.250\n", "line 3: 'p' holds '1.250', and no other number shows whether"),
        ('y,p\n1,"1,250"\n0,7\n', "line 2: 'p' holds '1,250', and no other number shows whether"),
        ("y;p\n1;0,5\n0;0.25\n", "line 3: 'p' holds '0.25', but 'p' holds '0,5' on line 2"),
        ('y,p\n1,"0,5"\n0,1.250\n', "Use one decimal mark"),
        ("y;p\n1;1,2,3\n", "not a finite number"),
        ("y,p\n1,1 2\n", "not a finite number"),
        ("y,p\n1,<0.01\n", "not a finite number"),
        ("y,p\n1,yes\n0,no\n", "name the one that flags with --flagged"),
    ],
)
def test_ambiguous_numbers(text, cause):
    assert cause in refusal("metrics - --label y --score p --scale raw", stdin=text.encode())


def test_the_scores_show_what_the_mark_in_a_weight_means():
    assert confusion("y;p;w\n1;0,9;1.250\n0;0,1;1,5\n", "--weight w") == (1250, 0, 0, 1.5)
    assert confusion("y;p;w\n1;0.9;1.250\n0;0.1;1,500\n", "--weight w") == (1.25, 0, 0, 1500)


def test_a_thousand_whole_scores_do_not_fix_the_type():
    assert scores_read("y,p\n" + "0,0\n1,1\n" * 600 + "1,0.5\n") == [1, 0.5, 0]


@pytest.mark.parametrize("word", ["", " ", "NA", "n/a", "#N/A", "NaN", "nan", "NULL", "None", "<NA>", r"\N", "?"])
def test_words_for_missing(tmp_path, word):
    path = saved(tmp_path, f"{CLEAN}1,{word},NA\n{word},0.7,NA\n")
    assert counts(path, "--missing drop") == COUNTS


def test_dropped_rows_are_counted():
    outcome = run("metrics - --label y --score p --missing drop", stdin=f"{CLEAN}1,NA,a\nNA,NA,a\n".encode())
    assert "2 of 6 rows" in outcome.err


@pytest.mark.parametrize(
    ("positive", "negative", "flag"),
    [
        ("fraud", "ok", "fraud"),
        ("2.0", "1", "2"),
        ("0", "1", "0"),
        ("-1", "1", "-1"),
        ("FALSE", "TRUE", "false"),
        ("Severe", "None", "Severe"),
        ("-", "+", "-"),
    ],
)
def test_positive(positive, negative, flag):
    text = f"y,p\n{positive},0.9\n{negative},0.8\n{negative},0.7\n {negative},0.1\n"
    assert confusion(text, f"--positive {flag}") == (1, 2, 0, 1)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["Fraud", "ok"], "'y' never holds 'fraud', only 'Fraud', 'ok'. Correct --positive"),
        (["Fraud"], "'y' never holds 'fraud'"),
        (["fraud", "ok", "Fraud"], "line 4: 'y' holds 'Fraud', a third value"),
    ],
)
def test_a_class_keeps_its_letter_case(labels, cause):
    text = "y,p\n" + "".join(f"{label},0.5\n" for label in labels)
    assert cause in refusal("metrics - --label y --score p --positive fraud", stdin=text.encode())


@pytest.mark.parametrize(("yes", "no", "flag"), [("deny", "approve", "deny"), ("TRUE", "FALSE", "1"), ("0", "1", "0")])
def test_flagged(yes, no, flag):
    text = f"y,p\n1,{yes}\n0,{yes}\n0,{yes}\n1,{no}\n"
    assert confusion(text, f"--flagged {flag}") == (1, 2, 1, 0)


def test_decisions_that_flag_nothing():
    assert confusion("y,p\n1,approve\n0,approve\n", "--flagged deny") == (0, 0, 1, 1)


@pytest.mark.parametrize(
    ("decisions", "cause"),
    [(["Deny", "approve"], "Correct --flagged"), (["deny", "approve", "review"], "line 4: 'p' holds 'review'")],
)
def test_decisions_are_not_guessed(decisions, cause):
    text = "y,p\n" + "".join(f"1,{decision}\n" for decision in decisions)
    assert cause in refusal("metrics - --label y --score p --flagged deny", stdin=text.encode())


@pytest.mark.parametrize(
    ("typed", "groups"),
    [
        (["7", "007", "NA", "null"], [("007", 1), ("7", 1), ("NA", 1), ("null", 1)]),
        (["10", "2", "", "-1"], [(-1, 1), (2, 1), (10, 1), (None, 1)]),
        (["1.10", "1.1", "1e3"], [("1.1", 1), ("1.10", 1), ("1e3", 1)]),
        (["12345678901234567890123", "1"], [("1", 1), ("12345678901234567890123", 1)]),
        (["Zoë", "Zoe\u0308", " Zoë "], [("Zoë", 3)]),
    ],
)
def test_group_keys_stay_as_typed(typed, groups):
    text = "y,p,g\n" + "".join(f"1,0.5,{key}\n" for key in typed)
    table = rows("metrics - --label y --score p --by g --metric recall", stdin=text.encode())
    assert [(row["g"], row["rows"]) for row in table] == groups


def test_groups_that_look_alike_are_pointed_out():
    outcome = run("metrics - --label y --score p --slice g", stdin=b"y,p,g\n1,0.5,North\n0,0.2,north\n")
    assert outcome.code == 0
    assert "'g' holds 'North', 'north', which look alike" in outcome.err


def test_a_question_mark_is_a_class_if_named_and_always_a_group():
    assert auc("- --label y --score p --positive '?'", stdin=as_csv(y=["?", "."] * 3)) == AUC
    table = rows("metrics - --label y --score p --by g --metric recall", stdin=as_csv(g=["?"] * 6))
    assert [(row["g"], row["rows"]) for row in table] == [("?", 6)]


def test_a_question_mark_among_numbers_is_missing_in_sql():
    assert auc("- --label y --score p --where 'age > 9'", stdin=as_csv(age=[10] * 6) + b"1,0.0,?\n") == AUC
