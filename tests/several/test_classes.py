"""Several classes: values from scikit-learn, errors from the jackknife, and each class as a binary problem."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics as sk

import fourfold as ff
from tests.several.many import FIRST, NAMES, OTHER, animals, of_class
from tests.support import close, expanded

ROWS = animals()
OVERALL = ["accuracy", "balanced_accuracy", "mcc", "kappa", "log_loss", "brier"]
AVERAGED = ["precision", "recall", "f1", "roc_auc", "average_precision"]


def evaluation(rows=ROWS, **settings):
    return ff.evaluate(rows, **{"label": "y", "score": FIRST} | settings)


def averaged(truth, scores, flags, average, weight=None):
    given = {"average": average, "sample_weight": weight}
    rates = sk.precision_recall_fscore_support(truth, flags, zero_division=np.nan, **given)[:3]
    ranks = sk.roc_auc_score(truth, scores, **given), sk.average_precision_score(truth, scores, **given)
    return dict(zip(AVERAGED, (*rates, *ranks), strict=True))


def expected(rows, kind, weight=None, columns=NAMES):
    y, p = rows["k"].to_numpy(), rows.select(columns).to_numpy()
    if kind != "(overall)":
        return averaged(np.eye(4)[y], p, np.eye(4)[p.argmax(axis=1)], kind and kind.strip("()"), weight)
    decided = (sk.accuracy_score, sk.balanced_accuracy_score, sk.matthews_corrcoef, sk.cohen_kappa_score)
    values = [each(y, p.argmax(axis=1), sample_weight=weight) for each in decided]
    values += [each(y, p, sample_weight=weight) for each in (sk.log_loss, sk.brier_score_loss)]
    return dict(zip(OVERALL, values, strict=True))


class TestValues:
    @pytest.mark.parametrize("weight", [None, "w"])
    def test_every_average_is_that_of_scikit_learn(self, weight):
        table, weights = evaluation(weight=weight).metrics(AVERAGED + OVERALL), weight and ROWS["w"].to_numpy()
        assert table["class"].unique(maintain_order=True).to_list() == [*NAMES, "(macro)", "(weighted)", "(overall)"]
        assert of_class(table, "(overall)") == close(expected(ROWS, "(overall)", weights))
        for kind in ("(macro)", "(weighted)"):
            assert {name: of_class(table, kind)[name] for name in AVERAGED} == close(expected(ROWS, kind, weights))
        for name, values in expected(ROWS, None, weights).items():
            assert table.filter(metric=name)["estimate"].head(4).to_list() == close(list(values))
        assert (
            table.select((pl.col("lower") < pl.col("estimate")) & (pl.col("estimate") < pl.col("upper")))
            .to_series()
            .all(ignore_nulls=False)
        )

    def test_one_against_the_rest_is_the_multiclass_auc(self):
        table = evaluation().metrics("roc_auc")
        for kind in ("macro", "weighted"):
            known = sk.roc_auc_score(ROWS["k"], ROWS.select(NAMES), multi_class="ovr", average=kind)
            assert of_class(table, f"({kind})") == close({"roc_auc": known})

    def test_groups_and_segments_are_their_rows_alone(self):
        table = evaluation(by="site", slices="young").metrics(AVERAGED + OVERALL)
        assert table.columns[:5] == ["model", "class", "site", "slice", "segment"]
        own = table.filter(site="south", segment="true").drop("site", "slice", "segment")
        assert_frame_equal(own, evaluation(ROWS.filter(site="south", young=True)).metrics(AVERAGED + OVERALL))

    def test_no_skill_is_what_guessing_gets(self):
        shares = ROWS["k"].value_counts(normalize=True)["proportion"].to_numpy()
        known = [shares.max(), 0.25, 0, 0, -(shares * np.log(shares)).sum(), 1 - (shares**2).sum()]
        assert list(of_class(evaluation().metrics(OVERALL), "(overall)", "no_skill").values()) == close(known)

    def test_an_undefined_class_is_left_out_and_named(self):
        table = ff.evaluate(label=list("aabbba"), score=ff.classes(list("aabbcc"))).metrics("recall")
        known = sk.recall_score(list("aabbba"), list("aabbcc"), average="macro", zero_division=np.nan)
        assert of_class(table, "(macro)") == close({"recall": known})
        assert "Left out, undefined: 'c'." in of_class(table, "(macro)", "note")["recall"]

    def test_a_perfect_model_has_an_interval(self):
        with pytest.warns(UserWarning, match="equals the label"):
            table = ff.evaluate(label=list("abc") * 20, score=ff.classes(list("abc") * 20)).metrics(
                ["f1", "kappa", "mcc"]
            )
        assert table["upper"].to_list() == close([1] * len(table))
        assert table["lower"].is_between(0.7, 0.97).all(ignore_nulls=False)

    def test_a_threshold_replaces_the_highest_score(self):
        table = evaluation(threshold=0.3).metrics(["f1", "accuracy", "log_loss"])
        known = sk.f1_score(np.eye(4)[ROWS["k"]], ROWS.select(NAMES).to_numpy() >= 0.3, average="macro")
        assert of_class(table, "(macro)")["f1"] == close(known)
        assert of_class(table, "(overall)") == {
            "accuracy": None,
            "log_loss": close(expected(ROWS, "(overall)")["log_loss"]),
        }
        assert "several classes or to none" in of_class(table, "(overall)", "note")["accuracy"]

    def test_the_first_listed_wins_a_tie_in_each_model(self):
        rows = {"y": ["a", "b"], "a": [0.5, 0.5], "b": [0.5, 0.5]}
        ev = ff.evaluate(rows, label="y", score={"ab": ff.classes(["a", "b"]), "ba": ff.classes(["b", "a"])})
        assert ev.confusion_matrix().filter(count=1)["predicted"].to_list() == ["a", "a", "b", "b"]
        assert ev.confusion()["threshold"].null_count() == 4

    def test_a_frequency_is_that_many_rows(self):
        found, known = evaluation(frequency="w"), evaluation(expanded(ROWS))
        assert_frame_equal(found.metrics(AVERAGED + OVERALL), known.metrics(AVERAGED + OVERALL), rel_tol=1e-6)

    @pytest.mark.parametrize("weight", [None, "w"])
    def test_the_confusion_matrix(self, weight):
        rows = ROWS.head(12)
        table = evaluation(rows, weight=weight).confusion_matrix()
        predicted = rows.select(NAMES).to_numpy().argmax(axis=1)
        known = sk.confusion_matrix(rows["k"], predicted, labels=range(4), sample_weight=weight and rows["w"])
        assert table.columns == ["model", "actual", "predicted", "count"]
        assert table.select("actual", "predicted").rows() == [(a, b) for a in NAMES for b in NAMES]
        assert table["count"].to_list() == known.ravel().tolist()

    def test_the_matrix_of_two_classes(self):
        ev = ff.evaluate(pl.LazyFrame({"y": [1, 1, 1, 0], "s": [0.9, 0.2, 0.1, 0.3]}), label="y", score="s")
        assert ev.confusion_matrix().collect().drop("model").rows() == [
            ("positive", "positive", 1),
            ("positive", "negative", 2),
            ("negative", "positive", 0),
            ("negative", "negative", 1),
        ]


def jackknife(statistic, rows, unit="id"):
    values = np.array([statistic(rows.filter(pl.col(unit) != each)) for each in rows[unit].unique()])
    return values.std(axis=0) * np.sqrt(len(values) - 1)


def plain_values(rows, columns=NAMES):
    """Macro F1 and AUC, weighted precision, kappa and the Brier score, from their definitions."""
    truth, p = np.eye(4)[rows["k"]], rows.select(columns).to_numpy()
    counts = truth.T @ np.eye(4)[p.argmax(axis=1)] / len(p)
    hits, actual, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    areas = [(s[t > 0, None] > s[t == 0]).mean() for t, s in zip(truth.T, p.T, strict=True)]
    kappa = (hits.sum() - actual @ predicted) / (1 - actual @ predicted)
    losses = ((truth - p) ** 2).sum(axis=1).mean()
    return np.array(
        [np.mean(2 * hits / (actual + predicted)), np.mean(areas), actual @ (hits / predicted), kappa, losses]
    )


def errors_of(table):
    cells = [("(macro)", "f1"), ("(macro)", "roc_auc"), ("(weighted)", "precision"), ("(overall)", "kappa")]
    return [of_class(table, kind, "std_error")[name] for kind, name in [*cells, ("(overall)", "brier")]]


class TestErrors:
    METRICS = ("f1", "roc_auc", "precision", "kappa", "brier")

    @pytest.mark.parametrize("cluster", [None, "home"])
    def test_they_are_the_jackknife_s(self, cluster):
        known = jackknife(plain_values, ROWS, cluster or "id")
        assert errors_of(evaluation(cluster=cluster).metrics(self.METRICS)) == close(list(known), rel=0.03)

    def test_a_comparison_is_paired(self):
        def difference(rows):
            return plain_values(rows, [f"other {name}" for name in NAMES]) - plain_values(rows)

        table = evaluation(score={"a": FIRST, "b": OTHER}).compare(self.METRICS)
        assert of_class(table, "(macro)", "difference")["f1"] == close(difference(ROWS)[0])
        assert errors_of(table) == close(list(jackknife(difference, ROWS)), rel=0.03)
        assert ((table["p_value"] < 0.05) == ((table["lower"] > 0) | (table["upper"] < 0))).all(ignore_nulls=False)

    @pytest.mark.parametrize("settings", [{}, {"frequency": "w"}, {"cluster": "home"}])
    def test_the_bootstrap_draws_whole_rows(self, settings):
        ev = evaluation(**settings)
        assert errors_of(ev.metrics(self.METRICS, interval="bootstrap", resamples=400)) == close(
            errors_of(ev.metrics(self.METRICS)), rel=0.12
        )

    def test_accuracy_has_wilson_s_interval(self):
        right = int((ROWS.select(NAMES).to_numpy().argmax(axis=1) == ROWS["k"].to_numpy()).sum())
        row = evaluation().metrics("accuracy").row(-1, named=True)
        assert [row["lower"], row["upper"]] == close(list(binomtest(right, len(ROWS)).proportion_ci(method="wilson")))
        assert (row["rows"], row["positives"]) == (400, None)

    def test_a_model_does_not_differ_from_itself(self):
        table = evaluation(score={"a": FIRST, "b": FIRST}).compare(["f1", "kappa", "accuracy"])
        assert set(table.select("difference", "lower", "upper", "p_value").rows()) == {(0, 0, 0, 1)}

    @pytest.mark.parametrize("reference", [None, {"site": "north"}])
    def test_the_gap_in_an_average(self, reference):
        table = evaluation(slices="site").gaps(["f1", "roc_auc", "kappa"], reference=reference).filter(segment="south")
        others = ROWS.filter(pl.col("site") == "north" if reference else pl.col("site") != "south")
        own, theirs = (plain_values(rows) for rows in (ROWS.filter(site="south"), others))
        assert of_class(table, "(macro)", "difference")["roc_auc"] == close(own[1] - theirs[1])
        assert of_class(table, "(overall)", "reference_estimate")["kappa"] == close(theirs[3])
        error = np.hypot(jackknife(plain_values, ROWS.filter(site="south"))[0], jackknife(plain_values, others)[0])
        width = of_class(table, "(macro)", "upper")["f1"] - of_class(table, "(macro)", "lower")["f1"]
        assert 0.98 < width / (2 * 1.96 * error) < 1.2
        assert table["p_adjusted"].null_count() == 0

    def test_rules_judge_the_averages_too(self):
        macro = expected(ROWS, "(macro)")["f1"]
        table = (
            evaluation().check([f"f1 >= {macro - 0.01}", f"f1 >= {macro + 0.01}"]).filter(pl.col("class") == "(macro)")
        )
        assert table["verdict"].to_list() == ["pass", "fail"]


TABLES = {
    "roc_curve": lambda ev: ev.roc_curve(),
    "sweep": lambda ev: ev.sweep([0.2, 0.5]),
    "calibration": lambda ev: ev.calibration(5),
    "decomposition": lambda ev: ev.decomposition(),
    "top_k": lambda ev: ev.top_k(20),
    "choose_threshold": lambda ev: ev.choose_threshold(maximize="f1"),
    "confusion": lambda ev: ev.confusion(),
    "metrics": lambda ev: ev.metrics(["f1", "roc_auc", ff.cost.with_options(fp=1, fn="w")]),
    "gaps": lambda ev: ev.gaps(["recall", "roc_auc"]),
    "fairness": lambda ev: ev.fairness(),
    "weak_slices": lambda ev: ev.weak_slices("site", min_rows=5, fdr=0.99),
}


class TestEachClass:
    @pytest.mark.parametrize("name", TABLES)
    def test_is_a_binary_problem(self, name):
        settings = {"by": "young", "slices": "site", "weight": "w", "cluster": "home", "threshold": 0.3}
        found = TABLES[name](evaluation(**settings))
        known = TABLES[name](ff.evaluate(ROWS, label=pl.col("y") == "eel", score={"score": "eel"}, **settings))
        assert found.schema["class"] == pl.String
        assert_frame_equal(found.filter(pl.col("class") == "eel").drop("class"), known)

    @pytest.mark.parametrize("name", ["sweep", "calibration", "confusion", "metrics", "gaps"])
    def test_lazy_is_eager(self, name):
        settings = {"score": {"a": FIRST, "b": OTHER}, "by": "young", "slices": "site"}
        assert_frame_equal(
            TABLES[name](evaluation(ROWS.lazy(), **settings)).collect(), TABLES[name](evaluation(**settings))
        )

    def test_a_filter_on_a_lazy_table_changes_no_average(self):
        kept = (pl.col("class") == "(macro)") & pl.col("young")
        lazy, eager = (evaluation(rows, by="young").metrics("f1").filter(kept) for rows in (ROWS.lazy(), ROWS))
        assert_frame_equal(lazy.collect(), eager)

    def test_takes_its_own_threshold(self):
        chosen = evaluation().choose_threshold(maximize="f1")
        by_name = dict(chosen.select("class", "threshold").rows())
        for threshold in (chosen, by_name):
            assert evaluation(threshold=threshold).metrics("f1")["estimate"].head(4).to_list() == close(
                list(chosen["f1"])
            )


class TestForms:
    P = ROWS.select(NAMES).to_numpy()
    KNOWN = evaluation().metrics(AVERAGED + OVERALL).drop("model", "class")

    @pytest.mark.parametrize(
        ("label", "score", "scale"),
        [
            ("k", pl.concat_list(NAMES), "probability"),
            (pl.col("k").cast(pl.Float64), pl.concat_arr(NAMES), "probability"),
            ("y", pl.struct(NAMES), "probability"),
            (pl.col("y").cast(pl.Categorical), pl.selectors.by_name(NAMES), "probability"),
            ("k", dict(enumerate(NAMES)), "probability"),
            ("y", {name: pl.col(name).log() + pl.col("w") for name in NAMES}, "logit"),
        ],
    )
    def test_columns(self, label, score, scale):
        table = evaluation(label=label, score=ff.classes(score), scale=scale).metrics(AVERAGED + OVERALL)
        assert_frame_equal(table.drop("model", "class"), self.KNOWN)

    def test_arrays(self):
        frame = pd.DataFrame(self.P, columns=NAMES)
        forms = [("k", self.P), ("k", self.P.tolist()), ("y", frame), ("y", dict(zip(NAMES, self.P.T, strict=True)))]
        for label, score in forms:
            table = ff.evaluate(label=ROWS[label].to_numpy(), score=ff.classes(score)).metrics(AVERAGED + OVERALL)
            assert_frame_equal(table.drop("model", "class"), self.KNOWN)
        with pytest.raises(ff.InputError, match="pandas indexes"):
            ff.evaluate(label=pd.Series(ROWS["y"].to_list())[::-1], score=ff.classes(frame))

    def test_predicted_classes_beside_probabilities(self):
        rows = ROWS.with_columns(guess=np.array(NAMES)[self.P.argmax(axis=1)])
        ev = evaluation(rows, score={"soft": FIRST, "hard": ff.classes("guess")})
        soft, hard = ev.metrics(["f1", "kappa", "accuracy"]).partition_by("model", include_key=False)
        assert_frame_equal(soft, hard)
        assert "roc_auc" not in ev.metrics().filter(model="hard")["metric"]

    def test_predicted_numbers_keep_their_order(self):
        table = ff.evaluate(label=[10, 9, 2.0, None], score=ff.classes([10, 2, 2, 11]), missing="drop").confusion()
        assert table.select("class", "tp", "fp").rows() == [("2", 1, 1), ("9", 0, 0), ("10", 1, 0), ("11", 0, 0)]

    def test_distances(self):
        ev = evaluation(score=ff.classes({name: 5 - pl.col(name) for name in NAMES}), scale="raw", direction="lower")
        assert of_class(ev.metrics(AVERAGED), "(macro)") == close(expected(ROWS, "(macro)"))

    def test_long_data(self):
        other = ROWS.with_columns(pl.col(f"other {name}").alias(name) for name in NAMES)
        rows = pl.concat([ROWS.with_columns(m=pl.lit("a")), other.with_columns(m=pl.lit("b"))]).sample(
            fraction=1, shuffle=True, seed=0
        )
        wide = evaluation(score={"a": FIRST, "b": OTHER})
        assert_frame_equal(
            evaluation(rows, model="m", row_id="id").compare(["f1", "kappa"]), wide.compare(["f1", "kappa"])
        )

    @pytest.mark.parametrize("lazily", [False, True])
    def test_a_row_that_lacks_one_score_is_missing(self, lazily):
        rows = ROWS.with_columns(pl.when(pl.col("id") > 2).then("eel").alias("eel"))
        given = rows.lazy() if lazily else rows
        with pytest.raises(ff.InputError, match="in 3 rows"):
            evaluation(given).confusion().lazy().collect()
        for name in ("metrics", "confusion"):
            found = getattr(evaluation(given, missing="drop"), name)().lazy().collect()
            assert_frame_equal(
                *(each.drop("note", strict=False) for each in (found, getattr(evaluation(ROWS[3:]), name)()))
            )

    def test_it_pickles(self):
        assert_frame_equal(pickle.loads(pickle.dumps(evaluation())).metrics("f1"), evaluation().metrics("f1"))

    def test_a_thousand_classes(self):
        rng = np.random.default_rng(0)
        y = rng.integers(0, 1200, 1500)
        guess = np.where(rng.random(1500) < 0.7, y, rng.integers(0, 1200, 1500))
        table = ff.evaluate(label=y, score=ff.classes(guess)).metrics("f1")
        assert of_class(table, "(macro)") == close({"f1": sk.f1_score(y, guess, average="macro")})

    @pytest.mark.parametrize(
        ("settings", "message"),
        [
            ({"score": ff.classes(NAMES[:3]), "label": pl.lit("owl").alias("y")}, "sum to 1.*no class is left out"),
            ({"score": ff.classes({name: pl.col(name).log() for name in NAMES})}, 'scale="logit"'),
            ({"score": ff.classes([f"other {name}" for name in NAMES])}, "not among the classes 'other owl'"),
            ({"score": ff.classes(pl.concat_list(NAMES)), "label": pl.col("k") + 1}, "holds '4'.*counted from 0"),
            (
                {"score": ff.classes(pl.concat_list(NAMES).list.head(4 - pl.col("id") % 2)), "label": "k"},
                "entries in one row",
            ),
            ({"score": ff.classes("owl")}, "no class"),
            ({"score": ff.classes("k")}, "Spell the classes alike"),
            ({"score": ff.classes(["owl", "site"])}, "must be numeric"),
            ({"score": ff.classes([])}, "two or more"),
            ({"score": ff.classes({"(macro)": "owl", "cat": "cat"})}, "name of an average"),
            ({"score": {"a": FIRST, "b": "owl"}}, "Give each as"),
            ({"score": [FIRST, OTHER]}, "in a mapping by model"),
            ({"score": {"a": FIRST, "b": ff.classes(NAMES[:2])}}, "Give both the same"),
            ({"score": ff.classes({n: pl.col(n) + (1 - 2 * (i % 2)) for i, n in enumerate(NAMES)})}, r"in \[0, 1\]"),
            ({"threshold": {"cat": 0.2}}, "no entry for the class 'owl'"),
            ({"positive": "owl"}, "Leave out `positive=`"),
            ({"direction": "lower"}, "for distances"),
            ({"by": pl.col("site").alias("class")}, "Rename"),
        ],
    )
    def test_refusals(self, settings, message):
        with pytest.raises(ff.InputError, match=message):
            evaluation(**settings).metrics("f1")

    def test_limits(self):
        with pytest.raises(ff.InputError, match="Too many classes"):
            ff.evaluate(label=np.arange(10_001), score=ff.classes(np.arange(10_001)))
        labels = np.arange(30_000) % 9000
        # With weights, each row is copied for every class.
        with pytest.raises(ff.InputError, match="Too many rows × classes"):
            ff.evaluate(label=labels, score=ff.classes(labels), weight=np.ones(30_000)).metrics()


class TestMultilabel:
    RNG = np.random.default_rng(1)
    TRUTH = RNG.random((300, 4)) < [0.5, 0.3, 0.2, 0.1]
    P = 1 / (1 + np.exp(1 - 2 * TRUTH - RNG.normal(size=(300, 4))))
    ROWS = pl.DataFrame(P, NAMES).with_columns(
        pl.Series("tags", [[name for name, has in zip(NAMES, row, strict=True) if has] for row in TRUTH]),
        pl.Series("guesses", [[name for name, has in zip(NAMES, row, strict=True) if has] for row in P >= 0.5]),
        pl.Series("hot", TRUTH.astype(int)),
        *(pl.Series(f"is {name}", column.astype(int)) for name, column in zip(NAMES, TRUTH.T, strict=True)),
    )

    @pytest.mark.parametrize("label", ["tags", {name: f"is {name}" for name in reversed(NAMES)}])
    def test_every_average_is_that_of_scikit_learn(self, label):
        table = ff.evaluate(self.ROWS, label=label, score=FIRST).metrics(AVERAGED)
        assert table["class"].unique(maintain_order=True).to_list() == [
            *NAMES,
            "(macro)",
            "(weighted)",
            "(micro)",
            "(samples)",
        ]
        for kind in ("macro", "weighted", "micro"):
            assert of_class(table, f"({kind})") == close(averaged(self.TRUTH, self.P, self.P >= 0.5, kind))

    def test_matrices_and_lists_of_guesses(self):
        known = close({"f1": sk.f1_score(self.TRUTH, self.P >= 0.5, average="micro")})
        for ev in (
            ff.evaluate(self.ROWS, label="tags", score=ff.classes("guesses")),
            ff.evaluate(label=self.TRUTH, score=ff.classes(self.P)),
            ff.evaluate(label=self.TRUTH.astype(int), score=ff.classes(np.log(self.P / (1 - self.P))), scale="logit"),
            ff.evaluate(
                label=pd.DataFrame(self.TRUTH, columns=NAMES), score=ff.classes(pd.DataFrame(self.P, columns=NAMES))
            ),
        ):
            assert of_class(ev.metrics("f1"), "(micro)") == known

    def test_the_labels_of_one_row_are_not_independent(self):
        same = ff.evaluate(label=self.TRUTH[:, [0, 0, 0]], score=ff.classes(self.P[:, [0, 0, 0]]))
        for interval, rel in (("analytic", 0.01), ("bootstrap", 0.1)):
            errors = same.metrics("recall", interval=interval).head(6)["std_error"].to_list()
            assert errors == close([errors[0]] * 6, rel)

    def test_refusals(self):
        with pytest.raises(ff.InputError, match="each of a row's classes once"):
            ff.evaluate(label=self.TRUTH.astype(int).tolist(), score=ff.classes(self.P)).metrics()
        with pytest.raises(ff.InputError, match="no one predicted class"):
            ff.evaluate(self.ROWS, label="tags", score=FIRST).confusion_matrix()


def test_logits_of_any_size():
    logits = np.array([[900.0, 0, -np.inf], [0, 1, 0], [0, 0, 3]])
    table = ff.evaluate(label=[0, 1, 1], score=ff.classes(logits), scale="logit").metrics("log_loss")
    assert of_class(table, "(overall)") == close(
        {"log_loss": sk.log_loss([0, 1, 1], softmax(logits, axis=1), labels=range(3))}
    )


def test_an_average_against_its_highest_segment():
    ev = evaluation(slices="site")
    macro = ev.metrics("f1").filter(pl.col("class") == "(macro)", slice="site")["estimate"]
    table = ev.gaps("f1", reference="highest", contrast="ratio").filter(pl.col("class") == "(macro)")
    assert sorted(table["ratio"]) == close(sorted(macro / macro.max())[:2])
    assert table.select(pl.col("ratio").is_between("lower", "upper").all(ignore_nulls=False)).item()
