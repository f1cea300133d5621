"""What an evaluation reads, what it keeps, and how it travels."""

import pickle
import re

import duckdb
import joblib
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.counts import order
from tests.support import ROOT
from tests.tables.predictions import ROWS, evaluation

SETTINGS = {"score": ["s", "t"], "by": "fold", "slices": [ff.bands("amount", 2), "g"], "weight": "w"}


@pytest.mark.parametrize(
    "settings", [{}, {"by": "fold"}, {"slices": ["g", "fold"]}, {"weight": "w", "cluster": "patient"}]
)
def test_each_model_is_sorted_once_for_all_tables(settings, monkeypatch):
    sorts, sort = [], order.sorted_keys
    monkeypatch.setattr(order, "sorted_keys", lambda sample, key: sorts.append(sample.model) or sort(sample, key))
    ev = evaluation(score=["s", "t"], **settings)
    ev.metrics(), ev.sweep(), ev.roc_curve(), ev.top_k(5), ev.compare(), ev.decomposition()
    ev.calibration(strategy="quantile"), ev.choose_threshold(maximize="f1"), ev.metrics("ks", interval="bootstrap")
    assert sorts == ["s", "t"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: evaluation(**SETTINGS),
        lambda: evaluation(ROWS.lazy(), **SETTINGS),
        lambda: evaluation(ROWS.to_pandas(), **SETTINGS),
        lambda: evaluation(duckdb.from_arrow(ROWS.to_arrow()), **SETTINGS),
        lambda: ff.from_tally(ff.tally(ROWS, label="y", digits=1, **SETTINGS)),
    ],
    ids=["eager", "lazy", "pandas", "duckdb", "tally"],
)
def test_an_evaluation_pickles_without_what_it_has_derived(make):
    ev = make()
    fresh, table = pickle.dumps(ev), ev.metrics().lazy().collect()
    assert len(pickle.dumps(ev)) < 1.1 * len(fresh)
    assert_frame_equal(pickle.loads(pickle.dumps(ev)).metrics().lazy().collect(), table)


def test_evaluations_work_in_other_processes():
    evaluations = [evaluation(**SETTINGS), ff.from_tally(ff.tally(ROWS, label="y", score="s", digits=1))]
    tables = joblib.Parallel(n_jobs=2)(joblib.delayed(ff.Evaluation.metrics)(ev) for ev in evaluations)
    for ev, table in zip(evaluations, tables, strict=True):
        assert_frame_equal(table, ev.metrics())


class Untouchable:
    def __getattr__(self, name):
        pytest.fail("An unused column was converted.")


@pytest.mark.parametrize(
    "table",
    [
        lambda: ROWS.to_pandas().assign(unused=[Untouchable() for _ in range(ROWS.height)]),
        lambda: ROWS.to_arrow().append_column("unused", pa.array([[1]] * ROWS.height, pa.list_view(pa.int64()))),
        lambda: duckdb.from_arrow(ROWS.to_arrow()).project("*, error('An unused column was read.')::INT AS unused"),
        lambda: ROWS.to_arrow().append_column("unused", pa.array([0] * ROWS.height, pa.timestamp("s", "+05:30"))),
        lambda: duckdb.from_arrow(ROWS.to_arrow()).project("*, INTERVAL 1 MONTH AS a, '2024-01-01'::TIMESTAMP_S AS b"),
    ],
    ids=["pandas", "arrow", "duckdb", "offset", "interval"],
)
def test_only_the_columns_in_use_are_read(table):
    foreign, own = evaluation(table(), by=pl.col("fold") + 1), evaluation(by=pl.col("fold") + 1)
    assert_frame_equal(foreign.metrics(), own.metrics())
    # These name further columns only now.
    assert_frame_equal(*(ev.metrics("cost(fp=1, fn=amount)") for ev in (foreign, own)))
    assert_frame_equal(*(ev.weak_slices(["g", "y"], min_rows=5) for ev in (foreign, own)))
    with pytest.raises(ff.InputError, match="Did you mean 'amount'"):
        foreign.metrics("cost(fp=1, fn=amuont)")


def test_a_relation_that_is_gone_serves_the_columns_that_were_read_and_names_the_others():
    with duckdb.connect() as connection:
        ev = evaluation(connection.from_arrow(ROWS.to_arrow()))
    for each in (ev, pickle.loads(pickle.dumps(ev))):
        assert_frame_equal(each.metrics(), evaluation().metrics())
        with pytest.raises(ff.InputError, match=r"relation\.pl\(\)"):
            each.weak_slices("g")


def test_a_later_column_is_not_read_from_a_table_that_has_changed():
    with duckdb.connect() as connection:
        connection.from_arrow(ROWS.to_arrow()).create("predictions")
        ev = evaluation(connection.table("predictions"))
        connection.execute("DELETE FROM predictions WHERE s > 0.9")
        with pytest.raises(ff.InputError, match="has changed"):
            ev.metrics("cost(fp=1, fn=amount)")


def test_unstable_polars_functions_stay_in_one_module():
    unstable = re.compile(
        r"\b(pipe_with_dtype|pipe_with_schema|bin_intervals|bin_quantiles|bin_ranks|pl\.row_index|Int128)\b"
    )
    uses = {
        (file.name, name) for file in (ROOT / "src").rglob("*.py") for name in unstable.findall(file.read_text("utf-8"))
    }
    assert uses == {("unstable.py", name) for name in ("pipe_with_dtype", "bin_intervals", "Int128")}
