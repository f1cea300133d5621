"""The metrics of a validation study and of a fraud desk, against other tools and sums by hand."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.support import close, evaluate, example, expanded
from tests.tables.predictions import ROWS, arrays, evaluation

WORTH = ROWS.with_columns(amount=pl.col("amount") * (pl.col("patient") % 7 > 0))
VALUED = ["recall(value=amount)", "mcc(value=amount)", "fpr(value=amount, threshold=0.3)"]
TOP = ["recall_at_k(share=0.2, value=amount)", "precision_at_k(k=31, value=amount)"]


def estimates(ev, metrics):
    return ev.metrics(metrics, interval=None)["estimate"].to_list()


def test_values_match_r():
    """R's rms 8.1.1: `lrm(y ~ rcs(qlogis(p), 4))` and `val.prob`. pROC 1.19.1: the best of `coords(roc, "all")`."""
    expected = {
        "ici": 0.0128125971434,
        "brier_skill": 0.518620042392,
        "specificity_at_recall(min_recall=0.8)": 0.88219895288,
        "precision_at_recall(min_recall=0.8)": 0.677419354839,
        "recall_at_precision(min_precision=0.7)": 0.766949152542,
    }
    ev = ff.evaluate(example("income").head(2000), label="income_over_50k", score="p_hgb")
    assert estimates(ev, list(expected)) == close(list(expected.values()), 1e-8)


def test_weighted_values_match_scikit_learn():
    y, s, w = arrays(weight="w")
    precision, recall, _ = sk.precision_recall_curve(y, s, sample_weight=w)
    fpr, tpr, _ = sk.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
    expected = {
        "recall_at_precision(min_precision=0.7)": recall[precision >= 0.7].max(),
        "precision_at_recall(min_recall=0.7)": precision[recall >= 0.7].max(),
        "specificity_at_recall(min_recall=0.7)": 1 - fpr[tpr >= 0.7].min(),
        "brier_skill": sk.r2_score(y, s, sample_weight=w),
        "diagnostic_odds_ratio": np.divide(*sk.class_likelihood_ratios(y, s >= 0.5, sample_weight=w)),
        "recall(value=amount)": sk.recall_score(y, s >= 0.5, sample_weight=w * ROWS["amount"].to_numpy()),
    }
    assert estimates(evaluation(weight="w"), list(expected)) == close(list(expected.values()))


@pytest.mark.parametrize("metric", [ff.ici, ff.brier_skill, ff.recall.with_options(value="amount")], ids=str)
def test_the_standard_error_is_the_one_that_nudging_each_weight_gives(metric):
    nudged = pl.DataFrame({"nudged": range(-1, ROWS.height)}).join(ROWS.with_row_index(), how="cross")
    # Unequal weights keep a knot from lying where a nudge would move it.
    weight = pl.col("w") * (1 + 1e-6 * (pl.col("index") == pl.col("nudged")))
    first, *others = estimates(evaluation(nudged, by="nudged", weight=weight), metric)
    error = evaluation(weight="w").metrics(metric)["std_error"].item()
    assert error == pytest.approx(np.linalg.norm(np.subtract(others, first)) * 1e6, rel=0.005)


def test_a_limit_that_nothing_meets_gives_no_recall_and_an_interval():
    (row,) = (
        evaluate([0, 1, 1, 0] * 20, [0.9, 0.9, 0.7, 0.1] * 20)
        .metrics("recall_at_precision(min_precision=0.9)")
        .rows(named=True)
    )
    assert row["estimate"] == row["lower"] == 0 < row["upper"]


def test_the_interval_at_a_chosen_threshold_is_wider_than_at_a_fixed_one():
    cut = evaluation().choose_threshold(maximize="specificity", require="recall >= 0.8")
    chosen = evaluation().metrics("specificity_at_recall(min_recall=0.8)").row(0, named=True)
    fixed = evaluation(threshold=cut).metrics("specificity").row(0, named=True)
    assert chosen["estimate"] == close(fixed["estimate"])
    assert chosen["lower"] < fixed["lower"] - 0.02
    assert chosen["upper"] > fixed["upper"] + 0.02


def test_cost_prices_all_four_cells():
    flagged = pl.col("s") >= 0.5
    paid = pl.when(flagged & pl.col("y")).then(-pl.col("amount")).when(flagged).then(2).when("y").then(7).otherwise(0.5)
    cost, expected = ff.cost.with_options(fp=2, fn=7, tp=-pl.col("amount"), tn=0.5), ROWS.select(paid).to_series()
    assert ROWS.select(cost("y", "s")).item() == close(expected.mean())
    assert evaluation().sweep([0.5], metrics=cost)[cost.name].item() == close(expected.mean())
    row = evaluation(ROWS.lazy()).metrics(cost).collect().row(0, named=True)
    assert (row["estimate"], row["std_error"]) == close((expected.mean(), expected.std() / ROWS.height**0.5))
    assert ff.cost.compute([1, 1, 0, 0], [0.9, 0.1, 0.9, 0.1], fp=1, fn=10, tp=100, tn=1000) == 1111 / 4


@pytest.mark.parametrize("cluster", [None, "patient"])
def test_a_value_weighs_its_own_metric_alone(cluster):
    found = evaluation(WORTH, cluster=cluster).metrics([*VALUED, "recall"]).select("estimate", "lower", "upper")
    weighted = evaluation(WORTH, cluster=cluster, weight="amount").metrics(["recall", "mcc", "fpr(threshold=0.3)"])
    # A cluster of worthless rows still counts as one of the sample's.
    assert_frame_equal(found[:3], weighted.select(found.columns), rel_tol=5e-3 if cluster else 1e-7)
    assert_frame_equal(found[3], evaluation(cluster=cluster).metrics("recall").select(found.columns))


def test_the_top_counts_rows_and_adds_up_their_value():
    rows = WORTH.with_columns(s=pl.col("s") * 0.99 + pl.int_range(pl.len()) * 1e-6).sort("s", descending=True)
    caught = rows["amount"] * rows["y"]
    expected = [caught[:48].sum() / caught.sum(), caught[:31].sum() / rows["amount"][:31].sum()]
    assert estimates(evaluation(rows), TOP) == close(expected)
    # A tie across the cut counts in proportion.
    assert ff.recall_at_k.compute([1, 1, 0, 1], [3, 2, 2, 1], k=2, value=[10, 30, 5, 60]) == 0.25


def test_a_value_works_alike_everywhere():
    settings, metrics = {"weight": "w", "by": "fold", "slices": "g"}, VALUED + TOP
    for listed in (VALUED, metrics):
        lazy = evaluation(WORTH.lazy(), cluster="patient", **settings).metrics(listed).collect()
        assert_frame_equal(lazy, evaluation(WORTH, cluster="patient", **settings).metrics(listed), rel_tol=1e-7)
    for table in (lambda ev: ev.metrics(metrics, interval="bootstrap", resamples=20), lambda ev: ev.gaps(VALUED)):
        counted, copied = evaluation(WORTH, frequency="n", **settings), evaluation(expanded(WORTH, "n"), **settings)
        assert_frame_equal(table(counted), table(copied), rel_tol=1e-6)
    chosen = [ff.recall.with_options(value="amount"), ff.precision_at_k.with_options(k=31, value="amount")]
    expressions = (
        WORTH.lazy().group_by("fold").agg(each("y", "s", weight="w") for each in chosen).sort("fold").collect()
    )
    assert expressions.drop("fold").to_numpy().ravel() == close(
        estimates(evaluation(WORTH, weight="w", by="fold"), chosen)
    )
    swept = evaluation(WORTH.lazy()).sweep([0.5], metrics=VALUED[:2]).collect()
    assert swept.select(VALUED[:2]).row(0) == close(estimates(evaluation(WORTH), VALUED[:2]))
    assert (
        WORTH.select(ff.confusion("y", "s", value="amount")).item()["fn"]
        == WORTH.filter("y", pl.col("s") < 0.5)["amount"].sum()
    )


def test_a_share_is_that_part_of_each_group():
    ev = evaluation(by="fold", weight="w")
    for fold, total in ROWS.group_by("fold").agg(pl.sum("w")).rows():
        assert_frame_equal(ev.top_k(share=[0.1, 1]).filter(fold=fold), ev.top_k([total / 10, total]).filter(fold=fold))
        found = ev.metrics(["precision_at_k(share=0.1)", "recall_at_k(share=0.1)"]).filter(fold=fold)["estimate"]
        assert found.to_list() == close(ev.top_k(total / 10).filter(fold=fold).select("precision", "recall").row(0))


def test_less_than_one_row_draws_a_warning_unless_there_are_weights():
    calls = [
        lambda **more: evaluation(**more).top_k(0.01),
        lambda **more: evaluation(**more).metrics("recall_at_k(k=0.01)"),
        lambda **more: ff.recall_at_k("y", "s", k=0.01, **more),
        lambda **more: ff.recall_at_k.compute(ROWS["y"], ROWS["s"], k=0.01, **{k: ROWS[v] for k, v in more.items()}),
    ]
    for call in calls:
        call(weight="w")
        with pytest.warns(UserWarning, match="top 1% of the rows, give share=0.01"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ev: ev.metrics("recall_at_k(k=5, share=0.1)"), "either a number of rows or a share"),
        (lambda ev: ev.metrics("recall_at_k"), r"recall_at_k\(k=100\)"),
        (lambda ev: ev.top_k(), "either a number of rows or a share"),
        (lambda ev: ev.top_k(share=5), r"`share` must be a number in \(0, 1\]"),
        (lambda ev: ev.metrics(ff.recall.with_options(value=-pl.col("amount"))), "Value 'amount' must not be negative"),
        (lambda _: ROWS.select(ff.recall("y", "s", value=-pl.col("amount"))), "Value 'amount' must not be negative"),
        (lambda ev: ev.metrics("recall(value=3)"), "`value` takes a column"),
        (lambda ev: ev.metrics("roc_auc(value=amount)"), "no option 'value'"),
        (lambda ev: ev.metrics("cost(fp=1, fn=amount, value=amount)"), "Leave out `value`"),
        (lambda ev: ev.choose_threshold(require="recall(value=amount) > 0.5", confident=True), "price or value"),
        (lambda _: ff.from_tally(ff.tally(ROWS, label="y", score="s")).metrics(VALUED), "`value` needs the rows"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(ff.InputError, match=message):
        call(evaluation())


def test_a_formula_cannot_have_an_option_of_its_own_named_value():
    def profit(c, *, value):
        return value * c.tp

    with pytest.raises(ff.InputError, match="option named 'value'"):
        ff.threshold_metric()(profit)
