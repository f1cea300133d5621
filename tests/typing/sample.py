"""Code for mypy to judge. Strict mode reports an ignore that is not needed, so each one asserts an error."""

from typing import Any, Unpack, assert_type

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
import polars as pl

import fourfold as ff


class TypedPandasFrame:
    """What stubs for pandas promise, whether or not they are installed."""

    @property
    def iloc(self) -> Any: ...


def frames_keep_their_kind(eager: pl.DataFrame, lazy: pl.LazyFrame, typed: TypedPandasFrame) -> None:
    assert_type(ff.evaluate(eager, label="y", score="p").metrics(), pl.DataFrame)
    assert_type(ff.evaluate(lazy, label="y", score="p").metrics(), pl.LazyFrame)
    assert_type(eager.pipe(ff.evaluate, label="y", score=["a", "b"]).compare(), pl.DataFrame)
    assert_type(lazy.pipe(ff.evaluate, label="y", score={"a": pl.col("a")}).sweep([0.1]), pl.LazyFrame)
    assert_type(ff.evaluate({"y": [1], "p": np.ones(1)}, label="y", score="p").confusion(), pl.DataFrame)
    assert_type(ff.evaluate(typed, label="y", score="p").confusion(), pl.DataFrame)
    ff.evaluate(pd.DataFrame(), label="y", score="p").confusion()


@ff.threshold_metric(best=0)
def workload(c: ff.Counts, *, minutes: float, **_: Unpack[ff.ThresholdOptions]) -> pl.Expr:
    return (c.tp + c.fp) * minutes


def sound_calls(rows: pl.DataFrame) -> None:
    assert_type(ff.fbeta("y", pl.col("p"), beta=2, threshold=0.3, weight="w"), pl.Expr)
    assert_type(workload("y", "p", minutes=3, threshold="cut"), pl.Expr)
    ev = ff.evaluate(rows, label="y", score="p", slices=["sex", ("sex", "race"), ff.bands("age", 4)])
    ev.metrics(["recall", ff.roc_auc, ff.fbeta.with_options(beta=2).alias("f2")], interval=None)
    ev.choose_threshold(maximize=ff.recall, require=["flagged <= 500", (ff.precision, ">=", 0.9)])
    ev.calibration(np.linspace(0, 1, 5))
    arrays = ff.evaluate(label=[1, 0], score={"p": np.ones(2)}, by=rows["g"], direction="lower", scale={"p": "raw"})
    assert_type(arrays.metrics(), pl.DataFrame)
    assert_type(ff.fbeta.compute([1, 0], np.ones(2), beta=2), float | None)
    assert_type(ff.scorer(ff.f1, positive="spam").set_score_request(sample_weight=True)(object(), [[0]], [1]), float)
    ev.gaps(reference={"sex": "Male", ("sex", "race"): ("Male", "White")})


def misuse(rows: pl.DataFrame) -> None:
    ff.recall("y", "p", treshold=0.3)  # type: ignore[call-arg]
    ff.recall("y", "p", inclusive="no")  # type: ignore[arg-type]
    ff.recall([1, 0], "p")  # type: ignore[arg-type]
    ff.roc_auc("y", "p", threshold=0.3)  # type: ignore[call-arg]
    ff.log_loss("y", "p", scale="odds")  # type: ignore[arg-type]
    ff.fbeta("y", "p")  # type: ignore[call-arg]
    ff.fbeta.with_options(beta="2")  # type: ignore[arg-type]
    workload("y", "p", minutes="3")  # type: ignore[arg-type]
    ff.scorer("f1", pos_label=0)  # type: ignore[call-arg]
    ff.evaluate(rows, label="y")  # type: ignore[call-overload]
    ff.evaluate(rows, label="y", score="p", wieght="w")  # type: ignore[call-overload]
    ff.evaluate("predictions.csv", label="y", score="p")  # type: ignore[call-overload]
    ff.evaluate(rows, label="y", score="p").metrics(interval="exact")  # type: ignore[arg-type]
    ff.evaluate(rows, label="y", score="p").metrics().collect()  # type: ignore[attr-defined]
