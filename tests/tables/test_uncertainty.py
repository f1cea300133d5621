"""Standard errors and paired comparisons, against formulas and the jackknife."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import fourfold as ff
from fourfold.inference.core import resamples
from fourfold.metrics.declaration import definition_of
from tests.support import METRICS, close
from tests.tables.predictions import ROWS, arrays, evaluation

SMOOTH = [
    *("recall", "f1", "mcc", "kappa", "lift", "lr_positive", "net_benefit", "cost", "brier", "log_loss", "roc_auc"),
    *("gini", "average_precision", "partial_auc", "observed_expected", "calibration_slope", "calibration_intercept"),
]


def jackknife(statistics, cluster):
    """Standard errors from leaving out one row, or one cluster, at a time."""
    rows = ROWS.with_columns(unit=pl.col(cluster) if cluster else pl.int_range(pl.len()))
    copies = rows.join(rows.select(left_out=pl.col("unit").unique()), how="cross")
    values = copies.filter(pl.col("unit") != pl.col("left_out")).group_by("left_out").agg(statistics).drop("left_out")
    return {column.name: column.std(ddof=0) * np.sqrt(len(column) - 1) for column in values}


def errors(table):
    return dict(table.select("metric", "std_error").rows())


@pytest.mark.parametrize(("weight", "cluster"), [(None, None), ("w", None), (None, "patient"), ("w", "patient")])
def test_standard_errors_agree_with_the_jackknife(weight, cluster):
    metrics = [METRICS[name] for name in SMOOTH]
    ev = evaluation(score=["s", "t"], weight=weight, cluster=cluster)
    of_s, of_t = ([metric("y", score, weight=weight) for metric in metrics] for score in "st")
    # The jackknife runs a few percent high on a sample of this size.
    assert errors(ev.metrics(metrics).filter(model="s")) == close(jackknife(of_s, cluster), rel=0.08)
    differences = [t - s for s, t in zip(of_s, of_t, strict=True)]
    assert errors(ev.compare(metrics)) == close(jackknife(differences, cluster), rel=0.12)


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_rates_get_wilson_intervals(level):
    y, s, _ = arrays()
    flagged = s >= 0.5
    trials = {"recall": flagged[y], "precision": y[flagged], "fpr": flagged[~y], "accuracy": y == flagged}
    for name, *found in evaluation(level=level).metrics(list(trials)).select("metric", "lower", "upper").rows():
        assert found == close(
            list(stats.binomtest(trials[name].sum(), len(trials[name])).proportion_ci(level, "wilson"))
        )


def test_copies_of_a_row_in_one_cluster_add_no_precision():
    rows = ROWS.with_row_index("id")
    once, thrice = (evaluation(pl.concat([rows] * n), cluster="id").metrics() for n in (1, 3))
    assert errors(thrice) == close(errors(once), rel=1e-6)


@pytest.mark.parametrize("settings", [{}, {"weight": "w"}, {"cluster": "patient", "frequency": "n"}])
def test_the_bootstrap_is_seeded_and_close_to_the_analytic_error(settings):
    metrics = ["roc_auc", "brier", "f1", "cost(fp=1, fn=amount)"]

    def resampled(rows, seed):
        return evaluation(rows, **settings).metrics(metrics, interval="bootstrap", resamples=600, seed=seed)

    first = resampled(ROWS, 1)
    assert errors(first) == close(errors(evaluation(**settings).metrics(metrics)), rel=0.12)
    assert_frame_equal(first, resampled(ROWS.reverse(), 1))
    assert errors(first) != close(errors(resampled(ROWS, 2)), rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"weight": "w", "frequency": "n"}, {"cluster": "patient"}])
def test_resampling_the_steps_equals_sorting_each_resample(settings, monkeypatch):
    def tables():
        # A segment of so few rows loses a class, its top scores or all its rows in some resamples.
        ev = evaluation(ROWS.with_columns(few=pl.row_index() < 4), score=["s", "t"], slices=["g", "few"], **settings)
        ranking = [metric for metric in METRICS.values() if definition_of(metric).family == "ranking"]
        return [table(ranking, interval="bootstrap", resamples=100) for table in (ev.metrics, ev.compare)]

    by_steps = tables()
    assert by_steps[0]["note"].str.contains("resamples were undefined").any()
    monkeypatch.setattr(resamples, "_AsSteps", resamples._AsRows)
    for found, expected in zip(by_steps, tables(), strict=True):
        assert_frame_equal(found, expected, rel_tol=1e-8)


def test_comparing_a_loss_is_a_paired_t_test():
    y, s, _ = arrays()
    test = stats.ttest_rel((y - s) ** 2, (y - ROWS["t"].to_numpy()) ** 2)
    row = evaluation(score=["s", "t"]).compare("brier", reference="t").row(0, named=True)
    assert (row["model"], row["reference"]) == ("s", "t")
    assert [row["lower"], row["upper"], row["p_value"]] == close([*test.confidence_interval(), test.pvalue])


@pytest.mark.parametrize("interval", ["analytic", "bootstrap"])
def test_a_model_does_not_differ_from_itself(interval):
    table = evaluation(score={"a": "s", "b": "s"}).compare(list(METRICS.values()), interval=interval, resamples=20)
    assert table.select("difference", "p_value").unique().rows() == [(0, 1)]


def long_rows():
    wide = ROWS.with_row_index("id")
    return wide.unpivot(["s", "t"], index=["id", "y", "w", "g", "patient"]).sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("interval", ["analytic", "bootstrap"])
def test_long_data_compares_as_wide_data_does(interval):
    shared = {"slices": "g", "weight": "w", "cluster": "patient"}
    long = evaluation(long_rows(), score="value", model="variable", row_id="id", **shared)
    tables = [ev.compare(interval=interval, resamples=30) for ev in (long, evaluation(score=["s", "t"], **shared))]
    assert_frame_equal(*tables)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows, some: rows.filter(~some), "3 rows do not pair up on 'id'"),
        (lambda rows, some: pl.concat([rows, rows.filter(some)]), "repeats in 3 rows"),
        (lambda rows, some: rows.with_columns(pl.col("y") ^ some), "3 rows pair up on 'id' but differ in 'y'"),
    ],
)
@pytest.mark.filterwarnings("ignore:An id recurs")
def test_rows_that_do_not_pair_are_counted(spoil, message):
    rows = spoil(long_rows(), (pl.col("id") < 3) & (pl.col("variable") == "t"))
    with pytest.raises(ff.InputError, match=message):
        evaluation(rows, score="value", model="variable", row_id="id").compare()


@pytest.mark.parametrize(("direction", "hits"), [(1, 20), (-1, 0)])
@pytest.mark.filterwarnings("ignore:.*backwards")
def test_a_top_k_of_one_class_gets_the_exact_binomial_interval(direction, hits):
    rows = {"y": [0] * 50 + [1] * 50, "s": direction * np.arange(100.0), "w": [3.0] * 100}
    exact = stats.binomtest(hits, 20).proportion_ci()
    for k, weight in ((20, None), (60, "w")):
        ev = ff.evaluate(rows, label="y", score="s", scale="raw", weight=weight)
        table = ev.metrics(ff.precision_at_k.with_options(k=k), interval="bootstrap", resamples=20)
        assert table.select("lower", "upper").row(0) == close(tuple(exact))


@pytest.mark.parametrize(("max_fpr", "trials"), [(0.5, 10), (0.05, 5), (0.01, None)])
def test_full_recall_is_bounded_by_the_positives_or_by_the_negatives_that_set_the_threshold(max_fpr, trials):
    ev = ff.evaluate({"y": [0] * 100 + [1] * 10, "s": np.linspace(0, 1, 110)}, label="y", score="s")
    table = ev.metrics(ff.recall_at_fpr.with_options(max_fpr=max_fpr), interval="bootstrap", resamples=20)
    assert table["lower"].item() == (close(stats.binomtest(trials, trials).proportion_ci().low) if trials else None)


def test_ks_claims_no_skill_that_the_two_sample_test_does_not_find():
    generator = np.random.default_rng(0)
    y, s = np.arange(400) % 2 == 0, generator.random((20, 400))
    rows = {"y": np.tile(y, 20), "s": s.ravel(), "sample": np.repeat(range(20), 400)}
    table = ff.evaluate(rows, label="y", score="s", by="sample").metrics("ks", interval="bootstrap", resamples=200)
    is_plain_noise = stats.ks_2samp(s[:, y], s[:, ~y], axis=1).pvalue > 0.1
    assert table.filter(is_plain_noise)["lower"].unique().to_list() == [0]
