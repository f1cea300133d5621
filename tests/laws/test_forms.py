"""Shuffled rows, expanded frequencies, a scan and an exact tally give the same results and verdicts."""

import inspect

import pytest

import fourfold as ff
from tests.laws.forms import disagreements, results_of
from tests.laws.modes import MODES, PAIRS, SHARED, SINGLES, Design
from tests.laws.values import contradictions

# All pairs take too long for every run. These have each shown a fault that no single mode did.
TELLING_PAIRS = {
    "classes + estimated on a queue",
    "multilabel + a proxy",
    "weights + clusters",
    "prevalence + conventions",
}
DESIGNS = [
    *SINGLES,
    *(pytest.param(each, marks=[pytest.mark.pairs] * (str(each) not in TELLING_PAIRS)) for each in PAIRS),
]


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_every_table_keeps_the_laws(design):
    results = results_of(design)
    broken = disagreements(design, results) + contradictions(design, results)
    assert not broken, "\n".join(broken)


class OneRepeat(Design):
    @property
    def rows(self):
        return super().rows.filter(repeat=0)

    @property
    def settings(self):
        return super().settings | {"fold": "fold"}


def test_pooled_folds_estimate_their_labels_as_the_rows_do():
    design = OneRepeat(("folds", "estimated at random"))
    assert contradictions(design, results_of(design)) == []


def test_every_argument_belongs_to_a_mode():
    covered = {"data", *SHARED, *(name for mode in MODES.values() for name in mode.arguments)}
    assert set(inspect.signature(ff.evaluate).parameters) == covered


def test_every_table_has_rows_to_compare():
    found = results_of(SINGLES[0])
    assert [name for name, table in found.items() if isinstance(table, str) or table.is_empty()] == []
