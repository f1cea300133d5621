"""Every cell and every difference under "Names in other libraries" in the guide.

scikit-learn is run. The figures for R were measured on these rows with R 4.5.3, pROC 1.19.1 and yardstick 1.3.2.
"""

import math
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import fourfold as ff
from tests.support import close, example

# Scores tie across the classes, and lie on the threshold and on the edges of bins.
Y = np.array([1, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0])
P = np.array([0.95, 0.9, 0.8, 0.8, 0.7, 0.6, 0.5, 0.5, 0.45, 0.4, 0.3, 0.3, 0.25, 0.2, 0.1, 0.05])
Q = np.array([0.7, 0.9, 0.4, 0.35, 0.8, 0.75, 0.3, 0.55, 0.2, 0.6, 0.65, 0.1, 0.45, 0.5, 0.25, 0.15])
W = np.array([1.0, 2, 3] * 5 + [4])
CLASS = np.repeat([0, 1, 2], [6, 4, 2])
CHANCES = np.column_stack(
    [
        [0.7, 0.6, 0.5, 0.2, 0.3, 0.8, 0.1, 0.5, 0.2, 0.3, 0.1, 0.45],
        [0.2, 0.1, 0.3, 0.7, 0.2, 0.1, 0.8, 0.4, 0.5, 0.6, 0.2, 0.3],
        [0.1, 0.3, 0.2, 0.1, 0.5, 0.1, 0.1, 0.1, 0.3, 0.1, 0.7, 0.25],
    ]
)
PREDICTED = CHANCES.argmax(axis=1)
TAGS = np.column_stack([Y, np.roll(Y, 1), Y[::-1]])
TAG_SCORES = np.column_stack([P, Q, 1 - P])


def binary(**settings):
    return ff.evaluate(**{"label": Y, "score": P} | settings)


def by_class(metric, label=CLASS, score=CHANCES, **settings):
    table = ff.evaluate(label=label, score=ff.classes(score), **settings).metrics(metric, interval=None)
    return dict(table.select("class", "estimate").iter_rows())


def estimate(metric, **settings):
    return binary(**settings).metrics(metric, interval=None)["estimate"].item()


def measured(figures):
    return pytest.approx(figures, abs=1e-9)


class TestScikitLearn:
    @pytest.mark.parametrize("weight", [None, W], ids=["plain", "weighted"])
    @pytest.mark.parametrize(
        ("metric", "function", "given"),
        [
            ("roc_auc", sk.roc_auc_score, P),
            ("partial_auc(max_fpr=0.2, standardized=True)", partial(sk.roc_auc_score, max_fpr=0.2), P),
            ("average_precision", sk.average_precision_score, P),
            ("log_loss", sk.log_loss, P),
            ("brier", sk.brier_score_loss, P),
            ("precision", sk.precision_score, P >= 0.5),
            ("npv", partial(sk.precision_score, pos_label=0), P >= 0.5),
            ("recall", sk.recall_score, P >= 0.5),
            ("specificity", partial(sk.recall_score, pos_label=0), P >= 0.5),
            ("f1", sk.f1_score, P >= 0.5),
            ("fbeta(beta=2)", partial(sk.fbeta_score, beta=2), P >= 0.5),
            ("accuracy", sk.accuracy_score, P >= 0.5),
            ("balanced_accuracy", sk.balanced_accuracy_score, P >= 0.5),
            ("mcc", sk.matthews_corrcoef, P >= 0.5),
            ("kappa", sk.cohen_kappa_score, P >= 0.5),
        ],
    )
    def test_two_classes(self, metric, function, given, weight):
        assert estimate(metric, weight=weight) == close(function(Y, given, sample_weight=weight))

    @pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
    @pytest.mark.parametrize(
        ("metric", "function", "reads_scores"),
        [
            ("precision", sk.precision_score, False),
            ("recall", sk.recall_score, False),
            ("f1", sk.f1_score, False),
            ("fbeta(beta=2)", partial(sk.fbeta_score, beta=2), False),
            ("roc_auc", partial(sk.roc_auc_score, multi_class="ovr"), True),
            ("average_precision", sk.average_precision_score, True),
        ],
    )
    def test_averages(self, metric, function, reads_scores, average):
        expected = function(TAGS, TAG_SCORES if reads_scores else TAG_SCORES >= 0.5, average=average)
        assert by_class(metric, TAGS, TAG_SCORES)[f"({average})"] == close(expected)
        expected = function(CLASS, CHANCES if reads_scores else PREDICTED, average=average, sample_weight=W[:12])
        if average != "micro":
            assert by_class(metric, weight=W[:12])[f"({average})"] == close(expected)
        elif not reads_scores:
            assert by_class("accuracy", weight=W[:12])["(overall)"] == close(expected)

    @pytest.mark.parametrize(
        ("metric", "function", "given"),
        [
            ("accuracy", sk.accuracy_score, PREDICTED),
            ("balanced_accuracy", sk.balanced_accuracy_score, PREDICTED),
            ("mcc", sk.matthews_corrcoef, PREDICTED),
            ("kappa", sk.cohen_kappa_score, PREDICTED),
            ("log_loss", sk.log_loss, CHANCES),
            ("brier", sk.brier_score_loss, CHANCES),
        ],
    )
    def test_overall_values(self, metric, function, given):
        assert by_class(metric, weight=W[:12])["(overall)"] == close(function(CLASS, given, sample_weight=W[:12]))

    def test_the_brier_score_of_two_columns_is_half_the_overall_one(self):
        columns = np.column_stack([1 - P, P])
        assert by_class("brier", Y, columns)["(overall)"] == close(2 * sk.brier_score_loss(Y, columns))

    def test_multilabel_accuracy_is_of_whole_rows(self):
        flagged, ours = TAG_SCORES >= 0.5, by_class("accuracy", TAGS, TAG_SCORES)["(micro)"]
        assert ours == close(1 - sk.hamming_loss(TAGS, flagged))
        assert ours > sk.accuracy_score(TAGS, flagged) == close((flagged == TAGS).all(axis=1).mean())

    def test_log_loss_is_clipped_by_the_type_of_the_scores(self):
        narrow = np.float32([0, 0.5])
        assert ff.log_loss.compute([1, 0], narrow, eps=2**-23) == close(sk.log_loss([1, 0], narrow), 1e-6)
        assert ff.log_loss.compute([1, 0], narrow) == close(sk.log_loss([1, 0], narrow.astype(float)))

    @pytest.mark.filterwarnings("ignore::UserWarning")
    @pytest.mark.parametrize(
        ("metric", "function", "labels", "theirs"),
        [
            (ff.precision, sk.precision_score, [0, 1], 0),
            (ff.recall, sk.recall_score, [0, 0], 0),
            (ff.f1, sk.f1_score, [0, 0], 0),
            (ff.mcc, sk.matthews_corrcoef, [0, 1], 0),
            (ff.average_precision, sk.average_precision_score, [0, 0], 0),
            (ff.balanced_accuracy, sk.balanced_accuracy_score, [0, 0], 1),
        ],
    )
    def test_undefined_values(self, metric, function, labels, theirs):
        assert (metric.compute(labels, [0, 0]), function(labels, [0, 0])) == (None, theirs)

    def test_an_average_counts_a_class_without_rows_as_zero(self):
        labels = np.minimum(CLASS, 1)
        ours, theirs = by_class("recall", labels), partial(sk.recall_score, labels, PREDICTED, average="macro")
        assert ours["(macro)"] == close(theirs(zero_division=np.nan))
        assert np.mean([ours[name] or 0 for name in "012"]) == close(theirs(zero_division=0))

    def test_confusion_matrix(self):
        expected = sk.confusion_matrix(Y, P >= 0.5).ravel().tolist()
        assert list(binary().confusion().select("tn", "fp", "fn", "tp").row(0)) == expected
        assert binary().confusion_matrix()["count"].to_list() == expected[::-1]
        matrix = ff.evaluate(label=CLASS, score=ff.classes(CHANCES)).confusion_matrix()
        assert matrix["count"].to_list() == sk.confusion_matrix(CLASS, PREDICTED).ravel().tolist()

    def test_curves(self):
        ours = binary().roc_curve().select("fpr", "tpr", "threshold")
        assert ours.to_numpy().transpose() == close(np.array(sk.roc_curve(Y, P, drop_intermediate=False)))
        assert ours.height > len(sk.roc_curve(Y, P)[0])
        ours, (precision, recall, thresholds) = binary().pr_curve().reverse(), sk.precision_recall_curve(Y, P)
        assert (ours["precision"][-1], precision[-1]) == (None, 1)
        assert ours["precision"].fill_null(1).to_numpy() == close(precision)
        assert ours["recall"].to_numpy() == close(recall)
        assert ours["threshold"].to_list() == [*thresholds, math.inf]

    @pytest.mark.parametrize("strategy", ["uniform", "quantile"])
    def test_calibration_bins_are_closed_on_the_right(self, strategy):
        expected = np.array(calibration_curve(Y, P, strategy=strategy))
        assert binary().calibration(5, strategy=strategy)["observed"].to_list() != close(expected[0].tolist())
        edges = np.linspace(0, 1, 6) if strategy == "uniform" else np.percentile(P, np.linspace(0, 100, 6))
        ours = binary().calibration([0, *np.nextafter(edges[1:-1], 1), 1])
        assert ours.select("observed", "predicted").to_numpy().transpose() == close(expected)

    def test_a_score_is_for_the_positive_class(self):
        predicted = (P >= 0.5).astype(int)
        assert ff.f1.compute(Y, predicted == 0, positive=0) == close(sk.f1_score(Y, predicted, pos_label=0))
        assert ff.average_precision.compute(Y, Q, positive=0) == close(sk.average_precision_score(Y, Q, pos_label=0))


class TestYardstick:
    """`truth` is `factor(Y, c(1, 0))`, and the predicted class is `P >= 0.5`."""

    @pytest.mark.parametrize(
        ("metric", "plain", "weighted"),
        [
            ("roc_auc", 0.7777777778, 0.8155555556),
            ("average_precision", 0.7590659341, 0.6836090226),
            ("log_loss", 0.5401290409, 0.5206514083),
            ("precision", 0.625, 0.4666666667),
            ("npv", 0.75, 0.8947368421),
            ("recall", 0.7142857143, 0.7777777778),
            ("specificity", 0.6666666667, 0.68),
            ("f1", 0.6666666667, 0.5833333333),
            ("fbeta(beta=2)", 0.6944444444, 0.6862745098),
            ("accuracy", 0.6875, 0.7058823529),
            ("balanced_accuracy", 0.6904761905, 0.7288888889),
            ("mcc", 0.3779644730, 0.4067462294),
            ("kappa", 0.375, 0.3772893773),
            ("flag_rate", 0.5, 0.4411764706),
        ],
    )
    def test_two_classes(self, metric, plain, weighted):
        assert [estimate(metric), estimate(metric, weight=W)] == measured([plain, weighted])

    @pytest.mark.parametrize(
        ("metric", "figures"),
        [
            # With `case_weights`, and the estimators "macro" and "macro_weighted".
            ("precision", {"(macro)": 0.6587301587, "(weighted)": 0.6686507937}),
            ("npv", {"(macro)": 0.8129629630, "(weighted)": 0.7863425926}),
            ("recall", {"(macro)": 0.6214285714, "(weighted)": 0.6666666667}),
            ("specificity", {"(macro)": 0.8064155487, "(weighted)": 0.7525799794}),
            ("f1", {"(macro)": 0.6353276353, "(weighted)": 0.6631054131}),
            ("fbeta(beta=2)", {"(macro)": 0.6259224120, "(weighted)": 0.6641695657}),
            ("balanced_accuracy", {"(macro)": 0.7139220601, "(weighted)": 0.7096233230}),
            ("flag_rate", {"(macro)": 0.3333333333, "(weighted)": 0.3993055556}),
            ("roc_auc", {"(macro)": 0.8597405483, "(weighted)": 0.8645887083}),
            ("average_precision", {"(macro)": 0.7850819116, "(weighted)": 0.8119482642}),
            ("accuracy", {"(overall)": 0.6666666667}),
            ("mcc", {"(overall)": 0.4494095383}),
            ("kappa", {"(overall)": 0.4450867052}),
            ("log_loss", {"(overall)": 0.7359502942}),
        ],
    )
    def test_three_classes(self, metric, figures):
        ours = by_class(metric, weight=W[:12])
        assert {name: ours[name] for name in figures} == measured(figures)

    def test_brier_class_is_halved_and_exponentiates_its_weights(self):
        assert estimate("brier") == measured(0.1875)
        assert by_class("brier")["(overall)"] / 2 == measured(0.2114583333)
        # With case_weights = W, and then with log(W).
        assert estimate("brier", weight=np.exp(W)) == measured(0.1612519922)
        assert estimate("brier", weight=W) == measured(0.1791911765)
        assert by_class("brier", weight=np.exp(W[:12]))["(overall)"] / 2 == measured(0.2123548457)

    def test_roc_auc_is_hand_and_tills_by_default(self):
        pairs = [(np.isin(CLASS, pair), each) for pair in combinations(range(3), 2) for each in pair]
        areas = [ff.roc_auc.compute(CLASS[kept] == each, CHANCES[kept, each]) for kept, each in pairs]
        assert np.mean(areas) == measured(0.8715277778)
        assert np.mean(areas) == close(sk.roc_auc_score(CLASS, CHANCES, multi_class="ovo"))
        assert by_class("roc_auc")["(macro)"] == measured(0.8585648148)

    def test_a_class_that_is_never_predicted_is_left_out(self):
        predicted = np.where(PREDICTED == 2, 0, PREDICTED)
        precision, f1 = (by_class(metric, score=predicted) for metric in ("precision", "f1"))
        assert (precision["2"], f1["2"]) == (None, 0)
        assert [(each["0"] + each["1"]) / 2 for each in (precision, f1)] == measured([0.6875, 0.7321428571])

    def test_the_first_level_is_positive(self):
        # With `factor(Y)`, and then with event_level = "second".
        assert [ff.recall.compute(Y, P < 0.5, positive=0), estimate("recall")] == measured([0.6666666667, 0.7142857143])

    def test_conf_mat_has_a_row_for_each_predicted_class(self):
        assert binary().confusion().select("tp", "fp", "fn", "tn").row(0) == (5, 3, 2, 6)
        assert binary(weight=W).confusion().select("tp", "fp", "fn", "tn").row(0) == (7, 8, 2, 17)

    def test_curves(self):
        assert_roc_curve_is_rs()
        precision = [1, 1, 1, 3 / 4, 4 / 5, 4 / 6, 5 / 8, 5 / 9, 6 / 10, 6 / 12, 7 / 13, 7 / 14, 7 / 15, 7 / 16]
        assert binary().pr_curve()["precision"].fill_null(1).to_list() == measured(precision)


def assert_roc_curve_is_rs():
    """pROC's `coords`, and yardstick's `roc_curve` after its first row. Both run by rising threshold."""
    ours = binary().roc_curve().reverse()
    assert (9 * (1 - ours["fpr"])).to_list() == measured([0, 1, 2, 3, 3, 5, 5, 6, 7, 8, 8, 9, 9, 9])
    assert (7 * ours["tpr"]).to_list() == measured([7, 7, 7, 7, 6, 6, 5, 5, 4, 4, 3, 2, 1, 0])


class TestPROC:
    """The curve is `roc(Y, P, levels = c(0, 1), direction = "<")`."""

    def test_ci_auc_is_a_clipped_wald_interval(self):
        ours = binary().metrics("roc_auc").row(0, named=True)
        assert [ours["estimate"], ours["std_error"]] == measured([0.7777777778, 0.1218583534])
        wald = np.clip(stats.norm.interval(0.95, ours["estimate"], ours["std_error"]), 0, 1)
        assert list(wald) == measured([0.5389397938, 1])
        assert list(binary().metrics("roc_auc", interval="textbook")["lower", "upper"].row(0)) == measured(list(wald))
        assert ours["lower"] < wald[0] < ours["upper"] < wald[1]

    def test_roc_test_is_a_z_test(self):
        ours = binary(score={"p": P, "q": Q}).compare("roc_auc").row(0, named=True)
        z = ours["difference"] / ours["std_error"]
        assert [z, 2 * stats.norm.sf(abs(z))] == measured([-0.3404569287, 0.7335124534])
        assert ours["p_value"] > 0.74
        textbook = binary(score={"p": P, "q": Q}).compare("roc_auc", interval="textbook")
        assert [textbook["p_value"].item()] == measured([0.7335124534])

    def test_roc_test_agrees_in_a_large_sample(self):
        ev = ff.evaluate(example("income"), label="income_over_50k", score=["p_logistic", "p_hgb"])
        ours = ev.compare("roc_auc").row(0, named=True)
        assert [ours["lower"], ours["upper"], ours["p_value"] * 1e45] == measured(
            [0.01524753038, 0.02014720151, 1.652939103]
        )

    def test_partial_auc_takes_specificities(self):
        # partial.auc = c(1, 0.8): corrected, plain, and corrected for 1 - P with allow.invalid.partial.auc.correct.
        area = partial(ff.partial_auc.compute, Y, max_fpr=0.2)
        ours = [area(P, standardized=True), area(P), area(1 - P, standardized=True)]
        assert ours == measured([0.6957671958, 0.0904761905, 0.4444444444])

    def test_coords(self):
        ours = [estimate(metric) for metric in ("precision", "npv", "recall", "specificity")]
        assert ours == measured([0.625, 0.75, 0.7142857143, 0.6666666667])
        assert_roc_curve_is_rs()

    def test_thresholds_lie_midway_between_scores(self):
        midpoints = binary().roc_curve().select(pl.col("threshold").rolling_mean(2)).to_series()[2:].reverse()
        theirs = [0.075, 0.15, 0.225, 0.275, 0.35, 0.425, 0.475, 0.55, 0.65, 0.75, 0.85, 0.925]
        assert midpoints.to_list() == measured(theirs)
        best = binary().choose_threshold(maximize="youden_j").select("threshold", "tp", "fp").row(0)
        assert best == (0.7, *binary(threshold=0.65).confusion().select("tp", "fp").row(0))
        # pROC lists both 0.3 and 0.75.
        tied = ff.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.2, 0.4, 0.6]).choose_threshold(maximize="youden_j")
        assert tied["threshold"].item() == 0.9

    def test_direction_and_levels(self):
        # direction = ">", and then levels = c(1, 0); each with the counts of `coords` at 0.5.
        for options, counts in (({"direction": "lower"}, (3, 7)), ({"positive": 0}, (3, 5))):
            assert ff.roc_auc.compute(Y, P, **options) == measured(0.2222222222)
            assert binary(**options).confusion().select("tp", "fp").row(0) == counts
