"""Real predictions, against what scikit-learn, pROC, R and reliabilitydiag computed from them."""

from typing import Any

import polars as pl
import pytest

import fourfold as ff
from tests.support import ROOT, close, example

CELLS = ["tp", "fp", "fn", "tn"]


def computed(
    data: pl.DataFrame,
    label: str,
    scale: Any,
    metrics: list[str],
    model: str,
    by: str | None,
    weight: str | None,
    threshold: float | None,
    inclusive: bool | None,
) -> Any:
    """Each value of one evaluation, by segment, metric and column."""
    models = model.split(" - ")
    ev = ff.evaluate(
        data,
        label=label,
        score=models[::-1],
        scale=scale,
        slices=[tuple(by.split("|"))] if by else [],
        weight=weight,
        threshold=threshold,
        inclusive=inclusive is not False,
    )
    named = [metric for metric in metrics if metric not in CELLS] or ["prevalence"]
    tables = [ev.compare(named) if len(models) == 2 else ev.metrics(named)]
    if "tp" in metrics:
        keys = ["segment"] if by else []
        tables.append(ev.confusion().unpivot(CELLS, index=keys, variable_name="metric", value_name="estimate"))
    if "brier" in metrics:
        tables.append(ev.decomposition().drop("estimate"))
    return {
        (row["segment"].replace(" × ", "|") if by else None, row["metric"], column): value
        for table in tables
        for row in table.iter_rows(named=True)
        for column, value in row.items()
    }


def assert_reproduced(
    data: pl.DataFrame, label: str, expected: pl.DataFrame, scale_of: Any = lambda _model: "probability"
) -> None:
    for key, rows in expected.group_by("model", "by", "weight", "threshold", "inclusive"):
        found = computed(data, label, scale_of(key[0]), rows["metric"].unique().to_list(), *key)
        for segment, metric, column, value in rows.select("segment", "metric", "column", "value").iter_rows():
            tolerance = 1e-6 if metric.startswith("calibration") else 1e-9
            wanted = None if value is None else pytest.approx(value, rel=tolerance, abs=1e-9 if tolerance > 1e-9 else 0)
            assert found[segment, metric, column] == wanted, (key, segment, metric, column)


@pytest.mark.parametrize(("name", "label"), [("spam", "is_spam"), ("income", "income_over_50k")])
def test_every_expected_value(name: str, label: str) -> None:
    expected = pl.read_csv(ROOT / "tests" / "data" / f"{name}.expected.csv", infer_schema_length=None)
    assert expected.height > 100
    assert_reproduced(example(name), label, expected)


def test_published_spam_table() -> None:
    """Udell and Grossman, Stanford MS&E 125, lecture 12."""
    ev = ff.evaluate(example("spam"), label="is_spam", score="pred", inclusive=False)
    table = ev.sweep([0, 0.25, 0.5, 0.75, 1], metrics=["accuracy", "precision", "sensitivity", "specificity"])
    assert table.drop("model", *CELLS).select(pl.all().round(6)).rows() == [
        (1, 0.605955, None, 0, 1),
        (0.75, 0.76592, 0.932941, 0.437397, 0.979555),
        (0.5, 0.807216, 0.901213, 0.573635, 0.95911),
        (0.25, 0.52945, 0.453291, 0.942085, 0.261119),
        (0, 0.394045, 0.394045, 1, 0),
    ]
    headline = ev.metrics(["roc_auc", "accuracy"])
    assert (headline["estimate"][0], headline["no_skill"][1]) == close((0.8230103841140938, 0.6059552271245382))


def test_fairness_matches_fairlearn() -> None:
    ev = ff.evaluate(example("income"), label="income_over_50k", score="p_hgb", slices="sex")
    parity, opportunity, odds, _ = ev.fairness().iter_rows(named=True)
    assert (parity["difference"], parity["ratio"]) == close((0.18311013737428972, 0.30670625563787374))
    assert (parity["lowest"], parity["highest"]) == ("Female", "Male")
    assert (opportunity["difference"], odds["difference"]) == close((0.09919766003152675,) * 2)
