"""A rule passes only where the rows show that it holds."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special
from sklearn import metrics as sk

import fourfold as ff
from tests.labels.rows import labelled, predictions
from tests.support import close

S, U, Y, WEEK = pl.col("s"), pl.col("u"), pl.col("y"), pl.col("week")
QUEUE = pl.when(S >= 0.5).then(0.9).otherwise(0.1) > U
ROLES = {"label": "y", "score": "s"}


def with_a_broken_week(seed, labels):
    """In the third week the labels have nothing to do with the scores, and only so many are known."""
    rows = predictions(9000, 3, seed).with_columns(y=pl.when(WEEK == 2).then(Y.shuffle(seed)).otherwise(Y))
    return labelled(rows, (WEEK < 2) | (pl.int_range(pl.len()) < 6000 + labels))


class TestBorrowedLabels:
    @pytest.mark.parametrize("labels", [0, 15])
    @pytest.mark.parametrize("confident", [False, True])
    def test_they_pass_no_rule(self, labels, confident):
        for seed in range(5):
            ev = ff.evaluate(with_a_broken_week(seed, labels), **ROLES, by="week", missing="estimate")
            verdicts = ev.check("roc_auc >= 0.8", confident=confident)["verdict"].to_list()
            assert verdicts[:2] == ["pass", "pass"]
            assert verdicts[2] in (("undecided", "fail") if labels else ("undecided",))

    def test_they_can_fail_one_and_do_not_touch_the_flag_rate(self):
        ev = ff.evaluate(with_a_broken_week(0, 0), **ROLES, by="week", missing="estimate")
        assert ev.check(["roc_auc >= 0.99", "flag_rate <= 0.9"]).filter(week=2)["verdict"].to_list() == ["fail", "pass"]

    def test_nor_do_they_pass_a_change_a_ratio_or_a_threshold(self):
        rows = with_a_broken_week(0, 0)
        ev = ff.evaluate(rows, label="y", score=["t", "s"], by="week", missing="estimate")
        assert ev.check("change(roc_auc) >= 0")["verdict"].to_list() == ["pass", "pass", "undecided"]
        with pytest.warns(UserWarning, match="No threshold .* in '2'"):
            assert ev.choose_threshold(require="recall >= 0.5")["feasible"].to_list() == [True, True, False] * 2
        sliced = ff.evaluate(rows, **ROLES, slices="week", missing="estimate")
        assert set(sliced.check("ratio(recall) >= 0.1")["verdict"]) == {"undecided"}
        assert sliced.gaps("recall")["difference"].is_null().to_list()[2]
        assert "too few labels of their own: '2'" in sliced.fairness()["note"][1]


class TestDroppedRows:
    @pytest.mark.parametrize("form", ["frame", "scan", "tally"])
    @pytest.mark.parametrize("confident", [False, True])
    def test_a_review_queue_leaves_recall_undecided_and_precision_known(self, form, confident):
        rows, roles = labelled(predictions(5000), QUEUE), ROLES | {"missing": "drop"}
        ev = ff.evaluate(rows.lazy() if form == "scan" else rows, **roles)
        ev = ff.from_tally(ff.tally(rows, **roles)) if form == "tally" else ev
        with pytest.warns(UserWarning, match='depends on the score.*missing="estimate"'):
            found = (
                ev.check(["recall >= 0.8", "recall >= 0.99", "precision >= 0.5"], confident=confident).lazy().collect()
            )
        assert found["verdict"].to_list() == ["undecided", "undecided", "pass"]
        assert found["note"].str.contains("The estimate cannot be trusted").to_list() == [True, True, False]
        assert found["note"].str.contains(f"leaves out {rows['y'].null_count():,} of the rows").all()

    @pytest.mark.filterwarnings("ignore:Which rows were dropped")
    def test_every_table_with_notes_says_so(self):
        rows = labelled(predictions(6000, 3), QUEUE)
        ev = ff.evaluate(rows, label="y", score=["s", "t"], by="week", slices="area", missing="drop")
        tables = [ev.compare("recall"), ev.gaps("recall"), ev.pool("recall", over="week"), ev.explain("recall")]
        tables += [
            ev.decomposition(),
            ev.sample_size("recall", width=0.1),
            ev.fairness().filter(criterion="equalized_odds"),
        ]
        assert [each["note"].fill_null("").str.contains("cannot be trusted").all() for each in tables] == [True] * 7
        with pytest.warns(UserWarning, match="No threshold"):
            assert not ev.choose_threshold(require="recall >= 0.8")["feasible"].any()

    def test_a_useless_model_is_flattered_by_the_queue_of_a_good_one(self):
        rows = labelled(predictions(5000), QUEUE).with_columns(t=pl.col("w").rank() / pl.len())
        with pytest.warns(UserWarning, match="depends on the score"):
            found = ff.evaluate(rows, label="y", score=["s", "t"], missing="drop").check("precision >= 0.4")
        assert found["estimate"][1] > 0.4 > predictions(5000)["y"].mean()
        assert found["verdict"].to_list() == ["pass", "undecided"]

    def test_a_judge_without_a_verdict_for_half_the_positives(self):
        rng = np.random.default_rng(0)
        y = rng.random(20_000) < 0.2
        verdict = pl.Series(y ^ (rng.random(len(y)) < 0.1)).set(
            pl.Series(rng.random(len(y)) < np.where(y, 0.5, 0.05)), None
        )
        label = pl.Series(y).set(pl.Series(np.arange(len(y)) >= 1000), None)
        with pytest.warns(UserWarning, match="depends on the label"):
            found = ff.evaluate(label=label, score=verdict, missing="estimate").check("prevalence <= 0.15")
        assert found["verdict"].item() == "undecided"
        assert "The estimate cannot be trusted: which rows were dropped depends on the label." in found["note"].item()
        assert f"leaves out {verdict.null_count():,} of the rows" in found["note"].item()

    @pytest.mark.parametrize("seed", range(10))
    def test_rows_lost_at_random_draw_no_warning_even_a_cluster_at_a_time(self, seed):
        rows = predictions(4000, 4, seed).sort("s").with_columns(home=pl.int_range(pl.len()) // 40)
        for kept, more in ((U < 0.5, {}), (U.first().over("home") < 0.7, {"cluster": "home"})):
            ev = ff.evaluate(labelled(rows, kept), **ROLES, by="week", missing="drop", **more)
            assert set(ev.check("recall >= 0.01")["verdict"]) == {"pass"}


def test_rows_that_alternate_between_a_sound_and_a_broken_segment():
    is_broken = pl.int_range(pl.len()) % 2 == 1
    truth = predictions(500_000).with_columns(part=is_broken, y=pl.when(is_broken).then(Y.shuffle(0)).otherwise(Y))
    rows = labelled(truth, ~is_broken | (U < 0.1))
    found, shuffled = (
        ff.evaluate(each, **ROLES, slices="part", missing="estimate").metrics("recall")
        for each in (rows, rows.sample(fraction=1, shuffle=True, seed=0))
    )
    assert found["estimate"][0] == pytest.approx(sk.recall_score(truth["y"], truth["s"] >= 0.5), abs=0.005)
    assert_frame_equal(found, shuffled, rel_tol=1e-6)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_the_overall_ece_is_that_of_the_top_label(threshold):
    rng = np.random.default_rng(0)
    logits, y = rng.normal(size=(3000, 100)), rng.integers(0, 100, 3000)
    logits[np.arange(3000), np.where(rng.random(3000) < 0.36, y, (y + 1) % 100)] += 6
    p = special.softmax(logits, axis=1)
    confidence, is_right = p.max(axis=1), p.argmax(axis=1) == y
    known = np.abs(np.bincount((confidence * 10).astype(int), is_right - confidence)).sum() / len(y)
    found = ff.evaluate(label=y, score=ff.classes(p), threshold=threshold).check("ece <= 0.02").row(-1, named=True)
    assert (found["class"], found["estimate"], found["verdict"]) == ("(overall)", close(known), "fail")


@ff.threshold_metric(best=0, bounds=(0, 1))
def false_alarms(c):
    return c.fp / (c.tp + c.fp)


def test_a_class_that_is_never_predicted_counts_against_the_average():
    labels, predicted = list("aaaabbbbcc"), list("aaaabbbbaa")
    found = ff.evaluate(label=labels, score=ff.classes(predicted)).metrics(["precision", false_alarms, "flags_per_hit"])
    values = {(name, metric): value for name, metric, value in found.select("class", "metric", "estimate").rows()}
    for average in ("macro", "weighted"):
        known = sk.precision_score(labels, predicted, average=average, zero_division=0)
        assert [values[f"({average})", each] for each in ("precision", "false_alarms")] == close([known, 1 - known])
    assert values["(macro)", "precision"] == close(5 / 9)
    assert values["c", "precision"] is values["(macro)", "flags_per_hit"] is None
    assert "Counted as 0" in found.filter(pl.col("class") == "(macro)")["note"][0]


def test_the_ratio_of_equalized_odds_is_the_smaller_of_the_two():
    cells = {"y": [1, 1, 0, 0] * 2, "s": [True, False] * 4, "g": list("aaaabbbb"), "n": [90, 10, 10, 90, 70, 30, 2, 98]}
    found = ff.evaluate(cells, **ROLES, slices="g", frequency="n").fairness().row(2, named=True)
    assert (found["criterion"], found["difference"], found["ratio"]) == ("equalized_odds", close(0.2), close(0.2))
    assert found["note"] == "The ratio is that of fpr, 'b' over 'a'."


def with_settings(tally, **changes):
    settings = json.loads(tally["settings"][0]) | changes
    return tally.with_columns(settings=pl.lit(json.dumps({key: each for key, each in settings.items() if each != ...})))


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda tally: tally.with_columns(brier=None), "'brier'"),
        (lambda tally: tally.with_columns(brier=-pl.col("brier")), "'brier'"),
        (lambda tally: tally.with_columns(log_loss=float("nan")), "'log_loss'"),
        (lambda tally: tally.with_columns(probability=2 * pl.col("weight")), "'probability'"),
        (lambda tally: tally.with_columns(rows=-pl.col("rows")), "'rows'"),
        (lambda tally: tally.with_columns(positive=None), "'positive'"),
        (lambda tally: tally.with_columns(pl.col("score_min", "score_max") * 100), "probability outside"),
        (lambda tally: tally.with_columns(model=pl.lit("renamed")), "'model' must hold 's'"),
        (lambda tally: tally.drop("dropped"), "'dropped'"),
        (lambda tally: with_settings(tally, scale=...), "'scale'"),
        (lambda tally: with_settings(tally, by=["week"]), "'by'"),
        (lambda tally: with_settings(tally, score={"s": "Text"}), "'score'"),
        (lambda tally: with_settings(tally, threshold="high"), "'threshold'"),
    ],
)
def test_a_damaged_tally_is_refused(damage, named):
    with pytest.raises(ff.InputError, match=f"damaged.*{named}"):
        ff.from_tally(damage(ff.tally(predictions(200), **ROLES, digits=2)))
