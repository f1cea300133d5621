"""The kinds of table that can be evaluated, and when a lazy one is read."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.support import binormal, evaluate

COLUMNS = {"y": [1, 0, 1, 0, 1], "s": [0.9, 0.6, 0.4, 0.2, 0.7]}
TABLES = {
    "metrics": lambda ev: ev.metrics(["roc_auc", "recall"]),
    "confusion": lambda ev: ev.confusion(),
    "sweep": lambda ev: ev.sweep(),
    "decision_curve": lambda ev: ev.decision_curve(),
    "calibration": lambda ev: ev.calibration(),
    "decomposition": lambda ev: ev.decomposition(),
    "top_k": lambda ev: ev.top_k(5),
    "choose_threshold": lambda ev: ev.choose_threshold(minimize="cost(fp=1, fn=t)"),
    "compare": lambda ev: ev.compare("brier"),
    "gaps": lambda ev: ev.gaps("recall"),
    "fairness": lambda ev: ev.fairness(),
    "weak_slices": lambda ev: ev.weak_slices("g"),
    "check": lambda ev: ev.check("recall > 0.1"),
}


def cells(ev):
    return ev.confusion().select("tp", "fp", "fn", "tn").rows()


@pytest.mark.parametrize(
    "data",
    [
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).to_arrow(),
        pd.DataFrame(COLUMNS, index=[4, 4, 2, 1, 0]),
        pd.DataFrame(COLUMNS).astype({"y": "boolean", "s": "Float32"}),
        pd.DataFrame(COLUMNS).assign(mixed=[1, "a", [2], None, 0.5], complex=1j),
        {name: np.array(values) for name, values in COLUMNS.items()},
        {name: np.array(values, dtype=object) for name, values in COLUMNS.items()},
        {name: pd.Series(values) for name, values in COLUMNS.items()},
        {"y": COLUMNS["y"], "s": [1, np.float32(0.6), 0.4, np.int64(0), 0.7]},
    ],
)
def test_every_kind_of_table_gives_the_same_counts(data):
    assert cells(ff.evaluate(data, label="y", score="s")) == [(2, 1, 1, 1)]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (pd.Categorical(["hi", "lo", None, "hi", "lo"], ["lo", "hi"], ordered=True), ["lo", "hi", None]),
        (pd.cut([11, 3, 3, 50, 11], [2, 10, 20]), ["(2, 10]", "(10, 20]", None]),
        (pd.PeriodIndex(["2024-10", "2024-02", None, "2024-02", "2024-10"], freq="M"), ["2024-02", "2024-10", None]),
    ],
)
def test_pandas_keys_keep_their_names_and_order(key, expected):
    table = ff.evaluate(pd.DataFrame(COLUMNS | {"k": key}), label="y", score="s", by="k").confusion()
    assert table["k"].to_list() == expected


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_lazy_table_is_read_once_at_collect_and_equals_the_eager_one(table):
    rows = binormal(np.random.default_rng(0), 120).with_columns(t=pl.col("s").reverse(), g=pl.int_range(120) % 2)
    scans = []

    def scan(columns, *_):
        scans.append(columns)
        yield rows.select(columns or pl.all())

    settings = {"label": "y", "score": ["s", "t"], "slices": "g"}
    plan = table(ff.evaluate(register_io_source(scan, schema=rows.schema), **settings))
    promised = plan.collect_schema()
    assert scans == []
    result = plan.collect()
    assert len(scans) == 1
    assert result.schema == promised
    assert_frame_equal(result, table(ff.evaluate(rows, **settings)))


def test_a_filter_on_a_lazy_result_does_not_reach_the_rows():
    ev = ff.evaluate(pl.LazyFrame(COLUMNS), label="y", score="s")
    assert ev.sweep().filter(pl.col("threshold") < 0.5).head(1).select("tp", "fp").collect().row(0) == (3, 1)


def test_a_bad_value_in_a_lazy_table_is_refused_at_collect():
    plan = ff.evaluate(pl.LazyFrame({"y": [1, 0], "s": [0.5, 3.0]}), label="y", score="s").metrics()
    with pytest.raises(ff.InputError, match="Score 's' must be a probability"):
        plan.select("metric").collect()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"y": 1, "s": 0.5}], "not list"),
        ("predictions.csv", "scan_csv"),
        ({"y": [1, 0], "s": [0.5]}, "equally long"),
        ({"y": [], "s": []}, "no rows"),
        ({"y": [1, 0], "s": np.array([[0.2, 0.7], [0.6, 0.4]])}, r"score=pl.col\('s'\).arr.get\(1\)"),
        ({"y": [1, 0], "s": ["0.2", "0.8"]}, "must be numeric"),
    ],
)
def test_a_bad_table_is_refused(data, message):
    with pytest.raises(ff.InputError, match=message):
        ff.evaluate(data, label="y", score="s").confusion()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "regoin"}, "Did you mean 'region'"),
        ({"weight": pl.col("Region") * 2}, "Did you mean 'region'"),
        ({"weight": np.ones(5)}, "name of their column"),
        ({"scale": "odds"}, "'probability', 'logit', 'raw'"),
        ({"missing": "ignore"}, "'raise', 'drop'"),
        ({"inclusive": "no"}, "inclusive"),
        ({"level": 95}, "level"),
        ({"threshold": 50}, r"\[0, 1\]"),
        ({"threshold": 10**400}, "threshold"),
        ({"threshold": {"t": 0.5}}, "not a model"),
        ({"direction": "down"}, "'higher', 'lower'"),
        ({"scale": {"t": "raw"}}, "not a model"),
        ({"slices": ["region", "region"]}, "two slices"),
    ],
)
def test_a_bad_argument_is_refused_at_once(settings, message):
    with pytest.raises(ff.InputError, match=message):
        evaluate(**COLUMNS, columns={"region": list("aabbc")}, **settings)


@pytest.mark.parametrize(
    "ask",
    [
        lambda ev: ev.calibration(10**9),
        lambda ev: ev.calibration(range(10**12)),
        lambda ev: ev.sweep(range(10**12)),
        lambda ev: ev.sweep(iter(lambda: 0.5, None)),
        lambda ev: ev.top_k(range(1, 10**12)),
        lambda ev: ev.metrics(interval="bootstrap", resamples=10**9),
        lambda _: ff.bands("s", 10**9),
    ],
)
def test_limits_refuse_before_any_work(ask):
    with pytest.raises(ff.InputError, match="Too many"):
        ask(ff.evaluate(pl.LazyFrame(COLUMNS), label="y", score="s"))


def test_a_heavy_library_loads_only_when_it_is_needed():
    code = """
import sys
def loaded(): print(*sorted({"altair", "narwhals", "pandera", "scipy.special", "scipy.stats"} & set(sys.modules)))
from fourfold import *
import polars as pl
rows = pl.DataFrame({"y": [1, 0], "s": [0.9, 0.1]})
rows.select(recall("y", "s"), roc_auc("y", "s"))
loaded()
evaluate(rows, label="y", score="s").metrics()
loaded()
"""
    after_expressions, after_a_table = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert after_expressions == ""
    assert after_a_table == "pandera scipy.special"


@pytest.mark.parametrize("table", ["sweep", "top_k"])
def test_the_limit_on_rows_holds_for_all_models_together(table):
    rows = pl.select(y=pl.int_range(1000) % 2, g=pl.int_range(1000) // 2, s=0.3)
    ev = ff.evaluate(rows, label="y", score={str(model): "s" for model in range(20)}, by="g")
    with pytest.raises(ff.InputError, match="rows in the result: 100,010,000"):
        getattr(ev, table)(np.linspace(0.0001, 1, 10_001) + (table == "top_k"))
