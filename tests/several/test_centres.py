"""`pool`. Its textbook method is tested against R's metafor 4.8, on the data of metafor's own examples.

Each expectation is from `predict(rma(..., test="adhoc"), pi.type="Riley")`, with tau and I² / 100 from the fit.
"""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special, stats

import fourfold as ff
from tests.several.many import FIRST, NAMES, animals
from tests.support import close

COLUMNS = ("estimate", "lower", "upper", "prediction_lower", "prediction_upper", "tau", "i_squared")
# Pritz (1997): patients who improved, and all patients, in 14 studies.
PRITZ = [16, 10, 4, 43, 10, 25, 13, 12, 22, 4, 5, 18, 58, 6], [17, 12, 8, 58, 10, 42, 14, 12, 41, 5, 6, 23, 68, 10]
# Colditz and others (1994): those with and without tuberculosis, vaccinated with BCG and not, in 13 trials.
BCG = np.array(
    [
        [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
        [119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886],
        [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
        [128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825],
    ]
)


def studies(tp, fn, fp=(), tn=()):
    cells = {(1, True): tp, (1, False): fn, (0, True): fp, (0, False): tn}
    rows = [(*cell, study, int(n)) for cell, counts in cells.items() for study, n in enumerate(counts)]
    table = pl.DataFrame(rows, ["y", "flag", "study", "n"], orient="row")
    return ff.evaluate(table, label="y", score="flag", by="study", frequency="n")


def pooled(evaluation, metric):
    return list(evaluation.pool(metric, over="study", interval="textbook").select(COLUMNS).row(0))


def test_small_studies_of_which_two_are_all_hits():
    known = [0.7574792951, 0.6481290698, 0.8411744722, 0.4303560209, 0.9281236028, 0.6038110455, 0.56559603]
    assert pooled(studies(PRITZ[0], np.subtract(PRITZ[1], PRITZ[0])), "recall") == close(known, 1e-6)


def test_by_default_a_rate_is_fitted_to_the_counts():
    """The reference integrates the binomial-normal likelihood by Gauss-Hermite quadrature, on a grid."""
    (hits, trials), (nodes, weights) = np.array(PRITZ)[:, :, None], np.polynomial.hermite_e.hermegauss(30)
    means, taus = np.linspace(0.2, 2.6, 121), np.linspace(0.3, 1.3, 21)
    rates = special.expit(means[:, None, None, None] + taus[:, None, None] * nodes)
    likelihood = (stats.binom.pmf(hits, trials, rates) @ weights).prod(axis=2)
    likeliest = (likelihood.sum(axis=0) * stats.t.pdf(taus / 0.5, 4)).argmax()
    mean = means[likelihood[:, likeliest].argmax()]
    found = studies(PRITZ[0], np.subtract(PRITZ[1], PRITZ[0])).pool("recall", over="study")
    assert found["estimate"].item() == pytest.approx(special.expit(mean), abs=0.005)


@pytest.mark.parametrize(("misses", "lower"), [(0, 0.984), (1, 0.983)])
def test_hardly_any_misses(misses, lower):
    ev = studies([100 - misses, *[100] * 7], [misses, *[0] * 7])
    assert round(pooled(ev, "recall")[1], 3) == lower
    row = ev.pool("recall", over="study").row(0, named=True)
    assert 0.97 < row["lower"] < stats.binomtest(800 - misses, 800).proportion_ci().low
    assert row["upper"] > 0.999


def test_a_perfect_centre_is_pooled():
    sizes = np.arange(20, 60)
    assert studies(sizes, [3, *[0] * 39], [2, *[0] * 39], sizes + 7).pool("mcc", over="study")["groups"].item() == 40


def test_rare_outcomes():
    known = [0.01646533311, 0.00609939173, 0.04367410787, 0.00039665455, 0.4139297461, 1.636639579, 0.9959603544]
    assert pooled(studies(*BCG[2:]), "recall") == close(known, 1e-6)


def test_a_risk_ratio_is_a_likelihood_ratio():
    known = [0.4894209398, 0.3300722485, 0.7256982598, 0.1341149984, 1.786025868, 0.5596813898, 0.9222138452]
    assert pooled(studies(*BCG), "lr_positive") == close(known, 1e-6)


def test_centres_that_agree_too_well_keep_the_plain_interval():
    known = [0.7999249218, 0.7369105431, 0.8509000755, 0.7119172354, 0.8661034104, 0, 0]
    assert pooled(studies([80, 81, 79, 160], [20, 19, 21, 40]), "recall") == close(known, 1e-6)


ROWS = animals(900).with_columns(is_owl=pl.col("y") == "owl", centre=pl.col("home") % 6)


def evaluation(rows=ROWS, **settings):
    return ff.evaluate(rows, **{"label": "is_owl", "score": "owl", "by": "centre"} | settings)


def test_the_other_keys_stay():
    table = evaluation(by=["centre", "young"], slices="site").pool(["roc_auc", "brier"], over="centre")
    assert table.columns == ["model", "young", "slice", "segment", "metric", *COLUMNS, "groups", "note"]
    known = evaluation(ROWS.filter(young=True, site="south")).pool(["roc_auc", "brier"], over="centre")
    assert_frame_equal(table.filter(young=True, segment="south").drop("young", "slice", "segment"), known)


def test_scans_and_tallies_agree_with_the_rows():
    settings, metrics = {"label": "is_owl", "score": "owl", "by": "centre", "weight": "w"}, ["recall", "log_loss"]
    known = ff.evaluate(ROWS, **settings).pool(metrics, over="centre")
    assert_frame_equal(ff.evaluate(ROWS.lazy(), **settings).pool(metrics, over="centre").collect(), known)
    assert_frame_equal(ff.from_tally(ff.tally(ROWS, **settings)).pool(metrics, over="centre"), known)


def test_classes_and_their_averages():
    table = evaluation(label="y", score=FIRST).pool("roc_auc", over="centre")
    assert table["class"].to_list() == [*NAMES, "(macro)", "(weighted)"]
    assert table.select(COLUMNS).row(0) == close(evaluation().pool("roc_auc", over="centre").select(COLUMNS).row(0))


def test_whatever_is_left_out_is_named():
    rows = ROWS.filter(~pl.col("is_owl") | (pl.col("centre") != 2)).with_columns(pl.col("centre").replace(5, None))
    row = evaluation(rows).pool("roc_auc", over="centre").row(0, named=True)
    assert (row["groups"], row["note"]) == (4, "Left out, undefined: '2'. Left out: the rows that name no group.")
    known = evaluation(rows.filter(pl.col("centre").is_in([0, 1, 3, 4]))).pool("roc_auc", over="centre")
    assert row["estimate"] == close(known["estimate"].item())


def test_too_few_centres():
    one, two = (
        evaluation(ROWS.filter(pl.col("centre") < n)).pool("recall", over="centre").row(0, named=True) for n in (1, 2)
    )
    assert (one["lower"], one["tau"], one["note"]) == (None, None, "No interval: it needs two groups.")
    assert (two["lower"] > 0, two["prediction_lower"]) == (True, None)


def test_a_cluster_must_stay_within_one_centre():
    assert evaluation(cluster="home").pool("recall", over="centre")["note"].item() is None
    assert "a cluster lies in several" in evaluation(cluster="site").pool("recall", over="centre")["note"].item()


def test_refusals():
    with pytest.raises(ff.InputError, match="Did you mean 'centre'"):
        evaluation().pool(over="center")
    with pytest.raises(ff.InputError, match="Pass that column as `by`"):
        evaluation(by=()).pool(over="centre")


def test_a_ratio_is_not_pulled_towards_the_centres_that_expect_most():
    """Every centre has 6 events in 200 rows. The log ratios lie evenly around 0, as only the predictions differ."""
    chances = 0.03 * np.exp(np.linspace(-1, 1, 40))
    rows = pl.DataFrame({"centre": range(40), "p": chances}).join(
        pl.DataFrame({"y": [1, 0], "n": [6, 194]}), how="cross"
    )
    ev = ff.evaluate(rows, label="y", score="p", by="centre", frequency="n")
    found = ev.pool("observed_expected", over="centre").row(0, named=True)
    assert found["estimate"] == pytest.approx(1, abs=0.02)
    assert found["tau"] == pytest.approx(np.log(chances).std(ddof=1), rel=0.02)
