import re

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.engines import INCOME, EngineLaws
from tests.support import METRICS, ROOT, binormal, close, example, predictions

ROLES = {"label": "y", "score": "s"}
RANKING = [
    "roc_auc",
    "gini",
    "average_precision",
    "partial_auc",
    "ks",
    "recall_at_fpr",
    "precision_at_k",
    "recall_at_k",
]


class TestPolars(EngineLaws):
    @pytest.fixture
    def scan(self):
        return pl.scan_parquet


class TestDuckDB(EngineLaws):
    @pytest.fixture
    def scan(self):
        with duckdb.connect() as connection:
            yield connection.read_parquet

    def test_polars_expressions_are_refused(self, stored):
        with pytest.raises(ff.InputError, match="`slices` takes names"):
            ff.tally(stored({"y": [1], "s": [0.5]}), **ROLES, slices=[ff.bands("s", 2)])


@given(predictions(), st.data())
def test_any_split_merges_to_the_whole(rows, data):
    pieces = data.draw(st.lists(st.integers(0, 3), min_size=rows.height, max_size=rows.height))
    parts = rows.with_columns(piece=pl.Series(pieces)).partition_by("piece")
    settings = ROLES | {"slices": "g", "weight": "w"}
    pooled = ff.from_tally(ff.tally(rows, **settings, digits=1))
    for digits, whole in ((None, ff.evaluate(rows, **settings)), (1, pooled)):
        merged = ff.from_tally(ff.tally(part, **settings, digits=digits) for part in parts)
        tables = [ev.metrics(list(METRICS.values())).drop("note") for ev in (merged, whole)]
        assert_frame_equal(*tables, rel_tol=1e-6, abs_tol=1e-7)


@given(predictions(min_size=5), st.booleans())
def test_pooling_keeps_losses_and_counts_and_bounds_the_rest(rows, inclusive):
    settings = ROLES | {"weight": "w", "threshold": 0.33, "inclusive": inclusive}
    pooled, exact = ff.from_tally(ff.tally(rows, **settings, digits=1)), ff.evaluate(rows, **settings)
    kept = ["log_loss", "log_loss(base=2)", "brier", "hinge_loss", "observed_expected", "f1"]
    assert_frame_equal(*(ev.metrics(kept).select("estimate") for ev in (pooled, exact)), rel_tol=1e-9, abs_tol=1e-12)
    sweep = pooled.sweep()
    assert_frame_equal(sweep, exact.sweep(sweep["threshold"]))
    ranking = [METRICS[name] for name in RANKING]
    for (estimate, note), truth in zip(
        pooled.metrics(ranking)["estimate", "note"].rows(), exact.metrics(ranking)["estimate"], strict=True
    ):
        stated = re.search(r"at most ([\d.e-]*\d)", note or "")
        assert estimate == (
            None if truth is None else pytest.approx(truth, abs=1e-12 + (float(stated[1]) if stated else 0))
        )


def test_rare_event_scores_stay_apart_and_the_size_is_bounded():
    rows = binormal(np.random.default_rng(0), 200_000, prevalence=0.01).with_columns(pl.col("s") * 1e-7)
    for data in (rows, rows.with_columns(~pl.col("y"), s=1 - pl.col("s"))):
        tally = ff.tally(data, **ROLES, digits=2)
        auc = ff.from_tally(tally).metrics("roc_auc")["estimate"].item()
        assert auc == pytest.approx(sk.roc_auc_score(data["y"], data["s"]), abs=1e-3)
        assert tally.height < 2 * 90 * 5


def test_decisions_work_on_a_tally():
    settings = INCOME | {"by": (), "slices": ["sex", "race"]}
    rows = example("income")
    exact, tallied = ff.evaluate(rows, **settings), ff.from_tally(ff.tally(rows, **settings))
    for table in (
        lambda ev: ev.gaps(["recall", "roc_auc"]),
        lambda ev: ev.fairness(),
        lambda ev: ev.calibration(),
        lambda ev: ev.decomposition(),
        lambda ev: ev.metrics("roc_auc", interval="bootstrap", resamples=20),
        lambda ev: ev.choose_threshold(maximize="recall", require="precision >= 0.7", confident=True),
    ):
        assert_frame_equal(table(tallied), table(exact), rel_tol=1e-6)


def test_weak_slices_are_found_in_a_pooled_tally():
    rows = binormal(np.random.default_rng(1), 20_000).with_columns(g=pl.int_range(pl.len()) % 10)
    rows = rows.with_columns(s=pl.when(pl.col("g") == 3).then(pl.col("s") / 2).otherwise("s"))
    found = ff.from_tally(ff.tally(rows, **ROLES, slices="g", digits=2)).weak_slices("g")
    assert found.select("segment", "rows", "finding").rows() == [("3", 2000, "under-predicts")]


ONE = {"y": [1, 0], "s": [0.9, 0.2], "t": [0.8, 0.1]}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ff.from_tally([ff.tally(ONE, **ROLES), ff.tally(ONE, **ROLES, digits=2)]), "digits is None and 2"),
        (
            lambda: ff.from_tally(pl.concat(ff.tally(ONE, **ROLES, threshold=t) for t in (0.5, 0.3))),
            "threshold is 0.5 and 0.3",
        ),
        (lambda: ff.from_tally([ff.tally(ONE, **ROLES), ff.tally(ONE | {"y": [1, -1]}, **ROLES)]), "several values"),
        (lambda: ff.from_tally(ff.tally(ONE, **ROLES).with_columns(fourfold_tally=5)), "version 5.*Upgrade"),
        (lambda: ff.from_tally(ff.tally(ONE, **ROLES).drop("rows")), "damaged.*'rows'"),
        (lambda: ff.from_tally(pl.DataFrame(ONE)), "not a tally"),
        (lambda: ff.from_tally("no such file.parquet"), "Cannot read"),
        (lambda: ff.from_tally([]), "empty"),
        (lambda: ff.from_tally(ff.tally(ONE, label="y", score=["s", "t"])).compare(), "needs the rows"),
        (lambda: ff.from_tally(ff.tally(ONE, **ROLES)).metrics("cost(fp=1, fn=t)"), "needs the rows"),
        (lambda: ff.tally(ONE, **ROLES, row_id="t"), "needs the rows"),
        (lambda: ff.tally(ONE, **ROLES, digits=7), "limit is 6"),
        (lambda: ff.tally(pl.DataFrame(ONE).clear(), **ROLES), "no rows"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ff.InputError, match=message):
        action()


@pytest.mark.parametrize("name", ["tally-v1-exact", "tally-v1-pooled"])
def test_stored_version_1_opens(name):
    """These files hold the first 300 income rows. They are never rewritten: users keep such files."""
    rows = example("income").head(300).filter(sex="Female")
    table = ff.from_tally(ROOT / "tests" / "data" / f"{name}.parquet").metrics(["log_loss", "recall"])
    y, p, weight = rows["income_over_50k"], rows["p_hgb"], rows["fnlwgt"]
    expected = [sk.log_loss(y, p, sample_weight=weight), sk.recall_score(y, p >= 0.5, sample_weight=weight)]
    assert table.filter(model="p_hgb", sex="Female", slice="overall")["estimate"].to_list() == close(expected)
