import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.production.stream import evaluate, weeks
from tests.support import close

ROWS = weeks()
ORACLES = {
    "recall": lambda y, s, w: sk.recall_score(y, s >= 0.5, sample_weight=w),
    "precision": lambda y, s, w: sk.precision_score(y, s >= 0.5, sample_weight=w),
    "fbeta(beta=2)": lambda y, s, w: sk.fbeta_score(y, s >= 0.5, beta=2, sample_weight=w),
    "cost(fp=1, fn=20)": lambda y, s, w: (
        (sk.confusion_matrix(y, s >= 0.5, sample_weight=w) * [[0, 1], [20, 0]]).sum() / w.sum()
    ),
    "log_loss": lambda y, s, w: sk.log_loss(y, s, sample_weight=w),
}


def recalls(*cells):
    """From the week, the segment, its positives and those of them that are found."""
    rows = [(week, g, True, s, n) for week, g, size, hits in cells for s, n in ((0.9, hits), (0.1, size - hits))]
    table = pl.DataFrame(rows, ["week", "g", "y", "s", "n"], orient="row")
    return evaluate(table, slices="g", frequency="n").explain("recall")


def test_a_sum_by_hand():
    found = recalls((1, "a", 80, 72), (1, "b", 20, 10), (2, "a", 50, 45), (2, "b", 50, 20))
    assert found.columns == ["model", "week", "slice", "segment", "metric", "mix", "within", "note"]
    # The whole falls from 0.82 to 0.65, whose mean is 0.735.
    assert found["mix"].to_list() == close([-0.3 * (0.9 - 0.735), 0.3 * (0.45 - 0.735)])
    assert found["within"].to_list() == close([0, -0.1 * 0.35])


def test_a_segment_that_comes_or_goes_is_all_mix():
    found = recalls((1, "a", 50, 45), (1, "gone", 50, 40), (2, "a", 50, 45), (2, "new", 50, 10))
    assert found.select("segment", "within").rows() == [("a", 0), ("gone", 0), ("new", 0)]
    assert found["mix"].to_list() == close([0, -0.5 * (0.8 - 0.7), 0.5 * (0.2 - 0.7)])
    assert found["note"].is_null().to_list() == [True, False, False]


@pytest.mark.parametrize("metric", ORACLES)
def test_the_parts_of_each_slice_add_up_to_the_change(metric):
    def whole(rows):
        return ORACLES[metric](*(rows[name].to_numpy() for name in ("y", "s", "w")))

    early = pl.col("week") <= 3
    found = evaluate(ROWS, slices=["region", ("region", "n")], weight="w").explain(metric, reference=early)
    sums = found.group_by("week", "slice").agg((pl.col("mix") + pl.col("within")).sum())
    assert sums.height == 14
    for week, _, total in sums.rows():
        assert total == close(whole(ROWS.filter(week=week)) - whole(ROWS.filter(early)))


def test_scans_and_tallies_give_the_same():
    roles = {"label": "y", "score": "s", "by": "week", "slices": "region"}
    expected = ff.evaluate(ROWS, **roles).explain("brier")
    assert_frame_equal(ff.evaluate(ROWS.lazy(), **roles).explain("brier").collect(), expected)
    assert_frame_equal(ff.from_tally(ff.tally(ROWS, **roles, digits=2)).explain("brier"), expected)


@pytest.mark.parametrize(("blank", "said"), [(1, "the reference"), (2, "this group")])
def test_an_undefined_whole_has_no_parts(blank, said):
    rows = ROWS.with_columns(y=pl.col("y") & (pl.col("week") != blank))
    found = evaluate(rows, slices="region").explain("recall").filter(week=2)
    assert found.select("mix", "within", "note").rows() == [(None, None, f"The metric is undefined in {said}.")] * 2


@pytest.mark.parametrize("metric", ["roc_auc", "mcc", "balanced_accuracy", "lift", "ece"])
def test_other_metrics_are_refused(metric):
    with pytest.raises(ff.InputError, match="a rate or a loss"):
        evaluate(ROWS, slices="region").explain(metric)
