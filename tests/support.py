"""Data and helpers that many tests share."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pytest
from hypothesis import strategies as st

import fourfold as ff
from fourfold.metrics.declaration import definition_of

ROOT = Path(__file__).parent.parent
# Six rows whose AUC is 8/9.
Y, P = [1, 0, 1, 0, 1, 0], [0.9, 0.2, 0.4, 0.6, 0.7, 0.1]
OPTIONS: dict[str, dict[str, float]] = {
    "fbeta": {"beta": 2},
    "cost": {"fp": 1, "fn": 5},
    "partial_auc": {"max_fpr": 0.3},
    "recall_at_fpr": {"max_fpr": 0.25},
    "recall_at_precision": {"min_precision": 0.6},
    "precision_at_recall": {"min_recall": 0.8},
    "specificity_at_recall": {"min_recall": 0.8},
    "precision_at_k": {"k": 3},
    "recall_at_k": {"k": 3},
}
# Found, not listed, so that a new metric meets every law.
METRICS = {
    name: value.with_options(**OPTIONS.get(name, {})).alias(name)
    for name in ff.__all__
    if isinstance(value := getattr(ff, name), ff.Metric) and not definition_of(value).is_derived
}


def example(name: str) -> pl.DataFrame:
    return pl.read_csv(ROOT / "reports" / name / f"{name}.csv")


def evaluate(y: Any, s: Any, *, columns: dict[str, Any] | None = None, **settings: Any) -> ff.Evaluation[pl.DataFrame]:
    return ff.evaluate({"y": y, "s": s, **(columns or {})}, label="y", score="s", **settings)


def auc(evaluation: ff.Evaluation[Any]) -> Any:
    """Of one model, or a list for several."""
    found = evaluation.metrics("roc_auc", interval=None).lazy().collect()["estimate"].to_list()
    return found[0] if len(found) == 1 else found


def close(expected: Any, rel: float = 1e-9) -> Any:
    if isinstance(expected, list | tuple) and any(value is None for value in expected):
        return type(expected)(None if value is None else close(value, rel) for value in expected)
    return pytest.approx(expected, rel=rel, abs=1e-12)


def binormal(rng: np.random.Generator, rows: int, prevalence: float = 0.3, separation: float = 1.0) -> pl.DataFrame:
    """Labels and perfectly calibrated probabilities."""
    y = rng.random(rows) < prevalence
    x = rng.normal(separation * y)
    logit = separation * (x - separation / 2) + np.log(prevalence / (1 - prevalence))
    return pl.DataFrame({"y": y, "s": 1 / (1 + np.exp(-logit))})


@st.composite
def predictions(draw: st.DrawFn, min_size: int = 1) -> pl.DataFrame:
    """Small tables full of ties, neighbouring floats and certain predictions."""
    scores = st.sampled_from([0.0, 0.1, 0.3, float(np.nextafter(0.3, 1)), 0.5, 0.5, 0.7, 0.9, 1.0]) | st.floats(
        0.01, 0.99
    )
    row = st.tuples(st.booleans(), scores, st.integers(1, 3), st.sampled_from(["a", "b", None]))
    rows = draw(st.lists(row, min_size=min_size, max_size=30))
    return pl.DataFrame(rows, schema={"y": pl.Boolean, "s": pl.Float64, "w": pl.Int64, "g": pl.String}, orient="row")


def expanded(table: pl.DataFrame, column: str = "w") -> pl.DataFrame:
    return table.select(pl.all().gather(pl.int_range(pl.len()).repeat_by(column).explode()))
