"""`missing="estimate"`, against scikit-learn on soft labels and against the jackknife."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from fourfold.counts import nearby
from tests.labels.rows import labelled, predictions

S, U, WEEK = pl.col("s"), pl.col("u"), pl.col("week")
QUEUE = pl.when(S >= 0.5).then(0.9).otherwise(0.15) > U
SIX = ["roc_auc", "average_precision", "log_loss", "brier", "precision", "recall"]


def estimating(rows, **roles):
    return ff.evaluate(rows, **{"label": "y", "score": "s", "missing": "estimate", **roles})


def test_two_scores_give_the_metrics_of_rows_split_by_the_two_rates():
    rows = labelled(predictions(800), QUEUE).with_columns(s=pl.when(S >= 0.5).then(0.8).otherwise(0.1))
    y, w = pl.col("y"), pl.col("w")
    rate = ((y * w).sum() / w.filter(y.is_not_null()).sum()).over("s")
    chance = rows.select(y.fill_null(rate)).to_series().to_numpy()
    truth, score = np.repeat([1, 0], len(chance)), np.tile(rows["s"], 2)
    weight = {"sample_weight": np.append(chance, 1 - chance) * np.tile(rows["w"], 2)}
    of_scores = (sk.roc_auc_score, sk.average_precision_score, sk.log_loss, sk.brier_score_loss)
    expected = [each(truth, score, **weight) for each in of_scores]
    expected += [each(truth, score > 0.5, **weight) for each in (sk.precision_score, sk.recall_score)]
    ev = estimating(rows, weight="w")
    found = ev.metrics(SIX)
    assert found["estimate"].to_list() == pytest.approx(expected)
    assert found.select("rows", "labelled", "positives").row(0) == (800, rows["y"].count(), rows["y"].sum())
    tn, fp, fn, tp = sk.confusion_matrix(truth, score > 0.5, **weight).ravel()
    assert ev.confusion().select("tp", "fp", "fn", "tn").row(0) == pytest.approx((tp, fp, fn, tn))


def test_the_error_is_that_of_leaving_out_each_cluster():
    """Week 1 borrows its curve from rows of the same clusters."""
    rows = labelled(predictions(6000, 2), QUEUE & (WEEK == 0))
    rows = rows.with_columns(S.round(0) * 0.7 + 0.1, c=pl.int_range(pl.len()) % 30)

    def estimates(rows, **how):
        return estimating(rows, by="week", weight="w", cluster="c").metrics(["roc_auc", "recall"], **how)

    left_out = np.array([estimates(rows.filter(pl.col("c") != c), interval=None)["estimate"] for c in range(30)])
    assert estimates(rows)["std_error"].to_numpy() == pytest.approx(np.sqrt(29 * left_out.var(axis=0)), rel=0.12)


def test_each_week_says_where_its_numbers_come_from():
    shares = pl.lit(pl.Series([1.0, 0.3, 0, 0.01])).gather(WEEK)
    rows = labelled(predictions(4000, 4), shares > U)
    found = estimating(rows, by="week").metrics([*SIX, "ks", "flag_rate", "calibration_slope"])
    complete = ff.evaluate(rows.filter(week=0), label="y", score="s", by="week").metrics(
        found["metric"].unique(maintain_order=True).to_list()
    )
    assert_frame_equal(found.filter(week=0).drop("labelled"), complete)
    notes = dict(found.filter(metric="recall").select("week", "note").rows())
    assert "group's own calibration curve, assuming" in notes[1]
    assert all("all the model's labelled rows, assuming" in notes[week] for week in (2, 3))
    rates = rows.group_by("week").agg((S >= 0.5).mean()).sort("week")["s"]
    assert found.filter(metric="flag_rate")["estimate"].to_list() == pytest.approx(rates.to_list())
    slopes = found.filter(metric="calibration_slope")
    assert "group's own calibration curve" in slopes["note"][1]
    assert slopes["estimate"][2:].to_list() == [None, None]
    assert "No interval: it takes resampling" in found.filter(metric="ks", week=1)["note"].item()


@pytest.mark.parametrize(
    ("share", "broken_label", "truth"), [(0.2, pl.col("y").reverse(), 0.5), (0.012, 1 - pl.col("y"), 0.15)]
)
def test_a_broken_week_is_not_pulled_toward_the_sound_ones(share, broken_label, truth):
    rows = predictions(12_000, 6).with_columns(y=pl.when(WEEK == 4).then(broken_label).otherwise("y"))
    found = estimating(labelled(rows, (WEEK < 4) | ((WEEK == 4) & (share > U))), by="week")
    broken, after = found.metrics("roc_auc").tail(2).rows(named=True)
    assert broken["lower"] < truth < broken["upper"] < 0.8
    # Nobody knows whether the week after it has recovered.
    assert "the same score means different risks" in after["note"]
    assert found.check("roc_auc >= 0.7", confident=True)["verdict"].to_list()[3::2] == ["pass", "undecided"]


@pytest.mark.parametrize("score", [S, S >= 0.5])
def test_if_only_flagged_rows_were_reviewed_precision_is_known_and_recall_is_not(score):
    rows = labelled(predictions(2000), S >= 0.5)
    ev = estimating(rows, score=score)
    precision, recall = ev.metrics(["precision", "recall"]).rows(named=True)
    known = ff.evaluate(rows.drop_nulls(), label=pl.col("y"), score="t", threshold=0).metrics("precision")
    columns = ["estimate", "lower", "upper"]
    assert [precision[name] for name in columns] == pytest.approx(known.select(columns).row(0))
    assert (precision["note"], recall["estimate"], recall["lower"]) == (None, None, None)
    assert "where no labelled row does" in recall["note"]
    assert ev.check("recall >= 0.1")["verdict"].item() == "undecided"
    with pytest.raises(ff.InputError, match="where no labelled row does"):
        ev.confusion()


def test_the_top_of_such_a_queue_is_known_too():
    rows = predictions(2000)
    top = ff.precision_at_k.with_options(k=100)
    found = estimating(labelled(rows, S >= 0.5)).metrics([top, "ks"])["estimate"].to_list()
    assert found == [pytest.approx(top.compute(rows["y"], rows["s"])), None]


def test_a_week_of_reviewed_flags_borrows_only_the_rest():
    rows = labelled(predictions(4000, 2), (WEEK == 0) | ((S >= 0.5) & (U < 0.5)))
    recall = estimating(rows, by="week").metrics("recall").row(1, named=True)
    assert recall["lower"] < ff.recall.compute(*predictions(200_000)["y", "s"]) < recall["upper"]
    assert "and beyond its labels" in recall["note"]


def test_without_any_label_only_the_flag_rate_is_known():
    ev = estimating({"y": [None, None], "s": [0.2, 0.7]})
    expected = [(None, "Cannot be estimated: no row has a label."), (0.5, None)]
    assert ev.metrics(["recall", "flag_rate"]).select("estimate", "note").rows() == expected
    with pytest.raises(ff.InputError, match="No row has a label"):
        ev.calibration()


def test_labels_of_one_class_give_no_metric_that_needs_both():
    found = estimating(labelled(predictions(600), QUEUE).with_columns(pl.col("y") * 0)).metrics(
        ["roc_auc", "recall", "fpr"]
    )
    assert found["note"].head(2).to_list() == ["Cannot be estimated: all the labels are of one class."] * 2
    assert found["estimate"].is_null().to_list() == [True, True, False]


def test_the_form_of_the_input_changes_nothing():
    rows, roles = labelled(predictions(1500, 3), QUEUE & (WEEK < 2)), {"by": "week", "slices": "area"}
    expected = estimating(rows, frequency="n", **roles).metrics(SIX)
    copies = rows.select(pl.all().repeat_by("n").explode())
    for ev in (
        estimating(copies.reverse(), **roles),
        estimating(copies.lazy(), label=pl.col("y").cast(pl.Float64).fill_null(np.nan), **roles),
        estimating(copies.with_columns(s=1 - S), direction="lower", **roles),
        ff.from_tally(ff.tally(copies, label="y", score="s", missing="estimate", **roles)),
    ):
        assert_frame_equal(ev.metrics(SIX).lazy().filter(WEEK > 0).collect(), expected.filter(WEEK > 0), rel_tol=1e-5)
    pooled = ff.from_tally(ff.tally(copies, label="y", score="s", missing="estimate", digits=3, **roles)).metrics(SIX)
    assert pooled["estimate"].to_numpy() == pytest.approx(expected["estimate"].to_numpy(), abs=2e-3)


def test_merging_nearby_scores_moves_nothing_by_a_fiftieth_of_an_error(monkeypatch):
    rows = labelled(predictions(40_000, 2), QUEUE).with_columns(s=pl.when(U < 0.05).then(S.round(1)).otherwise(S))
    exact = estimating(rows, by="week", threshold=0.7).metrics(SIX)
    monkeypatch.setattr(nearby, "LARGE", 0)
    merged = estimating(rows, by="week", threshold=0.7).metrics(SIX)
    for column in ("estimate", "lower", "upper"):
        assert 0 < ((merged[column] - exact[column]).abs() / exact["std_error"]).max() < 0.02


def test_a_comparison_is_the_difference_of_the_estimates():
    rows = labelled(predictions(3000, 3), pl.lit(pl.Series([1.0, 0.3, 0])).gather(WEEK) > U)
    ev = estimating(rows.with_columns(same=S), score=["s", "t", "same"], by="week")
    own, found = ev.metrics(SIX).partition_by("model"), ev.compare(SIX)
    assert found.filter(model="t")["difference"].to_list() == pytest.approx(own[1]["estimate"] - own[0]["estimate"])
    assert found.filter(model="t", metric="roc_auc")["upper"].max() < 0
    assert found.filter(model="same").select("difference", "lower", "upper", "p_value").unique().rows() == [
        (0, 0, 0, 1)
    ]
    assert not found["note"].str.contains("trusted").any()


def test_a_challenger_cannot_be_trusted_on_the_queue_of_another_model():
    notes = estimating(labelled(predictions(3000), QUEUE), score=["s", "t"]).metrics("recall")["note"]
    assert notes.str.contains("which rows have a label depends on the score of 's'").to_list() == [False, True]


def test_calibration_uses_the_labelled_rows_alone():
    rows, roles = labelled(predictions(900, 3), (U < 0.5) & (WEEK < 2)), {"by": "week", "slices": "area"}
    assert_frame_equal(estimating(rows, **roles).calibration(), estimating(rows, **roles, missing="drop").calibration())


def test_gaps_are_estimated_and_say_so():
    ev = estimating(labelled(predictions(900), QUEUE), slices="area")
    gaps = ev.gaps("recall")
    assert gaps["estimate"].to_list() == pytest.approx(ev.metrics("recall").filter(slice="area")["estimate"].to_list())
    assert gaps["note"].str.starts_with("Estimated").all()


def test_a_threshold_can_be_a_column_after_a_table_that_had_none():
    ev = estimating(labelled(predictions(300), QUEUE).with_columns(cut=0.3))
    constant, column = (ev.metrics(ff.recall.with_options(threshold=cut))["lower"].item() for cut in (0.3, "cut"))
    assert column == pytest.approx(constant)


def test_a_curve_from_many_labels_can_follow_a_wavy_truth():
    rows = predictions(200_000)
    logit = (S / (1 - S)).log()
    rows = rows.with_columns(s=ff.sigmoid(logit + 0.6 * (1.5 * logit).sin()))
    found, known = estimating(labelled(rows, QUEUE)).metrics(SIX), estimating(rows).metrics(SIX)
    assert ((found["estimate"] - known["estimate"]).abs() / found["std_error"]).max() < 3


def test_a_price_column_is_not_estimated():
    cost = ff.cost.with_options(fp=1, fn="w")
    found = estimating(labelled(predictions(400, 2), (WEEK == 0) | QUEUE), by="week").metrics(cost)
    assert found["estimate"].is_null().to_list() == [False, True]
    assert "knows nothing of" in found["note"][1]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda rows: estimating(rows).metrics(interval="bootstrap"), "bootstrap"),
        (lambda rows: estimating(rows).roc_curve(interval=True), "interval=True"),
        (lambda rows: estimating(rows).sweep(metrics=ff.cost.with_options(fp=1, fn="w")), "'w'"),
        (
            lambda rows: estimating(rows).choose_threshold(maximize="recall", require="fpr <= 0.5", confident=True),
            "confident",
        ),
        (lambda rows: estimating(rows, label=None), "label"),
        (lambda rows: estimating(rows, score=ff.classes({0: 1 - S, 1: S})).confusion_matrix(), "several classes"),
        (lambda rows: rows.select(ff.recall("y", "s", missing="estimate")), "missing"),
    ],
)
def test_what_cannot_allow_for_it_is_refused_by_name(call, named):
    with pytest.raises(ff.InputError, match=named):
        call(labelled(predictions(200), QUEUE))


def test_pooling_names_the_groups_that_were_estimated_or_left_out():
    rows = labelled(predictions(2000, 4), (WEEK < 2) | ((WEEK == 2) & QUEUE))
    found = estimating(rows, by="week").pool("recall", over="week").row(0, named=True)
    assert found["estimate"] == pytest.approx(
        estimating(rows.filter(WEEK < 3), by="week").pool("recall", over="week")["estimate"][0]
    )
    assert found["note"].endswith("labelled or not: '2'. Left out, with too few labels of their own: '3'.")
    with pytest.warns(UserWarning, match="depends on the score"):
        dropped = estimating(rows, by="week", missing="drop").pool("recall", over="week")
    assert "The estimate cannot be trusted" in dropped["note"].item()
    assert (dropped["groups"].item(), found["groups"]) == (3, 3)
    assert "Left out, with no rows left: '3'." in dropped["note"].item()
