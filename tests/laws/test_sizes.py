"""Where the code takes another path for many rows, the laws hold on that side too."""

import importlib
import pkgutil

import pytest

import fourfold
from tests.laws.forms import difference_between, disagreements, results_of
from tests.laws.modes import Design
from tests.laws.values import contradictions

# Sizes at which a quicker path gives the same numbers, and values that put 600 rows beyond them.
EXACT = {
    "counts.blocks.BLOCK": 256,
    "counts.repeats._PEEKED_ROWS": 50,
    "counts.steps._ROWS_WORTH_A_SLICE": 20,
    "counts.steps.ROWS_IN_A_PART": 200,
    "data.dataset._KEPT_ROWS": 100,
    "data.sample._STREAMING_ROWS": 100,
    "data.suspicions._PEEKED_ROWS": 10,
    "inference.estimators.rest._ROWS_OF_A_FAMILY": 1,
    "tables.scans._MANY_ROWS": 100,
    "tables.scans._ROWS_AT_ONCE": 150,
    "tables.scans._MOST_CELLS_FOR_A_ROW": 1_000,
    "tables.comparison._ROWS_AT_ONCE": 100,
    "inference.labels.influence._CELLS_AT_ONCE": 500,
    "inference.studies.pointwise._ROWS_AT_ONCE": 1_000,
    "metrics.logistic._MANY_ROWS": 100,
    "tables.gaps._STACKED_ROWS": 700,
}
# Beyond these, nearby scores are merged before labels are estimated, and resamples are drawn in other batches.
APPROXIMATE = {
    "counts.nearby.LARGE": 100,
    "counts.nearby._ROWS_PER_GROUP": 10,
    "inference.core.bootstrap._ROWS_PER_BATCH": 5_000,
}
# Large numbers that choose no path.
OTHERS = {"inference.combining.best._DRAWS", "inference.core.resamples._QUANTILES", "tables.sample_size._MOST_ROWS"}
DESIGNS = [(), ("classes", "weights"), ("estimated on a queue", "frequency"), ("dropped by score", "clusters")]


def modules():
    layers = ("data", "counts", "metrics", "tallies", "inference", "tables")
    found = pkgutil.walk_packages(fourfold.__path__, "fourfold.")
    return [importlib.import_module(each.name) for each in found if each.name.split(".")[1] in layers]


def lower(monkeypatch, sizes):
    """In every module that has the constant, since some import it by name."""
    for path, value in sizes.items():
        module, _, name = f"fourfold.{path}".rpartition(".")
        usual = getattr(importlib.import_module(module), name)
        for each in modules():
            if getattr(each, name, None) is usual:
                monkeypatch.setattr(each, name, value)


def test_every_size_is_listed():
    listed = {path.rpartition(".")[2] for path in (*EXACT, *APPROXIMATE, *OTHERS)}
    sizes = {name for each in modules() for name, value in vars(each).items() if type(value) is int and value > 2_000}
    assert sizes - listed == set()


@pytest.mark.parametrize("design", list(map(Design, DESIGNS)), ids=str)
def test_the_laws_hold_beyond_every_size(design, monkeypatch):
    small = results_of(design)
    lower(monkeypatch, EXACT)
    differences = {name: difference_between(each, small[name], 1e-6) for name, each in results_of(design).items()}
    broken = [f"{name}, beside few rows: {each}" for name, each in differences.items() if each]
    lower(monkeypatch, APPROXIMATE)
    large = results_of(design)
    broken += disagreements(design, large) + contradictions(design, large, 1e-3)
    assert not broken, "\n".join(broken)
