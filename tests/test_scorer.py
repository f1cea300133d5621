"""`ff.scorer` inside scikit-learn, against scikit-learn's own scorers."""

import math
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import fourfold as ff
from tests.support import METRICS, close

X, TARGET = make_classification(200, 6, weights=[0.7], flip_y=0.1, random_state=0)
WORDS = np.array(["ham", "spam"])[TARGET]
WEIGHT = np.arange(200) % 3 + 0.5
X3, THREE = make_classification(200, 6, n_informative=4, n_classes=3, weights=[0.5, 0.3], random_state=0)
X_TAGS, TAGS = make_multilabel_classification(200, 6, n_classes=3, random_state=0)
SCORERS = {
    "roc_auc": "roc_auc",
    "average_precision": "average_precision",
    "log_loss": "neg_log_loss",
    "brier": "neg_brier_score",
    "f1": "f1",
    "mcc": "matthews_corrcoef",
}
SCORERS_OF_CLASSES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "mcc": "matthews_corrcoef",
    "log_loss": "neg_log_loss",
    "brier": "neg_brier_score",
    "f1": "f1_macro",
    "recall": "recall_macro",
    "roc_auc": "roc_auc_ovr",
}


def quietly(function, *arguments, **options):
    """scikit-learn warns of each undefined value, and of defaults that will change."""
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **options)


def theirs(name, *arguments, **options):
    return quietly(sk.get_scorer(name), *arguments, **options)


def searched(scoring, features=X, labels=TARGET, **options):
    return GridSearchCV(LogisticRegression(), {"C": [0.001, 0.1, 10]}, scoring=scoring, **options).fit(features, labels)


def tuned(scoring, labels=TARGET, **metadata):
    search = TunedThresholdClassifierCV(GaussianNB(), scoring=scoring, thresholds=20, cv=2)
    return search.fit(X, labels, **metadata)


def output_of(code, stdin=b""):
    return subprocess.run([sys.executable, "-c", code], input=stdin, check=True, capture_output=True).stdout.decode()


class TestTwoClasses:
    @pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB(), LinearSVC()], ids=str)
    @pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
    def test_scorers_equal_scikit_learns(self, estimator, weight):
        estimator.fit(X, TARGET)
        for metric, name in SCORERS.items():
            if hasattr(estimator, "predict_proba") or "neg_" not in name:
                scorer = pickle.loads(pickle.dumps(ff.scorer(metric)))
                expected = theirs(name, estimator, X, TARGET, sample_weight=weight)
                assert scorer(estimator, X, TARGET, sample_weight=weight) == close(expected)

    @pytest.mark.parametrize("form", [list, pd.Series, pd.DataFrame, pd.Categorical, pl.Series])
    @pytest.mark.parametrize("labels", [TARGET, TARGET == 1, 2.0 * TARGET - 1, WORDS], ids=lambda each: str(each[0]))
    def test_any_form_of_labels(self, form, labels):
        estimator = GaussianNB().fit(X, labels)
        for metric in ("roc_auc", "mcc"):
            assert ff.scorer(metric)(estimator, X, form(labels)) == close(theirs(SCORERS[metric], estimator, X, labels))

    def test_the_positive_class_is_asked_for_only_where_it_matters(self):
        estimator = LogisticRegression().fit(X, WORDS)
        ham = estimator.predict_proba(X)[:, 0]
        assert ff.scorer("roc_auc")(estimator, X, WORDS) == close(sk.roc_auc_score(WORDS == "ham", ham))
        found = ff.scorer("average_precision", positive="ham")(estimator, X, WORDS)
        assert found == close(sk.average_precision_score(WORDS == "ham", ham))
        found = ff.scorer("recall(threshold=0.9)", positive="ham")(estimator, X, WORDS)
        assert found == close(sk.recall_score(WORDS == "ham", ham >= 0.9))
        with pytest.raises(ff.InputError, match="positive='spam'"):
            ff.scorer("precision")(estimator, X, WORDS)
        with pytest.raises(ff.InputError, match="classes are 'ham', 'spam'"):
            ff.scorer("precision", positive="Spam")(estimator, X, WORDS)

    def test_a_score_is_greater_when_better(self):
        estimator = GaussianNB().fit(X, TARGET)
        slope = ff.calibration_slope.compute(TARGET, estimator.predict_proba(X))
        assert ff.scorer("calibration_slope")(estimator, X, TARGET) == close(-abs(slope - 1))
        assert ff.scorer("cost(fp=1, fn=1)")(estimator, X, TARGET) == close(estimator.score(X, TARGET) - 1)
        with pytest.raises(ff.InputError, match="cannot score"):
            ff.scorer("flag_rate")

    def test_a_fold_that_lacks_a_class(self):
        estimator, is_ham = LogisticRegression().fit(X, WORDS), WORDS == "ham"
        loss = sk.log_loss(WORDS[is_ham], estimator.predict_proba(X[is_ham]), labels=estimator.classes_)
        assert ff.scorer("log_loss")(estimator, X[is_ham], WORDS[is_ham]) == close(-loss)
        naive = DummyClassifier().fit(X[is_ham], WORDS[is_ham])
        assert ff.scorer("brier")(naive, X, WORDS) == close(-sk.brier_score_loss(TARGET, np.zeros(200)))


class TestUndefined:
    @pytest.mark.parametrize(
        ("metric", "name", "flag", "labels"),
        [
            ("precision", "precision", 0, [0, 1]),
            ("ppv", "precision", 0, [0, 1]),
            ("mcc", "matthews_corrcoef", 0, [0, 1]),
            ("recall", "recall", 1, [0]),
            ("f1", "f1", 0, [0]),
            ("average_precision", "average_precision", 0, [0]),
            ("lr_positive", "positive_likelihood_ratio", 0, [0, 1]),
            ("lr_negative", "neg_negative_likelihood_ratio", 1, [0, 1]),
            ("balanced_accuracy", "balanced_accuracy", 0, [0]),
            ("balanced_accuracy", "balanced_accuracy", 0, [1]),
        ],
    )
    def test_it_scores_what_scikit_learns_scorer_gives(self, metric, name, flag, labels):
        estimator, kept = DummyClassifier(strategy="constant", constant=flag).fit(X, TARGET), np.isin(TARGET, labels)
        assert getattr(ff, metric).compute(TARGET[kept], np.full(kept.sum(), flag)) is None
        assert ff.scorer(metric)(estimator, X[kept], TARGET[kept]) == theirs(name, estimator, X[kept], TARGET[kept])

    @pytest.mark.parametrize(
        ("metric", "worst"),
        [("roc_auc", 0), ("youden_j", -1), ("fnr", -1), ("flags_per_hit", -math.inf), ("calibration_slope", -math.inf)],
    )
    def test_or_else_the_metrics_worst(self, metric, worst):
        assert ff.scorer(metric)(GaussianNB().fit(X, TARGET), X[TARGET == 0], TARGET[TARGET == 0]) == worst

    @pytest.mark.parametrize("name", [name for name, metric in METRICS.items() if metric.best is not None])
    def test_no_score_is_nan_and_a_sound_model_has_a_finite_one(self, name):
        scorer = ff.scorer(METRICS[name])
        for features, labels in ((X, TARGET), (X3, THREE)):
            assert math.isfinite(scorer(LogisticRegression().fit(features, labels), features, labels))
            constant = DummyClassifier().fit(features, labels)
            assert not math.isnan(scorer(constant, features[labels == 0], labels[labels == 0]))

    @pytest.mark.parametrize(("metric", "name"), [("mcc", "matthews_corrcoef"), ("precision", "precision")])
    def test_a_model_that_flags_nothing_does_not_win(self, metric, name):
        scorings = (ff.scorer(metric), name)
        ours, expected = (quietly(LogisticRegressionCV(Cs=[1e-6, 1], scoring=s).fit, X, TARGET) for s in scorings)
        assert ours.C_ == expected.C_ == 1
        features = np.column_stack([np.zeros(200), X])
        selectors = (SequentialFeatureSelector(LinearSVC(), n_features_to_select=1, scoring=s, cv=2) for s in scorings)
        ours, expected = (list(quietly(each.fit, features, TARGET).get_support(indices=True)) for each in selectors)
        assert ours == expected != [0]


class TestSearches:
    def test_a_grid_search_in_two_processes(self):
        ours, expected = searched(ff.scorer("roc_auc"), n_jobs=2), searched("roc_auc")
        assert ours.cv_results_["mean_test_score"] == close(expected.cv_results_["mean_test_score"])
        assert ours.best_params_ == expected.best_params_

    def test_scorers_in_a_dict_take_weights_and_labels_in_words(self):
        scoring = {"ours": ff.scorer("log_loss"), "theirs": "neg_log_loss"}
        search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, refit=False)
        found = search.fit(X.astype(np.float32), WORDS, sample_weight=WEIGHT).cv_results_
        assert found["mean_test_ours"] == close(found["mean_test_theirs"], 1e-5)

    def test_scorers_in_a_dict_keep_their_own_positive_class(self):
        scoring = {word: ff.scorer("average_precision", positive=word) for word in ("ham", "spam")}
        found = cross_validate(GaussianNB(), X, WORDS, scoring=scoring)
        for word in scoring:
            alone = sk.make_scorer(sk.average_precision_score, response_method="predict_proba", pos_label=word)
            assert found[f"test_{word}"] == close(cross_validate(GaussianNB(), X, WORDS, scoring=alone)["test_score"])

    @pytest.mark.parametrize("alias", [True, False, "importance"])
    def test_weights_are_routed_on_request(self, alias):
        def scores(scorer):
            scoring = pickle.loads(pickle.dumps(scorer.set_score_request(sample_weight=alias)))
            estimator = GaussianNB().set_fit_request(sample_weight=True)
            weights = {"sample_weight": WEIGHT} | ({alias: WEIGHT[::-1]} if isinstance(alias, str) else {})
            search = clone(GridSearchCV(estimator, {}, scoring={"f1": scoring}, refit=False)).fit(X, TARGET, **weights)
            tuner = TunedThresholdClassifierCV(estimator, scoring=scoring, thresholds=10, cv=2)
            return [*search.cv_results_["mean_test_f1"], tuner.fit(X, TARGET, **weights).best_score_]

        with sklearn.config_context(enable_metadata_routing=True):
            assert scores(ff.scorer("f1")) == close(scores(sk.get_scorer("f1")))

    def test_without_a_request_routed_weights_fare_as_with_scikit_learns(self):
        """scikit-learn 1.7 leaves such weights out of the score, and 1.9 raises an error."""

        def outcome(scoring):
            estimator = GaussianNB().set_fit_request(sample_weight=True)
            try:
                found = cross_validate(estimator, X, TARGET, scoring=scoring, params={"sample_weight": WEIGHT})
            except sklearn.exceptions.UnsetMetadataPassedError:
                return "refused"
            return found["test_score"].round(9).tolist()

        with sklearn.config_context(enable_metadata_routing=True):
            assert outcome(ff.scorer("f1")) == outcome("f1")


class TestTunedThreshold:
    @pytest.mark.parametrize(("labels", "positive"), [(TARGET, 1), (TARGET, 0), (WORDS, "ham"), (WORDS, "spam")])
    def test_it_equals_scikit_learns(self, labels, positive):
        ours = tuned(ff.scorer("f1", positive=positive), labels)
        expected = tuned(sk.make_scorer(sk.f1_score, pos_label=positive), labels)
        assert [ours.best_threshold_, ours.best_score_] == close([expected.best_threshold_, expected.best_score_])
        assert list(pickle.loads(pickle.dumps(ours)).predict(X)) == list(expected.predict(X))

    @pytest.mark.parametrize(
        ("metric", "name", "labels"),
        [("mcc", "matthews_corrcoef", WORDS), ("error_rate", "accuracy", TARGET)],
        ids=["undefined at one end", "a loss"],
    )
    def test_without_a_positive_class(self, metric, name, labels):
        assert tuned(ff.scorer(metric), labels).best_threshold_ == quietly(tuned, name, labels).best_threshold_

    def test_an_infinitely_bad_threshold_does_not_win(self):
        options = {"thresholds": np.array([0.25, 0.5, 2]), "cv": 2}
        tuners = (
            TunedThresholdClassifierCV(GaussianNB(), scoring=each, **options)
            for each in (ff.scorer("flags_per_hit"), "precision")
        )
        ours, expected = (quietly(each.fit, X, TARGET).best_threshold_ for each in tuners)
        assert ours == expected < 2

    @pytest.mark.parametrize("metric", ["roc_auc", "log_loss", "recall(threshold=0.3)"])
    def test_a_metric_of_scores_is_refused(self, metric):
        with pytest.raises(ff.InputError, match="cannot tune a threshold"):
            tuned(ff.scorer(metric))

    def test_scikit_learn_can_make_its_own_scorer(self):
        assert tuned(sk.make_scorer(ff.f1.compute)).best_threshold_ == tuned("f1").best_threshold_


class TestOutlierDetectors:
    @pytest.fixture(scope="class")
    @staticmethod
    def detector():
        return make_pipeline(StandardScaler(), IsolationForest(n_estimators=10, random_state=0)).fit(X)

    @pytest.mark.parametrize(("metric", "outlier"), [("roc_auc", -1), ("roc_auc", 0), ("f1", -1), ("mcc", -1)])
    def test_it_equals_scikit_learns(self, detector, metric, outlier):
        labels = np.where(TARGET, outlier, 1)
        assert ff.scorer(metric)(detector, X, labels) == close(theirs(SCORERS[metric], detector, X, labels))

    def test_outliers_as_the_positive_class(self, detector):
        labels = np.where(TARGET, -1, 1)
        expected = sk.average_precision_score(TARGET, -detector.decision_function(X))
        assert ff.scorer("average_precision", positive=-1)(detector, X, labels) == close(expected)
        expected = sk.recall_score(labels, detector.predict(X), pos_label=-1)
        assert ff.scorer("recall", positive=-1)(detector, X, labels) == close(expected)

    def test_refusals(self, detector):
        with pytest.raises(ff.InputError, match=r"np\.where\(is_outlier, -1, 1\)"):
            ff.scorer("f1")(detector, X, TARGET)
        with pytest.raises(ff.InputError, match="not LinearRegression"):
            ff.scorer("f1")(LinearRegression().fit(X, TARGET), X, TARGET)


class TestSeveralClasses:
    @pytest.mark.parametrize("names", [[0, 1, 2], [10, 2, 7], ["10", "2", "(macro)"]], ids=str)
    @pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
    def test_the_score_is_overall_or_else_macro(self, names, weight):
        labels = np.array(names)[THREE]
        given = (LogisticRegression().fit(X3, labels), X3, labels)
        for metric, name in SCORERS_OF_CLASSES.items():
            assert ff.scorer(metric)(*given, weight) == close(theirs(name, *given, sample_weight=weight)), metric

    @pytest.mark.parametrize("metric", ["f1", "mcc", "roc_auc"])
    def test_a_grid_search(self, metric):
        ours, expected = (searched(each, X3, THREE, cv=2) for each in (ff.scorer(metric), SCORERS_OF_CLASSES[metric]))
        assert ours.cv_results_["mean_test_score"] == close(expected.cv_results_["mean_test_score"])
        assert ours.best_index_ == expected.best_index_ > 0

    def test_options_and_decision_functions(self):
        estimator, svm, marks = LogisticRegression().fit(X3, THREE), LinearSVC().fit(X3, THREE), np.eye(3)[THREE]
        expected = sk.fbeta_score(marks, estimator.predict_proba(X3) >= 0.3, beta=2, average="macro")
        assert ff.scorer("fbeta(beta=2, threshold=0.3)")(estimator, X3, THREE) == close(expected)
        expected = theirs("neg_log_loss", estimator, X3, THREE)
        assert ff.scorer("log_loss(scale='logit')")(estimator, X3, THREE) == close(expected)
        assert ff.scorer("roc_auc")(svm, X3, THREE) == close(sk.roc_auc_score(marks, svm.decision_function(X3)))

    def test_a_test_fold_that_lacks_a_class(self):
        estimator, kept = LogisticRegression().fit(X3, THREE), THREE != 1
        features, labels = X3[kept], THREE[kept]
        chances = estimator.predict_proba(features)
        loss = sk.log_loss(labels, chances, labels=[0, 1, 2])
        assert ff.scorer("log_loss")(estimator, features, labels) == close(-loss)
        areas = [sk.roc_auc_score(labels == each, chances[:, each]) for each in (0, 2)]
        assert ff.scorer("roc_auc")(estimator, features, labels) == close(np.mean(areas))
        assert ff.scorer("f1")(estimator, features, labels) == close(theirs("f1_macro", estimator, features, labels))

    def test_a_training_fold_that_lacks_a_class(self):
        estimator = LogisticRegression().fit(X3[THREE != 1], THREE[THREE != 1])
        chances = np.insert(estimator.predict_proba(X3), 1, 0, axis=1)
        assert ff.scorer("log_loss")(estimator, X3, THREE) == close(-sk.log_loss(THREE, chances))
        assert ff.scorer("roc_auc")(estimator, X3, THREE) == close(sk.roc_auc_score(THREE, chances, multi_class="ovr"))
        assert ff.scorer("f1")(estimator, X3, THREE) == close(theirs("f1_macro", estimator, X3, THREE))

    def test_a_model_that_ranks_backwards_draws_no_warning(self):
        estimator = LogisticRegression().fit(X3, (THREE + 1) % 3)
        assert ff.scorer("roc_auc")(estimator, X3, THREE) == close(theirs("roc_auc_ovr", estimator, X3, THREE))

    def test_a_positive_class_is_refused(self):
        with pytest.raises(ff.InputError, match="Leave out `positive`"):
            ff.scorer("f1", positive=2)(GaussianNB().fit(X3, THREE), X3, THREE)


class TestMultilabel:
    @pytest.mark.parametrize(
        "estimator",
        [OneVsRestClassifier(LogisticRegression()), RandomForestClassifier(5, max_depth=3, random_state=0)],
        ids=["a matrix", "a matrix for each label"],
    )
    @pytest.mark.parametrize("labels", [TAGS, TAGS[:, :2]], ids=["three", "two"])
    def test_the_score_is_macro(self, estimator, labels):
        given = (estimator.fit(X_TAGS, labels), X_TAGS, labels)
        for metric, name in {"f1": "f1_macro", "roc_auc": "roc_auc", "average_precision": "average_precision"}.items():
            assert ff.scorer(metric)(*given, WEIGHT) == close(theirs(name, *given, sample_weight=WEIGHT))
        assert ff.scorer("accuracy")(*given) == close(theirs("accuracy", *given))

    def test_sparse_labels(self):
        labels = sparse.csr_matrix(TAGS)
        given = (OneVsRestClassifier(LogisticRegression()).fit(X_TAGS, labels), X_TAGS, labels)
        assert ff.scorer("f1")(*given) == close(theirs("f1_macro", *given))

    def test_a_label_that_training_never_met_has_no_chance(self):
        forest = RandomForestClassifier(5, random_state=0).fit(X_TAGS, TAGS * [1, 1, 0])
        chances = [*(each[:, 1] for each in forest.predict_proba(X_TAGS)[:2]), np.zeros(200)]
        losses = [sk.brier_score_loss(*pair) for pair in zip(TAGS.T, chances, strict=True)]
        assert ff.scorer("brier")(forest, X_TAGS, TAGS) == close(-np.mean(losses))


class TestImports:
    def test_scikit_learn_is_imported_only_for_a_scorer(self):
        code = "import sys, fourfold as ff; ff.scorer, ff.__version__; print('sklearn' in sys.modules)"
        assert output_of(code).strip() == "False"

    def test_without_scikit_learn_the_error_names_the_fix(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "sklearn.metrics", None)
        with pytest.raises(ImportError, match="pip install scikit-learn"):
            ff.scorer("f1")

    def test_the_name_stays_a_function_in_a_process_that_first_loads_a_pickle(self):
        code = "import pickle, sys, fourfold as ff; print(pickle.load(sys.stdin.buffer).scoring, ff.scorer('mcc'))"
        saved = pickle.dumps(tuned(ff.scorer("f1", positive=0)))
        assert output_of(code, saved).strip() == "ff.scorer('f1', positive=0) ff.scorer('mcc')"
