"""`direction="lower"` on a score gives what the usual direction gives on its mirror image."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.report.pages import payload, text
from tests.support import METRICS, P, Y, close, evaluate
from tests.tables.predictions import ROWS

# Sixty-fourths, so that 1 - s is exact.
USUAL = ROWS.with_columns((pl.col("s", "t") * 64).round().clip(1, 63) / 64, cut=pl.col("n") / 4, rule=pl.col("t") > 0.4)
MIRRORS = {"probability": lambda value: 1 - value, "logit": lambda value: -value, "raw": lambda value: -value}
TABLES = {
    "metrics": lambda ev, _: ev.metrics(list(METRICS.values())),
    "counts and losses": lambda ev, at: ev.metrics(["brier", "net_benefit", f"recall(threshold={at(0.25)})"]).drop(
        "metric"
    ),
    "bootstrap": lambda ev, _: ev.metrics(["roc_auc", "f1", "brier"], interval="bootstrap", resamples=20),
    "confusion": lambda ev, _: ev.confusion(),
    "sweep": lambda ev, _: ev.sweep(),
    "sweep at": lambda ev, at: ev.sweep([at(0.25), at(0.75)], metrics="net_benefit"),
    "decision_curve": lambda ev, at: ev.decision_curve([at(0.25), at(0.5)]),
    "calibration": lambda ev, _: ev.calibration(8),
    "quantiles": lambda ev, _: ev.calibration(strategy="quantile"),
    "decomposition": lambda ev, _: ev.decomposition(),
    "top_k": lambda ev, _: ev.top_k([5, 30]),
    "choose_threshold": lambda ev, _: ev.choose_threshold(
        maximize="recall", require="precision >= 0.3", confident=True
    ),
    "compare": lambda ev, _: ev.compare(),
    "gaps": lambda ev, _: ev.gaps(),
    "weak_slices": lambda ev, _: ev.weak_slices("g", min_rows=5, fdr=0.99),
}


def pair(scale="probability", lazy=False, threshold=None, **settings):
    mirror = MIRRORS[scale]
    rows = USUAL.with_columns(mirror(pl.col("s", "t", "cut")).name.keep())
    settings = {"label": "y", "score": ["s", "t", "rule"], "scale": scale, "slices": "g", **settings}
    turned = mirror(threshold) if isinstance(threshold, float) else threshold
    lower = ff.evaluate(rows.lazy() if lazy else rows, **settings, threshold=turned, direction="lower")
    return lower, ff.evaluate(USUAL, **settings, threshold=threshold), mirror


def assert_mirrored(found, expected, mirror):
    found = found.lazy().collect().with_columns(mirror(pl.col("^threshold$")).name.keep())
    assert_frame_equal(found, expected, rel_tol=1e-6, abs_tol=1e-9)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "settings",
    [{}, {"lazy": True, "inclusive": False, "weight": "w", "threshold": 0.375}, {"scale": "logit", "lazy": True}],
    ids=["eager", "lazy", "logit"],
)
def test_every_table_is_mirrored(name, settings):
    lower, usual, mirror = pair(**settings, score=["s", "t"] if name == "metrics" else ["s", "t", "rule"])
    assert_mirrored(TABLES[name](lower, mirror), TABLES[name](usual, lambda value: value), mirror)


@pytest.mark.parametrize("lazy", [False, True])
def test_thresholds_by_row_by_model_and_as_chosen(lazy):
    lower, usual, mirror = pair(lazy=lazy, threshold="cut", by="n")
    assert_mirrored(lower.confusion(), usual.confusion(), mirror)
    chosen = pair(score="s")[0].choose_threshold(maximize="f1")
    columns = "threshold", "tp", "fp"
    rows = USUAL.with_columns(s=1 - pl.col("s"))
    for threshold, rows_compared in ((chosen, 4), ({"s": chosen["threshold"][0]}, 1)):
        ev = ff.evaluate(
            rows.lazy() if lazy else rows, label="y", score="s", slices="g", threshold=threshold, direction="lower"
        )
        assert (
            ev.confusion()
            .lazy()
            .collect()
            .select(columns)
            .head(rows_compared)
            .equals(chosen.select(columns).head(rows_compared))
        )


def test_expressions_are_mirrored():
    rows = USUAL.with_columns(low=1 - pl.col("s"), low_cut=1 - pl.col("cut"), negated=-pl.col("s"))
    for name, metric in METRICS.items():
        lower = metric("y", "negated" if name == "hinge_loss" else "low", direction="lower")
        found, expected = rows.select(found=lower, expected=metric("y", "s")).row(0)
        assert found == close(expected, 1e-7), name
    for expression in (ff.confusion, ff.outcome):
        lower = rows.select(expression("y", "low", threshold="low_cut", direction="lower"))
        assert lower.equals(rows.select(expression("y", "s", threshold="cut")))


def test_a_row_is_flagged_at_or_under_the_threshold():
    ev = evaluate(Y, [round(1 - p, 1) for p in P], direction="lower", threshold=0.4)
    assert ev.confusion().select("threshold", "tp", "fp").row(0) == (0.4, 2, 1)
    assert ev.sweep()["threshold"].to_list() == [float("-inf"), 0.1, 0.3, 0.4, 0.6, 0.8, 0.9]
    assert ev.calibration()["bin_lower"].to_list() == [0.1, 0.2, 0.4, 0.6, 0.7, 0.9]
    assert ev.metrics("log_loss")["estimate"].item() == close(sk.log_loss(Y, P))
    assert ev.decision_curve()["threshold"].to_list() == [percent / 100 for percent in range(1, 100)]


def test_tiny_p_values_keep_their_order():
    assert evaluate([1, 0, 1], [1e-300, 1e-30, 1e-200], direction="lower").metrics("roc_auc")["estimate"].item() == 1


@pytest.mark.parametrize("inclusive", [True, False])
def test_the_report_speaks_in_the_scores_units(inclusive):
    rows = USUAL.with_columns(s=1 - pl.col("s"))
    report = ff.evaluate(rows, label="y", score="s", direction="lower", inclusive=inclusive).report()
    sign = "≤" if inclusive else "<"
    assert f"score {sign} 0.5" in text(report, "summary")
    assert "A lower score means positive" in text(report, "methods")
    (slider,) = payload(report)["sliders"].values()
    cuts = [float(each["rule"].removeprefix(f"score {sign} ")) for each in slider["texts"]]
    assert cuts == sorted(cuts)
    for cut, each in zip(cuts, slider["texts"], strict=True):
        assert int(each["tp"]) == rows.filter("y", pl.col("s") <= cut if inclusive else pl.col("s") < cut).height


def test_a_formula_cannot_have_an_option_of_that_name():
    def signed(c, *, direction=1):
        return direction * c.tp

    with pytest.raises(ff.InputError, match="option named 'direction'"):
        ff.threshold_metric()(signed)
