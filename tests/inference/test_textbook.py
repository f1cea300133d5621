"""`interval="textbook"` equals the published methods."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fourfold as ff
from tests.cli.command import SPAM, rows as printed
from tests.support import ROOT, binormal, close, example

RNG = np.random.default_rng(4)
ROWS = binormal(RNG, 300).with_columns(noise=RNG.normal(0, 0.15, 300), part=np.arange(300) % 10)
ROWS = ROWS.with_columns(t=(pl.col("s") + pl.col("noise")).clip(0.01, 0.99))
Z = stats.norm.ppf(0.975)


def ends(table):
    return list(table.select("lower", "upper").row(0))


@pytest.mark.parametrize("level", [0.95, 0.8])
@pytest.mark.parametrize(("hits", "trials"), [(0, 12), (1, 200), (7, 9), (150, 300), (40, 40)])
def test_a_rate_has_wilsons_interval(hits, trials, level):
    ev = ff.evaluate(label=[1] * trials, score=np.arange(trials) < hits, level=level)
    expected = stats.binomtest(hits, trials).proportion_ci(level, "wilson")
    assert ends(ev.metrics("recall", interval="textbook")) == close(list(expected))


def test_auc_and_its_paired_test_equal_proc():
    known = pl.read_csv(ROOT / "tests/data/income.expected.csv", infer_schema_length=None)
    known = known.filter(pl.col("source").str.starts_with("pROC"), pl.col("by").is_null(), metric="roc_auc")
    known = {(model, column): value for model, column, value in known.select("model", "column", "value").rows()}
    ev = ff.evaluate(example("income"), label="income_over_50k", score=["p_hgb", "p_logistic"])
    own, error = ev.metrics("roc_auc", interval="textbook").tail(1), known["p_logistic", "std_error"]
    assert ends(own) == close([own["estimate"].item() + sign * Z * error for sign in (-1, 1)])
    p_value = ev.compare("roc_auc", interval="textbook")["p_value"].item()
    assert np.log(p_value) == close(np.log(known["p_logistic - p_hgb", "p_value"]), 1e-8)


@pytest.mark.parametrize(
    ("metric", "among"), [("accuracy", pl.lit(True)), ("recall", "y"), ("specificity", ~pl.col("y"))]
)
def test_paired_rates_have_mcnemars_test(metric, among):
    first, second = ROWS.filter(among).select((pl.col("s", "t") >= 0.5) == pl.col("y"))
    won, lost = (second & ~first).sum(), (first & ~second).sum()
    found = ff.evaluate(ROWS, label="y", score=["s", "t"]).compare(metric, interval="textbook")
    assert found["p_value"].item() == close(stats.chi2.sf((won - lost) ** 2 / (won + lost), 1), 1e-6)


def test_folds_have_nadeau_and_bengios_interval():
    rows = ROWS.with_columns(repeat=pl.col("part") // 5, fold=pl.col("part") % 5)
    each = rows.group_by("part").agg(((pl.col("s") - pl.col("y")) ** 2).mean())["s"]
    found = ff.evaluate(rows, label="y", score="s", fold=["repeat", "fold"]).metrics("brier", interval="textbook")
    assert ends(found) == close(list(stats.t.interval(0.95, 9, each.mean(), each.std() * (1 / 10 + 1 / 4) ** 0.5)))


@pytest.mark.parametrize(("cluster", "critical"), [(None, Z), ("part", stats.t.ppf(0.975, 9))])
def test_anything_else_is_the_estimate_and_a_multiple_of_its_error(cluster, critical):
    table = ff.evaluate(ROWS, label="y", score="s", cluster=cluster).metrics(["f1", "log_loss"], interval="textbook")
    for row in table.iter_rows(named=True):
        assert [row["estimate"] - row["lower"], row["upper"] - row["estimate"]] == close(
            [critical * row["std_error"]] * 2
        )


def test_an_interval_without_width_is_null():
    found = ff.evaluate(label=[0, 1] * 10, score=[0.1, 0.9] * 10).metrics("roc_auc", interval="textbook")
    assert ends(found) == [None, None]
    assert "no width" in found["note"].item()


def test_the_command():
    (row,) = printed("metrics", *SPAM, "--metric recall --interval textbook")
    assert [row["lower"], row["upper"]] == close(list(stats.binomtest(1040, 1813).proportion_ci(0.95, "wilson")))


def test_a_threshold_is_not_trusted_on_the_rows_that_chose_it():
    chosen = ff.evaluate(ROWS, label="y", score="s").choose_threshold(maximize="f1")
    same, other = (
        ff.evaluate(each, label="y", score="s", threshold=chosen).metrics("f1") for each in (ROWS, ROWS[50:])
    )
    assert "cannot be trusted" in same["note"].item()
    assert other["note"].item() is None


def test_the_macro_brier_score_of_nearly_perfect_decisions_is_sharp():
    y = np.arange(1_000) % 2
    flags = np.column_stack([y ^ (np.arange(1_000) < 3), 1 - y]).astype(float)
    found = ff.evaluate(label=np.column_stack([y, 1 - y]), score=ff.classes(flags), threshold=0.5).metrics("brier")
    assert found.filter(pl.col("class") == "(macro)")["upper"].item() < 0.01
