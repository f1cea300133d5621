"""By default, nothing on the page rests on so few rows that one row's label can be read from it."""

import re

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.report.pages import markup, payload, predictions, text

DATA = predictions(400).with_columns(shop=pl.when(pl.col("id") == 7).then(pl.lit("alone")).otherwise("group"))


def cuts_of(report, scores, is_reversed):
    """How many rows lie above each threshold or edge that any display uses."""
    data, found = payload(report), set()
    columns = [
        data["sliders"]["0"]["values"],
        *(chart["columns"] for chart in data["charts"] if "variant" in chart["columns"]),
    ]
    for column in columns[:2]:
        for name in {"threshold", "bin_lower"} & set(column):
            is_above = (
                np.less if is_reversed and name == "bin_lower" else np.less_equal if is_reversed else np.greater_equal
            )
            found |= {int(is_above(scores, cut).sum()) for cut in column[name] if cut is not None}
    bins = next(chart["columns"] for chart in data["charts"] if "rows" in chart["columns"])
    return sorted(found | {0, len(scores), *np.cumsum(bins["rows"][::-1]).tolist()})


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("min_cell", [None, 12])
def test_all_displays_together_leave_no_small_step(min_cell, direction):
    data = DATA.with_columns(p=1 - pl.col("good") if direction == "lower" else "good")
    report = ff.evaluate(data, label="y", score="p", direction=direction).report(
        **({"min_cell": min_cell} if min_cell else {})
    )
    cuts = cuts_of(report, data["p"].to_numpy(), direction == "lower")
    assert len(cuts) > 15
    assert np.diff(cuts).min() >= (min_cell or 5)
    roc = next(chart["columns"] for chart in payload(report)["charts"] if "tpr" in chart["columns"])
    flagged = np.multiply(roc["tpr"], data["y"].sum()) + np.multiply(roc["fpr"], (~data["y"]).sum())
    assert set(flagged.round()) <= set(cuts)


def test_a_segments_curves_and_bins_have_no_small_step():
    charts = [
        each["columns"]
        for each in payload(ff.evaluate(DATA, label="y", score="good", slices="group").report())["charts"]
    ]
    roc, bins = (
        pl.DataFrame({name: charts[place][name] for name in names})
        for place, names in ((-3, ("variant", "fpr", "tpr")), (-1, ("variant", "rows")))
    )
    for number, name in enumerate("abc"):
        y, own = DATA.filter(group=name)["y"], roc.filter(variant=number)
        assert (own["tpr"] * y.sum() + own["fpr"] * (~y).sum()).round().diff().min() >= 5
        shown = bins.filter(variant=number)["rows"]
        assert shown.min() >= 5
        assert len(y) - shown.sum() not in range(1, 5)


@pytest.mark.parametrize(
    "role", [{"slices": "shop"}, {"by": "shop"}, {"by": (pl.col("id") > 0).cast(pl.Int8).alias("week")}]
)
def test_a_group_of_one_row_is_named_without_its_figures(role):
    ev = ff.evaluate(DATA, label="y", score="good", **role)
    report, everything = (ev.report(rules="accuracy >= 0.01", **each) for each in ({}, {"min_cell": 1}))
    assert "Hidden: it rests on fewer than 5 rows." in text(report)
    assert "That is not anonymity" in text(report, "methods")

    def single_rows(report):
        return [
            chart
            for chart in payload(report)["charts"]
            if 1 in chart["columns"].get("rows", ()) and "estimate" in chart["columns"]
        ]

    assert (bool(single_rows(report)), bool(single_rows(everything))) == (False, True)
    assert "Hidden" not in text(everything)


def test_the_page_is_the_same_for_either_label_of_a_lone_row_except_in_the_totals():
    def row_of_the_shop(label):
        rows = DATA.with_columns(y=pl.when(shop="alone").then(label).otherwise("y"))
        report = ff.evaluate(rows, label="y", score="good", slices="shop").report(rules="prevalence <= 0.9")
        assert "shop: alone" not in report.markdown
        return [re.sub(r"<sup.*?</sup>", "", each) for each in re.findall(r"<bdi>alone</bdi>.*?</tr>", markup(report))]

    assert row_of_the_shop(True) == row_of_the_shop(False) != []


def test_min_cell_is_a_whole_number():
    with pytest.raises(ff.InputError, match="`min_cell` must be a whole number of at least 1"):
        ff.evaluate(DATA, label="y", score="good").report(min_cell=0)
