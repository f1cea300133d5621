"""A proxy label, models that abstain, and the leaderboard."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fourfold as ff
from tests.support import close

RNG, SIZE = np.random.default_rng(5), 6_000
HARM = RNG.normal(-0.4, 1, SIZE)
TRUTH = HARM > 0
SEEN = {name: HARM + noise * RNG.normal(size=SIZE) for name, noise in (("good", 0.4), ("twin", 0.4), ("poor", 1.2))}
ROWS = pl.DataFrame(
    {"truth": TRUTH, "judge": TRUTH ^ (RNG.random(SIZE) < 0.1), "id": np.arange(SIZE)}
    | {name: 1 / (1 + np.exp(-2 * seen)) for name, seen in SEEN.items()}
).with_columns(
    y=pl.when(pl.col("id") < 500).then("truth"),
    shy=pl.when((pl.col("poor") - 0.5).abs() > 0.48).then("poor"),
)
ANSWERS = ROWS.drop_nulls("shy")


class TestProxy:
    def widths(self, **more):
        found = ff.evaluate(ROWS, label="y", score="poor", missing="estimate", **more).metrics(["precision", "recall"])
        truth = pl.Series([each(TRUTH, SEEN["poor"] >= 0) for each in (sk.precision_score, sk.recall_score)])
        assert truth.is_between(found["lower"], found["upper"]).all()
        return found["upper"] - found["lower"]

    def test_a_good_judge_narrows_the_intervals(self):
        alone = ff.evaluate(ROWS.drop_nulls("y"), label="y", score="poor").metrics(["precision", "recall"])
        assert (self.widths(proxy="judge") < 0.8 * (alone["upper"] - alone["lower"])).all()
        assert (self.widths(proxy="judge") < self.widths()).all()

    def test_a_judge_that_is_always_wrong_is_as_good_as_one_that_is_right(self):
        assert self.widths(proxy=~pl.col("judge")).to_list() == close(self.widths(proxy="judge").to_list(), 1e-6)

    def test_decisions_are_estimated_by_post_stratification(self):
        rows = ROWS.with_columns(flag=pl.col("poor") >= 0.5).with_columns(q=pl.col("y").mean().over("flag", "judge"))
        found = ff.evaluate(rows, label="y", score="flag", missing="estimate", proxy="judge").metrics("precision")
        assert found["estimate"].item() == close(rows.filter("flag")["q"].mean(), 1e-6)

    def test_it_needs_missing_labels_to_estimate(self):
        with pytest.raises(ff.InputError, match='Pass missing="estimate"'):
            ff.evaluate(ROWS, label="truth", score="good", proxy="judge")

    @pytest.mark.parametrize("proxy", ["id", pl.format("because {}", "id")])
    def test_a_value_for_every_row_is_refused(self, proxy):
        with pytest.raises(ff.InputError, match=r"6,000 different values in 6,000 rows.*Give a verdict or a grade"):
            ff.evaluate(ROWS, label="y", score="good", missing="estimate", proxy=proxy).metrics()


class TestAbstention:
    def estimates(self, abstain):
        ev = ff.evaluate(ROWS, label="truth", score=["good", "shy"], abstain=abstain)
        found = ev.metrics(["accuracy", "roc_auc", "coverage"])
        assert found["estimate"][0] == close(sk.accuracy_score(TRUTH, SEEN["good"] >= 0))
        return found.filter(model="shy")

    def test_excluded(self):
        y, p = ANSWERS["truth", "shy"]
        expected = [sk.accuracy_score(y, p >= 0.5), sk.roc_auc_score(y, p), len(y) / SIZE]
        assert self.estimates("exclude")["estimate"].to_list() == close(expected)

    def test_counted_as_wrong(self):
        (y, p), found = ANSWERS["truth", "shy"], self.estimates("wrong")
        expected = [sk.accuracy_score(y, p >= 0.5, normalize=False) / SIZE, sk.roc_auc_score(y, p), len(y) / SIZE]
        assert found["estimate"].to_list() == close(expected)
        assert found["note"].str.contains("rows that it answers").to_list() == [None, True, None]

    def test_a_curve_says_that_it_leaves_the_abstentions_out(self):
        with pytest.warns(UserWarning, match="only the rows that 'shy' answers"):
            ff.evaluate(ROWS, label="truth", score="shy", abstain="wrong").roc_curve()

    def test_a_pair_is_compared_on_what_both_answer(self):
        found = ff.evaluate(ROWS, label="truth", score=["good", "shy"], abstain="exclude").compare("accuracy")
        expected = ff.evaluate(ANSWERS, label="truth", score=["good", "shy"]).compare("accuracy")
        assert found.select("difference", "lower").row(0) == close(expected.select("difference", "lower").row(0))

    def test_no_model_wins_by_skipping_the_hard_rows(self):
        board = ff.evaluate(ROWS, label="truth", score=["shy", "good"], abstain="exclude").leaderboard("accuracy")
        assert board.select("model", "may_be_best").rows() == [("good", True), ("shy", False)]
        assert board["estimate"][1] > board["estimate"][0]


class TestLeaderboard:
    @pytest.mark.parametrize("metric", ["roc_auc", "log_loss"])
    def test_the_best_comes_first(self, metric):
        board = ff.evaluate(ROWS, label="truth", score=["poor", "good", "twin"]).leaderboard(metric)
        own = {"roc_auc": sk.roc_auc_score, "log_loss": lambda y, p: -sk.log_loss(y, p)}[metric]
        first, second, last = sorted((own(TRUTH, ROWS[name]) for name in SEEN), reverse=True)
        assert board["behind"].to_list() == close([second - first, first - second, first - last])
        assert board.select("rank", "may_be_best").rows() == [(1, True), (2, True), (3, False)]
        assert board["model"][-1] == "poor"

    def test_two_models_are_a_one_sided_paired_test(self):
        ev = ff.evaluate(ROWS, label="truth", score=["good", "poor"])
        gap = ev.compare("roc_auc").row(0, named=True)
        assert ev.leaderboard()["behind_upper"][1] == close(1.645 * gap["std_error"] - gap["difference"], 1e-3)

    def test_models_on_different_rows_are_refused(self):
        long = ROWS.unpivot(["good", "poor"], index=["id", "truth"]).head(-3)
        with pytest.raises(ff.InputError, match=r"3 rows do not pair up.*Keep the rows that both models scored"):
            ff.evaluate(long, label="truth", score="value", model="variable", row_id="id").leaderboard()


def test_several_columns_name_a_row():
    long = ROWS.with_columns(item=pl.col("id") // 3, sample=pl.col("id") % 3)
    long = long.unpivot(["good", "poor"], index=["item", "sample", "truth"]).sample(fraction=1, shuffle=True, seed=0)
    found = ff.evaluate(long, label="truth", score="value", model="variable", row_id=["item", "sample"]).compare("f1")
    expected = ff.evaluate(ROWS, label="truth", score=["good", "poor"]).compare("f1")
    assert found.select("difference", "lower").row(0) == close(expected.select("difference", "lower").row(0))


def test_counts_are_estimated_beside_a_rival_that_abstains():
    ev = ff.evaluate(ROWS, label="y", score=["good", "shy"], missing="estimate", abstain="exclude")
    totals = ev.sweep([0.5]).select(pl.sum_horizontal("tp", "fp", "fn", "tn")).to_series()
    assert totals.to_list() == close([ROWS.height, ANSWERS.height])


@pytest.mark.parametrize("missing", ["drop", "estimate"])
def test_refusals_do_not_make_random_labels_look_selective(missing):
    found = ff.evaluate(ROWS, label="y", score="shy", missing=missing, abstain="exclude").metrics("ici")
    assert found["estimate"].item() is not None
    assert "trusted" not in found["note"].item()
