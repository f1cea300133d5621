"""The highest scores are blocked without a review, so no table can know how many of them are positive."""

import polars as pl
import pytest

import fourfold as ff
from tests.labels.rows import labelled, predictions

S = pl.col("s")
ROWS = predictions(6000)
BLOCKED = ROWS["s"].top_k(100).min()
LABELLED = labelled(ROWS, (S < BLOCKED) & (pl.col("u") < 0.3))


def evaluation(**roles):
    return ff.evaluate(LABELLED, label="y", score="s", missing="estimate", **roles)


def test_their_counts_are_null_and_those_of_the_other_rows_are_not():
    ev = evaluation(threshold=BLOCKED)
    with pytest.warns(UserWarning, match="Some counts of 's' are null") as told:
        counts, matrix, chart = ev.confusion().row(0, named=True), ev.confusion_matrix(), ev.plot.confusion()
    assert len(told) == 3
    assert (counts["tp"], counts["fp"]) == (None, None)
    assert counts["fn"] + counts["tn"] == pytest.approx(5900)
    assert counts["fn"] == pytest.approx(ROWS.filter(S < BLOCKED)["y"].sum(), rel=0.1)
    assert matrix["count"].to_list() == pytest.approx([None, counts["fn"], None, counts["tn"]])
    assert "left blank" in chart.to_dict()["title"]["text"]


@pytest.mark.parametrize("name", ["precision", "fpr", "npv", "recall", "net_benefit", "flag_rate", "f1"])
def test_a_sweep_withholds_whatever_metrics_does(name):
    thresholds = [BLOCKED, 0.8, 0.5, 0.1]
    known = [evaluation(threshold=each).metrics(name, interval=None)["estimate"].item() for each in thresholds]
    assert evaluation().sweep(thresholds, metrics=name)[name].to_list() == pytest.approx(known)


def test_the_top_of_the_ranking_has_no_precision():
    top = evaluation().top_k([100, 4000])
    assert top["precision"].is_null().to_list() == [True, False]
    bands = evaluation().gains_table(bins=60)
    assert bands.select(pl.col("positives", "rate", "lift").is_null()).rows()[:3:2] == [(True,) * 3, (False,) * 3]


def test_no_threshold_is_chosen_for_its_precision_there():
    best = evaluation().choose_threshold(maximize="precision", require="flagged >= 10").row(0, named=True)
    assert best["threshold"] < BLOCKED


def test_the_report_does_not_say_how_many_flags_are_right():
    page = evaluation(threshold=BLOCKED).report().markdown
    assert "How many of them are positive cannot be estimated" in page
    assert "passes every check" not in page


UNREVIEWED = {
    "top": S >= BLOCKED,
    "middle": S.is_between(S.quantile(0.7), S.quantile(0.73)),
    "bottom": S.rank() <= 120,
}


def without(stretch, **roles):
    rows = labelled(ROWS, ~UNREVIEWED[stretch] & (pl.col("u") < 0.3))
    return ff.evaluate(rows, label="y", score="s", missing="estimate", **roles)


@pytest.mark.parametrize("stretch", UNREVIEWED)
@pytest.mark.parametrize(
    ("kind", "axes"), [("roc", ["fpr", "tpr"]), ("pr", ["recall", "precision"]), ("thresholds", ["precision"])]
)
def test_no_line_of_a_chart_crosses_a_withheld_point(stretch, kind, axes):
    ev = without(stretch)
    exact = ev.sweep(metrics=axes).filter(pl.col("threshold").is_finite())
    withheld = exact.filter(pl.any_horizontal(pl.col(axes).is_null()))["threshold"]
    chart = ev.plot.thresholds(axes) if kind == "thresholds" else getattr(ev.plot, kind)()
    (line,) = (each for each in chart.to_dict()["layer"] if each["mark"]["type"] == "line")
    # The start of a curve, where nothing is flagged, is drawn without a threshold.
    threshold = pl.col("threshold").fill_null(float("inf"))
    pieces = chart.data.group_by(line["encoding"]["detail"]["field"]).agg(low=threshold.min(), high=threshold.max())
    assert len(withheld)
    assert not any(withheld.is_between(low, high).any() for _, low, high in pieces.rows())
    spanned = sum(exact["threshold"].is_between(low, high).sum() for _, low, high in pieces.rows())
    assert spanned + len(withheld) == len(exact)


def test_a_precision_reaches_back_to_no_recall_only_from_the_highest_score():
    assert without("top").plot.pr().data["recall"].min() > 0.5
    reviewed = labelled(ROWS, (S >= BLOCKED) | (pl.col("u") < 0.3))
    assert ff.evaluate(reviewed, label="y", score="s", missing="estimate").plot.pr().data["recall"].min() == 0


def test_a_precision_that_is_withheld_is_not_explained():
    found = evaluation(threshold=BLOCKED, by=(pl.col("u") * 1000 % 2 < 1).alias("odd"), slices="area").explain(
        "precision"
    )
    assert found.select("mix", "within").null_count().row(0) == (3, 3)
    assert found["note"].str.contains("A segment has no estimate").all()


def test_a_loss_that_is_withheld_is_not_split():
    ev = without("bottom")
    known = ev.metrics(["brier", "log_loss"], interval=None)["estimate"].to_list()
    assert None in known
    assert ev.decomposition()["estimate"].to_list() == pytest.approx(known)
    assert ev.decomposition()["miscalibration"].is_null().to_list() == [each is None for each in known]


def test_a_week_without_labels_has_a_loss_but_no_miscalibration():
    rows = labelled(predictions(6000, 2), pl.col("week") == 0)
    found = ff.evaluate(rows, label="y", score="s", by="week", missing="estimate").decomposition()
    assert found["estimate"].null_count() == 0
    assert found["miscalibration"].is_null().to_list() == [False, False, True, True]


def test_a_weak_slice_shows_no_value_that_metrics_withholds():
    rows = ROWS.with_columns(y=pl.when(area="east").then(pl.col("y").shuffle(1)).otherwise("y"))
    rows = labelled(rows, (S.rank() > 240) & (pl.col("u") < 0.5))
    ev = ff.evaluate(rows, label="y", score="s", slices="area", missing="estimate")
    found = ev.weak_slices("area").row(0, named=True)
    assert (found["segment"], found["metric"], found["estimate"]) == ("east", "roc_auc", None)
    assert ev.metrics("roc_auc").filter(segment="east")["estimate"].item() is None


def test_the_chart_of_scores_does_not_split_those_rows_into_classes():
    bins = evaluation().plot.scores().data
    assert bins.filter(pl.col("bin_lower") > BLOCKED)["share"].is_null().all(ignore_nulls=False)
    assert bins.filter(pl.col("bin_upper") < 0.9)["share"].null_count() == 0
    assert bins["bin_lower"].max() > BLOCKED
