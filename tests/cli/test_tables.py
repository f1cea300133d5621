"""A command prints the table of its method."""

import json

import polars as pl
import pytest

import fourfold as ff
from tests.cli.command import refusal, rows, run
from tests.production.stream import evaluate, weeks
from tests.support import close

ROWS = weeks(rows=150).with_columns(week=pl.format("W{}", "week"))
CSV, FLAGS = ROWS.write_csv().encode(), "- --label y --score s"
EARLY = pl.col("week").is_in(["W1", "W2", "W3"])
COST = ff.cost.with_options(fp=1, fn="amount")


def same(printed, table):
    assert printed
    assert [list(row) for row in printed] == [table.columns] * table.height
    expected = json.loads(table.drop("note", strict=False).write_json())
    for row, wanted in zip(printed, expected, strict=True):
        assert row == row | {name: close(each) if isinstance(each, float) else each for name, each in wanted.items()}


CASES = {
    "changes --over week --metric recall": ({}, lambda ev: ev.changes("recall")),
    "changes --by region --by week --over week --fdr 0.01": (
        {"by": ["region", "week"]},
        lambda ev: ev.changes(over="week", fdr=0.01),
    ),
    "drift --by week --column amount --column region --column n --bins 4": (
        {},
        lambda ev: ev.drift(["amount", "region", "n"], bins=4),
    ),
    """drift --by week --reference "week <= 'W3'" """: ({}, lambda ev: ev.drift(reference=EARLY)),
    "explain --by week --slice region --metric 'cost(fp=1, fn=amount)'": (
        {"slices": "region"},
        lambda ev: ev.explain(COST),
    ),
    "gaps --slice region --metric recall": ({"by": (), "slices": "region"}, lambda ev: ev.gaps("recall")),
    "gaps --slice region,n --reference region,n=east,2": (
        {"by": (), "slices": [("region", "n")]},
        lambda ev: ev.gaps(reference={("region", "n"): ("east", 2)}),
    ),
    "fairness --slice week --min-rows 150": ({"by": (), "slices": "week"}, lambda ev: ev.fairness(min_rows=150)),
    "metrics --fold week": ({"by": (), "fold": "week"}, lambda ev: ev.metrics()),
    "metrics --fold region,week": ({"by": (), "fold": ["region", "week"]}, lambda ev: ev.metrics()),
    "pool --over week --metric roc_auc": ({}, lambda ev: ev.pool("roc_auc", over="week")),
    "calibration --smooth": ({"by": ()}, lambda ev: ev.calibration_curve()),
    "sample-size --width 0.05 --metric recall": ({"by": ()}, lambda ev: ev.sample_size("recall", width=0.05)),
    "sweep --curve decision --thresholds 0.1,0.2": (
        {"by": ()},
        lambda ev: ev.decision_curve([0.1, 0.2], interval=True),
    ),
    "top-k --share 0.01,0.1": ({"by": ()}, lambda ev: ev.top_k(share=[0.01, 0.1])),
    "top-k --k 50": ({"by": ()}, lambda ev: ev.top_k(50)),
    "metrics --metric 'recall_at_k(share=0.1, value=amount)'": (
        {"by": ()},
        lambda ev: ev.metrics(ff.recall_at_k.with_options(share=0.1, value="amount")),
    ),
    "weak-slices --slice amount --slice region --metric 'cost(fp=1, fn=amount)'": (
        {"by": ()},
        lambda ev: ev.weak_slices(["amount", "region"], metric=COST),
    ),
    "gaps --slice n --metric flag_rate --reference highest --contrast ratio": (
        {"by": (), "slices": "n"},
        lambda ev: ev.gaps("flag_rate", reference="highest", contrast="ratio"),
    ),
    "metrics --prevalence 0.01": ({"by": (), "prevalence": 0.01}, lambda ev: ev.metrics()),
    "confusion": ({"by": ()}, lambda ev: ev.confusion_matrix()),
    "calibration --bins 0,0.1,1": ({"by": ()}, lambda ev: ev.calibration([0, 0.1, 1])),
    "calibration --bins 3 --strategy quantile": ({"by": ()}, lambda ev: ev.calibration(3, strategy="quantile")),
    """check --require 'cost(fp=1, fn="amount") < 9'""": ({"by": ()}, lambda ev: ev.check((COST, "<", 9))),
}


@pytest.mark.parametrize("line", CASES)
def test_the_table_is_python_s(line):
    (roles, method), (command, _, flags) = CASES[line], line.partition(" ")
    same(rows(command, FLAGS, flags, stdin=CSV), method(evaluate(ROWS, **roles)))


def test_daily_tallies_serve_changes_and_drift(tmp_path):
    for (week,), day in ROWS.partition_by("week", as_dict=True).items():
        assert (
            run("tally", FLAGS, "--by week -o", tmp_path / f"{week}.parquet", stdin=day.write_csv().encode()).code == 0
        )
    same(rows("changes", tmp_path, "--over week"), evaluate(ROWS).changes())
    same(rows("drift", tmp_path), evaluate(ROWS).drift())


def test_a_column_with_decimal_commas_drifts_as_numbers():
    german = ROWS.write_csv(separator=";", decimal_comma=True).encode()
    same(rows("drift", FLAGS, "--by week --column amount", stdin=german), evaluate(ROWS).drift("amount"))


def test_numbers_with_a_stray_word_are_not_taken_for_categories_in_silence():
    outcome = run("drift", FLAGS, "--by week --column amount", stdin=CSV + b"true,0.5,W1,east,unknown,1,1\n")
    assert "'amount' is taken for categories, as standard input, line 1502 holds 'unknown'" in outcome.err


def test_markdown_is_rounded_and_keeps_users_text_as_text():
    content = b"y,s,g\n1,0.9,a|b\n1,0.2,a|b\n1,0.3,a|b\n0,0.1,<b>*x*\n"
    outcome = run("metrics", FLAGS, "--by g --metric recall --interval none --format markdown", stdin=content)
    assert outcome.out.splitlines()[2:] == [
        r"| s | \<b\>\*x\* | recall | – | – | – | 1 | 0 | \[1\] |",
        r"| s | a\|b | recall | 0.333 | – | 0.333 | 3 | 3 |  |",
        "",
        r"\[1\] Undefined: no positives.",
    ]


def test_the_roc_curve_has_its_band():
    same(rows("sweep --curve roc", FLAGS, stdin=CSV)[1:], evaluate(ROWS, by=()).roc_curve(interval=True)[1:])


def test_a_report_in_markdown_sets_segments_against_the_one_named(tmp_path):
    assert run("report", FLAGS, "--slice region --against region=east -o", tmp_path / "a.md", stdin=CSV).code == 0
    expected = evaluate(ROWS, by=(), slices="region").report(tmp_path / "b.md", against={"region": "east"})
    assert (tmp_path / "a.md").read_text("utf-8") == expected.markdown


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--require 'roc_auc >= 0.6'", 3),
        ("--require 'roc_auc >= 0.6' --min-rows 30", 0),
        ("--require 'roc_auc >= 0.99' --min-rows 30", 1),
        ("--require 'roc_auc >= 0.6' --min-rows 9999", 3),
        ("--require 'roc_auc >= 0.6' --require 'ratio(flag_rate) >= 0.1' --min-rows 1000", 3),
        ("--require 'rows >= 30'", 1),
        ("--score old --baseline old --require 'roc_auc >= 0.6' --require 'change(roc_auc) > 0' --min-rows 30", 0),
        ("--score old --require 'change(roc_auc) > 0' --min-rows 30", 1),
    ],
)
def test_the_exit_code_with_a_segment_of_one_row(flags, code):
    assert (
        run(
            "check", FLAGS, "--slice region --define 'old = 1 - s'", flags, stdin=CSV + b"true,0.5,W1,north,1,1,1\n"
        ).code
        == code
    )


def test_no_change_is_said():
    outcome = run("changes", FLAGS, "--by week --metric prevalence", stdin=CSV)
    assert (outcome.code, outcome.out.count("\n"), "No metric shifts" in outcome.err) == (0, 1, True)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("changes", "--by"),
        ("changes --by week --by region", "--over"),
        ("changes --by region", "no place in time"),
        ("drift", "--by week"),
        ("drift --by week --bins 1", "--bins must"),
        ("drift --by week --bands amount=0", "--bands must"),
        ("drift --by week --reference 'amount > 1'", "--reference may use only the --by columns"),
        ("drift --by week --reference 'week <'", "--reference 'week <' is not"),
        ("explain --by week --metric recall", "--slice sex"),
        ("gaps --slice region --reference east", "as in sex=Male"),
        ("gaps --slice region --reference region=eas", "Did you mean 'east'?"),
        ("calibration --smooth --bins 3", "Leave out --bins"),
        ("sweep --curve roc --thresholds 0.5", "takes no --thresholds"),
        ("top-k", "--k or --share"),
        ("top-k --share 5", "--share must"),
        ("sample-size --width 0", "--width must"),
        ("report --slice region --against regio=east", "--against"),
        ("calibration --bins 0,1 --strategy quantile", "--bins"),
    ],
)
def test_messages_name_flags(line, said):
    command, _, flags = line.partition(" ")
    assert said in refusal(command, FLAGS, flags, stdin=CSV)
