"""Ordinary inputs that are easy to misread."""

import numpy as np
import polars as pl
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

import fourfold as ff
from tests.labels.rows import predictions
from tests.support import P, Y, close


class TestCertainProbabilities:
    rows = predictions(3000).with_columns(s=ff.sigmoid(4 * (pl.col("s") / (1 - pl.col("s"))).log()).round(3))
    is_certain = pl.col("s").is_in([0.0, 1.0])
    ev = ff.evaluate(rows, label="y", score="s")

    def test_they_stay_out_of_the_slope_and_are_counted(self):
        unsure, certain = self.rows.remove(self.is_certain), self.rows.filter(self.is_certain)
        fit = LogisticRegression(C=1e12, tol=1e-10).fit(special.logit(unsure["s"].to_numpy())[:, None], unsure["y"])
        found = self.ev.metrics("calibration_slope").row(0, named=True)
        assert found["estimate"] == pytest.approx(fit.coef_.item(), rel=1e-5)
        wrong = (certain["y"] != certain["s"]).sum()
        assert f"in {certain.height:,} of the rows; {wrong} of them wrong." in found["note"]

    def test_the_smooth_curve_is_that_of_the_others_and_shows_their_own_rates(self):
        curve, without = (
            ff.evaluate(each, label="y", score="s").calibration_curve()
            for each in (self.rows, self.rows.remove(self.is_certain))
        )
        assert curve["observed"][1:-1].to_list() == close(without["observed"].to_list(), 1e-6)
        rates = [self.rows.filter(s=end)["y"].mean() for end in (0, 1)]
        assert curve["observed"].gather([0, -1]).to_list() == close(rates)

    @pytest.mark.parametrize("method", ["logistic", "smooth"])
    def test_a_recalibration_is_fitted_to_the_others(self, method):
        without = ff.evaluate(self.rows.remove(self.is_certain), label="y", score="s")
        scores = pl.DataFrame({"s": [0.0, 0.001, 0.5, 0.999, 1.0]})
        found, known = (scores.select(each.recalibration(method))["s"].to_list() for each in (self.ev, without))
        assert found[1:-1] == close(known[1:-1], 1e-6)
        assert found[0] == pytest.approx(self.rows.filter(s=0)["y"].mean(), abs=0.001)

    def test_with_no_others_there_is_no_fit(self):
        ev = ff.evaluate(label=[1, 0, 1, 0, 0], score=[1.0, 0.0, 0.0, 0.0, 1.0])
        slope, ici = ev.metrics(["calibration_slope", "ici"]).to_dicts()
        assert (slope["estimate"], ici["estimate"]) == (None, close(2 / 5))
        assert "exactly 0 or 1" in slope["note"]
        with pytest.raises(ff.InputError, match="isotonic"):
            ev.recalibration()


def of_each_class(evaluation, metric):
    return dict(evaluation.metrics(metric).select("class", "estimate").rows())


def test_twelve_classes_named_by_text_need_their_names():
    labels = np.arange(12).astype(str)
    names = np.sort(labels)
    p = (labels[:, None] == names) * 0.88 + 0.01
    with pytest.raises(ff.InputError, match=r"dict\(zip\(model.classes_, p.T\)\)"):
        ff.evaluate(label=labels, score=ff.classes(p))
    named = ff.evaluate(label=labels, score=ff.classes(dict(zip(names, p.T, strict=True))))
    assert of_each_class(named, "accuracy")["(overall)"] == 1


def test_one_hot_labels_beside_a_softmax_are_one_class_for_each_row():
    labels = np.eye(3)[[0, 1, 2, 1]]
    assert of_each_class(ff.evaluate(label=labels, score=ff.classes(labels * 0.175 + 0.275)), "f1")["(macro)"] == 1


class TestTasksWithTheirOwnLabels:
    rows = pl.DataFrame(
        {
            "ya": [1, 0, 1, 0, None, None, 0, 1],
            "pa": [0.2, 0.8, 0.9, 0.1, 0.5, 0.5, 0.3, 0.25],
            "yb": [None, None, 1, 0, 1, 0, 1, None],
            "pb": [0.5, 0.5, 0.9, 0.1, 0.3, 0.7, 0.8, 0.5],
            "g": list("xxyyyyyx"),
        }
    )

    def evaluation(self, rows, **more):
        scores = ff.classes({"a": "pa", "b": "pb"})
        return ff.evaluate(rows, **{"label": {"a": "ya", "b": "yb"}, "score": scores, "missing": "drop"} | more)

    def test_each_keeps_its_rows(self):
        found = of_each_class(self.evaluation(self.rows), "roc_auc")
        assert [found[name] for name in ("a", "b", "(macro)")] == close([5 / 9, 5 / 6, 25 / 36])

    def test_a_segment_can_lack_a_task(self):
        ev = self.evaluation(self.rows, slices="g")
        found = ev.metrics("roc_auc").filter(segment="x")
        assert found.select("class", "estimate", "rows").rows()[:3] == [("a", 0, 3), ("b", None, 0), ("(macro)", 0, 3)]
        gap = ev.gaps("roc_auc").filter(pl.col("class") == "(macro)", segment="x")
        assert gap["reference_estimate"].item() == close((1 + 5 / 6) / 2)

    def test_the_error_of_an_average_allows_for_the_rows_that_tasks_share(self):
        rows = predictions(400).select(ya="y", pa="s", pb="s", yb=pl.when(pl.col("u") < 0.5).then("y"))
        found = self.evaluation(rows).metrics("brier").filter(pl.col("class") == "(macro)")["std_error"].item()
        loss, has_both = ((rows["ya"] - rows["pa"]) ** 2).to_numpy(), rows["yb"].is_not_null().to_numpy()
        influence = (loss - loss.mean()) / 400 + has_both * (loss - loss[has_both].mean()) / has_both.sum()
        assert found == pytest.approx(np.sqrt((influence**2).sum()) / 2, rel=0.01)

    def test_minus_one_is_refused_with_advice_that_runs(self):
        rows = self.rows.with_columns(pl.col("ya").fill_null(0), pl.col("yb").fill_null(-1))
        with pytest.raises(ff.InputError, match=r"Label 'yb' holds -1.*pl.col\('yb'\).replace\(-1, None\)"):
            self.evaluation(rows, missing="raise").metrics()
        mended = self.evaluation(rows, label={"a": "ya", "b": pl.col("yb").replace(-1, None)})
        assert of_each_class(mended, "roc_auc")["b"] == close(5 / 6)


def test_a_class_can_be_named_with_a_star():
    ev = ff.evaluate(label=["*", "b", "*"], score=ff.classes({"*": [0.8, 0.3, 0.4], "b": [0.2, 0.7, 0.6]}))
    assert of_each_class(ev, "recall")["*"] == 0.5


def test_the_label_that_marks_rows_to_ignore_draws_a_warning():
    label, predicted = np.array([0, 1, 2, -100, -100, 1]), np.array([0, 1, 2, 1, 0, 2])
    with pytest.warns(UserWarning, match=r"-100 is never predicted.*np.asarray\(label\) != -100"):
        assert of_each_class(ff.evaluate(label=label, score=ff.classes(predicted)), "accuracy")["(overall)"] == 0.5
    kept = np.asarray(label) != -100
    assert (
        of_each_class(ff.evaluate(label=label[kept], score=ff.classes(predicted[kept])), "accuracy")["(overall)"]
        == 0.75
    )


@pytest.mark.parametrize("rule", ["fpr <= 0.01", "precision >= 0.8"])
def test_without_a_goal_or_a_rule_that_forces_flags_the_goal_is_recall(rule):
    ev = ff.evaluate(predictions(2000), label="y", score="s")
    found = ev.choose_threshold(require=rule)
    assert found["threshold"].item() == ev.choose_threshold(maximize="recall", require=rule)["threshold"].item()
    assert found["tp"].item() > 50


def test_a_rule_that_forces_flags_gets_the_fewest():
    assert ff.evaluate(label=Y, score=P).choose_threshold(require="recall >= 0.6")["threshold"].item() == 0.7


@pytest.mark.parametrize("week", [pl.col("week"), pl.format("W{}", "week")])
def test_weeks_that_may_run_across_new_year_need_their_year(week):
    weeks = pl.Series([*range(30, 53), *range(1, 21)])
    rows = predictions(4300, 43).with_columns(week=pl.lit(weeks).gather("week")).with_columns(week=week)
    with pytest.raises(ff.InputError, match="Give the year"):
        ff.evaluate(rows, label="y", score="s", by="week").changes("recall")


@pytest.mark.parametrize("name", ["x.pdf", "x.docx", "x.tex"])
def test_a_report_is_not_saved_under_the_name_of_another_format(name, tmp_path):
    with pytest.raises(ff.InputError, match="HTML or Markdown"):
        ff.evaluate(label=Y, score=P).report(tmp_path / name)
    with pytest.raises(ff.InputError, match="HTML or Markdown"):
        ff.Report("", "").save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_another_name_for_a_metric_suggests_that_metric():
    with pytest.raises(ff.InputError, match="Did you mean 'average_precision'"):
        ff.evaluate(label=Y, score=P).metrics("pr_auc")


def test_the_name_of_a_price_keeps_its_sign():
    assert ff.cost.with_options(tn=-pl.col("margin")).name == "cost(tn=-margin)"
