"""Coverage is not bought with width or with warnings, in the designs where release 72f3734 already had it.

Its median widths are stored. To store another version's, put its source on the path and run this module.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.simulation.grid import WARNING
from tests.simulation.test_intervals import BALANCED, SCENARIOS, evaluation

STORED = Path(__file__).with_name("released-widths.json")
DEFAULTS = list(BALANCED.truth())
FURTHER = list(BALANCED.further_truth())


def tables(scenario):
    """The same samples in every run, so that the widths differ by the method alone."""

    def of(samples, score, **more):
        return evaluation(np.random.default_rng(20), samples, scenario, score, **more)

    further = FURTHER * (scenario == "200 per class")
    found = {
        "metrics": of(200, "a").metrics(DEFAULTS + further),
        "bootstrap": of(40, "a").metrics(DEFAULTS + further, interval="bootstrap", resamples=100),
        "compare": of(200, ["a", "b"]).compare(DEFAULTS[1:]),
    }
    if "25" not in scenario and "0.95" not in scenario:
        found["gaps"] = of(100, "a", slices="small").gaps(["roc_auc", "log_loss", "recall", "precision"])
    return pl.concat(
        table.select("lower", "upper", "note", cell=f"{name} " + pl.col("metric")) for name, table in found.items()
    )


def widths(table):
    medians = table.group_by("cell", maintain_order=True).agg((pl.col("upper") - pl.col("lower")).median())
    return dict(medians.drop_nulls().rows())


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_intervals_that_held_are_no_wider_and_carry_no_warning(scenario):
    table, released = tables(scenario), json.loads(STORED.read_text("utf-8"))[scenario]
    found = widths(table)
    growth = {cell: round(found[cell] / width - 1, 3) for cell, width in released.items()}
    print(f"\n{scenario}: widths change by {min(growth.values()):+.1%} to {max(growth.values()):+.1%}")
    assert {cell: value for cell, value in growth.items() if value > 0.05} == {}
    assert table.filter(pl.col("note").str.contains(WARNING))["cell"].to_list() == []


if __name__ == "__main__":
    stored = {name: {cell: round(width, 6) for cell, width in widths(tables(name)).items()} for name in SCENARIOS}
    STORED.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")
