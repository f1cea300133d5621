"""Cross-validation: the mean over folds with Nadeau and Bengio's correction, and the rows pooled for other tables."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk

import fourfold as ff
from tests.several.many import FIRST, NAMES, OTHER, animals, of_class
from tests.support import close

ONCE = animals(300).with_columns(is_owl=pl.col("y") == "owl")


def repeated(repeats, noise=0.3):
    """The same rows, cut into five folds anew and scored a little differently in each repeat."""
    rng = np.random.default_rng(3)
    return pl.concat(
        ONCE.with_columns(
            repeat=repeat,
            fold=rng.permutation(300) % 5,
            a=pl.col("owl") ** np.exp(rng.normal(0, noise, 300)),
            b=pl.col("other owl") ** np.exp(rng.normal(0, noise, 300)),
        )
        for repeat in range(repeats)
    )


ROWS = repeated(3)


def evaluation(rows=ROWS, **settings):
    return ff.evaluate(rows, **{"label": "is_owl", "score": "a", "fold": ["repeat", "fold"], "row_id": "id"} | settings)


def in_each_fold(metric, rows=ROWS):
    return np.array([metric(own) for own in rows.partition_by("repeat", "fold")])


def corrected(values, k=5):
    error = np.sqrt(values.var(ddof=1) * (1 / len(values) + 1 / (k - 1)))
    return [values.mean(), *stats.t.interval(0.95, k - 1, values.mean(), error), error]


def auc(rows, score="a", weight=None):
    return sk.roc_auc_score(rows["is_owl"], rows[score], sample_weight=weight and rows[weight])


@pytest.mark.parametrize(("repeats", "fold"), [(1, "fold"), (1, ["repeat", "fold"]), (3, ["repeat", "fold"])])
@pytest.mark.parametrize("weight", [None, "w"])
def test_the_mean_and_its_corrected_interval(repeats, fold, weight):
    rows = repeated(repeats)
    table = evaluation(rows, fold=fold, weight=weight, row_id=None).metrics("roc_auc")
    known = corrected(in_each_fold(lambda own: auc(own, weight=weight), rows))
    assert list(table.select("estimate", "lower", "upper", "std_error").row(0)) == close(known)
    assert table.select("model", "rows", "positives", "note").row(0) == ("a", 300, ONCE["is_owl"].sum(), None)
    assert table.columns == evaluation(ROWS.filter(repeat=0), fold=()).metrics("roc_auc").columns


@pytest.mark.parametrize("is_long", [False, True])
def test_the_corrected_test(is_long):
    long = ROWS.unpivot(["a", "b"], index=["is_owl", "id", "repeat", "fold"]).sample(fraction=1, shuffle=True, seed=0)
    ev = evaluation(long, score="value", model="variable") if is_long else evaluation(score=["a", "b"])
    known = corrected(in_each_fold(lambda own: auc(own, "b") - auc(own)))
    found = ev.compare("roc_auc").select("difference", "lower", "upper", "std_error", "p_value").row(0)
    assert list(found) == close([*known, 2 * stats.t.sf(abs(known[0] / known[3]), 4)])


def test_a_metric_without_an_analytic_error_has_one_from_the_folds():
    known = corrected(in_each_fold(lambda own: ff.ks.compute(own["is_owl"], own["a"])))
    assert list(evaluation().metrics("ks").select("estimate", "lower", "upper").row(0)) == close(known[:3])


def test_rules_judge_the_mean_and_its_interval():
    mean, lower, *_ = corrected(in_each_fold(auc))
    rules = [f"roc_auc >= {bound}" for bound in (lower - 0.001, lower + 0.001, mean + 0.001)]
    assert evaluation().check(rules)["verdict"].to_list() == ["pass", "pass", "fail"]
    assert evaluation().check(rules, confident=True)["verdict"].to_list() == ["pass", "undecided", "undecided"]


def test_groups_and_segments_are_their_rows_alone():
    table = evaluation(by="young", slices="site").metrics(["brier", "accuracy"]).filter(young=True, segment="west")
    known = evaluation(ROWS.filter(young=True, site="west")).metrics(["brier", "accuracy"])
    assert_frame_equal(table.drop("young", "slice", "segment"), known)


@pytest.mark.parametrize("metrics", [["recall", "log_loss"], ["roc_auc"]])
def test_lazy_is_eager(metrics):
    assert_frame_equal(
        *(evaluation(rows, by="young").metrics(metrics).lazy().collect() for rows in (ROWS.lazy(), ROWS))
    )


def test_arrays():
    ev = ff.evaluate(label=ROWS["is_owl"], score={"a": ROWS["a"]}, fold={"repeat": ROWS["repeat"], "k": ROWS["fold"]})
    assert_frame_equal(ev.metrics(), evaluation().metrics())


def test_classes_are_averaged_within_each_fold():
    def macro(own, names=NAMES):
        return sk.f1_score(own["k"], own.select(names).to_numpy().argmax(axis=1), average="macro")

    ev = evaluation(label="y", score={"a": FIRST, "b": OTHER})
    found = [of_class(ev.metrics("f1").filter(model="a"), "(macro)", name)["f1"] for name in ("estimate", "lower")]
    assert found == close(corrected(in_each_fold(macro))[:2])
    known = corrected(in_each_fold(lambda own: macro(own, [f"other {name}" for name in NAMES]) - macro(own)))
    assert of_class(ev.compare("f1"), "(macro)", "upper") == close({"f1": known[2]})
    assert ev.confusion_matrix().filter(model="a")["count"].sum() == close(300)


class TestNotes:
    def test_a_fold_without_a_value_is_named(self):
        rows = repeated(1).filter(~pl.col("is_owl") | (pl.col("fold") != 2))
        row = evaluation(rows, fold="fold").metrics("roc_auc").row(0, named=True)
        assert row["estimate"] == close(in_each_fold(auc, rows.filter(pl.col("fold") != 2)).mean())
        assert row["note"].startswith("Left out, undefined in fold '2'.")

    def test_leave_one_out_points_to_pooling(self):
        row = evaluation(repeated(1), fold="id").metrics("roc_auc").row(0, named=True)
        assert row["estimate"] is None
        assert "leave out `fold` to pool their rows" in row["note"]

    def test_one_fold_has_no_interval(self):
        row = evaluation(ROWS.filter(fold=1)).metrics("roc_auc").row(0, named=True)
        assert (row["lower"], row["note"]) == (None, "No interval: it needs two folds of one repeat.")

    def test_the_prevalence_of_folds_says_nothing_of_the_population(self):
        assert evaluation().metrics("prevalence")["lower"].item() is None

    def test_a_model_does_not_differ_from_itself(self):
        row = (
            evaluation(score={"a": "a", "b": "a"}).compare("roc_auc").select("lower", "upper", "p_value", "note").row(0)
        )
        assert row == (0, 0, 1, "The two models are the same on these rows.")

    def test_a_cluster_must_stay_within_one_fold(self):
        assert "a cluster lies in several folds" in evaluation(cluster="home").metrics("recall")["note"].item()
        assert evaluation(cluster="home").check("recall > 0", confident=True)["verdict"].item() == "undecided"
        grouped = ROWS.with_columns(fold=(pl.col("home") + pl.col("repeat")) % 5)
        assert evaluation(grouped, cluster="home").metrics("recall")["note"].item() is None

    @pytest.mark.parametrize("fold", [(), "fold", ["fold", "repeat"]])
    def test_repeats_that_are_not_declared_draw_a_warning(self, fold):
        with pytest.warns(UserWarning, match="An id recurs.*`cluster`.*`fold`"):
            evaluation(fold=fold).metrics("recall")


POOLED = {
    "confusion": lambda ev: ev.confusion(),
    "confusion_matrix": lambda ev: ev.confusion_matrix(),
    "roc_curve": lambda ev: ev.roc_curve(),
    "calibration": lambda ev: ev.calibration(4),
    "top_k": lambda ev: ev.top_k(25),
    "gaps": lambda ev: ev.gaps(["recall", "roc_auc", "brier"]),
    "fairness": lambda ev: ev.fairness(),
    "pool": lambda ev: ev.pool("roc_auc", over="young"),
}


class TestPooledRows:
    @pytest.mark.parametrize("name", POOLED)
    @pytest.mark.parametrize("weight", [None, "w"])
    def test_a_row_s_repeats_count_as_one(self, name, weight):
        settings = {"by": "young", "slices": "site", "weight": weight}
        known = POOLED[name](evaluation(repeated(1, noise=0), fold=(), cluster="id", **settings))
        for rows in (repeated(3, noise=0), repeated(3, noise=0).lazy()):
            found = POOLED[name](evaluation(rows, **settings)).lazy().collect()
            assert_frame_equal(found, known, check_dtypes=False, rel_tol=1e-6)

    def test_one_repeat_is_simply_its_rows(self):
        rows = repeated(1)
        assert_frame_equal(evaluation(rows, fold="fold").calibration(), evaluation(rows, fold=()).calibration())

    def test_repeats_need_a_row_id(self):
        with pytest.raises(ff.InputError, match="`row_id=`"):
            evaluation(ROWS.lazy(), row_id=None).roc_curve()


def test_refusals():
    with pytest.raises(ff.InputError, match="spread of the folds"):
        evaluation().metrics(interval="bootstrap")
    for rows in (ROWS, ROWS.lazy()):
        with pytest.raises(ff.InputError, match="Fold 'fold' is missing"):
            evaluation(rows.with_columns(pl.col("fold").replace(0, None))).metrics("recall").lazy().collect()
