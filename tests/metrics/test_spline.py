"""The smooth curve, against scikit-learn's logistic regression on SciPy's natural splines."""

import numpy as np
import polars as pl
import pytest
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from fourfold.data.sample import SCORE, Sample
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.spline import position, spline_logit, spline_of


def curve(label, score, scale="probability", group=0, **more):
    rows = pl.DataFrame({"label": np.asarray(label, bool), "score": score, **more})
    scoring = Scoring.of(scale, rows.schema["score"])
    group = np.broadcast_to(group, rows.height).astype(np.intp)
    rows = rows.with_columns(SCORE.cast(pl.Float64), group=pl.Series(group, dtype=pl.UInt32))
    spline = spline_of(Sample(rows, int(group.max()) + 1, scoring))
    x = rows.select(position(scoring, SCORE)).to_series().to_numpy()
    return spline, x, spline.chance(x, group)


def reference(label, x, weight):
    shares = (0.1, 0.5, 0.9) if len(x) < 400 else (0.05, 0.35, 0.65, 0.95)
    knots = np.unique(np.quantile(x, shares, weights=weight, method="inverted_cdf"))
    cardinal, inside = CubicSpline(knots, np.eye(len(knots)), bc_type="natural"), x.clip(knots[0], knots[-1])
    basis = cardinal(inside) + cardinal(inside, 1) * (x - inside)[:, None]
    model = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    return model.fit(basis, label, sample_weight=weight).predict_proba(basis)[:, 1]


@pytest.mark.parametrize("digits", [0, 12])
def test_each_group_gets_the_maximum_likelihood_curve(digits):
    rng = np.random.default_rng(digits)
    group = rng.permutation(np.repeat([0, 1, 3], [150, 900, 401]))
    x, weight = rng.normal(-1, 2, len(group)).round(digits), rng.lognormal(size=len(group)) * 1e-6
    label = rng.random(len(x)) < expit(np.sin(x) + x / 2)
    spline, _, chance = curve(label, expit(x), group=group, mass=weight)
    for each in (0, 1, 3):
        own = group == each
        assert chance[own] == pytest.approx(reference(label[own], x[own], weight[own] * 1e6), abs=1e-7)
        native = pl.select(
            spline_logit(pl.lit(pl.Series(x[own])), spline.knots[each], spline.coefficients[each])
        ).to_series()
        assert native.to_numpy() == pytest.approx(logit(chance[own]))
    assert not spline.is_separated.any()
    assert np.isnan(spline.coefficients[2]).all()


@pytest.mark.parametrize(
    ("low", "high", "scale"), [(False, True, "probability"), (0.0, 1.0, "raw"), (1e12, 1e12 + 1, "raw")]
)
def test_two_scores_get_two_rates(low, high, scale):
    label = [1] * 9 + [0] * 90 + [1, 1, 0]
    _, _, chance = curve(label, [low] * 99 + [high] * 3, scale)
    assert chance[[0, -1]] == pytest.approx([1 / 11, 2 / 3])


def test_one_score_gets_the_prevalence():
    assert curve([1, 0, 0, 0], [0.5] * 4)[2] == pytest.approx(0.25)


def test_neighbouring_floats_are_one_knot():
    score = np.repeat([0.3, np.nextafter(0.3, 1), 0.6], 8)
    spline, _, chance = curve([1, 0, 0, 0] * 4 + [1, 0] * 4, score)
    assert chance == pytest.approx([0.25] * 16 + [0.5] * 8)
    assert not spline.is_separated.any()
    assert curve([1, 0, 0, 0] * 4, score[:16])[2] == pytest.approx(0.25)


@pytest.mark.parametrize("label", [[0] * 20 + [1] * 20, [0] * 40, [0] * 19 + [1, 0] + [1] * 19])
def test_classes_that_barely_overlap_keep_a_finite_curve(label):
    score = np.linspace(0, 1, 40)
    score[20] = score[19] if label[19] else score[20]
    spline, _, chance = curve(label, score)
    assert spline.is_separated.all()
    assert np.isfinite(logit(chance)).all()
    assert chance[[0, 5, -5, -1]] == pytest.approx(np.array(label)[[0, 5, -5, -1]], abs=0.1)
