"""The paths that only large tables take give the answers of the plain ones."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

import fourfold as ff
from fourfold.counts.order import placed, sorted_values
from fourfold.counts.repeats import without_repeats
from fourfold.data.groups import number_groups
from fourfold.data.sample import Sample
from tests.support import METRICS, binormal, close

ROWS = 240_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(5)
    return binormal(rng, ROWS).with_columns(
        g=rng.choice([-3, 0, 4], ROWS, p=[0.7, 0.299, 0.001]), w=rng.lognormal(size=ROWS)
    )


def sample_of(rows, groups):
    return Sample(rows, groups, ff.evaluate(rows, label="label", score="score")._data.spec.scorings[0])


@pytest.mark.parametrize("groups", [1, 7])
@pytest.mark.parametrize("size", [1, 2, 64, 60_000])
def test_the_order_is_exact_for_neighbouring_floats_of_either_sign(groups, size):
    rng = np.random.default_rng(size)
    centres = rng.choice([0.0, -0.0, 0.3, -0.3, 1e300, -1e-300, *rng.normal(size=50)], size)
    scores = (centres.view(np.int64) + rng.integers(0, 4, size) * 10 ** rng.integers(0, 7, size)).view(np.float64)
    # Only even groups have rows.
    group = rng.choice(np.arange(0, groups, 2, dtype=np.uint32), size)
    rows = pl.DataFrame({"group": group, "label": rng.random(size) < 0.5, "score": scores})
    order, expected = placed(sample_of(rows, groups)).positions, np.lexsort((-scores, group))
    assert sorted(order) == list(range(size))
    assert (scores[order] == scores[expected]).all()
    assert (group[order] == group[expected]).all()


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("inclusive", [True, False])
def test_a_lazy_sweep_of_large_groups_matches_scikit_learn(table, weight, inclusive):
    settings = {"label": "y", "score": "s", "by": "g", "weight": weight, "inclusive": inclusive}
    swept = ff.evaluate(table.lazy(), **settings).sweep(metrics=["recall", "fpr"]).collect()
    assert swept["g"].is_sorted()
    for (key,), rows in table.partition_by("g", as_dict=True).items():
        fpr, tpr, cuts = sk.roc_curve(rows["y"], rows["s"], sample_weight=weight and rows["w"], drop_intermediate=False)
        ours = swept.filter(g=key)
        np.testing.assert_allclose(ours.select("recall", "fpr"), np.column_stack([tpr, fpr]), atol=1e-10)
        np.testing.assert_array_equal(ours["threshold"], cuts if inclusive else np.append(cuts[1:], -np.inf))


@pytest.mark.parametrize("digits", [0, 17])
def test_a_long_series_is_sorted_in_halves_and_left_as_it_was(table, digits):
    scores = table["s"].round(digits)
    before = scores.to_list()
    assert sorted_values(scores).tolist() == sorted(before)
    assert scores.to_list() == before


def test_the_auc_of_one_large_group_matches_scikit_learn(table):
    expected = sk.roc_auc_score(table["y"], table["s"])
    assert table.select(ff.roc_auc("y", "s")).item() == close(expected)
    assert ff.evaluate(table.lazy(), label="y", score="s").metrics("roc_auc").collect()["estimate"][0] == close(
        expected
    )


def test_only_heavily_tied_rows_are_counted_once(table):
    rows = table.select(group=pl.lit(0, pl.UInt32), label="y", score="s")
    tied = rows.with_columns(pl.col("score").round(2))
    assert without_repeats(sample_of(rows, 1)).rows.height == ROWS
    assert without_repeats(sample_of(tied, 1)).rows.height == tied.n_unique()


@pytest.mark.parametrize("by", [[], ["g"]])
def test_counting_equal_rows_once_changes_no_number(table, by, monkeypatch):
    tied = table.with_columns(pl.col("s").round(2))
    every = list(METRICS.values())
    counted = ff.evaluate(tied, label="y", score="s", by=by).metrics(every)
    monkeypatch.setattr("fourfold.tables.measured.without_repeats", lambda sample: sample)
    assert_frame_equal(counted, ff.evaluate(tied, label="y", score="s", by=by).metrics(every), rel_tol=1e-7)


def test_tied_rows_keep_their_own_prices_and_thresholds(table):
    tied = table.with_columns(pl.col("s").round(1))
    y, s, g, w = (tied[name].to_numpy() for name in "ysgw")
    cost = ff.evaluate(tied, label="y", score="s").metrics(ff.cost.with_options(fp=0, fn="w"))
    assert cost["estimate"].item() == close((w * y * (s < 0.5)).mean())
    chosen = pl.DataFrame({"model": "s", "g": [-3, 0, 4], "threshold": [0.2, 0.5, 0.7]})
    recall = ff.evaluate(tied, label="y", score="s", by="g", threshold=chosen).metrics("recall")
    assert recall["estimate"].to_list() == close([(s[y & (g == key)] >= cut).mean() for _, key, cut in chosen.rows()])


@pytest.mark.parametrize("weights", [{}, {"weight": "w"}, {"frequency": "n"}])
@pytest.mark.parametrize(("groups", "digits"), [(1, 0), (1, 5), (3, 1), (3, 17), (900, 2), (900, 17)])
def test_blocks_of_rows_and_parts_of_the_groups_change_no_number(table, weights, groups, digits, monkeypatch):
    for module in ("counts.steps", "inference.estimators.ranking"):
        monkeypatch.setattr(f"fourfold.{module}.ROWS_IN_A_PART", 100_000)
    monkeypatch.setattr("fourfold.tables.measured.without_repeats", lambda sample: sample)
    place = pl.int_range(pl.len())
    rows = table.with_columns(pl.col("s").round(digits), g=place * 7 % groups * 2, n=place % 3 + 1)
    ev = ff.evaluate(rows, label="y", score="s", by="g", **weights)
    found = ev.metrics(["roc_auc", "average_precision"], interval=None)
    assert found["estimate"].to_list() == close(ev.metrics(["roc_auc", "average_precision"])["estimate"].to_list())
    # The group in the middle of the rows lies across two blocks.
    for key in {0, groups // 2 * 2, int(groups * 2**17 / ROWS) * 2, 2 * groups - 2}:
        own = rows.filter(g=key)
        weight = own[next(iter(weights.values()))] if weights else None
        given = {"y_true": own["y"], "y_score": own["s"], "sample_weight": weight}
        assert found.filter(g=key)["estimate"].to_list() == close(
            [sk.roc_auc_score(**given), sk.average_precision_score(**given)]
        )


def test_the_fit_of_many_rows_which_starts_from_that_of_some_matches_scikit_learn(table):
    rows = table.with_columns(pl.col("s") ** 2)
    logit = rows.select((pl.col("s") / (1 - pl.col("s"))).log())
    fit = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(logit, rows["y"], rows["w"])
    assert ff.calibration_slope.compute(rows["y"], rows["s"], weight=rows["w"]) == pytest.approx(fit.coef_.item())


def test_the_drawn_curve_of_many_rows_lies_on_the_exact_one_and_keeps_its_area(table):
    ev = ff.evaluate(table, label="y", score="s")
    drawn = ev.plot.roc().data
    assert drawn.join(ev.roc_curve(), on=["fpr", "tpr"], how="anti").is_empty()
    assert np.trapezoid(drawn["tpr"], drawn["fpr"]) == pytest.approx(sk.roc_auc_score(table["y"], table["s"]), abs=1e-4)


@pytest.mark.parametrize("columns", [["a"], ["b"], ["c"], ["b", "a"], ["c", "b", "a"], ["negative", "a"]])
def test_groups_are_numbered_in_the_order_of_their_keys_with_or_without_a_join(columns):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "a": pl.Series(rng.choice([3, 4, 9], 5_000, p=[0.5, 0.499, 0.001]), dtype=pl.Int8),
            "b": pl.Series(rng.choice(["z", "a"], 5_000), dtype=pl.Enum(["unused", "z", "also unused", "a"])),
            "c": rng.integers(2**32 - 20, 2**32, 5_000),
            "negative": rng.integers(-2, 2, 5_000),
        }
    )
    numbers, keys = number_groups(rows, columns)
    assert_frame_equal(keys, rows.select(columns).unique().sort(columns))
    assert_frame_equal(keys[numbers], rows.select(columns))


def test_a_det_curve_of_many_rows_starts_at_the_first_false_positive():
    label = np.isin(np.arange(ROWS), [*range(50), ROWS // 2])
    drawn = ff.evaluate(label=label, score=np.linspace(0.99, 0.01, ROWS)).plot.det().data
    assert [drawn["fpr"].min(), drawn["fpr"].max()] == pytest.approx([1 / (ROWS - 51), 0.5], rel=1e-3)
