"""Vectors, ratings, selectors, a scale for each model, and scores a rounding error out of range."""

import math

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy import special
from sklearn import metrics as sk

import fourfold as ff
from tests.cli.command import rows as printed_rows
from tests.support import P, Y, auc, close
from tests.tables.predictions import ROWS

PAIRS = [[1 - p, p] for p in P]
SPARK = [{"type": 1, "size": None, "indices": None, "values": pair} for pair in PAIRS]
RATINGS = ["high", "low", "mid", "mid", "high", "low"]
LEVELS = pl.Enum(["low", "mid", "high"])


def every_way(table, **settings):
    """The AUC from an expression, from eager and lazy evaluations, and from a tally."""
    roles = {"label": "y", "score": "s", **settings}
    evaluations = (
        ff.evaluate(table, **roles),
        ff.evaluate(table.lazy(), **roles),
        ff.from_tally(ff.tally(table, **roles)),
    )
    return [table.select(ff.roc_auc("y", "s", **settings)).item(), *map(auc, evaluations)]


@pytest.mark.parametrize(
    "score",
    [np.array(P)[:, None], np.array(PAIRS), np.array(PAIRS, np.float32), [[p] for p in P], PAIRS, SPARK],
    ids=["(n, 1)", "(n, 2)", "Float32", "lists of one", "lists of two", "Spark"],
)
def test_a_vector_stands_for_its_number(score):
    table = pl.DataFrame({"y": Y, "s": score})
    assert every_way(table) == close([8 / 9] * 4)
    assert ff.evaluate(table.lazy(), label="y", score="s").confusion().collect()["tp", "fp"].row(0) == (2, 1)
    assert ff.input_schema(label="y", score="s").validate(table).equals(table)


@pytest.mark.parametrize("y", [Y, [bool(y) for y in Y], [float(y) for y in Y]])
def test_a_pair_is_indexed_by_the_positive_label(y):
    found = ff.average_precision.compute(y, np.array(PAIRS), positive=0)
    assert found == close(sk.average_precision_score(Y, 1 - np.array(P), pos_label=0))


def test_rows_of_python_and_pandas():
    pairs = [[1, 0] if p == 0.1 else [1 - p, p] for p in P[::-1]]
    assert ff.brier.compute(Y[::-1], pairs) == close(sk.brier_score_loss(Y, [*P[:5], 0]))
    assert auc(ff.evaluate(pd.DataFrame({"y": Y, "s": list(np.array(PAIRS))}), label="y", score="s")) == close(8 / 9)


@pytest.mark.parametrize(
    ("y", "score", "settings"),
    [
        (Y, [[p, p] for p in P], {}),
        (Y, [[*pair, 0] for pair in PAIRS], {}),
        (Y, [*PAIRS[:5], []], {}),
        # The first entry is that of class 1 here.
        ([1, 2] * 3, PAIRS, {"positive": 1}),
        (["a", "b"] * 3, PAIRS, {"positive": "a"}),
    ],
)
def test_any_other_vector_is_refused(y, score, settings):
    table = pl.DataFrame({"y": y, "s": pl.Series(score, dtype=pl.List(pl.Float64))})
    for data in (table, table.lazy()):
        with pytest.raises(ff.InputError, match="neither one number nor two probabilities"):
            ff.evaluate(data, label="y", score="s", **settings).confusion().lazy().collect()
    with pytest.raises(ff.InputError, match="neither one number nor two probabilities"):
        table.select(ff.brier("y", "s", **settings))


def test_a_schema_holds_the_number_in_a_vector_to_its_rules():
    for score, message in (([[0.5], [3.0]], "probability in"), ([[0.5], [0.2, 0.2]], "neither one number")):
        with pytest.raises(ff.InputError, match=message):
            ff.input_schema(label="y", score="s").validate(pl.DataFrame({"y": [0, 1], "s": score}))


def test_a_missing_vector_is_a_missing_score():
    table = pl.DataFrame({"y": [*Y, 1, 1, None], "s": [*PAIRS, None, [math.nan, math.nan], [0.5, 0.5]]})
    assert every_way(table, missing="drop") == close([8 / 9] * 4)


def test_ratings_are_ranked_by_their_order():
    table = pl.DataFrame({"y": Y, "s": pl.Series(RATINGS, dtype=LEVELS)})
    assert every_way(table) == close([17 / 18] * 4)
    assert ff.roc_auc.compute(Y, pd.Categorical(RATINGS, LEVELS.categories.to_list(), True)) == close(17 / 18)
    assert ff.evaluate(table, label="y", score="s", threshold=1).confusion()["tp", "fp"].row(0) == (3, 1)
    with duckdb.connect() as connection:
        relation = connection.from_arrow(table.to_arrow()).project("y, s::TEXT::ENUM('low', 'mid', 'high') AS s")
        assert auc(ff.from_tally(ff.tally(relation, label="y", score="s"))) == close(17 / 18)
    with pytest.raises(ff.InputError, match="ratings only rank"):
        ff.evaluate(table, label="y", score="s").calibration()


@pytest.mark.parametrize("source", [lambda rows: rows, pl.DataFrame.lazy, pl.DataFrame.to_pandas])
def test_selectors(source):
    selected = {"score": cs.matches("^[st]$"), "by": cs.starts_with("f"), "slices": [cs.string(), (pl.col("g", "n"),)]}
    found = ff.evaluate(source(ROWS), label="y", **selected)
    named = ff.evaluate(ROWS, label="y", score=["s", "t"], by="fold", slices=["g", ("g", "n")])
    assert_frame_equal(found.confusion().lazy().collect(), named.confusion())
    searched = found.weak_slices(cs.by_name("g", "n"), min_rows=5, fdr=0.99).lazy().collect()
    assert_frame_equal(searched, named.weak_slices(["g", "n"], min_rows=5, fdr=0.99))
    with pytest.raises(ff.InputError, match="matches none of 'y'"):
        ff.evaluate(source(ROWS), label="y", score=cs.starts_with("p_"))


MIXED = ROWS.with_columns(z=special.logit(ROWS["t"].clip(0.01, 0.99)), points=pl.col("t") * 700).with_row_index("id")
SCALES = {"s": "probability", "z": "logit", "points": "raw"}
TABLES = {
    "metrics": lambda ev: ev.metrics(),
    "losses": lambda ev: ev.metrics(["log_loss", "recall"]).drop_nulls("estimate"),
    "confusion": lambda ev: ev.confusion(),
    "sweep": lambda ev: ev.sweep([0.2, 0.6]),
    "decision_curve": lambda ev: ev.decision_curve(),
    "calibration": lambda ev: ev.calibration(),
    "decomposition": lambda ev: ev.decomposition(),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("form", ["wide", "lazy", "long", "long lazy", "tally"])
def test_a_scale_for_each_model_gives_what_each_gives_alone(table, form):
    rows, roles = MIXED, {"score": list(SCALES)}
    if "long" in form:
        rows, roles = MIXED.unpivot(list(SCALES), index="y"), {"score": "value", "model": "variable"}
    roles |= {"label": "y", "scale": {"z": "logit", "points": "raw"}}
    rows = rows.lazy() if "lazy" in form else rows
    together = table(ff.from_tally(ff.tally(rows, **roles)) if form == "tally" else ff.evaluate(rows, **roles))
    for model, scale in SCALES.items():
        own = together.lazy().collect().filter(model=model)
        try:
            alone = table(ff.evaluate(MIXED, label="y", score=model, scale=scale))
        except ff.InputError:
            assert (scale, own.height) == ("raw", 0)
        else:
            assert_frame_equal(own, alone, rel_tol=1e-7)


def test_models_on_different_scales_are_compared_and_reported():
    ev = ff.evaluate(MIXED, label="y", score=list(SCALES), scale=SCALES, slices="g")
    expected = sk.log_loss(MIXED["y"], special.expit(MIXED["z"])) - sk.log_loss(MIXED["y"], MIXED["s"])
    assert ev.compare("log_loss").filter(slice="overall")["difference"].to_list() == close([expected, None])
    assert "s: score ≥ 0.5; z: score ≥ 0; points: no threshold" in ev.report().html


@pytest.mark.parametrize("lazy", [False, True])
def test_each_model_keeps_the_rules_of_its_own_scale(lazy):
    long = MIXED.unpivot(["s", "z"], index="y")
    for rows, roles in ((MIXED, {"score": ["s", "z"]}), (long, {"score": "value", "model": "variable"})):
        ev = ff.evaluate(rows.lazy() if lazy else rows, label="y", scale={"s": "logit"}, **roles)
        with pytest.raises(ff.InputError, match="must be a probability"):
            ev.confusion().lazy().collect()


def test_a_probability_just_out_of_range_is_clipped():
    table, clipped = (
        pl.DataFrame({"y": Y, "s": [high, *P[1:5], low]}) for high, low in ((1.0000001, -1e-9), (1.0, 0.0))
    )
    expected = ff.evaluate(clipped, label="y", score="s")
    roles = {"label": "y", "score": "s"}
    for ev in ff.evaluate(table, **roles), ff.evaluate(table.lazy(), **roles), ff.from_tally(ff.tally(table, **roles)):
        for method in ("metrics", "sweep", "calibration"):
            assert_frame_equal(getattr(ev, method)().lazy().collect(), getattr(expected, method)())
    assert table.select(ff.recall("y", "s", threshold=1, inclusive=False), ff.entropy("s").min()).row(0) == (0, 0)
    assert ff.flag_rate.compute(Y, table["s"], threshold=0) == 1
    with pytest.raises(ff.InputError, match=r"holds 1\.00001"):
        ff.brier.compute([1], [1.00001])


def test_a_score_that_is_also_the_weight_keeps_its_rules():
    table = pl.DataFrame({"y": Y, "p": [5.0, *P[1:]]})
    for data in (table, table.lazy()):
        with pytest.raises(ff.InputError, match="must be a probability"):
            auc(ff.evaluate(data, label="y", score="p", weight="p"))


@pytest.mark.parametrize(("levels", "values", "threshold"), [("12345", "513342", 3), ("54321", "153324", 2)])
def test_ratings_in_digits_mean_the_same_everywhere(levels, values, threshold, tmp_path):
    table = pl.DataFrame({"y": Y, "s": pl.Series(list(values), dtype=pl.Enum(list(levels)))})
    assert every_way(table) == close([17 / 18] * 4)
    table.write_parquet(path := tmp_path / "rated.parquet")
    (printed,) = printed_rows(
        "metrics", path, f"--label y --score s --scale raw --threshold {threshold} --metric precision"
    )
    assert printed["estimate"] == ff.precision.compute(Y, table["s"], threshold=threshold) == 3 / 4


def test_tallies_of_ratings_merge_only_with_the_same_levels():
    days = [
        pl.DataFrame({"y": [0, 1], "s": pl.Series(["low", "high"], dtype=each)})
        for each in (LEVELS, pl.Enum(["low", "high"]))
    ]
    with pytest.raises(ff.InputError, match="ratings is"):
        ff.from_tally([ff.tally(day, label="y", score="s") for day in days])


def test_a_raw_model_has_no_net_benefit_beside_one_that_has():
    ev = ff.evaluate(MIXED, label="y", score=list(SCALES), scale=SCALES)
    assert ev.choose_threshold(maximize="net_benefit")["feasible"].to_list() == [True, True, False]


def test_a_mistyped_model_in_the_scales_of_long_data():
    long = MIXED.unpivot(["s", "t"], index="y")
    with pytest.raises(ff.InputError, match="Did you mean 't'"):
        ff.evaluate(long, label="y", score="value", model="variable", scale={"T": "logit"}).metrics()
