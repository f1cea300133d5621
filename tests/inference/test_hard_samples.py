"""Samples on which the usual intervals mislead. tests/simulation measures how often; these show what is done."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import fourfold as ff
from tests.support import binormal, close, evaluate

UNTRUSTED = "The interval cannot be trusted"


def row_of(table):
    return table.row(0, named=True)


def visits(ill):
    """100 patients with eight alike visits. All of the ill but the first are flagged."""
    patient = np.arange(100)
    score = np.where(patient < ill, np.where(patient == 0, 0.3, 0.9 - patient / 100), patient / 250)
    return pl.DataFrame({"patient": patient, "y": patient < ill, "s": score})[np.repeat(patient, 8)]


@ff.threshold_metric(best=1, bounds=(0, 1))
def own_recall(c):
    return c.tp / (c.tp + c.fn)


@pytest.mark.parametrize("interval", ["analytic", "bootstrap"])
@pytest.mark.parametrize("metric", [ff.recall, own_recall])
def test_five_ill_patients_are_five_trials_at_most(metric, interval):
    ev = ff.evaluate(visits(ill=5), label="y", score="s", cluster="patient")
    row, wilson = row_of(ev.metrics(metric, interval=interval)), stats.binomtest(4, 5).proportion_ci(method="wilson")
    assert 0.15 < row["lower"] <= wilson.low
    assert UNTRUSTED not in (row["note"] or "")


def test_one_ill_patient_decides_nothing():
    rows = visits(ill=1).with_columns(t=pl.col("s") * 2, day=pl.row_index() % 2)
    ev = ff.evaluate(rows, label="y", score=["s", "t"], cluster="patient", slices="day", threshold=0.2)
    for table in (ev.metrics("recall"), ev.gaps("recall"), ev.fairness().filter(criterion="equal_opportunity")):
        assert table["note"].str.contains(UNTRUSTED).fill_null(False).all()
    for reference, rule in ((None, "recall >= 0"), ("s", "recall >= -1")):
        assert set(ev.check(rule, reference=reference, confident=True)["verdict"]) == {"undecided"}
        assert set(ev.check(rule, reference=reference)["verdict"]) == {"pass"}
    assert not ev.choose_threshold(require="recall >= 0.0001", confident=True)["feasible"].any()


def test_a_high_auc_allows_for_a_positive_that_the_sample_lacks():
    y = np.arange(500) < 25
    s = np.random.default_rng(1).normal(3.3 * y)
    wins = s[y, None] > s[~y]
    auc, variance = wins.mean(), wins.mean(axis=1).var(ddof=1) / 25 + wins.mean(axis=0).var(ddof=1) / 475
    # A tenth of a row that is ranked at random joins each class.
    centre = auc + (0.1 / 25.1 + 0.1 / 475.1) * (0.5 - auc)
    spread = np.sqrt(variance + 0.1 * ((auc - 0.5) ** 2 + 1 / 12) * (25**-2 + 475**-2))
    lower = special.expit(special.logit(centre) - stats.t.ppf(0.975, 24) * spread / (centre * (1 - centre)))
    row = row_of(evaluate(y, s, scale="raw").metrics("roc_auc"))
    assert [row["std_error"], row["lower"]] == close([np.sqrt(variance), lower], rel=1e-3)


@pytest.mark.parametrize("false_alarms", [95, 105])
def test_recall_at_a_false_positive_rate_spans_a_tie_that_may_lie_on_either_side(false_alarms):
    # Recall is 0.2 above the middle score, and 0.6 with it.
    cells = {"n": [200, 20, 400, false_alarms - 20, 400, 1000 - false_alarms]}
    ev = evaluate([1, 0] * 3, np.repeat([0.9, 0.5, 0.1], 2), columns=cells, frequency="n")
    row = row_of(ev.metrics("recall_at_fpr(max_fpr=0.1)", interval="bootstrap", resamples=200))
    assert row["lower"] < 0.2 < 0.6 < row["upper"]


@pytest.mark.parametrize(("sigma", "verdict"), [(0.5, "pass"), (2, "undecided")])
def test_a_cost_that_a_few_prices_dominate_is_not_trusted(sigma, verdict):
    rng = np.random.default_rng(0)
    rows = binormal(rng, 500).with_columns(price=rng.lognormal(0, sigma, 500))
    for data in (rows, rows.lazy()):
        table = ff.evaluate(data, label="y", score="s").check("cost(fp=1, fn=price) <= 1000", confident=True)
        row = row_of(table.lazy().collect())
        assert (row["verdict"], "high prices" in (row["note"] or "")) == (verdict, verdict == "undecided")
        assert row["upper"] - row["estimate"] > 1.1 * (row["estimate"] - row["lower"])


def disagreeing(gained, lost, rows=100):
    """The recall of a second model minus that of a first, for each pair of counts."""
    counts = pl.DataFrame({"gained": gained, "lost": lost}).with_columns(both=rows - pl.col("gained") - pl.col("lost"))
    cells = counts.with_row_index("case").unpivot(index="case").with_columns(y=True)
    cells = cells.with_columns(a=pl.col("variable") != "gained", b=pl.col("variable") != "lost")
    return ff.evaluate(cells, label="y", score=["a", "b"], frequency="value", by="case").compare("recall")


@pytest.mark.parametrize("gained", [3, 4, 5, 6, 7])
def test_disagreements_all_one_way_are_judged_as_by_the_sign_test(gained):
    row, is_significant = row_of(disagreeing([gained], [0])), stats.binomtest(0, gained).pvalue < 0.05
    assert (row["p_value"] < 0.05, row["lower"] > 0) == (is_significant, is_significant)


@pytest.mark.parametrize("rows", [60, 100, 1000])
def test_few_disagreements_seldom_pass_a_worse_model_as_not_inferior(rows):
    """Exactly, by going through every outcome."""
    gained, lost = np.indices((25, 35)).reshape(2, -1)
    lower = disagreeing(gained, lost, rows)["lower"].to_numpy()
    outcomes, passed = np.column_stack([gained, lost, rows - gained - lost]), []
    for gain, margin in product([0.01, 0.5, 1, 2, 4, 8], np.arange(1, 10, 0.25)):
        chances = np.array([gain, gain + margin, rows - 2 * gain - margin]) / rows
        passed.append(stats.multinomial.pmf(outcomes, rows, chances) @ (lower > -margin / rows))
    assert max(passed) < 0.04


@pytest.mark.parametrize("events", [0, 1, 5])
def test_few_events_get_poisson_bounds(events):
    row = row_of(evaluate(np.arange(1000) < events, np.full(1000, 0.002)).metrics("observed_expected"))
    # Exact bounds that leave 4% on each side, for two expected events.
    lower, upper = np.nan_to_num(stats.chi2.ppf([0.04, 0.96], [2 * events, 2 * events + 2])) / 4
    assert row["lower"] == close(lower, rel=0.02)
    assert row["upper"] >= 0.99 * upper


def test_a_likelihood_ratio_without_false_positives_has_a_lower_bound():
    ev = evaluate([1, 1, 0], [0.9, 0.1, 0.1], columns={"n": [8000, 2000, 100]}, frequency="n")
    row = row_of(ev.check("lr_positive >= 10", confident=True))
    assert (row["estimate"], row["upper"], row["verdict"]) == (None, None, "pass")
    assert row["lower"] == close(0.8 / stats.binomtest(0, 100).proportion_ci(method="wilson").high, rel=0.02)


def test_uneven_weights_are_charged_once():
    rng = np.random.default_rng(0)
    rows = binormal(rng, 40_000, 0.5).with_columns(w=rng.lognormal(0, 2, 40_000), sample=pl.row_index() // 400)
    table = ff.evaluate(rows, label="y", score="s", weight="w", by="sample").metrics("roc_auc")
    assert (table["upper"] - table["lower"]).median() < 1.2 * 2 * 1.96 * table["estimate"].std()


def test_a_weight_that_outweighs_its_class_is_not_trusted():
    rows = binormal(np.random.default_rng(0), 400).with_columns(w=pl.when(pl.row_index() == 0).then(400).otherwise(1))
    settings = {"label": "y", "score": "s", "weight": "w"}
    for ev in (ff.evaluate(rows, **settings), ff.from_tally(ff.tally(rows, **settings))):
        table = ev.check(["roc_auc >= 0", "mcc >= -1", "brier <= 1"], confident=True)
        assert table.select("verdict", pl.col("note").str.contains("heavy weights")).rows() == [("undecided", True)] * 3


def test_a_stratum_in_which_no_positive_was_drawn_may_hold_some():
    # One low score in twenty was kept. If two of those had been positive, a third of the positives would lie there.
    rng = np.random.default_rng(0)
    y, is_low = np.arange(200) < 80, np.arange(200) >= 160
    s = np.where(is_low, 0.1, 0.5 + 0.2 * y) + 0.3 * rng.random(200)
    ev = evaluate(y, s, columns={"w": np.where(is_low, 20, 1)}, weight="w")
    assert ev.metrics("roc_auc")["estimate"].item() > 0.99
    assert (ev.metrics(["roc_auc", "recall"])["lower"] < [0.85, 0.7]).all()


@pytest.mark.parametrize("confident", [False, True])
def test_a_bound_within_the_pooling_error_is_undecided(confident):
    rows = binormal(np.random.default_rng(0), 20_000)
    pooled = ff.from_tally(ff.tally(rows, label="y", score="s", digits=1))
    edge = pooled.metrics("roc_auc")["lower" if confident else "estimate"].item()
    rules = [("roc_auc", ">=", bound) for bound in (0.5, edge - 1e-4, 0.95)]
    assert pooled.check(rules, confident=confident)["verdict"].to_list() == ["pass", "undecided", "fail"]
