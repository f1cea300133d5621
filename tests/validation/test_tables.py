"""The smooth calibration curve, recalibration, bands on curves, and the size of the next study."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import fourfold as ff
from tests.support import binormal, close, evaluate, example
from tests.tables.predictions import ROWS, arrays, evaluation

METHODS = ("logistic", "isotonic", "smooth")
INCOME = ff.evaluate(example("income").head(2000), label="income_over_50k", score="p_hgb")


def applied(expression, scores):
    return pl.DataFrame({"s": scores}).select(expression).to_series()


def test_the_calibration_curve_matches_r():
    """R's `glm` on the basis of `rcspline.eval`, with Wald bounds, at the least and the greatest probability."""
    first, last = INCOME.calibration_curve().select("observed", "lower", "upper")[[0, -1]].rows()
    assert first == close((5.51317096135e-05, 1.11002639708e-07, 0.0266553326691), 1e-6)
    assert last == close((0.998942126768, 0.992593894719, 0.999849719356), 1e-6)


def test_the_calibration_curve_follows_a_bend():
    rng = np.random.default_rng(0)
    p = rng.beta(2, 2, 40_000)
    truth = lambda p: special.expit(special.logit(p) + 0.6 * np.sqrt(1 + special.logit(p) ** 2) - 0.6)  # noqa: E731
    curve = evaluate(rng.random(len(p)) < truth(p), p).calibration_curve()
    assert curve["predicted"].is_sorted()
    assert curve["predicted"][[0, -1]].to_list() == [p.min(), p.max()]
    assert curve["observed"].to_numpy() == pytest.approx(truth(curve["predicted"].to_numpy()), abs=0.02)


def test_one_class_has_no_curve():
    assert evaluate([0] * 4, [0.1, 0.2, 0.3, 0.4]).calibration_curve()["observed"].is_null().all()


def test_the_roc_band_is_close_to_the_bootstrap_of_proc():
    """pROC 1.19.1: `ci.se` with 500 resamples."""
    curve = INCOME.roc_curve(interval=True)
    assert_frame_equal(curve.drop("lower", "upper"), INCOME.roc_curve())
    assert curve.select(pl.col("tpr").is_between("lower", "upper").all()).item()
    for rate, bounds in {0.1: (0.7156, 0.8136), 0.3: (0.9301, 0.9725)}.items():
        assert curve.filter(pl.col("fpr") <= rate).row(-1)[-2:] == pytest.approx(bounds, abs=0.007)


@pytest.mark.parametrize(
    "settings", [{}, {"weight": "w", "cluster": "patient", "inclusive": False, "by": "fold"}, {"prevalence": 0.2}]
)
def test_the_decision_band_is_the_interval_of_the_net_benefit(settings, monkeypatch):
    monkeypatch.setattr("fourfold.inference.studies.pointwise._ROWS_AT_ONCE", 20)
    ev, columns = evaluation(**settings), ["lower", "upper"]
    expected = ev.metrics([f"net_benefit(threshold={cut})" for cut in (0.6, 0.3, 0.1)])
    assert_frame_equal(ev.decision_curve([0.3, 0.1, 0.6], interval=True)[columns], expected[columns])


@pytest.mark.parametrize("settings", [{"direction": "lower"}, {"scale": "logit"}])
def test_another_scale_gives_the_same_curves(settings):
    rows = ROWS.with_columns(pl.col("s").clip(0.01, 0.99) + 0.001)
    s = pl.col("s")
    other = rows.with_columns(s=1 - s if "direction" in settings else (s / (1 - s)).log())
    plain, turned = evaluation(rows), evaluation(other, **settings)
    for table in (lambda ev: ev.roc_curve(interval=True), lambda ev: ev.decision_curve(interval=True)):
        assert_frame_equal(table(plain).drop("threshold"), table(turned).drop("threshold"))
    assert_frame_equal(plain.calibration_curve(), turned.calibration_curve())
    for method in METHODS:
        assert_frame_equal(rows.select(plain.recalibration(method)), other.select(turned.recalibration(method)))


@pytest.mark.parametrize(
    "table",
    [
        lambda ev: ev.calibration_curve(),
        lambda ev: ev.roc_curve(interval=True),
        lambda ev: ev.decision_curve([0.2, 0.4], interval=True),
        lambda ev: ev.sample_size(["roc_auc", "brier", "recall"], width=0.05),
    ],
)
def test_a_scan_and_a_tally_give_what_the_rows_give(table):
    settings = {"label": "y", "score": "s", "by": "fold", "weight": "w"}
    clustered = (ff.evaluate(rows, cluster="patient", **settings) for rows in (ROWS, ROWS.lazy()))
    assert_frame_equal(*(table(ev).lazy().collect() for ev in clustered), rel_tol=1e-6)
    assert_frame_equal(
        table(ff.from_tally(ff.tally(ROWS, **settings))), table(ff.evaluate(ROWS, **settings)), rel_tol=1e-6
    )


def test_recalibration_matches_scikit_learn():
    (y, s, w), new = arrays(weight="w"), np.linspace(0.001, 0.999, 200)
    line = LogisticRegression(C=np.inf, tol=1e-12).fit(special.logit(s)[:, None], y, sample_weight=w)
    expected = line.predict_proba(special.logit(new)[:, None])[:, 1]
    assert applied(evaluation(weight="w").recalibration(), new).to_numpy() == close(expected, 1e-6)
    steps = IsotonicRegression(out_of_bounds="clip").fit(s, y, sample_weight=w)
    found, fitted = applied(evaluation(weight="w").recalibration("isotonic"), new).to_numpy(), steps.predict(s)
    inner = (new >= s[fitted > 0].min()) & (new <= s[fitted < 1].max())
    assert found[inner] == close(steps.predict(new[inner]))
    assert inner.mean() > 0.5
    assert 1e-3 < found[0] <= found[-1] < 1 - 1e-3
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_recalibration_improves_held_out_log_loss_without_python(method):
    sound = binormal(np.random.default_rng(1), 6_000, separation=1.5)
    rows = sound.with_columns(s=special.expit(2.5 * special.logit(sound["s"].to_numpy()) + 1))
    expression = evaluation(rows[:2_000].lazy()).recalibration(method)
    held_out = rows[2_000:].lazy().with_columns(expression)
    assert "python" not in held_out.explain().lower()
    before, after, best = (
        each.lazy().select(ff.log_loss("y", "s")).collect().item() for each in (rows[2_000:], held_out, sound[2_000:])
    )
    assert after - best < (before - best) / 10
    certain, lacking = applied(expression, [0.0, 1.0]), applied(expression, [None, np.nan, 1.5, -np.inf])
    assert 0 < certain[0] < certain[1] < 1
    assert lacking.is_null().all()


@pytest.mark.parametrize("method", METHODS)
def test_any_kind_of_score_can_be_recalibrated(method):
    rows = ROWS.with_columns(decided=pl.col("s") > 0.4, rating=ff.bands("s", [0.4]), points=(pl.col("s") > 0.4) * 90)
    for score in ("decided", "rating", "points"):
        found = rows.select(evaluation(rows, score=score, scale="raw").recalibration(method))
        assert found[score].to_list() == close(rows.select(pl.col("y").mean().over(score))["y"].to_list(), 1e-7)
    of_rows, of_tally = evaluation(score=["s", "t"]), ff.from_tally(ff.tally(ROWS, label="y", score=["s", "t"]))
    assert_frame_equal(*(ROWS.select(ev.recalibration(method, model="t")) for ev in (of_rows, of_tally)))


def test_the_sample_size_for_a_rate_is_the_one_at_which_wilsons_interval_is_that_wide():
    """At 80%, Wilson's interval is 0.1 wide for 244 trials."""
    ev = evaluate([1] * 100 + [0] * 300, [True] * 80 + [False] * 320)
    (rows, positives), *_ = ev.sample_size("recall", width=0.1).select("rows", "positives").rows()
    assert (rows, positives) == pytest.approx((4 * 244, 244), rel=0.005)


def test_a_sample_size_says_what_it_cannot_know():
    table = evaluate([1] * 9 + [0] * 9, [True] * 9 + [False] * 9, columns={"g": [0] * 12 + [1] * 6}, by="g")
    perfect, undefined = table.sample_size("recall", width=0.1).rows(named=True)
    assert "shows no variation" in perfect["note"]
    assert (undefined["rows"], undefined["note"]) == (None, "Undefined: no positives.")
    assert "clusters like these" in evaluation(cluster="patient").sample_size("recall", width=0.1)["note"].item()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluation().sample_size("recall", width=5), "5 points are 0.05"),
        (lambda: evaluation().sample_size("recall_at_k(k=10)", width=0.1), "`share` in place of `k`"),
        (lambda: evaluation().sample_size("ici", width=0.1), "calibration_slope instead"),
        (lambda: evaluation(score=["s", "t"]).recalibration(), "Name the one to recalibrate"),
        (
            lambda: evaluation(label="g", score=ff.classes(pl.col("g").reverse())).recalibration(),
            "one class against the rest",
        ),
        (lambda: evaluation(ROWS.filter("y")).recalibration(), "both classes"),
        (lambda: evaluation().recalibration("platt"), "'logistic', 'isotonic', 'smooth'"),
        (lambda: evaluation(scale="raw").calibration_curve(), "needs probabilities"),
        (lambda: evaluation().decision_curve(np.linspace(0, 1, 2_000), interval=True), "Too many thresholds"),
    ],
)
def test_what_makes_no_sense_is_refused(call, message):
    with pytest.raises(ff.InputError, match=message):
        call()
